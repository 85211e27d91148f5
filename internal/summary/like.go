package summary

import (
	"slices"
	"sync"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// likeRanks remembers what recent ranks had, so that the next ones can share it. It passes from one input to the next.
type likeRanks struct {
	histories histories
	workloads recentLists[Workload]
	workload  []Workload // room to count in
	orders    recentLists[parse.ChannelOrder]
	listings  recentLists[parsed.SystemNode]
}

var likeRanksPool = sync.Pool{New: func() any { return new(likeRanks) }}

// share replaces the lists of a finished process by equal ones that others have.
func (l *likeRanks) share(p *Process) {
	if p.Listing != nil {
		p.Listing.Nodes = l.listings.share(p.Listing.Nodes, equal)
	}
	for _, rank := range p.Ranks {
		rank.Workload = l.workloads.share(rank.Workload, equal)
		for i := range rank.Searches {
			rank.Searches[i].Orders = l.orders.share(rank.Searches[i].Orders, sameOrder)
		}
	}
}

func equal[T comparable](a, b T) bool { return a == b }

func sameOrder(a, b parse.ChannelOrder) bool {
	return a.NICIn == b.NICIn && a.NICOut == b.NICOut && slices.Equal(a.GPUs, b.GPUs)
}

// recentLists holds the last few distinct lists.
type recentLists[T any] struct {
	lists [16][]T
	next  int
}

// share returns an equal list, which is never the one that it is given.
func (r *recentLists[T]) share(list []T, same func(a, b T) bool) []T {
	if len(list) == 0 {
		return nil
	}
	for _, earlier := range r.lists {
		if slices.EqualFunc(earlier, list, same) {
			return earlier
		}
	}
	list = slices.Clone(list)
	r.lists[r.next], r.next = list, (r.next+1)%len(r.lists)
	return list
}

// usualLength is how long one kind of list has grown in the processes of an input.
// Theirs are alike, so each is given that much room at once.
// Doubling would leave a quarter of a large job's memory unused, and as much again as garbage.
type usualLength int

type usualLengths struct{ setup, messages, connections, calls usualLength }

func appendTo[T any](list []T, item T, usual *usualLength) []T {
	const step, short = 2, 16
	if n := len(list); n < short {
		if *usual = max(*usual, usualLength(n+1)); n == cap(list) {
			list = append(make([]T, 0, max(int(*usual), n+step)), list...)
		}
	}
	return append(list, item)
}

// trimmed gives up the room that a list was given in vain, where that is much.
func trimmed[T any](list []T) []T {
	if 4*len(list) >= 3*cap(list) {
		return list
	}
	return slices.Clone(list)
}
