package model

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/parallel"
	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/parse"
)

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
		launch.Communicators = parallel.Map(own, func(group *rankGroup) *Communicator {
			return newCommunicator(group.ranks, launch)
		})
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

// listedSize returns the length of a ring listing that is too short to have been cut, if every rank seen is on it.
// Else it returns 0.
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
			slices.ContainsFunc(r.Connections,
				func(c summary.Connection) bool { return int(max(c.From, c.To)) >= size }) {
			return 0
		}
	}
	return size
}
