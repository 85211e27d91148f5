package predict

import (
	"math/bits"
	"slices"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/parse"
)

// RCCL is AMD's fork of NCCL. It looks its rings up in a list of known machines,
// and has a cost model for each family of them. Two of those models stand for
// all here, and rings that load the links evenly stand for the list.

// rcclModel is one of RCCL's cost models, for Ring and Tree.
type rcclModel struct {
	ring, tree rcclCosts
	hasLL128   bool
}

// rcclCosts is one algorithm's part of an rcclModel.
type rcclCosts struct {
	xgmi, network latencies
	// share is the part of the graph's bandwidth that each protocol gets, on up to two nodes and on more.
	share [2][3]float64
	// tenths cuts that again, by protocol, at each power of two from 64 B up. It holds digits, with X for ten.
	tenths [3]string
}

var (
	mi200Model = rcclModel{
		hasLL128: true,
		ring: rcclCosts{latencies{0.8, 2.2, 3.6}, latencies{35.4, 87.8, 209.2}, [2][3]float64{{0.15, 0.41, 1}, {0.15, 0.41, 1}},
			[3]string{"111111111112213111211111111", "45544442213XX785XXXXX985433", "111111111XX8517244679XXXXXX"}},
		tree: rcclCosts{latencies{0.8, 1.4, 2.5}, latencies{32.2, 34.4, 47.6}, [2][3]float64{{0.16, 1.09, 1.61}, {0.16, 1.09, 1.08}},
			[3]string{"11111111X112465111111111111", "1111111112112X5222222222222", "XXXXXXXX843311XX75656656667"}},
	}
	mi300Model = rcclModel{
		ring: rcclCosts{latencies{0.8, 0.8, 2.1}, latencies{9.5, 9.5, 320}, [2][3]float64{{0.08, 0.08, 1}, {0.08, 0.08, 1}},
			[3]string{"11111111111X2X4412211111111", "11111111111X2X4412211111111", "1111111111111111111111X8XXX"}},
		tree: rcclCosts{latencies{0.9, 0.9, 2.3}, latencies{10.5, 10.5, 25}, [2][3]float64{{0.06, 0.06, 0.11}, {0.06, 0.06, 0.59}},
			[3]string{"111111XXXXX6X9XX11111111111", "111111XXXXX6X9XX11111111111", "1111111111111117XXXXX775666"}},
	}
)

func (m *rcclModel) of(algorithm parse.Algorithm) *rcclCosts {
	if algorithm == parse.Tree {
		return &m.tree
	}
	return &m.ring
}

func (p *Plan) firstGPU() hardware.GPU { return p.Cluster.Groups[0].Machine.GPUs[0] }

func isMI300(gpu hardware.GPU) bool { return gpu.GFX >= "gfx94" && gpu.GFX < "gfx99" }

// smOf returns a GPU's compute capability. An AMD GPU is searched like an A100.
func smOf(gpu hardware.GPU) int {
	if gpu.GFX != "" {
		return 80
	}
	return gpu.SM
}

// adaptToRCCL replaces those of NCCL's rules that RCCL does not share.
func (p *Plan) adaptToRCCL() {
	if p.rccl = &mi200Model; isMI300(p.firstGPU()) {
		p.rccl = &mi300Model
	}
	r, speeds := p.rules, []float32{48, 36, 24, 20, 18, 15, 12, 10, 9, 7, 6, 5, 4, 3}
	r.setSpeeds(volta, speeds, speeds)
	r.mostChannels, r.leastThreads, r.swapsRings = 128, 0, 0
	for _, algorithm := range []parse.Algorithm{parse.Ring, parse.Tree} {
		costs := p.rccl.of(algorithm)
		r.latency[algorithm] = &algorithmLatencies{
			latencies{12, 12, 17}, costs.xgmi, latencies{2.2, 2.2, 5.7}, costs.network,
		}
	}
	for _, name := range []string{"NCCL_PXN_DISABLE", "NCCL_NET_DISABLE_INTRA"} {
		if !p.env[name].Known() {
			p.env[name] = facts.Fact[string]{Value: "1", Origin: facts.Derived}
		}
	}
}

// rcclGraph returns the ring or the tree of a node. Trees take the GPUs in the order of the rings.
func (b *searchTopology) rcclGraph(t constraints, crossSetting int) graph {
	pattern := t.pattern
	g, ok := b.meshRings()
	if !ok {
		g = b.findGraph(constraints{pattern: ringPattern, least: 1, most: 16}, crossSetting)
	}
	if g.pattern = pattern; pattern == ringPattern || !b.networked {
		return g
	}
	for i, c := range g.channels {
		if g.channels[i].out = c.in; len(c.gpus) > 1 {
			g.channels[i].out = b.ownNIC(c.gpus[1], i/len(b.gpus))
		}
	}
	return g
}

func (b *searchTopology) ownNIC(gpu, turn int) int {
	return max(0, slices.Index(b.nics, nicInTurn(b.paths, b.gpus[gpu], turn)))
}

// meshRings returns rings that use all links alike, where each GPU has one to every other.
func (b *searchTopology) meshRings() (graph, bool) {
	count := len(b.gpus)
	if count < 2 || b.toSwitch != nil ||
		!slices.Equal(kindsOf(b.between), []parse.PathType{parse.PathLOC, parse.PathNVL}) {
		return graph{}, false
	}
	g := graph{constraints: constraints{intraType: parse.PathNVL, interType: parse.PathPIX, same: true, intra: b.between[0][1].bandwidth}}
	for _, r := range slices.Concat(b.between...) {
		g.intra = min(g.intra, r.bandwidth)
	}
	if !b.networked {
		count-- // the last GPU closes each ring
	}
	for _, gpus := range zigzags(count) {
		c := channel{gpus: append(gpus, count), in: -1, out: -1}
		if b.networked {
			turn := len(g.channels) / count
			c = channel{gpus: gpus, in: b.ownNIC(gpus[0], turn), out: b.ownNIC(gpus[count-1], turn)}
		}
		g.channels = append(g.channels, c)
	}
	if g.intra /= float32(len(g.channels) / count); b.networked {
		b.fitNICs(&g)
	}
	g.inter = g.intra
	return g, true
}

// fitNICs slows the channels to what their shares of the NICs allow.
func (b *searchTopology) fitNICs(g *graph) {
	users := map[int]float32{}
	for _, c := range g.channels {
		users[c.in]++
	}
	for _, c := range g.channels {
		r := b.inward[c.in][c.gpus[0]]
		g.intra, g.interType, g.crossNIC = min(g.intra, r.bandwidth/users[c.in]), max(g.interType, r.kind), 1
	}
}

// zigzags returns ways through n points, such as 0 1 7 2 6 3 5 4, among which every point
// follows every other equally often: once in n ways if n is even, and twice in 2n if it is odd.
func zigzags(n int) [][]int {
	ways := make([][]int, n+n%2*n)
	for start := range ways {
		for i := range n {
			swing := (i + 1) / 2
			if (i%2 == 0) != (start >= n) {
				swing = n - swing
			}
			ways[start] = append(ways[start], (start+swing)%n)
		}
	}
	return ways
}

// rcclChannels returns RCCL's usual number of channels.
func (p *Plan) rcclChannels() int {
	gpu, gpus, rings := p.firstGPU(), len(p.kinds[0].offsets), p.jobGraphs[ringGraph].Channels
	switch {
	case isMI300(gpu) && p.nodes > 1:
		return min(8*gpus, 64)
	case isMI300(gpu) && gpus == 8:
		return 112
	case isMI300(gpu), gpu.GFX == "gfx90a" && p.nodes == 1:
		return min(4*rings, 32)
	default:
		return min(max(2*rings, 4), 32)
	}
}

// rcclBandwidth returns algbw in RCCL's model.
func (e costModel) rcclBandwidth() float64 {
	bus := e.bus() * e.rccl.of(e.algorithm).share[min(e.nodes/3, 1)][e.protocol]
	if e.algorithm == parse.Tree {
		return bus / 2
	}
	return bus * float64(e.Ranks()) / e.ringSteps()
}

// rcclObstacle says why RCCL has no use for a pair that NCCL would consider.
func (p *Plan) rcclObstacle(algorithm parse.Algorithm, protocol int) string {
	switch {
	case algorithm != parse.Ring && algorithm != parse.Tree:
		return "not planned for RCCL"
	case algorithm == parse.Tree && protocol == simple && p.nodes == 1 && p.rccl == &mi300Model:
		return "RCCL leaves it out on one node of these GPUs"
	default:
		return ""
	}
}

// rcclShare returns the part of its bandwidth that a pair reaches at 64 B times that power of two.
func (p *Plan) rcclShare(algorithm parse.Algorithm, protocol, octave int) float64 {
	tenths := p.rccl.of(algorithm).tenths[protocol]
	digit := tenths[min(octave, len(tenths)-1)]
	if digit == 'X' || algorithm == parse.Ring && p.nodes == 1 {
		return 1
	}
	return float64(digit-'0') / 10
}

// rcclProtocol returns the protocol that recent RCCL sets by size across MI300 nodes, whatever its model says.
// It is empty elsewhere.
func (p *Plan) rcclProtocol(collective parse.Collective, bytes int64) parse.Protocol {
	if p.rccl != &mi300Model || p.nodes == 1 || !p.version.AtLeast(2, 24) || p.env["NCCL_PROTO"].Value != "" {
		return ""
	}
	var llUpTo, ll128UpTo int64
	switch ranks := int64(p.Ranks()); collective {
	case parse.AllReduce:
		llUpTo, ll128UpTo = 1<<20, int64(9+3*(bits.Len(uint(p.nodes))-2))<<20
	case parse.AllGather:
		llUpTo, ll128UpTo = 96<<10*ranks, 4928<<10*ranks
	case parse.ReduceScatter:
		llUpTo, ll128UpTo = 640<<10*ranks, 3136<<10*ranks
	default:
		return ""
	}
	switch {
	case bytes <= llUpTo:
		return parse.LL
	case bytes <= ll128UpTo && p.jobGraphs[ringGraph].InterType <= parse.PathPXB:
		return parse.LL128
	default:
		return parse.Simple
	}
}
