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

// deaths returns the processes that ended for a reason of their own, the earliest first as far as that is known.
func (a *attempt) deaths() []report {
	victims := map[hostAndPID]bool{}
	ranks := map[int]bool{}
	for _, who := range slices.Concat(complainers(keeping(a.complaints, func(c *complaint) bool { return c.symptom.weight() == echo || c.symptom.weight() == clue })),
		reporters(a.reports[parse.EventTimeout]), reporters(a.reports[parse.EventInitTimeout]), reporters(a.reports[parse.EventNCCLError])) {
		victims[hostAndPID{who.host, who.pid}], ranks[who.rank] = true, true
	}
	// What ends after a timeout or a cancellation was ended by it.
	timeout, stop := a.firstReport(parse.EventTimeout), a.firstReport(parse.EventStopped)
	own := func(r report) bool {
		victim := r.who.pid != 0 && victims[hostAndPID{r.who.host, r.who.pid}] || r.who.rank >= 0 && ranks[r.who.rank]
		return !victim && !precedes(timeout, r.Line) && !precedes(stop, r.Line)
	}
	raised := keeping(slices.Concat(a.reports[parse.EventCUDAError], a.reports[parse.EventException]), func(r report) bool {
		return own(r) && !matchesAnyWording(r.Text, "1EB", "NCCL", "nccl", "Connection reset", "Connection closed", "Broken pipe", "SignalException", "timed out", "Timeout")
	})
	slices.SortStableFunc(raised, func(x, y report) int { return compareLines(x.Line, y.Line) })
	killed := keeping(a.reports[parse.EventExit], func(r report) bool { return fatalSignals[signalOf(r.Code)] != "" && own(r) })
	slices.SortStableFunc(killed, func(x, y report) int {
		// A launcher's summary has the time and the host, which its first line lacks.
		return cmp.Or(cmp.Compare(cmp.Or(x.Time, "~"), cmp.Or(y.Time, "~")), compareLines(x.Line, y.Line))
	})
	if len(raised) > 0 && len(killed) > 0 && !precedes(raised[0].Line, killed[0].Line) {
		return slices.Concat(killed, raised, a.rasDeaths())
	}
	return slices.Concat(raised, killed, a.rasDeaths())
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

func peerDied() *rule {
	return &rule{stage: stageFailure, run: diagnosing(unlessExplained(checkPeers)), Doc: Doc{
		ID: "peer-died", Severity: Error, Title: "One process died, and the others report its loss",
		Evidence: "A process ends by a signal or an exception of its own, or RAS lists it as dead, and others report a closed connection, retries exceeded or a timeout. Without its log, the peer that those errors name.",
		NotThis:  "A \"remote peer\" on the same host just after a proxy error: that is the process's own proxy thread. SIGTERM from the launcher, and SIGABRT from the watchdog. A dead rank that printed a known cause, which is reported instead.",
		Fix:      "Debug that process, and not NCCL: its own output, just before the end, has the cause.",
	}}
}

func checkPeers(a *attempt) *Finding {
	deaths, loss := a.deaths(), a.lossOfPeer()
	// Over P2P the survivors print nothing, but an exception with no survivor to mourn it is the whole job's.
	if len(deaths) == 0 || !loss.Seen() && (len(a.processes) < 2 && deaths[0].Kind != parse.EventRAS || isException(deaths[0]) && !a.lonelyException(deaths)) {
		return checkNamedPeer(a)
	}
	first := deaths[0]
	if !first.who.known() {
		first.who = a.identify(deaths)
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

// lonelyException reports whether a minority of the job's ranks raised an exception, and the launcher then ended the job.
func (a *attempt) lonelyException(deaths []report) bool {
	raisers := setOf(accusing(reporters(deaths)).Ranks)
	return len(raisers) > 0 && 2*len(raisers) <= len(a.processes) && a.reported(parse.EventExit)
}

// identify names the process behind a traceback that has no prefix, from the launcher's report in the same file.
func (a *attempt) identify(deaths []report) party {
	for _, r := range a.reports[parse.EventExit] {
		if r.who.known() && r.Code != 0 && precedes(deaths[0].Line, r.Line) && (isException(deaths[0]) && signalOf(r.Code) == 0 || r.Code == deaths[0].Code) {
			return r.who
		}
	}
	return nobody
}

// checkNamedPeer blames the hosts that others have lost, and that have not lost a peer themselves.
func checkNamedPeer(a *attempt) *Finding {
	if a.finished || slices.ContainsFunc(a.complaints, func(c *complaint) bool {
		return c.symptom.weight() != echo && c.symptom.weight() != tolerated && !a.shrugsOff(c)
	}) {
		return nil
	}
	timeout := a.firstReport(parse.EventTimeout)
	lost := keeping(a.saying(sayPeerGone), func(c *complaint) bool {
		address, _ := c.peer()
		return (address == "" || bareAddress(a.whois().hostAt(address)) != bareAddress(c.who.host)) && !precedes(timeout, c.line) && !a.inTeardown(c)
	})
	if len(lost) == 0 {
		return nil
	}
	mourners := setOf(blaming(lost).Hosts)
	var gone []string
	for _, c := range lost {
		if address, _ := c.peer(); address != "" && !mourners[a.whois().hostAt(address)] {
			gone = append(gone, a.whois().hostAt(address))
		}
	}
	return &Finding{
		Severity: errorIf(a.failed), Hosts: gone, Evidence: quoting(lost),
		Message: "A process" + atHosts(gone) + " closed its connections, and the input does not say why",
		Detail:  fmt.Sprintf("%s only noticed it. That peer died, or ended while the others still needed it.", cmp.Or(words.Hosts(blaming(lost).Hosts), "The process that prints this")),
		Fix:     "Read the end of that peer's own output, and its exit code. Analyse the logs of all hosts together.",
		Confirm: "Run dmesg -T | grep -iE 'killed process|xid|segfault' on the peer's host.",
	}
}
