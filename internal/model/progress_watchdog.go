package model

import (
	"cmp"
	"slices"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// watchdogReport is all that one rank's watchdog printed of one group.
type watchdogReport struct {
	who       Worker
	group     string // empty where no line names it
	groupRank int
	timeout   *Event // the earliest call that timed out, or nil
	counters  *Event // or nil
}

// renumbered reports whether the rank has another number in its group than in the job.
func (w *watchdogReport) renumbered() bool {
	return w.who.Rank >= 0 && w.groupRank >= 0 && w.who.Rank != w.groupRank
}

// watchdogReports counts each rank once in each group. PyTorch prints a timeout several times, and not always with the
// global rank. The timeout's own line names no group, but the line with the counters that follows it does.
func (l *Launch) watchdogReports() []*watchdogReport {
	type call struct {
		rank, groupRank int
		sequence        int64
	}
	type membership struct {
		rank, groupRank int
		group           string
	}
	events := slices.Concat(l.Events[parsed.EventTimeout], l.Events[parsed.EventProgress])
	groupOf, attributed := map[call]string{}, map[call]bool{}
	for _, e := range events {
		if key := (call{e.Who.Rank, e.GroupRank, e.Sequence}); e.Group != "" && groupOf[key] == "" {
			groupOf[key] = e.Group
		}
		if e.Rank >= 0 {
			attributed[call{-1, e.GroupRank, e.Sequence}] = true
		}
	}
	var reports []*watchdogReport
	byMembership := map[membership]*watchdogReport{}
	for i := range events {
		e := &events[i]
		if e.Rank < 0 && e.PID == 0 && attributed[call{-1, e.GroupRank, e.Sequence}] {
			continue
		}
		key := membership{e.Who.Rank, e.GroupRank, cmp.Or(e.Group, groupOf[call{e.Who.Rank, e.GroupRank, e.Sequence}])}
		w := byMembership[key]
		if w == nil {
			w = &watchdogReport{who: e.Who, group: key.group, groupRank: e.GroupRank}
			byMembership[key], reports = w, append(reports, w)
		}
		if e.Kind == parsed.EventProgress {
			w.counters = e
		} else if w.timeout == nil || e.Sequence < w.timeout.Sequence {
			w.timeout = e
		}
	}
	return reports
}

// waits reports whether the rank timed out in this group. Its counters say so by naming the work that failed.
func (w *watchdogReport) waits() bool { return w.timeout != nil || w.counters.Sequence >= 0 }

func (w *watchdogReport) position() *Position {
	position := &Position{Source: FromWatchdog}
	if c := w.counters; c != nil {
		position.Enqueued, position.Finished, position.Line = max(c.Enqueued, 0), max(min(c.Completed, c.Enqueued), 0), c.Line
	}
	if t := w.timeout; t != nil {
		signature := &parsed.Signature{Operation: parsed.OperationNamed(t.Operation), Elements: t.Elements}
		if signature.Operation == "" && t.Operation != "" {
			signature.Operation = parse.SendRecv // COALESCED, which nearly always is a batch of sends and receives
		}
		call := parsed.Call{Signature: signature, Number: max(t.Sequence, 1), Peer: -1, State: parsed.Unfinished}
		position.Calls, position.Line = []parsed.Call{call}, t.Line
		position.Enqueued, position.Finished = max(position.Enqueued, call.Number), call.Number-1
		if call.IsPointToPoint() {
			position.Enqueued, position.Finished = parsed.Untold, parsed.Untold
		}
	}
	return position
}

// readWatchdogs adds what the lines say of the ranks that left no dump.
func (r *roster) readWatchdogs() {
	reports := r.watchdogReports()
	for _, w := range reports {
		if w.who.Rank >= 0 {
			p := r.participant(w.who)
			p.Heard, p.TimedOut = true, p.TimedOut || w.waits()
		}
	}
	if len(r.Dumps) > 0 {
		reports = r.fillDumpedGroups(reports)
	}
	groups := map[*watchdogReport]*Group{}
	for _, members := range reportsByGroup(reports) {
		group := r.watchedGroup(members)
		for _, w := range members {
			groups[w] = group
		}
	}
	r.readLagReports(reports, groups)
	if len(reports) > 0 && !r.partlyRead {
		r.noteSilence(reports)
	}
}

// fillDumpedGroups returns the reports that neither belong to a group of the dumps nor repeat a dump.
func (r *roster) fillDumpedGroups(reports []*watchdogReport) []*watchdogReport {
	type seat struct {
		group  *Group
		member int
	}
	vacant := map[int][]seat{}
	for _, group := range r.Groups {
		for i, member := range group.Members {
			if group.Source == FromDump && member.Source == NoSource {
				vacant[member.Who.Rank] = append(vacant[member.Who.Rank], seat{group, i})
			}
		}
	}
	return slices.DeleteFunc(reports, func(w *watchdogReport) bool {
		if p := r.byRank[w.who.Rank]; p != nil && p.Dump != nil && !p.Dump.Cut {
			return true
		}
		seats := slices.DeleteFunc(slices.Clone(vacant[w.who.Rank]), func(s seat) bool {
			return s.member != w.groupRank || w.group != "" && w.group != s.group.Name
		})
		if len(seats) == 1 {
			seats[0].group.Members[seats[0].member].Position = w.position()
		}
		return len(seats) == 1
	})
}

// reportsByGroup takes timeouts that name no group for the default group's,
// unless their ranks' numbers speak against it.
func reportsByGroup(reports []*watchdogReport) [][]*watchdogReport {
	unnamed := slices.DeleteFunc(slices.Clone(reports), func(w *watchdogReport) bool {
		return w.group != "" || !w.waits()
	})
	isDefault := !slices.ContainsFunc(unnamed, (*watchdogReport).renumbered)
	var groups [][]*watchdogReport
	places, timedOutUnnamed := map[string]int{}, map[int]bool{}
	for _, w := range unnamed {
		timedOutUnnamed[w.who.Rank] = true
	}
	for _, w := range reports {
		name := w.group
		if name == "" && isDefault {
			name = defaultGroup
		}
		// The line of a rank that another's timeout woke counts the default group, which may not be the one that hangs.
		if len(unnamed) > 0 && isDefault && name == defaultGroup && !w.waits() {
			timeout := unnamed[0].timeout
			justBefore := timeout == nil || max(w.counters.Completed, 0) == timeout.Sequence-1
			if !justBefore || timedOutUnnamed[w.who.Rank] {
				continue
			}
		}
		if _, seen := places[name]; !seen {
			places[name], groups = len(groups), append(groups, nil)
		}
		groups[places[name]] = append(groups[places[name]], w)
	}
	var distinct [][]*watchdogReport
	for _, members := range groups {
		if sharesANumber(members) {
			// Several groups go by one name, and cannot be told apart.
			distinct = slices.AppendSeq(distinct, slices.Chunk(members, 1))
		} else {
			distinct = append(distinct, members)
		}
	}
	return distinct
}

func sharesANumber(members []*watchdogReport) bool {
	holders := map[int]int{}
	return slices.ContainsFunc(members, func(w *watchdogReport) bool {
		holder, taken := holders[w.groupRank]
		holders[w.groupRank] = w.who.Rank
		return taken && holder != w.who.Rank
	})
}

func (r *roster) watchedGroup(reports []*watchdogReport) *Group {
	ranks, whole := r.membersOf(reports)
	group := r.newGroup(Group{Name: reports[0].group, Source: FromWatchdog, Partial: !whole}, ranks)
	for _, w := range reports {
		group.Unnumbered = group.Unnumbered || w.timeout != nil && w.timeout.Sequence < 0
		if w.groupRank < 0 || w.groupRank >= len(ranks) {
			who := r.participant(w.who)
			who.TimedOut = who.TimedOut || w.waits()
			group.Members = append(group.Members, Progress{Who: who, Position: w.position()})
		} else if member := &group.Members[w.groupRank]; len(member.Calls) == 0 {
			member.Position, member.Who.TimedOut = w.position(), member.Who.TimedOut || w.waits()
		}
	}
	return group
}

// membersOf returns the global ranks of the group of some reports, as far as they can be told,
// and whether those are all.
// PyTorch prints a rank's number in its group, but not the group's size.
func (r *roster) membersOf(reports []*watchdogReport) (ranks []int, whole bool) {
	renumbered := slices.ContainsFunc(reports, (*watchdogReport).renumbered)
	named := slices.ContainsFunc(reports, func(w *watchdogReport) bool {
		return w.group != "" && w.group != defaultGroup
	})
	if !renumbered && !named {
		if len(r.Dumps) > 0 {
			return nil, false
		}
		size := r.WorldSize()
		for _, kind := range []parsed.EventKind{parsed.EventTimeout, parsed.EventProgress, parsed.EventExit} {
			for _, e := range r.Events[kind] {
				size = max(size, e.Who.Rank+1)
			}
		}
		if size > max(r.WorldSize(), 2*len(reports)) {
			return nil, false // a few pasted lines say nothing of the ranks before them
		}
		return ranksUpTo(min(size, parsed.MaxRanks)), size == r.WorldSize()
	}
	if comm := smallestCommunicatorOf(reports); comm != nil {
		for _, rank := range comm.Ranks {
			ranks = append(ranks, rank.Process.Worker(rank.Device).Rank)
		}
		return ranks, true
	}
	return evenlySpaced(reports), false
}

// smallestCommunicatorOf returns the smallest in which each of these processes has the number that it has in its group,
// and of which all ranks are seen.
func smallestCommunicatorOf(reports []*watchdogReport) *Communicator {
	if slices.ContainsFunc(reports, func(w *watchdogReport) bool { return w.who.Process == nil }) {
		return nil
	}
	var smallest *Communicator
	for _, candidate := range reports[0].who.Process.Ranks {
		comm := candidate.Communicator
		stranger := func(w *watchdogReport) bool {
			return !slices.ContainsFunc(w.who.Process.Ranks, func(rank *Rank) bool {
				return rank.Communicator == comm && rank.Number == w.groupRank
			})
		}
		if comm.ID != "" && (smallest == nil || comm.Size.Value < smallest.Size.Value) &&
			!slices.ContainsFunc(reports, stranger) {
			smallest = comm
		}
	}
	if smallest == nil || len(smallest.Ranks) != smallest.Size.Value {
		return nil
	}
	return smallest
}

// evenlySpaced returns a group's members up to the last that reports, if they are spaced as those of a device mesh are.
func evenlySpaced(reports []*watchdogReport) []int {
	byNumber := func(a, b *watchdogReport) int { return cmp.Compare(a.groupRank, b.groupRank) }
	first, last := slices.MinFunc(reports, byNumber), slices.MaxFunc(reports, byNumber)
	if first.groupRank < 0 || first.groupRank == last.groupRank || last.groupRank >= 2*len(reports) {
		return nil
	}
	step := (last.who.Rank - first.who.Rank) / (last.groupRank - first.groupRank)
	base := first.who.Rank - step*first.groupRank
	astray := func(w *watchdogReport) bool { return w.who.Rank != base+step*w.groupRank }
	if step < 1 || base < 0 || slices.ContainsFunc(reports, astray) {
		return nil
	}
	return slices.Collect(parsed.RankList{{First: base, Step: step, Count: last.groupRank + 1}}.All())
}

// noteSilence marks the ranks that printed no timeout although their output is in the input: other lines show them,
// or they are a short gap among ranks that share a file. A long gap is a host whose log is missing.
func (r *roster) noteSilence(reports []*watchdogReport) {
	for e := range r.allEvents() {
		if p := r.byRank[e.Who.Rank]; p != nil && e.Kind != parsed.EventPlacement {
			p.Heard = true
		}
	}
	fileOf, speakers := map[int]string{}, map[string]int{}
	for _, w := range reports {
		if path := cmp.Or(w.timeout, w.counters).Line.Path; fileOf[w.who.Rank] == "" {
			fileOf[w.who.Rank] = path
			speakers[path]++
		}
	}
	for _, e := range r.Events[parsed.EventExit] {
		speakers[e.Line.Path]++ // the launcher's file has the output of all its ranks
	}
	last := 0
	for rank := range r.byRank {
		last = max(last, rank)
	}
	const smallestHost = 4
	for first := 0; first <= last; first++ {
		end := first
		for end <= last && fileOf[end] == "" {
			end++
		}
		before, after := fileOf[first-1], fileOf[end]
		lone := end == first+1 && speakers[cmp.Or(before, after)] > 1
		enclosed := end-first < smallestHost && before != "" && before == after
		for ; first < end; first++ {
			if p := r.byRank[first]; p != nil {
				_, seen := r.findRank(first)
				p.Heard = p.Heard || seen || lone || enclosed
			}
		}
	}
}

// readLagReports takes the ranks that PyTorch itself names as behind, in a desync report or from a monitored barrier.
// It numbers them within their group.
func (r *roster) readLagReports(reports []*watchdogReport, groups map[*watchdogReport]*Group) {
	for _, e := range r.Events[parsed.EventDesync] {
		behind, awaited := e.LaggingRanks()
		if len(behind) == 0 || len(r.Dumps) > 0 {
			continue
		}
		group := &Group{Source: FromWatchdog, Partial: true, Unnumbered: awaited == 0}
		call := parsed.Call{Signature: &parsed.Signature{}, Number: max(awaited, 1), Peer: -1, State: parsed.Unfinished}
		reporter, members, isDefault := r.participant(e.Who), []Progress(nil), true
		isOfReporter := func(w *watchdogReport) bool { return w.waits() && (e.Rank < 0 || w.who.Rank == e.Rank) }
		if at := slices.IndexFunc(reports, isOfReporter); at >= 0 {
			w := reports[at]
			reporter, members, group.Name = r.participant(w.who), groups[w].Members, w.group
			if isDefault = !w.renumbered(); w.timeout != nil {
				call.Signature = w.position().Calls[0].Signature
			}
		}
		waiting := &Position{
			Source: FromWatchdog, Enqueued: call.Number, Finished: call.Number - 1,
			Calls: []parsed.Call{call}, Line: e.Line,
		}
		lagging := &Position{Source: FromWatchdog, Enqueued: call.Number - 1, Finished: call.Number - 1, Line: e.Line}
		group.Members = []Progress{{Who: reporter, Position: waiting}}
		for _, number := range behind {
			var who *Participant
			switch {
			case isDefault:
				who = r.ofRank(number)
			case number < len(members) && len(members) > 1:
				who = members[number].Who
			default:
				who = r.enrol(NoWorker)
			}
			group.Members = append(group.Members, Progress{Who: who, Position: lagging})
		}
		r.Groups = append(r.Groups, group)
		return // every rank that timed out prints the same report
	}
}
