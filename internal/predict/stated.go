package predict

import (
	"slices"
	"sync"

	"github.com/ncclscope/ncclscope/internal/summary"
)

// loggedRing is a ring that a log shows whole.
type loggedRing struct {
	ranks  []int
	places func() []int32 // by rank, its place in ranks; made when first needed
}

// adoptRings keeps the logged rings that pass through every rank once.
func (p *Plan) adoptRings() {
	seen := []bool(nil)
	for _, ranks := range p.Cluster.Stated.Rings {
		whole := len(ranks) == p.Ranks()
		if whole {
			seen = slices.Grow(seen[:0], len(ranks))[:len(ranks)]
			clear(seen)
			for _, rank := range ranks {
				if whole = rank >= 0 && rank < len(ranks) && !seen[rank]; !whole {
					break
				}
				seen[rank] = true
			}
		}
		if !whole {
			p.rings = append(p.rings, nil)
			continue
		}
		p.rings = append(p.rings, &loggedRing{ranks: ranks, places: sync.OnceValue(func() []int32 {
			places := make([]int32, len(ranks))
			for place, rank := range ranks {
				places[rank] = int32(place)
			}
			return places
		})})
	}
}

func (p *Plan) statedRing(channel int) *loggedRing {
	if channel < len(p.rings) {
		return p.rings[channel]
	}
	return nil
}

// adoptTrees prepares to use the logged trees. Each channel's is checked when it is first needed.
func (p *Plan) adoptTrees() {
	if len(p.Cluster.Stated.Trees) != p.Ranks() {
		return
	}
	for channel := range p.Counts.Coll {
		p.trees = append(p.trees, sync.OnceValue(func() bool { return isWholeTree(p.Cluster.Stated.Trees, channel) }))
	}
}

// isWholeTree reports whether a channel's logged tree holds every rank, with parents and children that agree.
func isWholeTree(ranks []summary.Trees, channel int) bool {
	root := int32(0)
	for climbed := 0; ; climbed++ {
		if int(root) >= len(ranks) || climbed == len(ranks) {
			return false
		}
		parent, _, logged := ranks[root].On(channel)
		if !logged {
			return false
		}
		if parent < 0 {
			break
		}
		root = parent
	}
	type edge struct{ parent, child int32 }
	reached := 0
	for pending := []edge{{-1, root}}; len(pending) > 0; reached++ {
		next := pending[len(pending)-1]
		if pending = pending[:len(pending)-1]; int(next.child) >= len(ranks) {
			return false
		}
		parent, children, logged := ranks[next.child].On(channel)
		if !logged || max(parent, -1) != next.parent {
			return false
		}
		for i, child := range children {
			if child >= 0 && slices.Contains(children[:i], child) {
				return false
			} else if child >= 0 {
				pending = append(pending, edge{next.child, child})
			}
		}
	}
	return reached == len(ranks)
}

func (p *Plan) statedTree(channel, rank int) (parent int, children []int, ok bool) {
	if channel >= len(p.trees) || rank >= p.Ranks() || !p.trees[channel]() {
		return -1, nil, false
	}
	above, below, _ := p.Cluster.Stated.Trees[rank].On(channel)
	for _, child := range below {
		if child >= 0 {
			children = append(children, int(child))
		}
	}
	return max(int(above), -1), children, true
}
