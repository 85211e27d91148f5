package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/waits"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

var straggler = register(&rule{
	Doc: Doc{
		ID: "straggler", Severity: Error, Title: "Some ranks never make the call that the others wait in",
		Evidence: "Others wait for a rank, directly or through other groups, and it waits for nobody. Its Flight Recorder dump " +
			"has nothing unfinished, or it prints no timeout when the rest do, or its watchdog's counters, COLL lines or RAS " +
			"counts end early. PyTorch's desync report and monitored barrier name it too.",
		NotThis: "A rank that is behind because it waits in another group. Ranks whose logs are absent. Counters of another " +
			"process group. RAS counts that move between queries, and dumps of a job that is running.",
		Fix: "Find what keeps the rank that is behind: usually a checkpoint, an evaluation or data loading that only it does. " +
			"The ranks that wait are its victims.",
	},
	stage: stageHang, diagnose: checkStraggler,
})

const confirmStack = "While the job hangs, take that rank's stack: py-spy dump --pid PID, or gdb -p PID -batch " +
	"-ex 'thread apply all bt'."

func checkStraggler(l *launch) *Finding {
	h := l.hang(waits.Absent)
	if silent := l.hang(waits.Silent); h == nil && l.firstSeriousWarn() == nil {
		h = silent
	} else if h != nil && silent != nil {
		h.Cause = waits.Joined(h.Cause, silent.Cause)
	}
	if h == nil {
		return nil
	}
	f, first := h.finding(), h.Culprits[0]
	awaited := h.awaiting(first)
	never := "never"
	if h.Kind == waits.Silent {
		never = "probably never"
	}
	snapshot := h.source == model.FromRAS && f.Severity != Error
	if snapshot {
		never = h.agree("has", "have") + " not yet"
	}
	f.Message = fmt.Sprintf("%s %s %s", capitalized(h.name()), never, l.omission(awaited))
	if h.isAtSeveralCalls() {
		f.Message = fmt.Sprintf("%s %s made the calls that the others wait in", capitalized(h.name()), never)
	}
	f.Detail = sentences(h.omissions(), h.victims(awaited), h.whyAbsent(awaited),
		whereRanksAre(awaited.In, awaited.Call), h.unaccounted())
	f.Evidence = []parse.Line{h.lineOf(first, awaited), lineOfWait(awaited)}
	f.Confirm = confirmStack
	if l.HasEvent(parsed.EventTimeout) {
		f.Workaround = "A longer timeout in init_process_group helps if that rank is slow and not stuck, at the price of " +
			"noticing real hangs later."
	}
	switch {
	case h.source == model.FromCollLines && !l.troubled:
		f.Message = "If the job hung where the log ends, " + h.name() + h.agree(" is", " are") + " behind"
		f.Detail = sentences(f.Detail, "A job that was stopped while it ran, or a log that was cut, looks the same.")
	case snapshot:
		f.Detail = sentences(f.Detail, "One snapshot cannot tell a hang from a job in motion.")
		f.Confirm = "Run ncclras again in a minute. If the counts have not moved, take the stack of a rank that is behind " +
			"(py-spy dump --pid PID)."
	}
	return h.placed(f)
}

// omission says what the rank that a wait needs has not done.
func (l *launch) omission(w *waits.Wait) string {
	if !w.Call.IsPointToPoint() {
		return "called " + l.nameWait(w)
	}
	peer, _ := nameParticipants(waits.Who(w.In))
	if w.Call.Operation == parsed.Receive {
		return "sent what " + peer + " waits for" + l.inGroup(w.Group, " in ")
	}
	return "received what " + peer + " sends" + l.inGroup(w.Group, " in ")
}

func (h *hang) isAtSeveralCalls() bool {
	first := h.awaiting(h.Culprits[0])
	return slices.ContainsFunc(h.Culprits[1:min(len(h.Culprits), mostExamined)], func(p *model.Participant) bool {
		return h.nameWait(h.awaiting(p)) != h.nameWait(first)
	})
}

// omissions says what each of the first few culprits has not done, where that differs.
func (h *hang) omissions() string {
	if !h.isAtSeveralCalls() {
		return ""
	}
	var each []string
	for _, p := range h.Culprits[:min(len(h.Culprits), mostTold)] {
		each = append(each, fmt.Sprintf("%s never %s.", capitalized(p.Name()), h.omission(h.awaiting(p))))
	}
	return sentences(each...)
}

// whyAbsent says what shows that the first culprit is not in a call.
func (h *hang) whyAbsent(w *waits.Wait) string {
	first := h.Culprits[0]
	member := memberOf(first, w.For)
	var why string
	switch {
	case member.Source == model.NoSource:
		why = "A rank that is busy elsewhere has no collective to time out in, and prints nothing."
	case member.Source == model.FromDump && first.Dump.Backend == "gloo":
		why = h.lastCall(first)
	case member.Source == model.FromDump:
		why = sentences(h.agree("It has", "They have")+" no collective unfinished, so the CPU is what is stuck.",
			h.lastCall(first))
	case member.Source == model.FromCollLines && len(member.Calls) > 0:
		last := &member.Calls[len(member.Calls)-1]
		why = fmt.Sprintf("The COLL lines of %s end with %s.", first.Worker, nameCall(w.Group, member, last))
	case member.Line == h.FirstEvent(parsed.EventDesync):
		why = "PyTorch says so itself, from what each rank has told it."
	case member.Source == model.FromWatchdog && !w.Group.Unnumbered && first.Known():
		why = fmt.Sprintf("The last that %s enqueued was %d.", first.Worker, member.Enqueued)
	}
	mostAreBehind := len(w.For) > len(w.In)+len(w.Unplaced) && len(w.For) == len(h.Culprits) && !w.Group.Partial
	if mostAreBehind && member.Source >= model.FromWatchdog {
		ahead, _ := nameParticipants(waits.Who(w.In))
		why = sentences(why, fmt.Sprintf("As most of the group is behind, %s may have made a call too many.", ahead))
	}
	return why
}

var gpuStuck = register(&rule{
	Doc: Doc{
		ID: "gpu-stuck", Severity: Error, Title: "A rank made the call, and its GPU does not get through it",
		Evidence: "A rank shows a collective as unfinished that its peers have finished, in its Flight Recorder dump or by timing " +
			"out in an earlier one than most. With TORCH_NCCL_ENABLE_TIMING=1, also one that they have started and it has not.",
		NotThis: "A rank that is held up in an earlier operation. A broadcast or a send, which one side can finish alone. " +
			"Dumps of a job that is running.",
		Fix: "Read dmesg -T on that rank's host for an Xid, and the rank's own output for a CUDA error. If the same GPU does this " +
			"again, drain it. If it moves between GPUs, look for a kernel of the application that faults or never ends.",
	},
	stage: stageHang, diagnose: checkStuckGPU,
})

func checkStuckGPU(l *launch) *Finding {
	h := l.hang(waits.Stuck)
	if h == nil {
		return nil
	}
	f := h.finding()
	f.Message = fmt.Sprintf("The %s of %s %s", h.agree("GPU",
		"GPUs"), h.name(), h.agree("is stuck or has failed", "are stuck or have failed"))
	for _, p := range h.Culprits[:min(len(h.Culprits), mostTold)] {
		at := l.graph.StuckAt(p)
		call := nameCall(at.Group, at.Member, at.Call) + l.inGroup(at.Group, " of ")
		if len(at.Passed) == 0 {
			f.Detail = sentences(f.Detail, fmt.Sprintf("%s enqueued %s, and its GPU never started it.",
				capitalized(p.Name()), call))
			f.Evidence = append(f.Evidence, at.Member.LineOf(at.Call))
			continue
		}
		peers, count := nameParticipants(waits.Who(at.Passed))
		f.Detail = sentences(f.Detail, fmt.Sprintf("%s is still in %s, which %s %s finished.",
			capitalized(p.Name()), call, peers, agree(count, "has", "have")))
		f.Evidence = append(f.Evidence, at.Member.LineOf(at.Call), at.Passed[0].LineOf(nil))
	}
	if site := l.graph.StuckAt(h.Culprits[0]).Call.Signature; site.Site.File != "" {
		f.Detail = sentences(f.Detail, fmt.Sprintf("%s made that call in %s.",
			capitalized(h.Culprits[0].Name()), nameSite(site)))
	}
	f.Detail = sentences(f.Detail, h.victims(nil), h.unaccounted())
	f.Confirm = "Analyse these files again together with dmesg -T from that host."
	if h.source != model.FromDump {
		at := l.graph.StuckAt(h.Culprits[0])
		f.Message = fmt.Sprintf("%s %s stuck in %s, which the others have passed",
			capitalized(h.name()), h.agree("is", "are"),
			nameCall(at.Group, at.Member, at.Call))
		f.Detail = sentences(h.victims(nil), "Its GPU or one of its links has stalled. Ranks that made different "+
			"calls there can look the same.")
		f.Confirm = l.dumpAdvice()
	}
	return h.placed(f)
}

var deadlock = register(&rule{
	Doc: Doc{
		ID: "deadlock", Severity: Error, Title: "Ranks wait for each other in a cycle",
		Evidence: "Following the waits leads back to where it began, through two groups or more, or through sends that each wait " +
			"for a receive. The culprits are the ranks that made the calls in another order than most.",
		NotThis: "Waits that end at a rank which waits for nobody (straggler). Different calls in one group " +
			"(collective-mismatch).",
		Fix: "Make every rank call its groups in the same order, and skip none on some ranks only. Pair blocking sends with " +
			"receives in opposite order, or post them together with batch_isend_irecv.",
	},
	stage: stageHang, diagnose: checkDeadlock,
})

func checkDeadlock(l *launch) *Finding {
	h := l.hang(waits.Cycle)
	if h == nil || isRASMismatch(h) {
		return nil
	}
	f := h.finding()
	f.Message = fmt.Sprintf("%s wait for each other", capitalized(h.name()))
	// The story starts with the first culprit.
	start := slices.IndexFunc(h.Sides, func(side []model.Progress) bool {
		return memberOf(h.Culprits[0], side).Who != nil
	})
	if own, awaited := h.Waits[start], h.awaiting(h.Culprits[0]); h.Decided && awaited != nil && own.Group != awaited.Group {
		f.Message = fmt.Sprintf("%s called %s before %s, and the rest the other way round",
			capitalized(h.name()), own.Group.Title(), awaited.Group.Title())
	} else if h.Decided {
		f.Message = fmt.Sprintf("%s and %s peers wait for each other", capitalized(h.name()), h.agree("its", "their"))
	}
	inCycle := setOf(waits.Who(slices.Concat(h.Sides...)))
	for i := range min(len(h.Waits), mostTold) {
		w, side := h.Waits[(start+i)%len(h.Waits)], h.Sides[(start+i)%len(h.Waits)]
		call := w.CallOf(side[0])
		where := nameCall(w.Group, side[0], call) + l.inGroup(w.Group, " of ")
		if call.Site.File != "" {
			where += ", in " + nameSite(call.Signature)
		}
		f.Detail = sentences(f.Detail, fmt.Sprintf("%s %s for %s in %s.",
			capitalized(nameRanks(waits.Who(side))), agree(len(side), "waits",
				"wait"), nameRanks(waits.Who(w.For)), where))
		f.Evidence = append(f.Evidence, side[0].LineOf(call))
	}
	if len(h.Waits) > mostTold {
		f.Detail = sentences(f.Detail,
			fmt.Sprintf("It runs through %s.", words.Count(len(h.Waits)-mostTold, "more operation")))
	}
	isOutside := func(p *model.Participant) bool { return !inCycle[p] }
	if behind := len(filter(slices.Concat(h.Direct, h.Indirect), isOutside)); behind > 0 {
		f.Detail = sentences(f.Detail, fmt.Sprintf("%d more %s behind them.",
			behind, agree(behind, "rank waits", "ranks wait")))
	}
	if h.Decided {
		f.Detail = sentences(f.Detail, capitalized(nameRanks(h.Culprits))+" swapped two calls, or skipped one.")
	} else {
		f.Detail = sentences(f.Detail,
			"No order is that of most ranks, so the input cannot tell which of them is wrong.")
	}
	f.Confirm = "Run ncclscope ranks on the same files, which shows each rank's call and whom it waits for."
	return h.placed(f)
}

var _ = register(&rule{
	Doc: Doc{
		ID: "transport-stall", Severity: Error, Title: "All ranks of a group are inside one operation, and it does not end",
		Evidence: "Flight Recorder dumps show that every member of a group has made the same call, and has " +
			"nothing unfinished before it.",
		NotThis: "A group of which some ranks are unaccounted for. A first collective over PCIe peer-to-peer (p2p-hang). " +
			"Dumps of a job that is running.",
		Fix: "Look at the network and the GPUs, and not at the order of calls: read dmesg -T on the group's hosts for an Xid or " +
			"a link that went down, and the NICs' error counters. Run again with NCCL_DEBUG=WARN, so that NCCL " +
			"reports what it sees.",
	},
	stage: stageHang, needs: []*rule{p2pHang}, diagnose: checkStall,
})

func checkStall(l *launch) *Finding {
	h := l.hang(waits.Stalled)
	if h == nil || h.source != model.FromDump {
		return nil
	}
	w := h.Waits[0]
	f, inside := h.finding(), h.Direct
	f.Message = fmt.Sprintf("All %d ranks wait in %s, and it does not end", len(w.In), l.nameWait(w))
	if 2*len(inside) <= len(l.Participants) {
		name, _ := nameParticipants(inside)
		f = blameParticipants(inside, f.Severity)
		f.Message = fmt.Sprintf("%s are all inside %s, and it does not end", capitalized(name), l.nameWait(w))
	}
	f.Detail = "No rank is behind and all make the same call, which points to the transport."
	if len(h.Waits) > 1 {
		f.Detail = sentences(f.Detail,
			fmt.Sprintf("The same holds of %s.", words.Count(len(h.Waits)-1, "other operation")))
	}
	if len(h.Indirect) > 0 {
		f.Detail = sentences(f.Detail, fmt.Sprintf("%d more %s for them.",
			len(h.Indirect), agree(len(h.Indirect), "waits", "wait")))
	}
	if w.Call.Site.File != "" {
		f.Detail = sentences(f.Detail, "The call is in "+nameSite(w.Call.Signature)+".")
	}
	f.Evidence = []parse.Line{lineOfWait(w), l.FirstEvent(parsed.EventTimeout)}
	if w.Call.State != parsed.Started {
		f.Detail = sentences(f.Detail, "A GPU that is stuck in an earlier kernel looks the same.")
		f.Confirm = "Run again with TORCH_NCCL_ENABLE_TIMING=1. The dumps then show whose GPU has started the operation."
	}
	if f.Severity != Error {
		f.Detail = sentences(f.Detail, "So do dumps that were taken of a running job: pass the job's output too, "+
			"which shows a timeout.")
	}
	return h.placed(f)
}

// checkMissingDump is the part of peer-died that needs no log.
func checkMissingDump(l *launch) *Finding {
	h := l.hang(waits.Missing)
	if h == nil {
		return nil
	}
	f, first := h.finding(), h.Culprits[0]
	awaited := h.awaiting(first)
	left := "left no dump"
	switch {
	case first.StaleDump:
		left = "left only a dump of an earlier run"
	case first.Dump != nil:
		left = "left a dump that is cut short"
	}
	f.Message = fmt.Sprintf("%s %s, and the others wait for %s in %s",
		capitalized(h.name()), left, h.agree("it", "them"), l.nameWait(awaited))
	f.Detail = sentences(h.victims(awaited), "A process that is killed or crashes writes none, and neither does "+
		"one on a host that is down.",
		whereRanksAre(awaited.In, awaited.Call))
	if awaited.Doubtful {
		f.Message = fmt.Sprintf("%s %s, and the others' last call is %s", capitalized(h.name()),
			left, l.nameWait(awaited))
		f.Detail = sentences("A process that is killed or crashes writes none. Gloo's dumps do not show whether that call failed, "+
			"so a healthy job that lacks one file looks the same.", whereRanksAre(awaited.In, awaited.Call))
	}
	f.Evidence = []parse.Line{lineOfWait(awaited), cmp.Or(first.Dump, &parsed.FlightDump{}).Line}
	f.Fix = "Read the end of that rank's own output and its exit code, and dmesg -T on its host."
	f.Confirm = "Make sure that its dump is not still on its host, or under another name."
	return h.placed(f)
}
