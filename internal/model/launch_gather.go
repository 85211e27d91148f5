package model

import (
	"maps"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parallel"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/parse"
)

// completeLaunches gives each table and event to a launch, adds the launches that printed no NCCL line,
// and works out how each ended.
func (j *Job) completeLaunches() {
	for _, launch := range j.Launches {
		byFirstLine := func(a, b *Process) int { return parsed.CompareLines(a.First.Position(), b.First.Position()) }
		launch.Start = slices.MinFunc(launch.Processes, byFirstLine).First.Line()
	}
	index := newLaunchIndex(j)
	for _, benchmark := range j.Benchmarks {
		index.addTable(benchmark)
	}
	for _, openings := range index.byPath {
		slices.SortStableFunc(openings, func(a, b opening) int { return a.line - b.line })
	}
	index.addEvents(j.Inputs)
	for _, input := range j.Inputs {
		index.addRAS(input)
	}
	j.attachDumps()
	j.markPartlyRead()
	parallel.Tasks(len(j.Launches), func(i int) { j.Launches[i].complete(j) })
	slices.SortStableFunc(j.Launches, func(a, b *Launch) int { return parsed.CompareLines(a.Start, b.Start) })
}

// launchIndex tells to which launch a line belongs that is not NCCL's.
type launchIndex struct {
	job    *Job
	logged []*Launch              // those with NCCL lines
	byPID  map[hostAndPID]*Launch // built when it is first needed
	byHost map[string]*Launch     // nil for a host of several launches
	byPath map[string][]opening   // of the files that hold more than NCCL's lines
	strays *Launch                // holds the events that belong to no other
}

// opening is the first line of a launch in a file.
type opening struct {
	line   int
	launch *Launch
}

func newLaunchIndex(j *Job) *launchIndex {
	x := &launchIndex{
		job: j, logged: slices.Clone(j.Launches), byHost: map[string]*Launch{}, byPath: map[string][]opening{},
	}
	hasDocuments := map[string]bool{}
	for _, input := range j.Inputs {
		if input.MayHaveDocuments() {
			hasDocuments[input.Path] = true
		}
	}
	for _, launch := range j.Launches {
		first := map[string]int{}
		for _, process := range launch.Processes {
			line := process.First.Position()
			if number, ok := first[line.Path]; ok && line.Number < number || !ok && hasDocuments[line.Path] {
				first[line.Path] = line.Number
			}
		}
		for path, number := range first {
			x.byPath[path] = append(x.byPath[path], opening{number, launch})
		}
		for _, process := range OnePerHost(launch.Processes) {
			if other, taken := x.byHost[process.Host.Name]; taken && other != launch {
				x.byHost[process.Host.Name] = nil
			} else {
				x.byHost[process.Host.Name] = launch
			}
		}
	}
	return x
}

func (x *launchIndex) ofProcess(host string, pid int) *Launch {
	if pid == 0 {
		return nil
	}
	if x.byPID == nil {
		x.byPID = map[hostAndPID]*Launch{}
		for _, launch := range x.logged {
			for _, process := range launch.Processes {
				x.byPID[hostAndPID{process.Host.Name, process.PID}] = launch
			}
		}
	}
	return x.byPID[hostAndPID{BareAddress(host), pid}]
}

// inputAt returns the input with a path, or an empty one.
func (x *launchIndex) inputAt(path string) *Input {
	inputs := x.job.Inputs // sorted by path
	if at, found := slices.BinarySearchFunc(inputs, path, func(i *Input, path string) int { return strings.Compare(i.Path, path) }); found {
		return inputs[at]
	}
	return &Input{Input: &summary.Input{Documents: new(parsed.Documents)}}
}

func (x *launchIndex) open(start parse.Line) *Launch {
	launch := &Launch{Start: start}
	x.job.Launches = append(x.job.Launches, launch)
	return launch
}

func (x *launchIndex) addTable(benchmark *Benchmark) {
	table := benchmark.Table
	launch := x.launchOfTable(benchmark)
	if launch == nil {
		launch = x.open(table.Start)
	}
	if launch.Start.Path == table.Start.Path && table.Start.Number < launch.Start.Number {
		launch.Start = table.Start
	}
	benchmark.Launch = launch
	launch.Tables, launch.Benchmarks = append(launch.Tables, table), append(launch.Benchmarks, benchmark)
	x.byPath[table.Start.Path] = append(x.byPath[table.Start.Path], opening{table.Start.Number, launch})
}

// launchOfTable returns the launch that printed a table, or nil where the table is all that is left of it.
func (x *launchIndex) launchOfTable(benchmark *Benchmark) *Launch {
	table := benchmark.Table
	if comm := benchmark.Communicator; comm != nil && (len(comm.Launch.Tables) == 0 || len(table.Devices) > 0) {
		return comm.Launch
	}
	for _, device := range table.Devices {
		if launch := x.ofProcess(device.Host, device.PID); launch != nil {
			return launch
		}
	}
	// Without pids to compare, a log is taken for this table's if it has none yet, or if this is only a piece of one.
	fits := func(launch *Launch) bool {
		first := launch.Processes[0]
		hasPIDs := len(table.Devices) > 0 && table.Devices[0].PID != 0 && first.PID != 0 && first.Host.Name != ""
		isPiece := table.Threads == 0 || len(table.Rows) == 0 && len(table.Devices) == 0
		// A container may call itself localhost in the table, and by its name in NCCL's lines.
		if hasPIDs && launch.Start.Path == table.Start.Path && len(launch.Tables) == 0 {
			return slices.ContainsFunc(launch.Processes, func(p *Process) bool { return p.PID == table.Devices[0].PID })
		}
		return !hasPIDs && (len(launch.Tables) == 0 || isPiece)
	}
	var nearest *Launch
	for _, o := range x.byPath[table.Start.Path] {
		if len(o.launch.Processes) > 0 && fits(o.launch) && (nearest == nil || o.line < table.Start.Number) {
			nearest = o.launch
		}
	}
	if nearest == nil && len(x.logged) == 1 && fits(x.logged[0]) && x.mayHavePrinted(x.logged[0], benchmark) {
		return x.logged[0]
	}
	return nearest
}

// mayHavePrinted reports whether a table in another file can be a launch's, where no pid tells. A table that is
// finished would excuse the launch's errors, so it is not given to one that has any.
func (x *launchIndex) mayHavePrinted(launch *Launch, benchmark *Benchmark) bool {
	own, other := newProfile(launch.Start.Path), newProfile(benchmark.Path)
	var hosts []string
	for _, host := range benchmark.Hosts {
		hosts = append(hosts, host.Name)
	}
	troubled := slices.ContainsFunc(launch.Processes, func(p *Process) bool { return hasFatalWarn(p.Messages) })
	events := x.inputAt(launch.Start.Path).Documents.Events
	for i := range events {
		own.add(&events[i])
	}
	for _, event := range x.inputAt(benchmark.Path).Documents.Events {
		hosts = append(hosts, event.Host)
	}
	first := launch.Processes[0].Host.Name
	isStranger := func(host string) bool { return host != "" && first != "" && !areNamedAlike(host, first) }
	if own.stem == other.stem {
		return !slices.ContainsFunc(hosts, func(host string) bool { return host != "localhost" && isStranger(host) })
	}
	if first == "" && own.series != other.series && !isNamedAsDebugFile(launch, other.stem) {
		return false
	}
	troubled = troubled || own.hasCause || own.hasTrouble
	return !own.contradicts(other) && !slices.ContainsFunc(hosts, isStranger) &&
		(!troubled || !benchmark.Table.Finished)
}

// launchOfEvent finds the launch of a report that is not among the events, by its process, its host or its file.
func (x *launchIndex) launchOfEvent(event *parsed.Event) *Launch {
	if len(x.job.Launches) == 1 && !x.isOfAnotherJob(event.Line.Path, x.job.Launches[0]) {
		return x.job.Launches[0]
	}
	if launch := x.ofProcess(event.Host, event.PID); launch != nil {
		return launch
	}
	if launch := x.byHost[event.Host]; launch != nil && event.Host != "" {
		return launch
	}
	if openings := x.byPath[event.Line.Path]; len(openings) > 0 {
		after, _ := slices.BinarySearchFunc(openings, event.Line.Number, func(o opening, line int) int {
			return o.line - line
		})
		return openings[max(after-1, 0)].launch
	}
	if x.strays == nil {
		x.strays = x.open(event.Line)
	}
	return x.strays
}

// isOfAnotherJob reports whether a file holds only reports of RAS that cannot be of a launch: they have more ranks, or
// name none of its processes although all are known.
func (x *launchIndex) isOfAnotherJob(path string, launch *Launch) bool {
	if len(x.byPath[path]) > 0 {
		return false
	}
	size, named := 0, map[int]bool{}
	for _, report := range x.inputAt(path).Documents.RAS {
		size = max(size, rasSize(report))
		for _, level := range report.Levels {
			for _, rank := range level.Ranks {
				named[rank.PID] = true
			}
		}
	}
	delete(named, 0)
	if slices.ContainsFunc(launch.Processes, func(p *Process) bool { return named[p.PID] }) {
		return false
	}
	own := max(launch.WorldSize(), launch.sizeAsStated())
	allKnown := slices.ContainsFunc(launch.Communicators, func(c *Communicator) bool {
		return own > 0 && len(c.Ranks) == own && c.Ranks[0].Process.PID != 0
	})
	return own > 0 && size > own || allKnown && len(named) > 0
}

// HostName returns the name of the machine that the input's documents describe, or "".
func (i *Input) HostName() string {
	if i.Host != nil {
		return i.Host.Name
	}
	return i.Documents.Host
}

// sizeAsStated returns the largest number of ranks that a framework or a table gives, or 0.
func (l *Launch) sizeAsStated() int {
	size := 0
	for _, e := range slices.Concat(l.Events[parsed.EventStart], l.Events[parsed.EventRunning]) {
		if stated, _ := e.Match.Int(message.WorldSize); stated <= parsed.MaxRanks {
			size = max(size, stated)
		}
	}
	for _, table := range l.Tables {
		size = max(size, len(table.Devices))
	}
	return size
}

// complete fills in what follows from a launch's processes, tables and events.
func (l *Launch) complete(j *Job) {
	l.statedSize = l.sizeAsStated()
	hosts, byScheduler := map[string]bool{}, map[string]bool{}
	for event := range l.allEvents() {
		event.Who = l.subjectOf(event.Event)
		if event.PID == 0 && (event.Kind == parsed.EventExit || event.Kind == parsed.EventStopped) {
			byScheduler[BareAddress(event.Who.Host)] = true
		} else {
			hosts[BareAddress(event.Who.Host)] = true
		}
	}
	for _, benchmark := range l.Benchmarks {
		for _, host := range benchmark.Hosts {
			hosts[host.Name] = true
		}
	}
	l.Env = maps.Clone(j.Env)
	for i, process := range slices.Backward(l.Processes) {
		if i == 0 || process.Setup != l.Processes[i-1].Setup {
			maps.Copy(l.Env, process.Env)
		}
		if i == 0 || process.Host != l.Processes[i-1].Host {
			hosts[process.Host.Name] = true
		}
	}
	delete(hosts, "")
	delete(byScheduler, "")
	if !areOtherNames(byScheduler, hosts) {
		maps.Copy(hosts, byScheduler)
	}
	l.Hosts = slices.Sorted(maps.Keys(hosts))
	l.readProgress()
	l.Warns = l.gatherWarns()
	l.setAsideBystanders()
	l.settle(j.KernelLog)
}

// areOtherNames reports whether the nodes that the scheduler names are those of the processes, which know them by
// other names, as on a Cray or in containers. They are then as many, and no name of theirs is like one of the others.
func areOtherNames(byScheduler, byProcesses map[string]bool) bool {
	if len(byScheduler) != len(byProcesses) || len(byProcesses) == 0 {
		return false
	}
	first := slices.Min(slices.Collect(maps.Keys(byProcesses)))
	for name := range byScheduler {
		if byProcesses[name] || areNamedAlike(name, first) {
			return false
		}
	}
	return true
}
