package replay

import (
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/dataflow"
	"github.com/ncclscope/ncclscope/internal/doubletree"
	"github.com/ncclscope/ncclscope/parse"
)

// In NVLS and CollNet, each head of an island takes a share of the blocks. The
// island's ranks reduce into the heads, like heads of all islands meet in a tree
// or in the network's switches, and the heads hand the result back.

// packet is what a switch takes in before it passes any on.
const packet = 256

// headsOf returns the ranks of an island that are heads.
func (e *Engine) headsOf(algorithm parse.Algorithm, island int) []int {
	return e.plan.Heads(algorithm, island*e.islandNodes())
}

// headLayout is the state of laying out one of those algorithms.
type headLayout struct {
	*layout
	heads   map[int][]int // by island
	lanes   int           // the heads that every island has
	channel int
}

func (l *layout) newHeadLayout() *headLayout {
	h := &headLayout{layout: l, heads: map[int][]int{}}
	h.lanes = len(h.of(0))
	h.lanes = min(h.lanes, len(h.of(l.engine.islands()-1))) // the last NVLink domain may be short
	for _, kind := range l.engine.kinds {
		h.lanes = min(h.lanes, len(h.of(kind.first/l.engine.islandNodes())))
	}
	if l.blocks = h.lanes; l.collective != parse.AllReduce {
		l.blocks = l.engine.plan.Ranks()
	}
	return h
}

func (h *headLayout) of(island int) []int {
	if h.heads[island] == nil {
		h.heads[island] = h.engine.headsOf(h.algorithm, island)
		if h.collective != parse.AllReduce {
			slices.Sort(h.heads[island]) // so that a head's own block is in its lane
		}
	}
	return h.heads[island]
}

// lane returns the blocks from first up to end that one head takes.
func (h *headLayout) lane(lane, first, end int) load {
	first += modulo(lane-first, h.lanes)
	count := max(0, divideUp(end-first, h.lanes))
	return load{blocks{first, h.lanes, count}, float64(count) / float64(h.blocks)}
}

// owned returns the range of blocks that the ranks from first up to end bring to the operation,
// and the range that they take from it.
func (h *headLayout) owned(first, end int) (bring, take [2]int) {
	bring, take = [2]int{0, h.blocks}, [2]int{0, h.blocks}
	switch h.collective {
	case parse.AllGather:
		bring = [2]int{first, end}
	case parse.ReduceScatter:
		take = [2]int{first, end}
	}
	return bring, take
}

func (h *headLayout) stretch(of [2]int) load {
	return load{blocks{of[0], 1, of[1] - of[0]}, float64(of[1]-of[0]) / float64(h.blocks)}
}

// addHeads adds an island's heads for one channel, and joins them to its ranks.
func (h *headLayout) addHeads(island int, root bool) []treeMember {
	first, end := h.engine.ranksOf(island)
	bring, take := h.owned(first, end)
	members := make([]treeMember, h.lanes)
	for lane := range members {
		t := task{rank: h.of(island)[lane], channel: h.channel}
		rising, falling := h.lane(lane, bring[0], bring[1]), h.lane(lane, take[0], take[1])
		if root {
			members[lane] = h.addTreeMember(t, true, false, false, h.lane(lane, 0, h.blocks),
				phaseReduce, phaseBroadcast)
			continue
		}
		t.name = "head up"
		members[lane].up = h.addPlainTask(t, receives|sends, phaseNetwork, rising, 1)
		t.name = "head down"
		members[lane].down = h.addPlainTask(t, receives|sends, phaseNetwork, falling, 1)
	}
	if h.algorithm == parse.CollNetDirect {
		h.joinDirectly(members, first, end)
	} else {
		h.joinByMulticast(members, first, end)
	}
	return members
}

// addEnds adds the tasks that scatter a rank's input to the heads, and gather its output from them.
func (h *headLayout) addEnds(rank int) (ends treeMember, bring, take [2]int) {
	bring, take = h.owned(rank, rank+1)
	in, out := h.stretch(bring), h.stretch(take)
	ends.up = h.addPlainTask(task{name: "scatter", rank: rank, channel: h.channel}, loads|sends,
		phaseReduceScatter, in, 1)
	ends.down = h.addPlainTask(task{name: "gather", rank: rank, channel: h.channel},
		receives|stores, phaseAllGather, out, 1)
	if h.algorithm != parse.CollNetDirect {
		// Each has only some of the channel's threads, serves the heads one after another,
		// and its flags must reach every GPU.
		rate := dataflow.AtRate(h.engine.constant("copy.multicast." + h.engine.usual.multicast))
		fixed := dataflow.FromMicros(h.engine.constant("step.multicast") + float64(h.lanes)*h.engine.constant("step.head"))
		if h.engine.plan.Cluster.Registered {
			rate = dataflow.Cost{} // the heads reach registered buffers themselves, and only the flags remain
		}
		h.graph.Actors[ends.up].Cost = dataflow.Cost{Fixed: fixed, PerByte: rate.PerByte * in.share}
		h.graph.Actors[ends.down].Cost = dataflow.Cost{Fixed: fixed, PerByte: rate.PerByte * out.share}
	}
	return ends, bring, take
}

func (h *headLayout) joinDirectly(heads []treeMember, first, end int) {
	for rank := first; rank < end; rank++ {
		ends, bring, take := h.addEnds(rank)
		for lane, head := range heads {
			h.connect(ends.up, head.up, lane, h.lane(lane, bring[0], bring[1]))
			h.connect(head.down, ends.down, lane, h.lane(lane, take[0], take[1]))
		}
	}
}

// joinByMulticast joins ranks and heads through the NVSwitch, which sums what a head loads and copies what it stores.
// A block that one rank alone brings or takes does not enter the switch if that rank is its head.
func (h *headLayout) joinByMulticast(heads []treeMember, first, end int) {
	ownHead := h.lanes == end-first && first%h.lanes == 0
	summing, copying := -1, -1
	rate := dataflow.AtRate(h.engine.constant("copy.head") * float64(h.lanes))
	for _, head := range heads {
		h.graph.Actors[head.up].Cost.PerByte, h.graph.Actors[head.down].Cost.PerByte = rate.PerByte, rate.PerByte
	}
	islandBrings, islandTakes := h.owned(first, end)
	if !ownHead || h.collective != parse.AllGather {
		summing = h.addRelay("switch sums", first, h.channel, 1)
		for lane, head := range heads {
			h.multicast(summing, head.up, h.lane(lane, islandBrings[0], islandBrings[1]))
		}
	}
	if !ownHead || h.collective != parse.ReduceScatter {
		copying = h.addRelay("switch copies", first, h.channel, 1)
		for lane, head := range heads {
			h.multicast(head.down, copying, h.lane(lane, islandTakes[0], islandTakes[1]))
		}
	}
	for rank := first; rank < end; rank++ {
		ends, bring, take := h.addEnds(rank)
		if summing >= 0 {
			h.multicast(ends.up, summing, h.stretch(bring))
		} else {
			h.connect(ends.up, heads[rank-first].up, 0, h.stretch(bring))
		}
		if copying >= 0 {
			h.multicast(copying, ends.down, h.stretch(take))
		} else {
			h.connect(heads[rank-first].down, ends.down, 0, h.stretch(take))
		}
	}
}

// multicast joins a task and the NVSwitch, which passes data on as it comes.
func (h *headLayout) multicast(from, to int, carries load) {
	g := h.newConnection(from, to, carries, parse.P2P)
	gpu, kind := to, fromMulticast
	if h.isRelay(to) {
		gpu, kind, g.Grain = from, toMulticast, packet
	}
	at := h.engine.plan.Locate(h.tasks[gpu].rank)
	way := h.engine.route(at.Node, routeName{kind: kind, gpu: at.GPU})
	h.cross(g, &g.Push, at.Node, way.near)
	g.micros = way.micros
	h.add(g)
}

// laySwitched lays out NVLS and CollNetDirect. Between islands, the network's switches reduce.
func (l *layout) laySwitched(sampled []int) {
	h := l.newHeadLayout()
	for h.channel = range l.eachChannel {
		heads := make([][]treeMember, len(sampled))
		for i, island := range sampled {
			heads[i] = h.addHeads(island, len(sampled) == 1)
		}
		for lane := 0; lane < h.lanes && len(sampled) > 1; lane++ {
			fabric := l.addRelay("network switch", h.of(sampled[0])[lane], h.channel, 1/float64(h.lanes))
			for i, island := range sampled {
				bring, take := h.owned(l.engine.ranksOf(island))
				peer := h.of(sampled[(i+1)%len(sampled)])[lane]
				l.joinFabric(heads[i][lane], fabric, lane, peer, h.lane(lane, bring[0], bring[1]),
					h.lane(lane, take[0], take[1]))
			}
		}
	}
}

// joinFabric joins a head to a network switch that reduces, by the NIC that would lead to a peer on another island.
func (l *layout) joinFabric(head treeMember, fabric, lane, peer int, rising, falling load) {
	rank := l.tasks[head.up].rank
	out, in := l.engine.plan.Hop(l.algorithm, lane, rank, peer), l.engine.plan.Hop(l.algorithm, lane, peer, rank)
	if out.SendNIC < 0 || in.ReceiveNIC < 0 {
		l.err = fmt.Errorf("no NIC leads from rank %d to a switch that reduces", rank)
		return
	}
	up := l.sendToNetwork(head.up, fabric, out, rising)
	up.Grain = packet
	l.add(up)
	down := l.newConnection(fabric, head.down, falling, parse.NET)
	l.receiveFromNetwork(down, in)
	l.add(down)
}

// layNVLSTree lays out NVLS inside each island, and between like heads the two trees by turns.
func (l *layout) layNVLSTree() {
	h := l.newHeadLayout()
	// A channel differs from the others only in which tree it takes.
	if l.channels%2 == 0 && !l.everyChannel && !l.engine.stepByStep {
		l.repeats = l.channels/2 - 1
	}
	for h.channel = range l.eachChannel {
		which := h.channel % 2
		treeSlots, heads := l.engine.treeSlots(which), map[int][]treeMember{}
		parents := make([]int, len(treeSlots))
		for i, s := range treeSlots {
			parents[i], _ = doubletree.Links(l.engine.islands(), s.place, which)
			heads[s.place] = h.addHeads(s.island, parents[i] < 0)
		}
		for i, s := range treeSlots {
			for lane, parent := range heads[parents[i]] {
				l.linkToParent(parent, heads[s.place][lane], lane, h.lane(lane, 0, h.blocks))
			}
		}
	}
}

// layCollNetChain lays out a chain through each island to one head, and the network's switches between them.
func (l *layout) layCollNetChain(sampled []int) {
	h := l.newHeadLayout()
	l.blocks = 1
	for channel := range l.eachChannel {
		lane := channel % h.lanes
		fabric := l.addRelay("network switch", h.of(sampled[0])[lane], channel, 1)
		for i, island := range sampled {
			first, end := l.engine.ranksOf(island)
			var above treeMember
			for place := range end - first {
				rank := first + (h.of(island)[lane]-first+place)%(end-first)
				next := l.addTreeMember(task{rank: rank, channel: channel}, false, place == end-first-1, true,
					l.everything(), phaseReduce, phaseBroadcast)
				if place == 0 {
					l.joinFabric(next, fabric, lane, h.of(sampled[(i+1)%len(sampled)])[lane], l.everything(),
						l.everything())
				} else {
					l.linkToParent(above, next, lane, l.everything())
				}
				above = next
			}
		}
	}
}
