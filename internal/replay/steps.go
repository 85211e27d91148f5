package replay

import (
	"strings"

	"github.com/ncclscope/ncclscope/internal/dataflow"
	"github.com/ncclscope/ncclscope/parse"
)

// primitive is what a step does, in this order. It sums all that it receives
// and loads, then stores the sum and sends it to every peer.
type primitive uint8

const (
	receives primitive = 1 << iota
	loads
	stores
	sends
	primitives = sends << 1
)

// String returns a name in the manner of NCCL's own, such as recvReduceCopySend.
func (p primitive) String() string {
	var parts []string
	if p&receives != 0 {
		parts = append(parts, "recv")
		if p&loads != 0 {
			parts = append(parts, "Reduce")
		}
	}
	if p&stores != 0 && p&^(receives|stores) != 0 {
		parts = append(parts, "Copy")
	}
	if p&sends != 0 {
		parts = append(parts, "Send")
	}
	name := strings.Join(parts, "")
	return strings.ToLower(name[:min(1, len(name))]) + name[min(1, len(name)):]
}

// when returns p if the condition holds, and nothing if not.
func when(condition bool, p primitive) primitive {
	if condition {
		return p
	}
	return 0
}

// phase is a part of an algorithm.
type phase uint8

const (
	phaseReduceScatter phase = iota
	phaseReduce
	phaseNetwork
	phaseBroadcast
	phaseAllGather
	phaseSend
	phaseReceive
	phaseJitter
	phases
)

var phaseNames = [phases]string{
	"reduce-scatter", "reduce", "between nodes", "broadcast", "all-gather", "send", "receive", "waits for late steps",
}

// step is a run of like steps.
type step struct {
	does  primitive
	phase phase
	count int
	bytes int64
}

// blocks is a set of the equal parts into which a loop's data is cut: count of them, a stride apart,
// modulo their number.
type blocks struct{ first, stride, count int }

func block(number int) blocks { return blocks{number, 1, 1} }

// payloadOf returns the share of a protocol's bytes that are data and not flags.
func payloadOf(protocol parse.Protocol) float64 {
	switch protocol {
	case parse.LL:
		return 0.5
	case parse.LL128:
		return 120.0 / 128
	default:
		return 1
	}
}

// grainOf returns the data that a channel's threads move before the receiver can begin.
// Under Simple it must wait for the whole slice.
func (e *Engine) grainOf(protocol parse.Protocol) int64 {
	if protocol == parse.Simple {
		return 0
	}
	return int64(e.constant("grain." + string(protocol)))
}

// speedOf returns what a step costs one channel's threads.
func (e *Engine) speedOf(h *nodeKind, protocol parse.Protocol) dataflow.Cost {
	gbps := e.constant("copy." + h.name)
	if protocol != parse.Simple {
		gbps *= e.constant("copy."+string(protocol)) * e.constant("flags."+h.name)
	}
	speed := dataflow.AtRate(gbps)
	speed.Fixed = dataflow.FromMicros(e.constant("step." + string(protocol)))
	return speed
}

// programs writes out every role's steps for a whole run.
func (l *layout) programs(c chunking) [][]dataflow.Step {
	programs := make([][]dataflow.Step, len(l.roles))
	for i, role := range l.roles {
		if c.loops > 0 {
			loop := l.timed(role(c.chunk, c.span))
			if len(loop) == 1 {
				loop[0].Count *= c.loops
				programs[i] = loop
			} else {
				for range c.loops {
					programs[i] = append(programs[i], loop...)
				}
			}
		}
		if c.tail > 0 {
			programs[i] = append(programs[i], l.timed(role(c.tail, c.span))...)
		}
	}
	return programs
}

// timed turns steps into the slices that the buffers pass on.
func (l *layout) timed(steps []step) []dataflow.Step {
	var timed []dataflow.Step
	for _, s := range steps {
		if s.count == 0 {
			continue
		}
		slices := int64(1)
		if l.sliced() && s.bytes > smallestSlice {
			slices = slicesInChunk
		}
		timed = append(timed, dataflow.Step{
			Receive: s.does&receives != 0, Send: s.does&sends != 0,
			Count: s.count * int(slices), Bytes: divideUp(s.bytes, slices), Label: int(s.phase)*int(primitives) + int(s.does),
		})
	}
	return timed
}

func labelled(label int) (phase, primitive) {
	return phase(label / int(primitives)), primitive(label % int(primitives))
}

func divideUp[T int | int64](a, b T) T { return (a + b - 1) / b }

func modulo(a, n int) int { return (a%n + n) % n }
