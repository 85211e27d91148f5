package replayview

import (
	"fmt"
	"io"
	"math"
	"slices"

	json "github.com/go-json-experiment/json/v1"

	"github.com/ncclscope/ncclscope/internal/replay"
)

// event is an entry of the Trace Event Format: a complete slice (X) or a name (M).
type event struct {
	Name     string         `json:"name"`
	Category string         `json:"cat,omitempty"`
	Kind     string         `json:"ph"`
	Process  int            `json:"pid"`
	Thread   int            `json:"tid"`
	Start    float64        `json:"ts"`
	Duration float64        `json:"dur"`
	Args     map[string]any `json:"args"`
}

type taskName struct {
	rank, channel int
	task          string
}

// lane is one track. Slices on a track may not overlap, so a task with several transfers under way has several.
type lane struct {
	thread int
	free   float64
}

// WriteTrace writes a timeline that Perfetto opens, with a process for each rank and a thread for each task.
func WriteTrace(w io.Writer, timeline replay.Timeline) error {
	events := []event{}
	lanes, named, threads := map[taskName][]lane{}, map[int]bool{}, 0
	for _, step := range timeline.Steps {
		// Viewers keep process 0 for the kernel, and count whole nanoseconds.
		process, start, end := step.Rank+1, math.Round(step.Start*1e3), math.Round(step.End*1e3)
		if !named[process] {
			named[process] = true
			events = append(events, event{Name: "process_name", Kind: "M", Process: process, Args: map[string]any{"name": fmt.Sprintf("rank %d", step.Rank)}})
		}
		task := taskName{step.Rank, step.Channel, step.Task}
		at := slices.IndexFunc(lanes[task], func(l lane) bool { return l.free <= start })
		if at < 0 {
			threads++
			at, lanes[task] = len(lanes[task]), append(lanes[task], lane{thread: threads})
			name := fmt.Sprintf("channel %02d %s", step.Channel, step.Task)
			events = append(events, event{Name: "thread_name", Kind: "M", Process: process, Thread: threads, Args: map[string]any{"name": name}})
		}
		lanes[task][at].free = end
		args := map[string]any{"bytes": step.Bytes}
		if step.Alike > 1 {
			args["like_tasks"] = step.Alike
		}
		events = append(events,
			event{step.Name, step.Phase, "X", process, lanes[task][at].thread, start / 1e3, (end - start) / 1e3, args})
	}
	return json.NewEncoder(w).Encode(map[string]any{
		"traceEvents": events,
		"otherData":   map[string]any{"omissions": append([]string{}, timeline.Omissions...)},
	})
}
