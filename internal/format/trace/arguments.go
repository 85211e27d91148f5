package trace

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
	"unique"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// arguments is what PyTorch says of one operation. The zero value says nothing.
type arguments struct {
	collective      parse.Collective
	bytes           int64
	perRank, uneven bool
	datatype        string
	sequence        *int64
	group           unique.Handle[groupArgs]
}

// groupArgs is a process group as a kernel's arguments name it.
type groupArgs struct {
	name, description, ranks string
	size                     int
}

// collectiveArgs are the arguments of an NCCL kernel, and of the record_param_comms around its launch.
// Traces from 2023 lack them.
type collectiveArgs struct {
	Name        string `json:"Collective name"`
	In          int64  `json:"In msg nelems"`
	Out         int64  `json:"Out msg nelems"`
	Datatype    string `json:"dtype"`
	InSplit     string `json:"In split size"`
	OutSplit    string `json:"Out split size"`
	Size        int    `json:"Group size"`
	Group       string `json:"Process Group Name"`
	Description string `json:"Process Group Description"`
	Ranks       string `json:"Process Group Ranks"`
	Sequence    *int64 `json:"Seq"`
}

func (a *collectiveArgs) read() arguments {
	if a.Name == "" {
		return arguments{}
	}
	datatype := datatypeNamed(a.Datatype)
	read := arguments{
		collective: collectiveOf(a.Name), datatype: datatype.name, sequence: a.Sequence,
		bytes: datatype.bytesOf(max(a.In, a.Out)),
		group: unique.Make(groupArgs{a.Group, a.Description, a.Ranks, a.Size}),
	}
	switch read.collective {
	case parse.AllToAll:
		read.uneven = a.In != a.Out || !isEven(a.InSplit) || !isEven(a.OutSplit)
	case parse.Gather, parse.Scatter:
		// Only the root's arguments are of the whole message.
		read.bytes = 0
	}
	return read
}

// isEven reports whether a list such as "[8, 8, ...]" holds one size only. A list that is cut short may hide others.
func isEven(list string) bool {
	sizes := strings.Split(strings.Trim(list, "[]"), ",")
	for _, size := range sizes {
		if strings.TrimSpace(size) != strings.TrimSpace(sizes[0]) {
			return false
		}
	}
	return true
}

// callArgs are the arguments of "nccl:all_reduce" and its like, which the profiler writes with record_shapes=True.
type callArgs struct {
	Shapes []jsontext.Value `json:"Input Dims"`
	Types  []string         `json:"Input type"`
}

func (a *callArgs) read(operation string) arguments {
	read := arguments{collective: collectiveOf(operation)}
	var shape []int64
	oneTensor := len(a.Shapes) == 1 && len(a.Types) == 1 && json.Unmarshal(a.Shapes[0], &shape) == nil
	if !oneTensor || strings.Contains(operation, "coalesced") || read.collective == parse.Gather ||
		read.collective == parse.Scatter {
		return read
	}
	elements := 1.0
	for _, length := range shape {
		elements *= float64(length)
	}
	datatype := datatypeNamed(a.Types[0])
	read.bytes, read.datatype = datatype.bytesOf(int64(min(elements, maxElements+1))), datatype.name
	read.perRank = read.collective == parse.AllGather
	return read
}

// collectiveOf reads any of the names that PyTorch and NCCL give an operation: allreduce,
// _all_gather_base, all_to_allv, reduce_scatter_tensor_coalesced, ReduceScatter, "send 0->1".
func collectiveOf(name string) parse.Collective {
	name = strings.ToLower(strings.ReplaceAll(name, "_", ""))
	// A name comes before those that it starts with.
	for _, known := range []struct {
		start      string
		collective parse.Collective
	}{
		{"allreduce", parse.AllReduce}, {"barrier", parse.AllReduce}, {"allgather", parse.AllGather}, {"alltoall", parse.AllToAll},
		{"reducescatter", parse.ReduceScatter}, {"reduce", parse.Reduce}, {"broadcast", parse.Broadcast},
		{"gather", parse.Gather}, {"scatter", parse.Scatter}, {"send", parse.SendRecv}, {"recv", parse.SendRecv},
	} {
		if strings.HasPrefix(name, known.start) {
			return known.collective
		}
	}
	return ""
}

// datatype is a type of element, by the name that nccl-tests gives it.
type datatype struct {
	name string
	size int64
}

// maxElements is far more than any GPU holds.
const maxElements = 1 << 40

// bytesOf returns 0 where the type is unknown or the count cannot be right.
func (d datatype) bytesOf(elements int64) int64 {
	if elements < 0 || elements > maxElements {
		return 0
	}
	return elements * d.size
}

// datatypes has PyTorch's names for its types, and the C++ names that stand in "Input type", in lower case.
var datatypes = map[string]datatype{
	"float": {"float", 4}, "double": {"double", 8}, "half": {"half", 2}, "bfloat16": {"bfloat16", 2},
	"int": {"int32", 4}, "long": {"int64", 8}, "long int": {"int64", 8},
	"char": {"int8", 1}, "signed char": {"int8", 1}, "byte": {"uint8", 1}, "unsigned char": {"uint8", 1}, "bool": {"uint8", 1},
	"float8_e4m3fn": {"f8e4m3", 1}, "float8_e4m3fnuz": {"f8e4m3", 1}, "float8_e5m2": {"f8e5m2", 1}, "float8_e5m2fnuz": {"f8e5m2", 1},
}

func datatypeNamed(name string) datatype {
	return datatypes[strings.ToLower(strings.TrimPrefix(name, "c10::"))]
}

// kernelName is what the name of an NCCL kernel tells. That is not the algorithm or the protocol, although the
// name has both: NCCL builds a few kernels, which serve them all. RCCL's kernels do not even name the collective.
type kernelName struct {
	text       []byte // without the parameters
	collective parse.Collective
}

var ncclKernel = regexp.MustCompile(`^(?:void )?((?:nccl(?:Symk?)?(?:Dev)?|rccl\w{0,20}|msccl)Kernel_?(\w{0,100}))`)

func readKernelName(name []byte) (kernelName, bool) {
	if !bytes.Contains(name[:min(len(name), len("void msccl"))], []byte("ccl")) {
		return kernelName{}, false
	}
	match := ncclKernel.FindSubmatch(name)
	if match == nil {
		return kernelName{}, false
	}
	return kernelName{match[1], collectiveOf(string(match[2]))}, true
}

// communicatesWithoutNCCL recognises the collectives of vLLM, TensorRT-LLM, DeepEP,
// Transformer Engine and PyTorch's symmetric memory, which look like computation.
func communicatesWithoutNCCL(name []byte) bool {
	name = name[:min(len(name), 160)]
	for _, mark := range [...]string{
		"cross_device_reduce", "allreduce_fusion", "all_reduce_kernel", "deep_ep::", "userbuffers_", "nvshmem",
	} {
		if bytes.Contains(name, []byte(mark)) {
			return true
		}
	}
	return false
}

// rankList is a group's ranks. The profiler writes them as a list or as a string,
// and cuts a long string short with "...".
type rankList string

func (l *rankList) UnmarshalJSON(text []byte) error {
	*l = rankList(bytes.Trim(text, `"`))
	return nil
}

// members returns the ranks of a group of this size, or nil if the list does not tell. A list that is
// cut short is continued only if all of it, the end included, is evenly spaced. An empty list is the whole job.
func (l rankList) members(size, worldSize int) []parsed.RankRange {
	if size < 1 || size > parsed.MaxRanks {
		return nil
	}
	listed := strings.FieldsFunc(string(l), func(r rune) bool { return r <= ' ' || strings.ContainsRune("[],", r) })
	if size == worldSize && (len(listed) < size || listed[0] == "0" && size == 1) {
		return []parsed.RankRange{{First: 0, Stride: 1, Count: size}}
	}
	var ranges []parsed.RankRange
	for i, field := range listed {
		if field == "..." {
			return continued(ranges, listed[i+1:], size)
		}
		rank, err := strconv.Atoi(field)
		if err != nil || rank < 0 || rank >= parsed.MaxRanks {
			return nil
		}
		ranges = appendRank(ranges, rank)
	}
	if len(listed) != size {
		return nil
	}
	return ranges
}

func continued(start []parsed.RankRange, end []string, size int) []parsed.RankRange {
	if len(start) != 1 || start[0].Count < 2 {
		return nil
	}
	whole := parsed.RankRange{First: start[0].First, Stride: start[0].Stride, Count: size}
	last := whole.First + whole.Stride*(size-1)
	if last < 0 || last >= parsed.MaxRanks || len(end) > 0 && end[len(end)-1] != strconv.Itoa(last) {
		return nil
	}
	return []parsed.RankRange{whole}
}

func appendRank(ranges []parsed.RankRange, rank int) []parsed.RankRange {
	if len(ranges) > 0 {
		last := &ranges[len(ranges)-1]
		if last.Count == 1 {
			last.Stride = rank - last.First
		}
		if rank == last.First+last.Stride*last.Count {
			last.Count++
			return ranges
		}
	}
	return append(ranges, parsed.RankRange{First: rank, Stride: 1, Count: 1})
}
