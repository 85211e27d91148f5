package parse

import "bytes"

// cursor reads a message from left to right without allocating. Once it has failed, its results mean nothing.
type cursor struct {
	text   []byte
	at     int
	failed bool
}

func (c *cursor) rest() []byte { return c.text[c.at:] }

// accept passes over the text if it comes next.
func (c *cursor) accept(text string) bool {
	if rest := c.text[c.at:]; len(rest) >= len(text) && string(rest[:len(text)]) == text {
		c.at += len(text)
		return true
	}
	return false
}

func (c *cursor) expect(text string) {
	if !c.accept(text) {
		c.failed = true
	}
}

// seek passes over everything up to and including the text.
func (c *cursor) seek(text string) bool {
	at := bytes.Index(c.rest(), []byte(text))
	if at >= 0 {
		c.at += at + len(text)
	}
	return at >= 0
}

func (c *cursor) skipSpaces() {
	for c.at < len(c.text) && c.text[c.at] == ' ' {
		c.at++
	}
}

// word reads up to the next space.
func (c *cursor) word() []byte {
	start := c.at
	c.at = indexByteFrom(c.text, start, ' ')
	return c.text[start:c.at]
}

// number reads a decimal integer, which may be negative.
func (c *cursor) number() int64 {
	const maxDigits = 18
	text, at := c.text, c.at
	negative := at < len(text) && text[at] == '-'
	if negative {
		at++
	}
	n, start := int64(0), at
	for ; at < len(text) && isDigit(text[at]); at++ {
		n = n*10 + int64(text[at]-'0')
	}
	if c.at = at; uint(at-start-1) >= maxDigits {
		c.failed = true
	}
	if negative {
		return -n
	}
	return n
}

// decimal reads what %f prints.
func (c *cursor) decimal() float64 {
	c.skipSpaces()
	whole := float64(c.number())
	if !c.accept(".") {
		return whole
	}
	before := c.at
	fraction, scale := float64(c.number()), 1.0
	for range min(c.at-before, 18) {
		scale *= 10
	}
	return (whole*scale + fraction) / scale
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

// hex reads what %x or %p prints.
func (c *cursor) hex() uint64 {
	if !c.accept("0x") && c.accept("(nil)") {
		return 0
	}
	text, at, n := c.text, c.at, uint64(0)
	for ; at < len(text) && hexValues[text[at]] != notHex; at++ {
		n = n<<4 | uint64(hexValues[text[at]])
	}
	c.at, c.failed = at, c.failed || at == c.at
	return n
}

// arrow passes over "->", also as a web page spells it.
func (c *cursor) arrow() {
	if !c.accept("->") {
		c.expect("-&gt;")
	}
}

// atEnd reports whether the whole message was read without fault.
func (c *cursor) atEnd() bool { return !c.failed && len(c.rest()) == 0 }
