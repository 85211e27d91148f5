package training

import (
	"cmp"
	"math"
	"slices"

	"github.com/ncclscope/ncclscope/internal/parsed"
)

// findHeadStarts marks the waiting that the profiler caused. Starting it holds each rank up
// for a time of its own, and the quick ones then wait that long in their first step.
func (r *Recording) findHeadStarts() {
	if !r.Timeline {
		return
	}
	leads := r.leads()
	for _, rank := range r.Ranks {
		for _, ofTrace := range groupBy(rank.kernels, traceOf) {
			steps := groupBy(ofTrace, func(k *kernel) int { return k.Step })
			// What the rank waits in its other steps too is not the profiler's doing.
			left := exposedWaits(steps[0])
			if len(steps) > 1 {
				left -= median(steps[1:], exposedWaits)
			}
			left = max(0, min(left, leads[ofTrace[0].trace]))
			for _, k := range steps[0] {
				k.headStart = min(left, k.exposedWait())
				left -= k.headStart
			}
		}
	}
}

func traceOf(k *kernel) *parsed.Trace { return k.trace }

func exposedWaits(kernels []*kernel) (total float64) {
	for _, k := range kernels {
		total += k.exposedWait()
	}
	return total
}

// leads returns how much sooner than the last each trace began. The first operation of a group ends on all its ranks
// together, so the time from each trace's start to that end tells.
func (r *Recording) leads() map[*parsed.Trace]float64 {
	var firsts []*Operation
	seen := map[*Operation]bool{}
	for _, g := range r.Groups {
		for _, kernels := range g.kernels {
			for _, ofTrace := range groupBy(kernels, traceOf) {
				at := slices.IndexFunc(ofTrace, func(k *kernel) bool { return len(k.operation.kernels) > 1 })
				if at >= 0 && !seen[ofTrace[at].operation] {
					seen[ofTrace[at].operation], firsts = true, append(firsts, ofTrace[at].operation)
				}
			}
		}
	}
	leads := map[*parsed.Trace]float64{}
	unexplained := func(k *kernel) float64 { return k.end() - k.trace.Start - leads[k.trace] }
	slices.SortStableFunc(firsts, func(a, b *Operation) int {
		return cmp.Compare(unexplained(a.last()), unexplained(b.last()))
	})
	for _, operation := range firsts {
		shortest := math.Inf(1)
		for _, k := range operation.kernels {
			shortest = min(shortest, unexplained(k))
		}
		for _, k := range operation.kernels {
			leads[k.trace] += unexplained(k) - shortest
		}
	}
	return leads
}
