package text

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/internal/view/heatmap"
	"github.com/ncclscope/ncclscope/internal/view/svg"
)

// marks draws each grade in one character, so that a matrix reads without colour.
var marks = [...]string{
	heatmap.NotRun: " ", heatmap.Usual: "·", heatmap.Slow: "░", heatmap.Slower: "▒", heatmap.Slowest: "█",
	heatmap.Failed: "x",
}

const (
	mostMatrixRows = 64
	longestLabel   = 24
	figuredCell    = 5 // the width in which a cell shows its figure
)

func (p *page) matrices() {
	for _, series := range heatmap.Shown(p.result.Fleet, p.Verbose) {
		Matrix(p.Printer, p.result.Fleet, series)
	}
}

// Matrix prints a series host by host. Only what is slow shows its figure, so that the pattern stands out.
func Matrix(p *Printer, fleet *ncclscope.Fleet, series int) {
	g := heatmap.New(fleet, series, mostMatrixRows)
	p.Printf("\n%s\n", p.Bold(heatmap.Title(g.Series)))
	if g.IsSingle() {
		printSingles(p, heatmap.New(fleet, series, len(fleet.Hosts)+1))
		return
	}
	labels, labelWidth := rowLabels(g)
	gaps := len(g.Series.Groups)
	cellWidth := min(figuredCell, max(1, (Width-labelWidth-gaps)/len(g.Rows)))
	if cellWidth < figuredCell {
		cellWidth = min(2, cellWidth)
	}
	heads, numbered := g.ColumnLabels(figuredCell - 1)
	if cellWidth == figuredCell {
		for i := range labels {
			if numbered {
				labels[i] = fmt.Sprintf("%2d %s", i+1, labels[i])
			}
		}
		if numbered {
			labelWidth += 3
		}
		p.Printf("  %*s%s\n", labelWidth, "",
			p.Faint(matrixLine(g, func(j int) string { return fmt.Sprintf("%*s", cellWidth, heads[j]) })))
	}
	for i, row := range g.Rows {
		if row.OpensGroup {
			p.Printf("\n")
		}
		label := p.style(fmt.Sprintf("%-*s", labelWidth, labels[i]))
		if row.Blamed {
			label = p.Severity(rules.Error, string(label))
		}
		cells := matrixLine(g, func(j int) string { return string(matrixCell(p, g.Cells[i][j], i == j, cellWidth)) })
		p.Printf("  %s%s\n", label, Styled(cells))
	}
	printLegend(p, g, cellWidth == figuredCell)
}

func rowLabels(g *heatmap.Grid) (labels []string, width int) {
	for _, row := range g.Rows {
		label := svg.Fit(row.Label(), svg.TextWidth("0")*longestLabel)
		labels, width = append(labels, label), max(width, columns(label))
	}
	return labels, width
}

func matrixLine(g *heatmap.Grid, cell func(column int) string) string {
	var line strings.Builder
	for j, column := range g.Rows {
		if column.OpensGroup || j == 0 {
			line.WriteString(" ")
		}
		line.WriteString(cell(j))
	}
	return strings.TrimRight(line.String(), " ")
}

func matrixCell(p *Printer, cell heatmap.Cell, onDiagonal bool, width int) Styled {
	text := marks[cell.Grade]
	switch isSlow := cell.Grade > heatmap.Usual && cell.Grade < heatmap.Failed; {
	case cell.Grade == heatmap.NotRun && onDiagonal:
		return p.Faint(fmt.Sprintf("%*s", width, `\`))
	case isSlow && width == figuredCell:
		text = cell.Figure()
	case isSlow:
		text = strings.Repeat(text, width)
	}
	return gradeStyle(p, cell.Grade, fmt.Sprintf("%*s", width, text))
}

func gradeStyle(p *Printer, grade heatmap.Grade, text string) Styled {
	switch {
	case grade == heatmap.Failed:
		return p.Severity(rules.Error, text)
	case grade > heatmap.Usual:
		return p.Severity(rules.Warning, text)
	default:
		return p.style(text)
	}
}

func printLegend(p *Printer, g *heatmap.Grid, figured bool) {
	meanings := [...]string{
		heatmap.NotRun: "a gap: not run", heatmap.Usual: "· usual: " + g.UsualRange(), heatmap.Slow: "░ over 75% of that",
		heatmap.Slower: "▒ over 50%", heatmap.Slowest: "█ 50% or less", heatmap.Failed: "x failed",
	}
	var parts []string
	for _, grade := range []heatmap.Grade{
		heatmap.Usual, heatmap.Slow, heatmap.Slower, heatmap.Slowest, heatmap.Failed, heatmap.NotRun,
	} {
		if isSlow := grade > heatmap.Usual && grade < heatmap.Failed; g.Has(grade) && (!isSlow || !figured) {
			parts = append(parts, meanings[grade])
		}
	}
	if figured && (g.Has(heatmap.Slow) || g.Has(heatmap.Slower) || g.Has(heatmap.Slowest)) {
		parts = slices.Insert(parts, min(1, len(parts)), "a figure: slow")
	}
	p.Printf("  %s\n", p.Faint(strings.Join(parts, "   ")))
	caption := g.Caption()
	if !figured {
		caption = strings.TrimSpace("The columns are in the order of the rows. " + caption)
	}
	if caption != "" {
		p.Printf("  %s\n", p.Faint(caption))
	}
}

// printSingles lists each host with its worst run.
func printSingles(p *Printer, g *heatmap.Grid) {
	labels, width := rowLabels(g)
	perLine := max(1, Width/(width+figuredCell+5))
	lines := (len(g.Rows) + perLine - 1) / perLine
	for line := range lines {
		var text strings.Builder
		for i := line; i < len(g.Rows); i += lines {
			cell, figure, mark := g.Cells[i][i], g.Cells[i][i].Figure(), " "
			if cell.Grade == heatmap.Failed {
				figure = unknown
			}
			if cell.Grade > heatmap.Usual {
				mark = marks[cell.Grade]
			}
			text.WriteString(string(gradeStyle(p, cell.Grade,
				fmt.Sprintf("  %-*s%*s %s", width, labels[i], figuredCell+1, figure, mark))))
		}
		p.Printf("%s\n", Styled(strings.TrimRight(text.String(), " ")))
	}
}
