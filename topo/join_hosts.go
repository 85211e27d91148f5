package topo

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ncclscope/ncclscope/parse"
)

// addHosts makes a Host of each name, or of each address where machines share a name.
func (j *Job) addHosts(members []*member, launches [][]*member) {
	type identity struct{ name, address string }
	shared := sharedHostNames(launches)
	hosts := map[identity]*Host{}
	for _, m := range members {
		id := identity{name: m.hostName}
		if firstAddress, ok := shared[m.hostName]; ok {
			id.address = cmp.Or(m.Bootstrap.Value.Address, firstAddress)
		}
		if hosts[id] == nil {
			hosts[id] = &Host{Name: m.hostName}
		}
		m.Host = hosts[id]
		m.Host.Processes = append(m.Host.Processes, m.Process)
	}
	for _, id := range slices.SortedFunc(maps.Keys(hosts), func(a, b identity) int {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.address, b.address))
	}) {
		slices.SortStableFunc(hosts[id].Processes, func(a, b *Process) int { return cmp.Compare(a.PID, b.PID) })
		j.Hosts = append(j.Hosts, hosts[id])
	}
}

// sharedHostNames finds the names that several machines print, each with one of their addresses.
// Within a launch, one machine has one address for an interface, and one process for a GPU.
func sharedHostNames(launches [][]*member) map[string]string {
	type resource struct {
		host, netInterface string
		bus                uint64
	}
	shared := map[string]string{}
	for _, launch := range launches {
		addresses := map[resource]string{}
		for _, m := range launch {
			address := m.Bootstrap.Value.Address
			claim := func(r resource) {
				if addresses[r] == "" {
					addresses[r] = address
				} else if address != "" && addresses[r] != address && shared[r.host] == "" {
					shared[r.host] = addresses[r]
				}
			}
			claim(resource{host: m.hostName, netInterface: m.Bootstrap.Value.Name})
			if len(m.seats) > 0 && m.seats[0].BusID != 0 {
				claim(resource{host: m.hostName, bus: m.seats[0].BusID})
			}
		}
	}
	return shared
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
		for _, m := range launch {
			if vote := cmp.Or(byLaunch[i], byInput[m.input], everywhere); !m.Version.Known() && vote.Known() && !vote.split {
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
				// Of the lines that decide it, the longest is one that has kept its header.
				if !h.GDR.Known() || c.Route.GDR && !h.GDR.Value || c.Route.GDR == h.GDR.Value && len(c.Line.Text) > 2*len(h.GDR.Line.Text) {
					h.GDR = logged(c.Route.GDR, c.Line)
				}
			}
		}
	}
}
