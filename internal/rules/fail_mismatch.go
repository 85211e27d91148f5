package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/waits"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

var _ = register(&rule{
	Doc: Doc{
		ID: "collective-mismatch", Severity: Error, Title: "The ranks do not issue the same collectives",
		Evidence: "At one position in a group the ranks differ in operation, count, datatype or root: in Flight Recorder dumps, " +
			"COLL lines, watchdog lines or RAS counts, or by PyTorch's own check. The majority is taken to be right. One rank that " +
			"times out after the rest have finished issued an extra call. NCCL's WARNs about sizes are a hint.",
		NotThis: "Sends, receives and all-to-all, whose sizes may differ. Different process groups. Sizes that differ because " +
			"variables do (env-mismatch).",
		Fix: "Make every rank issue the same collectives in the same order and with the same counts: remove branches that depend " +
			"on the rank or its data, and pad uneven tensors.",
	},
	stage: stageOtherCalls, needs: []*rule{envMismatch}, yields: true, diagnose: checkCalls,
})

func checkCalls(l *launch) *Finding {
	hints := l.warnsOf(message.SaysOtherSize, message.SaysOtherCall)
	f := cmp.Or(checkDifferingCalls(l), checkFingerprints(l), checkExtraCall(l), checkRASCalls(l))
	if f == nil && len(hints) == 0 {
		return nil
	}
	if f == nil {
		f = &Finding{Message: "Two ranks disagree on the size of a message"}
		f.Detail = "Most often they called different collectives or counts; variables that differ between ranks, or a faulty NIC, " +
			"can do the same. The rank that prints this only noticed it."
		f.Confirm = "Run again with NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,ENV,COLL and analyse the logs of all ranks: " +
			"they show the first call that differs."
	}
	f.Evidence = append(f.Evidence, quoteWarns(hints)...)
	f.Confirm = cmp.Or(f.Confirm,
		"With PyTorch, TORCH_DISTRIBUTED_DEBUG=DETAIL checks each call and raises at the first that differs, with its stack.")
	return f
}

func checkDifferingCalls(l *launch) *Finding {
	h := l.hang(waits.Differing)
	if h == nil {
		return nil
	}
	m, f := h.Mismatch, h.finding()
	right, odd := m.Sides[0][0], m.Sides[1][0]
	name, count := nameParticipants(waits.Who(m.Odd()))
	if m.Number == 0 {
		f.Message = "The collectives of " + name + " differ from those of the other ranks"
		f.Detail = fmt.Sprintf("The difference is among the first %d calls, before the line below, of which only "+
			"a checksum is kept.",
			odd.Calls[0].Number-1)
		f.Confirm = "Compare the operation, count and datatype on the COLL lines of that rank and another, from the start."
		f.Evidence = []parse.Line{odd.LineOf(&odd.Calls[0])}
		return f
	}
	rightCall, oddCall := right.Collective(m.Number), odd.Collective(m.Number)
	f.Evidence = []parse.Line{odd.LineOf(oddCall), right.LineOf(rightCall)}
	f.Message = fmt.Sprintf("%s %s %s where the others call %s", capitalized(name), agree(count, "calls", "call"),
		contrast(oddCall, rightCall), contrast(rightCall, oddCall))
	where := fmt.Sprintf("They first differ at collective %d%s.", m.Number, l.inGroup(m.Group, " of "))
	if opCount, logged := odd.OpCount(oddCall); logged {
		where = fmt.Sprintf("They first differ at opCount %x%s.", opCount, l.inGroup(m.Group, " of "))
	}
	var why string
	switch {
	case !m.Decided:
		f.Message = fmt.Sprintf("The ranks call different collectives: %s on %s, and %s on %s",
			contrast(rightCall, oddCall), nameRanks(waits.Who(m.Sides[0])), contrast(oddCall,
				rightCall), nameRanks(waits.Who(m.Sides[1])))
		why = "Neither side is a majority, so the input cannot tell which is wrong."
	case m.Skipped():
		why = fmt.Sprintf("That is the call which comes next, so %s probably skipped the %s.",
			agree(count, "it", "they"), rightCall.Operation)
	case m.Extra():
		why = fmt.Sprintf("The others' call follows there, so the %s is probably one too many.", oddCall.Operation)
	}
	if m.BySiblings {
		why = sentences(why, "The group is split evenly, and the like groups of other ranks show which call is right.")
	}
	if count == 1 && m.Decided && odd.Who.Process != nil {
		why = sentences(why, fmt.Sprintf("The odd one is %s.", odd.Who.Worker))
	}
	f.Detail = sentences(where, why, mismatchSites(m, oddCall, rightCall), h.otherMismatches())
	return f
}

// contrast writes what sets a call apart from another.
func contrast(call, other *parsed.Call) string {
	text := string(call.Operation)
	if call.Elements > 0 {
		text += fmt.Sprintf(" of %d elements", call.Elements)
	}
	if call.Operation == other.Operation && call.Datatype != other.Datatype {
		text += " of " + call.Datatype
	}
	if call.Operation == other.Operation && call.Root != other.Root {
		text += fmt.Sprintf(" from root %d", call.Root)
	}
	return text
}

func mismatchSites(m *waits.Mismatch, odd, right *parsed.Call) string {
	switch {
	case odd.Site.File == "" || right.Site.File == "":
		return ""
	case odd.Site == right.Site && odd.Caller == right.Caller:
		return "All of them call it in " + nameSite(odd.Signature) + "."
	}
	return sentences(whereRanksAre(m.Sides[1], odd), whereRanksAre(m.Sides[0], right))
}

// otherMismatches mentions the groups besides the one told of.
func (h *hang) otherMismatches() string {
	if h.Mismatches == 1 {
		return ""
	}
	text := "The calls differ in " + words.Count(h.Mismatches-1, "other group") + " too"
	told := setOf(waits.Who(h.Mismatch.Odd()))
	if others := filter(h.Culprits, func(p *model.Participant) bool { return !told[p] }); len(others) > 0 {
		text += ", on " + nameRanks(others)
	}
	return text + "."
}

func checkFingerprints(l *launch) *Finding {
	reports := l.Events[parsed.EventMismatch]
	if len(reports) == 0 {
		return nil
	}
	f := &Finding{
		Message: "PyTorch found that the ranks call different collectives", Evidence: []parse.Line{reports[0].Line},
	}
	f.Confirm = "Read the traceback of each rank that raised this: they are at different calls, or pass tensors " +
		"of different shapes."
	if differences := reports[0].Match.Text(message.Differences); differences != "" {
		f.Detail = "They differ in: " + excerpt(strings.Join(strings.Fields(differences), " "))
	}
	return f
}

// checkExtraCall finds a minority that waits in a collective after all other ranks have destroyed their communicators.
func checkExtraCall(l *launch) *Finding {
	timedOut := filter(l.graph.Waits, func(w *waits.Wait) bool { return len(w.In) > 0 && w.In[0].Who.TimedOut })
	isAnother := func(w *waits.Wait) bool { return w.Group.Source == model.FromWatchdog && w != timedOut[0] }
	if len(timedOut) == 0 || slices.ContainsFunc(timedOut, isAnother) {
		return nil
	}
	w := timedOut[0]
	waiting, timeout := waits.Who(w.In), l.FirstEvent(parsed.EventTimeout)
	f := blameParticipants(waiting, Error)
	late := setOf(f.Ranks)
	var ended []parse.Line
	for _, process := range l.Processes {
		if who := process.Worker(-1); who.Rank >= 0 && !late[who.Rank] {
			// A rank that the timeout woke aborts its communicator too, but later.
			i := slices.IndexFunc(process.Ranks, func(rank *model.Rank) bool {
				return parsed.Precedes(rank.Ended.Position(), timeout) ||
					rank.Destroyed() && !parsed.Precedes(timeout, rank.Ended.Position())
			})
			if i < 0 {
				return nil
			}
			ended = append(ended, process.Ranks[i].Line(process.Ranks[i].Ended))
		}
	}
	if len(ended) < len(waiting) || len(l.deaths()) > 0 {
		return nil
	}
	name, count := nameParticipants(waiting)
	f.Message = fmt.Sprintf("%s %s in a collective that the other ranks never call",
		capitalized(name), agree(count, "waits", "wait"))
	f.Detail = fmt.Sprintf("The others had closed their communicators when %s timed out. Uneven numbers of "+
		"batches are the usual cause.",
		l.nameWait(w))
	f.Evidence = []parse.Line{timeout, ended[0]}
	return f
}

// isRASMismatch reports whether a cycle runs through the counts of one communicator. RAS counts each kind of collective
// apart, so ranks that are ahead in one and behind in another have called the one for the other.
func isRASMismatch(h *hang) bool {
	return !slices.ContainsFunc(h.Waits, func(w *waits.Wait) bool {
		return w.Group.Source != model.FromRAS || w.Group.Name != h.Waits[0].Group.Name
	})
}

func checkRASCalls(l *launch) *Finding {
	h := l.hang(waits.Cycle)
	if h == nil || !isRASMismatch(h) {
		return nil
	}
	right := h.awaiting(h.Culprits[0])
	odd := l.graph.WaitsOf(h.Culprits[0])[0]
	if right == nil {
		return nil
	}
	f := h.finding()
	f.Message = fmt.Sprintf("%s called %s where the others called %s",
		capitalized(h.name()), odd.Call.Operation, right.Call.Operation)
	if !h.Decided {
		f = &Finding{
			Severity: f.Severity,
			Message:  fmt.Sprintf("Some ranks called %s and as many %s", odd.Call.Operation, right.Call.Operation),
		}
	}
	f.Detail = "RAS shows the same ranks ahead in the one and behind in the other, which lag alone cannot produce."
	f.Evidence = []parse.Line{lineOfWait(odd), lineOfWait(right)}
	return f
}
