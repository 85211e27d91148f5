package gate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/words"
)

// reading is one row's measurement beside what it should be.
type reading struct {
	row                     int
	bytes                   int64
	measured, expected, low float64
}

func (r reading) share() float64 { return r.measured / r.expected }

func (r reading) describe(b ncclscope.Benchmark) string {
	return fmt.Sprintf("%s gives %s GB/s at %s, %.0f%% of the %s expected", benchmarkName(b), words.Figure(r.measured), words.Size(r.bytes), 100*r.share(), words.Figure(r.expected))
}

// readingsOf takes the faster half of each row. The verdict finds a half that is slow throughout.
func readingsOf(b ncclscope.Benchmark, asConfigured bool) []reading {
	var readings []reading
	for i, row := range b.Rows {
		r := reading{row: i, bytes: row.Bytes, measured: value(row.MeasuredBusBW), expected: value(row.HealthyBusBW), low: value(row.HealthyLowBusBW)}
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
		readings = append(readings, r)
	}
	return readings
}

// largest is the last reading of the largest size.
func largest(readings []reading) reading {
	return slices.MaxFunc(readings, func(a, b reading) int { return cmp.Or(cmp.Compare(a.bytes, b.bytes), a.row-b.row) })
}

// readingOf returns that of a row, or the largest size's where the row has none.
func readingOf(readings []reading, row int) reading {
	if i := slices.IndexFunc(readings, func(r reading) bool { return r.row == row }); i >= 0 {
		return readings[i]
	}
	return largest(readings)
}

// keyReading is that of the row on which the analysis rests its verdict.
func keyReading(b ncclscope.Benchmark, readings []reading) reading {
	if b.KeyRow == nil {
		return largest(readings)
	}
	return readingOf(readings, *b.KeyRow)
}

func onlyLatency(b ncclscope.Benchmark, readings []reading) bool {
	first, last := readings[0], largest(readings)
	return last.bytes < leastBytes ||
		first.bytes <= tinyBytes && value(b.Rows[last.row].ExpectedMicros) < latencyMultiple*value(b.Rows[first.row].ExpectedMicros)
}

// reach holds the largest size that each benchmark was run to, on each set of hosts.
type reach map[string]int64

func sweepName(b ncclscope.Benchmark) string {
	return benchmarkName(b) + " " + strings.Join(b.Hosts, " ")
}

func lastBytes(b ncclscope.Benchmark) int64 { return b.Rows[len(b.Rows)-1].Bytes }

func reachOf(r *ncclscope.Result) reach {
	sizes := reach{}
	for _, b := range r.Benchmarks {
		if len(b.Rows) > 0 {
			sizes[sweepName(b)] = max(sizes[sweepName(b)], lastBytes(b))
		}
	}
	return sizes
}

// endsSweep is false for a table that is only one step of a sweep: a single size, or small ones, where another table goes further.
func (r reach) endsSweep(b ncclscope.Benchmark) bool {
	return lastBytes(b) == r[sweepName(b)] || len(b.Rows) > 1 && lastBytes(b) >= leastBytes
}
