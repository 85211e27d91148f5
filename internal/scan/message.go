package scan

import (
	"bytes"
	"hash/maphash"
	"sync"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// messageReader gives records their class and detail. The details of frequent
// messages live in its slices, so that reading them allocates nothing.
type messageReader struct {
	links      []Link
	events     []CommEvent
	calls      []Call
	decisions  []Decision
	trees      []Trees
	treePlaces []TreePlace
	rings      []RingOrder
	ranks      []int32
	counts     []parse.ChannelCounts
	callEnd    callEnd // the last
	refusal    refusal // the first
	*memory
}

// refusal is a limit that a message is past.
type refusal struct {
	line     int
	format   string // for n and limit
	n, limit int64
}

// memory is what a scanning core keeps from block to block. It saves time, and changes no result.
type memory struct {
	lastRoutes [1 << routeSlotBits]*parsed.Route // by a hash of their text
	spelling   []byte                            // room for a route's text
	routes     map[string]*parsed.Route
	// readings remembers the other messages by their text, since every process prints much the same ones.
	readings [1 << 12]rememberedMessage // by a hash of that text
	repeats  repeats
	headers  headers
}

var memories = sync.Pool{New: func() any { return new(memory) }}

// classified is what a message's text alone decides.
type classified struct {
	class  Class
	shape  uint32
	detail any
}

type rememberedMessage struct {
	hash uint64
	text []byte
	classified
}

var memorySeed = maphash.MakeSeed()

// recall is readRare for a text that may have come before.
func (m *memory) recall(text []byte) classified {
	hash := maphash.Bytes(memorySeed, text)
	kept := &m.readings[hash%uint64(len(m.readings))]
	if kept.hash == hash && bytes.Equal(kept.text, text) {
		return kept.classified
	}
	found := readRare(text)
	// Long chatter holds addresses and times, and never comes again.
	const shortChatter = 56
	if len(text) < shortChatter || found.class != Chatter && len(text) <= maxMessageBytes {
		kept.hash, kept.text, kept.classified = hash, append(kept.text[:0], text...), found
	}
	return found
}

func (m *messageReader) reset() {
	m.refusal, m.callEnd = refusal{}, callEnd{}
	m.links, m.events, m.calls, m.decisions = m.links[:0], m.events[:0], m.calls[:0], m.decisions[:0]
	m.trees, m.treePlaces = m.trees[:0], m.treePlaces[:0]
	m.rings, m.ranks, m.counts = m.rings[:0], m.ranks[:0], m.counts[:0]
}

// another appends a zero value, to be filled in place. Its address stays valid when the slice grows.
func another[T any](values *[]T) *T {
	var zero T
	*values = append(*values, zero)
	return &(*values)[len(*values)-1]
}

// store appends a copy of a value, and returns its address.
func store[T any](values *[]T, value *T) *T {
	*values = append(*values, *value)
	return &(*values)[len(*values)-1]
}

func (m *messageReader) read(r *Record) {
	if !r.Warn && !r.Cut && m.readFrequent(r) {
		r.Class = Fact
		return
	}
	found := m.recall(r.Text)
	r.Class, r.Shape = found.class, found.shape
	if !r.Warn && !r.Cut {
		r.Detail = found.detail
	}
}

// readFrequent reads the messages whose number grows with the ranks, channels or operations.
func (m *messageReader) readFrequent(r *Record) bool {
	p := place{text: r.Text}
	if len(r.Text) == 0 {
		return false
	}
	switch first := r.Text[0]; {
	case first == 'C' && p.before("Channel "):
		return m.readLink(r, p.after("Channel ")) || m.readRingOrder(r, p.after("Channel "))
	case first == 'C' && p.before("CollNet "):
		return m.readCollNetLink(r, p.after("CollNet "))
	case first == 'C' && p.before("Coll "):
		return m.readCollNetLink(r, p.after("Coll "))
	case first == 'R' && p.before("Ring "):
		return m.readLink(r, p.after("Ring ")) || m.readRingStep(r, p.after("Ring ")) ||
			m.readRingOrder(r, p.after("Ring "))
	case first == 'T' && p.before("Trees "):
		return m.readTrees(r, p.after("Trees "))
	case isDigit(first):
		return m.readDecision(r, p, "") || m.readCounts(r, p)
	case first == 'c' && p.before("comm:"):
		return m.readRCCLCounts(r, p.after("comm:").cursor())
	case first == '[' && p.before("[Rank "):
		c := p.cursor()
		c.seek("] ")
		p = c.place()
	}
	end := indexByteFrom(p.text, int(p.at), ' ')
	word, next := p.text[p.at:end], place{p.text, uint(end)}
	if len(word) > 0 && word[len(word)-1] == ':' {
		op, known := operationNamed(word[:len(word)-1])
		return known && (m.readCall(r, next.afterSpaces(), op) || m.readDecision(r, next.afterSpaces(), op.collective))
	}
	if p.before("ncclComm") {
		return m.readCommEvent(r, next.afterSpaces())
	}
	return (string(word) == "comm" || string(word) == "rank") && m.readCommEvent(r, p)
}

// readRare reads any other message.
func readRare(text []byte) classified {
	if isTrace(text) {
		return classified{class: Trace, shape: shapeOfUnknown(text)}
	}
	if detail := readGraphLine(text); detail != nil {
		return classified{class: Fact, detail: detail}
	}
	found := classify(text)
	if found.class == Chatter {
		return found
	}
	if found.detail = readFact(text); found.detail != nil {
		found.class = Fact
	} else if list := readNetList(text); list != nil {
		found.detail, found.class = list, Remark
	}
	return found
}

// isTrace recognises "transport/net.cc:190 -> 2", with or without a "[Proxy Thread]" after it.
// From 2.30.7 the function stands before the arrow, in parentheses.
func isTrace(text []byte) bool {
	c := cursor{text: text}
	site := c.word()
	if _, digits := numberBefore(site, len(site)); digits == len(site) || digits < 2 || site[digits-1] != ':' {
		return false
	}
	c.expect(" ")
	if bytes.HasPrefix(c.rest(), []byte("(")) {
		c.word()
		c.expect(" ")
	}
	c.arrow()
	c.expect(" ")
	c.number()
	return c.atEnd() || !c.failed && c.accept(" [")
}

// readFact reads a version, a network's name or a variable.
func readFact(text []byte) any {
	c := cursor{text: text}
	if release, ok := readRelease(text); ok {
		return release
	}
	if c.accept("cudaDriverVersion ") {
		if version := c.number(); c.atEnd() {
			return Driver(version)
		}
		return nil
	}
	if c.accept("Using network ") || c.accept("Using internal Network ") {
		return NetworkName(printable(c.rest()))
	}
	name := c.word()
	if len(name) < len("NCCL_X") || len(bytes.TrimLeft(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")) > 0 {
		return nil
	}
	if !c.accept(" set by environment to") && !c.accept(" set to") && !c.accept(" set by env to") {
		return nil
	}
	c.skipSpaces()
	value := c.rest()
	// Numbers, and only they, are printed with a full stop.
	if c.number(); c.accept(".") && c.atEnd() {
		value = value[:len(value)-1]
	}
	return parsed.Setting{Name: string(name), Value: printable(value)}
}

// readRelease reads "NCCL version 2.21.5+cuda12.4" and "RCCL version : 2.27.7-HEAD:96a25b5".
func readRelease(text []byte) (parsed.Release, bool) {
	c := cursor{text: text}
	release := parsed.Release{RCCL: c.accept("RCCL version ")}
	if !release.RCCL && !c.accept("NCCL version ") {
		return release, false
	}
	c.accept(": ")
	number, toolkit, _ := bytes.Cut(c.word(), []byte{'+'})
	var ok bool
	release.Version, ok = parsed.VersionNamed(string(number))
	release.Toolkit = printable(toolkit)
	release.RCCL = release.RCCL || bytes.HasPrefix(toolkit, []byte("hip"))
	return release, ok && bytes.Count(number, []byte{'.'}) >= 2
}

func printable(text []byte) string {
	return words.Printable(string(text[:min(len(text), maxMessageBytes)]))
}

// checkRank narrows a rank number or count, and refuses the input if it is past the limit.
func (m *messageReader) checkRank(r *Record, n int64) int32 {
	if n > parsed.MaxRanks {
		m.refusal.note(r, "%d is past the limit of %d ranks", n, parsed.MaxRanks)
	}
	return int32(n)
}

// checkChannel narrows a channel's number, and refuses the input if it is past the limit.
func (m *messageReader) checkChannel(r *Record, n int64) int32 {
	if uint64(n) >= parsed.MaxChannels {
		m.refusal.note(r, "channel %d is past the limit of %d channels", n, parsed.MaxChannels)
	}
	return int32(n)
}

func (f *refusal) note(r *Record, format string, n, limit int64) {
	if f.format == "" {
		f.line, f.format, f.n, f.limit = r.Number, format, n, limit
	}
}
