// Package suspect ranks the hidden faults that could explain a slow measurement. It replays each fault
// that the inputs leave open, and compares that curve with the measured one. A suspect is never a finding.
package suspect

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/parallel"
	"github.com/ncclscope/ncclscope/internal/predict"
	"github.com/ncclscope/ncclscope/internal/replay"
)

// shown is the most suspects that a ranking holds.
const shown = 3

// Search holds the faults that are open on one cluster, and remembers their replays.
// It is not safe for concurrent use.
type Search struct {
	sound  *scenario
	faults []*scenario
}

// Suspect is a fault whose replay fits a measurement.
type Suspect struct {
	Fault
	scenario *scenario
	// implausibility is the negative logarithm of the fault's prior weight times the likelihood of the curve.
	implausibility float64
}

// New lists the faults that are open on a planned cluster. It replays nothing yet.
func New(plan *predict.Plan) *Search {
	known := setting{plan: plan, cluster: plan.Cluster}
	best := known.atBest()
	s := &Search{sound: newScenario(Fault{}, best)}
	for _, fault := range known.openFaults() {
		s.faults = append(s.faults, newScenario(fault, best))
	}
	return s
}

// Rank returns the suspects that fit the measurements, best first and one for each kind of fault. The largest
// measurement stands for the bandwidth. Short is false where that is all that the hardware should give.
func (s *Search) Rank(measured []replay.Measured) (suspects []Suspect, short bool) {
	c := curveOf(measured)
	if len(c.plateau) == 0 {
		return nil, false
	}
	top := c.plateau[len(c.plateau)-1]
	sound, ok := s.sound.outcome(top.Operation)
	if !ok || busBandwidth(top, sound) >= sound.Low {
		return nil, false
	}
	fits := make([]*Suspect, len(s.faults))
	parallel.Tasks(len(fits), func(i int) { fits[i] = s.faults[i].fit(c, sound) })
	for _, fit := range fits {
		if fit != nil {
			suspects = append(suspects, *fit)
		}
	}
	slices.SortStableFunc(suspects, func(a, b Suspect) int { return cmp.Compare(a.implausibility, b.implausibility) })
	seen := map[kind]bool{}
	suspects = slices.DeleteFunc(suspects, func(suspect Suspect) bool {
		again := seen[suspect.kind]
		seen[suspect.kind] = true
		return again
	})
	return suspects[:min(len(suspects), shown)], true
}

// Sound returns the replay with no hidden fault. Where the PCIe layout is a guess, that is the best that it allows.
func (s *Search) Sound(op replay.Operation) (replay.Outcome, bool) { return s.sound.outcome(op) }

// Outcome returns the replay of an operation with the suspected fault.
func (s Suspect) Outcome(op replay.Operation) (replay.Outcome, bool) { return s.scenario.outcome(op) }

// busBandwidth returns a measurement's busbw, to more digits than a table prints.
func busBandwidth(m replay.Measured, like replay.Outcome) float64 {
	return like.BusBandwidth * like.Micros / m.Micros
}

// scenario is a cluster with one fault, planned when it is first needed.
type scenario struct {
	Fault
	sound    *hardware.Cluster
	engine   *replay.Engine
	failed   bool
	outcomes map[replay.Operation]replay.Outcome
}

func newScenario(fault Fault, sound *hardware.Cluster) *scenario {
	return &scenario{Fault: fault, sound: sound, outcomes: map[replay.Operation]replay.Outcome{}}
}

func (s *scenario) outcome(op replay.Operation) (replay.Outcome, bool) {
	if s.engine == nil && !s.failed {
		s.failed = s.plan() != nil
	}
	outcome, known := s.outcomes[op]
	if !known && !s.failed && op.Bytes > 0 {
		breakdown, _ := s.engine.Explain(op) // what NCCL could not run with this fault is left zero
		outcome, s.outcomes[op] = breakdown.Outcome, breakdown.Outcome
	}
	return outcome, outcome.Micros > 0
}

func (s *scenario) plan() error {
	cluster := s.sound
	if s.apply != nil {
		cluster = s.sound.Afresh()
		s.apply(cluster)
	}
	plan, err := predict.New(cluster)
	if err == nil {
		s.engine, err = replay.New(plan)
	}
	return err
}

// curve is a few measurements that stand for all, each part by rising size.
type curve struct{ latency, middle, plateau []replay.Measured }

func curveOf(measured []replay.Measured) curve {
	const latencyBytes, eachPart = 64 << 10, 3
	// The quickest of each octave stands for it, since a disturbance can only add time.
	byOctave := map[int]replay.Measured{}
	for _, m := range measured {
		if m.Bytes <= 0 || m.Micros <= 0 {
			continue
		}
		octave := int(math.Round(math.Log2(float64(m.Bytes))))
		if other, ok := byOctave[octave]; !ok || m.Micros/float64(m.Bytes) < other.Micros/float64(other.Bytes) {
			byOctave[octave] = m
		}
	}
	var c curve
	octaves := slices.Sorted(maps.Keys(byOctave))
	for _, octave := range octaves {
		switch m := byOctave[octave]; {
		case octave > octaves[len(octaves)-1]-eachPart:
			c.plateau = append(c.plateau, m)
		case m.Bytes <= latencyBytes:
			c.latency = append(c.latency, m)
		default:
			c.middle = append(c.middle, m)
		}
	}
	return curve{evenly(c.latency, eachPart), evenly(c.middle, eachPart), c.plateau}
}

// evenly picks count items from the middles of as many equal stretches.
func evenly[T any](items []T, count int) []T {
	if len(items) <= count {
		return items
	}
	picked := make([]T, count)
	for i := range picked {
		picked[i] = items[(2*i+1)*len(items)/(2*count)]
	}
	return picked
}
