package replay

import (
	"fmt"
	"math"
	"slices"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/parse"
)

// spread is how much longer, and how much shorter, a sound run may take, as factors.
type spread struct{ longer, shorter float64 }

func (s spread) and(other spread) spread {
	return spread{s.longer * other.longer, s.shorter * other.shorter}
}

// mediumSpreads holds how much sound hardware of one description varies.
var mediumSpreads = [mediums]spread{
	mediumNVLink:      {1.09, 1.05},
	mediumPort:        {1.17, 1.06},
	mediumPCIe:        {1.45, 1.3},
	mediumC2C:         {1.45, 1.3},
	mediumSocket:      {1.7, 1.5},
	mediumHostMemory:  {1.4, 1.4},
	mediumHostReads:   {1.5, 1.5},
	mediumProxy:       {1.5, 1.5},
	mediumPeerChannel: {1.5, 1.6},
}

var (
	// Fixed costs turn on CPUs, drivers, clocks and switches, none of which a log describes.
	fixedCostSpread = spread{1.9, 1.5}
	// RCCL's choices are estimated, where NCCL's are worked out.
	rcclSpread = spread{1.18, 1.08}
	// TCP and Omni-Path run as fast as the CPU, its offloads and the MTU let them.
	cpuTransferSpread = spread{2, 2}
	// A guess may be a generation off either way.
	guessSpread = spread{1.6, 1.4}
	// What passes through host memory vies with all else that the CPUs do, even where another link is the busiest.
	stagedSpread = spread{1.7, 1}
	// Sends and receives scatter that traffic over many small buffers, which some hosts take badly.
	stagedPairsSpread = spread{2.5, 1}
	// A thread that drives several GPUs merges the rounds of a hypercube, which then share channels.
	hypercubeSpread = spread{1.5, 1.2}
	// Registered buffers skip copies that the replay makes.
	registeredSpread = spread{1, 1.25}
	// Symmetric buffers let NCCL run kernels of one or two steps in place of a ring's.
	symmetricSpread = spread{1, 3}
	// Across nodes, all pairs at once test the switches' buffers and routing as no ring does.
	allToAllSpread = spread{1.2, 1}
	// Few runs span two NVLink domains. The only one on more took twice the replay's time,
	// on a network of which nothing is known.
	racksSpread, manyRacksSpread = spread{1.25, 1.1}, spread{1.4, 1}
)

// bounds returns the range of a run with no hidden fault. The time in which the
// busiest link works varies as that link does, and the rest as latencies do.
// A link that is not quite the limit may become it.
func (e *Engine) bounds(collective parse.Collective, o Outcome, links []linkUsage) (low, high float64) {
	var busy, longest, shortest float64
	for _, u := range links {
		s := e.linkSpread(u).and(e.guessedLinkSpread(u))
		busy, longest, shortest = max(busy, u.micros), max(longest, u.micros*s.longer), max(shortest, u.micros/s.shorter)
	}
	rest, latency := max(0, o.Micros-busy), e.latencySpread(busy/o.Micros)
	longest, shortest = longest+rest*latency.longer, shortest+rest/latency.shorter
	all := spread{longest / o.Micros, o.Micros / shortest}.and(e.settingSpread(collective)).and(e.scaleSpread())
	if o.Limit.HostMemory {
		if all.longer = max(all.longer, stagedSpread.longer); collective.PointToPoint() {
			all.longer = max(all.longer, stagedPairsSpread.longer)
		}
	}
	return o.BusBandwidth / all.longer, o.BusBandwidth * all.shorter
}

func (e *Engine) linkSpread(u linkUsage) spread {
	cluster := e.plan.Cluster
	switch medium := u.claim.link.medium; {
	case medium == mediumProxy && e.movesDataOnCPU():
		return cpuTransferSpread
	case medium == mediumUplink:
		return mediumSpreads[mediumPort].and(spread{1, cluster.Oversubscription}) // the traffic may stay under one leaf
	case medium == mediumPCIe && u.transport == parse.NET && !u.claim.staged && !cluster.ThroughRootComplex:
		return mediumSpreads[mediumPort] // a NIC's transfers vary far less than a GPU's
	default:
		return mediumSpreads[medium]
	}
}

// latencySpread returns how the fixed costs vary. The busier the links,
// the more of a change hides behind their transfers.
func (e *Engine) latencySpread(busyShare float64) spread {
	const mostHidden = 0.3
	shown := 1 - mostHidden*min(1, busyShare)
	s := spread{math.Pow(fixedCostSpread.longer, shown), math.Pow(fixedCostSpread.shorter, shown)}
	if e.mayRunSymmetric() {
		return s.and(symmetricSpread)
	}
	return s
}

func (e *Engine) mayRunSymmetric() bool {
	return e.plan.Cluster.Registered && e.islands() == 1 && e.plan.Cluster.Version >= releases.symmetricKernels
}

// settingSpread widens the range for each setting that the replay knows only roughly.
func (e *Engine) settingSpread(collective parse.Collective) spread {
	cluster, all := e.plan.Cluster, spread{1, 1}
	for _, setting := range []struct {
		holds bool
		spread
	}{
		{cluster.RCCL, rcclSpread},
		{cluster.Registered, registeredSpread},
		{collective == parse.Hypercube, hypercubeSpread},
		{collective == parse.AllToAll && e.islands() > 1, allToAllSpread},
		{e.spansRacks(), racksSpread},
		{e.spansRacks() && e.islands() > 2, manyRacksSpread},
	} {
		if setting.holds {
			all = all.and(setting.spread)
		}
	}
	return all
}

func (e *Engine) spansRacks() bool { return e.islands() > 1 && e.islandNodes() > 1 }

// The measured runs behind the constants thin out above the first number of nodes, and all but end at the second.
const (
	manyRunsUpTo = 8
	fewRunsUpTo  = 64
)

// scaleSpread widens the range with each doubling of the nodes, and faster where the evidence ends.
// A larger fabric can only cost time, so the top of the range stays.
func (e *Engine) scaleSpread() spread {
	const withFewRuns, withNoRuns = 0.04, 0.08
	if e.islands() == 1 {
		return spread{1, 1}
	}
	doublingsPast := func(nodes float64) float64 { return max(0, math.Log2(float64(len(e.nodes))/nodes)) }
	return spread{1 + withFewRuns*doublingsPast(manyRunsUpTo) + withNoRuns*doublingsPast(fewRunsUpTo), 1}
}

// Caveats says where the figures are an estimate: the plan's caveats, and where few measured runs bear on the replay.
func (e *Engine) Caveats() []string {
	caveats := slices.Clone(e.plan.Caveats)
	if e.islands() > 1 && len(e.nodes) > fewRunsUpTo {
		caveats = append(caveats,
			fmt.Sprintf("Hardly any measured run has more than %d nodes, so the range is wider here. "+
				"Congestion and routing, which the replay leaves out, can cost more still.", fewRunsUpTo))
	}
	if e.spansRacks() {
		caveats = append(caveats, "Few measured runs span several NVLink domains, so the range is wider here. "+
			"Some took two to three times as long as the replay, and below 32 MiB up to five times.")
	}
	if e.plan.Cluster.Network == hardware.OmniPath {
		caveats = append(caveats,
			"No measured run is of Omni-Path, whose verbs run on the CPU, so the figures are an estimate.")
	}
	return caveats
}

// guessedLinkSpread widens the range where a link's rate or number is our guess.
func (e *Engine) guessedLinkSpread(u linkUsage) spread {
	basis := e.plan.Cluster.Basis
	firmest := min(basis.GPU, basis.Intra)
	if u.transport == parse.NET {
		firmest = min(basis.NICs, basis.NICSpeed, basis.Nodes)
	}
	if firmest <= facts.Assumed {
		return guessSpread
	}
	return spread{1, 1}
}
