package parse

import (
	"bytes"
	"encoding/binary"
)

// Most lines of a log are connections. A thread prints its own in a run, between the lines of other processes, and most
// repeat an earlier one with another channel. They are compared instead of parsed, and join that one's record.

const (
	linkOpening    = "Channel "
	maxRunLinks    = 256 // an alltoall starts new runs as it goes
	maxRunChannels = 64  // the bits of Link.Again
	runSlotBits    = 8
	linkSlotBits   = 11
)

// repeats indexes the connection lines of one block that a later line may repeat.
type repeats struct {
	links  []repeatable
	bySlot [1 << linkSlotBits]int32 // into links; one that an earlier block has left fails on its hash
	// runs has one slot for each process, and those that share a slot end each other's runs.
	runs [1 << runSlotBits]linkRun
	// Links are numbered through all blocks: links[0] has the number first, and those below open are of runs that have ended.
	first, open int
	// channelAt is where the line before had its channel's digits, or 0. The next one tends to have them there too.
	channelAt int
}

// linkRun is the connection lines that one thread has printed, with nothing but other processes' messages between them.
type linkRun struct {
	header []byte
	start  int // the number of its first link, or ended
	count  int
	// sent has a bit for each channel with a send in the run, and firstSender gives that link's place in it.
	sent        uint64
	firstSender [maxRunChannels]uint8
}

const ended = -1

type repeatable struct {
	hash     uint64
	line     []byte
	link     *Link
	run      *linkRun
	runStart int
	// The record's line number, and where its evidence and its channel lie in the line.
	number, from, to, channelAt int32
	place, channel              uint8 // in the run; the highest so far
}

func (r *repeats) startBlock() {
	r.first, r.links = r.first+len(r.links)+1, r.links[:0]
	r.endAllRuns()
}

func (r *repeats) endAllRuns() { r.open, r.channelAt = r.first+len(r.links), 0 }

// sampledBytes, from a channel's digits on, hold a connection's two ranks. No whole line is shorter.
const sampledBytes = 26

// readChannel returns the channel whose two digits stand at a place in a text, or -1. The hash
// covers the two ranks and the end of the header, which tells the two ends of a connection apart.
func readChannel(text []byte, at int) (channel int, hash uint64) {
	if len(text)-at < sampledBytes {
		return -1, 0
	}
	rest := (*[sampledBytes]byte)(text[at:])
	if channel = int(rest[0]-'0')*10 + int(rest[1]-'0'); !isDigit(rest[0]) || !isDigit(rest[1]) || isDigit(rest[2]) || channel >= maxRunChannels {
		return -1, 0
	}
	hash = wordAt(text, max(0, at-len(linkOpening)-levelBytes-8))<<3 ^ wordAt(rest[:], 2) ^ wordAt(rest[:], 10)<<1 ^ wordAt(rest[:], 18)<<2
	return channel, (hash ^ hash>>32) * spread
}

func wordAt(text []byte, at int) uint64 { return binary.LittleEndian.Uint64(text[at : at+8]) }

// noteSend reports whether a link may take a channel. A rank's first send on a channel is its ring's, so none may overtake it.
func (l *repeatable) noteSend(channel int) bool {
	if l.link.Receive || l.link.Peer {
		return true
	}
	if l.run.sent>>uint(channel)&1 == 0 {
		l.run.sent, l.run.firstSender[channel] = l.run.sent|1<<uint(channel), l.place
	}
	return l.run.firstSender[channel] <= l.place
}

// startsText reports whether a text starts with the link's line, but for the channel's digits.
func (l *repeatable) startsText(text []byte, channelAt int) bool {
	if len(l.line) >= len(text) || text[len(l.line)] != '\n' || channelAt != int(l.channelAt) {
		return false
	}
	// One long comparison is much quicker than two short ones, so the text borrows the line's digits for it.
	digits := (*[2]byte)(text[channelAt:])
	own := *digits
	*digits = [2]byte(l.line[channelAt:])
	same := string(l.line) == string(text[:len(l.line)])
	*digits = own
	return same
}

// join gives the line that starts a text to the link that it repeats, and returns its length with the newline, or 0.
func (r *repeats) join(text []byte, channelAt, number int) int {
	channel, hash := readChannel(text, channelAt)
	at := int(r.bySlot[hash>>(64-linkSlotBits)])
	if channel < 0 || at >= len(r.links) {
		return 0
	}
	l := &r.links[at]
	if l.hash != hash || l.runStart != l.run.start || l.runStart < r.open || !l.startsText(text, channelAt) {
		return 0
	}
	// A channel that does not rise may be another communicator's.
	if channel <= int(l.channel) || !l.noteSend(channel) {
		l.run.start = ended
		return 0
	}
	l.channel, r.channelAt = uint8(channel), channelAt
	l.link.Again, l.link.LastAfter, l.link.LastEvidence = l.link.Again|1<<uint(channel), int32(number)-l.number, text[l.from:l.to]
	return len(l.line) + 1
}

// note takes a line that has one record. A connection and nothing else extends its thread's run, and any other line ends it.
func (r *repeats) note(record *Record, line []byte, marker int, ledIn bool) {
	process := uint64(record.PID)
	// A torn line may have lost the start of its host's name.
	if n := len(record.Host); n >= 2 {
		process |= uint64(binary.LittleEndian.Uint16(record.Host[n-2:])) << 32
	}
	run, channelAt := &r.runs[process*spread>>(64-runSlotBits)], marker+levelBytes+len(linkOpening)
	link, ok := record.Detail.(*Link)
	channel, hash := -1, uint64(0)
	if ok && link.Route != nil && !ledIn && (place{line, uint(marker + levelBytes)}).before(linkOpening) {
		channel, hash = readChannel(line, channelAt)
	}
	if channel < 0 {
		run.start, r.channelAt = ended, 0
		return
	}
	if run.start < r.open || run.count == maxRunLinks || !bytes.Equal(run.header, line[:marker]) {
		run.header, run.start, run.count, run.sent = line[:marker], r.first+len(r.links), 0, 0
	}
	r.bySlot[hash>>(64-linkSlotBits)], r.channelAt = int32(len(r.links)), channelAt
	from := int32(cap(line) - cap(record.Evidence)) // a slice's capacity tells where in the line it starts
	l := another(&r.links)
	l.hash, l.line, l.link, l.run, l.runStart = hash, line, link, run, run.start
	l.number, l.from, l.to, l.place, l.channel = int32(record.Number), from, from+int32(len(record.Evidence)), uint8(run.count), uint8(channel)
	l.channelAt = int32(channelAt)
	l.noteSend(channel)
	run.count++
}
