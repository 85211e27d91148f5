package rules

import (
	"slices"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/internal/model"
)

func TestARankThatHasLeftWaitsForNobody(t *testing.T) {
	ranks := cast(1, 4)
	calls := func(name string, behind int) string {
		return each(ranks, func(a actor) string {
			text := a.ready()
			for opCount := range 6 {
				if a.rank != behind || opCount < 5 {
					text += a.calls(name, opCount, 1024)
				}
			}
			return text
		})
	}
	behind := []want{{rule: "straggler", severity: Note, ranks: []int{2}}}
	runScenarios(t, []scenario{
		{name: "none has left", log: calls("AllReduce", 2), want: behind},
		{name: "one has finished the call, so all have made it", log: calls("AllReduce", 2) + ranks[0].destroys()},
		{name: "an abort finishes nothing", want: behind,
			log: calls("AllReduce", 2) + strings.ReplaceAll(ranks[0].destroys(), "Destroy", "Abort")},
		{name: "the one behind has left", log: calls("AllReduce", 2) + ranks[2].destroys(), want: behind},
		{name: "the root of a broadcast leaves alone", log: calls("Broadcast", 2) + ranks[0].destroys(),
			want: []want{{rule: "straggler", says: "Ranks 1,3 wait"}}},
	})
}

func TestOneClosedCommunicatorIsNoEnd(t *testing.T) {
	all := func(says func(actor) string) string { return each(cast(1, 2), says) }
	second := strings.NewReplacer("comm 0x55aa", "comm 0x66bb", "commId 0x5eed", "commId 0x7eed").Replace
	alone := func(says func(actor) string) string {
		return all(func(a actor) string {
			own := strings.NewReplacer("rank 1 nranks 2", "rank 0 nranks 1", "nranks 2", "nranks 1",
				"0x7eed", "0x"+a.busID())
			return own.Replace(second(says(a)))
		})
	}
	first, closed := all(actor.ready), all(actor.destroys)
	other := second(all(actor.starts) + all(actor.completes))
	used := second(all(func(a actor) string { return a.calls("AllReduce", 0, 8) }))
	smaller := alone(actor.starts) + alone(actor.completes) + alone(actor.destroys)
	unknown := model.OutcomeUnknown
	for name, c := range map[string]struct {
		log  string
		want model.Outcome
	}{
		"its only one":              {first + closed, model.Finished},
		"an idle one is left open":  {first + other + closed, model.Finished},
		"both, one after the other": {first + closed + other + second(closed), model.Finished},
		"the next has started":      {first + closed + second(all(actor.starts)), unknown},
		"the next is ready":         {first + closed + other, unknown},
		"another is still in use":   {first + other + closed + used, unknown},
		"only a smaller one":        {first + smaller, unknown},
	} {
		if launches := (scenario{log: c.log}).job(t).Launches; len(launches) != 1 || launches[0].Outcome != c.want {
			t.Errorf("%s: %d launches, the first %s, want one, %s", name, len(launches), launches[0].Outcome, c.want)
		}
	}
}

func TestAGuessedGPUIsNotCalledHarmlessInAnEarlyHang(t *testing.T) {
	ranks := cast(1, 2)
	guess := ranks[0].prints("[W412 ProcessGroupNCCL.cpp:4561] using GPU 0 to perform barrier as devices used by " +
		"this process are currently unknown.")
	for sequence, harmless := range map[int]bool{3: false, 5000: true} {
		log := guess + each(ranks, func(a actor) string { return a.timesOut(sequence, "ALLREDUCE", 1) })
		isNote := func(f Finding) bool { return f.Rule == "harmless-lines" }
		if got := slices.ContainsFunc(diagnose(t, scenario{log: log}), isNote); got != harmless {
			t.Errorf("with a hang in collective %d, harmless is %t", sequence, got)
		}
	}
}

func TestOneSnapshotOfRASSaysNotYet(t *testing.T) {
	const report = `Communicators... (0.00s)
=============

Warnings
========

#0-0 (5eed0c0ffee) MISMATCH
  Communicator ranks have different AllReduce operation counts
  15 ranks have launched up to operation 40
  Rank 9 has launched up to operation 41 -- GPU 1 managed by process 709 on node 10.7.0.2
`
	runScenarios(t, []scenario{
		{name: "the call may still come", log: report, want: []want{{rule: "straggler", says: "have not yet called"}}},
		{name: "the host that is named", log: report, want: []want{{rule: "straggler", says: "on 10.7.0.2 waits"}}},
	})
}

func TestEachInterruptedBenchmarkIsOneLaunch(t *testing.T) {
	const interrupt = "[mpiexec@oak1] Sending Ctrl-C to processes as requested\n"
	ranks := cast(3, 1)
	// With NCCL_DEBUG_SUBSYS=COLL no line says that a communicator is ready.
	run := testsBanner(ranks, a100SXM) + testsColumns +
		each(ranks, func(a actor) string { return a.calls("AllReduce", 0, 262144) }) + interrupt
	again := strings.NewReplacer(":70", ":90", " 70", " 90").Replace(run)
	var outcomes []model.Outcome
	for _, l := range (scenario{log: run + again}).job(t).Launches {
		outcomes = append(outcomes, l.Outcome)
	}
	if want := []model.Outcome{model.Hung, model.Hung}; !slices.Equal(outcomes, want) {
		t.Errorf("the launches are %v, want %v", outcomes, want)
	}
}

func TestANodeWithTwoNamesCountsOnce(t *testing.T) {
	exit := func(rank, host string) string {
		return "  host      : " + host + "\n  rank      : " + rank + " (local_rank: 0)\n" +
			"  exitcode  : 1 (pid: 70" + rank + ")\n"
	}
	ofRanks := "Root Cause (first observed failure):\n[0]:\n" + exit("0", "oak1") +
		"Root Cause (first observed failure):\n[0]:\n" + exit("1", "oak2")
	for bySlurm, want := range map[[2]string][]string{
		{"nid001", "nid002"}: {"oak1", "oak2"},
		{"oak3", "oak4"}:     {"oak1", "oak2", "oak3", "oak4"},
		{"oak1", "nid002"}:   {"nid002", "oak1", "oak2"},
	} {
		log := ofRanks + "srun: error: " + bySlurm[0] + ": task 0: Exited with exit code 1\n" +
			"srun: error: " + bySlurm[1] + ": task 1: Exited with exit code 1\n"
		if got := (scenario{log: log}).job(t).Launches[0].Hosts; !slices.Equal(got, want) {
			t.Errorf("with %v from Slurm the hosts are %v, want %v", bySlurm, got, want)
		}
	}
}
