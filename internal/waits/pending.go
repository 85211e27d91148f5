package waits

import (
	"math"
	"slices"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// speaks reports whether a group's account of a rank is to be believed. A dump overrules all else, and
// COLL lines overrule RAS, which may have been asked long before the end.
func (g *Graph) speaks(group *model.Group, member model.Progress) bool {
	switch {
	case hasWholeDump(member.Who):
		return group.Source == model.FromDump
	case group.Source == model.FromRAS:
		return !g.shown[member.Who.Index].logged
	default:
		return true
	}
}

// findPending notes each member's oldest unfinished collective, and its oldest send to and receive from each peer.
func (g *Graph) findPending(group *model.Group, mismatch *Mismatch) {
	// Where the source does not say what has finished, a collective has not if a member lacks it or called another.
	passable := int64(math.MaxInt64)
	for _, member := range group.Members {
		if member.Enqueued != parsed.Untold {
			passable = min(passable, member.Enqueued)
		}
	}
	if mismatch == nil {
		passable = max(passable, finishedByLeavers(group))
	} else if mismatch.Number > 0 {
		passable = min(passable, mismatch.Number-1)
	}
	mayWaitAtEnd := mayWaitAtEnd(group)
	firstAfter := map[*model.Position]*parsed.Call{}
	for i, member := range group.Members {
		if member.Source == model.NoSource || !g.speaks(group, member) || mismatch == nil && member.HasLeft() {
			continue
		}
		first, known := firstAfter[member.Position]
		if !known {
			first = firstUnfinished(group, member.Position, passable)
			firstAfter[member.Position] = first
		}
		if first == nil && !mayWaitAtEnd && member.Source < model.FromWatchdog {
			continue
		}
		s := g.stateToChange(member.Who)
		if first != nil {
			// A rank that another's timeout woke may only have been on its way through that call.
			woken := member.Source == model.FromWatchdog && !member.Who.TimedOut && len(member.Calls) == 0
			s.pending = append(s.pending, pendingCall{group, i, first, woken})
		} else if mayWaitAtEnd {
			s.pending = append(s.pending, pendingCall{group, i, &member.Calls[len(member.Calls)-1], true})
		}
		if member.Source >= model.FromWatchdog {
			s.pending = appendTransfers(s.pending, group, i)
		}
	}
}

// finishedByLeavers returns the last collective that needs all members, and that one has finished before it destroyed
// the communicator. A member whose lines end before that has only lost the rest of them.
func finishedByLeavers(group *model.Group) int64 {
	finished := int64(parsed.Untold)
	for _, member := range group.Members {
		if !member.HasLeft() {
			continue
		}
		for i := len(member.Calls) - 1; i >= 0 && member.Calls[i].Number > finished; i-- {
			if needsAll(member.Calls[i].Operation) {
				finished = member.Calls[i].Number
			}
		}
	}
	return finished
}

func isUnfinished(call *parsed.Call) bool {
	return call.State == parsed.Unfinished || call.State == parsed.Started
}

// unknownOrder is that of a call which only a counter shows.
const unknownOrder = -1

func firstUnfinished(group *model.Group, position *model.Position, passable int64) *parsed.Call {
	finished := position.Finished
	if finished == parsed.Untold {
		finished = passable
	}
	at := slices.IndexFunc(position.Calls, func(call parsed.Call) bool {
		return !call.IsPointToPoint() && (call.Number > finished || isUnfinished(&call))
	})
	switch {
	case at >= 0 && position.Calls[at].Number <= finished+1:
		return &position.Calls[at]
	case position.Enqueued > finished:
		return &parsed.Call{Signature: &parsed.Signature{Operation: group.Only}, Number: finished + 1,
			Order: unknownOrder, Peer: -1}
	default:
		return nil
	}
}

// mayWaitAtEnd reports whether a group of Gloo lacks a member,
// and its last collective is the last call of all the others.
// Gloo records a call that failed just as one that finished.
func mayWaitAtEnd(group *model.Group) bool {
	lacksMember, last := group.Partial, int64(parsed.Untold)
	for _, member := range group.Members {
		if member.Source == model.NoSource {
			lacksMember = true
			continue
		}
		ofGloo := hasWholeDump(member.Who) && member.Finished == parsed.Untold && len(member.Calls) > 0
		endsHere := ofGloo && member.Calls[len(member.Calls)-1].Order == LastCall(member.Who).Order
		if !endsHere || last != parsed.Untold && member.Enqueued != last {
			return false
		}
		last = member.Enqueued
	}
	return lacksMember
}

// DumpedCall is a call in a rank's dump, with its group.
type DumpedCall struct {
	*parsed.Call
	Group *parsed.FlightGroup
}

// LastCall returns the last call in a rank's dump. Its Call is nil if there is none.
func LastCall(p *model.Participant) DumpedCall {
	var last DumpedCall
	if p.Dump == nil {
		return last
	}
	for i := range p.Dump.Groups {
		group := &p.Dump.Groups[i]
		if n := len(group.Calls); n > 0 && (last.Call == nil || group.Calls[n-1].Order > last.Order) {
			last = DumpedCall{&group.Calls[n-1], group}
		}
	}
	return last
}

// route is the direction and the peer of a send or receive. Those of one route run in order.
type route struct {
	operation parse.Collective
	peer      int32
}

func appendTransfers(pending []pendingCall, group *model.Group, member int) []pendingCall {
	var oldest map[route]*parsed.Call
	calls := group.Members[member].Calls
	for i := range calls {
		call := &calls[i]
		if !call.IsPointToPoint() || int(call.Peer) == member {
			continue
		}
		if oldest == nil {
			oldest = map[route]*parsed.Call{}
		}
		if key := (route{call.Operation, call.Peer}); !isUnfinished(call) {
			delete(oldest, key)
		} else if oldest[key] == nil {
			oldest[key] = call
		}
	}
	for i := 0; i < len(calls) && len(oldest) > 0; i++ {
		if call := &calls[i]; oldest[route{call.Operation, call.Peer}] == call {
			pending = append(pending, pendingCall{group: group, member: member, call: call})
		}
	}
	return pending
}

// blocking returns the pending calls that are not held up by another of the rank's. The CPU enqueues far ahead of the
// GPU, so that is the oldest, and all that it left to run in the background. Only a dump gives their order.
func (s *state) blocking() []pendingCall {
	ordered := func(p pendingCall) bool {
		return p.group.Members[p.member].Source == model.FromDump && p.call.Order != unknownOrder &&
			!p.call.Overtaken && p.call.State != parsed.Started
	}
	oldest := int64(math.MaxInt64)
	for _, p := range s.pending {
		if ordered(p) || p.call.State == parsed.Started && !p.call.Overtaken {
			oldest = min(oldest, p.call.Order)
		}
	}
	return slices.DeleteFunc(slices.Clone(s.pending), func(p pendingCall) bool {
		return ordered(p) && p.call.Order > oldest
	})
}

// isMoving reports whether the dumps are of a job that was running: most watchdogs had yet to see their last calls
// finish, or the dumps cannot be of one moment.
func isMoving(launch *model.Launch) bool {
	moving := 0
	for _, dump := range launch.Dumps {
		if dump.Moving {
			moving++
		}
	}
	return moving > 0 && 2*moving >= len(launch.Dumps) || slices.ContainsFunc(launch.Groups, ranksDisagreeOnTime)
}

// ranksDisagreeOnTime reports whether a member went past a collective that another has not called.
func ranksDisagreeOnTime(group *model.Group) bool {
	// The root of a broadcast may be some calls ahead, and a program may make a few more calls after one has failed.
	const lead = 8
	var last *model.Position
	for _, member := range group.Members {
		if hasWholeDump(member.Who) && member.Enqueued != parsed.Untold &&
			(last == nil || member.Enqueued < last.Enqueued) {
			last = member.Position
		}
	}
	if last == nil || group.Source != model.FromDump {
		return false
	}
	return slices.ContainsFunc(group.Members, func(member model.Progress) bool {
		if member.Source != model.FromDump || member.Enqueued <= last.Enqueued {
			return false
		}
		next := member.Collective(last.Enqueued + 1)
		if member.Finished != parsed.Untold {
			needed := next != nil && needsAll(next.Operation) && next.Operation != parse.AllToAll
			return member.Finished > last.Enqueued+lead || member.Finished > last.Enqueued && needed
		}
		// DDP issues all its buckets before it waits for the first, so only calls of another kind count.
		wentOn := func(call parsed.Call) bool {
			return call.Number > next.Number+lead && (call.Operation != next.Operation || call.Site != next.Site)
		}
		return len(member.Calls) > 0 && (next == nil || slices.ContainsFunc(member.Calls, wentOn))
	})
}
