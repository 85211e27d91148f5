package predict

import (
	"math"
	"math/bits"

	"github.com/ncclscope/ncclscope/parse"
)

// The protocols as indexes, in the order of parse.Protocols.
const (
	ll = iota
	ll128
	simple
)

// costModel is NCCL's model of one algorithm and protocol for one collective:
// a latency, and a bandwidth that starts from the graph's and is cut by rules of thumb.
type costModel struct {
	*Plan
	collective parse.Collective
	algorithm  parse.Algorithm
	protocol   int
	graph      *parse.SearchResult
}

func gathers(c parse.Collective) bool { return c == parse.AllGather || c == parse.ReduceScatter }

func (p *Plan) gpusPerNode() float64 { return float64(p.Ranks()) / float64(p.nodes) }

// generation returns the row of NCCL's constants that applies.
func (p *Plan) generation() generation {
	g := generationOf(p.oldestSM)
	if p.rules.exactGenerations && (p.oldestSM%10 != 0 || p.oldestSM != p.newestSM || g > p.rules.newestGeneration) {
		return volta
	}
	return min(g, p.rules.newestGeneration)
}

func (p *Plan) ceiling(table ceilings) float64 { return table[p.generation()][min(p.nodes, 3)-1] }

// llCeiling goes by the GPU on one node. On several it goes by the CPU, whose proxy thread checks every flag.
func (p *Plan) llCeiling() float64 {
	if p.nodes == 1 {
		return p.ceiling(p.rules.llCeiling)
	}
	row := volta
	if p.kinds[0].paths.Machine.CPUs[0].IsAMD() {
		row = ampere
	}
	return p.rules.llCeiling[row][min(p.nodes, 3)-1]
}

// ringSteps returns the steps that a ring takes.
func (e costModel) ringSteps() float64 {
	ranks := float64(e.Ranks())
	switch {
	case e.collective == parse.AllReduce:
		return 2 * (ranks - 1)
	case gathers(e.collective):
		return ranks - 1
	default:
		return ranks
	}
}

// bandwidth returns algbw in GB/s.
func (e costModel) bandwidth() float64 {
	if e.rccl != nil {
		return e.rcclBandwidth()
	}
	switch e.algorithm {
	case parse.Ring:
		return e.ringBus() * float64(e.Ranks()) / e.ringSteps()
	case parse.Tree:
		return e.treeBus() / 2
	case parse.PAT:
		return e.bus() * e.rules.patShare
	case parse.CollNetChain:
		return e.busAt(e.graph.IntraBandwidth) * e.rules.chainShare / 2
	case parse.CollNetDirect:
		return e.directBandwidth()
	default:
		return e.nvlsBandwidth()
	}
}

// bus returns what the channels carry together. With two nodes NCCL does not count the network as a limit.
func (e costModel) bus() float64 {
	if e.nodes <= 2 {
		return e.busAt(e.graph.IntraBandwidth)
	}
	return e.busAt(e.graph.InterBandwidth)
}

func (e costModel) busAt(channel float64) float64 {
	total := float64(e.graph.Channels) * channel
	if ceiling := e.rules.busCeiling[e.generation()]; ceiling > 0 {
		return min(total, ceiling)
	}
	return total
}

func (e costModel) perChannel(table ceilings) float64 {
	return float64(e.graph.Channels) * e.ceiling(table)
}

func (e costModel) ringBus() float64 {
	switch {
	case e.protocol == simple:
		return e.bus()
	case e.protocol == ll128 && e.gpusPerNode() < 2:
		return min(e.bus()*e.rules.loneRingLL128Share, e.perChannel(e.rules.ringLL128Ceiling))
	case e.protocol == ll128:
		return min(e.bus()*0.92, e.perChannel(e.rules.ringLL128Ceiling))
	case e.nodes == 1 && e.collective != parse.AllReduce && e.collective != parse.Reduce:
		return min(e.bus()*e.rules.ringLLGatherShare, e.llCeiling())
	default:
		return min(e.bus()*e.rules.ringLLShare, e.llCeiling())
	}
}

func (e costModel) treeBus() float64 {
	bus := min(e.bus()*0.92, e.perChannel(e.rules.treeCeiling))
	switch {
	case e.protocol == ll:
		bus = min(bus/3.8, e.llCeiling())
	case e.protocol == ll128 && e.nodes == 1:
		bus = min(bus*7/9, e.perChannel(e.rules.treeLL128Ceiling))
	case e.protocol == ll128:
		bus = min(bus*120/128, e.perChannel(e.rules.treeLL128Ceiling))
	}
	if e.graph.Pattern == plainTree {
		bus *= e.rules.plainTreeShare
	}
	return bus
}

func (e costModel) directBandwidth() float64 {
	g, gpus := e.graph, e.gpusPerNode()
	switch {
	case gathers(e.collective) && e.rules.nvlsGathersFar:
		return gpus * min(g.IntraBandwidth, g.InterBandwidth*0.9)
	case gathers(e.collective): // from 95% with one GPU to 85% with eight
		return gpus * g.IntraBandwidth * (0.95 - 0.1*(gpus-1)/7)
	case e.rules.plainCollNet:
		return e.busAt(g.IntraBandwidth) / 2
	}
	// Full speed needs a NIC for each GPU.
	bus := e.busAt(g.IntraBandwidth) / ((gpus/float64(g.Channels) + 1) / 2)
	if e.oldestSM >= 90 {
		bus *= e.rules.directHopperShare
	}
	return bus / 2
}

func (e costModel) nvlsBandwidth() float64 {
	g, tree, gpus, nodes := e.graph, e.algorithm == parse.NVLSTree, e.gpusPerNode(), float64(e.nodes)
	switch model := e.rules.nvls; {
	case model == nvlsAsRing:
		return e.bus() * 0.75
	case model == nvlsChained && tree:
		return e.bus() * 0.7 * nodes / (2 * (nodes - 1))
	case model == nvlsChained:
		return e.bus() * 5 / 6
	case model == nvlsByEfficiency:
		return e.nvlsByEfficiency()
	case model == nvlsGatherAware && gathers(e.collective):
		return e.busAt(min(g.IntraBandwidth*(gpus-1)/gpus, g.InterBandwidth*0.9))
	case gathers(e.collective) && e.rules.gathersAtFullRate:
		return e.busAt(min(g.IntraBandwidth, g.InterBandwidth))
	case tree && e.nodes > 2:
		return e.busAt(min(g.IntraBandwidth, g.InterBandwidth/2)) * 5 / 6
	default:
		return e.busAt(min(g.IntraBandwidth, g.InterBandwidth)) * 5 / 6
	}
}

func (e costModel) nvlsByEfficiency() float64 {
	g, heads, gpus := e.graph, float64(e.graph.Channels), e.gpusPerNode()
	efficiency := [generations]float64{hopper: 0.85, blackwell: 0.74}[e.generation()]
	intra, inter := g.IntraBandwidth*efficiency*(heads-1)/heads, g.InterBandwidth
	if gathers(e.collective) {
		return e.busAt(min(intra*(gpus-1)/gpus, inter))
	}
	if e.algorithm == parse.NVLSTree {
		if e.nodes == 2 {
			inter *= 2
		}
		inter = min(inter, e.ceiling(e.rules.nvlsTreeCeiling))
	}
	return e.busAt(min(2*intra, inter)) * float64(e.Ranks()) / e.ringSteps()
}

// localStep returns the µs of one step inside a node, as the given algorithm's constants have it.
func (e costModel) localStep(algorithm parse.Algorithm) float64 {
	if e.graph.IntraType == parse.PathNVL {
		return e.rules.latency[algorithm].nvlink[e.protocol]
	}
	if algorithm == parse.Tree && e.protocol == simple && e.kinds[0].paths.Machine.CPUs[0].Arch == "ppc64" {
		algorithm = parse.Ring
	}
	return e.rules.latency[algorithm].pcie[e.protocol]
}

// networkStep returns the µs of one step between nodes.
func (e costModel) networkStep() float64 {
	step := e.rules.latency[e.algorithm].network[e.protocol]
	if e.rules.loneTreeLatency && e.Ranks() == e.nodes {
		step = e.rules.latency[parse.Tree].network[e.protocol]
	}
	reported := 0.0
	if nic := e.graph.Orders[len(e.graph.Orders)-1].NICIn; nic >= 0 && nic < len(e.kinds[0].paths.Machine.NICs) {
		reported = e.kinds[0].paths.Machine.NICs[nic].Micros
	}
	switch rule := e.rules.nicLatency; {
	case rule == nicLatencyReplaces && reported > 0:
		return reported
	case rule == nicLatencyAdds && e.protocol == simple: // once more for the flush
		return step + 2*reported
	case rule == nicLatencyAdds:
		return step + reported
	default:
		return step
	}
}

// latency returns the µs of an operation on no data.
func (e costModel) latency() float64 {
	base, local, network := e.rules.latency[e.algorithm].base[e.protocol], e.localStep(e.algorithm), e.networkStep()
	if e.rules.slowLL && e.nodes > 1 && e.protocol == ll {
		local *= 1.8
	}
	chain, depth := float64(e.Ranks()/e.nodes-1), float64(bits.Len(uint(e.nodes))-1)
	switch e.algorithm {
	case parse.Ring:
		return base + e.ringLatency(local, network)
	case parse.Tree:
		return base + 2*(chain*local+depth*network)
	case parse.PAT:
		return base + depth*network/3.5 + 2.8*float64(e.Ranks())
	case parse.CollNetDirect:
		return base + 2*(min(1, chain)*local+chain*e.rules.directFanMicros) + network
	case parse.CollNetChain:
		if e.rules.nicLatency != nicLatencyAdds {
			network = 0
		}
		return base + 2*chain*local + network
	}
	if e.rules.nvls == nvlsChained {
		network, depth = e.rules.latency[e.algorithm].network[simple], float64(e.nodes-1)
	}
	if e.algorithm == parse.NVLSTree {
		return base + local + 2*depth*network
	}
	return base + local + min(1, depth)*network
}

func (e costModel) ringLatency(local, network float64) float64 {
	if e.collective != parse.AllReduce && !gathers(e.collective) {
		return e.pipelineLatency()
	}
	crossings := float64(e.nodes - 1)
	if e.collective == parse.AllReduce {
		if e.rules.allReduceCrossesAll && e.nodes > 1 {
			crossings++
		}
		crossings *= 2
	}
	if e.rules.postOverhead && e.nodes > 1 {
		local = max(local, e.postOverhead())
	}
	return (e.ringSteps()-crossings)*local + crossings*network
}

// pipelineLatency is for broadcast and reduce. Like channels overlap their steps; unlike ones pay for each.
func (e costModel) pipelineLatency() float64 {
	constants, steps := parse.Ring, 1.0
	if e.graph.SameChannels == 0 {
		if steps = e.ringSteps(); e.protocol == simple {
			constants = parse.Tree
		}
	}
	if e.nodes > 1 {
		return steps * e.rules.latency[constants].network[e.protocol]
	}
	return steps * e.localStep(constants)
}

// postOverhead returns the µs that the CPU takes to post one step to the network.
func (e costModel) postOverhead() float64 {
	nanos := 1000
	if e.kinds[0].paths.Machine.CPUs[0].IsAMD() {
		nanos = 2000
	}
	micros := float64(e.setting("NCCL_NET_OVERHEAD", nanos)) / 1000
	if e.protocol == simple {
		return 3 * micros
	}
	return micros
}

// treeTenths holds the share of its bandwidth that a tree reaches, by protocol,
// at each power of two from 64 B to 512 MiB.
var treeTenths = [3][24]float64{
	{10, 10, 10, 10, 9, 8, 7, 7, 7, 7, 6, 5, 4, 4, 5, 6, 7, 8, 9, 10, 10, 10, 10, 10},
	{10, 10, 10, 10, 10, 9, 8, 8, 8, 7, 6, 6, 6, 6, 6, 6, 8, 9, 9, 9, 9, 10, 10, 10},
	{9, 9, 9, 9, 9, 9, 9, 8, 7, 6, 6, 5, 5, 5, 5, 6, 7, 8, 7, 7, 8, 9, 9, 9},
}

// micros returns NCCL's estimate for an operation of that size.
func (p *Plan) micros(collective parse.Collective, cost Cost, protocol int, bytes int64) float64 {
	latency, bandwidth := cost.Micros, cost.Bandwidth
	octave, octaves := max(0, bits.Len64(uint64(bytes)>>6)-1), len(treeTenths[protocol])
	switch {
	case p.rccl != nil:
		bandwidth *= p.rcclShare(cost.Algorithm, protocol, octave)
	case cost.Algorithm == parse.Tree:
		if octave < octaves-1 {
			bandwidth *= treeTenths[protocol][octave] / 10
		}
	case cost.Algorithm == parse.NVLSTree:
		if p.rules.correctsNVLSTree && octave < octaves && p.oldestSM >= 100 &&
			p.kinds[0].paths.Machine.CPUs[0].Arch != "arm64" {
			bandwidth *= treeTenths[protocol][octave] / 10
		}
	case cost.Algorithm == parse.Ring:
		if protocol == simple && collective == parse.AllReduce && p.nodes > 1 {
			latency *= p.plateau(bytes)
		}
	}
	// NCCL compares single-precision times, and of equal ones takes the first.
	return float64(float32(math.Min(latency+float64(bytes)/(1000*bandwidth), math.MaxFloat32)))
}

// plateau returns the factor by which a ring's latency rises once every rank has data to send.
func (p *Plan) plateau(bytes int64) float64 {
	perRank := 4096
	if p.rules.plateauByChannels {
		perRank = 64 * p.Counts.Coll
	}
	switch {
	case bytes < int64(perRank)*int64(p.Ranks()):
		return 1
	case p.oldestSM < p.rules.plateauSM:
		return 1.9
	default:
		return p.rules.plateau
	}
}
