package predict

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/routing"
	"github.com/ncclscope/ncclscope/parse"
)

// channelLimit is the most channels that any build has; a log that states more is not believed.
const channelLimit = 256

func (p *Plan) wantsCollNet() bool {
	return p.Cluster.SHARP && p.rccl == nil && p.setting("NCCL_COLLNET_ENABLE", 1) != 0
}

// collNetObstacle says why the switches cannot reduce, or is empty.
func (p *Plan) collNetObstacle() string {
	const mostGPUs = 8
	switch threshold := max(2, p.setting("NCCL_COLLNET_NODE_THRESHOLD", 2)); {
	case p.nodes < threshold:
		return fmt.Sprintf("needs at least %d nodes", threshold)
	case !p.Cluster.SHARP:
		return "needs SHARP switches and a CollNet plugin (--assume sharp=on)"
	case !p.wantsCollNet():
		return "turned off by NCCL_COLLNET_ENABLE=0"
	case p.jobGraphs[chainGraph] == nil:
		return "the search finds no channels through NICs that offer CollNet"
	case p.mostNodeGPUs() > mostGPUs && !p.rules.directGraph:
		return "needs at most 8 GPUs per node"
	}
	return ""
}

// nvlsObstacle says why a node cannot use NVLink SHARP, or is empty.
func (p *Plan) nvlsObstacle(n *node) string {
	oldest, _ := smRange(n.paths.Machine)
	switch {
	case p.rccl != nil || oldest < 90 || n.paths.GPUToSwitch == nil:
		return "needs Hopper or later GPUs on an NVSwitch"
	case p.setting("NCCL_NVLS_ENABLE", 2) == 0:
		return "turned off by NCCL_NVLS_ENABLE=0"
	case p.Cluster.NoMulticast:
		return "the driver offers no multicast"
	case len(n.offsets) < p.rules.nvlsLeastGPUs:
		return fmt.Sprintf("needs at least %d GPUs per node", p.rules.nvlsLeastGPUs)
	case p.rules.heads == headsWithoutGraph && n.networked:
		return "works on one node only before NCCL 2.18"
	}
	return ""
}

func (p *Plan) mostNodeGPUs() int {
	most := 0
	for _, n := range p.kinds {
		most = max(most, len(n.offsets))
	}
	return most
}

// countChannels turns the searched channels into those of the communicator.
func (p *Plan) countChannels() {
	p.Counts.NVLS = p.nvlsChannels()
	p.copiedFrom = routing.UpTo(min(2*p.jobGraphs[ringGraph].Channels, p.rules.mostChannels))
	p.resize(p.usualChannels())
	most := p.setting("NCCL_MAX_NCHANNELS", p.setting("NCCL_MAX_NRINGS", channelLimit))
	least := p.setting("NCCL_MIN_NCHANNELS", p.setting("NCCL_MIN_NRINGS", 0))
	leastCTAs, mostCTAs := p.ctaLimits()
	p.resize(min(len(p.copiedFrom), max(most, 1), mostCTAs))
	p.resize(max(len(p.copiedFrom), min(max(least, leastCTAs), p.rules.mostChannels)))
	p.collectiveChannels = len(p.copiedFrom)
	if p.rules.coversNVLS {
		p.resize(max(len(p.copiedFrom), p.Counts.NVLS))
	}
	stated := p.Cluster.Stated.Counts.Value
	if stated.Coll > 0 && stated.Coll <= channelLimit {
		p.resize(stated.Coll)
	} else if rings := len(p.Cluster.Stated.Rings); rings > len(p.copiedFrom) {
		p.resize(min(rings, channelLimit))
	}
	p.Counts.Coll, p.Counts.Line = len(p.copiedFrom), stated.Line
	if !p.rules.collectivesSkipNVLS || p.Counts.Coll != p.Counts.NVLS {
		p.collectiveChannels = p.Counts.Coll
	}
	if p.collNetObstacle() == "" {
		p.Counts.CollNet = p.Counts.Coll
	}
	p.countP2PChannels()
	if stated.P2P > 0 && stated.P2P <= channelLimit && stated.P2PPerPeer > 0 {
		p.Counts.P2P, p.Counts.P2PPerPeer = stated.P2P, min(stated.P2PPerPeer, stated.P2P)
	}
}

// resize drops channels, or adds copies of the first ones.
func (p *Plan) resize(count int) {
	for c := 0; len(p.copiedFrom) < count; c++ {
		p.copiedFrom = append(p.copiedFrom, p.copiedFrom[c])
	}
	p.copiedFrom = p.copiedFrom[:count]
}

// usualChannels returns the number of channels before the user's limits.
func (p *Plan) usualChannels() int {
	const fastRing, enough = 45, 16
	count := len(p.copiedFrom)
	if p.rccl != nil {
		return p.rcclChannels()
	}
	if chain := p.jobGraphs[chainGraph]; p.collNetObstacle() == "" && chain.IntraBandwidth > chain.InterBandwidth && p.Ranks() > p.nodes {
		count = min(count+count/2, p.rules.mostChannels)
	}
	fast := p.oldestSM >= 90 && p.oldestSM <= p.rules.quadrupleUpToSM &&
		p.jobGraphs[ringGraph].IntraBandwidth > fastRing
	if fast && p.nodes > 1 && count < p.rules.quadrupleBelow {
		count *= 2
	}
	unpacks := p.Cluster.Network == hardware.TCPX && p.nodes > 1 && p.setting("NCCL_UNPACK_DOUBLE_NCHANNELS", 1) != 0
	if p.rules.doublesForTCPX && unpacks && count < enough {
		count *= 2
	}
	return count
}

func (p *Plan) ctaLimits() (least, most int) {
	least, most = 1, p.rules.mostChannels
	if asked := p.setting("NCCL_MAX_CTAS", 0); p.rules.hasCTALimits && asked > 0 {
		most = min(asked, most)
	}
	if p.rules.hasCTALimits {
		least = min(max(p.setting("NCCL_MIN_CTAS", 1), 1), most)
	}
	return least, most
}

// nvlsChannels returns the number of channels for NVLS. Where there are none, it notes why.
func (p *Plan) nvlsChannels() int {
	for _, n := range p.kinds {
		if p.whyNoNVLS = p.nvlsObstacle(n); p.whyNoNVLS != "" {
			return 0
		}
	}
	stated := p.Cluster.Stated.Counts
	switch {
	case !p.version.AtLeast(2, 17):
		return 0
	case p.jobGraphs[p.graphOf(parse.NVLS)] == nil:
		p.whyNoNVLS = "the search finds no GPU and NIC to serve as a head"
		return 0
	case stated.Value.Coll > 0 && stated.Value.NVLS == 0:
		p.whyNoNVLS = "the log shows 0 NVLS channels"
		return 0
	case stated.Value.NVLS > 0 && stated.Value.NVLS <= channelLimit:
		return stated.Value.NVLS
	}
	least, most := p.ctaLimits()
	return max(least, min(most, p.setting("NCCL_NVLS_NCHANNELS", p.usualNVLSChannels())))
}

func (p *Plan) usualNVLSChannels() int {
	const fewer, fastNIC, fastestNIC = 24, 48, 96
	usual := p.rules.nvlsChannels[generationOf(p.oldestSM)]
	switch {
	case p.oldestSM < 100:
		return usual
	case p.nodes == 1 && p.rules.nvlsSingleNodeChannels > 0:
		return p.rules.nvlsSingleNodeChannels
	case !p.rules.nvlsFollowsNICs || p.nodes <= 2:
		return usual
	}
	slowest := float64(fastestNIC)
	for _, n := range p.kinds {
		for gpu := range n.offsets {
			for _, nic := range n.paths.LocalNICs(gpu) {
				slowest = min(slowest, n.paths.GPUToNIC[gpu][nic].Bandwidth)
			}
		}
	}
	if slowest < fastNIC || slowest >= fastestNIC && p.mostNodeGPUs() > 8 {
		return usual
	}
	return fewer
}

func powerOfTwoFrom(n int) int { return 1 << bits.Len(uint(max(n, 1)-1)) }

func divideUp[T int | int64](a, b T) T { return (a + b - 1) / b }

// countP2PChannels works out the channels for sends and receives: in all, and to one peer.
func (p *Plan) countP2PChannels() {
	const peersPerBatch = 8
	total := min(p.Counts.Coll, p.setting("NCCL_MAX_P2P_NCHANNELS", channelLimit))
	total = min(max(total, p.setting("NCCL_MIN_P2P_NCHANNELS", 1), 1), p.rules.mostChannels)
	perPeer := total
	for _, n := range p.kinds {
		for gpu := range n.offsets {
			perPeer = min(perPeer, p.channelsToPeers(n, gpu, total))
		}
	}
	if p.rccl == &mi300Model {
		if total, perPeer = min(total, 64), 2; p.nodes == 1 {
			perPeer = min(total, 8)
		}
	}
	total, perPeer = powerOfTwoFrom(total), powerOfTwoFrom(perPeer)
	if p.rules.peerChannelsByBW && p.rccl == nil && p.nodes > 1 && p.setting("NCCL_NCHANNELS_PER_NET_PEER", 0) <= 0 {
		for perPeer > 1 && perPeer*divideUp(p.Ranks(), peersPerBatch) > total {
			perPeer /= 2
		}
	}
	p.Counts.P2P, p.Counts.P2PPerPeer = total, perPeer
}

// channelsToPeers returns the fewest channels that a GPU wants to any peer.
func (p *Plan) channelsToPeers(n *node, gpu, total int) int {
	fewest := total
	if n.networked {
		fewest = p.channelsToNetwork(n, gpu, total)
	}
	bundles := n.paths.Machine.GPUs[gpu].NVLinks
	for peer, path := range n.paths.GPUToGPU[gpu] {
		if peer == gpu {
			continue
		}
		links := 1
		if path.Type == parse.PathNVL && len(bundles) > 0 {
			i := slices.IndexFunc(bundles, func(b hardware.NVLink) bool { return b.Target == peer })
			links = bundles[max(i, 0)].Count
		}
		fewest = min(fewest, 2*links)
	}
	return fewest
}

func (p *Plan) channelsToNetwork(n *node, gpu, total int) int {
	if asked := p.setting("NCCL_NCHANNELS_PER_NET_PEER", 0); asked > 0 {
		return asked
	}
	count := p.rules.peerChannels
	if !p.rules.peerChannelsScale {
		return count
	}
	// As many NICs as it takes to match the GPU's own link.
	nics, bandwidth, toCPU := 0, 0.0, n.paths.GPUToCPU[gpu]
	candidates := n.paths.NearestNICs(gpu)
	if p.rules.peerChannelsByBW {
		candidates = n.paths.LocalNICs(gpu)
	}
	for _, nic := range candidates {
		if bandwidth < toCPU.Bandwidth {
			nics, bandwidth = nics+1, bandwidth+n.paths.GPUToNIC[gpu][nic].Bandwidth
		}
	}
	if p.rules.peerChannelsByBW {
		return max(nics, divideUp(int(bandwidth), max(1, p.setting("NCCL_P2P_PER_CHANNEL_NET_BW", 14))))
	}
	if count*p.Ranks() > 4*total {
		count = 1
	}
	if len(toCPU.Links) == 1 { // NCCL knows the GPU's link only where it ends at the CPU
		count = max(count, nics)
	}
	return count
}
