package topo

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/ncclscope/ncclscope/parse"
)

// Most lines name no communicator. They are given to a rank by their thread and
// device, and by whatever rank number they print.

// maxRanksSearched bounds the look back in a process that makes communicators without end.
const maxRanksSearched = 1024

// rankFold is a rank while its lines are read.
type rankFold struct {
	*rankLog
	edges  map[edge]int32 // indexes Connections, once there are many
	used   bool           // it has been called or split, so it is set up whether or not a line says so
	graphs *graphFold
	calls  *callFold
}

type edge struct {
	from, to  int32
	direction Direction
	route     string
}

func (p *processFold) newRank(r *parse.Record) *rankFold {
	rank := &rankFold{rankLog: &rankLog{Rank: Rank{Number: -1, Device: int(r.Device)}, FirstLine: r.Number}}
	p.ranks = append(p.ranks, rank)
	return rank
}

// latest returns the most recent rank that the test accepts, or nil.
func (p *processFold) latest(accepts func(*rankFold) bool) *rankFold {
	for i := len(p.ranks) - 1; i >= max(0, len(p.ranks)-maxRanksSearched); i-- {
		if accepts(p.ranks[i]) {
			return p.ranks[i]
		}
	}
	return nil
}

func (p *processFold) rankAt(address uint64) *rankFold {
	if address == 0 {
		return nil
	}
	if p.active != nil && p.active.Address == address {
		return p.active
	}
	return p.latest(func(rank *rankFold) bool { return rank.Address == address })
}

// fits reports whether a line of this device and rank number, each -1 if unknown, could be the rank's.
func (r *rankFold) fits(device, number int32) bool {
	return (device < 0 || r.Device < 0 || r.Device == int(device)) && (number < 0 || r.Number < 0 || r.Number == int(number))
}

func (r *rankFold) settingUp() bool { return !r.Completed.Seen() && !r.Ended.Seen() && !r.used }

// pending returns the rank that a thread is setting up, or nil.
func (p *processFold) pending(t *threadFold, device, number int32) *rankFold {
	if t.rank != nil && t.rank.settingUp() && t.rank.fits(device, number) {
		return t.rank
	}
	if rank := p.latest(func(rank *rankFold) bool { return rank.fits(device, number) }); rank != nil && rank.settingUp() {
		return rank
	}
	return nil
}

// initialising returns the rank of a line that only initialisation prints. Before 2.18.3 no line marks its start.
func (p *processFold) initialising(t *threadFold, r *parse.Record, number int32) *rankFold {
	if t.rank = p.pending(t, r.Device, number); t.rank == nil {
		t.rank = p.newRank(r)
	}
	if number >= 0 {
		t.rank.Number = int(number)
	}
	return t.rank
}

func (r *rankLog) comm() *commLog {
	if r.Comm == nil {
		r.Comm = &commLog{}
	}
	return r.Comm
}

// speaksForComm reports whether to keep what a rank says of its whole communicator. In a large job one rank in many is enough.
func (f *folder) speaksForComm(p *processFold, rank *rankFold) bool {
	const spacing = 64
	return !f.large || rank.Number%spacing == 0 || p == f.processes[0]
}

func (f *folder) addEvent(p *processFold, t *threadFold, r *parse.Record, event *parse.CommEvent) {
	rank := p.rankOfEvent(t, r, event)
	rank.Number, rank.Size = int(event.Rank), event.Size
	rank.Address, rank.BusID = max(rank.Address, event.Comm), cmp.Or(event.BusID, rank.BusID)
	if event.Device >= 0 {
		rank.Device = int(event.Device)
	}
	if parent := p.rankAt(event.Parent); parent != nil {
		parent.used = true
	}
	if rank.ID == "" {
		if event.ID == 0 || event.ID != f.lastID {
			f.lastID, f.lastName = event.ID, p.commID(event)
		}
		rank.ID = f.lastName
	}
	var line parse.Line
	if f.speaksForComm(p, rank) {
		line = r.Line(f.path)
		if comm := rank.comm(); !comm.SizeLine.Seen() {
			comm.SizeLine = line
		}
	} else if event.Stage != parse.Placed {
		line = f.excerpt(r, "- ")
	}
	switch event.Stage {
	case parse.InitStarted:
		rank.Started, t.rank, p.active = line, rank, rank
	case parse.InitCompleted:
		rank.Completed, t.rank, p.active = cmp.Or(rank.Completed, line), rank, rank
	case parse.Ended:
		rank.Ended = line
	case parse.Placed:
		if t.rank, rank.Nodes = rank, max(rank.Nodes, event.Nodes); event.Nodes > 0 && line.Seen() {
			rank.comm().NodesLine = line
		}
	}
}

func (p *processFold) rankOfEvent(t *threadFold, r *parse.Record, event *parse.CommEvent) *rankFold {
	known := p.rankAt(event.Comm)
	if known != nil && (!known.fits(-1, event.Rank) || known.Size != event.Size) {
		known = nil
	}
	if known != nil && (known.settingUp() && event.Stage != parse.InitStarted || event.Stage >= parse.Ending) {
		return known
	}
	if event.Stage != parse.InitStarted {
		if rank := p.pending(t, knownOr(event.Device, r.Device), event.Rank); rank != nil && (rank.Address == 0 || event.Comm == 0) {
			return rank
		}
	}
	// Either the line is quoted twice, or a new communicator has the address of one that is gone.
	if known != nil && !known.Ended.Seen() && known.ID == p.commID(event) {
		return known
	}
	return p.newRank(r)
}

func knownOr(value, fallback int32) int32 {
	if value < 0 {
		return fallback
	}
	return value
}

// commID names a communicator as all its ranks would. A split prints no commId from 2.23, and is named after its parent.
func (p *processFold) commID(event *parse.CommEvent) string {
	if event.ID != 0 {
		return "0x" + strconv.FormatUint(event.ID, 16)
	}
	if event.Parent == 0 {
		return ""
	}
	name := "split"
	const maxNameBytes = 200
	if parent := p.rankAt(event.Parent); parent != nil && parent.ID != "" && len(parent.ID) < maxNameBytes {
		name = parent.ID
	}
	return fmt.Sprintf("%s/%d:%d", name, event.Split, event.Color)
}

func (f *folder) addCounts(p *processFold, rank *rankFold, r *parse.Record, counts *parse.ChannelCounts) {
	if f.speaksForComm(p, rank) {
		comm := rank.comm()
		comm.Counts = *counts
		comm.Counts.Line = f.line(r)
	}
}

func (f *folder) addTrees(p *processFold, rank *rankFold, trees *parse.Trees) {
	if !f.speaksForComm(p, rank) {
		return
	}
	var room [8]TreeLinks
	links := room[:0]
	for _, place := range trees.Places {
		at := slices.IndexFunc(links, func(l TreeLinks) bool { return l.Parent == place.Parent && l.Children == place.Children })
		if at < 0 {
			at, links = len(links), append(links, TreeLinks{Parent: place.Parent, Children: place.Children})
		}
		links[at].Channels.add(place.Channel)
	}
	rank.Trees = slices.Clone(links)
}

func (r *rankFold) addRingOrder(order *parse.RingOrder) {
	comm := r.comm()
	if !slices.ContainsFunc(comm.Rings, func(o parse.RingOrder) bool { return o.Channel == order.Channel }) {
		comm.Rings = append(comm.Rings, parse.RingOrder{Channel: order.Channel, Ranks: slices.Clone(order.Ranks)})
	}
}

func (f *folder) addLink(p *processFold, t *threadFold, r *parse.Record, link *parse.Link) {
	if link.Route == nil {
		p.initialising(t, r, link.From).addRingHop(link)
		return
	}
	own, direction := link.From, Send
	if link.Receive {
		own, direction = link.To, Receive
	}
	rank := p.rankOfLink(t, r, link, own)
	if t.rank, rank.Number = rank, int(own); link.Comm != 0 {
		p.RCCL = true
	}
	// From 2.18.3 the bracket holds a device index, which is smaller than any bus id.
	const maxDeviceIndex = 0xff
	if rank.BusID == 0 && link.Bus > maxDeviceIndex {
		rank.BusID = link.Bus
	}
	if direction == Send && !link.Peer && link.To >= 0 {
		rank.addRingHop(link)
	}
	at := rank.findConnection(link)
	if at < 0 {
		rank.Connections = f.withRoom(rank.Connections)
		at = rank.addConnection(Connection{From: link.From, To: link.To, Direction: direction, Via: f.via(p, rank, r, link.Route)})
	}
	rank.Connections[at].Channels.add(link.Channel)
}

// via keeps the whole line for a rank's first connections, and in a large job for a host's first of each sort.
func (f *folder) via(p *processFold, rank *rankFold, r *parse.Record, route *parse.Route) *Via {
	const maxQuoted = 32
	whole := len(rank.Connections) < maxQuoted
	if p.share != nil {
		if at := slices.IndexFunc(p.share.vias, func(v *Via) bool { return v.Route == route || v.Route.Text == route.Text }); at >= 0 {
			return p.share.vias[at]
		}
		quoted := &p.share.quoted[0]
		if route.GDR {
			quoted = &p.share.quoted[1]
		}
		whole = route.Transport == parse.NET && !*quoted
		*quoted = *quoted || whole
	}
	via := &Via{Route: route}
	switch {
	case whole:
		via.Line = r.Line(f.path)
	case len(route.Text) >= shortestExcerpt && bytes.HasSuffix(r.Evidence, []byte(route.Text)):
		via.Line = parse.Line{Path: f.path, Number: r.Number, Text: route.Text}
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
func (p *processFold) rankOfLink(t *threadFold, r *parse.Record, link *parse.Link, own int32) *rankFold {
	if rank := p.rankAt(link.Comm); rank != nil && rank.fits(-1, own) {
		return rank
	}
	possible := func(rank *rankFold) bool {
		return rank.fits(r.Device, own) && !rank.Ended.Seen() && (rank.Size == 0 || max(link.From, link.To) < rank.Size) &&
			(rank.Address == 0 || link.Comm == 0)
	}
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

func (r *rankFold) hasLink(link *parse.Link) bool {
	at := r.findConnection(link)
	return at >= 0 && r.Connections[at].Channels.Has(int(link.Channel))
}

func edgeOf(link *parse.Link) edge {
	if link.Receive {
		return edge{link.From, link.To, Receive, link.Route.Text}
	}
	return edge{link.From, link.To, Send, link.Route.Text}
}

func (c *Connection) edge() edge { return edge{c.From, c.To, c.Direction, c.Route.Text} }

func (r *rankFold) findConnection(link *parse.Link) int {
	if r.edges != nil {
		return int(r.edges[edgeOf(link)]) - 1
	}
	for i := len(r.Connections) - 1; i >= 0; i-- {
		if c := &r.Connections[i]; c.From == link.From && c.To == link.To && (c.Route == link.Route && link.Receive == (c.Direction == Receive) || c.edge() == edgeOf(link)) {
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
		grown = make([]Connection, 0, n+roomStep)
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

// addConnection returns the index of the new connection.
func (r *rankFold) addConnection(connection Connection) int {
	r.Connections = append(r.Connections, connection)
	const maxScanned = 48
	if len(r.Connections) > maxScanned {
		if r.edges == nil {
			r.edges = map[edge]int32{}
		}
		for i := len(r.edges); i < len(r.Connections); i++ {
			r.edges[r.Connections[i].edge()] = int32(i + 1)
		}
	}
	return len(r.Connections) - 1
}
