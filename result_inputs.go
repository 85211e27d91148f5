package ncclscope

import (
	"fmt"

	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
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
	// Unrecognized has one example of each shape of NCCL line that matches no known message, up to a bound.
	Unrecognized []parse.Line `json:"unrecognized,omitempty"`
}

// Skipped is an input that could not be read.
type Skipped struct {
	Path  string `json:"path"`
	Cause string `json:"cause"`
	// Unrelated is true for a file that was read whole and holds nothing of NCCL, as against one that is missing or damaged.
	Unrelated bool `json:"unrelated"`
}

func describeInput(input *topo.Input) Input {
	return Input{
		Path: input.Path, Kinds: orEmpty(input.Kinds),
		NCCLLines: input.NCCLLines, UnrecognizedLines: input.UnrecognizedLines, OverlongLines: input.OverlongLines, TornLines: input.TornLines,
		Unrecognized: input.Unrecognized,
		Problems: each(input.Documents.Problems, func(p parse.Problem) string {
			if !p.Line.Seen() {
				return input.Path + ": " + p.Cause
			}
			return fmt.Sprintf("%s: %s", p.Line, p.Cause)
		}),
	}
}
