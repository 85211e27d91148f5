package model

import (
	"slices"
	"sync"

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
		local := !slices.ContainsFunc(r.Connections, func(c summary.Connection) bool {
			return c.Route.Transport == parse.NET
		})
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
	rest = slices.DeleteFunc(numbered, func(group *rankGroup) bool {
		return !group.whole() && orphans[keyInInput(group)] != nil
	})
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
