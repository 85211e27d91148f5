package predict

import (
	"slices"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/routing"
	"github.com/ncclscope/ncclscope/parse"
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
	switch algorithm {
	case "":
		hop.SendNIC = p.railNIC(sender, receiver, channel)
	case parse.Ring:
		hop.SendNIC, hop.ReceiveNIC = p.ringNICs(channel, sender, receiver)
	default:
		hop.SendNIC, hop.ReceiveNIC = p.graphNIC(algorithm, channel, sender), p.graphNIC(algorithm, channel, receiver)
	}
	hop.SendNIC, hop.ReceiveNIC = sender.orLocalNIC(hop.SendNIC, channel), receiver.orLocalNIC(hop.ReceiveNIC, channel)
	if hop.SendNIC >= 0 && hop.ReceiveNIC >= 0 {
		out := sender.paths.GPUToNIC[sender.GPU][hop.SendNIC]
		hop.SendGDR, hop.Relay, hop.ReceiveGDR = out.GDR, out.Relay, receiver.paths.NICToGPU[hop.ReceiveNIC][receiver.GPU].GDR
	}
	return hop
}

// end is one end of a hop.
type end struct {
	Place
	paths         *routing.Paths // of its host
	node          *node
	rank          int
	index, offset int
}

func (p *Plan) endAt(rank int) end {
	place := p.Locate(rank)
	n, index, base := p.nodeOf(rank)
	return end{Place: place, paths: p.Groups[place.Group].Paths, node: n, rank: rank, index: index, offset: rank - base}
}

func nicInTurn(paths *routing.Paths, gpu, turn int) int {
	if nics := paths.LocalNICs(gpu); len(nics) > 0 {
		return nics[turn%len(nics)]
	}
	return -1
}

// orLocalNIC returns the NIC if this end has a route to it, and else one of its own.
func (e end) orLocalNIC(nic, turn int) int {
	if e.reaches(nic, parse.PathSYS) {
		return nic
	}
	return nicInTurn(e.paths, e.GPU, turn)
}

func (e end) reaches(nic int, farthest parse.PathType) bool {
	return nic >= 0 && nic < len(e.paths.NICToGPU) && e.paths.GPUToNIC[e.GPU][nic].Type <= farthest
}

// railNIC returns the NIC for a send. Under PXN it is that of the local GPU with the
// receiver's number, so that the data crosses NVLink here and then stays on one rail.
// It is -1 where the sender uses its own.
func (p *Plan) railNIC(sender, receiver end, part int) int {
	device := receiver.paths.Machine.GPUs[receiver.GPU].Device
	twin := slices.IndexFunc(sender.paths.Machine.GPUs, func(gpu hardware.GPU) bool { return gpu.Device == device })
	if twin >= 0 {
		nic := nicInTurn(sender.paths, twin, part)
		usesPXN := p.version.AtLeast(2, 12) && p.setting("NCCL_PXN_DISABLE", 0) != 1 &&
			p.setting("NCCL_P2P_PXN_LEVEL", 2) != 0
		if usesPXN && sender.reaches(nic, parse.PathPXN) ||
			p.setting("NCCL_CROSS_NIC", 2) == 0 && sender.reaches(nic, parse.PathSYS) {
			return nic
		}
	}
	return -1
}

// graphNIC returns the NIC that the algorithm's graph gives one end of a hop, or -1.
func (p *Plan) graphNIC(algorithm parse.Algorithm, channel int, e end) int {
	id, nic := p.graphOf(algorithm), -1
	switch {
	case p.jobGraphs[id] == nil || !e.node.networked:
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
	return nic
}

// ringNICs returns the NICs of a ring's hop between nodes.
func (p *Plan) ringNICs(channel int, sender, receiver end) (send, receive int) {
	out, _ := p.order(ringGraph, channel, sender.index)
	in, _ := p.order(ringGraph, channel, receiver.index)
	searched := out.GPUs[len(out.GPUs)-1] == sender.offset && in.GPUs[0] == receiver.offset
	if p.statedRing(channel) == nil || searched && sender.node.graphs[ringGraph].Line.Seen() {
		return out.NICOut, in.NICIn
	}
	// A logged ring names no NIC, and need not be the searched one. It enters by
	// a NIC of its first GPU, and NCCL keeps each hop on one rail where it can.
	receive = receiver.entryNIC(p.earlierCrossings(channel, receiver, false))
	if sender.paths == receiver.paths && sender.reaches(receive, max(parse.PathPXN, p.jobGraphs[ringGraph].InterType)) {
		return receive, receive
	}
	return sender.entryNIC(p.earlierCrossings(channel, sender, true)), receive
}

// earlierCrossings counts the rings before a channel's that also leave or enter the node at this end.
func (p *Plan) earlierCrossings(channel int, e end, leaving bool) int {
	count := 0
	for earlier := range channel {
		neighbour, next := p.RingNeighbours(earlier, e.rank)
		if leaving {
			neighbour = next
		}
		if _, index, _ := p.nodeOf(neighbour); index != e.index {
			count++
		}
	}
	return count
}

// entryNIC takes turns over the NICs by which the searched rings enter at this GPU, or else over its own.
func (e end) entryNIC(turn int) int {
	var nics []int
	for _, order := range e.node.graphs[ringGraph].Orders {
		if order.GPUs[0] == e.offset {
			nics = appendNew(nics, order.NICIn)
		}
	}
	if own := e.paths.LocalNICs(e.GPU); len(nics) < len(own) {
		nics = own
	}
	if len(nics) == 0 {
		return -1
	}
	return nics[turn%len(nics)]
}
