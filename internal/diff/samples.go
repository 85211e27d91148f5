package diff

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ncclscope/ncclscope"
)

// sample is one measurement of one size: its busbw out of place and in place. A half that is missing is 0.
type sample [2]float64

// samples holds, by size, one sample for each repeat.
type samples map[int64][]sample

func samplesOf(tables []ncclscope.Benchmark) samples {
	all := samples{}
	for _, table := range tables {
		factor := cmp.Or(busFactor(table), 1) // one rank has no busbw, only an algbw
		for _, row := range table.Rows {
			s := sample{
				busbwOf(row.Bytes, factor, row.MeasuredMicros, row.MeasuredBusBW),
				busbwOf(row.Bytes, factor, row.InPlaceMicros, row.InPlaceBusBW),
			}
			if s != (sample{}) {
				all[row.Bytes] = append(all[row.Bytes], s)
			}
		}
	}
	return all
}

// busbwOf works from the time, unless busbw is printed with as many digits.
func busbwOf(bytes int64, factor float64, micros, printed *float64) float64 {
	const fourDigits = 10
	switch {
	case micros == nil || *micros <= 0:
		return 0
	case printed != nil && *printed >= fourDigits:
		return *printed
	}
	return factor * float64(bytes) / *micros / 1e3
}

// busFactor is busbw over algbw: by definition, or else as the fastest row shows it.
func busFactor(table ncclscope.Benchmark) float64 {
	if table.Collective != nil && table.Ranks != nil && *table.Ranks > 0 {
		return table.Collective.BusFactor(*table.Ranks)
	}
	var fastest, factor float64
	for _, row := range table.Rows {
		if row.MeasuredBusBW != nil && row.MeasuredMicros != nil && row.Bytes > 0 && *row.MeasuredBusBW > fastest {
			fastest = *row.MeasuredBusBW
			factor = fastest * *row.MeasuredMicros * 1e3 / float64(row.Bytes)
		}
	}
	return factor
}

func (s samples) largest() int64 { return slices.Max(slices.AppendSeq([]int64{0}, maps.Keys(s))) }

// plateau is the typical busbw at the largest size.
func (s samples) plateau() float64 { return spreadOf(s[s.largest()], sample.mean).median }

// over gives one sample for each repeat: its median over some sizes.
func (s samples) over(sizes []int64) []sample {
	var repeats []sample
	for repeat := 0; ; repeat++ {
		var own []sample
		for _, size := range sizes {
			if repeat < len(s[size]) {
				own = append(own, s[size][repeat])
			}
		}
		if len(own) == 0 {
			return repeats
		}
		repeats = append(repeats, sample{spreadOf(own, sample.outOfPlace).median, spreadOf(own, sample.inPlace).median})
	}
}

func (s sample) outOfPlace() float64 { return s[0] }
func (s sample) inPlace() float64    { return s[1] }
func (s sample) faster() float64     { return max(s[0], s[1]) }

func (s sample) mean() float64 {
	if s[0] == 0 || s[1] == 0 {
		return s.faster()
	}
	return (s[0] + s[1]) / 2
}

// spread describes some bandwidths. Of up to four, the quartiles are the least and the greatest.
type spread struct{ least, low, median, high float64 }

// spreadOf is zero where no sample has that value.
func spreadOf(all []sample, value func(sample) float64) spread {
	var values []float64
	for _, s := range all {
		if v := value(s); v > 0 {
			values = append(values, v)
		}
	}
	if len(values) == 0 {
		return spread{}
	}
	slices.Sort(values)
	last := len(values) - 1
	return spread{values[0], values[last/4], (values[last/2] + values[(last+1)/2]) / 2, values[last-last/4]}
}
