package summary

import (
	"bytes"
	"strconv"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/scan"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// The processes of a job print the same lines but for a few numbers: their ids, their ranks, their addresses. So a
// line is kept as a pattern, which has a hole for each of those and which all like lines share, and as its own place.
// Putting the two together gives the line back, byte for byte.

// Quote is a line that is kept in that way. The zero Quote is a line that was not seen.
type Quote struct {
	place
	wording *wording
}

// printer is a process, as the lines of one input name it.
type printer struct {
	path, host string
	pid        int
}

// place is where a line stands, and who printed it.
type place struct {
	printer *printer
	at      uint64 // the line's number, then the thread and the device of its header
}

const (
	deviceBits = 8
	threadBits = 22 // all of Linux's ids
	lineShift  = deviceBits + threadBits
	maxLine    = 1<<(64-lineShift) - 1
)

// wording is what like lines share.
type wording struct {
	pattern string
	// meaning is what the pattern says, such as a *SetupFact or a *Via. One line may be a message too.
	meaning any
	message *parsed.Message
	// text is the message that those two were read from. A quote may hold only a part of it.
	text  string
	shape uint32 // of message
}

// withMeaning gives a wording its meaning. One that has another already is left alone, and a new one is returned.
func (w *wording) withMeaning(meaning any) *wording {
	if w.meaning != nil {
		return &wording{pattern: w.pattern, meaning: meaning}
	}
	w.meaning = meaning
	return w
}

// wordingOf returns a wording with the shared one's pattern that means this value.
func wordingOf[T comparable](shared *wording, value T) *wording {
	if known, ok := shared.meaning.(*T); ok && *known == value {
		return shared
	}
	return shared.withMeaning(new(value))
}

// Holes are control characters, which no quoted line holds.
const (
	headerHole  = 0x01 // "host:pid:thread [device"
	nearbyHole  = 0x02 // a rank, as its distance from the first number; the next byte holds that
	hexHole     = 0x10 // plus the place of its number among the line's own
	decimalHole = 0x18 // likewise
)

// Seen reports whether there is such a line.
func (p place) Seen() bool { return p.at != 0 }

// Path returns the input that holds the line.
func (p place) Path() string {
	if p.printer == nil {
		return ""
	}
	return p.printer.path
}

// Number returns the line's number, or 0.
func (p place) Number() int { return int(p.at >> lineShift) }

// Position returns the line without its text.
func (p place) Position() parse.Line { return parse.Line{Path: p.Path(), Number: p.Number()} }

// Line puts the line together. It takes the numbers that were cut out of it, if any were.
func (q Quote) Line(own ...uint64) parse.Line {
	if !q.Seen() {
		return parse.Line{}
	}
	return q.fill(q.wording.pattern, own)
}

func (p place) fill(pattern string, own []uint64) parse.Line {
	text := make([]byte, 0, 256)
	for len(pattern) > 0 {
		fixed := 0
		for fixed < len(pattern) && pattern[fixed] >= ' ' {
			fixed++
		}
		if text = append(text, pattern[:fixed]...); fixed == len(pattern) {
			break
		}
		switch hole := pattern[fixed]; {
		case hole == headerHole:
			text = strconv.AppendInt(append(append(text, p.printer.host...), ':'), int64(p.printer.pid), 10)
			text = strconv.AppendUint(append(text, ':'), p.at>>deviceBits%(1<<threadBits), 10)
			text = strconv.AppendUint(append(text, " ["...), p.at%(1<<deviceBits), 10)
		case hole == nearbyHole:
			fixed++
			text = strconv.AppendInt(text, int64(own[0])+int64(int8(pattern[fixed])), 10)
		case hole >= decimalHole:
			text = strconv.AppendUint(text, own[hole-decimalHole], 10)
		default:
			text = strconv.AppendUint(text, own[hole-hexHole], 16)
		}
		pattern = pattern[fixed+1:]
	}
	return parse.Line{Path: p.printer.path, Number: p.Number(), Text: string(text)}
}

// cutter makes quotes: start takes a line, the cut methods make holes from left to right, and finish ends it.
type cutter struct {
	wordings  map[string]*wording
	pattern   []byte
	rest      []byte // of the line, after pattern
	place     place
	made      template // of pattern
	header    lastHeader
	addresses [maxHoles]lastAddress
	// The guesses that spare most lines the cutting.
	plainLines, rankLines, connectionLines, callLines templates
}

// maxShared bounds each table of shared things. A full one is emptied, which costs memory and changes no result.
const maxShared = 8192

func (c *cutter) start(by *printer, number int, line []byte) {
	line = words.Quotable(line)
	c.place.printer, c.pattern, c.made = by, c.pattern[:0], template{}
	if c.place.at, c.rest = c.cutHeader(by, number, line); len(c.rest) < len(line) {
		c.pattern = append(c.pattern, headerHole)
	}
}

// lastHeader is the one that was cut last. A thread's next line has the same.
type lastHeader struct {
	printer *printer
	text    []byte // with the "]" that ends it
	at      uint64 // its thread and device
}

// cutHeader returns a line's place and what follows its header, or all of a line that has none of this printer.
func (c *cutter) cutHeader(by *printer, number int, line []byte) (at uint64, rest []byte) {
	at, last := uint64(min(number, maxLine))<<lineShift, &c.header
	if last.printer != by || !bytes.HasPrefix(line, last.text) {
		ids, rest, ok := by.readHeader(line)
		if !ok {
			return at, line
		}
		*last = lastHeader{by, append(last.text[:0], line[:len(line)-len(rest)+len("]")]...), ids}
	}
	return at | last.at, line[len(last.text)-len("]"):]
}

// readHeader returns the thread and the device of a header that fill would write in just the same way.
func (p *printer) readHeader(line []byte) (ids uint64, rest []byte, ok bool) {
	host := len(p.host)
	if len(line) <= host || string(line[:host]) != p.host || line[host] != ':' ||
		words.PlainPrefix(line[:host]) < host {
		return 0, nil, false
	}
	pid, rest, ok := leadingDecimal(line[host+1:])
	if !ok || pid != uint64(p.pid) || len(rest) == 0 || rest[0] != ':' {
		return 0, nil, false
	}
	thread, rest, ok := leadingDecimal(rest[1:])
	if !ok || thread >= 1<<threadBits || len(rest) < 2 || rest[0] != ' ' || rest[1] != '[' {
		return 0, nil, false
	}
	device, rest, ok := leadingDecimal(rest[2:])
	return thread<<deviceBits | device, rest, ok && device < 1<<deviceBits && len(rest) > 0 && rest[0] == ']'
}

// find reads the number after the first marker. It also returns the text before that number, and after it.
func (c *cutter) find(marker string, hole byte) (value uint64, before, after []byte, ok bool) {
	at := bytes.Index(c.rest, []byte(marker))
	if at < 0 {
		return 0, nil, nil, false
	}
	read, end := leadingDecimal, at+len(marker)
	if hole >= hexHole && hole < decimalHole {
		read = leadingHex
	}
	value, after, ok = read(c.rest[end:])
	return value, c.rest[:end], after, ok
}

func (c *cutter) makeHole(before, after []byte, hole byte) {
	c.pattern, c.rest = append(append(c.pattern, before...), hole), after
	c.made.holes[c.made.count] = uint16(len(c.pattern) - 1)
	c.made.count++
}

// cutKnown cuts out the number after a marker, if it is the one that the line's keeper will fill in.
func (c *cutter) cutKnown(marker string, hole byte, known uint64) {
	if value, before, after, ok := c.find(marker, hole); ok && value == known {
		c.makeHole(before, after, hole)
	}
}

// cutAddress cuts out the hexadecimal number after a marker, and returns it.
func (c *cutter) cutAddress(marker string, hole byte) uint64 {
	value, before, after, ok := c.find(marker, hole)
	if !ok {
		return 0
	}
	c.makeHole(before, after, hole)
	return value
}

// cutNearby cuts out the rank after a marker, if it is near the first of the line's own numbers.
func (c *cutter) cutNearby(marker string, first int32) {
	value, before, after, ok := c.find(marker, nearbyHole)
	if distance := int64(value) - int64(first); ok && distance == int64(int8(distance)) {
		c.makeHole(before, after, nearbyHole)
		c.pattern = append(c.pattern, byte(distance))
	}
}

// finish also corrects the guess that the line did not fit.
func (c *cutter) finish(guess *template) Quote {
	c.pattern = append(c.pattern, c.rest...)
	shared := c.wordings[string(c.pattern)]
	if shared == nil {
		if c.wordings == nil || len(c.wordings) >= maxShared {
			c.wordings = map[string]*wording{}
		}
		shared = &wording{pattern: string(c.pattern)}
		c.wordings[shared.pattern] = shared
	}
	if c.made.wording = shared; len(c.pattern) > 0 && c.pattern[0] == headerHole {
		*guess = c.made
	}
	return Quote{c.place, shared}
}

// quote keeps a line whose only own part is its header.
func (c *cutter) quote(by *printer, number int, line []byte) Quote {
	guess := c.plainLines.guess(endOf(line), uint64(len(line)))
	if quote, ok := c.fit(guess, by, number, line, nil); ok {
		return quote
	}
	c.start(by, number, line)
	return c.finish(guess)
}

// quoteMessage is quote for a line whose wording stands for all that it says:
// records that share one have the same text.
func (c *cutter) quoteMessage(by *printer, r *scan.Record) Quote {
	const maxCompared = 4 << 10
	quote := c.quote(by, r.Number, r.Evidence)
	switch shared := quote.wording; {
	case shared.text == string(r.Text) && shared.text != "":
	case shared.text != "" || len(r.Text) == 0 || len(r.Text) > maxCompared:
		quote.wording = &wording{pattern: shared.pattern}
	case endsWith(shared.pattern, r.Text):
		shared.text = shared.pattern[len(shared.pattern)-len(r.Text):]
	default:
		shared.text = string(r.Text)
	}
	return quote
}

// quoteRank keeps a line that names a rank and the address of its communicator.
func (c *cutter) quoteRank(by *printer, number int, line []byte, rank *Rank) RankQuote {
	guess := c.rankLines.guess(endOf(line)+rank.BusID, uint64(len(line)))
	own := holeNumbers{rank.Address, uint64(rank.Number)}
	found := own
	if quote, ok := c.fit(guess, by, number, line, &found); ok && found == own {
		return RankQuote{quote}
	}
	c.start(by, number, line)
	if rank.Number >= 0 {
		c.cutKnown("[Rank ", decimalHole+1, uint64(rank.Number))
	}
	if rank.Address != 0 {
		c.cutKnown("comm 0x", hexHole, rank.Address)
	}
	if rank.Number >= 0 {
		c.cutKnown("rank ", decimalHole+1, uint64(rank.Number))
	}
	return RankQuote{c.finish(guess)}
}

// counts keeps the line with a communicator's channel counts.
func (c *cutter) counts(by *printer, number int, line []byte, counts parse.ChannelCounts) Quote {
	quote := c.quote(by, number, line)
	counts.Line = parse.Line{}
	quote.wording = wordingOf(quote.wording, counts)
	return quote
}
