package replay

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ncclscope/ncclscope/internal/doubletree"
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
	kinds := slices.DeleteFunc(slices.Clone(e.kinds), func(h *nodeKind) bool { return h == e.usual })
	slices.SortStableFunc(kinds, func(a, b *nodeKind) int {
		return cmp.Compare(a.totalBandwidth(), b.totalBandwidth())
	})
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
		// With the last one in, an odd island ends a chain only if it really does.
		chosen[island], chosen[e.islands()-1] = true, true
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

// wholeTree is the most ranks of a tree that is replayed without pruning.
const wholeTree = 1024

// treeSlot is an island in a tree, in its own place or in that of another.
type treeSlot struct{ island, place int }

// treeSlots returns the islands of the first (0) or second (1) tree. A large tree is
// pruned to the ways that decide its time. The branches off those become leaves,
// played by the other tree's inner islands, which so keep both their loads.
func (e *Engine) treeSlots(which int) []treeSlot {
	var treeSlots []treeSlot
	if e.stepByStep || e.plan.Ranks() <= wholeTree {
		for island := range e.islands() {
			treeSlots = append(treeSlots, treeSlot{island, island})
		}
		return treeSlots
	}
	if e.criticalIslands[0] == nil {
		e.criticalIslands = [2][]int{e.criticalPaths(0), e.criticalPaths(1)}
	}
	own := e.criticalIslands[which]
	outside := func(island int) bool { return !slices.Contains(own, island) }
	var branches, spare []int
	for _, island := range own {
		treeSlots = append(treeSlots, treeSlot{island, island})
		_, children := doubletree.Links(e.islands(), island, which)
		for _, child := range children {
			if outside(child) {
				branches = append(branches, child)
			}
		}
	}
	for _, island := range e.criticalIslands[1-which] {
		if outside(island) && !slices.Contains(branches, island) {
			spare = append(spare, island)
		}
	}
	for _, place := range branches {
		island := place
		if len(spare) > 0 && !slices.Contains(e.criticalIslands[1-which], place) {
			island, spare = spare[0], spare[1:]
		}
		treeSlots = append(treeSlots, treeSlot{island, place})
	}
	return treeSlots
}

// criticalPaths returns the islands on the longest way to a tree's root, and on the ways from the odd ones.
func (e *Engine) criticalPaths(which int) []int {
	parentOf := func(island int) int {
		parent, _ := doubletree.Links(e.islands(), island, which)
		return parent
	}
	root := 0
	for parentOf(root) >= 0 {
		root = parentOf(root)
	}
	deepest, _ := e.deepest(root, which)
	var criticalPaths []int
	for _, island := range append(e.oddIslands(), deepest) {
		for ; island >= 0 && !slices.Contains(criticalPaths, island); island = parentOf(island) {
			criticalPaths = append(criticalPaths, island)
		}
	}
	return criticalPaths
}

// deepest returns the leaf that is farthest below an island. The first
// child may hang on the second GPU of its parent, which is one hop more.
func (e *Engine) deepest(island, which int) (leaf, hops int) {
	const networkHop = 64 // outweighs all the hops inside nodes
	leaf = island
	_, children := doubletree.Links(e.islands(), island, which)
	for side, child := range children {
		if below, depth := e.deepest(child, which); depth+networkHop-side > hops {
			leaf, hops = below, depth+networkHop-side
		}
	}
	return leaf, hops
}
