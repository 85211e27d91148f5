package topo

import "slices"

// No line names a launch. Processes are of one launch if they share a communicator, or if they
// started side by side in one input, or if neither's communicator is whole and nothing keeps them apart.

func (m *member) root() *member {
	for m.leader != nil {
		if m.leader.leader != nil {
			m.leader = m.leader.leader
		}
		m = m.leader
	}
	return m
}

func (m *member) unite(other *member) {
	if a, b := m.root(), other.root(); a != b {
		b.leader = a
	}
}

// groupLaunches returns the members of each launch, in the order of the inputs. It follows uniteOverlapping.
func groupLaunches(members []*member, groups []*rankGroup) [][]*member {
	for _, group := range groups {
		for _, r := range group.ranks[1:] {
			group.ranks[0].member.unite(r.member)
		}
	}
	uniteUnfinished(byRoot(members), groups)
	return byRoot(members)
}

func byRoot(members []*member) [][]*member {
	var sizes []int
	for _, m := range members {
		m.set = -1
	}
	for _, m := range members {
		root := m.root()
		if root.set < 0 {
			root.set, sizes = len(sizes), append(sizes, 0)
		}
		sizes[root.set]++
	}
	if len(sizes) == 1 {
		return [][]*member{members}
	}
	sets := make([][]*member, len(sizes))
	for _, m := range members {
		set := m.root().set
		sets[set] = append(slices.Grow(sets[set], sizes[set]-len(sets[set])), m)
	}
	return sets
}

// uniteOverlapping unites a process with those that were still starting when it printed its first line.
func uniteOverlapping(members []*member) {
	var open *member
	until := 0
	for _, m := range members {
		if open != nil && open.input == m.input && m.First.Number() < until {
			open.unite(m)
			until = max(until, m.endOfStart())
		} else {
			open, until = m, m.endOfStart()
		}
	}
}

func (m *member) endOfStart() int {
	for _, r := range m.ranks {
		if r.Completed.Seen() && r.Completed.Path() == m.First.Path() {
			return r.Completed.Number()
		}
	}
	return m.Last.Number
}

// gpuUse is a device of a host.
type gpuUse struct {
	host   string
	device int
}

// partialLaunch is a launch that may still be missing processes.
type partialLaunch struct {
	first *member
	named bool // it has a communicator
	users map[gpuUse]*member
}

// uniteUnfinished gathers the processes that stopped, or whose lines stop, before they name a communicator.
func uniteUnfinished(sets [][]*member, groups []*rankGroup) {
	widest := map[*member]*rankGroup{}
	for _, group := range groups {
		if root := group.ranks[0].member.root(); widest[root] == nil || group.ranks[0].Size > widest[root].ranks[0].Size {
			widest[root] = group
		}
	}
	const maxCandidates = 8
	var open []*partialLaunch
	for _, set := range sets {
		comm := widest[set[0].root()]
		if comm != nil && comm.whole() {
			continue
		}
		var launch *partialLaunch
		for _, candidate := range slices.Backward(open[max(0, len(open)-maxCandidates):]) {
			if (!candidate.named || comm == nil) && !slices.ContainsFunc(set, candidate.precedes) {
				launch = candidate
				break
			}
		}
		if launch == nil {
			launch = &partialLaunch{first: set[0], users: map[gpuUse]*member{}}
			open = append(open, launch)
		}
		launch.first.unite(set[0])
		launch.named = launch.named || comm != nil
		for _, m := range set {
			launch.users[m.gpuUse()] = m
		}
	}
}

// precedes reports whether a process is of a later launch: it has the GPU of one of this launch, and was
// started after that one's threads. The processes of one launch all start before NCCL makes any thread.
func (l *partialLaunch) precedes(m *member) bool {
	earlier := l.users[m.gpuUse()]
	if earlier == nil || m.PID == 0 || differ(earlier.address, m.address) {
		return false
	}
	return earlier.PID == m.PID || earlier.LastThread > earlier.PID && m.PID > earlier.LastThread || m.LastThread > m.PID && earlier.PID > m.LastThread
}

func (m *member) gpuUse() gpuUse {
	use := gpuUse{host: m.Host, device: -1}
	if len(m.ranks) > 0 {
		use.device = m.ranks[0].Device
	} else if len(m.Messages) > 0 {
		use.device = m.Messages[len(m.Messages)-1].Device
	}
	return use
}
