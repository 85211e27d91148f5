package trace

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/tracegen"
	"github.com/ncclscope/ncclscope/parse"
)

const opening = `{"schemaVersion": 1, "deviceProperties": [{"id": 0, "name": "NVIDIA L4"}, {"id": 1, "name": "NVIDIA H200"}],
"distributedInfo": {"backend": "nccl", "rank": 5, "world_size": 64, "nccl_version": "2.21.5"}, "traceEvents": [
`

func profileOf(events ...string) string { return opening + strings.Join(events, ",\n") + "\n]}" }

func kernelEvent(name string, start, micros float64, args string) string {
	return fmt.Sprintf("{\"ph\": \"X\", \"cat\": \"kernel\",\n\"name\": %q,\n\"ts\": %f, \"dur\": %f, \"args\": {\"device\": 1%s}}",
		name, start, micros, args)
}

func cpuEvent(category, name string, thread int, start, micros float64, args string) string {
	return fmt.Sprintf(`{"ph": "X", "cat": %q, "name": %q, "tid": %d, "ts": %f, "dur": %f, "args": {%s}}`, category, name, thread, start, micros, args)
}

func mustRead(t *testing.T, text string) *parsed.Trace {
	t.Helper()
	if !isProfile([]byte(text[:min(len(text), format.HeadBytes)])) {
		t.Fatal("not recognised")
	}
	trace, err := readProfile("t.json", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return trace
}

func TestAKernelsArgumentsGiveItsCollectiveAndGroup(t *testing.T) {
	trace := mustRead(t, profileOf(
		kernelEvent("gemm", 0, 50, ""),
		kernelEvent("ncclDevKernel_AllGather_RING_LL(ncclDevKernelArgsStorage<4096ul>)", 100, 80,
			`, "Collective name": "_allgather_base", "In msg nelems": 1000, "Out msg nelems": 8000, "dtype": "BFloat16", "Group size": 8,
			"Process Group Name": "7", "Process Group Description": "mesh_dp", "Process Group Ranks": "[5, 13, 21, ..., 61]", "Seq": 12`)))
	if trace.Rank != 5 || trace.WorldSize != 64 || trace.GPU != "NVIDIA H200" || trace.Version != parse.NewVersion(2, 21, 5) {
		t.Errorf("header: %+v", trace)
	}
	group := parsed.TracedGroup{Name: "7", Description: "mesh_dp", Size: 8, Members: []parsed.RankRange{{First: 5, Stride: 8, Count: 8}}, Rank: -1}
	if diff := cmp.Diff([]parsed.TracedGroup{group}, trace.Groups); diff != "" {
		t.Error(diff)
	}
	got := trace.Operations[0]
	got.Overlap = parsed.Overlap{}
	want := parsed.TracedOperation{Collective: parse.AllGather, Bytes: 16000, Datatype: "bfloat16", Sequence: 12, Step: -1, Micros: 80,
		Line: parse.Line{Path: "t.json", Number: 7, Text: "ncclDevKernel_AllGather_RING_LL"}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAnOldTraceTakesTheSizeFromTheCallThatLaunchedTheKernel(t *testing.T) {
	const generic = "ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t(ncclDevComm*)"
	trace := mustRead(t, profileOf(
		kernelEvent(generic, 900, 10, `, "correlation": 1`),
		kernelEvent(generic, 920, 10, `, "correlation": 2`),
		kernelEvent(generic, 940, 10, `, "correlation": 3`),
		kernelEvent(generic, 960, 10, `, "correlation": 4`),
		cpuEvent("user_annotation", "ProfilerStep#3", 1, 0, 500, ""),
		cpuEvent("user_annotation", "ProfilerStep#4", 1, 500, 5, ""),
		cpuEvent("user_annotation", "nccl:all_to_all", 1, 10, 20, `"Input Dims": [[6, 4]], "Input type": ["long int"]`),
		cpuEvent("cuda_runtime", "cudaLaunchKernel", 1, 15, 2, `"correlation": 1`),
		cpuEvent("cuda_runtime", "cudaLaunchKernel", 2, 16, 2, `"correlation": 2`),
		cpuEvent("user_annotation", "nccl:_all_gather_base", 1, 50, 20, `"Input Dims": [[9]], "Input type": ["float"]`),
		cpuEvent("cuda_runtime", "cudaLaunchKernel", 1, 55, 2, `"correlation": 3`),
		cpuEvent("cuda_driver", "cuLaunchKernelEx", 1, 60, 2, `"correlation": 4`)))
	var got []string
	for _, o := range trace.Operations {
		got = append(got, fmt.Sprint(o.Collective, " ", o.Bytes, " step ", o.Step))
	}
	// The second was launched by another thread, and the last two share one call's bytes.
	want := []string{"alltoall 192 step 3", "sendrecv 0 step 3", "all_gather 0 step 3", "all_gather 0 step 3"}
	if diff := cmp.Diff(want, got); diff != "" || trace.Steps != 1 {
		t.Error(trace.Steps, "steps", diff)
	}
}

func TestTimeBesideComputationOrAnEarlierKernelIsNotExposed(t *testing.T) {
	const epoch = 1.7e15 // microseconds since 1970, as older traces count
	trace := mustRead(t, profileOf(
		kernelEvent("ncclDevKernel_Generic(x)", epoch, 160, `, "stream": 1`),
		kernelEvent("ncclDevKernel_Generic(x)", epoch+120, 160, `, "stream": 2`),
		kernelEvent("gemm", epoch, 30, ""), kernelEvent("vllm::cross_device_reduce_1stage", epoch+20, 20, "")))
	total := func(shares [16]uint8) (micros float64) {
		for _, share := range shares {
			micros += 10 * float64(share) / math.MaxUint8
		}
		return micros
	}
	first, second := trace.Operations[0].Overlap, trace.Operations[1].Overlap
	got := []float64{total(first.Exposed), total(first.Computing), total(first.Communicating), total(second.Exposed),
		trace.ComputeMicros, trace.ForeignMicros, trace.Micros, float64(len(trace.Groups))}
	if diff := cmp.Diff([]float64{120, 40, 40, 120, 40, 20, 280, 2}, got); diff != "" {
		t.Error(diff)
	}
}

func TestAListOfRanksIsContinuedOnlyWhereItIsRegular(t *testing.T) {
	for _, c := range []struct {
		list rankList
		size int
		want []parsed.RankRange
	}{
		{"[]", 64, []parsed.RankRange{{First: 0, Stride: 1, Count: 64}}},
		{"[]", 8, nil},
		{"[0, 2, 4, ...]", 32, []parsed.RankRange{{First: 0, Stride: 2, Count: 32}}},
		{"[0, 1, 2, ..., 63]", 32, nil},
		{"[0, 1, 8, 9, ...]", 16, nil},
		{"[0, 1, 8, 9]", 4, []parsed.RankRange{{First: 0, Stride: 1, Count: 2}, {First: 8, Stride: 1, Count: 2}}},
		{"[0, 1]", 4, nil},
	} {
		if diff := cmp.Diff(c.want, c.list.members(c.size, 64)); diff != "" {
			t.Error(c.list, diff)
		}
	}
}

func TestAUselessTraceIsRefusedWithItsCause(t *testing.T) {
	whole := profileOf(kernelEvent("ncclKernel_AllReduce_RING_LL_Sum_float", 0, 5, ""))
	for _, c := range []struct{ text, cause string }{
		{whole[:len(whole)-20], "cut off at line"},
		{strings.TrimSuffix(whole, "]}"), "cut off at line"},
		{strings.Replace(whole, `"dur"`, `dur`, 1), "stops being JSON after line 2"},
		{strings.Replace(whole, `"rank": 5`, `"rank": "five"`, 1), `"rank", near line 2, has another type`},
		{profileOf(kernelEvent("gemm", 0, 5, "")), "no NCCL kernel"},
		{profileOf(cpuEvent("cpu_op", "aten::mm", 1, 0, 5, `"External id": 3`)), "ProfilerActivity.CUDA"},
		{`{"traceEvents": [{"name": "Paint", "cat": "blink", "ph": "X", "ts": 1, "dur": 2}]}`, "not from the PyTorch profiler"},
		{`{"traceEvents": 3}`, "not a list"},
		{profileOf(kernelEvent("ncclKernel_Reduce", 0, 5, ""), kernelEvent("ncclKernel_Reduce", 0, 5, `, "device": 0`)), "several GPUs"},
	} {
		if _, err := readProfile("t.json", strings.NewReader(c.text)); err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("want %q, got %v", c.cause, err)
		}
	}
}

// endless repeats one byte.
type endless byte

func (e endless) Read(p []byte) (int, error) {
	return copy(p, bytes.Repeat([]byte{byte(e)}, len(p))), nil
}

func TestAValueWithoutEndIsRefused(t *testing.T) {
	_, err := readProfile("t.json", io.MultiReader(strings.NewReader(opening+`{"name": "`), endless('x')))
	if err == nil || !strings.Contains(err.Error(), "past the limit of 64 MiB") {
		t.Error(err)
	}
}

func inspectorLine(pid, rank int, perf string) string {
	return fmt.Sprintf(`{"header":{"id":"0xabc","comm_name":"dp","rank":%d,"n_ranks":4,"nnodes":2},"metadata":{`+
		`"inspector_output_format_version":"v4.0","dump_timestamp_us":1800000000000000,"hostname":"elm1","pid":%d},%s}`+"\n", rank, pid, perf)
}

var inspected = inspectorLine(70, 1, `"coll_perf":{"coll":"AllGather","coll_sn":9,"coll_msg_size_bytes":4096,"coll_exec_time_us":55}`) +
	inspectorLine(70, 1, `"coll_perf":{"coll":"AllReduce","coll_sn":9,"coll_exec_time_us":3,"coll_timing_source":"collective_cpu"}`) +
	inspectorLine(71, 2, `"p2p_perf":{"p2p":"Send","p2p_msg_size_bytes":100,"p2p_exec_time_us":7,"p2p_timing_source":"kernel_gpu"}`) +
	`{"header":{"id":"0xabc","ra`

func TestInspectorRecordsBecomeATraceForEachProcess(t *testing.T) {
	in := &format.Input{Path: "elm1-pid70.log"}
	if err := readInspector(in, strings.NewReader(inspected)); err != nil || !isInspector([]byte(inspected)) {
		t.Fatal(err)
	}
	var got []string
	for _, trace := range in.Docs.Traces {
		for _, o := range trace.Operations {
			group := trace.Groups[o.Group]
			got = append(got, fmt.Sprintf("%s:%d %d/%d %s %d %t #%d %s", trace.Host, trace.PID, group.Rank, group.Size,
				o.Collective, o.Bytes, o.PerRank, o.Sequence, o.Line.Text))
		}
	}
	want := []string{`elm1:70 1/4 all_gather 4096 true #9 coll_exec_time_us":55`, `elm1:71 2/4 sendrecv 100 false #-1 p2p_exec_time_us":7`}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if problems := in.Docs.Problems; len(problems) != 1 || problems[0].Line.Number != 4 {
		t.Errorf("the cut line is not named: %v", problems)
	}
}

func FuzzReaders(f *testing.F) {
	for _, form := range []tracegen.Form{tracegen.WithSequence, tracegen.ShapesOnly} {
		var text bytes.Buffer
		if err := tracegen.Simulate(tracegen.Job{Nodes: 1, TensorParallel: 2, Steps: 1, Layers: 1, Form: form}).Write(&text, 1); err != nil {
			f.Fatal(err)
		}
		f.Add(text.Bytes())
	}
	f.Add([]byte(inspected))
	f.Fuzz(func(t *testing.T, text []byte) {
		in := &format.Input{Path: "f"}
		_, _ = Profile.Read(in, bytes.NewReader(text)), Inspector.Read(in, bytes.NewReader(text))
		for _, trace := range in.Docs.Traces {
			for _, o := range trace.Operations {
				if o.Group >= len(trace.Groups) || o.Bytes < 0 || !(o.Micros >= 0) || o.Line.Number < 1 {
					t.Errorf("%+v", o)
				}
			}
		}
	})
}
