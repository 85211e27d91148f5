package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// The ends that a job meets around its program: at the hands of the scheduler, the kernel or the launcher's rendezvous.

var _ = register(&rule{
	Doc: Doc{
		ID: "job-stopped", Severity: Error, Title: "The job was ended from outside",
		Evidence: "A time limit, a cancellation, preemption, or SIGTERM, SIGHUP or SIGINT to the launcher, with nothing wrong before. " +
			"It is a warning where a server or a finished benchmark is stopped. " +
			"A time limit stands beneath an error that says why the job was slow.",
		NotThis: "A job that had hung or failed, and then ran into its limit. A server that is shut down.",
		Fix:     "Find out who sent the signal: the scheduler, a user, or a launcher after a failure on a node whose output is not in the input.",
	},
	stage: stageStopped, yields: true, diagnose: checkStop,
})

// stopReason returns the line that best says why the launch was stopped, or nil.
// The scheduler's may come after the launcher's.
func (l *launch) stopReason() *model.Event {
	stops := l.Events[parsed.EventStopped]
	for _, entry := range []*message.Entry{
		message.TimeLimit, message.Preempted, message.Evicted, message.Cancelled, message.LauncherSignalled,
	} {
		if i := slices.IndexFunc(stops, func(e model.Event) bool { return e.Match.Is(entry) }); i >= 0 {
			return &stops[i]
		}
	}
	return l.Stop
}

func checkStop(l *launch) *Finding {
	if l.Outcome != model.Stopped {
		return nil
	}
	stop := l.stopReason()
	f := &Finding{
		Evidence: []parse.Line{stop.Line},
		Detail:   "Nothing had failed before, and any errors after it are those of ranks that are being stopped.",
	}
	const mayHaveHung = "If it had stopped making progress before, it hung: the time of its last output tells."
	switch signal := stop.Signal(); {
	case stop.Match.Is(message.TimeLimit):
		f.Message, f.Confirm = "The job ran into its time limit", mayHaveHung
		f.Fix = "Ask for more time, or save checkpoints and resume from them."
	case stop.Match.Is(message.Preempted):
		f.Message = "The scheduler preempted or requeued the job"
		f.Fix = "Resume from a checkpoint, or use a partition whose jobs are not preempted."
	case stop.Match.Is(message.Evicted):
		f.Message = "Kubernetes evicted the pod"
		f.Fix = "Request what the node was short of in the pod's resources. kubectl describe pod names it."
	case stop.Match.Is(message.Cancelled):
		f.Message, f.Confirm = "The job was cancelled", mayHaveHung
		f.Fix = "Nothing in the job needs fixing. Ask the scheduler who cancelled it."
		if job := stop.Match.Text(message.JobID); job != "" {
			f.Fix = fmt.Sprintf("Nothing in the job needs fixing. sacct -j %s -o State%%30 shows who cancelled it.",
				job)
		}
	case stop.Match.Is(message.StepCancelled):
		f.Message = "Slurm ended the job's step"
		f.Fix = "Read the batch script's own output: Slurm does that after scancel, when a task has failed, and when the script ends before its step."
	case signal == parsed.SIGHUP:
		f.Message = "The job was stopped by SIGHUP: its terminal or SSH session closed"
		f.Fix = "Start it in tmux or with setsid. nohup does not protect torchrun, which installs its own handler for SIGHUP."
	case signal == parsed.SIGINT || signal == 0:
		f.Message, f.Confirm = "The job was interrupted with Ctrl-C", mayHaveHung
		f.Fix = "Nothing in the job needs fixing."
	default:
		f.Message = "The job was stopped from outside, by " + signalName(signal)
	}
	if l.Serves() || len(l.Tables) > 0 && l.RanToEnd() {
		f.Severity, f.Confirm = Warning, ""
	}
	if l.suspectedOfHang {
		f.Severity, f.Detail = Warning, "It may have hung before that."
	}
	f.variant = f.Message
	return f
}

var _ = register(&rule{
	Doc: Doc{
		ID: "host-oom", Severity: Error, Title: "The job ran out of host memory",
		Evidence: "Slurm's oom_kill event, the kernel's \"Killed process\" for one of the job's processes, Kubernetes' OOMKilled, " +
			"a memory limit of PBS or LSF, Ray's memory monitor, or Python's MemoryError.",
		NotThis: "A SIGKILL with no such report, which is peer-died with this as the first suspect. A full GPU (out-of-memory).",
		Fix: "Ask for more host memory (--mem in Slurm, the container's limit in Kubernetes), or use less: " +
			"fewer data loader workers, and no whole copy of the model or the data set in each rank.",
	},
	stage: stageDeath, yields: true, diagnose: checkHostMemory,
})

func checkHostMemory(l *launch) *Finding {
	reports := l.firstCause(func(e model.Event) bool {
		return e.Kind == parsed.EventHostOOM || e.Match.Is(message.KilledForMemory)
	})
	if reports == nil {
		return nil
	}
	f, name, count := l.blameCauses(reports)
	f.Message = fmt.Sprintf("%s %s killed for lack of host memory", capitalized(name), agree(count, "was", "were"))
	f.Detail = "That is the memory of the host or of the job's share of it, and not the GPU's. NCCL is not the cause."
	if reports[0].Match.Is(message.HostAllocationRefused) {
		f.Message, f.Detail = capitalized(name)+" ran out of host memory", sentences(inFrame(reports[0]), f.Detail)
	}
	for _, exit := range l.Events[parsed.EventExit] {
		if exit.Signal() == parsed.SIGKILL {
			f.Evidence = append(f.Evidence, exit.Line)
			break
		}
	}
	return f
}

var _ = register(&rule{
	Doc: Doc{
		ID: "rendezvous-failed", Severity: Error, Title: "The processes could not meet, before any call of NCCL",
		Evidence: "The port of PyTorch's store is taken, its address is unset or cannot be reached, or too few nodes or processes join.",
		NotThis:  "Errors of the store after a rank has died: the host that their remote= names has the cause in its output.",
		Fix:      "Start as many nodes and processes as the job expects, with the same MASTER_ADDR and MASTER_PORT, which all of them can reach.",
	},
	stage: stageDeath, yields: true, diagnose: checkMeeting,
})

func checkMeeting(l *launch) *Finding {
	failed := l.firstCause(func(e model.Event) bool {
		return e.Kind == parsed.EventRendezvous || e.Kind == parsed.EventWaited
	})
	if failed == nil {
		return nil
	}
	// The node that holds the store knows more than those that cannot reach it.
	first := failed[max(0, slices.IndexFunc(failed, func(c model.Cause) bool { return !c.Match.Is(message.StoreUnreachable) }))]
	match := first.Match
	address, port := match.Text(message.StoreAddress), match.Text(message.StorePort)
	f := &Finding{
		Evidence: []parse.Line{first.Line}, Detail: "NCCL has not been called yet.", variant: match.Entry().ID,
	}
	switch {
	case match.Is(message.PortTaken):
		f.Message = "The port of PyTorch's store is taken"
		if port != "" {
			f.Message = "Port " + port + " is taken, so PyTorch's store cannot start"
		}
		f.Detail += " Another job on that host has the port, or a process that an earlier run has left behind."
		f.Fix = "End that process, or give the launcher another port with --master_port or MASTER_PORT."
		f.Confirm = "Run ss -ltnp 'sport = :" + cmp.Or(port, "29500") + "' on the first node."
	case match.Is(message.StoreAddressUnset):
		f.Message = match.Text(message.UnsetName) + " is not set, so PyTorch's processes cannot meet"
		f.Fix = "Start the program with torchrun, or set MASTER_ADDR, MASTER_PORT, RANK and WORLD_SIZE for each process."
	case match.Is(message.StoreUnreachable):
		f.Message = "PyTorch's store cannot be reached"
		if address != "" {
			f.Message += fmt.Sprintf(" at %s, port %s", address, port)
		}
		f.Detail += " The address is wrong or blocked, or the first node never started or has died: read its output."
		f.Confirm = fmt.Sprintf("While the job waits, run nc -vz %s %s on the node that prints this.",
			cmp.Or(address, "$MASTER_ADDR"), cmp.Or(port, "$MASTER_PORT"))
	default:
		f.Message = "Too few nodes or processes reach the rendezvous"
		if match.Has(message.Joined) {
			f.Message = fmt.Sprintf("Only %s of %s reach PyTorch's rendezvous", match.Text(message.Joined),
				match.Text(message.Awaited))
		}
		f.Detail += " The others were not started, have died, or cannot reach the first node."
		f.Confirm = "Read the output of the other nodes, and run nc -vz $MASTER_ADDR $MASTER_PORT there while the job waits."
	}
	return f
}
