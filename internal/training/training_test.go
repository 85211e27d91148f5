package training

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// arrivals makes the traces of one group from when each rank reaches each all_reduce, on a true clock.
// Each takes 100 µs once all are there, and each rank's clock is a second ahead of the last one's.
func arrivals(byOperation ...[]float64) []*parsed.Trace {
	size := len(byOperation[0])
	traces := make([]*parsed.Trace, size)
	for rank := range traces {
		skew := 1e6 * float64(rank)
		t := &parsed.Trace{Rank: rank, WorldSize: size, Timeline: true, Start: skew, Line: parse.Line{Path: fmt.Sprint("run/", rank), Number: 1},
			Groups: []parsed.TracedGroup{{Name: "0", Size: size, Members: []parsed.RankRange{{Stride: 1, Count: size}}}}}
		for _, at := range byOperation {
			end := quantile(append([]float64(nil), at...), 1) + 100
			o := parsed.TracedOperation{Collective: parse.AllReduce, Bytes: 8 << 20, Sequence: -1, Step: -1, Start: at[rank] + skew, Micros: end - at[rank]}
			for i := range o.Overlap.Exposed {
				o.Overlap.Exposed[i] = math.MaxUint8
			}
			t.Operations, t.Micros = append(t.Operations, o), end
		}
		traces[rank] = t
	}
	return traces
}

// secondIsLate has rank 1 come 400 µs late to each of six operations, at uneven intervals.
func secondIsLate() []*parsed.Trace {
	var operations [][]float64
	for _, at := range []float64{1000, 3000, 4500, 8000, 9000, 13000} {
		operations = append(operations, []float64{at, at + 400, at, at})
	}
	return arrivals(operations...)
}

func only(t *testing.T, traces []*parsed.Trace) (*Recording, *Kind) {
	t.Helper()
	recordings := record(traces)
	if len(recordings) != 1 || len(recordings[0].Kinds()) != 1 {
		t.Fatalf("want one recording of one kind, got %d recordings", len(recordings))
	}
	return recordings[0], recordings[0].Kinds()[0]
}

func expecting(micros float64) func(*Kind) *Expectation {
	return func(*Kind) *Expectation {
		return &Expectation{Micros: micros, Slowest: micros, AtPeak: micros * 3 / 4, Firm: true}
	}
}

var roughly = cmp.Comparer(func(a, b float64) bool { return math.Abs(a-b) < 0.01 })

func TestTheSplitNeedsNoCommonClock(t *testing.T) {
	recording, kind := only(t, secondIsLate())
	recording.Expect(expecting(100))
	transfer, exact := kind.Transfer()
	waited, _ := kind.Waited()
	if transfer != 100 || !exact || waited != 400 || kind.Verdict() != Normal {
		t.Errorf("transfer %v (exact %t), waited %v, %s", transfer, exact, waited, kind.Verdict())
	}
	want := Step{Micros: 13500, Idle: 11100, Communicating: 2400, Exposed: 2400, Waiting: 1800, Hardware: 450, Small: 150}
	if diff := cmp.Diff(want, recording.Divide(expecting(100)), roughly); diff != "" {
		t.Error(diff)
	}
	if late := recording.Late(); late == nil || len(late.Ranks) != 1 || late.Ranks[0].Number != 1 || math.Round(late.Micros) != 2400 {
		t.Errorf("late: %+v", late)
	}
}

func TestNothingIsSlowOnAnUpperBoundOrOnGuessedHardware(t *testing.T) {
	verdict := func(traces []*parsed.Trace, expected Expectation) Verdict {
		recording, kind := only(t, traces)
		recording.Expect(func(*Kind) *Expectation { return &expected })
		return kind.Verdict()
	}
	quick := Expectation{Micros: 20, Slowest: 25, AtPeak: 15, Firm: true}
	guessed := quick
	guessed.Firm = false
	got := []Verdict{verdict(secondIsLate(), quick), verdict(secondIsLate()[:3], quick), verdict(secondIsLate(), guessed)}
	if diff := cmp.Diff([]Verdict{Slow, CannotTell, CannotTell}, got); diff != "" {
		t.Error(diff)
	}
}

func TestATransferBesideComputationMayTakeLonger(t *testing.T) {
	traces := secondIsLate()
	recording, kind := only(t, traces)
	if recording.Expect(expecting(60)); kind.Verdict() != Slow {
		t.Fatalf("alone on the GPU: %s", kind.Verdict())
	}
	for i := range traces[2].Operations {
		traces[2].Operations[i].Overlap.Computing[12], traces[2].Operations[i].Overlap.Computing[13] = math.MaxUint8, math.MaxUint8
		traces[2].Operations[i].Overlap.Computing[14], traces[2].Operations[i].Overlap.Computing[15] = math.MaxUint8, math.MaxUint8
	}
	if kind.Verdict() != Normal {
		t.Errorf("beside computation: %s", kind.Verdict())
	}
}

func TestARecordingThatBeginsLaterIsAlignedByTheRhythmOfItsEnds(t *testing.T) {
	traces := secondIsLate()
	traces[1].Operations = traces[1].Operations[2:]
	traces[3].Operations = traces[3].Operations[:5]
	_, kind := only(t, traces)
	var whole []float64
	for _, o := range kind.Operations {
		if o.whole {
			whole = append(whole, o.kernels[0].Start, o.transfer)
		}
	}
	if diff := cmp.Diff([]float64{4500, 100, 8000, 100, 9000, 100}, whole); diff != "" {
		t.Error(diff)
	}
}

func TestTracesOfTwoRunsAreNotMatched(t *testing.T) {
	var other [][]float64
	for _, at := range []float64{1000, 5000, 6000, 7000, 15000, 16000} {
		other = append(other, []float64{at, at, at, at})
	}
	mixed := slices.Concat(secondIsLate()[:2], arrivals(other...)[2:])
	recording, kind := only(t, mixed)
	if _, exact := kind.Transfer(); exact || recording.Late() != nil {
		t.Error("kernels that did not run together were split into waiting and transfer")
	}
}

func TestRanksThatTakeTurnsAreNotLate(t *testing.T) {
	var operations [][]float64
	for i := range 16 {
		at := []float64{0, 0, 0, 0}
		at[i%4] = 800
		for rank := range at {
			at[rank] += 2000 * float64(i)
		}
		operations = append(operations, at)
	}
	if recording, _ := only(t, arrivals(operations...)); recording.Late() != nil {
		t.Errorf("late: %+v", recording.Late())
	}
}

func TestAProfilerThatStartedEarlyIsNoWaiting(t *testing.T) {
	traces := arrivals([]float64{1000, 6000}, []float64{7000, 7000}, []float64{9000, 9000})
	traces[1].Start, traces[1].Micros = traces[1].Start+5000, traces[1].Micros-5000
	recording, _ := only(t, traces)
	if step := recording.Divide(expecting(100)); math.Round(step.Waiting) != 0 || math.Round(step.HeadStart) != 5000 || math.Round(step.Micros) != 4100 {
		t.Errorf("%+v", step)
	}
}

func TestTracesAreSortedIntoRuns(t *testing.T) {
	stepped := func(path string, rank, step int) *parsed.Trace {
		trace := arrivals([]float64{0, 0})[rank]
		trace.Line.Path, trace.Steps, trace.Operations[0].Step = path, 1, step
		return trace
	}
	for name, c := range map[string]struct {
		traces []*parsed.Trace
		want   []string
	}{
		"a schedule that repeats": {[]*parsed.Trace{stepped("a/0", 0, 5), stepped("a/1", 1, 5), stepped("a/2", 0, 9), stepped("a/3", 1, 9)},
			[]string{"a/0 2 ranks 2 steps"}},
		"two folders, one lacking a rank": {[]*parsed.Trace{stepped("a/0", 0, 5), stepped("b/0", 0, 5), stepped("b/1", 1, 5)},
			[]string{"a/0 1 ranks 1 steps", "b/0 2 ranks 1 steps"}},
		"a folder for each rank": {[]*parsed.Trace{stepped("a/0/t", 0, 5), stepped("a/1/t", 1, 5), stepped("b/0/t", 0, 5), stepped("b/1/t", 1, 5)},
			[]string{"a/0/t 2 ranks 1 steps", "b/0/t 2 ranks 1 steps"}},
	} {
		var got []string
		for _, r := range record(c.traces) {
			got = append(got, fmt.Sprint(r.Line().Path, " ", len(r.Ranks), " ranks ", r.Steps(), " steps"))
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Error(name, diff)
		}
	}
}

func TestInspectorRecordsMatchByNumberThoughSomeAreLost(t *testing.T) {
	traces := secondIsLate()
	for rank, trace := range traces {
		trace.Timeline, trace.Rank, trace.WorldSize, trace.PID = false, -1, 0, 100+rank
		trace.Groups = []parsed.TracedGroup{{Name: "0xabc", Size: 4, Rank: rank}}
		for i := range trace.Operations {
			trace.Operations[i].Sequence, trace.Operations[i].Start = int64(i), 0
		}
	}
	traces[0].Operations = traces[0].Operations[2:]
	recording, kind := only(t, traces)
	transfer, exact := kind.Transfer()
	if late := recording.Late(); transfer != 100 || !exact || late == nil || len(late.Ranks) != 1 || late.Ranks[0].Number != 1 {
		t.Errorf("transfer %v (exact %t), late %+v", transfer, exact, late)
	}
}
