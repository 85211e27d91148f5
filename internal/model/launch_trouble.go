package model

import (
	"slices"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// trouble is what the processes of a launch met in their dealings with each other. Whatever ends them then is a result.
type trouble struct {
	byRank map[int]parse.Line // the first line of each
	byPID  map[hostAndPID]parse.Line
	// warned holds the last WARN of each process, and of each host, that is fatal or in no table.
	warned map[hostAndPID]parse.Line
	// The first line in each file: of a lost peer or any error of NCCL, of a timeout, of a WARN that is NCCL's own
	// failure, of a stop, and of a process that ended badly.
	loss, timeout, fatal, stop, exit firstLines
	// failedCalls holds the first WARN in each file after which a call of NCCL fails.
	failedCalls firstLines
}

// firstLines holds a line for each path.
type firstLines map[string]parse.Line

func (f firstLines) add(line parse.Line) {
	if first, ok := f[line.Path]; !ok || line.Number < first.Number {
		f[line.Path] = line
	}
}

// precede reports whether the first line in the same file stands before this one.
func (f firstLines) precede(line parse.Line) bool { return parsed.Precedes(f[line.Path], line) }

func (l *Launch) findTrouble() *trouble {
	t := &trouble{
		byRank: map[int]parse.Line{}, byPID: map[hostAndPID]parse.Line{}, warned: map[hostAndPID]parse.Line{},
		failedCalls: firstLines{},
		loss:        firstLines{}, timeout: firstLines{}, fatal: firstLines{}, stop: firstLines{}, exit: firstLines{},
	}
	for _, e := range l.eventsOf(parsed.EventNCCLError, parsed.EventPeerLost) {
		t.loss.add(e.Line)
		t.addVictim(e.Who, e.Line)
		if quoted := e.Quotes.Entry(); e.IsLastError() && quoted.Effect == message.Fatal && quoted.Symptom == message.NoSymptom {
			t.fatal.add(e.Line)
		}
	}
	for _, e := range l.eventsOf(parsed.EventTimeout, parsed.EventInitTimeout, parsed.EventWaited) {
		t.timeout.add(e.Line)
		t.addVictim(e.Who, e.Line)
	}
	for _, e := range l.Events[parsed.EventStopped] {
		t.stop.add(e.Line)
	}
	for _, e := range l.Events[parsed.EventExit] {
		if e.Code != 0 {
			t.exit.add(e.Line)
		}
	}
	for _, w := range l.Warns {
		if !w.Quoted {
			t.addWarning(l, w)
		}
	}
	return t
}

func (t *trouble) addWarning(l *Launch, w Warn) {
	entry := w.Match.Entry()
	isAlarming := entry.Effect == message.Fatal || entry.Effect == message.Echo || w.Match == nil
	if !isAlarming || w.Match.Is(message.ClosedAtTeardown) || l.WentOnAfter(w.Who.Process, w.Line) {
		return
	}
	// A symptom is weighed by a rule of its own, and a lost peer can bring about many of them.
	hasSymptom := entry.Symptom != message.NoSymptom
	if entry.Effect == message.Fatal && hasSymptom || message.WayToCaller.In(w.Trace...) {
		t.failedCalls.add(w.Line)
	}
	if entry.Effect == message.Echo {
		t.addVictim(w.Who, w.Line)
	} else {
		t.warned[hostAndPID{w.Who.Host, w.Who.PID}], t.warned[hostAndPID{host: w.Who.Host}] = w.Line, w.Line
	}
	switch {
	case entry.Effect == message.Fatal && !hasSymptom:
		t.fatal.add(w.Line)
	case w.Match != nil:
		t.loss.add(w.Line)
	}
}

// shortlyBefore is how many lines may stand between a fault and what follows from it: other ranks print their
// tracebacks in between.
const shortlyBefore = 300

func standsShortlyBefore(a, b parse.Line) bool {
	return parsed.Precedes(a, b) && b.Number-a.Number <= shortlyBefore
}

// followsWarning reports whether an event comes soon after a WARN that may have brought it about.
// A caller can swallow even a fatal one, so one from long before is no excuse.
func (t *trouble) followsWarning(e Event) bool {
	own := t.warned[hostAndPID{e.Who.Host, e.Who.PID}]
	if e.Who.PID == 0 && e.Signal() == parsed.SIGKILL ||
		e.Kind != parsed.EventExit && e.Traceback != nil && e.Traceback.Uncaught {
		own = parse.Line{} // NCCL's errors kill nothing, and reach Python under their own name
	}
	inOwnFile := own.Seen() && own.Path != e.Line.Path && e.Kind == parsed.EventExit && e.Signal() != parsed.SIGKILL
	return inOwnFile || standsShortlyBefore(own, e.Line) || standsShortlyBefore(t.fatal[e.Line.Path], e.Line)
}

func (t *trouble) addVictim(who Worker, line parse.Line) {
	if first, ok := t.byRank[who.Rank]; who.Rank >= 0 && (!ok || parsed.Precedes(line, first)) {
		t.byRank[who.Rank] = line
	}
	if first, ok := t.byPID[hostAndPID{who.Host, who.PID}]; who.PID != 0 && (!ok || parsed.Precedes(line, first)) {
		t.byPID[hostAndPID{who.Host, who.PID}] = line
	}
}

// struck reports whether an event's worker had met trouble before it. In another file, it is taken to have.
func (t *trouble) struck(e Event) bool {
	earlier := func(first parse.Line) bool { return first.Seen() && !parsed.Precedes(e.Line, first) }
	return earlier(t.byRank[e.Who.Rank]) || earlier(t.byPID[hostAndPID{e.Who.Host, e.Who.PID}])
}

// firstAfter returns the first sign of failure in a line's file, if that comes after the line.
func (t *trouble) firstAfter(line parse.Line) (first parse.Line) {
	for _, lines := range []firstLines{t.loss, t.timeout, t.exit} {
		if sign := lines[line.Path]; sign.Seen() && (!first.Seen() || sign.Number < first.Number) {
			first = sign
		}
	}
	if parsed.Precedes(line, first) {
		return first
	}
	return parse.Line{}
}

// WentOnAfter reports whether a process is known to have done more work after a line.
func (l *Launch) WentOnAfter(process *Process, line parse.Line) bool {
	saysSo := func(e Event) bool {
		return parsed.Precedes(line, e.Line) &&
			(e.isFromFramework() && e.Kind == parsed.EventFinished || e.Match.Is(message.ServerUp))
	}
	return len(l.Tables) > 0 && l.RanToEnd() ||
		slices.ContainsFunc(l.Events[parsed.EventFinished], saysSo) ||
		slices.ContainsFunc(l.Events[parsed.EventRunning], saysSo) ||
		slices.ContainsFunc(process.Ranks, func(rank *Rank) bool {
			return parsed.Precedes(line, rank.Completed.Position())
		}) ||
		slices.ContainsFunc(l.Tables, func(t *parsed.Table) bool {
			return len(t.Rows) > 0 && parsed.Precedes(line, t.Rows[len(t.Rows)-1].Line)
		})
}

// eventsOf returns the events of some kinds, in the order of the inputs.
func (l *Launch) eventsOf(kinds ...parsed.EventKind) []Event {
	var events []Event
	for _, kind := range kinds {
		events = append(events, l.Events[kind]...)
	}
	slices.SortStableFunc(events, func(a, b Event) int { return parsed.CompareLines(a.Line, b.Line) })
	return events
}
