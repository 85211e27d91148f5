package heatmap

import (
	"fmt"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/internal/view/svg"
	"github.com/ncclscope/ncclscope/internal/words"
)

// A worse cell is darker, on paper as on a light screen, and a failed one has a cross. So no colour is needed.
var classes = [...]string{
	NotRun: "heat none", Usual: "heat usual", Slow: "heat slow", Slower: "heat slower", Slowest: "heat slowest",
	Failed: "heat failed",
}

var legend = [...]string{NotRun: "not run", Slow: "slow, over 75% of it", Slower: "50 to 75%", Slowest: "50% or less",
	Failed: "failed"}

const (
	groupGap     = 6
	lineHeight   = 18
	labelledCell = 11 // the side from which a row has room for its name
	figuredCell  = 28 // and a cell for its figure
	largestCell  = 42
	smallestCell = 5
)

// Picture draws a series of a fleet at a width.
func Picture(fleet *ncclscope.Fleet, series int, width float64) *svg.Canvas {
	labelWidth := 0.0
	for _, host := range fleet.Hosts {
		labelWidth = max(labelWidth, svg.TextWidth(host.Name)+groupGap)
	}
	labelWidth = min(labelWidth, width/4)
	g := New(fleet, series, int((width-labelWidth)/(smallestCell+1)))
	c := &svg.Canvas{Width: width}
	if g.IsSingle() {
		drawTiles(c, New(fleet, series, mostTiles), labelWidth)
	} else {
		drawMatrix(c, g, labelWidth)
	}
	drawLegend(c, g)
	return c
}

// offsets returns where each row starts, and last where they end.
func (g *Grid) offsets(side, gap float64) []float64 {
	at, offsets := 0.0, make([]float64, 0, len(g.Rows)+1)
	for _, row := range g.Rows {
		if row.OpensGroup {
			at += gap
		}
		offsets, at = append(offsets, at), at+side
	}
	return append(offsets, at)
}

func drawMatrix(c *svg.Canvas, g *Grid, left float64) {
	gap := min(groupGap, c.Width/8/float64(len(g.Series.Groups)))
	gaps := g.offsets(0, gap)[len(g.Rows)]
	side := min(largestCell, (c.Width-left-gaps)/float64(len(g.Rows)))
	tall := side
	if side >= figuredCell {
		tall = 24
	}
	xs, ys, top := g.offsets(side, gap), g.offsets(tall, gap), 0.0
	if labels, numbered := g.ColumnLabels(int(side / svg.TextWidth("0"))); !numbered {
		top = lineHeight
		for j, label := range labels {
			c.Text("mono middle faint", left+xs[j]+side/2, top-6, label)
		}
	} else if side >= labelledCell && !g.IsBinned() {
		top = left
		for j, row := range g.Rows {
			c.UprightText("mono faint", left+xs[j]+side/2+4, top-groupGap, svg.Fit(row.Label(), left-groupGap))
		}
	}
	labelledTo := -1.0
	for i, row := range g.Rows {
		y := top + ys[i]
		// Where rows are thinner than a line, the hosts to blame and the first of each group are named.
		nextIsBlamed := !row.Blamed && i+1 < len(g.Rows) && g.Rows[i+1].Blamed
		isLandmark := row.OpensGroup || i == 0 || len(g.Series.Groups) == 1
		wantsName := row.Blamed || isLandmark && !nextIsBlamed
		if tall >= labelledCell || wantsName && y >= labelledTo {
			drawRowLabel(c, row, left, y+max(tall, labelledCell)/2+4)
			labelledTo = y + labelledCell
		}
		for j := 0; j < len(g.Rows); j++ {
			cell, first := g.Cells[i][j], j
			if side < labelledCell {
				// Like neighbours are one shape, which keeps a large picture small.
				for j+1 < len(g.Rows) && g.Cells[i][j+1].Grade == cell.Grade && !g.Rows[j+1].OpensGroup &&
					cell.Grade != Failed {
					j++
				}
			} else if i == j && cell.Grade == NotRun {
				continue
			}
			drawCell(c, cell, left+xs[first], y, xs[j]-xs[first]+side, tall, side >= figuredCell)
		}
	}
	c.Height = top + ys[len(g.Rows)] + groupGap
}

func drawRowLabel(c *svg.Canvas, row Row, right, y float64) {
	class, label := "mono end", row.Hosts[len(row.Hosts)-1]
	if row.Blamed {
		class += " fault" // and such a host is the last of its row
	} else {
		label = row.Hosts[0]
	}
	c.Text(class, right-groupGap, y, svg.Fit(label, right-groupGap))
}

func drawCell(c *svg.Canvas, cell Cell, x, y, width, height float64, figured bool) {
	seam := min(1, height/12)
	c.Rect(classes[cell.Grade], x, y, width-seam, height-seam, 0)
	middle := svg.Point{X: x + (width-seam)/2, Y: y + (height-seam)/2}
	switch arm := min(5, height/3); {
	case cell.Grade == Failed:
		c.Path("heat mark", svg.Point{X: middle.X - arm, Y: middle.Y - arm},
			svg.Point{X: middle.X + arm, Y: middle.Y + arm})
		c.Path("heat mark", svg.Point{X: middle.X - arm, Y: middle.Y + arm},
			svg.Point{X: middle.X + arm, Y: middle.Y - arm})
	case figured && cell.Grade >= Slowest:
		c.Text("small middle reversed", middle.X, middle.Y+4, cell.Figure())
	case figured && cell.Grade != NotRun:
		c.Text("small middle", middle.X, middle.Y+4, cell.Figure())
	}
}

// mostTiles bounds the hosts that are drawn one by one where each ran alone.
const mostTiles = 512

func drawTiles(c *svg.Canvas, g *Grid, labelWidth float64) {
	const height = 22
	tile := labelWidth + largestCell + 2*groupGap
	columns := max(1, int(c.Width/tile))
	lines := (len(g.Rows) + columns - 1) / columns
	for i, row := range g.Rows {
		x, y := float64(i/lines)*tile, float64(i%lines)*height
		drawRowLabel(c, row, x+labelWidth, y+height/2+4)
		drawCell(c, g.Cells[i][i], x+labelWidth, y, largestCell, height, true)
	}
	c.Height = float64(lines)*height + groupGap
}

func drawLegend(c *svg.Canvas, g *Grid) {
	const swatch = 14
	x, y := 0.0, c.Height+groupGap
	for _, grade := range []Grade{Usual, Slow, Slower, Slowest, Failed, NotRun} {
		label := legend[grade]
		if grade == Usual {
			label = "usual: " + g.UsualRange() + " GB/s"
		}
		if !g.Has(grade) {
			continue
		}
		width := swatch + 0.9*svg.TextWidth(label) + 4*groupGap
		if x+width > c.Width {
			x, y = 0, y+lineHeight
		}
		drawCell(c, Cell{Grade: grade}, x, y, swatch, swatch, false)
		c.Text("small faint", x+swatch+4, y+11, label)
		x += width
	}
	c.Height = y + lineHeight
	paragraph(c, "small faint", g.Caption())
}

func paragraph(c *svg.Canvas, class, text string) {
	for _, line := range svg.Wrap(text, c.Width) {
		c.Height += lineHeight
		c.Text(class, 0, c.Height-5, line)
	}
}

// Document draws a fleet as a file that can stand alone: its findings, and the matrix of each series that shows them.
func Document(result *ncclscope.Result, all bool) string {
	const margin, mostFindings = 20, 8
	page := &svg.Canvas{Width: svg.Wide}
	paragraph(page, "faint", result.Summary)
	page.Height += groupGap
	paragraph(page, "large bold", result.Headline)
	for _, finding := range result.Findings[:min(mostFindings, len(result.Findings))] {
		if finding.Severity != rules.Note && finding.CausedBy == nil && finding.Message != result.Headline {
			paragraph(page, "", "Also: "+finding.Message)
		}
	}
	for _, series := range Shown(result.Fleet, all) {
		page.Height += lineHeight
		s := result.Fleet.Series[series]
		paragraph(page, "bold", Title(s))
		paragraph(page, "small faint", Tally(s))
		page.Place(Picture(result.Fleet, series, svg.Wide), 0, page.Height+groupGap)
	}
	sheet := &svg.Canvas{}
	sheet.Place(page, margin, margin)
	sheet.Width, sheet.Height = sheet.Width+margin, sheet.Height+margin
	return sheet.Document(result.Headline)
}

// Tally counts the runs of a series.
func Tally(s ncclscope.FleetSeries) string {
	return fmt.Sprintf("%s: %d slow, %d failed", words.Count(s.Runs, "run"), s.Slow, s.Failed)
}
