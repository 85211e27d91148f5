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
	path   string
	header string // "host:pid:"
}

func newPrinter(path, host string, pid int) *printer {
	return &printer{path, host + ":" + strconv.Itoa(pid) + ":"}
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
	text string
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
			text = strconv.AppendUint(append(text, p.printer.header...), p.at>>deviceBits%(1<<threadBits), 10)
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
	wordings map[string]*wording
	pattern  []byte
	rest     []byte // of the line, after pattern
	place    place
}

// maxShared bounds each table of shared things. A full one is emptied, which costs memory and changes no result.
const maxShared = 8192

func (c *cutter) start(by *printer, number int, line []byte) {
	c.rest, c.pattern = words.Quotable(line), c.pattern[:0]
	c.place = place{by, uint64(min(number, maxLine)) << lineShift}
	if len(c.rest) < len(by.header) || string(c.rest[:len(by.header)]) != by.header {
		return
	}
	thread, rest, ok := leadingNumber(c.rest[len(by.header):], 10)
	if !ok || thread >= 1<<threadBits || len(rest) < 2 || rest[0] != ' ' || rest[1] != '[' {
		return
	}
	if device, rest, ok := leadingNumber(rest[2:], 10); ok && device < 1<<deviceBits {
		c.pattern, c.rest = append(c.pattern, headerHole), rest
		c.place.at |= thread<<deviceBits | device
	}
}

// leadingNumber reads a number that strconv would write in just this way.
func leadingNumber(text []byte, base uint64) (value uint64, rest []byte, ok bool) {
	const maxDigits = 16
	digits := 0
	for _, c := range text {
		digit := uint64(digitValues[c])
		if digit >= base {
			break
		}
		value, digits = value*base+digit, digits+1
	}
	return value, text[digits:], digits > 0 && digits <= maxDigits && (digits == 1 || text[0] != '0')
}

var digitValues = func() (values [256]uint8) {
	for c := range values {
		values[c] = uint8(bytes.IndexByte([]byte("0123456789abcdef"), byte(c))) // 255 for the others
	}
	return values
}()

// find reads the number after the first marker. It also returns the text before that number, and after it.
func (c *cutter) find(marker string, base uint64) (value uint64, before, after []byte, ok bool) {
	// This is bytes.Index, and twice as fast where the marker's first byte is rare in a short text.
	for at := 0; ; at++ {
		next := bytes.IndexByte(c.rest[at:], marker[0])
		if at += next; next < 0 || at+len(marker) > len(c.rest) {
			return 0, nil, nil, false
		}
		if end := at + len(marker); string(c.rest[at:end]) == marker {
			value, after, ok = leadingNumber(c.rest[end:], base)
			return value, c.rest[:end], after, ok
		}
	}
}

func (c *cutter) makeHole(before, after []byte, hole byte) {
	c.pattern, c.rest = append(append(c.pattern, before...), hole), after
}

// cutKnown cuts out the number after a marker, if it is the one that the line's keeper will fill in.
func (c *cutter) cutKnown(marker string, hole byte, known uint64) {
	base := uint64(16)
	if hole >= decimalHole {
		base = 10
	}
	if value, before, after, ok := c.find(marker, base); ok && value == known {
		c.makeHole(before, after, hole)
	}
}

// cutAddress cuts out the hexadecimal number after a marker, and returns it.
func (c *cutter) cutAddress(marker string, hole byte) uint64 {
	value, before, after, ok := c.find(marker, 16)
	if !ok {
		return 0
	}
	c.makeHole(before, after, hole)
	return value
}

// cutNearby cuts out the rank after a marker, if it is near the first of the line's own numbers.
func (c *cutter) cutNearby(marker string, first int32) {
	value, before, after, ok := c.find(marker, 10)
	if distance := int64(value) - int64(first); ok && distance == int64(int8(distance)) {
		c.makeHole(before, after, nearbyHole)
		c.pattern = append(c.pattern, byte(distance))
	}
}

func (c *cutter) finish() Quote {
	c.pattern = append(c.pattern, c.rest...)
	shared := c.wordings[string(c.pattern)]
	if shared == nil {
		if c.wordings == nil || len(c.wordings) >= maxShared {
			c.wordings = map[string]*wording{}
		}
		shared = &wording{pattern: string(c.pattern)}
		c.wordings[shared.pattern] = shared
	}
	return Quote{c.place, shared}
}

// quote keeps a line whose only own part is its header.
func (c *cutter) quote(by *printer, number int, line []byte) Quote {
	c.start(by, number, line)
	return c.finish()
}

// quoteMessage is quote for a line whose wording stands for all that it says: records that share one have the same text.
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
	return RankQuote{c.finish()}
}

// counts keeps the line with a communicator's channel counts.
func (c *cutter) counts(by *printer, number int, line []byte, counts parse.ChannelCounts) Quote {
	quote := c.quote(by, number, line)
	counts.Line = parse.Line{}
	quote.wording = wordingOf(quote.wording, counts)
	return quote
}
