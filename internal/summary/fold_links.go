package summary

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/scan"
	"github.com/ncclscope/ncclscope/parse"
)

// linking is the rank that a process's last line was a connection of, with all that led to that rank.
// Most lines of a large job are a further connection, and then need no search.
type linking struct {
	rank                       *openRank // nil where the search has to be made
	thread, device, own, ranks int32
	comm, bus                  uint64
}

func (l *linking) printed(r *scan.Record, link *scan.Link) bool {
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
func (s *summarizer) addLinks(p *openProcess, r *scan.Record, link *scan.Link) {
	s.countLines(p, r, bits.OnesCount64(link.Again))
	rest := *link
	for !p.linking.printed(r, &rest) {
		again := rest.Again
		rest.Again = 0
		if s.addLink(p, r, &rest); again == 0 {
			return
		}
		rest.Channel, rest.Again = int32(bits.TrailingZeros64(again)), again&(again-1)
	}
	s.connect(p, p.linking.rank, r, &rest)
}

func (s *summarizer) addLink(p *openProcess, r *scan.Record, link *scan.Link) {
	t := s.thread(p, r.Thread)
	t.warning, p.linking.rank = 0, nil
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
	if link.Comm != 0 && p.rankAt(link.Comm) == rank ||
		link.Comm == 0 && rank.mayHave(r, link) && (rank.settingUp() || len(p.ranks) == 1) {
		p.linking = linking{rank, r.Thread, r.Device, own, cmp.Or(rank.Size, parsed.MaxRanks), link.Comm, link.Bus}
	}
	s.connect(p, rank, r, link)
}

func (s *summarizer) connect(p *openProcess, rank *openRank, r *scan.Record, link *scan.Link) {
	channels := channelsOf(link)
	if !link.Receive && !link.Peer && link.To >= 0 {
		rank.addRingHop(link.To, channels)
	}
	at := rank.findConnection(link)
	if at < 0 {
		added := s.connection(p.printer, r.Number, r.Evidence, edgeOf(link), link.Route, uint64(link.Channel))
		at, rank.Connections = len(rank.Connections), appendTo(rank.Connections, added, &s.usual.connections)
		rank.indexConnections()
	}
	rank.Connections[at].addChannels(&channels)
}

// rankOfLink finds the rank that made a connection. From 2.22 that happens at the first
// use of an algorithm, on a thread of its own and long after Init COMPLETE.
func (p *openProcess) rankOfLink(t *openThread, r *scan.Record, link *scan.Link, own int32) *openRank {
	if rank := p.rankAt(link.Comm); rank != nil && rank.fits(-1, own) {
		return rank
	}
	possible := func(rank *openRank) bool { return rank.mayHave(r, link) }
	// The thread that initialised a communicator says nothing about the connections that it makes later.
	if t.rank != nil && possible(t.rank) && (t.rank.settingUp() || len(p.ranks) == 1) {
		return t.rank
	}
	if rank := p.pending(t, r.Device, own); rank != nil && rank.Address != 0 && possible(rank) {
		return rank
	}
	// NCCL makes each connection of a ring or tree once, and prefers any other transport to the network.
	likely := func(rank *openRank) bool {
		return possible(rank) && (rank.Nodes != 1 || link.Route.Transport != parse.NET) &&
			(link.Peer || !rank.hasLink(link))
	}
	for _, rank := range []*openRank{t.rank, p.active} {
		if rank != nil && likely(rank) {
			return rank
		}
	}
	if rank := cmp.Or(p.latest(likely), p.latest(possible)); rank != nil {
		return rank
	}
	return p.newRank(r)
}

func (r *openRank) mayHave(record *scan.Record, link *scan.Link) bool {
	return r.fits(record.Device, printerOf(link)) && !r.Ended.Seen() &&
		(r.Size == 0 || max(link.From, link.To) < r.Size) && (r.Address == 0 || link.Comm == 0)
}

func (r *openRank) hasLink(link *scan.Link) bool {
	at := r.findConnection(link)
	return at >= 0 && r.Connections[at].Channels().Has(int(link.Channel))
}

func edgeOf(link *scan.Link) edge {
	return edge{link.From, link.To, directionOf(link), link.Route.Text}
}

// maxScannedConnections is how many are searched without an index.
const maxScannedConnections = 48

func (r *openRank) findConnection(link *scan.Link) int {
	if len(r.Connections) > maxScannedConnections {
		return int(r.index.edges[edgeOf(link)]) - 1
	}
	for i := len(r.Connections) - 1; i >= 0; i-- {
		if c := &r.Connections[i]; c.From == link.From && c.To == link.To && c.Direction == directionOf(link) && sameRoute(c.Route, link.Route) {
			return i
		}
	}
	return -1
}

func (r *openRank) indexConnections() {
	if len(r.Connections) > maxScannedConnections {
		edges := r.indexes().edges
		for i := len(edges); i < len(r.Connections); i++ {
			edges[r.Connections[i].edge()] = int32(i + 1)
		}
	}
}

// addRingHop takes a rank's first send on each channel for its ring's, since NCCL connects rings before
// trees. Where a job uses a tree first that is wrong, and the ring is then found not to close.
func (r *openRank) addRingHop(next int32, channels ChannelSet) {
	for i := range r.Ring {
		channels.removeAll(&r.Ring[i].Channels)
	}
	if channels == (ChannelSet{}) {
		return
	}
	if r.Ring == nil {
		r.Ring = make([]RingHop, 0, 2) // one peer within the node, and one outside
	}
	at := slices.IndexFunc(r.Ring, func(hop RingHop) bool { return hop.Next == next })
	if at < 0 {
		at, r.Ring = len(r.Ring), append(r.Ring, RingHop{Next: next})
	}
	r.Ring[at].Channels.addAll(&channels)
}

// addRing keeps the first listing of each channel.
func (r *RootLines) addRing(channel int32, ranks []int32) {
	at := -1
	for i, listing := range r.Rings {
		if listing.Channels.Has(int(channel)) {
			return
		}
		if at < 0 && slices.Equal(listing.Ranks, ranks) {
			at = i
		}
	}
	if at < 0 {
		at, r.Rings = len(r.Rings), append(r.Rings, RingListing{Ranks: slices.Clone(ranks)})
	}
	r.Rings[at].Channels.add(channel)
}
