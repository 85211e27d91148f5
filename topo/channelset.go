package topo

import (
	"iter"
	"math/bits"
)

const channelLimit = len(ChannelSet{}) * 64

// Has reports whether the channel is in the set.
func (s ChannelSet) Has(channel int) bool { return s.has(channel) }

// has does not copy the set.
func (s *ChannelSet) has(channel int) bool {
	return uint(channel) < uint(channelLimit) && s[uint(channel)/64]&(1<<(uint(channel)%64)) != 0
}

// Len returns the number of channels in the set.
func (s ChannelSet) Len() int {
	n := 0
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

// All yields the channels in rising order.
func (s ChannelSet) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(i*64 + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

func (s *ChannelSet) add(channel int32) { s[uint32(channel)/64] |= 1 << (uint32(channel) % 64) }

func (s *ChannelSet) addAll(other *ChannelSet) {
	s[0], s[1], s[2], s[3] = s[0]|other[0], s[1]|other[1], s[2]|other[2], s[3]|other[3]
}

func (s *ChannelSet) removeAll(other *ChannelSet) {
	s[0], s[1], s[2], s[3] = s[0]&^other[0], s[1]&^other[1], s[2]&^other[2], s[3]&^other[3]
}

// Channels returns the channels that take the connection's route.
func (c *Connection) Channels() ChannelSet {
	var set ChannelSet
	if c.moreChannels != nil {
		set = *c.moreChannels
	}
	set[0] |= uint64(c.firstChannels)
	return set
}

// ChannelCount is Channels().Len(), and quicker.
func (c *Connection) ChannelCount() int {
	if c.moreChannels == nil {
		return bits.OnesCount32(c.firstChannels)
	}
	return c.Channels().Len()
}

// addChannels may change what copies of the connection share.
func (c *Connection) addChannels(set *ChannelSet) {
	c.firstChannels |= uint32(set[0])
	if set[0]>>32|set[1]|set[2]|set[3] == 0 {
		return
	}
	if c.moreChannels == nil {
		c.moreChannels = new(ChannelSet)
	}
	c.moreChannels.addAll(set)
}
