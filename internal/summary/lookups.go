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

// Match returns the line's entry in the table of messages, or nil. Every rank prints these lines, so the scanner reads
// them without the table. The rank's own numbers are left out, so that one look-up serves all like lines.
func (q RankQuote) Match() *message.Match {
	if !q.Seen() {
		return nil
	}
	return message.Identify(place{printer: new(printer)}.fill(q.quote.wording.pattern, []uint64{1, 0}).Text).WithoutValues()
}

// Position returns the place of the message's line, without building its text.
func (m Message) Position() parse.Line {
	return parse.Line{Path: m.quote.Path(), Number: m.quote.Number()}
}
