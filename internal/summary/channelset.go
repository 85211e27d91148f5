package summary

import (
	"iter"
	"math/bits"
)

// ChannelSet is a set of channel numbers.
type ChannelSet [4]uint64

const channelLimit = len(ChannelSet{}) * 64

// Has reports whether the channel is in the set.
func (s ChannelSet) Has(channel int) bool {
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

// With returns the channels that are in either set.
func (s ChannelSet) With(other ChannelSet) ChannelSet {
	s.addAll(&other)
	return s
}

func (s *ChannelSet) add(channel int32) { s[uint32(channel)/64] |= 1 << (uint32(channel) % 64) }

func (s *ChannelSet) addAll(other *ChannelSet) {
	s[0], s[1], s[2], s[3] = s[0]|other[0], s[1]|other[1], s[2]|other[2], s[3]|other[3]
}

func (s *ChannelSet) removeAll(other *ChannelSet) {
	s[0], s[1], s[2], s[3] = s[0]&^other[0], s[1]&^other[1], s[2]&^other[2], s[3]&^other[3]
}
