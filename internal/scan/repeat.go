package scan

import (
	"bytes"
	"encoding/binary"
	"math/bits"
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
	bySlot [1 << linkSlotBits]int32 // into links; one that an earlier block has left leads to another line
	// runs has one slot for each process, and those that share a slot end each other's runs.
	runs [1 << runSlotBits]linkRun
	// Links are numbered through all blocks: links[0] has the number first,
	// and those below open are of runs that have ended.
	first, open int
	// marker is where the line before had its marker if it was a connection, or else 0.
	// The next tends to have it there too.
	marker int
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
	line           []byte // with its newline
	link           *Link
	run            *linkRun
	runStart       int
	number, marker int32
	place          uint8 // in the run
	channel        uint8 // the highest so far
	sends          bool  // on a ring or a tree
}

func (r *repeats) startBlock() {
	r.first, r.links = r.first+len(r.links)+1, r.links[:0]
	r.endAllRuns()
}

func (r *repeats) endAllRuns() { r.open, r.marker = r.first+len(r.links), 0 }

// linkSample is the part of a line that tells most links apart: the end of the header, and
// from the channel's two digits on, as much as holds both ranks. No whole line is shorter.
type linkSample [sampleDigits + 26]byte

const (
	sampleMarker = 8
	sampleDigits = sampleMarker + levelBytes + len(linkOpening)
)

// sampleOf returns nil where there is no room for one.
func sampleOf(text []byte, marker int) *linkSample {
	if start := marker - sampleMarker; start >= 0 && start <= len(text)-len(linkSample{}) {
		return (*linkSample)(text[start:])
	}
	return nil
}

func (s *linkSample) slot() uint64 {
	const ranks = sampleDigits + 2
	hash := binary.LittleEndian.Uint64(s[:])<<3 ^ binary.LittleEndian.Uint64(s[ranks:]) ^
		binary.LittleEndian.Uint64(s[ranks+8:])<<1 ^ binary.LittleEndian.Uint64(s[ranks+16:])<<2
	return (hash ^ hash>>32) * spread >> (64 - linkSlotBits)
}

// channel returns maxRunChannels or more for what is no channel of a run.
func (s *linkSample) channel() uint {
	if !isDigit(s[sampleDigits+1]) {
		return maxRunChannels
	}
	return uint(s[sampleDigits]-'0')*10 + uint(s[sampleDigits+1]-'0')
}

// noteSend reports whether a link may take a channel. A rank's first send on a channel is its ring's,
// so none may overtake it.
func (l *repeatable) noteSend(channel uint) bool {
	if !l.sends {
		return true
	}
	channel %= maxRunChannels
	if l.run.sent>>channel&1 == 0 {
		l.run.sent, l.run.firstSender[channel] = l.run.sent|1<<channel, l.place
	}
	return l.run.firstSender[channel] <= l.place
}

// join gives the lines that start a text to the links that they repeat, for as long as their marker stands in the same
// place. It takes the number of the line before them, and returns that of the last with what follows it.
func (r *repeats) join(text []byte, marker, number int) (int, []byte) {
	for sample := sampleOf(text, marker); sample != nil; sample = sampleOf(text, marker) {
		at, channel := uint(r.bySlot[sample.slot()]), sample.channel()
		if at >= uint(len(r.links)) || channel >= maxRunChannels {
			break
		}
		l := &r.links[at]
		if l.runStart != l.run.start || l.runStart < r.open || int(l.marker) != marker || len(l.line) > len(text) {
			break
		}
		// One long comparison is much quicker than two short ones, so the text borrows the link's digits for it.
		digits := (*[2]byte)(sample[sampleDigits:])
		own := *digits
		*digits = [2]byte(l.line[marker+sampleDigits-sampleMarker:])
		same := string(l.line) == string(text[:len(l.line)])
		if *digits = own; !same {
			break
		}
		// A channel that does not rise may be another communicator's.
		if channel <= uint(l.channel) || !l.noteSend(channel) {
			l.run.start = ended
			break
		}
		number, text, r.marker = number+1, text[len(l.line):], marker
		l.channel, l.link.Again, l.link.LastAfter = uint8(channel), l.link.Again|1<<channel, int32(number)-l.number
	}
	return number, text
}

func (r *repeats) runOf(record *Record) *linkRun {
	process := uint64(record.PID)
	// A torn line may have lost the start of its host's name.
	if n := len(record.Host); n >= 2 {
		process |= uint64(binary.LittleEndian.Uint16(record.Host[n-2:])) << 32
	}
	return &r.runs[process*spread>>(64-runSlotBits)]
}

// endRun takes a message that no line can repeat.
func (r *repeats) endRun(record *Record) {
	if r.marker = 0; r.open < r.first+len(r.links) {
		r.runOf(record).start = ended
	}
}

// extendRun takes a line, with its newline, that holds a connection and nothing else.
func (r *repeats) extendRun(record *Record, link *Link, line []byte, marker int) {
	sample := sampleOf(line, marker)
	if sample == nil || sample.channel() >= maxRunChannels || isDigit(sample[sampleDigits+2]) ||
		string(sample[sampleDigits-len(linkOpening):sampleDigits]) != linkOpening {
		r.endRun(record)
		return
	}
	run := r.runOf(record)
	if run.start < r.open || run.count == maxRunLinks || !bytes.Equal(run.header, line[:marker]) {
		run.header, run.start, run.count, run.sent = line[:marker], r.first+len(r.links), 0, 0
	}
	r.bySlot[sample.slot()], r.marker = int32(len(r.links)), marker
	r.links = append(r.links, repeatable{})
	l := &r.links[len(r.links)-1]
	l.line, l.link, l.run, l.runStart, l.number, l.marker = line, link, run, run.start, int32(record.Number), int32(marker)
	l.place, l.channel, l.sends = uint8(run.count), uint8(sample.channel()), !link.Receive && !link.Peer
	l.noteSend(sample.channel())
	run.count++
}

// AppendLast appends the evidence of the last line that a record stands for: see Link.Again.
func (r *Record) AppendLast(text []byte) []byte {
	text = append(text, r.Evidence...)
	if link, ok := r.Detail.(*Link); ok && link.Again != 0 {
		// The evidence of a wrapped line may end before its channel.
		if _, digits, _ := bytes.Cut(text[len(text)-len(r.Evidence):], []byte(linkOpening)); len(digits) >= 2 {
			channel := byte(bits.Len64(link.Again) - 1)
			digits[0], digits[1] = '0'+channel/10, '0'+channel%10
		}
	}
	return text
}
