package model

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/ncclscope/ncclscope/internal/parsed"
)

// addEvents gives each event to a launch, and adds the launches that have printed nothing else.
func (x *launchIndex) addEvents(inputs []*Input) {
	var loose [][]*parsed.Event
	for _, input := range inputs {
		for _, run := range x.splitIntoRuns(input) {
			if !x.addToOpenings(run) {
				loose = append(loose, run.events)
			}
		}
	}
	if len(loose) == 0 {
		return
	}
	known := newAcquaintances(x)
	for _, events := range loose {
		own := profileOfRun(events)
		kin := x.byProcess(events, known)
		if kin == nil {
			kin = known.closestTo(own)
		}
		if kin == nil {
			kin = &profile{launch: &Launch{Start: events[0].Line}}
			known.all = append(known.all, kin)
		}
		kin.absorb(own)
		known.note(kin, own)
		for _, event := range events {
			kin.launch.addEvent(event)
		}
	}
	for _, p := range known.all[len(x.job.Launches):] {
		if p.showsJob {
			x.job.Launches = append(x.job.Launches, p.launch)
			x.byPath[p.launch.Start.Path] = append(x.byPath[p.launch.Start.Path],
				opening{p.launch.Start.Number, p.launch})
		}
	}
}

func (l *Launch) addEvent(event *parsed.Event) {
	if l.Events == nil {
		l.Events = map[parsed.EventKind][]Event{}
	}
	l.Events[event.Kind] = append(l.Events[event.Kind], Event{Event: event})
}

// fileRun is the part of a file from one start of a launcher to the next.
type fileRun struct {
	events   []*parsed.Event
	openings []opening // of the launches with NCCL lines or tables in it
}

// splitIntoRuns cuts a file where a job starts after another has ended. It sets the kernel's lines aside.
func (x *launchIndex) splitIntoRuns(input *Input) []fileRun {
	var runs []fileRun
	var current fileRun
	var start, end *parsed.Event
	openings := x.byPath[input.Path]
	for i := range input.Documents.Events {
		event := &input.Documents.Events[i]
		if event.Kind == parsed.EventXid || event.Kind == parsed.EventKernel {
			who := Worker{Host: cmp.Or(event.Host, input.HostName()), Rank: -1, PID: event.PID, Device: -1}
			x.job.KernelLog = append(x.job.KernelLog, Event{event, who})
			continue
		}
		if event.Kind == parsed.EventStart {
			before := sort.Search(len(openings), func(i int) bool { return openings[i].line > event.Line.Number })
			afterTable := before > 0 && len(openings[before-1].launch.Tables) > 0
			if afterTable || end != nil && !isLateNode(event, start, end) {
				current.openings, openings = openings[:before], openings[before:]
				runs, current, start, end = append(runs, current), fileRun{}, nil, nil
			}
			start = cmp.Or(start, event)
		}
		if current.events = append(current.events, event); end == nil && event.EndsLaunch() {
			end = event
		}
	}
	current.openings = openings
	return slices.DeleteFunc(append(runs, current), func(r fileRun) bool { return len(r.events) == 0 })
}

// isLateNode reports whether a start that stands after a run's end is still of that run: one node can fail before
// another has started, and users put the logs of several nodes one after another.
func isLateNode(start, firstStart, end *parsed.Event) bool {
	const usualSkew = 15 * time.Second
	started := start.When()
	if started.IsZero() {
		return false
	}
	together := firstStart != nil && started.Sub(firstStart.When()).Abs() < usualSkew
	return together || firstStart != nil && started.After(firstStart.When()) && started.Before(end.When())
}

// addToOpenings gives a run's events to the launches whose lines stand among them, if there are any.
func (x *launchIndex) addToOpenings(r fileRun) bool {
	if len(r.openings) == 0 {
		return false
	}
	for _, event := range r.events {
		after := sort.Search(len(r.openings), func(i int) bool { return r.openings[i].line > event.Line.Number })
		launch := r.openings[max(after-1, 0)].launch
		if len(x.logged) > 1 {
			launch = cmp.Or(x.ofProcess(event.Host, event.PID), launch)
		}
		launch.addEvent(event)
	}
	return true
}

// byProcess returns the launch with NCCL lines of a process that some event names, or nil.
func (x *launchIndex) byProcess(events []*parsed.Event, known *launchCandidates) *profile {
	for _, event := range events {
		if launch := x.ofProcess(event.Host, event.PID); launch != nil {
			return known.byLaunch[launch]
		}
	}
	return nil
}

// markPartlyRead finds the launches with a line in a file that is damaged, or past a limit.
func (j *Job) markPartlyRead() {
	paths := map[string]bool{}
	for _, input := range j.Inputs {
		if slices.ContainsFunc(input.Documents.Problems, func(p parsed.Problem) bool { return p.Lost }) {
			paths[input.Path] = true
		}
	}
	if len(paths) == 0 {
		return
	}
	for _, l := range j.Launches {
		l.partlyRead = slices.ContainsFunc(l.Processes, func(p *Process) bool { return paths[p.First.Path()] })
		for event := range l.allEvents() {
			l.partlyRead = l.partlyRead || paths[event.Line.Path]
		}
	}
}
