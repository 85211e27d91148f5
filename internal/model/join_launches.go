package model

import (
	"net/netip"
	"slices"
	"sort"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/summary"
)

// No line names a launch. Processes are of one launch if they share a communicator or a table, or if they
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
func groupLaunches(members []*member, groups []*rankGroup, inputs []*Input) [][]*member {
	for _, group := range groups {
		for _, r := range group.ranks[1:] {
			group.ranks[0].member.unite(r.member)
		}
	}
	uniteListed(members, inputs)
	uniteUnfinished(byRoot(members), groups, &fileProfiles{inputs: inputs})
	return byRoot(members)
}

// uniteListed unites the processes that the banner of nccl-tests above their first lines has in its list of devices.
func uniteListed(members []*member, inputs []*Input) {
	var table *parsed.Table
	var listed map[hostAndPID]bool // made only where the communicators leave processes apart
	var first *member              // of those that it lists
	for _, m := range members {
		tables := inputs[m.input].Documents.Tables
		above := sort.Search(len(tables), func(i int) bool { return tables[i].Start.Number > m.First.Number() }) - 1
		if above < 0 || m.PID == 0 {
			continue
		}
		if tables[above] != table {
			table, listed, first = tables[above], nil, m
			continue
		}
		if m.root() == first.root() {
			continue
		}
		if listed == nil {
			listed = map[hostAndPID]bool{}
			for _, device := range table.Devices {
				listed[hostAndPID{device.Host, device.PID}] = true
			}
		}
		if !listed[hostAndPID{first.Host, first.PID}] {
			first = m
		} else if listed[hostAndPID{m.Host, m.PID}] {
			first.unite(m)
		}
	}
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
	return m.Last.Number()
}

// gpuUse is a device of a host.
type gpuUse struct {
	host   string
	device int
}

// partialLaunch is a launch that may still be missing processes.
type partialLaunch struct {
	first, latest *member
	named         bool // it has a communicator
	users         map[gpuUse]*member
}

// uniteUnfinished gathers the processes that stopped, or whose lines stop, before they name a communicator.
func uniteUnfinished(sets [][]*member, groups []*rankGroup, files *fileProfiles) {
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
			hasRoom := (!candidate.named || comm == nil) && !slices.ContainsFunc(set, candidate.precedes)
			if hasRoom && files.mayBeOneLaunch(candidate.latest, set[0]) {
				launch = candidate
				break
			}
		}
		if launch == nil {
			launch = &partialLaunch{first: set[0], users: map[gpuUse]*member{}}
			open = append(open, launch)
		}
		launch.first.unite(set[0])
		launch.named, launch.latest = launch.named || comm != nil, set[len(set)-1]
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
	return earlier.PID == m.PID || earlier.LastThread > earlier.PID && m.PID > earlier.LastThread ||
		m.LastThread > m.PID && earlier.PID > m.LastThread
}

func (m *member) gpuUse() gpuUse {
	use := gpuUse{host: m.Host, device: -1}
	if len(m.ranks) > 0 {
		use.device = m.ranks[0].Device
	} else if len(m.Messages) > 0 {
		use.device = int(m.Messages[len(m.Messages)-1].Device)
	}
	return use
}

// fileProfiles makes the profile of an input when it is first asked for.
type fileProfiles struct {
	inputs []*Input
	made   map[int]*profile
}

func (f *fileProfiles) of(input int) *profile {
	if f.made[input] == nil {
		docs := f.inputs[input].Documents
		p := newProfile(f.inputs[input].Path)
		for i := range docs.Events {
			p.add(&docs.Events[i])
		}
		p.finished = p.finished || len(docs.Tables) > 0 && !slices.ContainsFunc(docs.Tables, isUnfinished)
		if f.made == nil {
			f.made = map[int]*profile{}
		}
		f.made[input] = p
	}
	return f.made[input]
}

// mayBeOneLaunch reports whether two processes that name no common communicator can be of one job,
// by their files and hosts.
func (f *fileProfiles) mayBeOneLaunch(a, b *member) bool {
	if a.input == b.input {
		return true
	}
	// A process that names no host could be any cluster's, so only the name of its file can place it.
	bothNamed := a.Host != "" && b.Host != ""
	neighbours := bothNamed && areNamedAlike(a.Host, b.Host) || shareNetwork(a.address, b.address)
	onlyNCCL := func(m *member) bool {
		docs := f.inputs[m.input].Documents
		return len(docs.Events)+len(docs.Tables) == 0
	}
	if neighbours && onlyNCCL(a) && onlyNCCL(b) {
		return true
	}
	p, q := f.of(a.input), f.of(b.input)
	switch {
	case p.contradicts(q), f.leavesOut(a.input, b), f.leavesOut(b.input, a):
		return false
	case p.family == q.family, p.jobNumber() != "" && p.jobNumber() == q.jobNumber():
		return true
	case p.stem == q.stem:
		return neighbours || !bothNamed
	case p.finished && (q.hasCause || q.hasTrouble), q.finished && (p.hasCause || p.hasTrouble):
		return false
	}
	return neighbours || p.series == q.series
}

// leavesOut reports whether a process has failed, and an input's tables have finished on other hosts without it.
func (f *fileProfiles) leavesOut(input int, m *member) bool {
	tables := f.inputs[input].Documents.Tables
	mayInclude := func(table *parsed.Table) bool {
		// A container may call itself localhost in the table.
		return len(table.Devices) == 0 || !table.Finished ||
			slices.ContainsFunc(table.Devices, func(d parsed.TestDevice) bool {
				return d.PID == m.PID || BareAddress(d.Host) == BareAddress(m.Host)
			})
	}
	return len(tables) > 0 && m.Host != "" && !slices.ContainsFunc(tables, mayInclude) && hasFatalWarn(m.Messages)
}

func hasFatalWarn(messages []summary.Message) bool {
	return slices.ContainsFunc(messages, func(m summary.Message) bool {
		return m.Warn && m.Match.Entry().Effect == message.Fatal
	})
}

func shareNetwork(a, b string) bool {
	const usualPrefix = 16
	first, firstErr := netip.ParseAddr(a)
	second, secondErr := netip.ParseAddr(b)
	return firstErr == nil && secondErr == nil && first.Is4() && netip.PrefixFrom(first, usualPrefix).Contains(second)
}
