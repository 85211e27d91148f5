package topo

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"sort"
	"time"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/parse"
)

// Without NCCL_DEBUG no line says which files are of one launch. A folder may hold one job's nodes, or a month of jobs.
// Files are kept apart when anything contradicts their being one launch, and joined when something shows it, or when one
// has only echoes and the other may hold their cause.

// addEvents gives each event to a launch, and adds the launches that have printed nothing else.
func (x *launchIndex) addEvents(inputs []*Input) {
	var loose [][]*parse.Event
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
	known := newAcquaintances(x.job.Launches)
	for _, events := range loose {
		own := newProfile(nil, events)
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
			x.byPath[p.launch.Start.Path] = append(x.byPath[p.launch.Start.Path], opening{p.launch.Start.Number, p.launch})
		}
	}
}

func (l *Launch) addEvent(event *parse.Event) {
	if l.Events == nil {
		l.Events = map[parse.EventKind][]Event{}
	}
	l.Events[event.Kind] = append(l.Events[event.Kind], Event{Event: event})
}

// fileRun is the part of a file from one start of a launcher to the next.
type fileRun struct {
	events   []*parse.Event
	openings []opening // of the launches with NCCL lines or tables in it
}

// splitIntoRuns cuts a file where a job starts after another has ended. It sets the kernel's lines aside.
func (x *launchIndex) splitIntoRuns(input *Input) []fileRun {
	var runs []fileRun
	var current fileRun
	var start, end *parse.Event
	openings := x.byPath[input.Path]
	for i := range input.Documents.Events {
		event := &input.Documents.Events[i]
		if event.Kind == parse.EventXid || event.Kind == parse.EventKernel {
			who := Worker{Host: cmp.Or(event.Host, input.HostName()), Rank: -1, PID: event.PID, Device: -1}
			x.job.KernelLog = append(x.job.KernelLog, Event{event, who})
			continue
		}
		if event.Kind == parse.EventStart {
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
func isLateNode(start, firstStart, end *parse.Event) bool {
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
func (x *launchIndex) byProcess(events []*parse.Event, known *acquaintances) *profile {
	for _, event := range events {
		if launch := x.ofProcess(event.Host, event.PID); launch != nil {
			return known.byLaunch[launch]
		}
	}
	return nil
}

// profile is what some files show of the launch that printed them.
type profile struct {
	launch *Launch
	paths  map[string]bool
	job    string // its number in the batch system
	stem   string // a path without what tells standard output from standard error
	family string // a path without its number of a node or a rank
	size   int
	hosts  map[string]bool
	// spoke and exited hold the ranks that printed something, and those whose end a launcher reports.
	spoke, exited        map[int]bool
	started, first, last time.Time

	showsJob   bool // more than an exception or a line of the application
	logsOnly   bool // NCCL's lines and nothing else, as from NCCL_DEBUG_FILE
	finished   bool
	hasCause   bool
	hasTrouble bool
}

var (
	streamInName = regexp.MustCompile(`(?i)[._-]?(?:std)?(?:out|err|output|error)(?:\.log|\.txt)?$|\.log$|\.[oe](\d+)$`)
	jobInName    = regexp.MustCompile(`(?:slurm-|\.[oe])(\d+)(?:\.out|\.err)?$|[-_.](\d{5,})\.(?:out|err)$`)
	nodeInName   = regexp.MustCompile(`(?i)(node|rank|host|attempt_\d+/)[-_.]?\d+|(?:worker|master|launcher)(?:[-_.]?\d+)?`)
)

func newProfile(launch *Launch, events []*parse.Event) *profile {
	p := &profile{launch: launch, paths: map[string]bool{}, hosts: map[string]bool{}, spoke: map[int]bool{}, exited: map[int]bool{}}
	name := ""
	if launch != nil {
		name, p.size = launch.Start.Path, launch.WorldSize()
		p.logsOnly, p.finished = len(events) == 0, len(launch.Tables) > 0 && launch.RanToEnd()
		for _, process := range OnePerHost(launch.Processes) {
			p.hosts[process.Host.Name] = true
		}
		for _, benchmark := range launch.Benchmarks {
			for _, host := range benchmark.Hosts {
				p.hosts[host.Name] = true
			}
		}
	} else {
		name = events[0].Line.Path
	}
	p.paths[name] = true
	p.stem, p.family = streamInName.ReplaceAllString(name, "$1"), nodeInName.ReplaceAllString(name, "$1#")
	for _, event := range events {
		p.add(event)
	}
	if match := jobInName.FindStringSubmatch(path.Base(name)); match != nil && p.job == "" {
		p.job = match[1] + match[2]
	}
	return p
}

func (p *profile) add(e *parse.Event) {
	p.job = cmp.Or(p.job, e.Match.Text(message.JobID))
	if size, _ := e.Match.Int(message.WorldSize); size > p.size {
		p.size = size
	}
	if e.Host != "" {
		p.hosts[BareAddress(e.Host)] = true
	}
	if e.Rank >= 0 && e.Kind == parse.EventExit {
		p.exited[e.Rank] = true
	} else if e.Rank >= 0 && e.Kind != parse.EventPlacement {
		p.spoke[e.Rank] = true
	}
	if when := e.When(); !when.IsZero() {
		p.widen(when, when)
		if e.Kind == parse.EventStart && p.started.IsZero() {
			p.started = when
		}
	}
	p.showsJob = p.showsJob || e.Match.Entry().Part != message.Application && e.Match != nil || e.Kind == parse.EventExit ||
		e.Operation != "" || e.Kind == parse.EventRAS || e.Traceback != nil && e.Traceback.Uncaught
	switch e.Kind {
	case parse.EventFinished:
		p.finished = true
	case parse.EventException, parse.EventCUDAError:
		p.hasCause = p.hasCause || e.Traceback == nil || e.Traceback.Uncaught
	case parse.EventHostOOM, parse.EventStopped, parse.EventRendezvous:
		p.hasCause = true
	case parse.EventExit:
		p.hasTrouble = true
		p.hasCause = p.hasCause || e.Signal() > parse.SIGABRT && e.Signal() < parse.SIGTERM
	case parse.EventNCCLError, parse.EventPeerLost, parse.EventTimeout, parse.EventInitTimeout, parse.EventWaited, parse.EventProgress:
		p.hasTrouble = true
	}
}

func (p *profile) widen(first, last time.Time) {
	if !first.IsZero() && (p.first.IsZero() || first.Before(p.first)) {
		p.first = first
	}
	if last.After(p.last) {
		p.last = last
	}
}

func (p *profile) absorb(other *profile) {
	if p.paths == nil {
		launch := p.launch
		*p = *other
		p.launch = launch
		return
	}
	p.job, p.size, p.started = cmp.Or(p.job, other.job), max(p.size, other.size), cmp.Or(p.started, other.started)
	p.widen(other.first, other.last)
	maps.Copy(p.paths, other.paths)
	maps.Copy(p.hosts, other.hosts)
	maps.Copy(p.spoke, other.spoke)
	maps.Copy(p.exited, other.exited)
	p.showsJob, p.finished = p.showsJob || other.showsJob, p.finished || other.finished
	p.hasCause, p.hasTrouble = p.hasCause || other.hasCause, p.hasTrouble || other.hasTrouble
}

// How far apart the times of one launch's files may be.
const (
	sameMoment     = time.Minute      // their starts, to show that they belong together
	slowestStart   = 15 * time.Minute // their starts, at most
	longestSilence = 3 * time.Hour    // the last line of one and the first of another, at most
)

// kinship says how surely two sets of files are of one launch.
type kinship int

const (
	strangers kinship = iota
	possible          // nothing speaks against it, and one of them lacks what the other has
	sameHosts         // that, and they name a common host
	shown             // by their names, their job or their times
)

func overlap[K comparable](few, many map[K]bool) bool {
	for key := range few {
		if many[key] {
			return true
		}
	}
	return false
}

func (p *profile) kinshipWith(other *profile) kinship {
	bothStarted := !p.started.IsZero() && !other.started.IsZero()
	startsApart := p.started.Sub(other.started).Abs()
	bothTimed := !p.first.IsZero() && !other.first.IsZero()
	switch {
	case overlap(other.paths, p.paths), differ(p.job, other.job), bothStarted && startsApart > slowestStart:
		return strangers
	case p.stem == other.stem:
		return shown
	case p.size != other.size && min(p.size, other.size) > 0 && !p.logsOnly,
		overlap(other.spoke, p.spoke), overlap(other.exited, p.exited):
		return strangers
	case p.job != "" && p.job == other.job:
		return shown
	case bothTimed && !bothStarted && max(p.first.Sub(other.last), other.first.Sub(p.last)) > longestSilence:
		return strangers
	case p.family == other.family:
		return shown
	case p.isHealthy() && other.hasCause, other.isHealthy() && p.hasCause:
		return strangers
	case bothStarted && startsApart <= sameMoment && path.Dir(p.stem) == path.Dir(other.stem):
		return shown
	}
	needsCause := (p.lacksCause() || other.lacksCause()) && !p.isHealthy() && !other.isHealthy()
	onlyHalf := p.logsOnly && !p.finished || !other.showsJob && !p.isHealthy()
	switch {
	case !needsCause && !onlyHalf:
		return strangers
	case overlap(other.hosts, p.hosts):
		return sameHosts
	}
	return possible
}

func (p *profile) isHealthy() bool  { return p.finished && !p.hasCause && !p.hasTrouble }
func (p *profile) lacksCause() bool { return p.hasTrouble && !p.hasCause }

// acquaintances holds the launches so far, and finds those that a file may belong to without looking at all.
type acquaintances struct {
	all      []*profile
	byLaunch map[*Launch]*profile
	byClue   map[string][]*profile // the latest few with a stem, a family, a job or a host
}

// fewCandidates bounds the launches that a file is compared with for each clue.
const fewCandidates = 16

func newAcquaintances(launches []*Launch) *acquaintances {
	a := &acquaintances{byLaunch: map[*Launch]*profile{}, byClue: map[string][]*profile{}}
	for _, launch := range launches {
		var events []*parse.Event
		for _, kind := range slices.Sorted(maps.Keys(launch.Events)) {
			for _, event := range launch.Events[kind] {
				events = append(events, event.Event)
			}
		}
		p := newProfile(launch, events)
		a.all, a.byLaunch[launch] = append(a.all, p), p
		a.note(p, p)
	}
	return a
}

func (p *profile) clues() []string {
	clues := []string{"stem " + p.stem, "family " + p.family}
	if p.job != "" {
		clues = append(clues, "job "+p.job)
	}
	for _, host := range slices.Sorted(maps.Keys(p.hosts)) {
		clues = append(clues, "host "+host)
	}
	return clues
}

// note files a launch under the clues of one of its parts.
func (a *acquaintances) note(launch, part *profile) {
	for _, clue := range part.clues() {
		if latest := lastFew(a.byClue[clue]); !slices.Contains(latest, launch) {
			a.byClue[clue] = append(latest, launch)
		}
	}
}

func lastFew(profiles []*profile) []*profile { return profiles[max(0, len(profiles)-fewCandidates):] }

// closestTo returns the launch that a run belongs to, or nil. Where it might as well be of either of two, that is nil too.
func (a *acquaintances) closestTo(run *profile) *profile {
	candidates := slices.Clone(lastFew(a.all))
	for _, clue := range run.clues() {
		candidates = append(candidates, a.byClue[clue]...)
	}
	var closest *profile
	best, tied := strangers, false
	for _, candidate := range candidates {
		own := *candidate
		if slices.Contains(a.byClue["stem "+run.stem], candidate) {
			own.stem = run.stem // that of one of its later files
		}
		switch kin := own.kinshipWith(run); {
		case kin > best:
			closest, best, tied = candidate, kin, false
		case kin == best && candidate != closest:
			tied = true
		}
	}
	if tied && best != shown {
		return nil
	}
	return closest
}
