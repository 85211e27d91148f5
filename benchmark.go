package ncclscope

import (
	"fmt"
	"math"
	"slices"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/replay"
	"github.com/ncclscope/ncclscope/internal/rules"
)

// benchmarkRun is a benchmark with its replay as configured, and the verdict on the two.
type benchmarkRun struct {
	rules.Replayed
	verdict rules.Verdict
	caveats []string
}

// operationsOf returns what each row of a benchmark ran.
func operationsOf(b *model.Benchmark) []replay.Operation {
	operations := make([]replay.Operation, len(b.Table.Rows))
	for i, row := range b.Table.Rows {
		operations[i] = replay.Operation{
			Collective: b.Collective.Value, Bytes: row.Bytes, Datatype: row.Datatype, ReduceOp: row.ReduceOp,
		}
	}
	return operations
}

func (e *engines) replayBenchmark(b *model.Benchmark) benchmarkRun {
	run := benchmarkRun{Replayed: rules.Replayed{Benchmark: b}}
	switch {
	case b.Cluster == nil || b.Cluster.Ranks() < 2:
	case !b.Collective.Known():
		run.Lacks = "Neither a name nor the columns tell the collective; pass --assume collective=."
	default:
		engine := e.on(b.Cluster)
		var err error
		if run.Outcomes, err = engine.replay(operationsOf(b)); err != nil {
			run.Lacks = fmt.Sprintf("The run cannot be replayed: %v.", err)
		}
		run.caveats = engine.caveats()
	}
	run.verdict = rules.Judge(run.Replayed)
	return run
}

// repaired returns the cluster with these faults fixed, to be planned afresh, or nil if none bears on it.
func repaired(cluster *hardware.Cluster, findings ...rules.Finding) *hardware.Cluster {
	fixed, changed := cluster.Afresh(), false
	for _, finding := range findings {
		changed = finding.Repair != nil && finding.Repair(fixed) || changed
	}
	if !changed {
		return nil
	}
	return fixed
}

// onceFixed replays a benchmark with every finding fixed. It returns nil where that cannot be done.
func (e *engines) onceFixed(run benchmarkRun, findings []rules.Finding) []replay.Outcome {
	if run.Outcomes == nil {
		return nil
	}
	b := run.Benchmark
	fixed := repaired(b.Cluster, findings...)
	if fixed == nil {
		return run.Outcomes
	}
	outcomes, _ := e.on(fixed).replay(operationsOf(b))
	return outcomes
}

func (run benchmarkRun) describe(healthy []replay.Outcome) Benchmark {
	b, table := run.Benchmark, run.Benchmark.Table
	described := Benchmark{
		Collective: known(b.Collective), Ranks: nonZero(table.Ranks), Nodes: nonZero(len(b.Hosts)), Source: &table.Start,
		Hosts: []string{}, Options: optionsOf(table), Finished: table.Finished,
		Standing: &run.verdict.Standing, Reason: run.verdict.Reason, Assumptions: []string{},
		Devices: len(table.Devices), Command: table.Command.Seen() || len(table.Settings) > 0,
		Shortfall: run.verdict.Shortfall, Healthy: run.judgeOnceFixed(healthy),
		Rows: make([]Row, len(table.Rows)),
	}
	if len(table.Rows) > 0 {
		described.Datatype, described.ReduceOp = nonZero(table.Rows[0].Datatype), nonZero(table.Rows[0].ReduceOp)
	}
	for _, host := range b.Hosts {
		described.Hosts = append(described.Hosts, host.Name)
	}
	for i, row := range table.Rows {
		described.Rows[i].Bytes, described.Rows[i].Source = row.Bytes, new(row.Line)
		described.Rows[i].MeasuredMicros, described.Rows[i].MeasuredBusBW = measured(row.OutOfPlace)
		described.Rows[i].InPlaceMicros, described.Rows[i].InPlaceBusBW = measured(row.InPlace)
	}
	if run.verdict.Row >= 0 {
		described.KeyRow = &run.verdict.Row
	}
	if b.Cluster != nil {
		described.addExpectation(b.Cluster, run.caveats, run.Outcomes, healthy)
	}
	return described
}

func measured(m parsed.Measurement) (micros, busbw *float64) {
	if m.Micros == 0 && !m.Untimed {
		return nil, nil
	}
	return nonZero(m.Micros), &m.BusBandwidth
}

// optionsOf lists the options of nccl-tests that are not at their defaults and change what its figures mean.
func optionsOf(table *parsed.Table) []string {
	options := []string{}
	add := func(given bool, option ...any) {
		if given {
			options = append(options, fmt.Sprint(option...))
		}
	}
	add(table.GPUsPerThread > 1, "-g ", table.GPUsPerThread)
	add(table.Threads > 1, "-t ", table.Threads)
	add(table.CUDAGraph, "-G")
	add(table.Registered, "-R")
	add(table.CPUTime, "-C 1")
	add(table.Blocking, "-z")
	add(table.Aggregated > 1, "-m ", table.Aggregated)
	add(table.Unaligned > 0, "-u ", table.Unaligned)
	add(table.DeviceKernel > 0, "-D ", table.DeviceKernel)
	if hasBanner := table.Threads > 0; !hasBanner && len(options) == 0 {
		return nil
	}
	return options
}

func (b *Benchmark) addExpectation(cluster *hardware.Cluster, caveats []string, configured, healthy []replay.Outcome) {
	b.Ranks, b.Nodes, b.Hardware = new(cluster.Ranks()), new(cluster.Nodes()), describeHardware(cluster)
	b.Assumptions = append(b.Assumptions, slices.Concat(cluster.Assumptions, caveats)...)
	for i, outcome := range configured {
		if outcome.Micros == 0 {
			continue
		}
		row := &b.Rows[i]
		row.Algorithm, row.Protocol = nonZero(outcome.Choice.Algorithm), nonZero(outcome.Choice.Protocol)
		row.NCCLMicros, row.ExpectedMicros = estimate(outcome.Choice.Micros), estimate(outcome.Micros)
		row.ExpectedBusBW, row.LowBusBW, row.HighBusBW = estimate(outcome.BusBandwidth), estimate(outcome.Low), estimate(outcome.High)
		if healthy != nil {
			row.HealthyBusBW, row.HealthyLowBusBW = estimate(healthy[i].BusBandwidth), estimate(healthy[i].Low)
		}
		if b.KeyRow != nil && *b.KeyRow == i {
			b.Bottleneck, b.Arithmetic = nonZero(outcome.Limit.Summary), nonZero(outcome.Limit.Arithmetic)
		}
	}
}

// estimate keeps five digits, which is more than any model earns and the same on every processor.
func estimate(value float64) *float64 {
	if !(value > 0) || math.IsInf(value, 0) {
		return nil
	}
	scale := math.Pow10(max(0, 4-int(math.Floor(math.Log10(value)))))
	return new(math.Round(value*scale) / scale)
}

func nonZero[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

func known[T any](fact facts.Fact[T]) *T {
	if !fact.Known() {
		return nil
	}
	return &fact.Value
}
