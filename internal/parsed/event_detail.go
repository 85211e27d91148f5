package parsed

import (
	"fmt"
	"strings"
	"time"
)

// Traceback is what the lines before a Python exception show.
type Traceback struct {
	// Function, File and Line are the innermost frame outside the installed libraries. File has no folder, and is
	// empty where there is no such frame.
	Function, File string `json:",omitzero"`
	Line           int    `json:",omitzero"`
	// Uncaught is true where the exception is known to have ended its process.
	// Programs also print those that they handle.
	Uncaught bool `json:",omitzero"`
	// Ignored is true where Python says that it has dropped the exception, as in a destructor.
	Ignored bool `json:",omitzero"`
	// InRendezvous is true where it was raised while PyTorch's processes were first meeting.
	InRendezvous bool `json:",omitzero"`
	// OfJob is true where it is known to be of a rank or a launcher: by its prefix, or by a frame in their libraries.
	OfJob bool `json:",omitzero"`
	// Inline is true where the program was in no file, as with "python -c".
	Inline bool `json:",omitzero"`
	// While is the line of the exception in whose handling this one was raised, or 0.
	While int `json:",omitzero"`
}

// Frame returns "build_index (data.py:212)", or "" if the user's frame is unknown. The receiver may be nil.
func (t *Traceback) Frame() string {
	switch {
	case t == nil || t.File == "":
		return ""
	case t.Function == "" || t.Function == "<module>":
		return fmt.Sprintf("%s:%d", t.File, t.Line)
	}
	return fmt.Sprintf("%s (%s:%d)", t.Function, t.File, t.Line)
}

// ExceptionClass returns the class of the exception that Text starts with, without its module, or "".
func (e *Event) ExceptionClass() string {
	name, _, _ := strings.Cut(e.Text, ":")
	name, _, _ = strings.Cut(name, "(")
	if strings.ContainsAny(name, " []/") {
		return ""
	}
	return name[strings.LastIndexByte(name, '.')+1:]
}

// StandsWithinLine reports whether other words stand before the message, besides the class of an exception.
func (e *Event) StandsWithinLine() bool {
	spans := e.Match.Spans(e.Text)
	return len(spans) > 0 && strings.ContainsAny(strings.TrimSpace(e.Text[:spans[0].Start]), " …")
}

// LastError is the Operation of an event whose Text is the WARN that a framework quotes.
const LastError = "last-error"

// IsLastError reports whether Text is the WARN that a framework quotes.
func (e *Event) IsLastError() bool { return e.Operation == LastError }

// Signal returns the signal that ended a process, be Code as Python gives it (-9) or as a shell does (137).
// It is 0 for an ordinary exit.
func (e *Event) Signal() int {
	const shellOffset, lastSignal, byteRange = 128, 31, 256
	switch {
	case e.Code > shellOffset && e.Code <= shellOffset+lastSignal:
		return e.Code - shellOffset
	case e.Code >= byteRange-SIGTERM && e.Code <= byteRange-SIGABRT:
		return byteRange - e.Code // a launcher has passed a negative code on as its own
	}
	return max(0, -e.Code)
}

// Linux's signals, whatever system the logs are read on.
const (
	SIGHUP  = 1
	SIGINT  = 2
	SIGILL  = 4
	SIGABRT = 6
	SIGBUS  = 7
	SIGFPE  = 8
	SIGKILL = 9
	SIGSEGV = 11
	SIGTERM = 15
)

// When returns the time in Time, or the zero time. Most loggers print no year, so all times fall into one, and none
// has a zone.
func (e *Event) When() time.Time {
	text := e.Time
	if len(text) > 4 && strings.IndexAny(text, "EWFI") == 0 && text[1] <= '9' {
		// glog's stamp, in which PyTorch leaves out the first zero of the month.
		if text = text[1:]; text[3] == ' ' {
			text = "0" + text
		}
	}
	for _, layout := range timeLayouts {
		if t, err := time.Parse(layout, text); err == nil {
			const leapYear = 2000
			return time.Date(leapYear, t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), time.UTC)
		}
	}
	return time.Time{}
}

var timeLayouts = []string{
	"0102 15:04:05", time.DateTime, "2006-01-02T15:04:05", "2006-01-02_15:04:05", "01-02 15:04:05", time.ANSIC,
}
