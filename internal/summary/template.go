package summary

import (
	"encoding/binary"

	"github.com/ncclscope/ncclscope/internal/words"
)

// Nearly every line has the pattern of an earlier one. Checking it against a good guess takes a fraction of the time
// of cutting it. A wrong guess costs that check, and changes no result.

// template is a wording with a header, and where its other holes are.
type template struct {
	wording *wording
	holes   [maxHoles]uint16
	count   int
}

const maxHoles = 5

// holeNumbers is what a line has in its holes, by the place that each hole names.
type holeNumbers [maxHoles]uint64

// templates holds the guesses for one kind of line.
type templates [1 << templateBits]template

const templateBits = 11

// guess returns the template of the last line with these traits, or with others that share its slot.
func (t *templates) guess(a, b uint64) *template {
	const spread = 0x9e3779b97f4a7c15
	mixed := a*spread + b
	return &t[(mixed^mixed>>32)*spread>>(64-templateBits)]
}

// endOf returns a line's last eight bytes as a trait.
func endOf(line []byte) uint64 {
	if len(line) < 8 {
		return 0
	}
	return binary.LittleEndian.Uint64(line[len(line)-8:])
}

// fit quotes a line that has the template's pattern. It overwrites the numbers for which that has holes.
func (c *cutter) fit(t *template, by *printer, number int, line []byte, numbers *holeNumbers) (Quote, bool) {
	at, rest := c.cutHeader(by, number, line)
	if t.wording == nil || len(rest) == len(line) || len(line) > words.MaxQuotedBytes {
		return Quote{}, false
	}
	pattern, done := t.wording.pattern, 1
	for _, offset := range t.holes[:t.count] {
		fixed, hole := pattern[done:offset], pattern[offset]
		if len(rest) < len(fixed) || string(rest[:len(fixed)]) != fixed {
			return Quote{}, false
		}
		var ok bool
		switch rest, done = rest[len(fixed):], int(offset)+1; {
		case hole == nearbyHole:
			var rank uint64
			rank, rest, ok = leadingDecimal(rest)
			ok, done = ok && rank == numbers[0]+uint64(int8(pattern[done])), done+1
		case hole >= decimalHole:
			numbers[hole-decimalHole], rest, ok = leadingDecimal(rest)
		default:
			numbers[hole-hexHole], rest, ok = c.addresses[hole-hexHole].read(rest)
		}
		if !ok {
			return Quote{}, false
		}
	}
	return Quote{place{by, at}, t.wording}, string(rest) == pattern[done:]
}

// lastAddress is the one that last stood in some hole. A rank's communicator and stream stand in each of its lines.
type lastAddress struct {
	text  [addressDigits]byte
	value uint64 // 0 before the first
}

const addressDigits = 12

// read is leadingHex, and quicker for the same address again.
func (a *lastAddress) read(text []byte) (value uint64, rest []byte, ok bool) {
	endsThere := len(text) == addressDigits || len(text) > addressDigits && text[addressDigits] == ' '
	if endsThere && a.value != 0 && [addressDigits]byte(text) == a.text {
		return a.value, text[addressDigits:], true
	}
	if value, rest, ok = leadingHex(text); ok && len(text)-len(rest) == addressDigits {
		*a = lastAddress{[addressDigits]byte(text), value}
	}
	return value, rest, ok
}

// The numbers in holes are those that strconv would write in just the same way.
const maxDigits = 16

func isPlainNumber(text []byte, digits int) bool {
	return digits == 1 || digits > 1 && digits <= maxDigits && text[0] != '0'
}

func leadingDecimal(text []byte) (value uint64, rest []byte, ok bool) {
	digits := 0
	for ; digits < len(text) && text[digits]-'0' <= 9; digits++ {
		value = value*10 + uint64(text[digits]-'0')
	}
	return value, text[digits:], isPlainNumber(text, digits)
}

func leadingHex(text []byte) (value uint64, rest []byte, ok bool) {
	// Addresses have 12 digits, so it pays to take four at a step.
	for rest = text; len(rest) >= 4; rest = rest[4:] {
		a, b, c, d := hexValues[rest[0]], hexValues[rest[1]], hexValues[rest[2]], hexValues[rest[3]]
		if a|b|c|d == notHex {
			break
		}
		value = value<<16 | uint64(a)<<12 | uint64(b)<<8 | uint64(c)<<4 | uint64(d)
	}
	for ; len(rest) > 0 && hexValues[rest[0]] != notHex; rest = rest[1:] {
		value = value<<4 | uint64(hexValues[rest[0]])
	}
	return value, rest, isPlainNumber(text, len(text)-len(rest))
}

const notHex = 0xff

var hexValues = func() (values [256]uint8) {
	for c := range values {
		values[c] = notHex
	}
	for value, digit := range "0123456789abcdef" {
		values[digit] = uint8(value)
	}
	return values
}()
