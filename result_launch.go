package ncclscope

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

// Launch is one run of a job, and how it ended.
type Launch struct {
	// Source is the input in which it starts, and Line its first line there.
	Source  string       `json:"source"`
	Line    int          `json:"line"`
	Hosts   []string     `json:"hosts"`
	Ranks   *int         `json:"ranks"`
	Outcome topo.Outcome `json:"outcome"`
	// Ending is the line that shows the outcome, if one does.
	Ending *parse.Line `json:"ending"`
	// Cause is the rule of the error that explains its end.
	Cause *string `json:"cause"`
	// Benchmarks holds the places of its tables in the Result's Benchmarks.
	Benchmarks []int `json:"benchmarks"`
}

func describeLaunches(job *model.Job, findings []rules.Finding) []Launch {
	causes := map[*model.Launch]*string{}
	outcomes := map[*model.Launch]model.Outcome{}
	for _, finding := range findings {
		for _, launch := range finding.Launches {
			if finding.Severity == rules.Error && causes[launch] == nil {
				causes[launch], outcomes[launch] = new(finding.Rule), finding.OutcomeOf(launch)
			}
		}
	}
	tables := map[*model.Launch][]int{}
	for i, benchmark := range job.Benchmarks {
		tables[benchmark.Launch] = append(tables[benchmark.Launch], i)
	}
	return each(job.Launches, func(l *model.Launch) Launch {
		return Launch{
			Source: l.Start.Path, Line: l.Start.Number, Hosts: orEmpty(l.Hosts), Ranks: nonZero(l.WorldSize()),
			Outcome: cmp.Or(outcomes[l], l.Outcome), Ending: nonZero(l.Ending), Cause: causes[l], Benchmarks: orEmpty(tables[l]),
		}
	})
}

var endings = map[model.Outcome]string{
	model.Finished: "finished", model.Failed: "ended in a failure", model.Hung: "hung", model.Stopped: "stopped from outside",
	model.OutcomeUnknown: "no end shown",
}

func endingOf(launches []Launch) string {
	counts := map[model.Outcome]int{}
	for _, launch := range launches {
		counts[launch.Outcome]++
	}
	switch {
	case len(launches) == 0:
		return ""
	case len(launches) == 1:
		return endings[launches[0].Outcome]
	case counts[model.Finished] == len(launches):
		return fmt.Sprintf("%d launches, all finished", len(launches))
	}
	var parts []string
	for _, outcome := range []model.Outcome{model.Failed, model.Hung, model.Stopped, model.Finished} {
		if counts[outcome] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[outcome], outcome))
		}
	}
	if unknown := counts[model.OutcomeUnknown]; unknown > 0 {
		parts = append(parts, fmt.Sprintf("%d with no end shown", unknown))
	}
	return fmt.Sprintf("%d launches: %s", len(launches), strings.Join(parts, ", "))
}

// headlineOfLaunches answers for jobs in which no fault shows and nothing was measured. It is empty for other inputs.
func headlineOfLaunches(job *model.Job, result *Result) string {
	if len(job.Launches) == 0 || len(job.Benchmarks) > 0 {
		return ""
	}
	unfinished := slices.ContainsFunc(result.Launches, func(l Launch) bool { return l.Outcome != model.Finished })
	onlyOutput := !slices.ContainsFunc(job.Launches, func(l *model.Launch) bool {
		return len(l.Processes)+len(l.Dumps)+len(l.RAS) > 0
	})
	serves := len(job.Launches) == 1 && job.Launches[0].Serves()
	switch {
	case serves && unfinished:
		return "The server is up, and no fault shows. Its output has no end, so it may still be running."
	case serves:
		return "The server ran until it was shut down, and no fault shows."
	case !unfinished && len(job.Launches) > 1:
		return "Every launch finished, and no fault shows. Without nccl-tests output, the speed cannot be judged."
	case !unfinished:
		return "The job finished, and no fault shows. Without nccl-tests output, the speed cannot be judged."
	case len(job.Launches) == 1 && len(job.Launches[0].Dumps) > 0:
		return headlineOfDumps(job.Launches[0], result.Progress)
	case onlyOutput:
		return "No fault shows, but the output does not show that the job finished. It may still run, hang in silence, or be cut short."
	}
	return ""
}
