package rules

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ncclscope/ncclscope/internal/flightgen"
)

// dumpsOf runs a job, and returns its dumps by file name.
func dumpsOf(job flightgen.Job, asJSON bool) map[string]string {
	run, files := job.Run(), map[string]string{}
	for rank := range job.Ranks() {
		if !run.HasDump(rank) {
			continue
		}
		if asJSON {
			files[fmt.Sprintf("dumps/rank_%d.json", rank)] = string(run.JSON(rank))
		} else {
			files[fmt.Sprintf("dumps/trace_rank_%d", rank)] = string(run.Pickle(rank))
		}
	}
	return files
}

var hangSeeds = flag.Int("hang-seeds", 120, "how many jobs TestExactlyThePlantedRanksAreNamed generates")

func randomJob(random *rand.Rand) flightgen.Job {
	job := flightgen.Job{
		Tensor: 2 + random.IntN(2), Data: 3, Pipeline: 1 + random.IntN(3),
		Steps: 2, Microbatches: 1 + random.IntN(2), Layers: 1 + random.IntN(2), SyncEvery: []int{1, 3, 7, 100}[random.IntN(4)],
		Batched: random.IntN(2) == 0, Timing: random.IntN(3) == 0, UnfinishedOnly: random.IntN(3) == 0, SharedNames: random.IntN(4) == 0,
	}
	if random.IntN(2) == 0 {
		// The buffers wrap at different calls, and still hold all that is unfinished.
		least := 2*min(job.SyncEvery, 2*len(job.Step(0))+8) + 4
		job.Buffer = func(rank int) int { return least + rank*7%11 }
	}
	if job.UnfinishedOnly || job.Buffer != nil {
		job.Tensor = 3 // of two that differ, only the finished calls of other groups tell which is right
	}
	if random.IntN(2) == 0 {
		job.Skew = func(rank int) time.Duration { return time.Duration(rank/4) * 3 * time.Second }
	}
	return job
}

var rulesOfFaults = map[flightgen.FaultKind]string{
	flightgen.StuckCPU: "straggler", flightgen.Killed: "peer-died", flightgen.FailedGPU: "gpu-stuck", flightgen.BusyGPU: "gpu-stuck",
	flightgen.OtherSize: "collective-mismatch", flightgen.Skipped: "collective-mismatch", flightgen.Swapped: "deadlock",
	flightgen.LostLink: "transport-stall",
}

// plant adds a fault to one replica of the model, in the last step and before the replicas meet, so that no fault
// keeps a rank from coming to another. It returns the ranks to be named.
func plant(job *flightgen.Job, kind flightgen.FaultKind, replica int, random *rand.Rand) []int {
	rank := random.IntN(job.Pipeline)*job.Tensor*job.Data + replica*job.Tensor + random.IntN(job.Tensor)
	step := job.Step(rank)
	var places []int
	for i, call := range step[:slices.IndexFunc(step, func(c flightgen.Call) bool { return c.Dimension == flightgen.Data })] {
		anywhere := kind == flightgen.StuckCPU || kind == flightgen.Killed
		// What follows a skipped call must be another of its group, or the skip shows as a cycle or not at all.
		if anywhere || call.Dimension == flightgen.Tensor && (kind != flightgen.Skipped || step[i+1].Dimension == flightgen.Tensor) {
			places = append(places, i)
		}
	}
	place := places[random.IntN(len(places))]
	if kind == flightgen.Swapped {
		place = len(step) - 2 // the last call of the tensor group, and that of all ranks
	}
	job.Timing = job.Timing || kind == flightgen.BusyGPU
	job.Faults = append(job.Faults, flightgen.Fault{Kind: kind, Rank: rank, Call: (job.Steps-1)*len(step) + place})
	if kind == flightgen.LostLink {
		return job.Members(rank, flightgen.Tensor)
	}
	return []int{rank}
}

func TestExactlyThePlantedRanksAreNamed(t *testing.T) {
	kinds := slices.Sorted(maps.Keys(rulesOfFaults))
	for seed := range uint64(*hangSeeds) {
		random := rand.New(rand.NewPCG(seed, 18))
		job, want := randomJob(random), map[string][]int{}
		planted := []flightgen.FaultKind{kinds[random.IntN(len(kinds))], kinds[random.IntN(len(kinds))]}[:seed%8/4+min(seed%8, 1)]
		if slices.Contains(planted, flightgen.Swapped) {
			planted = []flightgen.FaultKind{flightgen.Swapped} // it lies after the replicas have met
		}
		for replica, kind := range planted {
			rule := rulesOfFaults[kind]
			want[rule] = slices.Sorted(slices.Values(append(want[rule], plant(&job, kind, replica, random)...)))
		}
		got := map[string][]int{}
		findings := filter(diagnose(t, scenario{files: dumpsOf(job, seed%5 == 0)}), isAlarm)
		for _, f := range findings {
			got[f.Rule+f.CausedBy] = f.Ranks
		}
		if len(planted) > 0 && 2*len(want["transport-stall"]) > job.Ranks() {
			want["transport-stall"] = nil // most of the job is no culprit
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("seed %d, %+v (-want +got):\n%s%s", seed, job, diff, listFindings(findings))
		}
	}
}
