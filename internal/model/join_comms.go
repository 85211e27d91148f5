package model

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/parallel"
	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/parse"
)

// rankGroup is ranks that are taken to be of one communicator.
type rankGroup struct {
	ranks []*memberRank
}

func (g *rankGroup) whole() bool { return len(g.ranks) == int(g.ranks[0].Size) }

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
		for i, r := range m.ranks {
			if r.Size != 0 && r.ID != "" {
				named.add(m.ranks[i:i+1], groupKey{id: r.ID})
			}
		}
	}
	return named.groups
}

func groupByNumber(members []*member) []*rankGroup {
	var numbered []*rankGroup
	var unnumbered []*memberRank
	for _, m := range members {
		for i, r := range m.ranks {
			switch {
			case r.Size == 0 || r.ID != "":
			case r.Number >= 0:
				numbered = append(numbered, &rankGroup{ranks: m.ranks[i : i+1 : i+1]})
			default:
				unnumbered = append(unnumbered, r)
			}
		}
	}
	sortByKey(numbered, (*rankGroup).firstLine)
	numbered = combine(numbered, func(r *memberRank) (groupKey, bool) {
		return groupKey{input: r.member.input, host: r.member.Host, offset: r.Number - r.Device}, true
	})
	numbered = combine(numbered, func(r *memberRank) (groupKey, bool) {
		local := !slices.ContainsFunc(r.Connections, func(c summary.Connection) bool { return c.Route.Transport == parse.NET })
		return groupKey{input: r.member.input, host: r.member.Host}, local
	})
	numbered = combine(numbered, func(r *memberRank) (groupKey, bool) { return groupKey{input: r.member.input}, true })
	anywhere := func(*memberRank) (groupKey, bool) { return groupKey{}, true }
	return append(combine(numbered, anywhere), groupUnnumbered(unnumbered)...)
}

// firstLine orders groups by their input, and within it by where they start.
func (g *rankGroup) firstLine() int64 {
	const lineBits = 40
	return int64(g.ranks[0].member.input)<<lineBits + int64(g.ranks[0].FirstLine)
}

// combine merges the groups of equal key and size. One that is whole or has no key stays as it is.
func combine(groups []*rankGroup, keyOf func(*memberRank) (groupKey, bool)) []*rankGroup {
	c := newCombiner()
	for _, group := range groups {
		if !group.whole() {
			if key, ok := keyOf(group.ranks[0]); ok {
				c.add(group.ranks, key)
				continue
			}
		}
		c.groups = append(c.groups, group)
	}
	return c.groups
}

// combiner gathers ranks into groups. Under one key, the nth to claim a rank number joins the nth group.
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

func (c *combiner) add(ranks []*memberRank, key groupKey) {
	if key.size = ranks[0].Size; len(ranks) == int(key.size) {
		c.groups = append(c.groups, &rankGroup{slices.Clone(ranks)})
		return
	}
	if c.last == nil || key != c.lastKey {
		if c.last, c.lastKey = c.pools[key], key; c.last == nil {
			c.last = &groupPool{}
			c.pools[key] = c.last
		}
	}
	pool, nth := c.last, int32(0)
	for _, r := range ranks {
		nth = max(nth, *pool.claimsOf(r.Number))
	}
	for _, r := range ranks {
		*pool.claimsOf(r.Number) = nth + 1
	}
	if int(nth) == len(pool.groups) {
		group := &rankGroup{}
		pool.groups, c.groups = append(pool.groups, group), append(c.groups, group)
	}
	group := pool.groups[nth]
	if len(group.ranks) == cap(group.ranks) {
		group.ranks = slices.Grow(group.ranks, len(group.ranks))
	}
	group.ranks = append(group.ranks, ranks...)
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
	orphans := map[groupKey][]*memberRank{}
	for _, group := range numbered {
		if key := keyInInput(group); len(lacking[key]) == 1 && !group.whole() {
			orphans[key] = append(orphans[key], group.ranks...)
		}
	}
	for key, ranks := range orphans {
		if !lacking[key][0].take(ranks) {
			delete(orphans, key)
		}
	}
	rest = slices.DeleteFunc(numbered, func(group *rankGroup) bool { return !group.whole() && orphans[keyInInput(group)] != nil })
	return identified, rest
}

func keyInInput(g *rankGroup) groupKey {
	return groupKey{size: g.ranks[0].Size, input: g.ranks[0].member.input}
}

// take adds the ranks if all their numbers are free, and reports whether they were.
func (g *rankGroup) take(ranks []*memberRank) bool {
	taken := make(map[int]bool, len(g.ranks))
	for _, r := range slices.Concat(g.ranks, ranks) {
		if size := int(g.ranks[0].Size); taken[r.Number] && r.Number >= 0 || r.Number >= size || len(g.ranks)+len(ranks) > size {
			return false
		}
		taken[r.Number] = true
	}
	g.ranks = append(g.ranks, ranks...)
	return true
}

// groupUnnumbered groups the ranks that only COLL lines show, where no more have a size than one
// communicator holds: in all the inputs, or else among the processes that started side by side.
func groupUnnumbered(ranks []*memberRank) []*rankGroup {
	var groups []*rankGroup
	for _, scope := range []func(*memberRank) *member{
		func(*memberRank) *member { return nil },
		func(r *memberRank) *member { return r.member.root() },
	} {
		candidates := groupAlike(ranks, scope)
		ranks = nil
		for _, group := range candidates {
			if len(group.ranks) <= int(group.ranks[0].Size) {
				groups = append(groups, group)
			} else {
				ranks = append(ranks, group.ranks...)
			}
		}
	}
	for _, r := range ranks {
		groups = append(groups, &rankGroup{ranks: []*memberRank{r}})
	}
	return groups
}

// groupAlike puts each GPU's nth communicator of a size with the nth of the other GPUs in its scope.
func groupAlike(ranks []*memberRank, scope func(*memberRank) *member) []*rankGroup {
	type key struct {
		member *member
		size   int32
		index  int
	}
	used, alike := map[key]int{}, map[key]*rankGroup{}
	var groups []*rankGroup
	for _, r := range ranks {
		gpu := key{r.member, r.Size, r.Device}
		nth := key{scope(r), r.Size, used[gpu]}
		if used[gpu]++; alike[nth] == nil {
			alike[nth] = &rankGroup{}
			groups = append(groups, alike[nth])
		}
		alike[nth].ranks = append(alike[nth].ranks, r)
	}
	return groups
}

// addLaunches makes the launches and their processes.
func (j *Job) addLaunches(launches [][]*member) {
	j.Launches = parallel.Map(launches, func(members []*member) *Launch {
		launch, all := &Launch{Processes: make([]*Process, len(members))}, make([]Process, len(members))
		parallel.Each(len(members), func(i int) {
			m := members[i]
			all[i] = Process{Launch: launch, PID: m.PID, Messages: m.Messages, First: m.First, Last: m.Last}
			m.model, launch.Processes[i] = &all[i], &all[i]
		})
		return launch
	})
}

// addCommunicators makes the communicators and their ranks. It lets go of each summary's
// process and rank as it is done with them, so that a large job is not held twice.
func (j *Job) addCommunicators(launches [][]*member, groups []*rankGroup) {
	groupsOf := map[*Launch][]*rankGroup{}
	for _, group := range groups {
		launch := group.ranks[0].member.model.Launch
		groupsOf[launch] = append(groupsOf[launch], group)
	}
	parallel.Tasks(len(launches), func(i int) {
		launch := j.Launches[i]
		own := groupsOf[launch]
		if strays := placeStrays(launches[i], own); len(strays) > 0 {
			own = append(own, &rankGroup{strays})
		}
		for _, m := range launches[i] {
			m.Process = nil
		}
		launch.Communicators = parallel.Map(own, func(group *rankGroup) *Communicator { return newCommunicator(group.ranks, launch) })
		listRanks(launches[i])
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

// listRanks gives each member's process its ranks.
func listRanks(members []*member) {
	count := 0
	for _, m := range members {
		count += len(m.ranks)
	}
	all := make([]*Rank, 0, count)
	for _, m := range members {
		first := len(all)
		for _, r := range m.ranks {
			all = append(all, r.model)
		}
		m.model.Ranks = slices.Clip(all[first:])
	}
}

// placeStrays returns the ranks of a launch that never named their communicator. If only one
// communicator lacks ranks and it lacks just such numbers, they are its own and it takes them.
func placeStrays(members []*member, groups []*rankGroup) []*memberRank {
	var numbered, unnumbered []*memberRank
	for _, m := range members {
		for _, r := range m.ranks {
			if r.Size == 0 && r.Number >= 0 {
				numbered = append(numbered, r)
			} else if r.Size == 0 {
				unnumbered = append(unnumbered, r)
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

func newCommunicator(ranks []*memberRank, launch *Launch) *Communicator {
	comm := &Communicator{Launch: launch, ID: ranks[0].ID}
	size := int(ranks[0].Size)
	sortByKey(ranks, func(r *memberRank) int64 { return int64(r.Number) })
	comm.readRanks(ranks, size)
	if size == 0 {
		if size = listedSize(ranks, comm.ringListings); size > 0 {
			comm.Size = facts.Derive(size)
		}
	}
	if !comm.Nodes.Known() && len(ranks) == size && (size == 1 || ranks[0].member.model.Host.Name != "") {
		hosts := map[*Host]bool{}
		for _, r := range ranks {
			hosts[r.member.model.Host] = true
		}
		comm.Nodes = facts.Derive(len(hosts))
	}
	all := make([]Rank, len(ranks))
	comm.Ranks = make([]*Rank, len(ranks))
	for i, r := range ranks {
		all[i] = Rank{r.Activity, r.member.model, comm}
		comm.Ranks[i], r.model, r.Rank = &all[i], &all[i], nil
	}
	return comm
}

// readRanks takes what the ranks say of their communicator as a whole, each thing from the first that says it.
func (c *Communicator) readRanks(ranks []*memberRank, size int) {
	var sizeLine, nodesLine parse.Line
	var root *summary.RootLines
	nodes := int32(0)
	for _, r := range ranks {
		if c.ID == "" && r.Size > 0 {
			c.ID = fmt.Sprintf("%#x", r.Address)
		}
		if !sizeLine.Seen() {
			sizeLine = r.Line(r.SizeLine)
		}
		if !nodesLine.Seen() {
			nodesLine = r.Line(r.NodesLine)
		}
		if !c.Counts.Known() && r.HasCounts() {
			c.Counts = facts.FromLog(r.Counts(), r.Counts().Line)
		}
		if len(c.Workload) == 0 {
			c.Workload = r.Workload
		}
		root, nodes = root.Merged(r.Root), max(nodes, r.Nodes)
	}
	if root != nil {
		c.Table, c.Choices, c.ringListings = root.Table, root.Choices, root.Rings
	}
	if size > 0 {
		c.Size = facts.FromLog(size, sizeLine)
	}
	if nodes > 0 {
		c.Nodes = facts.FromLog(int(nodes), nodesLine)
	}
}

// sortByKey is a stable sort that does not visit the items as it sorts.
func sortByKey[T any](items []*T, keyOf func(*T) int64) {
	type keyed struct {
		key   int64
		place int
		item  *T
	}
	if slices.IsSortedFunc(items, func(a, b *T) int { return cmp.Compare(keyOf(a), keyOf(b)) }) {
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
func listedSize(ranks []*memberRank, rings []summary.RingListing) int {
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
	for i, r := range ranks {
		if r.Number >= size || i > 0 && r.Number >= 0 && r.Number == ranks[i-1].Number ||
			slices.ContainsFunc(r.Connections, func(c summary.Connection) bool { return int(max(c.From, c.To)) >= size }) {
			return 0
		}
	}
	return size
}
