// Package replayview shows where one operation's time goes, as text, JSON and a trace.
package replayview

import (
	"cmp"
	"math"
	"slices"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/predict"
	"github.com/ncclscope/ncclscope/internal/replay"
	"github.com/ncclscope/ncclscope/parse"
)

// Report is one replay, and the same operation under every other algorithm and protocol.
type Report struct {
	Schema     int              `json:"schema"`
	Collective parse.Collective `json:"collective"`
	Bytes      int64            `json:"bytes"`
	Ranks      int              `json:"nranks"`
	Nodes      int              `json:"nodes"`
	Run
	Arithmetic string `json:"arithmetic"`
	// Alone is the time of one operation that does not overlap the next, which the phases divide.
	Alone        float64       `json:"alone_us"`
	Phases       []Phase       `json:"phases"`
	Links        []Link        `json:"links"`
	Alternatives []Alternative `json:"alternatives"`
	Unavailable  []Unavailable `json:"unavailable"`
	Assumptions  []string      `json:"assumptions"`
}

// Run is the outcome under one algorithm and protocol. Bandwidths are busbw in GB/s.
type Run struct {
	Algorithm  *parse.Algorithm `json:"algo"` // nil for sends and receives
	Protocol   parse.Protocol   `json:"proto"`
	Channels   int              `json:"channels"`
	NCCLMicros *float64         `json:"nccl_us"`
	Micros     float64          `json:"expected_us"`
	BusBW      float64          `json:"expected_busbw"`
	Low        float64          `json:"low_busbw"`
	High       float64          `json:"high_busbw"`
	Bottleneck string           `json:"bottleneck"`
}

// Alternative is a Run that could be forced.
type Alternative struct {
	Run
	Chosen bool `json:"chosen"` // NCCL takes this one by itself
}

// Unavailable is a pair that NCCL would not run here.
type Unavailable struct {
	Algorithm parse.Algorithm `json:"algo"`
	Protocol  parse.Protocol  `json:"proto"`
	Reason    string          `json:"reason"`
}

// Phase is a part of the operation.
type Phase struct {
	Name  string  `json:"name"`
	Start float64 `json:"start_us"`
	End   float64 `json:"end_us"`
}

// Link is the busiest link of one kind.
type Link struct {
	Name   string  `json:"link"`
	Where  *string `json:"where"` // nil where all nodes are alike
	Micros float64 `json:"busy_us"`
	Share  float64 `json:"busy_share"`
}

// New replays an operation and its alternatives.
func New(plan *predict.Plan, engine *replay.Engine, op replay.Operation) (*Report, error) {
	b, err := engine.Explain(op)
	if err != nil {
		return nil, err
	}
	r := &Report{
		Schema: ncclscope.Schema, Collective: op.Collective, Bytes: op.Bytes, Ranks: plan.Ranks(), Nodes: plan.Nodes(),
		Run: runOf(b.Outcome), Arithmetic: b.Limit.Arithmetic, Alone: rounded(b.Alone),
		Links: []Link{}, Alternatives: []Alternative{}, Unavailable: []Unavailable{},
		Assumptions: append(append([]string{}, plan.Cluster.Assumptions...), plan.Caveats...),
	}
	for _, p := range b.Phases {
		r.Phases = append(r.Phases, Phase{p.Name, rounded(p.Start), rounded(p.End)})
	}
	for _, l := range b.Links {
		r.Links = append(r.Links, Link{l.Link, known(l.Where), rounded(l.Micros), rounded(l.Micros / b.Micros)})
	}
	if !op.Collective.PointToPoint() && plan.Ranks() > 1 {
		r.compare(plan, engine)
	}
	return r, nil
}

func (r *Report) compare(plan *predict.Plan, engine *replay.Engine) {
	// Where NCCL would choose nothing, no pair is marked.
	own, _ := plan.Choose(r.Collective, r.Bytes)
	for _, cost := range plan.Table(r.Collective) {
		outcome, err := engine.Run(replay.Operation{Collective: r.Collective, Bytes: r.Bytes, Algorithm: cost.Algorithm, Protocol: cost.Protocol})
		if err != nil {
			r.Unavailable = append(r.Unavailable,
				Unavailable{cost.Algorithm, cost.Protocol, cmp.Or(cost.Out, err.Error())})
			continue
		}
		r.Alternatives = append(r.Alternatives,
			Alternative{runOf(outcome), cost.Algorithm == own.Algorithm && cost.Protocol == own.Protocol})
	}
	slices.SortStableFunc(r.Alternatives, func(a, b Alternative) int { return cmp.Compare(a.Micros, b.Micros) })
}

func runOf(o replay.Outcome) Run {
	return Run{
		Algorithm: known(o.Choice.Algorithm), Protocol: o.Choice.Protocol, Channels: o.Choice.Channels, NCCLMicros: known(rounded(o.Choice.Micros)),
		Micros: rounded(o.Micros), BusBW: rounded(o.BusBandwidth), Low: rounded(o.Low), High: rounded(o.High), Bottleneck: o.Limit.Summary,
	}
}

func known[T comparable](value T) *T {
	if value == *new(T) {
		return nil
	}
	return &value
}

// rounded keeps five digits, which is more than the model knows and the same on every processor.
func rounded(x float64) float64 {
	if x == 0 {
		return 0
	}
	scale := math.Pow(10, max(0, 4-math.Floor(math.Log10(x))))
	return math.Round(x*scale) / scale
}
