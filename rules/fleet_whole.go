package rules

import (
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/fleet"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// slowFleet returns the finding that even the healthy runs of a fleet are under its hardware, or nil.
func (s *survey) slowFleet() *Finding {
	if s.fleet == nil {
		return nil
	}
	var worst *Finding
	least := 1.0
	for _, series := range s.fleet.Compared() {
		healthy := filter(series.Healthy(), func(r *fleet.Result) bool { return r.Table >= 0 && r.Table < len(s.verdicts) })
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
			Message: fmt.Sprintf("The whole fleet reaches %s GB/s where %s is expected", words.Figure(measured), words.Figure(expected)),
			Detail: fmt.Sprintf("%d of %d runs of %s agree on %.0f%% of the expectation. The cause is something that the hosts "+
				"share, such as a setting, the image or the fabric.", len(healthy), len(series.Results), series.Name, 100*measured/expected),
			Evidence: []parse.Line{row.Line},
		}
		if worst.Fix, worst.Confirm = s.nextMeasurement(replayed.Benchmark); least <= graveLoss {
			worst.Severity = Error
		}
	}
	return worst
}

// unlinkSlowFleet keeps a shortfall of all hosts from being shown as the result of a few culprits among them.
func (s *survey) unlinkSlowFleet(findings []Finding) {
	for i, f := range findings {
		isFleetCause := func(cause Finding) bool { return cause.Rule == f.CausedBy && cause.Kind == KindFleet }
		if f.Kind == KindShortfall && slices.ContainsFunc(findings, isFleetCause) && s.slowFleet() != nil {
			findings[i].CausedBy = ""
		}
	}
}

// fleetFirst moves the fleet's culprits, with their causes and consequences, ahead of what single runs show.
// Wrong results stay first.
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
