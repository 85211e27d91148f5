package diff

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/words"
)

// Direction says how B's bandwidth compares with A's.
type Direction string

// The directions.
const (
	Noise  Direction = "noise"
	Slower Direction = "slower"
	Faster Direction = "faster"
)

// Size is the comparison at one size, or at all the sizes of one doubling where the sweep takes smaller steps.
type Size struct {
	From      int64     `json:"from_bytes"`
	To        int64     `json:"to_bytes"`
	A         float64   `json:"a_busbw"` // medians
	B         float64   `json:"b_busbw"`
	Direction Direction `json:"direction"`

	// gap is the ratio of B to A between their nearer quartiles, or 1 where those overlap.
	gap float64
}

// Shift is a run of sizes that moved one way by more than noise. Its figures are those at its largest size.
type Shift Size

// String returns "59% slower from 8 MiB to 4 GiB (73.8 → 30.5 GB/s at 4 GiB)".
func (s Shift) String() string {
	return fmt.Sprintf("%s %s (%s → %s GB/s at %s)", s.amount(), sizeRange(s.From, s.To), figure(s.A), figure(s.B), words.Size(s.To))
}

func (s Shift) amount() string {
	if s.B >= 2*s.A {
		return fmt.Sprintf("%.1f times as fast", s.B/s.A)
	}
	return fmt.Sprintf("%.0f%% %s", 100*math.Abs(s.B/s.A-1), s.Direction)
}

// figure keeps two digits of the tiny bandwidths of small sizes.
func figure(busbw float64) string {
	if busbw < 0.1 {
		return fmt.Sprintf("%.2g", busbw)
	}
	return words.Figure(busbw)
}

const (
	// Small sizes take microseconds, and vary far more from run to run than large ones.
	largeBytes  = 32 << 20
	largeMargin = 1.05
	smallMargin = 1.15
	// A shift takes this many doublings in a row, unless it holds a jump, or ends the sweep at a large size.
	shiftDoublings = 3
	jump           = 2.0
)

// samples holds, by size, the busbw of each half of each row.
type samples map[int64][]float64

// samplesOf works from the times, which keep their digits where busbw is printed as 0.00.
func samplesOf(tables []ncclscope.Benchmark) samples {
	all := samples{}
	for _, table := range tables {
		factor := cmp.Or(busFactor(table), 1) // one rank has no busbw, only an algbw
		for _, row := range table.Rows {
			for _, micros := range []*float64{row.MeasuredMicros, row.InPlaceMicros} {
				if micros != nil && *micros > 0 && row.Bytes > 0 {
					all[row.Bytes] = append(all[row.Bytes], factor*float64(row.Bytes) / *micros / 1e3)
				}
			}
		}
	}
	return all
}

// busFactor is busbw over algbw: by definition, or else as the fastest row shows it.
func busFactor(table ncclscope.Benchmark) float64 {
	if table.Collective != nil && table.Ranks != nil && *table.Ranks > 0 {
		return table.Collective.BusFactor(*table.Ranks)
	}
	var fastest, factor float64
	for _, row := range table.Rows {
		if row.MeasuredBusBW != nil && row.MeasuredMicros != nil && row.Bytes > 0 && *row.MeasuredBusBW > fastest {
			fastest = *row.MeasuredBusBW
			factor = fastest * *row.MeasuredMicros * 1e3 / float64(row.Bytes)
		}
	}
	return factor
}

// sizesOf pools the sizes that both runs measured by their nearest power of two.
func sizesOf(a, b samples) []Size {
	doubling := func(size int64) float64 { return math.Round(math.Log2(float64(size))) }
	shared := slices.DeleteFunc(slices.Sorted(maps.Keys(a)), func(size int64) bool { return b[size] == nil })
	sizes := []Size{}
	for len(shared) > 0 {
		size := Size{From: shared[0], Direction: Noise, gap: 1}
		var inA, inB []float64
		for len(shared) > 0 && doubling(shared[0]) == doubling(size.From) {
			size.To, shared = shared[0], shared[1:]
			inA, inB = append(inA, a[size.To]...), append(inB, b[size.To]...)
		}
		lowA, medianA, highA := quartiles(inA)
		lowB, medianB, highB := quartiles(inB)
		size.A, size.B = medianA, medianB
		switch {
		case highB < lowA:
			size.gap = highB / lowA
		case lowB > highA:
			size.gap = lowB / highA
		}
		sizes = append(sizes, size)
	}
	return sizes
}

// quartiles gives the least and the greatest of up to four values.
func quartiles(values []float64) (low, median, high float64) {
	slices.Sort(values)
	last := len(values) - 1
	return values[last/4], (values[last/2] + values[(last+1)/2]) / 2, values[last-last/4]
}

// leaning is the direction in which a size lies beyond its margin.
func (s Size) leaning() Direction {
	margin := smallMargin
	if s.To >= largeBytes {
		margin = largeMargin
	}
	switch {
	case s.gap > margin:
		return Faster
	case s.gap < 1/margin:
		return Slower
	default:
		return Noise
	}
}

// markShifts sets the direction of the sizes that are part of a shift, and returns the shifts.
func markShifts(sizes []Size) []Shift {
	shifts := []Shift{}
	for len(sizes) > 0 {
		direction, n := sizes[0].leaning(), 1
		for n < len(sizes) && sizes[n].leaning() == direction {
			n++
		}
		run := sizes[:n]
		sizes = sizes[n:]
		jumps := slices.ContainsFunc(run, func(s Size) bool { return s.gap >= jump || s.gap <= 1/jump })
		plateau := len(sizes) == 0 && run[n-1].To >= largeBytes
		if direction == Noise || n < shiftDoublings && !plateau && !jumps {
			continue
		}
		for i := range run {
			run[i].Direction = direction
		}
		shift := Shift(run[n-1])
		shift.From = run[0].From
		shifts = append(shifts, shift)
	}
	return shifts
}
