package parse

import (
	"bytes"
	"encoding/binary"
)

// Most lines of a large job's log are connections, and most of those repeat
// a recent line with another channel number. They are compared instead of parsed.

const linkOpening = "NCCL INFO Channel "

// hashMultiplier spreads every bit of a word over the high bits of the product.
const hashMultiplier = 0x9e3779b97f4a7c15

// recentLinks finds a block's earlier connection lines by a hash of their text.
type recentLinks struct {
	channelAt int // where the last connection line had its channel number
	lines     [256]recentLink
}

// recentLink is a line by its place in the block's data, and its record.
type recentLink struct{ start, end, record int32 }

// slot returns the entry of a line whose channel number is the two digits at channelAt, or nil if it is no such line.
func (r *recentLinks) slot(line []byte) *recentLink {
	const sampled = 8
	at, marker := r.channelAt, r.channelAt-len(linkOpening)
	if marker < sampled || len(line) < at+sampled || string(line[marker:at]) != linkOpening || !isDigit(line[at]) || !isDigit(line[at+1]) || isDigit(line[at+2]) {
		return nil
	}
	// The thread and the device precede the marker. The ranks follow the channel, in a stretch that grows with their digits.
	hash := binary.LittleEndian.Uint64(line[marker-sampled:]) + uint64(len(line))
	for from := at + len("00/0 : "); from < at+4*sampled && from+sampled <= len(line); from += sampled {
		hash = hash*0x100000001b3 ^ binary.LittleEndian.Uint64(line[from:])
	}
	return &r.lines[hash*hashMultiplier>>56]
}

// rememberLink notes the line just scanned, if it is a connection and nothing else.
func (b *block) rememberLink(data []byte, start, end, marker int) {
	last := len(b.records) - 1
	if link, ok := b.records[last].Detail.(*Link); !ok || link.Route == nil || last > 0 && b.records[last-1].role == roleLeadIn {
		return
	}
	b.recent.channelAt = marker - start + len(linkOpening)
	if slot := b.recent.slot(data[start:end]); slot != nil {
		*slot = recentLink{int32(start), int32(end), int32(last)}
	}
}

// scanRepeatedLink scans a line that differs from a remembered one only in its channel, and reports whether it is one.
func (b *block) scanRepeatedLink(data, line []byte) bool {
	slot, at := b.recent.slot(line), b.recent.channelAt
	if slot == nil {
		return false
	}
	earlier := data[slot.start:slot.end]
	if len(earlier) != len(line) || !bytes.Equal(earlier[:at], line[:at]) || !bytes.Equal(earlier[at+2:], line[at+2:]) {
		return false
	}
	record := b.newRecord()
	*record = b.records[slot.record]
	link := store(&b.messages.links, record.Detail.(*Link))
	link.Channel = int32(line[at]-'0')*10 + int32(line[at+1]-'0')
	// A slice's capacity tells where in the line it starts.
	evidence := line[cap(earlier)-cap(record.Evidence):][:len(record.Evidence)]
	record.Number, record.Detail, record.Evidence, record.Text = b.lines, link, evidence, evidence[len(evidence)-len(record.Text):]
	return true
}
