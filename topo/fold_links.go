package topo

import (
	"bytes"
	"cmp"
	"math/bits"
	"slices"

	"github.com/ncclscope/ncclscope/internal/scan"
	"github.com/ncclscope/ncclscope/parse"
)

type edge struct {
	from, to  int32
	direction Direction
	route     string
}

// linker is the rank that a process's last line was a connection of, with all that led to that rank.
// Most lines of a large job are a further connection, and then need no search.
type linker struct {
	rank                       *rankFold // nil where the search has to be made
	thread, device, own, ranks int32
	comm, bus                  uint64
}

func (l *linker) printed(r *scan.Record, link *scan.Link) bool {
	return l.rank != nil && l.thread == r.Thread && l.device == r.Device && l.own == printerOf(link) &&
		l.comm == link.Comm && l.bus == link.Bus && max(link.From, link.To) < l.ranks
}

func printerOf(link *scan.Link) int32 {
	if link.Receive {
		return link.To
	}
	return link.From
}

func directionOf(link *scan.Link) Direction {
	if link.Receive {
		return Receive
	}
	return Send
}

func channelsOf(link *scan.Link) ChannelSet {
	channels := ChannelSet{link.Again}
	channels.add(link.Channel)
	return channels
}

// addLinks takes a connection line and those that repeat it.
func (f *folder) addLinks(p *processFold, r *scan.Record, link *scan.Link) {
	f.countLines(p, r, bits.OnesCount64(link.Again))
	for !p.linker.printed(r, link) {
		again := link.Again
		link.Again = 0
		if f.addLink(p, r, link); again == 0 {
			return
		}
		link.Channel, link.Again = int32(bits.TrailingZeros64(again)), again&(again-1)
	}
	f.connect(p, p.linker.rank, r, link)
}

func (f *folder) addLink(p *processFold, r *scan.Record, link *scan.Link) {
	t := p.thread(r.Thread)
	t.warning, p.linker.rank = 0, nil
	own := printerOf(link)
	rank := p.rankOfLink(t, r, link, own)
	if t.rank, rank.Number = rank, int(own); link.Comm != 0 {
		p.RCCL = true
	}
	// From 2.18.3 the bracket holds a device index, which is smaller than any bus id.
	const maxDeviceIndex = 0xff
	if rank.BusID == 0 && link.Bus > maxDeviceIndex {
		rank.BusID = link.Bus
	}
	// Otherwise the choice among several ranks depends on the connections that each has so far.
	if link.Comm != 0 && p.rankAt(link.Comm) == rank || link.Comm == 0 && rank.mayHave(r, link) && (rank.settingUp() || len(p.ranks) == 1) {
		p.linker = linker{rank, r.Thread, r.Device, own, cmp.Or(rank.Size, parse.MaxRanks), link.Comm, link.Bus}
	}
	f.connect(p, rank, r, link)
}

func (f *folder) connect(p *processFold, rank *rankFold, r *scan.Record, link *scan.Link) {
	direction, channels := directionOf(link), channelsOf(link)
	if direction == Send && !link.Peer && link.To >= 0 {
		rank.addRingHop(link.To, channels)
	}
	at := rank.findConnection(link)
	if at < 0 {
		via := f.via(p, rank, r, link.Route)
		at, rank.Connections = len(rank.Connections), append(f.withRoom(rank.Connections), Connection{})
		added := &rank.Connections[at]
		added.From, added.To, added.Direction, added.Via = link.From, link.To, direction, via
		rank.indexConnections()
	}
	rank.Connections[at].addChannels(&channels)
}

func sameRoute(a, b *parse.Route) bool {
	return a == b || a.Device == b.Device && a.PXN == b.PXN && a.Text == b.Text
}

// via keeps the whole line for a rank's first connections, and in a large job for a host's first of each sort.
func (f *folder) via(p *processFold, rank *rankFold, r *scan.Record, route *parse.Route) *Via {
	const maxQuoted = 32
	whole := len(rank.Connections) < maxQuoted
	if p.share != nil {
		for _, shared := range p.share.vias {
			if sameRoute(shared.Route, route) {
				return shared
			}
		}
		whole = p.share.quoted.isFirst(route)
	}
	via := f.supplies.vias.one()
	via.Route = route
	switch {
	case whole:
		via.Line = f.wholeLine(r)
	case len(route.Text) >= shortestExcerpt && bytes.HasSuffix(r.Evidence, []byte(route.Text)):
		via.Line = parse.Line{Path: f.path, Number: r.Number, Text: route.Text}
	case route.PXN:
		via.Line = f.quote(r.Number, stretchFrom(r, "via ")) // no other host has this relay
	default:
		via.Line = f.excerpt(r, " via ")
	}
	if p.share != nil && len(p.share.vias) < maxShared {
		p.share.vias = append(p.share.vias, via)
	}
	return via
}

// rankOfLink finds the rank that made a connection. From 2.22 that happens at the first
// use of an algorithm, on a thread of its own and long after Init COMPLETE.
func (p *processFold) rankOfLink(t *threadFold, r *scan.Record, link *scan.Link, own int32) *rankFold {
	if rank := p.rankAt(link.Comm); rank != nil && rank.fits(-1, own) {
		return rank
	}
	possible := func(rank *rankFold) bool { return rank.mayHave(r, link) }
	// The thread that initialised a communicator says nothing about the connections that it makes later.
	if t.rank != nil && possible(t.rank) && (t.rank.settingUp() || len(p.ranks) == 1) {
		return t.rank
	}
	if rank := p.pending(t, r.Device, own); rank != nil && rank.Address != 0 && possible(rank) {
		return rank
	}
	// NCCL makes each connection of a ring or tree once, and prefers any other transport to the network.
	likely := func(rank *rankFold) bool {
		return possible(rank) && (rank.Nodes != 1 || link.Route.Transport != parse.NET) && (link.Peer || !rank.hasLink(link))
	}
	for _, rank := range []*rankFold{t.rank, p.active} {
		if rank != nil && likely(rank) {
			return rank
		}
	}
	if rank := cmp.Or(p.latest(likely), p.latest(possible)); rank != nil {
		return rank
	}
	return p.newRank(r)
}

func (r *rankFold) mayHave(record *scan.Record, link *scan.Link) bool {
	return r.fits(record.Device, printerOf(link)) && !r.Ended.Seen() && (r.Size == 0 || max(link.From, link.To) < r.Size) && (r.Address == 0 || link.Comm == 0)
}

func (r *rankFold) hasLink(link *scan.Link) bool {
	at := r.findConnection(link)
	return at >= 0 && r.Connections[at].Channels().Has(int(link.Channel))
}

func edgeOf(link *scan.Link) edge {
	return edge{link.From, link.To, directionOf(link), link.Route.Text}
}

func (c *Connection) edge() edge { return edge{c.From, c.To, c.Direction, c.Route.Text} }

func (r *rankFold) findConnection(link *scan.Link) int {
	if r.edges != nil {
		return int(r.edges[edgeOf(link)]) - 1
	}
	for i := len(r.Connections) - 1; i >= 0; i-- {
		if c := &r.Connections[i]; c.From == link.From && c.To == link.To && c.Direction == directionOf(link) && sameRoute(c.Route, link.Route) {
			return i
		}
	}
	return -1
}

// withRoom makes room for one more connection. Doubling would leave a quarter of a
// large job's memory unused, so it grows by small steps and reuses what ranks have outgrown.
func (f *folder) withRoom(connections []Connection) []Connection {
	n := len(connections)
	if n < cap(connections) || n/roomStep+1 >= len(f.spareConnections) {
		return connections
	}
	var grown []Connection
	if spare := &f.spareConnections[n/roomStep+1]; len(*spare) > 0 {
		grown, *spare = (*spare)[len(*spare)-1], (*spare)[:len(*spare)-1]
	} else {
		grown = f.supplies.connections.take(n + roomStep)[:0]
	}
	grown = append(grown, connections...)
	f.spare(connections)
	return grown
}

const roomStep = 4

func (f *folder) spare(connections []Connection) {
	const maxSpare = 64
	if size := cap(connections) / roomStep; size > 0 && size < len(f.spareConnections) && len(f.spareConnections[size]) < maxSpare {
		f.spareConnections[size] = append(f.spareConnections[size], connections[:0])
	}
}

// packConnections moves the connections of a small input into one array
// of their exact size. A large job may come as many thousands of such inputs.
func (f *folder) packConnections() {
	const smallInput = 64
	if len(f.processes) > smallInput {
		return
	}
	total := 0
	for _, p := range f.processes {
		for _, rank := range p.ranks {
			total += len(rank.Connections)
		}
	}
	packed := make([]Connection, 0, total)
	for _, p := range f.processes {
		for _, rank := range p.ranks {
			if own := rank.Connections; own != nil {
				packed = append(packed, own...)
				rank.Connections = slices.Clip(packed[len(packed)-len(own):])
				f.spare(own)
			}
		}
	}
}

func (r *rankFold) indexConnections() {
	const maxScanned = 48
	if len(r.Connections) > maxScanned {
		if r.edges == nil {
			r.edges = map[edge]int32{}
		}
		for i := len(r.edges); i < len(r.Connections); i++ {
			r.edges[r.Connections[i].edge()] = int32(i + 1)
		}
	}
}
