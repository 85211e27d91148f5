package scan

import "encoding/binary"

// place is a position in one of the frequent messages. Unlike a cursor it is passed by value and so stays in
// registers, which reads a COLL line three times as fast. Once it is lost, every step leaves it lost.
type place struct {
	text []byte
	at   uint
}

// nowhere is past the end of any line.
const nowhere = 1 << 30

func (p place) lost() bool  { return p.at == nowhere }
func (p place) atEnd() bool { return p.at == uint(len(p.text)) }

// rest needs a place that is not lost.
func (p place) rest() []byte { return p.text[p.at:] }

// cursor goes on from a place, for the rarer forms of a message.
func (p place) cursor() cursor {
	if p.lost() {
		return cursor{failed: true}
	}
	return cursor{text: p.text, at: int(p.at)}
}

func (p place) before(word string) bool {
	end := p.at + uint(len(word))
	return p.at < end && end <= uint(len(p.text)) && string(p.text[p.at:end]) == word
}

// after passes over the word, which must come next.
func (p place) after(word string) place {
	if !p.before(word) {
		return place{p.text, nowhere}
	}
	return place{p.text, p.at + uint(len(word))}
}

// afterAny passes over the word if it comes next.
func (p place) afterAny(word string) place {
	if p.before(word) {
		p.at += uint(len(word))
	}
	return p
}

// afterArrow passes over "->", also as a web page spells it.
func (p place) afterArrow() place {
	if p.before("->") {
		return place{p.text, p.at + uint(len("->"))}
	}
	return p.after("-&gt;")
}

func (p place) afterSpaces() place {
	for p.at < uint(len(p.text)) && p.text[p.at] == ' ' {
		p.at++
	}
	return p
}

// afterWord passes over a word and the space that ends it.
func (p place) afterWord() place {
	for p.at < uint(len(p.text)) && p.text[p.at] != ' ' {
		p.at++
	}
	return p.after(" ")
}

// count reads a decimal number without a sign.
func (p place) count() (n int64, _ place) {
	const maxDigits = 18
	at := p.at
	for ; at < uint(len(p.text)) && p.text[at]-'0' <= 9; at++ {
		n = n*10 + int64(p.text[at]-'0')
	}
	if at-p.at-1 >= maxDigits {
		at = nowhere
	}
	return n, place{p.text, at}
}

// number reads a decimal number, which may be negative.
func (p place) number() (int64, place) {
	if !p.before("-") {
		return p.count()
	}
	n, p := place{p.text, p.at + 1}.count()
	return -n, p
}

// hex reads what %x or %p prints.
func (p place) hex() (n uint64, _ place) {
	if p.before("0x") {
		p.at += uint(len("0x"))
	} else if p.before("(nil)") {
		return 0, p.after("(nil)")
	}
	at := p.at
	// Addresses have 12 digits and ids 16, so it pays to take four at a step.
	for ; at < at+4 && at+4 <= uint(len(p.text)); at += 4 {
		four := (*[4]byte)(p.text[at : at+4])
		a, b, c, d := hexValues[four[0]], hexValues[four[1]], hexValues[four[2]], hexValues[four[3]]
		if a|b|c|d == notHex {
			break
		}
		n = n<<16 | uint64(a)<<12 | uint64(b)<<8 | uint64(c)<<4 | uint64(d)
	}
	for ; at < uint(len(p.text)) && hexValues[p.text[at]] != notHex; at++ {
		n = n<<4 | uint64(hexValues[p.text[at]])
	}
	if at == p.at {
		at = nowhere
	}
	return n, place{p.text, at}
}

// afterHex is hex for a value that is not needed.
func (p place) afterHex() place {
	const usual = len("0x7f000fb00000")
	if end := p.at + uint(usual); p.before("0x") && end < uint(len(p.text)) && p.text[end] == ' ' {
		digits := (*[usual]byte)(p.text[p.at:end])
		if allHex(binary.LittleEndian.Uint64(digits[2:])) && allHex(binary.LittleEndian.Uint64(digits[6:])) {
			return place{p.text, end}
		}
	}
	_, p = p.hex()
	return p
}

// allHex reports whether 8 bytes are digits and the letters a to f. A sum sets a byte's high bit from some value on.
func allHex(word uint64) bool {
	digits := (word + (0x80-'0')*eachByte) &^ (word + (0x7f-'9')*eachByte)
	letters := (word + (0x80-'a')*eachByte) &^ (word + (0x7f-'f')*eachByte)
	return (digits|letters)&^word&(0x80*eachByte) == 0x80*eachByte
}

const notHex = 0xff

var hexValues = func() (values [256]byte) {
	for c := range values {
		values[c] = notHex
	}
	for value := range byte(16) {
		values["0123456789abcdef"[value]], values["0123456789ABCDEF"[value]] = value, value
	}
	return values
}()
