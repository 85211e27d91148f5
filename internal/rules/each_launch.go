package rules

import (
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parallel"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// launchScope is the scope of one launch. That of the whole job adds up what each host
// shows, so a healthy launch would hide the fault of another.
type launchScope struct {
	*scope
	launch *model.Launch
	start  parse.Line
}

// separateLaunches gives each launch a scope of its own, if there are several.
func (s *scope) separateLaunches() []launchScope {
	// Lines that belong to no known communicator may be a stray part of another launch.
	launches := filter(s.job.Launches, func(launch *model.Launch) bool {
		return len(launch.Processes) > 0 && namesCommunicator(launch)
	})
	if len(launches) < 2 {
		return nil
	}
	measured := map[*model.Launch][]Replayed{}
	for _, r := range s.replayed {
		measured[r.Benchmark.Launch] = append(measured[r.Benchmark.Launch], r)
	}
	scopes := make([]launchScope, len(launches))
	parallel.Tasks(len(launches), func(i int) {
		launch := launches[i]
		byFirstLine := func(a, b *model.Process) int {
			return parsed.CompareLines(a.First.Position(), b.First.Position())
		}
		first := slices.MinFunc(launch.Processes, byFirstLine)
		overview := s.Of(launch)
		scopes[i] = launchScope{&scope{Overview: overview, job: overview.Job}, launch, first.First.Line()}
		scopes[i].readReplays(measured[launch])
	})
	return scopes
}

// checkEachLaunch adds the alarms that a rule raises on single launches, and not on the whole job.
func (p *pass) checkEachLaunch() {
	var hidden []*Finding
	var clean []launchScope
	var faulty launchScope
	raised := make([][]Finding, len(p.launchScopes))
	parallel.Tasks(len(raised), func(i int) {
		part := *p
		part.scope, part.findings = p.launchScopes[i].scope, nil
		p.rule.run(&part)
		raised[i] = filter(part.findings, isAlarm)
	})
	for i, alarms := range raised {
		r := p.launchScopes[i]
		if len(alarms) == 0 {
			clean = append(clean, r)
		}
		for _, f := range alarms {
			covers := func(known Finding) bool { return isAlarm(known) && shareHost(known, f) }
			if !slices.ContainsFunc(p.findings, covers) {
				if hidden = append(hidden, &f); len(hidden) == 1 {
					faulty = r
				}
			}
		}
	}
	if len(hidden) > 0 {
		f := acrossLaunches(hidden)
		f.Detail = sentences(f.Detail, fmt.Sprintf("That is the launch at %s.", faulty.start), faulty.contrast(clean))
		p.findings = filter(p.findings, isAlarm)
		p.report(f)
	}
	// A fault that takes several launches to show is absent from none.
	if len(clean) < len(raised) {
		absentFrom := map[*model.Launch]bool{}
		for _, r := range clean {
			absentFrom[r.launch] = true
		}
		for i := range p.findings {
			p.findings[i].absentFrom = absentFrom
		}
	}
}

// contrast points to a launch that has a host in common with this one.
func (r launchScope) contrast(clean []launchScope) string {
	for _, other := range clean {
		if r.SharesHost(other.Overview) {
			which := "Another"
			if parsed.Precedes(r.start, other.start) {
				which = "A later"
			}
			return fmt.Sprintf("%s launch, at %s, does not show it.", which, other.start)
		}
	}
	return ""
}
