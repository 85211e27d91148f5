package gate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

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
		if _, endedBadly := badEndings[launch.Outcome]; endedBadly {
			j.add(j.badEnding(launch))
		} else if tables > 0 && len(launch.Benchmarks) == 0 && !j.isStrayLine(launch) {
			j.add(launchCheck(launch, Undecided, "has no nccl-tests table"))
		}
	}
	switch {
	case tables == 0:
		j.add(Check{ID: "benchmark", Status: Undecided, Message: "the log ends before any nccl-tests table", Advice: CollectRun})
	case len(j.checks) == before:
		j.pass("benchmark", "%s ran to the end", words.Count(tables, "benchmark"))
	}
}

var badEndings = map[model.Outcome]string{model.Failed: "failed", model.Hung: "hung", model.Stopped: "was stopped"}

func launchCheck(launch ncclscope.Launch, status Status, what string) Check {
	start := parse.Line{Path: launch.Source, Number: launch.Line}
	return Check{
		ID: "benchmark", Subject: start.String(), Status: status, Message: "the launch at " + start.String() + " " + what,
		Advice: unfinishedAdvice, Hosts: launch.Hosts, Evidence: []parse.Line{cmp.Or(value(launch.Ending), start)},
	}
}

// badEnding fails a launch that did not get through its tables, whatever is waived.
func (j *judge) badEnding(launch ncclscope.Launch) Check {
	check := launchCheck(launch, Failed, badEndings[launch.Outcome])
	check.Advice = "Find out why, run it again, and pass the whole output."
	if launch.Cause != nil {
		check.Advice = "A result of " + *launch.Cause + "."
	}
	cutShort := func(table int) bool { return !j.result.Benchmarks[table].Finished }
	if len(launch.Benchmarks) == 0 || slices.ContainsFunc(launch.Benchmarks, cutShort) {
		return check
	}
	check.Message += " after its last table"
	last := j.result.Benchmarks[launch.Benchmarks[len(launch.Benchmarks)-1]]
	switch {
	case launch.Cause == nil && (launch.Outcome == model.Stopped || last.Healthy == nil):
		// It may have been stopped with its work done, and a test that cannot be judged may fail by its own fault.
		check.Status = Undecided
	case launch.Cause == nil:
	case j.waivedRules[*launch.Cause]:
		check.Status, check.Waiver = Waived, j.waiverReasons[*launch.Cause]
	}
	return check
}

// isStrayLine reports whether a launch is only some lines in the middle of a table, under a host name that the table
// does not have. They are that run's own.
func (j *judge) isStrayLine(launch ncclscope.Launch) bool {
	return launch.Ranks == nil && slices.ContainsFunc(j.result.Benchmarks, func(b ncclscope.Benchmark) bool {
		return b.Finished && len(b.Rows) > 0 && b.Source.Path == launch.Source &&
			b.Source.Number < launch.Line && launch.Line <= b.Rows[len(b.Rows)-1].Source.Number
	})
}

func unfinished(b ncclscope.Benchmark) Check {
	check := Check{
		ID: "benchmark", Subject: benchmarkName(b), Status: Undecided,
		Advice: unfinishedAdvice, Evidence: rowEvidence(b, len(b.Rows)-1),
	}
	if check.Message = "the output ends before the table of " + check.Subject; len(b.Rows) > 0 {
		check.Message = fmt.Sprintf("the table of %s ends at %s, without its closing lines", check.Subject,
			words.Size(lastBytes(b)))
	}
	return check
}

const unfinishedAdvice = "Pass the whole output, down to \"Avg bus bandwidth\". " +
	"If this is all of it, the run hung or was killed: look at the launcher's errors and time limit."
