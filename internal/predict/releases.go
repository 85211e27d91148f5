package predict

import (
	"slices"

	"github.com/ncclscope/ncclscope/parse"
)

// The span of NCCL versions whose rules are known.
const (
	oldestKnown parse.Version = 21100
	newestKnown parse.Version = 23099
)

// generation is a class of GPU for which NCCL keeps constants of its own.
type generation int

const (
	volta generation = iota // and all before
	ampere
	hopper
	blackwell
	generations
)

// release is everything about planning that differs between versions of NCCL.
type release struct {
	searchRules
	channelRules
	costRules
}

// searchRules is how a release searches for its graphs.
type searchRules struct {
	// The GB/s for each channel that the search tries, falling, on one node and on several.
	singleNodeSpeeds, networkSpeeds [generations][]float32
	// Bounds on the steps of the whole search, and of one attempt: with like channels, for a plain tree, and otherwise.
	totalSteps, sameSteps, treeSteps, attemptSteps int
	missingTypes                                   []parse.PathType

	nicOrder          nicOrder
	entry             entryRule
	heads             headRule
	doubling          doublingRule
	countsConnections bool // a NIC's maxconn bounds its channels
	readsBareGUIDs    bool
	keepsNICs         bool // on one node, the NICs stay in the topology

	treeMatchesRing   bool // the tree needs as many channels as the ring
	treeChecksReturn  bool // a tree's links must be as near on the way back
	simplerTree       bool // on Hopper, try one GPU facing the network in place of two
	fitsTotal         bool // begin with a speed at which the least number of channels fits a GPU
	boundsTypes       bool // try only the path types that the machine has
	oldGPUsTryAll     bool // but before Hopper go on to SYS
	splitNeedsTwo     bool // two NVLink islands need at least two channels
	sameAcrossAMD     bool // through the link between AMD sockets, channels stay alike
	raisesRing        bool // doubling comes first, and then rings and NVLS try higher speeds too
	startsRotate      bool // each channel starts its choice of NIC one further on
	neighboursFirst   bool // on NVSwitch, a GPU tries its neighbours first and skips PCI order
	neighboursOnly    bool
	spreadsOverHosts  bool    // under multi-node NVLink, every GPU's first NIC precedes any second one
	crossNICMargin    float32 // what crossing NICs must gain
	crossNICSticks    bool    // NCCL_CROSS_NIC=1 holds at every speed
	crossNICMode      int     // what the search records when it resorts to crossing NICs
	pairsCrossedRings bool    // crossing channels come in pairs that swap their NICs
	directGraph       bool    // CollNetDirect has a search of its own
}

// nicOrder says in which order channels try the NICs.
type nicOrder int

const (
	widestNICs     nicOrder = iota // only those with the widest path, fewest links first
	nicsByType                     // nearest first, each GPU starting at its own number
	localNICsFirst                 // each GPU's own, then nearest first
)

// entryRule says which GPUs a channel tries after its NIC.
type entryRule int

const (
	idleGPUsFirst entryRule = iota // the closest, those with PCIe to spare first
	rotatingGPUs                   // the closest, one further on for each channel
	ownerFirst                     // the NIC's own GPU, then the others as near
)

// headRule says how NVLS finds the GPU that faces each NIC.
type headRule int

const (
	headsWithoutGraph headRule = iota // NVLS borrows the ring's figures, on one node only
	headsSendOnly                     // only the way out is checked
	headsInTurn                       // one NIC for each head
	headsDistinct                     // the next NIC whose GPU is no head yet
)

// doublingRule says which fast channels are split in two.
type doublingRule int

const (
	doubleAll        doublingRule = iota // from 25 GB/s
	doubleUpToHopper                     // Hopper from 50 GB/s, later GPUs never
	doubleFew                            // after Ampere, from 50 GB/s or up to four channels
)

// channelRules is how a release counts its channels and deals work out to them.
type channelRules struct {
	mostChannels, mostHeads int
	hasCTALimits            bool
	nvlsLeastGPUs           int
	nvlsChannels            [generations]int
	nvlsSingleNodeChannels  int  // Blackwell on one node
	nvlsFollowsNICs         bool // Blackwell on several nodes goes by the NIC's speed
	coversNVLS              bool // the communicator has at least as many channels as NVLS
	collectivesSkipNVLS     bool // but other algorithms leave the added ones alone
	// Fast rings across nodes get twice the channels on GPUs up to this, while they have fewer than quadrupleBelow.
	quadrupleUpToSM, quadrupleBelow int
	doublesForTCPX                  bool
	swapsRings                      int // the least cross-NIC mode under which odd nodes swap paired rings; 0 for none
	swapsOnEvenCounts               bool

	peerChannels      int  // to a peer over the network
	peerChannelsScale bool // fewer in a large job, more for a GPU with several NICs
	peerChannelsByBW  bool
	p2pHasLL          bool
	p2pLLCountsIdle   bool  // LL's limit on a send is for all the peer's channels, even those that it leaves idle
	leastTraffic      int64 // bytes below which the scheduler does not spread work over another channel
	weighsLL          bool  // and it counts LL's bytes four times
	leastThreads      int
	treeUsesAll       bool // Tree always runs with every thread
}

// A latency in µs for each protocol: LL, LL128, Simple.
type latencies [3]float64

// algorithmLatencies is the fixed cost of an algorithm, and that of one step over each kind of link.
type algorithmLatencies struct {
	base, nvlink, pcie, network latencies
}

// A ceiling in GB/s on one node, on two, and on more.
type ceilings [generations][3]float64

// costRules is a release's cost model, from which it chooses an algorithm and a protocol.
type costRules struct {
	latency map[parse.Algorithm]*algorithmLatencies
	// llCeiling is for the whole operation, the others for each channel.
	llCeiling, ringLL128Ceiling, treeLL128Ceiling, treeCeiling, nvlsTreeCeiling ceilings
	busCeiling                                                                  [generations]float64
	newestGeneration                                                            generation
	exactGenerations                                                            bool // only the flagship GPU counts as its generation

	since       map[parse.Algorithm]parse.Version
	nvlsGathers bool // NVLS serves all_gather and reduce_scatter
	// nvlsGathersFar lets it do so across nodes, and sharpGathers lets CollNetDirect.
	nvlsGathersFar, sharpGathers bool
	plainCollNet                 bool // one CollNet algorithm, under that name
	nvls                         nvlsModel

	ringLLShare, ringLLGatherShare float64 // of Simple's bandwidth; the second on one node, without a reduction to all
	loneRingLL128Share             float64 // with one GPU per node
	plainTreeShare                 float64
	chainShare, directHopperShare  float64
	patShare                       float64
	directFanMicros                float64
	gathersAtFullRate              bool // only Ring turns busbw into algbw for all_gather and reduce_scatter

	allReduceCrossesAll bool // an all_reduce ring counts 2n network steps, not 2(n-1)
	nicLatency          nicLatencyRule
	slowLL              bool // across nodes, LL's steps inside a node cost 1.8 times as much
	postOverhead        bool // each step of a ring across nodes waits for the CPU
	loneTreeLatency     bool // with one GPU per node, every algorithm pays Tree's network latency
	// A Simple all_reduce ring across nodes has its latency raised from some size on: by 1.9 below plateauSM,
	// else by plateau.
	plateau           float64
	plateauSM         int
	plateauByChannels bool
	correctsNVLSTree  bool

	ll128GPUs      []int // nil for all from Volta on
	ll128Intra     parse.PathType
	ll128OverPXN   bool // from Hopper on
	ll128C2CSwitch bool
	ll128MixedGPUs bool // from Hopper on
	fallback       fallbackRule
	fp8AvoidsRing  bool
}

// nicLatencyRule says what becomes of the latency that a network plugin reports.
type nicLatencyRule int

const (
	nicLatencyIgnored nicLatencyRule = iota
	nicLatencyReplaces
	nicLatencyAdds
)

// nvlsModel is one of the successive models of NVLS's cost.
type nvlsModel int

const (
	nvlsAsRing nvlsModel = iota
	nvlsChained
	nvlsByNarrowest
	nvlsGatherAware
	nvlsByEfficiency
)

// fallbackRule says what runs a collective for which NCCL_ALGO leaves nothing.
type fallbackRule int

const (
	ringAlwaysOn    fallbackRule = iota // NCCL_ALGO cannot turn Ring off, except for all_reduce
	ringAnyProtocol                     // Ring, whatever NCCL_PROTO says
	ringAsAllowed
	noFallback
)

func withSpeed(speeds []float32, added ...float32) []float32 {
	speeds = slices.Concat(speeds, added)
	slices.Sort(speeds)
	slices.Reverse(speeds)
	return speeds
}

// setSpeeds gives a generation, and those after it, new speeds to try.
func (r *release) setSpeeds(from generation, alone, network []float32) {
	for g := from; g < generations; g++ {
		r.singleNodeSpeeds[g], r.networkSpeeds[g] = alone, withSpeed(network, 2.4, 1.2, 0.24, 0.12)
	}
}

// addSpeeds adds to the speeds of a generation and those after it.
func (r *release) addSpeeds(from generation, alone, network []float32) {
	for g := from; g < generations; g++ {
		r.singleNodeSpeeds[g], r.networkSpeeds[g] = withSpeed(r.singleNodeSpeeds[g], alone...), withSpeed(r.networkSpeeds[g], network...)
	}
}

// setSimple changes the steps of an algorithm under the Simple protocol.
func (r *release) setSimple(algorithm parse.Algorithm, nvlink, pcie, network float64) {
	l := r.latency[algorithm]
	l.nvlink[simple], l.pcie[simple], l.network[simple] = nvlink, pcie, network
}

// changes lists what each release changed, oldest first.
var changes = []struct {
	since parse.Version
	apply func(*release)
}{
	{0, func(r *release) {
		r.setSpeeds(volta, []float32{44, 30, 22, 18, 15, 12, 10, 9, 7, 6, 5, 4, 3},
			[]float32{48, 30, 24, 22, 18, 15, 12, 10, 9, 7, 6, 5, 4, 3})
		r.totalSteps, r.sameSteps, r.treeSteps, r.attemptSteps = 3<<19, 1<<10, 1<<17, 1<<18
		r.missingTypes = []parse.PathType{parse.PathC2C, parse.PathP2C, parse.PathPXN}
		r.countsConnections, r.crossNICMode = true, 1
		r.mostChannels, r.mostHeads, r.peerChannels = 32, 8, 1
		r.latency = map[parse.Algorithm]*algorithmLatencies{
			parse.Tree: {
				latencies{4.4, 4.4, 0}, latencies{.52, 1.25, 28}, latencies{1, 1.9, 28}, latencies{5, 8.5, 28},
			},
			parse.Ring: {
				latencies{3.6, 10, 8.4}, latencies{.47, 1.9, 3.4}, latencies{1, 2.5, 5.7}, latencies{2.7, 4, 9.6},
			},
			parse.CollNetDirect: {}, parse.CollNetChain: {}, parse.NVLS: {}, parse.NVLSTree: {}, parse.PAT: {},
		}
		r.setSimple(parse.CollNetDirect, 8, 8, 10.7)
		r.setSimple(parse.CollNetChain, 8, 8, 10.7)
		r.since = map[parse.Algorithm]parse.Version{
			parse.CollNetChain: 21400, parse.NVLS: 21700, parse.NVLSTree: 21800, parse.PAT: 22300,
		}
		r.llCeiling = ceilings{{39, 39, 20.4}, {87.7, 22.5, 19}, {87.7, 22.5, 19}}
		r.treeCeiling = ceilings{{26.5, 18.5, 10}, {24, 23.6, 17.8}, {24, 23.6, 17.8}}
		r.ringLL128Ceiling = ceilings{{20, 20, 20}, {20, 20, 20}, {20, 20, 20}}
		r.treeLL128Ceiling = r.ringLL128Ceiling
		r.busCeiling[ampere], r.newestGeneration, r.exactGenerations = 235, ampere, true
		r.ringLLShare, r.ringLLGatherShare, r.loneRingLL128Share = 1.0/4, 1.0/3, 0.7
		r.plainTreeShare, r.chainShare, r.directHopperShare, r.directFanMicros = 1, 0.75, 1, 0.5
		r.plainCollNet, r.slowLL, r.plateau = true, true, 1.9
		r.ll128GPUs, r.ll128Intra = []int{70, 80}, parse.PathNVL
	}},
	{21200, func(r *release) {
		r.totalSteps, r.sameSteps, r.treeSteps, r.attemptSteps = 1<<18, 1<<8, 1<<14, 1<<14
		r.missingTypes = []parse.PathType{parse.PathC2C, parse.PathP2C}
		r.nicOrder, r.peerChannels = nicsByType, 2
		r.latency[parse.Ring].network[simple] = 28
		r.allReduceCrossesAll, r.nicLatency = true, nicLatencyReplaces
	}},
	{21300, func(r *release) { r.leastThreads = 3 * warp }},
	{21400, func(r *release) {
		r.latency[parse.Ring].network[simple] = 9.6
		r.plainCollNet, r.p2pHasLL = false, true
	}},
	{21500, func(r *release) {
		r.addSpeeds(volta, nil, []float32{28})
		r.newestGeneration, r.ll128GPUs = hopper, []int{70, 80, 90}
	}},
	{21600, func(r *release) {
		r.setSpeeds(hopper, []float32{66, 33, 24, 20, 15, 12, 6, 3}, []float32{48, 45, 30, 24, 15, 12, 6, 3})
		r.doubling = doubleUpToHopper
	}},
	{21700, func(r *release) {
		r.hasCTALimits, r.nvlsLeastGPUs, r.nvlsChannels = true, 2, [generations]int{hopper: 16, blackwell: 16}
		r.latency[parse.NVLS].base[simple], r.nvlsGathers = 40, true
		r.ringLL128Ceiling[hopper], r.treeLL128Ceiling[hopper] = [3]float64{36.7, 36.7, 36.7}, [3]float64{36.7, 36.7, 36.7}
		r.treeCeiling[hopper], r.busCeiling[hopper], r.exactGenerations = [3]float64{38.7, 41.4, 33}, 370, false
		r.plateau, r.plateauSM, r.ll128OverPXN = 1.5, 90, true
	}},
	{21800, func(r *release) {
		r.setSpeeds(volta, []float32{40, 30, 20, 18, 15, 12, 10, 9, 7, 6, 5, 4, 3},
			[]float32{48, 30, 28, 24, 20, 18, 15, 12, 10, 9, 7, 6, 5, 4, 3})
		r.setSpeeds(hopper, []float32{60, 40, 30, 24, 20, 15, 12, 6, 3},
			[]float32{48, 45, 42, 40, 30, 24, 15, 12, 6, 3})
		r.heads, r.treeMatchesRing, r.fitsTotal, r.crossNICMargin = headsSendOnly, true, true, 0.15
		r.nvlsLeastGPUs, r.quadrupleUpToSM, r.quadrupleBelow = 3, 90, 17
		tree, ring := r.latency[parse.Tree], r.latency[parse.Ring]
		tree.base, tree.nvlink[ll] = latencies{6.8, 14, 0}, 0.6
		ring.base, ring.nvlink[ll], ring.network[simple] = latencies{6.6, 14, 8.4}, 0.6, 14
		r.setSimple(parse.CollNetChain, 4.75, 8, 14)
		r.setSimple(parse.NVLS, 0, 0, 18)
		r.setSimple(parse.NVLSTree, 0, 0, 19)
		r.latency[parse.NVLS].base[simple], r.latency[parse.NVLSTree].base[simple] = 23, 23
		r.busCeiling, r.nvls, r.nvlsGathers = [generations]float64{}, nvlsChained, false
		r.chainShare, r.directHopperShare = 1, 0.85
		r.nicLatency, r.slowLL, r.postOverhead = nicLatencyAdds, false, true
		r.plateau, r.plateauSM, r.plateauByChannels, r.ll128Intra = 1.4, 80, true, parse.PathNVB
	}},
	{21803, func(r *release) {
		r.addSpeeds(hopper, nil, []float32{20, 17.5})
		r.totalSteps, r.nicOrder, r.doubling = 5<<16, localNICsFirst, doubleFew
		r.countsConnections, r.treeChecksReturn, r.simplerTree = false, true, true
		r.setSimple(parse.Tree, 4, 6, 14)
		r.treeLL128Ceiling[hopper][2], r.treeCeiling[hopper][2], r.plainTreeShare = 29, 36, 0.85
	}},
	{21900, func(r *release) {
		r.addSpeeds(hopper, []float32{50}, []float32{22})
		r.totalSteps, r.entry, r.heads = 1<<19, rotatingGPUs, headsInTurn
		r.sameAcrossAMD, r.raisesRing, r.startsRotate, r.neighboursFirst, r.crossNICSticks = true, true, true, true, true
		r.setSimple(parse.Tree, 28, 28, 28)
		r.setSimple(parse.CollNetDirect, 3.7, 3.7, 31)
		r.setSimple(parse.CollNetChain, 2.8, 2.8, 30)
		r.setSimple(parse.NVLS, 23, 0, 18)
		r.setSimple(parse.NVLSTree, 23, 0, 14)
		r.latency[parse.NVLS].base[simple], r.latency[parse.NVLSTree].base[simple] = 0, 0
		r.nvls, r.nvlsGathers, r.directFanMicros, r.fallback = nvlsByNarrowest, true, 0.4, ringAnyProtocol
	}},
	{22000, func(r *release) {
		r.crossNICMargin, r.pairsCrossedRings, r.swapsRings, r.swapsOnEvenCounts = 0, true, 1, true
		r.quadrupleBelow, r.coversNVLS, r.collectivesSkipNVLS, r.peerChannelsScale = 16, true, true, true
		r.sharpGathers = true
	}},
	{22100, func(r *release) {
		r.addSpeeds(hopper, []float32{11}, nil)
		r.neighboursOnly, r.swapsOnEvenCounts, r.mostHeads = true, false, 32
		r.latency[parse.NVLS].nvlink[simple], r.latency[parse.NVLSTree].nvlink[simple] = 25, 25
		r.llCeiling[hopper], r.ringLLShare, r.ringLLGatherShare = [3]float64{141, 45, 35}, 0.5, 0.5
	}},
	{22200, func(r *release) {
		r.heads, r.directGraph = headsDistinct, true
		r.doublesForTCPX, r.collectivesSkipNVLS, r.leastTraffic, r.treeUsesAll = true, false, 512, true
		r.fallback, r.p2pLLCountsIdle = ringAsAllowed, true
	}},
	{22300, func(r *release) {
		r.crossNICMode, r.leastTraffic = 2, 16<<10
		r.setSimple(parse.Tree, 4, 4, 14)
		r.latency[parse.Tree].base[simple], r.latency[parse.PAT].base[simple] = 8.4, 8
		r.loneRingLL128Share, r.patShare, r.gathersAtFullRate = 0.92, 0.85, true
		r.allReduceCrossesAll, r.loneTreeLatency = false, true
	}},
	{22400, func(r *release) { r.patShare, r.fallback, r.fp8AvoidsRing = 0.75, noFallback, true }},
	{22500, func(r *release) {
		r.singleNodeSpeeds[blackwell] = []float32{90, 80, 70, 60, 50, 40, 30, 24, 20, 19}
		r.boundsTypes = true
		r.mostChannels, r.nvlsChannels[blackwell], r.quadrupleUpToSM = 64, 32, 999
		for _, table := range []*ceilings{&r.llCeiling, &r.ringLL128Ceiling, &r.treeLL128Ceiling, &r.treeCeiling} {
			for nodes, ceiling := range table[hopper] {
				table[blackwell][nodes] = 2 * ceiling
			}
		}
		r.newestGeneration, r.ll128GPUs = blackwell, []int{70, 80, 90, 100, 120}
	}},
	{22600, func(r *release) {
		r.missingTypes, r.splitNeedsTwo, r.swapsRings = []parse.PathType{parse.PathP2C}, true, 2
		r.weighsLL = true
	}},
	{22700, func(r *release) {
		r.setSpeeds(blackwell, withSpeed(r.singleNodeSpeeds[blackwell], 18),
			[]float32{47.9, 45, 42, 40, 30, 24, 22, 20, 17.5, 15, 12, 6, 3})
		r.missingTypes, r.nvlsSingleNodeChannels = nil, 24
		r.nvls, r.nvlsGathersFar, r.ll128GPUs, r.ll128C2CSwitch = nvlsGatherAware, true, nil, true
	}},
	{22705, func(r *release) {
		r.setSpeeds(blackwell, r.singleNodeSpeeds[blackwell],
			[]float32{48, 45.1, 42, 40, 30, 24, 22, 20, 17.5, 15, 12, 6, 3})
		r.entry, r.spreadsOverHosts = ownerFirst, true
	}},
	{22706, func(r *release) { r.addSpeeds(blackwell, nil, []float32{96}) }},
	{22800, func(r *release) {
		r.readsBareGUIDs, r.nvlsLeastGPUs, r.coversNVLS, r.nvls = true, 2, false, nvlsByEfficiency
		r.latency[parse.PAT].network[simple] = 14
		r.treeLL128Ceiling[blackwell], r.treeCeiling[blackwell] = [3]float64{55.6, 31.67, 20}, [3]float64{70, 42.8, 24}
		r.nvlsTreeCeiling = ceilings{hopper: {0, 57.7, 45.5}, blackwell: {0, 96, 43.1}}
	}},
	{22807, func(r *release) { r.keepsNICs, r.ringLL128Ceiling[blackwell][1] = true, 34.6 }},
	{22809, func(r *release) {
		r.nvlsTreeCeiling[blackwell][2], r.latency[parse.NVLSTree].network[simple] = 43.8, 20.9
	}},
	{22900, func(r *release) {
		r.addSpeeds(blackwell, []float32{45}, nil)
		r.oldGPUsTryAll, r.peerChannelsByBW, r.leastTraffic, r.p2pLLCountsIdle = true, true, 32<<10, false
		r.ringLL128Ceiling[blackwell], r.correctsNVLSTree = [3]float64{34.5, 34.6, 34.5}, true
	}},
	{22907, func(r *release) {
		r.addSpeeds(blackwell, nil, []float32{80})
		r.ringLL128Ceiling[blackwell] = [3]float64{40, 40, 40}
	}},
	{23000, func(r *release) {
		r.addSpeeds(blackwell, nil, []float32{86})
		r.nvlsFollowsNICs, r.nvlsTreeCeiling[blackwell][2], r.ll128MixedGPUs = true, 80, true
	}},
}

// nearestKnown returns the version whose rules stand for the one given: the newest
// for an unknown one, and the last patch for one that names none, such as "2.27".
func nearestKnown(version parse.Version) parse.Version {
	switch {
	case version == 0:
		return newestKnown
	case version%100 == 0:
		version += 99
	}
	return min(max(version, oldestKnown), newestKnown)
}

func releaseOf(version parse.Version) *release {
	r := &release{}
	for _, change := range changes {
		if version >= change.since {
			change.apply(r)
		}
	}
	return r
}

func generationOf(sm int) generation {
	return generation(min(max(sm/10-7, int(volta)), int(blackwell)))
}
