package graph

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/internal/words"
)

// maxLabel is the length from which a list of hosts or ranks gives way to its first members.
const maxLabel = 48

func hostList(hosts []string) string {
	list := words.Hosts(hosts)
	if len(list) > maxLabel && len(hosts) > 2 {
		return fmt.Sprintf("%s, %s, …", hosts[0], hosts[1])
	}
	return list
}

// portList writes "mlx5_[0-3]", or "rdmap79s0 +3" for names that make no range.
func portList(names []string) string {
	if list := words.Hosts(names); len(names) == 1 || len(list) <= maxLabel/2 {
		return list
	}
	return fmt.Sprintf("%s +%d", names[0], len(names)-1)
}

func title(n Node) string {
	switch unnamed := n.Count - len(n.Hosts); {
	case n.Count == 0:
		return "not in the log"
	case len(n.Hosts) == 0:
		return "unnamed nodes"
	case unnamed > 0:
		return fmt.Sprintf("%s and %d more", hostList(n.Hosts), unnamed)
	}
	return hostList(n.Hosts)
}

func place(role string, nodes int, ranks []int) string {
	var parts []string
	if nodes > 1 {
		parts = append(parts, fmt.Sprintf("%d like nodes", nodes))
	}
	if role != "" {
		parts = append(parts, role)
	}
	if list := rankList(ranks); len(ranks) > 0 && len(list) <= maxLabel/2 {
		parts = append(parts, list)
	}
	return strings.Join(parts, ", ")
}

func rankList(ranks []int) string {
	if len(ranks) == 1 {
		return "rank " + words.Ranks(ranks)
	}
	return "ranks " + words.Ranks(ranks)
}

func numberList(names map[string]bool) string {
	var numbers []int
	for name := range names {
		if number, err := strconv.Atoi(name); err == nil {
			numbers = append(numbers, number)
		}
	}
	return words.Ranks(numbers)
}

// ChannelList returns "channel 3" or "channels 0-1,4".
func ChannelList(channels []int) string {
	if len(channels) == 1 {
		return "channel " + words.Ranks(channels)
	}
	return "channels " + words.Ranks(channels)
}

// Title returns "Ring, channels 0,8".
func (r Route) Title() string {
	return map[Kind]string{Ring: "Ring", Tree: "Tree", Connections: "Connections"}[r.Kind] + ", " + ChannelList(r.Channels)
}

// Source says whether the route is logged or planned.
func (r Route) Source() string {
	logged := r.has(func(hop Hop) bool { return !hop.Planned && hop.label() != unknownHop })
	switch planned := r.has(isPlanned); {
	case r.Planned && logged && !planned:
		return "planned order, logged hops"
	case r.Planned && logged:
		return "planned order, with some hops logged and the rest planned"
	case r.Planned:
		return "not logged, but planned"
	case planned && logged:
		return "logged, with some hops planned"
	case planned:
		return "logged order, planned hops"
	}
	return "as logged"
}

// has reports whether some hop of the route is such.
func (r Route) has(such func(Hop) bool) bool {
	for _, n := range r.Nodes {
		for _, lane := range n.Lanes {
			if slices.ContainsFunc(lane[1:], func(stop Stop) bool { return such(stop.Via) }) {
				return true
			}
		}
		if n.Next != nil && such(*n.Next) {
			return true
		}
	}
	return false
}

func isPlanned(hop Hop) bool { return hop.Planned }

// remark says what is not plain to see in a route.
func (r Route) remark() string {
	var parts []string
	if r.has(func(hop Hop) bool { return hop.label() == unknownHop }) {
		parts = append(parts, "A hop marked ? is not in the log.")
	}
	if r.Kind == Ring && !r.InOrder {
		parts = append(parts, "Nodes are gathered by kind, not in ring order.")
	}
	if r.Omitted > 0 {
		parts = append(parts, fmt.Sprintf("Not drawn: %s of other kinds; choose one with --host.", words.Count(r.Omitted, "node")))
	}
	return strings.Join(parts, " ")
}

// family is a route with those that differ from it only in which GPUs and NICs they take.
type family struct {
	Route
	Like []Route
}

// families folds the routes of one shape.
func (g *Graph) families() []family {
	var families []family
	for _, route := range g.Routes {
		i := slices.IndexFunc(families, func(f family) bool {
			return route.LikeChannel != nil && f.Kind == route.Kind && f.Channels[0] == *route.LikeChannel
		})
		if i < 0 {
			families = append(families, family{Route: route})
		} else {
			families[i].Like = append(families[i].Like, route)
		}
	}
	return families
}

// maxShapes bounds the families of one kind that are drawn together.
const maxShapes = 4

// overview returns the families to draw, those with a faulty hop before others, and a note on the rest.
func (g *Graph) overview() (families []family, notes []string) {
	for _, group := range splitByKind(g.families()) {
		if len(group) > maxShapes {
			faulty := func(f family) bool { return f.has(func(hop Hop) bool { return hop.Mark == Fault }) }
			sound := slices.DeleteFunc(slices.Clone(group), faulty)
			group = append(slices.DeleteFunc(group, func(f family) bool { return !faulty(f) }), sound...)
			var rest []int
			for _, f := range group[maxShapes:] {
				rest = slices.Concat(rest, f.Channels, f.likeChannels())
			}
			notes = append(notes, fmt.Sprintf("Not drawn: %ss of other shapes, on %s; choose one with --channel.", group[0].Kind, ChannelList(rest)))
		}
		families = append(families, group[:min(len(group), maxShapes)]...)
	}
	return families, append(notes, g.Notes...)
}

func splitByKind(families []family) [][]family {
	var groups [][]family
	for i, f := range families {
		if i == 0 || f.Kind != families[i-1].Kind {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], f)
	}
	return groups
}

func (f family) likeChannels() []int {
	var channels []int
	for _, like := range f.Like {
		channels = append(channels, like.Channels...)
	}
	return channels
}

// outline gives a route's GPUs and NICs on its first node, in one line.
func (r Route) outline() string {
	var names []string
	for i, lane := range r.Nodes[0].Lanes {
		for _, stop := range lane {
			if stop.Kind == NIC && (i == 0 || !slices.Contains(names, stop.Name)) || stop.Kind == GPU && i == 0 {
				names = append(names, stop.Name)
			}
		}
	}
	return strings.Join(names, " ")
}

func (f family) likeHeading() string {
	return "The same shape, through these GPUs and NICs on " + f.Nodes[0].Title + ":"
}

// restsOnHardware reports whether anything drawn depends on what is assumed of the hardware.
func (g *Graph) restsOnHardware() bool {
	for _, route := range g.Routes {
		if route.has(func(hop Hop) bool { return hop.Planned || hop.Mark == Limit }) {
			return true
		}
	}
	return len(g.Machines) > 0
}

const unknownHop = "?"

func (h Hop) label() string {
	label := map[GDR]string{GDROn: "GDR", GDROff: "no GDR", GDRReceive: "GDR in only", GDRSend: "GDR out only"}[h.GDR]
	switch {
	case h.PXN:
		return "PXN, " + label
	case label != "":
		return label
	case h.Transport == "":
		return unknownHop
	case h.Detail == "":
		return string(h.Transport)
	}
	return string(h.Transport) + "/" + h.Detail
}

func (s Stop) label() string {
	if s.Kind == GPU {
		return "GPU " + s.Name
	}
	return s.Name
}

// symbol stands for a mark where there is no colour.
func (m Mark) symbol() string { return map[Mark]string{Fault: "✖ ", Limit: "▲ "}[m] }

func (l Legend) String() string {
	if l.Rule == "" {
		return l.Text
	}
	return l.Text + " (" + l.Rule + ")"
}

// Subject says which communicator is drawn, or is empty.
func (g *Graph) Subject() string {
	if g.Communicator == nil {
		return ""
	}
	subject := "Communicator " + g.Communicator.String()
	if len(g.Communicators) > 1 {
		subject += fmt.Sprintf(" of %d", len(g.Communicators))
	}
	return subject
}
