package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

// Linux's signals, whatever system the logs are read on.
const (
	sigBus  = 7
	sigKill = 9
)

// fatalSignals are those of a process that died by itself. A launcher sends SIGTERM, and PyTorch's watchdog raises SIGABRT.
var fatalSignals = map[int]string{4: "SIGILL", sigBus: "SIGBUS", 8: "SIGFPE", sigKill: "SIGKILL", 11: "SIGSEGV"}

// signalOf reads an exit code as Python (-9) or a shell (137) gives it. It is 0 for an ordinary exit.
func signalOf(code int) int {
	const shellOffset = 128
	if code > shellOffset {
		return code - shellOffset
	}
	return max(0, -code)
}

// victims are the processes that met trouble in NCCL, so that their end is its result.
type victims struct {
	processes map[hostAndPID]bool
	ranks     map[int]bool
	firstIn   map[[2]string]parse.Line // by path and host, and by path alone
}

func (l *launch) victims() victims {
	v := victims{map[hostAndPID]bool{}, map[int]bool{}, map[[2]string]parse.Line{}}
	add := func(who topo.Worker, line parse.Line) {
		v.processes[hostAndPID{who.Host, who.PID}], v.ranks[who.Rank] = true, true
		for _, key := range [][2]string{{line.Path, who.Host}, {line.Path, ""}} {
			if first, ok := v.firstIn[key]; !ok || line.Number < first.Number {
				v.firstIn[key] = line
			}
		}
	}
	for _, c := range l.warns {
		if c.weight() != tolerated && !l.survived(c) {
			add(c.who, c.line)
		}
	}
	for _, kind := range []parse.EventKind{parse.EventTimeout, parse.EventInitTimeout, parse.EventNCCLError} {
		for _, r := range l.Events[kind] {
			add(r.Who, r.Line)
		}
	}
	return v
}

// include reports whether an end is a victim's. One that names no process is, if trouble was printed before it.
func (v victims) include(end topo.Event) bool {
	if end.Who.Process == nil && end.Who.Rank < 0 && precedes(v.firstIn[[2]string{end.Line.Path, end.Who.Host}], end.Line) {
		return true
	}
	return end.Who.PID != 0 && v.processes[hostAndPID{end.Who.Host, end.Who.PID}] || end.Who.Rank >= 0 && v.ranks[end.Who.Rank]
}

// deaths returns the processes that ended for a reason of their own, the earliest first as far as that is known.
func (l *launch) deaths() []topo.Event {
	victims, timeout, stop := l.victims(), l.FirstEvent(parse.EventTimeout), l.FirstEvent(parse.EventStopped)
	own := func(r topo.Event) bool { return !victims.include(r) && !precedes(timeout, r.Line) }
	raised := filter(l.fatalExceptions(), func(r topo.Event) bool { return own(r) && !precedes(stop, r.Line) })
	killed := filter(slices.Concat(l.Events[parse.EventExit], l.killedForMemory()), func(r topo.Event) bool {
		signal := signalOf(r.Code)
		return fatalSignals[signal] != "" && own(r) && (signal != sigKill || !precedes(stop, r.Line))
	})
	// Only torchrun's summary has a time that compares between hosts.
	const untimed = "~"
	slices.SortStableFunc(killed, func(x, y topo.Event) int { return cmp.Compare(cmp.Or(x.Time, untimed), cmp.Or(y.Time, untimed)) })
	if len(raised) > 0 && len(killed) > 0 && !precedes(raised[0].Line, killed[0].Line) {
		return slices.Concat(killed, raised, l.rasDeaths())
	}
	return slices.Concat(raised, killed, l.rasDeaths())
}

// fatalExceptions leaves out those that only report a lost peer, and those after which NCCL went on to set up a communicator.
func (l *launch) fatalExceptions() []topo.Event {
	if !l.HasEvent(parse.EventCUDAError, parse.EventException) {
		return nil
	}
	lastReady := map[string]parse.Line{}
	for _, process := range l.Processes {
		for _, rank := range process.Ranks {
			if rank.Completed.Number > lastReady[rank.Completed.Path].Number {
				lastReady[rank.Completed.Path] = rank.Completed
			}
		}
	}
	raised := filter(slices.Concat(l.Events[parse.EventCUDAError], l.Events[parse.EventException]), func(r topo.Event) bool {
		secondHand := r.Kind == parse.EventException &&
			matchesAnyWording(strings.ToLower(r.Text), "nccl", "connection reset", "connection closed", "broken pipe", "signalexception", "timed out", "timeout")
		return !secondHand && !strings.Contains(r.Text, "1EB") && !precedes(r.Line, lastReady[r.Line.Path])
	})
	slices.SortStableFunc(raised, func(x, y topo.Event) int { return compareLines(x.Line, y.Line) })
	return raised
}

// killedForMemory returns the attempt's processes that the kernel's OOM killer ended.
func (l *launch) killedForMemory() []topo.Event {
	var killed []topo.Event
	for _, r := range l.job.KernelLog {
		if r.PID == 0 || !strings.Contains(r.Text, "Killed process") {
			continue
		}
		if process := l.ProcessWithPID(r.Who.Host, r.PID); process != nil {
			event := *r.Event
			event.Code, event.Time = -sigKill, ""
			killed = append(killed, topo.Event{Event: &event, Who: process.Worker(-1)})
		}
	}
	return killed
}

// lossOfPeer returns a line in which a process finds that another is gone or does not answer.
func (l *launch) lossOfPeer() parse.Line {
	if lost := l.warnsOf(message.SaysPeerGone, message.SaysRetryExceeded, message.SaysCannotConnect, message.SaysFabricError); len(lost) > 0 {
		return lost[0].line
	}
	for _, r := range l.Events[parse.EventNCCLError] {
		if matchesAnyWording(r.Text, "remote process exit", "ncclRemoteError") {
			return r.Line
		}
	}
	return l.FirstEvent(parse.EventTimeout, parse.EventInitTimeout)
}

var _ = register(&rule{
	Doc: Doc{
		ID: "peer-died", Severity: Error, Title: "One process died, and the others report its loss",
		Evidence: "A process ends by a signal or an exception of its own, RAS lists it as dead, or it alone left no Flight Recorder dump, and others report a closed connection, retries exceeded or a timeout. Without its log, the peer that those errors name.",
		NotThis:  "A \"remote peer\" on the same host just after a proxy error: that is the process's own proxy thread. SIGTERM from the launcher, and SIGABRT from the watchdog. A dead rank that printed a known cause, which is reported instead.",
		Fix:      "Debug that process, and not NCCL: its own output, just before the end, has the cause.",
	},
	stage: stageDeath, yields: true, diagnose: checkPeers,
})

func checkPeers(l *launch) *Finding {
	deaths, loss := l.deaths(), l.lossOfPeer()
	if len(deaths) == 0 || !loss.Seen() && !l.leavesSurvivors(deaths) {
		return cmp.Or(checkMissingDump(l), checkNamedPeer(l))
	}
	first := deaths[0]
	if first.Who.Rank < 0 && first.Who.PID == 0 {
		first.Who = l.identify(first)
	}
	if _, gone := l.lostPeers(); first.Who.Host == "" && len(setOf(gone)) == 1 {
		first.Who.Host = gone[0]
	}
	f := blame([]topo.Worker{first.Who})
	f.Evidence = []parse.Line{first.Line, loss}
	name := capitalized(first.Who.Name())
	f.Detail = fmt.Sprintf("The first to end was %s. The other ranks lose their connections to it, or wait for it.", first.Who)
	switch signal := signalOf(first.Code); {
	case first.Kind == parse.EventRAS:
		f.Message = name + " is dead or cut off, as RAS reports"
		f.Confirm = "Look for the process on its node, and read the end of its log and dmesg -T there."
	case isException(first):
		f.Message = name + " failed with " + excerpt(first.Text)
		f.Confirm = "Read the traceback above that line."
	case signal == sigKill:
		f.Message = name + " was killed (SIGKILL)"
		f.Fix = "The usual sender is the kernel, when the host or the container runs out of memory: use less host memory (data loader workers, checkpoint staging) or raise the limit."
		f.Confirm = "Run dmesg -T | grep -i 'killed process' on that host."
		if i := slices.IndexFunc(l.job.KernelLog, func(r topo.Event) bool {
			return r.PID != 0 && r.PID == first.Who.PID && strings.Contains(r.Text, "illed process")
		}); i >= 0 {
			f.Message, f.Evidence = name+" was killed for lack of host memory", append(f.Evidence, l.job.KernelLog[i].Line)
		}
	default:
		f.Message = fmt.Sprintf("%s crashed (%s)", name, fatalSignals[signal])
		f.Confirm = "Run again with PYTHONFAULTHANDLER=1, or with core dumps on, to get its stack."
	}
	return f
}

func isException(r topo.Event) bool {
	return r.Kind == parse.EventException || r.Kind == parse.EventCUDAError
}

// leavesSurvivors reports whether other ranks were left waiting, although none says so. Over P2P they print nothing.
func (l *launch) leavesSurvivors(deaths []topo.Event) bool {
	if !isException(deaths[0]) {
		return len(l.Processes) > 1 || deaths[0].Kind == parse.EventRAS
	}
	// An exception that most ranks raise is the whole job's.
	raisers := setOf(blame(workersOfEvents(deaths)).Ranks)
	return len(raisers) > 0 && 2*len(raisers) <= len(l.Processes) && l.HasEvent(parse.EventExit)
}

// identify names the process behind a death whose line has no prefix, from the launcher's report in the same file.
func (l *launch) identify(death topo.Event) topo.Worker {
	for _, r := range l.Events[parse.EventExit] {
		fits := r.Code == death.Code || isException(death) && signalOf(r.Code) == 0
		sameHost := death.Who.Host == "" || death.Who.Host == r.Who.Host
		if fits && sameHost && r.Code != 0 && r.Who.Known() && precedes(death.Line, r.Line) {
			return r.Who
		}
	}
	return death.Who
}

// lostPeers returns the complaints of a closed connection, and the hosts that they name which have not lost a peer themselves.
func (l *launch) lostPeers() (lost []*warn, gone []string) {
	timeout := l.FirstEvent(parse.EventTimeout)
	var peers []string
	for _, c := range l.warnsOf(message.SaysPeerGone) {
		address, _ := c.peer()
		peer := l.HostAt(address)
		ownProxy := peer != "" && topo.BareAddress(peer) == topo.BareAddress(c.who.Host)
		if !ownProxy && !precedes(timeout, c.line) && !l.inTeardown(c) {
			lost, peers = append(lost, c), append(peers, peer)
		}
	}
	mourners := setOf(blameWarns(lost).Hosts)
	return lost, filter(peers, func(peer string) bool { return peer != "" && !mourners[peer] })
}

func checkNamedPeer(l *launch) *Finding {
	if l.finished || l.firstSeriousWarn() != nil {
		return nil
	}
	lost, gone := l.lostPeers()
	if len(lost) == 0 {
		return nil
	}
	witness := cmp.Or(words.Hosts(blameWarns(lost).Hosts), "The process that prints this")
	return &Finding{
		Severity: errorIf(l.failed), Hosts: gone, Evidence: quoteWarns(lost),
		Message: "A process" + atHosts(gone) + " closed its connections, and the input does not say why",
		Detail:  witness + " only noticed it. That peer died, or ended while the others still needed it.",
		Fix:     "Read the end of that peer's own output, and its exit code. Analyse the logs of all hosts together.",
		Confirm: "Run dmesg -T | grep -iE 'killed process|xid|segfault' on the peer's host.",
	}
}
