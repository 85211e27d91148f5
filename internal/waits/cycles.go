package waits

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/graph/simple"
	graphs "gonum.org/v1/gonum/graph/topo"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
)

// blameEnds examines the sets of waits that lead to no culprit and to no other wait: cycles, and operations that all
// their members are inside.
func (g *Graph) blameEnds(groups []*model.Group) {
	places := map[*Wait]int64{}
	graph := simple.NewDirectedGraph()
	for i, w := range g.Waits {
		places[w] = int64(i)
		graph.AddNode(simple.Node(i))
	}
	for i, w := range g.Waits {
		for _, next := range g.next(w) {
			graph.SetEdge(graph.NewEdge(simple.Node(i), simple.Node(places[next])))
		}
	}
	var ends [][]*Wait
	for _, component := range graphs.TarjanSCC(graph) {
		waits, inside := make([]*Wait, len(component)), map[*Wait]bool{}
		for i, node := range component {
			waits[i] = g.Waits[node.ID()]
			inside[waits[i]] = true
		}
		leadsOn := func(w *Wait) bool {
			hasCulprit := g.isMismatched(w.Group) ||
				slices.ContainsFunc(slices.Concat(w.In, w.For, w.Unplaced), g.isBlamed)
			return hasCulprit || slices.ContainsFunc(g.next(w), func(next *Wait) bool { return !inside[next] })
		}
		if !slices.ContainsFunc(waits, leadsOn) {
			slices.SortFunc(waits, func(a, b *Wait) int { return cmp.Compare(places[a], places[b]) })
			ends = append(ends, waits)
		}
	}
	slices.SortFunc(ends, func(a, b []*Wait) int { return cmp.Compare(places[a[0]], places[b[0]]) })
	for _, waits := range ends {
		if !g.blameAlone(waits) {
			g.blameTogether(waits, groups)
		}
	}
}

// blameAlone looks in such a set for ranks that only seem to wait, and reports whether there are any.
func (g *Graph) blameAlone(waits []*Wait) bool {
	found := false
	for _, w := range waits {
		// Where the others have finished a collective, those left in it have lost a GPU or a link.
		outnumbered := len(w.Passed) > len(w.In) && w.Passed[0].Finished <= w.Call.Number+mostLead
		if len(w.Passed) > 0 && len(w.For)+len(w.Unplaced) == 0 && (outnumbered || w.Group.Source == model.FromDump) {
			for _, member := range w.In {
				g.blame(member.Who, Stuck)
			}
			found = true
		}
	}
	if found {
		return true
	}
	// A receive that was posted early does not keep its rank from making the next call.
	blocks := func(p pendingCall) bool { return !p.call.Overtaken || !p.call.IsPointToPoint() }
	for _, w := range waits {
		for _, member := range w.For {
			if !slices.ContainsFunc(g.state(member.Who).pending, blocks) {
				g.blame(member.Who, Absent)
				found = true
			}
		}
	}
	return found
}

// isWhole reports whether everyone that an operation needs is known to be inside it.
func (w *Wait) isWhole() bool {
	if w.Call.IsPointToPoint() {
		return len(w.In) == 2
	}
	return !w.Doubtful && !w.Group.Partial && len(w.In) == len(w.Group.Members) && len(w.In) > 1
}

func (g *Graph) blameTogether(waits []*Wait, groups []*model.Group) {
	cycle := slices.DeleteFunc(slices.Clone(waits), func(w *Wait) bool { return len(w.For) == 0 })
	if len(cycle) == 0 {
		if !slices.ContainsFunc(waits, func(w *Wait) bool { return !w.isWhole() }) {
			c := g.cause(Stalled)
			c.Waits = append(c.Waits, waits...)
		}
		return
	}
	// Only the ranks that are waited for are part of it. The others in those operations are its victims.
	awaited := map[*model.Participant]bool{}
	for _, w := range waits {
		for _, member := range w.needed() {
			awaited[member.Who] = true
		}
	}
	sides := make([][]model.Progress, len(cycle))
	for i, w := range cycle {
		sides[i] = slices.DeleteFunc(slices.Clone(w.In), func(member model.Progress) bool {
			return !awaited[member.Who]
		})
	}
	culprits, decided := outOfOrder(cycle, sides, groups)
	c := g.cause(Cycle)
	c.Decided = decided && (c.Decided || len(c.Waits) == 0)
	c.Waits, c.Sides = append(c.Waits, cycle...), append(c.Sides, sides...)
	for _, member := range culprits {
		g.blame(member.Who, Cycle)
	}
}

// outOfOrder returns the ranks of a cycle that are in the call which most ranks make later. Failing that it returns the
// minority, or else all.
func outOfOrder(cycle []*Wait, sides [][]model.Progress, groups []*model.Group) (culprits []model.Progress, decided bool) {
	first := cycle[0]
	isLikeFirst := func(w *Wait) bool { return w == first || areLikeCalls(w, first) }
	if at := slices.IndexFunc(cycle, func(w *Wait) bool { return !isLikeFirst(w) }); at >= 0 {
		second := cycle[at]
		isOfThirdKind := func(w *Wait) bool { return !isLikeFirst(w) && w != second && !areLikeCalls(w, second) }
		if lead := votesForEarlier(first, second, groups); lead != 0 && !slices.ContainsFunc(cycle, isOfThirdKind) {
			for i, w := range cycle {
				if isLikeFirst(w) == (lead < 0) {
					culprits = append(culprits, sides[i]...)
				}
			}
			return culprits, true
		}
	}
	all := slices.Concat(sides...)
	if sides = largestFirst(slices.Clone(sides)); 2*len(sides[0]) > len(all) && len(sides[0]) < len(all) {
		return slices.Concat(sides[1:]...), true
	}
	return all, false
}

// areLikeCalls reports whether two waits are the same step of the program, for different ranks.
func areLikeCalls(a, b *Wait) bool {
	return !a.Call.IsPointToPoint() && !b.Call.IsPointToPoint() && a.Call.Number == b.Call.Number &&
		a.Group.Description != "" && areSiblings(a.Group, b.Group)
}

// votesForEarlier returns by how many the ranks that call a before b outnumber those that call b before a.
func votesForEarlier(a, b *Wait, groups []*model.Group) int {
	if a.Call.IsPointToPoint() || b.Call.IsPointToPoint() {
		return 0
	}
	ordersOf := func(w, other *Wait) map[*model.Participant]int64 {
		orders := map[*model.Participant]int64{}
		for _, group := range groups {
			if group != w.Group && (!areSiblings(group, w.Group) || areSiblings(group, other.Group)) {
				continue
			}
			for _, member := range group.Members {
				orders[member.Who] = orderOf(member, w.Call.Number)
			}
		}
		return orders
	}
	lead, ofB := 0, ordersOf(b, a)
	for p, orderOfA := range ordersOf(a, b) {
		if orderOfB, inBoth := ofB[p]; inBoth {
			lead += cmp.Compare(orderOfB, orderOfA)
		}
	}
	return lead
}

func orderOf(member model.Progress, number int64) int64 {
	call := member.Collective(number)
	switch {
	case member.Enqueued < number || member.Enqueued == parsed.Untold:
		return math.MaxInt64
	case call == nil || member.Source != model.FromDump:
		return unknownOrder
	default:
		return call.Order
	}
}
