package model

import (
	"slices"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// A job's output is also that of its helpers, and may quote any error. A line that says "Training finished" does not
// tell those from a rank's end, since a batch script prints it whatever has happened. Neither do lines of progress:
// Python writes out its buffer of them after the traceback. What does tell is the silence of a launcher that reports
// every rank that fails, and writes into the same file.

// Bystander is an error that is not known to be a rank's, and that the job is seen or taken to have outlived.
type Bystander struct {
	Event
	// Watched is true where a launcher that would have reported a rank's end writes into its file.
	Watched bool
}

// longAfter is how many lines show that a job has gone on after an error, unless its end still lacks a cause.
const longAfter = 1000

// isUnattributed reports whether an error may as well be a helper's, or only quoted.
func (e Event) isUnattributed() bool {
	if t := e.Traceback; t != nil {
		caughtCommand := e.Match.Is(message.CommandFailed) && !t.Uncaught
		fatal := e.Kind == parsed.EventException && t.Uncaught || e.isGPUError()
		return !t.OfJob && !t.Ignored && (fatal || caughtCommand)
	}
	bare := (e.isGPUError() || e.Match.Is(message.NCCLError)) && e.Match.Entry().Part == message.PyTorch
	return bare && e.GroupRank < 0 || e.Match.Is(message.ShellReport, message.Killed)
}

// isGPUError leaves out a lack of memory that a program may have caught, which many do.
func (e Event) isGPUError() bool {
	uncaught := e.Traceback != nil && e.Traceback.Uncaught
	return e.Kind == parsed.EventCUDAError && (uncaught || !e.Match.Is(message.FrameworkOutOfMemory))
}

// IsOneLiner reports whether it ended a program that "python -c" or standard input gave, and that ran no script.
func (e Event) IsOneLiner() bool {
	t := e.Traceback
	return t != nil && t.Inline && t.File == "" && !t.OfJob && e.Kind == parsed.EventException
}

// looksQuoted reports whether an error of CUDA stands in the middle of a line, as it also does when a logger prints it.
func (e Event) looksQuoted() bool {
	return e.Traceback == nil && e.Kind == parsed.EventCUDAError && e.StandsWithinLine()
}

// looksHarmless reports whether an error has a form in which ranks seldom end.
func (e Event) looksHarmless() bool {
	return e.looksQuoted() || e.IsOneLiner() || e.Match.Is(message.CommandFailed)
}

// mayExplainExit reports whether an unattributed error has a form in which a rank's last words often come.
func (e Event) mayExplainExit() bool {
	return e.isUnattributed() && e.Kind != parsed.EventExit && !e.looksHarmless()
}

// isExitAfterError reports whether a process has ended as one does that has just printed an error.
func (e Event) isExitAfterError() bool {
	return e.Kind == parsed.EventExit && (e.Signal() == 0 || e.Signal() == parsed.SIGABRT)
}

// showsFailure reports whether an event shows by itself that something went wrong in the job.
func (e Event) showsFailure() bool {
	if e.isUnattributed() {
		return false
	}
	switch e.Kind {
	case parsed.EventExit:
		return e.Code != 0 && !e.isTermination()
	case parsed.EventException:
		return e.Traceback != nil && e.Traceback.Uncaught
	case parsed.EventCUDAError:
		return e.isGPUError()
	case parsed.EventNCCLError, parsed.EventPeerLost, parsed.EventTimeout, parsed.EventInitTimeout, parsed.EventWaited,
		parsed.EventRendezvous, parsed.EventMismatch, parsed.EventDesync, parsed.EventHostOOM, parsed.EventNodeLost:
		return true
	}
	return false
}

// witnesses holds what can confirm or refute that an unattributed error ended a launch.
type witnesses struct {
	*Launch
	// The first line in each file of a launcher that reports failed ranks, of a sign of failure, and of a stop.
	watcher, failure, stop firstLines
	// lastWords holds the last unattributed error before an exit for which its file shows no other reason.
	lastWords map[string]parse.Line
}

func (l *Launch) findWitnesses() witnesses {
	w := witnesses{Launch: l, watcher: firstLines{}, failure: firstLines{}, stop: firstLines{}}
	finish := l.FirstEvent(parsed.EventFinished)
	exits, reasons := firstLines{}, firstLines{}
	for e := range l.allEvents() {
		atTeardown := e.Kind == parsed.EventPeerLost && e.Traceback == nil && parsed.Precedes(finish, e.Line)
		switch {
		case e.Match.Is(message.TorchrunStarts, message.DeepSpeedStarts):
			w.watcher.add(e.Line)
		case e.Kind == parsed.EventStopped:
			w.stop.add(e.Line)
			reasons.add(e.Line)
		case e.showsFailure() && !atTeardown:
			w.failure.add(e.Line)
			if e.isExitAfterError() {
				exits.add(e.Line)
			} else if e.Kind != parsed.EventPeerLost {
				reasons.add(e.Line)
			}
		}
	}
	for _, warn := range l.Warns {
		if !warn.Quoted && warn.Match.Entry().Effect == message.Fatal && !l.WentOnAfter(warn.Who.Process, warn.Line) {
			w.failure.add(warn.Line)
			reasons.add(warn.Line)
		}
	}
	w.lastWords = l.findLastWords(exits, reasons)
	return w
}

// findLastWords does not count lines. The like tracebacks of a large job's ranks fill thousands of them before the
// launcher speaks, and only the first is kept.
func (l *Launch) findLastWords(exits, reasons firstLines) map[string]parse.Line {
	last := map[string]parse.Line{}
	for e := range l.allEvents() {
		exit := exits[e.Line.Path]
		unexplained := parsed.Precedes(e.Line, exit) && !reasons.precede(exit)
		if unexplained && e.mayExplainExit() && e.Line.Number > last[e.Line.Path].Number {
			last[e.Line.Path] = e.Line
		}
	}
	return last
}

// watch reports whether a launcher would have reported it, had an error ended a rank. What the shell reports may be
// the end of that launcher.
func (w witnesses) watch(e Event) bool {
	return w.watcher.precede(e.Line) && !e.Match.Is(message.ShellReport, message.Killed)
}

// excuse reports whether the launch is not to be called failed for an unattributed error.
func (w witnesses) excuse(e Event) bool {
	watched, path := w.watch(e), e.Line.Path
	end := earliest(w.lastWords[path], earliest(w.failure[path], w.stop[path]))
	// A rank whose GPU has failed may log that and never exit, and the job then hangs until it is stopped.
	mayHaveHung := e.looksQuoted() && parsed.Precedes(e.Line, w.stop[path])
	switch {
	case end.Number-e.LastRepeat() > longAfter:
		return watched || e.IsOneLiner()
	case len(w.failure) > 0:
		return false
	case w.provesFinishAfter(e), watched && e.looksHarmless() && !mayHaveHung:
		return true
	case watched:
		return w.claimsFinishAfter(e) || parsed.Precedes(e.Line, w.leftCleanly()) || w.RanToEnd()
	}
	return e.looksHarmless() && w.claimsFinishAfter(e)
}

// earliest returns the first of two lines of a file, either of which may be absent.
func earliest(a, b parse.Line) parse.Line {
	if !a.Seen() || parsed.Precedes(b, a) {
		return b
	}
	return a
}

// claimsFinishAfter reports whether anything says that the job finished, other than before the error.
func (w witnesses) claimsFinishAfter(e Event) bool {
	return slices.ContainsFunc(w.Events[parsed.EventFinished], func(f Event) bool {
		return !parsed.Precedes(f.Line, e.Line)
	})
}

// provesFinishAfter reports whether a launcher says so that has seen its ranks' exit codes. After the shell's report
// a framework's word does too, as a process that is killed writes out no buffer.
func (w witnesses) provesFinishAfter(e Event) bool {
	return slices.ContainsFunc(w.Events[parsed.EventFinished], func(f Event) bool {
		if f.Line.Path != e.Line.Path {
			return f.Match.Is(message.LauncherFinished) && stemOf(f.Line.Path) == stemOf(e.Line.Path)
		}
		proves := f.Match.Is(message.LauncherFinished) || e.Kind == parsed.EventExit && f.isFromFramework()
		return proves && parsed.Precedes(e.Line, f.Line)
	})
}

// setAsideBystanders moves them out of the launch's events, so that no rule takes one for a cause.
func (l *Launch) setAsideBystanders() {
	kinds := []parsed.EventKind{parsed.EventException, parsed.EventCUDAError, parsed.EventNCCLError, parsed.EventExit}
	hasAny := func(kind parsed.EventKind) bool { return slices.ContainsFunc(l.Events[kind], Event.isUnattributed) }
	if !slices.ContainsFunc(kinds, hasAny) {
		return
	}
	w := l.findWitnesses()
	for _, kind := range kinds {
		l.Events[kind] = slices.DeleteFunc(l.Events[kind], func(e Event) bool {
			excused := e.isUnattributed() && w.excuse(e)
			if excused {
				l.Bystanders = append(l.Bystanders, Bystander{e, w.watch(e)})
			}
			return excused
		})
	}
	if len(l.Bystanders) > 0 {
		slices.SortFunc(l.Bystanders, func(a, b Bystander) int { return parsed.CompareLines(a.Line, b.Line) })
		l.Warns = l.gatherWarns()
	}
}

// doubtCauses weighs the causes that are unattributed. One that nothing confirms is marked. One that a rank's own
// exception follows, before the launcher has reported any exit, gives way to that. So it does to a rank's exception on
// another node, if its own launcher has reported no exit by the time that the ranks there time out.
func (l *Launch) doubtCauses(causes []Cause, t *trouble) {
	if !slices.ContainsFunc(causes, func(c Cause) bool { return c.isUnattributed() }) {
		return
	}
	w, ofRanks := l.findWitnesses(), firstLines{}
	for _, c := range causes {
		if c.Proof == Certain && c.Who.Rank >= 0 && c.Traceback != nil && c.Traceback.OfJob && !t.exit.precede(c.Line) {
			ofRanks.add(c.Line)
		}
	}
	for i := range causes {
		c := &causes[i]
		if !c.isUnattributed() {
			continue
		}
		c.Unconfirmed = len(w.failure) == 0 && (w.watch(c.Event) || l.HasEvent(parsed.EventFinished))
		mayBeHelpers := c.Kind == parsed.EventException || w.watch(c.Event) && c.looksHarmless()
		timeout := t.timeout[c.Line.Path]
		outlived := w.watch(c.Event) && parsed.Precedes(c.Line, timeout) && !t.exit.precede(timeout)
		givesWay := parsed.Precedes(c.Line, ofRanks[c.Line.Path]) || outlived && len(ofRanks) > 0
		if c.IsOneLiner() || mayBeHelpers && givesWay {
			c.Proof = max(c.Proof, Likely)
		}
	}
}
