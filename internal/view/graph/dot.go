package graph

import (
	"fmt"
	"strings"

	"github.com/ncclscope/ncclscope/internal/channels"
	"github.com/ncclscope/ncclscope/internal/words"
)

// Graphviz reads backslash escapes and HTML entities even inside a quoted label.
var dotEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")

// quote makes one DOT string of some lines.
func quote(lines ...string) string {
	var kept []string
	for _, line := range lines {
		if line != "" {
			kept = append(kept, dotEscapes.Replace(words.Printable(line)))
		}
	}
	return `"` + strings.Join(kept, `\n`) + `"`
}

var dotMarks = map[channels.Mark]string{
	channels.Fault: `, color="#c4202c", fontcolor="#c4202c", penwidth=3`,
	channels.Limit: `, color="#9a6700", fontcolor="#9a6700", penwidth=3`,
}

var dotKinds = map[channels.StopKind]string{
	channels.GPU: `, style="rounded,filled", fillcolor="#dcebfa"`, channels.Peer: ", shape=plaintext",
}

type dotWriter struct {
	strings.Builder
	depth, clusters, nodes int
}

func (d *dotWriter) line(format string, args ...any) {
	fmt.Fprintf(d, strings.Repeat("  ", d.depth)+format+"\n", args...)
}

func (d *dotWriter) cluster(label string, mark channels.Mark, body func()) {
	d.clusters++
	d.line("subgraph cluster_%d {", d.clusters)
	d.depth++
	d.line(`graph [label=%s, color="#818b98", fontcolor=black, penwidth=1%s];`, label, dotMarks[mark])
	body()
	d.depth--
	d.line("}")
}

func (d *dotWriter) node(kind channels.StopKind, mark channels.Mark, lines ...string) int {
	d.nodes++
	lines[0] = symbol(mark) + lines[0]
	d.line("n%d [label=%s%s%s];", d.nodes, quote(lines...), dotKinds[kind], dotMarks[mark])
	return d.nodes
}

func (d *dotWriter) hop(from, to int, hop channels.Hop, more string) {
	if hop.Planned {
		more += ", style=dashed"
	}
	d.line("n%d -> n%d [label=%s%s%s];", from, to, quote(symbol(hop.Mark)+hop.Label()), dotMarks[hop.Mark], more)
}

// DOT writes the graph for Graphviz.
func DOT(g *channels.Map) string {
	d := &dotWriter{}
	caption := []string{g.Subject()}
	for _, legend := range g.Marks {
		caption = append(caption, symbol(legend.Mark)+legend.String())
	}
	families, notes := overview(g)
	d.line("digraph ncclscope {")
	d.depth++
	d.line("graph [rankdir=LR, labelloc=t, labeljust=l, fontname=Helvetica, label=%s];",
		quote(append(caption, notes...)...))
	d.line("node [shape=box, fontname=Helvetica, fontsize=11, height=0.3];")
	d.line("edge [fontname=Helvetica, fontsize=10];")
	for _, f := range families {
		label := []string{f.Title() + ": " + f.Source(), remarkOn(f.Route)}
		if len(f.Like) > 0 {
			label = append(append(label, f.likeHeading()), f.likeLines()...)
		}
		d.cluster(quote(label...), "", func() { d.route(f.Route) })
	}
	for _, m := range g.Machines {
		d.cluster(quote(symbol(m.Mark)+m.Title, m.Caption()), m.Mark, func() { d.machine(m) })
	}
	d.depth--
	d.line("}")
	return d.String()
}

func (d *dotWriter) route(r channels.Route) {
	direction := ""
	if r.Kind == channels.Tree {
		direction = ", dir=both"
	}
	first, last := make([]int, len(r.Nodes)), make([]int, len(r.Nodes))
	for i, n := range r.Nodes {
		first[i] = d.nodes + 1
		d.cluster(quote(symbol(n.Mark)+n.Title, n.Place), n.Mark, func() {
			// In a tree, the lanes of one node meet at its GPUs.
			gpus := map[string]int{}
			for _, lane := range n.Lanes {
				for j, stop := range lane {
					id, drawn := gpus[stop.Name]
					if !drawn || stop.Kind != channels.GPU {
						id = d.node(stop.Kind, stop.Mark, stop.Label())
					}
					if stop.Kind == channels.GPU && r.Kind != channels.Connections {
						gpus[stop.Name] = id
					}
					if j > 0 {
						d.hop(last[i], id, stop.Via, direction)
					}
					last[i] = id
				}
			}
		})
	}
	for i, n := range r.Nodes {
		switch {
		case n.Next != nil && r.InOrder:
			d.hop(last[i], first[(i+1)%len(first)], *n.Next, ", constraint=false")
		case n.Next != nil:
			d.hop(last[i], d.node(channels.Peer, "", "next node"), *n.Next, "")
		}
	}
}

func (d *dotWriter) machine(m channels.Machine) {
	base := d.nodes + 1
	link := func(from, to int, kind string, gbps float64, more string) {
		d.line("n%d -> n%d [dir=none, label=%s%s];", from, to, quote(fmt.Sprintf("%s %s GB/s", kind, bandwidth(gbps))),
			more)
	}
	previousCPU := -1
	for i, device := range m.Devices {
		d.node(device.Kind, device.Mark, device.Name, device.Detail)
		switch {
		case device.Parent != nil:
			link(base+*device.Parent, base+i, string(device.Link), device.GBps, "")
		case previousCPU >= 0 && m.SocketGBps != nil:
			link(base+previousCPU, base+i, "CPU link", *m.SocketGBps, ", constraint=false")
			fallthrough
		default:
			previousCPU = i
		}
	}
	nvswitch := 0
	for _, l := range m.NVLinks {
		if l.To != nil {
			link(base+l.From, base+*l.To, m.Fabric, l.GBps, `, color="#3b78b5", constraint=false`)
			continue
		}
		if nvswitch == 0 {
			nvswitch = d.node(channels.Switch, "", "NVSwitch")
		}
		link(base+l.From, nvswitch, m.Fabric, l.GBps, `, color="#3b78b5"`)
	}
}
