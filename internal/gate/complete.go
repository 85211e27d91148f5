package gate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

// checkInputs names each file that was passed over. Clutter passes only beside a run: without one, it may be all that the run printed.
func (j *judge) checkInputs() {
	whole := true
	for _, skipped := range j.result.Skipped {
		check := Check{ID: "inputs", Subject: skipped.Path, Status: Skipped, Message: skipped.Path + ": " + skipped.Cause}
		if !skipped.Clutter || !j.ran && !j.HardwareOnly {
			whole, check.Status, check.Advice = false, Undecided, collectAgain
		}
		j.add(check)
	}
	for _, input := range j.result.Inputs {
		for _, problem := range input.Unread {
			check := Check{ID: "inputs", Subject: input.Path, Status: Warned, Message: input.Path + ": " + problem.Cause, Evidence: []parse.Line{problem.Line}}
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

// checkLaunches asks for positive evidence that each launch ran to its end. What one shows says nothing of another.
func (j *judge) checkLaunches() {
	if !j.ran {
		return
	}
	before := len(j.checks)
	for _, b := range j.result.Benchmarks {
		if !b.Finished || len(b.Rows) == 0 {
			j.add(unfinished(b))
		}
	}
	tables := len(j.result.Benchmarks)
	for _, launch := range j.result.Launches {
		check := Check{ID: "benchmark", Subject: launchPlace(launch).String(), Hosts: launch.Hosts, Advice: unfinishedAdvice}
		check.Evidence = []parse.Line{cmp.Or(value(launch.Ending), launchPlace(launch))}
		switch ending, ended := badEndings[launch.Outcome]; {
		case ended:
			check.Status, check.Message = Failed, "the launch at "+check.Subject+" "+ending
			if check.Advice = "Run it again, and pass the whole output."; launch.Cause != nil {
				check.Advice = "A result of " + *launch.Cause + "."
			}
		case tables > 0 && len(launch.Benchmarks) == 0:
			check.Status, check.Message = Undecided, "the launch at "+check.Subject+" has no nccl-tests table"
		default:
			continue
		}
		j.add(check)
	}
	switch {
	case tables == 0:
		j.add(Check{ID: "benchmark", Status: Undecided, Message: "the log ends before any nccl-tests table", Advice: CollectRun})
	case len(j.checks) == before:
		j.pass("benchmark", "%s ran to the end", words.Count(tables, "benchmark"))
	}
}

var badEndings = map[topo.Outcome]string{topo.Failed: "failed", topo.Hung: "hung", topo.Stopped: "was stopped before its end"}

func launchPlace(launch ncclscope.Launch) parse.Line {
	return parse.Line{Path: launch.Source, Number: launch.Line}
}

func unfinished(b ncclscope.Benchmark) Check {
	check := Check{ID: "benchmark", Subject: benchmarkName(b), Status: Undecided, Advice: unfinishedAdvice, Evidence: rowEvidence(b, len(b.Rows)-1)}
	if check.Message = "the output ends before the table of " + check.Subject; len(b.Rows) > 0 {
		check.Message = fmt.Sprintf("the table of %s ends at %s, without its closing lines", check.Subject, words.Size(lastBytes(b)))
	}
	return check
}

const unfinishedAdvice = "Pass the whole output, down to \"Avg bus bandwidth\". If this is all of it, the run hung or was killed: look at the launcher's errors and time limit."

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
