package channels

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// tracer follows rings, trees and connections from node to node.
type tracer struct {
	*wiring
	marker    *marker
	selection Selection
	passages  passages
	// contradicted is true where the log shows other routes than the plan, which then gives no ring or tree.
	contradicted bool
}

func newTracer(w *wiring, m *marker, selection Selection) *tracer {
	return &tracer{
		wiring: w, marker: m, selection: selection, passages: passages{
			known: map[string]*passage{}, shapes: map[string]int{},
		},
	}
}

func (t *tracer) routes() []Route {
	channels := t.channels()
	if chosen := t.selection.Channel; chosen != nil {
		channels = slices.DeleteFunc(channels, func(channel int) bool { return channel != *chosen })
	}
	t.contradicted = t.planContradicted()
	rings, trees := t.foldChannels(Ring, channels, t.traceRing), t.foldChannels(Tree, channels, t.traceTree)
	if t.selection.Channel != nil && len(rings) == 1 {
		rings[0].Order, _ = t.ring(channels[0])
	}
	if len(rings) == 0 || rings[0].Planned {
		// The connections are then all that the log says of the rings.
		return slices.Concat(t.connections(), rings, trees)
	}
	if t.hasOtherConnections() {
		return slices.Concat(rings, trees, t.connections())
	}
	return slices.Concat(rings, trees)
}

// hasOtherConnections reports whether the log shows connections that serve no ring or tree.
func (t *tracer) hasOtherConnections() bool {
	for _, rank := range t.seen {
		for _, c := range rank.Connections {
			if c.Route != nil && (c.Route.Shared || c.Route.Transport == parse.CollNet) {
				return true
			}
		}
	}
	return false
}

// planContradicted reports whether some rank's logged connections or trees are not those of the plan.
func (t *tracer) planContradicted() bool {
	if t.plan == nil {
		return false
	}
	for number, rank := range t.seen {
		var sending summary.ChannelSet
		for _, c := range rank.Connections {
			if int(c.From) == number {
				sending = union(sending, c.Channels())
			}
		}
		for channel := range t.plan.Counts.Coll {
			if _, next := t.plan.RingNeighbours(channel, number); sending.Has(channel) && t.route(number, number, next, channel) == nil {
				return true
			}
			if logged, ok := loggedBranch(rank, channel); ok {
				parent, children := t.plan.Tree(channel, number)
				if logged.parent != parent || !slices.Equal(slices.Sorted(slices.Values(logged.children)),
					slices.Sorted(slices.Values(children))) {
					return true
				}
			}
		}
	}
	return false
}

// foldChannels gives one Route for all the channels that take the same way.
func (t *tracer) foldChannels(kind Kind, channels []int, trace func(channel int) (visits []visit, planned bool)) []Route {
	var routes []Route
	equal, like := map[string]int{}, map[string]int{}
	for _, channel := range channels {
		visits, planned := trace(channel)
		if len(visits) == 0 {
			continue
		}
		exact, shape := signatures(visits)
		exact, shape = fmt.Sprint(planned, exact), fmt.Sprint(planned, shape)
		if i, ok := equal[exact]; ok {
			routes[i].Channels = append(routes[i].Channels, channel)
			continue
		}
		route := t.fold(kind, visits)
		route.Channels, route.Planned = []int{channel}, planned
		if earlier, ok := like[shape]; ok {
			route.LikeChannel = &earlier
		} else {
			like[shape] = channel
		}
		equal[exact], routes = len(routes), append(routes, route)
	}
	return routes
}

// draft starts the passage of a visit to a node.
func (t *tracer) draft(index int) passage {
	if index == nowhere {
		return passage{}
	}
	name := t.nodes[index].name
	return passage{mark: t.marker.host(name), chosen: name == t.selection.Host}
}

// nodeTracer makes the stops of one node, with their marks.
type nodeTracer struct {
	*tracer
	algorithm parse.Algorithm
	at        node
}

func (p nodeTracer) hop(hop Hop) Hop { return p.marker.hop(p.algorithm, p.at.name, hop) }

func (p nodeTracer) gpu(via Hop, rank int) Stop {
	return Stop{Via: p.hop(via), Kind: GPU, Name: p.gpuName(rank), Mark: p.marker.gpu(p.at, rank)}
}

func (p nodeTracer) nic(via Hop, name string) Stop {
	return Stop{Via: p.hop(via), Kind: NIC, Name: cmp.Or(name, "NIC ?"), Mark: p.marker.nic(p.at.name, name)}
}

// step extends a lane to another GPU of the node, through the NICs if that is the way.
func (p nodeTracer) step(lane Lane, e edge, rank int) Lane {
	if e.Transport != parse.NET {
		return append(lane, p.gpu(e.Hop, rank))
	}
	return append(lane, p.nic(e.send.leg, e.send.nic), p.nic(e.Hop, e.receive.nic), p.gpu(e.receive.leg, rank))
}

// ring returns a channel's ranks in order: as logged, or as planned where the log does not speak against that.
func (t *tracer) ring(channel int) (order []int, planned bool) {
	if channel < len(t.rings) && len(t.rings[channel]) > 0 {
		return t.rings[channel], false
	}
	if !t.planned(channel) {
		return nil, false
	}
	return t.plan.Ring(channel), true
}

func (t *tracer) planned(channel int) bool {
	return t.plan != nil && !t.contradicted && channel < t.plan.Counts.Coll
}

func (t *tracer) traceRing(channel int) ([]visit, bool) {
	order, planned := t.ring(channel)
	n := len(order)
	if n < 2 {
		return nil, false
	}
	edges := make([]edge, n) // edges[i] leaves order[i]
	for i, rank := range order {
		edges[i] = t.edge(parse.Ring, channel, rank, order[(i+1)%n])
	}
	leaves := func(i int) bool {
		here, next := t.node(order[i%n]), t.node(order[(i+1)%n])
		// Lines that have lost their host all seem to be of one.
		return here != next || here != nowhere && !t.nodes[here].named && edges[i%n].Transport == parse.NET
	}
	start := n
	for start > 0 && !leaves(start-1) {
		start--
	}
	closed := start == 0
	var visits []visit
	var lane Lane
	for from, end := start, start+n; from < end; {
		to := from
		for to < end-1 && !leaves(to) {
			to++
		}
		v := visit{node: t.node(order[from%n])}
		for i := from; i <= to; i++ {
			v.ranks = append(v.ranks, order[i%n])
		}
		lane = t.ringLane(lane[:0], v, func(i int) edge { return edges[(from+i+n)%n] }, closed)
		draft := t.draft(v.node)
		draft.lanes = []Lane{lane}
		if next := edges[to%n].Hop; !closed {
			if v.node != nowhere {
				next = t.marker.hop(parse.Ring, t.nodes[v.node].name, next)
			}
			draft.next = &next
		}
		v.passage = t.passages.intern(draft)
		visits, from = append(visits, v), to+1
	}
	return visits, planned
}

// ringLane draws a ring's way through one node. leaving(i) is the edge that leaves its i-th rank, from -1 on.
func (t *tracer) ringLane(lane Lane, v visit, leaving func(i int) edge, closed bool) Lane {
	if v.node == nowhere {
		return append(lane, Stop{Kind: Peer, Name: "GPUs and NICs unknown"})
	}
	p := nodeTracer{t, parse.Ring, t.nodes[v.node]}
	in, out := leaving(-1), leaving(len(v.ranks)-1)
	if in.Transport == parse.NET && !closed {
		lane = append(lane, p.nic(Hop{}, in.receive.nic), p.gpu(in.receive.leg, v.ranks[0]))
	} else {
		lane = append(lane, p.gpu(Hop{}, v.ranks[0]))
	}
	for i, rank := range v.ranks[1:] {
		lane = p.step(lane, leaving(i), rank)
	}
	switch {
	case closed:
		return p.step(lane, out, v.ranks[0])
	case out.Transport == parse.NET:
		return append(lane, p.nic(out.send.leg, out.send.nic))
	}
	return lane
}

// peerNames names the hosts of some ranks, or the ranks themselves where a host is unknown.
func (t *tracer) peerNames(ranks []int) string {
	var hosts []string
	for _, rank := range ranks {
		index := t.node(rank)
		if index == nowhere || !t.nodes[index].named {
			return rankList(ranks)
		}
		hosts = append(hosts, t.nodes[index].name)
	}
	return words.Hosts(hosts)
}

func (t *tracer) notes(m *Map) []string {
	var notes []string
	if c := m.Communicator; c != nil && c.Ranks != nil && c.RanksSeen < *c.Ranks {
		notes = append(notes, fmt.Sprintf("The log shows %d of this communicator's %d ranks.", c.RanksSeen, *c.Ranks))
	}
	switch hasRing := slices.ContainsFunc(m.Routes, func(r Route) bool { return r.Kind == Ring }); {
	case !hasRing && t.contradicted:
		notes = append(notes,
			"No ring is logged in full, and the planned ones are not drawn because the log shows other routes.")
	case !hasRing && t.unplanned != "":
		notes = append(notes, "No ring is logged in full, and none can be planned: "+t.unplanned+".")
	case len(m.Machines) == 0 && t.unplanned != "":
		notes = append(notes, "The machine is not drawn: "+t.unplanned+".")
	case t.comm == nil && len(t.nodes) == 1:
		notes = append(notes, "This is one node alone; --assume nodes=2 shows the routes through its NICs.")
	}
	if m.restsOnHardware() && t.cluster != nil {
		notes = append(notes, t.cluster.Assumptions...)
		if t.plan != nil {
			notes = append(notes, t.plan.Caveats...)
		}
	}
	return notes
}
