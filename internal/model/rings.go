package model

import (
	"slices"

	"github.com/ncclscope/ncclscope/internal/parallel"
	"github.com/ncclscope/ncclscope/internal/summary"
)

// Rings returns, by channel, the order of all ranks starting from rank 0. It takes rank 0's listing,
// and goes on by the connections where that is cut short. It returns nil unless every ring is whole.
func (c *Communicator) Rings() [][]int {
	size := c.Size.Value
	var channels summary.ChannelSet
	listed, longest := map[int][]int32{}, 0
	for _, listing := range c.ringListings {
		channels = channels.With(listing.Channels)
		for channel := range listing.Channels.All() {
			listed[channel], longest = listing.Ranks, max(longest, len(listing.Ranks))
		}
	}
	if size == 0 || size > longest+len(c.Ranks) {
		return nil
	}
	hops, sets := make([][]summary.RingHop, size), map[summary.ChannelSet]bool{}
	for _, rank := range c.Ranks {
		ring := rank.Ring
		if number := rank.Number; number >= 0 && number < size {
			hops[number] = ring
		}
		for i := range ring {
			sets[ring[i].Channels] = true
		}
	}
	for set := range sets {
		channels = channels.With(set)
	}
	count := channels.Len()
	if c.Counts.Known() {
		count = c.Counts.Value.Coll
	}
	if count == 0 {
		return nil
	}
	rings := make([][]int, count)
	parallel.Tasks(count, func(channel int) {
		if firstAlike(channel, sets, listed) == channel {
			rings[channel] = walkRing(listed[channel], hops, channel)
		}
	})
	for channel := range rings {
		if rings[channel] = rings[firstAlike(channel, sets, listed)]; rings[channel] == nil {
			return nil
		}
		// NCCL repeats its rings on further channels, and they share one slice.
		rings[channel] = rings[slices.IndexFunc(rings, func(earlier []int) bool { return slices.Equal(earlier, rings[channel]) })]
	}
	return rings
}

// firstAlike returns the first channel that has the same listing as this one, and the same hops.
func firstAlike(channel int, sets map[summary.ChannelSet]bool, listed map[int][]int32) int {
	for earlier := range channel {
		alike := slices.Equal(listed[earlier], listed[channel])
		for set := range sets {
			if alike = alike && set.Has(earlier) == set.Has(channel); !alike {
				break
			}
		}
		if alike {
			return earlier
		}
	}
	return channel
}

// walkRing returns a channel's order, or nil unless that visits every rank.
func walkRing(listed []int32, hops [][]summary.RingHop, channel int) []int {
	ring := make([]int, len(hops))
	// The last number of a listing that is cut short may have lost digits.
	if len(listed) != len(ring) {
		listed = listed[:max(0, len(listed)-1)]
	}
	visited, rank := make([]bool, len(ring)), 0
	for place := range ring {
		if place < len(listed) {
			rank = int(listed[place])
		} else if place > 0 {
			rank = nextOnRing(hops[rank], channel)
		}
		if rank < 0 || rank >= len(ring) || visited[rank] {
			return nil
		}
		ring[place], visited[rank] = rank, true
	}
	return ring
}

func nextOnRing(hops []summary.RingHop, channel int) int {
	for i := range hops {
		if hops[i].Channels.Has(channel) {
			return int(hops[i].Next)
		}
	}
	return -1
}
