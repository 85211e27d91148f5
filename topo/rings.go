package topo

import (
	"slices"

	"github.com/ncclscope/ncclscope/parse"
)

// ringHop is where a rank sends on the rings of some channels.
type ringHop struct {
	Next     int32
	Channels ChannelSet
}

// addRingHop takes a rank's first send on each channel for its ring's, since NCCL connects rings before
// trees. Where a job uses a tree first that is wrong, and Rings then finds that the ring does not close.
func (r *rankFold) addRingHop(link *parse.Link) {
	if r.ringed.Has(int(link.Channel)) {
		return
	}
	r.ringed.add(link.Channel)
	at := slices.IndexFunc(r.Ring, func(hop ringHop) bool { return hop.Next == link.To })
	if at < 0 {
		at, r.Ring = len(r.Ring), append(r.Ring, ringHop{Next: link.To})
	}
	r.Ring[at].Channels.add(link.Channel)
}

// Rings returns, by channel, the order of all ranks starting from rank 0. It takes rank 0's listing,
// and goes on by the connections where that is cut short. It returns nil unless every ring is whole.
func (c *Communicator) Rings() [][]int {
	var channels ChannelSet
	listed := map[int][]int32{}
	for _, order := range c.ringOrders {
		channels.add(order.Channel)
		listed[int(order.Channel)] = order.Ranks
	}
	hops := make(map[int][]ringHop, len(c.ringHops))
	for i, ring := range c.ringHops {
		hops[c.Ranks[i].Number] = ring
		for _, hop := range ring {
			channels.addAll(hop.Channels)
		}
	}
	count := channels.Len()
	if c.Counts.Known() {
		count = c.Counts.Value.Coll
	}
	var rings [][]int
	for channel := range count {
		ring := walkRing(listed[channel], hops, channel, c.Size.Value)
		if ring == nil {
			return nil
		}
		rings = append(rings, ring)
	}
	return rings
}

func walkRing(listed []int32, hops map[int][]ringHop, channel, size int) []int {
	if size == 0 || size > len(listed)+len(hops) {
		return nil
	}
	// The last number of a listing that is cut short may have lost digits.
	if len(listed) != size {
		listed = listed[:max(0, len(listed)-1)]
	}
	ring, visited := make([]int, 0, size), make([]bool, size)
	for rank := 0; rank >= 0 && rank < size && !visited[rank]; {
		ring, visited[rank] = append(ring, rank), true
		if len(ring) == size {
			return ring
		}
		if len(ring) < len(listed) {
			rank = int(listed[len(ring)])
		} else {
			rank = nextOnRing(hops[rank], channel)
		}
	}
	return nil
}

func nextOnRing(hops []ringHop, channel int) int {
	for i := range hops {
		if hops[i].Channels.Has(channel) {
			return int(hops[i].Next)
		}
	}
	return -1
}
