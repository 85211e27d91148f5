package trace

import (
	"math"
	"sort"
)

// span is a stretch of time, in microseconds.
type span struct{ start, end float64 }

func (s span) length() float64 { return max(0, s.end-s.start) }

func (s span) within(other span) span { return span{max(s.start, other.start), min(s.end, other.end)} }

func (s span) holds(at float64) bool { return s.start <= at && at <= s.end }

// timeline is a set of moments. Spans are added in any order, and then united.
type timeline struct {
	pages[span]
	before []float64 // the length of the spans before each
}

func (t *timeline) Len() int           { return t.length }
func (t *timeline) Less(i, j int) bool { return t.at(i).start < t.at(j).start }
func (t *timeline) Swap(i, j int)      { *t.at(i), *t.at(j) = *t.at(j), *t.at(i) }

// unite leaves the spans in order and apart.
func (t *timeline) unite() {
	sort.Sort(t)
	united := 0
	for s := range t.all {
		if united > 0 && s.start <= t.at(united-1).end {
			t.at(united - 1).end = max(t.at(united-1).end, s.end)
		} else {
			*t.at(united) = *s
			united++
		}
	}
	t.length, t.before = united, make([]float64, united+1)
	for i := range united {
		t.before[i+1] = t.before[i] + t.at(i).length()
	}
}

// until returns how much of the timeline lies before a moment.
func (t *timeline) until(moment float64) float64 {
	i := sort.Search(t.length, func(i int) bool { return t.at(i).end > moment })
	if i == t.length {
		return t.before[i]
	}
	return t.before[i] + max(0, moment-t.at(i).start)
}

// during returns how much of the timeline lies in a span.
func (t *timeline) during(s span) float64 { return max(0, t.until(s.end)-t.until(s.start)) }

// sliced measures each sixteenth of a span, in 255ths of that slice.
func sliced(s span, measure func(span) float64) (shares [16]uint8) {
	width := s.length() / float64(len(shares))
	for i := 0; i < len(shares) && width > 0; i++ {
		slice := span{s.start + float64(i)*width, s.start + float64(i+1)*width}
		shares[i] = uint8(math.Round(math.MaxUint8 * min(1, measure(slice)/width)))
	}
	return shares
}
