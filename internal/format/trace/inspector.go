package trace

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// inspectorRecord is one line of an NCCL Inspector's file: one finished operation of one rank.
type inspectorRecord struct {
	Header struct {
		ID    string `json:"id"`
		Name  string `json:"comm_name"`
		Rank  int    `json:"rank"`
		Size  int    `json:"n_ranks"`
		Nodes int    `json:"nnodes"`
	} `json:"header"`
	Metadata struct {
		Host    string  `json:"hostname"`
		PID     int     `json:"pid"`
		Written float64 `json:"dump_timestamp_us"`
	} `json:"metadata"`
	Collective *struct {
		Name     string  `json:"coll"`
		Sequence int64   `json:"coll_sn"`
		Bytes    int64   `json:"coll_msg_size_bytes"`
		Micros   float64 `json:"coll_exec_time_us"`
		Timing   string  `json:"coll_timing_source"`
	} `json:"coll_perf"`
	PointToPoint *struct {
		Bytes  int64   `json:"p2p_msg_size_bytes"`
		Micros float64 `json:"p2p_exec_time_us"`
		Timing string  `json:"p2p_timing_source"`
	} `json:"p2p_perf"`
}

// timedByEnqueue marks a record whose time is how long the call took to enqueue, which says nothing of the transfer.
const timedByEnqueue = "collective_cpu"

// isInspector reports whether a file that starts with these bytes holds NCCL Inspector's records.
func isInspector(head []byte) bool {
	first, _, _ := bytes.Cut(bytes.TrimLeft(head, " \t\r\n"), newline)
	return bytes.HasPrefix(first, []byte("{")) && bytes.Contains(first, []byte(`"inspector_output_format_version"`))
}

// isInspectorMetrics reports whether a file is what the Inspector writes for Prometheus.
func isInspectorMetrics(head []byte) bool {
	head = bytes.TrimLeft(head, " \t\r\n")
	return bytes.HasPrefix(head, []byte("nccl_bus_bandwidth_gbs{")) ||
		bytes.HasPrefix(head, []byte("nccl_p2p_bus_bandwidth_gbs{"))
}

// errInspectorMetrics is why such a file is of no use.
var errInspectorMetrics = errors.New("these are NCCL Inspector's averages for Prometheus, in which waiting " +
	"cannot be told from transfer; unset NCCL_INSPECTOR_PROM_DUMP to get its records")

// readInspector reads NCCL Inspector's records, and gives a trace for each process. A line that is
// no record is a problem, and the others still count: a job that is killed leaves its last line cut.
func readInspector(in *format.Input, r io.Reader) error {
	processes := inspectedProcesses{byID: map[processID]*inspectedProcess{}}
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxValueBytes)
	for number := 1; lines.Scan(); number++ {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		if number > maxOperations {
			return fmt.Errorf("this file is past the limit of %d NCCL Inspector records; pass a part of it",
				maxOperations)
		}
		var record inspectorRecord
		if json.Unmarshal(lines.Bytes(), &record, lenient) == nil && record.isSound() {
			processes.add(&record, parse.Line{Path: in.Path, Number: number, Text: timeField(lines.Bytes())})
		} else {
			in.Doubt(parse.Line{Path: in.Path, Number: number},
				"this line is not a whole record of NCCL Inspector; it and any like it were passed over")
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("NCCL Inspector's records cannot be read: %w", err)
	}
	if len(processes.traces) == 0 {
		return errors.New("none of these NCCL Inspector records is whole and has a kernel's time")
	}
	in.Found(parse.KindInspector)
	in.Docs.Traces = processes.traces
	return nil
}

func (r *inspectorRecord) isSound() bool {
	h := r.Header
	return h.ID != "" && 0 <= h.Rank && h.Rank < h.Size && h.Size <= parsed.MaxRanks &&
		0 <= h.Nodes && h.Nodes <= h.Size &&
		(r.Collective != nil || r.PointToPoint != nil)
}

// timeField returns the stretch of a record that gives its time, as evidence.
func timeField(line []byte) string {
	const name = `_exec_time_us"`
	at := bytes.Index(line, []byte(name))
	if at < 0 {
		return ""
	}
	field := line[bytes.LastIndexByte(line[:at], '"')+1:]
	if end := bytes.IndexAny(field, ",}"); end >= 0 {
		field = field[:end]
	}
	return words.Printable(string(field[:min(len(field), 64)]))
}

type processID struct {
	host string
	pid  int
}

type inspectedProcess struct {
	trace  *parsed.Trace
	groups map[string]int // by the communicator's id
}

type inspectedProcesses struct {
	byID   map[processID]*inspectedProcess
	traces []*parsed.Trace
}

func (all *inspectedProcesses) add(r *inspectorRecord, line parse.Line) {
	operation, timed := r.operation()
	if !timed {
		return
	}
	id := processID{r.Metadata.Host, r.Metadata.PID}
	p := all.byID[id]
	if p == nil {
		trace := &parsed.Trace{
			Rank: -1, Device: -1, Host: words.Printable(id.host), PID: id.pid, Start: r.Metadata.Written, Line: line,
		}
		p = &inspectedProcess{trace, map[string]int{}}
		all.byID[id], all.traces = p, append(all.traces, trace)
	}
	t, h := p.trace, r.Header
	at, known := p.groups[h.ID]
	if !known {
		at, p.groups[h.ID] = len(t.Groups), len(t.Groups)
		t.Groups = append(t.Groups, parsed.TracedGroup{
			Name: words.Printable(h.ID), Description: words.Printable(h.Name), Size: h.Size,
			Nodes: h.Nodes, Rank: h.Rank,
		})
	}
	operation.Group, operation.Line = at, line
	t.Operations = append(t.Operations, operation)
	t.Micros = max(t.Micros, r.Metadata.Written-t.Start)
}

// operation reports false for a record without a kernel's time.
// Its Start is left 0: a record says only when it was written.
func (r *inspectorRecord) operation() (parsed.TracedOperation, bool) {
	operation, timing := parsed.TracedOperation{Sequence: -1, Step: -1}, ""
	if c := r.Collective; c != nil {
		operation.Collective, operation.Sequence = collectiveOf(c.Name), c.Sequence
		operation.Bytes, operation.Micros, timing = c.Bytes, c.Micros, c.Timing
		operation.PerRank = slices.Contains([]parse.Collective{parse.AllGather, parse.ReduceScatter},
			operation.Collective)
	} else {
		p := r.PointToPoint
		operation.Collective, operation.Bytes, operation.Micros, timing = parse.SendRecv, p.Bytes, p.Micros, p.Timing
	}
	if operation.Bytes < 0 || operation.Bytes > maxElements {
		operation.Bytes = 0
	}
	operation.Overlap.Exposed = sliced(span{0, 1}, span.length)
	return operation, timing != timedByEnqueue && operation.Micros > 0 && operation.Micros < math.MaxInt64
}
