package replay

import (
	"slices"

	"github.com/ncclscope/ncclscope/parse"
)

// ringOf returns a channel's ring through the sampled ranks.
func (l *layout) ringOf(channel int, sampled []int) []int {
	e := l.engine
	if len(sampled) == e.islands() {
		return e.plan.Ring(channel)
	}
	if len(e.plan.Cluster.Stated.Rings) > 0 || e.plan.NCCLNodes() != e.islands() {
		return slices.DeleteFunc(slices.Clone(e.plan.Ring(channel)), func(rank int) bool {
			_, found := slices.BinarySearch(sampled, e.islandOf(rank))
			return !found
		})
	}
	// A planned ring passes through each island once, so its stretches can be found without listing it.
	var ring []int
	for _, island := range sampled {
		rank, end := e.ranksOf(island)
		stretch := end - rank
		for range stretch {
			previous, _ := e.plan.RingNeighbours(channel, rank)
			if e.islandOf(previous) != island {
				break
			}
			rank = previous
		}
		for range stretch {
			ring = append(ring, rank)
			_, rank = e.plan.RingNeighbours(channel, rank)
		}
	}
	return ring
}

// ringSteps returns one loop of a ring of span+1 ranks.
func ringSteps(collective parse.Collective, chunk int64, span int) []step {
	var steps []step
	add := func(does primitive, in phase, count int) {
		steps = append(steps, step{does: does, phase: in, count: count, bytes: chunk})
	}
	if collective == parse.AllGather {
		add(loads|sends, phaseAllGather, 1)
	} else {
		add(loads|sends, phaseReduceScatter, 1)
		add(receives|loads|sends, phaseReduceScatter, span-1)
		add(receives|loads|stores|when(collective == parse.AllReduce, sends), phaseReduceScatter, 1)
	}
	if collective != parse.ReduceScatter {
		add(receives|stores|sends, phaseAllGather, span-1)
		add(receives|stores, phaseAllGather, 1)
	}
	return steps
}

// layRing lays out all_reduce, all_gather or reduce_scatter: each block goes round, one rank further in each step.
func (l *layout) layRing(sampled []int) {
	l.blocks = l.engine.plan.Ranks()
	role := l.addRole(func(chunk int64, span int) []step { return ringSteps(l.collective, chunk, span) })
	// A rank first sends its own block in a gather. In a reduction it sends the one that is farthest from home.
	behind := 1
	if l.collective == parse.AllGather {
		behind = 0
	}
	for channel := range l.eachChannel {
		ring, first := l.ringOf(channel, sampled), len(l.tasks)
		for place, rank := range ring {
			l.addTask(task{name: "ring", rank: rank, channel: channel, share: 1, touches: func(n int, _ int64) blocks {
				return block(ring[modulo(place-behind-n, len(ring))])
			}}, role, 1)
		}
		for place := range ring {
			l.connect(first+place, first+(place+1)%len(ring), channel, l.everything())
			// Real channels are not in step, so one's transfers fill the pauses of another on the same links.
			if 2*channel >= l.channels {
				l.graph.Actors[first+place].Start = 1
			}
		}
	}
}

// layChain lays out broadcast or reduce: the ring is cut open at the root, rank 0.
func (l *layout) layChain(sampled []int) {
	l.blocks = 1
	for channel := range l.eachChannel {
		ring, first := l.ringOf(channel, sampled), len(l.tasks)
		start := slices.Index(ring, 0)
		if l.collective == parse.Reduce {
			start++
		}
		for place := range ring {
			head, tail := place == 0, place == len(ring)-1
			does, in := when(!head, receives)|when(!tail, sends), phaseReduce
			if l.collective == parse.Reduce {
				does |= loads | when(tail, stores)
			} else {
				does, in = does|when(head, loads)|when(!head, stores), phaseBroadcast
			}
			l.addPlainTask(task{name: "chain", rank: ring[(start+place)%len(ring)], channel: channel}, does, in,
				l.everything(), 1)
		}
		for place := range len(ring) - 1 {
			l.connect(first+place, first+place+1, channel, l.everything())
		}
	}
}
