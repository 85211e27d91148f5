package topo

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ncclscope/ncclscope/parse"
)

// member is a process while the job is joined.
type member struct {
	*Process
	hostName   string
	namesakes  *namesakes
	input      int // its place in Job.Inputs
	began      bool
	lastThread int
	seats      []*seat
	leader     *member // of its launch, in a union-find forest; nil for a root
	set        int     // for a root, its place among the launches
}

// namesakes are the members that print one host name.
type namesakes struct {
	name    string
	members []*member
}

// seat is a rank while the job is joined.
type seat struct {
	*Rank
	member      *member
	address     uint64
	id          string
	size, nodes int32
	firstLine   int
	ring        []ringHop
	comm        *commLog
}

// Join makes one Job of the summaries, whatever their order. It does not change them, but the Job shares their slices.
func Join(summaries []*Summary, hints Hints) *Job {
	job := &Job{Hints: hints}
	// Each process is let go once it is copied, so that a large job is not held twice.
	var logs [][]*processLog
	var releases []Fact[parse.Release]
	for _, summary := range slices.SortedStableFunc(slices.Values(summaries), compareSummaries) {
		input := summary.Input
		job.Inputs, logs = append(job.Inputs, &input), append(logs, slices.Clone(summary.log.Processes))
		if summary.log.Release.Known() {
			releases = append(releases, summary.log.Release)
		}
	}
	members, hosts := gatherMembers(logs)
	uniteOverlapping(members)
	groups := groupRanks(members)
	launches := groupLaunches(members, groups)
	job.addHosts(hosts)
	job.addLaunches(launches, groups)
	deriveVersions(launches, releases)
	for _, host := range job.Hosts {
		host.sumUp()
	}
	job.attachDocuments()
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
func gatherMembers(logs [][]*processLog) ([]*member, []*namesakes) {
	var members []*member
	var hosts []*namesakes
	byName := map[string]*namesakes{}
	for input, processes := range logs {
		for i, log := range processes {
			processes[i] = nil
			m := newMember(log, input)
			if m.namesakes = byName[m.hostName]; m.namesakes == nil {
				m.namesakes = &namesakes{name: m.hostName}
				hosts, byName[m.hostName] = append(hosts, m.namesakes), m.namesakes
			}
			if earlier := m.namesakes.latest(m.PID); earlier != nil && m.PID != 0 && earlier.continuedBy(m) {
				earlier.absorb(m)
			} else {
				members, m.namesakes.members = append(members, m), append(m.namesakes.members, m)
			}
		}
	}
	for _, m := range members {
		m.mergeSeats()
	}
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

func newMember(log *processLog, input int) *member {
	process := log.Process
	m := &member{Process: &process, hostName: log.HostName, input: input, began: log.Began, lastThread: log.LastThread}
	for _, r := range log.Members {
		rank := r.Rank
		rank.Process = m.Process
		m.seats = append(m.seats, &seat{&rank, m, r.Address, r.ID, r.Size, r.Nodes, r.FirstLine, r.Ring, r.Comm})
	}
	return m
}

// continuedBy reports whether another piece with the same host name and pid is the same process.
func (m *member) continuedBy(other *member) bool {
	first, second := m.firstComm(), other.firstComm()
	if !m.began || !other.began {
		// A piece without a start belongs to the process, unless it puts another communicator at the same address.
		return first == nil || second == nil || first.address != second.address || first.sameAs(second)
	}
	if differ(m.Bootstrap.Value.Address, other.Bootstrap.Value.Address) {
		return false
	}
	if first == nil || second == nil {
		return m.input == other.input && (len(m.seats) == 0 || second == nil && m.lastThread >= other.lastThread)
	}
	return first.address == second.address && first.sameAs(second)
}

func (m *member) firstComm() *seat {
	for _, s := range m.seats {
		if s.address != 0 {
			return s
		}
	}
	return nil
}

func (s *seat) sameAs(other *seat) bool {
	return (s.id == other.id || s.id == "" || other.id == "") && s.size == other.size && (s.Number == other.Number || min(s.Number, other.Number) < 0)
}

func (m *member) absorb(other *member) {
	own := *m.Setup
	if m.Setup = &own; !m.Version.Known() {
		m.Version, m.Toolkit = other.Version, other.Toolkit
	}
	m.RCCL, m.began, m.lastThread = m.RCCL || other.RCCL, m.began || other.began, max(m.lastThread, other.lastThread)
	m.Driver, m.Network, m.Bootstrap = m.Driver.Or(other.Driver), m.Network.Or(other.Network), m.Bootstrap.Or(other.Bootstrap)
	m.NetDevices, m.Listing = firstFilled(m.NetDevices, other.NetDevices), cmp.Or(m.Listing, other.Listing)
	if len(other.Env) > 0 {
		env := maps.Clone(other.Env)
		maps.Copy(env, m.Env)
		m.Env = env
	}
	for _, message := range other.Messages {
		if len(m.Messages) < 2*maxMessages && !slices.ContainsFunc(m.Messages, func(own parse.Message) bool { return own.Text == message.Text }) {
			m.Messages = append(slices.Clip(m.Messages), message)
		}
	}
	if m.Last.Path == other.Last.Path && m.Last.Number < other.Last.Number {
		m.Last = other.Last
	}
	for _, s := range other.seats {
		s.member, s.Process = m, m.Process
	}
	m.seats = append(m.seats, other.seats...)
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
			return n.address == s.address && n.sameAs(s) && (!n.Ended.Seen() || s.id != "" && n.id != "" || !s.Completed.Seen())
		})
		switch {
		case s.size == 0:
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
	s.id, s.nodes = cmp.Or(s.id, other.id), max(s.nodes, other.nodes)
	s.Searches, s.Trees, s.ring = firstFilled(s.Searches, other.Searches), firstFilled(s.Trees, other.Trees), firstFilled(s.ring, other.ring)
	if s.History != nil && other.History != nil && s.History.Count+other.History.Count > 0 {
		// Which piece came first is known only from the operations' own counter.
		joined := *slices.MaxFunc([]*History{s.History, other.History}, func(a, b *History) int {
			return cmp.Compare(a.Recent[len(a.Recent)-1].OpCount, b.Recent[len(b.Recent)-1].OpCount)
		})
		joined.Gaps = joined.Gaps || s.History.Count != other.History.Count || s.History.Recent[0].OpCount != other.History.Recent[0].OpCount
		s.History = &joined
	}
	s.History = cmp.Or(s.History, other.History)
	if other.comm != nil {
		var joined commLog
		joined.fillFrom(s.comm)
		joined.fillFrom(other.comm)
		s.comm = &joined
	}
	s.Connections = slices.Clone(s.Connections)
	places := map[edge]int{}
	for i := range s.Connections {
		places[s.Connections[i].edge()] = i
	}
	for _, connection := range other.Connections {
		if at, ok := places[connection.edge()]; ok {
			s.Connections[at].Channels.addAll(connection.Channels)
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
