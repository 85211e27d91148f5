package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

const rerunWithLogs = "NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,ENV,GRAPH,NET NCCL_DEBUG_FILE=nccl.%h.%p.log"

var unexplainedFailure = register(&rule{
	Doc: Doc{
		ID: "unexplained-failure", Severity: Error, Title: "The job failed, and the input does not tell why",
		Evidence: "An error of NCCL or CUDA, a timeout, a crash, or a job stopped before it did any work, and no other rule has the cause. The first WARN that is not a consequence is shown, with what it usually means.",
		NotThis:  "Errors while a finished job tears down. \"unhandled system error\", \"internal error\" and torchrun's \"Root Cause\" are never taken for a cause.",
		Fix: "Run again with " + rerunWithLogs +
			" on every rank, and analyse those files together with the job's own output.",
	},
	stage: stageUnexplained, yields: true, diagnose: checkAnyFailure,
})

func checkAnyFailure(l *launch) *Finding {
	if l.Outcome == model.Finished || l.Outcome == model.Stopped {
		return nil
	}
	f := cmp.Or(checkUnknownError(l), unexplainedTimeouts(l), checkBareError(l), checkWaiting(l),
		checkBadExit(l), checkStopped(l))
	if f != nil {
		f.Detail = sentences(f.Detail, l.coverage())
		f.CausedBy = l.fleetCause(l.Launch)
		f.variant += f.CausedBy
	}
	return f
}

func (l *launch) hasInfoLog() bool {
	return slices.ContainsFunc(l.Processes, func(p *model.Process) bool {
		return p.Bootstrap.Known() || p.Network.Known() || len(p.Ranks) > 0
	})
}

// crashed reports whether the launcher saw a process fail, other than by its own request to stop.
func (l *launch) crashed() bool { return l.firstBadExit() != nil }

func (l *launch) firstBadExit() *model.Event {
	stop := l.FirstEvent(parsed.EventStopped)
	for i, r := range l.Events[parsed.EventExit] {
		if signal := r.Signal(); r.Code != 0 && signal != parsed.SIGINT && signal != parsed.SIGTERM &&
			!parsed.Precedes(stop, r.Line) {
			return &l.Events[parsed.EventExit][i]
		}
	}
	return nil
}

func checkBareError(l *launch) *Finding {
	reports := l.Events[parsed.EventNCCLError]
	if len(reports) == 0 {
		return nil
	}
	f := &Finding{reportedOn: blame(workersOfEvents(reports)).Hosts, Evidence: []parse.Line{reports[0].Line}}
	f.Message = "NCCL returned an error" + atHosts(f.reportedOn) + ", and the input cannot tell why"
	f.Detail = "An error code is never the cause. The WARN that goes with it is printed only with NCCL_DEBUG set, and by the rank that failed first."
	if reports[0].Match.Is(message.WatchdogStuck) {
		f.Message = "PyTorch's watchdog is itself stuck" + atHosts(f.reportedOn) + ", and the input cannot tell why"
		f.Detail = "A call of CUDA or NCCL does not return, or another thread holds Python's lock. That is usually a consequence of a hang elsewhere."
		f.Confirm = confirmStack
	}
	if echoes := l.warnsOf(message.SaysKnockOn, message.SaysPeerGone); len(echoes) > 0 {
		f.Detail = "Every WARN in the input is a consequence of an earlier failure, which must be in the output of another rank."
		if echoes[0].Quoted {
			f.Detail = "The framework quotes only a process's last WARN, and this one is a consequence of an earlier failure, in that rank or another."
		}
		f.Evidence = append(f.Evidence, echoes[0].Line)
	}
	return f
}

func checkBadExit(l *launch) *Finding {
	exit := l.firstBadExit()
	if exit == nil || slices.ContainsFunc(l.Tables, hasWrongValues) { // nccl-tests exits with 1 after those
		return nil
	}
	f := blame([]model.Worker{exit.Who})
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
	waiting := l.Events[parsed.EventWaited]
	if len(waiting) == 0 || l.Outcome != model.Hung {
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
func (l *launch) silentAmong(waiting []model.Worker) string {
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
	return fmt.Sprintf("Of the %d ranks, %s %s no timeout in this input.", l.WorldSize(), words.Ranks(silent),
		agree(len(silent), "reports", "report"))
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
	f.Evidence = []parse.Line{l.FirstEvent(parsed.EventStopped)}
	if table := l.EmptyTable(); table != nil {
		f.Evidence = append(f.Evidence, table.Start)
	} else if len(l.Processes) > 0 {
		f.Evidence = append(f.Evidence, l.Processes[0].Last.Line())
	}
	f.Confirm = "While the job hangs, take the stack of a rank on each host: gdb -p PID -batch -ex 'thread apply all bt'."
	return f
}
