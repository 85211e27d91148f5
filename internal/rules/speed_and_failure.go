package rules

import (
	"slices"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/parse"
)

// How a launch ended decides what its speed is worth: nothing yet where it failed, and much where it ran out of time.

// isFailure reports whether a finding is of a crash or a hang. A job that was stopped from outside was running.
func isFailure(f Finding) bool {
	return f.Severity == Error && f.rule.aboutFailure() && f.rule.stage != stageStopped
}

// failed reports whether a launch is found to have crashed or hung, and no other to have run.
func (p *pass) failed() bool {
	return slices.ContainsFunc(p.earlier, isFailure) && len(p.launchesThatRan(p.earlier)) == 0
}

// launchesThatRan returns the launches in which these findings show no failure, and whose speed the inputs bear on.
func (s *scope) launchesThatRan(findings []Finding) []*model.Launch {
	failed := map[*model.Launch]bool{}
	for _, f := range filter(findings, isFailure) {
		for _, l := range f.Launches {
			failed[l] = true
		}
	}
	return filter(s.job.Launches, func(l *model.Launch) bool {
		// Lines with neither a communicator nor an end may be a stray part of a launch that failed.
		standsAlone := l.Outcome != model.OutcomeUnknown || namesCommunicator(l)
		return !failed[l] && (len(l.Tables) > 0 || len(l.Processes) > 0 && standsAlone)
	})
}

func namesCommunicator(l *model.Launch) bool {
	return slices.ContainsFunc(l.Communicators, func(c *model.Communicator) bool { return c.ID != "" })
}

// mayShowIn reports whether a finding on speed may be about a launch.
func (f Finding) mayShowIn(l *model.Launch) bool {
	return !f.absentFrom[l] && shareHost(Finding{Hosts: l.Hosts}, f)
}

// deferSpeed makes notes of the findings about the speed of launches that failed before anything was measured,
// unless they bear on the failure.
func (s *scope) deferSpeed(findings []Finding) {
	measured := slices.ContainsFunc(s.job.Benchmarks, func(b *model.Benchmark) bool { return len(b.Table.Rows) > 0 })
	if measured || !slices.ContainsFunc(findings, isFailure) {
		return
	}
	failures, theirCauses := map[string]bool{}, map[string]bool{}
	for _, f := range findings {
		if f.rule.aboutFailure() {
			failures[f.Rule], theirCauses[f.CausedBy] = true, true
		}
	}
	ran := s.launchesThatRan(findings)
	for i, f := range findings {
		bearsOnFailure := theirCauses[f.Rule] || failures[f.CausedBy]
		if f.rule.stage >= stageHardware && !bearsOnFailure && !slices.ContainsFunc(ran, f.mayShowIn) {
			findings[i].Severity = Note
		}
	}
}

// explainTimeLimits shows a time limit as the result of a fault that is proven to cost much of the bandwidth.
// Where the job is only likely to be slow, it advises looking at that before asking for more time.
func (s *scope) explainTimeLimits(findings []Finding) {
	for i, stop := range findings {
		if stop.rule.stage != stageStopped || !s.ranOutOfTime(stop.Launches[0]) {
			continue
		}
		for _, f := range findings {
			costsBandwidth := isAlarm(f) && (f.rule.explains|f.rule.reports)&lowBandwidth != 0 && !f.rule.aboutFailure()
			slowed := filter(stop.Launches, func(l *model.Launch) bool { return costsBandwidth && f.slows(l) })
			if len(slowed) > 0 && findings[i].Fix == stop.Fix {
				findings[i].Fix = sentences("First see whether it is fast enough once "+f.Rule+" is fixed.", stop.Fix)
			}
			if f.Severity == Error && len(slowed) == len(stop.Launches) && findings[i].CausedBy == "" {
				findings[i].CausedBy = f.Rule
			}
		}
	}
}

func (s *scope) ranOutOfTime(stopped *model.Launch) bool {
	at := slices.IndexFunc(s.launches, func(l *launch) bool { return l.Launch == stopped })
	return s.launches[at].stopReason().Match.Is(message.TimeLimit)
}

// slows reports whether a finding on speed is about a launch: by its table, by its hosts or, without hosts, its files.
func (f Finding) slows(l *model.Launch) bool {
	if f.Kind.FromTableAlone() {
		return slices.ContainsFunc(l.Benchmarks, f.quotesRowOf)
	}
	inItsFiles := func(line parse.Line) bool {
		return line.Path == l.Start.Path ||
			slices.ContainsFunc(l.Processes, func(p *model.Process) bool { return p.First.Path() == line.Path })
	}
	if len(f.Hosts) == 0 || len(l.Hosts) == 0 {
		return !f.absentFrom[l] && slices.ContainsFunc(f.Evidence, inItsFiles)
	}
	return f.mayShowIn(l)
}

func (f Finding) quotesRowOf(b *model.Benchmark) bool {
	for _, row := range b.Table.Rows {
		if slices.Contains(f.Evidence, row.Line) {
			return true
		}
	}
	return false
}
