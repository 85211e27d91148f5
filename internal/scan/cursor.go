package scan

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

func (c *cursor) place() place {
	if c.failed {
		return place{c.text, nowhere}
	}
	return place{c.text, uint(c.at)}
}

func (c *cursor) moveTo(p place) {
	if c.failed = p.lost(); !c.failed {
		c.at = int(p.at)
	}
}

// number reads a decimal integer, which may be negative.
func (c *cursor) number() int64 {
	n, end := c.place().number()
	c.moveTo(end)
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

// hex reads what %x or %p prints.
func (c *cursor) hex() uint64 {
	n, end := c.place().hex()
	c.moveTo(end)
	return n
}

func (c *cursor) arrow() { c.moveTo(c.place().afterArrow()) }

// atEnd reports whether the whole message was read without fault.
func (c *cursor) atEnd() bool { return !c.failed && len(c.rest()) == 0 }
