package parse

import "bytes"

// cursor reads a message from left to right without allocating. Once it has failed, its results mean nothing.
type cursor struct {
	rest   []byte
	failed bool
}

// accept passes over the text if it comes next.
func (c *cursor) accept(text string) bool {
	if len(c.rest) >= len(text) && string(c.rest[:len(text)]) == text {
		c.rest = c.rest[len(text):]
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
	at := bytes.Index(c.rest, []byte(text))
	if at >= 0 {
		c.rest = c.rest[at+len(text):]
	}
	return at >= 0
}

func (c *cursor) skipSpaces() {
	for len(c.rest) > 0 && c.rest[0] == ' ' {
		c.rest = c.rest[1:]
	}
}

// word reads up to the next space.
func (c *cursor) word() []byte {
	end := indexByteFrom(c.rest, 0, ' ')
	word := c.rest[:end]
	c.rest = c.rest[end:]
	return word
}

// number reads a decimal integer, which may be negative.
func (c *cursor) number() int64 {
	const maxDigits = 18
	sign := int64(1)
	if len(c.rest) > 0 && c.rest[0] == '-' {
		sign, c.rest = -1, c.rest[1:]
	}
	n, i := int64(0), 0
	for ; i < len(c.rest) && isDigit(c.rest[i]); i++ {
		n = n*10 + int64(c.rest[i]-'0')
	}
	if c.rest = c.rest[i:]; i == 0 || i > maxDigits {
		c.failed = true
	}
	return sign * n
}

// decimal reads what %f prints.
func (c *cursor) decimal() float64 {
	c.skipSpaces()
	whole := float64(c.number())
	if !c.accept(".") {
		return whole
	}
	before := len(c.rest)
	fraction, scale := float64(c.number()), 1.0
	for range min(before-len(c.rest), 18) {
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
	n, i := uint64(0), 0
	for ; i < len(c.rest) && hexValues[c.rest[i]] != notHex; i++ {
		n = n<<4 | uint64(hexValues[c.rest[i]])
	}
	if c.rest = c.rest[i:]; i == 0 {
		c.failed = true
	}
	return n
}

// arrow passes over "->", also as a web page spells it.
func (c *cursor) arrow() {
	if !c.accept("->") {
		c.expect("-&gt;")
	}
}

// atEnd reports whether the whole message was read without fault.
func (c *cursor) atEnd() bool { return !c.failed && len(c.rest) == 0 }
