package model

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// Without NCCL_DEBUG no line says which files are of one launch. A folder may hold one job's nodes, or a month of jobs.
// Files are kept apart when anything contradicts their being one launch, and joined when something shows it, or when
// one has only echoes and the other may hold their cause.

// profile is what some files show of the launch that printed them.
type profile struct {
	launch    *Launch
	paths     map[string]bool
	job       string        // its number in the batch system
	jobByName string        // that number, as a file's name suggests it
	stem      string        // a path without what tells standard output from standard error
	family    string        // a stem without its number of a node or a rank
	series    string        // a path without any of its numbers
	version   parse.Version // of NCCL, or 0
	size      int
	hosts     map[string]bool
	// spoke and exited hold the ranks that printed something, and those whose end a launcher reports.
	spoke, exited        map[int]bool
	exitedPIDs           []int
	started, first, last time.Time

	showsJob   bool // more than an exception or a line of the application
	logsOnly   bool // NCCL's lines and nothing else, as from NCCL_DEBUG_FILE
	finished   bool
	hasCause   bool
	hasTrouble bool
}

var (
	streamInName = regexp.MustCompile(`(?i)[._-]?(?:std)?(?:out|err|output|error)(?:\.log|\.txt)?$|\.log$|\.[oe](\d*)$`)
	streamWord   = regexp.MustCompile(`(?i)(^|[^a-z])(?:std)?(?:out|err|output|error)([^a-z])`)
	jobInName    = regexp.MustCompile(`(?:slurm-|\.[oe])(\d+)(?:\.out|\.err)?$|[-_.](\d{5,})\.(?:out|err|o|e)$`)
	numbers      = regexp.MustCompile(`\d+`)
	nodeInName   = regexp.MustCompile(`(?i)(node|rank|host|attempt_\d+/)[-_.]?\d+|(?:worker|master|launcher)(?:[-_.]?\d+)?`)
)

// stemOf returns a path without what tells standard output from standard error. That is mostly its end, but
// may be a word anywhere in it, as in "err/7.log" or "job.err.7".
func stemOf(name string) string {
	return streamWord.ReplaceAllString(streamInName.ReplaceAllString(name, "$1"), "${1}out$2")
}

func newProfile(name string) *profile {
	stem := stemOf(name)
	p := &profile{
		paths: map[string]bool{name: true}, hosts: map[string]bool{}, spoke: map[int]bool{}, exited: map[int]bool{},
		stem: stem, family: nodeInName.ReplaceAllString(stem, "$1#"),
		series: numbers.ReplaceAllString(name, "#"),
	}
	if match := jobInName.FindStringSubmatch(path.Base(name)); match != nil {
		p.jobByName = match[1] + match[2]
	}
	return p
}

func profileOfRun(events []*parsed.Event) *profile {
	p := newProfile(events[0].Line.Path)
	for _, event := range events {
		p.add(event)
	}
	return p
}

func profileOfLaunch(launch *Launch) *profile {
	p := newProfile(launch.Start.Path)
	p.launch, p.size, p.showsJob = launch, launch.WorldSize(), true
	p.finished = len(launch.Tables) > 0 && launch.RanToEnd()
	for _, process := range OnePerHost(launch.Processes) {
		p.hosts[process.Host.Name], p.version = true, cmp.Or(p.version, process.Version.Value)
	}
	for _, benchmark := range launch.Benchmarks {
		for _, host := range benchmark.Hosts {
			p.hosts[host.Name] = true
		}
	}
	delete(p.hosts, "")
	for _, event := range launch.eventsOf(slices.Collect(maps.Keys(launch.Events))...) {
		p.add(event.Event)
	}
	return p
}

func (p *profile) jobNumber() string { return cmp.Or(p.job, p.jobByName) }

func (p *profile) add(e *parsed.Event) {
	p.job = cmp.Or(p.job, e.Match.Text(message.JobID))
	if size, _ := e.Match.Int(message.WorldSize); size > p.size {
		p.size = size
	}
	if version, ok := parsed.VersionNamed(e.Match.Text(message.LibraryVersion)); ok {
		p.version = cmp.Or(p.version, version)
	}
	if host := cmp.Or(e.Host, e.Match.Text(message.FirstNode)); host != "" {
		p.hosts[BareAddress(host)] = true
	}
	if e.Kind == parsed.EventExit && e.PID != 0 && !e.Match.Is(message.ShellReport) {
		p.exitedPIDs = append(p.exitedPIDs, e.PID)
	}
	if e.Rank >= 0 && e.Kind == parsed.EventExit {
		p.exited[e.Rank] = true
	} else if e.Rank >= 0 && e.Kind != parsed.EventPlacement {
		p.spoke[e.Rank] = true
	}
	if when := e.When(); !when.IsZero() {
		p.widen(when, when)
		if e.Kind == parsed.EventStart && p.started.IsZero() {
			p.started = when
		}
	}
	p.showsJob = p.showsJob || e.Match.Entry().Part != message.Application && e.Match != nil ||
		e.Kind == parsed.EventExit ||
		e.IsLastError() || e.Kind == parsed.EventRAS || e.Traceback != nil && e.Traceback.Uncaught
	switch e.Kind {
	case parsed.EventFinished:
		p.finished = true
	case parsed.EventException, parsed.EventCUDAError:
		p.hasCause = p.hasCause || e.Traceback == nil || e.Traceback.Uncaught
	case parsed.EventHostOOM, parsed.EventStopped, parsed.EventRendezvous:
		p.hasCause = true
	case parsed.EventExit:
		p.hasTrouble = true
		p.hasCause = p.hasCause || e.Signal() > parsed.SIGABRT && e.Signal() < parsed.SIGTERM
	case parsed.EventNCCLError, parsed.EventPeerLost, parsed.EventTimeout, parsed.EventInitTimeout,
		parsed.EventWaited, parsed.EventProgress:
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
	p.version, p.jobByName = cmp.Or(p.version, other.version), cmp.Or(p.jobByName, other.jobByName)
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

// contradicts reports whether two sets of files cannot be of one launch, whatever their names.
func (p *profile) contradicts(other *profile) bool {
	bothStarted := !p.started.IsZero() && !other.started.IsZero()
	// The files of a job array are named after the array, and each of its jobs has a number of its own.
	otherJob := differ(p.job, other.job) || differ(p.jobByName, other.jobByName)
	return otherJob || bothStarted && p.started.Sub(other.started).Abs() > slowestStart
}

// isAtOddsWith reports whether two sets of files could only be of one launch as
// the output and the errors of one process.
func (p *profile) isAtOddsWith(other *profile) bool {
	// The largest communicator that NCCL has logged may be only a part of the job.
	otherSize := min(p.size, other.size) > 0 && (p.size > other.size || p.size < other.size && !p.logsOnly)
	return otherSize || overlap(other.spoke, p.spoke) || overlap(other.exited, p.exited)
}

func (p *profile) kinshipWith(other *profile) kinship {
	bothStarted, bothTimed := !p.started.IsZero() && !other.started.IsZero(), !p.first.IsZero() && !other.first.IsZero()
	switch {
	case overlap(other.paths, p.paths), p.contradicts(other):
		return strangers
	case p.stem == other.stem:
		return shown
	case p.isAtOddsWith(other):
		return strangers
	case p.jobNumber() != "" && p.jobNumber() == other.jobNumber():
		return shown
	case bothTimed && !bothStarted && max(p.first.Sub(other.last), other.first.Sub(p.last)) > longestSilence:
		return strangers
	case p.family == other.family:
		return shown
	case p.isHealthy() && other.hasCause, other.isHealthy() && p.hasCause:
		return strangers
	case bothStarted && p.started.Sub(other.started).Abs() <= sameMoment && path.Dir(p.stem) == path.Dir(other.stem):
		return shown
	}
	return p.complements(other, bothTimed)
}

// complements judges two sets of files that nothing ties together or keeps apart.
func (p *profile) complements(other *profile, closeInTime bool) kinship {
	needsCause := (p.lacksCause() || other.lacksCause()) && !p.isHealthy() && !other.isHealthy()
	onlyHalf := p.logsOnly && !p.finished && p.liesWith(other) || !other.showsJob && !p.isHealthy()
	bothNameHosts := len(p.hosts) > 0 && len(other.hosts) > 0
	hostsAlike := bothNameHosts && areNamedAlike(leastKey(p.hosts), leastKey(other.hosts))
	switch {
	case !needsCause && !onlyHalf, p.version != other.version && min(p.version, other.version) > 0:
		return strangers
	case overlap(other.hosts, p.hosts):
		return sameHosts
	case hostsAlike, p.series == other.series:
		return possible
	case bothNameHosts:
		return strangers
	case closeInTime, onlyHalf && (!other.showsJob || p.mayBeDebugFilesOf(other)):
		return possible
	}
	return strangers
}

// mayBeDebugFilesOf reports whether NCCL's own files go with an output that has no host to compare: by the process
// that its launcher names or, where that tells nothing, by their names.
func (p *profile) mayBeDebugFilesOf(output *profile) bool {
	named := func(process *Process) bool { return slices.Contains(output.exitedPIDs, process.PID) }
	if slices.ContainsFunc(p.launch.Processes, named) {
		return true
	}
	allKnown := p.size > 0 && len(p.launch.Processes) >= p.size && p.launch.Processes[0].PID != 0
	return (len(output.exitedPIDs) == 0 || !allKnown) && isNamedAsDebugFile(p.launch, output.stem)
}

var debugFolder = regexp.MustCompile(`(?i)(?:^|/)[^/]*(?:nccl|debug)[^/]*$`)

// isNamedAsDebugFile reports whether the name of a launch's file shows that it is only a part of a job's output, as
// NCCL_DEBUG_FILE writes them. A folder that it shares with the stem of the file beside it shows nothing.
func isNamedAsDebugFile(l *Launch, beside string) bool {
	first := l.Processes[0]
	folder, name := path.Split(first.First.Path())
	inOwnFolder := path.Dir(stemOf(folder+name)) != path.Dir(beside) && debugFolder.MatchString(path.Clean(folder))
	hasHost := first.Host.Name != "" && strings.Contains(name, BareAddress(first.Host.Name))
	hasPID := first.PID != 0 && slices.Contains(numbers.FindAllString(name, -1), strconv.Itoa(first.PID))
	return inOwnFolder || hasHost || hasPID || debugFolder.MatchString(name) || nodeInName.MatchString(name)
}

// liesWith reports whether NCCL's own files are in another file's folder, above it or below it. Folders side by side
// are those of different runs, unless they are named after nodes, or NCCL's files have one to themselves.
func (p *profile) liesWith(other *profile) bool {
	holds := func(outer, inner string) bool {
		return outer == "" || outer == "." || strings.HasPrefix(inner+"/", outer+"/")
	}
	own, theirs := debugFolder.ReplaceAllString(path.Dir(p.family), ""), path.Dir(other.family)
	return holds(own, theirs) || holds(theirs, own)
}

func leastKey(set map[string]bool) string { return slices.Min(slices.Collect(maps.Keys(set))) }

// areNamedAlike reports whether two hosts may be of one cluster: their names start alike, or are ids of containers.
func areNamedAlike(a, b string) bool {
	const commonStart, containerID = 3, 12
	isID := func(name string) bool {
		return len(name) == containerID && strings.Trim(name, "0123456789abcdef") == ""
	}
	return len(a) >= commonStart && strings.HasPrefix(b, a[:commonStart]) || isID(a) && isID(b) ||
		numbers.ReplaceAllString(a, "#") == numbers.ReplaceAllString(b, "#")
}

func (p *profile) isHealthy() bool  { return p.finished && !p.hasCause && !p.hasTrouble }
func (p *profile) lacksCause() bool { return p.hasTrouble && !p.hasCause }

// launchCandidates holds the launches so far, and finds those that a file may belong to without looking at all.
type launchCandidates struct {
	all      []*profile
	byLaunch map[*Launch]*profile
	byClue   map[string][]*profile // the latest few with a stem, a family, a job or a host
}

// fewCandidates bounds the launches that a file is compared with for each clue.
const fewCandidates = 16

func newAcquaintances(x *launchIndex) *launchCandidates {
	a := &launchCandidates{byLaunch: map[*Launch]*profile{}, byClue: map[string][]*profile{}}
	for _, launch := range x.job.Launches {
		p := profileOfLaunch(launch)
		p.logsOnly = x.hasOnlyDebugFiles(launch)
		a.all, a.byLaunch[launch] = append(a.all, p), p
		a.note(p, p)
	}
	return a
}

// hasOnlyDebugFiles reports whether a launch's files are as NCCL_DEBUG_FILE writes them: NCCL's lines and no others.
func (x *launchIndex) hasOnlyDebugFiles(l *Launch) bool {
	return len(l.Processes) > 0 && !slices.ContainsFunc(l.Processes, func(p *Process) bool {
		input := x.inputAt(p.Last.Path())
		// Each WARN has an empty line before it.
		return len(input.Documents.Events) > 0 || p.Last.Number() > 2*input.NCCLLines
	})
}

func (p *profile) clues() []string {
	clues := []string{"stem " + p.stem, "family " + p.family}
	if job := p.jobNumber(); job != "" {
		clues = append(clues, "job "+job)
	}
	for _, host := range slices.Sorted(maps.Keys(p.hosts)) {
		clues = append(clues, "host "+host)
	}
	return clues
}

// note files a launch under the clues of one of its parts.
func (a *launchCandidates) note(launch, part *profile) {
	for _, clue := range part.clues() {
		if latest := lastFew(a.byClue[clue]); !slices.Contains(latest, launch) {
			a.byClue[clue] = append(latest, launch)
		}
	}
}

func lastFew(profiles []*profile) []*profile { return profiles[max(0, len(profiles)-fewCandidates):] }

// closestTo returns the launch that a run belongs to, or nil.
// Where it might as well be of either of two, that is nil too.
func (a *launchCandidates) closestTo(run *profile) *profile {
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
