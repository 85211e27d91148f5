package ncclscope

import (
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/rules"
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

func describeLaunches(job *topo.Job, findings []rules.Finding) []Launch {
	causes := map[*topo.Launch]*string{}
	for _, finding := range findings {
		for _, launch := range finding.Launches {
			if finding.Severity == rules.Error && causes[launch] == nil {
				causes[launch] = new(finding.Rule)
			}
		}
	}
	tables := map[*topo.Launch][]int{}
	for i, benchmark := range job.Benchmarks {
		tables[benchmark.Launch] = append(tables[benchmark.Launch], i)
	}
	return each(job.Launches, func(l *topo.Launch) Launch {
		return Launch{
			Source: l.Start.Path, Line: l.Start.Number, Hosts: orEmpty(l.Hosts), Ranks: nonZero(l.WorldSize()),
			Outcome: l.Outcome, Ending: nonZero(l.Ending), Cause: causes[l], Benchmarks: orEmpty(tables[l]),
		}
	})
}
