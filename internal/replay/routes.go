package replay

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/dataflow"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/routing"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// medium is the kind of a link.
type medium int

const (
	mediumNVLink medium = iota
	mediumPCIe
	mediumC2C
	mediumSocket
	mediumHostMemory
	mediumHostReads // one channel's reads from host memory
	mediumPort
	mediumProxy
	mediumUplink      // from a leaf switch to the spine
	mediumPeerChannel // one channel's sends to one network peer
	mediums
)

// onHost reports whether the medium lies between a GPU and its NIC.
func (m medium) onHost() bool { return mediumPCIe <= m && m <= mediumHostReads }

// linkName identifies one direction of a link inside a node.
type linkName struct {
	medium   medium
	from, to routing.Device
}

// link is one direction of a link in one kind of node.
type link struct {
	linkName
	number int // within its kind of node
}

// linkCost is what each byte of a connection asks of one link.
type linkCost struct {
	link    *link
	gbps    float64
	micros  float64 // for each message
	private bool    // the connection has such a link to itself
	staged  bool    // on a GPU's way to or from host memory
	rate    rate
}

// reachesHostMemory reports whether the link is one that only copies through host memory cross.
func (c *linkCost) reachesHostMemory() bool {
	medium := c.link.medium
	return medium == mediumHostMemory || medium == mediumHostReads || medium == mediumC2C ||
		medium == mediumPCIe && c.staged
}

// rate is the arithmetic behind a linkCost's bandwidth. It is written out only for the link that limits.
type rate struct {
	format string
	terms  []any
}

func (r rate) String() string { return fmt.Sprintf(r.format, r.terms...) }

func rateOf(format string, terms ...any) rate { return rate{format, terms} }

// route is one node's part of a connection. The GPU's threads wait while they
// cross the near links; the NIC crosses the far ones by itself.
type route struct {
	near, far []linkCost
	micros    float64
}

// routeKind says where a route leads to or comes from.
type routeKind int

const (
	toPeer routeKind = iota
	toSwitch
	fromSwitch
	toMulticast
	fromMulticast
	toHost
	fromHost
	toNetwork
	fromNetwork
	toNetworkPeer
)

// routeName identifies a route within one kind of node.
type routeName struct {
	kind       routeKind
	gpu, other int // other is a GPU, a NIC or a CPU
	relay      int // under PXN the GPU that owns the send buffer, else gpu
	gdr, ll    bool
}

// router works out the routes of one kind of node.
type router struct {
	*nodeKind
	engine *Engine
}

func (e *Engine) route(node int, name routeName) *route {
	h := e.nodes[node]
	found := h.routes[name]
	if found == nil {
		made := router{h, e}.make(name)
		found, h.routes[name] = &made, &made
	}
	return found
}

func (r router) constant(name string) float64 { return r.engine.constant(name) }

func (r router) make(name routeName) route {
	gpu := gpuDevice(name.gpu)
	switch name.kind {
	case toPeer:
		return r.peer(name.gpu, name.other)
	case toSwitch:
		return route{near: r.nvlink(gpu, nvswitch, "link."+r.name), micros: r.constant("hop." + r.name)}
	case fromSwitch:
		return route{near: r.nvlink(nvswitch, gpu, "link."+r.name)}
	case toMulticast:
		return route{near: r.nvlink(gpu, nvswitch, r.multicastPayload()), micros: r.constant("hop.multicast")}
	case fromMulticast:
		return route{near: r.nvlink(nvswitch, gpu, r.multicastPayload())}
	case toHost:
		return r.host(name.gpu, name.other, true)
	case fromHost:
		return r.host(name.gpu, name.other, false)
	case toNetworkPeer:
		return r.peerChannel()
	case toNetwork:
		return r.send(name)
	default:
		return r.receive(name)
	}
}

func (r router) multicastPayload() string {
	if r.engine.islandNodes() > 1 {
		return "multicast.rack"
	}
	return "multicast." + r.multicast
}

var nvswitch = routing.Device{Kind: routing.DeviceNVSwitch}

func gpuDevice(gpu int) routing.Device { return routing.Device{Kind: routing.DeviceGPU, Index: gpu} }
func cpuDevice(cpu int) routing.Device { return routing.Device{Kind: routing.DeviceCPU, Index: cpu} }

func (r router) link(medium medium, from, to routing.Device) *link {
	name := linkName{medium, from, to}
	if r.links[name] == nil {
		r.links[name] = &link{linkName: name, number: len(r.links)}
	}
	return r.links[name]
}

func (r router) nvlink(from, to routing.Device, payload string) []linkCost {
	gpu, target := from.Index, to.Index
	switch {
	case from == nvswitch:
		gpu, target = to.Index, hardware.ToSwitch
	case to == nvswitch:
		target = hardware.ToSwitch
	}
	count, share := max(1, r.bundle(gpu, target)), r.constant(payload)
	return []linkCost{{
		link: r.link(mediumNVLink, from, to), gbps: float64(count) * r.linkGBps * share,
		rate: rateOf("%s × %g GB/s × %.0f%%", words.Count(count, "link"), r.linkGBps, 100*share),
	}}
}

// peer is the way of one GPU's stores into another's memory.
func (r router) peer(from, to int) route {
	a, b, payload := gpuDevice(from), gpuDevice(to), "link."+r.name
	path := r.paths.GPUToGPU[from][to]
	switch {
	case from == to:
		return route{}
	case r.bundle(from, to) > 0:
		return route{near: r.nvlink(a, b, payload), micros: r.constant("hop." + r.name)}
	case r.bundle(from, hardware.ToSwitch) > 0 && r.bundle(to, hardware.ToSwitch) > 0:
		return route{
			near:   append(r.nvlink(a, nvswitch, payload), r.nvlink(nvswitch, b, payload)...),
			micros: r.constant("hop." + r.name),
		}
	case path.Type <= parse.PathNVB && path.Relay >= 0 && r.bundle(from, path.Relay) > 0 &&
		r.bundle(path.Relay, to) > 0:
		first, second := r.peer(from, path.Relay), r.peer(path.Relay, to)
		return route{near: append(first.near, second.near...), micros: first.micros + second.micros}
	}
	up, down, throughCPU := r.pciePath(r.gpuEnd(from), r.gpuEnd(to))
	if !throughCPU {
		return route{near: r.pcie(up, down, "pcie.peer"), micros: r.pcieLatency()}
	}
	return route{
		near:   append(r.pcie(up, down, "pcie.root"), r.socket(r.GPUs[from].CPU, r.GPUs[to].CPU)...),
		micros: r.pcieLatency(),
	}
}

// end is a device with its link upwards in the PCIe tree.
type end struct {
	device routing.Device
	hardware.Slot
}

func (r router) gpuEnd(gpu int) end { return end{gpuDevice(gpu), r.GPUs[gpu].Slot} }

// cardEnd names a NIC's card by its first port, since the ports share its link.
func (r router) cardEnd(nic int) end {
	port := r.NICs[nic]
	if port.BusID != 0 {
		nic = slices.IndexFunc(r.NICs, func(other hardware.NIC) bool { return other.BusID == port.BusID })
	}
	return end{routing.Device{Kind: routing.DeviceCard, Index: nic}, port.Slot}
}

// bridgesAbove lists a device and the bridges above it.
func (r router) bridgesAbove(from end) []end {
	chain := []end{from}
	for at := from.Bridge; at >= 0 && at < len(r.Bridges) && len(chain) <= len(r.Bridges); at = r.Bridges[at].Bridge {
		chain = append(chain, end{routing.Device{Kind: routing.DeviceBridge, Index: at}, r.Bridges[at].Slot})
	}
	return chain
}

// pciePath returns the links up from one device and down to another, as far as the first bridge above both.
func (r router) pciePath(from, to end) (up, down []end, throughCPU bool) {
	up, down = r.bridgesAbove(from), r.bridgesAbove(to)
	if r.engine.plan.Cluster.ThroughRootComplex {
		return up, down, true
	}
	for i, bridge := range up {
		if j := slices.Index(down, bridge); j >= 0 {
			return up[:i], down[:j], false
		}
	}
	return up, down, true
}

var upwards = routing.Device{Kind: routing.DeviceCPU, Index: -1}

func (r router) pcieLatency() float64 {
	const fifthGeneration = 32 // GT/s
	if r.pcieGTps >= fifthGeneration {
		return r.constant("hop.pcie5")
	}
	return r.constant("hop.pcie")
}

func (r router) pcie(up, down []end, payload string) []linkCost {
	var claims []linkCost
	for i, at := range slices.Concat(up, down) {
		from, to := at.device, upwards
		if i >= len(up) {
			from, to = to, from
		}
		claims = append(claims, r.pcieClaim(r.link(mediumPCIe, from, to), at.Slot, payload))
	}
	return claims
}

func (r router) pcieClaim(link *link, slot hardware.Slot, payload string) linkCost {
	gbps, gtps, lanes := r.lineRate(slot)
	share := r.constant(payload)
	return linkCost{
		link: link, gbps: gbps * share, rate: rateOf("%.1f GB/s (%g GT/s x%d) × %.0f%%", gbps, gtps, lanes, 100*share),
	}
}

// rootPort is the share of the CPU's port above a device that host memory
// traffic takes. Reads and writes hinder each other there, so both directions claim it.
func (r router) rootPort(of end) linkCost {
	chain := r.bridgesAbove(of)
	top := chain[len(chain)-1]
	port := r.pcieClaim(r.link(mediumPCIe, top.device, top.device), top.Slot, "host.port")
	line, _, _ := r.lineRate(top.Slot)
	port.staged, port.rate = true, rateOf("2 directions × %.1f GB/s of PCIe × %.0f%%", line, 50*port.gbps/line)
	return port
}

func (r router) socket(from, to int) []linkCost {
	if from == to {
		return nil
	}
	// The links between sockets have grown in step with PCIe.
	line, _, _ := r.lineRate(hardware.Slot{})
	gbps := line * r.constant("host.socket")
	return []linkCost{{link: r.link(mediumSocket, cpuDevice(from), cpuDevice(to)), gbps: gbps, rate: rateOf("%.0f GB/s", gbps)}}
}

// host is the way of a GPU's writes to, or reads from, the memory of one NUMA node.
func (r router) host(gpu, cpu int, write bool) route {
	own, chain := r.GPUs[gpu], r.bridgesAbove(r.gpuEnd(gpu))
	from, to, across := gpuDevice(gpu), upwards, r.socket(own.CPU, cpu)
	up, down := chain, []end(nil)
	if !write {
		from, to, across = to, from, r.socket(cpu, own.CPU)
		up, down = down, up
	}
	way := route{near: across, micros: r.pcieLatency() / 2}
	if line := cmp.Or(own.C2C, float64(r.bundle(gpu, hardware.ToCPU))*r.linkGBps); line > 0 {
		share := r.constant("link." + r.name)
		way.near = append(way.near, linkCost{link: r.link(mediumC2C, from, to), gbps: line * share, rate: rateOf("%.0f GB/s × %.0f%%", line, 100*share)})
		return way
	}
	from.Index, to.Index = -1, -1 // one for the whole host
	line, _, _ := r.lineRate(hardware.Slot{})
	memory := line * r.constant("host.memory")
	way.near = slices.Concat(way.near, r.pcie(up, down, "pcie.root"),
		[]linkCost{
			r.rootPort(chain[0]), {
				link: r.link(mediumHostMemory, from, to), gbps: memory,
				rate: rateOf("about %.0f GB/s each way for all GPUs of the host", memory),
			},
		})
	for i := range way.near {
		way.near[i].staged = true
	}
	if !write {
		reads := r.constant("host.channel")
		way.near = append(way.near, linkCost{link: r.link(mediumHostReads, from, to), gbps: reads, private: true, rate: rateOf("%.1f GB/s read from host memory", reads)})
	}
	return way
}

// cost returns the time for a message of which the connection carries a share, in bytes on the wire.
func (c *linkCost) cost(share float64) dataflow.Cost {
	cost := dataflow.Cost{Fixed: dataflow.FromMicros(c.micros)}
	if c.gbps > 0 {
		cost.PerByte = dataflow.AtRate(c.gbps).PerByte * share
	}
	return cost
}
