package waits

import (
	"cmp"
	"slices"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
)

// operation identifies what a Wait is for: a collective by its number, a transfer by its two ends.
type operation struct {
	group            *model.Group
	number           int64
	sender, receiver int
}

func operationOf(p pendingCall) operation {
	switch {
	case !p.call.IsPointToPoint():
		return operation{group: p.group, number: p.call.Number}
	case p.call.Operation == parsed.Receive && p.call.Peer >= 0:
		return operation{group: p.group, number: -1, sender: int(p.call.Peer), receiver: p.member}
	default:
		return operation{group: p.group, number: -1, sender: p.member, receiver: int(p.call.Peer)}
	}
}

// findWaits gathers the ranks that each operation blocks, and then those that it needs.
func (g *Graph) findWaits(groups []*model.Group) {
	waits, byGroup := map[operation]*Wait{}, map[*model.Group][]*Wait{}
	started := map[*Wait]bool{}
	for i := range g.states {
		s := &g.states[i]
		if len(s.pending) == 0 {
			continue
		}
		for _, p := range s.blocking() {
			w := waits[operationOf(p)]
			if w == nil {
				w = &Wait{Group: p.group, Call: p.call, Doubtful: true, operation: operationOf(p)}
				waits[operationOf(p)], byGroup[p.group] = w, append(byGroup[p.group], w)
			}
			if w.In = append(w.In, p.group.Members[p.member]); w.Call.Operation == "" && p.call.Operation != "" {
				w.Call = p.call
				w.In[0], w.In[len(w.In)-1] = w.In[len(w.In)-1], w.In[0]
			}
			w.Doubtful, started[w] = w.Doubtful && p.doubtful, started[w] || p.call.State == parsed.Started
			s.waits = append(s.waits, w)
		}
	}
	for _, group := range groups {
		own := byGroup[group]
		slices.SortStableFunc(own, func(a, b *Wait) int { return cmp.Compare(a.Call.Number, b.Call.Number) })
		var earliest *Wait
		collectives := 0
		for _, w := range own {
			// Each costs a pass over the members. The ranks of a real job are at very few places in one group.
			const mostCollectives = 16
			if w.Call.IsPointToPoint() {
				g.findPeer(w)
			} else if collectives++; collectives > mostCollectives {
				w.For = earliest.In[:1]
			} else {
				if earliest = cmp.Or(earliest, w); started[w] {
					g.dropUnstarted(w)
				}
				g.findAbsent(w)
			}
		}
		g.Waits = append(g.Waits, own...)
	}
}

// dropUnstarted takes out the ranks whose GPU has not begun a collective that others' have: they hold it up.
func (g *Graph) dropUnstarted(w *Wait) {
	w.In = slices.DeleteFunc(w.In, func(member model.Progress) bool {
		s := g.stateToChange(member.Who)
		unstarted := func(p pendingCall) bool {
			return operationOf(p) == w.operation && p.call.State == parsed.Unfinished
		}
		if member.Source != model.FromDump || !slices.ContainsFunc(s.pending, unstarted) {
			return false
		}
		s.waits = slices.DeleteFunc(s.waits, func(own *Wait) bool { return own == w })
		return true
	})
	w.Call = w.CallOf(w.In[0])
}

func (g *Graph) isIn(w *Wait, member model.Progress) bool {
	return slices.Contains(g.state(member.Who).waits, w)
}

func (g *Graph) findPeer(w *Wait) {
	if peer := int(w.Call.Peer); len(w.In) == 1 && peer >= 0 && peer < len(w.Group.Members) {
		g.await(w, w.Group.Members[peer])
	}
}

func (g *Graph) findAbsent(w *Wait) {
	number := w.Call.Number
	somePassed := slices.ContainsFunc(w.Group.Members, func(member model.Progress) bool {
		return member.Finished >= number
	})
	for _, member := range w.Group.Members {
		s := g.state(member.Who)
		holdsIt := func(p pendingCall) bool {
			return p.group == w.Group && !p.call.IsPointToPoint() && p.call.Number <= number
		}
		switch {
		case g.isIn(w, member):
		case member.Finished >= number:
			w.Passed = append(w.Passed, member)
		case member.Source != model.NoSource && !g.speaks(w.Group, member) && member.Enqueued >= number:
		case member.Finished == parsed.Untold && member.Enqueued >= number && !slices.ContainsFunc(s.pending, holdsIt):
			// It has left the call, for better or worse.
		case member.Source == model.FromDump && member.Enqueued == parsed.Untold && somePassed &&
			needsAll(w.Call.Operation):
			w.Passed = append(w.Passed, member)
		case member.Source == model.FromCollLines && member.Enqueued == parsed.Untold:
			// Its last line cannot be lined up with the others'.
		default:
			g.await(w, member)
		}
	}
}

func (g *Graph) await(w *Wait, member model.Progress) {
	if member.Source == model.NoSource && len(g.state(member.Who).pending) == 0 {
		w.Unplaced = append(w.Unplaced, member)
	} else {
		w.For = append(w.For, member)
	}
}

// queuedWaits returns the operations that ranks have enqueued behind the one that blocks them, and that an idle rank
// has not called. They show a second culprit whom the first one hides.
func (g *Graph) queuedWaits(groups []*model.Group) []*Wait {
	isUnblamedIdle := func(member model.Progress) bool {
		s := g.state(member.Who)
		return hasWholeDump(member.Who) && len(s.pending) == 0 && s.fault == ""
	}
	var queued []*Wait
	for _, group := range groups {
		if group.Source != model.FromDump || !slices.ContainsFunc(group.Members, isUnblamedIdle) {
			continue
		}
		ahead := slices.MaxFunc(group.Members, func(a, b model.Progress) int {
			return cmp.Compare(a.Enqueued, b.Enqueued)
		})
		w := &Wait{Group: group, In: []model.Progress{ahead}, Queued: true}
		for _, member := range group.Members {
			if next := max(member.Enqueued, ahead.Finished) + 1; isUnblamedIdle(member) && member.Enqueued < ahead.Enqueued {
				if call := ahead.Collective(next); w.Call == nil && call != nil && call.State != parsed.Finished {
					w.Call = call
				}
				w.For = append(w.For, member)
			}
			for _, p := range g.state(member.Who).pending {
				peer := int(p.call.Peer)
				if p.group == group && peer >= 0 && peer < len(group.Members) && isUnblamedIdle(group.Members[peer]) {
					queued = append(queued, &Wait{
						Group: group, Call: p.call, In: []model.Progress{member}, For: group.Members[peer : peer+1],
						Queued: true,
					})
				}
			}
		}
		if w.Call != nil {
			queued = append(queued, w)
		}
	}
	return queued
}
