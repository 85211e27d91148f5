package rules

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/fixtures"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/summary"
)

func generatedLog(t *testing.T, job fixtures.Job) string {
	t.Helper()
	var log strings.Builder
	if err := job.WriteLog(&log); err != nil {
		t.Fatal(err)
	}
	return log.String()
}

func TestPlantedFailuresInEveryVersion(t *testing.T) {
	for _, version := range []string{"2.10.3", "2.18.5", "2.22.3", "2.27.7", "2.30.7"} {
		for fault, rule := range map[fixtures.Fault]string{fixtures.Crash: "peer-died", fixtures.Straggler: "straggler"} {
			job := fixtures.Job{Version: version, Fault: fault, Nodes: 3, Operations: 5}
			host, rank := job.Culprit()
			findings := diagnose(t, scenario{log: generatedLog(t, job)})
			if len(findings) == 0 || findings[0].Rule != rule || !slices.Equal(findings[0].Hosts, []string{host}) || !slices.Equal(findings[0].Ranks, []int{rank}) {
				t.Errorf("%s in %s: want %s on %s, rank %d, got %+v", fault, version, rule, host, rank, findings)
			}
		}
	}
}

func TestAHealthyLogCutAnywhereIsNoFailure(t *testing.T) {
	const cuts = 24
	failures := map[string]bool{}
	for _, r := range filter(registry, func(r *rule) bool { return r.diagnose != nil || r.aboutFailure() || r.stage == stageWrongResults }) {
		failures[r.ID] = true
	}
	for _, version := range []string{"2.14.3", "2.27.7"} {
		lines := slices.Collect(strings.Lines(generatedLog(t, fixtures.Job{Version: version, Operations: 3})))
		for cut := 1; cut <= cuts; cut++ {
			// Most of what could be mistaken for a hang is at the start.
			kept := len(lines) * cut * cut / (cuts * cuts)
			folded, err := summary.Summarize(t.Context(), "job.log", strings.NewReader(strings.Join(lines[:kept], "")))
			if err != nil {
				t.Fatal(err)
			}
			for _, f := range Check(model.Join([]*summary.Summary{folded}, hardware.Hints{}), nil) {
				if failures[f.Rule] && f.Severity == Error {
					t.Errorf("%s, cut after line %d: %s: %s", version, kept, f.Rule, f.Message)
				}
			}
		}
	}
}

func TestOneFindingForManyLaunches(t *testing.T) {
	files := map[string]string{}
	for i := range 3 {
		job := cast(1, 2)
		log := each(job, actor.ready) + job[0].warn("socket.cc:9", "Accept failed: Too many open files")
		files[fmt.Sprintf("run%d.log", i)] = strings.NewReplacer("oak1", fmt.Sprintf("oak%d", i+1), "0x5eed", fmt.Sprintf("0x%deed", i+1)).Replace(log)
	}
	runScenarios(t, []scenario{{name: "three runs", files: files, want: []want{{rule: "fd-limit", hosts: []string{"oak1", "oak2", "oak3"}, says: "2 other launches"}}}})
}

func TestLogTextIsQuotedInCommands(t *testing.T) {
	two := cast(2, 1)
	ports := "[0]mlx5_0:1/IB [1]mlx5_1:1/IB [2]x$(id):1/RoCE"
	log := each(two, func(a actor) string { return a.boots("2.22.3") + a.usesPorts(ports) + a.starts() + a.completes() }) +
		two[0].connects("NET/IB/0/GDRDMA") + two[1].connects("NET/IB/2/GDRDMA") + two[0].completion(two[1], 12, "")
	runScenarios(t, []scenario{{name: "a device's name", log: log, want: []want{{rule: "link-layer-mixed", says: "NCCL_IB_HCA='^=x$(id)' "}}}})
}
