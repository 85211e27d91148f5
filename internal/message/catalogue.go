package message

import (
	"bytes"
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// The catalogue recognises every message that NCCL, RCCL and their plugins can print, without holding their words.
// A row is a use and the opening of a format string, with each run of fixed text as its length, its first byte and its
// hash:
//
//	warn/verbs/system 8:4e:1f3a09c2 d 5:20:77b0e1d4 s 12:2c:c1d2e3f
//
// d stands for a number in any base, s for any text, and s after a first run of no length for one word.
// The use is chatter, info, or for a WARN the part that prints it and what the code does next.
// "either" is a WARN in some places or releases only.
//
//go:embed catalogue.txt
var catalogueFile string

// Listing is what the catalogue knows of a message.
type Listing struct {
	// Shape is equal for messages that differ only in their values. It may change between releases.
	Shape uint32
	// Chatter is printed for each buffer, connection or operation, and is of no use in a diagnosis.
	Chatter bool
	// MayWarn is true where some release prints it as a WARN, and AlwaysWarns where none prints it as an INFO.
	MayWarn, AlwaysWarns bool
	// Fixed is how many bytes of fixed text were compared, and so how unlikely it is that another program printed them.
	Fixed int

	first  fixed
	pieces []piece // after the first run of fixed text
	match  *Match  // of a WARN, for want of an entry in the table
}

// piece is a placeholder with the fixed text after it.
type piece struct {
	anyText bool
	fixed
}

// fixed stands for a run of text.
type fixed struct {
	length int
	first  byte
	hash   uint32
}

const hashBase = 16777619

func hashOf(text string) fixed {
	f := fixed{length: len(text)}
	if text != "" {
		f.first = text[0]
	}
	for _, c := range []byte(text) {
		f.hash = f.hash*hashBase + uint32(c)
	}
	return f
}

// HashOpening writes an opening, with %d and %s as its placeholders, as the catalogue does.
func HashOpening(opening string) string {
	var columns []string
	for run := range strings.SplitSeq(strings.NewReplacer("%d", "\nd\n", "%s", "\ns\n").Replace(opening), "\n") {
		if isPlaceholder := len(columns)%2 == 1; isPlaceholder {
			columns = append(columns, run)
		} else {
			f := hashOf(run)
			columns = append(columns, fmt.Sprintf("%d:%x:%x", f.length, f.first, f.hash))
		}
	}
	return strings.Join(columns, " ")
}

// openings finds rows by their first run of fixed text.
type openings struct {
	// slots leads from the hash of a first run to the rows that may have it, the most particular first.
	slots    [1 << 16]uint16 // into groups, from 1
	groups   [][]*Listing
	numbered []*Listing // those that start with a number
	longest  [256]int   // by first byte
}

type catalogue struct {
	fixed     openings
	afterWord openings // those that start with a word of any spelling
	powers    []uint32 // of hashBase
}

var knownMessages = sync.OnceValue(func() *catalogue { return readCatalogue(catalogueFile) })

func readCatalogue(rows string) *catalogue {
	c := &catalogue{powers: []uint32{1}}
	for range maxOpeningBytes {
		c.powers = append(c.powers, c.powers[len(c.powers)-1]*hashBase)
	}
	matches := map[string]*Match{}
	var shape uint32
	for row := range strings.Lines(rows) {
		if strings.HasPrefix(row, "#") {
			continue
		}
		columns := strings.Fields(row)
		use, first := columns[0], readFixed(columns[1])
		level, warning, _ := strings.Cut(use, "/")
		if warning != "" && matches[warning] == nil {
			matches[warning] = warningOfPart(warning)
		}
		shape++
		listing := &Listing{Shape: shape, Chatter: level == "chatter", Fixed: first.length, match: matches[warning]}
		listing.MayWarn, listing.AlwaysWarns = warning != "", level == "warn"
		for rest := columns[2:]; len(rest) > 0; rest = rest[2:] {
			p := piece{rest[0] == "s", readFixed(rest[1])}
			listing.pieces, listing.Fixed = append(listing.pieces, p), listing.Fixed+p.length
		}
		if first.length == 0 && listing.pieces[0].anyText {
			first, listing.pieces = listing.pieces[0].fixed, listing.pieces[1:]
			c.afterWord.add(first, listing)
		} else {
			c.fixed.add(first, listing)
		}
	}
	return c
}

func readFixed(column string) fixed {
	digits, column, _ := strings.Cut(column, ":")
	firstDigits, hashDigits, _ := strings.Cut(column, ":")
	length, _ := strconv.Atoi(digits)
	first, _ := strconv.ParseUint(firstDigits, 16, 8)
	hash, _ := strconv.ParseUint(hashDigits, 16, 32)
	return fixed{length, byte(first), uint32(hash)}
}

func (o *openings) add(first fixed, listing *Listing) {
	listing.first = first
	group := &o.numbered
	if slot := &o.slots[slotOfHash(first.hash)]; first.length > 0 {
		if *slot == 0 {
			o.groups = append(o.groups, nil)
			*slot = uint16(len(o.groups))
		}
		group = &o.groups[*slot-1]
	}
	at, _ := slices.BinarySearchFunc(*group, listing, func(a, b *Listing) int { return b.Fixed - a.Fixed })
	*group = slices.Insert(*group, at, listing)
	o.longest[first.first] = max(o.longest[first.first], first.length)
}

func slotOfHash(hash uint32) uint16 { return uint16(hash * 0x9e3779b1 >> 16) }

// maxOpeningBytes is as far into a message as its opening is looked for.
const maxOpeningBytes = 255

// Recognize looks a message up in the catalogue. It returns nil for one that no release is known to print.
func Recognize(text []byte) *Listing { return knownMessages().find(text) }

func (c *catalogue) find(text []byte) *Listing {
	text = bytes.TrimLeft(text, " ")
	if text = text[:min(len(text), maxOpeningBytes)]; len(text) == 0 {
		return nil
	}
	// gIB is closed, and prints the messages of the verbs transport under its own name.
	if rest, ok := bytes.CutPrefix(text, []byte("NET/gIB")); ok {
		text = append([]byte("NET/IB"), rest...)
	}
	hashed := hashedText{text: text, powers: c.powers}
	if found := c.fixed.find(&hashed, 0); found != nil {
		return found
	}
	for end, b := range text {
		if end > 0 && (b == ' ' || b == ':' || b == '/') {
			if found := c.afterWord.find(&hashed, end); found != nil {
				return found
			}
		}
		if b == ' ' {
			break
		}
	}
	return nil
}

// find returns the row with the longest first run that fits the text from start on.
func (o *openings) find(t *hashedText, start int) *Listing {
	text := t.text[start:]
	var room [8]fixed
	possible, hash := room[:0], uint32(0)
	for i, b := range text[:min(len(text), o.longest[text[0]])] {
		if hash = hash*hashBase + uint32(b); o.slots[slotOfHash(hash)] != 0 {
			possible = append(possible, fixed{i + 1, text[0], hash})
		}
	}
	for i := len(possible) - 1; i >= 0; i-- {
		for _, listing := range o.groups[o.slots[slotOfHash(possible[i].hash)]-1] {
			if listing.first == possible[i] && t.goesOnAs(start+listing.first.length, listing.pieces) {
				return listing
			}
		}
	}
	if !isHexDigit(text[0]) && text[0] != '-' && text[0] != '(' {
		return nil
	}
	for _, listing := range o.numbered {
		if t.goesOnAs(start, listing.pieces) {
			return listing
		}
	}
	return nil
}

// hashedText gives the hash of any stretch of a text at once, from those of its prefixes.
type hashedText struct {
	text     []byte
	powers   []uint32
	prefixes [maxOpeningBytes + 1]uint32
	hashed   int // prefixes up to this length are worked out
}

func (t *hashedText) holds(at int, f fixed) bool {
	end := at + f.length
	for ; t.hashed < end; t.hashed++ {
		t.prefixes[t.hashed+1] = t.prefixes[t.hashed]*hashBase + uint32(t.text[t.hashed])
	}
	return t.prefixes[end]-t.prefixes[at]*t.powers[f.length] == f.hash
}

// seek returns the first place from first to last at which the text stands, or -1.
func (t *hashedText) seek(f fixed, first, last int) int {
	if f.length == 0 && first <= last {
		return first
	}
	last = min(last, len(t.text)-f.length)
	for at := first; at <= last; at++ {
		skipped := bytes.IndexByte(t.text[at:last+1], f.first)
		if skipped < 0 {
			break
		}
		if at += skipped; t.holds(at, f) {
			return at
		}
	}
	return -1
}

func (t *hashedText) goesOnAs(at int, pieces []piece) bool {
	for _, p := range pieces {
		first, last := t.valueEnds(at, p.anyText)
		if at = t.seek(p.fixed, first, last); at < 0 {
			return false
		}
		at += p.length
	}
	return true
}

// valueEnds returns the first and the last place at which a placeholder's value may end.
func (t *hashedText) valueEnds(start int, anyText bool) (first, last int) {
	text := t.text
	if anyText {
		// After "NET/" or "[" stands a name, whose end is not looked for far: dozens of rows start so.
		const maxName = 48
		if start > 0 && (text[start-1] == '[' || string(text[:start]) == "NET/") {
			return start, min(len(text), start+maxName)
		}
		return start, len(text)
	}
	for start < len(text) && text[start] == ' ' {
		start++
	}
	if null := "(nil)"; bytes.HasPrefix(text[start:], []byte(null)) {
		return start + len(null), start + len(null)
	}
	if start < len(text) && text[start] == '-' {
		start++
	}
	// The first letters of the fixed text after a number may look like hexadecimal digits.
	end := start
	for end < len(text) && (isHexDigit(text[end]) || end > start && (text[end] == '.' || text[end] == 'x')) {
		end++
	}
	return start + 1, end
}

func isHexDigit(b byte) bool { return b-'0' < 10 || (b|lowerCase)-'a' < 6 }
