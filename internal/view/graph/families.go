package graph

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/channels"
	"github.com/ncclscope/ncclscope/internal/words"
)

// family is a route with those that differ from it only in which GPUs and NICs they take.
type family struct {
	channels.Route
	Like []channels.Route
}

// familiesOf folds the routes of one shape.
func familiesOf(g *channels.Map) []family {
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
func overview(g *channels.Map) (families []family, notes []string) {
	for _, group := range splitByKind(familiesOf(g)) {
		if len(group) > maxShapes {
			faulty := func(f family) bool {
				return f.Has(func(hop channels.Hop) bool { return hop.Mark == channels.Fault })
			}
			sound := slices.DeleteFunc(slices.Clone(group), faulty)
			group = append(slices.DeleteFunc(group, func(f family) bool { return !faulty(f) }), sound...)
			var rest []int
			for _, f := range group[maxShapes:] {
				rest = slices.Concat(rest, f.Channels, f.likeChannels())
			}
			notes = append(notes, fmt.Sprintf("Not drawn: %ss of other shapes, on %s; choose one with --channel.",
				group[0].Kind, channels.ChannelList(rest)))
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
	var all []int
	for _, like := range f.Like {
		all = append(all, like.Channels...)
	}
	return all
}

// outline gives a route's GPUs and NICs on its first node, in one line.
func outline(r channels.Route) string {
	var names []string
	for i, lane := range r.Nodes[0].Lanes {
		for _, stop := range lane {
			if stop.Kind == channels.NIC && (i == 0 || !slices.Contains(names, stop.Name)) ||
				stop.Kind == channels.GPU && i == 0 {
				names = append(names, stop.Name)
			}
		}
	}
	return strings.Join(names, " ")
}

func (f family) likeHeading() string {
	return "The same shape, through these GPUs and NICs on " + f.Nodes[0].Title + ":"
}

// remarkOn says what is not plain to see in a route.
func remarkOn(r channels.Route) string {
	var parts []string
	if r.Has(func(hop channels.Hop) bool { return hop.Label() == channels.UnknownHop }) {
		parts = append(parts, "A hop marked ? is not in the log.")
	}
	if r.Kind == channels.Ring && !r.InOrder {
		parts = append(parts, "Nodes are gathered by kind, not in ring order.")
	}
	if r.Omitted > 0 {
		parts = append(parts,
			fmt.Sprintf("Not drawn: %s of other kinds; choose one with --host.", words.Count(r.Omitted, "node")))
	}
	return strings.Join(parts, " ")
}
