package replay

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ncclscope/ncclscope/predict"
)

// A large cluster is replayed on a sample of its islands: the nodes, or where
// NVLink joins several nodes and the network joins those, the NVLink domains.

// islandNodes returns the number of nodes in an island.
func (e *Engine) islandNodes() int { return max(1, min(e.plan.Cluster.NVLinkDomain, len(e.nodes))) }

func (e *Engine) islands() int { return divideUp(len(e.nodes), e.islandNodes()) }

func (e *Engine) islandOf(rank int) int { return e.plan.Locate(rank).Node / e.islandNodes() }

// ranksOf returns an island's first rank, and the one after its last.
func (e *Engine) ranksOf(island int) (first, end int) {
	first, end = e.plan.Rank(island*e.islandNodes(), 0), e.plan.Ranks()
	if island+1 < e.islands() {
		end = e.plan.Rank((island+1)*e.islandNodes(), 0)
	}
	return first, end
}

func (e *Engine) ranksIn(islands []int) []int {
	var ranks []int
	for _, island := range islands {
		for rank, end := e.ranksOf(island); rank < end; rank++ {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// islandRanks returns the number of ranks in a usual island.
func (e *Engine) islandRanks() int { return e.islandNodes() * len(e.usual.GPUs) }

// maxOddKinds bounds the kinds of unlike node in a sample.
const maxOddKinds = 6

// oddIslands returns an island for each kind of node but the usual one, the weakest first.
func (e *Engine) oddIslands() []int {
	kinds := slices.DeleteFunc(slices.Clone(e.kinds), func(h *hardware) bool { return h == e.usual })
	slices.SortStableFunc(kinds, func(a, b *hardware) int { return cmp.Compare(a.strength(), b.strength()) })
	var islands []int
	for _, h := range kinds[:min(len(kinds), maxOddKinds)] {
		islands = append(islands, h.first/e.islandNodes())
	}
	return islands
}

// sample returns count islands in order: the root's, the odd ones, and then usual ones.
func (e *Engine) sample(count int) []int {
	chosen := map[int]bool{0: true}
	for _, island := range e.oddIslands() {
		chosen[island] = true
	}
	for _, usualOnly := range []bool{true, false} {
		for island := 0; island < e.islands() && len(chosen) < count; island++ {
			if !usualOnly || e.nodes[island*e.islandNodes()] == e.usual {
				chosen[island] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(chosen))
}

// treeSample returns the islands that decide a tree's time: those on the longest
// way to each root and the odd ones, with the children that share their links.
func (e *Engine) treeSample() []int {
	if e.treeIslands != nil {
		return e.treeIslands
	}
	chosen := map[int]bool{}
	keep := func(island int) {
		chosen[island] = true
		for which := range 2 {
			_, children := predict.DoubleTree(e.islands(), island, which)
			for _, child := range children {
				chosen[child] = true
			}
		}
	}
	for _, island := range e.oddIslands() {
		keep(island)
	}
	for _, channel := range []int{0, e.plan.Counts.Coll / 2} {
		for rank, last := e.deepestRank(channel), -1; rank >= 0; rank, _ = e.plan.Tree(channel, rank) {
			if island := e.islandOf(rank); island != last {
				keep(island)
				last = island
			}
		}
	}
	e.treeIslands = slices.Sorted(maps.Keys(chosen))
	return e.treeIslands
}

// deepestRank returns the rank that is farthest from the root of a channel's tree.
func (e *Engine) deepestRank(channel int) int {
	const networkHop = 8 // in hops inside a node
	depths := make([]int, e.plan.Ranks())
	var depth func(rank int) int
	depth = func(rank int) int {
		if depths[rank] == 0 {
			depths[rank] = 1
			if parent, _ := e.plan.Tree(channel, rank); parent >= 0 {
				if depths[rank] += depth(parent); e.islandOf(parent) != e.islandOf(rank) {
					depths[rank] += networkHop
				}
			}
		}
		return depths[rank]
	}
	deepest := 0
	for rank := range depths {
		if depth(rank) > depth(deepest) {
			deepest = rank
		}
	}
	return deepest
}
