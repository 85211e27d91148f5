package collect

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ncclscope/ncclscope/internal/words"
)

// probe is one fact, with the read-only commands that can give it. The first that has something to say is kept.
type probe struct {
	file     string
	tells    string
	commands []string
}

const gpuListFile = "gpus.txt"

var probes = []probe{
	{gpuListFile, "the GPU models", []string{
		"nvidia-smi --query-gpu=index,name,pci.bus_id,pstate,utilization.gpu,driver_version --format=csv", "rocm-smi --showproductname"}},
	{"topology.txt", "the links between GPUs and NICs", []string{"nvidia-smi topo -m", "rocm-smi --showtopo", "amd-smi topology"}},
	{"p2p.txt", "which NVIDIA GPUs reach each other directly", []string{"nvidia-smi topo -p2p r"}},
	{"nvlink.txt", "the state of each NVLink", []string{"nvidia-smi nvlink -s"}},
	{"pci.txt", "PCIe link speeds and ACS", []string{"lspci -D -vvv"}},
	{"ports.txt", "the state and speed of RDMA ports", []string{"ibstat", "ibstatus", "ibv_devinfo -v"}},
	{"modules.txt", "whether a peer memory module is loaded", []string{"lsmod"}},
	// Go raises its own limit on open files and restores it for a child, so a child has to be asked.
	{"limits.txt", "the limits on locked memory and open files", []string{"cat /proc/self/limits"}},
}

func (p probe) run(ctx context.Context, options Options) Item {
	var tried *Item
	var programs []string
	for _, command := range p.commands {
		args := strings.Fields(command)
		programs = append(programs, args[0])
		path, ok := findProgram(args[0], options.ExtraPath)
		if !ok {
			continue
		}
		item := execute(ctx, path, args[1:], options)
		item.File, item.Command = p.file, command
		// ibstat succeeds and prints nothing where no device is InfiniBand's kind, as on EFA.
		if item.Status == Saved && len(bytes.TrimSpace(item.output)) > 0 {
			return item
		}
		tried = cmp.Or(tried, &item)
	}
	if tried != nil {
		return *tried
	}
	return Item{File: p.file, Command: p.commands[0], Status: Missing,
		Detail: fmt.Sprintf("found no %s, to tell %s", strings.Replace(words.List(programs), " and ", " or ", 1),
			p.tells)}
}

func findProgram(name string, extraPath []string) (string, bool) {
	candidates := []string{name}
	for _, folder := range extraPath {
		candidates = append(candidates, filepath.Join(folder, name))
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, true
		}
	}
	return "", false
}

// maxOutput is several times what lspci prints on the largest machines.
const maxOutput = 16 << 20

// capture keeps the start of a command's output. It is read while a command that cannot be killed still holds it.
type capture struct {
	mutex sync.Mutex
	data  []byte
}

func (c *capture) Write(p []byte) (int, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.data = append(c.data, p[:min(len(p), maxOutput-len(c.data))]...)
	return len(p), nil
}

func (c *capture) bytes() []byte {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.data
}

func execute(ctx context.Context, path string, args []string, options Options) Item {
	const grace = 200 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, options.Timeout)
	defer cancel()
	var stdout, stderr capture
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = append(slices.Clip(options.Environ), "LC_ALL=C"), &stdout, &stderr, grace
	done := make(chan error, 1)
	go func() { done <- cmd.Run() }()
	var err error
	select {
	case err = <-done:
	case <-time.After(options.Timeout + 2*grace):
		// A process stuck in a driver outlives SIGKILL, and Run would wait for it for ever.
		err = context.DeadlineExceeded
	}
	item := Item{Status: Saved, output: stdout.bytes()}
	complaint := cmp.Or(firstLine(stderr.bytes()), firstLine(item.output))
	switch lower := strings.ToLower(complaint); {
	case err != nil && ctx.Err() != nil:
		item.Status, item.Detail = TimedOut, fmt.Sprintf("no answer within %v", options.Timeout)
	case bytes.Contains(item.output, []byte("<access denied>")):
		item.Status, item.Detail = NeedsRoot, "the devices are listed, but not their link speeds or ACS"
	case err != nil && (strings.Contains(lower, "permission") || strings.Contains(lower, "not permitted")):
		item.Status, item.Detail = NeedsRoot, complaint
	case err != nil:
		item.Status, item.Detail = Failed, cmp.Or(complaint, err.Error())
	case len(item.output) == maxOutput:
		item.Status, item.Detail = Failed, fmt.Sprintf("only the first %s of its output were kept", words.Size(maxOutput))
	}
	return item
}
