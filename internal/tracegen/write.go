package tracegen

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Host returns the name of a rank's node.
func Host(rank int) string { return fmt.Sprintf("node%02d", 1+rank/GPUsPerNode) }

// WriteFolder writes the trace of each of these ranks, or of all if there are none, as rankN.json.
func (r *Run) WriteFolder(folder string, ranks ...int) error {
	if err := os.MkdirAll(folder, 0o750); err != nil {
		return err
	}
	for rank := range r.ranks {
		if len(ranks) > 0 && !slices.Contains(ranks, rank) {
			continue
		}
		file, err := os.Create(filepath.Join(folder, fmt.Sprintf("rank%d.json", rank)))
		if err != nil {
			return err
		}
		if err := errors.Join(r.Write(file, rank), file.Close()); err != nil {
			return err
		}
	}
	return nil
}

// Write writes one rank's trace. As in a real one, all the CPU's events come before the GPU's.
func (r *Run) Write(w io.Writer, rank int) error {
	out, run := bufio.NewWriter(w), &r.ranks[rank]
	r.writeHeader(out, rank)
	event := func(category, name string, thread int, start, end float64, args string) {
		fmt.Fprintf(out,
			`{"ph": "X", "cat": %q, "name": %q, "pid": 1, "tid": %d, "ts": %.3f, "dur": %.3f, "args": {%s}},`+"\n",
			category, name, thread, run.offset+run.rate*start, run.rate*(end-start), args)
	}
	for i := range r.job.Steps {
		event("user_annotation", "ProfilerStep#"+strconv.Itoa(10+i), 1, run.stepStarts[i], run.stepStarts[i+1], "")
	}
	for i, k := range run.kernels {
		for depth := range r.job.Frames {
			event("python_function", "torch/nn/modules/module.py(1784): _call_impl", 1, k.start-2, k.start,
				`"Python id": `+strconv.Itoa(depth))
		}
		if k.group != nil {
			shapes := fmt.Sprintf(`"External id": %d, "Input Dims": [[%d]], "Input type": ["c10::BFloat16"]`, i+1,
				k.bytes/2)
			event("user_annotation", "nccl:all_reduce", 1+k.group.stream, k.start-3, k.start, shapes)
			event("cuda_runtime", "cudaLaunchKernelExC", 1+k.group.stream, k.start-2, k.start-1,
				`"correlation": `+strconv.Itoa(i+1))
		} else {
			event("cuda_runtime", "cudaLaunchKernel", 1, k.start-2, k.start-1, `"correlation": `+strconv.Itoa(i+1))
		}
	}
	for i, k := range run.kernels {
		ids := fmt.Sprintf(`"External id": %d, "device": %d, "correlation": %[1]d`, i+1, rank%GPUsPerNode)
		if k.group == nil {
			event("kernel", "sm90_xmma_gemm_bf16bf16_bf16f32", 7, k.start, k.end, ids+`, "stream": 7`)
			continue
		}
		event("kernel", "ncclDevKernel_AllReduce_Sum_bf16_RING_LL(ncclDevKernelArgsStorage<4096ul>)",
			k.group.stream, k.start, k.end,
			ids+`, "stream": `+strconv.Itoa(k.group.stream)+r.argumentsOf(k))
	}
	fmt.Fprintln(out, `{"name": "Record Window End", "ph": "i", "s": "g", "pid": "", "tid": "", "ts": 0}], "traceName": "trace.json"}`)
	return out.Flush()
}

func (r *Run) writeHeader(out io.Writer, rank int) {
	devices := make([]string, GPUsPerNode)
	for i := range devices {
		devices[i] = fmt.Sprintf(`{"id": %d, "name": "NVIDIA H100 80GB HBM3"}`, i)
	}
	fmt.Fprintf(out, "{\"schemaVersion\": 1,\n\"deviceProperties\": [%s],\n", strings.Join(devices, ", "))
	fmt.Fprintf(out, `"distributedInfo": {"backend": "nccl", "rank": %d, "world_size": %d`, rank, len(r.ranks))
	if r.job.Form != ShapesOnly {
		fmt.Fprint(out, `, "nccl_version": "2.27.5"`)
	}
	fmt.Fprint(out, "},\n")
	if r.job.Form == WithSequence {
		fmt.Fprintf(out, "\"host_name\": %q,\n", Host(rank))
	}
	fmt.Fprintln(out, `"traceEvents": [`)
}

func (r *Run) argumentsOf(k kernel) string {
	if r.job.Form == ShapesOnly {
		return ""
	}
	const listed = 30
	var ranks []string
	for i, rank := range k.group.ranks {
		if i == listed {
			ranks = append(ranks, "...")
			break
		}
		ranks = append(ranks, strconv.Itoa(rank))
	}
	args := fmt.Sprintf(`, "Collective name": "allreduce", "In msg nelems": %d, "Out msg nelems": %[1]d, "Group size": %d, `+
		`"dtype": "BFloat16", "Process Group Name": %q, "Process Group Description": %q, "Process Group Ranks": "[%s]"`,
		k.bytes/2, len(k.group.ranks), k.group.name, k.group.description, strings.Join(ranks, ", "))
	if r.job.Form == WithSequence {
		args += `, "Seq": ` + strconv.Itoa(k.sequence)
	}
	return args
}
