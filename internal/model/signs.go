package model

import (
	"slices"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// What a launch's lines show of how far it came. Whether that is a fault, and whose, is for the rules to say.

// Completed reports whether the launch is known to have run to its end, even if something failed afterwards.
func (l *Launch) Completed() bool { return l.Outcome == Finished || len(l.Tables) > 0 && l.RanToEnd() }

// EndedWithoutError reports whether it finished or was stopped from outside, so that no error of its own has ended it.
func (l *Launch) EndedWithoutError() bool { return l.Outcome == Finished || l.Outcome == Stopped }

// GaveUp reports whether a framework says that NCCL or CUDA has failed, or that it has waited in vain.
func (l *Launch) GaveUp() bool {
	return l.HasEvent(parsed.EventNCCLError, parsed.EventTimeout, parsed.EventInitTimeout) ||
		l.HasEvent(parsed.EventMismatch, parsed.EventDesync) ||
		slices.ContainsFunc(l.Causes, func(c Cause) bool { return c.Kind == parsed.EventCUDAError })
}

// EndsBeforeWork reports whether its log ends before it has done any work. So does a log that was cut.
func (l *Launch) EndsBeforeWork() bool { return l.StuckInInit() || l.EmptyTable() != nil }

// StoppedBeforeWork reports whether it was ended from outside before it had done any work.
func (l *Launch) StoppedBeforeWork() bool {
	return l.HasEvent(parsed.EventStopped) && l.EndsBeforeWork()
}

// FirstMessage returns the process's first line that is one of these messages.
func (p *Process) FirstMessage(entries ...*message.Entry) parse.Line {
	for _, m := range p.Messages {
		if m.Match.Is(entries...) {
			return m.Line()
		}
	}
	return parse.Line{}
}

// FirstMessage returns the first line of any process that is one of these messages.
func (l *Launch) FirstMessage(entries ...*message.Entry) parse.Line {
	for _, process := range l.Processes {
		if line := process.FirstMessage(entries...); line.Seen() {
			return line
		}
	}
	return parse.Line{}
}

// FirstMatch returns the fields of the first such message of any process, or nil.
func (l *Launch) FirstMatch(entry *message.Entry) *message.Match {
	return firstMatch(l.Processes, entry)
}
