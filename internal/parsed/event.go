package parsed

import (
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/parse"
)

// EventKind says what an Event reports.
type EventKind = message.EventKind

// The kinds of Event.
const (
	EventTimeout     = message.EventTimeout
	EventProgress    = message.EventProgress
	EventMismatch    = message.EventMismatch
	EventInitTimeout = message.EventInitTimeout
	EventNCCLError   = message.EventNCCLError
	EventCUDAError   = message.EventCUDAError
	EventException   = message.EventException
	EventExit        = message.EventExit
	EventXid         = message.EventXid
	EventKernel      = message.EventKernel
	EventRAS         = message.EventRAS
	EventDiag        = message.EventDiag
	EventDesync      = message.EventDesync
	EventNotice      = message.EventNotice
	EventStopped     = message.EventStopped
	EventPlacement   = message.EventPlacement
	EventStart       = message.EventStart
	EventRunning     = message.EventRunning
	EventFinished    = message.EventFinished
	EventRendezvous  = message.EventRendezvous
	EventPeerLost    = message.EventPeerLost
	EventWaited      = message.EventWaited
	EventHostOOM     = message.EventHostOOM
	EventNodeLost    = message.EventNodeLost
)

// Event is something that a framework, a launcher or the kernel reported.
type Event struct {
	Kind EventKind
	Text string // the message, without a launcher's prefix
	Host string // empty if unknown
	// Rank is the global rank and GroupRank the rank in Group; each is -1 if unknown.
	Rank, GroupRank int
	PID             int    // 0 if unknown
	Group           string // PyTorch's process group, or a RAS communicator
	// Sequence, Enqueued and Completed count operations in Group; each is -2 if absent,
	// as PyTorch prints -1 for "none yet".
	Sequence, Enqueued, Completed int64
	Operation                     string // "ALLREDUCE"; "last-error" where Text is the WARN that a framework quotes
	Elements                      int64
	Code                          int    // an exit code (negative for a signal) or an Xid
	BusID                         string // Xid: "0000:3b:00"
	Time                          string // as printed
	Line                          parse.Line
	Traceback                     *Traceback // of an exception; nil where the input has none
	// RepeatsOver is for how many lines after Line it is printed again and again, as by the other ranks.
	RepeatsOver int `json:",omitzero"`
	// Day is the day of the year with which a fault is stamped, from 1, or 0. It is never stored.
	Day int
	// Match is the line's entry in the table of messages, with its fields. It is nil for a part of a longer report.
	// Quotes is the error of NCCL, CUDA or the system that Text passes on, or nil. Neither is ever stored.
	Match, Quotes *message.Match
}

// Identify sets Match, Quotes and Day of an event that was stored.
func (e *Event) Identify() {
	// An earlier release knew fewer kinds, and stored much as an exception or a line of the kernel.
	vague := e.Kind == EventKernel || e.Kind == EventException && e.Traceback == nil ||
		e.Kind == EventNCCLError && e.Operation == ""
	if match := message.IdentifyEvent(e.Text); match.Entry().Event == e.Kind || vague && match != nil {
		e.Kind, e.Match = match.Entry().Event, match
	}
	e.Complete()
}

// LastRepeat returns the number of the last line of the run of like ones that the event stands for.
func (e *Event) LastRepeat() int { return e.Line.Number + e.RepeatsOver }

// EndsLaunch reports whether a job that starts after the event is another job.
func (e *Event) EndsLaunch() bool {
	return e.Kind == EventExit && e.Code != 0 || e.Kind == EventStopped ||
		e.Kind == EventFinished || e.Kind == EventRendezvous
}

// Complete sets the fields that follow from the event's text.
func (e *Event) Complete() {
	switch e.Kind {
	case EventTimeout, EventProgress:
		// Every rank of a large job prints these. They quote nothing, and their figures have been copied.
		if !e.Match.Has(message.LibraryVersion) {
			e.Match = e.Match.WithoutValues()
		}
	case EventPlacement:
	default:
		e.Quotes = message.Identify(e.Text)
	}
	switch e.Kind {
	case EventXid, EventKernel, EventCUDAError, EventNCCLError, EventTimeout, EventExit:
		e.Day = message.DayOfYear(e.Line.Text)
	}
}
