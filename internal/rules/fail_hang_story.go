package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/waits"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// A finding tells of this many culprits one by one, and looks at this many to see whether they are alike.
const (
	mostTold     = 3
	mostExamined = 64
)

// hang is a place where a launch's waits end, with how far its evidence can be believed.
type hang struct {
	*launch
	*waits.Cause
	source   model.Source
	severity Severity
}

// hang returns nil if there is no such cause, or if a job that does not hang would look the same too often.
func (l *launch) hang(kind waits.Kind) *hang {
	cause := l.graph.Cause(kind)
	if cause == nil || l.finished {
		return nil
	}
	h := &hang{launch: l, Cause: cause, source: cause.Source(), severity: Error}
	if l.troubled {
		return h
	}
	certain := func(w *waits.Wait) bool { return !w.Doubtful }
	switch h.source {
	case model.FromDump:
		if l.graph.Moving || kind == waits.Stalled && cause.Waits[0].In[0].Finished == parsed.Untold {
			return nil
		}
		if kind == waits.Stalled || kind == waits.Missing && !slices.ContainsFunc(cause.Waits, certain) {
			h.severity = errorIf(l.Outcome == model.Failed || l.Outcome == model.Hung)
		}
	case model.FromCollLines:
		if h.severity = h.severityOfLogEnd(); h.severity == "" {
			return nil
		}
	case model.FromRAS:
		h.severity = errorIf(slices.ContainsFunc(cause.Waits, func(w *waits.Wait) bool { return w.Group.Repeated }))
	}
	return h
}

// severityOfLogEnd weighs what COLL lines show of a job that is not known to have hung. Any log of a running job ends
// with some ranks ahead.
func (h *hang) severityOfLogEnd() Severity {
	// nearTheEnd is how many calls a rank may still issue after a mismatch before it blocks on the result.
	const nearTheEnd = 8
	if m := h.Mismatch; m != nil && m.Number > 0 && !m.Group.Guessed && (m.CallsAfter() <= nearTheEnd || m.Group.ByOpCount) {
		return Error
	}
	if h.Kind != waits.Absent {
		return ""
	}
	w := h.Waits[0]
	ends := groupBy(w.Group.Members, func(member model.Progress) int64 { return member.Enqueued })
	switch {
	case len(ends) > 2 || len(w.For) > len(w.In):
		return ""
	case h.HasEvent(parsed.EventStopped):
		return Warning
	default:
		return Note
	}
}

func (h *hang) finding() *Finding { return blameParticipants(h.Culprits, h.severity) }

func blameParticipants(culprits []*model.Participant, severity Severity) *Finding {
	f := blame(workersOfParticipants(culprits))
	f.Severity = severity
	return f
}

// mayBeSnapshot reports whether dumps of a running job would show the same. A cycle or a mismatch never resolves.
func (h *hang) mayBeSnapshot() bool {
	passes := h.Kind == waits.Absent || h.Kind == waits.Stuck || h.Kind == waits.Missing
	return passes && h.source == model.FromDump && !h.troubled && h.Outcome != model.Hung && h.Outcome != model.Failed
}

// placed returns a finding as it stands beside what earlier rules have found. Only dumps add to a cause that is known:
// they show its result or, on other ranks, a second fault.
func (h *hang) placed(f *Finding) *Finding {
	switch cause := h.cause; {
	case cause == nil && (f.Severity == Error || !h.suspected):
		if h.mayBeSnapshot() {
			f.Detail = sentences(f.Detail,
				"Dumps do not say why they were written, and the input shows no timeout. If they "+
					"were taken on request, the job may only have been slow: take them again, and see whether they have changed.")
		}
		return f
	case cause == nil || h.source != model.FromDump:
		return nil
	case h.graph.Cause(waits.Differing) != nil && cause.rule.stage == stageOtherCalls:
		// The waits that end at the mismatch are not among these.
	case len(cause.Ranks) > 0 && len(f.Ranks) > 0:
		if guilty := setOf(cause.Ranks); slices.ContainsFunc(f.Ranks, func(rank int) bool { return guilty[rank] }) {
			f.CausedBy = cause.Rule
		}
	case shareHost(*cause, *f):
		f.CausedBy = cause.Rule
	}
	return f
}

func workersOfParticipants(participants []*model.Participant) []model.Worker {
	workers := make([]model.Worker, len(participants))
	for i, p := range participants {
		workers[i] = p.Worker
	}
	return workers
}

func nameParticipants(participants []*model.Participant) (name string, count int) {
	if !slices.ContainsFunc(participants, (*model.Participant).Known) {
		return words.Count(len(participants), "rank"), len(participants)
	}
	return nameWorkers(workersOfParticipants(participants))
}

// nameRanks leaves out the hosts, which matter only for culprits, and only counts ranks that lie scattered.
func nameRanks(participants []*model.Participant) string {
	const mostRanges = 6
	ranks, ranges := blame(workersOfParticipants(participants)).Ranks, 0
	for i, rank := range ranks {
		if i == 0 || rank != ranks[i-1]+1 {
			ranges++
		}
	}
	if len(ranks) < len(participants) || ranges > mostRanges {
		return words.Count(len(participants), "rank")
	}
	return agree(len(ranks), "rank ", "ranks ") + words.Ranks(ranks)
}

func (h *hang) name() string {
	name, _ := nameParticipants(h.Culprits)
	return name
}

// agree picks the form that goes with the culprits.
func (h *hang) agree(one, many string) string { return agree(len(h.Culprits), one, many) }

// memberOf returns a participant's place among some members, or the zero Progress.
func memberOf(p *model.Participant, members []model.Progress) model.Progress {
	if at := slices.IndexFunc(members, func(member model.Progress) bool { return member.Who == p }); at >= 0 {
		return members[at]
	}
	return model.Progress{}
}

// awaiting returns the wait that best shows what a culprit is needed for: a collective that blocks its ranks, the
// earliest to have been called, as that is the call which the culprit would have made next.
func (h *hang) awaiting(p *model.Participant) *waits.Wait {
	var best *waits.Wait
	for _, w := range h.Waits {
		if memberOf(p, w.For).Who != nil && (best == nil || w.ComesBefore(best)) {
			best = w
		}
	}
	return best
}

// lineOf returns the line that shows where a culprit stopped.
func (h *hang) lineOf(p *model.Participant, w *waits.Wait) parse.Line {
	return memberOf(p, w.For).LineOf(nil)
}

func lineOfWait(w *waits.Wait) parse.Line { return w.In[0].LineOf(w.Call) }

// nameCall returns "all_reduce 6", or "a send to rank 3".
func nameCall(group *model.Group, member model.Progress, call *parsed.Call) string {
	name := string(call.Operation)
	if name == "" {
		name = "collective"
	}
	peer := "another rank"
	if call.Peer >= 0 && int(call.Peer) < len(group.Members) {
		peer = nameRanks([]*model.Participant{group.Members[call.Peer].Who})
	}
	opCount, logged := member.OpCount(call)
	switch {
	case call.Operation == parsed.Send:
		return "a send to " + peer
	case call.Operation == parsed.Receive:
		return "a recv from " + peer
	case call.Operation == parse.SendRecv:
		return "a batch of sends and receives"
	case group.Unnumbered:
		return "the " + name
	case logged:
		return fmt.Sprintf("%s at opCount %x", name, opCount)
	default:
		return fmt.Sprintf("%s %d", name, call.Number)
	}
}

// nameWait returns "all_reduce 6 of its tp group".
func (l *launch) nameWait(w *waits.Wait) string {
	return nameCall(w.Group, w.In[0], w.Call) + l.inGroup(w.Group, " of ")
}

// inGroup names a group after a preposition, or is empty where the launch shows no other.
func (l *launch) inGroup(group *model.Group, preposition string) string {
	isOther := func(other *model.Group) bool { return other.Source == group.Source && other.Name != group.Name }
	isOnly := !slices.ContainsFunc(l.Groups, isOther) && (group.IsDefault() || group.Source < model.FromWatchdog)
	if isOnly || group.Name == "" && !group.IsDefault() {
		return ""
	}
	return preposition + group.Title()
}

func nameSite(call *parsed.Signature) string {
	if call.Caller.File == "" {
		return call.Site.String()
	}
	return fmt.Sprintf("%s, called from %s", call.Site, call.Caller)
}

// victims says who waits for the culprits: "Rank 2 waits for it there, 3 more in other operations, and 6 behind those."
// There is the wait that the finding has named, or nil.
func (h *hang) victims(there *waits.Wait) string {
	first, where := h.Direct, ""
	if there != nil && !there.Queued && !h.isAtSeveralCalls() && (len(h.Culprits) == 1 || len(h.Waits) == 1) {
		first, where = waits.Who(there.In), " there"
	}
	if len(first) == 0 {
		return ""
	}
	who := nameRanks(first)
	// RAS names only the smaller side, so the host of those that wait may be the only one that is known.
	if h.source == model.FromRAS && len(blame(workersOfParticipants(h.Culprits)).Hosts) == 0 {
		who += atHosts(blame(workersOfParticipants(first)).Hosts)
	}
	clauses := []string{fmt.Sprintf("%s %s for %s%s",
		capitalized(who), agree(len(first), "waits", "wait"), h.agree("it", "them"), where)}
	if elsewhere := len(h.Direct) - len(first); elsewhere > 0 {
		clauses = append(clauses, fmt.Sprintf("%d more in %s",
			elsewhere, agree(elsewhere, "another operation", "other operations")))
	}
	if indirect := len(h.Indirect); indirect > 0 {
		clauses = append(clauses, fmt.Sprintf("%d more %s for %s",
			indirect, agree(indirect, "waits", "wait"), agree(len(h.Direct), "that one", "those")))
	}
	if last := len(clauses) - 1; last > 0 {
		clauses[last] = "and " + clauses[last]
	}
	return strings.Join(clauses, ", ") + "."
}

// lastCall says where a rank's dump ends.
func (h *hang) lastCall(p *model.Participant) string {
	last := waits.LastCall(p)
	if last.Call == nil {
		return ""
	}
	whose := "Its last call"
	if len(h.Culprits) > 1 {
		whose = "The last call of " + nameRanks([]*model.Participant{p})
	}
	for _, group := range h.Groups {
		if group.Source != model.FromDump || group.Name != last.Group.Name {
			continue
		}
		if member := memberOf(p, group.Members); member.Who != nil {
			text := whose + " was " + nameCall(group, member, last.Call) + h.inGroup(group, " of ")
			if last.Site.File != "" {
				text += ", in " + nameSite(last.Signature)
			}
			return text + "."
		}
	}
	return ""
}

// whereRanksAre says in which line of the user's code some ranks made a call, if that is known.
func whereRanksAre(members []model.Progress, call *parsed.Call) string {
	if call.Site.File == "" {
		return ""
	}
	ranks := capitalized(nameRanks(waits.Who(members)))
	return fmt.Sprintf("%s %s in %s.", ranks, agree(len(members), "is", "are"), nameSite(call.Signature))
}

// unaccounted names the ranks that the dumps neither clear nor blame.
func (h *hang) unaccounted() string {
	if h.source != model.FromDump {
		return ""
	}
	var unplaced, idle string
	if ranks := h.graph.Unplaced(); len(ranks) > 0 {
		unplaced = fmt.Sprintf("%s left no dump that can be used, and may be at fault too.",
			capitalized(nameRanks(ranks)))
	}
	if ranks := h.graph.Idle(); len(ranks) > 0 {
		idle = fmt.Sprintf("%s %s in no call that the dumps record, and nobody waits for %s.",
			capitalized(nameRanks(ranks)), agree(len(ranks), "is", "are"), agree(len(ranks), "it", "them"))
	}
	return sentences(unplaced, idle)
}
