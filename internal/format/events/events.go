// Package events reads what frameworks, launchers and the kernel report.
package events

import (
	"bytes"
	"cmp"
	"hash/fnv"
	"regexp"
	"strconv"
	"strings"
	"unique"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/format/nccltests"
	"github.com/ncclscope/ncclscope/parse"
)

// Reports are what frameworks, launchers and the kernel say of a job.
var Reports = format.LineFormat{Keywords: eventKeywords(), Read: readEvent}

// eventForm is one message of a framework, a launcher or the kernel. The groups
// of its pattern are named after fields of Event; "signal" is a number or a name.
type eventForm struct {
	kind    parse.EventKind
	source  parse.Kind // empty for what any program might print
	keyword string
	pattern *regexp.Regexp // nil if the keyword is enough
}

func event(kind parse.EventKind, source parse.Kind, keyword, pattern string) eventForm {
	form := eventForm{kind: kind, source: source, keyword: keyword}
	if pattern != "" {
		form.pattern = regexp.MustCompile(pattern)
	}
	return form
}

const busPattern = `(?P<bus>[[:xdigit:]]{4,8}:[[:xdigit:]]{2}:[[:xdigit:]]{2})`

// eventForms is tried in order, and the first that matches takes the line.
var eventForms = []eventForm{
	event(parse.EventDiag, parse.KindDiag, "NCCL DIAG ", `(?:(?P<host>[\w.-]+):(?P<pid>\d+) )?NCCL DIAG (?P<text>.*)`),

	event(parse.EventTimeout, parse.KindTorch, "collective operation timeout",
		`WorkNCCL\((?:SeqNum=(?P<sequence>\d+), )?(?:OpType=(?P<operation>\w+))?(?:, NumelIn=(?P<elements>\d+))?`),
	event(parse.EventProgress, parse.KindTorch, "enqueued NCCL work",
		`(?:(?:Timeout|detected by watchdog) at (?:NCCL )?work: (?P<sequence>\d+).*)?ast enqueued NCCL work: (?P<enqueued>-?\d+),.*?last completed NCCL work: (?P<completed>-?\d+)`),
	event(parse.EventProgress, parse.KindTorch, "last enqueued work",
		`(?:work sequence id: (?P<sequence>\d+).*)?last enqueued work: (?P<enqueued>-?\d+),.*?last completed work: (?P<completed>-?\d+)`),
	event(parse.EventMismatch, parse.KindTorch, "mismatch between collectives", `on ranks\.(?: Rank (?P<grouprank>\d+) is running)?`),
	event(parse.EventInitTimeout, parse.KindTorch, "setting up NCCL communicator", `\[(?P<grouprank>\d+)\] is setting up`),
	event(parse.EventDesync, parse.KindTorch, "didn't join collective #", ""),
	event(parse.EventDesync, parse.KindTorch, "are the lagging ranks", ""),
	event(parse.EventDesync, parse.KindTorch, "failed to pass monitoredBarrier", ""),
	event(parse.EventNotice, parse.KindTorch, "allocation failed with OOM", ""),

	event(parse.EventNCCLError, parse.KindTests, "Test NCCL failure", `(?:(?P<host>[\w.-]+): )?Test NCCL failure`),
	event(parse.EventNCCLError, parse.KindTests, "Test CUDA failure", `(?:(?P<host>[\w.-]+): )?Test CUDA failure`),
	event(parse.EventNCCLError, parse.KindTests, "Test HIP failure", `(?:(?P<host>[\w.-]+): )?Test HIP failure`),
	event(parse.EventNCCLError, parse.KindTorch, "NCCL error", `NCCL error(?: in)?:|NCCL error[ (]\d|Failed, NCCL error \S+:\d+ '`),
	event(parse.EventNCCLError, parse.KindTorch, "NCCL Error ", `NCCL Error \d`),
	event(parse.EventNCCLError, parse.KindTorch, "NCCL operation nccl", ` failed: `),
	event(parse.EventNCCLError, parse.KindTorch, "communicator was aborted", `NCCL communicator`),
	event(parse.EventNCCLError, parse.KindTorch, " failed: ", `\bnccl[A-Z]\w+ failed: `),
	event(parse.EventNCCLError, parse.KindTorch, "Error: ", `\bnccl(?:UnhandledCuda|System|Internal|Remote)Error: `),
	event(parse.EventNCCLError, parse.KindTorch, "ncclInvalid", `ncclInvalid(?:Usage|Argument): `),
	event(parse.EventNCCLError, parse.KindTorch, "NcclError: NCCL_ERROR", ""),
	event(parse.EventNCCLError, parse.KindTorch, "NCCL: unhandled ", ""),
	event(parse.EventNCCLError, parse.KindTorch, "atchdog got stuck for", ""),
	event(parse.EventCUDAError, parse.KindTorch, "CUDA error: ", ""),
	event(parse.EventCUDAError, parse.KindTorch, "HIP error: ", ""),
	// As a UserWarning, these two leave the job running on the CPU.
	event(parse.EventCUDAError, parse.KindTorch, "error from cudaGetDeviceCount", `Error: .*Unexpected error from cudaGetDeviceCount`),
	event(parse.EventCUDAError, parse.KindTorch, "your system is too old", `Error: .*NVIDIA driver on your system is too old`),
	event(parse.EventCUDAError, parse.KindTorch, "CUDA out of memory", `Error: CUDA out of memory|CUDA out of memory\. Tried`),
	event(parse.EventCUDAError, parse.KindTorch, "HIP out of memory", `Error: HIP out of memory|HIP out of memory\. Tried`),

	event(parse.EventXid, parse.KindKernel, "NVRM: Xid", `Xid \((?:PCI:)?`+busPattern+`[^)]*\): (?P<code>\d+)(?:, pid=(?P<pid>\d+))?`),
	event(parse.EventKernel, parse.KindKernel, "SXid (PCI:", `SXid \(PCI:`+busPattern+`[^)]*\): (?P<code>\d+)`),
	event(parse.EventKernel, parse.KindKernel, "fallen off the bus", `NVRM: .*?`+busPattern+`|NVRM: |GPU has fallen`),
	event(parse.EventKernel, parse.KindKernel, "Killed process", `ut of memory.*Killed process (?P<pid>\d+)|Killed process (?P<pid>\d+) \(`),
	event(parse.EventKernel, parse.KindKernel, "IO_PAGE_FAULT", `AMD-Vi`),
	event(parse.EventKernel, parse.KindKernel, "DMAR: [DMA", `Request device`),
	event(parse.EventKernel, parse.KindKernel, "segfault at", `\[(?P<pid>\d+)\]: segfault at`),

	event(parse.EventExit, parse.KindLauncher, "failed (exitcode", `exitcode: (?P<code>-?\d+)\) local_rank: \d+ \(pid: (?P<pid>\d+)\)`),
	event(parse.EventExit, parse.KindLauncher, "srun: error: ",
		`srun: error: (?P<host>[\w.-]+): tasks? [\d,-]+: (?:Exited with exit code (?P<code>\d+)|(?P<signal>Killed|Segmentation fault|Aborted|Bus error|Out Of Memory|Terminated|Illegal instruction|Floating point exception))`),
	event(parse.EventExit, parse.KindLauncher, "exited on signal", `rank (?P<rank>\d+) with PID (?P<pid>\d+) on node (?P<host>\S+) exited on signal (?P<signal>\d+)`),
	event(parse.EventExit, parse.KindLauncher, "Caught signal ", `(?:\[(?P<host>[\w.-]+):(?P<pid>\d+)\s*:\d+(?::\d+)?\] )?Caught signal (?P<signal>\d+)`),
	event(parse.EventExit, parse.KindLauncher, "] Signal: ", `\[(?P<host>[\w.-]+):(?P<pid>\d+)\] Signal: .*\((?P<signal>\d+)\)`),
	event(parse.EventExit, parse.KindLauncher, "killed by signal", `(?:(?:process|pid) (?P<pid>\d+)\)? (?:was|is) )?killed by signal:? (?P<signal>\w+(?: fault| error)?)`),
	event(parse.EventExit, parse.KindLauncher, "terminated with signal", `process \d+ terminated with signal (?P<signal>SIG\w+)`),
	event(parse.EventExit, parse.KindLauncher, "exits with return code", `exits with return code = (?P<code>-?\d+)`),
	event(parse.EventExit, parse.KindLauncher, "Fatal Python error", `Fatal Python error: (?P<signal>Bus error|Segmentation fault|Illegal instruction)`),
	event(parse.EventExit, parse.KindLauncher, ": line ", `: line \d+: +(?P<pid>\d+) (?P<signal>Killed|Segmentation fault|Bus error|Aborted|Illegal instruction)`),
	event(parse.EventExit, "", "Killed", `^\s*(?P<signal>Killed)\s*$`),
	event(parse.EventExit, "", "(core dumped)", `^\s*(?P<signal>Segmentation fault|Bus error|Illegal instruction) \(core dumped\)`),
	event(parse.EventKernel, parse.KindLauncher, "kill event", `Detected \d+ oom.kill event`),
	event(parse.EventStopped, parse.KindLauncher, " CANCELLED AT ", `(?:JOB|STEP) \S+ ON \S+ CANCELLED AT (?P<time>[\dT:.-]+)`),
	event(parse.EventStopped, "", "KeyboardInterrupt", `^\s*KeyboardInterrupt\s*$`),

	event(parse.EventException, parse.KindTorch, "clients joined", `Timed out after`),
	event(parse.EventException, "", "Error: ", `^\s*(?:\w+\.)*[A-Z]\w*Error: \S`),
	event(parse.EventException, "", "Exception: ", `^\s*(?:\w+\.)*\w*Exception: \S`),
	event(parse.EventException, "", "AssertionError", `^\s*AssertionError\s*$`),
	event(parse.EventPlacement, "", placementKeyword, `\b[Rr]ank (?P<rank>\d+)(?:(?: of | out of |/)\d+)? (?:is )?(?:running )?on (?:host |node )?(?P<host>[a-z][\w.-]*\d[\w-]*)(?:$|[\s,;.])`),
	event(parse.EventPlacement, "", "from processor ", `from processor (?P<host>[\w.-]+), rank (?P<rank>\d+)`),
}

// Applications print "rank 3" all the time, so this keyword is confirmed by an " on " shortly after it.
const placementKeyword = "ank "

func eventKeywords() []format.Keyword {
	keywords := format.ConfirmedKeywords(func(_, after []byte) bool {
		return len(after) > 0 && after[0]-'0' < 10 && bytes.Contains(after[:min(len(after), 40)], []byte(" on "))
	}, "r"+placementKeyword, "R"+placementKeyword)
	keywords = append(keywords, format.Keywords("Last error:", "Failures:", "Root Cause (", "Process name: [[")...)
	for _, form := range eventForms {
		if form.keyword != placementKeyword {
			keywords = append(keywords, format.Keyword{Text: form.keyword})
		}
	}
	return keywords
}

// signalNumbers holds Linux's signals by the names that launchers print.
var signalNumbers = map[string]int{
	"Illegal instruction": 4, "SIGILL": 4, "Aborted": 6, "SIGABRT": 6, "Bus error": 7, "SIGBUS": 7, "Floating point exception": 8, "SIGFPE": 8,
	"Killed": 9, "SIGKILL": 9, "Out Of Memory": 9, "Segmentation fault": 11, "SIGSEGV": 11, "Terminated": 15, "SIGTERM": 15,
}

var (
	// "[Rank 3]", "[PG 2 Rank 3]", "[PG ID 2 PG GUID 7(mesh_dp) Rank 3]". The ID is local to a rank, and the GUID is not.
	torchGroup = regexp.MustCompile(`\[(?:PG (?:ID \d+ PG GUID )?(\w+)(?:\s?\([^)]*\))? )?Rank (\d+)\]`)
	eventTime  = regexp.MustCompile(`\d{4}-\d\d-\d\d[T _]\d\d:\d\d:\d\d|\b[A-Z][a-z]{2} [A-Z][a-z]{2} +\d+ \d\d:\d\d:\d\d \d{4}|\b[EWF]\d{3,4} \d\d:\d\d:\d\d(?:\.\d+)?`)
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
	taken := false
	for i := range eventForms {
		if event, ok := eventForms[i].read(text, l); ok {
			addEvent(in, event, eventForms[i].source)
			taken = true
			break
		}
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

func (f *eventForm) read(text string, l *format.Line) (parse.Event, bool) {
	holdsKeyword := strings.Contains(text, f.keyword)
	if !holdsKeyword || f.kind == parse.EventException && strings.Contains(text, "ChildFailedError") {
		return parse.Event{}, false
	}
	var match []string
	if f.pattern != nil {
		if match = f.pattern.FindStringSubmatch(text); match == nil {
			return parse.Event{}, false
		}
	}
	event := New(f.kind, l)
	if group := format.SubmatchWith(text, "Rank ", torchGroup); group != nil {
		event.Group, event.GroupRank = group[1], format.WholeNumber(group[2])
	}
	for i, value := range match {
		if value != "" {
			set(&event, f.pattern.SubexpNames()[i], value)
		}
	}
	return event, true
}

func set(e *parse.Event, field, value string) {
	number := format.WholeNumber(value)
	switch field {
	case "text":
		e.Text = format.Shortened(strings.TrimSpace(value))
	case "host":
		e.Host = value
	case "rank":
		e.Rank = number
	case "grouprank":
		e.GroupRank = number
	case "pid":
		e.PID = number
	case "sequence":
		e.Sequence = int64(number)
	case "enqueued":
		e.Enqueued = int64(number)
	case "completed":
		e.Completed = int64(number)
	case "operation":
		e.Operation = value
	case "elements":
		e.Elements = int64(number)
	case "code":
		e.Code = number
	case "signal":
		e.Code = -cmp.Or(signalNumbers[value], number)
	case "bus":
		e.BusID = format.PCIAddress(value)
	case "time":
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
