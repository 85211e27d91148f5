package diff

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/words"
)

// hostSet is the tables of one kind that ran on the same hosts. Only they are repeats of each other.
type hostSet struct {
	hosts   []string
	samples samples
}

func (s hostSet) key() string { return strings.Join(s.hosts, " ") }

func hostSetsOf(tables []ncclscope.Benchmark) []hostSet {
	var sets []hostSet
	byKey := map[string][]ncclscope.Benchmark{}
	for _, table := range tables {
		set := hostSet{hosts: slices.Sorted(slices.Values(table.Hosts))}
		if byKey[set.key()] == nil {
			sets = append(sets, set)
		}
		byKey[set.key()] = append(byKey[set.key()], table)
	}
	for i, set := range sets {
		sets[i].samples = samplesOf(byKey[set.key()])
	}
	return sets
}

// counterparts returns, for each of B's sets, the one of A's that it is held against: the same hosts where A has them.
// The others are matched by their place in order of speed, so that a fleet under other names equals itself.
func counterparts(a, b []hostSet) []hostSet {
	inA := make(map[string]hostSet, len(a))
	for _, set := range a {
		inA[set.key()] = set
	}
	partners := make([]hostSet, len(b))
	var strangers []int
	for i, set := range b {
		var found bool
		if partners[i], found = inA[set.key()]; !found {
			strangers = append(strangers, i)
		}
		delete(inA, set.key())
	}
	left := slices.DeleteFunc(slices.Clone(a), func(set hostSet) bool { return inA[set.key()].samples == nil })
	if len(left) == 0 {
		left = slices.Clone(a)
	}
	bySpeed := func(x, y hostSet) int { return cmp.Compare(x.samples.plateau(), y.samples.plateau()) }
	slices.SortStableFunc(left, bySpeed)
	slices.SortStableFunc(strangers, func(i, j int) int { return bySpeed(b[i], b[j]) })
	for place, i := range strangers {
		partners[i] = left[(2*place+1)*len(left)/(2*len(strangers))]
	}
	return partners
}

// compareHostSets compares like with like, and keeps the figures of the set that moved most. A loss on any set
// comes before a gain on another.
func (b *Benchmark) compareHostSets(inA, inB []hostSet) {
	each := make([]Benchmark, len(inB))
	for i, partner := range counterparts(inA, inB) {
		each[i].Sizes = sizesOf(partner.samples, inB[i].samples)
		each[i].Shifts = markShifts(each[i].Sizes)
		b.StopsShort = b.StopsShort ||
			2*inB[i].samples.largest() <= partner.samples.largest() && partner.key() == inB[i].key()
	}
	b.HostSets, b.Changed, b.Shifts, b.Sizes = len(inB), [][]string{}, each[0].Shifts, each[0].Sizes
	for _, counts := range []func(Shift) bool{Shift.IsLoss, anyShift} {
		most := 0.0
		for i, own := range each {
			_, weight := own.MainShift(counts)
			if weight > 0 && len(inB) > 1 {
				b.Changed = append(b.Changed, inB[i].hosts)
			}
			if weight > most {
				most, b.Shifts, b.Sizes = weight, own.Shifts, own.Sizes
			}
		}
		if most > 0 {
			return
		}
	}
}

// Culprits returns the hosts that all the changed sets have in common or, if they have none, all their hosts.
func (b Benchmark) Culprits() []string {
	if common := b.commonHosts(); len(common) > 0 {
		return common
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(b.Changed...))))
}

func (b Benchmark) commonHosts() []string {
	if len(b.Changed) == 0 {
		return nil
	}
	common := slices.Clone(b.Changed[0])
	for _, hosts := range b.Changed[1:] {
		common = slices.DeleteFunc(common, func(host string) bool { return !slices.Contains(hosts, host) })
	}
	return common
}

// where ends a sentence on a shift with the hosts that changed, where it ran on several sets.
func (b Benchmark) where() string {
	switch changed, hosts := len(b.Changed), b.Culprits(); {
	case len(hosts) == 0:
		return ""
	case changed == b.HostSets:
		return fmt.Sprintf(" at most, on all %d sets of hosts", changed)
	case changed == 1:
		return fmt.Sprintf(" on %s, of %d sets of hosts", words.Hosts(hosts), b.HostSets)
	case len(b.commonHosts()) > 0:
		return fmt.Sprintf(" at most, on %d of %d sets of hosts, each with %s", changed, b.HostSets, words.Hosts(hosts))
	default:
		return fmt.Sprintf(" at most, on %d of %d sets of hosts: %s", changed, b.HostSets, words.Hosts(hosts))
	}
}
