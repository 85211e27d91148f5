package ncclscope_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/fixtures"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/opaque"
	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/topo"
)

// plantedFault is a fault of the generator, or a change to the lines of the culprit's process.
type plantedFault struct {
	rule  string
	fault fixtures.Fault
	plant func(line string) string
}

func replacing(old, with string) func(string) string {
	return func(line string) string { return strings.Replace(line, old, with, 1) }
}

// adding has the process print a message after each line that holds a text. Its header is that line's.
func adding(after, message string) func(string) string {
	return func(line string) string {
		if header, _, _ := strings.Cut(line, "NCCL INFO"); strings.Contains(line, after) {
			return line + header + message + "\n"
		}
		return line
	}
}

var plantedFaults = map[string]plantedFault{
	"none":                  {},
	"a host without GDR":    {rule: "gdr-missing-on-node", fault: fixtures.NoGDROnNode},
	"sockets":               {rule: "socket-fallback", fault: fixtures.Sockets},
	"a crash":               {rule: "peer-died", fault: fixtures.Crash},
	"a straggler":           {rule: "straggler", fault: fixtures.Straggler},
	"an early, other count": {rule: "collective-mismatch", fault: fixtures.Straggler, plant: replacing("count 524288 ", "count 524289 ")},
	"a variable of its own": {rule: "env-mismatch", fault: fixtures.CutOff, plant: adding("Init START", "NCCL INFO NCCL_PROTO set by environment to LL")},
	"a network of its own":  {rule: "net-mismatch", fault: fixtures.CutOff, plant: replacing("Using network IB", "Using network Socket")},
	"a warning of its own":  {rule: "out-of-memory", fault: fixtures.CutOff, plant: adding("Init START", "include/alloc.h:1 NCCL WARN Cuda failure 2 'out of memory'")},
}

// verdictOf lists a job's errors and warnings, in words that do not depend on its size.
func verdictOf(t *testing.T, job fixtures.Job, planted plantedFault, byHost bool) (verdict []string) {
	host, rank := job.Culprit()
	logs := make([]strings.Builder, 1)
	if byHost {
		logs = make([]strings.Builder, job.Nodes)
	}
	var summaries []*summary.Summary
	for i := range logs {
		write := job.WriteLog
		if byHost {
			write = func(w io.Writer) error { return job.WriteHostLog(w, i) }
		}
		if err := write(&logs[i]); err != nil {
			t.Fatal(err)
		}
		folded, err := summary.Summarize(t.Context(), fmt.Sprintf("%04d.log", i), strings.NewReader(plant(logs[i].String(), host, planted.plant)))
		if err != nil {
			t.Fatal(err)
		}
		summaries = append(summaries, folded)
	}
	result, err := ncclscope.Examine(opaque.Seal[topo.Job](model.Join(summaries, hardware.Hints{})), ncclscope.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range result.Findings {
		if f.Severity != "note" && f.CausedBy == nil {
			verdict = append(verdict, fmt.Sprintf("%s %s, on the culprit's host: %t, on its rank: %t",
				f.Rule, f.Severity, slices.Equal(f.Hosts, []string{host}), slices.Equal(f.Ranks, []int{rank})))
		}
	}
	return verdict
}

// plant changes the lines of the fourth process of a host.
func plant(log, host string, change func(string) string) string {
	if change == nil {
		return log
	}
	var changed strings.Builder
	for line := range strings.Lines(log) {
		if strings.HasPrefix(line, host+":") && strings.Contains(line, " [3] NCCL INFO") {
			line = change(line)
		}
		changed.WriteString(line)
	}
	return changed.String()
}

func TestASmallJobAndALargeOneGiveTheSameFinding(t *testing.T) {
	for name, planted := range plantedFaults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(uint64(len(name)), uint64(len(planted.rule))))
			small := fixtures.Job{Machine: fixtures.H100, Nodes: 3 + random.IntN(3), Fault: planted.fault, Seed: random.Uint64(),
				Version: []string{"2.19.3", "2.21.5"}[random.IntN(2)], Operations: 6 + random.IntN(3), Interleaved: random.IntN(2) == 0}
			large, byHost := small, random.IntN(2) == 0
			large.Nodes = 513 + random.IntN(8)
			want, got := verdictOf(t, small, planted, false), verdictOf(t, large, planted, byHost)
			if first, _, _ := strings.Cut(strings.Join(want, " "), " "); first != planted.rule {
				t.Errorf("%d nodes give %q, want %s first", small.Nodes, want, planted.rule)
			}
			if !slices.Equal(got, want) {
				t.Errorf("%d nodes give %q\n%d nodes give %q", small.Nodes, want, large.Nodes, got)
			}
		})
	}
}
