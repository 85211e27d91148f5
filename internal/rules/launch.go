package rules

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/waits"
	"github.com/ncclscope/ncclscope/parse"
)

// launch is the model's launch as one rule sees it.
type launch struct {
	*model.Launch
	*survey
	onePerHost []*model.Process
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

// warn is a WARN of the model, with what the rules take it for.
type warn struct {
	model.Warn
	symptom message.Symptom // the entry's, corrected by its context
	late    bool            // its process had already met a fault of its own
}

// readLaunches reads the WARNs of each launch. Inputs that describe only machines get one launch that is empty.
func (s *survey) readLaunches() {
	launches := s.job.Launches
	if len(launches) == 0 {
		launches = []*model.Launch{{Env: s.job.Env, Outcome: model.OutcomeUnknown}}
	}
	for _, modelled := range launches {
		l := &launch{Launch: modelled, survey: s, onePerHost: model.OnePerHost(modelled.Processes), graph: waits.Follow(modelled)}
		l.warns = weighWarns(modelled.Warns)
		l.settle()
		s.launches = append(s.launches, l)
	}
}

func compareLines(a, b parse.Line) int {
	return cmp.Or(strings.Compare(a.Path, b.Path), cmp.Compare(a.Number, b.Number))
}

// precedes reports whether a is known to have been printed before b.
func precedes(a, b parse.Line) bool { return a.Seen() && a.Path == b.Path && a.Number < b.Number }

func warnOf(w model.Warn) *warn { return &warn{Warn: w, symptom: w.Match.Entry().Symptom} }

// weighWarns returns NCCL's own WARNs in the order of the inputs, and then the quoted ones that add something.
func weighWarns(all []model.Warn) []*warn {
	var own, quoted []*warn
	for _, w := range all {
		if w.Quoted {
			quoted = append(quoted, warnOf(w))
		} else {
			own = append(own, warnOf(w))
		}
	}
	warned := map[message.Symptom]bool{}
	for _, ofProcess := range groupBy(own, func(c *warn) *model.Process { return c.Who.Process }) {
		weighInContext(ofProcess)
		for _, c := range ofProcess {
			warned[c.symptom], warned[c.Match.Entry().Symptom] = true, true
		}
	}
	slices.SortStableFunc(own, func(x, y *warn) int { return compareLines(x.Line, y.Line) })
	return append(own, filter(quoted, func(c *warn) bool { return !warned[c.symptom] })...)
}

// weighInContext reads each WARN of one process beside its neighbours.
func weighInContext(warns []*warn) {
	faulted := map[int]bool{} // by device: one process may drive several GPUs
	for i, c := range warns {
		var previous, next *warn
		if i > 0 {
			previous = warns[i-1]
		}
		if i+1 < len(warns) {
			next = warns[i+1]
		}
		c.symptom, c.late = inContext(c, previous, next), faulted[c.Who.Device]
		faulted[c.Who.Device] = c.late || c.weight() == ownFault
	}
}

// warnsOf returns the WARNs with one of these symptoms, but for those that follow from an earlier one.
func (l *launch) warnsOf(symptoms ...message.Symptom) []*warn {
	return filter(l.warns, func(c *warn) bool { return !c.late && slices.Contains(symptoms, c.symptom) })
}

func (l *launch) hasClues() bool {
	return slices.ContainsFunc(l.warns, func(c *warn) bool { return c.weight() == clue })
}

func (l *launch) hasWarn(symptoms ...message.Symptom) bool { return len(l.warnsOf(symptoms...)) > 0 }

// settle sets what the rules on NCCL's errors ask of the launch's end.
func (l *launch) settle() {
	reported := l.HasEvent(parsed.EventNCCLError, parsed.EventTimeout, parsed.EventInitTimeout, parsed.EventMismatch, parsed.EventDesync) ||
		slices.ContainsFunc(l.Causes, func(c model.Cause) bool { return c.Kind == parsed.EventCUDAError })
	l.finished = l.Outcome == model.Finished || len(l.Tables) > 0 && l.RanToEnd()
	gaveUp := slices.ContainsFunc(l.warns, func(c *warn) bool { return c.fatal() && (c.symptom == message.NoSymptom || !l.survived(c)) })
	l.failed = l.Outcome != model.Finished && l.Outcome != model.Stopped && (reported || gaveUp)
	l.troubled = l.failed || l.HasEvent(parsed.EventStopped) && (l.StuckInInit() || l.EmptyTable() != nil)
}

// fatal reports whether the WARN is one that NCCL does not recover from, or its error is seen on its way to the caller.
func (c *warn) fatal() bool {
	switch c.weight() {
	case ownFault, clue:
		return c.symptom != message.SaysPortDown
	case tolerated:
		return false
	default:
		returned := message.WayToCaller.In(c.Trace...)
		return returned && !c.is(message.ClosedAtTeardown) && !completedAfter(c.Who.Process, c.Line)
	}
}

// mayHang reports whether the launch is troubled, or its log ends before it has done any work. So does a log that was cut.
func (l *launch) mayHang() bool { return l.troubled || l.StuckInInit() || l.EmptyTable() != nil }

// firstMessage returns the first line of a process that is one of these messages.
func firstMessage(process *model.Process, entries ...*message.Entry) parse.Line {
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
