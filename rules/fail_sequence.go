package rules

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

// call is what all ranks must agree on in a collective.
type call struct {
	name           string
	elements       int64
	datatype, root int
}

func callOf(op parse.Operation) call {
	if strings.HasSuffix(strings.ToLower(op.Name), "alltoallv") {
		return call{name: op.Name}
	}
	return call{op.Name, op.Elements, int(op.Datatype), int(op.Root)}
}

// describe writes what sets a call apart from another.
func (c call) describe(other call) string {
	text := fmt.Sprintf("%s of %d elements", c.name, c.elements)
	if c.name == other.name && c.datatype != other.datatype {
		text += fmt.Sprintf(" of datatype %d", c.datatype)
	}
	if c.name == other.name && c.root != other.root {
		text += fmt.Sprintf(" from root %d", c.root)
	}
	return text
}

// track is a rank's last collectives, cut so that its first is the same operation as that of the other ranks' tracks.
type track struct {
	rank *topo.Rank
	ops  []parse.Operation
	last parse.Operation
}

func loggingRanks(comm *topo.Communicator) []*topo.Rank {
	ranks := filter(comm.Ranks, func(rank *topo.Rank) bool { return rank.History != nil && len(rank.History.Recent) > 0 })
	// More ranks than the communicator has are those of several that could not be told apart.
	if len(ranks) < 2 || len(ranks) > comm.Size.Value {
		return nil
	}
	return ranks
}

// tracksByPosition lines the ranks up by the number of collectives that each has logged. That needs whole logs.
func tracksByPosition(ranks []*topo.Rank) []track {
	start := 0
	for _, rank := range ranks {
		if rank.History.Gaps || !rank.Completed.Seen() {
			return nil
		}
		start = max(start, rank.History.Count-len(rank.History.Recent))
	}
	return cutTracks(ranks, func(h *topo.History) int { return start - (h.Count - len(h.Recent)) })
}

// tracksByOpCount lines the ranks up by NCCL's own counter, which survives a lost line but in some versions stays 0.
func tracksByOpCount(ranks []*topo.Rank) []track {
	var start uint64
	advances, ragged := false, false
	for _, rank := range ranks {
		recent := rank.History.Recent
		start = max(start, recent[0].OpCount)
		advances = advances || recent[0].OpCount != recent[len(recent)-1].OpCount || recent[0].OpCount > 0
		// The calls of a group share one count, and the window may begin inside a group.
		ragged = ragged || len(recent) > 1 && recent[0].OpCount == recent[1].OpCount || rank.History.Count > len(recent)
	}
	if !advances {
		return nil
	}
	if ragged {
		start++
	}
	return cutTracks(ranks, func(h *topo.History) int {
		return sort.Search(len(h.Recent), func(i int) bool { return h.Recent[i].OpCount >= start })
	})
}

func cutTracks(ranks []*topo.Rank, skip func(*topo.History) int) []track {
	tracks := make([]track, len(ranks))
	for i, rank := range ranks {
		recent := rank.History.Recent
		tracks[i] = track{rank, recent[min(skip(rank.History), len(recent)):], recent[len(recent)-1]}
	}
	return tracks
}

// divergence is the first place at which ranks issue different calls.
type divergence struct {
	camps [][]track // the largest first; each track begins with its call
	after int       // the fewest calls that a rank logged after it
}

func firstDivergence(tracks []track, byOpCount bool) *divergence {
	for tracks = slices.Clone(tracks); ; {
		if tracks = slices.DeleteFunc(tracks, func(t track) bool { return len(t.ops) == 0 }); len(tracks) < 2 {
			return nil
		}
		lowest := slices.MinFunc(tracks, func(a, b track) int { return cmp.Compare(a.ops[0].OpCount, b.ops[0].OpCount) }).ops[0].OpCount
		due := func(t track) bool { return !byOpCount || t.ops[0].OpCount == lowest }
		present := filter(tracks, due)
		if slices.ContainsFunc(present, func(t track) bool { return callOf(t.ops[0]) != callOf(present[0].ops[0]) }) {
			torn := slices.ContainsFunc(present, func(t track) bool { return t.rank.History.Gaps })
			if byOpCount && torn && len(groupBy(present, func(t track) int { return groupSize(t.ops) })) > 1 {
				return nil // a line of the group is lost
			}
			shortest := slices.MinFunc(present, func(a, b track) int { return len(a.ops) - len(b.ops) })
			return &divergence{groupBy(present, func(t track) call { return callOf(t.ops[0]) }), len(shortest.ops) - 1}
		}
		for i, t := range tracks {
			if due(t) {
				tracks[i].ops = t.ops[1:]
			}
		}
	}
}

func groupSize(ops []parse.Operation) int {
	return sort.Search(len(ops), func(i int) bool { return ops[i].OpCount > ops[0].OpCount })
}

// nearTheEnd is how many calls a rank may still issue after a mismatch before it blocks on the result.
const nearTheEnd = 8

// divergenceOf compares the COLL lines of a communicator. Either way of lining them up can
// mislead, one by a lost line and the other by sends and receives, so both must agree where both are possible.
func (l *launch) divergenceOf(comm *topo.Communicator) *divergence {
	ranks := loggingRanks(comm)
	positions, counts := tracksByPosition(ranks), tracksByOpCount(ranks)
	byPosition, byCount := firstDivergence(positions, false), firstDivergence(counts, true)
	switch {
	case positions == nil && counts == nil && l.troubled && sameLength(ranks):
		return firstDivergence(cutTracks(ranks, func(*topo.History) int { return 0 }), false)
	case positions == nil:
		return byCount
	case byPosition == nil, counts != nil && byCount == nil && len(counts[0].ops) > 0:
		return nil
	case l.troubled || byPosition.after <= nearTheEnd:
		return byPosition
	}
	return nil
}

func sameLength(ranks []*topo.Rank) bool {
	return len(ranks) > 0 && !slices.ContainsFunc(ranks, func(rank *topo.Rank) bool { return rank.History.Count != ranks[0].History.Count })
}

func partiesOfTracks(tracks []track) []topo.Worker {
	parties := make([]topo.Worker, len(tracks))
	for i, t := range tracks {
		parties[i] = t.rank.Worker()
	}
	return parties
}

var _ = register(&rule{
	Doc: Doc{
		ID: "collective-mismatch", Severity: Error, Title: "The ranks do not issue the same collectives",
		Evidence: "At one position in a communicator the ranks differ in operation, count, datatype or root: in COLL lines, in PyTorch's watchdog lines or by PyTorch's own check. " +
			"One rank that times out after the rest have finished issued an extra call. NCCL's WARNs about sizes are a hint.",
		NotThis: "Sends, receives and all-to-all, whose sizes may differ. Different process groups. Sizes that differ because variables do (env-mismatch).",
		Fix:     "Make every rank issue the same collectives in the same order and with the same counts: remove branches that depend on the rank or its data, and pad uneven tensors.",
	},
	stage: stageOtherCalls, needs: []*rule{envMismatch}, yields: true, diagnose: checkCalls,
})

func checkCalls(l *launch) *Finding {
	hints := l.warnsOf(message.SaysOtherSize, message.SaysOtherCall)
	f := cmp.Or(checkCollLines(l), checkWatchdogCalls(l), checkFingerprints(l), checkExtraCall(l), checkRASCalls(l))
	if f == nil && len(hints) == 0 {
		return nil
	}
	if f == nil {
		f = &Finding{Message: "Two ranks disagree on the size of a message"}
		f.Detail = "Most often they called different collectives or counts; variables that differ between ranks, or a faulty NIC, can do the same. The rank that prints this only noticed it."
		f.Confirm = "Run again with NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,ENV,COLL and analyse the logs of all ranks: they show the first call that differs."
	}
	f.Evidence = append(f.Evidence, quoteWarns(hints)...)
	f.Confirm = cmp.Or(f.Confirm, "With PyTorch, TORCH_DISTRIBUTED_DEBUG=DETAIL checks each call and raises at the first that differs, with its stack.")
	return f
}

func checkCollLines(l *launch) *Finding {
	if l.finished {
		return nil
	}
	for _, comm := range l.Communicators {
		if f := checkEarlierCalls(l, loggingRanks(comm)); f != nil {
			return f
		}
		d := l.divergenceOf(comm)
		if d == nil {
			continue
		}
		usual, odd := d.camps[0][0].ops[0], d.camps[1][0].ops[0]
		most, rest := partiesOfTracks(d.camps[0]), partiesOfTracks(slices.Concat(d.camps[1:]...))
		f := differing(most, rest, callOf(usual).describe(callOf(odd)), callOf(odd).describe(callOf(usual)))
		where := "This is the first difference among the last calls that each rank logged."
		if odd.OpCount > 0 {
			where = fmt.Sprintf("They first differ at opCount %x.", odd.OpCount)
		}
		f.Detail, f.Evidence = sentences(where, f.Detail), []parse.Line{odd.Line, usual.Line}
		return f
	}
	return nil
}

// checkEarlierCalls finds a difference before the calls that are kept in full. Calls return at once, so a rank can issue many after the one that hangs.
func checkEarlierCalls(l *launch, ranks []*topo.Rank) *Finding {
	if !l.troubled || !sameLength(ranks) || tracksByPosition(ranks) == nil {
		return nil
	}
	groups := groupBy(ranks, func(rank *topo.Rank) uint64 { return rank.History.Hash })
	if len(groups) < 2 {
		return nil
	}
	var odd []topo.Worker
	for _, rank := range slices.Concat(groups[1:]...) {
		odd = append(odd, rank.Worker())
	}
	f, history := &Finding{}, groups[1][0].History
	if len(odd) < len(groups[0]) {
		f = blame(odd)
	}
	name, _ := nameWorkers(odd)
	f.Message = "The collectives of " + name + " differ from those of the other ranks"
	f.Detail = fmt.Sprintf("The difference is among the first %d calls, before the line below, of which only a checksum is kept.", history.Count-len(history.Recent))
	f.Confirm = "Compare the operation, count and datatype on the COLL lines of that rank and another, from the start."
	f.Evidence = []parse.Line{history.Recent[0].Line}
	return f
}

// differing words a disagreement between the majority and the rest.
func differing(most, rest []topo.Worker, usual, odd string) *Finding {
	f := blame(rest)
	name, count := nameWorkers(rest)
	f.Message = fmt.Sprintf("%s %s %s where the others call %s", capitalized(name), agree(count, "calls", "call"), odd, usual)
	if count == 1 {
		f.Detail = fmt.Sprintf("The odd one is %s.", rest[0])
	}
	if len(most) <= len(rest) {
		others, _ := nameWorkers(most)
		f.Message = fmt.Sprintf("The ranks call different collectives: %s in %s, and %s in %s", usual, others, odd, name)
		f.Detail, f.Hosts, f.Ranks = "Neither side is a majority, so the log cannot tell which is wrong.", nil, nil
	}
	return f
}

// watchdogCall is what ranks must agree on in a watchdog line. It is empty for operations in which they need not.
func watchdogCall(r topo.Event) string {
	operation := strings.Trim(r.Operation, "_")
	switch {
	case matchesAnyWording(operation, "SEND", "RECV", "COALESCED"):
		return ""
	case matchesAnyWording(operation, "ALLREDUCE", "BROADCAST", "ALLGATHER", "REDUCE_SCATTER") && r.Elements > 0:
		return fmt.Sprintf("%s of %d elements", operation, r.Elements)
	}
	return operation
}

func checkWatchdogCalls(l *launch) *Finding {
	for _, group := range l.timeoutsByGroup() {
		for _, peers := range groupBy(group, func(r topo.Event) int64 { return r.Sequence }) {
			calls := groupBy(filter(peers, func(r topo.Event) bool { return watchdogCall(r) != "" && r.Sequence >= 0 }), watchdogCall)
			if len(calls) < 2 {
				continue
			}
			f := differing(workersOfEvents(calls[0]), workersOfEvents(slices.Concat(calls[1:]...)), watchdogCall(calls[0][0]), watchdogCall(calls[1][0]))
			f.Detail = sentences(fmt.Sprintf("All of them time out in operation %d of one process group.", peers[0].Sequence), f.Detail)
			f.Evidence = []parse.Line{calls[1][0].Line, calls[0][0].Line}
			return f
		}
	}
	return nil
}

// timeoutsByGroup returns each rank's first timeout, by process group. The watchdog's line names no group, but the rank's next line does.
func (l *launch) timeoutsByGroup() [][]topo.Event {
	type member struct{ rank, groupRank int }
	groupOf := map[member]string{}
	for _, r := range slices.Backward(l.Events[parse.EventProgress]) {
		if r.Sequence >= 0 {
			groupOf[member{r.Rank, r.GroupRank}] = r.Group
		}
	}
	var firsts []topo.Event
	for _, same := range groupBy(l.Events[parse.EventTimeout], func(r topo.Event) member { return member{r.Rank, r.GroupRank} }) {
		first := slices.MinFunc(same, func(a, b topo.Event) int { return cmp.Compare(a.Sequence, b.Sequence) })
		event := *first.Event
		event.Group = cmp.Or(event.Group, groupOf[member{event.Rank, event.GroupRank}])
		if first.Event = &event; first.Who.Rank < 0 {
			first.Who.Rank = event.GroupRank
		}
		firsts = append(firsts, first)
	}
	// Where two ranks have one number in their groups, several groups go by one name and cannot be told apart.
	return filter(groupBy(firsts, func(r topo.Event) string { return r.Group }), func(group []topo.Event) bool {
		return len(groupBy(group, func(r topo.Event) int { return r.GroupRank })) == len(group)
	})
}

func checkFingerprints(l *launch) *Finding {
	reports := l.Events[parse.EventMismatch]
	if len(reports) == 0 {
		return nil
	}
	f := &Finding{Message: "PyTorch found that the ranks call different collectives", Evidence: []parse.Line{reports[0].Line}}
	f.Confirm = "Read the traceback of each rank that raised this: they are at different calls, or pass tensors of different shapes."
	if _, differences, ok := strings.Cut(reports[0].Text, "Collectives differ in the following aspects:"); ok {
		f.Detail = "They differ in: " + excerpt(strings.Join(strings.Fields(differences), " "))
	}
	return f
}

// excerpt shortens text from a log for a sentence.
func excerpt(text string) string {
	const most = 160
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most]) + "…"
	}
	return text
}

// checkExtraCall finds a minority that waits in a collective after all other ranks have destroyed their communicators.
func checkExtraCall(l *launch) *Finding {
	groups := l.timeoutsByGroup()
	if len(groups) != 1 {
		return nil
	}
	waiting := groups[0]
	late := setOf(blame(workersOfEvents(waiting)).Ranks)
	var ended []parse.Line
	for _, process := range l.Processes {
		if who := process.Worker(-1); who.Rank >= 0 && !late[who.Rank] {
			// A rank that the timeout woke aborts its communicator too, but later.
			i := slices.IndexFunc(process.Ranks, func(rank *topo.Rank) bool {
				return precedes(rank.Ended, waiting[0].Line) || strings.Contains(rank.Ended.Text, "Destroy") && !precedes(waiting[0].Line, rank.Ended)
			})
			if i < 0 {
				return nil
			}
			ended = append(ended, process.Ranks[i].Ended)
		}
	}
	if len(ended) < len(waiting) || len(l.deaths()) > 0 {
		return nil
	}
	f := blame(workersOfEvents(waiting))
	name, count := nameWorkers(workersOfEvents(waiting))
	f.Message = fmt.Sprintf("%s %s in a collective that the other ranks never call", capitalized(name), agree(count, "waits", "wait"))
	f.Detail = fmt.Sprintf("The others had closed their communicators when %s timed out. Uneven numbers of batches are the usual cause.", awaitedBy(waiting[0]))
	f.Evidence = []parse.Line{waiting[0].Line, ended[0]}
	return f
}
