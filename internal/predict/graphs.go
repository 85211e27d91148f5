package predict

import (
	"math"
	"slices"

	"github.com/ncclscope/ncclscope/parse"
)

// graphID numbers the graphs as NCCL does in a graph dump.
type graphID int

const (
	ringGraph graphID = iota
	treeGraph
	chainGraph // for CollNetChain, and for CollNetDirect until that got its own
	nvlsGraph
	directGraph
	graphIDs
)

// graphSet holds a node's graphs; nil for one that was not searched or not found.
type graphSet [graphIDs]*parse.SearchResult

// graphOf returns the graph that an algorithm runs on.
func (p *Plan) graphOf(algorithm parse.Algorithm) graphID {
	switch algorithm {
	case parse.Tree, parse.PAT:
		return treeGraph
	case parse.CollNetDirect:
		if p.rules.directGraph {
			return directGraph
		}
		return chainGraph
	case parse.CollNetChain:
		return chainGraph
	case parse.NVLS, parse.NVLSTree:
		if p.rules.heads != headsWithoutGraph {
			return nvlsGraph
		}
	}
	return ringGraph
}

// searchGraphs finds the node's graphs, except those that a log states in full.
func (p *Plan) searchGraphs(n *node, logged []parse.SearchResult) {
	b := newSearchTopology(p.rules, n.paths, n.networked)
	stated, search := statedGraphs(logged), b.findGraph
	if p.rccl != nil {
		search = b.rcclGraph
	}
	find := func(id graphID, t constraints) int {
		derive := func() *parse.SearchResult { return n.result(b, id, search(t, p.setting("NCCL_CROSS_NIC", 2))) }
		if stated[id] != nil {
			n.graphs[id] = n.completed(*stated[id], id, derive)
		} else {
			n.graphs[id] = derive()
		}
		if n.graphs[id] == nil {
			return 0
		}
		if n.graphs[id].IntraBandwidth == lastResortSpeed {
			p.caveat(`NCCL's search fails on this layout ("Could not find a path for pattern"), which leaves the job one ring and one tree. Another version may succeed.`)
		}
		return n.graphs[id].Channels
	}
	rings := find(ringGraph, constraints{pattern: ringPattern, least: 1, most: p.rules.mostChannels / 2})
	tree := constraints{pattern: balancedTree, least: 1, most: rings}
	if p.rules.treeMatchesRing {
		tree.least = rings
	}
	find(treeGraph, tree)
	if p.wantsCollNet() && n.networked {
		find(chainGraph, constraints{pattern: plainTree, least: rings, most: rings, collNet: true})
		if p.rules.directGraph {
			find(directGraph, constraints{pattern: directStar, least: 1, collNet: true})
		}
	}
	if p.rules.heads != headsWithoutGraph && p.nvlsObstacle(n) == "" {
		find(nvlsGraph, constraints{pattern: nvlsPattern, least: 1, most: p.rules.mostChannels})
	}
	if b.outOfEffort() {
		p.caveat("The search was cut short on this large machine, so NCCL may find better graphs.")
	}
}

// result puts a graph in the terms of the node's ranks and of its hosts' NICs.
func (n *node) result(b *searchTopology, id graphID, g graph) *parse.SearchResult {
	if len(g.channels) == 0 {
		return nil
	}
	decimal := func(speed float32) float64 { return math.Round(float64(speed)*1e4) / 1e4 }
	result := &parse.SearchResult{
		ID: int(id), Pattern: g.pattern, CrossNIC: g.crossNIC, Channels: len(g.channels),
		IntraBandwidth: decimal(g.intra), InterBandwidth: decimal(g.inter), IntraType: g.intraType, InterType: g.interType,
	}
	if g.same {
		result.SameChannels = 1
	}
	for _, c := range g.channels {
		order := parse.ChannelOrder{NICIn: -1, NICOut: -1}
		for _, gpu := range c.gpus {
			order.GPUs = append(order.GPUs, n.offsets[b.gpus[gpu]])
		}
		if n.networked {
			order.NICIn, order.NICOut = n.nics[b.nics[c.in]], n.nics[b.nics[c.out]]
		}
		result.Orders = append(result.Orders, order)
	}
	return result
}

// statedGraphs sorts logged graphs by what they are for. A Pattern line does not say, but they come in order.
func statedGraphs(logged []parse.SearchResult) graphSet {
	var set graphSet
	for i := range logged {
		id := graphID(logged[i].ID)
		if id < 0 {
			switch pattern := logged[i].Pattern; {
			case pattern == ringPattern:
				id = ringGraph
			case pattern == nvlsPattern:
				id = nvlsGraph
			case pattern == directStar:
				id = directGraph
			case pattern == plainTree && set[treeGraph] != nil:
				id = chainGraph
			default:
				id = treeGraph
			}
		}
		usable := logged[i].Channels > 0 && logged[i].IntraBandwidth > 0 || id > treeGraph
		if id < graphIDs && set[id] == nil && usable && logged[i].Channels <= channelLimit {
			set[id] = &logged[i]
		}
	}
	return set
}

// completed returns a logged graph with an order for each channel: the logged ones where they fit the node,
// else derived ones.
func (n *node) completed(logged parse.SearchResult, id graphID, derive func() *parse.SearchResult) *parse.SearchResult {
	if logged.Channels <= 0 {
		return nil
	}
	orders := logged.Orders
	if len(orders) < logged.Channels ||
		slices.ContainsFunc(orders, func(o parse.ChannelOrder) bool { return !n.fits(o, id) }) {
		derived := derive()
		if derived == nil {
			return nil
		}
		orders = derived.Orders
	}
	logged.ID, logged.Orders = int(id), make([]parse.ChannelOrder, logged.Channels)
	for c := range logged.Orders {
		logged.Orders[c] = orders[c%len(orders)]
	}
	return &logged
}

func (n *node) fits(order parse.ChannelOrder, id graphID) bool {
	if n.networked && (!slices.Contains(n.nics, order.NICIn) || !slices.Contains(n.nics, order.NICOut)) {
		return false
	}
	if id >= nvlsGraph { // only the head counts
		return len(order.GPUs) > 0 && slices.Contains(n.offsets, order.GPUs[0])
	}
	return slices.Equal(slices.Sorted(slices.Values(order.GPUs)), n.offsets)
}

// settleJobGraphs works out the figures that every rank goes by: the worst of each over all nodes.
func (p *Plan) settleJobGraphs() {
	for id := range graphIDs {
		if slices.ContainsFunc(p.kinds, func(n *node) bool { return n.graphs[id] == nil }) {
			continue
		}
		worst := *p.kinds[0].graphs[id]
		for _, n := range p.kinds {
			g := n.graphs[id]
			worst.Channels, worst.SameChannels = min(worst.Channels, g.Channels), min(worst.SameChannels, g.SameChannels)
			worst.IntraBandwidth, worst.InterBandwidth = min(worst.IntraBandwidth, g.IntraBandwidth), min(worst.InterBandwidth, g.InterBandwidth)
			worst.IntraType, worst.InterType = max(worst.IntraType, g.IntraType), max(worst.InterType, g.InterType)
			worst.CrossNIC, worst.Pattern = max(worst.CrossNIC, g.CrossNIC), max(worst.Pattern, g.Pattern)
		}
		p.jobGraphs[id] = &worst
	}
	ring, tree := p.jobGraphs[ringGraph], p.jobGraphs[treeGraph]
	ring.Channels = min(ring.Channels, tree.Channels)
	tree.Channels = ring.Channels
}
