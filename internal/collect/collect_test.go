//go:build unix

package collect_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ncclscope/ncclscope/internal/collect"
	"github.com/ncclscope/ncclscope/internal/input"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o777); err != nil {
		t.Fatal(err)
	}
}

// node puts only these mock programs on PATH.
func node(t *testing.T, scripts map[string]string) collect.Options {
	bin := t.TempDir()
	for name, script := range scripts {
		write(t, filepath.Join(bin, name), "#!/bin/sh\n"+script+"\n")
	}
	t.Setenv("PATH", bin)
	return collect.Options{Dir: t.TempDir(), Host: "kite4", Timeout: time.Minute, SystemConf: filepath.Join(bin, "nccl.conf")}
}

func run(t *testing.T, options collect.Options) (statuses map[string]collect.Status, text string) {
	t.Helper()
	report, err := collect.Run(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := report.WriteText(&out); err != nil {
		t.Fatal(err)
	}
	statuses = map[string]collect.Status{}
	for _, item := range report.Items {
		statuses[item.File] = item.Status
	}
	return statuses, out.String()
}

func readBack(t *testing.T, dir string) (all []parsed.Documents) {
	t.Helper()
	summaries, skipped, err := input.Read(t.Context(), []string{dir}, input.Options{})
	if err != nil || len(skipped) > 0 {
		t.Fatal(err, skipped)
	}
	for _, summary := range summaries {
		all = append(all, *summary.Input.Documents)
	}
	return all
}

func TestEveryFactIsReadBackWithItsHost(t *testing.T) {
	options := node(t, map[string]string{
		"nvidia-smi": `case "$*" in
--query-gpu=*) printf 'index, name, pci.bus_id, pstate\n0, NVIDIA L4, 00000000:31:00.0, P8\n1, NVIDIA L4, 00000000:32:00.0, P8\n';;
"topo -m") printf '\tGPU0\tGPU1\tCPU Affinity\nGPU0\t X \tNV4\t0-7\nGPU1\tNV4\t X \t0-7\n';;
"topo -p2p r") printf '\tGPU0\tGPU1\nGPU0\tX\tOK\nGPU1\tOK\tX\n';;
"nvlink -s") printf 'GPU 0: NVIDIA L4 (UUID: GPU-1)\n\t Link 0: 25 GB/s\n';;
esac`,
		"lspci":  `echo '0000:31:00.0 3D controller: NVIDIA Corporation'`,
		"ibstat": `printf "CA 'mlx5_0'\n\tPort 1:\n\t\tState: Active\n"`,
		"lsmod":  `echo 'nvidia_peermem 16384 0'`,
		"cat":    `echo 'Max locked memory  65536  65536  bytes'`,
	})
	options.Environ = []string{"NCCL_DEBUG=WARN"}
	_, text := run(t, options)
	if !strings.Contains(text, "NCCL_DEBUG=INFO") || !strings.Contains(text, "all_reduce_perf -b 8 -e 8G -f 2 -g 2 ") {
		t.Errorf("the next command is missing from:\n%s", text)
	}
	var kinds []parse.Kind
	for _, docs := range readBack(t, options.Dir) {
		if kinds = append(kinds, docs.Kinds...); docs.Host != "kite4" {
			t.Errorf("%v is tied to host %q", docs.Kinds, docs.Host)
		}
	}
	for _, kind := range []parse.Kind{parse.KindGPUList, parse.KindMatrix, parse.KindP2P, parse.KindNVLink, parse.KindPCI,
		parse.KindPorts, parse.KindModules, parse.KindLimits, parse.KindSettings} {
		if !slices.Contains(kinds, kind) {
			t.Errorf("%s was not read back", kind)
		}
	}
}

func TestItNotesTroubleAndGoesOn(t *testing.T) {
	options := node(t, map[string]string{
		"nvidia-smi": "echo 'no driver is loaded'; exit 9",
		"rocm-smi":   `echo 'GPU[0] : Card Series: AMD Instinct MI300X'`,
		"lspci":      `printf '00:01.0 PCI bridge: Acme\n\tCapabilities: <access denied>\n'`,
		"ibstat":     "echo 'open: Permission denied' >&2; exit 1",
	})
	got, text := run(t, options)
	want := map[string]collect.Status{"gpus.txt": collect.Saved, "topology.txt": collect.Saved, "p2p.txt": collect.Failed, "nvlink.txt": collect.Failed,
		"pci.txt": collect.NeedsRoot, "ports.txt": collect.NeedsRoot, "modules.txt": collect.Missing, "limits.txt": collect.Missing, "variables.txt": collect.Saved}
	if diff := cmp.Diff(want, got); diff != "" || !strings.Contains(text, "no driver is loaded") {
		t.Errorf("(-want +got):\n%s\n%s", diff, text)
	}
	if n := len(readBack(t, options.Dir)); n != 3 {
		t.Errorf("%d files hold facts, want the two of rocm-smi and that of lspci", n)
	}
}

func TestACommandThatHangsIsLeftBehind(t *testing.T) {
	sleep, err := exec.LookPath("sleep")
	if err != nil {
		t.Skip(err)
	}
	options := node(t, map[string]string{"lsmod": "exec " + sleep + " 600"})
	options.Timeout = 50 * time.Millisecond
	if got, _ := run(t, options); got["modules.txt"] != collect.TimedOut {
		t.Errorf("lsmod: %s", got["modules.txt"])
	}
}

func TestOnlyNCCLVariablesAreKept(t *testing.T) {
	options, home := node(t, nil), t.TempDir()
	write(t, options.SystemConf, "NCCL_ALGO=Tree\nNCCL_PROTO=LL\nNCCL_CROSS_NIC=0\n#NCCL_P2P_DISABLE=1\nPASSWORD=hunter2\n")
	write(t, filepath.Join(home, ".nccl.conf"), "NCCL_ALGO=Ring KEY=hunter2\nNCCL_PROTO=LL128\nNCCL_HUB_TOKEN=hunter2\n")
	options.Environ = []string{"HOME=" + home, "API_TOKEN=hunter2", "MY_NCCL_KEY=hunter2", "NCCL_PROTO=Simple KEY=hunter2",
		"NCCL_NET=AWS Libfabric", "NCCL_HUB_TOKEN=hunter2", "NCCL_ARGS=--key hunter2"}
	run(t, options)
	if saved, err := os.ReadFile(filepath.Join(options.Dir, "kite4", "variables.txt")); err != nil || strings.Contains(string(saved), "hunter2") {
		t.Errorf("%v in\n%s", err, saved)
	}
	got := map[string]string{}
	for _, setting := range readBack(t, options.Dir)[0].Settings {
		got[setting.Name] = setting.Value
	}
	if diff := cmp.Diff(map[string]string{"NCCL_ALGO": "Ring", "NCCL_PROTO": "Simple", "NCCL_CROSS_NIC": "0", "NCCL_NET": "AWS Libfabric"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestItReplacesOnlyItsOwnFiles(t *testing.T) {
	options := node(t, map[string]string{"lsmod": "echo 'nvidia_peermem 16384 0'"})
	run(t, options)
	t.Setenv("PATH", t.TempDir())
	run(t, options)
	path := filepath.Join(options.Dir, "kite4", "modules.txt")
	if saved, err := os.ReadFile(path); err != nil || strings.Contains(string(saved), "nvidia_peermem") {
		t.Errorf("the earlier output stayed: %v\n%s", err, saved)
	}
	write(t, path, "my own notes on the modules of this node")
	if _, err := collect.Run(t.Context(), options); err == nil || !strings.Contains(err.Error(), "will not replace") {
		t.Errorf("got %v", err)
	}
}

func TestAToolThatPrintsNothingGivesWayToTheNext(t *testing.T) {
	options := node(t, map[string]string{"ibstat": "echo", "ibstatus": "exit 1", "ibv_devinfo": "echo 'hca_id: rdmap16s27'"})
	statuses, _ := run(t, options)
	saved, err := os.ReadFile(filepath.Join(options.Dir, options.Host, "ports.txt"))
	if err != nil || statuses["ports.txt"] != collect.Saved || !strings.Contains(string(saved), "rdmap16s27") {
		t.Errorf("ports.txt is %s and holds %q (%v)", statuses["ports.txt"], saved, err)
	}
}
