package topo

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/ncclscope/ncclscope/internal/parallel"
	"github.com/ncclscope/ncclscope/parse"
)

// rankGroup is ranks that are taken to be of one communicator.
type rankGroup struct {
	seats []*seat
}

func (g *rankGroup) whole() bool { return len(g.seats) == int(g.seats[0].Size) }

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
	var identified []*rankGroup
	var byID sync.WaitGroup
	byID.Go(func() { identified = groupByID(members) })
	numbered := groupByNumber(members)
	byID.Wait()
	identified, numbered = adoptOrphans(identified, numbered)
	groups := slices.Concat(identified, numbered)
	sortByKey(groups, (*rankGroup).firstLine)
	return groups
}

func groupByID(members []*member) []*rankGroup {
	named := newCombiner()
	for _, m := range members {
		for i, s := range m.seats {
			if s.Size != 0 && s.ID != "" {
				named.add(m.seats[i:i+1], groupKey{id: s.ID})
			}
		}
	}
	return named.groups
}

func groupByNumber(members []*member) []*rankGroup {
	var numbered []*rankGroup
	var unnumbered []*seat
	for _, m := range members {
		for i, s := range m.seats {
			switch {
			case s.Size == 0 || s.ID != "":
			case s.Number >= 0:
				numbered = append(numbered, &rankGroup{seats: m.seats[i : i+1 : i+1]})
			default:
				unnumbered = append(unnumbered, s)
			}
		}
	}
	sortByKey(numbered, (*rankGroup).firstLine)
	numbered = combine(numbered, func(s *seat) (groupKey, bool) {
		return groupKey{input: s.member.input, host: s.member.HostName, offset: s.Number - s.Device}, true
	})
	numbered = combine(numbered, func(s *seat) (groupKey, bool) {
		local := !slices.ContainsFunc(s.Connections, func(c Connection) bool { return c.Route.Transport == parse.NET })
		return groupKey{input: s.member.input, host: s.member.HostName}, local
	})
	numbered = combine(numbered, func(s *seat) (groupKey, bool) { return groupKey{input: s.member.input}, true })
	anywhere := func(*seat) (groupKey, bool) { return groupKey{}, true }
	return append(combine(numbered, anywhere), groupUnnumbered(unnumbered)...)
}

// firstLine orders groups by their input, and within it by where they start.
func (g *rankGroup) firstLine() int64 {
	const lineBits = 40
	return int64(g.seats[0].member.input)<<lineBits + int64(g.seats[0].FirstLine)
}

// combine merges the groups of equal key and size. One that is whole or has no key stays as it is.
func combine(groups []*rankGroup, keyOf func(*seat) (groupKey, bool)) []*rankGroup {
	c := newCombiner()
	for _, group := range groups {
		if !group.whole() {
			if key, ok := keyOf(group.seats[0]); ok {
				c.add(group.seats, key)
				continue
			}
		}
		c.groups = append(c.groups, group)
	}
	return c.groups
}

// combiner gathers seats into groups. Under one key, the nth to claim a rank number joins the nth group.
type combiner struct {
	groups  []*rankGroup
	pools   map[groupKey]*groupPool
	lastKey groupKey
	last    *groupPool
}

type groupPool struct {
	groups []*rankGroup
	// claims counts by rank number, in pages: the numbers come in runs, and may be few of a great many.
	claims   map[int]*[claimsInPage]int32
	lastPage int
	last     *[claimsInPage]int32
}

const claimsInPage = 16

func (p *groupPool) claimsOf(number int) *int32 {
	number++ // it may be -1
	if page := number / claimsInPage; p.last == nil {
		p.last, p.lastPage = new([claimsInPage]int32), page
	} else if page != p.lastPage {
		if p.claims == nil {
			p.claims = map[int]*[claimsInPage]int32{}
		}
		p.claims[p.lastPage] = p.last
		if p.last, p.lastPage = p.claims[page], page; p.last == nil {
			p.last = new([claimsInPage]int32)
		}
	}
	return &p.last[number%claimsInPage]
}

func newCombiner() *combiner { return &combiner{pools: map[groupKey]*groupPool{}} }

func (c *combiner) add(seats []*seat, key groupKey) {
	if key.size = seats[0].Size; len(seats) == int(key.size) {
		c.groups = append(c.groups, &rankGroup{slices.Clone(seats)})
		return
	}
	if c.last == nil || key != c.lastKey {
		if c.last, c.lastKey = c.pools[key], key; c.last == nil {
			c.last = &groupPool{}
			c.pools[key] = c.last
		}
	}
	pool, nth := c.last, int32(0)
	for _, s := range seats {
		nth = max(nth, *pool.claimsOf(s.Number))
	}
	for _, s := range seats {
		*pool.claimsOf(s.Number) = nth + 1
	}
	if int(nth) == len(pool.groups) {
		group := &rankGroup{}
		pool.groups, c.groups = append(pool.groups, group), append(c.groups, group)
	}
	group := pool.groups[nth]
	if len(group.seats) == cap(group.seats) {
		group.seats = slices.Grow(group.seats, len(group.seats))
	}
	group.seats = append(group.seats, seats...)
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
	return groupKey{size: g.seats[0].Size, input: g.seats[0].member.input}
}

// take adds the seats if all their numbers are free, and reports whether they were.
func (g *rankGroup) take(seats []*seat) bool {
	taken := make(map[int]bool, len(g.seats))
	for _, s := range slices.Concat(g.seats, seats) {
		if size := int(g.seats[0].Size); taken[s.Number] && s.Number >= 0 || s.Number >= size || len(g.seats)+len(seats) > size {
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
			if len(group.seats) <= int(group.seats[0].Size) {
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
		gpu := key{s.member, s.Size, s.Device}
		nth := key{scope(s), s.Size, used[gpu]}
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
	j.Launches = parallel.Map(launches, func(members []*member) *Launch {
		launch := &Launch{}
		launch.Processes = parallel.Map(members, func(m *member) *Process {
			m.Launch = launch
			for _, s := range m.seats {
				m.Ranks = append(m.Ranks, &s.Rank)
			}
			return &m.Process
		})
		return launch
	})
	groupsOf := map[*Launch][]*rankGroup{}
	for _, group := range groups {
		launch := group.seats[0].member.Launch
		groupsOf[launch] = append(groupsOf[launch], group)
	}
	parallel.Tasks(len(launches), func(i int) {
		launch := j.Launches[i]
		own := groupsOf[launch]
		if strays := placeStrays(launches[i], own); len(strays) > 0 {
			own = append(own, &rankGroup{strays})
		}
		launch.Communicators = parallel.Map(own, func(group *rankGroup) *Communicator { return newCommunicator(group.seats, launch) })
	})
	names := make(map[string]int, len(groups))
	for _, launch := range j.Launches {
		for _, comm := range launch.Communicators {
			if names[comm.ID]++; names[comm.ID] > 1 && comm.ID != "" {
				comm.ID += fmt.Sprintf("#%d", names[comm.ID])
			}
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
			if s.Size == 0 && s.Number >= 0 {
				numbered = append(numbered, s)
			} else if s.Size == 0 {
				unnumbered = append(unnumbered, s)
			}
		}
	}
	if len(numbered) == 0 {
		return unnumbered
	}
	if lacking := slices.DeleteFunc(slices.Clone(groups), (*rankGroup).whole); len(lacking) == 1 && lacking[0].take(numbered) {
		return unnumbered
	}
	return append(numbered, unnumbered...)
}

func newCommunicator(seats []*seat, launch *Launch) *Communicator {
	comm := &Communicator{Launch: launch, ID: seats[0].ID}
	size, nodes := int(seats[0].Size), int32(0)
	sortByKey(seats, func(s *seat) int64 { return int64(s.Number) })
	var said commLog
	comm.Ranks, comm.ringHops = make([]*Rank, len(seats)), make([][]ringHop, len(seats))
	for i, s := range seats {
		comm.Ranks[i], comm.ringHops[i], s.Communicator = &s.Rank, s.Ring, comm
		said.fillFrom(s.Comm)
		nodes = max(nodes, s.Nodes)
		if comm.ID == "" && s.Size > 0 {
			comm.ID = fmt.Sprintf("%#x", s.Address)
		}
	}
	comm.Table, comm.Choices, comm.Workload, comm.ringListings = said.Table, said.Choices, said.Workload, said.Rings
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
	} else if len(seats) == size && (size == 1 || seats[0].member.HostName != "") {
		hosts := map[*Host]bool{}
		for _, s := range seats {
			hosts[s.member.Host] = true
		}
		comm.Nodes = derived(len(hosts))
	}
	return comm
}

// sortByKey is a stable sort that visits each item once.
func sortByKey[T any](items []*T, keyOf func(*T) int64) {
	type keyed struct {
		key   int64
		place int
		item  *T
	}
	if len(items) < 2 {
		return
	}
	all := make([]keyed, len(items))
	for i, item := range items {
		all[i] = keyed{keyOf(item), i, item}
	}
	slices.SortFunc(all, func(a, b keyed) int {
		if a.key != b.key {
			return cmp.Compare(a.key, b.key)
		}
		return a.place - b.place
	})
	for i := range all {
		items[i] = all[i].item
	}
}

// listedSize returns the length of a ring listing that is too short to have been cut, if every rank seen is on it. Else it returns 0.
func listedSize(seats []*seat, rings ringListings) int {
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
