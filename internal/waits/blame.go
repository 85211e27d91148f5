package waits

import (
	"cmp"
	"slices"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
)

func (g *Graph) cause(kind Kind) *Cause {
	if g.Cause(kind) == nil {
		g.Causes = append(g.Causes, &Cause{Kind: kind})
	}
	return g.Cause(kind)
}

func (g *Graph) blame(p *model.Participant, kind Kind) {
	if s := g.stateToChange(p); s.fault == "" {
		c := g.cause(kind)
		s.fault, c.Culprits = kind, append(c.Culprits, p)
	}
}

func (g *Graph) findCauses(groups []*model.Group, mismatches []*Mismatch) {
	for _, m := range mismatches {
		g.blameMismatch(m, groups)
	}
	for _, group := range groups {
		g.blameLeftBehind(group)
	}
	g.dropDoubtful()
	g.blameIdle(g.Waits)
	for _, w := range g.Waits {
		if len(w.For) == 0 && !slices.ContainsFunc(w.In, g.isBlamed) {
			g.blameUnplaced(w)
		}
	}
	g.blameEnds(groups)
	if len(g.Causes) == 0 {
		for _, w := range g.Waits {
			g.blameUnplaced(w)
		}
	}
	if len(g.Causes) > 0 {
		queued := g.queuedWaits(groups)
		g.blameIdle(queued)
		g.Waits = append(g.Waits, queued...)
	}
	g.awaitCulprits()
	waitedForIn := g.waitsByNeeded()
	for _, c := range g.Causes {
		c.Culprits = sorted(c.Culprits)
		g.findVictims(c, waitedForIn)
	}
}

func (g *Graph) isBlamed(member model.Progress) bool { return g.state(member.Who).fault != "" }

// blameMismatch passes over a rank that was held up before it came to the call: it is a victim that is cleaning up.
func (g *Graph) blameMismatch(m *Mismatch, groups []*model.Group) {
	m.askSiblings(groups)
	heldUpBefore := func(member model.Progress) bool {
		blockedHere := func(w *Wait) bool {
			return w.Group == m.Group && !w.Call.IsPointToPoint() && w.Call.Number >= m.Number
		}
		s := g.state(member.Who)
		return member.Source == model.FromDump && member.Finished < m.Number &&
			!slices.ContainsFunc(s.waits, blockedHere)
	}
	odd := slices.DeleteFunc(m.Odd(), heldUpBefore)
	if len(odd) == 0 || !g.speaks(m.Group, odd[0]) || !m.Decided && slices.ContainsFunc(m.Sides[0], heldUpBefore) {
		return
	}
	c := g.cause(Differing)
	if c.Mismatches++; c.Mismatch == nil || m.Decided && !c.Mismatch.Decided {
		c.Mismatch = m
	}
	for _, w := range g.Waits {
		if w.Group == m.Group && !w.Call.IsPointToPoint() && w.Call.Number >= m.Number {
			c.Waits = append(c.Waits, w)
		}
	}
	for _, member := range odd {
		if m.Decided {
			g.blame(member.Who, Differing)
		}
	}
}

// blameLeftBehind finds the ranks whose peers have finished what they show as unfinished. The peers could not have done
// so without them, so the GPU ran the operation and then failed, and nothing has told the process since.
func (g *Graph) blameLeftBehind(group *model.Group) {
	var known []model.Progress
	for _, member := range group.Members {
		if member.Finished != parsed.Untold {
			known = append(known, member)
		}
	}
	slices.SortStableFunc(known, func(a, b model.Progress) int { return cmp.Compare(a.Finished, b.Finished) })
	if len(known) < 2 || group.Unnumbered || g.isMismatched(group) {
		return
	}
	furthest := known[len(known)-1].Finished
	for i, member := range known {
		if member.Finished == furthest {
			break
		}
		if !g.speaks(group, member) || len(g.state(member.Who).pending) == 0 {
			continue
		}
		// The watchdog shows only the call that timed out, and the lines of like groups can be taken for one group's.
		if member.Source != model.FromDump && (2*(i+1) >= len(known) || furthest > member.Finished+mostLead) {
			continue
		}
		for k := range member.Calls {
			call := &member.Calls[k]
			if call.IsPointToPoint() || call.Number <= member.Finished || call.Number > furthest ||
				!needsAll(call.Operation) {
				continue
			}
			// If just one is unfinished, and on others too, this rank may be waiting in it for one of those.
			if call.Number > member.Finished+1 || i == 0 && known[1].Finished >= call.Number {
				g.blame(member.Who, Stuck)
				break
			}
		}
	}
}

// mostLead is how many collectives a rank may finish beyond one that a peer shows as its oldest unfinished.
const mostLead = 64

func (g *Graph) isMismatched(group *model.Group) bool {
	c := g.Cause(Differing)
	return c != nil && slices.ContainsFunc(c.Waits, func(w *Wait) bool { return w.Group == group })
}

// dropDoubtful keeps a doubtful wait only where a certain one leads to it or needs the same missing ranks,
// or where none is certain.
func (g *Graph) dropDoubtful() {
	certain := slices.DeleteFunc(slices.Clone(g.Waits), func(w *Wait) bool { return w.Doubtful })
	if len(certain) == 0 || len(certain) == len(g.Waits) {
		return
	}
	for len(certain) > 0 {
		w := certain[0]
		certain = certain[1:]
		for _, next := range g.next(w) {
			if next.Doubtful {
				next.Doubtful, certain = false, append(certain, next)
			}
		}
	}
	missed := map[*model.Participant]bool{}
	for _, w := range g.Waits {
		for _, member := range w.Unplaced {
			missed[member.Who] = missed[member.Who] || !w.Doubtful
		}
	}
	isUnmissed := func(member model.Progress) bool { return !missed[member.Who] }
	isDoubtful := func(w *Wait) bool {
		return w.Doubtful && (len(w.Unplaced) == 0 || slices.ContainsFunc(w.Unplaced, isUnmissed))
	}
	g.Waits = slices.DeleteFunc(g.Waits, isDoubtful)
	for i := range g.states {
		g.states[i].waits = slices.DeleteFunc(g.states[i].waits, isDoubtful)
	}
}

// next returns the waits of the ranks that a wait needs. Where all have reached it, any may be held up in another too.
func (g *Graph) next(w *Wait) []*Wait {
	var next []*Wait
	seen := map[*Wait]bool{w: true}
	for _, member := range w.needed() {
		for _, own := range g.state(member.Who).waits {
			if !seen[own] {
				seen[own], next = true, append(next, own)
			}
		}
	}
	return next
}

// blameIdle names the ranks that are waited for and are blocked in nothing.
func (g *Graph) blameIdle(waits []*Wait) {
	for _, w := range waits {
		if g.isMismatched(w.Group) && w.Group.Source < model.FromWatchdog {
			continue // lines that end early on some ranks follow from the mismatch
		}
		for _, member := range w.For {
			if s := g.state(member.Who); len(s.waits) > 0 {
				continue
			} else if len(s.pending) > 0 && member.Source == model.FromDump {
				g.blame(member.Who, Stuck)
			} else {
				g.blame(member.Who, Absent)
			}
		}
	}
}

// blameUnplaced names the members that show nowhere, if that sets them apart:
// most ranks must have left a dump or a timeout.
func (g *Graph) blameUnplaced(w *Wait) {
	if w.Group.Source == model.FromDump {
		if len(w.Unplaced) > 0 && g.mostLeftDumps() {
			for _, member := range w.Unplaced {
				// One whose watchdog has spoken is alive.
				if member.Who.Dump == nil && g.shown[member.Who.Index].source == model.FromWatchdog {
					g.blame(member.Who, Silent)
				} else {
					g.blame(member.Who, Missing)
				}
			}
		}
		return
	}
	if len(w.Unplaced) > len(w.Group.Members)-len(w.Unplaced) {
		return
	}
	for _, member := range w.Unplaced {
		if member.Who.Heard && !g.shown[member.Who.Index].logged {
			g.blame(member.Who, Silent)
		}
	}
}

func (g *Graph) mostLeftDumps() bool {
	return 2*g.dumps > len(g.participants) || len(g.participants) == 2
}

// awaitCulprits makes each wait name the culprits that are inside it, or that showed nowhere,
// among those that it needs.
func (g *Graph) awaitCulprits() {
	for _, w := range g.Waits {
		holdsUp := func(member model.Progress) bool {
			fault := g.state(member.Who).fault
			return fault != "" && fault != Cycle
		}
		for _, members := range []*[]model.Progress{&w.In, &w.Unplaced} {
			if members == &w.In &&
				!slices.ContainsFunc(w.In, func(member model.Progress) bool { return !holdsUp(member) }) {
				continue
			}
			for _, member := range *members {
				if holdsUp(member) {
					w.For = append(slices.Clip(w.For), member)
				}
			}
			*members = slices.DeleteFunc(slices.Clone(*members), holdsUp)
		}
		for _, p := range g.state(w.In[0].Who).pending {
			if !w.Queued && operationOf(p) == w.operation {
				w.Call = p.call
			}
		}
		for _, member := range w.For {
			c := g.Cause(g.state(member.Who).fault)
			if holdsUp(member) && c.Kind != Differing && (len(c.Waits) == 0 || c.Waits[len(c.Waits)-1] != w) {
				c.Waits = append(c.Waits, w)
			}
		}
	}
}

// findVictims follows the waits backwards.
func (g *Graph) findVictims(c *Cause, waitedForIn map[*model.Participant][]*Wait) {
	seen, visited := map[*model.Participant]bool{}, map[*Wait]bool{}
	visit := func(waits []*Wait, victims *[]*model.Participant) {
		for _, w := range waits {
			if visited[w] || w.Queued {
				continue
			}
			visited[w] = true
			for _, member := range w.In {
				if !seen[member.Who] && !g.isBlamed(member) {
					seen[member.Who], *victims = true, append(*victims, member.Who)
				}
			}
		}
	}
	visit(c.Waits, &c.Direct)
	for _, p := range slices.Concat(c.Culprits, c.Direct) {
		visit(waitedForIn[p], &c.Indirect)
	}
	for i := 0; i < len(c.Indirect); i++ {
		visit(waitedForIn[c.Indirect[i]], &c.Indirect)
	}
	c.Direct, c.Indirect = sorted(c.Direct), sorted(c.Indirect)
}
