// Package diff compares two analyses: what was set, what NCCL made of it, and what was measured.
package diff

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/rules"
)

// Aspect is a kind of Change.
type Aspect string

// The aspects.
const (
	Finding   Aspect = "finding"
	Scale     Aspect = "scale"
	Hardware  Aspect = "hardware"
	Variable  Aspect = "variable"
	Topology  Aspect = "topology"
	Version   Aspect = "version"
	Transport Aspect = "transport"
	Channels  Aspect = "channels"
	Algorithm Aspect = "algorithm"
	Toolkit   Aspect = "toolkit"
	// Extent is how far a run got. It explains no change in speed.
	Extent Aspect = "extent"
	// Symptom is a finding that follows from another or from the measurement, and so explains nothing.
	Symptom Aspect = "symptom"
)

// likelihood puts proven faults first, then what somebody changed, then what NCCL decided as a result.
var likelihood = []Aspect{
	Finding, Scale, Hardware, Variable, Topology, Version, Transport, Channels, Algorithm, Toolkit, Extent, Symptom,
}

// Comparison is what differs between run A and run B.
type Comparison struct {
	Schema    int    `json:"schema"`
	Different bool   `json:"different"`
	Headline  string `json:"headline"`
	A         string `json:"a"` // each run in one line
	B         string `json:"b"`
	// Changes has the likely reason first.
	Changes    []Change    `json:"changes"`
	Benchmarks []Benchmark `json:"benchmarks"`
	// NotCompared names what only one of the runs shows.
	NotCompared []string `json:"not_compared"`
	// Caveat is a sentence, where findings differ and one result is of an earlier release.
	Caveat string `json:"caveat,omitempty"`

	compared int // how many things both runs show
}

// Change is one thing that is not the same.
type Change struct {
	Aspect Aspect `json:"aspect"`
	Name   string `json:"name"` // for a finding, its rule
	A      string `json:"a"`
	B      string `json:"b"`
}

// absent is the value of a finding in the run that lacks it.
const absent = "absent"

// String returns "NCCL: 2.22.3 → 2.23.4".
func (c Change) String() string {
	switch {
	case c.IsNewFinding():
		return fmt.Sprintf("%s is new: %s", c.Name, c.B)
	case c.isFinding() && c.B == absent:
		return fmt.Sprintf("%s is gone: %s", c.Name, c.A)
	default:
		return fmt.Sprintf("%s: %s → %s", c.Name, c.A, c.B)
	}
}

func (c Change) isFinding() bool { return c.Aspect == Finding || c.Aspect == Symptom }

// IsNewFinding reports whether the change is an error or a warning that only B has.
func (c Change) IsNewFinding() bool { return c.isFinding() && c.A == absent }

// ErrNothingShared says that no fact and no benchmark stands in both runs.
var ErrNothingShared = errors.New("the two runs show nothing that can be compared; give both the same kinds of input, such as the INFO log and the nccl-tests table")

// Compare sets B beside A. Host names, pids and file names play no part.
func Compare(a, b *ncclscope.Result) (*Comparison, error) {
	return CompareRuns(Run{Result: a}, Run{Result: b})
}

// CompareRuns is Compare, for runs whose inputs may be at hand.
func CompareRuns(runA, runB Run) (*Comparison, error) {
	a, b := runA.Result, runB.Result
	c := &Comparison{
		Schema: ncclscope.Schema, A: a.Summary, B: b.Summary, Changes: []Change{}, Benchmarks: []Benchmark{},
		NotCompared: []string{},
	}
	c.compareFacts(a, b)
	c.compareVariables(a, b)
	c.compareFindings(a, b)
	c.allowForReleases(runA, runB)
	c.compareBenchmarks(a, b)
	slices.SortStableFunc(c.Changes, func(x, y Change) int {
		return slices.Index(likelihood, x.Aspect) - slices.Index(likelihood, y.Aspect)
	})
	if c.compared == 0 {
		return nil, ErrNothingShared
	}
	c.Different = len(c.Changes) > 0 || slices.ContainsFunc(c.Benchmarks, Benchmark.differs)
	c.Headline = c.headline()
	return c, nil
}

// note records a change if the values differ. An empty value is unknown.
func (c *Comparison) note(aspect Aspect, name, a, b string) {
	switch {
	case a == "" && b == "":
	case a == "":
		c.skip(name, "B")
	case b == "":
		c.skip(name, "A")
	default:
		c.compared++
		if change := (Change{Aspect: aspect, Name: name, A: a, B: b}); a != b && !slices.Contains(c.Changes, change) {
			c.Changes = append(c.Changes, change)
		}
	}
}

func (c *Comparison) skip(name, shownBy string) {
	if entry := fmt.Sprintf("%s (only in %s)", name, shownBy); !slices.Contains(c.NotCompared, entry) {
		c.NotCompared = append(c.NotCompared, entry)
	}
}

// compareFindings compares the errors and warnings by rule, since their messages name hosts.
func (c *Comparison) compareFindings(a, b *ncclscope.Result) {
	c.compared += len(alarmsOnlyIn(b, &ncclscope.Result{})) // whether new or in both runs
	for _, f := range alarmsOnlyIn(b, a) {
		c.Changes = append(c.Changes, Change{Aspect: aspectOf(f), Name: f.Rule, A: absent, B: f.Message})
	}
	for _, f := range alarmsOnlyIn(a, b) {
		if hasLog(a) && !hasLog(b) && !f.Kind.FromTableAlone() {
			c.skip(f.Rule, "A") // B lacks the evidence, not the fault
			continue
		}
		c.Changes = append(c.Changes, Change{Aspect: aspectOf(f), Name: f.Rule, A: f.Message, B: absent})
	}
}

func aspectOf(f ncclscope.Finding) Aspect {
	if f.CausedBy != nil || f.Kind.FromTableAlone() {
		return Symptom
	}
	return Finding
}

// alarmsOnlyIn returns the first error or warning of each rule that raises none in the other run.
func alarmsOnlyIn(run, other *ncclscope.Result) []ncclscope.Finding {
	seen := map[string]bool{}
	for _, f := range other.Findings {
		seen[f.Rule] = seen[f.Rule] || f.Severity != rules.Note
	}
	var alarms []ncclscope.Finding
	for _, f := range run.Findings {
		if f.Severity != rules.Note && !seen[f.Rule] {
			seen[f.Rule] = true
			alarms = append(alarms, f)
		}
	}
	return alarms
}

func hasLog(r *ncclscope.Result) bool { return len(r.Communicators) > 0 }

// Reason is the likeliest cause of a change in speed, as a sentence.
func (c *Comparison) Reason() string {
	switch {
	case len(c.Changes) > 0 && c.Changes[0].Aspect != Symptom && c.Changes[0].Aspect != Extent:
		return fmt.Sprintf("Likely reason: %s.", c.Changes[0])
	case len(c.NotCompared) > 0:
		return "Nothing that both runs show explains it."
	default:
		return "The inputs show no reason: look at the fabric, the nodes and other jobs."
	}
}

func (c *Comparison) headline() string {
	if shift := c.mainShift(); shift != "" {
		return shift + ". " + c.Reason()
	}
	measured := slices.ContainsFunc(c.Benchmarks, func(b Benchmark) bool { return len(b.Sizes) > 0 })
	switch lone := slices.IndexFunc(c.Benchmarks, Benchmark.differs); {
	case lone >= 0 && (len(c.Changes) == 0 || c.Changes[0].Aspect != Finding):
		return c.Benchmarks[lone].Summary() + "."
	case len(c.Changes) > 0 && measured:
		return fmt.Sprintf("busbw is within noise, but the runs differ. %s.", c.Changes[0])
	case len(c.Changes) > 0:
		return fmt.Sprintf("The runs differ. %s.", c.Changes[0])
	case measured:
		return "No difference that matters: busbw is within noise."
	default:
		return "No difference that matters. No bandwidth was compared."
	}
}

// mainShift describes the shift that matters most, or is empty.
func (c *Comparison) mainShift() string {
	described, most := "", 0.0
	for _, b := range c.Benchmarks {
		if shift, weight := b.MainShift(anyShift); weight > most {
			described, most = b.Describe(shift), weight
		}
	}
	return described
}
