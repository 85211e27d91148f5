package parse

import (
	"bytes"
	"encoding/binary"
)

// Most lines of a large job's log are connections. A thread prints its own in a run, and most of those
// repeat an earlier one with another channel. They are compared instead of parsed, and join that one's record.

const (
	linkOpening = "Channel "
	// maxRunLinks covers a rank's neighbours on its rings and trees. An alltoall starts new runs as it goes.
	maxRunLinks    = 16
	maxRunChannels = 64 // the bits of Link.Again
)

// linkRun is the connection lines that one thread has printed, with no other line between them.
type linkRun struct {
	links     [maxRunLinks]runLink
	count     int
	channelAt int // where its lines have their channel's two digits
	// sent has a bit for each channel with a send in the run, and firstSender gives its place in links.
	sent        uint64
	firstSender [maxRunChannels]uint8
	// last is the line that was last joined to a link, while no other has followed.
	last struct {
		line         []byte // and all that follows
		number, link int
	}
}

type runLink struct {
	sample  uint64
	line    []byte
	link    *Link
	record  int
	channel int // the highest so far
}

// sampledBytes, from a channel's digits on, hold a connection's two ranks. No whole line is shorter.
const sampledBytes = 26

// readChannel returns the channel whose two digits start a text, or -1. The sample tells most links of a run apart at once.
func readChannel(text []byte) (channel int, sample uint64) {
	if len(text) < sampledBytes || !isDigit(text[0]) || !isDigit(text[1]) || isDigit(text[2]) {
		return -1, 0
	}
	if channel = int(text[0]-'0')*10 + int(text[1]-'0'); channel >= maxRunChannels {
		return -1, 0
	}
	return channel, binary.LittleEndian.Uint64(text[2:]) ^ binary.LittleEndian.Uint64(text[10:])<<1 ^ binary.LittleEndian.Uint64(text[18:])<<2
}

// noteSend reports whether a link may take a channel. A rank's first send on a channel is its ring's, so none may overtake it.
func (r *linkRun) noteSend(place, channel int) bool {
	if link := r.links[place].link; link.Receive || link.Peer {
		return true
	}
	if r.sent>>uint(channel)&1 == 0 {
		r.sent, r.firstSender[channel] = r.sent|1<<uint(channel), uint8(place)
	}
	return int(r.firstSender[channel]) <= place
}

// find returns the place of the link whose line the text starts with, but for its channel, or -1.
func (r *linkRun) find(text []byte, sample uint64) int {
	digits := (*[2]byte)(text[r.channelAt:])
	own := *digits
	for place := r.count - 1; place >= 0; place-- {
		if earlier := &r.links[place]; earlier.sample == sample && len(earlier.line) < len(text) && text[len(earlier.line)] == '\n' {
			// One long comparison is much quicker than two short ones, so the line borrows the other's digits for it.
			*digits = [2]byte(earlier.line[r.channelAt:])
			same := string(earlier.line) == string(text[:len(earlier.line)])
			if *digits = own; same {
				return place
			}
		}
	}
	return -1
}

// joinRepeats gives the lines at the start of text that repeat one of the run to those links, and returns their length.
// It ends the run unless the line after them may be a further link of it.
func (b *block) joinRepeats(text []byte) (length int) {
	r := &b.run
	for r.channelAt < len(text)-length {
		rest := text[length:]
		channel, sample := readChannel(rest[r.channelAt:])
		if channel < 0 {
			break
		}
		place := r.find(rest, sample)
		if place < 0 && r.count < maxRunLinks && bytes.HasPrefix(rest, r.links[0].line[:r.channelAt]) {
			r.last.line = nil // a later line of the thread is at hand
			return length
		}
		// A channel that does not rise may be another communicator's.
		if place < 0 || channel <= r.links[place].channel || !r.noteSend(place, channel) {
			break
		}
		earlier := &r.links[place]
		earlier.channel, earlier.link.Again = channel, earlier.link.Again|1<<uint(channel)
		b.lines++
		b.ncclLines++
		r.last.line, r.last.number, r.last.link = rest, b.lines, place
		length += len(earlier.line) + 1
	}
	b.endRun()
	return length
}

// extendRun adds the line just scanned to the run, or starts one with it, if it is a connection and nothing else.
func (b *block) extendRun(line []byte, marker int) {
	r, last := &b.run, len(b.records)-1
	link, ok := b.records[last].Detail.(*Link)
	if !ok || link.Route == nil || last > 0 && b.records[last-1].role == roleLeadIn || !(place{line, uint(marker + levelBytes)}).before(linkOpening) {
		r.count = 0
		return
	}
	if r.count == 0 {
		r.channelAt, r.sent = marker+levelBytes+len(linkOpening), 0
	}
	channel, sample := readChannel(line[r.channelAt:])
	if channel < 0 {
		r.count = 0
		return
	}
	added := &r.links[r.count]
	added.sample, added.line, added.link, added.record, added.channel = sample, line, link, last, channel
	r.noteSend(r.count, channel)
	r.count++
}

// endRun gives the run's last line a record of its own again, so that the thread's last record is of its last line.
func (b *block) endRun() {
	r := &b.run
	if r.count = 0; r.last.line == nil {
		return
	}
	earlier := &r.links[r.last.link]
	earlier.link.Again &^= 1 << earlier.channel
	link := store(&b.messages.links, earlier.link)
	link.Channel, link.Again = int32(earlier.channel), 0
	record := b.newRecord()
	*record = b.records[earlier.record]
	// A slice's capacity tells where in the line it starts.
	evidence := r.last.line[cap(earlier.line)-cap(record.Evidence):][:len(record.Evidence)]
	record.Number, record.Detail, record.Evidence, record.Text = r.last.number, link, evidence, evidence[len(evidence)-len(record.Text):]
	r.last.line = nil
}
