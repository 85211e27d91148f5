package topo

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ncclscope/ncclscope/internal/parallel"
	"github.com/ncclscope/ncclscope/parse"
)

// member is a process while the job is joined.
type member struct {
	*processLog
	input  int // its place in Job.Inputs
	seats  []*seat
	leader *member // of its launch, in a union-find forest; nil for a root
	set    int     // for a root, its place among the launches
	// absorbed is true once it has taken in another piece, and with that a Setup that no other process shares.
	absorbed bool
}

// namesakes are the members that print one host name.
type namesakes struct {
	name    string
	members []*member
}

// seat is a rank while the job is joined.
type seat struct {
	*rankLog
	member *member
}

// Join makes one Job of the summaries, whatever their order.
//
// It uses them up, so that a large job is not held twice: to join a summary again,
// or to write it to a digest afterwards, give Join its Clone.
func Join(summaries []*Summary, hints Hints) *Job {
	job := &Job{Hints: hints}
	Condense(summaries)
	summaries = slices.Clone(summaries)
	slices.SortStableFunc(summaries, compareSummaries)
	var releases []Fact[parse.Release]
	for _, summary := range summaries {
		job.Inputs = append(job.Inputs, &summary.Input)
		if release := summary.log.Release; release != nil {
			releases = append(releases, *release)
		}
	}
	members, hosts := gatherMembers(summaries)
	uniteOverlapping(members)
	groups := groupRanks(members)
	launches := groupLaunches(members, groups)
	job.addHosts(hosts)
	job.addLaunches(launches, groups)
	deriveVersions(launches, releases)
	parallel.Each(len(job.Hosts), func(i int) { job.Hosts[i].sumUp() })
	job.attachDocuments()
	job.completeLaunches()
	return job
}

// compareSummaries orders inputs by path. Digests from several nodes may hold the same path.
func compareSummaries(a, b *Summary) int {
	if order := cmp.Compare(a.Input.Path, b.Input.Path); order != 0 {
		return order
	}
	return cmp.Or(
		slices.CompareFunc(a.log.Processes, b.log.Processes, func(p, q *processLog) int {
			return cmp.Or(cmp.Compare(p.HostName, q.HostName), cmp.Compare(p.PID, q.PID), cmp.Compare(p.Last.Number, q.Last.Number))
		}),
		cmp.Compare(a.Input.NCCLLines, b.Input.NCCLLines),
		cmp.Compare(a.Input.Documents.Host, b.Input.Documents.Host),
	)
}

// gatherMembers makes one member of the pieces of each process: its lines may be spread over files, or quoted twice.
func gatherMembers(summaries []*Summary) ([]*member, []*namesakes) {
	pieces := newMembers(summaries)
	members := make([]*member, 0, len(pieces))
	var hosts []*namesakes
	var host *namesakes
	byName := make(map[string]*namesakes, len(pieces)/usualCards)
	for i := range pieces {
		m := &pieces[i]
		if host == nil || host.name != m.HostName {
			if host = byName[m.HostName]; host == nil {
				host = &namesakes{name: m.HostName, members: make([]*member, 0, usualCards)}
				hosts, byName[m.HostName] = append(hosts, host), host
			}
		}
		if earlier := host.latest(m.PID); earlier != nil && m.PID != 0 && earlier.continuedBy(m) {
			earlier.absorb(m)
		} else {
			members, host.members = append(members, m), append(host.members, m)
		}
	}
	parallel.Each(len(members), func(i int) { members[i].mergeSeats() })
	return members, hosts
}

func (n *namesakes) latest(pid int) *member {
	for _, m := range slices.Backward(n.members[max(0, len(n.members)-maxProcessesSearched):]) {
		if m.PID == pid {
			return m
		}
	}
	return nil
}

func newMembers(summaries []*Summary) []member {
	count := 0
	for _, summary := range summaries {
		count += len(summary.log.Processes)
	}
	members := make([]member, 0, count)
	for input, summary := range summaries {
		for _, log := range summary.take() {
			members = append(members, member{processLog: log, input: input})
		}
	}
	parallel.Each(len(members), func(i int) {
		m := &members[i]
		m.seats = make([]*seat, len(m.Members))
		for k, rank := range m.Members {
			rank.Process, m.seats[k] = &m.Process, &seat{rank, m}
		}
		m.Members = nil
	})
	return members
}

// continuedBy reports whether another piece with the same host name and pid is the same process.
func (m *member) continuedBy(other *member) bool {
	first, second := m.firstComm(), other.firstComm()
	if !m.Began || !other.Began {
		// A piece without a start belongs to the process, unless it puts another communicator at the same address.
		return first == nil || second == nil || first.Address != second.Address || first.sameAs(second)
	}
	if differ(m.Bootstrap.Value.Address, other.Bootstrap.Value.Address) {
		return false
	}
	if first == nil || second == nil {
		return m.input == other.input && (len(m.seats) == 0 || second == nil && m.LastThread >= other.LastThread)
	}
	return first.Address == second.Address && first.sameAs(second)
}

func (m *member) firstComm() *seat {
	for _, s := range m.seats {
		if s.Address != 0 {
			return s
		}
	}
	return nil
}

func (s *seat) sameAs(other *seat) bool {
	return (s.ID == other.ID || s.ID == "" || other.ID == "") && s.Size == other.Size && (s.Number == other.Number || min(s.Number, other.Number) < 0)
}

func (m *member) absorb(other *member) {
	if !m.absorbed {
		m.Setup, m.absorbed = new(*m.Setup), true
		m.Env = maps.Clone(m.Env)
	}
	if !m.Version.Known() {
		m.Version, m.Toolkit = other.Version, other.Toolkit
	}
	m.RCCL, m.Began, m.LastThread = m.RCCL || other.RCCL, m.Began || other.Began, max(m.LastThread, other.LastThread)
	m.Driver, m.Network, m.Bootstrap = m.Driver.Or(other.Driver), m.Network.Or(other.Network), m.Bootstrap.Or(other.Bootstrap)
	m.NetDevices, m.Listing = firstFilled(m.NetDevices, other.NetDevices), cmp.Or(m.Listing, other.Listing)
	if m.Env == nil {
		m.Env = maps.Clone(other.Env)
	}
	for name, value := range other.Env {
		m.Env[name] = m.Env[name].Or(value)
	}
	for _, message := range other.Messages {
		if len(m.Messages) < 2*maxMessages && !m.hasSaid(message.Text) {
			m.Messages = append(m.Messages, message)
		}
	}
	if m.Last.Path == other.Last.Path && m.Last.Number < other.Last.Number {
		m.Last = other.Last
	}
	for _, s := range other.seats {
		s.member, s.Process = m, &m.Process
	}
	m.seats = append(m.seats, other.seats...)
}

func (m *member) hasSaid(text string) bool {
	for i := range m.Messages {
		if m.Messages[i].Text == text {
			return true
		}
	}
	return false
}

func firstFilled[T any](first, second []T) []T {
	if len(first) > 0 {
		return first
	}
	return second
}

// mergeSeats folds the pieces of a rank into one. A piece that names no communicator joins the only rank that it fits.
func (m *member) mergeSeats() {
	if len(m.seats) < 2 || len(m.seats) > maxRanksSearched {
		return
	}
	var named, nameless []*seat
	for _, s := range m.seats {
		at := slices.IndexFunc(named, func(n *seat) bool {
			return n.Address == s.Address && n.sameAs(s) && (!n.Ended.Seen() || s.ID != "" && n.ID != "" || !s.Completed.Seen())
		})
		switch {
		case s.Size == 0:
			nameless = append(nameless, s)
		case at >= 0:
			named[at].absorb(s)
		default:
			named = append(named, s)
		}
	}
	m.seats = named
	for _, s := range nameless {
		fitting := slices.DeleteFunc(slices.Clone(m.seats), func(n *seat) bool {
			return n.Number != s.Number && min(n.Number, s.Number) >= 0 || n.Device != s.Device && min(n.Device, s.Device) >= 0
		})
		// A rank that has its trees already cannot be the one that prints them again, unless the lines are quoted twice.
		if len(fitting) == 1 && (s.Trees == nil || fitting[0].Trees == nil || slices.Equal(s.Trees, fitting[0].Trees)) {
			fitting[0].absorb(s)
		} else {
			m.seats = append(m.seats, s)
		}
	}
}

func (s *seat) absorb(other *seat) {
	s.Number, s.Device, s.BusID = max(s.Number, other.Number), max(s.Device, other.Device), cmp.Or(s.BusID, other.BusID)
	s.Started, s.Completed, s.Ended = cmp.Or(s.Started, other.Started), cmp.Or(s.Completed, other.Completed), cmp.Or(s.Ended, other.Ended)
	s.ID, s.Nodes = cmp.Or(s.ID, other.ID), max(s.Nodes, other.Nodes)
	s.Searches, s.Trees, s.Ring = firstFilled(s.Searches, other.Searches), firstFilled(s.Trees, other.Trees), firstFilled(s.Ring, other.Ring)
	if s.History != nil && other.History != nil && s.History.Count+other.History.Count > 0 {
		// Which piece came first is known only from the operations' own counter.
		joined := *slices.MaxFunc([]*History{s.History, other.History}, func(a, b *History) int {
			return cmp.Compare(a.Recent[len(a.Recent)-1].OpCount, b.Recent[len(b.Recent)-1].OpCount)
		})
		joined.Gaps = joined.Gaps || s.History.Count != other.History.Count || s.History.Recent[0].OpCount != other.History.Recent[0].OpCount
		s.History = &joined
	}
	s.History = cmp.Or(s.History, other.History)
	if other.Comm != nil {
		var joined commLog
		joined.fillFrom(s.Comm)
		joined.fillFrom(other.Comm)
		s.Comm = &joined
	}
	if len(s.Connections) == 0 || len(other.Connections) == 0 {
		s.Connections = firstFilled(s.Connections, other.Connections)
		return
	}
	places := map[edge]int{}
	for i := range s.Connections {
		places[s.Connections[i].edge()] = i
	}
	for _, connection := range other.Connections {
		if at, ok := places[connection.edge()]; ok {
			joined, both := &s.Connections[at], connection.Channels()
			both.addAll(new(joined.Channels()))
			joined.moreChannels = nil // a clone of the summary has the same
			joined.addChannels(&both)
		} else {
			s.Connections = append(s.Connections, connection)
		}
	}
}

// fillFrom takes from other, which may be nil, whatever is still missing.
func (c *commLog) fillFrom(other *commLog) {
	if other == nil {
		return
	}
	c.SizeLine, c.NodesLine, c.Counts = cmp.Or(c.SizeLine, other.SizeLine), cmp.Or(c.NodesLine, other.NodesLine), cmp.Or(c.Counts, other.Counts)
	c.Table, c.Choices = firstFilled(c.Table, other.Table), firstFilled(c.Choices, other.Choices)
	c.Workload, c.Rings = firstFilled(c.Workload, other.Workload), firstFilled(c.Rings, other.Rings)
}
