package rules

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

// attempt is one launch, with what its frameworks and launcher said. That of the
// reports which belong to no known launch has no processes.
type attempt struct {
	*survey
	processes     []*topo.Process
	hosts         []*topo.Process // one process of each
	communicators []*topo.Communicator
	tables        []*parse.Table
	complaints    []*complaint
	reports       map[parse.EventKind][]report
	directory     *directory
	// failed: NCCL, CUDA or a framework is known to have given up. troubled: it failed, or was stopped
	// before it had done any work. finished: it is known to have run to its end.
	failed, troubled, finished bool
	cause                      string // the rule that has explained its failure
	suspected                  bool   // a rule has warned of a cause that it cannot prove
}

// complaint is a WARN, or a framework's quotation of one or of a CUDA error.
type complaint struct {
	symptom symptom
	text    string
	site    string
	trace   []string
	line    parse.Line
	who     party
	quoted  bool // by a framework
	late    bool // its process had already met a fault of its own
}

// report is an event with the process that it is about.
type report struct {
	*parse.Event
	who party
}

// readAttempts gives each launch what NCCL, the frameworks and the launcher said of it.
func (s *survey) readAttempts() {
	for _, launch := range s.job.Launches {
		a := s.newAttempt(launch.Processes, launch.Communicators)
		for _, process := range launch.Processes {
			a.addWarnings(process)
		}
		slices.SortStableFunc(a.complaints, func(x, y *complaint) int { return compareLines(x.line, y.line) })
	}
	owners := newOwners(s)
	for _, input := range s.job.Inputs {
		for i := range input.Documents.Events {
			event := &input.Documents.Events[i]
			if event.Kind == parse.EventXid || event.Kind == parse.EventKernel {
				s.kernel = append(s.kernel, report{event, party{host: cmp.Or(event.Host, inputHost(input)), rank: -1, pid: event.PID, device: -1}})
				continue
			}
			owners.at(event.Line, event.Host, event.PID).addEvent(event)
		}
		for _, table := range input.Documents.Tables {
			var device parse.TestDevice
			if len(table.Devices) > 0 {
				device = table.Devices[0]
			}
			a := owners.at(table.Start, device.Host, device.PID)
			a.tables = append(a.tables, table)
		}
	}
	if len(s.attempts) == 0 {
		s.newAttempt(nil, nil)
	}
	for _, a := range s.attempts {
		a.resolveReports()
		a.settle()
	}
}

func inputHost(input *topo.Input) string {
	if input.Host != nil {
		return input.Host.Name
	}
	return input.Documents.Host
}

func compareLines(a, b parse.Line) int {
	return cmp.Or(strings.Compare(a.Path, b.Path), cmp.Compare(a.Number, b.Number))
}

// precedes reports whether a is known to have been printed before b.
func precedes(a, b parse.Line) bool { return a.Seen() && a.Path == b.Path && a.Number < b.Number }

func (s *survey) newAttempt(processes []*topo.Process, communicators []*topo.Communicator) *attempt {
	a := &attempt{survey: s, processes: processes, communicators: communicators, reports: map[parse.EventKind][]report{}}
	a.hosts = firstOfEachHost(processes)
	s.attempts = append(s.attempts, a)
	return a
}

func (s *survey) complaintOf(process *topo.Process, m parse.Message) *complaint {
	return &complaint{symptom: s.symptomOf(m.Text), text: m.Text, site: m.Site, trace: m.Trace, line: m.Line, who: partyOf(process, m.Device)}
}

func (a *attempt) addWarnings(process *topo.Process) {
	var own []*complaint
	for i := range process.Messages {
		if m := &process.Messages[i]; m.Warn {
			own = append(own, a.complaintOf(process, *m))
		}
	}
	if len(own) == 0 {
		return
	}
	faulted := map[int]bool{} // by device: one process may drive several GPUs
	for i, c := range own {
		var previous, next *complaint
		if i > 0 {
			previous = own[i-1]
		}
		if i+1 < len(own) {
			next = own[i+1]
		}
		c.symptom, c.late = inContext(c, previous, next), faulted[c.who.device]
		faulted[c.who.device] = c.late || c.symptom.weight() == ownFault
	}
	a.complaints = append(a.complaints, own...)
}

func (a *attempt) addEvent(event *parse.Event) {
	a.reports[event.Kind] = append(a.reports[event.Kind], report{Event: event})
}

// resolveReports finds each report's process, and adds the errors that frameworks quote to the complaints.
// Without NCCL_DEBUG there are no others.
func (a *attempt) resolveReports() {
	for _, reports := range a.reports {
		for i, r := range reports {
			reports[i].who = a.whois().resolve(r.Event)
		}
	}
	a.rankFromTables()
	warned := map[symptom]bool{}
	for _, c := range a.complaints {
		warned[c.symptom], warned[a.symptomOf(c.text)] = true, true
	}
	for _, r := range slices.Concat(a.reports[parse.EventNCCLError], a.reports[parse.EventCUDAError], a.reports[parse.EventException]) {
		c := &complaint{symptom: a.symptomOf(r.Text), text: r.Text, line: r.Line, who: r.who, quoted: true}
		relevant := c.symptom != sayUnknown || r.Operation == lastError
		if r.Kind == parse.EventException {
			// An application's own sockets and files are not NCCL's, but its CUDA is.
			relevant = slices.Contains([]symptom{sayDriverTooOld, sayNoFabricManager, sayGPUFault}, c.symptom)
		}
		if relevant && !warned[c.symptom] {
			a.complaints = append(a.complaints, c)
		}
	}
}

// rankFromTables numbers the processes that fail before NCCL prints their rank, which nccl-tests has listed.
func (a *attempt) rankFromTables() {
	unranked := keeping(a.complaints, func(c *complaint) bool { return c.who.rank < 0 })
	if len(unranked) == 0 {
		return
	}
	listed := map[party]int{}
	for _, table := range a.tables {
		for _, device := range table.Devices {
			listed[party{host: device.Host, pid: device.PID, device: device.Device}] = device.Rank
		}
	}
	for _, c := range unranked {
		if rank, ok := listed[party{host: c.who.host, pid: c.who.pid, device: c.who.device}]; ok {
			c.who.rank = rank
		}
	}
}

// lastError marks the event that holds the WARN which PyTorch quotes.
const lastError = "last-error"

// saying returns the complaints with one of these symptoms, but for those that follow from an earlier one.
func (a *attempt) saying(symptoms ...symptom) []*complaint {
	return keeping(a.complaints, func(c *complaint) bool { return !c.late && slices.Contains(symptoms, c.symptom) })
}

func (a *attempt) hasClues() bool {
	return slices.ContainsFunc(a.complaints, func(c *complaint) bool { return c.symptom.weight() == clue })
}

func (a *attempt) says(symptoms ...symptom) bool { return len(a.saying(symptoms...)) > 0 }

func (a *attempt) reported(kinds ...parse.EventKind) bool {
	return slices.ContainsFunc(kinds, func(kind parse.EventKind) bool { return len(a.reports[kind]) > 0 })
}

// firstReport returns the line of the first report of the first of these kinds that there is.
func (a *attempt) firstReport(kinds ...parse.EventKind) parse.Line {
	for _, kind := range kinds {
		if reports := a.reports[kind]; len(reports) > 0 {
			return reports[0].Line
		}
	}
	return parse.Line{}
}

// settle works out how the attempt ended.
func (a *attempt) settle() {
	a.failed = a.reported(parse.EventNCCLError, parse.EventCUDAError, parse.EventTimeout, parse.EventInitTimeout, parse.EventMismatch, parse.EventDesync) ||
		slices.ContainsFunc(a.complaints, (*complaint).fatal)
	a.troubled = a.failed || a.reported(parse.EventStopped) && (a.stuckInInit() || a.emptyTable() != nil)
	if len(a.tables) > 0 {
		a.finished = !slices.ContainsFunc(a.tables, func(table *parse.Table) bool { return !table.Finished })
	} else {
		a.finished = len(a.processes) > 0 && !a.failed && !slices.ContainsFunc(a.processes, func(p *topo.Process) bool { return !tornDown(p) })
	}
}

// fatal reports whether the WARN is one that NCCL does not recover from, or its error is seen on its way to the caller.
func (c *complaint) fatal() bool {
	switch c.symptom.weight() {
	case ownFault, clue:
		return c.symptom != sayPortDown
	case tolerated:
		return false
	default:
		returned := slices.ContainsFunc(c.trace, func(frame string) bool { return matchesAnyWording(frame, "group.c", "enqueue.c", "bootstrap.c") })
		return returned && !matchesAnyWording(c.text, teardownWordings...) && !completedAfter(c.who.process, c.line)
	}
}

// mayHang reports whether the attempt is troubled, or its log ends before it has done any work. So does a log that was cut.
func (a *attempt) mayHang() bool { return a.troubled || a.stuckInInit() || a.emptyTable() != nil }

func tornDown(process *topo.Process) bool {
	return len(process.Ranks) > 0 && slices.ContainsFunc(process.Ranks, func(rank *topo.Rank) bool { return rank.Ended.Seen() })
}

// initialized reports whether a communicator of the process became ready. The ncclCommInitAll of 2.4 does not say so, but its first launch does.
func initialized(process *topo.Process) bool {
	return slices.ContainsFunc(process.Ranks, func(rank *topo.Rank) bool { return rank.Completed.Seen() }) || informing(process, "Launch mode").Seen()
}

// stuckInInit reports whether the INFO log begins, and ends before any communicator is ready.
func (a *attempt) stuckInInit() bool {
	began := func(p *topo.Process) bool {
		return p.Bootstrap.Known() || slices.ContainsFunc(p.Ranks, func(rank *topo.Rank) bool { return rank.Started.Seen() })
	}
	return slices.ContainsFunc(a.processes, began) && !slices.ContainsFunc(a.processes, initialized) && !a.movedData()
}

// emptyTable returns the run of nccl-tests that printed no row, or nil.
func (a *attempt) emptyTable() *parse.Table {
	for _, table := range a.tables {
		if len(table.Rows) == 0 && !table.Finished {
			return table
		}
	}
	return nil
}

// warmUpOperations is more than a job issues before it has used all of its connections.
const warmUpOperations = 100

// movedData reports whether collectives are known to have worked before the failure.
func (a *attempt) movedData() bool {
	return slices.ContainsFunc(a.tables, func(table *parse.Table) bool { return len(table.Rows) > 0 }) ||
		slices.ContainsFunc(slices.Concat(a.reports[parse.EventTimeout], a.reports[parse.EventProgress]), func(r report) bool {
			return max(r.Sequence, r.Completed) > warmUpOperations
		})
}

func firstOfEachHost(processes []*topo.Process) []*topo.Process {
	seen := map[*topo.Host]bool{}
	var previous *topo.Host
	return keeping(processes, func(p *topo.Process) bool {
		if p.Host == previous {
			return false
		}
		fresh := !seen[p.Host]
		seen[p.Host], previous = true, p.Host
		return fresh
	})
}

// manyHosts reports whether the attempt is known to span hosts.
func (a *attempt) manyHosts() bool {
	return len(a.hosts) > 1 || slices.ContainsFunc(a.communicators, func(c *topo.Communicator) bool { return c.Nodes.Firm() && c.Nodes.Value > 1 })
}

// worldSize is the size of the largest communicator, or 0.
func (a *attempt) worldSize() int {
	size := 0
	for _, comm := range a.communicators {
		size = max(size, comm.Size.Value)
	}
	return size
}

// informing returns the first INFO line of a process with one of these wordings.
func informing(process *topo.Process, patterns ...string) parse.Line {
	for _, m := range process.Messages {
		if matchesAnyWording(m.Text, patterns...) {
			return m.Line
		}
	}
	return parse.Line{}
}

// informingOnHost is informing for a routine line, which a large job keeps for only one process of the host.
func informingOnHost(process *topo.Process, pattern string) parse.Line {
	// Containers may give a whole job one host name, so only the nearest ids are searched.
	const reach = 32
	all := process.Host.Processes
	at, _ := slices.BinarySearchFunc(all, process.PID, func(p *topo.Process, pid int) int { return p.PID - pid })
	line := informing(process, pattern)
	for _, other := range all[max(0, at-reach):min(len(all), at+reach)] {
		if !line.Seen() && other.Launch == process.Launch {
			line = informing(other, pattern)
		}
	}
	return line
}

// informing returns the first line of any process with one of these wordings.
func (a *attempt) informing(patterns ...string) parse.Line {
	for _, process := range a.processes {
		if line := informing(process, patterns...); line.Seen() {
			return line
		}
	}
	return parse.Line{}
}

// variable returns the first value that a process, or else the job, has for a variable.
func (a *attempt) variable(name string) topo.Fact[string] {
	for _, process := range a.processes {
		if value := process.Env[name]; value.Known() {
			return value
		}
	}
	return a.job.Env[name]
}

// connections yields each connection of the attempt, with the rank that printed it.
func (a *attempt) connections(visit func(*topo.Rank, *topo.Connection) bool) {
	for _, process := range a.processes {
		for _, rank := range process.Ranks {
			for i := range rank.Connections {
				if rank.Connections[i].Route != nil && !visit(rank, &rank.Connections[i]) {
					return
				}
			}
		}
	}
}

// connectionBy returns the first connection that uses a transport, or nil.
func (a *attempt) connectionBy(transport parse.Transport) *topo.Connection {
	for _, connection := range a.connections {
		if connection.Route.Transport == transport {
			return connection
		}
	}
	return nil
}
