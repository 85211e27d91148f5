package fit

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/bits"
	"slices"

	"github.com/ncclscope/ncclscope/internal/calibration"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parallel"
	"github.com/ncclscope/ncclscope/internal/predict"
	"github.com/ncclscope/ncclscope/internal/replay"
)

// LargeBytes is the size from which a row shows bandwidth rather than latency.
const LargeBytes = 128 << 20

// Table is one measured sweep, with the plan of what it ran on.
type Table struct {
	Name string
	// Cluster groups the tables that together weigh as much as any other group.
	Cluster string
	Plan    *predict.Plan
	Rows    []replay.Measured
}

// TablesOf plans each benchmark that has measured rows and known hardware. For each of the others, it says why not.
func TablesOf(benchmarks []*model.Benchmark) (tables []*Table, skipped []string) {
	for _, b := range benchmarks {
		rows := measuredRows(b)
		if b.Cluster == nil || b.Cluster.Ranks() < 2 || !b.Collective.Known() || len(rows) == 0 {
			skipped = append(skipped, cmp.Or(b.Lacks, "It measures no known collective between GPUs."))
			continue
		}
		// Some runs launch once for each size.
		if n := len(tables); n > 0 && tables[n-1].continuedBy(rows[0], b) {
			tables[n-1].Rows = append(tables[n-1].Rows, rows...)
			continue
		}
		plan, err := predict.New(b.Cluster)
		if err != nil {
			skipped = append(skipped, fmt.Sprintf("It cannot be planned: %v.", err))
			continue
		}
		tables = append(tables, &Table{Name: b.Path, Plan: plan, Rows: rows})
	}
	return tables, skipped
}

func (t *Table) continuedBy(next replay.Measured, b *model.Benchmark) bool {
	last := t.Rows[len(t.Rows)-1]
	return t.Name == b.Path && t.Plan.Ranks() == b.Cluster.Ranks() &&
		last.Collective == next.Collective && last.Bytes < next.Bytes
}

// measuredRows returns the out-of-place half of each row that has a size and a time.
func measuredRows(b *model.Benchmark) []replay.Measured {
	var rows []replay.Measured
	for _, row := range b.Table.Rows {
		if row.Bytes > 0 && row.OutOfPlace.Micros > 0 {
			op := replay.Operation{
				Collective: b.Collective.Value, Bytes: row.Bytes, Datatype: row.Datatype, ReduceOp: row.ReduceOp,
			}
			rows = append(rows, replay.Measured{Operation: op, Micros: row.OutOfPlace.Micros})
		}
	}
	return rows
}

// Replay returns an outcome for each row. That of a row which cannot be replayed is zero.
func (t *Table) Replay(constants []calibration.Constant) []replay.Outcome {
	engine, outcomes := t.engine(calibration.Values(constants)), make([]replay.Outcome, len(t.Rows))
	for i, row := range t.Rows {
		outcomes[i], _ = engine.Run(row.Operation)
	}
	return outcomes
}

func (t *Table) engine(constant func(string) float64) *replay.Engine {
	engine, _ := replay.NewCalibrated(t.Plan, constant) // it fails only on a plan without GPUs, which predict does not make
	return engine
}

// observation is one row, with the change of its residual for a change in each constant.
type observation struct {
	replay.Measured
	residual float64
	// scale is the residual that counts as usual.
	scale, weight float64
	slopes        []slope
}

type slope struct {
	constant int
	value    float64
}

func (o observation) change(logs []float64) float64 {
	total := 0.0
	for _, s := range o.slopes {
		total += s.value * logs[s.constant]
	}
	return total
}

// addTo adds the row to the normal equations.
func (o observation) addTo(normal, right []float64, weight, residual float64) {
	for _, a := range o.slopes {
		right[a.constant] -= weight * residual * a.value
		for _, b := range o.slopes {
			normal[a.constant*len(right)+b.constant] += weight * a.value * b.value
		}
	}
}

// observe picks the rows that stand for a table: one for each band of sizes, weighted by the rows in its band.
func observe(t *Table, weight float64) []observation {
	const (
		largeScale, smallScale = 0.06, 0.25
		// A cluster's large rows together weigh as much as so many independent measurements, and its others likewise.
		largeWeight, smallWeight = 6, 12
	)
	bands, larges := map[int][]replay.Measured{}, 0
	for _, row := range t.Rows {
		bands[band(row.Bytes)] = append(bands[band(row.Bytes)], row)
		if row.Bytes >= LargeBytes {
			larges++
		}
	}
	var observations []observation
	for _, key := range slices.Sorted(maps.Keys(bands)) {
		rows := bands[key]
		o := observation{Measured: rows[len(rows)/2], scale: smallScale, weight: smallWeight / float64(len(t.Rows))}
		if o.Bytes >= LargeBytes {
			o.scale, o.weight = largeScale, largeWeight/float64(larges)
		}
		o.weight *= weight * float64(len(rows))
		observations = append(observations, o)
	}
	return observations
}

// band numbers the sizes that say much the same: all of an octave, and more where the curve is flat.
func band(bytes int64) int {
	switch octave := bits.Len64(uint64(bytes)) - 1; {
	case octave < 11:
		return 0
	case octave < 17, octave > 28:
		return octave - (octave+1)%2
	default:
		return octave
	}
}

// residuals returns the logarithm of expected over measured time, or 0 for a row that cannot be replayed.
func residuals(engine *replay.Engine, rows []observation) []float64 {
	all := make([]float64, len(rows))
	for i, o := range rows {
		if breakdown, err := engine.Explain(o.Operation); err == nil {
			all[i] = math.Log(breakdown.Micros / o.Micros)
		}
	}
	return all
}

// linearise finds each row's residual and slopes.
func (f *Fit) linearise() {
	parallel.Tasks(len(f.tables), func(t int) {
		// Rows of one algorithm and protocol read the same constants, which are far fewer than a whole table's.
		rows, plan := f.observations[t], f.tables[t].Plan
		kindOf := func(o observation) string {
			choice, _ := plan.ChooseFor(o.Operation)
			return string(choice.Algorithm) + string(choice.Protocol)
		}
		for len(rows) > 0 {
			alike := 1
			for alike < len(rows) && kindOf(rows[alike]) == kindOf(rows[0]) {
				alike++
			}
			f.findSlopes(f.tables[t], rows[:alike])
			rows = rows[alike:]
		}
	})
}

func (f *Fit) findSlopes(t *Table, rows []observation) {
	constants, nudged, nudge := f.Constants(), -1, 0.0
	reads := make([]int, len(constants))
	value := func(name string) float64 {
		i := f.index[name]
		if reads[i]++; i == nudged {
			return constants[i].Value * math.Exp(nudge)
		}
		return constants[i].Value
	}
	warm := t.engine(value)
	for i, residual := range residuals(warm, rows) {
		rows[i].residual, rows[i].slopes = residual, nil
	}
	// An engine remembers its events. A constant that a second pass reads as often as the first plays no part in them.
	first := slices.Clone(reads)
	clear(reads)
	residuals(warm, rows)
	second := slices.Clone(reads)
	for nudged = range constants {
		if first[nudged] == 0 || constants[nudged].Spread == 0 {
			continue
		}
		// The step is long enough to see past the jitter of queueing.
		nudge = min(0.12, max(0.02, constants[nudged].Spread/4))
		engine := warm
		if first[nudged] != second[nudged] {
			engine = t.engine(value)
			f.inEvents[nudged].Store(true)
		}
		for i, moved := range residuals(engine, rows) {
			if moved != rows[i].residual {
				rows[i].slopes = append(rows[i].slopes, slope{nudged, (moved - rows[i].residual) / nudge})
			}
		}
	}
}
