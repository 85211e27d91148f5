package text

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/words"
)

const (
	shownCharts  = 2
	chartColumns = 44
	chartRows    = 14 // the largest sizes, unless all are asked for
	chartLayout  = "  %9s  %-20s %9s %9s  "
)

// The marks differ by shape, so that the chart reads without colour.
const (
	markMeasured = '●'
	markExpected = '│'
	markRange    = '░'
	markFixed    = '◇'
)

func (p *page) charts() {
	drawn := 0
	tables := p.tables
	if p.leadsWithFleet() && len(tables) > shownCharts && !p.Verbose {
		tables = []ncclscope.Benchmark{tables[0], tables[len(tables)-1]} // the worst and the typical one
	}
	for _, benchmark := range tables {
		if (p.Verbose || drawn < shownCharts) && printChart(p.Printer, benchmark, p.Verbose) {
			drawn++
		}
	}
}

// printChart draws measured against expected busbw by size. It reports whether the table has a curve to draw.
func printChart(p *Printer, b ncclscope.Benchmark, verbose bool) bool {
	rows := slices.DeleteFunc(slices.Clone(b.Rows), func(row ncclscope.Row) bool { return row.Bytes == 0 })
	if len(rows) < 3 {
		return false
	}
	if !verbose {
		rows = rows[max(0, len(rows)-chartRows):]
	}
	top := 0.0
	for _, row := range rows {
		for _, value := range []*float64{row.MeasuredBusBW, row.HighBusBW, row.HealthyBusBW} {
			if value != nil {
				top = max(top, *value)
			}
		}
	}
	if top == 0 {
		return false
	}
	legend := fmt.Sprintf("%c measured", markMeasured)
	if rows[len(rows)-1].ExpectedBusBW != nil {
		legend += fmt.Sprintf("  %c%c%c expected", markRange, markExpected, markRange)
	}
	if slices.ContainsFunc(rows, gainsFromFix) {
		legend += fmt.Sprintf("  %c once fixed", markFixed)
	}
	p.Printf("\n%s  %s\n", p.Bold(orText(b.Collective, "Table")+" by size, busbw in GB/s"),
		p.Faint(p.place(*b.Source, false)))
	p.Printf("%s\n", p.Faint(fmt.Sprintf(chartLayout, "size", "runs as", "measured", "expected")+legend))
	for _, row := range rows {
		p.Printf(chartLayout+"%s\n", words.Size(row.Bytes), Choice(row.Algorithm, row.Protocol),
			figure(row.MeasuredBusBW), figure(row.ExpectedBusBW), plot(row, top))
	}
	return true
}

// plot draws one row on a scale from 0 to top.
func plot(row ncclscope.Row, top float64) string {
	cells := slices.Repeat([]rune{' '}, chartColumns)
	column := func(value float64) int {
		return max(0, min(chartColumns-1, int(math.Round(value/top*(chartColumns-1)))))
	}
	if row.ExpectedBusBW != nil && row.LowBusBW != nil && row.HighBusBW != nil {
		for i := column(*row.LowBusBW); i <= column(*row.HighBusBW); i++ {
			cells[i] = markRange
		}
		cells[column(*row.ExpectedBusBW)] = markExpected
	}
	if gainsFromFix(row) {
		cells[column(*row.HealthyBusBW)] = markFixed
	}
	if row.MeasuredBusBW != nil {
		cells[column(*row.MeasuredBusBW)] = markMeasured
	}
	return strings.TrimRight(string(cells), " ")
}
