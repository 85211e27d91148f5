package training

import (
	"cmp"
	"slices"

	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// Lateness is the ranks that the others keep waiting for. Times are microseconds of one step.
type Lateness struct {
	Ranks []*Rank
	// Micros is how much less the latest of them spends in NCCL than its peers do, which is what it costs the step.
	Micros float64
	// Computing is how much of that its kernels run longer. For the rest its GPU is idle.
	Computing float64
	// Last counts the operations that one of them came last to, of the Compared ones that they were in.
	Last, Compared int
	// Late and Early are the shortest and the longest kernel of the operation that they held up most.
	Late, Early             parse.Line
	LateMicros, EarlyMicros float64
}

const (
	// leastLateShare is the part of a step from which a late rank is worth naming.
	leastLateShare = 0.05
	// leastOfWaiting keeps apart a rank that is late from ranks that take turns at it, and all wait about as long.
	leastOfWaiting = 0.35
	// peerQuantile picks the rank that stands for those on time. Up to half may be late, as one host of two is.
	peerQuantile = 0.75
)

// standing is what one rank's time shows. Every rank's step is equally long, so the rank that spends least of it in
// NCCL is the one that is busy with other things. A rank that is late only because
// it waited in another group spends no less.
type standing struct {
	rank               *Rank
	outline            Step
	inNCCL             float64
	inNCCLByStep       map[int]float64
	last               int
	lateBy, moreKernel float64
}

// Late returns the ranks that are late again and again, or nil.
func (r *Recording) Late() *Lateness {
	lastIn := r.lastArrivals()
	var late []*standing
	for _, peers := range groupBy(r.Ranks, (*Rank).role) {
		standings := make([]*standing, len(peers))
		for i, rank := range peers {
			standings[i] = r.standingOf(rank, lastIn)
		}
		late = append(late, r.lateAmong(standings)...)
	}
	if len(late) == 0 {
		return nil
	}
	latest := slices.MaxFunc(late, func(a, b *standing) int { return cmp.Compare(a.lateBy, b.lateBy) })
	lateness := &Lateness{Micros: latest.lateBy, Computing: min(latest.lateBy, max(0, latest.moreKernel))}
	heldUp := map[*Operation]bool{}
	for _, s := range late {
		lateness.Ranks = append(lateness.Ranks, s.rank)
		for _, k := range s.rank.kernels {
			if len(k.operation.kernels) > 1 {
				heldUp[k.operation] = heldUp[k.operation] || lastIn[k]
			}
		}
	}
	slices.SortStableFunc(lateness.Ranks, func(a, b *Rank) int { return cmp.Compare(a.Number, b.Number) })
	for _, last := range heldUp {
		if lateness.Compared++; last {
			lateness.Last++
		}
	}
	lateness.showWorst(latest.rank, lastIn)
	return lateness
}

func (l *Lateness) showWorst(rank *Rank, lastIn map[*kernel]bool) {
	worst := -1.0
	for _, k := range rank.kernels {
		if !lastIn[k] {
			continue
		}
		longest := slices.MaxFunc(k.operation.kernels, func(a, b *kernel) int {
			return cmp.Compare(a.Micros-a.headStart, b.Micros-b.headStart)
		})
		if wait := longest.waited() - longest.headStart; wait > worst {
			worst, l.Late, l.LateMicros, l.Early, l.EarlyMicros = wait, k.Line, k.Micros, longest.Line, longest.Micros
		}
	}
}

// lastArrivals marks the kernels that came last to their operation, or nearly so, and kept others waiting.
func (r *Recording) lastArrivals() map[*kernel]bool {
	last := map[*kernel]bool{}
	for _, kind := range r.Kinds() {
		for _, o := range kind.Operations {
			waits := make([]float64, len(o.kernels))
			for i, k := range o.kernels {
				waits[i] = k.waited() - k.headStart
			}
			usual := quantile(waits, peerQuantile)
			for _, k := range o.kernels {
				if usual > launchMicros && k.waited() <= usual/4 {
					last[k] = true
				}
			}
		}
	}
	return last
}

// role is equal for ranks that run the same collectives. The stages of a pipeline differ, and have other work too.
type role struct{ allReduce, allGather, reduceScatter, allToAll, sendRecv int }

func (r *Rank) role() role {
	// The Inspector loses records, so its counts tell nothing.
	if !r.Traces[0].Timeline {
		return role{}
	}
	counts := map[parse.Collective]int{}
	for _, k := range r.kernels {
		counts[k.Collective]++
	}
	perStep := func(c parse.Collective) int { return counts[c] }
	if r.Traces[0].Steps == 0 {
		// A recording that was started by the clock begins and ends in the middle of a step.
		perStep = func(c parse.Collective) int { return min(1, counts[c]) }
	}
	return role{
		perStep(parse.AllReduce), perStep(parse.AllGather), perStep(parse.ReduceScatter), perStep(parse.AllToAll),
		perStep(parse.SendRecv),
	}
}

func (r *Recording) standingOf(rank *Rank, lastIn map[*kernel]bool) *standing {
	s := &standing{rank: rank, outline: rank.outline(), inNCCLByStep: map[int]float64{}}
	for _, k := range rank.kernels {
		o := k.operation
		shownByAll := len(o.kernels) == len(o.kind.Group.Traced)
		// Without steps the ranks' recordings cover different stretches, and only what they share compares.
		if k.Step < 0 && !shownByAll && (!r.Timeline || k.Collective != parse.SendRecv) {
			continue
		}
		micros := k.exposedWait() + k.exposedTransfer()
		s.inNCCL += micros / rank.steps()
		s.inNCCLByStep[k.Step] += micros
		if lastIn[k] {
			s.last++
		}
	}
	return s
}

func (r *Recording) lateAmong(peers []*standing) []*standing {
	onTime := func(value func(*standing) float64, share float64) float64 {
		values := make([]float64, len(peers))
		for i, s := range peers {
			values[i] = value(s)
		}
		return quantile(values, share)
	}
	inNCCL := onTime(func(s *standing) float64 { return s.inNCCL }, peerQuantile)
	waiting := onTime(func(s *standing) float64 { return s.outline.Waiting / s.rank.steps() }, peerQuantile)
	computing := onTime(func(s *standing) float64 { return s.outline.Computing / s.rank.steps() }, 1-peerQuantile-0.01)
	stepMicros := onTime(func(s *standing) float64 { return s.outline.Micros / s.rank.steps() }, 0.5)
	byStep := map[int]float64{}
	for step := range peers[0].inNCCLByStep {
		byStep[step] = onTime(func(s *standing) float64 { return s.inNCCLByStep[step] }, peerQuantile)
	}
	var late []*standing
	for _, s := range peers {
		s.lateBy, s.moreKernel = inNCCL-s.inNCCL, s.outline.Computing/s.rank.steps()-computing
		lateSteps := 0
		for step, usual := range byStep {
			if usual-s.inNCCLByStep[step] >= max(s.lateBy/4, leastLateShare*stepMicros/2) {
				lateSteps++
			}
		}
		costly := s.lateBy >= leastLateShare*stepMicros && s.lateBy >= leastOfWaiting*waiting
		habitual := s.last >= fewestToCompare && 4*lateSteps >= 3*len(byStep)
		if costly && habitual {
			late = append(late, s)
		}
	}
	return late
}

// Numbers returns the late ranks' numbers, as far as they are known.
func (l *Lateness) Numbers() (numbers []int) {
	for _, rank := range l.Ranks {
		if rank.Number >= 0 {
			numbers = append(numbers, rank.Number)
		}
	}
	return numbers
}

// Hosts returns the late ranks' hosts, as far as they are known.
func (l *Lateness) Hosts() (hosts []string) {
	for _, rank := range l.Ranks {
		if rank.Host != "" {
			hosts = append(hosts, rank.Host)
		}
	}
	return hosts
}

// Who names the late ranks: "rank 3 on gpu07".
func (l *Lateness) Who() string {
	who := "ranks " + words.Ranks(l.Numbers())
	switch {
	case len(l.Numbers()) == 0:
		who = words.Count(len(l.Ranks), "rank")
	case len(l.Ranks) == 1:
		who = "rank " + words.Ranks(l.Numbers())
	}
	if hosts := l.Hosts(); len(hosts) > 0 {
		who += " on " + words.Hosts(hosts)
	}
	return who
}
