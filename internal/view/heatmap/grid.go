// Package heatmap lays out the runs of a fleet host by host, and draws them.
package heatmap

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/words"
)

// Grade is how bad a cell is. A greater one is worse.
type Grade int

// The grades. The slow ones go by the share of the usual figure.
const (
	NotRun Grade = iota
	Usual
	Slow    // over three quarters
	Slower  // over a half
	Slowest // a half or less
	Failed
)

// Cell is the run that stands for two rows' hosts together.
type Cell struct {
	Grade Grade
	BusBW float64 // 0 unless it was measured
}

func cellOf(run ncclscope.FleetRun) Cell {
	if run.Failed || run.BusBW == nil {
		return Cell{Grade: Failed}
	}
	cell := Cell{Grade: Usual, BusBW: *run.BusBW}
	switch share := *cmp.Or(run.OfUsual, new(1.0)); {
	case !run.Slow:
	case share > 0.75:
		cell.Grade = Slow
	case share > 0.5:
		cell.Grade = Slower
	default:
		cell.Grade = Slowest
	}
	return cell
}

func (c Cell) isWorseThan(other Cell) bool {
	return c.Grade > other.Grade || c.Grade == other.Grade && c.BusBW < other.BusBW
}

// Row is one host or, in a large fleet, a few neighbours.
type Row struct {
	Hosts []string
	// OpensGroup is true for the first row of each group but the first.
	OpensGroup bool
	// Blamed is true where a host of the row is to be drained.
	Blamed bool
}

// Label names the row's hosts.
func (r Row) Label() string { return words.Hosts(r.Hosts) }

// Grid is the matrix of one series. Its columns are in the order of its rows.
type Grid struct {
	Series ncclscope.FleetSeries
	Rows   []Row
	// Cells is square. Where each run has one host, only its diagonal is filled.
	Cells [][]Cell
	// Lowest and Highest bound the figures of the runs that are not slow.
	Lowest, Highest float64
}

// Shown returns the places of the series that are worth a matrix: those with bad runs or, if none has, the first.
func Shown(fleet *ncclscope.Fleet, all bool) []int {
	var compared, bad []int
	for i, series := range fleet.Series {
		if series.Compared {
			compared = append(compared, i)
		}
		if series.Compared && series.Slow+series.Failed > 0 {
			bad = append(bad, i)
		}
	}
	const most = 3
	switch {
	case all:
		return compared
	case len(bad) == 0:
		return compared[:min(1, len(compared))]
	default:
		return bad[:min(most, len(bad))]
	}
}

// New lays out a series in about as many rows as there is room for.
func New(fleet *ncclscope.Fleet, series, room int) *Grid {
	g := &Grid{Series: fleet.Series[series]}
	g.addRows(fleet, room)
	rowOf := map[string]int{}
	for i, row := range g.Rows {
		g.Cells = append(g.Cells, make([]Cell, len(g.Rows)))
		for _, host := range row.Hosts {
			rowOf[host] = i
		}
	}
	for _, run := range fleet.Runs {
		if run.Series == nil || *run.Series != series || len(run.Hosts) == 0 {
			continue
		}
		cell := cellOf(run)
		if cell.Grade == Usual {
			g.Lowest, g.Highest = min(cmp.Or(g.Lowest, cell.BusBW), cell.BusBW), max(g.Highest, cell.BusBW)
		}
		rows := make([]int, len(run.Hosts))
		for i, host := range run.Hosts {
			rows[i] = rowOf[host]
		}
		g.enter(rows, cell)
	}
	return g
}

func (g *Grid) addRows(fleet *ncclscope.Fleet, room int) {
	groups, hosts := g.Series.Groups, slices.Concat(g.Series.Groups...)
	if len(groups) > room/2 {
		groups = [][]string{hosts}
	}
	rowsWith := func(perRow int) (rows int) {
		for _, group := range groups {
			rows += (len(group) + perRow - 1) / perRow
		}
		return rows
	}
	perRow := 1
	for rowsWith(perRow) > room {
		perRow++
	}
	drained := map[string]bool{}
	for _, host := range fleet.HostsWith(ncclscope.HostDrain) {
		drained[host] = true
	}
	for i, group := range groups {
		opens := i > 0
		for hosts := range slices.Chunk(group, perRow) {
			blamed := slices.ContainsFunc(hosts, func(host string) bool { return drained[host] })
			g.Rows, opens = append(g.Rows, Row{Hosts: hosts, OpensGroup: opens, Blamed: blamed}), false
		}
	}
}

// enter records a run in the cell of each two of its hosts.
func (g *Grid) enter(rows []int, cell Cell) {
	slices.Sort(rows)
	distinct := slices.Compact(slices.Clone(rows))
	for _, i := range distinct {
		first, _ := slices.BinarySearch(rows, i)
		twice := first+1 < len(rows) && rows[first+1] == i
		for _, j := range distinct {
			if i == j && !twice && len(rows) > 1 {
				continue
			}
			if old := g.Cells[i][j]; old.Grade == NotRun || cell.isWorseThan(old) != g.showsBest() {
				g.Cells[i][j] = cell
			}
		}
	}
}

// showsBest is true for runs of many hosts, where a bad run need not be the fault of the two that a cell is about.
func (g *Grid) showsBest() bool { return g.nodes() > 2 && !g.IsBinned() }

func (g *Grid) nodes() int { return *cmp.Or(g.Series.Nodes, new(0)) }

// IsSingle reports whether each run has one host.
func (g *Grid) IsSingle() bool { return g.nodes() == 1 }

// IsBinned reports whether a row stands for several hosts.
func (g *Grid) IsBinned() bool { return len(g.Rows) > 0 && len(g.Rows[0].Hosts) > 1 }

// Title says what the figures of a series' matrix are.
func Title(s ncclscope.FleetSeries) string {
	if s.Bytes == nil {
		return s.Name
	}
	return fmt.Sprintf("%s: busbw in GB/s at %s", s.Name, words.Size(*s.Bytes))
}

// Caption says what a cell stands for, unless that is plain.
func (g *Grid) Caption() string {
	switch {
	case g.IsBinned():
		return "A row is several hosts, and a cell is the worst of their runs."
	case g.showsBest():
		return "A cell is the best run that holds both hosts."
	default:
		return ""
	}
}

// UsualRange writes the figures of the runs that are not slow.
func (g *Grid) UsualRange() string {
	low, high := words.Figure(g.Lowest), words.Figure(g.Highest)
	if low == high {
		return low
	}
	return low + " to " + high
}

// Has reports whether any cell has a grade. A host does not count as not having run with itself.
func (g *Grid) Has(grade Grade) bool {
	for i, row := range g.Cells {
		for j, cell := range row {
			if cell.Grade == grade && (grade != NotRun || i != j && !g.IsSingle()) {
				return true
			}
		}
	}
	return false
}

// ColumnLabels returns the hosts' names without the start that they share or, if those are too long, the rows' numbers.
// The second result is true for numbers, which the rows must then show too.
func (g *Grid) ColumnLabels(width int) (labels []string, numbered bool) {
	shared := g.Rows[0].Hosts[0]
	for _, row := range g.Rows {
		for !strings.HasPrefix(row.Hosts[0], shared) {
			shared = shared[:len(shared)-1]
		}
	}
	shared = strings.ToValidUTF8(shared, "")
	for _, start := range []string{strings.TrimRight(shared, "0123456789"), shared} {
		labels = labels[:0]
		for _, row := range g.Rows {
			labels = append(labels, row.Hosts[0][len(start):])
		}
		if !g.IsBinned() &&
			!slices.ContainsFunc(labels, func(label string) bool { return len(label) > width || label == "" }) {
			return labels, false
		}
	}
	for i := range labels {
		labels[i] = fmt.Sprint(i + 1)
	}
	return labels, true
}

// Figure writes a cell's bandwidth in at most four characters.
func (c Cell) Figure() string {
	if c.BusBW >= 0.995 && c.BusBW < 9.95 {
		return fmt.Sprintf("%.1f", c.BusBW)
	}
	return words.Figure(c.BusBW)
}
