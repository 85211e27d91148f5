package graph

import (
	"github.com/ncclscope/ncclscope/internal/channels"
	"github.com/ncclscope/ncclscope/internal/view/svg"
)

// The measures of the pictures, in pixels.
const (
	lineHeight = 17
	boxHeight  = 22
	padding    = 12
)

// SVG draws the graph as one picture.
func SVG(g *channels.Map) string {
	const margin = 20
	page := &svg.Canvas{}
	heading := func(mark channels.Mark, title, caption string) {
		page.Height += 14
		paragraph(page, "large bold", mark, title, svg.Wide*0.8)
		paragraph(page, "faint", "", caption, svg.Wide)
		page.Height += 8
	}
	paragraph(page, "faint", "", g.Subject(), svg.Wide)
	for _, legend := range g.Marks {
		paragraph(page, string(legend.Mark), legend.Mark, legend.String(), svg.Wide)
	}
	families, notes := overview(g)
	for _, f := range families {
		heading("", f.Title(), Caption(f.Route))
		page.Place(RoutePicture(f.Route, svg.Wide), 0, page.Height)
		if len(f.Like) > 0 {
			page.Height += 4
			paragraph(page, "faint", "",
				"The same shape through other GPUs and NICs: "+channels.ChannelList(f.likeChannels()), svg.Wide)
		}
	}
	for _, machine := range g.Machines {
		heading(machine.Mark, machine.Title, machine.Caption())
		page.Place(MachinePicture(machine, svg.Wide), 0, page.Height)
	}
	page.Height += 10
	for _, note := range notes {
		paragraph(page, "faint", "", note, svg.Wide)
	}
	framed := &svg.Canvas{}
	framed.Place(page, margin, margin-6)
	framed.Width, framed.Height = max(framed.Width, margin+svg.Wide)+margin, framed.Height+margin-10
	return framed.Document("The channels and machines of an NCCL job")
}

// Caption says how a route is known, and how to read its picture.
func Caption(r channels.Route) string {
	caption := r.Source()
	if r.Has(channels.IsPlanned) {
		caption += " (dashed)"
	}
	if remark := remarkOn(r); remark != "" {
		caption += ". " + remark
	}
	return caption
}

// paragraph adds wrapped text at the bottom of a canvas.
func paragraph(c *svg.Canvas, class string, mark channels.Mark, text string, width float64) {
	x := 0.0
	if mark != "" {
		x = 20
		badge(c, mark, svg.Point{X: 7, Y: c.Height + lineHeight - 4})
	}
	for _, line := range svg.Wrap(text, width-x) {
		c.Height += lineHeight
		c.Text(class, x, c.Height, line)
	}
}

// badge tells the marks apart by shape: a cross in a disc, or a triangle.
func badge(c *svg.Canvas, mark channels.Mark, at svg.Point) {
	near := func(dx, dy float64) svg.Point { return svg.Point{X: at.X + dx, Y: at.Y + dy} }
	switch mark {
	case channels.Fault:
		c.Circle("tip fault", at, 7, "")
		c.Path("cross", near(-2.6, -2.6), near(2.6, 2.6))
		c.Path("cross", near(-2.6, 2.6), near(2.6, -2.6))
	case channels.Limit:
		c.Path("tip limit", near(0, -6), near(6.5, 5), near(-6.5, 5))
	}
}

func box(c *svg.Canvas, kind channels.StopKind, mark channels.Mark, x, middle, width float64, label string) {
	switch kind {
	case channels.Peer:
		c.Text("faint", x+4, middle+4, label)
		return
	case channels.GPU:
		c.Rect("gpu "+string(mark), x, middle-boxHeight/2, width, boxHeight, boxHeight/2)
	default:
		c.Rect("box "+string(mark), x, middle-boxHeight/2, width, boxHeight, 3)
	}
	c.Text("mono middle", x+width/2, middle+4, label)
	if mark != "" {
		badge(c, mark, svg.Point{X: x + width - 2, Y: middle + boxHeight/2})
	}
}

// wire draws a hop along some points.
func wire(c *svg.Canvas, hop channels.Hop, arrow bool, points ...svg.Point) {
	class := "wire " + string(hop.Mark)
	if hop.Planned {
		class += " planned"
	}
	if arrow {
		size := 6.0
		if hop.Mark != "" {
			size = 9
		}
		end, before := &points[len(points)-1], points[len(points)-2]
		c.Tip(string(hop.Mark), before, *end, size)
		// A thick line would blunt the tip.
		end.X, end.Y = end.X-sign(end.X-before.X)*(size-1), end.Y-sign(end.Y-before.Y)*(size-1)
	}
	c.Path(class, points...)
}

func sign(value float64) float64 { return max(-1, min(1, value*1e3)) }

func labelWidth(hop channels.Hop) float64 {
	width := svg.TextWidth(hop.Label())
	if hop.Mark != "" {
		width += 18
	}
	return width
}

// hopLabel writes a hop's label from x on, after its badge.
func hopLabel(c *svg.Canvas, hop channels.Hop, x, baseline float64) {
	class := "mono faint"
	if hop.Mark != "" {
		badge(c, hop.Mark, svg.Point{X: x + 7, Y: baseline - 4})
		class, x = "mono "+string(hop.Mark), x+18
	}
	c.Text(class, x, baseline, hop.Label())
}

// RoutePicture draws a route: a card for each Node, joined as the ring or the tree joins them.
func RoutePicture(r channels.Route, width float64) *svg.Canvas {
	const returnRoom, hopRoom, gap = 22, 40, 10
	c := &svg.Canvas{Width: width}
	linked := r.Kind == channels.Ring && r.Nodes[0].Next != nil
	step := 24.0
	if width < svg.Wide {
		step = 14
	}
	corners := make([]svg.Point, len(r.Nodes)) // the bottom left of each card
	for row, placed := range outlineOrder(r) {
		n, x := r.Nodes[placed.index], 1+step*float64(min(placed.depth, 4))
		if linked && r.InOrder {
			x += returnRoom
		}
		if !linked && row > 0 {
			c.Height += gap
		}
		top := c.Height + 1
		c.Place(card(n, r.Kind, width-x-1), x, top)
		corners[placed.index] = svg.Point{X: x, Y: c.Height}
		if n.Parent != nil {
			from := corners[*n.Parent]
			c.Path("wire", svg.Point{X: from.X + step/2, Y: from.Y}, svg.Point{X: from.X + step/2, Y: top + 18},
				svg.Point{X: x, Y: top + 18})
		}
		if n.Next == nil {
			continue
		}
		from := svg.Point{X: x + 40, Y: c.Height}
		if r.InOrder && row == len(r.Nodes)-1 {
			turn := from.Y + 22
			wire(c, *n.Next, true, from, svg.Point{X: from.X, Y: turn}, svg.Point{X: 4, Y: turn},
				svg.Point{X: 4, Y: 19}, svg.Point{X: x, Y: 19})
			hopLabel(c, *n.Next, from.X+12, from.Y+19)
			c.Height = turn + 4
			continue
		}
		wire(c, *n.Next, true, from, svg.Point{X: from.X, Y: from.Y + hopRoom - 8})
		hopLabel(c, *n.Next, from.X+12, from.Y+19)
		if c.Height += hopRoom - 9; !r.InOrder {
			c.Height += gap
		}
	}
	c.Height += 2
	return c
}

func card(n channels.Node, kind channels.Kind, width float64) *svg.Canvas {
	inside := &svg.Canvas{Height: 2}
	room := width - 2*padding
	paragraph(inside, "bold "+string(n.Mark), n.Mark, svg.Fit(n.Title, room-20), room)
	if svg.TextWidth(n.Title+n.Place)+40 < room {
		inside.Text("faint end", room, inside.Height, n.Place)
	} else {
		paragraph(inside, "faint", "", n.Place, room)
	}
	inside.Height += 2
	for _, lane := range n.Lanes {
		drawLane(inside, lane, kind, room)
	}
	c := &svg.Canvas{Width: width, Height: inside.Height + padding}
	if n.Count > 1 {
		// A pile of cards.
		c.Rect("card", 8, 8, width-16, c.Height-2, 6)
		c.Rect("card", 4, 4, width-8, c.Height-1, 6)
	}
	c.Rect("card "+string(n.Mark), 0, 0, width, c.Height, 6)
	c.Place(inside, padding, 2)
	if n.Count > 1 {
		c.Height += 6
	}
	return c
}

// drawLane adds a lane at the bottom of a canvas, wrapped to a width.
// A run of like hops is named once in each row, on a bracket.
func drawLane(c *svg.Canvas, l channels.Lane, kind channels.Kind, width float64) {
	const rowHeight = 42
	// Where there is room, hops have lengths that line up the lanes of different nodes.
	shortHop, longHop := 15.0, 20.0
	if width > svg.Narrow && len(l) <= 10 {
		shortHop, longHop = 34, 80
	}
	c.Height += rowHeight
	var x, bracketFrom, bracketTo float64
	closeBracket := func() {
		if y := c.Height - boxHeight - 9; bracketTo > bracketFrom+8 {
			c.Path("wire thin", svg.Point{X: bracketFrom, Y: y}, svg.Point{X: bracketTo, Y: y},
				svg.Point{X: bracketTo, Y: y + 6})
		}
		bracketFrom, bracketTo = 0, 0
	}
	for i, stop := range l {
		continues := i > 1 && likeHops(l, i-1) > 1
		inRun := continues || i > 0 && likeHops(l, i) > 1
		label, length := stop.Label(), 0.0
		if inRun {
			label, length = stop.Name, shortHop
		} else if i > 0 {
			length = max(longHop, labelWidth(stop.Via)+14)
		}
		label = svg.Fit(label, width*0.55)
		size := max(boxHeight, svg.TextWidth(label)+14)
		wraps := x > 0 && (x+length+size > width || inRun && !continues && x+labelWidth(stop.Via) > width)
		if wraps || !continues {
			closeBracket()
		}
		if wraps {
			c.Path("wire", svg.Point{X: x, Y: c.Height - boxHeight/2}, svg.Point{X: x + 6, Y: c.Height - boxHeight/2})
			x, continues, c.Height = 0, false, c.Height+rowHeight
		}
		middle := c.Height - boxHeight/2
		if i > 0 {
			wire(c, stop.Via, kind != channels.Tree, svg.Point{X: x, Y: middle}, svg.Point{X: x + length, Y: middle})
		}
		switch {
		case continues:
			bracketTo = x + length/2
		case inRun:
			hopLabel(c, stop.Via, x+4, middle-16)
			bracketFrom = x + labelWidth(stop.Via) + 9
		case i > 0:
			hopLabel(c, stop.Via, x+(length-labelWidth(stop.Via))/2-1, middle-9)
		}
		box(c, stop.Kind, stop.Mark, x+length, middle, size, label)
		x += length + size
	}
	closeBracket()
}
