package ncclscope

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/replay"
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/internal/suspect"
	"github.com/ncclscope/ncclscope/internal/words"
)

// Suspect is a fault that no input shows, but whose replay fits what was measured. It is a lead and not a finding.
type Suspect struct {
	// Rule is the id of the rule that would report the fault, given the evidence.
	Rule    string `json:"rule"`
	Summary string `json:"summary"`
	// ExpectedBusBW is the replay with this fault, at the size that the verdict speaks of.
	ExpectedBusBW float64 `json:"expected_busbw"`
	// LowBusBW and HighBusBW bound what it may give there, since most faults cost more on one host than on another.
	LowBusBW  float64 `json:"low_busbw"`
	HighBusBW float64 `json:"high_busbw"`
	// Curve holds ExpectedBusBW for each row of the table, or for each measured operation.
	Curve []*float64 `json:"curve"`
}

// String writes the suspect as a clause: "24.1 GB/s (19.5 to 27.7) if only 1 of each node's 8 ports is in use".
func (s Suspect) String() string {
	return fmt.Sprintf("%s GB/s (%s to %s) if %s", words.Figure(s.ExpectedBusBW), words.Figure(s.LowBusBW),
		words.Figure(s.HighBusBW), s.Summary)
}

// Suspicion is the outcome of a search for suspects. Its fields are nil where none was made.
type Suspicion struct {
	// Suspects holds the best fit first. It is empty where no fault fits.
	Suspects []Suspect `json:"suspects"`
	// SoundBusBW is the replay without any of the faults. It exceeds the expectation
	// where that rests on a guess that PCIe cards lack P2P or GPUDirect RDMA.
	SoundBusBW *float64 `json:"sound_busbw"`
	// NextStep names the one command that tells the suspects apart.
	NextStep *string `json:"next_step"`
}

// sentence names the suspects. Where several fit, it does not single out the first, which may lead only narrowly.
func (s Suspicion) sentence() string {
	if len(s.Suspects) == 1 {
		return "One suspect fits: " + s.Suspects[0].Summary + "."
	}
	return "The suspects are " + words.List(each(s.Suspects, func(s Suspect) string { return s.Rule })) + "."
}

// maxSearches bounds the configurations that get a search, each of which takes some twenty plans.
const maxSearches = 16

// suspectSearches holds one search for each configuration, which like runs share.
type suspectSearches struct {
	engines  *engines
	byEngine map[*engine]*suspect.Search
}

func (e *engines) suspectSearches() suspectSearches {
	return suspectSearches{e, map[*engine]*suspect.Search{}}
}

// suspicion ranks the faults that could explain some measurements on a cluster. The suspects' curves
// are for the given operations, and their figures for the one at key. It is zero where nothing falls short.
func (s suspectSearches) suspicion(cluster *hardware.Cluster, measured []replay.Measured, operations []replay.Operation, key int) Suspicion {
	engine := s.engines.on(cluster)
	if s.byEngine[engine] == nil {
		if engine.err != nil || len(s.byEngine) == maxSearches {
			return Suspicion{}
		}
		s.byEngine[engine] = suspect.New(engine.plan)
	}
	search := s.byEngine[engine]
	ranked, short := search.Rank(measured)
	if !short {
		return Suspicion{}
	}
	sound, _ := search.Sound(operations[key])
	found := Suspicion{
		Suspects: []Suspect{}, SoundBusBW: estimate(sound.BusBandwidth), NextStep: new(suspect.NextStep(ranked)),
	}
	for _, fault := range ranked {
		curve := each(operations, func(op replay.Operation) *float64 {
			outcome, _ := fault.Outcome(op)
			return estimate(outcome.BusBandwidth)
		})
		if outcome, ok := fault.Outcome(operations[key]); ok {
			low, high := fault.Range(outcome)
			high = min(high, max(sound.BusBandwidth, outcome.BusBandwidth)) // no fault makes a run faster
			found.Suspects = append(found.Suspects, Suspect{
				Rule: fault.Rule, Summary: fault.Summary, Curve: curve,
				ExpectedBusBW: *curve[key], LowBusBW: *estimate(low), HighBusBW: *estimate(high),
			})
		}
	}
	return found
}

// addSuspects searches for the cause of each table that is short, unless a finding has proven one.
func (r *Result) addSuspects(searches suspectSearches, runs []benchmarkRun) {
	shortfall := slices.IndexFunc(r.Findings, func(f Finding) bool { return f.Kind == rules.KindShortfall })
	if shortfall >= 0 && r.Findings[shortfall].CausedBy != nil {
		return
	}
	var open []int
	for i, run := range runs {
		if run.mayHideFault() {
			open = append(open, i)
		}
	}
	// The worst tables come first, in case there are more configurations than searches.
	slices.SortStableFunc(open, func(a, b int) int { return cmp.Compare(runs[a].share(), runs[b].share()) })
	for _, i := range open {
		b, key := runs[i].Benchmark, runs[i].verdict.Row
		operations := operationsOf(b)
		found := searches.suspicion(b.Cluster, runs[i].steadyRows(operations), operations, key)
		r.Benchmarks[i].Suspicion = found
		if shortfall >= 0 && len(found.Suspects) > 0 &&
			slices.Contains(r.Findings[shortfall].Evidence, b.Table.Rows[key].Line) {
			r.Findings[shortfall].Detail += " " + found.sentence()
		}
	}
}

// mayHideFault reports whether a table can be held against its replay,
// and is not known to be as fast as its hardware allows.
func (run benchmarkRun) mayHideFault() bool {
	if !run.verdict.Compared || run.verdict.Standing == rules.OtherConfiguration {
		return false
	}
	// On a guessed PCIe layout, "normal" may be normal for a route through host memory that need not be taken.
	outcome := run.Outcomes[run.verdict.Row]
	return run.verdict.Standing != rules.Normal ||
		outcome.Limit.HostMemory && run.Benchmark.Cluster.Basis.Layout <= facts.Assumed
}

// steadyRows returns the measurements that a steady fault would have to explain: the faster half of each row, up to the
// plateau. Where only a part of the table is slow, the plateau is its best row, since no such fault explains that part.
func (run benchmarkRun) steadyRows(operations []replay.Operation) []replay.Measured {
	var rows []replay.Measured
	for i, row := range run.Benchmark.Table.Rows {
		if micros := row.OutOfPlace.Micros; micros > 0 {
			rows = append(rows,
				replay.Measured{Operation: operations[i], Micros: min(micros, cmp.Or(row.InPlace.Micros, micros))})
		}
	}
	plateau := operations[run.verdict.Row].Bytes
	if part := run.verdict.Shortfall; part != nil && part.Row == run.verdict.Row {
		rate := func(m replay.Measured) float64 { return float64(m.Bytes) / m.Micros }
		plateau = slices.MaxFunc(rows, func(a, b replay.Measured) int { return cmp.Compare(rate(a), rate(b)) }).Bytes
	}
	return slices.DeleteFunc(rows, func(m replay.Measured) bool { return m.Bytes > plateau })
}

// share returns the key row's measured bandwidth over the expected one.
func (run benchmarkRun) share() float64 {
	return run.Outcomes[run.verdict.Row].Micros / run.Benchmark.Table.Rows[run.verdict.Row].OutOfPlace.Micros
}
