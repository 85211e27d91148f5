package topo

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ncclscope/ncclscope/parse"
)

// addHosts makes a Host of each name, or of each address where machines share a name.
func (j *Job) addHosts(names []*namesakes) {
	slices.SortFunc(names, func(a, b *namesakes) int { return cmp.Compare(a.name, b.name) })
	for _, n := range names {
		machines := [][]*member{n.members}
		if first := n.firstAddressIfSeveral(); first != "" {
			byAddress := map[string][]*member{}
			for _, m := range n.members {
				address := cmp.Or(m.Bootstrap.Value.Address, first)
				byAddress[address] = append(byAddress[address], m)
			}
			machines = nil
			for _, address := range slices.Sorted(maps.Keys(byAddress)) {
				machines = append(machines, byAddress[address])
			}
		}
		for _, members := range machines {
			host := &Host{Name: n.name, Processes: make([]*Process, len(members))}
			for i, m := range members {
				m.Host, host.Processes[i] = host, &m.Process
			}
			slices.SortStableFunc(host.Processes, func(a, b *Process) int { return cmp.Compare(a.PID, b.PID) })
			j.Hosts = append(j.Hosts, host)
		}
	}
}

// firstAddressIfSeveral returns an address if several machines print the name.
// Within a launch, one machine has one address for an interface, and one process for a GPU.
func (n *namesakes) firstAddressIfSeveral() string {
	if !slices.ContainsFunc(n.members, func(m *member) bool { return m.Bootstrap.Value.Address != n.members[0].Bootstrap.Value.Address }) {
		return ""
	}
	type resource struct {
		launch       *member
		netInterface string
		bus          uint64
	}
	addresses := map[resource]string{}
	for _, m := range n.members {
		address := m.Bootstrap.Value.Address
		held := []resource{{launch: m.root(), netInterface: m.Bootstrap.Value.Name}}
		if len(m.seats) > 0 && m.seats[0].BusID != 0 {
			held = append(held, resource{launch: m.root(), bus: m.seats[0].BusID})
		}
		for _, r := range held {
			if addresses[r] = cmp.Or(addresses[r], address); address != "" && addresses[r] != address {
				return addresses[r]
			}
		}
	}
	return ""
}

// deriveVersions gives a version to the processes that printed none: before 2.22 only rank 0 does.
// It comes from their launch, else from their input, else from an input that holds only the version line.
func deriveVersions(launches [][]*member, unclaimed []Fact[parse.Release]) {
	var everywhere releaseVote
	for _, release := range unclaimed {
		everywhere.add(release)
	}
	byLaunch, byInput := make([]releaseVote, len(launches)), map[int]releaseVote{}
	for i, launch := range launches {
		for _, m := range launch {
			if m.Version.Known() {
				release := logged(parse.Release{Version: m.Version.Value, Toolkit: m.Toolkit, RCCL: m.RCCL}, m.Version.Line)
				vote := byInput[m.input]
				vote.add(release)
				byLaunch[i].add(release)
				byInput[m.input] = vote
			}
		}
	}
	for i, launch := range launches {
		var from, to *Setup // in a large job, processes of another launch may share one
		for _, m := range launch {
			if m.Setup == from {
				m.Setup = to
			}
			if m.Version.Known() {
				continue
			}
			vote := &byLaunch[i]
			if !vote.Known() {
				vote = new(cmp.Or(byInput[m.input], everywhere))
			}
			if vote.Known() && !vote.split {
				if len(launches) > 1 {
					from, to = m.Setup, new(*m.Setup)
					m.Setup = to
				}
				m.Version = Fact[parse.Version]{Value: vote.Value.Version, Origin: Derived, Line: vote.Line}
				m.Toolkit, m.RCCL = vote.Value.Toolkit, m.RCCL || vote.Value.RCCL
			}
		}
	}
}

// releaseVote is the first of some releases, and whether any other has another version.
type releaseVote struct {
	Fact[parse.Release]
	split bool
}

func (v *releaseVote) add(release Fact[parse.Release]) {
	v.Fact = v.Or(release)
	v.split = v.split || v.Value.Version != release.Value.Version
}

// sumUp sets what a host's processes show of it together.
func (h *Host) sumUp() {
	used := make([]int, 0, 2*usualCards)
	for _, p := range h.Processes {
		if p.Version.Origin > h.Version.Origin {
			h.Version = p.Version
		}
		for _, rank := range p.Ranks {
			for i := range rank.Connections {
				c := &rank.Connections[i]
				if c.Route.Transport != parse.NET && c.Route.Transport != parse.CollNet {
					continue
				}
				if c.Route.Transport == parse.NET && c.Route.Device >= 0 && !slices.Contains(used, c.Route.Device) {
					used = append(used, c.Route.Device)
				}
				// Of the lines that decide it, the longest is one that has kept its header.
				if !h.GDR.Known() || c.Route.GDR && !h.GDR.Value || c.Route.GDR == h.GDR.Value && len(c.Line().Text) > 2*len(h.GDR.Line.Text) {
					h.GDR = logged(c.Route.GDR, c.Line())
				}
			}
		}
	}
	h.NICsInUse = len(used)
}
