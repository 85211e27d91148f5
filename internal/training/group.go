package training

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// Group is a process group, with the operations that its traced ranks show.
type Group struct {
	Name, Description string
	Size, Nodes       int // 0 if unknown
	// Members lists its ranks in the whole job, or is nil if they are unknown.
	Members []int
	// Guessed is true where the traces name no group, and nothing confirms that these operations are of all ranks.
	Guessed bool
	Traced  []*Rank
	Kinds   []*Kind // the costliest first

	kernels [][]*kernel // of each of Traced, in order
}

// String names the group for a reader: "the mesh_dp group of ranks 0,8,16".
func (g *Group) String() string {
	const listedRanks = 8
	name := "a group"
	if g.Description != "" {
		name = "the " + g.Description + " group"
	}
	switch {
	case g.Members != nil && len(g.Members) <= listedRanks:
		return name + " of ranks " + words.Ranks(g.Members)
	case g.Members != nil:
		return fmt.Sprintf("%s of %d ranks from %d to %d", name, len(g.Members), slices.Min(g.Members),
			slices.Max(g.Members))
	case g.Size > 0:
		return name + " of " + words.Count(g.Size, "rank")
	}
	return name + " of unknown size"
}

// Kind is a group's operations of one collective, size and type.
type Kind struct {
	Group      *Group
	Collective parse.Collective
	Bytes      int64 // 0 if unknown
	Datatype   string
	// Varying is true where the operations differ in size, or between ranks. Bytes is then a little above the largest.
	Varying    bool
	Operations []*Operation
	// Expected is the replay as the job was configured. It is nil until Expect, and where too little is known.
	Expected *Expectation
}

// Operation is one collective on all the ranks whose traces show it.
type Operation struct {
	kernels []*kernel
	kind    *Kind
	// transfer is its shortest kernel. Unless whole, a rank that we do not see may have come later,
	// and it is an upper bound.
	transfer float64
	whole    bool
	// exposed is the part of the transfer that computation hides on no rank. A rank that has
	// run out of work while another still computes is waiting for that one, and not for the network.
	exposed float64
}

// groupID is equal on all ranks of a group. Groups that were split from one parent may share their name.
type groupID struct {
	name        string
	size, first int
	// ordinal tells apart a trace's unnamed groups, in the order of their first use.
	ordinal int
}

func (r *Recording) findGroups() {
	groups := map[groupID]*Group{}
	for _, rank := range r.Ranks {
		for _, t := range rank.Traces {
			own := make([]*Group, len(t.Groups))
			unnamed := 0
			for i, traced := range t.Groups {
				id := groupID{name: traced.Name, size: traced.Size}
				if len(traced.Members) > 0 {
					id.first = traced.Members[0].First
				}
				if traced.Name == "" {
					id.ordinal, unnamed = unnamed, unnamed+1
				}
				if groups[id] == nil {
					groups[id] = newGroup(traced)
					r.Groups = append(r.Groups, groups[id])
				}
				own[i] = groups[id]
			}
			rank.addKernels(t, own)
		}
	}
	r.Groups = slices.DeleteFunc(r.Groups, func(g *Group) bool { return len(g.Traced) == 0 })
}

func newGroup(traced parsed.TracedGroup) *Group {
	g := &Group{Name: traced.Name, Description: traced.Description, Size: traced.Size, Nodes: traced.Nodes}
	for _, ranks := range traced.Members {
		for i := range ranks.Count {
			g.Members = append(g.Members, ranks.First+i*ranks.Stride)
		}
	}
	return g
}

// addKernels leaves out what was issued before the first step that a trace marks.
func (r *Rank) addKernels(t *parsed.Trace, groups []*Group) {
	kernels := make([]kernel, len(t.Operations))
	for i := range t.Operations {
		operation := &t.Operations[i]
		if t.Steps > 0 && operation.Step < 0 {
			continue
		}
		kernels[i] = kernel{TracedOperation: operation, trace: t, rank: r}
		g := groups[operation.Group]
		if len(g.Traced) == 0 || g.Traced[len(g.Traced)-1] != r {
			g.Traced, g.kernels = append(g.Traced, r), append(g.kernels, nil)
		}
		last := len(g.kernels) - 1
		r.kernels, g.kernels[last] = append(r.kernels, &kernels[i]), append(g.kernels[last], &kernels[i])
	}
}

// settleUnnamed decides who is in a group that the traces do not name. It is the whole job if every rank
// ran the same operations and ended them together. With fewer traces, a job's only group is taken to be.
func (g *Group) settleUnnamed(r *Recording, operations []*Operation) {
	if g.Name != "" || g.Size > 0 && g.Size != r.WorldSize || r.WorldSize == 0 {
		return
	}
	ofAll := 0
	for _, operation := range operations {
		if len(operation.kernels) == r.WorldSize {
			ofAll++
		}
	}
	confirmed := g.Size == r.WorldSize || ofAll >= fewestToCompare && 2*ofAll > len(g.kernels[0])
	if !confirmed && (len(r.Groups) > 1 || len(r.Ranks) == r.WorldSize && ofAll == 0) {
		return
	}
	g.Size, g.Guessed, g.Members = r.WorldSize, !confirmed, make([]int, r.WorldSize)
	for i := range g.Members {
		g.Members[i] = i
	}
}

// mostExactSizes is how many sizes of one collective a group may have before they are rounded,
// so that they share replays.
const mostExactSizes = 24

// sortIntoKinds gives each operation its kind.
func (g *Group) sortIntoKinds(operations []*Operation) {
	type key struct {
		collective parse.Collective
		bytes      int64
		datatype   string
		varying    bool
	}
	keyOf := func(o *Operation) key {
		first := o.kernels[0]
		k := key{collective: first.Collective, bytes: g.bytesOf(first), datatype: first.Datatype}
		for _, other := range o.kernels {
			k.varying, k.bytes = k.varying || other.Uneven || other.Bytes != first.Bytes, max(k.bytes, g.bytesOf(other))
		}
		return k
	}
	sizes := map[parse.Collective]int{}
	for _, alike := range groupBy(operations, keyOf) {
		sizes[alike[0].kernels[0].Collective]++
	}
	rounded := func(o *Operation) key {
		k := keyOf(o)
		if sizes[k.collective] > mostExactSizes && k.bytes > 0 {
			k.bytes, k.varying = int64(math.Exp2(math.Ceil(4*math.Log2(float64(k.bytes)))/4)), true
		}
		return k
	}
	for _, alike := range groupBy(operations, rounded) {
		k := rounded(alike[0])
		kind := &Kind{
			Group: g, Collective: k.collective, Bytes: k.bytes, Datatype: k.datatype, Varying: k.varying,
			Operations: alike,
		}
		for _, operation := range alike {
			operation.kind = kind
		}
		g.Kinds = append(g.Kinds, kind)
	}
	slices.SortStableFunc(g.Kinds, func(a, b *Kind) int { return cmp.Compare(b.KernelMicros(), a.KernelMicros()) })
}

func (g *Group) bytesOf(k *kernel) int64 {
	if k.PerRank {
		return k.Bytes * int64(g.Size)
	}
	return k.Bytes
}

// KernelMicros is how long the kernels of this kind ran in all, on the average traced rank.
func (k *Kind) KernelMicros() float64 {
	total := 0.0
	for _, operation := range k.Operations {
		for _, part := range operation.kernels {
			total += part.Micros
		}
	}
	return total / float64(len(k.Group.Traced))
}

// Count returns how many of these operations a traced rank ran, on average.
func (k *Kind) Count() int {
	kernels := 0
	for _, operation := range k.Operations {
		kernels += len(operation.kernels)
	}
	return max(1, int(math.Round(float64(kernels)/float64(len(k.Group.Traced)))))
}

// measured returns the operations that every rank shows or, if there are none, all. The flag tells which.
func (k *Kind) measured() (operations []*Operation, whole bool) {
	operations = slices.DeleteFunc(slices.Clone(k.Operations), func(o *Operation) bool { return !o.whole })
	if len(operations) == 0 {
		return k.Operations, false
	}
	return operations, true
}

// Transfer returns the median time without waiting. Unless exact, that is only an upper bound.
func (k *Kind) Transfer() (micros float64, exact bool) {
	operations, whole := k.measured()
	return median(operations, func(o *Operation) float64 { return o.transfer }), whole
}

// Waited returns the median wait of a rank for the last one. It reports false where no two ranks can be compared.
func (k *Kind) Waited() (micros float64, known bool) {
	var kernels []*kernel
	for _, operation := range k.Operations {
		if len(operation.kernels) > 1 {
			kernels = append(kernels, operation.kernels...)
		}
	}
	if len(kernels) == 0 {
		return 0, false
	}
	return median(kernels, (*kernel).waited), true
}

func (k *kernel) waited() float64 { return k.Micros - k.operation.transfer }

// Line returns the kernel of the last rank to arrive, in an operation that took the median time.
func (k *Kind) Line() parse.Line {
	operations, _ := k.measured()
	operations = slices.SortedStableFunc(slices.Values(operations), func(a, b *Operation) int {
		return cmp.Compare(a.transfer, b.transfer)
	})
	return operations[len(operations)/2].last().Line
}

// last returns the kernel of the last rank to arrive.
func (o *Operation) last() *kernel {
	return slices.MinFunc(o.kernels, func(a, b *kernel) int { return cmp.Compare(a.Micros, b.Micros) })
}

// BusBandwidth returns the busbw, in GB/s, of one such operation that takes this long.
func (k *Kind) BusBandwidth(micros float64) float64 {
	return float64(k.Bytes) / micros / 1e3 * k.Collective.BusFactor(k.Group.Size)
}

// KernelMicros is how long the group's kernels ran in all, on the average traced rank.
func (g *Group) KernelMicros() float64 {
	total := 0.0
	for _, kind := range g.Kinds {
		total += kind.KernelMicros()
	}
	return total
}
