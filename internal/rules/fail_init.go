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

var initIncomplete = register(&rule{
	Doc: Doc{
		ID: "init-incomplete", Severity: Error, Title: "Some ranks never join the communicator",
		Evidence: "Fewer Init START lines than ranks, no Init COMPLETE and no error. Or PyTorch times out while " +
			"it fetches the ncclUniqueId from rank 0 of a group.",
		NotThis: "A log of only one of the nodes, or one that was cut. NCCL_DEBUG unset on some ranks. Any " +
			"earlier WARN, which is reported instead.",
		Fix: "Find what keeps the absent ranks from their first NCCL call: work that only some ranks do, a " +
			"blocked MPI call, or a world size larger than the number of processes.",
	},
	stage: stageHang, needs: []*rule{straggler, gpuStuck, deadlock}, yields: true, diagnose: checkInit,
})

func checkInit(l *launch) *Finding {
	f := checkUniqueID(l)
	if f == nil && l.firstSeriousWarn() == nil && !l.finished {
		f = cmp.Or(checkAbsentRanks(l), checkAbsentProcesses(l))
	}
	if f != nil {
		f.Confirm = cmp.Or(f.Confirm, confirmStack)
	}
	return f
}

func checkUniqueID(l *launch) *Finding {
	waiting := l.Events[parsed.EventInitTimeout]
	if len(waiting) == 0 {
		return nil
	}
	first := waiting[0]
	f := &Finding{Message: "Rank 0 of a process group never began to create its communicator"}
	// The key is a counter for collectives, and a pair of ranks for sends and receives.
	// A subgroup's rank 0 may be any rank.
	subgroup := first.Rank >= 0 && first.Rank != first.GroupRank
	if !subgroup && !first.Match.Has(message.PeerInKey) {
		root := l.Identify(0, "", 0)
		f = blame([]model.Worker{root})
		f.Message = capitalized(root.Name()) + " never began to create the communicator"
	}
	f.Detail = "The other ranks wait for it to publish NCCL's unique id, which it does at its first collective."
	if first.Match.Has(message.StoreLoss) {
		f.Detail += " Their connection to the store broke, so the process that holds it has probably died: read its output."
	} else {
		f.Workaround = "A longer timeout in init_process_group helps if rank 0 is only slow, at the price of " +
			"noticing real hangs later."
	}
	f.Evidence = []parse.Line{first.Line}
	return f
}

func checkAbsentRanks(l *launch) *Finding {
	hung := l.troubled || l.HasEvent(parsed.EventStopped)
	if !hung && !l.StuckInInit() {
		return nil
	}
	for _, comm := range l.Communicators {
		started := filter(comm.Ranks, func(rank *model.Rank) bool { return rank.Started.Seen() })
		size := comm.Size.Value
		// A rank that has printed its trees or connections has heard from all the others.
		if len(started) == 0 || len(started) >= size || size > parsed.MaxRanks ||
			slices.ContainsFunc(comm.Ranks, pastBootstrap) {
			continue
		}
		absent := l.absentFrom(comm, started)
		f := blame(absent)
		name, count := nameWorkers(absent)
		f.Message = fmt.Sprintf("%s never %s the communicator", capitalized(name), agree(count, "joins", "join"))
		f.Detail = fmt.Sprintf("%d of its %d ranks print Init START and wait; none prints Init COMPLETE.", len(started),
			size)
		f.Evidence = []parse.Line{
			started[0].Line(started[0].Started), l.FirstEvent(parsed.EventStopped, parsed.EventTimeout),
		}
		located := slices.ContainsFunc(absent, func(p model.Worker) bool { return p.Host != "" }) ||
			len(l.Processes) > len(started)
		switch oneLog := !located && !l.SpansHosts() && size%len(started) == 0; {
		case oneLog:
			f = &Finding{
				Severity: errorIf(hung), Evidence: f.Evidence,
				Message: "Start-up does not finish, and the input has the log of one node only",
			}
			f.Detail = fmt.Sprintf("It shows %d of %d ranks. The others may be late, dead or unreachable.",
				len(started), size)
			f.Fix = "Analyse the logs of all nodes together."
			if !hung {
				f.Severity = Note
			}
		case !hung:
			f.Severity = Warning
			f.Detail += " If the log was cut short or lacks a host's output, this means nothing."
		}
		return f
	}
	return nil
}

func pastBootstrap(rank *model.Rank) bool {
	return rank.Completed.Seen() || rank.Trees.Seen() || len(rank.Connections) > 0
}

func heardFromAll(process *model.Process) bool {
	return slices.ContainsFunc(process.Ranks, pastBootstrap)
}

func (l *launch) absentFrom(comm *model.Communicator, started []*model.Rank) []model.Worker {
	present := map[int]bool{}
	joined := map[*model.Process]bool{}
	for _, rank := range started {
		present[rank.Number], joined[rank.Process] = true, true
	}
	idle := model.OnePerHost(filter(l.Processes, func(p *model.Process) bool { return !joined[p] }))
	var absent []model.Worker
	for number := range comm.Size.Value {
		if present[number] {
			continue
		}
		who := model.Worker{Rank: number, Device: -1}
		if comm.Size.Value == l.WorldSize() {
			who = l.WorkerOfRank(number)
			if who.Host == "" && len(idle) == 1 {
				who.Host = idle[0].Host.Name
			}
		}
		absent = append(absent, who)
	}
	return absent
}

// checkAbsentProcesses covers the releases before 2.23,
// in which a rank prints nothing of its communicator until all have arrived.
func checkAbsentProcesses(l *launch) *Finding {
	table := l.EmptyTable()
	if table == nil || !l.troubled || !l.StuckInInit() || slices.ContainsFunc(l.Processes, heardFromAll) {
		return nil
	}
	var absent []model.Worker
	var line parse.Line
	for _, device := range table.Devices {
		if l.ProcessWithPID("", device.PID) == nil && l.ProcessWithPID(device.Host, device.PID) == nil {
			absent, line = append(absent, l.WorkerOfRank(device.Rank)), cmp.Or(line, device.Line)
		}
	}
	if len(absent) == 0 {
		return nil
	}
	f := blame(absent)
	name, count := nameWorkers(absent)
	f.Message = fmt.Sprintf("%s %s no NCCL line, and start-up does not finish",
		capitalized(name), agree(count, "prints", "print"))
	f.Detail = "Either they never call NCCL, or the launcher does not pass NCCL_DEBUG to their host (mpirun needs " +
		"-x NCCL_DEBUG) and its error is hidden."
	f.Evidence = []parse.Line{line, l.FirstEvent(parsed.EventStopped)}
	return f
}

// coverage says how much of the job the input shows, where that is not all of it.
func (l *launch) coverage() string {
	size, seen := l.WorldSize(), 0
	for who := range l.Workers() {
		if who.Process != nil {
			seen++
		}
	}
	if seen == 0 || seen >= size {
		return ""
	}
	return fmt.Sprintf("The input has NCCL's lines of %d of the %s.", seen, words.Count(size, "rank"))
}
