package model

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// Cause is an event that nothing earlier in its launch accounts for: an exception, an error of CUDA, a signal, a lack
// of host memory, a lost node or a rendezvous that failed. NCCL's own errors are for the rules to weigh.
type Cause struct {
	Event
	Proof Proof
	// Earlier is the exception in whose handling this one was raised, if there is one.
	Earlier parse.Line
	// Unconfirmed is true where it may be a helper's,
	// and the launcher's silence or a later line speaks against a failure.
	Unconfirmed bool
}

// Proof says how surely a cause is what ended its launch. Lower is surer.
type Proof int

// The degrees of proof.
const (
	// Overriding: the scheduler or the kernel reports it, often long afterwards, and all else may follow from it.
	Overriding Proof = iota
	// Certain: it ended a process that had met no trouble before.
	Certain
	// Caught: the program caught and printed it, or its traceback is missing, and the job failed shortly after.
	Caught
	// Likely: it ended a process, and another fault can bring that about.
	Likely
	// LastResort: the processes did not meet, as happens whenever one of them has died first.
	LastResort
	// Unproven: nothing shows that the job did not go on after it.
	Unproven
)

// findCauses returns the causes, the one that came first and is surest at the start.
func (l *Launch) findCauses(t *trouble, kernelLog []Event) []Cause {
	causes := slices.Concat(l.raisedCauses(t), l.signalCauses(t))
	for _, e := range slices.Concat(l.eventsOf(parsed.EventHostOOM, parsed.EventNodeLost),
		l.killedForMemory(kernelLog)) {
		if e.Traceback == nil && !e.Match.Is(message.HostAllocationRefused) {
			causes = append(causes, Cause{Event: e, Proof: Overriding})
		}
	}
	l.doubtCauses(causes, t)
	l.sortCauses(causes)
	if len(causes) > 0 {
		causes[0].Who = l.narrowDown(causes[0].Event, t)
	}
	return causes
}

// raisedKinds are those of the events that can end a traceback.
var raisedKinds = []parsed.EventKind{
	parsed.EventException, parsed.EventCUDAError, parsed.EventRendezvous, parsed.EventHostOOM,
	parsed.EventNCCLError, parsed.EventPeerLost, parsed.EventWaited, parsed.EventTimeout, parsed.EventInitTimeout,
	parsed.EventStopped, parsed.EventExit,
}

// link is an exception in a chain, where each was raised in handling the one before.
type link struct {
	Cause
	uncaught bool // it, or a later link, ended the process
	replaced bool // another link tells the story better
}

// chainExceptions decides which link of each chain counts: the first that is more than a plain exception,
// else the last.
func (l *Launch) chainExceptions() []*link {
	type place struct {
		path string
		line int
	}
	var links []*link
	counting := map[place]*link{} // for each link, the one that counts of its chain so far
	for _, e := range l.eventsOf(raisedKinds...) {
		own := &link{Cause: Cause{Event: e}, uncaught: e.Traceback != nil && e.Traceback.Uncaught}
		if e.Traceback == nil && e.Kind != parsed.EventException && e.Kind != parsed.EventCUDAError &&
			e.Kind != parsed.EventRendezvous && !e.Match.Is(message.HostAllocationRefused) {
			continue
		}
		links = append(links, own)
		counts := own
		if e.Traceback != nil {
			if earlier := counting[place{e.Line.Path, e.Traceback.While}]; earlier != nil {
				counts = joinLinks(earlier, own)
			}
		}
		counting[place{e.Line.Path, e.Line.Number}] = counts
	}
	return links
}

func joinLinks(earlier, later *link) (counts *link) {
	laterIsEcho := later.Match.Entry().Effect == message.Echo && later.Kind != parsed.EventRendezvous ||
		later.Kind == parsed.EventNCCLError || later.Kind == parsed.EventStopped
	if earlier.Kind == parsed.EventException && !laterIsEcho || earlier.Match.Is(message.CommandFailed) {
		earlier.replaced, later.Earlier = true, cmp.Or(earlier.Earlier, earlier.Line)
		return later
	}
	// An interrupt strikes wherever the program is, and so also where it handles something harmless.
	earlier.uncaught = earlier.uncaught || later.uncaught && later.Kind != parsed.EventStopped
	later.replaced = true
	return earlier
}

// raisedCauses weighs the exceptions and the errors of CUDA.
func (l *Launch) raisedCauses(t *trouble) []Cause {
	var causes []Cause
	var resumed firstLines
	for _, link := range l.chainExceptions() {
		if link.replaced || !link.mayBeCause() || t.stop.precede(link.Line) {
			continue
		}
		if resumed == nil {
			resumed = l.lastSignsOfWork()
		}
		// A rank that hangs as it cleans up prints its exception only when the others have timed out.
		silentUntilNow := link.uncaught && link.Who.Rank >= 0
		isKernelFault := link.Kind == parsed.EventCUDAError
		switch {
		case link.Kind == parsed.EventWaited:
			link.Proof = LastResort
		case t.timeout.precede(link.Line) && (!silentUntilNow || t.struck(link.Event)):
			continue
		case !isKernelFault && (t.struck(link.Event) || t.followsWarning(link.Event)):
			continue
		case !silentUntilNow && parsed.Precedes(link.Line, resumed[link.Line.Path]) &&
			!t.exit.precedeWithin(link.Line, resumed):
			continue
		default:
			link.Proof = link.proof(t, len(l.Tables) > 0)
		}
		causes = append(causes, link.Cause)
	}
	return causes
}

// precedeWithin reports whether the first line in a file stands between a line and the last that shows work.
func (f firstLines) precedeWithin(line parse.Line, last firstLines) bool {
	return parsed.Precedes(line, f[line.Path]) && parsed.Precedes(f[line.Path], last[line.Path])
}

func (k *link) mayBeCause() bool {
	if k.Traceback != nil && k.Traceback.Ignored {
		return false
	}
	switch k.Kind {
	case parsed.EventException, parsed.EventRendezvous, parsed.EventHostOOM:
		return true
	case parsed.EventCUDAError:
		return k.Match.Entry().Effect != message.Echo
	case parsed.EventWaited:
		return k.Traceback.InRendezvous
	}
	return false
}

// isFromLoader reports whether the dynamic loader has refused to start a program, which nothing can catch.
func (k *link) isFromLoader() bool {
	return k.Match.Is(message.LibraryMissing, message.SymbolMissing) && k.Traceback == nil && k.ExceptionClass() == ""
}

func (k *link) proof(t *trouble, amongTests bool) Proof {
	bare := k.Traceback == nil
	next := t.firstAfter(k.Line)
	followed := standsShortlyBefore(k.Line, next)
	// Ranks that wait say nothing of why. Only an exception that is known to be a rank's is blamed for that.
	onlyWaited := next == t.timeout[k.Line.Path] && (!bare || !k.Who.Known())
	failedElsewhere := bare && !next.Seen() && len(t.loss)+len(t.exit) > 0 &&
		!t.loss.precede(k.Line) && !t.exit.precede(k.Line)
	recoverable := k.Match.Is(message.FrameworkOutOfMemory) && (!bare || k.ExceptionClass() == "")
	switch {
	case k.Kind == parsed.EventRendezvous && k.Match.Entry().Effect == message.Echo:
		return LastResort
	case k.uncaught && k.Match.Is(message.ExceptionWrapper, message.LoaderGone):
		return Likely
	case k.uncaught, k.Kind == parsed.EventCUDAError && !recoverable, k.Kind == parsed.EventRendezvous && bare:
		return Certain
	case k.isFromLoader() && amongTests:
		return Certain
	case followed && !onlyWaited, failedElsewhere:
		return Caught
	}
	return Unproven
}

// lastSignsOfWork returns the last line in each file that shows a job starting, getting ready or finishing.
func (l *Launch) lastSignsOfWork() firstLines {
	last := firstLines{}
	add := func(line parse.Line) {
		if line.Number > last[line.Path].Number {
			last[line.Path] = line
		}
	}
	for _, process := range l.Processes {
		for _, rank := range process.Ranks {
			add(rank.Completed.Position())
		}
	}
	for _, table := range l.Tables {
		if len(table.Rows) > 0 {
			add(table.Rows[len(table.Rows)-1].Line)
		}
	}
	// A later start in the same file is that of a slower node, and says nothing of the one that has failed.
	starts := firstLines{}
	for _, e := range l.Events[parsed.EventStart] {
		starts.add(e.Line)
	}
	for _, line := range starts {
		add(line)
	}
	for _, e := range l.eventsOf(parsed.EventRunning, parsed.EventFinished) {
		// A batch script says "Training finished" whatever has happened.
		if e.Match.Is(message.ServerUp) || e.Kind == parsed.EventFinished && e.isFromFramework() {
			add(e.Line)
		}
	}
	return last
}

func (e Event) isFromFramework() bool { return e.Match.Entry().Part == message.Framework }

// signalCauses weighs the processes that a signal has ended. A launcher sends SIGTERM and then SIGKILL to the rest.
func (l *Launch) signalCauses(t *trouble) []Cause {
	var causes []Cause
	finish := l.FirstEvent(parsed.EventFinished)
	for _, e := range l.Events[parsed.EventExit] {
		if t.struck(e) || t.timeout.precede(e.Line) || t.followsWarning(e) || t.stop.precede(e.Line) {
			continue
		}
		anonymous := e.Who.Rank < 0 && e.Who.Process == nil
		afterOthers := t.loss.precede(e.Line) && (anonymous || parsed.Precedes(finish, e.Line))
		if afterOthers && t.exit.precede(e.Line) {
			continue
		}
		proof := Certain
		switch e.Signal() {
		case parsed.SIGILL, parsed.SIGBUS, parsed.SIGFPE, parsed.SIGSEGV:
			if afterOthers {
				proof = Likely
			}
		case parsed.SIGKILL:
			if afterOthers && parsed.Precedes(finish, e.Line) {
				continue
			}
			if afterOthers || t.exit.precede(e.Line) || e.Match.Is(message.HydraSignal) {
				proof = Likely
			}
		case parsed.SIGABRT:
			// PyTorch's watchdog aborts a rank for any error, and JAX for any lost peer.
			if len(t.loss)+len(t.timeout) > 0 {
				continue
			}
			proof = Likely
		default:
			continue
		}
		causes = append(causes, Cause{Event: e, Proof: proof})
	}
	return causes
}

// killedForMemory returns the lines in which the kernel says that it has killed a process of the launch.
func (l *Launch) killedForMemory(kernelLog []Event) []Event {
	var killed []Event
	for _, e := range kernelLog {
		if !e.Match.Is(message.KilledForMemory) {
			continue
		}
		if process := l.ProcessWithPID(e.Who.Host, e.PID); process != nil {
			killed = append(killed, Event{e.Event, process.Worker(-1)})
			continue
		}
		for _, exit := range l.Events[parsed.EventExit] {
			sameHost := e.Who.Host == "" || exit.Who.Host == "" || BareAddress(e.Who.Host) == BareAddress(exit.Who.Host)
			if exit.PID == e.PID && exit.Signal() == parsed.SIGKILL && sameHost {
				killed = append(killed, Event{e.Event, exit.Who})
			}
		}
	}
	return killed
}

// sortCauses orders by proof, then by time if all have one, and else as the inputs do.
// A traceback has no time, so it gets that of the launcher's next report in its file.
func (l *Launch) sortCauses(causes []Cause) {
	if len(causes) < 2 {
		return
	}
	timed := slices.DeleteFunc(l.eventsOf(parsed.EventExit), func(e Event) bool { return e.Time == "" })
	times, untimed := map[*parsed.Event]time.Time{}, map[Proof]bool{}
	for _, c := range causes {
		when := c.When()
		next := sort.Search(len(timed), func(i int) bool { return parsed.CompareLines(timed[i].Line, c.Line) >= 0 })
		if c.Kind != parsed.EventExit && next < len(timed) && timed[next].Line.Path == c.Line.Path {
			when = timed[next].When()
		}
		times[c.Event.Event], untimed[c.Proof] = when, untimed[c.Proof] || when.IsZero()
	}
	slices.SortStableFunc(causes, func(a, b Cause) int {
		order := cmp.Compare(a.Proof, b.Proof)
		if order == 0 && !untimed[a.Proof] {
			order = times[a.Event.Event].Compare(times[b.Event.Event])
		}
		// Of the exceptions that a program has caught and printed, the last is the one that it did not outlive.
		if order == 0 && a.Proof == Caught {
			return parsed.CompareLines(b.Line, a.Line)
		}
		return cmp.Or(order, parsed.CompareLines(a.Line, b.Line))
	})
}

// narrowDown names the worker behind a line that has no prefix: the one whose end the launcher reports next, or the
// only rank that has not met trouble.
func (l *Launch) narrowDown(cause Event, t *trouble) Worker {
	if cause.Who.Rank >= 0 || cause.Kind == parsed.EventRendezvous || cause.Kind == parsed.EventWaited ||
		cause.Kind == parsed.EventNodeLost {
		return cause.Who
	}
	signal := cause.Signal()
	if cause.Kind == parsed.EventHostOOM && cause.Traceback == nil {
		signal = parsed.SIGKILL
	}
	for _, e := range l.Events[parsed.EventExit] {
		sameHost := cause.Who.Host == "" || e.Who.Host == "" || BareAddress(cause.Who.Host) == BareAddress(e.Who.Host)
		samePID := cause.Who.PID == 0 || cause.Who.PID == e.Who.PID
		inOrder := cause.Kind == parsed.EventHostOOM || parsed.Precedes(cause.Line, e.Line)
		namesProcess := e.Who.Rank >= 0 || e.Who.PID != 0
		if e.Code != 0 && e.Signal() == signal && sameHost && samePID && inOrder && namesProcess && !t.struck(e) {
			return e.Who
		}
	}
	if size := l.WorldSize(); size > 1 && len(t.byRank) == size-1 && cause.Who.PID == 0 {
		for rank := range size {
			if _, troubled := t.byRank[rank]; !troubled {
				return l.Identify(rank, cause.Who.Host, 0)
			}
		}
	}
	return cause.Who
}
