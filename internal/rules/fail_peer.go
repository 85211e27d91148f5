package rules

import (
	"cmp"
	"fmt"
	"net/netip"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

var signalNames = map[int]string{
	parsed.SIGHUP: "SIGHUP", parsed.SIGINT: "SIGINT", parsed.SIGILL: "SIGILL", parsed.SIGABRT: "SIGABRT", parsed.SIGBUS: "SIGBUS",
	parsed.SIGFPE: "SIGFPE", parsed.SIGKILL: "SIGKILL", parsed.SIGSEGV: "SIGSEGV", parsed.SIGTERM: "SIGTERM",
}

func signalName(signal int) string {
	return cmp.Or(signalNames[signal], fmt.Sprintf("signal %d", signal))
}

// deaths returns the processes that ended for a reason of their own, the earliest first as far as that is known.
func (l *launch) deaths() []model.Event {
	var deaths []model.Event
	for _, cause := range l.Causes {
		deaths = append(deaths, cause.Event)
	}
	return append(deaths, l.rasDeaths()...)
}

// lossOfPeer returns a line in which a process finds that another is gone or does not answer.
func (l *launch) lossOfPeer() parse.Line {
	if lost := l.warnsOf(message.SaysPeerGone, message.SaysRetryExceeded, message.SaysCannotConnect, message.SaysFabricError); len(lost) > 0 {
		return lost[0].Line
	}
	for _, r := range l.Events[parsed.EventNCCLError] {
		if r.Match.Has(message.RemoteExit) {
			return r.Line
		}
	}
	return l.FirstEvent(parsed.EventPeerLost, parsed.EventTimeout, parsed.EventInitTimeout)
}

var _ = register(&rule{
	Doc: Doc{
		ID: "peer-died", Severity: Error, Title: "One process or node died, and the others report its loss",
		Evidence: "A process that had met no trouble ends by a signal, the scheduler loses a node, RAS lists a process as dead, " +
			"or it alone left no Flight Recorder dump. Without that process's log, the peer that the others' errors name.",
		NotThis: "A \"remote peer\" on the same host just after a proxy error: that is the process's own proxy thread. " +
			"SIGTERM from the launcher, and SIGABRT from the watchdog. A dead rank that printed its cause, which is reported instead.",
		Fix: "Debug that process, and not NCCL: its own output, just before the end, may have the cause.",
	},
	stage: stageDeath, diagnose: checkPeers,
})

func checkPeers(l *launch) *Finding {
	if l.explained && len(l.Causes) == 0 {
		return checkMissingDump(l) // dumps can show a second fault
	}
	if f := findDeath(l); f != nil && !l.explained && (f.Severity != Warning || !l.suspected) {
		return f
	}
	return nil
}

func findDeath(l *launch) *Finding {
	if lost := l.firstCause(func(e model.Event) bool { return e.Kind == parsed.EventNodeLost }); lost != nil {
		return blameNode(l, lost)
	}
	if killed := l.firstCause(func(e model.Event) bool { return e.Kind == parsed.EventExit }); killed != nil {
		return blameSignal(l, killed)
	}
	if len(l.Causes) > 0 {
		return nil
	}
	if dead := l.rasDeaths(); len(dead) > 0 {
		f := blame([]model.Worker{dead[0].Who})
		f.Message = capitalized(dead[0].Who.Name()) + " is dead or cut off, as RAS reports"
		f.Detail = fmt.Sprintf("The first to end was %s. The other ranks lose their connections to it, or wait for it.",
			dead[0].Who)
		f.Evidence = []parse.Line{dead[0].Line, l.lossOfPeer()}
		f.Confirm = "Look for the process on its node, and read the end of its log and dmesg -T there."
		return f
	}
	return cmp.Or(checkMissingDump(l), checkNamedPeer(l), checkLostOutsideNCCL(l))
}

func blameNode(l *launch, lost []model.Cause) *Finding {
	f := &Finding{Message: "The job lost one of its nodes", Evidence: []parse.Line{lost[0].Line, l.lossOfPeer()}}
	for _, report := range lost {
		if host := report.Match.Text(message.Host); host != "" {
			f.Hosts = append(f.Hosts, host)
			f.Message, f.Evidence[0] = "The job lost its node "+words.Hosts(f.Hosts), report.Line
		}
	}
	f.Detail = "The node crashed, rebooted or lost its network, or the launcher's daemon on it was killed."
	f.Fix = "Have the node checked, and run again without it."
	f.Confirm = "Read the kernel's log on that node, with journalctl -k -b -1 if it has rebooted."
	return f
}

func blameSignal(l *launch, killed []model.Cause) *Finding {
	first := killed[0]
	// Once one process has died the launcher kills the rest, so only a crash is taken to strike several at once.
	if first.Signal() == parsed.SIGKILL {
		killed = killed[:1]
	}
	f, name, _ := l.blameCauses(killed)
	if first.Match.Is(message.LoaderKilled) {
		name = "a data loader worker of " + name
	}
	f.Evidence, f.variant = append(f.Evidence, l.lossOfPeer()), signalName(first.Signal())
	f.Detail = "It printed no error before."
	if first.Who.String() != first.Who.Name() {
		f.Detail = fmt.Sprintf("The first to end was %s. It printed no error before.", first.Who)
	}
	f.Detail = sentences(f.Detail, l.doubtOf(first))
	if first.Signal() != parsed.SIGKILL {
		f.Message = fmt.Sprintf("%s crashed (%s)", capitalized(name), signalName(first.Signal()))
		f.Detail = sentences(f.Detail, "The input does not show in which library.")
		f.Fix = "Get its stack: run again with PYTHONFAULTHANDLER=1 if it is Python, or with core dumps on (ulimit -c unlimited)."
		return f
	}
	f.Message = capitalized(name) + " was killed (SIGKILL)"
	f.Detail = sentences(f.Detail, "The usual sender is the kernel, when the host or the container runs out of memory. Else it was a person or a watchdog.")
	f.Fix = "If it was memory, use less of the host's (data loader workers, checkpoint staging) or raise the job's limit."
	f.Confirm = "Run dmesg -T | grep -i 'killed process' on that host."
	return f
}

// checkLostOutsideNCCL covers a log that has only Gloo's or the store's errors: the cause is in another node's.
func checkLostOutsideNCCL(l *launch) *Finding {
	lost := l.Events[parsed.EventPeerLost]
	if len(lost) == 0 || l.Outcome != model.Failed || l.Ending != lost[0].Line {
		return nil
	}
	f := &Finding{
		Message:  "Another process of the job ended first, and the input does not say why",
		Detail:   "These ranks only lost their connection to it. It died, or ended while they still needed it.",
		Evidence: []parse.Line{lost[0].Line},
		Fix:      "Analyse the output of all nodes together.",
	}
	for _, e := range lost {
		address := e.Match.Text(message.StoreAddress)
		if parsed, err := netip.ParseAddr(address); address == "" || address == "localhost" || err == nil && !parsed.IsGlobalUnicast() {
			continue
		}
		f.Hosts, f.Evidence = []string{model.BareAddress(l.HostAt(address))}, []parse.Line{e.Line}
		f.Message = "A process" + atHosts(f.Hosts) + " ended first, and the input does not say why"
		f.Fix = "Read the end of that host's output, or analyse the output of all nodes together."
		break
	}
	return f
}

// lostPeers returns the warns of a closed connection,
// and the hosts that they name which have not lost a peer themselves.
func (l *launch) lostPeers() (lost []*warn, gone []string) {
	timeout := l.FirstEvent(parsed.EventTimeout)
	var peers []string
	for _, c := range l.warnsOf(message.SaysPeerGone) {
		address, _ := c.peer()
		peer := l.HostAt(address)
		ownProxy := peer != "" && model.BareAddress(peer) == model.BareAddress(c.Who.Host)
		if !ownProxy && !parsed.Precedes(timeout, c.Line) && !l.inTeardown(c) {
			lost, peers = append(lost, c), append(peers, peer)
		}
	}
	mourners := setOf(blameWarns(lost).Hosts)
	return lost, filter(peers, func(peer string) bool { return peer != "" && !mourners[peer] })
}

func checkNamedPeer(l *launch) *Finding {
	if l.finished || l.Outcome == model.Stopped || l.firstSeriousWarn() != nil {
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
