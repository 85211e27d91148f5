package training

import (
	"math"
	"slices"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// fewestToCompare is the number of operations from which their ends show whether they were matched rightly.
const fewestToCompare = 3

// match finds each of the group's operations on its ranks. A kernel that is found on no other rank stands alone.
func (g *Group) match(r *Recording) {
	var operations []*Operation
	collectives := make([][]*kernel, len(g.kernels))
	for i, kernels := range g.kernels {
		for _, k := range kernels {
			// No trace says who the peer of a batch of sends and receives is.
			if k.Collective == parse.SendRecv {
				operations = append(operations, &Operation{kernels: []*kernel{k}})
			} else {
				collectives[i] = append(collectives[i], k)
			}
		}
	}
	matched := matchCollectives(collectives)
	if r.Timeline {
		matched = keepSimultaneous(matched)
	}
	operations = append(operations, matched...)
	g.settleUnnamed(r, operations)
	for _, operation := range operations {
		operation.transfer = operation.last().Micros
		operation.whole = len(operation.kernels) == g.Size
		operation.exposed = math.Inf(1)
		for _, k := range operation.kernels {
			k.operation = operation
			operation.exposed = min(operation.exposed, k.exposed(k.waited(), k.Micros))
		}
	}
	g.sortIntoKinds(operations)
}

// batchID names some kernels that every rank of a group runs in the same order: one operation, if
// the trace numbers them, else one step, else the whole trace.
type batchID struct {
	sequence   int64
	collective parse.Collective // the Inspector counts each by itself
	step       int
}

func matchCollectives(byRank [][]*kernel) []*Operation {
	all := slices.Concat(byRank...)
	numbered := !slices.ContainsFunc(all, func(k *kernel) bool { return k.Sequence < 0 })
	stepped := !slices.ContainsFunc(all, func(k *kernel) bool { return k.Step < 0 })
	var operations []*Operation
	for _, batch := range groupBy(all, func(k *kernel) batchID {
		switch {
		case numbered:
			return batchID{sequence: k.Sequence, collective: k.Collective}
		case stepped:
			return batchID{step: k.Step}
		}
		return batchID{}
	}) {
		operations = append(operations, matchBatch(groupBy(batch, func(k *kernel) *Rank { return k.rank }))...)
	}
	return operations
}

// matchBatch lays each rank's kernels beside those of the rank that has the most.
func matchBatch(byRank [][]*kernel) []*Operation {
	fullest := slices.MaxFunc(byRank, func(a, b []*kernel) int { return len(a) - len(b) })
	operations := make([]*Operation, len(fullest))
	for i := range operations {
		operations[i] = &Operation{kernels: make([]*kernel, 0, len(byRank))}
	}
	for _, kernels := range byRank {
		shift, fits := alignment(kernels, fullest)
		for i, k := range kernels {
			if at := i + shift; fits && 0 <= at && at < len(fullest) {
				operations[at].kernels = append(operations[at].kernels, k)
			} else {
				operations = append(operations, &Operation{kernels: []*kernel{k}})
			}
		}
	}
	return operations
}

// farthestShift is how many operations sooner or later than another's a rank's recording may have begun.
const farthestShift = 256

// alignment returns the shift that lays each kernel beside its like in the reference.
// Training repeats itself, so several may. The right one is that at which the kernels end in the same rhythm, whatever
// the offset between the clocks.
func alignment(kernels, reference []*kernel) (best int, found bool) {
	if kernels[0] == reference[0] || kernels[0].Step >= 0 && len(kernels) == len(reference) {
		return 0, slices.EqualFunc(kernels, reference, alike)
	}
	least := math.Inf(1)
	for distance := 0; distance <= min(farthestShift, len(reference)); distance++ {
		for _, shift := range slices.Compact([]int{distance, -distance}) {
			own := kernels[min(len(kernels), max(0, -shift)):]
			theirs := reference[max(0, shift):]
			length := min(len(own), len(theirs))
			tooFew := length < fewestToCompare && (shift != 0 || len(kernels) != len(reference))
			if tooFew || 2*length < len(kernels) || !slices.EqualFunc(own[:length], theirs[:length], alike) {
				continue
			}
			if unrest := unrestOfEnds(own[:length], theirs[:length]); unrest < least {
				best, found, least = shift, true, unrest
			}
		}
	}
	return best, found
}

// alike reports whether two ranks' kernels may be of one operation.
func alike(a, b *kernel) bool {
	return a.Collective == b.Collective &&
		(a.Bytes == b.Bytes || a.Bytes == 0 || b.Bytes == 0 || a.Collective == parse.AllToAll)
}

// unrestOfEnds is how much the times between the ends of two lists of kernels differ, on average.
func unrestOfEnds(a, b []*kernel) float64 {
	const enough = 256
	total, length := 0.0, min(len(a), enough)
	for i := 1; i < length; i++ {
		total += math.Abs(a[i].end() - a[i-1].end() - (b[i].end() - b[i-1].end()))
	}
	return total / float64(length)
}

// keepSimultaneous takes apart the operations whose kernels cannot have run at the same time, as in traces
// of two runs or two groups. A rank's clock is set by the ends of the operations nearby, so it may drift.
func keepSimultaneous(operations []*Operation) []*Operation {
	type pair struct{ trace, reference *parsed.Trace }
	type offset struct {
		operation *Operation
		micros    float64
	}
	offsets := map[pair][]offset{}
	for _, o := range operations {
		// The root of a broadcast or a reduce may be done before the others arrive.
		if first := o.kernels[0]; !rooted(first.Collective) {
			for _, k := range o.kernels[1:] {
				key := pair{k.trace, first.trace}
				offsets[key] = append(offsets[key], offset{o, k.end() - first.end()})
			}
		}
	}
	const nearby, slackMicros = 4, 100
	apart, shortest := map[*Operation]bool{}, map[*Operation]float64{}
	for _, o := range operations {
		shortest[o] = o.last().Micros
	}
	for _, series := range offsets {
		misses := 0
		for i, o := range series {
			usual := median(series[max(0, i-nearby):min(len(series), i+nearby+1)], func(o offset) float64 {
				return o.micros
			})
			if math.Abs(o.micros-usual) > shortest[o.operation]+slackMicros {
				apart[o.operation] = true
				misses++
			}
		}
		// Where a third miss, the others fit by chance.
		for i := 0; i < len(series) && len(series) >= fewestToCompare && 3*misses > len(series); i++ {
			apart[series[i].operation] = true
		}
	}
	var kept []*Operation
	for _, o := range operations {
		if !apart[o] {
			kept = append(kept, o)
			continue
		}
		for _, k := range o.kernels {
			kept = append(kept, &Operation{kernels: []*kernel{k}})
		}
	}
	return kept
}

func rooted(c parse.Collective) bool {
	return c == parse.Broadcast || c == parse.Reduce || c == parse.Gather || c == parse.Scatter
}
