// Package graph draws a map of channels as text, DOT or SVG.
package graph

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/channels"
	"github.com/ncclscope/ncclscope/internal/words"
)

// Text draws the graph with characters.
func Text(g *channels.Map) string {
	var blocks [][]string
	head := []string{}
	if subject := g.Subject(); subject != "" {
		head = append(head, subject)
	}
	for _, legend := range g.Marks {
		head = append(head, symbol(legend.Mark)+legend.String())
	}
	blocks = append(blocks, head)
	families, notes := overview(g)
	for _, f := range families {
		blocks = append(blocks, f.lines())
	}
	for _, m := range g.Machines {
		blocks = append(blocks,
			slices.Concat([]string{symbol(m.Mark) + m.Title + ": " + m.Caption()}, indent("  ", machineLines(m))))
	}
	if len(g.Communicators) > 1 {
		notes = append(notes, "--comm chooses among "+channels.ListCommunicators(g.Communicators)+".")
	}
	blocks = append(blocks, notes)
	var text strings.Builder
	for _, block := range blocks {
		if len(block) > 0 && text.Len() > 0 {
			text.WriteByte('\n')
		}
		for _, line := range block {
			text.WriteString(strings.TrimRight(words.Printable(line), " ") + "\n")
		}
	}
	return text.String()
}

func indent(prefix string, lines []string) []string {
	indented := make([]string, len(lines))
	for i, line := range lines {
		indented[i] = prefix + line
	}
	return indented
}

func (f family) lines() []string {
	lines := []string{f.Title() + ": " + f.Source()}
	if f.Has(channels.IsPlanned) {
		lines[0] += " (in parentheses)"
	}
	if remark := remarkOn(f.Route); remark != "" {
		lines = append(lines, "  "+remark)
	}
	for _, placed := range outlineOrder(f.Route) {
		n, margin := f.Nodes[placed.index], strings.Repeat("    ", placed.depth)+"  "
		lines = append(lines, margin+symbol(n.Mark)+n.Title+"  "+n.Place)
		for _, lane := range n.Lanes {
			lines = append(lines, margin+"  "+laneText(lane, f.Kind))
		}
		if n.Next != nil {
			next := margin + "  ↓ " + hopText(*n.Next)
			if f.InOrder && placed.index == len(f.Nodes)-1 {
				next += ", back to the start"
			}
			lines = append(lines, next)
		}
	}
	if len(f.Like) > 0 {
		lines = append(lines, "  "+f.likeHeading())
		lines = append(lines, indent("    ", f.likeLines())...)
	}
	return lines
}

// maxLike bounds the list of routes of the same shape.
const maxLike = 15

func (f family) likeLines() []string {
	shown, width := f.Like[:min(len(f.Like), maxLike)], 0
	for _, route := range shown {
		width = max(width, len(channels.ChannelList(route.Channels)))
	}
	var lines []string
	for _, route := range shown {
		lines = append(lines, fmt.Sprintf("%-*s  %s", width, channels.ChannelList(route.Channels), outline(route)))
	}
	if more := len(f.Like) - len(shown); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return lines
}

// placement is a Node's row in an outline.
type placement struct{ index, depth int }

// outlineOrder lists the Nodes with each followed by those below it.
func outlineOrder(r channels.Route) []placement {
	var order []placement
	var add func(parent *int, depth int)
	add = func(parent *int, depth int) {
		for i, n := range r.Nodes {
			if n.Parent == nil && parent == nil || n.Parent != nil && parent != nil && *n.Parent == *parent {
				order = append(order, placement{i, depth})
				add(&i, depth+1)
			}
		}
	}
	add(nil, 0)
	return order
}

// hopText puts a planned hop in parentheses.
func hopText(h channels.Hop) string {
	if h.Planned {
		return symbol(h.Mark) + "(" + h.Label() + ")"
	}
	return symbol(h.Mark) + h.Label()
}

// likeHops returns how many stops from the i-th on are GPUs that are reached from a GPU by the same hop.
func likeHops(l channels.Lane, i int) int {
	n := 0
	for i+n < len(l) && l[i+n].Kind == channels.GPU && l[i-1].Kind == channels.GPU && l[i+n].Via == l[i].Via {
		n++
	}
	return n
}

// laneText writes a lane, with a run of like hops named once: "mlx5_0 ─GDR→ GPU 0→3→2 [P2P/IPC] ─GDR→ mlx5_0".
func laneText(l channels.Lane, kind channels.Kind) string {
	tip := "→"
	if kind == channels.Tree {
		tip = "─"
	}
	text := symbol(l[0].Mark) + l[0].Label()
	for i := 1; i < len(l); {
		if run := likeHops(l, i); run > 1 {
			for _, stop := range l[i : i+run] {
				text += tip + symbol(stop.Mark) + stop.Name
			}
			text += " [" + hopText(l[i].Via) + "]"
			i += run
			continue
		}
		text += " ─" + hopText(l[i].Via) + tip + " " + symbol(l[i].Mark) + l[i].Label()
		i++
	}
	return text
}

func machineLines(m channels.Machine) []string {
	var lines []string
	margins := make([]string, len(m.Devices)) // what stands before the children of each device
	for i, device := range m.Devices {
		line := symbol(device.Mark) + device.Name
		if device.Detail != "" {
			line += "  " + device.Detail
		}
		if device.Parent != nil {
			elbow, below := "└─ ", "   "
			if slices.ContainsFunc(m.Devices[i+1:],
				func(d channels.Device) bool { return d.Parent != nil && *d.Parent == *device.Parent }) {
				elbow, below = "├─ ", "│  "
			}
			margins[i] = margins[*device.Parent] + below
			line = margins[*device.Parent] + elbow + line
			if device.GBps > 0 {
				line += fmt.Sprintf("  (%s %s GB/s)", device.Link, bandwidth(device.GBps))
			}
		}
		lines = append(lines, line)
	}
	return append(lines, linkNotes(m)...)
}

// symbol stands for a mark where there is no colour.
func symbol(m channels.Mark) string {
	return map[channels.Mark]string{channels.Fault: "✖ ", channels.Limit: "▲ "}[m]
}
