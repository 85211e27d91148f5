package diff

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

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
	// Part is empty where the figures are of all that was measured.
	// Else it names the part that moved, and they are of that.
	Part string `json:"part,omitempty"`

	// leaning is the direction in which it lies beyond its margin. It takes more than that to be part of a shift.
	leaning Direction
}

// Shift is a run of sizes that moved one way by more than noise. Its figures are those at its largest size.
type Shift Size

// String returns "59% slower from 8 MiB to 4 GiB (73.8 → 30.5 GB/s at 4 GiB)".
func (s Shift) String() string {
	where := strings.TrimSpace(s.Part + " " + sizeRange(s.From, s.To))
	return fmt.Sprintf("%s %s (%s → %s GB/s at %s)", s.amount(), where, figure(s.A), figure(s.B), words.Size(s.To))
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
	// gross is a ratio that no spread of repeats explains away.
	gross = 1.5
)

// sizesOf pools the sizes that both runs measured by their nearest power of two.
func sizesOf(a, b samples) []Size {
	doubling := func(size int64) float64 { return math.Round(math.Log2(float64(size))) }
	shared := slices.DeleteFunc(slices.Sorted(maps.Keys(a)), func(size int64) bool { return b[size] == nil })
	sizes := []Size{}
	for len(shared) > 0 {
		n := 1
		for n < len(shared) && doubling(shared[n]) == doubling(shared[0]) {
			n++
		}
		size := Size{From: shared[0], To: shared[n-1], Direction: Noise}
		size.compare(a.over(shared[:n]), b.over(shared[:n]))
		sizes, shared = append(sizes, size), shared[n:]
	}
	return sizes
}

// lean compares two medians. The lower must also lie clear of the other's quartiles, unless they are grossly apart.
func lean(a, b spread, margin float64) Direction {
	below := func(lower, upper spread) bool {
		return lower.median*margin < upper.low || lower.median*max(gross, margin) < upper.median
	}
	switch {
	case a.median == 0 || b.median == 0:
		return Noise
	case below(b, a):
		return Slower
	case below(a, b):
		return Faster
	}
	return Noise
}

// compare holds each half against its like. Where they do not move together, one half or the slowest repeat may
// still have moved, by a wider margin.
func (s *Size) compare(a, b []sample) {
	margin := smallMargin
	if s.To >= largeBytes {
		margin = largeMargin
	}
	outA, outB := spreadOf(a, sample.outOfPlace), spreadOf(b, sample.outOfPlace)
	inA, inB := spreadOf(a, sample.inPlace), spreadOf(b, sample.inPlace)
	s.A, s.B, s.leaning = spreadOf(a, sample.mean).median, spreadOf(b, sample.mean).median, lean(outA, outB, margin)
	if oneHalfOnly := inA.median == 0 || inB.median == 0; s.leaning != Noise && (oneHalfOnly || s.leaning == lean(inA, inB, margin)) {
		return
	}
	wider := margin * margin * margin
	slowestA, slowestB := spreadOf(a, sample.faster).least, spreadOf(b, sample.faster).least
	parts := []Size{
		{Part: "out of place", A: outA.median, B: outB.median, leaning: lean(outA, outB, wider)},
		{Part: "in place", A: inA.median, B: inB.median, leaning: lean(inA, inB, wider)},
	}
	if len(a) > 1 || len(b) > 1 {
		alone := func(busbw float64) spread { return spread{busbw, busbw, busbw, busbw} }
		parts = append(parts,
			Size{Part: slowestRepeat, A: slowestA, B: slowestB, leaning: lean(alone(slowestA), alone(slowestB), gross)})
	}
	s.leaning = Noise
	for _, direction := range []Direction{Slower, Faster} {
		if i := slices.IndexFunc(parts, func(part Size) bool { return part.leaning == direction }); i >= 0 {
			s.Part, s.A, s.B, s.leaning = parts[i].Part, parts[i].A, parts[i].B, direction
			return
		}
	}
}

const slowestRepeat = "in the slowest repeat"

func (s Size) jumps() bool { return s.B >= jump*s.A || s.A >= jump*s.B }

// isOneCell reports whether a single noisy figure would explain how it leans.
func (s Size) isOneCell() bool { return s.Part != "" && s.Part != slowestRepeat }

// isShift reports whether some sizes that lean the same way are more than noise.
func isShift(run []Size, endsSweep, wholeSweep bool) bool {
	last := run[len(run)-1]
	jumping := slices.DeleteFunc(slices.Clone(run), func(s Size) bool { return !s.jumps() })
	switch {
	case len(run) >= shiftDoublings, len(jumping) > 1:
		return true
	case len(jumping) == 1 && (jumping[0].Part == "" || wholeSweep && last.To >= largeBytes):
		return true
	}
	return endsSweep && last.To >= largeBytes && !last.isOneCell()
}

// markShifts sets the direction of the sizes that are part of a shift, and returns the shifts.
func markShifts(all []Size) []Shift {
	shifts := []Shift{}
	for sizes := all; len(sizes) > 0; {
		direction, n := sizes[0].leaning, 1
		for n < len(sizes) && sizes[n].leaning == direction {
			n++
		}
		run := sizes[:n]
		if sizes = sizes[n:]; direction == Noise || !isShift(run, len(sizes) == 0, n == len(all)) {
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

// weight says how much a shift matters. The plateau is the figure that people quote and that large jobs live by, so
// a change there outweighs a dip at a few sizes, however deep. Of two like changes, the loss comes first.
func (s Shift) weight(largest int64) float64 {
	const (
		plateauWeight = 10
		mostDoublings = 6
		deepestRatio  = 4
		lossWeight    = 1.25
	)
	weight := math.Abs(math.Log(s.B / s.A))
	if s.To == largest && s.To >= largeBytes {
		weight *= plateauWeight
	} else {
		doublings := 1 + math.Round(math.Log2(float64(s.To)/float64(s.From)))
		weight = min(weight, math.Log(deepestRatio)) * min(doublings, mostDoublings)
	}
	if s.Direction == Slower {
		weight *= lossWeight
	}
	return weight
}
