package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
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

func (a *attempt) victims() victims {
	v := victims{map[hostAndPID]bool{}, map[int]bool{}, map[[2]string]parse.Line{}}
	add := func(who party, line parse.Line) {
		v.processes[hostAndPID{who.host, who.pid}], v.ranks[who.rank] = true, true
		for _, key := range [][2]string{{line.Path, who.host}, {line.Path, ""}} {
			if first, ok := v.firstIn[key]; !ok || line.Number < first.Number {
				v.firstIn[key] = line
			}
		}
	}
	for _, c := range a.complaints {
		if c.symptom.weight() != tolerated && !a.shrugsOff(c) {
			add(c.who, c.line)
		}
	}
	for _, kind := range []parse.EventKind{parse.EventTimeout, parse.EventInitTimeout, parse.EventNCCLError} {
		for _, r := range a.reports[kind] {
			add(r.who, r.Line)
		}
	}
	return v
}

// include reports whether an end is a victim's. One that names no process is, if trouble was printed before it.
func (v victims) include(end report) bool {
	if end.who.process == nil && end.who.rank < 0 && precedes(v.firstIn[[2]string{end.Line.Path, end.who.host}], end.Line) {
		return true
	}
	return end.who.pid != 0 && v.processes[hostAndPID{end.who.host, end.who.pid}] || end.who.rank >= 0 && v.ranks[end.who.rank]
}

// deaths returns the processes that ended for a reason of their own, the earliest first as far as that is known.
func (a *attempt) deaths() []report {
	victims, timeout, stop := a.victims(), a.firstReport(parse.EventTimeout), a.firstReport(parse.EventStopped)
	own := func(r report) bool { return !victims.include(r) && !precedes(timeout, r.Line) }
	raised := keeping(a.fatalExceptions(), func(r report) bool { return own(r) && !precedes(stop, r.Line) })
	killed := keeping(slices.Concat(a.reports[parse.EventExit], a.killedForMemory()), func(r report) bool {
		signal := signalOf(r.Code)
		return fatalSignals[signal] != "" && own(r) && (signal != sigKill || !precedes(stop, r.Line))
	})
	// Only torchrun's summary has a time that compares between hosts.
	const untimed = "~"
	slices.SortStableFunc(killed, func(x, y report) int { return cmp.Compare(cmp.Or(x.Time, untimed), cmp.Or(y.Time, untimed)) })
	if len(raised) > 0 && len(killed) > 0 && !precedes(raised[0].Line, killed[0].Line) {
		return slices.Concat(killed, raised, a.rasDeaths())
	}
	return slices.Concat(raised, killed, a.rasDeaths())
}

// fatalExceptions leaves out those that only report a lost peer, and those after which NCCL went on to set up a communicator.
func (a *attempt) fatalExceptions() []report {
	if !a.reported(parse.EventCUDAError, parse.EventException) {
		return nil
	}
	lastReady := map[string]parse.Line{}
	for _, process := range a.processes {
		for _, rank := range process.Ranks {
			if rank.Completed.Number > lastReady[rank.Completed.Path].Number {
				lastReady[rank.Completed.Path] = rank.Completed
			}
		}
	}
	raised := keeping(slices.Concat(a.reports[parse.EventCUDAError], a.reports[parse.EventException]), func(r report) bool {
		secondHand := r.Kind == parse.EventException &&
			matchesAnyWording(strings.ToLower(r.Text), "nccl", "connection reset", "connection closed", "broken pipe", "signalexception", "timed out", "timeout")
		return !secondHand && !strings.Contains(r.Text, "1EB") && !precedes(r.Line, lastReady[r.Line.Path])
	})
	slices.SortStableFunc(raised, func(x, y report) int { return compareLines(x.Line, y.Line) })
	return raised
}

// killedForMemory returns the attempt's processes that the kernel's OOM killer ended.
func (a *attempt) killedForMemory() []report {
	var killed []report
	for _, r := range a.kernel {
		if r.PID == 0 || !strings.Contains(r.Text, "Killed process") {
			continue
		}
		if process := a.whois().byPID[hostAndPID{r.who.host, r.PID}]; process != nil {
			event := *r.Event
			event.Code, event.Time = -sigKill, ""
			killed = append(killed, report{&event, partyOf(process, -1)})
		}
	}
	return killed
}

// lossOfPeer returns a line in which a process finds that another is gone or does not answer.
func (a *attempt) lossOfPeer() parse.Line {
	if lost := a.saying(sayPeerGone, sayRetryExceeded, sayCannotConnect, sayEFAUnreachable); len(lost) > 0 {
		return lost[0].line
	}
	for _, r := range a.reports[parse.EventNCCLError] {
		if matchesAnyWording(r.Text, "remote process exit", "ncclRemoteError") {
			return r.Line
		}
	}
	return a.firstReport(parse.EventTimeout, parse.EventInitTimeout)
}

var peerDied = &rule{
	Doc: Doc{
		ID: "peer-died", Severity: Error, Title: "One process died, and the others report its loss",
		Evidence: "A process ends by a signal or an exception of its own, or RAS lists it as dead, and others report a closed connection, retries exceeded or a timeout. Without its log, the peer that those errors name.",
		NotThis:  "A \"remote peer\" on the same host just after a proxy error: that is the process's own proxy thread. SIGTERM from the launcher, and SIGABRT from the watchdog. A dead rank that printed a known cause, which is reported instead.",
		Fix:      "Debug that process, and not NCCL: its own output, just before the end, has the cause.",
	},
	stage: stageFailure, run: diagnosing(unlessExplained(checkPeers)),
}

func checkPeers(a *attempt) *Finding {
	deaths, loss := a.deaths(), a.lossOfPeer()
	if len(deaths) == 0 || !loss.Seen() && !a.leavesSurvivors(deaths) {
		return checkNamedPeer(a)
	}
	first := deaths[0]
	if first.who.rank < 0 && first.who.pid == 0 {
		first.who = a.identify(first)
	}
	if _, gone := a.lostPeers(); first.who.host == "" && len(setOf(gone)) == 1 {
		first.who.host = gone[0]
	}
	f := accusing([]party{first.who})
	f.Evidence = []parse.Line{first.Line, loss}
	name := capitalized(first.who.name())
	f.Detail = fmt.Sprintf("The first to end was %s. The other ranks lose their connections to it, or wait for it.", first.who)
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
		if i := slices.IndexFunc(a.kernel, func(r report) bool {
			return r.PID != 0 && r.PID == first.who.pid && strings.Contains(r.Text, "illed process")
		}); i >= 0 {
			f.Message, f.Evidence = name+" was killed for lack of host memory", append(f.Evidence, a.kernel[i].Line)
		}
	default:
		f.Message = fmt.Sprintf("%s crashed (%s)", name, fatalSignals[signal])
		f.Confirm = "Run again with PYTHONFAULTHANDLER=1, or with core dumps on, to get its stack."
	}
	return f
}

func isException(r report) bool {
	return r.Kind == parse.EventException || r.Kind == parse.EventCUDAError
}

// leavesSurvivors reports whether other ranks were left waiting, although none says so. Over P2P they print nothing.
func (a *attempt) leavesSurvivors(deaths []report) bool {
	if !isException(deaths[0]) {
		return len(a.processes) > 1 || deaths[0].Kind == parse.EventRAS
	}
	// An exception that most ranks raise is the whole job's.
	raisers := setOf(accusing(reporters(deaths)).Ranks)
	return len(raisers) > 0 && 2*len(raisers) <= len(a.processes) && a.reported(parse.EventExit)
}

// identify names the process behind a death whose line has no prefix, from the launcher's report in the same file.
func (a *attempt) identify(death report) party {
	for _, r := range a.reports[parse.EventExit] {
		fits := r.Code == death.Code || isException(death) && signalOf(r.Code) == 0
		sameHost := death.who.host == "" || death.who.host == r.who.host
		if fits && sameHost && r.Code != 0 && r.who.known() && precedes(death.Line, r.Line) {
			return r.who
		}
	}
	return death.who
}

// lostPeers returns the complaints of a closed connection, and the hosts that they name which have not lost a peer themselves.
func (a *attempt) lostPeers() (lost []*complaint, gone []string) {
	timeout := a.firstReport(parse.EventTimeout)
	var peers []string
	for _, c := range a.saying(sayPeerGone) {
		address, _ := c.peer()
		peer := a.whois().hostAt(address)
		ownProxy := peer != "" && bareAddress(peer) == bareAddress(c.who.host)
		if !ownProxy && !precedes(timeout, c.line) && !a.inTeardown(c) {
			lost, peers = append(lost, c), append(peers, peer)
		}
	}
	mourners := setOf(blaming(lost).Hosts)
	return lost, keeping(peers, func(peer string) bool { return peer != "" && !mourners[peer] })
}

func checkNamedPeer(a *attempt) *Finding {
	if a.finished || a.firstAlarm() != nil {
		return nil
	}
	lost, gone := a.lostPeers()
	if len(lost) == 0 {
		return nil
	}
	witness := cmp.Or(words.Hosts(blaming(lost).Hosts), "The process that prints this")
	return &Finding{
		Severity: errorIf(a.failed), Hosts: gone, Evidence: quoting(lost),
		Message: "A process" + atHosts(gone) + " closed its connections, and the input does not say why",
		Detail:  witness + " only noticed it. That peer died, or ended while the others still needed it.",
		Fix:     "Read the end of that peer's own output, and its exit code. Analyse the logs of all hosts together.",
		Confirm: "Run dmesg -T | grep -iE 'killed process|xid|segfault' on the peer's host.",
	}
}
