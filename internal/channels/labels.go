package channels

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
	return map[Kind]string{Ring: "Ring", Tree: "Tree", Connections: "Connections"}[r.Kind] +
		", " + ChannelList(r.Channels)
}

// Source says whether the route is logged or planned.
func (r Route) Source() string {
	logged := r.Has(func(hop Hop) bool { return !hop.Planned && hop.Label() != UnknownHop })
	switch planned := r.Has(IsPlanned); {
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

// Has reports whether some hop of the route is such.
func (r Route) Has(such func(Hop) bool) bool {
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

// IsPlanned is true for a hop that the log does not show.
func IsPlanned(hop Hop) bool { return hop.Planned }

// restsOnHardware reports whether anything drawn depends on what is assumed of the hardware.
func (m *Map) restsOnHardware() bool {
	for _, route := range m.Routes {
		if route.Has(func(hop Hop) bool { return hop.Planned || hop.Mark == Limit }) {
			return true
		}
	}
	return len(m.Machines) > 0
}

// UnknownHop labels a hop that is neither logged nor planned.
const UnknownHop = "?"

// Label returns "P2P/IPC" or "no GDR".
func (h Hop) Label() string {
	label := map[GDR]string{GDROn: "GDR", GDROff: "no GDR", GDRReceive: "GDR in only", GDRSend: "GDR out only"}[h.GDR]
	switch {
	case h.PXN:
		return "PXN, " + label
	case label != "":
		return label
	case h.Transport == "":
		return UnknownHop
	case h.Detail == "":
		return string(h.Transport)
	}
	return string(h.Transport) + "/" + h.Detail
}

// Label returns "GPU 3" or "mlx5_0".
func (s Stop) Label() string {
	if s.Kind == GPU {
		return "GPU " + s.Name
	}
	return s.Name
}

func (l Legend) String() string {
	if l.Rule == "" {
		return l.Text
	}
	return l.Text + " (" + l.Rule + ")"
}

// Subject says which communicator is drawn, or is empty.
func (m *Map) Subject() string {
	if m.Communicator == nil {
		return ""
	}
	subject := "Communicator " + m.Communicator.String()
	if len(m.Communicators) > 1 {
		subject += fmt.Sprintf(" of %d", len(m.Communicators))
	}
	return subject
}
