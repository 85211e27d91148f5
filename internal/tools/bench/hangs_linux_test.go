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
	"testing"

	json "github.com/go-json-experiment/json/v1"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/flightgen"
	"github.com/ncclscope/ncclscope/internal/rules"
)

// TestRealHangs runs jobs that hang under real PyTorch, and checks the answer from their dumps, alone and beside the logs.
func TestRealHangs(t *testing.T) {
	torch, program := needPyTorch(t), build(t)
	for _, c := range []struct {
		fault        string
		rank         int
		rule, says   string
		ruleWithLogs string // where the logs tell more
	}{
		{fault: "none"},
		{fault: "stall", rank: 3, rule: "straggler", says: "sync_gradients (hang.py:"},
		{fault: "other-call", rank: 0, rule: "collective-mismatch", says: "calls barrier"},
		{fault: "swap", rank: 2, rule: "deadlock", says: "log_loss (hang.py:"},
		{fault: "kill", rank: 1, rule: "peer-died", says: "left no dump"},
		{fault: "raise", rank: 2, rule: "straggler", says: "never called", ruleWithLogs: "app-error"},
		{fault: "late", rank: 1, rule: "late-rank", says: "after its peers"},
	} {
		t.Run(c.fault, func(t *testing.T) {
			folder := outputFolder(t)
			dumps := filepath.Join(folder, "dumps")
			if err := os.Mkdir(dumps, 0o755); err != nil {
				t.Fatal(err)
			}
			job := torchJob{
				script: "hang.py", args: []string{c.fault, fmt.Sprint(c.rank), dumps}, env: []string{"TORCH_FR_BUFFER_SIZE=2000"}, port: freePort(t),
			}
			for _, node := range []agent{torch.start(t, job, 0, folder), torch.start(t, job, 1, folder)} {
				node.wait(t)
			}
			wantOnlyCause(t, program, dumps, c.rule, c.rank, c.says)
			if c.ruleWithLogs != "" {
				c.rule = c.ruleWithLogs
			}
			wantOnlyCause(t, program, folder, c.rule, c.rank, "")
		})
	}
}

// wantOnlyCause takes an empty rule for no cause at all.
func wantOnlyCause(t *testing.T, program, path, rule string, rank int, says string) {
	t.Helper()
	causes := causesIn(t, run(t, exec.Command(program, "analyze", "--format", "json", path)).output)
	right := len(causes) == 0 && rule == ""
	if len(causes) == 1 {
		f := causes[0]
		right = f.Rule == rule && slices.Equal(f.Ranks, []int{rank}) && strings.Contains(f.Message+f.Detail, says)
	}
	if !right {
		t.Errorf("want %q on rank %d, saying %q; got:\n%s", rule, rank, says, run(t, exec.Command(program, "analyze", path)).output)
	}
}

func causesIn(tb testing.TB, analysis []byte) []ncclscope.Finding {
	var result ncclscope.Result
	if err := json.Unmarshal(analysis, &result); err != nil {
		tb.Fatal(err)
	}
	return slices.DeleteFunc(result.Findings, func(f ncclscope.Finding) bool { return f.Severity == rules.Note || f.CausedBy != nil })
}

var dumpRanks = flag.Int("dump-ranks", 0, "the ranks of the benchmarks' largest job with dumps, a multiple of 128; 0 is their own choice")

const stuckRank = 13

// writeHungJob writes dumps of 2,000 entries with 20 frames each, of a job with one rank stuck on the CPU.
func writeHungJob(b *testing.B, ranks int) string {
	const entries = 2000
	job := flightgen.Job{
		Tensor: 8, Data: ranks / 16, Pipeline: 2, Steps: 16, Microbatches: 4, Layers: 8, SyncEvery: 24,
		Buffer: func(int) int { return entries },
	}
	job.Faults = []flightgen.Fault{{Kind: flightgen.StuckCPU, Rank: stuckRank, Call: len(job.Program(stuckRank)) - 30}}
	return generate(b, job.Run().Write)
}

func wantStuckRank(b *testing.B, analysis []byte) {
	if causes := causesIn(b, analysis); len(causes) != 1 || !slices.Equal(causes[0].Ranks, []int{stuckRank}) {
		b.Fatalf("rank %d is stuck, and the causes are %+v", stuckRank, causes)
	}
}

// BenchmarkDumps reads 4,096 dumps, and an eighth as many. At a growth of 1, time is linear in the ranks.
func BenchmarkDumps(b *testing.B) {
	const factor = 8
	ranks, program := cmp.Or(*dumpRanks, 4096), build(b)
	used := sideBySide(b,
		[]string{program, "analyze", "--format", "json", writeHungJob(b, ranks/factor)},
		[]string{program, "analyze", "--format", "json", writeHungJob(b, ranks)})
	small, large := used[0], used[1]
	wantStuckRank(b, small.output)
	wantStuckRank(b, large.output)
	b.ReportMetric(large.wall.Seconds(), "s")
	b.ReportMetric(large.cpu.Seconds(), "cpu-s")
	b.ReportMetric(large.peakMB, "peak-MB")
	b.ReportMetric(large.cpu.Seconds()/small.cpu.Seconds()/factor, "growth")
}

// BenchmarkDumpsAgainstTorchfrtrace needs NCCLSCOPE_TORCH to be the folder of an environment with PyTorch.
func BenchmarkDumpsAgainstTorchfrtrace(b *testing.B) {
	theirs, err := exec.LookPath(filepath.Join(os.Getenv("NCCLSCOPE_TORCH"), "bin", "torchfrtrace"))
	if err != nil {
		b.Skip(err)
	}
	dumps := writeHungJob(b, cmp.Or(*dumpRanks, 128))
	used := sideBySide(b, []string{theirs, dumps}, []string{build(b), "analyze", "--format", "json", dumps})
	wantStuckRank(b, used[1].output)
	b.ReportMetric(used[0].wall.Seconds()/used[1].wall.Seconds(), "x-faster")
	b.ReportMetric(used[0].cpu.Seconds()/used[1].cpu.Seconds(), "x-less-cpu")
	b.ReportMetric(used[1].wall.Seconds(), "s")
	b.ReportMetric(used[1].cpu.Seconds(), "cpu-s")
	b.ReportMetric(used[1].peakMB, "peak-MB")
	b.ReportMetric(used[0].peakMB, "their-peak-MB")
}
