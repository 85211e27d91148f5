package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/replay"
	"github.com/ncclscope/ncclscope/topo"
)

const (
	// slowShare is the share of the expectation below which NCCL's maintainers speak of a fault.
	slowShare = 0.75
	// shortShare is the share below which the last few percent are worth a word.
	shortShare = 0.95
	// assumedShare is the least share that is called normal on assumed hardware.
	assumedShare = 0.85
	// farAbove is the multiple of the expectation from which a figure over the range is no longer just a good run.
	farAbove = 1.3
	// printedGBps is the bandwidth below which the table's two decimals say less than its time does.
	printedGBps = 0.1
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
	if j.measured < printedGBps {
		j.measured = j.outcome.BusBandwidth * j.outcome.Micros / r.Benchmark.Table.Rows[at.row].OutOfPlace.Micros
	}
	verdict := Verdict{Row: at.row}
	switch {
	case outruns(j.measured, j.outcome):
		verdict.Standing, verdict.Reason = j.farAbove()
	case j.inRange():
		verdict.Standing, verdict.Reason = Normal, j.normal()
	default:
		verdict.Standing, verdict.Reason = j.below()
	}
	return verdict
}

func outruns(measured float64, outcome replay.Outcome) bool {
	return measured > max(outcome.High, farAbove*outcome.BusBandwidth)
}

func whyNotComparable(r Replayed, at point) string {
	b := r.Benchmark
	switch {
	case b.Table.Ranks == 1:
		return "One rank communicates with nobody, so the table measures a copy inside one GPU. Run it on two GPUs or more."
	case copiesOf(b.Table) > 1:
		return "Each process ran alone, so this is not the measurement that was meant. Rebuild nccl-tests with MPI=1."
	case b.Collective.Value == parse.Hypercube && b.Table.GPUsPerThread > 1:
		return "With several GPUs in a thread, hypercube_perf runs its rounds at once, so its times mean nothing. Run it with -g 1."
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
	return fmt.Sprintf("That is %.0f%% of the expectation", 100*j.share())
}

// inRange reports whether the plateau is what the configuration should give. On assumed
// hardware the range is too wide to say so, unless the limit is one that the log shows.
func (j judgement) inRange() bool {
	best := max(j.measured, j.curve.peak().busbw)
	return best >= j.outcome.Low && (j.benchmark.Cluster.Firm() || j.outcome.Limit.Staged || best >= assumedShare*j.outcome.BusBandwidth)
}

func (j judgement) normal() string {
	reason := j.comparison() + "."
	if !j.benchmark.Cluster.Firm() {
		reason = j.comparison() + " on the assumed hardware."
	}
	if j.share() < shortShare && j.benchmark.Cluster.Firm() && !j.curve.mayRise() && j.crossesRDMA() {
		return sentences(reason, j.firmwareAdvice())
	}
	return reason
}

func (j judgement) farAbove() (Standing, string) {
	cluster := j.benchmark.Cluster
	excess := fmt.Sprintf("%s GB/s is far above the %s at most", words.Figure(j.measured), words.Figure(j.outcome.High))
	switch {
	case j.benchmark.Communicator == nil && configuredByLog(j.benchmark):
		return OtherConfiguration, excess + " that the logged configuration allows, so this table was measured on another configuration, perhaps after a repair."
	case !cluster.Firm():
		return CannotTell, sentences(excess+" that the assumed hardware allows, so the real hardware is faster.", settleAssumptions(cluster))
	case j.benchmark.Communicator != nil:
		return CannotTell, excess + " that the replay allows. The replay underestimates this configuration, so it is no yardstick here."
	default:
		return CannotTell, excess + " that the replay allows. The run is not slow: the hardware or the routes are better than the inputs say. A log with NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,NET,GRAPH shows them."
	}
}

// configuredByLog reports whether a log has set the cluster's routes or channels.
func configuredByLog(b *topo.Benchmark) bool {
	cluster := b.Cluster
	staged := stages(cluster) && (cluster.Basis.GDR == topo.Logged || cluster.Basis.GDR == topo.Derived)
	// A table's own command line is of the table's own configuration.
	routes := len(b.Table.Settings) == 0 && cluster.Basis.Network == topo.Logged
	return cluster.Stated.Counts.Known() || cluster.Nodes() > 1 && (cluster.Network == topo.Socket && routes || cluster.Network != topo.Socket && staged)
}

// stages reports whether any NIC lacks GPUDirect RDMA.
func stages(cluster *topo.Cluster) bool {
	return slices.ContainsFunc(cluster.Groups, func(group topo.NodeGroup) bool {
		return slices.ContainsFunc(group.Machine.NICs, func(nic topo.NIC) bool { return !nic.GDR })
	})
}

// firmwareAdvice is for a run that is a few percent short of its NICs' rate.
func (j judgement) firmwareAdvice() string {
	premise := "GPUDirect RDMA works, and"
	if j.benchmark.Cluster.Basis.GDR <= topo.Assumed {
		premise = "If the log says GDRDMA,"
	}
	return premise + " a newer peer-memory module would not speed it up. " +
		"For the last few percent, update the NIC firmware and check MAX_ACC_OUT_READ with mlxconfig (44 on ConnectX-6). " +
		"PXN helps latency and not the peak, and UCX plays no part."
}

func (j judgement) below() (Standing, string) {
	cluster := j.benchmark.Cluster
	switch {
	case !cluster.Firm():
		return CannotTell, sentences(j.comparison()+", but that rests on assumed hardware.", settleAssumptions(cluster))
	case pcieUnseen(cluster):
		return CannotTell, j.comparison() + ", but nothing shows how these PCIe cards are joined. Add the output of nvidia-smi topo -m, or the log with NCCL_DEBUG=INFO."
	case j.curve.mayRise():
		return CannotTell, fmt.Sprintf("%s, but the sweep ends at %s, before the curve is seen to flatten. Rerun with %s.", j.comparison(), words.Size(j.curve.last().bytes), longSweep)
	case j.share() <= slowShare:
		return Slow, fmt.Sprintf("%s, and a run with no hidden fault reaches %s or more.", j.comparison(), words.Figure(j.outcome.Low))
	case j.crossesRDMA():
		return SlightlyLow, sentences(j.comparison()+", a little under the usual range.", j.firmwareAdvice())
	default:
		return SlightlyLow, j.comparison() + ", a little under the usual range. Repeat the run on otherwise idle nodes before looking for a fault."
	}
}

// pcieUnseen reports whether a node's GPUs are known only by their model to talk over PCIe, where slots and peer access decide the bandwidth.
func pcieUnseen(cluster *topo.Cluster) bool {
	machine := cluster.Groups[0].Machine
	overPCIe := machine.Intra() == topo.IntraPCIe || machine.Intra() == topo.IntraSHM
	return overPCIe && len(machine.GPUs) > 1 && cluster.Basis.Layout <= topo.Assumed && cluster.Basis.Intra < topo.Given
}

// crossesRDMA reports whether the traffic crosses InfiniBand or RoCE NICs, with no sign of a copy through host memory.
func (j judgement) crossesRDMA() bool {
	cluster := j.benchmark.Cluster
	if cluster.Nodes() <= max(1, cluster.NVLinkDomain) || cluster.RCCL || cluster.Network != topo.InfiniBand && cluster.Network != topo.RoCE {
		return false
	}
	return !stages(cluster)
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
