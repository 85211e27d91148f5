package trace

import (
	"cmp"
	"math"
	"slices"
	"sort"
)

// span is a stretch of time, in microseconds.
type span struct{ start, end float64 }

func (s span) length() float64 { return max(0, s.end-s.start) }

func (s span) within(other span) span { return span{max(s.start, other.start), min(s.end, other.end)} }

func (s span) holds(at float64) bool { return s.start <= at && at <= s.end }

// timeline is a set of moments, as spans that are in order and apart.
type timeline struct {
	spans  []span
	before []float64 // the length of the spans before each, and last of all
}

// newTimeline unites spans, whose slice it takes over.
func newTimeline(spans []span) timeline {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	united := spans[:0]
	for _, s := range spans {
		if last := len(united) - 1; last >= 0 && s.start <= united[last].end {
			united[last].end = max(united[last].end, s.end)
		} else {
			united = append(united, s)
		}
	}
	t := timeline{united, make([]float64, len(united)+1)}
	for i, s := range united {
		t.before[i+1] = t.before[i] + s.length()
	}
	return t
}

// until returns how much of the timeline lies before a moment.
func (t timeline) until(at float64) float64 {
	i := sort.Search(len(t.spans), func(i int) bool { return t.spans[i].end > at })
	if i == len(t.spans) {
		return t.before[i]
	}
	return t.before[i] + max(0, at-t.spans[i].start)
}

// during returns how much of the timeline lies in a span.
func (t timeline) during(s span) float64 { return max(0, t.until(s.end)-t.until(s.start)) }

// sliced measures each sixteenth of a span, in 255ths of that slice.
func sliced(s span, measure func(span) float64) (shares [16]uint8) {
	width := s.length() / float64(len(shares))
	for i := 0; i < len(shares) && width > 0; i++ {
		slice := span{s.start + float64(i)*width, s.start + float64(i+1)*width}
		shares[i] = uint8(math.Round(math.MaxUint8 * min(1, measure(slice)/width)))
	}
	return shares
}
