package topo

import (
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/parse"
)

// Outcome is how a launch ended.
type Outcome string

// The outcomes.
const (
	Finished Outcome = "finished" // it ran to its end
	Failed   Outcome = "failed"   // a process met an error, or died
	Hung     Outcome = "hung"     // ranks waited until a timeout, or until the job was stopped, and none had failed
	Stopped  Outcome = "stopped"  // it was ended from outside, with nothing wrong before
	// OutcomeUnknown: the output shows no end. The job may still run, or the log may be cut.
	OutcomeUnknown Outcome = "unknown"
)

// settle works out how the launch ended.
func (l *Launch) settle() {
	crash := slices.IndexFunc(l.Events[parse.EventExit], func(e Event) bool { return e.Code != 0 })
	stop := l.FirstEvent(parse.EventStopped)
	switch {
	case l.HasEvent(parse.EventTimeout, parse.EventInitTimeout):
		l.Outcome, l.Ending = Hung, l.FirstEvent(parse.EventTimeout, parse.EventInitTimeout)
	case l.HasEvent(parse.EventNCCLError, parse.EventCUDAError, parse.EventMismatch):
		l.Outcome, l.Ending = Failed, l.FirstEvent(parse.EventNCCLError, parse.EventCUDAError, parse.EventMismatch)
	case stop.Seen() && (l.StuckInInit() || l.EmptyTable() != nil):
		l.Outcome, l.Ending = Hung, stop
	case stop.Seen():
		l.Outcome, l.Ending = Stopped, stop
	case crash >= 0:
		l.Outcome, l.Ending = Failed, l.Events[parse.EventExit][crash].Line
	case l.RanToEnd():
		l.Outcome = Finished
	default:
		l.Outcome = OutcomeUnknown
	}
}

// RanToEnd reports whether every table has its last line or, without tables, every process has closed a communicator.
func (l *Launch) RanToEnd() bool {
	if len(l.Tables) > 0 {
		return !slices.ContainsFunc(l.Tables, func(table *parse.Table) bool { return !table.Finished })
	}
	return len(l.Processes) > 0 && !slices.ContainsFunc(l.Processes, func(p *Process) bool { return !p.TornDown() })
}

// TornDown reports whether the process has destroyed or aborted a communicator.
func (p *Process) TornDown() bool {
	return slices.ContainsFunc(p.Ranks, func(rank *Rank) bool { return rank.Ended.Seen() })
}

// Initialized reports whether a communicator of the process became ready.
// The ncclCommInitAll of 2.4 does not say so, but its first launch does.
func (p *Process) Initialized() bool {
	return slices.ContainsFunc(p.Ranks, func(rank *Rank) bool { return rank.Completed.Seen() }) ||
		slices.ContainsFunc(p.Messages, func(m Message) bool { return strings.Contains(m.Text, "Launch mode") })
}

// StuckInInit reports whether the INFO log begins, and ends before any communicator is ready.
func (l *Launch) StuckInInit() bool {
	began := func(p *Process) bool {
		return p.Bootstrap.Known() || slices.ContainsFunc(p.Ranks, func(rank *Rank) bool { return rank.Started.Seen() })
	}
	return slices.ContainsFunc(l.Processes, began) && !slices.ContainsFunc(l.Processes, (*Process).Initialized) &&
		!l.MovedData()
}

// EmptyTable returns the run of nccl-tests that printed no row, or nil.
func (l *Launch) EmptyTable() *parse.Table {
	for _, table := range l.Tables {
		if len(table.Rows) == 0 && !table.Finished {
			return table
		}
	}
	return nil
}

// warmUpOperations is more than a job issues before it has used all of its connections.
const warmUpOperations = 100

// MovedData reports whether collectives are known to have worked.
func (l *Launch) MovedData() bool {
	pastWarmUp := func(e Event) bool { return max(e.Sequence, e.Completed) > warmUpOperations }
	return slices.ContainsFunc(l.Tables, func(table *parse.Table) bool { return len(table.Rows) > 0 }) ||
		slices.ContainsFunc(l.Events[parse.EventTimeout], pastWarmUp) ||
		slices.ContainsFunc(l.Events[parse.EventProgress], pastWarmUp)
}
