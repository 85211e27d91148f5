package model

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// addHosts makes a Host of each name, or of each address where machines share a name.
func (j *Job) addHosts(names []*namedHost) {
	slices.SortFunc(names, func(a, b *namedHost) int { return cmp.Compare(a.name, b.name) })
	for _, n := range names {
		machines := [][]*member{n.members}
		if first := n.firstAddressIfSeveral(); first != "" {
			byAddress := map[string][]*member{}
			for _, m := range n.members {
				address := cmp.Or(m.address, first)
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
				m.model.Host, host.Processes[i] = host, m.model
			}
			slices.SortStableFunc(host.Processes, func(a, b *Process) int { return cmp.Compare(a.PID, b.PID) })
			j.Hosts = append(j.Hosts, host)
		}
	}
}

// firstAddressIfSeveral returns an address if several machines print the name.
// Within a launch, one machine has one address for an interface, and one process for a GPU.
func (n *namedHost) firstAddressIfSeveral() string {
	if !slices.ContainsFunc(n.members, func(m *member) bool { return m.address != n.members[0].address }) {
		return ""
	}
	type resource struct {
		launch       *member
		netInterface string
		bus          uint64
	}
	addresses := map[resource]string{}
	for _, m := range n.members {
		address := m.address
		held := []resource{{launch: m.root(), netInterface: m.Bootstrap().Name}}
		if len(m.ranks) > 0 && m.ranks[0].BusID != 0 {
			held = append(held, resource{launch: m.root(), bus: m.ranks[0].BusID})
		}
		for _, r := range held {
			if addresses[r] = cmp.Or(addresses[r], address); address != "" && addresses[r] != address {
				return addresses[r]
			}
		}
	}
	return ""
}

// deriveReleases returns the release of a process that printed none: before 2.22 only rank 0 does.
// It comes from the launch, else from the input, else from an input that holds only the version line.
func deriveReleases(launches [][]*member, unclaimed []facts.Fact[parsed.Release]) func(*member) facts.Fact[parsed.Release] {
	var everywhere releaseVote
	for _, release := range unclaimed {
		everywhere.add(release.Value, func() parse.Line { return release.Line })
	}
	byLaunch, byInput := map[*Launch]releaseVote{}, map[int]releaseVote{}
	for _, members := range launches {
		var ofLaunch releaseVote
		for _, m := range members {
			if printed := m.ReleaseLine(); printed.Seen() {
				release, line, ofInput := printed.Fact().Release, func() parse.Line { return printed.Line() }, byInput[m.input]
				release.RCCL = release.RCCL || m.RCCL
				ofLaunch.add(release, line)
				ofInput.add(release, line)
				byInput[m.input] = ofInput
			}
		}
		byLaunch[members[0].model.Launch] = ofLaunch
	}
	return func(m *member) facts.Fact[parsed.Release] {
		if vote := cmp.Or(byLaunch[m.model.Launch], byInput[m.input], everywhere); !vote.split {
			return vote.Fact
		}
		return facts.Fact[parsed.Release]{}
	}
}

// releaseVote is the first of some releases, and whether any other has another version.
type releaseVote struct {
	facts.Fact[parsed.Release]
	split bool
}

func (v *releaseVote) add(release parsed.Release, line func() parse.Line) {
	if !v.Known() {
		v.Fact = facts.Fact[parsed.Release]{Value: release, Origin: facts.Derived, Line: line()}
	}
	v.split = v.split || v.Value.Version != release.Version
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
				if !h.GDR.Known() || c.Route.GDR && !h.GDR.Value {
					h.GDR = facts.FromLog(c.Route.GDR, c.Line())
				}
			}
		}
	}
	h.NICsInUse = len(used)
}
