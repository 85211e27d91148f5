package ncclscope

import (
	"cmp"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/parse"
)

// Input is one file that was read.
type Input struct {
	Path              string       `json:"path"`
	Kinds             []parse.Kind `json:"kinds"`
	NCCLLines         int          `json:"nccl_lines"`
	UnrecognizedLines int          `json:"unrecognized_lines"`
	OverlongLines     int          `json:"overlong_lines"`
	// TornLines counts the NCCL lines that another process wrote into.
	TornLines int `json:"torn_lines"`
	// Problems names the parts that were passed over, each as "path:line: cause".
	Problems []string `json:"problems"`
	// Unread has the same problems, taken apart.
	Unread []Unread `json:"unread,omitempty"`
	// Unrecognized has one example of each shape of NCCL line that matches no known message, up to a bound.
	Unrecognized []parse.Line `json:"unrecognized,omitempty"`
}

// Unread is a part of an input that was passed over.
type Unread struct {
	Cause string `json:"cause"`
	// Line is zero where the whole file is meant.
	Line parse.Line `json:"line"`
	// Lost is true where a whole table, listing or part of the file is missing from the analysis.
	Lost bool `json:"lost"`
}

// Skipped is an input that could not be read.
type Skipped struct {
	Path  string `json:"path"`
	Cause string `json:"cause"`
	// Unrelated is true for a file that was read whole and holds nothing of NCCL,
	// as against one that is missing or damaged.
	Unrelated bool `json:"unrelated"`
	// Clutter is true for what is plainly no part of a run, such as a plot or an empty job.err.
	Clutter bool `json:"clutter"`
}

func describeInput(input *model.Input) Input {
	described := Input{
		Path: input.Path, Kinds: orEmpty(input.Kinds), Problems: []string{},
		NCCLLines: input.NCCLLines, UnrecognizedLines: input.UnrecognizedLines, Unrecognized: input.Unrecognized,
		OverlongLines: input.OverlongLines, TornLines: input.TornLines,
	}
	for _, problem := range input.Documents.Problems {
		place := input.Path
		if problem.Line.Seen() {
			place = problem.Line.String()
		}
		described.Problems = append(described.Problems, place+": "+problem.Cause)
		described.Unread = append(described.Unread,
			Unread{Cause: problem.Cause, Line: problem.Line, Lost: problem.Lost})
	}
	return described
}

func firstWarning(job *model.Job) *parse.Line {
	var first *parse.Line
	for _, host := range job.Hosts {
		for _, process := range host.Processes {
			for _, m := range process.Messages {
				if m.Warn && (first == nil || standsBefore(m.Line(), *first)) {
					first = new(m.Line())
					first.Text = cmp.Or(first.Text, m.Text)
				}
			}
		}
	}
	return first
}

func standsBefore(a, b parse.Line) bool {
	return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Number, b.Number)) < 0
}
