package trace

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// events is what is kept of a trace while it streams by. The profiler writes its events in no
// useful order, so they are tied together only at the end.
type events struct {
	kernels    []kernel
	computing  map[int]*timeline // by device
	foreign    map[int]float64   // by device
	launches   pages[launch]
	calls      []call
	steps      []step
	arguments  map[int64]arguments // of record_param_comms, by its External id
	sawProgram bool                // it has events of the CPU

	current event // reused, so that most events allocate nothing
	ids     eventIDs
	names   map[string]string
}

// kernel is a kernel of NCCL.
type kernel struct {
	span
	eventIDs
	arguments
	name kernelName
	line parse.Line
}

// launch is the CPU's call that started a kernel.
type launch struct {
	at          float64
	correlation uint32
	thread      int32
}

// call is PyTorch's "nccl:all_reduce" or its like, which surrounds the launch.
// It is all that says the size in old traces.
type call struct {
	span
	thread int32
	arguments
}

type step struct {
	span
	number int
}

// event holds the fields that every event has. Most are left as JSON, to be read only if they matter.
type event struct {
	Category jsontext.Value `json:"cat"`
	Name     jsontext.Value `json:"name"`
	Thread   jsontext.Value `json:"tid"`
	Start    float64        `json:"ts"`
	Micros   float64        `json:"dur"`
	Args     jsontext.Value `json:"args"`
}

type eventIDs struct {
	Device      int   `json:"device"`
	Stream      int   `json:"stream"`
	Correlation int64 `json:"correlation"`
	External    int64 `json:"External id"`
}

// mayMatter passes over the Python frames and the operators, which are most of a trace, without decoding them.
func mayMatter(raw []byte) bool {
	for _, mark := range [...]string{`ernel"`, "Launch", "nccl:", "ProfilerStep#", "record_param_comms"} {
		if bytes.Contains(raw, []byte(mark)) {
			return true
		}
	}
	return false
}

func (e *events) add(raw jsontext.Value, quote func(value, stretch []byte) parse.Line) error {
	e.sawProgram = e.sawProgram || bytes.Contains(raw, []byte(`"External id"`))
	if !mayMatter(raw) {
		return nil
	}
	c := &e.current
	*c = event{Category: c.Category[:0], Name: c.Name[:0], Thread: c.Thread[:0], Args: c.Args[:0]}
	if err := json.Unmarshal(raw, c, lenient); err != nil {
		return err
	}
	// Times that no clock gives would overflow the sums.
	const latest = 1 << 62
	if math.Abs(c.Start) > latest || c.Micros < 0 || c.Micros > latest {
		return nil
	}
	name, when := bytes.Trim(c.Name, `"`), span{c.Start, c.Start + c.Micros}
	// The capitalised categories are those of PyTorch 1.
	switch string(bytes.Trim(c.Category, `"`)) {
	case "kernel", "Kernel":
		return e.addKernel(name, when, func(stretch []byte) parse.Line { return quote(raw, stretch) })
	case "cuda_runtime", "cuda_driver", "Runtime":
		if err := e.readIDs(); err != nil {
			return err
		}
		e.launches.add(launch{c.Start, uint32(e.ids.Correlation), c.thread()})
	case "user_annotation", "cpu_op", "Operator":
		return e.addAnnotation(name, when)
	}
	return nil
}

func (e *events) readIDs() error {
	e.ids = eventIDs{}
	return e.current.readArgs(&e.ids)
}

func (c *event) readArgs(into any) error {
	if len(c.Args) == 0 {
		return nil
	}
	return json.Unmarshal(c.Args, into, lenient)
}

func (c *event) thread() int32 {
	id, _ := strconv.ParseInt(string(bytes.Trim(c.Thread, `"`)), 10, 64)
	return int32(id)
}

func (e *events) addKernel(name []byte, when span, quote func([]byte) parse.Line) error {
	if err := e.readIDs(); err != nil {
		return err
	}
	named, ofNCCL := readKernelName(name)
	if !ofNCCL {
		if e.computing == nil {
			e.computing, e.foreign = map[int]*timeline{}, map[int]float64{}
		}
		if e.computing[e.ids.Device] == nil {
			e.computing[e.ids.Device] = new(timeline)
		}
		e.computing[e.ids.Device].add(when)
		if communicatesWithoutNCCL(name) {
			e.foreign[e.ids.Device] += when.length()
		}
		return nil
	}
	if len(e.kernels) == maxOperations {
		return fmt.Errorf("it is past the limit of %d NCCL kernels; record fewer steps", maxOperations)
	}
	var args collectiveArgs
	if err := e.current.readArgs(&args); err != nil {
		return err
	}
	e.kernels = append(e.kernels, kernel{when, e.ids, args.read(), named, quote(named.text)})
	e.kernels[len(e.kernels)-1].name.text = nil
	return nil
}

func (e *events) addAnnotation(name []byte, when span) error {
	c := &e.current
	if number, ok := bytes.CutPrefix(name, []byte("ProfilerStep#")); ok {
		if n, err := strconv.Atoi(string(number)); err == nil && n >= 0 {
			e.steps = append(e.steps, step{when, n})
		}
	}
	if operation, ok := bytes.CutPrefix(name, []byte("nccl:")); ok {
		var args callArgs
		if err := c.readArgs(&args); err != nil {
			return err
		}
		e.calls = append(e.calls, call{when, c.thread(), args.read(string(operation))})
	}
	if string(name) == "record_param_comms" {
		var args collectiveArgs
		if err := cmp.Or(c.readArgs(&args), e.readIDs()); err != nil {
			return err
		}
		if read := args.read(); read.collective != "" && e.ids.External != 0 {
			if e.arguments == nil {
				e.arguments = map[int64]arguments{}
			}
			e.arguments[e.ids.External] = read
		}
	}
	return nil
}

// intern returns one printable copy of each kernel's name.
func (e *events) intern(name []byte) string {
	if known, ok := e.names[string(name)]; ok {
		return known
	}
	if e.names == nil {
		e.names = map[string]string{}
	}
	e.names[string(name)] = words.Printable(string(name))
	return e.names[string(name)]
}
