package rules

import (
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/fleet"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// slowFleet returns the finding that even the healthy runs of a fleet are under its hardware, or nil.
func (s *scope) slowFleet() *Finding {
	if s.fleet == nil {
		return nil
	}
	var worst *Finding
	least := 1.0
	for _, series := range s.fleet.Compared() {
		healthy := filter(series.Healthy(), func(r *fleet.Result) bool {
			return r.Table >= 0 && r.Table < len(s.verdicts)
		})
		if len(healthy) == 0 {
			continue
		}
		typical := fleet.Typical(healthy)
		replayed, verdict := s.replayed[typical.Table], s.verdicts[typical.Table]
		if verdict.Standing != Slow {
			continue
		}
		row, expected := replayed.Benchmark.Table.Rows[verdict.Row], replayed.Outcomes[verdict.Row].BusBandwidth
		measured := row.OutOfPlace.BusBandwidth
		if measured/expected >= least {
			continue
		}
		least, worst = measured/expected, &Finding{
			Message: fmt.Sprintf("The whole fleet reaches %s GB/s where %s is expected", words.Figure(measured),
				words.Figure(expected)),
			Detail: fmt.Sprintf("%d of %d runs of %s agree on %.0f%% of the expectation. The cause is something that "+
				"the hosts share, such as a setting, the image or the fabric.", len(healthy),
				len(series.Results), series.Name,
				100*measured/expected),
			Evidence: []parse.Line{row.Line},
		}
		if worst.Fix, worst.Confirm = s.nextMeasurement(replayed.Benchmark); least <= graveLoss {
			worst.Severity = Error
		}
	}
	return worst
}

// fleetCause returns the rule of the culprit that a fleet puts a launch's failure down to, or "".
func (s *scope) fleetCause(l *model.Launch) string {
	if s.fleet == nil {
		return ""
	}
	for _, run := range s.fleet.Results {
		ofTable := run.Table >= 0 && s.job.Benchmarks[run.Table].Launch == l
		// Scatter is no cause, unless it follows a GPU.
		hasCulprit := run.Failed && run.Cause != nil && (run.Cause.Kind != fleet.Scatter || run.Cause.Slot != "")
		if hasCulprit && (ofTable || run.Start == l.Start) {
			return run.Cause.Kind.Rule()
		}
	}
	return ""
}

// linkToFleet shows what a table's own figures say as the result of the culprit that its run is put down to.
// What the healthy runs show too is the result of no culprit.
func (s *scope) linkToFleet(findings []Finding) {
	if s.fleet == nil {
		return
	}
	for i, f := range findings {
		isOtherCause := func(cause Finding) bool { return cause.Rule == f.CausedBy && cause.Kind != KindFleet }
		if f.Kind != KindShortfall && f.Kind != KindCurve || len(f.Evidence) == 0 ||
			slices.ContainsFunc(findings, isOtherCause) {
			continue
		}
		findings[i].CausedBy = ""
		run := s.fleet.ResultWith(f.Evidence[0])
		if run == nil || run.Cause == nil || f.Kind == KindCurve && fallsOff(run.Series.Healthy()) {
			continue
		}
		isItsAlarm := func(cause Finding) bool { return cause.Rule == run.Cause.Kind.Rule() && isAlarm(cause) }
		if slices.ContainsFunc(findings, isItsAlarm) {
			findings[i].CausedBy = run.Cause.Kind.Rule()
		}
	}
}

// fallsOff reports whether a typical one of some runs loses much of its bandwidth at some size.
func fallsOff(runs []*fleet.Result) bool {
	if len(runs) == 0 {
		return true
	}
	best := 0.0
	for _, point := range fleet.Typical(runs).Points {
		if best = max(best, point.BusBW); point.BusBW < cliffShare*best {
			return true
		}
	}
	return false
}

// fleetFirst moves the fleet's culprits, with their causes and consequences, ahead of what single runs show.
// Wrong results stay first, and so do failures that the fleet has no culprit for.
func fleetFirst(findings []Finding) []Finding {
	var families [][]Finding
	for _, f := range findings {
		if f.CausedBy == "" || len(families) == 0 {
			families = append(families, nil)
		}
		families[len(families)-1] = append(families[len(families)-1], f)
	}
	inOrder := []*rule{slowBetweenGroups, slowHost, slowRail, slowLink, fleetScatter}
	place := func(family []Finding) int {
		if family[0].rule.stage == stageWrongResults && family[0].Severity == Error {
			return -2
		}
		if isFailure(family[0]) {
			return -1
		}
		first := len(inOrder)
		for _, f := range family {
			if i := slices.Index(inOrder, f.rule); i >= 0 && isAlarm(f) {
				first = min(first, i)
			}
		}
		return first
	}
	if !slices.ContainsFunc(findings, func(f Finding) bool { return f.Kind == KindFleet }) {
		return findings
	}
	slices.SortStableFunc(families, func(a, b []Finding) int { return place(a) - place(b) })
	return slices.Concat(families...)
}
