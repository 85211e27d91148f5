package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// nameOf names a benchmark by its collective.
func nameOf(b *model.Benchmark) string {
	return cmp.Or(string(b.Collective.Value), "The benchmark")
}

// alsoIn says that further tables show the same.
func alsoIn(more int) string {
	if more == 0 {
		return ""
	}
	return fmt.Sprintf("%s %s the same.", words.Count(more, "more table"), agree(more, "shows", "show"))
}

const narrowDown = "Narrow it down: one node alone, then one NIC at a time, then other pairs of nodes. Check ACS, the IOMMU and the PCIe links with sudo lspci -vvv, on the hypervisor if there is one."

var _ = register(&rule{
	Doc: Doc{
		ID: "busbw-below-expected", Severity: Warning,
		Title:    "The bandwidth is well under what this configuration should give",
		Evidence: "On hardware that is known, a curve that has flattened stays under the range of its replay, at 75% of the expectation or less. Or a part of the table lies far under the range: one half, a stretch of large sizes, or a cycle. The replay includes the faults that the log shows, so this is a fault that it does not. At 50% or less it is an error. In traces of every rank, most transfers of one kind, from 1 MiB, take longer than the range and the allowance for training.",
		NotThis: "Assumed NICs or GPUs, unless another cycle has reached the expectation. One noisy cell, " +
			"a curve that still rises, and alltoall, which cannot pool a node's NICs, held to all_reduce's figure.",
		Fix:    narrowDown,
		Traits: Traits{Kind: KindShortfall},
	},
	stage: stageMeasurement, reports: lowBandwidth,
	run: func(p *pass) {
		p.reportSlowTransfers()
		if whole := p.slowFleet(); whole != nil {
			p.report(*whole)
			return
		}
		var slow []slowTable
		for i, verdict := range p.verdicts {
			if table := (slowTable{p.replayed[i], verdict}); verdict.Standing == Slow && !table.isCliff() {
				slow = append(slow, table)
			}
		}
		if len(slow) == 0 {
			return
		}
		worst := slices.MinFunc(slow, func(a, b slowTable) int { return cmp.Compare(a.share(), b.share()) })
		finding := worst.describe()
		finding.Detail = sentences(finding.Detail, alsoIn(len(slow)-1))
		if !p.explained(lowBandwidth) {
			finding.Detail = sentences(finding.Detail, "Nothing in the inputs shows why.", p.topologyFileAsSuspect())
		}
		finding.Fix, finding.Confirm = p.nextMeasurement(worst.Benchmark)
		p.narrowByLinks(worst.Benchmark, &finding)
		if worst.share() <= graveLoss {
			finding.Severity = Error
		}
		p.report(finding)
	},
})

// slowTable is a benchmark that is judged slow.
type slowTable struct {
	Replayed
	Verdict
}

// part returns the shortfall that the verdict rests on, or nil where it rests on the plateau.
func (t slowTable) part() *Shortfall {
	if t.Shortfall != nil && t.Shortfall.Row == t.Row {
		return t.Shortfall
	}
	return nil
}

func (t slowTable) measured() float64 {
	if part := t.part(); part != nil {
		return part.MeasuredBusBW
	}
	return t.Benchmark.Table.Rows[t.Row].OutOfPlace.BusBandwidth
}

func (t slowTable) share() float64 { return t.measured() / t.Outcomes[t.Row].BusBandwidth }

// isCliff reports whether what falls short is a fall from a smaller size or the climb back,
// of which the rules on cliffs say more.
func (t slowTable) isCliff() bool {
	fall, found := deepestCliff(t.Benchmark)
	part := t.part()
	return found && part != nil && part.FirstRow <= fall.fallen.last().row+1 && fall.fallen[0].row <= part.Row
}

func (t slowTable) describe() Finding {
	name, measured, expected := nameOf(t.Benchmark), words.Figure(t.measured()), words.Figure(t.Outcomes[t.Row].BusBandwidth)
	finding := Finding{
		Message: fmt.Sprintf("%s reaches %s GB/s where %s is expected", name, measured, expected),
		Detail: fmt.Sprintf("The curve has flattened at %s of the expectation for this configuration.",
			percentOf(t.share())),
		Evidence: []parse.Line{t.Benchmark.Table.Rows[t.Row].Line},
	}
	if part := t.part(); part != nil {
		finding.Message = fmt.Sprintf("Part of the %s table gives %s GB/s where %s is expected",
			name, measured, expected)
		finding.Detail = fmt.Sprintf("It gives %s of the expectation %s. The rest of the table is faster.",
			percentOf(t.share()), part.Where)
	} else if best := provenByCycle(columnsOf(t.Replayed)[0], t.Benchmark.Table.Rows[t.Row].Bytes); best > 0 {
		finding.Detail = fmt.Sprintf("That is the median of its cycles, of which the best reaches %s GB/s.",
			words.Figure(best))
	} else if curveOf(t.Benchmark.Table).mayRise() {
		finding.Detail = fmt.Sprintf("That is %s of the expectation at that size, which a short sweep does not explain.", percentOf(t.share()))
	}
	return finding
}

// nextMeasurement returns how to look for a fault that no input shows, and the first run to make.
func (s *scope) nextMeasurement(b *model.Benchmark) (plan, first string) {
	if b.Cluster.Nodes() == 1 {
		plan = "Check that nothing else runs on the GPUs (nvidia-smi), that their links are up (nvidia-smi nvlink -s, sudo lspci -vvv), and that ACS and the IOMMU are off."
		first = "Run it on two GPUs at a time, chosen with CUDA_VISIBLE_DEVICES, to find the slow one."
	} else {
		plan = narrowDown
		first = "Run it on each node alone: if that is normal, the fault is between the GPUs and the network."
	}
	if !s.some((*model.Node).PrintedConnections) {
		first = "Rerun with NCCL_DEBUG=INFO and analyse the log, which shows the transport, the NICs in use and GPUDirect RDMA."
	}
	return plan, first
}

var _ = register(&rule{
	Doc: Doc{
		ID: "sweep-too-short", Severity: Warning,
		Title:    "The sweep ends before the bandwidth peaks",
		Evidence: "The last doubling of the size still gains 5% or more, below 8 GiB. The last row is then not the peak, and cannot be held against a data sheet or another cluster's peak.",
		NotThis:  "A short sweep that has already flattened, a single size, and a table that was cut off.",
		Fix:      "Rerun with " + longSweep + ".",
		Traits:   Traits{Kind: KindShortSweep},
	},
	stage: stageAudit, reports: curveStillRising,
	run: func(p *pass) {
		const longEnough = 8e9
		short := slices.DeleteFunc(slices.Clone(p.job.Benchmarks), func(b *model.Benchmark) bool {
			c := curveOf(b.Table)
			if len(c) == 0 || b.Table.Ranks == 1 || b.Table.Copies > 1 || c.last().bytes >= longEnough ||
				!b.Table.Finished && b.Table.MaxBytes > c.last().bytes {
				return true
			}
			gain, _ := c.finalGain()
			return gain < risingGain
		})
		if len(short) == 0 || p.fired(testsNotMPI) {
			return
		}
		b, c := short[0], curveOf(short[0].Table)
		gain, _ := c.finalGain()
		p.report(Finding{
			Message: fmt.Sprintf("%s is still rising at %s, where the sweep ends", nameOf(b),
				words.Size(c.last().bytes)),
			Detail: sentences(fmt.Sprintf("The last doubling of the size gained %.0f%%, so %s GB/s is not the peak.",
				100*gain, words.Figure(c.last().busbw)), alsoIn(len(short)-1)),
			Evidence: []parse.Line{b.Table.Rows[c[len(c)-2].row].Line, b.Table.Rows[c.last().row].Line},
		})
	},
})

var testsNotMPI = register(&rule{
	Doc: Doc{
		ID: "tests-not-mpi", Severity: Error,
		Title:    "nccl-tests was built without MPI, so each process measured only itself",
		Evidence: "Several banners, each with its own rank 0, print their rows into each other; or mpirun starts several processes and the table lists just one. The figures can look excellent, since no byte crosses the network.",
		NotThis:  "Runs that were pasted one after another, and NCCL_TESTS_SPLIT groups.",
		Fix:      "Rebuild nccl-tests with make clean && make MPI=1 MPI_HOME=..., and start it with that MPI's launcher. Under srun, pass --mpi=pmix.",
	},
	stage: stageInvalidRun, explains: slowness | curveWithCliff | curveStillRising,
	run: func(p *pass) {
		for i, b := range p.job.Benchmarks {
			copies := copiesOf(b.Table)
			if copies < 2 {
				continue
			}
			evidence := []parse.Line{firstRank(b.Table)}
			if next := p.job.Benchmarks[min(i+1, len(p.job.Benchmarks)-1)]; copiesOf(next.Table) == copies {
				evidence = append(evidence, firstRank(next.Table))
			}
			p.report(Finding{
				Message:  fmt.Sprintf("%d processes each ran the benchmark alone, instead of together", copies),
				Detail:   "Each calls itself rank 0 and prints a table of its own, as nccl-tests does when it is built without MPI. The figures say nothing about the links between those processes.",
				Confirm:  "ldd on the binary should list libmpi, and a run should print one banner that lists every rank.",
				Evidence: append(evidence, b.Table.Command, b.Table.Start),
			})
			return
		}
	},
})

// copiesOf returns how many processes ran a table's benchmark each by itself,
// or less than 2 where they ran it together.
func copiesOf(table *parsed.Table) int {
	if oneProcess(table) {
		return max(table.Copies, table.Launched)
	}
	return table.Copies
}

func firstRank(table *parsed.Table) parse.Line {
	if len(table.Devices) == 0 {
		return table.Start
	}
	return table.Devices[0].Line
}

// oneProcess reports whether the table lists all its ranks, and they are of one process.
func oneProcess(table *parsed.Table) bool {
	complete := table.Threads > 0 && len(table.Devices) == table.Threads*table.GPUsPerThread &&
		table.Ranks == len(table.Devices)
	return complete && !slices.ContainsFunc(table.Devices, func(d parsed.TestDevice) bool {
		return d.PID != table.Devices[0].PID
	})
}
