package training

import (
	"cmp"
	"math"
	"slices"

	"github.com/ncclscope/ncclscope/parse"
)

// Expectation is the replay of one Kind. Nothing in it comes from a measurement.
type Expectation struct {
	Algorithm parse.Algorithm
	Protocol  parse.Protocol
	// Micros is the expected time, and Slowest the end of the range of a benchmark with no hidden fault.
	Micros, Slowest float64
	// AtPeak is the time that these bytes would take at the bandwidth that large messages reach.
	AtPeak float64
	// Firm is true where nothing that bounds the bandwidth is a guess.
	Firm bool
}

// What a transfer inside a training step may take beyond a benchmark's. These are assumptions, and
// wide ones, so that a network is not blamed for the company that its kernels keep.
const (
	// coldFactor and launchMicros: a benchmark repeats one operation back to back, on the same buffers.
	coldFactor, launchMicros = 1.15, 20
	// sharingFactor: a kernel that runs beside computation competes with it for the GPU's cores and memory.
	sharingFactor = 1.5
	// crowdFactor: two of NCCL's kernels at once may share every link.
	crowdFactor = 2
	// smallestJudged: below it the time is latency, which the replay does not know well enough to call slow.
	smallestJudged = 1 << 20
)

// Verdict is how a Kind's transfers compare with their expectation.
type Verdict string

// The verdicts.
const (
	Normal     Verdict = "normal"
	Slow       Verdict = "slow"
	CannotTell Verdict = "cannot-tell"
)

// Expect gives each kind of operation its expectation. The function returns nil where it has none.
func (r *Recording) Expect(replay func(*Kind) *Expectation) {
	for _, kind := range r.Kinds() {
		if kind.replayable() {
			kind.Expected = replay(kind)
		}
	}
}

func (k *Kind) replayable() bool {
	return k.Bytes > 0 && k.Group.Size > 1 && k.Collective != "" && k.Collective != parse.SendRecv
}

// Kinds returns those of all groups.
func (r *Recording) Kinds() []*Kind {
	var kinds []*Kind
	for _, g := range r.Groups {
		kinds = append(kinds, g.Kinds...)
	}
	return kinds
}

// Verdict judges the kind as the job was configured.
func (k *Kind) Verdict() Verdict {
	if k.Expected == nil {
		return CannotTell
	}
	operations, whole := k.measured()
	over := 0
	for _, o := range operations {
		if !o.inAllowance() {
			over++
		}
	}
	// An uneven alltoall is held up by its busiest pair of ranks, which the replay of an even one does not see.
	uneven := k.Varying && k.Collective == parse.AllToAll
	switch {
	case 2*over <= len(operations):
		return Normal
	case whole && k.Expected.Firm && !k.Group.Guessed && k.Bytes >= smallestJudged && !uneven && over > 1:
		return Slow
	}
	return CannotTell
}

func (o *Operation) inAllowance() bool {
	return o.transfer <= o.allowance()*o.kind.Expected.Slowest+launchMicros
}

// allowance is the factor by which the transfer may be slower than a benchmark's. The most hindered rank sets the pace.
func (o *Operation) allowance() float64 {
	computing, communicating := o.company()
	return coldFactor * (1 + (sharingFactor-1)*computing) * (1 + (crowdFactor-1)*communicating)
}

// company returns the shares of the transfer during which computation, and another kernel of NCCL, ran beside it.
func (o *Operation) company() (computing, communicating float64) {
	if o.transfer == 0 {
		return 0, 0
	}
	for _, k := range o.kernels {
		if !k.trace.Timeline {
			return 1, 0 // the Inspector does not say, and training usually computes meanwhile
		}
		computing = max(computing, k.timeIn(&k.Overlap.Computing, k.waited(), k.Micros)/o.transfer)
		communicating = max(communicating, k.timeIn(&k.Overlap.Communicating, k.waited(), k.Micros)/o.transfer)
	}
	return computing, communicating
}

// Sharing returns the median share of a transfer during which the GPU also computed.
func (k *Kind) Sharing() float64 {
	operations, _ := k.measured()
	return median(operations, func(o *Operation) float64 { computing, _ := o.company(); return computing })
}

// Allowance returns the median factor by which these transfers may be slower than a benchmark's.
func (k *Kind) Allowance() float64 {
	operations, _ := k.measured()
	return median(operations, (*Operation).allowance)
}

// timeIn adds up one row of a kernel's Overlap between two moments, counted from the kernel's start.
func (k *kernel) timeIn(shares *[16]uint8, from, to float64) float64 {
	width, total := k.Micros/float64(len(shares)), 0.0
	for i, share := range shares {
		total += max(0, min(to, float64(i+1)*width)-max(from, float64(i)*width)) * float64(share) / math.MaxUint8
	}
	return total
}

func (k *kernel) exposed(from, to float64) float64 { return k.timeIn(&k.Overlap.Exposed, from, to) }

func (k *kernel) exposedWait() float64 {
	return max(0, k.exposed(0, k.Micros)-k.exposedTransfer()-k.headStart)
}

func (k *kernel) exposedTransfer() float64 { return k.operation.exposed }

// SlowKinds returns the kinds whose transfers are slow, those that lose most time first.
func (r *Recording) SlowKinds() []*Kind {
	var slow []*Kind
	lost := map[*Kind]float64{}
	for _, kind := range r.Kinds() {
		if kind.Verdict() == Slow {
			transfer, _ := kind.Transfer()
			slow, lost[kind] = append(slow, kind), float64(kind.Count())*(transfer-kind.Expected.Micros)
		}
	}
	slices.SortStableFunc(slow, func(a, b *Kind) int { return cmp.Compare(lost[b], lost[a]) })
	return slow
}
