package rules

import (
	"cmp"
	"math"
	"slices"

	"github.com/ncclscope/ncclscope/internal/parsed"
)

// point is one measured size of a table.
type point struct {
	row   int
	bytes int64
	busbw float64 // out of place, as the output shows it
	// rate is in bytes per microsecond, from the faster half of the row. It keeps its digits where
	// busbw is printed as 0.00, and one noisy cell does not lower it.
	rate   float64
	micros float64 // of that half
}

// curve is the last sweep of a table, by rising size. Of the cycles of one size, it has the median.
type curve []point

func curveOf(table *parsed.Table) curve {
	var all curve
	for i, row := range table.Rows {
		micros := row.OutOfPlace.Micros
		if row.Bytes <= 0 || micros <= 0 {
			continue
		}
		if row.InPlace.Micros > 0 {
			micros = min(micros, row.InPlace.Micros)
		}
		next := point{
			row: i, bytes: row.Bytes, busbw: row.OutOfPlace.BusBandwidth,
			rate: float64(row.Bytes) / micros, micros: micros,
		}
		if len(all) > 0 && next.bytes < all.last().bytes {
			all = nil
		}
		all = append(all, next)
	}
	var c curve
	for len(all) > 0 {
		n := 1
		for n < len(all) && all[n].bytes == all[0].bytes {
			n++
		}
		slices.SortStableFunc(all[:n], func(a, b point) int { return cmp.Compare(a.rate, b.rate) })
		c, all = append(c, all[n/2]), all[n:]
	}
	return c
}

func (c curve) last() point { return c[len(c)-1] }

func (c curve) peak() point {
	best := c[0]
	for _, p := range c {
		if p.busbw >= best.busbw {
			best = p
		}
	}
	return best
}

// plateau returns the point that stands for the table's bandwidth: the largest size,
// unless that has fallen off a cliff.
func (c curve) plateau() point {
	if peak := c.peak(); c.last().busbw < cliffShare*peak.busbw {
		return peak
	}
	return c.last()
}

// risingGain is the gain for each doubling of the size from which a curve has not flattened.
const risingGain = 0.05

// finalGain returns what the last doubling of the size gained over every smaller size.
// It is unknown where the sweep spans no doubling.
func (c curve) finalGain() (gain float64, known bool) {
	// nccl-tests rounds sizes down to whole elements for each rank, so a doubling may be a little short.
	const doubling = 1.9
	last := c.last()
	var before point
	for _, p := range c {
		if float64(p.bytes)*doubling <= float64(last.bytes) {
			before = point{bytes: p.bytes, rate: max(before.rate, p.rate)}
		}
	}
	if before.bytes == 0 {
		return 0, false
	}
	doublings := math.Log2(float64(last.bytes) / float64(before.bytes))
	return math.Pow(last.rate/before.rate, 1/doublings) - 1, true
}

// flatBytes is the size from which a lone measurement is taken to be on the plateau.
const flatBytes = 1 << 30

// mayRise reports whether larger sizes could still be faster.
func (c curve) mayRise() bool {
	if gain, known := c.finalGain(); known {
		return gain >= risingGain
	}
	return c.last().bytes < flatBytes
}
