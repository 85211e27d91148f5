package predict

import (
	"slices"
	"sort"

	"github.com/ncclscope/ncclscope/internal/doubletree"
	"github.com/ncclscope/ncclscope/parse"
)

// Place is where a rank runs. Ranks are numbered host by host.
type Place struct {
	Group int // index into Cluster.Groups
	Node  int // the host, counted over the whole cluster
	GPU   int // index into its Machine's GPUs
}

// Nodes returns the number of hosts.
func (p *Plan) Nodes() int { return p.firstHosts[len(p.firstHosts)-1] }

// Ranks returns the number of GPUs.
func (p *Plan) Ranks() int { return p.firstRanks[len(p.firstRanks)-1] }

// NCCLNodes returns the number of nodes as NCCL counts them: more than Nodes
// where it splits a host, and fewer under multi-node NVLink.
func (p *Plan) NCCLNodes() int { return p.nodes }

func (p *Plan) groupOf(host int) int { return sort.SearchInts(p.firstHosts, host+1) - 1 }

// Locate returns the place of a rank.
func (p *Plan) Locate(rank int) Place {
	g := sort.SearchInts(p.firstRanks, rank+1) - 1
	offset, gpus := rank-p.firstRanks[g], len(p.Cluster.Groups[g].Machine.GPUs)
	return Place{Group: g, Node: p.firstHosts[g] + offset/gpus, GPU: offset % gpus}
}

// Rank returns the rank of a GPU of a host.
func (p *Plan) Rank(host, gpu int) int {
	g := p.groupOf(host)
	return p.firstRanks[g] + (host-p.firstHosts[g])*len(p.Cluster.Groups[g].Machine.GPUs) + gpu
}

// nodeOf returns a rank's node, that node's index, and the rank from which its offsets count.
func (p *Plan) nodeOf(rank int) (n *node, index, base int) {
	b := p.unitRuns[sort.Search(len(p.unitRuns), func(i int) bool { return p.unitRuns[i].firstRank > rank })-1]
	repeat, offset := (rank-b.firstRank)/b.ranks, (rank-b.firstRank)%b.ranks
	part := slices.IndexFunc(b.nodes, func(n *node) bool { return slices.Contains(n.offsets, offset) })
	return b.nodes[part], b.firstNode + repeat*len(b.nodes) + part, rank - offset
}

// nodeAt returns a node by its index, and the rank from which its offsets count.
func (p *Plan) nodeAt(index int) (n *node, base int) {
	b := p.unitRuns[sort.Search(len(p.unitRuns), func(i int) bool { return p.unitRuns[i].firstNode > index })-1]
	index -= b.firstNode
	return b.nodes[index%len(b.nodes)], b.firstRank + index/len(b.nodes)*b.ranks
}

// order returns a channel's way through a node, in a ring, tree or chain.
func (p *Plan) order(id graphID, channel, index int) (order parse.ChannelOrder, base int) {
	n, base := p.nodeAt(index)
	searched := p.copiedFrom[channel%len(p.copiedFrom)] % p.jobGraphs[ringGraph].Channels
	if id == ringGraph && index%2 == 1 && p.swapsRings() {
		searched ^= 1
	}
	orders := n.graphs[id].Orders
	return orders[searched%len(orders)], base
}

// swapsRings reports whether odd nodes exchange paired rings, so that each hop between nodes stays on one rail.
func (p *Plan) swapsRings() bool {
	ring := p.jobGraphs[ringGraph]
	crossesNICs := p.rules.swapsRings > 0 && ring.CrossNIC >= p.rules.swapsRings
	return crossesNICs && ring.Channels%2 == 0 && (!p.rules.swapsOnEvenCounts || p.nodes%2 == 0)
}

// Ring returns all ranks in the order of a channel's ring.
func (p *Plan) Ring(channel int) []int {
	if stated := p.statedRing(channel); stated != nil {
		return slices.Clone(stated.ranks)
	}
	ring := make([]int, 0, p.Ranks())
	for index := range p.nodes {
		order, base := p.order(ringGraph, channel, index)
		for _, offset := range order.GPUs {
			ring = append(ring, base+offset)
		}
	}
	return ring
}

// RingNeighbours returns the ranks before and after one in a channel's ring.
func (p *Plan) RingNeighbours(channel, rank int) (previous, next int) {
	if stated := p.statedRing(channel); stated != nil {
		at, count := int(stated.places()[rank]), len(stated.ranks)
		return stated.ranks[(at+count-1)%count], stated.ranks[(at+1)%count]
	}
	_, index, _ := p.nodeOf(rank)
	order, base := p.order(ringGraph, channel, index)
	before, beforeBase := p.order(ringGraph, channel, (index+p.nodes-1)%p.nodes)
	after, afterBase := p.order(ringGraph, channel, (index+1)%p.nodes)
	previous, next = beforeBase+before.GPUs[len(before.GPUs)-1], afterBase+after.GPUs[0]
	at := slices.Index(order.GPUs, rank-base)
	if at > 0 {
		previous = base + order.GPUs[at-1]
	}
	if at < len(order.GPUs)-1 {
		next = base + order.GPUs[at+1]
	}
	return previous, next
}

// Tree returns a rank's parent, or -1 at the root, and its children in a channel's tree.
// Inside a node the GPUs form a chain, whose first ones face the other nodes.
func (p *Plan) Tree(channel, rank int) (parent int, children []int) {
	if parent, children, ok := p.statedTree(channel, rank); ok {
		return parent, children
	}
	_, index, _ := p.nodeOf(rank)
	order, base := p.order(treeGraph, channel, index)
	which := p.copiedFrom[channel%len(p.copiedFrom)] / p.jobGraphs[treeGraph].Channels
	above, side, below := doubletree.Place(p.nodes, index, which)
	at := slices.Index(order.GPUs, rank-base)
	switch {
	case at > 0:
		parent = base + order.GPUs[at-1]
	case above >= 0:
		parent = p.treeGate(channel, above, side)
	default:
		parent = -1
	}
	if at < len(order.GPUs)-1 {
		children = append(children, base+order.GPUs[at+1])
	}
	for side, child := range below {
		if child >= 0 && p.treeGate(channel, index, side) == rank {
			childOrder, childBase := p.order(treeGraph, channel, child)
			children = append(children, childBase+childOrder.GPUs[0])
		}
	}
	return parent, children
}

// treeGate returns the rank of a node that faces its child on one side.
func (p *Plan) treeGate(channel, index, side int) int {
	n, _ := p.nodeAt(index)
	order, base := p.order(treeGraph, channel, index)
	if pattern := n.graphs[treeGraph].Pattern; len(order.GPUs) > 1 && (pattern == splitTree || pattern == balancedTree && side == 0) {
		return base + order.GPUs[1]
	}
	return base + order.GPUs[0]
}

// Heads returns the ranks that reduce a node's data for NVLS, NVLSTree or CollNet,
// and that face the network. Under multi-node NVLink they are those of the host's whole domain.
func (p *Plan) Heads(algorithm parse.Algorithm, host int) []int {
	n, _, base := p.nodeOf(p.Rank(host, 0))
	heads := p.headsOf(n, algorithm)
	for i := range heads {
		heads[i] += base
	}
	return heads
}

func (p *Plan) headsOf(n *node, algorithm parse.Algorithm) []int {
	switch id := p.graphOf(algorithm); {
	case p.jobGraphs[id] == nil, algorithm == parse.Ring, id == treeGraph:
		return nil
	case id == ringGraph: // the first NVLS had every GPU as a head
		return slices.Clone(n.offsets)
	default:
		var heads []int
		for _, order := range n.graphs[id].Orders[:p.jobGraphs[id].Channels] {
			heads = appendNew(heads, order.GPUs[0])
		}
		return heads
	}
}
