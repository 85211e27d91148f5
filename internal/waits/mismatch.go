package waits

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// Mismatch is the first place in a group's sequence at which its members made different calls.
type Mismatch struct {
	Group *model.Group
	// Number is 0 where the calls that differ are no longer kept, and only their checksums show it.
	Number int64
	// Sides holds the members by the call that they made, those that are in the right first.
	Sides [][]model.Progress
	// Decided is false where nothing tells which side is in the right.
	Decided bool
	// BySiblings is true where the sides are equal, and the like groups of other ranks decide.
	BySiblings bool
}

// callParameters is what the members of a group must agree on in a collective.
type callParameters struct {
	operation parse.Collective
	elements  int64
	datatype  string
	root      int
}

func agreedOf(call *parsed.Call, source model.Source) callParameters {
	a := callParameters{call.Operation, call.Elements, call.Datatype, call.Root}
	switch call.Operation {
	case parse.AllReduce, parse.AllGather, parse.ReduceScatter, parse.Broadcast, parse.Reduce:
	case parse.AllToAll:
		if source != model.FromCollLines {
			a.elements = 0
		}
	default:
		// The root of a gather or scatter passes other tensors than the rest.
		if source != model.FromCollLines {
			a.elements, a.datatype = 0, ""
		}
	}
	return a
}

func (a callParameters) isSized() bool { return a.elements != 0 || a.datatype != "" }

// canCompare reports whether a member's calls can be set beside the others'.
// The watchdog words a call otherwise than a dump.
func canCompare(group *model.Group, member model.Progress) bool {
	return member.Source == group.Source && len(member.Calls) > 0 && !group.Unnumbered
}

func firstMismatch(group *model.Group) *Mismatch {
	if m := checksumMismatch(group); m != nil {
		return m
	}
	usual, suspects, seen := map[int64]callParameters{}, map[int64]bool{}, map[*model.Position]bool{}
	for _, member := range group.Members {
		if !canCompare(group, member) || seen[member.Position] {
			continue
		}
		seen[member.Position] = true
		for i := range member.Calls {
			if call := &member.Calls[i]; !call.IsPointToPoint() && call.Operation != "" {
				own := agreedOf(call, group.Source)
				if other, known := usual[call.Number]; !known {
					usual[call.Number] = own
				} else if other != own {
					suspects[call.Number] = true
				}
			}
		}
	}
	const mostTried = 64
	numbers := slices.Sorted(maps.Keys(suspects))
	for _, number := range numbers[:min(len(numbers), mostTried)] {
		if sides := sidesAt(group, number); len(sides) > 1 && matters(group, sides, number, suspects) {
			return &Mismatch{Group: group, Number: number, Sides: sides, Decided: len(sides[0]) > len(sides[1])}
		}
	}
	return nil
}

// matters reports whether a difference did harm. One that all ranks got past, and after which they are in step,
// did not.
func matters(group *model.Group, sides [][]model.Progress, number int64, suspects map[int64]bool) bool {
	right, odd := sides[0][0], sides[1][0]
	if slices.ContainsFunc(slices.Concat(sides...),
		func(member model.Progress) bool { return member.Finished < number }) {
		return true
	}
	waiting := slices.ContainsFunc(group.Members, func(member model.Progress) bool {
		return member.Finished < member.Enqueued
	})
	return waiting && (suspects[number+1] || suspects[min(right.Finished, odd.Finished)+1])
}

// sidesAt parts the members by their call of one number, the largest side first.
func sidesAt(group *model.Group, number int64) [][]model.Progress {
	var sides [][]model.Progress
	var calls []callParameters
	places := map[callParameters]int{}
	for _, member := range group.Members {
		call := member.Collective(number)
		if call == nil || call.Operation == "" || !canCompare(group, member) {
			continue
		}
		own := agreedOf(call, group.Source)
		if _, known := places[own]; !known {
			places[own], sides, calls = len(sides), append(sides, nil), append(calls, own)
		}
		sides[places[own]] = append(sides[places[own]], member)
	}
	// A size that is not known differs from none.
	for i, call := range calls {
		hasItsSize := func(other callParameters) bool { return other.isSized() && other.operation == call.operation }
		if !call.isSized() && slices.ContainsFunc(calls, hasItsSize) {
			sides[i] = nil
		}
	}
	return largestFirst(slices.DeleteFunc(sides, func(side []model.Progress) bool { return side == nil }))
}

func largestFirst[T any](sides [][]T) [][]T {
	slices.SortStableFunc(sides, func(a, b []T) int { return cmp.Compare(len(b), len(a)) })
	return sides
}

func checksumMismatch(group *model.Group) *Mismatch {
	first := group.Members[0].Checksum
	if !slices.ContainsFunc(group.Members, func(member model.Progress) bool { return member.Checksum != first }) {
		return nil
	}
	var sides [][]model.Progress
	places := map[uint64]int{}
	for _, member := range group.Members {
		if member.Checksum == 0 {
			continue
		}
		if _, known := places[member.Checksum]; !known {
			places[member.Checksum], sides = len(sides), append(sides, nil)
		}
		sides[places[member.Checksum]] = append(sides[places[member.Checksum]], member)
	}
	if sides = largestFirst(sides); len(sides) < 2 {
		return nil
	}
	return &Mismatch{Group: group, Sides: sides, Decided: len(sides[0]) > len(sides[1])}
}

// areSiblings reports whether two groups play one part for different ranks, as the tensor-parallel groups of a job do.
func areSiblings(a, b *model.Group) bool {
	return a.Source == b.Source && a.Description == b.Description && a.Only == b.Only &&
		len(a.Members) == len(b.Members)
}

// askSiblings breaks a tie, as in a group of two, by the call that like groups made at the same number.
func (m *Mismatch) askSiblings(groups []*model.Group) {
	if m.Decided || m.Number == 0 || len(m.Sides) != 2 || m.Group.Description == "" {
		return
	}
	var votes [2]int
	for _, group := range groups {
		if group == m.Group || !areSiblings(group, m.Group) {
			continue
		}
		for _, sibling := range sidesAt(group, m.Number) {
			for i, side := range m.Sides {
				if agreedOf(sibling[0].Collective(m.Number), group.Source) == agreedOf(side[0].Collective(m.Number),
					group.Source) {
					votes[i] += len(sibling)
				}
			}
		}
	}
	if votes[1] > votes[0] {
		m.Sides[0], m.Sides[1] = m.Sides[1], m.Sides[0]
	}
	m.Decided, m.BySiblings = votes[0] != votes[1], votes[0] != votes[1]
}

// Odd returns the members that are not on the first side.
func (m *Mismatch) Odd() []model.Progress { return slices.Concat(m.Sides[1:]...) }

// CallsAfter returns the fewest calls that any of the members made after it.
func (m *Mismatch) CallsAfter() int64 {
	fewest := slices.MinFunc(slices.Concat(m.Sides...), func(a, b model.Progress) int {
		return cmp.Compare(a.Enqueued, b.Enqueued)
	})
	return fewest.Enqueued - m.Number
}

// Skipped reports whether the odd call is the one that comes next: the others have enqueued it already, or it followed
// the right one when the rank last made that.
func (m *Mismatch) Skipped() bool {
	right, odd := m.Sides[0][0], m.Sides[1][0]
	if next := right.Collective(m.Number + 1); next != nil {
		return m.alike(next, odd.Collective(m.Number)) && !m.Extra()
	}
	for number := m.Number - 2; odd.Collective(number) != nil; number-- {
		if m.alike(odd.Collective(number), right.Collective(m.Number)) {
			return m.alike(odd.Collective(number+1), odd.Collective(m.Number))
		}
	}
	return false
}

// Extra reports whether the odd rank made the right call just afterwards.
func (m *Mismatch) Extra() bool {
	right, odd := m.Sides[0][0], m.Sides[1][0]
	return m.alike(odd.Collective(m.Number+1), right.Collective(m.Number)) &&
		!m.alike(right.Collective(m.Number+1), odd.Collective(m.Number)) &&
		!m.alike(right.Collective(m.Number+1), odd.Collective(m.Number+1))
}

func (m *Mismatch) alike(a, b *parsed.Call) bool {
	return a != nil && b != nil && a.Site == b.Site && agreedOf(a, m.Group.Source) == agreedOf(b, m.Group.Source)
}
