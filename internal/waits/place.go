package waits

import (
	"slices"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
)

// Place is where a rank stands in a group. The zero Place is nowhere.
type Place struct {
	Group  *model.Group
	Member model.Progress
	Call   *parsed.Call // that it is blocked in, or else its last; nil if unknown
}

// PlaceIn returns where a member stands in one group.
func (g *Graph) PlaceIn(group *model.Group, member model.Progress) Place {
	place := Place{Group: group, Member: member}
	for _, p := range g.state(member.Who).pending {
		if p.group == group && (place.Call == nil || p.call.Order < place.Call.Order) {
			place.Call = p.call
		}
	}
	if place.Call == nil && len(member.Calls) > 0 {
		place.Call = &member.Calls[len(member.Calls)-1]
	}
	return place
}

// Places returns, by a participant's Index, the place that best tells what it is doing: the call that blocks it, or the
// group in which it is waited for, or its last call.
func (g *Graph) Places(groups []*model.Group) []Place {
	places := make([]Place, len(g.participants))
	for _, group := range groups {
		for _, member := range group.Members {
			if best := &places[member.Who.Index]; member.Source != model.NoSource && member.Source >= g.shown[member.Who.Index].source {
				if place := g.PlaceIn(group, member); best.Group == nil || isLater(place, *best) {
					*best = place
				}
			}
		}
	}
	if g.states == nil {
		return places
	}
	awaitedIn := make([]*Wait, len(places))
	for _, w := range g.Waits {
		for _, member := range w.For {
			best, fault := &awaitedIn[member.Who.Index], g.state(member.Who).fault
			if fault != "" && fault != Cycle && fault != Stuck && (*best == nil || w.ComesBefore(*best)) {
				*best, places[member.Who.Index] = w, g.PlaceIn(w.Group, member)
			}
		}
	}
	for i, p := range g.participants {
		s := &g.states[i]
		if s.fault == Stuck {
			places[i] = g.StuckAt(p).Place
		} else if len(s.waits) > 0 && awaitedIn[i] == nil {
			places[i] = s.blockedAt()
		}
	}
	return places
}

// isLater compares two places of one rank. Only a dump orders calls across
// groups; otherwise the larger group tells more.
func isLater(a, b Place) bool {
	if a.Member.Source == model.FromDump && (a.Call != nil || b.Call != nil) {
		return b.Call == nil || a.Call != nil && a.Call.Order > b.Call.Order
	}
	return len(a.Group.Members) > len(b.Group.Members)
}

// blockedAt returns the first of the calls that block a rank which it did not leave to run in the background.
func (s *state) blockedAt() Place {
	var best pendingCall
	for _, p := range s.pending {
		blocks := slices.ContainsFunc(s.waits, func(w *Wait) bool { return w.operation == operationOf(p) })
		if blocks && (best.call == nil || best.call.Overtaken && !p.call.Overtaken) {
			best = p
		}
	}
	return Place{Group: best.group, Member: best.group.Members[best.member], Call: best.call}
}
