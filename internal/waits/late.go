package waits

import (
	"cmp"
	"slices"
	"time"

	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

// Lateness is ranks that come last to their collectives again and again, while nothing hangs.
type Lateness struct {
	Ranks []*topo.Participant
	// The rest is of the latest of them, in the group where it costs most.
	Member topo.Progress
	Group  *topo.Group
	Call   *parse.Call // one that it was late for; nil if that is no longer kept
	// It was late Times of the Compared collectives, usually By so much, which is Share of the time that those span.
	Times, Compared int
	By              time.Duration
	Share           float64
	// MayBeClock is true where it is late by about as much every time. A host's clock that is ahead looks the same.
	MayBeClock bool
}

const (
	// leastDelay, in milliseconds, is well above the jitter of a busy host.
	leastDelay = 25
	leastTimes = 5
	leastShare = 0.1
	// watchdogSlack, in milliseconds, is how long after a collective has ended PyTorch's watchdog may see that.
	watchdogSlack = 200
)

// meeting is one collective, with each member's arrival.
type meeting []parse.Arrival

// meetingsOf returns the collectives whose times all members still have.
func meetingsOf(group *topo.Group) []meeting {
	if len(group.Members) < 2 || slices.ContainsFunc(group.Members, func(m topo.Progress) bool { return len(m.Arrivals) == 0 }) {
		return nil
	}
	var meetings []meeting
	next := make([]int, len(group.Members))
	for _, wanted := range group.Members[0].Arrivals {
		all := make(meeting, 0, len(next))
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
func (m meeting) times(group *topo.Group) []int64 {
	times := make([]int64, len(m))
	for i, arrival := range m {
		times[i] = group.Members[i].Who.Dump.Newest/int64(time.Millisecond) + int64(arrival.Millis)
	}
	return times
}

// waited holds how long a rank had waited for others, in all, before each of its calls.
type waited []int32

// FindLate returns the ranks that keep the others waiting, or nil. A rank that is late only because it waited in another
// group is not one of them.
func FindLate(launch *topo.Launch) *Lateness {
	waits := make([]waited, len(launch.Participants))
	for _, group := range launch.Groups {
		for _, m := range meetingsOf(group) {
			times := m.times(group)
			last := slices.Max(times)
			for i, arrival := range m {
				if own := &waits[group.Members[i].Who.Index]; last > times[i] {
					*own = append(*own, make(waited, max(0, int(arrival.Place)+2-len(*own)))...)
					(*own)[int(arrival.Place)+1] = int32(min(last-times[i], time.Hour.Milliseconds()))
				}
			}
		}
	}
	for _, own := range waits {
		for i := 1; i < len(own); i++ {
			own[i] += own[i-1]
		}
	}
	var all []*Lateness
	for _, group := range launch.Groups {
		all = append(all, lateIn(group, waits)...)
	}
	if slices.ContainsFunc(all, func(l *Lateness) bool { return !l.MayBeClock }) {
		all = slices.DeleteFunc(all, func(l *Lateness) bool { return l.MayBeClock })
	}
	if len(all) == 0 {
		return nil
	}
	worst := slices.MaxFunc(all, func(a, b *Lateness) int { return cmp.Compare(a.Share, b.Share) })
	for _, l := range all {
		worst.Ranks = append(worst.Ranks, l.Member.Who)
	}
	worst.Ranks = sorted(worst.Ranks)
	return worst
}

// between returns the time waited in the calls after one place and before another.
func (w waited) between(after, before uint16) int64 {
	if len(w) == 0 {
		return 0
	}
	return int64(w[min(int(before), len(w)-1)] - w[min(int(after)+1, len(w)-1)])
}

// delay is how long after the middle member a rank came to one collective, in milliseconds.
type delay struct {
	number     uint32
	all, own   int32 // own leaves out what it waited in other groups on the way
	heldOthers bool
}

func lateIn(group *topo.Group, waits []waited) []*Lateness {
	meetings := meetingsOf(group)
	if len(meetings) <= leastTimes {
		return nil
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
			// If it ended long afterwards, the GPUs still had earlier work, and nobody was kept waiting.
			delays[i] = append(delays[i], delay{arrival.Number, int32(late), int32(late - elsewhere), arrival.EndedAfter <= watchdogSlack})
		}
	}
	span := int64(meetings[len(meetings)-1][0].Millis) - int64(meetings[0][0].Millis)
	return judgeDelays(group, delays, max(span, 1))
}

func judgeDelays(group *topo.Group, delays [][]delay, span int64) []*Lateness {
	if len(delays[0]) < leastTimes {
		return nil
	}
	offsets, punctualHosts := make([]int32, len(delays)), map[string]bool{}
	for i, own := range delays {
		if offsets[i] = clockOffset(own); offsets[i] < leastDelay && group.Members[i].Who.Host != "" {
			punctualHosts[group.Members[i].Who.Host] = true
		}
	}
	totals, candidates := make([]int64, len(delays)), make([]*Lateness, len(delays))
	for i, member := range group.Members {
		if punctualHosts[member.Who.Host] {
			offsets[i] = 0
		}
		candidates[i], totals[i] = latenessOf(member, delays[i], offsets[i], span)
		if candidates[i] == nil && offsets[i] >= leastDelay {
			if candidates[i], _ = latenessOf(member, delays[i], 0, span); candidates[i] != nil {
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
			l.Group, late = group, append(late, l)
		}
	}
	return late
}

// clockOffset is how far ahead a rank's clock may be: the lateness that it shows even at its best.
func clockOffset(delays []delay) int32 {
	sizes := make([]int32, len(delays))
	for i, d := range delays {
		sizes[i] = max(d.all, -d.all)
	}
	slices.Sort(sizes)
	return sizes[len(sizes)/6]
}

func latenessOf(member topo.Progress, delays []delay, offset int32, span int64) (late *Lateness, total int64) {
	var sizes []int32
	var number uint32
	for _, d := range delays {
		if d.own-offset >= leastDelay && d.heldOthers {
			sizes, total, number = append(sizes, d.own-offset), total+int64(d.own-offset), d.number
		}
	}
	share := float64(total) / float64(span)
	if len(sizes) < leastTimes || share < leastShare {
		return nil, total
	}
	slices.Sort(sizes)
	return &Lateness{
		Member: member, Call: member.Collective(int64(number)), Times: len(sizes), Compared: len(delays),
		By: time.Duration(sizes[len(sizes)/2]) * time.Millisecond, Share: min(share, 1),
	}, total
}
