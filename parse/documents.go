package parse

import "reflect"

// Kind names a format that an input holds.
type Kind string

// The formats. One file may hold several.
const (
	KindLog       Kind = "nccl-log"
	KindTests     Kind = "nccl-tests"
	KindTopology  Kind = "topology-xml"
	KindGraph     Kind = "graph-xml"
	KindMatrix    Kind = "topology-matrix"
	KindP2P       Kind = "p2p-matrix"
	KindNVLink    Kind = "nvlink-status"
	KindGPUList   Kind = "gpu-list"
	KindTorch     Kind = "pytorch"
	KindFramework Kind = "framework"
	KindLauncher  Kind = "launcher"
	KindRAS       Kind = "nccl-ras"
	KindLibrary   Kind = "system-library" // the dynamic loader, or libibverbs
	KindDiag      Kind = "nccl-diag"
	KindFlight    Kind = "flight-recorder"
	KindPCI       Kind = "lspci"
	KindPorts     Kind = "rdma-ports"
	KindModules   Kind = "lsmod"
	KindKernel    Kind = "dmesg"
	KindLimits    Kind = "limits"
	KindProfile   Kind = "pytorch-profiler"
	KindInspector Kind = "nccl-inspector"
	KindSettings  Kind = "nccl-variables"
	KindBench     Kind = "all-reduce-bench"
	KindPerftest  Kind = "perftest"
	KindGPUCopies Kind = "gpu-copies"
	KindSwitches  Kind = "switch-map"
	KindResult    Kind = "saved-result"
)

// Documents is everything in one input that is not an NCCL INFO or WARN line. It is plain data.
type Documents struct {
	Kinds []Kind
	// Host is the machine that the file says it was taken on, or empty.
	Host           string
	Tables         []*Table
	Dumps          []*Dump
	Searches       []SearchResult // from graph XML
	Matrices       []*Matrix
	P2PMatrices    []*P2PMatrix
	NVLinks        []NVLinkStatus
	GPUs           []ListedGPU
	PCI            []PCIDevice
	Ports          []Port
	Modules        []Module
	Limits         []Limit
	Settings       []Setting
	FlawedSettings []FlawedSetting // of nccl.conf
	NICTests       []NICTest
	CopyTests      []CopyTest
	Events         []Event
	RAS            []*RASReport
	Flights        []*FlightDump
	Traces         []*Trace
	Switches       []Switch
	SavedRuns      []SavedRun
	// Problems names what looked like a known format and could not be read, or is ambiguous.
	Problems []Problem
	// Used lists the lines that all this was read from. The other lines change nothing.
	Used []Span
}

// IsEmpty reports whether the input holds nothing but NCCL's lines and other programs' output.
func (d *Documents) IsEmpty() bool { return reflect.ValueOf(d).Elem().IsZero() }

// Span is a range of line numbers, both ends included.
type Span struct{ First, Last int }

// Problem is a part of an input that was passed over, with the cause.
type Problem struct {
	Cause string
	Line  Line // not Seen where the whole file is meant
	// Lost is true where a whole table, listing or part of the file is missing from the Documents.
	Lost bool
}
