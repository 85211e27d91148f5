package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/view/svg"
	"github.com/ncclscope/ncclscope/internal/words"
)

// maxPoints bounds a chart: a table with a fixed step or many repeats can have thousands of rows.
const maxPoints = 96

// plotted returns a benchmark's rows by size, thinned to the slowest of each stretch so that a dip survives.
func plotted(b ncclscope.Benchmark) []ncclscope.Row {
	rows := slices.DeleteFunc(slices.Clone(b.Rows), func(r ncclscope.Row) bool { return r.Bytes <= 0 })
	slices.SortStableFunc(rows, func(a, b ncclscope.Row) int { return int(max(-1, min(1, a.Bytes-b.Bytes))) })
	var kept []ncclscope.Row
	for stretch := range slices.Chunk(rows, len(rows)/(maxPoints+1)+1) {
		slowest := stretch[0]
		for _, row := range stretch {
			if valueOf(row.MeasuredBusBW) < valueOf(slowest.MeasuredBusBW) {
				slowest = row
			}
		}
		kept = append(kept, slowest)
	}
	return kept
}

// differsOnceFixed reports whether the once-fixed curve would be told from the expected one.
func differsOnceFixed(rows []ncclscope.Row) bool {
	return slices.ContainsFunc(rows, func(r ncclscope.Row) bool {
		return r.HealthyBusBW != nil && math.Abs(*r.HealthyBusBW-valueOf(r.ExpectedBusBW)) > 0.01**r.HealthyBusBW
	})
}

// chart plots busbw against the logarithm of the size.
type chart struct {
	*svg.Canvas
	rows                     []ncclscope.Row
	left, right, top, bottom float64
	firstLog, lastLog        float64
	ceiling                  float64
	// mustShow is the highest busbw that is drawn besides those of the rows.
	mustShow float64
}

func drawChart(b benchmark, width float64) *svg.Canvas {
	rows := b.Plotted
	c := chart{
		Canvas: &svg.Canvas{Width: width}, rows: rows, left: 40, right: width - 6, top: 44,
		bottom: 44 + min(250, width*0.55),
	}
	c.firstLog, c.lastLog = math.Log2(float64(rows[0].Bytes))-0.5, math.Log2(float64(rows[len(rows)-1].Bytes))+0.5
	for _, suspect := range b.Suspects {
		c.mustShow = max(c.mustShow, suspect.ExpectedBusBW)
	}
	c.axes()
	c.choices()
	low, high := c.points(func(r ncclscope.Row) *float64 { return r.LowBusBW }), c.points(func(r ncclscope.Row) *float64 { return r.HighBusBW })
	slices.Reverse(low)
	c.Path("range", append(high, low...)...)
	var legend []series
	if slices.ContainsFunc(rows, func(r ncclscope.Row) bool { return r.MeasuredBusBW != nil }) {
		legend = append(legend, series{"measured", "measured"})
	}
	if expected := c.points(func(r ncclscope.Row) *float64 { return r.ExpectedBusBW }); len(expected) > 0 {
		c.Path("expected", expected...)
		legend = append(legend, series{"expected", "expected as configured, and its range"})
	}
	if differsOnceFixed(rows) {
		c.Path("fixed", c.points(func(r ncclscope.Row) *float64 { return r.HealthyBusBW })...)
		legend = append(legend, series{"fixed", "once fixed"})
	}
	for i, suspect := range b.Suspects {
		class := fmt.Sprint("suspect suspect", i+1)
		c.Path(class, c.points(curveOf(suspect, b.Rows))...)
		legend = append(legend, series{class, "suspect: " + suspect.Rule})
	}
	c.measurements()
	c.legend(legend)
	return c.Canvas
}

// curveOf returns a look-up of a suspect's busbw by size, which holds for the rows of a thinned table too.
func curveOf(suspect ncclscope.Suspect, rows []ncclscope.Row) func(ncclscope.Row) *float64 {
	bySize := map[int64]*float64{}
	for i, busbw := range suspect.Curve[:min(len(suspect.Curve), len(rows))] {
		bySize[rows[i].Bytes] = busbw
	}
	return func(row ncclscope.Row) *float64 { return bySize[row.Bytes] }
}

func (c *chart) x(bytes int64) float64 {
	return c.left + (c.right-c.left)*(math.Log2(float64(bytes))-c.firstLog)/(c.lastLog-c.firstLog)
}

func (c *chart) y(busbw float64) float64 { return c.bottom - (c.bottom-c.top)*max(0, busbw)/c.ceiling }

// points gives a curve. Over a single size it is a level stretch, which a lone point would not show.
func (c *chart) points(value func(ncclscope.Row) *float64) []svg.Point {
	var points []svg.Point
	for _, row := range c.rows {
		if v := value(row); v != nil {
			points = append(points, svg.Point{X: c.x(row.Bytes), Y: c.y(*v)})
		}
	}
	if len(points) > 0 && points[0].X == points[len(points)-1].X {
		return []svg.Point{{X: points[0].X - 40, Y: points[0].Y}, {X: points[0].X + 40, Y: points[0].Y}}
	}
	return points
}

func (c *chart) axes() {
	highest := max(0.01, c.mustShow)
	for _, r := range c.rows {
		highest = max(highest, valueOf(r.MeasuredBusBW), valueOf(r.HighBusBW), valueOf(r.ExpectedBusBW),
			valueOf(r.HealthyBusBW))
	}
	const mostTicks = 6
	step := math.Pow(10, math.Floor(math.Log10(highest/mostTicks)))
	for _, factor := range []float64{1, 2, 5, 10} {
		if step*factor*mostTicks >= highest {
			step *= factor
			break
		}
	}
	c.ceiling = math.Ceil(highest/step) * step
	for i := range mostTicks + 2 {
		if tick := float64(i) * step; tick <= c.ceiling*1.001 {
			c.Path("grid", svg.Point{X: c.left, Y: c.y(tick)}, svg.Point{X: c.right, Y: c.y(tick)})
			c.Text("small faint end", c.left-6, c.y(tick)+4, strconv.FormatFloat(tick, 'g', 5, 64))
		}
	}
	c.Text("small faint", 0, 11, "busbw, GB/s")
	c.Path("wire", svg.Point{X: c.left, Y: c.bottom}, svg.Point{X: c.right, Y: c.bottom})
	every := int(math.Ceil((c.lastLog - c.firstLog) * 58 / (c.right - c.left)))
	for power := min(62, int(c.lastLog)); float64(power) >= c.firstLog && power >= 0; power -= every {
		x, label := c.x(1<<power), words.Size(1<<power)
		c.Path("wire", svg.Point{X: x, Y: c.bottom}, svg.Point{X: x, Y: c.bottom + 4})
		c.Text("small faint middle", min(x, c.Width-svg.TextWidth(label)/2), c.bottom+17, label)
	}
}

// choices divides the chart where the algorithm or protocol switches, and names each stretch above it.
func (c *chart) choices() {
	start := c.left
	for i, row := range c.rows {
		end := c.right
		if i+1 < len(c.rows) {
			if choice(c.rows[i+1]) == choice(row) {
				continue
			}
			end = (c.x(row.Bytes) + c.x(c.rows[i+1].Bytes)) / 2
			c.Path("wire planned thin", svg.Point{X: end, Y: c.top - 26}, svg.Point{X: end, Y: c.bottom})
		}
		for line, name := range []string{string(valueOf(row.Algorithm)), string(valueOf(row.Protocol))} {
			if svg.TextWidth(name)*0.85 < end-start {
				c.Text("small faint middle", (start+end)/2, c.top-18+12*float64(line), name)
			}
		}
		start = end
	}
}

func (c *chart) measurements() {
	var line []svg.Point
	for _, row := range c.rows {
		if row.MeasuredBusBW != nil {
			at := svg.Point{X: c.x(row.Bytes), Y: c.y(*row.MeasuredBusBW)}
			c.Circle("dot", at, min(3, 1.2+c.Width/400), words.Size(row.Bytes)+": "+figure(row.MeasuredBusBW)+" GB/s")
			line = append(line, at)
		}
	}
	c.Path("measured", line...)
}

type series struct{ class, name string }

func (c *chart) legend(all []series) {
	const swatch = 26
	x, y := c.left, c.bottom+40
	for _, s := range all {
		width := swatch + 6 + svg.TextWidth(s.name)*0.95
		if x+width > c.Width && x > c.left {
			x, y = c.left, y+19
		}
		c.Path(s.class, svg.Point{X: x, Y: y - 4}, svg.Point{X: x + swatch, Y: y - 4})
		switch s.class {
		case "measured":
			c.Circle("dot", svg.Point{X: x + swatch/2, Y: y - 4}, 3, "")
		case "expected":
			c.Rect("range", x, y-10, swatch, 12, 0)
		}
		c.Text("", x+swatch+6, y, s.name)
		x += width + 20
	}
	c.Height = y + 8
}
