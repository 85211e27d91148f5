package events

import (
	"regexp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// The lines that hold a Python traceback together.
const (
	tracebackStarts = "Traceback (most recent call last)"
	frameStarts     = `  File "`
	handlingFailed  = "During handling of the above exception"
	raisedFrom      = "The above exception was the direct cause"
	ignoredIn       = "Exception ignored"
	loggingFailed   = "--- Logging error ---"
)

var tracebackKeywords = []string{tracebackStarts, frameStarts, handlingFailed, raisedFrom, ignoredIn, loggingFailed}

// lastLine fits an exception of any class, with or without a message.
var lastLine = regexp.MustCompile(`^(?:[\w<>]+\.)*_?[A-Z]\w*[a-z]\w*(?::$|: |$)`)

// traceback is what one speaker has printed of a traceback so far. Ranks without a prefix are one speaker, and print
// into each other, so it cannot count on seeing the lines of one traceback together.
type traceback struct {
	parsed.Traceback
	// margin is what stands before each line: a logger's prefix, of which only the end is the same on all of them.
	margin string
	// A prefix that ends with a time is known by its length, and by what it is without its digits.
	marginBytes   int
	marginWording uint64
	indent        int      // of the frames, after the margin
	frames        []*frame // those seen, so that a rank which lags behind does not replace an inner one with an outer
	// unfinished counts the tracebacks that have begun and not ended.
	unfinished int
	ended      string // the class of one that has ended while others have not
	afterFrame bool   // the line before was a frame or its source

	lastLine int // the number of the last line that was part of it

	// These carry over to the next traceback.
	previous             int  // the line of the last exception
	chainedAt, ignoredAt int  // the lines that announce a traceback of that sort
	fatal                bool // a framework has announced that it ends the process
}

// How many lines of other output may stand between two lines of a traceback, and between it and its announcement.
const (
	nearLines  = 400
	closeLines = 32
)

// awaitingLastLine returns the traceback that a line may end, or nil.
func (log *eventLog) awaitingLastLine(l *format.Line) *traceback {
	if t := log.tracebacks[l.From.Speaker]; t != nil && t.frames != nil && l.Number-t.lastLine <= nearLines {
		return t
	}
	return nil
}

// tracebackOf returns the state of a line's speaker.
func tracebackOf(in *format.Input, l *format.Line) *traceback {
	log := logOf(in)
	if log.tracebacks == nil {
		log.tracebacks = map[string]*traceback{}
	}
	if log.tracebacks[l.From.Speaker] == nil {
		if !in.Spend(format.RecordOverhead, l.Line) {
			return &traceback{}
		}
		log.tracebacks[l.From.Speaker] = &traceback{}
	}
	return log.tracebacks[l.From.Speaker]
}

// readTraceback takes the lines of a traceback before its last, and listens for that one.
func readTraceback(in *format.Input, l *format.Line) bool {
	if !readTracebackLine(in, l) {
		return false
	}
	// Other output may stand between the lines. After that much of it, the next frame starts the listening again.
	const patience = 16
	in.Open(l, tracebackOf(in, l), patience)
	return true
}

func readTracebackLine(in *format.Input, l *format.Line) bool {
	text := l.Body
	if before, frame, found := strings.Cut(text, frameStarts); found {
		return tracebackOf(in, l).addFrame(in, l, before, frame)
	}
	switch text = strings.TrimSpace(text); {
	case strings.HasSuffix(text, tracebackStarts+":"):
		t := tracebackOf(in, l)
		t.fatal = t.fatal || message.IdentifyEvent(text).Is(message.FatalHandler)
		t.begin(l)
	case strings.Contains(text, handlingFailed), strings.Contains(text, raisedFrom):
		tracebackOf(in, l).chainedAt = l.Number
	case strings.Contains(text, ignoredIn), strings.Contains(text, loggingFailed):
		tracebackOf(in, l).ignoredAt = l.Number
	default:
		return false
	}
	return true
}

// printedByExceptHook reports whether a line has the prefix that PyTorch gives only to an exception that ends a rank.
func printedByExceptHook(l *format.Line) bool { return strings.Contains(l.From.Speaker, "[rank") }

func (t *traceback) begin(l *format.Line) {
	announced := func(line int) bool { return line > 0 && l.Number-line <= closeLines }
	if l.Number-t.lastLine > nearLines {
		t.unfinished = 0
	}
	if t.unfinished == 0 || announced(t.chainedAt) {
		t.Traceback, t.frames, t.ended = parsed.Traceback{Ignored: announced(t.ignoredAt)}, nil, ""
	}
	if announced(t.chainedAt) {
		t.While = t.previous
	}
	t.unfinished++
	t.lastLine, t.chainedAt, t.ignoredAt = l.Number, 0, 0
}

func (t *traceback) addFrame(in *format.Input, l *format.Line, before, text string) bool {
	const maxFrames = 256
	f := logOf(in).frameOf(text)
	if f == nil {
		return false
	}
	margin := strings.TrimRight(before, " ")
	t.margin, t.indent = margin[strings.LastIndexByte(margin, ' ')+1:], len(before)-len(margin)
	t.marginBytes, t.marginWording = len(margin), wording(margin, false)
	t.afterFrame, t.lastLine = true, l.Number
	if slices.Contains(t.frames, f) {
		return true
	}
	if t.frames == nil {
		t.Uncaught, t.Inline = f.startsStack, f.file == "<string>" || f.file == "<stdin>"
	}
	if len(t.frames) < maxFrames {
		t.frames = append(t.frames, f)
	}
	if f.shows != "" {
		in.Found(f.shows)
		t.OfJob = true
	}
	t.InRendezvous = t.InRendezvous || f.inRendezvous
	if f.isUsers {
		t.File, t.Line, t.Function = f.file, f.line, f.function
	}
	return true
}

// Take reads the lines after a frame: its source, and the exception.
func (t *traceback) Take(in *format.Input, l *format.Line) bool {
	if strings.Contains(l.Body, frameStarts) {
		return readTracebackLine(in, l)
	}
	text, inMargin := t.withoutMargin(l.Body)
	trimmed := strings.TrimLeft(text, " ")
	switch depth := len(text) - len(trimmed); {
	case t.frames == nil || !inMargin:
		return false
	case depth > t.indent+1 && trimmed != "" && !strings.ContainsAny(trimmed[:1], format.DecimalDigits):
		in.CopyAs("") // source code, which may quote any message, or a password
		return l.Number-t.lastLine <= closeLines
	case endsTraceback(trimmed),
		t.afterFrame && depth == t.indent && t.unfinished == 1 && lastLine.MatchString(trimmed):
		last := *l
		last.Body = trimmed
		defer in.CopyAfter(strings.TrimSuffix(l.Body, trimmed))
		return readMessage(in, &last, t)
	}
	t.afterFrame = false
	return false
}

// Finish does nothing: a traceback without its last line tells too little.
func (*traceback) Finish(*format.Input) {}

func (t *traceback) withoutMargin(text string) (string, bool) {
	if t.margin == "" {
		return text, true
	}
	if _, rest, found := strings.Cut(text, t.margin); found {
		return rest, true
	}
	if len(text) > t.marginBytes && wording(text[:t.marginBytes], false) == t.marginWording {
		return text[t.marginBytes:], true
	}
	return "", false
}

// endsTraceback reports whether a line is an exception whose class has a usual name.
func endsTraceback(text string) bool {
	class, _, _ := strings.Cut(text, ":")
	class, _, _ = strings.Cut(class, "(")
	usual := strings.HasSuffix(class, "Error") || strings.HasSuffix(class, "Exception") ||
		strings.HasSuffix(class, "Interrupt")
	return usual && !strings.Contains(class, " ")
}

// end gives an exception what its traceback has shown.
func (t *traceback) end(in *format.Input, l *format.Line, event *parsed.Event) {
	shown := t.Traceback
	shown.Uncaught = !t.Ignored && (shown.Uncaught || t.fatal || printedByExceptHook(l))
	shown.OfJob = shown.OfJob || t.fatal || printedByExceptHook(l)
	if t.mixedWith(event) {
		shown.File, shown.Line, shown.Function = "", 0, ""
	}
	if printedByExceptHook(l) {
		in.Found(parse.KindTorch)
		if event.Match.Is(message.CommandFailed) {
			event.Kind, event.Match, event.Code = parsed.EventException, nil, 0 // the rank's own helper, and no rank
		}
	}
	event.Traceback = &shown
	t.fatal = shown.Uncaught && (t.fatal && t.unfinished > 1 || event.Match.Is(message.ExceptionWrapper))
	t.previous, t.afterFrame = event.Line.Number, false
	if t.unfinished = max(t.unfinished-1, 0); t.unfinished == 0 {
		t.Traceback, t.frames, t.ended = parsed.Traceback{}, nil, ""
	} else {
		t.ended = event.ExceptionClass()
	}
}

// mixedWith reports whether the frames so far may be those of another exception, printed at the same time.
func (t *traceback) mixedWith(event *parsed.Event) bool {
	return t.ended != "" && t.ended != event.ExceptionClass()
}
