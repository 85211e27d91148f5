package replay

import (
	"math"
	"slices"

	"github.com/ncclscope/ncclscope/internal/dataflow"
	"github.com/ncclscope/ncclscope/parse"
)

// Once a pipeline is full, each further loop adds the same time. So does each
// further step of a ring, and each further node of a chain or an alltoall. A long
// run is therefore replayed at two shorter lengths, and their difference carried on.

// timing is what a run took, in microseconds.
type timing struct {
	micros float64
	links  []linkUsage // the busiest link of each medium, in each kind of node
	phases [phases]Phase
	// copying is the longest that any task's threads were at work.
	copying float64
	// longestRank is the longest that any rank took from its first step to its last.
	longestRank float64
}

// linkUsage is how long one link was at work.
type linkUsage struct {
	micros float64
	nodeLink
	alike int // the links of its node that were nearly as busy
}

// busiestMicros returns the longest that any link, or any task's threads, were at work.
func (t timing) busiestMicros() float64 {
	longest := t.copying
	for _, u := range t.links {
		longest = max(longest, u.micros)
	}
	return longest
}

// extended returns t after so many more of the stretch between two other runs.
func (t timing) extended(shorter, longer timing, times float64) timing {
	slope := longer.micros - shorter.micros
	t.links = slices.Clone(t.links)
	for i := range t.links {
		// A short run may not have filled the pipeline, but no stretch is quicker than its busiest link.
		busier := longer.links[i].micros - shorter.links[i].micros
		t.links[i].micros += busier * times
		slope = max(slope, busier)
	}
	t.copying += (longer.copying - shorter.copying) * times
	t.micros += slope * times
	t.longestRank += (longer.longestRank - shorter.longestRank) * times
	for i := range t.phases {
		if p := &t.phases[i]; p.Name != "" {
			p.End = min(t.micros, p.End+(longer.phases[i].End-shorter.phases[i].End)*times)
			p.Start = min(p.End, p.Start+max(0, longer.phases[i].Start-shorter.phases[i].Start)*times)
		}
	}
	return t
}

// then returns the timing of t followed by next.
func (t timing) then(next timing) timing {
	next.links = slices.Clone(next.links)
	for i, before := range t.links {
		total := before.micros + next.links[i].micros
		if before.micros > next.links[i].micros {
			next.links[i] = before
		}
		next.links[i].micros = total
	}
	for i, before := range t.phases {
		if p := &next.phases[i]; p.Name != "" {
			if p.End += t.micros; before.Name != "" {
				p.Start = before.Start
			}
		}
	}
	next.micros += t.micros
	next.copying += t.copying
	next.longestRank += t.longestRank
	return next
}

// extrapolate returns the timing at a length, from those at two shorter ones where it is beyond them.
func extrapolate(length, short, long int, at func(int) (timing, error)) (timing, error) {
	if length <= long {
		return at(length)
	}
	shorter, err := at(short)
	if err != nil {
		return timing{}, err
	}
	longer, err := at(long)
	if err != nil {
		return timing{}, err
	}
	return longer.extended(shorter, longer, float64(length-long)/float64(long-short)), nil
}

// The lengths from which a run counts as steady.
const (
	steadySteps = 32 // of a ring
	steadyLoops = 16
	steadyRanks = 32 // of a chain or an alltoall
)

const (
	steadyWithin = 0.002
	// mostEvents bounds one run in search of the steady state.
	mostEvents = 1 << 20
	// From manyLoops on, the fixed costs of a last, short loop no longer show.
	manyLoops = 64
)

// replay returns the timing of a whole operation.
func (e *Engine) replay(s kernelShape, bytes int64) (timing, error) {
	c := e.chunkingOf(s, bytes)
	short, long := e.sampleSizes(s)
	over := func(islands int) (timing, error) {
		s.islands = islands
		l := e.layoutOf(s)
		l.acquire()
		defer l.running.Unlock()
		return l.overSteps(c)
	}
	if short == long {
		return over(min(long, e.islands()))
	}
	return extrapolate(e.islands(), short, long, over)
}

// sampleSizes returns the two numbers of islands to replay.
// They are equal where further islands add no time of their own.
func (e *Engine) sampleSizes(s kernelShape) (short, long int) {
	// An even number, since rings may alternate their NICs from node to node.
	enough := func(ranks int) int {
		return 2 * divideUp(max(2, len(e.oddIslands())+2, divideUp(ranks, e.islandRanks())), 2)
	}
	switch {
	case e.stepByStep:
		short = e.islands()
	case s.algorithm == parse.Tree || s.algorithm == parse.NVLSTree:
		short = e.islands() // a tree has a sample of its own
	case s.chain() || slices.Contains([]parse.Collective{parse.AllToAll, parse.Gather, parse.Scatter}, s.collective):
		if short = enough(steadyRanks); s.collective == parse.Gather || s.collective == parse.Scatter {
			short = enough(4 * steadyRanks) // cheap, with one pair for each rank
		}
		if s.chain() && len(e.kinds) > 1 {
			short = enough(8 * steadyRanks) // the queue before a slow node reaches far back
		}
		if s.chain() {
			return short, 2 * short
		}
		return short, short + divideUp(short, 2)
	case s.collective == parse.Hypercube:
		short = max(2, 2*s.distance/e.islandRanks())
		if len(e.kinds) > 1 {
			short = max(short, 2*(maxOddKinds+2))
		}
	case len(e.kinds) > 1:
		// Enough that the delay of an odd node does not come round again.
		short = enough(4 * steadySteps)
	default:
		short = enough(0)
	}
	return short, short
}

func (l *layout) overSteps(c chunking) (timing, error) {
	if !l.ring() || l.engine.stepByStep {
		return l.overLoops(c)
	}
	// A block meets the same links again after two islands.
	period := 2 * l.engine.islandRanks()
	if len(l.engine.kinds) > 1 && l.islands == l.engine.islands() {
		period = l.engine.plan.Ranks()
	}
	short := divideUp(steadySteps, period) * period
	return extrapolate(c.span, short, 2*short, func(span int) (timing, error) {
		c.span = span
		return l.overLoops(c)
	})
}

// overLoops doubles the loops until each further one adds what the last did. The
// buffers of a deep tree take hundreds of loops to fill, and until then it is slower.
func (l *layout) overLoops(c chunking) (timing, error) {
	loops := steadyLoops
	if l.ring() {
		loops = divideUp(steadyLoops, 2*c.span)
	} else if l.algorithm == parse.PAT {
		loops = max(2, steadyLoops/l.blocks)
	}
	var shorter, longer timing
	for slope, runs := 0.0, 1; ; loops, runs = 2*loops, runs+1 {
		if c.loops <= 2*loops || l.engine.stepByStep {
			return l.run(c)
		}
		next, err := l.run(chunking{loops, c.chunk, 0, c.span})
		if err != nil {
			return timing{}, err
		}
		before := slope
		shorter, longer, slope = longer, next, 2*(next.micros-longer.micros)/float64(loops)
		steady := runs > 2 && math.Abs(slope/before-1) < steadyWithin
		if steady || runs > 1 && l.stepsOf(chunking{2 * loops, c.chunk, 0, c.span})*len(l.machine.Actors) > mostEvents {
			break
		}
	}
	base, more := longer, float64(c.loops-loops)
	if c.loops >= manyLoops {
		more += float64(c.tail) / float64(c.chunk)
	} else {
		var err error
		if base, err = l.run(chunking{loops, c.chunk, c.tail, c.span}); err != nil {
			return timing{}, err
		}
	}
	return base.extended(shorter, longer, 2*more/float64(loops)), nil
}

// interval covers some steps.
type interval struct {
	start, end dataflow.Time
	bytes      int64
	seen       bool
}

func (v *interval) add(other interval) {
	if !v.seen {
		*v = other
	} else if other.seen {
		v.start, v.end, v.bytes = min(v.start, other.start), max(v.end, other.end), v.bytes+other.bytes
	}
}

// longestRankTime returns the longest that a rank of a chain is at work.
func (l *layout) longestRankTime(byActor []interval) float64 {
	if !l.chain() {
		return 0
	}
	byRank, longest := map[int]interval{}, dataflow.Time(0)
	for actor, t := range l.tasks {
		longestRank := byRank[t.rank]
		longestRank.add(byActor[l.machine.ActorClass[actor]])
		byRank[t.rank], longest = longestRank, max(longest, longestRank.end-longestRank.start)
	}
	return longest.Micros()
}

// run replays one chunking, event by event.
func (l *layout) run(c chunking) (timing, error) {
	if t, ok := l.timings[c]; ok || l.err != nil {
		return t, l.err
	}
	var byPhase [phases]interval
	byActor := make([]interval, len(l.machine.Actors))
	result, err := l.machine.Run(l.programs(c), func(event dataflow.Event) {
		if event.Step != nil {
			in, _ := labelled(event.Step.Label)
			took := interval{event.Start, event.End, event.Bytes, true}
			byPhase[in].add(took)
			byActor[event.Actor].add(took)
		}
	})
	if err != nil {
		return timing{}, err
	}
	t := timing{micros: result.End.Micros(), links: l.busiest(result.Busy), longestRank: l.longestRankTime(byActor)}
	for i, span := range byPhase {
		if span.seen {
			t.phases[i] = Phase{Name: phaseNames[i], Start: span.start.Micros(), End: span.end.Micros()}
		}
	}
	for i, work := range byActor {
		t.copying = max(t.copying, float64(work.bytes)*l.graph.Actors[l.machine.Actors[i].First].Cost.PerByte/1e6)
	}
	if len(l.timings) >= maxRemembered {
		clear(l.timings)
	}
	l.timings[c] = t
	return t, nil
}

// busiest picks the busiest link under each label.
func (l *layout) busiest(busy []dataflow.Time) []linkUsage {
	const nearly = 0.75
	links := make([]linkUsage, len(l.engine.kinds)*int(mediums))
	for i, class := range l.machine.Links {
		if u := &links[l.graph.Links[class.First]]; busy[i].Micros() > u.micros {
			*u = linkUsage{micros: busy[i].Micros(), nodeLink: l.nodeLinks[class.First]}
		}
	}
	for number, w := range l.nodeLinks {
		u := &links[l.graph.Links[number]]
		if u.claim != nil && w.isLike(u.nodeLink) && busy[l.machine.LinkClass[number]].Micros() >= nearly*u.micros {
			if u.alike++; w.claim.private {
				u.alike += l.repeats
			}
		}
	}
	return links
}
