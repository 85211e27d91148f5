// Package events reads what frameworks, launchers and the kernel report.
package events

import (
	"bytes"
	"cmp"
	"hash/fnv"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unique"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/format/nccltests"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/parse"
)

// Reports are what frameworks, launchers and the kernel say of a job.
var Reports = format.LineFormat{Keywords: eventKeywords(), Read: readEvent}

func eventKeywords() []format.Keyword {
	keywords := format.Keywords("Last error:", "Failures:", "Root Cause (", "Process name: [[")
	for _, keyword := range message.EventKeywords() {
		keywords = append(keywords, format.Keyword(keyword))
	}
	return keywords
}

// signalNumbers holds Linux's signals by the names that launchers print.
var signalNumbers = map[string]int{
	"Illegal instruction": 4, "SIGILL": 4, "Aborted": 6, "SIGABRT": 6, "Bus error": 7, "SIGBUS": 7, "Floating point exception": 8, "SIGFPE": 8,
	"Killed": 9, "SIGKILL": 9, "Out Of Memory": 9, "Segmentation fault": 11, "SIGSEGV": 11, "Terminated": 15, "SIGTERM": 15,
}

var (
	eventTime = regexp.MustCompile(`\d{4}-\d\d-\d\d[T _]\d\d:\d\d:\d\d|\b[A-Z][a-z]{2} [A-Z][a-z]{2} +\d+ \d\d:\d\d:\d\d \d{4}|\b[EWF]\d{3,4} \d\d:\d\d:\d\d(?:\.\d+)?`)
	// JAX and nccl-tests quote NCCL's last warning within their own line.
	quotedWarning = regexp.MustCompile(`log entry \(may be unrelated\) '(.+)'|Test NCCL failure \S+ '.*? / (.+)'`)
	mpiProcess    = regexp.MustCompile(`Process name: \[\[\d+,\d+\],(\d+)\]`)
)

const (
	absentCount    = -2
	LastErrorQuote = "last-error"
	maxEventBytes  = 8 << 10
	maxChatter     = 256
	maxWholeEvents = 8192
)

func New(kind parse.EventKind, l *format.Line) parse.Event {
	return parse.Event{Kind: kind, Text: format.Shortened(strings.TrimSpace(l.Body)), Host: l.From.Host, Rank: l.From.Rank, GroupRank: -1, PID: l.From.PID,
		Sequence: absentCount, Enqueued: absentCount, Completed: absentCount, Time: timeOf(kind, l.Text), Line: l.Line}
}

// timeOf finds the time stamp of an event whose order among hosts matters.
func timeOf(kind parse.EventKind, text string) string {
	const reach = 96
	if kind != parse.EventExit && kind != parse.EventXid && kind != parse.EventKernel {
		return ""
	}
	return eventTime.FindString(text[:min(len(text), reach)])
}

func readEvent(in *format.Input, l *format.Line) bool {
	text := l.Body[:min(len(l.Body), maxEventBytes)]
	match := message.IdentifyEvent(text)
	taken := match != nil
	if taken {
		addEvent(in, eventOf(match, l), parse.Kind(match.Entry().Part.Input))
	}
	if taken && logOf(in).last.Kind == parse.EventNCCLError {
		if match := format.SubmatchWith(text, "'", quotedWarning); match != nil {
			addLastError(in, logOf(in).last, match[1]+match[2], l)
		}
	}
	return openEventBlock(in, text, l, taken) || taken
}

// openEventBlock starts a report of several lines.
func openEventBlock(in *format.Input, text string, l *format.Line, reported bool) bool {
	trimmed := strings.TrimSpace(text)
	before, quote, quotes := strings.Cut(text, "Last error:")
	switch match := format.SubmatchWith(text, "Process name", mpiProcess); {
	case quotes && (reported || strings.HasPrefix(trimmed, "Last error:")):
		// Launchers that escape line ends keep the warning on the same line.
		if quote, _, _ = strings.Cut(strings.TrimPrefix(strings.TrimSpace(quote), `\n`), `\n`); quote != "" {
			addLastError(in, New(parse.EventNCCLError, l), quote, l)
		} else {
			in.Open(l, lastErrorBlock{}, 0)
		}
	case quotes && logOf(in).last.Kind == parse.EventNCCLError && strings.HasSuffix(before, "] ") && strings.TrimSpace(quote) == "":
		// A logger that prefixes each line of a traceback ends the prefix with its own place, as in "[core.py:718] ".
		in.Open(l, lastErrorBlock{tag: before[max(strings.LastIndex(before, "["), 0):]}, 0)
	case strings.HasSuffix(trimmed, "Failures:"), strings.Contains(trimmed, "Root Cause (first observed failure)"):
		in.Open(l, &exitBlock{rank: -1}, 8)
	case match != nil:
		in.Open(l, &exitBlock{rank: format.WholeNumber(match[1])}, 0)
	default:
		return false
	}
	return true
}

// eventOf makes the record of a line that is in the table of messages.
func eventOf(match *message.Match, l *format.Line) parse.Event {
	event := New(match.Entry().Event, l)
	event.Match = match
	// Of two values of one field the first counts, as the wording's come before those of its details.
	for _, value := range slices.Backward(match.Values()) {
		set(&event, value.Field, value.Text)
	}
	return event
}

func set(e *parse.Event, field *message.Field, value string) {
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

// eventLog keeps the first event of each wording from each process.
type eventLog struct {
	seen    map[eventKey]bool
	chatter map[uint64]bool // the wordings of exceptions and notices
	exits   map[[2]int]int  // by pid and code, into Documents.Events
	last    parse.Event
}

// wording hashes a text, without its figures unless they are the news.
func wording(text string, figures bool) uint64 {
	const maxWording = 200
	hash := fnv.New64a()
	kept := make([]byte, 0, maxWording)
	for i := 0; i < len(text) && len(kept) < maxWording; i++ {
		if figures || text[i]-'0' > 9 {
			kept = append(kept, text[i])
		}
	}
	hash.Write(kept)
	return hash.Sum64()
}

type eventKey struct {
	wording, names             uint64
	rank, groupRank, pid, code int32
	sequence                   int64
}

// isNew reports whether an event tells something that those before it have not.
func (log *eventLog) isNew(e parse.Event) bool {
	if log.seen == nil {
		log.seen, log.chatter = map[eventKey]bool{}, map[uint64]bool{}
	}
	key := eventKey{wording(e.Text, e.Kind == parse.EventDiag || e.Kind == parse.EventDesync || e.Operation == LastErrorQuote), wording(e.Host+" "+e.Group+" "+e.BusID, true),
		int32(e.Rank), int32(e.GroupRank), int32(e.PID), int32(e.Code), e.Sequence}
	switch e.Kind {
	case parse.EventPlacement:
		key.wording = 0
	case parse.EventException, parse.EventNotice:
		// A long-lived server logs these without end.
		if !log.chatter[key.wording] && len(log.chatter) == maxChatter {
			return false
		}
		log.chatter[key.wording] = true
	}
	known := log.seen[key]
	log.seen[key] = true
	return !known
}

// abridged keeps only the words that all ranks of a large job share. The fields hold the rest.
func abridged(e parse.Event) parse.Event {
	const keep = 96
	e.Match = e.Match.WithoutValues()
	if _, message, found := strings.Cut(e.Line.Text, "Rank "+strconv.Itoa(e.GroupRank)+"] "); found {
		e.Line.Text = strings.ToValidUTF8(message[:min(len(message), keep)], "")
		e.Text = e.Line.Text
	}
	for _, field := range []*string{&e.Line.Text, &e.Text, &e.Host, &e.Group, &e.Operation} {
		*field = unique.Make(*field).Value()
	}
	return e
}

func addEvent(in *format.Input, event parse.Event, source parse.Kind) {
	logOf(in).last = event
	if source != "" {
		in.Found(source)
	}
	if source == parse.KindTests {
		nccltests.EndRuns(in)
	}
	if source == parse.KindKernel {
		in.NoteMachine(event.Host, event.Line)
	}
	if in.IsFull() || !logOf(in).isNew(event) {
		return
	}
	if len(in.Docs.Events) > maxWholeEvents && (event.Kind == parse.EventTimeout || event.Kind == parse.EventProgress) {
		event = abridged(event)
	}
	if !in.Afford(event.Line) {
		return
	}
	event.IdentifyQuote()
	if event.Kind == parse.EventExit && event.PID != 0 {
		if logOf(in).exits == nil {
			logOf(in).exits = map[[2]int]int{}
		}
		logOf(in).exits[[2]int{event.PID, event.Code}] = len(in.Docs.Events)
	}
	in.Docs.Events = format.AppendDoubling(in.Docs.Events, event)
}

func addLastError(in *format.Input, report parse.Event, warning string, l *format.Line) {
	report.Kind, report.Operation, report.Text, report.Line = parse.EventNCCLError, LastErrorQuote, format.Shortened(strings.TrimSpace(warning)), l.Line
	report.Match = nil
	addEvent(in, report, parse.KindTorch)
}

func ReadInterrupt(in *format.Input, l *format.Line) bool {
	if !strings.HasPrefix(l.Body, "^C") {
		return false
	}
	nccltests.EndRuns(in)
	addEvent(in, New(parse.EventStopped, l), "")
	return true
}

// lastErrorBlock is the line after PyTorch's "Last error:".
type lastErrorBlock struct {
	tag string // how a logger's prefix ends, if the lines have one
}

// afterEmptyError is what follows where NCCL had no warning to give.
var afterEmptyError = regexp.MustCompile(`^\s*(?:Exception raised|Traceback|File "|frame #|terminate called|During handling|\[?[EWI]\d{3,4} |\[[EW] |(?:ERROR|WARNING|INFO)\b|[\w.]*Error:|[=-]{8}|` + "```)")

func (b lastErrorBlock) Take(in *format.Input, l *format.Line) bool {
	in.EndBlock(l.From.Speaker)
	_, warning, tagged := strings.Cut(l.Body, b.tag)
	if !tagged || strings.TrimSpace(warning) == "" || afterEmptyError.MatchString(warning) {
		return false
	}
	addLastError(in, New(parse.EventNCCLError, l), warning, l)
	return true
}

func (lastErrorBlock) Finish(*format.Input) {}

// exitBlock is the summary of failed processes that torchrun or mpirun prints.
type exitBlock struct {
	time, host string
	rank       int
}

var exitField = regexp.MustCompile(`(?:^|\s)(time|host|rank|exitcode|Exit code)\s*:\s+(\S+)(?:.*\(pid: (\d+)\))?`)

func (b *exitBlock) Take(in *format.Input, l *format.Line) bool {
	match := exitField.FindStringSubmatch(l.Body)
	if match == nil {
		return false
	}
	switch match[1] {
	case "time":
		b.time = match[2]
	case "host":
		b.host = match[2]
	case "rank":
		b.rank = format.WholeNumber(match[2])
	default:
		event := New(parse.EventExit, l)
		event.Time, event.Host, event.Rank = b.time, cmp.Or(b.host, event.Host), b.rank
		event.Code, event.PID = format.WholeNumber(match[2]), format.WholeNumber(match[3])
		*b = exitBlock{rank: -1}
		// torchrun has usually reported this exit already, without host and rank.
		if i, ok := logOf(in).exits[[2]int{event.PID, event.Code}]; ok && in.Docs.Events[i].Rank < 0 {
			earlier := &in.Docs.Events[i]
			earlier.Time, earlier.Host, earlier.Rank = event.Time, event.Host, event.Rank
		} else {
			addEvent(in, event, parse.KindLauncher)
		}
	}
	return true
}

func (*exitBlock) Finish(*format.Input) {}

// IsInterrupt reports whether a line starts with what a terminal prints for Ctrl-C.
func IsInterrupt(text []byte) bool { return bytes.HasPrefix(text, []byte("^C")) }

func logOf(in *format.Input) *eventLog { return format.State[eventLog](in) }
