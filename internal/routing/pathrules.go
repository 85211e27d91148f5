package routing

import (
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/parse"
)

// pathRules is what a release of NCCL assumes about links, and how it routes over them.
type pathRules struct {
	// GB/s of one NVLink.
	voltaNVLink, hopperNVLink, blackwellNVLink float64
	// GB/s between NUMA nodes.
	skylakeSocket, sapphireSocket, emeraldSocket, amdSocket float64

	c2c              parse.PathType // the type of a C2C link; PathDIS where NCCL does not know them
	mergesFunctions  bool           // the functions of a PCI device are one card
	flattensFamilies bool           // a Broadcom switch absorbs any inner switch of its generation, Gen5 too
	knowsSwitchPeers bool
	ranksByType      bool // of two routes, the nearer type wins; before, the one with fewer links

	p2pAcrossAMD   bool // P2P crosses an AMD CPU whatever the number of GPUs
	prefersNetwork bool // two GPUs talk through their NICs where that is faster
	marksNetwork   bool // and their path then has the type NET

	ampereReads    bool // from Ampere on, GDR sends need no NVLink
	keepsFarPaths  bool // a path through a CPU stays as it is when GDR is off
	gdrOverC2C     int  // the default of NCCL_NET_GDR_C2C, or -1 where there is no such variable
	hasP2C         bool
	p2cOnlyNearest bool // only a GPU's nearest NICs are P2C, and P2C is a GDR level of its own

	relay         relayRule
	relayOverC2C  int // the default of NCCL_PXN_C2C
	relayNeedsGDR bool

	sharesNICs     bool // a GPU takes its share of its nearest NICs, not just one
	ownerIsNearest bool // a NIC belongs to one of the GPUs nearest to it
	wrapsDevice    bool // a GPU's share is picked by its place among the GPUs near the NIC
	hasNICPolicy   bool // NCCL_NETDEVS_POLICY
}

// relayRule says through which GPU another one may send (PXN).
type relayRule uint8

const (
	relayNever    relayRule = iota
	relayIfFar              // any NVLink peer beside the NIC, for a GPU that is not
	relayIfFaster           // the same, and also where the peer's path is wider
	relayThroughOwner
)

const (
	// unlimited is NCCL's figure for a link that it takes to be no limit.
	unlimited       = 5000.0
	broadwellSocket = 6.0
)

// pathChanges lists what each release changed, oldest first.
var pathChanges = []struct {
	since parse.Version
	apply func(*pathRules)
}{
	{0, func(r *pathRules) {
		r.voltaNVLink, r.hopperNVLink, r.blackwellNVLink = 22, 22, 22
		r.skylakeSocket, r.sapphireSocket, r.emeraldSocket, r.amdSocket = 9, 9, 9, unlimited
		r.c2c, r.gdrOverC2C = parse.PathDIS, -1
		r.mergesFunctions, r.p2pAcrossAMD = true, true
	}},
	{21200, func(r *pathRules) { r.relay = relayIfFar }},
	{21400, func(r *pathRules) { r.relay, r.prefersNetwork = relayIfFaster, true }},
	{21800, func(r *pathRules) {
		r.voltaNVLink, r.hopperNVLink, r.blackwellNVLink = 20, 20, 20
		r.skylakeSocket, r.sapphireSocket, r.emeraldSocket = 10, 10, 10
		r.relay, r.marksNetwork, r.sharesNICs = relayThroughOwner, true, true
	}},
	{21900, func(r *pathRules) {
		r.amdSocket, r.c2c = 16, parse.PathNVL
		r.ampereReads, r.ownerIsNearest = true, true
	}},
	{22000, func(r *pathRules) { r.hopperNVLink, r.blackwellNVLink, r.flattensFamilies = 20.6, 20.6, true }},
	{22100, func(r *pathRules) { r.keepsFarPaths = true }},
	{22200, func(r *pathRules) { r.knowsSwitchPeers = true }},
	{22300, func(r *pathRules) { r.p2pAcrossAMD = false }},
	{22400, func(r *pathRules) { r.mergesFunctions = false }},
	{22500, func(r *pathRules) { r.blackwellNVLink = 40 }},
	{22600, func(r *pathRules) { r.sapphireSocket, r.emeraldSocket, r.c2c, r.gdrOverC2C = 22, 40, parse.PathC2C, 0 }},
	{22700, func(r *pathRules) { r.blackwellNVLink, r.gdrOverC2C, r.hasP2C = 40.1, 1, true }},
	{22800, func(r *pathRules) { r.relayOverC2C, r.hasNICPolicy = 1, true }},
	{22900, func(r *pathRules) { r.p2cOnlyNearest = true }},
	{23000, func(r *pathRules) { r.relayNeedsGDR = true }},
	{23007, func(r *pathRules) { r.ranksByType, r.wrapsDevice = true, true }},
}

// pathRulesOf returns the rules of a version, and the newest for an unknown one.
func pathRulesOf(version parse.Version) *pathRules {
	if version%100 == 0 && version != 0 { // "2.30" stands for its last patch
		version += 99
	}
	var rules pathRules
	for _, change := range pathChanges {
		if version == 0 || version >= change.since {
			change.apply(&rules)
		}
	}
	return &rules
}

// nvlinkBandwidth returns the GB/s of one NVLink or xGMI link of the GPU.
func (r *pathRules) nvlinkBandwidth(gpu hardware.GPU) float64 {
	switch {
	case gpu.GFX == "gfx90a":
		return 36
	case gpu.GFX >= "gfx94" && gpu.GFX < "gfx99":
		return 48
	case gpu.GFX != "":
		return 24
	case gpu.SM >= 100:
		return r.blackwellNVLink
	case gpu.SM >= 90:
		return r.hopperNVLink
	case gpu.SM == 86:
		return 12
	case gpu.SM/10 == 6:
		return 18
	default:
		return r.voltaNVLink
	}
}

// socketBandwidth returns the GB/s from a NUMA node to another.
func (r *pathRules) socketBandwidth(cpu hardware.CPU) float64 {
	xeon := cpu.IsIntel() && cpu.Family == 6
	switch {
	case cpu.Arch == "ppc64":
		return 32
	case cpu.IsAMD():
		return r.amdSocket
	case xeon && cpu.Model >= 0xcf:
		return r.emeraldSocket
	case xeon && cpu.Model >= 0x8f:
		return r.sapphireSocket
	case xeon && cpu.Model >= 0x55:
		return r.skylakeSocket
	case cpu.IsZhaoxin() && cpu.Family == 7 && cpu.Model == 0x5b:
		return 9
	case cpu.IsIntel(), cpu.IsZhaoxin(), cpu.Arch == "arm64":
		return broadwellSocket
	default:
		return unlimited
	}
}

// absorbs reports whether NCCL takes a switch and one below it for two levels of one Broadcom switch.
func (r *pathRules) absorbs(outer, inner uint64) bool {
	const (
		model     = ^uint64(0xfff)
		gen4      = 0x1000c0101000a000
		gen5Outer = 0x1000c03010000000
		gen5Inner = 0x1000c03010001000
	)
	if !r.flattensFamilies {
		return outer&model == gen4 && inner == outer
	}
	return outer&model == gen4 && inner&model == gen4 || outer&model == gen5Outer && inner&model == gen5Inner
}
