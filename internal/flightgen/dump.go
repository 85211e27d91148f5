package flightgen

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	json "github.com/go-json-experiment/json/v1"
)

// object is a dictionary that keeps its order: keys and values by turns.
type object []any

// pair is a tuple of two.
type pair [2]string

// MarshalJSON implements json.Marshaler.
func (o object) MarshalJSON() ([]byte, error) {
	fields := map[string]any{}
	for i := 0; i < len(o); i += 2 {
		if key := o[i].(string); key != "frames" { // PyTorch's JSON has none
			fields[key] = o[i+1]
		}
	}
	return json.Marshal(fields)
}

// HasDump reports whether a rank lived to write one.
func (r *Run) HasDump(rank int) bool { return r.ranks[rank].fault.Kind != Killed }

// Pickle returns a rank's dump as PyTorch writes it on a timeout.
func (r *Run) Pickle(rank int) []byte { return pickled(r.dump(rank)) }

// JSON returns it as PyTorch's debug server sends it.
func (r *Run) JSON(rank int) []byte {
	data, _ := json.Marshal(r.dump(rank)) // of numbers and text alone
	return data
}

// Write saves the pickles in a folder, under PyTorch's names.
func (r *Run) Write(folder string) error {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	for rank := range r.ranks {
		if r.HasDump(rank) {
			if err := os.WriteFile(filepath.Join(folder, "comm_lib_trace_rank_"+strconv.Itoa(rank)), r.Pickle(rank), 0o644); err != nil {
				return err
			}
		}
	}
	return nil
}

// counters are what a process group counts.
type counters struct{ collectives, transfers, enqueued, completed int }

func (r *Run) dump(rank int) object {
	j, p := r.job, &r.ranks[rank]
	enqueued, seenFinished := min((p.finished/j.SyncEvery+1)*j.SyncEvery, p.lastCall), p.finished
	if p.fault.Kind == FailedGPU && p.finished > p.fault.Call {
		enqueued, seenFinished = max(min(enqueued, (p.fault.Call/j.SyncEvery+1)*j.SyncEvery), p.finished), p.fault.Call
	}
	var groups [len(descriptions)]counters
	entries, record := []any{}, 0
	for i, call := range p.program[:enqueued] {
		group := &groups[call.Dimension]
		if call.Dimension == Pipeline {
			group.transfers++
			group.enqueued = group.transfers
		} else {
			group.collectives++
			group.enqueued = group.collectives
		}
		state := "scheduled"
		if i < seenFinished {
			state, group.completed = "completed", group.enqueued
		} else if j.Timing && i == p.finished && i < p.lastStart {
			state = "started"
		}
		states, names := []string{state}, []string{r.name(rank, call)}
		if j.Batched && call.Dimension == Pipeline {
			states, names = []string{"scheduled", state}, append(names, "nccl:coalesced")
		}
		for k, state := range states {
			entries = append(entries, r.entry(rank, i, record, names[k], state, *group))
			record++
		}
	}
	if j.Buffer != nil {
		entries = entries[max(0, len(entries)-j.Buffer(rank)):]
	}
	kept := []any{}
	for _, entry := range entries {
		if entry := entry.(object); !j.UnfinishedOnly || entry[len(entry)-1] != "completed" {
			kept = append(kept, entry)
		}
	}
	var configs, status object
	for dimension, group := range groups {
		if group.enqueued == 0 {
			continue
		}
		name := j.groupName(rank, Dimension(dimension))
		members := strings.ReplaceAll(fmt.Sprint(j.Members(rank, Dimension(dimension))), " ", ", ")
		configs = append(configs, name, object{"name", name, "desc", descriptions[dimension], "ranks", members})
		if group.completed == 0 {
			group.completed = -1
		}
		status = append(status, strconv.Itoa(dimension), object{
			"last_enqueued_collective", group.enqueued, "last_started_collective", -1,
			"last_completed_collective", group.completed,
		})
	}
	return object{
		"version", "2.10", "pg_config", configs, "comm_lib_version", "2.27.5", "pg_status", status, "entries", kept,
	}
}

func (r *Run) name(rank int, call Call) string {
	if arrow, isTransfer := map[string]string{"send": "->", "recv": "<-"}[call.Operation]; isTransfer {
		return fmt.Sprintf("nccl:%s %d%s%d", call.Operation, r.job.stage(rank), arrow, call.Peer)
	}
	return "nccl:" + call.Operation
}

var start = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func (r *Run) entry(rank, place, record int, name, state string, group counters) object {
	p := &r.ranks[rank]
	call := p.program[place]
	at := func(millis int32) any {
		when := start.Add(time.Duration(millis) * time.Millisecond)
		if r.job.Skew != nil {
			when = when.Add(r.job.Skew(rank))
		}
		return int(when.UnixNano())
	}
	created, completed := at(p.clock+1), any(nil)
	if place < len(p.arrivals) {
		created = at(p.arrivals[place])
	}
	if state == "completed" {
		completed = at(p.ends[place] + 50)
	}
	output := call.Elements
	switch call.Operation {
	case "_all_gather_base":
		output *= r.job.Tensor
	case "_reduce_scatter_base":
		output /= r.job.Tensor
	}
	return object{
		"frames", framesOf(call), "record_id", record, "pg_id", int(call.Dimension),
		"process_group", pair{r.job.groupName(rank, call.Dimension), descriptions[call.Dimension]},
		"thread_name", "python", "thread_id", "140001", "collective_seq_id", group.collectives, "p2p_seq_id", group.transfers,
		"op_id", group.collectives + group.transfers, "profiling_name", name, "time_created_ns", created,
		"input_sizes", []any{[]any{call.Elements}}, "input_dtypes", []any{"BFloat16"},
		"output_sizes", []any{[]any{output}}, "output_dtypes", []any{"BFloat16"},
		"time_discovered_started_ns", nil, "time_discovered_completed_ns", completed, "retired", state == "completed",
		"timeout_ms", 600000, "is_p2p", call.Dimension == Pipeline, "state", state,
	}
}

// frame is pickled once, and referred to from then on.
type frame struct {
	function, file string
	line           int
}

// framesOf returns a stack as deep as that of a model of a few nested modules.
func framesOf(call Call) []any {
	const torch, own = "/opt/env/lib/python3.12/site-packages/torch/", "/home/ada/project/"
	frames := []any{
		frame{call.Operation, torch + "distributed/distributed_c10d.py", 2900},
		frame{"wrapper", torch + "distributed/c10d_logger.py", 81},
		frame{call.Function, own + "parallel.py", call.Line},
	}
	for depth := range 5 {
		frames = append(frames,
			frame{"forward", own + "model.py", 120 + depth},
			frame{"_call_impl", torch + "nn/modules/module.py", 1784}, frame{"_wrapped_call_impl",
				torch + "nn/modules/module.py", 1773})
	}
	return append(frames, frame{"train", own + "train.py", 210}, frame{"<module>", own + "train.py", 260})
}
