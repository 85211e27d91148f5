package bench

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"
	"testing"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"github.com/ncclscope/ncclscope/fixtures"
)

// build compiles the program and returns its path.
func build(tb testing.TB) string {
	program := filepath.Join(tb.TempDir(), "ncclscope")
	run(tb, exec.Command("go", "build", "-o", program, "../../../cmd/ncclscope"))
	return program
}

// usage is what one run of a command took.
type usage struct {
	wall, cpu time.Duration
	peakMB    float64
	output    []byte
}

// run keeps the output: GNU grep stops at the first match when it writes to /dev/null.
func run(tb testing.TB, cmd *exec.Cmd) usage {
	tb.Helper()
	var output, complaints bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &complaints
	// Linux starts a child's peak memory at its parent's, so that is reset first. Where it cannot be, peaks read too high.
	debug.FreeOSMemory()
	_ = os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)
	start := time.Now()
	if err := cmd.Run(); err != nil {
		tb.Fatalf("%s: %v\n%s", cmd, err, complaints.Bytes())
	}
	state := cmd.ProcessState
	peakKiB := state.SysUsage().(*syscall.Rusage).Maxrss
	return usage{wall: time.Since(start), cpu: state.UserTime() + state.SystemTime(), peakMB: float64(peakKiB) * 1024 / 1e6, output: output.Bytes()}
}

// checkCulprit fails unless the first finding of an analysis names the planted host, and no other.
func checkCulprit(tb testing.TB, analysis []byte, job fixtures.Job) {
	tb.Helper()
	var result struct {
		Findings []struct {
			Rule  string
			Hosts []string
		}
	}
	if err := json.Unmarshal(analysis, &result); err != nil {
		tb.Fatal(err)
	}
	host, _ := job.Culprit()
	if found := result.Findings; len(found) == 0 || found[0].Rule != "gdr-missing-on-node" || !slices.Equal(found[0].Hosts, []string{host}) {
		tb.Fatalf("%s has no GPUDirect RDMA, and the findings are %v", host, found)
	}
}
