package rules

import (
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parallel"
	"github.com/ncclscope/ncclscope/parse"
)

// launchSurvey is the survey of one launch. That of the whole job adds up what each host
// shows, so a healthy launch would hide the fault of another.
type launchSurvey struct {
	*survey
	launch *model.Launch
	start  parse.Line
}

// separateLaunches surveys each launch by itself, if there are several.
func (s *survey) separateLaunches() []launchSurvey {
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
	surveys := make([]launchSurvey, len(launches))
	parallel.Tasks(len(launches), func(i int) {
		launch := launches[i]
		byFirstLine := func(a, b *model.Process) int { return compareLines(a.First.Position(), b.First.Position()) }
		first := slices.MinFunc(launch.Processes, byFirstLine)
		surveys[i] = launchSurvey{s.within(launch, measured[launch]), launch, first.First.Line()}
	})
	return surveys
}

// within surveys one launch. The hardware is that of the whole job, but for the topology that the launch has logged.
func (s *survey) within(launch *model.Launch, replayed []Replayed) *survey {
	part := &survey{job: s.job.Only(launch), byHost: map[*model.Host]*node{}, affinities: s.affinities, unnamedPorts: s.unnamedPorts}
	taken := map[*layout]bool{nil: true}
	for _, usage := range part.job.Usage() {
		whole := s.byHost[usage.Host.Whole()]
		n := &node{Usage: usage, model: whole.model, layout: whole.layout, ncclsView: whole.ncclsView, ports: whole.ports}
		part.nodes, part.byHost[whole.Host] = append(part.nodes, n), n
		if own := s.loggedLayout(n); own != nil {
			if n.ncclsView = own; n.layout == nil || n.layout.source.Listing != nil {
				n.layout = own
			}
		}
		for _, l := range []*layout{n.layout, n.ncclsView} {
			if !taken[l] {
				taken[l], part.layouts = true, append(part.layouts, l)
			}
		}
	}
	part.readRuns()
	part.readReplays(replayed)
	return part
}

// loggedLayout returns the fullest GRAPH listing of a node's processes, or nil.
func (s *survey) loggedLayout(n *node) *layout {
	logging := filter(n.Host.Processes, func(p *model.Process) bool { return p.Listing != nil })
	if len(logging) == 0 {
		return nil
	}
	fullest := slices.MaxFunc(logging, func(a, b *model.Process) int { return len(a.Listing.Nodes) - len(b.Listing.Nodes) })
	if n.ncclsView != nil && n.ncclsView.source.Listing == fullest.Listing {
		return n.ncclsView
	}
	line := fullest.Listing.Line
	return s.layoutOf(&model.Topology{Path: line.Path, Listing: fullest.Listing, Host: fullest.Host, Line: line})
}

// checkEachLaunch adds the alarms that a rule raises on single launches, and not on the whole job.
func (p *pass) checkEachLaunch() {
	var hidden []*Finding
	var clean []launchSurvey
	var faulty launchSurvey
	raised := make([][]Finding, len(p.launchSurveys))
	parallel.Tasks(len(raised), func(i int) {
		part := *p
		part.survey, part.findings = p.launchSurveys[i].survey, nil
		p.rule.run(&part)
		raised[i] = filter(part.findings, isAlarm)
	})
	for i, alarms := range raised {
		r := p.launchSurveys[i]
		if len(alarms) == 0 {
			clean = append(clean, r)
		}
		for _, f := range alarms {
			if !slices.ContainsFunc(p.findings, func(known Finding) bool { return isAlarm(known) && shareHost(known, f) }) {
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
func (r launchSurvey) contrast(clean []launchSurvey) string {
	for _, other := range clean {
		for host := range other.byHost {
			if r.byHost[host] != nil {
				which := "Another"
				if precedes(r.start, other.start) {
					which = "A later"
				}
				return fmt.Sprintf("%s launch, at %s, does not show it.", which, other.start)
			}
		}
	}
	return ""
}
