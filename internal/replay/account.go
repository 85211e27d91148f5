package replay

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/predict"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// saturated is the share of an operation's time from which a link, or a channel's threads, count as its limit.
const saturated = 0.5

// An outcome is trusted from this size up, where its limit is at work for this share of the time.
const (
	plateauBytes = 128 << 20
	trustedShare = 0.75
)

// account adds the launches to a timing, and says where the time went.
func (e *Engine) account(op Operation, choice predict.Choice, t timing, kernels int) Breakdown {
	launch := float64(max(1, kernels)) * e.constant("launch."+e.usual.runtime)
	if kernels == 0 {
		t.micros = 2 * float64(op.Bytes) / e.usual.memoryGBps / 1e3 // one rank reads and writes its own memory
	}
	host := float64(max(1, kernels)) * e.enqueueing(op.Collective)
	steps := e.inSeries(t)
	b := Breakdown{
		Outcome: Outcome{
			Bytes: op.Bytes, Choice: choice, Micros: max(launch+steps, host),
		}, Alone: max(launch+t.micros, host),
	}
	b.BusBandwidth = float64(op.Bytes) / b.Micros / 1e3 * op.Collective.BusFactor(e.plan.Ranks())

	start := b.Alone - t.micros
	b.Phases = []Phase{{Name: "launch", End: start}}
	for _, p := range t.phases {
		if p.Name != "" {
			b.Phases = append(b.Phases, Phase{Name: p.Name, Start: start + p.Start, End: start + p.End})
		}
	}
	slices.SortStableFunc(b.Phases, func(a, b Phase) int { return cmp.Compare(a.Start, b.Start) })

	links := slices.DeleteFunc(slices.Clone(t.links), func(u linkUsage) bool { return u.claim == nil })
	slices.SortStableFunc(links, func(a, b linkUsage) int { return cmp.Compare(b.micros, a.micros) })
	for _, u := range links {
		b.Links = append(b.Links, LinkTime{Link: e.linkName(u), Where: e.where(e.nodes[u.node]), Micros: u.micros})
	}

	switch {
	case len(links) > 0 && links[0].micros >= max(saturated*b.Micros, t.copying):
		b.Limit = e.linkLimit(links, b.Outcome)
	case t.copying >= saturated*b.Micros:
		b.Limit = copyLimit(t, b.Outcome)
	case kernels == 0:
		b.Limit = Limit{Summary: "one rank only copies within its own memory", Node: -1}
	case host > launch+steps:
		b.Limit = e.hostLimit(host)
	default:
		b.Limit = Limit{
			Summary: "the latency of the steps, with every link idle most of the time", Latency: true, Node: -1,
			Arithmetic: fmt.Sprintf("%s to launch + %s of steps = %s", words.Duration(launch), words.Duration(steps),
				words.Duration(b.Micros)),
		}
	}
	b.Limit.HostMemory = slices.ContainsFunc(links, func(u linkUsage) bool {
		return u.claim.link.medium == mediumHostReads
	})
	b.Trusted = op.Bytes >= plateauBytes && t.busiestMicros() >= trustedShare*b.Micros && !b.Limit.Latency
	b.Low, b.High = e.bounds(op.Collective, b.Outcome, links)
	return b
}

// inSeries returns the time of each operation of a series, as nccl-tests times
// them. A chain's first ranks begin the next while its last ones end this one.
func (e *Engine) inSeries(t timing) float64 {
	if t.longestRank == 0 {
		return t.micros
	}
	longestRank := t.longestRank
	for _, u := range t.links {
		longestRank = max(longestRank, u.micros)
	}
	return longestRank + max(0, t.micros-longestRank)*min(1, e.constant("series.fill"))
}

// enqueueing returns a host thread's work for one launch on all its GPUs. It
// overlaps the kernel before, so it shows only where it is the longer.
func (e *Engine) enqueueing(collective parse.Collective) float64 {
	cluster := e.plan.Cluster
	if cluster.CUDAGraph {
		return 0
	}
	gpus, calls := max(1, cluster.GPUsPerThread), 0
	switch collective {
	case parse.AllToAll:
		calls = 2 * e.plan.Ranks() * gpus
	case parse.Gather, parse.Scatter:
		calls = e.plan.Ranks() + gpus
	case parse.SendRecv, parse.Hypercube:
		calls = 2 * gpus
	}
	micros := float64(gpus) * e.constant("enqueue.gpu")
	oneCall := collective != parse.SendRecv && collective != parse.Hypercube &&
		cluster.Version >= releases.nativeAllToAll
	switch {
	case calls > 0 && oneCall:
		micros += float64(calls) * e.constant("enqueue.native")
	case calls > 0:
		micros += float64(calls) * e.constant("enqueue.peer")
	}
	return micros
}

func (e *Engine) hostLimit(micros float64) Limit {
	gpus := words.Count(max(1, e.plan.Cluster.GPUsPerThread), "GPU")
	return Limit{
		Summary: "the host thread, which launches more slowly than the kernels run", Latency: true, Node: -1,
		Arithmetic: fmt.Sprintf("one thread enqueues for %s in %s", gpus, words.Duration(micros)),
	}
}

func copyLimit(t timing, o Outcome) Limit {
	ceiling := o.BusBandwidth * o.Micros / t.copying
	channels := max(1, o.Choice.Channels)
	return Limit{
		Summary: fmt.Sprintf("the GPU threads of %s, which copy more slowly than the links carry", words.Count(channels, "channel")), Node: -1,
		Arithmetic: fmt.Sprintf("%s × %s GB/s = %s GB/s busbw", words.Count(channels, "channel"),
			words.Figure(ceiling/float64(channels)), words.Figure(ceiling)),
	}
}

// where names the nodes of a kind, or none if the cluster has no other.
func (e *Engine) where(h *nodeKind) string {
	switch {
	case len(e.kinds) == 1:
		return ""
	case len(h.hosts) > 0:
		return h.named()
	case h.count == 1:
		return fmt.Sprintf("node %d", h.first)
	default:
		return fmt.Sprintf("node %d and %d like it", h.first, h.count-1)
	}
}

func (e *Engine) linkName(u linkUsage) string {
	link := u.claim.link
	switch link.medium {
	case mediumNVLink:
		if e.nodes[u.node].runtime == "rocm" {
			return "xGMI"
		}
		return "NVLink"
	case mediumPCIe:
		return "PCIe"
	case mediumC2C:
		return "GPU to CPU link"
	case mediumSocket:
		return "socket link"
	case mediumHostMemory:
		return "host memory"
	case mediumHostReads:
		return "channel's host reads"
	case mediumPort:
		return "network port"
	case mediumUplink:
		return "leaf switch's uplink"
	case mediumPeerChannel:
		return "channel to a network peer"
	default:
		return "proxy thread"
	}
}

// linkLimit describes the busiest of the links.
func (e *Engine) linkLimit(links []linkUsage, o Outcome) Limit {
	const alike = 0.98
	u, h := links[0], e.nodes[links[0].node]
	limit := Limit{Node: -1, Transport: u.transport, Arithmetic: arithmetic(u, o)}
	limit.Staged = u.transport == parse.NET && u.claim.link.medium.onHost()
	asBusy := 0
	for _, other := range links {
		if other.claim.link.medium == u.claim.link.medium && other.micros >= alike*u.micros {
			asBusy++
		}
	}
	where := ""
	if asBusy < len(e.kinds) {
		limit.Node, where = u.node, e.where(h)
	}
	limit.Summary = e.summary(u, where)
	if u.claim.link.medium == mediumProxy && !e.movesDataOnCPU() {
		limit.Latency, limit.Transport = true, ""
		limit.Arithmetic = fmt.Sprintf("%.1f µs for each message keeps a thread at work for %s", u.claim.micros,
			words.Duration(u.micros))
	}
	return limit
}

func (e *Engine) summary(u linkUsage, where string) string {
	h, link := e.nodes[u.node], u.claim.link
	subject, on := "each node stages its", ""
	if len(e.nodes) == 1 {
		subject = "the node stages its"
	}
	if where != "" {
		subject, on = where+" stages its", " on "+where
		if h.count > 1 {
			subject = where + " stage their"
		}
	}
	switch {
	case u.claim.reachesHostMemory():
		if u.transport == parse.NET {
			return subject + " network traffic through host memory"
		}
		return subject + " traffic between GPUs through host memory"
	case link.medium == mediumPort && u.alike == 1 && len(h.NICs) > 1:
		return "the network port " + portName(h, link) + on
	case link.medium == mediumPort:
		return "the network ports" + on
	case link.medium == mediumUplink:
		return "the oversubscribed uplinks of the leaf switches"
	case link.medium == mediumPeerChannel:
		return "the channels to each network peer, which NCCL_NCHANNELS_PER_NET_PEER sets"
	case link.medium == mediumPCIe && e.plan.Cluster.ThroughRootComplex:
		return "PCIe through the root complex" + on
	case link.medium == mediumProxy && e.plan.Cluster.Network == hardware.Socket:
		return "the CPU threads that drive the TCP sockets" + on
	case link.medium == mediumProxy:
		return "the proxy threads that drive the NICs" + on
	case link.medium == mediumSocket:
		return "the link between the CPU sockets" + on
	case link.medium == mediumPCIe && u.transport == parse.NET:
		return "PCIe between the GPUs and the NICs" + on
	case link.medium == mediumNVLink && u.alike == 1 && len(h.GPUs) > 2:
		gpu := link.from
		if gpu == nvswitch {
			gpu = link.to
		}
		return fmt.Sprintf("the %s of GPU %d%s", e.linkName(u), h.GPUs[gpu.Index].Device, on)
	default:
		return e.linkName(u) + " between the GPUs" + on
	}
}

func portName(h *nodeKind, link *link) string {
	nic := h.NICs[max(link.from.Index, link.to.Index)]
	return cmp.Or(words.Printable(nic.Name), fmt.Sprint(nic.Device))
}

// arithmetic leads from a link's line rate to the busbw that it allows.
func arithmetic(u linkUsage, o Outcome) string {
	const same = 0.015
	ceiling, text := o.BusBandwidth*o.Micros/u.micros, u.claim.rate.String()
	if u.claim.link.medium == mediumProxy {
		return fmt.Sprintf("%s for each GPU allows %s GB/s busbw", text, words.Figure(ceiling))
	}
	if u.claim.link.medium == mediumPeerChannel {
		return fmt.Sprintf("%s × %s allows %s GB/s busbw", words.Count(o.Choice.Channels, "channel"), text,
			words.Figure(ceiling))
	}
	total := u.claim.gbps
	switch u.claim.link.medium {
	case mediumPort, mediumUplink:
		total, text = total*float64(u.alike), words.Count(u.alike, "NIC")+" × "+text
	case mediumHostReads:
		total, text = total*float64(u.alike), words.Count(u.alike, "connection")+" × "+text
	}
	if u.claim.link.medium != mediumHostMemory && u.claim.link.medium != mediumSocket {
		text += " = " + words.Figure(total) + " GB/s"
	}
	if math.Abs(ceiling/total-1) < same {
		return text
	}
	return fmt.Sprintf("%s; %s puts %.2f bytes there for each that busbw counts, so at most %s GB/s", text,
		runName(o.Choice), total/ceiling, words.Figure(ceiling))
}

func runName(choice predict.Choice) string {
	if choice.Algorithm == "" {
		return "the operation"
	}
	return string(choice.Algorithm) + "/" + string(choice.Protocol)
}
