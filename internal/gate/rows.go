package gate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/words"
)

// measuredRow is one row's measurement beside what it should be.
type measuredRow struct {
	row                     int
	bytes                   int64
	measured, expected, low float64
}

func (r measuredRow) share() float64 { return r.measured / r.expected }

func (r measuredRow) describe(b ncclscope.Benchmark) string {
	return fmt.Sprintf("%s gives %s GB/s at %s, %.0f%% of the %s expected", benchmarkName(b), words.Figure(r.measured),
		words.Size(r.bytes), 100*r.share(), words.Figure(r.expected))
}

// measuredRows takes the faster half of each row. The verdict finds a half that is slow throughout.
func measuredRows(b ncclscope.Benchmark, asConfigured bool) []measuredRow {
	var rows []measuredRow
	for i, row := range b.Rows {
		r := measuredRow{
			row: i, bytes: row.Bytes, measured: value(row.MeasuredBusBW), expected: value(row.HealthyBusBW),
			low: value(row.HealthyLowBusBW),
		}
		if asConfigured {
			r.expected, r.low = value(row.ExpectedBusBW), value(row.LowBusBW)
		}
		if r.expected <= 0 || value(row.MeasuredMicros) <= 0 {
			continue
		}
		// The times keep their digits where busbw is printed as 0.00.
		if b.Collective != nil && b.Ranks != nil && r.measured < 1 {
			r.measured = b.Collective.BusFactor(*b.Ranks) * float64(row.Bytes) / *row.MeasuredMicros / 1e3
		}
		if inPlace := value(row.InPlaceMicros); inPlace > 0 && inPlace < *row.MeasuredMicros {
			r.measured *= *row.MeasuredMicros / inPlace
		}
		rows = append(rows, r)
	}
	return rows
}

// largest is the last measuredRow of the largest size.
func largest(rows []measuredRow) measuredRow {
	return slices.MaxFunc(rows, func(a, b measuredRow) int {
		return cmp.Or(cmp.Compare(a.bytes, b.bytes), a.row-b.row)
	})
}

// rowAt returns the row of an index, or that of the largest size where it has no measurement.
func rowAt(rows []measuredRow, row int) measuredRow {
	if i := slices.IndexFunc(rows, func(r measuredRow) bool { return r.row == row }); i >= 0 {
		return rows[i]
	}
	return largest(rows)
}

// keyRow is the one on which the analysis rests its verdict.
func keyRow(b ncclscope.Benchmark, rows []measuredRow) measuredRow {
	if b.KeyRow == nil {
		return largest(rows)
	}
	return rowAt(rows, *b.KeyRow)
}

func onlyLatency(b ncclscope.Benchmark, rows []measuredRow) bool {
	first, last := rows[0], largest(rows)
	return last.bytes < leastBytes ||
		first.bytes <= tinyBytes && value(b.Rows[last.row].ExpectedMicros) < latencyMultiple*value(b.Rows[first.row].ExpectedMicros)
}

// largestSizes holds the largest size that each benchmark was run to, on each set of hosts.
type largestSizes map[string]int64

func sweepName(b ncclscope.Benchmark) string {
	return benchmarkName(b) + " " + strings.Join(b.Hosts, " ")
}

func lastBytes(b ncclscope.Benchmark) int64 { return b.Rows[len(b.Rows)-1].Bytes }

func largestSizesOf(r *ncclscope.Result) largestSizes {
	sizes := largestSizes{}
	for _, b := range r.Benchmarks {
		if len(b.Rows) > 0 {
			sizes[sweepName(b)] = max(sizes[sweepName(b)], lastBytes(b))
		}
	}
	return sizes
}

// endsSweep is false for a table that is only one step of a sweep: a single size, or small ones,
// where another table goes further.
func (r largestSizes) endsSweep(b ncclscope.Benchmark) bool {
	return lastBytes(b) == r[sweepName(b)] || len(b.Rows) > 1 && lastBytes(b) >= leastBytes
}
