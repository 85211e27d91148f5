package channels

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// connections gives the logged connections of each node, gathered by the way they take.
func (t *tracer) connections() []Route {
	channels := slices.Collect(t.connected().All())
	if chosen := t.selection.Channel; chosen != nil {
		channels = slices.DeleteFunc(channels, func(channel int) bool { return channel != *chosen })
	}
	if len(channels) == 0 {
		return nil
	}
	var visits []visit
	for index := range t.nodes {
		if v, ok := t.nodeConnections(index); ok {
			visits = append(visits, v)
		}
	}
	if len(visits) == 0 {
		return nil
	}
	route := t.fold(Connections, visits)
	route.Channels = channels
	return []Route{route}
}

// laneKey is what the connections of one lane have in common.
type laneKey struct {
	hop, leg Hop
	inward   bool
	local    bool
}

// traffic is who takes a way.
type traffic struct {
	gpus, peerGPUs, nics map[string]bool
	peers                map[int]bool // ranks
}

func (t *tracer) nodeConnections(index int) (visit, bool) {
	p := nodeTracer{tracer: t, at: t.nodes[index]}
	ways := map[laneKey]*traffic{}
	for _, number := range p.at.ranks {
		rank := t.seen[number]
		if rank == nil {
			continue
		}
		for _, c := range rank.Connections {
			if chosen := t.selection.Channel; c.Route == nil || chosen != nil && !c.Channels().Has(*chosen) {
				continue
			}
			w, peer := laneKey{hop: loggedHop(c.Route), inward: int(c.From) != number}, int(c.To)
			if w.inward {
				peer = int(c.From)
			}
			end := loggedPort(rank, c.Route)
			if c.Route.Network != "" {
				w.leg = end.leg
			} else {
				w.local = t.node(peer) == index
			}
			if ways[w] == nil {
				ways[w] = &traffic{map[string]bool{}, map[string]bool{}, map[string]bool{}, map[int]bool{}}
			}
			ways[w].gpus[t.gpuName(number)], ways[w].nics[cmp.Or(end.nic, "NIC ?")], ways[w].peers[peer] = true, true, true
			if w.local {
				ways[w].peerGPUs[t.gpuName(peer)] = true
			}
		}
	}
	v, draft := visit{node: index}, t.draft(index)
	v.ranks = slices.DeleteFunc(slices.Clone(p.at.ranks), func(rank int) bool { return t.seen[rank] == nil })
	order := func(w laneKey) string {
		return string(w.leg.appendKey(w.hop.appendKey(fmt.Append(nil, !w.local, w.inward))))
	}
	for _, w := range slices.SortedFunc(maps.Keys(ways),
		func(a, b laneKey) int { return cmp.Compare(order(a), order(b)) }) {
		draft.lanes = append(draft.lanes, p.trafficLane(w, ways[w]))
		if !w.local {
			v.peers = append(v.peers, t.peerNames(slices.Sorted(maps.Keys(ways[w].peers))))
		}
	}
	v.passage = t.passages.intern(draft)
	return v, len(ways) > 0
}

func (p nodeTracer) trafficLane(w laneKey, who *traffic) Lane {
	gpus, peers := Stop{Kind: GPU, Name: numberList(who.gpus)}, Stop{Kind: Peer, Name: "other ranks"}
	if w.local {
		peers = Stop{Kind: GPU, Name: numberList(who.peerGPUs)}
	}
	lane, hops := Lane{gpus, peers}, []Hop{w.hop}
	if w.leg.GDR != "" {
		lane, hops = Lane{gpus, {Kind: NIC, Name: portList(slices.Sorted(maps.Keys(who.nics)))}, peers}, []Hop{w.leg, w.hop}
	}
	if w.inward {
		slices.Reverse(lane)
		slices.Reverse(hops)
	}
	for i, hop := range hops {
		lane[i+1].Via = p.hop(hop)
	}
	return lane
}
