package fleet

import (
	"slices"
	"sort"
)

// A run under alwaysLow of the usual figure is low, and one above neverLow is not. Between the two, the line is drawn
// where no run lies, so that like runs fall on one side of it.
const (
	alwaysLow = 0.87
	neverLow  = 0.92
)

// fewRuns is the number of runs from which an estimate of noise may well be half of the truth.
const fewRuns = 8

// level is a figure around which a number of runs lie.
type level struct {
	centre, noise float64
	// below counts the runs that are too slow to belong to it.
	below int
}

// topLevel returns the highest level among rising figures. The median would not do: where hosts fall into
// racks, most pairs cross a boundary, and the slow runs are the majority.
func topLevel(rising []float64) level {
	const (
		leastWidth = 0.05
		deviations = 3
		leastRuns  = 3 // so that one lucky run does not set the level
	)
	from := func(figure float64) int { return sort.SearchFloat64s(rising, figure) }
	top := rising[len(rising)-1]
	start := min(from(top*(1-leastWidth)), max(len(rising)-leastRuns, from(top*alwaysLow)))
	for {
		found := level{centre: median(rising[start:]), below: start}
		found.noise = spread(rising[start:], found.centre)
		wider := from(found.centre * (1 - max(leastWidth, deviations*found.noise)))
		// The upper tail of a wide spread looks like a narrow level, but for the many runs close below it.
		members := len(rising) - start
		margin := min(2*leastWidth, leastWidth*(1+fewRuns/float64(members)))
		if closeBelow := from(rising[start] * (1 - margin)); 5*(start-closeBelow) >= members {
			wider = min(wider, closeBelow)
		}
		if wider >= start {
			return found
		}
		start = wider
	}
}

// lowLine returns the figure under which a run is low.
func lowLine(rising []float64, usual float64) float64 {
	line, widest, previous := alwaysLow*usual, 0.0, 0.0
	for _, figure := range rising {
		if figure >= alwaysLow*usual && previous < neverLow*usual && figure-previous > widest {
			line, widest = figure, figure-previous
		}
		previous = figure
	}
	return line
}

// judge marks the runs that fall short of a level, and forgets what an earlier level made of them.
func (s *Series) judge(rising []float64, at level) {
	s.Usual, s.Noise, s.Groups, s.culprits = at.centre, at.noise, nil, nil
	low := lowLine(rising, at.centre)
	mayBe := at.noise * (1 + fewRuns/float64(len(rising)-at.below))
	beyondNoise := at.centre * (1 - min(noiseReach(len(rising))*mayBe, mostNoise))
	s.Faster = count(rising, func(figure float64) bool {
		return figure*alwaysLow > at.centre && figure > 2*at.centre-beyondNoise
	})
	for _, r := range s.Results {
		r.low = !r.Failed && r.BusBW < low
		r.Slow, r.Cause, r.beyondBoundary = r.low && r.BusBW < beyondNoise, nil, false
	}
}

// mostNoise is the loss that is never put down to noise.
const mostNoise = 0.5

// explain finds the usual figure of a series, and the boundary and hosts that account for its bad runs.
// It tries each level from the top, and passes over one that only a few lucky runs reach.
func (s *Series) explain(switches *switchMap) {
	rising := slices.Sorted(slices.Values(figures(s.Results)))
	results := s.withHosts()
	const mostLevels = 4
	for remaining, tried := rising, 1; ; tried++ {
		at := topLevel(remaining)
		if tried == mostLevels {
			at = level{centre: median(remaining), noise: spread(remaining, median(remaining))}
		}
		s.judge(rising, at)
		open := s.blameBoundary(results, switches)
		s.blameHosts(open, switches)
		if at.below == 0 || s.isCredible(results) {
			return
		}
		remaining = remaining[:at.below]
	}
}

// isCredible reports whether enough of the fleet reaches the level for it to be the healthy one.
func (s *Series) isCredible(results []*Result) bool {
	measured := filter(results, func(r *Result) bool { return !r.Failed })
	good := filter(measured, (*Result).good)
	cleared, hosts := len(byHost(good)), len(byHost(measured))
	unexplained := count(measured, func(r *Result) bool { return r.low && r.Cause == nil })
	switch {
	case 4*cleared < hosts, unexplained > 3*len(good):
		return false
	case 2*cleared < hosts:
		return len(good) >= leastHostSets
	default:
		return true
	}
}
