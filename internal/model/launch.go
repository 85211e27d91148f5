package model

import (
	"iter"
	"slices"
	"sync"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/parse"
)

// Launch is one run of a job: the processes that were started together, with all that they and their launcher printed.
// A folder is many launches, and what one shows is no evidence of how another ended.
// A launch may have no Processes: most jobs run without NCCL_DEBUG.
type Launch struct {
	Start parse.Line // its first line. Start.Path is its source
	Hosts []string   // all that any of its lines name, sorted

	Processes     []*Process // those that printed lines of NCCL
	Communicators []*Communicator
	// Env holds the first value that a process printed for each variable, else the one that holds for the whole job.
	Env        facts.Env
	Tables     []*parsed.Table // of nccl-tests
	Benchmarks []*Benchmark    // one for each table
	// Events holds what the frameworks and the launcher reported, in the order of the inputs.
	Events map[parsed.EventKind][]Event

	// Dumps and RAS hold its Flight Recorder dumps, by rank, and its reports of NCCL's RAS.
	Dumps []*parsed.FlightDump
	RAS   []*parsed.RASReport
	// StaleDumps counts the files among them that are left over from an earlier run, and are not in Dumps.
	StaleDumps int
	// RASMoves is a count of RAS that differs between ranks, and changed from one query to the next.
	RASMoves parse.Line
	// Groups holds each rank's progress in each of its groups, the best evidence first. Participants are their members.
	Groups       []*Group
	Participants []*Participant

	// Warns holds NCCL's WARNs, process by process, and then those that frameworks quote.
	Warns []Warn

	Outcome Outcome
	Ending  parse.Line // the line that shows the outcome, if one does

	// Causes holds what went wrong outside NCCL and follows from nothing else, the first cause at the start.
	Causes []Cause
	// Survived holds the exceptions of which nothing shows that they ended anything.
	Survived []Event
	// Bystanders holds the errors of its helpers, and those that it only quotes. They are not among Events.
	Bystanders []Bystander
	// Stop is the first sign that it was ended from outside, or nil. It may have failed or hung before.
	Stop *Event

	statedSize int  // as a framework or a table gives it
	partlyRead bool // a part of one of its files was passed over, so a line that is missing may have been there

	directory      *directory
	buildDirectory sync.Once
}

// Event is a report of a framework, a launcher or the kernel, with the worker that it is about.
type Event struct {
	*parsed.Event
	Who Worker
}

// HasEvent reports whether there is an event of one of these kinds.
func (l *Launch) HasEvent(kinds ...parsed.EventKind) bool {
	return slices.ContainsFunc(kinds, func(kind parsed.EventKind) bool { return len(l.Events[kind]) > 0 })
}

// FirstEvent returns the line of the first event of the first of these kinds that there is.
func (l *Launch) FirstEvent(kinds ...parsed.EventKind) parse.Line {
	for _, kind := range kinds {
		if events := l.Events[kind]; len(events) > 0 {
			return events[0].Line
		}
	}
	return parse.Line{}
}

// WorldSize is the number of its ranks, as a framework states it or its largest communicator shows, or 0.
func (l *Launch) WorldSize() int {
	size := l.statedSize
	for _, comm := range l.Communicators {
		size = max(size, comm.Size.Value)
	}
	return size
}

// LeastSize is how many ranks it must have had, by the highest that any line or dump names.
func (l *Launch) LeastSize() int {
	highest := -1
	for e := range l.allEvents() {
		highest = max(highest, e.Rank, e.GroupRank)
	}
	for _, participant := range l.Participants {
		highest = max(highest, participant.Rank)
	}
	for _, comm := range l.Communicators {
		for _, rank := range comm.Ranks {
			highest = max(highest, rank.Number)
		}
	}
	return highest + 1
}

// SpansHosts reports whether NCCL's lines show it on more than one host.
func (l *Launch) SpansHosts() bool {
	return slices.ContainsFunc(l.Processes, func(p *Process) bool { return p.Host != l.Processes[0].Host }) ||
		slices.ContainsFunc(l.Communicators, func(c *Communicator) bool { return c.Nodes.Firm() && c.Nodes.Value > 1 })
}

// SeesEveryRank reports whether no communicator is known to have ranks on hosts whose lines are missing.
func (l *Launch) SeesEveryRank() bool {
	return !slices.ContainsFunc(l.Communicators, func(c *Communicator) bool {
		return len(c.Ranks) < c.Size.Value && c.Nodes.Value != 1
	})
}

// Variable returns the value that the launch has for a variable.
func (l *Launch) Variable(name string) facts.Fact[string] { return l.Env[name] }

// Connections yields each connection, with the rank that printed it.
func (l *Launch) Connections(yield func(*Rank, *summary.Connection) bool) {
	for _, process := range l.Processes {
		for _, rank := range process.Ranks {
			for i := range rank.Connections {
				if rank.Connections[i].Route != nil && !yield(rank, &rank.Connections[i]) {
					return
				}
			}
		}
	}
}

// ConnectionBy returns the first connection that uses a transport, or nil.
func (l *Launch) ConnectionBy(transport parse.Transport) *summary.Connection {
	for _, connection := range l.Connections {
		if connection.Route.Transport == transport {
			return connection
		}
	}
	return nil
}

// allEvents yields the events of every kind, in no order.
func (l *Launch) allEvents() iter.Seq[*Event] {
	return func(yield func(*Event) bool) {
		for _, events := range l.Events {
			for i := range events {
				if !yield(&events[i]) {
					return
				}
			}
		}
	}
}

// OnePerHost returns the first of some processes on each host.
func OnePerHost(processes []*Process) []*Process {
	var first []*Process
	seen := map[*Host]bool{}
	for i, process := range processes {
		if (i == 0 || process.Host != processes[i-1].Host) && !seen[process.Host] {
			seen[process.Host], first = true, append(first, process)
		}
	}
	return first
}
