package parse

import (
	"bytes"
	"cmp"
	"hash/fnv"
	"regexp"
	"strconv"
	"strings"
	"unique"
)

// eventForm is one message of a framework, a launcher or the kernel. The groups
// of its pattern are named after fields of Event; "signal" is a number or a name.
type eventForm struct {
	kind    EventKind
	source  Kind // empty for what any program might print
	keyword string
	pattern *regexp.Regexp // nil if the keyword is enough
}

func event(kind EventKind, source Kind, keyword, pattern string) eventForm {
	form := eventForm{kind: kind, source: source, keyword: keyword}
	if pattern != "" {
		form.pattern = regexp.MustCompile(pattern)
	}
	return form
}

const busPattern = `(?P<bus>[[:xdigit:]]{4,8}:[[:xdigit:]]{2}:[[:xdigit:]]{2})`

// eventForms is tried in order, and the first that matches takes the line.
var eventForms = []eventForm{
	event(EventDiag, KindDiag, "NCCL DIAG ", `(?:(?P<host>[\w.-]+):(?P<pid>\d+) )?NCCL DIAG (?P<text>.*)`),

	event(EventTimeout, KindTorch, "collective operation timeout",
		`WorkNCCL\((?:SeqNum=(?P<sequence>\d+), )?(?:OpType=(?P<operation>\w+))?(?:, NumelIn=(?P<elements>\d+))?`),
	event(EventProgress, KindTorch, "enqueued NCCL work",
		`(?:(?:Timeout|detected by watchdog) at (?:NCCL )?work: (?P<sequence>\d+).*)?ast enqueued NCCL work: (?P<enqueued>-?\d+),.*?last completed NCCL work: (?P<completed>-?\d+)`),
	event(EventProgress, KindTorch, "last enqueued work",
		`(?:work sequence id: (?P<sequence>\d+).*)?last enqueued work: (?P<enqueued>-?\d+),.*?last completed work: (?P<completed>-?\d+)`),
	event(EventMismatch, KindTorch, "mismatch between collectives", `on ranks\.(?: Rank (?P<grouprank>\d+) is running)?`),
	event(EventInitTimeout, KindTorch, "setting up NCCL communicator", `\[(?P<grouprank>\d+)\] is setting up`),
	event(EventDesync, KindTorch, "didn't join collective #", ""),
	event(EventDesync, KindTorch, "are the lagging ranks", ""),
	event(EventDesync, KindTorch, "failed to pass monitoredBarrier", ""),
	event(EventNotice, KindTorch, "allocation failed with OOM", ""),

	event(EventNCCLError, KindTests, "Test NCCL failure", `(?:(?P<host>[\w.-]+): )?Test NCCL failure`),
	event(EventNCCLError, KindTests, "Test CUDA failure", `(?:(?P<host>[\w.-]+): )?Test CUDA failure`),
	event(EventNCCLError, KindTests, "Test HIP failure", `(?:(?P<host>[\w.-]+): )?Test HIP failure`),
	event(EventNCCLError, KindTorch, "NCCL error", `NCCL error(?: in)?:|NCCL error[ (]\d|Failed, NCCL error \S+:\d+ '`),
	event(EventNCCLError, KindTorch, "NCCL Error ", `NCCL Error \d`),
	event(EventNCCLError, KindTorch, "NCCL operation nccl", ` failed: `),
	event(EventNCCLError, KindTorch, "communicator was aborted", `NCCL communicator`),
	event(EventNCCLError, KindTorch, " failed: ", `\bnccl[A-Z]\w+ failed: `),
	event(EventNCCLError, KindTorch, "Error: ", `\bnccl(?:UnhandledCuda|System|Internal|Remote)Error: `),
	event(EventNCCLError, KindTorch, "ncclInvalid", `ncclInvalid(?:Usage|Argument): `),
	event(EventNCCLError, KindTorch, "NcclError: NCCL_ERROR", ""),
	event(EventNCCLError, KindTorch, "NCCL: unhandled ", ""),
	event(EventNCCLError, KindTorch, "atchdog got stuck for", ""),
	event(EventCUDAError, KindTorch, "CUDA error: ", ""),
	event(EventCUDAError, KindTorch, "HIP error: ", ""),
	// As a UserWarning, these two leave the job running on the CPU.
	event(EventCUDAError, KindTorch, "error from cudaGetDeviceCount", `Error: .*Unexpected error from cudaGetDeviceCount`),
	event(EventCUDAError, KindTorch, "your system is too old", `Error: .*NVIDIA driver on your system is too old`),
	event(EventCUDAError, KindTorch, "CUDA out of memory", `Error: CUDA out of memory|CUDA out of memory\. Tried`),
	event(EventCUDAError, KindTorch, "HIP out of memory", `Error: HIP out of memory|HIP out of memory\. Tried`),

	event(EventXid, KindKernel, "NVRM: Xid", `Xid \((?:PCI:)?`+busPattern+`[^)]*\): (?P<code>\d+)(?:, pid=(?P<pid>\d+))?`),
	event(EventKernel, KindKernel, "SXid (PCI:", `SXid \(PCI:`+busPattern+`[^)]*\): (?P<code>\d+)`),
	event(EventKernel, KindKernel, "fallen off the bus", `NVRM: .*?`+busPattern+`|NVRM: |GPU has fallen`),
	event(EventKernel, KindKernel, "Killed process", `ut of memory.*Killed process (?P<pid>\d+)|Killed process (?P<pid>\d+) \(`),
	event(EventKernel, KindKernel, "IO_PAGE_FAULT", `AMD-Vi`),
	event(EventKernel, KindKernel, "DMAR: [DMA", `Request device`),
	event(EventKernel, KindKernel, "segfault at", `\[(?P<pid>\d+)\]: segfault at`),

	event(EventExit, KindLauncher, "failed (exitcode", `exitcode: (?P<code>-?\d+)\) local_rank: \d+ \(pid: (?P<pid>\d+)\)`),
	event(EventExit, KindLauncher, "srun: error: ",
		`srun: error: (?P<host>[\w.-]+): tasks? [\d,-]+: (?:Exited with exit code (?P<code>\d+)|(?P<signal>Killed|Segmentation fault|Aborted|Bus error|Out Of Memory|Terminated|Illegal instruction|Floating point exception))`),
	event(EventExit, KindLauncher, "exited on signal", `rank (?P<rank>\d+) with PID (?P<pid>\d+) on node (?P<host>\S+) exited on signal (?P<signal>\d+)`),
	event(EventExit, KindLauncher, "Caught signal ", `(?:\[(?P<host>[\w.-]+):(?P<pid>\d+)\s*:\d+(?::\d+)?\] )?Caught signal (?P<signal>\d+)`),
	event(EventExit, KindLauncher, "] Signal: ", `\[(?P<host>[\w.-]+):(?P<pid>\d+)\] Signal: .*\((?P<signal>\d+)\)`),
	event(EventExit, KindLauncher, "killed by signal", `(?:(?:process|pid) (?P<pid>\d+)\)? (?:was|is) )?killed by signal:? (?P<signal>\w+(?: fault| error)?)`),
	event(EventExit, KindLauncher, "terminated with signal", `process \d+ terminated with signal (?P<signal>SIG\w+)`),
	event(EventExit, KindLauncher, "exits with return code", `exits with return code = (?P<code>-?\d+)`),
	event(EventExit, KindLauncher, "Fatal Python error", `Fatal Python error: (?P<signal>Bus error|Segmentation fault|Illegal instruction)`),
	event(EventExit, KindLauncher, ": line ", `: line \d+: +(?P<pid>\d+) (?P<signal>Killed|Segmentation fault|Bus error|Aborted|Illegal instruction)`),
	event(EventExit, "", "Killed", `^\s*(?P<signal>Killed)\s*$`),
	event(EventExit, "", "(core dumped)", `^\s*(?P<signal>Segmentation fault|Bus error|Illegal instruction) \(core dumped\)`),
	event(EventKernel, KindLauncher, "kill event", `Detected \d+ oom.kill event`),
	event(EventStopped, KindLauncher, " CANCELLED AT ", `(?:JOB|STEP) \S+ ON \S+ CANCELLED AT (?P<time>[\dT:.-]+)`),
	event(EventStopped, "", "KeyboardInterrupt", `^\s*KeyboardInterrupt\s*$`),

	event(EventException, KindTorch, "clients joined", `Timed out after`),
	event(EventException, "", "Error: ", `^\s*(?:\w+\.)*[A-Z]\w*Error: \S`),
	event(EventException, "", "Exception: ", `^\s*(?:\w+\.)*\w*Exception: \S`),
	event(EventException, "", "AssertionError", `^\s*AssertionError\s*$`),
	event(EventPlacement, "", placementKeyword, `\b[Rr]ank (?P<rank>\d+)(?:(?: of | out of |/)\d+)? (?:is )?(?:running )?on (?:host |node )?(?P<host>[a-z][\w.-]*\d[\w-]*)(?:$|[\s,;.])`),
	event(EventPlacement, "", "from processor ", `from processor (?P<host>[\w.-]+), rank (?P<rank>\d+)`),
}

// Applications print "rank 3" all the time, so this keyword is confirmed by an " on " shortly after it.
const placementKeyword = "ank "

func eventKeywords() []keyword {
	keywords := confirmedKeywords(func(_, after []byte) bool {
		return len(after) > 0 && after[0]-'0' < 10 && bytes.Contains(after[:min(len(after), 40)], []byte(" on "))
	}, "r"+placementKeyword, "R"+placementKeyword)
	keywords = append(keywords, keywordsOf("Last error:", "Failures:", "Root Cause (", "Process name: [[")...)
	for _, form := range eventForms {
		if form.keyword != placementKeyword {
			keywords = append(keywords, keyword{text: form.keyword})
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
	lastErrorQuote = "last-error"
	maxEventBytes  = 8 << 10
	maxChatter     = 256
	maxWholeEvents = 8192
)

func newEvent(kind EventKind, l *docLine) Event {
	return Event{Kind: kind, Text: shortened(strings.TrimSpace(l.body)), Host: l.from.host, Rank: l.from.rank, GroupRank: -1, PID: l.from.pid,
		Sequence: absentCount, Enqueued: absentCount, Completed: absentCount, Time: timeOf(kind, l.Text), Line: l.Line}
}

// timeOf finds the time stamp of an event whose order among hosts matters.
func timeOf(kind EventKind, text string) string {
	const reach = 96
	if kind != EventExit && kind != EventXid && kind != EventKernel {
		return ""
	}
	return eventTime.FindString(text[:min(len(text), reach)])
}

func (d *documentReader) readEvent(l *docLine) bool {
	text := l.body[:min(len(l.body), maxEventBytes)]
	taken := false
	for i := range eventForms {
		if event, ok := eventForms[i].read(text, l); ok {
			d.addEvent(event, eventForms[i].source)
			taken = true
			break
		}
	}
	if taken && d.events.last.Kind == EventNCCLError {
		if match := submatchWith(text, "'", quotedWarning); match != nil {
			d.addLastError(d.events.last, match[1]+match[2], l)
		}
	}
	return d.openEventBlock(text, l, taken) || taken
}

// openEventBlock starts a report of several lines.
func (d *documentReader) openEventBlock(text string, l *docLine, reported bool) bool {
	trimmed := strings.TrimSpace(text)
	before, quote, quotes := strings.Cut(text, "Last error:")
	switch match := submatchWith(text, "Process name", mpiProcess); {
	case quotes && (reported || strings.HasPrefix(trimmed, "Last error:")):
		// Launchers that escape line ends keep the warning on the same line.
		if quote, _, _ = strings.Cut(strings.TrimPrefix(strings.TrimSpace(quote), `\n`), `\n`); quote != "" {
			d.addLastError(newEvent(EventNCCLError, l), quote, l)
		} else {
			d.open(l, lastErrorBlock{}, 0)
		}
	case quotes && d.events.last.Kind == EventNCCLError && strings.HasSuffix(before, "] ") && strings.TrimSpace(quote) == "":
		// A logger that prefixes each line of a traceback ends the prefix with its own place, as in "[core.py:718] ".
		d.open(l, lastErrorBlock{tag: before[max(strings.LastIndex(before, "["), 0):]}, 0)
	case strings.HasSuffix(trimmed, "Failures:"), strings.Contains(trimmed, "Root Cause (first observed failure)"):
		d.open(l, &exitBlock{rank: -1}, 8)
	case match != nil:
		d.open(l, &exitBlock{rank: wholeNumber(match[1])}, 0)
	default:
		return false
	}
	return true
}

func (f *eventForm) read(text string, l *docLine) (Event, bool) {
	holdsKeyword := strings.Contains(text, f.keyword)
	if !holdsKeyword || f.kind == EventException && strings.Contains(text, "ChildFailedError") {
		return Event{}, false
	}
	var match []string
	if f.pattern != nil {
		if match = f.pattern.FindStringSubmatch(text); match == nil {
			return Event{}, false
		}
	}
	event := newEvent(f.kind, l)
	if group := submatchWith(text, "Rank ", torchGroup); group != nil {
		event.Group, event.GroupRank = group[1], wholeNumber(group[2])
	}
	for i, value := range match {
		if value != "" {
			event.set(f.pattern.SubexpNames()[i], value)
		}
	}
	return event, true
}

func (e *Event) set(field, value string) {
	number := wholeNumber(value)
	switch field {
	case "text":
		e.Text = shortened(strings.TrimSpace(value))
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
		e.BusID = pciAddress(value)
	case "time":
		e.Time = value
	}
}

// eventLog keeps the first event of each wording from each process.
type eventLog struct {
	seen    map[eventKey]bool
	chatter map[uint64]bool // the wordings of exceptions and notices
	exits   map[[2]int]int  // by pid and code, into Documents.Events
	last    Event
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
func (log *eventLog) isNew(e Event) bool {
	if log.seen == nil {
		log.seen, log.chatter = map[eventKey]bool{}, map[uint64]bool{}
	}
	key := eventKey{wording(e.Text, e.Kind == EventDiag || e.Kind == EventDesync || e.Operation == lastErrorQuote), wording(e.Host+" "+e.Group+" "+e.BusID, true),
		int32(e.Rank), int32(e.GroupRank), int32(e.PID), int32(e.Code), e.Sequence}
	switch e.Kind {
	case EventPlacement:
		key.wording = 0
	case EventException, EventNotice:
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
func abridged(e Event) Event {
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

func (d *documentReader) addEvent(event Event, source Kind) {
	d.events.last = event
	if source != "" {
		d.found(source)
	}
	if source == KindTests {
		d.endRuns()
	}
	if source == KindKernel {
		d.noteMachine(event.Host, event.Line)
	}
	if d.kept > maxKeptBytes || !d.events.isNew(event) {
		return
	}
	if len(d.docs.Events) > maxWholeEvents && (event.Kind == EventTimeout || event.Kind == EventProgress) {
		event = abridged(event)
	}
	if !d.afford(event.Line) {
		return
	}
	if event.Kind == EventExit && event.PID != 0 {
		if d.events.exits == nil {
			d.events.exits = map[[2]int]int{}
		}
		d.events.exits[[2]int{event.PID, event.Code}] = len(d.docs.Events)
	}
	d.docs.Events = appendDoubling(d.docs.Events, event)
}

func (d *documentReader) addLastError(report Event, warning string, l *docLine) {
	report.Kind, report.Operation, report.Text, report.Line = EventNCCLError, lastErrorQuote, shortened(strings.TrimSpace(warning)), l.Line
	d.addEvent(report, KindTorch)
}

func (d *documentReader) readInterrupt(l *docLine) bool {
	if !strings.HasPrefix(l.body, "^C") {
		return false
	}
	d.endRuns()
	d.addEvent(newEvent(EventStopped, l), "")
	return true
}

// lastErrorBlock is the line after PyTorch's "Last error:".
type lastErrorBlock struct {
	tag string // how a logger's prefix ends, if the lines have one
}

// afterEmptyError is what follows where NCCL had no warning to give.
var afterEmptyError = regexp.MustCompile(`^\s*(?:Exception raised|Traceback|File "|frame #|terminate called|During handling|\[?[EWI]\d{3,4} |\[[EW] |(?:ERROR|WARNING|INFO)\b|[\w.]*Error:|[=-]{8}|` + "```)")

func (b lastErrorBlock) take(d *documentReader, l *docLine) bool {
	d.endBlock(l.from.speaker)
	_, warning, tagged := strings.Cut(l.body, b.tag)
	if !tagged || strings.TrimSpace(warning) == "" || afterEmptyError.MatchString(warning) {
		return false
	}
	d.addLastError(newEvent(EventNCCLError, l), warning, l)
	return true
}

func (lastErrorBlock) finish(*documentReader) {}

// exitBlock is the summary of failed processes that torchrun or mpirun prints.
type exitBlock struct {
	time, host string
	rank       int
}

var exitField = regexp.MustCompile(`(?:^|\s)(time|host|rank|exitcode|Exit code)\s*:\s+(\S+)(?:.*\(pid: (\d+)\))?`)

func (b *exitBlock) take(d *documentReader, l *docLine) bool {
	match := exitField.FindStringSubmatch(l.body)
	if match == nil {
		return false
	}
	switch match[1] {
	case "time":
		b.time = match[2]
	case "host":
		b.host = match[2]
	case "rank":
		b.rank = wholeNumber(match[2])
	default:
		event := newEvent(EventExit, l)
		event.Time, event.Host, event.Rank = b.time, cmp.Or(b.host, event.Host), b.rank
		event.Code, event.PID = wholeNumber(match[2]), wholeNumber(match[3])
		*b = exitBlock{rank: -1}
		// torchrun has usually reported this exit already, without host and rank.
		if i, ok := d.events.exits[[2]int{event.PID, event.Code}]; ok && d.docs.Events[i].Rank < 0 {
			earlier := &d.docs.Events[i]
			earlier.Time, earlier.Host, earlier.Rank = event.Time, event.Host, event.Rank
		} else {
			d.addEvent(event, KindLauncher)
		}
	}
	return true
}

func (*exitBlock) finish(*documentReader) {}
