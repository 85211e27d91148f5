package predict

import (
	"slices"

	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

// Hop returns the way from any rank to any other on a channel of an algorithm.
// For NVLS, NVLSTree and CollNetDirect the channel is the number of the head. An
// empty algorithm means a send and a receive, and the channel is which part of the message it carries.
func (p *Plan) Hop(algorithm parse.Algorithm, channel, from, to int) Hop {
	hop := Hop{Transport: parse.NET, SendNIC: -1, ReceiveNIC: -1, Relay: -1}
	sender, receiver := p.endAt(from), p.endAt(to)
	if n := sender.node; sender.index == receiver.index {
		if path := n.paths.GPUToGPU[slices.Index(n.offsets, sender.offset)][slices.Index(n.offsets, receiver.offset)]; !path.OverNetwork {
			if hop.Transport = parse.SHM; path.P2P {
				hop.Transport = parse.P2P
			}
			if sender.Node == receiver.Node {
				hop.Relay = sender.paths.GPUToGPU[sender.GPU][receiver.GPU].Relay
			}
			return hop
		}
	}
	if algorithm == "" {
		hop.SendNIC, hop.ReceiveNIC = p.railNIC(sender, receiver, channel), receiver.localNIC(channel)
	} else {
		hop.SendNIC, hop.ReceiveNIC = p.graphNIC(algorithm, channel, sender, true), p.graphNIC(algorithm, channel, receiver, false)
	}
	if hop.SendNIC >= 0 && hop.ReceiveNIC >= 0 {
		out := sender.paths.GPUToNIC[sender.GPU][hop.SendNIC]
		hop.SendGDR, hop.Relay, hop.ReceiveGDR = out.GDR, out.Relay, receiver.paths.NICToGPU[hop.ReceiveNIC][receiver.GPU].GDR
	}
	return hop
}

// end is one end of a hop.
type end struct {
	Place
	paths         *topo.Paths // of its host
	node          *node
	rank          int
	index, offset int
}

func (p *Plan) endAt(rank int) end {
	place := p.Locate(rank)
	n, index, base := p.nodeOf(rank)
	return end{Place: place, paths: p.Groups[place.Group].Paths, node: n, rank: rank, index: index, offset: rank - base}
}

func nicInTurn(paths *topo.Paths, gpu, turn int) int {
	if nics := paths.LocalNICs(gpu); len(nics) > 0 {
		return nics[turn%len(nics)]
	}
	return -1
}

func (e end) localNIC(turn int) int { return nicInTurn(e.paths, e.GPU, turn) }

func (e end) reaches(nic int, farthest parse.PathType) bool {
	return nic >= 0 && nic < len(e.paths.NICToGPU) && e.paths.GPUToNIC[e.GPU][nic].Type <= farthest
}

// railNIC returns the NIC for a send. Under PXN it is that of the local GPU with the
// receiver's number, so that the data crosses NVLink here and then stays on one rail.
func (p *Plan) railNIC(sender, receiver end, part int) int {
	device := receiver.paths.Machine.GPUs[receiver.GPU].Device
	twin := slices.IndexFunc(sender.paths.Machine.GPUs, func(gpu topo.GPU) bool { return gpu.Device == device })
	if twin >= 0 {
		nic := nicInTurn(sender.paths, twin, part)
		usesPXN := p.version.AtLeast(2, 12) && p.setting("NCCL_PXN_DISABLE", 0) != 1 && p.setting("NCCL_P2P_PXN_LEVEL", 2) != 0
		if usesPXN && sender.reaches(nic, parse.PathPXN) || p.setting("NCCL_CROSS_NIC", 2) == 0 && sender.reaches(nic, parse.PathSYS) {
			return nic
		}
	}
	return sender.localNIC(part)
}

// graphNIC returns the NIC that the algorithm's graph gives one end of a hop.
func (p *Plan) graphNIC(algorithm parse.Algorithm, channel int, e end, sending bool) int {
	id, nic := p.graphOf(algorithm), -1
	switch {
	case p.agreed[id] == nil || !e.node.networked:
	case id == ringGraph:
		nic = p.ringNIC(channel, e, sending)
	case id == treeGraph || algorithm == parse.CollNetChain:
		order, _ := p.order(id, channel, e.index)
		if at := slices.Index(order.GPUs, e.offset); at == 0 {
			nic = order.NICIn
		} else if at == 1 && e.node.graphs[id].Pattern != plainTree {
			nic = order.NICOut
		}
	default:
		orders := e.node.graphs[id].Orders
		if i := slices.IndexFunc(orders, func(o parse.ChannelOrder) bool { return o.GPUs[0] == e.offset }); i >= 0 {
			nic = orders[i].NICIn
		}
	}
	if e.reaches(nic, parse.PathSYS) {
		return nic
	}
	return e.localNIC(channel)
}

// ringNIC returns the NIC at one end of a ring's way through a node, or -1 if the graph has no such end.
func (p *Plan) ringNIC(channel int, e end, sending bool) int {
	order, base := p.order(ringGraph, channel, e.index)
	entry := order.GPUs[0]
	if p.statedRing(channel) != nil {
		entry = p.ringEntry(channel, e) - base
	}
	// A logged ring may differ from the searched one. Then another channel may still match it.
	matches := func(o parse.ChannelOrder) bool {
		return o.GPUs[0] == entry && (!sending || o.GPUs[len(o.GPUs)-1] == e.offset)
	}
	if orders := e.node.graphs[ringGraph].Orders; !matches(order) {
		i := slices.IndexFunc(orders, matches)
		if i < 0 {
			return p.entryNIC(e, base+entry, channel)
		}
		order = orders[i]
	}
	if sending {
		return order.NICOut
	}
	if entry == e.offset {
		return order.NICIn
	}
	return -1
}

// ringEntry returns the rank at which the ring entered the node of the given end.
func (p *Plan) ringEntry(channel int, e end) int {
	entry := e.rank
	for range len(e.node.offsets) - 1 {
		previous, _ := p.RingNeighbours(channel, entry)
		if _, index, _ := p.nodeOf(previous); index != e.index {
			break
		}
		entry = previous
	}
	return entry
}

// entryNIC returns the NIC of the ring's first GPU if this end is near it too, since a ring keeps to one rail where it can.
func (p *Plan) entryNIC(e end, entry, channel int) int {
	first := p.endAt(entry)
	if nic := first.localNIC(channel); first.Node == e.Node && e.reaches(nic, parse.PathPXN) {
		return nic
	}
	return -1
}
