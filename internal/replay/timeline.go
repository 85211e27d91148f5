package replay

import (
	"fmt"

	"github.com/ncclscope/ncclscope/internal/dataflow"
	"github.com/ncclscope/ncclscope/internal/words"
)

// Timeline is the steps of one operation.
type Timeline struct {
	Steps []Step // by kernel, in the order in which they start
	// Omissions says, a sentence each, what was left out to keep the timeline short.
	Omissions []string
}

// Step is one slice of data that one task moves. Times are microseconds from the launch.
type Step struct {
	Rank, Channel int
	Task          string // "ring", "up", "scatter", "proxy"
	Name          string // "recvReduceSend"
	Phase         string // empty for a proxy or a switch
	Bytes         int64
	Start, End    float64
	// Alike is the number of tasks that this one stands for, itself included.
	Alike int
}

// maxTimeline is about the most steps in a Timeline, which a trace viewer still opens at once.
const maxTimeline = 100_000

// Timeline replays an operation and returns its steps. Where they are too many,
// one task stands for all that behave alike, and then the operation is shortened.
func (e *Engine) Timeline(op Operation) (Timeline, error) {
	choice, err := e.choose(op)
	if err != nil {
		return Timeline{}, err
	}
	kernels, err := e.kernelsOf(op, choice)
	if err != nil {
		return Timeline{}, err
	}
	r := recorder{budget: maxTimeline / max(1, len(kernels)), omitted: map[string]bool{}}
	for _, k := range kernels {
		_, long := e.sampleSizes(k.kernelShape)
		k.islands, k.everyChannel = min(long, e.islands()), true
		r.now += e.constant("launch." + e.usual.runtime)
		if err := r.record(e.layoutOf(k.kernelShape), e.chunkingOf(k.kernelShape, k.bytes)); err != nil {
			return Timeline{}, err
		}
	}
	return r.Timeline, nil
}

type recorder struct {
	Timeline
	now     float64
	budget  int
	omitted map[string]bool // by format
}

func (r *recorder) omit(format string, args ...any) {
	if !r.omitted[format] {
		r.omitted[format], r.Omissions = true, append(r.Omissions, fmt.Sprintf(format, args...))
	}
}

func (r *recorder) record(l *layout, c chunking) error {
	if l.err != nil {
		return l.err
	}
	l.acquire()
	defer l.running.Unlock()
	ranks := map[int]bool{}
	for _, t := range l.tasks {
		ranks[t.rank] = true
	}
	if all := l.engine.plan.Ranks(); len(ranks) < all {
		r.omit("A sample of %d of the %d ranks is shown, so the timeline may end before the operation does.",
			len(ranks), all)
	}
	c = r.shorten(l, c)
	members := make([][]int, len(l.machine.Actors))
	folded := l.stepsOf(c)*len(l.tasks) > r.budget
	for actor, class := range l.machine.ActorClass {
		if !folded || members[class] == nil {
			members[class] = append(members[class], actor)
		}
	}
	if folded && len(members) < len(l.tasks) {
		r.omit("Tasks that behave alike are shown once: %d stand for %d.", len(members), len(l.tasks))
	}
	result, err := l.machine.Run(l.programs(c), func(event dataflow.Event) {
		step := Step{
			Name: "forward", Bytes: event.Bytes, Start: r.now + event.Start.Micros(),
			End: r.now + event.End.Micros(), Alike: 1,
		}
		if event.Step != nil {
			in, does := labelled(event.Step.Label)
			step.Name, step.Phase = does.String(), phaseNames[in]
		}
		if folded {
			step.Alike = l.machine.Actors[event.Actor].Size
		}
		for _, actor := range members[event.Actor] {
			t := l.tasks[actor]
			step.Rank, step.Channel, step.Task, step.Bytes = t.rank, t.channel, t.name, int64(float64(event.Bytes)*t.share)
			r.Steps = append(r.Steps, step)
		}
	})
	r.now += result.End.Micros()
	return err
}

// shorten halves the loops, and then a ring's steps, until the folded run fits the budget.
func (r *recorder) shorten(l *layout, full chunking) chunking {
	c := full
	long := func() bool { return l.stepsOf(c)*len(l.machine.Actors) > r.budget }
	for c.loops > 1 && long() {
		c.loops /= 2
	}
	for l.ring() && c.span > 1 && long() {
		c.span /= 2
	}
	if c.loops < full.loops {
		r.omit("Only %d of %s are shown; the others repeat them.", c.loops, words.Count(full.loops, "loop"))
	}
	if c.span < full.span {
		r.omit("Only %d of the %d steps in each phase of the ring are shown; the others repeat them.", c.span,
			full.span)
	}
	return c
}

// stepsOf returns the most steps that any task takes.
func (l *layout) stepsOf(c chunking) int {
	most := 0
	for _, role := range l.roles {
		steps := 0
		for _, s := range l.timed(role(c.chunk, c.span)) {
			steps += s.Count
		}
		most = max(most, steps)
	}
	return most * (c.loops + int(min(1, c.tail)))
}
