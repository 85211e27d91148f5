package summary

import (
	"math/bits"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// Direction says which end of a connection printed it.
type Direction uint8

// The directions. P2P and SHM lines name none, and are printed by the sender.
const (
	Send Direction = iota
	Receive
)

// Connection is one directed edge between ranks, with all the channels that take the same route.
// A large job has a million of them, so it holds only what sets it apart.
type Connection struct {
	From, To int32
	*Via
	channels uint64 // the first 64
	place    place
}

// Via is what like connections share.
type Via struct {
	Route     *parsed.Route
	Direction Direction
	pattern   string
	// highChannels is nil for the usual connection, which has none above 63.
	highChannels *ChannelSet
}

// Line returns the rank's first line that shows the connection.
// It builds the text, so ask only for lines that are quoted.
func (c *Connection) Line() parse.Line {
	if !c.place.Seen() {
		return parse.Line{}
	}
	return c.place.fill(c.pattern, []uint64{uint64(c.From), uint64(c.To)})
}

// Channels returns the channels that take the connection's route.
func (c *Connection) Channels() ChannelSet {
	var set ChannelSet
	if c.highChannels != nil {
		set = *c.highChannels
	}
	set[0] = c.channels
	return set
}

// ChannelCount is Channels().Len(), and quicker.
func (c *Connection) ChannelCount() int {
	if c.highChannels == nil {
		return bits.OnesCount64(c.channels)
	}
	return c.Channels().Len()
}

func (c *Connection) addChannels(set *ChannelSet) {
	if c.channels |= set[0]; set[1]|set[2]|set[3] != 0 {
		all := c.Channels()
		all.addAll(set)
		c.Via = &Via{c.Route, c.Direction, c.pattern, &all}
	}
}

// edge is what tells a rank's connections apart.
type edge struct {
	from, to  int32
	direction Direction
	route     string
}

func (c *Connection) edge() edge { return edge{c.From, c.To, c.Direction, c.Route.Text} }

func sameRoute(a, b *parsed.Route) bool {
	return a == b || a.Device == b.Device && a.PXN == b.PXN && a.Text == b.Text
}

// connection keeps a connection line, without its channels. Like lines have the same hint.
func (c *cutter) connection(by *printer, number int, line []byte, e edge, route *parsed.Route, hint uint64) Connection {
	// The brackets hold the devices of both ends, which mostly follow from the ranks.
	devices := uint64(e.from%usualProcesses<<8 | e.to%usualProcesses<<4 | int32(e.direction))
	guess := c.connectionLines.guess(hint+endOf(line), devices+uint64(len(e.route))<<16)
	own := holeNumbers{uint64(e.from), uint64(e.to)}
	found := own
	quote, ok := c.fit(guess, by, number, line, &found)
	if !ok || found != own {
		c.start(by, number, line)
		c.cutKnown(": ", decimalHole, own[0])
		c.cutKnown("> ", decimalHole+1, own[1])
		if route.PXN {
			c.cutNearby("(", e.from)
		}
		quote = c.finish(guess)
	}
	via, _ := quote.wording.meaning.(*Via)
	if via == nil || via.Direction != e.direction || !sameRoute(via.Route, route) {
		via = &Via{Route: route, Direction: e.direction, pattern: quote.wording.pattern}
		quote.wording.withMeaning(via)
	}
	return Connection{From: e.from, To: e.to, Via: via, place: quote.place}
}
