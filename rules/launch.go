package rules

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/waits"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

// launch is the model's launch as one rule sees it.
type launch struct {
	*topo.Launch
	*survey
	onePerHost []*topo.Process
	warns      []*warn
	// failed: NCCL, CUDA or a framework is known to have given up. troubled: it failed, or was stopped
	// before it had done any work. finished: it is known to have run to its end.
	failed, troubled, finished bool
	// explained is true where a rule that this one sees has found an error in the launch.
	explained bool
	// suspectedOfHang is true where such a rule has warned that it may hang.
	suspectedOfHang bool
	// cause is the first such error, and suspected is true where such a rule has warned of a cause that it cannot prove.
	cause     *Finding
	suspected bool
	graph     *waits.Graph
}

// warn is a WARN, or a framework's quotation of one or of a CUDA error.
type warn struct {
	symptom message.Symptom // the entry's, corrected by its context
	match   *message.Match
	text    string
	site    string
	trace   []string
	line    parse.Line
	who     topo.Worker
	quoted  bool // by a framework
	late    bool // its process had already met a fault of its own
}

// readLaunches reads the WARNs of each launch. Inputs that describe only machines get one launch that is empty.
func (s *survey) readLaunches() {
	launches := s.job.Launches
	if len(launches) == 0 {
		launches = []*topo.Launch{{Env: s.job.Env, Outcome: topo.OutcomeUnknown}}
	}
	for _, model := range launches {
		l := &launch{Launch: model, survey: s, onePerHost: topo.OnePerHost(model.Processes), graph: waits.Follow(model)}
		for _, process := range l.Processes {
			l.addWarnings(process)
		}
		slices.SortStableFunc(l.warns, func(x, y *warn) int { return compareLines(x.line, y.line) })
		l.addQuotedWarnings()
		l.settle()
		s.launches = append(s.launches, l)
	}
}

func compareLines(a, b parse.Line) int {
	return cmp.Or(strings.Compare(a.Path, b.Path), cmp.Compare(a.Number, b.Number))
}

// precedes reports whether a is known to have been printed before b.
func precedes(a, b parse.Line) bool { return a.Seen() && a.Path == b.Path && a.Number < b.Number }

func warnOf(process *topo.Process, m topo.Message) *warn {
	return &warn{symptom: m.Match.Entry().Symptom, match: m.Match, text: m.Text, site: m.Site, trace: m.Trace, line: m.Line(), who: process.Worker(m.Device)}
}

func (l *launch) addWarnings(process *topo.Process) {
	var own []*warn
	for i := range process.Messages {
		if m := &process.Messages[i]; m.Warn {
			own = append(own, warnOf(process, *m))
		}
	}
	if len(own) == 0 {
		return
	}
	faulted := map[int]bool{} // by device: one process may drive several GPUs
	for i, c := range own {
		var previous, next *warn
		if i > 0 {
			previous = own[i-1]
		}
		if i+1 < len(own) {
			next = own[i+1]
		}
		c.symptom, c.late = inContext(c, previous, next), faulted[c.who.Device]
		faulted[c.who.Device] = c.late || c.weight() == ownFault
	}
	l.warns = append(l.warns, own...)
}

// addQuotedWarnings adds the errors that frameworks quote. Without NCCL_DEBUG there are no others.
func (l *launch) addQuotedWarnings() {
	l.rankFromTables()
	warned := map[message.Symptom]bool{}
	for _, c := range l.warns {
		warned[c.symptom], warned[c.match.Entry().Symptom] = true, true
	}
	for _, r := range slices.Concat(l.Events[parse.EventNCCLError], l.Events[parse.EventCUDAError], l.Events[parse.EventException]) {
		c := &warn{symptom: r.Quotes.Entry().Symptom, match: r.Quotes, text: r.Text, line: r.Line, who: r.Who, quoted: true}
		relevant := c.symptom != message.NoSymptom || r.Operation == lastError
		if r.Kind == parse.EventException {
			// An application's own sockets and files are not NCCL's, but its CUDA is.
			relevant = slices.Contains([]message.Symptom{message.SaysDriverTooOld, message.SaysNoFabricManager, message.SaysGPUFault}, c.symptom)
		}
		if relevant && !warned[c.symptom] {
			l.warns = append(l.warns, c)
		}
	}
}

// rankFromTables numbers the processes that fail before NCCL prints their rank, which nccl-tests has listed.
func (l *launch) rankFromTables() {
	unranked := filter(l.warns, func(c *warn) bool { return c.who.Rank < 0 })
	if len(unranked) == 0 {
		return
	}
	listed := map[topo.Worker]int{}
	for _, table := range l.Tables {
		for _, device := range table.Devices {
			listed[topo.Worker{Host: device.Host, PID: device.PID, Device: device.Device}] = device.Rank
		}
	}
	for _, c := range unranked {
		if rank, ok := listed[topo.Worker{Host: c.who.Host, PID: c.who.PID, Device: c.who.Device}]; ok {
			c.who.Rank = rank
		}
	}
}

// lastError marks the event that holds the WARN which PyTorch quotes.
const lastError = "last-error"

// warnsOf returns the complaints with one of these symptoms, but for those that follow from an earlier one.
func (l *launch) warnsOf(symptoms ...message.Symptom) []*warn {
	return filter(l.warns, func(c *warn) bool { return !c.late && slices.Contains(symptoms, c.symptom) })
}

func (l *launch) hasClues() bool {
	return slices.ContainsFunc(l.warns, func(c *warn) bool { return c.weight() == clue })
}

func (l *launch) hasWarn(symptoms ...message.Symptom) bool { return len(l.warnsOf(symptoms...)) > 0 }

// settle works out how the attempt ended.
func (l *launch) settle() {
	reported := l.HasEvent(parse.EventNCCLError, parse.EventTimeout, parse.EventInitTimeout, parse.EventMismatch, parse.EventDesync) ||
		slices.ContainsFunc(l.Causes, func(c topo.Cause) bool { return c.Kind == parse.EventCUDAError })
	l.finished = l.Outcome == topo.Finished || len(l.Tables) > 0 && l.RanToEnd()
	gaveUp := slices.ContainsFunc(l.warns, func(c *warn) bool { return c.fatal() && (c.symptom == message.NoSymptom || !l.survived(c)) })
	l.failed = l.Outcome != topo.Finished && l.Outcome != topo.Stopped && (reported || gaveUp)
	l.troubled = l.failed || l.HasEvent(parse.EventStopped) && (l.StuckInInit() || l.EmptyTable() != nil)
}

// fatal reports whether the WARN is one that NCCL does not recover from, or its error is seen on its way to the caller.
func (c *warn) fatal() bool {
	switch c.weight() {
	case ownFault, clue:
		return c.symptom != message.SaysPortDown
	case tolerated:
		return false
	default:
		returned := message.WayToCaller.In(c.trace...)
		return returned && !c.is(message.ClosedAtTeardown) && !completedAfter(c.who.Process, c.line)
	}
}

// mayHang reports whether the attempt is troubled, or its log ends before it has done any work. So does a log that was cut.
func (l *launch) mayHang() bool { return l.troubled || l.StuckInInit() || l.EmptyTable() != nil }

// firstMessage returns the first line of a process that is one of these messages.
func firstMessage(process *topo.Process, entries ...*message.Entry) parse.Line {
	for _, m := range process.Messages {
		if m.Match.Is(entries...) {
			return m.Line()
		}
	}
	return parse.Line{}
}

// firstMessage returns the first line of any process that is one of these messages.
func (l *launch) firstMessage(entries ...*message.Entry) parse.Line {
	for _, process := range l.Processes {
		if line := firstMessage(process, entries...); line.Seen() {
			return line
		}
	}
	return parse.Line{}
}

// firstMatch returns the fields of the first such message of any process, or nil.
func (l *launch) firstMatch(entry *message.Entry) *message.Match {
	for _, process := range l.Processes {
		for _, m := range process.Messages {
			if m.Match.Is(entry) {
				return m.Match
			}
		}
	}
	return nil
}
