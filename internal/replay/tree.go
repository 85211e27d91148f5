package replay

import (
	"maps"
	"slices"
)

// treeMember is one rank's place in a reduction tree. Its threads split into a
// half that reduces upwards and a half that passes the result down, but at the root.
type treeMember struct{ up, down int }

// addTreeMember adds a rank's tasks for the blocks that it carries. Own marks a rank
// that adds its own input and keeps the result, rather than serving a switch.
func (l *layout) addTreeMember(t task, root, leaf, own bool, carries load, up, down phase) treeMember {
	input, output := when(!leaf, receives)|when(own, loads), when(!leaf, sends)|when(own, stores)
	if root {
		t.name = "root"
		both := l.addPlainTask(t, input|output, up, carries, 1)
		return treeMember{both, both}
	}
	threads := 1.0
	if own {
		threads = l.engine.constant("copy.tree")
	}
	t.name = "up"
	rising := l.addPlainTask(t, input|sends, up, carries, threads)
	t.name = "down"
	return treeMember{rising, l.addPlainTask(t, receives|output, down, carries, threads)}
}

func (l *layout) linkToParent(parent, child treeMember, lane int, carries load) {
	l.connect(child.up, parent.up, lane, carries)
	l.connect(parent.down, child.down, lane, carries)
}

// layTree lays out all_reduce as a reduction up each channel's tree and a broadcast down it.
func (l *layout) layTree() {
	l.blocks = 1
	for channel := range l.eachChannel {
		parents := l.engine.treeOf(channel)
		ranks := slices.Sorted(maps.Keys(parents))
		inner := map[int]bool{}
		for _, parent := range parents {
			inner[parent] = true
		}
		members := make(map[int]treeMember, len(ranks))
		for _, rank := range ranks {
			members[rank] = l.addTreeMember(task{rank: rank, channel: channel}, parents[rank] < 0, !inner[rank], true,
				l.everything(), phaseReduce, phaseBroadcast)
		}
		for _, rank := range ranks {
			if parent := parents[rank]; parent >= 0 {
				l.linkToParent(members[parent], members[rank], channel, l.everything())
			}
		}
	}
}

// treeOf returns the parent of each rank that is replayed in a channel's tree.
func (e *Engine) treeOf(channel int) map[int]int {
	which, parents := 1, map[int]int{}
	if e.parentOf(channel, 0) < 0 {
		which = 0
	}
	for waiting := e.treeSlots(which); len(waiting) > 0; waiting = waiting[1:] {
		s := waiting[0]
		first, end := e.ranksOf(s.island)
		if _, done := parents[first]; done {
			continue
		}
		for rank := first; rank < end; rank++ {
			parent, _ := e.plan.Tree(channel, rank)
			if outside := parent < first || parent >= end; outside && s.place != s.island {
				parent = e.parentOf(channel, s.place)
			}
			// A logged tree need not be the one that the slots were chosen for.
			if parents[rank] = parent; parent >= end || parent >= 0 && parent < first {
				waiting = append(waiting, treeSlot{e.islandOf(parent), e.islandOf(parent)})
			}
		}
	}
	return parents
}

// parentOf returns the rank on which an island hangs in a channel's tree, or -1 if it holds the root.
func (e *Engine) parentOf(channel, island int) int {
	first, end := e.ranksOf(island)
	rank := first
	for first <= rank && rank < end {
		rank, _ = e.plan.Tree(channel, rank)
	}
	return rank
}
