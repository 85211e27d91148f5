package summary

import (
	"encoding/binary"
	"slices"
	"unique"
)

// TreeLinks is a rank's place in the trees of some channels. An absent neighbour is -1.
type TreeLinks struct {
	Channels ChannelSet
	Parent   int32
	Children [3]int32
}

// Trees is a rank's place in the trees of all channels, or the zero Trees where it printed none.
// Counted from one of them, the neighbours of most ranks are alike, and those ranks share them.
type Trees struct {
	shape unique.Handle[string] // of packed links
	base  int32
}

// A link is packed as the words of its channels, then each neighbour's distance from the base.
const (
	channelBytes = 8 * len(ChannelSet{})
	linkBytes    = channelBytes + 4*4
	noNeighbour  = 1 << 31
)

// NewTrees keeps some links.
func NewTrees(links ...TreeLinks) Trees {
	if len(links) == 0 {
		return Trees{}
	}
	base, packed := max(links[0].Parent, links[0].Children[0]), make([]byte, 0, 8*linkBytes)
	for _, l := range links {
		for _, word := range l.Channels {
			packed = binary.LittleEndian.AppendUint64(packed, word)
		}
		for _, rank := range [...]int32{l.Parent, l.Children[0], l.Children[1], l.Children[2]} {
			distance := uint32(rank - base)
			if rank == -1 {
				distance = noNeighbour
			}
			packed = binary.LittleEndian.AppendUint32(packed, distance)
		}
	}
	return Trees{unique.Make(string(packed)), base}
}

// Seen reports whether the rank printed its trees.
func (t Trees) Seen() bool { return t != Trees{} }

// All yields the links.
func (t Trees) All(yield func(TreeLinks) bool) {
	if !t.Seen() {
		return
	}
	for packed := range slices.Chunk([]byte(t.shape.Value()), linkBytes) {
		neighbour := func(i int) int32 {
			if distance := binary.LittleEndian.Uint32(packed[channelBytes+4*i:]); distance != noNeighbour {
				return t.base + int32(distance)
			}
			return -1
		}
		links := TreeLinks{Parent: neighbour(0), Children: [3]int32{neighbour(1), neighbour(2), neighbour(3)}}
		for i := range links.Channels {
			links.Channels[i] = binary.LittleEndian.Uint64(packed[8*i:])
		}
		if !yield(links) {
			return
		}
	}
}
