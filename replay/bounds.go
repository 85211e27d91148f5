package replay

import (
	"slices"

	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

// spread is how much longer, and how much shorter, a sound run may take, as factors.
type spread struct{ longer, shorter float64 }

func (s spread) and(other spread) spread {
	return spread{s.longer * other.longer, s.shorter * other.shorter}
}

// mediumSpreads holds how much sound hardware of one description varies.
var mediumSpreads = [mediums]spread{
	mediumNVLink:     {1.09, 1.05},
	mediumPort:       {1.17, 1.04},
	mediumPCIe:       {1.45, 1.3},
	mediumC2C:        {1.45, 1.3},
	mediumSocket:     {1.7, 1.5},
	mediumHostMemory: {1.4, 1.4},
	mediumHostReads:  {1.5, 1.5},
	mediumProxy:      {2, 2},
}

var (
	// Fixed costs turn on CPUs, drivers, clocks and switches, none of which a log describes.
	latencySpread = spread{1.9, 1.5}
	// RCCL's choices are estimated, where NCCL's are worked out.
	rcclSpread = spread{1.18, 1.08}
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
)

// bounds returns the range of a run with no hidden fault. The time in which the
// busiest link works varies as that link does, and the rest as latencies do.
// A link that is not quite the limit may become it.
func (e *Engine) bounds(collective parse.Collective, o Outcome, links []usage) (low, high float64) {
	var busy, longest, shortest float64
	for _, u := range links {
		s := mediumSpreads[u.claim.link.medium].and(e.doubt(u))
		if u.transport == parse.NET && u.claim.link.medium == mediumPCIe && !u.claim.staged {
			s = mediumSpreads[mediumPort].and(e.doubt(u)) // a NIC's transfers vary far less than a GPU's
		}
		busy, longest, shortest = max(busy, u.micros), max(longest, u.micros*s.longer), max(shortest, u.micros/s.shorter)
	}
	rest := max(0, o.Micros-busy)
	longest, shortest = longest+rest*latencySpread.longer, shortest+rest/latencySpread.shorter
	all := spread{longest / o.Micros, o.Micros / shortest}
	if e.plan.Cluster.RCCL {
		all = all.and(rcclSpread)
	}
	if e.plan.Cluster.Registered {
		all = all.and(registeredSpread)
	}
	if collective == parse.Hypercube {
		all = all.and(hypercubeSpread)
	}
	if slices.ContainsFunc(links, func(u usage) bool { return u.claim.link.medium == mediumHostReads }) {
		if all.longer = max(all.longer, stagedSpread.longer); collective.PointToPoint() {
			all.longer = max(all.longer, stagedPairsSpread.longer)
		}
	}
	return o.BusBandwidth / all.longer, o.BusBandwidth * all.shorter
}

// doubt widens the range where a link's rate or number is our guess.
func (e *Engine) doubt(u usage) spread {
	basis := e.plan.Cluster.Basis
	firmest := min(basis.GPU, basis.Intra)
	if u.transport == parse.NET {
		firmest = min(basis.NICs, basis.NICSpeed, basis.Nodes)
	}
	if firmest <= topo.Assumed {
		return guessSpread
	}
	return spread{1, 1}
}
