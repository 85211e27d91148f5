package channels

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/predict"
	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/parse"
)

// nowhere is the node of a rank that neither the log nor the plan places.
const nowhere = -1

// wiring answers where each rank lies and how it reaches another: from the log, and else from the plan.
type wiring struct {
	comm    *model.Communicator // nil without a log
	cluster *hardware.Cluster   // nil where too little is known
	plan    *predict.Plan       // nil too where it contradicts the log
	// unplanned says why there is no plan.
	unplanned string
	seen      map[int]*model.Rank
	rings     [][]int
	nodes     []node
	nodeOf    map[int]int
}

type node struct {
	name  string
	named bool // name is a host's
	ranks []int
}

func newWiring(job *model.Job, comm *model.Communicator) *wiring {
	w := &wiring{comm: comm, seen: map[int]*model.Rank{}}
	var err error
	if comm == nil {
		w.cluster, err = unloggedCluster(job)
	} else {
		for _, rank := range comm.Ranks {
			if rank.Number >= 0 && w.seen[rank.Number] == nil {
				w.seen[rank.Number] = rank
			}
		}
		w.rings = comm.Rings()
		w.cluster, err = job.ClusterOf(comm)
	}
	if err == nil {
		w.plan, err = predict.New(w.cluster)
	}
	switch {
	case err != nil:
		w.plan, w.unplanned = nil, err.Error()
	case !w.placeByPlan():
		w.plan, w.unplanned = nil, "the ranks do not lie on the hosts in order"
	}
	if w.plan == nil {
		w.placeByLog()
	}
	return w
}

func unloggedCluster(job *model.Job) (*hardware.Cluster, error) {
	for _, benchmark := range job.Benchmarks {
		if benchmark.Cluster != nil {
			return benchmark.Cluster, nil
		}
	}
	return job.WhatIf(0)
}

// placeByPlan reports whether the plan puts every rank that the log shows on the host that printed it.
func (w *wiring) placeByPlan() bool {
	w.nodes, w.nodeOf = nil, map[int]int{}
	for _, group := range w.cluster.Groups {
		for i := range group.Count {
			n := node{name: fmt.Sprintf("node %d", len(w.nodes))}
			if i < len(group.Hosts) && group.Hosts[i] != "" {
				n.name, n.named = group.Hosts[i], true
			}
			for gpu := range group.Machine.GPUs {
				rank := w.plan.Rank(len(w.nodes), gpu)
				n.ranks, w.nodeOf[rank] = append(n.ranks, rank), len(w.nodes)
			}
			w.nodes = append(w.nodes, n)
		}
	}
	if w.comm != nil && w.comm.Size.Known() && w.comm.Size.Value != len(w.nodeOf) {
		return false
	}
	hostOf := map[int]*model.Host{}
	for number, rank := range w.seen {
		index, ok := w.nodeOf[number]
		host := rank.Process.Host
		if !ok || cmp.Or(hostOf[index], host) != host {
			return false
		}
		if hostOf[index] = host; host.Name != "" {
			w.nodes[index].name, w.nodes[index].named = host.Name, true
		}
	}
	return true
}

func (w *wiring) placeByLog() {
	w.nodes, w.nodeOf = nil, map[int]int{}
	if w.comm == nil {
		return
	}
	index := map[*model.Host]int{}
	for _, rank := range w.comm.Ranks {
		host := rank.Process.Host
		if _, ok := index[host]; !ok {
			index[host] = len(w.nodes)
			w.nodes = append(w.nodes, node{name: cmp.Or(host.Name, "an unnamed host"), named: host.Name != ""})
		}
		if w.seen[rank.Number] == rank {
			w.nodeOf[rank.Number] = index[host]
			w.nodes[index[host]].ranks = append(w.nodes[index[host]].ranks, rank.Number)
		}
	}
}

func (w *wiring) node(rank int) int {
	if index, ok := w.nodeOf[rank]; ok {
		return index
	}
	return nowhere
}

// channels returns those that the log shows or counts, and else those of the plan.
func (w *wiring) channels() []int {
	var set summary.ChannelSet
	count := len(w.rings)
	for _, rank := range w.seen {
		for links := range rank.Trees.All {
			set = union(set, links.Channels)
		}
	}
	for channel := range set.All() {
		count = max(count, channel+1)
	}
	if w.plan != nil && (count == 0 || w.comm.Counts.Known()) {
		count = max(count, w.plan.Counts.Coll)
	}
	channels := make([]int, count)
	for i := range channels {
		channels[i] = i
	}
	return channels
}

func union(a, b summary.ChannelSet) summary.ChannelSet {
	for i := range a {
		a[i] |= b[i]
	}
	return a
}

// connected returns the channels that have a logged connection.
func (w *wiring) connected() summary.ChannelSet {
	var set summary.ChannelSet
	if w.comm != nil {
		for _, rank := range w.comm.Ranks {
			for _, connection := range rank.Connections {
				set = union(set, connection.Channels())
			}
		}
	}
	return set
}

// route finds what a rank logged of an edge. Sends and receives connect the
// same ranks on pooled buffers, so a ring's or a tree's own connection comes first.
func (w *wiring) route(rank, from, to, channel int) *parsed.Route {
	var found *parsed.Route
	if printer := w.seen[rank]; printer != nil {
		for i := range printer.Connections {
			c := &printer.Connections[i]
			if int(c.From) == from && int(c.To) == to && c.Channels().Has(channel) && c.Route != nil {
				if !c.Route.Shared {
					return c.Route
				}
				found = cmp.Or(found, c.Route)
			}
		}
	}
	return found
}

// edge is a hop from one rank to another, with its two ends if it crosses the network.
type edge struct {
	Hop
	send, receive port
}

// port is one end of a network hop. An empty nic is unknown.
type port struct {
	nic string
	leg Hop // between the GPU and the NIC
}

func (w *wiring) edge(algorithm parse.Algorithm, channel, from, to int) edge {
	sent, received := w.route(from, from, to, channel), w.route(to, from, to, channel)
	logged := cmp.Or(sent, received)
	var e edge
	if logged == nil || logged.Transport == parse.NET && (sent == nil || received == nil) {
		e = w.plannedEdge(algorithm, channel, from, to)
	}
	if logged == nil {
		return e
	}
	e.Hop = loggedHop(logged)
	if sent != nil {
		e.send = loggedPort(w.seen[from], sent)
	}
	if received != nil {
		e.receive = loggedPort(w.seen[to], received)
	}
	return e
}

func loggedHop(route *parsed.Route) Hop {
	// What follows a mode's first part, as in "CUMEM/read" and "direct/direct", does not change the way.
	mode, _, _ := strings.Cut(route.Mode, "/")
	mode, _, _ = strings.Cut(mode, " ")
	return Hop{Transport: route.Transport, Detail: cmp.Or(route.Network, mode)}
}

func loggedPort(rank *model.Rank, route *parsed.Route) port {
	p := port{leg: Hop{GDR: gdrOf(route.GDR), PXN: route.PXN}}
	for _, device := range rank.Process.NetDevices {
		if device.Index == route.Device {
			p.nic = device.Name
		}
	}
	if p.nic == "" && route.Device >= 0 {
		p.nic = "NIC " + strconv.Itoa(route.Device)
	}
	return p
}

func gdrOf(on bool) GDR {
	if on {
		return GDROn
	}
	return GDROff
}

func (w *wiring) plannedEdge(algorithm parse.Algorithm, channel, from, to int) edge {
	if w.plan == nil || channel >= w.plan.Counts.Coll || w.node(from) == nowhere || w.node(to) == nowhere {
		return edge{}
	}
	hop := w.plan.Hop(algorithm, channel, from, to)
	e := edge{Hop: Hop{Transport: hop.Transport, Planned: true}}
	if hop.Transport == parse.P2P && w.node(from) != w.node(to) {
		e.Detail = "MNNVL"
	}
	if hop.Transport == parse.NET {
		if w.cluster.Network == hardware.Socket {
			e.Detail = socketNetwork
		}
		e.send = port{
			nic: nicName(w.machine(from), hop.SendNIC), leg: Hop{
				GDR: gdrOf(hop.SendGDR), PXN: hop.Relay >= 0, Planned: true,
			},
		}
		e.receive = port{
			nic: nicName(w.machine(to), hop.ReceiveNIC), leg: Hop{GDR: gdrOf(hop.ReceiveGDR), Planned: true},
		}
	}
	return e
}

// socketNetwork is NCCL's name for plain TCP.
const socketNetwork = "Socket"

func (w *wiring) machine(rank int) *hardware.Machine {
	return w.cluster.Groups[w.plan.Locate(rank).Group].Machine
}

func nicName(machine *hardware.Machine, index int) string {
	if index < 0 || index >= len(machine.NICs) {
		return ""
	}
	return cmp.Or(machine.NICs[index].Name, "NIC "+strconv.Itoa(machine.NICs[index].Device))
}

// gpuName is a rank's CUDA device. Where each process sees only its own GPU,
// all are device 0, and the rank's place on its node tells them apart.
func (w *wiring) gpuName(rank int) string {
	ranks := w.nodes[w.node(rank)].ranks
	first, last, this := w.seen[ranks[0]], w.seen[ranks[len(ranks)-1]], w.seen[rank]
	if this != nil && this.Device >= 0 &&
		(len(ranks) == 1 || first == nil || last == nil || first.Device != last.Device) {
		return strconv.Itoa(this.Device)
	}
	if this == nil && w.plan != nil {
		return strconv.Itoa(w.machine(rank).GPUs[w.plan.Locate(rank).GPU].Device)
	}
	place, _ := slices.BinarySearch(ranks, rank)
	return strconv.Itoa(place)
}
