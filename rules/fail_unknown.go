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

const rerunWithLogs = "NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,ENV,GRAPH,NET NCCL_DEBUG_FILE=nccl.%h.%p.log"

var unexplainedFailure = register(&rule{
	Doc: Doc{
		ID: "unexplained-failure", Severity: Error, Title: "The job failed, and the input does not tell why",
		Evidence: "An error of NCCL or CUDA, a timeout, a crash, or a job stopped before it did any work, and no other rule has the cause. The first WARN that is not a consequence is shown.",
		NotThis:  "Errors while a finished job tears down. \"unhandled system error\", \"internal error\" and torchrun's \"Root Cause\" are never taken for a cause.",
		Fix:      "Run again with " + rerunWithLogs + " on every rank, and analyse those files together with the job's own output.",
	},
	stage: stageUnexplained, yields: true, diagnose: checkAnyFailure,
})

// firstSeriousWarn returns the first complaint that is neither harmless nor a consequence of another, or nil.
func (l *launch) firstSeriousWarn() *warn {
	for _, c := range l.warns {
		if weight := c.weight(); !c.late && weight != echo && weight != tolerated && !l.survived(c) {
			return c
		}
	}
	return nil
}

// survived reports whether the process is known to have gone on after a WARN that no rule knows.
func (l *launch) survived(c *warn) bool {
	process := c.who.Process
	if c.symptom != message.NoSymptom || c.quoted || process == nil {
		return false
	}
	return l.finished || completedAfter(process, c.line) ||
		slices.ContainsFunc(l.Tables, func(t *parse.Table) bool { return len(t.Rows) > 0 && precedes(c.line, t.Rows[len(t.Rows)-1].Line) })
}

// leadFor says what is known of a WARN that no rule could pin down, or nothing.
func leadFor(c *warn) string { return c.match.Entry().Meaning }

func checkAnyFailure(l *launch) *Finding {
	if l.Outcome == topo.Finished || l.Outcome == topo.Stopped {
		return nil
	}
	f := cmp.Or(checkUnknownError(l), unexplainedTimeouts(l), checkBareError(l), checkWaiting(l), checkBadExit(l), checkStopped(l))
	if f != nil {
		f.Detail = sentences(f.Detail, l.coverage())
	}
	return f
}

func checkUnknownError(l *launch) *Finding {
	first := l.firstSeriousWarn()
	if first == nil || !l.failed && !l.crashed() {
		return nil
	}
	f := blameWarns(filter(l.warns, func(c *warn) bool { return c.text == first.text }))
	f.Message = "NCCL failed" + atHosts(f.Hosts) + ": " + excerpt(first.text)
	f.Detail = cmp.Or(leadFor(first), "This is the first WARN that is not a consequence of another, and no rule knows its cause.")
	f.Evidence = append(f.Evidence, l.FirstEvent(parse.EventNCCLError, parse.EventTimeout, parse.EventExit))
	if first.site != "" && l.hasInfoLog() {
		f.Fix = "Read NCCL's source at " + first.site + " for the condition, and search NCCL's issues for this text. For more of the context, run again with " + rerunWithLogs + " on every rank."
	}
	return f
}

func (l *launch) hasInfoLog() bool {
	return slices.ContainsFunc(l.Processes, func(p *topo.Process) bool { return p.Bootstrap.Known() || p.Network.Known() || len(p.Ranks) > 0 })
}

// crashed reports whether the launcher saw a process fail, other than by its own request to stop.
func (l *launch) crashed() bool { return l.firstBadExit() != nil }

func (l *launch) firstBadExit() *topo.Event {
	stop := l.FirstEvent(parse.EventStopped)
	for i, r := range l.Events[parse.EventExit] {
		if signal := r.Signal(); r.Code != 0 && signal != parse.SIGINT && signal != parse.SIGTERM && !precedes(stop, r.Line) {
			return &l.Events[parse.EventExit][i]
		}
	}
	return nil
}

func checkBareError(l *launch) *Finding {
	reports := l.Events[parse.EventNCCLError]
	if len(reports) == 0 {
		return nil
	}
	f := &Finding{Message: "NCCL returned an error" + atHosts(blame(workersOfEvents(reports)).Hosts) + ", and the input cannot tell why", Evidence: []parse.Line{reports[0].Line}}
	f.Detail = "An error code is never the cause. The WARN that goes with it is printed only with NCCL_DEBUG set, and by the rank that failed first."
	if reports[0].Match.Is(message.WatchdogStuck) {
		f.Message = "PyTorch's watchdog is itself stuck" + atHosts(blame(workersOfEvents(reports)).Hosts) + ", and the input cannot tell why"
		f.Detail = "A call of CUDA or NCCL does not return, or another thread holds Python's lock. That is usually a consequence of a hang elsewhere."
		f.Confirm = confirmStack
	}
	if echoes := l.warnsOf(message.SaysKnockOn, message.SaysPeerGone); len(echoes) > 0 {
		f.Detail = "Every WARN in the input is a consequence of an earlier failure, which must be in the output of another rank."
		if echoes[0].quoted {
			f.Detail = "The framework quotes only a process's last WARN, and this one is a consequence of an earlier failure, in that rank or another."
		}
		f.Evidence = append(f.Evidence, echoes[0].line)
	}
	return f
}

func checkBadExit(l *launch) *Finding {
	exit := l.firstBadExit()
	if exit == nil || slices.ContainsFunc(l.Tables, hasWrongValues) { // nccl-tests exits with 1 after those
		return nil
	}
	f := blame([]topo.Worker{exit.Who})
	name := capitalized(exit.Who.Name())
	switch {
	case exit.Signal() > 0:
		f.Message = fmt.Sprintf("%s ended by %s, and the input cannot tell why", name, signalName(exit.Signal()))
	case exit.Match.Is(message.ChildFailed, message.EngineDied) && !exit.Match.Has(message.Code):
		f.Message = name + " failed, and the input cannot tell why"
	default:
		f.Message = fmt.Sprintf("%s ended with exit code %d, and the input cannot tell why", name, exit.Code)
	}
	f.Severity, f.Evidence = errorIf(!l.finished), []parse.Line{exit.Line}
	if exit.Match.Is(message.LaunchRefused) {
		f.Message, f.Detail = "The launcher could not start the job", "Neither the program nor NCCL has run."
		f.Fix = "Correct what the launcher names there: the program's path, or the number of nodes and tasks."
		return f
	}
	f.Detail = "The input has no error of NCCL, and no exception before that."
	f.Fix = "Read that process's own output just before its end. If the launcher writes each rank's to a file, pass those files too."
	return f
}

// checkWaiting covers the timeouts of Gloo, of PyTorch's store and of nccl-tests.
func checkWaiting(l *launch) *Finding {
	waiting := l.Events[parse.EventWaited]
	if len(waiting) == 0 || l.Outcome != topo.Hung {
		return nil
	}
	f := &Finding{Message: "A wait timed out, and the input cannot tell why", Evidence: []parse.Line{waiting[0].Line}}
	f.Detail = waiting[0].Match.Entry().Meaning
	if !waiting[0].Match.Is(message.TestTimeout) {
		f.Detail = sentences(f.Detail, l.silentAmong(workersOfEvents(waiting)))
		f.Fix, f.Confirm = "Find what keeps the ranks that report nothing. A longer timeout helps only if they are merely slow.", confirmStack
	}
	return f
}

// silentAmong names the ranks that are not among those which wait, where the size of the job is known.
func (l *launch) silentAmong(waiting []topo.Worker) string {
	spoke := setOf(distinctRanks(waiting))
	var silent []int
	for rank := range l.WorldSize() {
		if !spoke[rank] {
			silent = append(silent, rank)
		}
	}
	if len(spoke) == 0 || len(silent) == 0 {
		return ""
	}
	return fmt.Sprintf("Of the %d ranks, %s %s no timeout in this input.", l.WorldSize(), words.Ranks(silent), agree(len(silent), "reports", "report"))
}

func checkStopped(l *launch) *Finding {
	if !l.troubled {
		return nil
	}
	f := &Finding{Message: "The job was stopped before its first collective finished, and the input cannot tell why"}
	if l.StuckInInit() {
		f.Message = "The job was stopped while NCCL was starting up, and the input cannot tell why"
		f.Detail = "No rank prints Init COMPLETE and none warns. A rank that never calls NCCL looks like this, and so does a firewall that drops packets."
	}
	f.Evidence = []parse.Line{l.FirstEvent(parse.EventStopped)}
	if table := l.EmptyTable(); table != nil {
		f.Evidence = append(f.Evidence, table.Start)
	} else if len(l.Processes) > 0 {
		f.Evidence = append(f.Evidence, l.Processes[0].Last)
	}
	f.Confirm = "While the job hangs, take the stack of a rank on each host: gdb -p PID -batch -ex 'thread apply all bt'."
	return f
}

var _ = register(&rule{
	Doc: Doc{
		ID: "collnet-failed", Severity: Warning, Title: "SHARP was asked for and could not be set up",
		Evidence: "\"Cannot initialize CollNet\", or an error of the SHARP plugin as it starts. NCCL goes on with rings and trees.",
		NotThis:  "\"Failed to find ncclCollNetPlugin symbol\", which only probes a plugin.",
		Fix:      "Check that sharp_am runs on the fabric and that the job may reserve SHARP trees. If the fabric has no SHARP, unset NCCL_COLLNET_ENABLE.",
	},
	stage: stageTransport, diagnose: checkCollNet,
})

func checkCollNet(l *launch) *Finding {
	complaints := l.warnsOf(message.SaysNoCollNet)
	if len(complaints) == 0 || l.explained {
		return nil
	}
	return &Finding{
		Message:  "SHARP could not be set up, so the switches do not help with reductions",
		Detail:   "The job runs on rings and trees instead. That costs all-reduce time, most of all on many nodes.",
		Evidence: quoteWarns(complaints), Confirm: "Run sharp_hello -d DEVICE:1 on one of the nodes.",
	}
}

var _ = register(&rule{
	Doc: Doc{
		ID: "unknown-warning", Severity: Warning, Title: "NCCL printed a WARN that no rule knows",
		Evidence: "A WARN that is neither a known cause, a consequence of one, nor known to be harmless. It is a note where the process is seen to go on after it.",
		NotThis:  "WARNs that follow from a cause which is reported.",
		Fix:      "Read NCCL's or the plugin's source at the place that the line names. If the job failed, run again with " + rerunWithLogs + " on every rank.",
	},
	stage: stageComparison, diagnose: checkOtherWarnings,
})

func checkOtherWarnings(l *launch) *Finding {
	unknown := filter(l.warns, func(c *warn) bool {
		if l.explained {
			return c.symptom == message.NoSymptom && !c.late && l.survived(c)
		}
		return c.symptom == message.NoSymptom || c.weight() == echo && !l.inTeardown(c) && !l.hasWarn(message.SaysPeerGone)
	})
	if len(unknown) == 0 {
		return nil
	}
	serious := filter(unknown, func(c *warn) bool { return !l.survived(c) })
	f := &Finding{Detail: "The input does not show whether the job went on after it."}
	if len(serious) == 0 {
		f.Severity, f.Detail, serious = Note, "The job went on after it.", unknown
	}
	kinds := groupBy(serious, func(c *warn) string { return c.site })
	slices.SortStableFunc(kinds, func(a, b []*warn) int { return compareLines(a[0].line, b[0].line) })
	f.Hosts = blameWarns(serious).Hosts
	f.Message = "NCCL warns: " + excerpt(strings.TrimSpace(kinds[0][0].text))
	f.Detail = sentences(cmp.Or(leadFor(kinds[0][0]), "No rule knows the cause of this WARN"+atHosts(f.Hosts)+"."), f.Detail)
	if kinds[0][0].weight() == echo {
		f.Detail = "This line is never a cause. It follows from an earlier failure, of this process or a peer, which is not in the input."
		f.Fix = "Analyse the whole logs of all ranks."
	}
	for _, kind := range kinds[:min(len(kinds), maxEvidence)] {
		f.Evidence = append(f.Evidence, kind[0].line)
	}
	return f
}

// inTeardown reports whether a consequence of some closed connection belongs to the end of a job that did not fail.
func (l *launch) inTeardown(c *warn) bool {
	if c.weight() != echo || l.failed {
		return false
	}
	return l.finished || c.is(message.ClosedAtTeardown) || c.who.Process != nil && c.who.Process.TornDown()
}
