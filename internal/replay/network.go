package replay

import (
	"cmp"
	"slices"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/routing"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// The routes between a GPU and the network, and the fabric's own part.

func (e *Engine) network() hardware.Network {
	return cmp.Or(e.plan.Cluster.Network, hardware.InfiniBand)
}

// movesDataOnCPU reports whether a proxy thread copies the bytes itself, where with RDMA it only posts them.
func (e *Engine) movesDataOnCPU() bool {
	return e.network() == hardware.Socket || e.network() == hardware.OmniPath
}

// adapter names the constants of the NIC and its plugin.
func (e *Engine) adapter() string {
	usual := map[hardware.Network]string{hardware.EFA: "efa2", hardware.TCPX: "tcpxo"}
	return cmp.Or(e.plan.Cluster.Adapter, usual[e.network()], string(e.network()))
}

// stack names the software through which a proxy thread drives the NIC.
func (e *Engine) stack() string {
	switch e.network() {
	case hardware.InfiniBand, hardware.RoCE:
		if e.plan.Cluster.RCCL {
			return "rccl"
		}
		return "verbs"
	case hardware.EFA, hardware.Slingshot:
		return "libfabric"
	default:
		return "kernel"
	}
}

// networkLatency returns the µs from one GPU's buffer to another's. A leaf switch of 64 ports holds
// 32 nodes and a second tier 1,024, and each further tier puts two more switches on the way.
func (e *Engine) networkLatency() float64 {
	const nodesUnderLeaf = 32
	micros := e.constant("latency." + e.adapter())
	for reach := nodesUnderLeaf; reach < len(e.nodes); reach *= nodesUnderLeaf {
		micros += 2 * e.constant("latency.switch")
	}
	return micros
}

// dma is the way of a NIC's transfers to or from the buffer of a GPU, which lies in host memory without GDR.
func (r router) dma(gpu, nic int, gdr, send bool) []linkCost {
	card, own := r.cardEnd(nic), r.GPUs[gpu]
	gpuSide, cardSide, throughCPU := r.pciePath(r.gpuEnd(gpu), card)
	payload, more := "pcie.nic", []linkCost(nil)
	switch {
	case own.C2C > 0 && (throughCPU || !gdr):
		gpuSide, cardSide = nil, r.bridgesAbove(card)
	case !gdr:
		gpuSide, cardSide, more = nil, r.bridgesAbove(card), []linkCost{r.rootPort(card)}
	case throughCPU && own.GFX != "gfx90a": // an MI250X's NIC hangs on the GPU itself
		payload = "pcie.nicroot"
	}
	up, down, from, to := gpuSide, cardSide, own.CPU, card.CPU
	if !send {
		up, down, from, to = down, up, to, from
	}
	claims := slices.Concat(r.pcie(up, down, payload), r.socket(from, to), more)
	for i := range claims {
		claims[i].staged = !gdr
	}
	return claims
}

// infiniBandData holds the data rates of QDR and FDR, whose nominal Gb/s include the line code.
var infiniBandData = map[float64]float64{40: 32, 56: 54.5}

func (r router) port(nic int, send bool) linkCost {
	const unknownGbps = 10 // what NCCL takes for a port that reports no speed
	from, to := routing.Device{Kind: routing.DeviceNIC, Index: nic}, upwards
	if !send {
		from, to = to, from
	}
	line, share := cmp.Or(max(0, r.NICs[nic].Gbps), unknownGbps), r.constant("port."+string(r.engine.network()))
	if data, ok := infiniBandData[line]; ok && r.engine.plan.Cluster.Network == hardware.InfiniBand {
		share *= data / line
	}
	return linkCost{
		link: r.link(mediumPort, from, to), gbps: line / 8 * share,
		rate: rateOf("%g Gb/s ÷ 8 × %.0f%%", line, 100*share),
	}
}

// platform names the kind of host, as far as it bears on reading what the GPU wrote to host memory.
func (h *nodeKind) platform() string {
	if h.GPUs[0].C2C > 0 {
		return "grace"
	}
	return h.runtime
}

// proxy is the work of the CPU thread that drives a GPU's network connections.
func (r router) proxy(gpu int, checksFlags bool) linkCost {
	work := linkCost{
		link: r.link(mediumProxy, gpuDevice(gpu), upwards), micros: r.constant("proxy." + r.engine.stack()),
	}
	switch cluster := r.engine.plan.Cluster; {
	case cluster.Network == hardware.Socket:
		threads := socketThreads(cluster)
		work.gbps = float64(threads) * r.constant("tcp.thread")
		work.rate = rateOf("%s × %.1f GB/s", words.Count(threads, "thread"), r.constant("tcp.thread"))
	case cluster.Network == hardware.OmniPath:
		work.gbps = r.constant("opa.thread")
		work.rate = rateOf("%.1f GB/s of verbs, which the CPU runs on Omni-Path,", work.gbps)
	case checksFlags:
		work.gbps = r.constant("proxy.flags."+r.platform()) / payloadOf(parse.LL)
	}
	return work
}

func (r router) send(name routeName) route {
	// The proxy must read LL's flags, so that buffer lies in host memory even with GDR.
	gdr := name.gdr && !name.ll
	way := r.peer(name.gpu, name.relay)
	if !gdr {
		way = r.host(name.gpu, r.GPUs[name.relay].CPU, true)
	}
	port := r.port(name.other, true)
	way.far = slices.Concat(r.dma(name.relay, name.other, gdr, true),
		[]linkCost{port, r.proxy(name.relay, name.ll)}, r.uplink(port))
	return way
}

func (r router) receive(name routeName) route {
	var way route
	if !name.gdr {
		way = r.host(name.gpu, r.GPUs[name.gpu].CPU, false)
	}
	way.far = append(r.dma(name.gpu, name.other, name.gdr, false), r.port(name.other, false))
	// One thread posts both the sends and the receives, but the kernel takes in TCP on other cores.
	receiving := r.proxy(name.gpu, false)
	if r.engine.network() == hardware.Socket {
		receiving.link = r.link(mediumProxy, upwards, gpuDevice(name.gpu))
	}
	way.far = append(way.far, receiving)
	return way
}

// uplink is one port's share of its leaf switch's uplinks, where those carry less than the ports.
func (r router) uplink(port linkCost) []linkCost {
	ratio := r.engine.plan.Cluster.Oversubscription
	if ratio <= 1 {
		return nil
	}
	return []linkCost{{
		link: r.link(mediumUplink, port.link.from, port.link.to), gbps: port.gbps / ratio,
		rate: rateOf("%v ÷ %.3g", port.rate, ratio),
	}}
}

// peerChannel is the limit of one channel's sends to one peer over the network. Its
// threads are shared with the receive, and stop for the proxy after each small chunk.
func (r router) peerChannel() route {
	gbps := r.constant("copy.peer")
	return route{near: []linkCost{{link: r.link(mediumPeerChannel, upwards, upwards), gbps: gbps, private: true, rate: rateOf("%.1f GB/s", gbps)}}}
}

// socketThreads returns the threads that carry one connection's TCP. NCCL adds helpers by itself on two clouds' NICs.
func socketThreads(cluster *hardware.Cluster) int {
	usual := map[hardware.Network]int{hardware.EFA: 2, hardware.TCPX: 4}
	return max(1, cluster.Env.Int("NCCL_SOCKET_NTHREADS", usual[cluster.InstalledNetwork]))
}
