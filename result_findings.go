package ncclscope

import (
	"fmt"

	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// Finding is a conclusion of a rule.
type Finding struct {
	Rule string `json:"rule"`
	// Kind is empty for a fault, and else says what other statement the rule makes.
	Kind     rules.Kind     `json:"kind,omitempty"`
	Severity rules.Severity `json:"severity"`
	Message  string         `json:"message"`
	Detail   string         `json:"detail"`
	Hosts    []string       `json:"hosts"`
	Ranks    []int          `json:"ranks"`
	// Groups holds each pair of slow-link, and each side of slow-between-groups.
	Groups     [][]string   `json:"groups"`
	Fix        string       `json:"fix"`
	Confirm    *string      `json:"confirm"`
	Workaround *string      `json:"workaround"`
	CausedBy   *string      `json:"caused_by"`
	Cost       *Cost        `json:"cost"`
	StepCost   *StepCost    `json:"step_cost"`
	Evidence   []parse.Line `json:"evidence"`
	// Echoes says what else the job printed as a result, each in a clause: "15 ranks timed out in all_reduce 118".
	Echoes []string `json:"echoes"`
}

// Cost is what one fault takes from one operation: the replay as configured beside the replay with that fault fixed.
type Cost struct {
	Collective    parse.Collective `json:"collective"`
	Bytes         int64            `json:"bytes"`
	ExpectedBusBW float64          `json:"expected_busbw"`
	FixedBusBW    float64          `json:"fixed_busbw"`
	// Assumed is true where the figures rest on hardware that we guessed.
	Assumed bool `json:"assumed"`
}

// String writes the cost as a sentence.
func (c Cost) String() string {
	sentence := fmt.Sprintf("%s at %s is expected at %s GB/s as it is, and at %s once this is fixed", c.Collective,
		words.Size(c.Bytes), words.Figure(c.ExpectedBusBW), words.Figure(c.FixedBusBW))
	if c.Assumed {
		sentence += " (on assumed hardware)"
	}
	return sentence + "."
}

func describeFinding(f rules.Finding, cost *Cost) Finding {
	return Finding{
		Rule: f.Rule, Kind: f.Kind, Severity: f.Severity, Message: f.Message, Detail: f.Detail,
		Hosts: orEmpty(f.Hosts), Ranks: orEmpty(f.Ranks), Groups: orEmpty(f.Groups), Evidence: orEmpty(f.Evidence), Echoes: orEmpty(f.Echoes),
		Fix: f.Fix, Confirm: nonZero(f.Confirm), Workaround: nonZero(f.Workaround), CausedBy: nonZero(f.CausedBy), Cost: cost,
	}
}
