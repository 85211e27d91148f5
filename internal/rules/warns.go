package rules

import (
	"slices"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
)

// warn is a WARN of the model, with what the rules take it for.
type warn struct {
	model.Warn
	symptom message.Symptom // the entry's, corrected by its context
	late    bool            // its process had already met a fault of its own
}

func warnOf(w model.Warn) *warn { return &warn{Warn: w, symptom: w.Match.Entry().Symptom} }

// weighWarns returns NCCL's own WARNs in the order of the inputs, and then the quoted ones that add something.
func weighWarns(all []model.Warn) []*warn {
	var own, quoted []*warn
	for _, w := range all {
		if w.Quoted {
			quoted = append(quoted, warnOf(w))
		} else {
			own = append(own, warnOf(w))
		}
	}
	warned := map[message.Symptom]bool{}
	for _, ofProcess := range groupBy(own, func(c *warn) *model.Process { return c.Who.Process }) {
		weighInContext(ofProcess)
		for _, c := range ofProcess {
			warned[c.symptom], warned[c.Match.Entry().Symptom] = true, true
		}
	}
	slices.SortStableFunc(own, func(x, y *warn) int { return parsed.CompareLines(x.Line, y.Line) })
	return append(own, filter(quoted, func(c *warn) bool { return !warned[c.symptom] })...)
}

// weighInContext reads each WARN of one process beside its neighbours.
func weighInContext(warns []*warn) {
	faulted := map[int]bool{} // by device: one process may drive several GPUs
	for i, c := range warns {
		var previous, next *warn
		if i > 0 {
			previous = warns[i-1]
		}
		if i+1 < len(warns) {
			next = warns[i+1]
		}
		c.symptom, c.late = inContext(c, previous, next), faulted[c.Who.Device]
		faulted[c.Who.Device] = c.late || c.weight() == ownFault
	}
}

// fatal reports whether the WARN is one that NCCL does not recover from, or its error is seen on its way to the caller.
func (c *warn) fatal() bool {
	switch c.weight() {
	case ownFault, clue:
		return c.symptom != message.SaysPortDown
	case tolerated:
		return false
	default:
		returned := message.WayToCaller.In(c.Trace...)
		return returned && !c.is(message.ClosedAtTeardown) && !completedAfter(c.Who.Process, c.Line)
	}
}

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
	case c.passesThrough(message.SHMTransport), c.passesThrough(message.SHMSegments),
		next.is(message.HostAllocationFailed):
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
	return c.Who.Process != nil && c.Who.Process.FirstMessage(message.MultiNodeNVLink).Seen()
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
