package waits

import (
	"cmp"
	"slices"
	"time"

	"gonum.org/v1/gonum/graph/simple"
	graphs "gonum.org/v1/gonum/graph/topo"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
)

// Lateness is ranks that come last to their collectives again and again, while nothing hangs.
type Lateness struct {
	Ranks []*model.Participant
	// The rest is of the latest of them, in the group where it costs most.
	Member model.Progress
	Group  *model.Group
	Call   *parsed.Call // one that it was late for; nil if that is no longer kept
	// It was late Times of the Compared collectives, usually By so much, which is Share of the time that those span.
	Times, Compared int
	By              time.Duration
	Share           float64
	// MayBeClock is true where it is late by about as much every time. A host's clock that is ahead looks the same.
	MayBeClock bool

	place uint16 // of Call, among its rank's
}

const (
	// leastDelay, in milliseconds, is well above the jitter of a busy host.
	leastDelay = 25
	leastTimes = 5
	leastShare = 0.1
	// watchdogSlack, in milliseconds, is how long after a collective has ended PyTorch's watchdog may see that.
	watchdogSlack = 200
)

// timedCollective is one collective, with each member's arrival.
type timedCollective []parsed.Arrival

// meetingsOf returns the collectives whose times all members still have.
func meetingsOf(group *model.Group) []timedCollective {
	if len(group.Members) < 2 ||
		slices.ContainsFunc(group.Members, func(m model.Progress) bool { return len(m.Arrivals) == 0 }) {
		return nil
	}
	var meetings []timedCollective
	next := make([]int, len(group.Members))
	for _, wanted := range group.Members[0].Arrivals {
		all := make(timedCollective, 0, len(next))
		for i, member := range group.Members {
			for next[i] < len(member.Arrivals)-1 && member.Arrivals[next[i]].Number < wanted.Number {
				next[i]++
			}
			if member.Arrivals[next[i]].Number != wanted.Number {
				break
			}
			all = append(all, member.Arrivals[next[i]])
		}
		if len(all) == len(next) {
			meetings = append(meetings, all)
		}
	}
	return meetings
}

// times returns when each member arrived, in milliseconds by its own host's clock.
func (m timedCollective) times(group *model.Group) []int64 {
	times := make([]int64, len(m))
	for i, arrival := range m {
		times[i] = group.Members[i].Who.Dump.Newest/int64(time.Millisecond) + int64(arrival.Millis)
	}
	return times
}

// waitTotals holds how long a rank had waited for others, in all, before each of its calls.
type waitTotals []int32

func waitedOf(launch *model.Launch) []waitTotals {
	waits := make([]waitTotals, len(launch.Participants))
	note := func(p *model.Participant, place uint16, millis int64) {
		own := &waits[p.Index]
		*own = append(*own, make(waitTotals, max(0, int(place)+2-len(*own)))...)
		(*own)[int(place)+1] = int32(min(millis, time.Minute.Milliseconds()))
	}
	for _, group := range launch.Groups {
		for _, m := range meetingsOf(group) {
			times := m.times(group)
			last := slices.Max(times)
			for i, arrival := range m {
				note(group.Members[i].Who, arrival.Place, last-times[i])
			}
		}
	}
	// Sends and receives have no times to compare, so all that lies around them may have been waiting.
	for _, p := range launch.Participants {
		if p.Dump == nil {
			continue
		}
		var all []parsed.Arrival
		for _, group := range p.Dump.Groups {
			all = append(all, group.Arrivals...)
		}
		slices.SortFunc(all, func(a, b parsed.Arrival) int { return cmp.Compare(a.Place, b.Place) })
		for i := 1; i < len(all); i++ {
			if all[i].Place-all[i-1].Place > 1 {
				note(p, all[i].Place-1, max(int64(all[i].Millis)-int64(all[i-1].Millis), 0))
			}
		}
	}
	for _, own := range waits {
		for i := 1; i < len(own); i++ {
			own[i] += own[i-1]
		}
	}
	return waits
}

// FindLate returns the ranks that keep the others waiting, or nil.
// A rank that is late only because it waited in another group is not one of them.
func FindLate(launch *model.Launch) *Lateness {
	if len(launch.Dumps) == 0 {
		return nil
	}
	waits := waitedOf(launch)
	var timings []timing
	for _, group := range launch.Groups {
		if t := timingOf(group, waits); len(t.delays) > 0 && len(t.delays[0]) >= leastTimes {
			timings = append(timings, t)
		}
	}
	var all []*Lateness
	clocks := clocksOf(launch.Participants, timings)
	for _, t := range timings {
		all = append(all, t.late(clocks)...)
	}
	if slices.ContainsFunc(all, func(l *Lateness) bool { return !l.MayBeClock }) {
		all = slices.DeleteFunc(all, func(l *Lateness) bool { return l.MayBeClock })
	}
	if len(all) == 0 {
		return nil
	}
	worst := slices.MaxFunc(all, func(a, b *Lateness) int { return cmp.Compare(a.Share, b.Share) })
	// A rank that falls behind once is late for each group in turn. The first of those calls follows what held it up.
	const aboutAsBad = 0.8
	for _, l := range all {
		if l.Member.Who == worst.Member.Who && l.Share >= aboutAsBad*worst.Share && l.place < worst.place {
			worst = l
		}
	}
	for _, l := range all {
		worst.Ranks = append(worst.Ranks, l.Member.Who)
	}
	worst.Ranks = sorted(worst.Ranks)
	return worst
}

// between returns the time waited in the calls after one place and before another.
func (w waitTotals) between(after, before uint16) int64 {
	if len(w) == 0 {
		return 0
	}
	return int64(w[min(int(before), len(w)-1)] - w[min(int(after)+1, len(w)-1)])
}

// delay is how long after the middle member a rank came to one collective, in milliseconds.
type delay struct {
	parsed.Arrival
	all, own int32 // own leaves out what it waited in other groups on the way
}

// timing is how punctual each member of a group is.
type timing struct {
	group  *model.Group
	delays [][]delay
	// offsets says how far ahead each member's clock may be, by this group alone.
	offsets []int32
	span    int64 // the time that the collectives cover
}

func timingOf(group *model.Group, waits []waitTotals) timing {
	meetings := meetingsOf(group)
	if len(meetings) <= leastTimes {
		return timing{}
	}
	delays := make([][]delay, len(group.Members))
	for k, m := range meetings[1:] {
		previous := meetings[k]
		// Ranks that made different numbers of calls on the way, as the stages of a pipeline do, have different work.
		sameWay := true
		for i := range m {
			sameWay = sameWay && m[i].Place-previous[i].Place == m[0].Place-previous[0].Place
		}
		if !sameWay {
			continue
		}
		times := m.times(group)
		middle := slices.Sorted(slices.Values(times))[(len(times)-1)/2]
		for i, arrival := range m {
			late := min(max(times[i]-middle, -time.Hour.Milliseconds()), time.Hour.Milliseconds())
			elsewhere := waits[group.Members[i].Who.Index].between(previous[i].Place, arrival.Place)
			delays[i] = append(delays[i], delay{arrival, int32(late), int32(late - elsewhere)})
		}
	}
	span := int64(meetings[len(meetings)-1][0].Millis) - int64(meetings[0][0].Millis)
	t := timing{group: group, delays: delays, span: max(span, 1)}
	for _, own := range delays {
		t.offsets = append(t.offsets, clockOffset(own))
	}
	return t
}

// clocksOf numbers the clocks, by a participant's Index. Ranks have the same where they share a host, or where they
// come to some group's collectives together.
func clocksOf(participants []*model.Participant, timings []timing) []int {
	alike := simple.NewUndirectedGraph()
	join := func(a, b *model.Participant) {
		if a != nil && a != b {
			alike.SetEdge(alike.NewEdge(simple.Node(a.Index), simple.Node(b.Index)))
		}
	}
	onHost := map[string]*model.Participant{}
	for _, p := range participants {
		if len(timings) > 0 && p.Host != "" {
			join(onHost[p.Host], p)
			onHost[p.Host] = p
		}
	}
	for _, t := range timings {
		var previous *model.Participant
		for i, member := range t.group.Members {
			if t.offsets[i] < leastDelay/2 {
				join(previous, member.Who)
				previous = member.Who
			}
		}
	}
	clocks := make([]int, len(participants))
	for i := range clocks {
		clocks[i] = -1 - i
	}
	for clock, component := range graphs.ConnectedComponents(alike) {
		for _, node := range component {
			clocks[node.ID()] = clock
		}
	}
	return clocks
}

func (t timing) late(clocks []int) []*Lateness {
	punctual := map[int]bool{}
	for i, member := range t.group.Members {
		if t.offsets[i] < leastDelay/2 {
			punctual[clocks[member.Who.Index]] = true
		}
	}
	totals, candidates := make([]int64, len(t.delays)), make([]*Lateness, len(t.delays))
	for i, member := range t.group.Members {
		offset := t.offsets[i]
		if punctual[clocks[member.Who.Index]] {
			offset = 0
		}
		candidates[i], totals[i] = latenessOf(member, t.delays[i], offset, t.span)
		if candidates[i] == nil && offset >= leastDelay {
			if candidates[i], _ = latenessOf(member, t.delays[i], 0, t.span); candidates[i] != nil {
				candidates[i].MayBeClock = true
			}
		}
	}
	// Ranks that take turns at being last, as with batches of uneven length, are not late.
	const leastRatio = 3
	usual := slices.Sorted(slices.Values(totals))[(len(totals)-1)/2]
	var late []*Lateness
	for i, l := range candidates {
		if l != nil && (l.MayBeClock || totals[i] >= leastRatio*usual) {
			l.Group, late = t.group, append(late, l)
		}
	}
	return late
}

// clockOffset is how far ahead a rank's clock may be: the lateness that it shows even at its best.
func clockOffset(delays []delay) int32 {
	if len(delays) == 0 {
		return 0
	}
	sizes := make([]int32, len(delays))
	for i, d := range delays {
		sizes[i] = max(d.all, -d.all)
	}
	slices.Sort(sizes)
	return sizes[len(sizes)/6]
}

func latenessOf(member model.Progress, delays []delay, offset int32, span int64) (late *Lateness, total int64) {
	var sizes []int32
	var last parsed.Arrival
	for _, d := range delays {
		// If it ended long afterwards, the GPUs still had earlier work, and nobody was kept waiting.
		if d.own-offset >= leastDelay && d.EndedAfter <= watchdogSlack {
			sizes, total, last = append(sizes, d.own-offset), total+int64(d.own-offset), d.Arrival
		}
	}
	share := float64(total) / float64(span)
	if len(sizes) < leastTimes || share < leastShare {
		return nil, total
	}
	slices.Sort(sizes)
	return &Lateness{
		Member: member, Call: member.Collective(int64(last.Number)), place: last.Place, Times: len(sizes), Compared: len(delays),
		By: time.Duration(sizes[len(sizes)/2]) * time.Millisecond, Share: min(share, 1),
	}, total
}
