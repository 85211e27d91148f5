package predict

import (
	"slices"
	"sync"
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

// adoptTrees notes the channels whose logged tree holds every rank, with parents and children that agree.
func (p *Plan) adoptTrees() {
	// Checking takes a walk for each channel. Past this size, the derived trees stand in.
	const mostRanks = 4096
	if len(p.Cluster.Stated.Trees) != p.Ranks() || p.Ranks() > mostRanks {
		return
	}
	for channel := range p.Counts.Coll {
		p.trees = append(p.trees, sync.OnceValue(func() bool { return p.treeIsWhole(channel) }))
	}
}

func (p *Plan) treeIsWhole(channel int) bool {
	root, _, ok := p.loggedLinks(channel, 0)
	top := 0
	for climbed := 0; ok && root >= 0 && climbed < p.Ranks(); climbed++ {
		top = root
		root, _, ok = p.loggedLinks(channel, top)
	}
	if !ok || root >= 0 {
		return false
	}
	reached := []int{top}
	for i := 0; i < len(reached) && len(reached) <= p.Ranks(); i++ {
		_, children, _ := p.loggedLinks(channel, reached[i])
		for j, child := range children {
			if parent, _, ok := p.loggedLinks(channel, child); !ok || parent != reached[i] || slices.Contains(children[:j], child) {
				return false
			}
		}
		reached = append(reached, children...)
	}
	return len(reached) == p.Ranks()
}

func (p *Plan) loggedLinks(channel, rank int) (parent int, children []int, ok bool) {
	if rank >= len(p.Cluster.Stated.Trees) {
		return -1, nil, false
	}
	for links := range p.Cluster.Stated.Trees[rank].All {
		if links.Channels.Has(channel) {
			for _, child := range links.Children {
				if child >= 0 {
					children = append(children, int(child))
				}
			}
			return max(int(links.Parent), -1), children, true
		}
	}
	return -1, nil, false
}

func (p *Plan) statedTree(channel, rank int) (parent int, children []int, ok bool) {
	if channel >= len(p.trees) || !p.trees[channel]() {
		return -1, nil, false
	}
	return p.loggedLinks(channel, rank)
}
