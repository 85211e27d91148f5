package topo

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/parse"
)

// rankGroup is ranks that are taken to be of one communicator.
type rankGroup struct {
	seats []*seat
}

func (g *rankGroup) whole() bool { return len(g.seats) == int(g.seats[0].size) }

// groupKey is what groups must have in common to be combined.
type groupKey struct {
	id            string
	size          int32
	input, offset int
	host          string
}

// groupRanks sorts the ranks that know their communicator's size into communicators.
//
// From 2.18.3 the commId decides. Before, only sizes and rank numbers tell, and ranks are
// grouped with the nearest first: the same host, then the same input, then any.
func groupRanks(members []*member) []*rankGroup {
	var identified, numbered []*rankGroup
	var unnumbered []*seat
	for _, m := range members {
		for _, s := range m.seats {
			switch {
			case s.size == 0:
			case s.id != "":
				identified = append(identified, &rankGroup{seats: []*seat{s}})
			case s.Number >= 0:
				numbered = append(numbered, &rankGroup{seats: []*seat{s}})
			default:
				unnumbered = append(unnumbered, s)
			}
		}
	}
	slices.SortStableFunc(numbered, func(a, b *rankGroup) int { return compareSeats(a.seats[0], b.seats[0]) })
	numbered = combine(numbered, func(s *seat) (groupKey, bool) {
		return groupKey{input: s.member.input, host: s.member.hostName, offset: s.Number - s.Device}, true
	})
	numbered = combine(numbered, func(s *seat) (groupKey, bool) {
		local := !slices.ContainsFunc(s.Connections, func(c Connection) bool { return c.Route.Transport == parse.NET })
		return groupKey{input: s.member.input, host: s.member.hostName}, local
	})
	numbered = combine(numbered, func(s *seat) (groupKey, bool) { return groupKey{input: s.member.input}, true })
	anywhere := func(s *seat) (groupKey, bool) { return groupKey{id: s.id}, true }
	identified, numbered = adoptOrphans(combine(identified, anywhere), append(combine(numbered, anywhere), groupUnnumbered(unnumbered)...))
	groups := slices.Concat(identified, numbered)
	slices.SortStableFunc(groups, func(a, b *rankGroup) int { return compareSeats(a.seats[0], b.seats[0]) })
	return groups
}

func compareSeats(a, b *seat) int {
	return cmp.Or(cmp.Compare(a.member.input, b.member.input), cmp.Compare(a.firstLine, b.firstLine))
}

// combine merges groups of equal key and size. The nth group to claim a rank number joins the nth communicator.
func combine(groups []*rankGroup, keyOf func(*seat) (groupKey, bool)) []*rankGroup {
	type pool struct {
		comms  []*rankGroup
		claims map[int]int
	}
	pools := map[groupKey]*pool{}
	var combined []*rankGroup
	for _, group := range groups {
		key, ok := keyOf(group.seats[0])
		if key.size = group.seats[0].size; !ok || group.whole() {
			combined = append(combined, group)
			continue
		}
		if pools[key] == nil {
			pools[key] = &pool{claims: map[int]int{}}
		}
		p, nth := pools[key], 0
		for _, s := range group.seats {
			nth = max(nth, p.claims[s.Number])
		}
		for _, s := range group.seats {
			p.claims[s.Number] = nth + 1
		}
		if nth == len(p.comms) {
			p.comms, combined = append(p.comms, group), append(combined, group)
		} else {
			p.comms[nth].seats = append(p.comms[nth].seats, group.seats...)
		}
	}
	return combined
}

// adoptOrphans handles ranks whose lines with the commId were torn or left out of a paste. They
// join the communicator of their size that lacks them, if their input shows only one that lacks any.
func adoptOrphans(identified, numbered []*rankGroup) (_, rest []*rankGroup) {
	lacking := map[groupKey][]*rankGroup{}
	for _, group := range identified {
		if !group.whole() {
			lacking[keyInInput(group)] = append(lacking[keyInInput(group)], group)
		}
	}
	orphans := map[groupKey][]*seat{}
	for _, group := range numbered {
		if key := keyInInput(group); len(lacking[key]) == 1 && !group.whole() {
			orphans[key] = append(orphans[key], group.seats...)
		}
	}
	for key, seats := range orphans {
		if !lacking[key][0].take(seats) {
			delete(orphans, key)
		}
	}
	rest = slices.DeleteFunc(numbered, func(group *rankGroup) bool { return !group.whole() && orphans[keyInInput(group)] != nil })
	return identified, rest
}

func keyInInput(g *rankGroup) groupKey {
	return groupKey{size: g.seats[0].size, input: g.seats[0].member.input}
}

// take adds the seats if all their numbers are free, and reports whether they were.
func (g *rankGroup) take(seats []*seat) bool {
	taken := make(map[int]bool, len(g.seats))
	for _, s := range slices.Concat(g.seats, seats) {
		if size := int(g.seats[0].size); taken[s.Number] && s.Number >= 0 || s.Number >= size || len(g.seats)+len(seats) > size {
			return false
		}
		taken[s.Number] = true
	}
	g.seats = append(g.seats, seats...)
	return true
}

// groupUnnumbered groups the ranks that only COLL lines show, where no more have a size than one
// communicator holds: in all the inputs, or else among the processes that started side by side.
func groupUnnumbered(seats []*seat) []*rankGroup {
	var groups []*rankGroup
	for _, scope := range []func(*seat) *member{
		func(*seat) *member { return nil },
		func(s *seat) *member { return s.member.root() },
	} {
		candidates := groupAlike(seats, scope)
		seats = nil
		for _, group := range candidates {
			if len(group.seats) <= int(group.seats[0].size) {
				groups = append(groups, group)
			} else {
				seats = append(seats, group.seats...)
			}
		}
	}
	for _, s := range seats {
		groups = append(groups, &rankGroup{seats: []*seat{s}})
	}
	return groups
}

// groupAlike puts each GPU's nth communicator of a size with the nth of the other GPUs in its scope.
func groupAlike(seats []*seat, scope func(*seat) *member) []*rankGroup {
	type key struct {
		member *member
		size   int32
		index  int
	}
	used, alike := map[key]int{}, map[key]*rankGroup{}
	var groups []*rankGroup
	for _, s := range seats {
		gpu := key{s.member, s.size, s.Device}
		nth := key{scope(s), s.size, used[gpu]}
		if used[gpu]++; alike[nth] == nil {
			alike[nth] = &rankGroup{}
			groups = append(groups, alike[nth])
		}
		alike[nth].seats = append(alike[nth].seats, s)
	}
	return groups
}

// addLaunches makes the launches and their communicators.
func (j *Job) addLaunches(launches [][]*member, groups []*rankGroup) {
	for _, members := range launches {
		launch := &Launch{}
		for _, m := range members {
			m.Launch, launch.Processes = launch, append(launch.Processes, m.Process)
			for _, s := range m.seats {
				m.Ranks = append(m.Ranks, s.Rank)
			}
		}
		j.Launches = append(j.Launches, launch)
	}
	groupsOf := map[*Launch][]*rankGroup{}
	for _, group := range groups {
		launch := group.seats[0].member.Launch
		groupsOf[launch] = append(groupsOf[launch], group)
	}
	names := map[string]int{}
	for i, launch := range j.Launches {
		strays := placeStrays(launches[i], groupsOf[launch])
		for _, group := range groupsOf[launch] {
			comm := newCommunicator(group.seats, launch)
			if names[comm.ID]++; names[comm.ID] > 1 {
				comm.ID += fmt.Sprintf("#%d", names[comm.ID])
			}
			launch.Communicators = append(launch.Communicators, comm)
		}
		if len(strays) > 0 {
			launch.Communicators = append(launch.Communicators, newCommunicator(strays, launch))
		}
		j.Communicators = append(j.Communicators, launch.Communicators...)
	}
}

// placeStrays returns the ranks of a launch that never named their communicator. If only one
// communicator lacks ranks and it lacks just such numbers, they are its own and it takes them.
func placeStrays(members []*member, groups []*rankGroup) []*seat {
	var numbered, unnumbered []*seat
	for _, m := range members {
		for _, s := range m.seats {
			if s.size == 0 && s.Number >= 0 {
				numbered = append(numbered, s)
			} else if s.size == 0 {
				unnumbered = append(unnumbered, s)
			}
		}
	}
	lacking := slices.DeleteFunc(slices.Clone(groups), (*rankGroup).whole)
	if len(lacking) == 1 && len(numbered) > 0 && lacking[0].take(numbered) {
		return unnumbered
	}
	return append(numbered, unnumbered...)
}

func newCommunicator(seats []*seat, launch *Launch) *Communicator {
	comm := &Communicator{Launch: launch, ID: seats[0].id}
	size, nodes := int(seats[0].size), int32(0)
	slices.SortStableFunc(seats, func(a, b *seat) int { return cmp.Compare(a.Number, b.Number) })
	var said commLog
	hosts := map[*Host]bool{}
	comm.Ranks, comm.ringHops = make([]*Rank, len(seats)), make([][]ringHop, len(seats))
	for i, s := range seats {
		comm.Ranks[i], comm.ringHops[i], s.Communicator = s.Rank, s.ring, comm
		said.fillFrom(s.comm)
		nodes, hosts[s.member.Host] = max(nodes, s.nodes), true
		if comm.ID == "" && s.size > 0 {
			comm.ID = fmt.Sprintf("%#x", s.address)
		}
	}
	comm.Table, comm.Choices, comm.Workload, comm.ringOrders = said.Table, said.Choices, said.Workload, said.Rings
	if said.Counts.Line.Seen() {
		comm.Counts = logged(said.Counts, said.Counts.Line)
	}
	if size > 0 {
		comm.Size = logged(size, said.SizeLine)
	} else if size = listedSize(seats, said.Rings); size > 0 {
		comm.Size = derived(size)
	}
	if nodes > 0 {
		comm.Nodes = logged(int(nodes), said.NodesLine)
	} else if len(seats) == size && (size == 1 || seats[0].member.hostName != "") {
		comm.Nodes = derived(len(hosts))
	}
	return comm
}

// listedSize returns the length of a ring listing that is too short to have been cut, if every rank seen is on it. Else it returns 0.
func listedSize(seats []*seat, rings []parse.RingOrder) int {
	const shortestCut = 20
	if len(rings) == 0 || len(rings[0].Ranks) >= shortestCut {
		return 0
	}
	size := len(rings[0].Ranks)
	for i, rank := range slices.Sorted(slices.Values(rings[0].Ranks)) {
		if int(rank) != i {
			return 0
		}
	}
	for i, s := range seats {
		if s.Number >= size || i > 0 && s.Number >= 0 && s.Number == seats[i-1].Number ||
			slices.ContainsFunc(s.Connections, func(c Connection) bool { return int(max(c.From, c.To)) >= size }) {
			return 0
		}
	}
	return size
}
