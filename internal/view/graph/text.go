package graph

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/words"
)

// Text draws the graph with characters.
func (g *Graph) Text() string {
	var blocks [][]string
	head := []string{}
	if subject := g.Subject(); subject != "" {
		head = append(head, subject)
	}
	for _, legend := range g.Marks {
		head = append(head, legend.Mark.symbol()+legend.String())
	}
	blocks = append(blocks, head)
	families, notes := g.overview()
	for _, f := range families {
		blocks = append(blocks, f.lines())
	}
	for _, m := range g.Machines {
		blocks = append(blocks, slices.Concat([]string{m.Mark.symbol() + m.Title + ": " + m.Caption()}, indent("  ", m.lines())))
	}
	if len(g.Communicators) > 1 {
		notes = append(notes, "--comm chooses among "+listSome(len(g.Communicators), func(i int) string { return g.Communicators[i].String() })+".")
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
	if f.has(isPlanned) {
		lines[0] += " (in parentheses)"
	}
	if remark := f.remark(); remark != "" {
		lines = append(lines, "  "+remark)
	}
	for _, placed := range f.outlineOrder() {
		n, margin := f.Nodes[placed.index], strings.Repeat("    ", placed.depth)+"  "
		lines = append(lines, margin+n.Mark.symbol()+n.Title+"  "+n.Place)
		for _, lane := range n.Lanes {
			lines = append(lines, margin+"  "+lane.text(f.Kind))
		}
		if n.Next != nil {
			next := margin + "  ↓ " + n.Next.text()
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
		width = max(width, len(ChannelList(route.Channels)))
	}
	var lines []string
	for _, route := range shown {
		lines = append(lines, fmt.Sprintf("%-*s  %s", width, ChannelList(route.Channels), route.outline()))
	}
	if more := len(f.Like) - len(shown); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return lines
}

// placement is a Node's row in an outline.
type placement struct{ index, depth int }

// outlineOrder lists the Nodes with each followed by those below it.
func (r Route) outlineOrder() []placement {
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

// text puts a planned hop in parentheses.
func (h Hop) text() string {
	if h.Planned {
		return h.Mark.symbol() + "(" + h.label() + ")"
	}
	return h.Mark.symbol() + h.label()
}

// run returns how many stops from the i-th on are GPUs that are reached from a GPU by the same hop.
func (l Lane) run(i int) int {
	n := 0
	for i+n < len(l) && l[i+n].Kind == GPU && l[i-1].Kind == GPU && l[i+n].Via == l[i].Via {
		n++
	}
	return n
}

// text writes a lane, with a run of like hops named once: "mlx5_0 ─GDR→ GPU 0→3→2 [P2P/IPC] ─GDR→ mlx5_0".
func (l Lane) text(kind Kind) string {
	tip := "→"
	if kind == Tree {
		tip = "─"
	}
	text := l[0].Mark.symbol() + l[0].label()
	for i := 1; i < len(l); {
		if run := l.run(i); run > 1 {
			for _, stop := range l[i : i+run] {
				text += tip + stop.Mark.symbol() + stop.Name
			}
			text += " [" + l[i].Via.text() + "]"
			i += run
			continue
		}
		text += " ─" + l[i].Via.text() + tip + " " + l[i].Mark.symbol() + l[i].label()
		i++
	}
	return text
}

func (m Machine) lines() []string {
	var lines []string
	margins := make([]string, len(m.Devices)) // what stands before the children of each device
	for i, device := range m.Devices {
		line := device.Mark.symbol() + device.Name
		if device.Detail != "" {
			line += "  " + device.Detail
		}
		if device.Parent != nil {
			elbow, below := "└─ ", "   "
			if slices.ContainsFunc(m.Devices[i+1:], func(d Device) bool { return d.Parent != nil && *d.Parent == *device.Parent }) {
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
	return append(lines, m.linkNotes()...)
}
