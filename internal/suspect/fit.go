package suspect

import (
	"math"
	"slices"

	"github.com/ncclscope/ncclscope/internal/replay"
)

// A miss is the logarithm of the measured over the replayed time, so a slower measurement has a positive one.
const (
	// leastCost is the miss that a fault must make against the sound replay to be an explanation at all.
	leastCost = 0.07
	// The replay's range is taken to reach this many deviations each way, and a fault fits within mostDeviations.
	deviationsInRange, mostDeviations = 2, 2.5
	// Latencies differ from site to site, and middling sizes dip, so those parts of a curve tell less than its plateau.
	latencyDeviation, middleDeviation = 0.45, 0.4
)

// deviation is the usual miss, towards a longer and towards a shorter time.
type deviation struct{ longer, shorter float64 }

func (d deviation) and(other deviation) deviation {
	return deviation{math.Hypot(d.longer, other.longer), math.Hypot(d.shorter, other.shorter)}
}

// score returns a miss in deviations.
func (d deviation) score(miss float64) float64 {
	if miss > 0 {
		return miss / d.longer
	}
	return -miss / d.shorter
}

// surprise is the negative logarithm of a miss's likelihood. It is Student's t with
// three degrees of freedom, so that one odd part of a curve does not decide.
func (d deviation) surprise(miss float64) float64 {
	score := d.score(miss)
	return math.Log(d.longer+d.shorter) + 2*math.Log1p(score*score/3)
}

// ofAnyFault allows for the replay being fitted to sound runs, and for where exactly a fault sits.
var ofAnyFault = deviation{0.06, 0.06}

// deviationAround joins the replay's own range with the spread of the fault's cost.
func (f Fault) deviationAround(o replay.Outcome) deviation {
	longer, shorter := math.Log(o.BusBandwidth/o.Low), math.Log(o.High/o.BusBandwidth)
	return f.varies.and(deviation{longer / deviationsInRange, shorter / deviationsInRange}).and(ofAnyFault)
}

// Range returns the busbw between which a measurement fits an outcome with this fault.
func (f Fault) Range(o replay.Outcome) (low, high float64) {
	d := f.deviationAround(o)
	return o.BusBandwidth * math.Exp(-mostDeviations*d.longer), o.BusBandwidth * math.Exp(mostDeviations*d.shorter)
}

// fit returns the fault as a suspect, or nil where it costs nothing or does not give the measured plateau.
func (s *scenario) fit(c curve, sound replay.Outcome) *Suspect {
	top := c.plateau[len(c.plateau)-1]
	own, ok := s.outcome(top.Operation)
	if !ok || math.Log(own.Micros/sound.Micros) < leastCost {
		return nil
	}
	usual := s.deviationAround(own)
	// Most faults are far off at the largest size, and need no further replay.
	if usual.score(math.Log(top.Micros/own.Micros)) > 2*mostDeviations {
		return nil
	}
	miss, _ := s.miss(c.plateau)
	if usual.score(miss) > mostDeviations {
		return nil
	}
	implausibility := usual.surprise(miss) - math.Log(s.weight)
	if miss, ok := s.miss(c.latency); ok {
		implausibility += deviation{latencyDeviation, latencyDeviation}.surprise(miss)
	}
	if miss, ok := s.miss(c.middle); ok {
		implausibility += usual.and(deviation{middleDeviation, middleDeviation}).surprise(miss)
	}
	return &Suspect{Fault: s.Fault, scenario: s, implausibility: implausibility}
}

// miss returns the median miss over a part of the curve.
func (s *scenario) miss(part []replay.Measured) (float64, bool) {
	var misses []float64
	for _, m := range part {
		if outcome, ok := s.outcome(m.Operation); ok {
			misses = append(misses, math.Log(m.Micros/outcome.Micros))
		}
	}
	if len(misses) == 0 {
		return 0, false
	}
	slices.Sort(misses)
	return (misses[(len(misses)-1)/2] + misses[len(misses)/2]) / 2, true
}
