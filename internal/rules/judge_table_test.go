package rules

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/internal/parsed"
)

// judgeShares judges a table of 64 MiB to 8 GiB whose cells reach these shares of the replay's figures.
func judgeShares(t *testing.T, outOfPlace, inPlace []float64) Verdict {
	t.Helper()
	table := sweep{hosts: oneHost, last: 8 << 30, busbw: slices.Repeat([]float64{100}, len(outOfPlace))}
	r := replayAll(t, scenario{files: map[string]string{"table.txt": table.String()}}.job(t))[0]
	for i, outcome := range r.Outcomes {
		measure := func(share float64) parsed.Measurement {
			return parsed.Measurement{Micros: outcome.Micros / share, BusBandwidth: outcome.BusBandwidth * share}
		}
		r.Benchmark.Table.Rows[i].OutOfPlace, r.Benchmark.Table.Rows[i].InPlace = measure(outOfPlace[i]), measure(inPlace[i])
	}
	return Judge(r)
}

func TestTheVerdictCoversTheTable(t *testing.T) {
	sound := []float64{1, 1, 1, 1, 1, 1, 1, 1}
	for _, c := range []struct {
		name                string
		outOfPlace, inPlace []float64
		want                Standing
		extent              Extent
		says                string
	}{
		{"one noisy cell", []float64{1, 1, 1, 1, 0.1, 1, 1, 1}, sound, Normal, "", "100%"},
		{"a noisy last cell", []float64{1, 1, 1, 1, 1, 1, 1, 0.1}, sound, Normal, "", "100%"},
		{"a slow half", sound, slices.Repeat([]float64{0.7}, 8), Slow, ExtentHalf, "in place at 8 GiB, the best of that half"},
		{"two cells at a third", []float64{1, 1, 1, 0.3, 0.3, 1, 1, 1}, sound, Slow, ExtentStretch, "out of place at 1 GiB, the last of 2"},
		{"three rows at half", []float64{1, 1, 0.5, 0.5, 0.5, 1, 1, 1}, nil, Slow, ExtentStretch, "3 slow sizes from 256 MiB"},
		{"two rows at 60%", []float64{1, 1, 0.6, 0.6, 1, 1, 1, 1}, nil, SlightlyLow, ExtentDip, "whether that dip stays"},
		{"one row at a tenth", []float64{1, 1, 1, 0.1, 1, 1, 1, 1}, nil, SlightlyLow, ExtentDip, "at 512 MiB"},
		{"a slow last row", []float64{1, 1, 1, 1, 1, 1, 1, 0.6}, nil, Slow, ExtentEnd, "at 8 GiB"},
		{"all alike slow", slices.Repeat([]float64{0.3}, 8), nil, Slow, "", "30%"},
		{"a lone row whose halves disagree", []float64{0.1}, []float64{1}, CannotTell, ExtentDip, "noise or a fault"},
	} {
		if c.inPlace == nil {
			c.inPlace = c.outOfPlace
		}
		verdict := judgeShares(t, c.outOfPlace, c.inPlace)
		extent := cmp.Or(verdict.Shortfall, &Shortfall{}).Extent
		if verdict.Standing != c.want || extent != c.extent || !strings.Contains(verdict.Reason, c.says) {
			t.Errorf("%s: got %s %q (%s), want %s %q (%s)", c.name, verdict.Standing, extent, verdict.Reason, c.want, c.extent, c.says)
		}
	}
}

func TestOneSoundCycleProvesTheHardware(t *testing.T) {
	judge := func(cycles ...float64) Verdict {
		table := sweep{hosts: twoHosts, busbw: slices.Repeat([]float64{10}, len(cycles))}
		r := replayAll(t, scenario{log: table.String()}.job(t))[0]
		if r.Benchmark.Cluster.Firm() {
			t.Fatal("the NICs are not assumed")
		}
		last := r.Outcomes[len(cycles)-1]
		for i, share := range cycles {
			m := parsed.Measurement{Micros: last.Micros / share, BusBandwidth: last.BusBandwidth * share}
			row := &r.Benchmark.Table.Rows[i]
			r.Outcomes[i], row.Bytes, row.OutOfPlace, row.InPlace = last, 8<<30, m, m
		}
		return Judge(r)
	}
	for _, c := range []struct {
		cycles []float64
		want   Standing
	}{
		{[]float64{0.1, 0.1, 0.1, 1}, Slow}, {[]float64{1, 1, 0.1, 1}, Slow}, {[]float64{1, 0.95, 1, 1}, Normal},
		{[]float64{0.1, 0.1, 0.1, 0.1}, CannotTell}, {[]float64{0.1, 0.1, 0.1, 0.4}, CannotTell},
	} {
		if got := judge(c.cycles...); got.Standing != c.want {
			t.Errorf("cycles at %v are %s (%s), want %s", c.cycles, got.Standing, got.Reason, c.want)
		}
	}
}

func TestANormalShortSweepClaimsNoPeak(t *testing.T) {
	table := sweep{hosts: oneHost, last: 32 << 20, busbw: []float64{120, 160, 190}}
	verdict := Judge(replayAll(t, scenario{log: table.String()}.job(t))[0])
	if verdict.Standing != Normal || !strings.Contains(verdict.Reason, "the peak is not measured") {
		t.Errorf("got %s: %s", verdict.Standing, verdict.Reason)
	}
}
