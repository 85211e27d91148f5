package bench

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/rules"
)

var keepOutput = flag.String("keep", "", "a folder in which to keep what the real jobs print")

// pytorch is an environment that has torchrun.
type pytorch struct{ prefix string }

// needPyTorch skips the test unless NCCLSCOPE_TORCH is 1, which installs PyTorch, or the folder of an environment.
func needPyTorch(t *testing.T) pytorch {
	prefix := os.Getenv("NCCLSCOPE_TORCH")
	switch prefix {
	case "":
		t.Skip("set NCCLSCOPE_TORCH=1 to install conda-forge's pytorch-cpu with micromamba, or to an environment's folder")
	case "1":
		prefix = filepath.Join(t.TempDir(), "torch")
		run(t, exec.Command("micromamba", "create", "--yes", "--prefix", prefix, "--channel", "conda-forge", "pytorch-cpu"))
	}
	return pytorch{prefix}
}

// torchJob is a job of two nodes with two ranks each, all on loopback.
type torchJob struct {
	script   string // in testdata
	args     []string
	env      []string
	port     int // of the store
	patience int // how many seconds an agent waits for the other; 0 is long enough for a busy machine
}

const torchNodes = 2

// commandLine returns what starts one node's agent. The node's number may be a variable of the shell.
func (p pytorch) commandLine(t *testing.T, job torchJob, node string) []string {
	script, err := filepath.Abs(filepath.Join("testdata", job.script))
	if err != nil {
		t.Fatal(err)
	}
	return slices.Concat([]string{"env", "GLOO_SOCKET_IFNAME=lo"}, job.env, []string{
		filepath.Join(p.prefix, "bin", "torchrun"), fmt.Sprint("--nnodes=", torchNodes), "--nproc-per-node=2",
		"--node-rank=" + node, "--master-addr=127.0.0.1", fmt.Sprint("--master-port=", job.port),
		fmt.Sprint("--rdzv-conf=timeout=", cmp.Or(job.patience, 300)), script,
	}, job.args)
}

// agent is one node's torchrun.
type agent struct {
	process *os.Process
	ended   chan struct{}
}

// start starts a node's agent, which writes to nodeN.log in the folder. It is stopped when the test ends.
func (p pytorch) start(t *testing.T, job torchJob, node int, folder string) agent {
	log, err := os.Create(filepath.Join(folder, fmt.Sprintf("node%d.log", node)))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	words := p.commandLine(t, job, fmt.Sprint(node))
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.Dir = log, log, t.TempDir()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	a := agent{cmd.Process, make(chan struct{})}
	go func() {
		_ = cmd.Wait() // most of these jobs are meant to fail
		close(a.ended)
	}()
	t.Cleanup(func() {
		_ = a.process.Signal(syscall.SIGTERM) // it may have ended; if not, it stops its workers
		select {
		case <-a.ended:
		case <-time.After(time.Minute):
			_ = a.process.Kill()
		}
	})
	return a
}

// longestJob is far more than a job takes on two busy cores.
const longestJob = 6 * time.Minute

func (a agent) wait(t *testing.T) {
	select {
	case <-a.ended:
	case <-time.After(longestJob):
		t.Fatal("torchrun does not end")
	}
}

func waitForFile(t *testing.T, path string) {
	for deadline := time.Now().Add(longestJob); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		if _, err := os.Stat(path); err == nil {
			return
		}
	}
	t.Fatalf("%s never appears", path)
}

// outputFolder returns an empty folder for a job's output.
func outputFolder(t *testing.T) string {
	if *keepOutput == "" {
		return t.TempDir()
	}
	folder := filepath.Join(*keepOutput, t.Name())
	if err := os.MkdirAll(filepath.Dir(folder), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.Mkdir(folder, 0o755); err != nil {
		t.Fatal(err)
	}
	return folder
}

// diagnosis is what the analysis of one job must say.
type diagnosis struct {
	outcome model.Outcome
	rule    string // of the only error or warning; empty for none
	ranks   []int
	says    string // stands in its message or its detail
}

func (want diagnosis) check(t *testing.T, program, folder string) {
	t.Helper()
	var result ncclscope.Result
	if err := json.Unmarshal(run(t, exec.Command(program, "analyze", "--format", "json", folder)).output, &result); err != nil {
		t.Fatal(err)
	}
	alarms := slices.DeleteFunc(result.Findings, func(f ncclscope.Finding) bool { return f.Severity == rules.Note })
	right := len(alarms) == 0 && want.rule == ""
	if len(alarms) == 1 {
		f := alarms[0]
		right = f.Rule == want.rule && slices.Equal(f.Ranks, want.ranks) && strings.Contains(f.Message+f.Detail, want.says)
	}
	if !right || len(result.Launches) != 1 || result.Launches[0].Outcome != want.outcome {
		t.Errorf("want one launch and %+v; got %+v and:\n%s", want, result.Launches,
			run(t, exec.Command(program, "analyze", folder)).output)
	}
}
