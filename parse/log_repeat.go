package parse

import (
	"bytes"
	"encoding/binary"
)

// Most lines of a large job's log are connections. A thread prints its own in a run, and most of those
// repeat an earlier one with another channel. They are compared instead of parsed, and join that one's record.

const (
	linkOpening = "NCCL INFO Channel "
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
		line         []byte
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

// channelOf returns the channel of a line that has two digits where the run's lines have theirs, or -1.
func (r *linkRun) channelOf(line []byte) int {
	if at := r.channelAt; at+2 < len(line) && isDigit(line[at]) && isDigit(line[at+1]) && !isDigit(line[at+2]) {
		if channel := int(line[at]-'0')*10 + int(line[at+1]-'0'); channel < maxRunChannels {
			return channel
		}
	}
	return -1
}

// sampleOf mixes the bytes that hold a line's two ranks, which tells most links of a run apart at once.
func (r *linkRun) sampleOf(line []byte) (sample uint64) {
	if ranks := line[r.channelAt:]; len(ranks) >= 32 {
		return binary.LittleEndian.Uint64(ranks[8:]) ^ binary.LittleEndian.Uint64(ranks[16:])<<1 ^ binary.LittleEndian.Uint64(ranks[24:])<<2
	}
	return 0
}

// noteSend reports whether a link may take a channel. A rank's first send on a channel is its ring's, so none may overtake it.
func (r *linkRun) noteSend(place, channel int) bool {
	if r.links[place].link.Receive {
		return true
	}
	if r.sent>>channel&1 == 0 {
		r.sent, r.firstSender[channel] = r.sent|1<<channel, uint8(place)
	}
	return int(r.firstSender[channel]) <= place
}

// joinRun gives a line that repeats one of the run to that one's record, and reports whether it could.
func (b *block) joinRun(line []byte) bool {
	r := &b.run
	at, channel := r.channelAt, r.channelOf(line)
	if channel < 0 {
		return false
	}
	sample := r.sampleOf(line)
	for place := r.count - 1; place >= 0; place-- {
		earlier := &r.links[place]
		if earlier.sample != sample || len(earlier.line) != len(line) || !bytes.Equal(earlier.line[at+2:], line[at+2:]) {
			continue
		}
		// A channel that does not rise may be another communicator's.
		if channel <= earlier.channel || !bytes.Equal(earlier.line[:at], line[:at]) || !r.noteSend(place, channel) {
			b.endRun()
			return false
		}
		earlier.channel, earlier.link.Again = channel, earlier.link.Again|1<<channel
		r.last.line, r.last.number, r.last.link = line, b.lines, place
		return true
	}
	return false
}

// continuedBy reports whether a line has the run's header, up to its channel.
func (r *linkRun) continuedBy(line []byte) bool {
	return r.count > 0 && r.count < maxRunLinks && r.channelOf(line) >= 0 && bytes.Equal(r.links[0].line[:r.channelAt], line[:r.channelAt])
}

// extendRun adds the line just scanned to the run, or starts one with it, if it is a connection and nothing else.
func (b *block) extendRun(line []byte, marker int) {
	r, last := &b.run, len(b.records)-1
	link, ok := b.records[last].Detail.(*Link)
	if !ok || link.Route == nil || last > 0 && b.records[last-1].role == roleLeadIn {
		r.count = 0
		return
	}
	if r.count == 0 {
		r.channelAt, r.sent = marker+len(linkOpening), 0
	}
	channel := r.channelOf(line)
	if channel < 0 || string(line[marker:r.channelAt]) != linkOpening {
		return
	}
	added := &r.links[r.count]
	added.sample, added.line, added.link, added.record, added.channel = r.sampleOf(line), line, link, last, channel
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
