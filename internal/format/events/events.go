// Package events reads what frameworks, launchers and the kernel report.
package events

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/format/nccltests"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// Reports are what frameworks, launchers and the kernel say of a job.
var Reports = format.LineFormat{Keywords: eventKeywords(), Read: readEvent}

func eventKeywords() []format.Keyword {
	keywords := format.Keywords(slices.Concat(reportKeywords, tracebackKeywords)...)
	for _, keyword := range message.EventKeywords() {
		keywords = append(keywords, format.Keyword(keyword))
	}
	return keywords
}

// signalNumbers holds Linux's signals by the names that launchers print.
var signalNumbers = map[string]int{
	"Illegal instruction": 4, "SIGILL": 4, "Aborted": 6, "SIGABRT": 6, "Bus error": 7, "SIGBUS": 7, "Floating point exception": 8, "SIGFPE": 8,
	"Killed": 9, "SIGKILL": 9, "Segmentation fault": 11, "SIGSEGV": 11, "Terminated": 15, "SIGTERM": 15,
	"SIGHUP": 1, "SIGINT": 2, "SIGQUIT": 3, "SIGUSR1": 10, "SIGUSR2": 12,
}

var (
	eventTime = regexp.MustCompile(`(?:\d{4}-|\b)\d\d-\d\d[T _]\d\d:\d\d:\d\d(?:[.,]\d+)?|\b[EWFI]\d{3,4} \d\d:\d\d:\d\d(?:\.\d+)?|` +
		`\b[A-Z][a-z]{2} [A-Z][a-z]{2} +\d+ \d\d:\d\d:\d\d \d{4}`)
	// gluedRank is PyTorch's prefix after a progress bar, which ends its line with no line break.
	gluedRank = regexp.MustCompile(`\[rank(\d{1,7})\]:`)
	// JAX and nccl-tests quote NCCL's last warning within their own line.
	quotedWarning = regexp.MustCompile(`log entry \(may be unrelated\) '(.+)'|Test NCCL failure \S+ '.*? / (.+)'`)
)

const (
	absentCount   = -2
	maxEventBytes = 8 << 10
	maxChatter    = 256
)

// New returns the event of a line, with what its prefix tells.
func New(kind parsed.EventKind, l *format.Line) parsed.Event {
	return parsed.Event{Kind: kind, Text: format.Shortened(strings.TrimSpace(l.Body)), Host: l.From.Host, Rank: l.From.Rank, GroupRank: -1, PID: l.From.PID,
		Sequence: absentCount, Enqueued: absentCount, Completed: absentCount, Line: l.Line}
}

func readEvent(in *format.Input, l *format.Line) bool {
	return !quotesCode(in, l) && (readTraceback(in, l) || readMessage(in, l, nil))
}

// readMessage reads a line that is in the table. One that ends a traceback is an exception even if it is not.
func readMessage(in *format.Input, l *format.Line, ends *traceback) bool {
	text := l.Body[:min(len(l.Body), maxEventBytes)]
	match := message.IdentifyEvent(text)
	if match == nil && len(l.Body) > maxEventBytes {
		// DeepSpeed reports an exit after the whole command line.
		match = message.IdentifyEvent(l.Body[len(l.Body)-shownBytes:])
	}
	if ends == nil && match != nil && isQuotedInProse(text, match) {
		return false
	}
	if match == nil && ends == nil {
		return openReport(in, text, l, false)
	}
	event := eventOf(match, l)
	if glued := format.SubmatchWith(text, "[rank", gluedRank); glued != nil && event.Rank < 0 {
		event.Rank = format.WholeNumber(glued[1])
	}
	if ends != nil && (match == nil || isSign(event.Kind)) {
		event = New(parsed.EventException, l)
	}
	if ends == nil && endsTraceback(event.Text) {
		ends = logOf(in).awaitingLastLine(l)
	}
	if ends != nil {
		ends.end(in, l, &event)
	} else if printedByExceptHook(l) && endsTraceback(event.Text) {
		(&traceback{}).end(in, l, &event)
	}
	if match.Is(message.FatalHandler) {
		tracebackOf(in, l).fatal = true
	}
	copied := dropCommands(&event, l)
	kept := addEvent(in, event, parse.Kind(match.Entry().Part.Input))
	if kept || !isSign(event.Kind) {
		in.CopyAs(copied)
	}
	if isSign(event.Kind) {
		// Such a line may also hold a command or a variable, which other formats read.
		if !kept {
			in.Event = nil
		}
		return false
	}
	if event.Kind == parsed.EventNCCLError {
		if quoted := format.SubmatchWith(text, "'", quotedWarning); quoted != nil {
			addLastError(in, event, quoted[1]+quoted[2], l)
		}
	}
	openReport(in, text, l, true)
	return true
}

// isSign reports whether events of a kind only show that there is a job.
func isSign(kind parsed.EventKind) bool {
	return kind == parsed.EventStart || kind == parsed.EventRunning
}

// shownBytes is how much of a line's start a reader of a report sees.
const shownBytes = 200

// focus drops the start of a long line whose message comes late, after a command or a progress bar.
func focus(event *parsed.Event, l *format.Line) {
	tail := l.Body[max(0, len(l.Body)-maxEventBytes):]
	if len(l.Body) <= shownBytes || event.Kind != parsed.EventExit && event.Kind != parsed.EventStopped {
		return
	}
	spans := event.Match.Spans(tail)
	if len(spans) == 0 || spans[0].Start <= shownBytes {
		return
	}
	if text := strings.TrimSpace(tail[spans[0].Start:]); message.IdentifyEvent(text).Equal(event.Match) {
		event.Time = cmp.Or(event.Time, timeIn(l.Text))
		event.Text = format.Shortened(text)
		event.Line.Text = event.Text
	}
}

func timeIn(text string) string {
	const reach = 96
	text = text[:min(len(text), reach)]
	// Most lines have no time, and a search for the whole pattern is slow.
	for at := 1; at+3 < len(text); at++ {
		if text[at] == ':' && text[at+3] == ':' && text[at-1]-'0' < 10 {
			const longestDate = 14
			return eventTime.FindString(text[max(0, at-longestDate):])
		}
	}
	return ""
}

// eventOf makes the record of a line that is in the table of messages.
func eventOf(match *message.Match, l *format.Line) parsed.Event {
	event := New(match.Entry().Event, l)
	event.Match = match
	// Of two values of one field the first counts, as the wording's come before those of its details.
	for _, value := range slices.Backward(match.Values()) {
		set(&event, value.Field, value.Text)
	}
	if event.Kind == parsed.EventExit && !match.Has(message.Code) && !match.Has(message.Signal) {
		event.Code = 1
	}
	focus(&event, l)
	return event
}

func set(e *parsed.Event, field *message.Field, value string) {
	number := format.WholeNumber(value)
	switch field {
	case message.Text:
		e.Text = format.Shortened(strings.TrimSpace(value))
	case message.Host:
		e.Host = value
	case message.Rank:
		e.Rank = number
	case message.Group:
		e.Group = value
	case message.GroupRank:
		e.GroupRank = number
	case message.PID:
		e.PID = number
	case message.Sequence:
		e.Sequence = int64(number)
	case message.Enqueued:
		e.Enqueued = int64(number)
	case message.Completed:
		e.Completed = int64(number)
	case message.Operation:
		e.Operation = value
	case message.Elements:
		e.Elements = int64(number)
	case message.Code:
		e.Code = number
	case message.Signal:
		e.Code = -cmp.Or(signalNumbers[value], number)
	case message.Bus:
		e.BusID = format.PCIAddress(value)
	case message.Time:
		e.Time = value
	}
}

// ReadInterrupt takes the line that a terminal prints for Ctrl-C.
func ReadInterrupt(in *format.Input, l *format.Line) bool {
	if !strings.HasPrefix(l.Body, "^C") {
		return false
	}
	nccltests.EndRuns(in)
	addEvent(in, New(parsed.EventStopped, l), "")
	return true
}

// IsInterrupt reports whether a line starts with what a terminal prints for Ctrl-C.
func IsInterrupt(text []byte) bool { return bytes.HasPrefix(text, []byte("^C")) }

func logOf(in *format.Input) *eventLog { return format.State[eventLog](in) }
