package rules

import "github.com/ncclscope/ncclscope/internal/message"

// weight says what a WARN proves.
type weight uint8

const (
	unweighed weight = iota // no rule knows what to make of it
	ownFault                // the process met the cause itself
	clue                    // several causes look like this
	echo                    // something else failed first
	tolerated               // NCCL goes on
)

func (c *warn) weight() weight {
	switch effect := c.Match.Entry().Effect; {
	case c.symptom == message.NoSymptom && effect == message.Echo:
		return echo
	case c.symptom == message.NoSymptom && effect == message.Survived:
		return tolerated
	case c.symptom == message.NoSymptom:
		return unweighed
	case c.symptom < message.SaysBadAddress:
		return ownFault
	case c.symptom < message.SaysPeerGone:
		return clue
	case c.symptom < message.SaysCannotOpenNIC:
		return echo
	default:
		return tolerated
	}
}

// is reports whether there is a WARN, and it is one of these messages.
func (c *warn) is(entries ...*message.Entry) bool { return c != nil && c.Match.Is(entries...) }

func (c *warn) isCUDAFailure() bool { return c != nil && c.Match.Has(message.Runtime) }

// peer returns the address and port that a WARN names, or empty strings.
func (c *warn) peer() (address, port string) {
	return c.Match.Text(message.Peer), c.Match.Text(message.Port)
}

// inContext corrects a symptom by where the message was raised and by its neighbours in the process.
// The CUDA runtime has one text for many causes.
func inContext(c, previous, next *warn) message.Symptom {
	hasManyCauses := c.isCUDAFailure() && (c.symptom == message.NoSymptom || c.symptom == message.SaysNoGPUMemory)
	switch {
	case c.is(message.SegmentNotMade) && previous.isCUDAFailure():
		return message.SaysKnockOn // pinning the segment failed, so there was room for it
	case !hasManyCauses:
		return c.symptom
	case next != nil && next.symptom == message.SaysIMEX:
		return message.SaysKnockOn
	case c.is(message.CUDANotPermitted) && c.usesMNNVL():
		return message.SaysIMEX // before 2.25, NCCL does not try the fabric's memory out first
	case next.is(message.RemoteAllocator):
		return message.SaysHarmless
	case c.passesThrough(message.SHMTransport) && c.mayAllocateHostMemory():
		return message.SaysHostMemory
	case c.passesThrough(message.SHMTransport), c.passesThrough(message.SHMSegments), next.is(message.HostAllocationFailed):
		return message.NoSymptom // host memory, whatever the text says
	case c.symptom == message.NoSymptom && c.passesThrough(message.NVLSTransport):
		return message.SaysNVLS
	}
	return c.symptom
}

func (c *warn) passesThrough(source message.Source) bool {
	return source.In(c.Site) || source.In(c.Trace...)
}

func (c *warn) usesMNNVL() bool {
	return c.Who.Process != nil && firstMessage(c.Who.Process, message.MultiNodeNVLink).Seen()
}

// mayAllocateHostMemory reports whether the process can be one that takes its shared memory from cuMem.
func (c *warn) mayAllocateHostMemory() bool {
	process := c.Who.Process
	if process == nil || process.RCCL {
		return false
	}
	byDefault := 1
	if process.Version.Known() && process.Version.Value < cuMemHostSince {
		byDefault = 0
	}
	return process.Env.Int("NCCL_CUMEM_HOST_ENABLE", byDefault) != 0
}
