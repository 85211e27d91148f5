package nccltests

import (
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// testShape is how a program's rows look.
type testShape struct {
	collective parse.Collective
	sharded    bool // the count column is one rank's share of the size
	reduces    bool // it prints an operation
	rooted     bool
	// neverChecksInPlace: the in-place half says N/A even with validation on.
	neverChecksInPlace bool
}

// testShapes has the more common program first, of those that can look alike.
var testShapes = []testShape{
	{collective: parse.AllReduce, reduces: true},
	{collective: parse.SendRecv, reduces: true, neverChecksInPlace: true},
	{collective: parse.Reduce, reduces: true, rooted: true},
	{collective: parse.Broadcast, rooted: true},
	{collective: parse.ReduceScatter, sharded: true, reduces: true},
	{collective: parse.AllGather, sharded: true},
	{collective: parse.AllToAll, sharded: true, neverChecksInPlace: true},
	{collective: parse.Scatter, sharded: true, rooted: true},
	{collective: parse.Gather, sharded: true, rooted: true},
	{collective: parse.Hypercube, sharded: true},
}

// tableTraits is what the rows of one sweep show. None of it changes with the speed of the run.
type tableTraits struct {
	last   *testRow
	layout testLayout
	shares int // size over count: the ranks of a sharded collective, else 1; 0 if unknown
	// low and high bound busbw/algbw, given the rounding of both.
	low, high float64
}

func traitsOf(rows []*testRow, layout testLayout) tableTraits {
	traits := tableTraits{last: rows[len(rows)-1], layout: layout, high: math.Inf(1)}
	for _, row := range rows {
		if share := row.Elements * testTypeBytes[row.Datatype]; share > 0 && row.Bytes%share == 0 && row.Bytes/share <= parsed.MaxRanks {
			traits.shares = int(row.Bytes / share)
		}
		if row.halves == 2 {
			traits.last = row
		}
		for _, half := range []parsed.Measurement{row.OutOfPlace, row.InPlace} {
			// From 1,000 GB/s, newer versions drop a decimal.
			if alg, bus := half.AlgBandwidth, half.BusBandwidth; alg > printedRounding && max(alg, bus) < 1000 {
				traits.low = max(traits.low, (bus-printedRounding)/(alg+printedRounding))
				traits.high = min(traits.high, (bus+printedRounding)/(alg-printedRounding))
			}
		}
	}
	if traits.low > traits.high { // the rows contradict each other
		traits.low, traits.high = 0, math.Inf(1)
	}
	return traits
}

func (t tableTraits) allows(collective parse.Collective, ranks int) bool {
	factor := collective.BusFactor(ranks)
	if collective == parse.Hypercube {
		factor = 1 // its algbw has the factor in it already
	}
	return t.low <= factor && factor <= t.high
}

// fitsColumns reports whether a program prints rows of this form.
func (t tableTraits) fitsColumns(shape testShape, listed int) bool {
	row := t.last
	reduces := slices.Contains(testReductions, row.ReduceOp)
	if shape.collective == parse.SendRecv && !row.hasRoot {
		shape.reduces = false // before all programs shared one layout
	}
	alone := listed == 1 || t.shares == 1 && t.high < 0.4
	return shape.reduces == reduces && shape.rooted == (row.hasRoot && row.root >= 0) &&
		(t.shares == 0 || alone || shape.sharded == (t.shares > 1))
}

// fitsFigures tells apart the programs whose columns are the same.
func (t tableTraits) fitsFigures(shape testShape, listed int) bool {
	row := t.last
	if row.halves == 2 && !row.unchecked[0] && row.unchecked[1] != shape.neverChecksInPlace {
		return false
	}
	// Among these, only alltoall once had a column for the operation, which it left empty.
	if shape.sharded && !shape.reduces && !row.hasRoot && t.layout.seen &&
		t.layout.redopColumn != (shape.collective == parse.AllToAll) {
		return false
	}
	switch {
	case shape.collective == parse.Hypercube && row.ReduceOp == "none":
		return false
	case shape.sharded:
		return t.shares == 0 || t.allows(shape.collective, t.shares)
	case shape.collective == parse.AllReduce:
		return listed <= 2 || t.allows(parse.AllReduce, listed) || !t.allows(parse.SendRecv, listed)
	default:
		return t.allows(shape.collective, 1)
	}
}

// candidates lists the collectives that could have printed the rows, the likeliest first.
func (t tableTraits) candidates(listed int) []parse.Collective {
	var byColumns, byFigures []parse.Collective
	for _, shape := range testShapes {
		if t.fitsColumns(shape, listed) {
			byColumns = append(byColumns, shape.collective)
			if t.fitsFigures(shape, listed) {
				byFigures = append(byFigures, shape.collective)
			}
		}
	}
	if len(byFigures) == 0 {
		return byColumns
	}
	return byFigures
}

// identify works out the table's collective and corrects its rank count. The
// program's own word is believed. A name in the text or in the file's name
// counts only if the rows fit it, as it may speak of another table.
func (r *testRun) identify(table *parsed.Table, rows []*testRow, path string) {
	table.Collective, table.CollectiveNamed = parsed.CollectiveNamed(strings.TrimSuffix(strings.TrimSuffix(r.program, "_mpi"), ".exe"))
	if len(rows) == 0 {
		if n := len(r.hints); n > 0 && !table.CollectiveNamed {
			table.Collective, table.CollectiveNamed = r.hints[n-1], true
		}
		return
	}
	traits := traitsOf(rows, r.layout)
	candidates := traits.candidates(table.Ranks)
	for _, name := range slices.Backward(r.hints) {
		if !table.CollectiveNamed && slices.Contains(candidates, name) {
			table.Collective, table.CollectiveNamed = name, true
		}
	}
	// A command that starts the one program named is believed over the figures, which people round and edit.
	if r.Command.Seen() && !table.CollectiveNamed && len(slices.Compact(slices.Clone(r.hints))) == 1 {
		i := slices.IndexFunc(testShapes, func(shape testShape) bool { return shape.collective == r.hints[0] })
		if table.CollectiveNamed = i >= 0 && traits.fitsColumns(testShapes[i], table.Ranks); table.CollectiveNamed {
			table.Collective = r.hints[0]
		}
	}
	if !table.CollectiveNamed && len(candidates) > 0 {
		table.Collective, table.Alternatives = candidates[0], candidates[1:]
		if name := collectiveInPath(path); len(candidates) > 1 && slices.Contains(candidates, name) {
			table.Collective, table.Alternatives = name, nil
		}
	}
	// Rows too slow to show a ratio fit hypercube too, which hardly anybody runs.
	if table.Alternatives = slices.DeleteFunc(table.Alternatives, func(c parse.Collective) bool { return c == parse.Hypercube }); len(table.Alternatives) == 0 {
		table.Alternatives = nil
	}
	table.Ranks = traits.ranks(table.Collective, table.Ranks)
}

var collectiveWord = regexp.MustCompile(`(?i)all[_-]?(?:reduce|gather|to[_-]?all)|reduce[_-]?scatter|send[_-]?recv|hypercube|broadcast|scatter|gather|reduce`)

// collectiveInPath returns the collective that a file's own name holds.
func collectiveInPath(path string) parse.Collective {
	collective, _ := parsed.CollectiveNamed(collectiveWord.FindString(path[strings.LastIndexAny(path, `/\`)+1:]))
	return collective
}

// ranks returns the size of the communicator. The rows overrule the device list, which people shorten.
func (t tableTraits) ranks(collective parse.Collective, listed int) int {
	switch {
	case t.shares > 1:
		return t.shares
	case collective != parse.AllReduce, listed > 0 && t.allows(parse.AllReduce, listed):
		return listed
	case t.high >= 2:
		return 0
	}
	// busbw/algbw is 2(n-1)/n. Where rounding leaves several counts, jobs come in whole nodes.
	least, most := int(math.Ceil(2/(2-t.low))), int(2/(2-t.high))
	for _, step := range []int{1, 4, 8} {
		if first := (least + step - 1) / step * step; first <= most && first+step > most && first <= parsed.MaxRanks {
			return first
		}
	}
	return 0
}

// nameEmptyTables gives a run that printed no row the collective of a series that it is part of,
// one launch for each size.
func nameEmptyTables(tables []*parsed.Table) {
	var series []*parsed.Table
	for _, table := range tables {
		if len(table.Rows) > 0 {
			if len(table.Rows) > 1 || len(series) > 0 && table.Collective != series[0].Collective {
				return
			}
			series = append(series, table)
		}
	}
	for _, table := range tables {
		if table.Collective == "" && len(series) > 1 {
			table.Collective, table.Alternatives = series[0].Collective, series[0].Alternatives
		}
	}
}
