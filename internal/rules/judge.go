package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/replay"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

const (
	// slowShare is the share of the expectation below which NCCL's maintainers speak of a fault.
	slowShare = 0.75
	// shortShare is the share below which the last few percent are worth a word.
	shortShare = 0.95
	// assumedShare is the least share that is called normal on assumed hardware.
	assumedShare = 0.85
	// belowAnyPCIe is a share of the expectation that no way of joining PCIe cards explains: one lane of sixteen,
	// two generations back, gives more.
	belowAnyPCIe = 0.01
	// farAbove is the multiple of the expectation from which a figure over the range is no longer just a good run.
	farAbove = 1.3
	// printedGBps is the bandwidth below which the table's two decimals say less than its time does.
	printedGBps = 0.1
)

const longSweep = "-b 8 -e 8G -f 2"

// Judge compares a whole table with a replay: first its plateau, then each half, size and cycle.
// It calls nothing slow on assumed hardware, unless a cycle of the table has reached the expectation.
func Judge(r Replayed) Verdict {
	c := curveOf(r.Benchmark.Table)
	if len(c) == 0 {
		return Verdict{Standing: CannotTell, Row: -1, Reason: "The table holds no measured size."}
	}
	at := c.plateau()
	if reason := whyNotComparable(r, at); reason != "" {
		return Verdict{Standing: CannotTell, Row: at.row, Reason: reason}
	}
	columns, outcome := columnsOf(r), r.Outcomes[at.row]
	j := judgement{benchmark: r.Benchmark, curve: c, outcome: outcome}
	j.measured = busbwOf(r.Benchmark.Table.Rows[at.row].OutOfPlace, outcome)
	j.best = max(j.measured, columns[0].best().busbw, columns[1].best().busbw)
	j.proven = provenByCycle(columns[0], at.bytes)
	verdict := Verdict{Row: at.row, Compared: true}
	verdict.Standing, verdict.Reason = j.plateau()

	key := cell{outcome: outcome}
	verdict.Shortfall = rowComparison{columns: columns, key: key, scale: min(1, j.best/key.low())}.find()
	if verdict.Shortfall == nil {
		return verdict
	}
	return j.withShortfall(verdict, r.Outcomes[verdict.Shortfall.Row])
}

func (j judgement) plateau() (Standing, string) {
	switch {
	case outruns(j.measured, j.outcome):
		return j.farAbove()
	case j.inRange():
		return Normal, j.normal()
	case j.fitsAlternative():
		return Normal, j.alternative()
	default:
		return j.below()
	}
}

// withShortfall lowers the verdict on a plateau for a part of the table that falls short.
func (j judgement) withShortfall(verdict Verdict, at replay.Outcome) Verdict {
	part := verdict.Shortfall
	gives := fmt.Sprintf("gives %s GB/s %s, where %s is expected", words.Figure(part.MeasuredBusBW), part.Where,
		words.Figure(at.BusBandwidth))
	lone := len(j.benchmark.Table.Rows) == 1
	switch doubt := j.doubt(); {
	case verdict.Standing == Slow, part.Extent == ExtentDip && verdict.Standing != Normal && !lone:
		// The plateau says more.
		if verdict.Reason = sentences(verdict.Reason, "The table also "+gives+"."); part.Extent == ExtentDip {
			verdict.Shortfall = nil
		}
	case doubt != "":
		verdict.Standing, verdict.Reason = CannotTell, "The table "+gives+doubt
	case lone:
		verdict.Standing = CannotTell
		verdict.Reason = "The table " + gives + ". With one row, that may be noise or a fault. Rerun with " +
			longSweep + "."
	case part.Extent == ExtentDip:
		verdict.Standing = SlightlyLow
		verdict.Reason = "The peak is as expected, but the table " + gives +
			". Repeat the run to see whether that dip stays."
	default:
		verdict.Standing, verdict.Row = Slow, part.Row
		verdict.Reason = "The table " + gives + "."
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
	case b.Table.DeviceKernel > 0:
		return "With -D the test runs a kernel of its own and not NCCL's, so the replay is no yardstick. Run it without -D."
	case b.Cluster == nil:
		return cmp.Or(b.Lacks, "Too little is known of the hardware: add the NCCL_DEBUG=INFO log, or --assume gpu=, nodes=, nics= and nic-gbps=.")
	case at.row >= len(r.Outcomes) || r.Outcomes[at.row].BusBandwidth <= 0:
		return cmp.Or(r.Lacks, b.Lacks, "This run could not be replayed.")
	}
	return ""
}

// judgement is a plateau beside its replay.
type judgement struct {
	benchmark *model.Benchmark
	curve     curve
	measured  float64 // out of place
	best      float64 // of any size, in either half
	outcome   replay.Outcome
	// proven is what one cycle has reached where others fall far short of it, or 0.
	proven float64
}

// provenByCycle returns the best figure of a size that was measured in several cycles, if that is as expected and
// another cycle gives under half of it. The table then shows by itself what its hardware can do.
func provenByCycle(c column, bytes int64) float64 {
	cycles := filter(c, func(at cell) bool { return at.bytes == bytes && at.outcome.Trusted })
	if len(cycles) < 2 {
		return 0
	}
	byBandwidth := func(a, b cell) int { return cmp.Compare(a.busbw, b.busbw) }
	best, worst := slices.MaxFunc(cycles, byBandwidth), slices.MinFunc(cycles, byBandwidth)
	if best.busbw < assumedShare*best.outcome.BusBandwidth || worst.busbw > graveLoss*best.busbw {
		return 0
	}
	return best.busbw
}

func (j judgement) share() float64 { return j.measured / j.outcome.BusBandwidth }

func (j judgement) comparison() string {
	return "That is " + percentOf(j.share()) + " of the expectation"
}

// inRange reports whether the plateau is what the configuration should give. On assumed
// hardware the range is too wide to say so, unless the limit is one that the log shows.
func (j judgement) inRange() bool {
	narrow := j.benchmark.Cluster.Firm() || j.outcome.Limit.Staged
	return j.best >= j.outcome.Low && (narrow || j.best >= assumedShare*j.outcome.BusBandwidth)
}

// fitsAlternative reports whether the plateau is what another algorithm gives, which no input rules out.
func (j judgement) fitsAlternative() bool {
	other := j.outcome.Alternative
	return other != nil && j.benchmark.Cluster.Firm() && other.Low <= j.best && j.best <= other.High
}

func (j judgement) alternative() string {
	other := j.outcome.Alternative
	return fmt.Sprintf("That matches %s (%s GB/s) and not the %s that NCCL would choose: %s. NCCL_DEBUG_SUBSYS=TUNING shows which ran.",
		other.Choice.Algorithm, words.Figure(other.BusBandwidth), j.outcome.Choice.Algorithm, other.Why)
}

func (j judgement) normal() string {
	reason := j.comparison() + "."
	if !j.benchmark.Cluster.Firm() {
		reason = j.comparison() + " on the assumed hardware."
	}
	if gain, _ := j.curve.finalGain(); gain >= risingGain && j.curve.last().bytes < flatBytes {
		return sentences(reason, "It holds for this size only: the curve still rises, so the peak is not measured.")
	}
	if j.share() < shortShare && j.benchmark.Cluster.Firm() && !j.curve.mayRise() && j.crossesRDMA() {
		return sentences(reason, adviceWhenALittleShort(j.benchmark.Cluster))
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
		return CannotTell, sentences(excess+" that the assumed hardware allows, so the real hardware is faster.",
			settleAssumptions(cluster))
	case j.benchmark.Communicator != nil:
		return CannotTell, excess +
			" that the replay allows. The replay underestimates this configuration, so it is no yardstick here."
	default:
		return CannotTell, excess + " that the replay allows. The run is not slow: the hardware or the routes are better than the inputs say. A log with NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,NET,GRAPH shows them."
	}
}

// configuredByLog reports whether a log has set the cluster's routes or channels.
func configuredByLog(b *model.Benchmark) bool {
	cluster := b.Cluster
	staged := stages(cluster) && (cluster.Basis.GDR == facts.Logged || cluster.Basis.GDR == facts.Derived)
	// A table's own command line is of the table's own configuration.
	routes := len(b.Table.Settings) == 0 && cluster.Basis.Network == facts.Logged
	return cluster.Stated.Counts.Known() || cluster.Nodes() > 1 && (cluster.Network == hardware.Socket && routes || cluster.Network != hardware.Socket && staged)
}

// stages reports whether any NIC lacks GPUDirect RDMA.
func stages(cluster *hardware.Cluster) bool {
	return slices.ContainsFunc(cluster.Groups, func(group hardware.NodeGroup) bool {
		return slices.ContainsFunc(group.Machine.NICs, func(nic hardware.NIC) bool { return !nic.GDR })
	})
}

// doubt ends a sentence on a low figure with why it proves nothing, or is empty.
func (j judgement) doubt() string {
	switch cluster := j.benchmark.Cluster; {
	case j.proven > 0:
		return ""
	case !cluster.Firm():
		return sentences(", but that rests on assumed hardware.", settleAssumptions(cluster))
	case pcieUnseen(cluster) && j.best > belowAnyPCIe*j.outcome.BusBandwidth:
		return ", but nothing shows how these PCIe cards are joined. Add the output of nvidia-smi topo -m, or the log with NCCL_DEBUG=INFO."
	case j.benchmark.Table.Unaligned > 0:
		return ", but -u misaligns the buffers, which the replay does not allow for. Run it without -u."
	}
	return ""
}

// risingExcuse is the share of the range's low end down to which a curve that still rises may be sound.
const risingExcuse = 0.5

func (j judgement) below() (Standing, string) {
	hopeless := j.outcome.Trusted && j.best < risingExcuse*cell{outcome: j.outcome}.low()
	switch doubt := j.doubt(); {
	case doubt != "":
		return CannotTell, j.comparison() + doubt
	case j.proven > 0 && j.share() <= slowShare:
		return Slow, fmt.Sprintf("%s, although one cycle reaches %s GB/s.", j.comparison(), words.Figure(j.proven))
	case j.curve.mayRise() && !hopeless:
		return CannotTell,
			fmt.Sprintf("%s, but the sweep ends at %s, before the curve is seen to flatten. Rerun with %s.",
				j.comparison(), words.Size(j.curve.last().bytes), longSweep)
	case j.share() <= slowShare:
		return Slow, fmt.Sprintf("%s, and a run with no hidden fault reaches %s or more.", j.comparison(),
			words.Figure(j.outcome.Low))
	case j.crossesRDMA():
		return SlightlyLow,
			sentences(j.comparison()+", a little under the usual range.", adviceWhenALittleShort(j.benchmark.Cluster))
	default:
		return SlightlyLow, j.comparison() +
			", a little under the usual range. Repeat the run on otherwise idle nodes before looking for a fault."
	}
}

// pcieUnseen reports whether a node's GPUs are known only by their model to talk over PCIe, where slots and peer access
// decide the bandwidth.
func pcieUnseen(cluster *hardware.Cluster) bool {
	machine := cluster.Groups[0].Machine
	overPCIe := machine.Intra() == hardware.IntraPCIe || machine.Intra() == hardware.IntraSHM
	return overPCIe && len(machine.GPUs) > 1 && cluster.Basis.Layout <= facts.Assumed &&
		cluster.Basis.Intra < facts.Given
}

// crossesRDMA reports whether the traffic crosses InfiniBand or RoCE NICs, with no sign of a copy through host memory.
func (j judgement) crossesRDMA() bool {
	cluster := j.benchmark.Cluster
	if cluster.Nodes() <= max(1, cluster.NVLinkDomain) || cluster.RCCL ||
		cluster.Network != hardware.InfiniBand && cluster.Network != hardware.RoCE {
		return false
	}
	return !stages(cluster) && !j.outcome.Limit.HostMemory
}

// settleAssumptions names the flags that would replace the guesses that bound the bandwidth.
func settleAssumptions(cluster *hardware.Cluster) string {
	multiNode := cluster.Nodes() > max(1, cluster.NVLinkDomain)
	var flags []string
	for _, part := range []struct {
		key     string
		origin  facts.Origin
		matters bool
	}{
		{"gpu", cluster.Basis.GPU, true}, {"intra", cluster.Basis.Intra, true}, {"nodes", cluster.Basis.Nodes, true},
		{"nics", cluster.Basis.NICs, multiNode}, {"nic-gbps", cluster.Basis.NICSpeed, multiNode},
	} {
		if part.matters && part.origin <= facts.Assumed {
			flags = append(flags, "--assume "+part.key+"=")
		}
	}
	return "Pass " + words.List(flags) + " to settle it."
}
