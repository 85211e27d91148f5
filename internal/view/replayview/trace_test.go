package replayview

import (
	"bytes"
	"testing"

	json "github.com/go-json-experiment/json/v1"
	"github.com/google/go-cmp/cmp"

	"github.com/ncclscope/ncclscope/internal/replay"
)

func TestOverlappingStepsGetTracksOfTheirOwn(t *testing.T) {
	step := func(rank int, start, end float64) replay.Step {
		return replay.Step{Rank: rank, Task: "proxy", Name: "forward", Start: start, End: end, Alike: 1}
	}
	var out bytes.Buffer
	if err := WriteTrace(&out, replay.Timeline{Steps: []replay.Step{step(0, 1, 4), step(0, 2, 6), step(1, 2, 3), step(0, 4, 5)}}); err != nil {
		t.Fatal(err)
	}
	var trace struct{ TraceEvents []event }
	if err := json.Unmarshal(out.Bytes(), &trace); err != nil {
		t.Fatal(err)
	}
	var tracks [][2]int
	var names []any
	for _, e := range trace.TraceEvents {
		if e.Kind == "X" {
			tracks = append(tracks, [2]int{e.Process, e.Thread})
		} else if e.Name == "process_name" {
			names = append(names, e.Args["name"])
		}
	}
	if diff := cmp.Diff([][2]int{{1, 1}, {1, 2}, {2, 3}, {1, 1}}, tracks) + cmp.Diff([]any{"rank 0", "rank 1"}, names); diff != "" {
		t.Error(diff)
	}
}
