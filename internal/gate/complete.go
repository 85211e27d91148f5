package gate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// checkInputs names each file that was passed over. Clutter passes only beside a run: without one,
// it may be all that the run printed.
func (j *judge) checkInputs() {
	whole := true
	for _, skipped := range j.result.Skipped {
		check := Check{
			ID: "inputs", Subject: skipped.Path, Status: Skipped, Message: skipped.Path + ": " + skipped.Cause,
		}
		if !skipped.Clutter || !j.ran && !j.HardwareOnly {
			whole, check.Status, check.Advice = false, Undecided, collectAgain
		}
		j.add(check)
	}
	for _, input := range j.result.Inputs {
		for _, problem := range input.Unread {
			check := Check{
				ID: "inputs", Subject: input.Path, Status: Warned, Message: input.Path + ": " + problem.Cause,
				Evidence: []parse.Line{problem.Line},
			}
			if problem.Lost {
				whole, check.Status, check.Advice = false, Undecided, collectAgain
			}
			j.add(check)
		}
	}
	switch {
	case !j.ran && !slices.ContainsFunc(j.result.Topologies, func(t ncclscope.Topology) bool { return t.GPUs > 0 }):
		j.add(Check{ID: "inputs", Status: Undecided, Message: "the inputs hold neither a run nor a topology with a GPU", Advice: CollectRun + " Or pass nvidia-smi topo -m, to gate the hardware alone."})
	case whole:
		j.pass("inputs", "read %s", words.Count(len(j.result.Inputs), "file"))
	}
}

// checkRanks asks that the job be as large as stated, and that a log be of all its ranks.
func (j *judge) checkRanks() {
	ranks, nodes := 0, 0
	grow := func(r, n *int) { ranks, nodes = max(ranks, value(r)), max(nodes, value(n)) }
	var partial *ncclscope.Communicator
	for _, comm := range j.result.Communicators {
		grow(comm.Ranks, comm.Nodes)
		if comm.RanksSeen < value(comm.Ranks) && (partial == nil || *comm.Ranks > *partial.Ranks) {
			partial = &comm
		}
	}
	for _, b := range j.result.Benchmarks {
		grow(b.Ranks, b.Nodes)
		// The device list counts all the groups of a split run.
		ranks, nodes = max(ranks, b.Devices), max(nodes, len(b.Hosts))
	}
	const advice = "Check the launcher's host list and its count of tasks."
	switch stated := j.stated; {
	case 0 < ranks && ranks < stated.Ranks.Value:
		j.add(Check{ID: "ranks", Status: Failed, Message: fmt.Sprintf("the job ran on %s, not %d", words.Count(ranks, "rank"), stated.Ranks.Value), Advice: advice})
	case 0 < nodes && nodes < stated.Nodes.Value:
		j.add(Check{ID: "ranks", Status: Failed, Message: fmt.Sprintf("the job ran on %s, not %d", words.Count(nodes, "node"), stated.Nodes.Value), Advice: advice})
	case partial != nil:
		j.add(Check{
			ID: "ranks", Status: Undecided, Message: fmt.Sprintf("the log shows only %d of %d ranks", partial.RanksSeen, *partial.Ranks),
			Advice: "Pass the output of every rank. NCCL_DEBUG=INFO must reach every node: with mpirun, add -x NCCL_DEBUG. An NCCL_DEBUG_FILE needs %h and %p in its name.",
		})
	case ranks > 0:
		j.pass("ranks", "%s, and none is missing", words.Count(ranks, "rank"))
	}
}

func benchmarkName(b ncclscope.Benchmark) string {
	name := cmp.Or(string(value(b.Collective)), "nccl-tests")
	if b.Ranks != nil {
		name += " on " + words.Count(*b.Ranks, "rank")
	}
	return name
}

// rowEvidence is a row's line, or the table's first where it has no such row.
func rowEvidence(b ncclscope.Benchmark, row int) []parse.Line {
	if row >= 0 && row < len(b.Rows) {
		return []parse.Line{value(b.Rows[row].Source)}
	}
	return []parse.Line{value(b.Source)}
}

// value is what a pointer points to, or zero.
func value[T any](pointer *T) (v T) {
	if pointer != nil {
		v = *pointer
	}
	return v
}
