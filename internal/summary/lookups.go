package summary

import (
	"encoding/binary"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/parse"
)

// On returns the rank's neighbours in one channel's tree, without unpacking those of the others.
func (t Trees) On(channel int) (parent int32, children [3]int32, logged bool) {
	if !t.Seen() || uint(channel) >= uint(channelLimit) {
		return -1, children, false
	}
	for packed := t.shape.Value(); len(packed) > 0; packed = packed[linkBytes:] {
		if packed[channel/8]&(1<<(channel%8)) == 0 {
			continue
		}
		var neighbours [4]int32
		for i := range neighbours {
			neighbours[i] = -1
			if distance := binary.LittleEndian.Uint32([]byte(packed[channelBytes+4*i:][:4])); distance != noNeighbour {
				neighbours[i] = t.base + int32(distance)
			}
		}
		return neighbours[0], [3]int32(neighbours[1:]), true
	}
	return -1, children, false
}

// Match returns the entry of one of the rank's lines in the table of messages, or nil. Every rank prints these lines,
// so the scanner reads them without the table, and the entry is looked up only for the few that are asked about.
func (a *Activity) Match(q RankQuote) *message.Match { return message.Identify(a.Line(q).Text) }

// Position returns the place of the message's line, without building its text.
func (m Message) Position() parse.Line {
	return parse.Line{Path: m.quote.Path(), Number: m.quote.Number()}
}
