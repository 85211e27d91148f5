package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/replay"
	"github.com/ncclscope/ncclscope/internal/words"
)

// Extent says which part of a table falls short.
type Extent string

// The extents.
const (
	ExtentHalf    Extent = "half"    // the out-of-place or the in-place half, at every large size
	ExtentStretch Extent = "stretch" // several sizes in a row
	ExtentEnd     Extent = "end"     // both halves of the largest size, in one cycle or more
	// ExtentDip is too short or too shallow to be called a fault, and too deep to be called normal.
	ExtentDip Extent = "dip"
)

// Shortfall is a part of a table that lies far under the range of its replay, whatever the plateau does.
type Shortfall struct {
	Extent Extent `json:"extent"`
	// Where follows a figure: "out of place at 4 GiB, the last of 6 slow sizes from 128 MiB".
	Where string `json:"where"`
	// It lies from FirstRow to Row, whose bandwidth is given.
	FirstRow      int     `json:"first_row"`
	Row           int     `json:"row"`
	MeasuredBusBW float64 `json:"measured_busbw"`
}

// cell is one half of one row, beside what it should reach.
type cell struct {
	row     int
	bytes   int64
	busbw   float64
	outcome replay.Outcome
}

// low is the least that a sound run gives, by any algorithm that it may have used.
func (c cell) low() float64 {
	if other := c.outcome.Alternative; other != nil {
		return min(c.outcome.Low, other.Low)
	}
	return c.outcome.Low
}

// column is one half of a table, in the order of its rows.
type column []cell

var halfNames = [2]string{"out of place", "in place"}

// columnsOf returns the out-of-place and the in-place cells that have both a measurement and a replay.
func columnsOf(r Replayed) (columns [2]column) {
	for i, row := range r.Benchmark.Table.Rows {
		if i >= len(r.Outcomes) || r.Outcomes[i].BusBandwidth <= 0 {
			continue
		}
		for half, m := range [2]parsed.Measurement{row.OutOfPlace, row.InPlace} {
			if m.Micros > 0 {
				columns[half] = append(columns[half], cell{i, row.Bytes, busbwOf(m, r.Outcomes[i]), r.Outcomes[i]})
			}
		}
	}
	return columns
}

// busbwOf works from the time where the table's two decimals say too little.
func busbwOf(m parsed.Measurement, outcome replay.Outcome) float64 {
	if m.BusBandwidth < printedGBps {
		return outcome.BusBandwidth * outcome.Micros / m.Micros
	}
	return m.BusBandwidth
}

// best returns the cell of the size with the highest bandwidth. Of the cycles of one size, the median counts.
func (c column) best() cell {
	var best cell
	for len(c) > 0 {
		n := 1
		for n < len(c) && c[n].bytes == c[0].bytes {
			n++
		}
		cycles := c[:n]
		if n > 1 {
			cycles = slices.SortedFunc(slices.Values(cycles), func(a, b cell) int {
				return cmp.Compare(a.busbw, b.busbw)
			})
		}
		if median := cycles[n/2]; median.busbw >= best.busbw {
			best = median
		}
		c = c[n:]
	}
	return best
}

// depth describes a stretch: so many cells in a row, each under a share of the low end of its range.
type depth struct {
	cells int
	share float64
	// untrusted lets large sizes count at which latency, which the replay knows less well,
	// still takes much of the time.
	untrusted bool
}

var (
	// Sound runs have single rows, and pairs of them where NCCL changes its protocol, well under the range.
	// So the shorter a stretch is, the deeper it must be.
	faultyStretches = []depth{{cells: 2, share: 0.5}, {cells: 3, share: 0.7}, {cells: 3, share: 0.25, untrusted: true}}
	dip             = depth{cells: 2, share: slowShare}
)

// largeBytes is the size from which even a latency-bound row has a bandwidth worth judging.
const largeBytes = 128 << 20

// longest returns the longest stretch of a depth, or nil. The range is scaled first.
func (c column) longest(d depth, scale float64) column {
	var found column
	start := 0
	for i, at := range c {
		counts := at.outcome.Trusted || d.untrusted && at.bytes >= largeBytes
		if !counts || at.busbw >= d.share*scale*at.low() {
			start = i + 1
		} else if stretch := c[start : i+1]; len(stretch) >= max(d.cells, len(found)) {
			found = stretch
		}
	}
	return found
}

// rowComparison looks for the parts of a table that fall short beside its plateau.
type rowComparison struct {
	columns [2]column
	key     cell // the plateau
	// scale is below 1 where the plateau is itself under the range. A part is then held to that lower level.
	scale float64
}

func (u rowComparison) find() *Shortfall {
	return cmp.Or(u.slowHalf(), u.slowStretch(), u.slowEnd(), u.dip())
}

func shortfallAt(extent Extent, where string, at cell) *Shortfall {
	return &Shortfall{Extent: extent, Where: where, FirstRow: at.row, Row: at.row, MeasuredBusBW: at.busbw}
}

// slowHalf finds a half that never comes near what the other one reaches.
func (u rowComparison) slowHalf() *Shortfall {
	for half, own := range u.columns {
		best, other := own.best(), u.columns[1-half].best()
		if len(own) == 0 || best.busbw >= u.key.low() ||
			best.busbw > slowShare*min(other.busbw, u.key.outcome.BusBandwidth) {
			continue
		}
		if len(own) == 1 {
			return shortfallAt(ExtentDip, halfNames[half]+" at "+words.Size(best.bytes), best)
		}
		return shortfallAt(ExtentHalf, halfNames[half]+" at "+words.Size(best.bytes)+", the best of that half", best)
	}
	return nil
}

func (u rowComparison) slowStretch() *Shortfall {
	var found [2]column
	for half, own := range u.columns {
		for _, d := range faultyStretches {
			if stretch := own.longest(d, u.scale); len(stretch) > len(found[half]) {
				found[half] = stretch
			}
		}
	}
	return u.describe(ExtentStretch, found)
}

// describe words the longer of the two halves' stretches, and gives the figure of its last cell.
func (u rowComparison) describe(extent Extent, found [2]column) *Shortfall {
	half := 0
	if len(found[1]) > len(found[0]) {
		half = 1
	}
	stretch := found[half]
	if len(stretch) == 0 {
		return nil
	}
	first, last := stretch[0], stretch[len(stretch)-1]
	where := fmt.Sprintf("at %s, the last of %d slow sizes from %s",
		words.Size(last.bytes), len(stretch), words.Size(first.bytes))
	if first.bytes == last.bytes {
		where = fmt.Sprintf("at %s, for %d cycles in a row", words.Size(last.bytes), len(stretch))
	}
	if len(found[1-half]) == 0 && len(u.columns[1-half]) > 0 {
		where = halfNames[half] + " " + where
	}
	part := shortfallAt(extent, where, last)
	part.FirstRow = first.row
	return part
}

// rowsUnder returns the faster cell of each row whose two halves are both under a share of the range.
func (u rowComparison) rowsUnder(share float64) []cell {
	inPlace := make(map[int]cell, len(u.columns[1]))
	for _, at := range u.columns[1] {
		inPlace[at.row] = at
	}
	var under []cell
	for _, at := range u.columns[0] {
		if at.busbw = max(at.busbw, inPlace[at.row].busbw); at.busbw < share*u.scale*at.low() {
			under = append(under, at)
		}
	}
	return under
}

// slowEnd finds a cycle that ends far under the range, although a smaller size or another cycle reached it.
func (u rowComparison) slowEnd() *Shortfall {
	if len(u.columns[0]) == 0 {
		return nil
	}
	largest := u.columns[0][len(u.columns[0])-1].bytes
	ends := filter(u.rowsUnder(slowShare), func(at cell) bool {
		return at.bytes == largest && at.bytes >= latencyBytes
	})
	if len(ends) == 0 {
		return nil
	}
	where := "at " + words.Size(largest)
	if cycles := len(filter(u.columns[0], func(at cell) bool { return at.bytes == largest })); cycles > 1 {
		where += fmt.Sprintf(", in %d of %d cycles", len(ends), cycles)
	}
	return shortfallAt(ExtentEnd, where,
		slices.MinFunc(ends, func(a, b cell) int { return cmp.Compare(a.busbw, b.busbw) }))
}

func (u rowComparison) dip() *Shortfall {
	stretches := [2]column{u.columns[0].longest(dip, u.scale), u.columns[1].longest(dip, u.scale)}
	if found := u.describe(ExtentDip, stretches); found != nil {
		return found
	}
	for _, at := range u.rowsUnder(faultyStretches[0].share) {
		if at.outcome.Trusted {
			return shortfallAt(ExtentDip, "at "+words.Size(at.bytes), at)
		}
	}
	return nil
}
