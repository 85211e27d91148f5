package replay

import (
	"math"

	"github.com/ncclscope/ncclscope/parse"
)

// In the replay, like steps take exactly like times. Real ones vary, and this file adds what that costs.

// withJitter adds the time that uneven steps cost to a kernel's timing.
func (e *Engine) withJitter(k kernel, t timing) (timing, error) {
	stall, err := e.stall(k, t)
	if extra := stall + e.drain(k) + e.collisions(k, t); extra > 0 {
		t.phases[phaseJitter] = Phase{Name: phaseNames[phaseJitter], Start: t.micros, End: t.micros + extra}
		t.micros += extra
	}
	return t, err
}

// stall returns the time that a pipeline loses where a late step holds up the others. The replay hides
// latency behind transfers, or transfers behind latency, without a gap. A real pipeline does so only where
// one of the two is much the longer, so the loss is greatest at the sizes at which they are alike.
func (e *Engine) stall(k kernel, t timing) (float64, error) {
	if k.chain() {
		return 0, nil // the next operation of a series fills a chain's gaps
	}
	empty, err := e.replay(k.kernelShape, 0)
	if err != nil {
		return 0, err
	}
	latency, transfer := empty.micros, max(0, t.busiestMicros()-empty.busiestMicros())
	loss := e.stallShare(k.kernelShape) * latency * transfer / (latency + transfer)
	if k.sliced() && e.islands() > 1 {
		// A ring whose links are the limit has slices waiting at each, and those fill the gaps.
		loss /= 1 + e.constant("stall.backlog")*transfer/latency
	}
	return loss, nil
}

func (e *Engine) stallShare(s kernelShape) float64 {
	switch {
	case e.islands() == 1:
		return e.constant("stall.node")
	case s.ring() && s.protocol == parse.Simple:
		return e.constant("stall.ring")
	case s.ring():
		return e.constant("stall.flags")
	case s.algorithm == parse.Tree:
		// A parent waits for the later of its children, so each level passes on the worst delay below it.
		return e.constant("stall.network") + e.constant("stall.level")*math.Log2(float64(e.islands())/2)
	case s.algorithm == "":
		return e.constant("stall.network")
	default:
		return e.constant("stall.heads")
	}
}

// collisions returns what a tree loses where two children send to one parent at once, which takes three nodes or more.
func (e *Engine) collisions(k kernel, t timing) float64 {
	if k.algorithm != parse.Tree || e.islands() <= 2 {
		return 0
	}
	return e.constant("tree.collisions") * t.busiestMicros()
}

// drain returns the time by which the last channel ends after the others, where
// all of them vie for the same links. The replay shares a link fairly. Real channels
// drift apart as in a random walk, the more the more there are, up to a bound.
func (e *Engine) drain(k kernel) float64 {
	const usualChannels = 16
	c := e.chunkingOf(k.kernelShape, k.bytes)
	stride, mostStrides, crowd := c.chunk, int64(4), float64(min(k.channels, 2*usualChannels))/usualChannels
	var chunks float64
	switch {
	case k.ring():
		chunks = e.constant("drain.ring")
	case k.collective == parse.AllToAll || k.collective == parse.SendRecv:
		chunks, stride, crowd = e.constant("drain.pairs"), slicesInChunk*stepsInSlice*c.chunk, 1
	case k.algorithm == parse.NVLSTree || k.algorithm == parse.NVLS && len(e.nodes) > 1:
		chunks, mostStrides = e.constant("drain.heads"), 256
	}
	walked := min(int64(c.loops)*c.chunk+c.tail, mostStrides*stride)
	return chunks * math.Sqrt(crowd*float64(walked)*float64(stride)) * e.speedOf(e.usual, k.protocol).PerByte / 1e6
}
