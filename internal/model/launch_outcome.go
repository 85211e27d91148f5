package model

import (
	"slices"
	"time"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/summary"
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
func (l *Launch) settle(kernelLog []Event) {
	t := l.findTrouble()
	for _, cause := range l.findCauses(t, kernelLog) {
		if cause.Proof == Unproven {
			l.Survived = append(l.Survived, cause.Event)
		} else {
			l.Causes = append(l.Causes, cause)
		}
	}
	l.Stop = l.findStop(t)
	if l.Stop != nil {
		// What a node reports when the others are stopped, or before them, is no failure of its own.
		l.Causes = slices.DeleteFunc(l.Causes, func(c Cause) bool {
			return c.Proof != Overriding &&
				(c.Proof == LastResort && !parsed.Precedes(c.Line, l.Stop.Line) ||
					isEarlier(l.Stop.Event, c.Event.Event, 0))
		})
	}
	l.Outcome, l.Ending = l.outcome(t)
}

func (l *Launch) outcome(t *trouble) (Outcome, parse.Line) {
	failure, timeout := l.firstFailure(t), l.firstOf(parsed.EventTimeout, parsed.EventInitTimeout, parsed.EventWaited)
	stoppedFirst := l.Stop != nil && (failure == nil || l.stopAccountsFor(failure, t))
	switch {
	case len(l.Causes) > 0:
		return Failed, l.Causes[0].Line
	case l.HasEvent(parsed.EventMismatch):
		return Failed, l.FirstEvent(parsed.EventMismatch)
	case timeout != nil && (failure == nil || !parsed.Precedes(failure.Line, timeout.Line)) &&
		(l.Stop == nil || !isEarlier(l.Stop.Event, timeout, 0)):
		return Hung, timeout.Line
	case l.HasEvent(parsed.EventDesync):
		return Hung, l.FirstEvent(parsed.EventDesync)
	case stoppedFirst && (l.StuckInInit() || l.EmptyTable() != nil):
		return Hung, l.Stop.Line
	case stoppedFirst && l.Serves() && !l.Stop.Match.Is(message.TimeLimit, message.Preempted, message.Evicted):
		return Finished, l.Stop.Line
	case stoppedFirst:
		return Stopped, l.Stop.Line
	case failure != nil && !l.isTeardown(failure, t):
		return Failed, failure.Line
	case l.HasEvent(parsed.EventFinished) && !slices.ContainsFunc(l.Tables, isUnfinished):
		return Finished, l.FirstEvent(parsed.EventFinished)
	case l.RanToEnd():
		return Finished, parse.Line{}
	case l.leftCleanly().Seen() && len(l.Survived) == 0:
		return Finished, l.leftCleanly()
	}
	return OutcomeUnknown, parse.Line{}
}

func isUnfinished(table *parsed.Table) bool { return !table.Finished }

// Serves reports whether the launch is a server, which runs until it is stopped.
func (l *Launch) Serves() bool {
	return slices.ContainsFunc(l.Events[parsed.EventRunning], func(e Event) bool {
		return e.Match.Is(message.ServerUp)
	})
}

// firstOf returns the first event of any of these kinds in the order of the inputs, or nil.
func (l *Launch) firstOf(kinds ...parsed.EventKind) (first *parsed.Event) {
	for _, kind := range kinds {
		if events := l.Events[kind]; len(events) > 0 &&
			(first == nil || parsed.CompareLines(events[0].Line, first.Line) < 0) {
			first = events[0].Event
		}
	}
	return first
}

// isEarlier reports whether a is known to have been printed before b. Between files that takes their times.
func isEarlier(a, b *parsed.Event, margin time.Duration) bool {
	if a.Line.Path == b.Line.Path {
		return a.Line.Number < b.Line.Number
	}
	first, second := a.When(), b.When()
	return !first.IsZero() && !second.IsZero() && first.Add(margin).Before(second)
}

// firstFailure returns the first error of NCCL, lost peer or bad exit, or nil. A WARN becomes an event of no kind.
func (l *Launch) firstFailure(t *trouble) *parsed.Event {
	first := l.firstOf(parsed.EventNCCLError, parsed.EventPeerLost)
	consider := func(e *parsed.Event) {
		if first == nil || parsed.CompareLines(e.Line, first.Line) < 0 {
			first = e
		}
	}
	for _, e := range l.Events[parsed.EventExit] {
		if e.Code != 0 && !e.isTermination() {
			consider(e.Event)
			break
		}
	}
	for _, line := range t.failedCalls {
		consider(&parsed.Event{Line: line})
	}
	// Its caller may have swallowed any other error, so that counts only where the job is seen not to get on.
	for _, line := range t.fatal {
		if first != nil || l.Stop != nil {
			consider(&parsed.Event{Line: line})
		}
	}
	return first
}

// isTermination reports whether a process ended by a signal that asks it to.
func (e Event) isTermination() bool {
	return e.Signal() == parsed.SIGTERM || e.Signal() == parsed.SIGINT || e.Signal() == parsed.SIGHUP
}

// findStop returns the first sign that the launch was ended from outside, or nil.
func (l *Launch) findStop(t *trouble) *Event {
	stops := slices.Clone(l.Events[parsed.EventStopped])
	for _, e := range l.Events[parsed.EventExit] {
		if e.isTermination() && e.Line == t.exit[e.Line.Path] {
			stops = append(stops, e)
		}
	}
	// Slurm ends the steps that are left when the batch script has done its work.
	finish := l.FirstEvent(parsed.EventFinished)
	stops = slices.DeleteFunc(stops, func(e Event) bool {
		return parsed.Precedes(finish, e.Line) && (e.Kind == parsed.EventExit || e.Match.Is(message.StepCancelled))
	})
	var first *Event
	for i := range stops {
		if first == nil || isEarlier(stops[i].Event, first.Event, 0) {
			first = &stops[i]
		}
	}
	return first
}

// stopAccountsFor reports whether a failure is what ranks print when some of them have been stopped.
func (l *Launch) stopAccountsFor(failure *parsed.Event, t *trouble) bool {
	// The peers of a stopped rank can be quicker to print than its launcher,
	// and the clocks of two hosts differ a little.
	const margin = 2 * time.Second
	if l.Stop.Kind == parsed.EventExit && failure.Kind == parsed.EventPeerLost {
		return true
	}
	return !isEarlier(failure, l.Stop.Event, margin) &&
		!slices.ContainsFunc(l.Events[parsed.EventExit], func(e Event) bool {
			if e.Code == 0 || e.isTermination() || t.stop.precede(e.Line) {
				return false
			}
			return isEarlier(e.Event, l.Stop.Event, margin) ||
				!t.loss.precede(e.Line) && !isEarlier(l.Stop.Event, e.Event, 0)
		})
}

// isTeardown reports whether a failure is that of ranks which lose their peers after the job has done its work.
func (l *Launch) isTeardown(failure *parsed.Event, t *trouble) bool {
	if failure.Kind == parsed.EventExit || len(t.fatal) > 0 {
		return false
	}
	quiet := failure.Kind == parsed.EventPeerLost && len(t.exit) == 0
	for _, finish := range l.Events[parsed.EventFinished] {
		// A launcher also reports the success of a rank that has left too early.
		doneBefore := parsed.Precedes(finish.Line, failure.Line) && finish.Match.Entry().Part != message.Launcher ||
			finish.isFromFramework() && finish.Line.Path != failure.Line.Path
		if quiet || doneBefore {
			return true
		}
	}
	return quiet && failure.Traceback == nil &&
		(l.RanToEnd() || failure.Match.Is(message.StoreLost) && l.leftCleanly().Seen())
}

// leftCleanly returns the line that PyTorch prints as a rank's interpreter ends by itself.
func (l *Launch) leftCleanly() parse.Line {
	for _, e := range l.Events[parsed.EventNotice] {
		if e.Match.Is(message.CleanExit) {
			return e.Line
		}
	}
	return parse.Line{}
}

// RanToEnd reports whether every table has its last line or, without tables, every process has shut NCCL down.
func (l *Launch) RanToEnd() bool {
	if len(l.Tables) > 0 {
		return !slices.ContainsFunc(l.Tables, isUnfinished)
	}
	return len(l.Processes) > 0 && !slices.ContainsFunc(l.Processes, func(p *Process) bool { return !p.shutDown() })
}

// shutDown reports whether the process has closed one of its largest communicators, and done nothing in another since.
// Programs close small ones as they go, and leave some open when they end.
func (p *Process) shutDown() bool {
	var lastEnd parse.Line
	largest, largestClosed := 0, -1
	for _, rank := range p.Ranks {
		size := rank.Communicator.Size.Value
		if largest = max(largest, size); rank.Ended.Seen() {
			largestClosed = max(largestClosed, size)
			if end := rank.Ended.Position(); !parsed.Precedes(end, lastEnd) {
				lastEnd = end
			}
		}
	}
	goesOn := func(rank *Rank) bool {
		return !rank.Ended.Seen() && (parsed.Precedes(lastEnd, rank.Started.Position()) ||
			parsed.Precedes(lastEnd, rank.Completed.Position()) ||
			logsCalls(rank) && parsed.Precedes(lastEnd, rank.CallLine(len(rank.History().Recent)-1)))
	}
	return largestClosed == largest && !slices.ContainsFunc(p.Ranks, goesOn)
}

// TornDown reports whether the process has destroyed or aborted a communicator.
func (p *Process) TornDown() bool {
	return slices.ContainsFunc(p.Ranks, func(rank *Rank) bool { return rank.Ended.Seen() })
}

// Initialized reports whether a communicator of the process became ready.
// The ncclCommInitAll of 2.4 does not say so, but its first launch does.
func (p *Process) Initialized() bool {
	return slices.ContainsFunc(p.Ranks, func(rank *Rank) bool { return rank.Completed.Seen() }) ||
		slices.ContainsFunc(p.Messages, func(m summary.Message) bool { return m.Match.Is(message.FirstLaunch) })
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
func (l *Launch) EmptyTable() *parsed.Table {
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
	return slices.ContainsFunc(l.Tables, func(table *parsed.Table) bool { return len(table.Rows) > 0 }) ||
		slices.ContainsFunc(l.Events[parsed.EventTimeout], pastWarmUp) ||
		slices.ContainsFunc(l.Events[parsed.EventProgress], pastWarmUp)
}
