package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

const (
	// cliffShare is what is left of the bandwidth after a cliff.
	cliffShare = 2.0 / 3
	// latencyBytes is the size below which a row's time is latency, and its bandwidth says little.
	latencyBytes = 1 << 20
)

// cliff is a stretch of a curve that lies far under a smaller size.
type cliff struct {
	benchmark *model.Benchmark
	before    point // the best of the smaller sizes
	fallen    curve
	lasting   bool // it runs to the end of the sweep
}

func (c cliff) bottom() point {
	bottom := c.fallen[0]
	for _, p := range c.fallen {
		if p.rate < bottom.rate {
			bottom = p
		}
	}
	return bottom
}

func (c cliff) share() float64 { return c.bottom().rate / c.before.rate }

func (c cliff) sizes() string {
	first := words.Size(c.fallen[0].bytes)
	switch {
	case c.lasting && len(c.fallen) > 1:
		return "from " + first + " on"
	case len(c.fallen) == 1:
		return "at " + first
	default:
		return "at " + first + " to " + words.Size(c.fallen.last().bytes)
	}
}

func (c cliff) evidence() []parse.Line {
	rows := c.benchmark.Table.Rows
	return []parse.Line{
		rows[c.before.row].Line, rows[c.fallen[0].row].Line, rows[c.bottom().row].Line, rows[c.fallen.last().row].Line,
	}
}

// cliffsOf returns the deepest cliff of each benchmark that has one, the deepest first.
func cliffsOf(benchmarks []*model.Benchmark) []cliff {
	var cliffs []cliff
	for _, b := range benchmarks {
		if found, ok := deepestCliff(b); ok && b.Table.Ranks != 1 && b.Table.Copies <= 1 {
			cliffs = append(cliffs, found)
		}
	}
	slices.SortStableFunc(cliffs, func(a, b cliff) int { return cmp.Compare(a.share(), b.share()) })
	return cliffs
}

func deepestCliff(b *model.Benchmark) (deepest cliff, ok bool) {
	c := curveOf(b.Table)
	best := 0
	for i := 1; i < len(c); {
		end := i
		for end < len(c) && c[end].rate < cliffShare*c[best].rate {
			end++
		}
		if end == i {
			if c[i].rate > c[best].rate {
				best = i
			}
			i++
			continue
		}
		found := cliff{benchmark: b, before: c[best], fallen: c[steepestFall(c, i, end):end], lasting: end == len(c)}
		// A row with only one half has no second opinion.
		confirmed := len(found.fallen) > 1 || b.Table.Rows[found.fallen[0].row].InPlace.Micros > 0
		if confirmed && found.fallen.last().bytes >= latencyBytes && (!ok || found.share() < deepest.share()) {
			deepest, ok = found, true
		}
		i = end
	}
	return deepest, ok
}

// steepestFall returns where in a low stretch the cliff proper starts, which may be after a gentler slope.
func steepestFall(c curve, start, end int) int {
	steepest, share := start, cliffShare
	for i := start; i < end; i++ {
		if step := c[i].rate / c[i-1].rate; step < share {
			steepest, share = i, step
		}
	}
	return steepest
}

var _ = register(&rule{
	Doc: Doc{
		ID: "busbw-cliff", Severity: Warning,
		Title:    "The bandwidth falls as the size grows",
		Evidence: "Both halves of a row lie a third or more under a smaller size, at 1 MiB or above. A dip that recovers suggests a change of algorithm or protocol; one that lasts suggests the network or host memory.",
		NotThis:  "Steps of 10 to 15%, one noisy cell, rows that latency bounds, and a second sweep that starts again at a small size.",
		Fix:      "Find which algorithm and protocol NCCL picks at those sizes, force each of the others in turn, and report the result to NCCL's or the network plugin's maintainers.",
		Traits:   Traits{Kind: KindCurve},
	},
	stage: stageMeasurement, reports: curveWithCliff,
	run: func(p *pass) {
		cliffs := cliffsOf(p.job.Benchmarks)
		// A folder of like runs gets one finding for each collective.
		count := map[string]int{}
		for _, c := range cliffs {
			count[nameOf(c.benchmark)]++
		}
		for _, c := range cliffs {
			name := nameOf(c.benchmark)
			if count[name] == 0 {
				continue
			}
			finding := Finding{
				Message: fmt.Sprintf("%s loses %.0f%% of its bandwidth %s", name,
					min(99, 100*(1-c.share())), c.sizes()),
				Detail: sentences(fmt.Sprintf("%s takes %s, and %s takes %s.", words.Size(c.before.bytes),
					words.Duration(c.before.micros), words.Size(c.bottom().bytes), words.Duration(c.bottom().micros)),
					p.cliffCause(c), alsoIn(count[name]-1)),
				Confirm: fmt.Sprintf("Rerun with -b %d -e %d -f 2 and NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,TUNING, then with %s.",
					c.before.bytes, 2*c.fallen.last().bytes, choicesToTry(c.benchmark)),
				Evidence: c.evidence(),
			}
			switch {
			case c.lasting && len(c.fallen) > 1 && len(c.benchmark.Hosts) == 1:
				finding.Fix = "Check that nothing else loads the GPUs or the host's memory, and that the GPUs have room for buffers of this size."
			case c.lasting && len(c.fallen) > 1:
				finding.Fix = fmt.Sprintf("Watch %s during a run, and check that nothing else loads the fabric or the host's memory.",
					p.fabricOf(p.NodesOf(c.benchmark.Hosts)...).counters)
			case isMadeOfSends(c.benchmark):
				finding.Fix = "It is made of sends and receives, for which NCCL has no choice of algorithm. Their size decides how many " +
					"channels they get and in what pieces they go, so vary those, and report the result to NCCL's or the plugin's maintainers."
			}
			p.report(finding)
			count[name] = 0
		}
	},
})

func isMadeOfSends(b *model.Benchmark) bool {
	collectives := []parse.Collective{
		parse.AllReduce, parse.AllGather, parse.ReduceScatter, parse.Broadcast, parse.Reduce,
	}
	return b.Collective.Known() && !slices.Contains(collectives, b.Collective.Value)
}

// choicesToTry names the settings that change how NCCL runs a benchmark's collective. Only all_reduce has a Tree.
func choicesToTry(b *model.Benchmark) string {
	switch {
	case isMadeOfSends(b) && len(b.Hosts) == 1:
		return "NCCL_MIN_P2P_NCHANNELS=32"
	case isMadeOfSends(b):
		return "NCCL_NCHANNELS_PER_NET_PEER=8 and NCCL_P2P_NET_CHUNKSIZE=524288 in turn"
	case b.Collective.Value == parse.AllReduce:
		return "NCCL_PROTO=Simple, NCCL_ALGO=Ring and NCCL_ALGO=Tree in turn"
	}
	return "NCCL_PROTO=Simple and NCCL_ALGO=Ring in turn"
}

// cliffCause says what the shape of a cliff, and the replay's choices around it, point to.
func (p *pass) cliffCause(c cliff) string {
	table := c.benchmark.Table
	// NCCL moves 16 bytes at a time, where each rank's share is aligned to that.
	const packBytes = 16
	if table.Ranks > 0 && c.before.bytes%int64(packBytes*table.Ranks) == 0 &&
		!slices.ContainsFunc(c.fallen, func(at point) bool { return at.bytes%int64(packBytes*table.Ranks) == 0 }) &&
		c.benchmark.Collective.Value != parse.AllReduce {
		return fmt.Sprintf("These sizes are no multiple of %d bytes for each rank, so NCCL cannot use its wide loads and stores.", packBytes)
	}
	for _, r := range p.replayed {
		if r.Benchmark != c.benchmark || len(r.Outcomes) < len(table.Rows) {
			continue
		}
		before, after := r.Outcomes[c.fallen[0].row-1].Choice, r.Outcomes[c.fallen[0].row].Choice
		if before.Algorithm != "" && after.Algorithm != "" &&
			(before.Algorithm != after.Algorithm || before.Protocol != after.Protocol) && r.Benchmark.Cluster.Firm() {
			return fmt.Sprintf("That is where NCCL goes from %s/%s to %s/%s.", before.Algorithm, before.Protocol,
				after.Algorithm, after.Protocol)
		}
	}
	if c.lasting {
		return "It does not recover, which points to congestion, lost packets or host memory more than to NCCL's choices."
	}
	return "It recovers at larger sizes, which points to an algorithm or protocol that does badly on this network, or to a passing disturbance."
}

var _ = register(&rule{
	Doc: Doc{
		ID: "roce-lossy", Severity: Error,
		Title:    "A RoCE network probably drops packets under load",
		Evidence: "On RoCE between nodes, the bandwidth collapses to a fifth or less as the size grows, and stays there. Small messages fit in the switches' buffers; large ones overflow them, and each loss costs a timeout.",
		NotThis:  "A dip that recovers, and InfiniBand, which does not drop packets for congestion.",
		Fix:      "Enable PFC and ECN for the RoCE traffic class on the NICs and on every switch, and put NCCL in that class with NCCL_IB_TC.",
	},
	stage: stageComparison, explains: slowness | curveWithCliff,
	run: func(p *pass) {
		const collapseShare = 0.2
		line := p.roceInUse()
		for _, c := range cliffsOf(p.job.Benchmarks) {
			cluster := c.benchmark.Cluster
			stated := cluster != nil && cluster.Network == hardware.RoCE && cluster.Basis.Network > facts.Assumed
			collapsed := c.lasting && len(c.fallen) > 1 && c.fallen.last().rate <= collapseShare*c.before.rate
			if !collapsed || len(c.benchmark.Hosts) == 1 || !stated && !line.Seen() {
				continue
			}
			p.report(Finding{
				Message: "The RoCE network probably drops packets under load",
				Detail: fmt.Sprintf("%s collapses from %s to %s GB/s %s, and does not recover.", nameOf(c.benchmark),
					words.Figure(c.before.busbw), words.Figure(c.fallen.last().busbw), c.sizes()),
				Confirm:  "grep . /sys/class/infiniband/*/ports/1/hw_counters/{packet_seq_err,out_of_sequence,local_ack_timeout_err}, before and after a run: they should not grow.",
				Evidence: append(c.evidence()[:2], line),
			})
			return
		}
	},
})

// roceInUse returns a line that shows that the job's traffic crosses RoCE, if there is one.
func (s *scope) roceInUse() parse.Line {
	_, line := s.whereShown(func(n *model.Node) parse.Line {
		if !n.MultiNode || s.onSockets(n) {
			return parse.Line{}
		}
		for _, device := range n.NetDevices {
			if device.LinkLayer != parsed.LinkRoCE {
				continue
			}
			isIB := func(d parsed.NetDevice) bool { return d.LinkLayer == parsed.LinkIB }
			if n.UsedNICs.Has(device.Index) || n.UsedNICs.Count() == 0 && !slices.ContainsFunc(n.NetDevices, isIB) {
				return device.Line
			}
		}
		return parse.Line{}
	})
	return line
}
