// Package events reads what frameworks, launchers and the kernel report.
package events

import (
	"bytes"
	"cmp"
	"hash/fnv"
	"path"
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
	absentCount    = -2
	maxEventBytes  = 8 << 10
	maxChatter     = 256
	maxWholeEvents = 8192
)

func New(kind parse.EventKind, l *format.Line) parse.Event {
	return parse.Event{Kind: kind, Text: format.Shortened(strings.TrimSpace(l.Body)), Host: l.From.Host, Rank: l.From.Rank, GroupRank: -1, PID: l.From.PID,
		Sequence: absentCount, Enqueued: absentCount, Completed: absentCount, Line: l.Line}
}

// sourceFiles are the endings of scripts and programs. What they say of errors is code, and no job's output.
var sourceFiles = []string{".sh", ".bash", ".sbatch", ".slurm", ".pbs", ".py", ".go", ".c", ".cc", ".cpp", ".cu", ".h"}

// quotesCode reports whether a line is a command that may name a message, as "set -x" shows them.
func quotesCode(in *format.Input, l *format.Line) bool {
	first, _, _ := strings.Cut(strings.TrimSpace(l.Body), " ")
	return slices.Contains([]string{"+", "++", "grep", "egrep", "echo", "if", "elif", "raise"}, first) ||
		slices.Contains(sourceFiles, path.Ext(in.Path))
}

// isQuotedInProse reports whether a message stands in quotes in a sentence: if you see `CUDA error: ...`, then retry.
// Python puts an exception's text in quotes too, but after a bracket, and no sentence goes on after them.
func isQuotedInProse(text string, match *message.Match) bool {
	if match.Entry().Effect == message.Informs || !strings.ContainsAny(text, "`'\"") {
		return false
	}
	spans := match.Spans(text)
	if len(spans) == 0 {
		return false
	}
	before, after := text[:spans[0].Start], text[spans[0].Start:]
	if strings.Count(before, "`")%2 == 1 && !strings.Contains(before, "```") {
		return strings.Contains(after, "`")
	}
	opened := openQuote.FindStringSubmatch(before)
	if opened == nil {
		return false
	}
	_, rest, closed := strings.Cut(after, opened[1])
	return closed && sentenceGoesOn.MatchString(rest)
}

var (
	openQuote      = regexp.MustCompile(`(?:^|[\s"])(['"])(?:[\w.]*(?:Error|Exception): )?$`)
	sentenceGoesOn = regexp.MustCompile(`^,? [a-z]+ `)
)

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
		event = New(parse.EventException, l)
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
	if event.Kind == parse.EventNCCLError {
		if quoted := format.SubmatchWith(text, "'", quotedWarning); quoted != nil {
			addLastError(in, event, quoted[1]+quoted[2], l)
		}
	}
	openReport(in, text, l, true)
	return true
}

// isSign reports whether events of a kind only show that there is a job.
func isSign(kind parse.EventKind) bool { return kind == parse.EventStart || kind == parse.EventRunning }

// shownBytes is how much of a line's start a reader of a report sees.
const shownBytes = 200

// focus drops the start of a long line whose message comes late, after a command or a progress bar.
func focus(event *parse.Event, l *format.Line) {
	tail := l.Body[max(0, len(l.Body)-maxEventBytes):]
	if len(l.Body) <= shownBytes || event.Kind != parse.EventExit && event.Kind != parse.EventStopped {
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
func eventOf(match *message.Match, l *format.Line) parse.Event {
	event := New(match.Entry().Event, l)
	event.Match = match
	// Of two values of one field the first counts, as the wording's come before those of its details.
	for _, value := range slices.Backward(match.Values()) {
		set(&event, value.Field, value.Text)
	}
	if event.Kind == parse.EventExit && !match.Has(message.Code) && !match.Has(message.Signal) {
		event.Code = 1
	}
	focus(&event, l)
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
	seen    map[eventKey]int // with the line on which each was last
	chatter map[uint64]bool  // the wordings of exceptions and notices
	exits   map[[2]int]int   // by pid and code, into Documents.Events
	last    parse.Event
	first   parse.Event // of the line at hand
	// ended is true once a job has ended. The next that starts may print all the same lines again.
	ended      bool
	repeats    int                   // how many events have been kept a second time
	timeouts   int                   // how many have been given their time
	frames     map[string]*frame     // by their text
	tracebacks map[string]*traceback // by speaker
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
	uncaught                   bool
}

// isNew reports whether an event tells something that those before it have not, since the line on which a table started.
func (log *eventLog) isNew(e parse.Event, lastTable int) bool {
	if log.seen == nil {
		log.seen, log.chatter = map[eventKey]int{}, map[uint64]bool{}
	}
	key := eventKey{wording(e.Text, e.Kind == parse.EventDiag || e.Kind == parse.EventDesync || e.IsLastError()), wording(e.Host+" "+e.Group+" "+e.BusID, true),
		int32(e.Rank), int32(e.GroupRank), int32(e.PID), int32(e.Code), e.Sequence, e.Traceback != nil && e.Traceback.Uncaught}
	switch e.Kind {
	case parse.EventPlacement:
		key.wording = 0
	case parse.EventStart, parse.EventRunning, parse.EventFinished, parse.EventNotice:
		// One line of each entry is enough, whichever rank prints it.
		figures := e.Match.Text(message.WorldSize) + " " + e.Match.Text(message.JobID)
		key = eventKey{wording: wording(e.Match.Entry().ID+figures, true)}
	case parse.EventPeerLost:
		key.wording = wording(e.Match.Entry().ID+e.Match.Text(message.StoreAddress), true)
	case parse.EventException:
		// A long-lived server logs these without end.
		if !key.uncaught && !log.chatter[key.wording] && len(log.chatter) >= maxChatter {
			return false
		}
		log.chatter[key.wording] = true
	}
	// A script that runs a program again and again may print no start between the runs.
	const anotherRun, mostRepeats = 100, 1024
	last, known := log.seen[key]
	log.seen[key] = e.Line.Number
	mayRecur := e.Kind == parse.EventNCCLError || e.Kind == parse.EventCUDAError || e.Kind == parse.EventExit
	if known && mayRecur && (e.Line.Number-last > anotherRun || last < lastTable) && log.repeats < mostRepeats {
		log.repeats++
		return true
	}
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

// turnPage forgets what has been seen when a job starts after another has ended.
func (log *eventLog) turnPage(event *parse.Event) {
	if event.Kind == parse.EventStart && log.ended {
		*log = eventLog{}
	}
	log.ended = log.ended || event.EndsLaunch()
}

// addTime gives an event the time that its line starts with. Of a large job's timeouts the first are enough.
func (log *eventLog) addTime(event *parse.Event) {
	const timedTimeouts = 64
	switch event.Kind {
	case parse.EventProgress, parse.EventPlacement, parse.EventRAS, parse.EventDiag:
		return
	case parse.EventTimeout, parse.EventPeerLost:
		if log.timeouts++; log.timeouts > timedTimeouts {
			return
		}
	}
	event.Time = cmp.Or(event.Time, timeIn(event.Line.Text))
}

// addEvent reports whether it has kept the event.
func addEvent(in *format.Input, event parse.Event, source parse.Kind) bool {
	logOf(in).turnPage(&event)
	logOf(in).last = event
	if in.Event == nil {
		in.Event = &logOf(in).first
		*in.Event = event
	}
	if source != "" {
		in.Found(source)
	}
	if source == parse.KindTests {
		nccltests.EndRuns(in)
	}
	if source == parse.KindKernel {
		in.NoteMachine(event.Host, event.Line)
	}
	if in.IsFull() || !logOf(in).isNew(event, nccltests.LastRunStart(in)) {
		return false
	}
	logOf(in).addTime(&event)
	if len(in.Docs.Events) > maxWholeEvents && (event.Kind == parse.EventTimeout || event.Kind == parse.EventProgress) {
		event = abridged(event)
	}
	if !in.Afford(event.Line) {
		return false
	}
	event.IdentifyQuote()
	if event.Kind == parse.EventExit && event.PID != 0 {
		if logOf(in).exits == nil {
			logOf(in).exits = map[[2]int]int{}
		}
		logOf(in).exits[[2]int{event.PID, event.Code}] = len(in.Docs.Events)
	}
	in.Docs.Events = format.AppendDoubling(in.Docs.Events, event)
	return true
}

func ReadInterrupt(in *format.Input, l *format.Line) bool {
	if !strings.HasPrefix(l.Body, "^C") {
		return false
	}
	nccltests.EndRuns(in)
	addEvent(in, New(parse.EventStopped, l), "")
	return true
}

// IsInterrupt reports whether a line starts with what a terminal prints for Ctrl-C.
func IsInterrupt(text []byte) bool { return bytes.HasPrefix(text, []byte("^C")) }

func logOf(in *format.Input) *eventLog { return format.State[eventLog](in) }
