package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/replay"
	"github.com/ncclscope/ncclscope/topo"
)

const (
	// slowShare is the share of the expectation below which NCCL's maintainers speak of a fault.
	slowShare = 0.75
	// shortShare is the share below which the last few percent are worth a word.
	shortShare = 0.95
	// farAbove is the multiple of the range's top that no error of the replay accounts for.
	farAbove = 1.25
)

const longSweep = "-b 8 -e 8G -f 2"

// Judge compares a benchmark's plateau with its replay as configured. It
// calls nothing slow on assumed hardware or on a curve that is still rising.
func Judge(r Replayed) Verdict {
	c := curveOf(r.Benchmark.Table)
	if len(c) == 0 {
		return Verdict{Standing: CannotTell, Row: -1, Reason: "The table holds no measured size."}
	}
	at := c.plateau()
	if reason := whyNotComparable(r, at); reason != "" {
		return Verdict{Standing: CannotTell, Row: at.row, Reason: reason}
	}
	j := judgement{benchmark: r.Benchmark, curve: c, measured: at.busbw, outcome: r.Outcomes[at.row]}
	verdict := Verdict{Row: at.row}
	switch {
	case j.measured > farAbove*j.outcome.High:
		verdict.Standing, verdict.Reason = j.farAbove()
	case c.peak().busbw >= j.outcome.Low:
		verdict.Standing, verdict.Reason = Normal, j.normal()
	default:
		verdict.Standing, verdict.Reason = j.below()
	}
	return verdict
}

func whyNotComparable(r Replayed, at point) string {
	b := r.Benchmark
	switch {
	case b.Table.Ranks == 1:
		return "One rank communicates with nobody, so the table measures a copy inside one GPU. Run it on two GPUs or more."
	case b.Table.Copies > 1:
		return "Several independent runs printed into this table, so it is not the measurement that was meant. Rebuild nccl-tests with MPI=1."
	case b.Cluster == nil:
		return cmp.Or(b.Lacks, "Too little is known of the hardware: add the NCCL_DEBUG=INFO log, or --assume gpu=, nodes=, nics= and nic-gbps=.")
	case at.row >= len(r.Outcomes) || r.Outcomes[at.row].BusBandwidth <= 0:
		return cmp.Or(b.Lacks, "This run could not be replayed.")
	}
	return ""
}

// judgement is a plateau beside its replay.
type judgement struct {
	benchmark *topo.Benchmark
	curve     curve
	measured  float64
	outcome   replay.Outcome
}

func (j judgement) share() float64 { return j.measured / j.outcome.BusBandwidth }

func (j judgement) comparison() string {
	return fmt.Sprintf("%s GB/s is %.0f%% of the %s expected", words.Figure(j.measured), 100*j.share(), words.Figure(j.outcome.BusBandwidth))
}

func (j judgement) normal() string {
	reason := j.comparison()
	if !j.benchmark.Cluster.Firm() {
		reason += " on the assumed hardware"
	}
	if arithmetic := j.outcome.Limit.Arithmetic; arithmetic != "" {
		reason += ": " + arithmetic
	}
	reason += "."
	if j.share() < shortShare && j.benchmark.Cluster.Firm() && !j.curve.mayRise() && j.limitedByWorkingGDR() {
		return sentences(reason, firmwareAdvice)
	}
	return reason
}

func (j judgement) farAbove() (Standing, string) {
	cluster := j.benchmark.Cluster
	excess := fmt.Sprintf("%s GB/s is far above the %s at most", words.Figure(j.measured), words.Figure(j.outcome.High))
	switch fromAnotherLaunch := j.benchmark.Communicator == nil; {
	case fromAnotherLaunch && (cluster.Basis.GDR == topo.Logged || cluster.Basis.Network == topo.Logged && cluster.Network == topo.Socket):
		return OtherConfiguration, excess + " that the logged configuration allows, so this table was measured on another configuration, perhaps after a repair."
	case !cluster.Firm():
		return CannotTell, sentences(excess+" that the assumed hardware allows, so the real hardware is faster.", settleAssumptions(cluster))
	case fromAnotherLaunch:
		return OtherConfiguration, excess + " that the stated configuration allows, so this table was measured on another."
	default:
		return CannotTell, excess + " that the replay of this log allows. The run is not slow; the replay misses something of its hardware, which NCCL_DEBUG_SUBSYS=INIT,GRAPH,TUNING would show."
	}
}

const firmwareAdvice = "GPUDirect RDMA works, and a newer peer-memory module would not speed it up. " +
	"For the last few percent, update the NIC firmware and check MAX_ACC_OUT_READ with mlxconfig (44 on ConnectX-6). " +
	"PXN helps latency and not the peak, and UCX plays no part."

func (j judgement) below() (Standing, string) {
	cluster := j.benchmark.Cluster
	switch {
	case !cluster.Firm():
		return CannotTell, sentences(j.comparison()+", but that rests on assumed hardware.", settleAssumptions(cluster))
	case j.curve.mayRise():
		return CannotTell, fmt.Sprintf("%s, but the sweep ends at %s, before the curve is seen to flatten. Rerun with %s.", j.comparison(), words.Size(j.curve.last().bytes), longSweep)
	case j.share() <= slowShare:
		return Slow, fmt.Sprintf("%s, and a run with no hidden fault reaches %s or more.", j.comparison(), words.Figure(j.outcome.Low))
	case j.limitedByWorkingGDR():
		return SlightlyLow, sentences(j.comparison()+", a little under the usual range.", firmwareAdvice)
	default:
		return SlightlyLow, j.comparison() + ", a little under the usual range. Repeat the run on otherwise idle nodes before looking for a fault."
	}
}

// limitedByWorkingGDR reports whether the traffic crosses InfiniBand or RoCE NICs that reach GPU memory directly.
func (j judgement) limitedByWorkingGDR() bool {
	cluster := j.benchmark.Cluster
	if cluster.Nodes() <= max(1, cluster.NVLinkDomain) || cluster.RCCL || cluster.Network != topo.InfiniBand && cluster.Network != topo.RoCE {
		return false
	}
	return cluster.Basis.GDR > topo.Assumed && !slices.ContainsFunc(cluster.Groups, func(group topo.NodeGroup) bool {
		return slices.ContainsFunc(group.Machine.NICs, func(nic topo.NIC) bool { return !nic.GDR })
	})
}

// settleAssumptions names the flags that would replace the guesses that bound the bandwidth.
func settleAssumptions(cluster *topo.Cluster) string {
	multiNode := cluster.Nodes() > max(1, cluster.NVLinkDomain)
	var flags []string
	for _, part := range []struct {
		key     string
		origin  topo.Origin
		matters bool
	}{
		{"gpu", cluster.Basis.GPU, true}, {"intra", cluster.Basis.Intra, true}, {"nodes", cluster.Basis.Nodes, true},
		{"nics", cluster.Basis.NICs, multiNode}, {"nic-gbps", cluster.Basis.NICSpeed, multiNode},
	} {
		if part.matters && part.origin <= topo.Assumed {
			flags = append(flags, "--assume "+part.key+"=")
		}
	}
	return "Pass " + words.List(flags) + " to settle it."
}
