package parse

import "reflect"

// Kind names a format that an input holds.
type Kind string

// The formats. One file may hold several.
const (
	KindLog      Kind = "nccl-log"
	KindTests    Kind = "nccl-tests"
	KindTopology Kind = "topology-xml"
	KindGraph    Kind = "graph-xml"
	KindMatrix   Kind = "topology-matrix"
	KindP2P      Kind = "p2p-matrix"
	KindNVLink   Kind = "nvlink-status"
	KindGPUList  Kind = "gpu-list"
	KindTorch    Kind = "pytorch"
	KindLauncher Kind = "launcher"
	KindRAS      Kind = "nccl-ras"
	KindDiag     Kind = "nccl-diag"
	KindPCI      Kind = "lspci"
	KindPorts    Kind = "rdma-ports"
	KindModules  Kind = "lsmod"
	KindKernel   Kind = "dmesg"
	KindLimits   Kind = "limits"
	KindSettings Kind = "nccl-variables"
)

// Documents is everything in one input that is not an NCCL INFO or WARN line. It is plain data.
type Documents struct {
	Kinds []Kind
	// Host is the machine that the file says it was taken on, or empty.
	Host        string
	Tables      []*Table
	Dumps       []*Dump
	Searches    []SearchResult // from graph XML
	Matrices    []*Matrix
	P2PMatrices []*P2PMatrix
	NVLinks     []NVLinkStatus
	GPUs        []ListedGPU
	PCI         []PCIDevice
	Ports       []Port
	Modules     []Module
	Limits      []Limit
	Settings    []Setting
	Events      []Event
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

// Table is one sweep over sizes by an nccl-tests program. A run with several types or operations gives several.
type Table struct {
	// Collective is empty where neither a name nor the columns tell.
	Collective Collective
	// CollectiveNamed is true where the text names the program, false where it was worked out.
	CollectiveNamed bool
	// Alternatives are other collectives that would have printed the same table. Collective is then only the likeliest.
	Alternatives []Collective
	// Ranks is the size of one communicator: from the device list, else from the count column or busbw/algbw. 0 if unknown.
	Ranks   int
	Groups  int // NCCL_TESTS_SPLIT groups; 1 without a split
	Devices []TestDevice
	// Threads and GPUsPerThread are -t and -g; 0 without a banner.
	Threads, GPUsPerThread int
	Iterations             int
	MaxBytes               int64
	CUDAGraph              bool
	Registered             bool // -R: registered or symmetric buffers
	Unchecked              bool // validation: 0
	Version                Version
	RCCL                   bool
	Rows                   []Row
	// Copies is above 1 where several independent processes printed their tables into each other.
	// Each copy is a Table, and which of them printed a given row cannot be told.
	Copies   int
	Finished bool // the footer was printed
	// OutOfBounds is the footer's count of failed checks.
	OutOfBounds int
	Settings    []Setting // NCCL variables on the command line that started it, and those exported before
	Command     Line      // where that command line starts
	Start       Line      // the banner, else the first line of the table
	Footer      Line
}

// TestDevice is a line under "Using devices".
type TestDevice struct {
	Rank, Group, PID, Device int
	Host, BusID, GPU         string
	Line                     Line
}

// Row is one size of a Table.
type Row struct {
	Bytes, Elements     int64
	Datatype, ReduceOp  string
	OutOfPlace, InPlace Measurement
	Line                Line
}

// Measurement is one half of a Row. Micros is 0 where that half is missing.
type Measurement struct {
	Micros, AlgBandwidth, BusBandwidth float64
	Wrong                              int64 // #wrong; 0 for N/A and for the old error column
}

// Dump is a topology XML file: a full dump, or a vendor's partial file.
type Dump struct {
	CPUs []*Element
	Line Line
}

// Element is a cpu, pci, gpu, nic, net, nvlink, c2c or xgmi element. NCCL gives
// the attributes their meaning by version, so they are kept as written.
type Element struct {
	Name       string
	Attributes map[string]string
	Children   []*Element
	Line       Line
}

// Matrix is nvidia-smi topo -m, or its AMD counterpart.
type Matrix struct {
	GPUs []MatrixGPU
	NICs []string // device names such as "mlx5_0", from the legend where there is one
	// Cells is square, GPUs first and then NICs: "X", "NV12", "PIX", "PXB", "PHB",
	// "NODE", "SYS", "XGMI", "PCIE", or empty where the paste has lost the cell.
	Cells [][]string
	AMD   bool
	Line  Line // the header
}

// MatrixGPU is a GPU's row of a Matrix.
type MatrixGPU struct {
	CPUAffinity string
	NUMA        int // -1 if not shown
	Line        Line
}

// P2PMatrix is nvidia-smi topo -p2p.
type P2PMatrix struct {
	Cells [][]string // "X", "OK", "NS", "CNS", ...
	// Capability is the command's argument where it was pasted too: "r", "w", "n" (NVLink), "a" or "p".
	Capability string
	Line       Line
}

// NVLinkStatus is one GPU of nvidia-smi nvlink -s.
type NVLinkStatus struct {
	GPU      int
	Name     string
	Speeds   []float64 // GB/s of each active link
	Inactive []Line
	Line     Line
}

// ListedGPU is a GPU model named by nvidia-smi, rocm-smi or an environment report.
type ListedGPU struct {
	Index       int    // -1 if not shown
	Name        string // empty if not shown
	BusID       string // "0000:03:00.0", or empty
	PState      string // "P0" to "P15", or empty
	Utilization int    // percent, or -1
	Line        Line
}

// PCIDevice is one function in lspci -vvv. Address is empty for lines that grep has torn from their device.
type PCIDevice struct {
	Address     string // "0000:07:00.0"
	Class, Name string
	// SecondaryBus and SubordinateBus bound the buses below a bridge; -1 for other devices.
	SecondaryBus, SubordinateBus int
	Capable, Status              PCILink
	Redirects                    bool // ACSCtl has ReqRedir+ or CmpltRedir+
	ACS                          Line // the ACSCtl line
	Line                         Line
}

// PCILink is a LnkCap or LnkSta line.
type PCILink struct {
	GTps  float64
	Width int
	Line  Line
}

// Port is an RDMA port in ibstat, ibstatus or ibv_devinfo.
type Port struct {
	Device    string
	Number    int
	State     string // "Active", "Down", "Init", "Armed"
	Gbps      float64
	LinkLayer string // "IB" or "RoCE"
	Firmware  string
	Line      Line
}

// Module is a loaded kernel module that bears on GPUs or RDMA.
type Module struct {
	Name string
	Line Line
}

// Limit is a resource limit. Value is in bytes for "memlock", files for "nofile", and -1 for unlimited.
type Limit struct {
	Name  string
	Value int64
	Line  Line
}

// Setting is an NCCL variable with its value.
type Setting struct {
	Name, Value string
	Line        Line
}

// EventKind says what an Event reports.
type EventKind string

// The kinds of Event.
const (
	EventTimeout     EventKind = "timeout"      // PyTorch's watchdog caught a collective timeout
	EventProgress    EventKind = "progress"     // last enqueued and last completed work
	EventMismatch    EventKind = "mismatch"     // PyTorch detected a mismatch between collectives
	EventInitTimeout EventKind = "init-timeout" // waiting for the ncclUniqueId
	EventNCCLError   EventKind = "nccl-error"   // a framework or nccl-tests reports an NCCL error, or quotes its "Last error"
	EventCUDAError   EventKind = "cuda-error"
	EventException   EventKind = "exception" // the last line of another traceback
	EventExit        EventKind = "exit"      // a launcher reports a process's exit code or signal
	EventXid         EventKind = "xid"
	EventKernel      EventKind = "kernel" // OOM kill, GPU fallen off the bus, IOMMU fault, segfault
	EventRAS         EventKind = "ras"
	EventDiag        EventKind = "diag"
	EventDesync      EventKind = "desync"    // PyTorch names the ranks that did not join
	EventNotice      EventKind = "notice"    // looks like an error and is none
	EventStopped     EventKind = "stopped"   // the job was ended from outside
	EventPlacement   EventKind = "placement" // an application says which host a rank runs on
)

// Event is something that a framework, a launcher or the kernel reported.
type Event struct {
	Kind EventKind
	Text string // the message, without a launcher's prefix
	Host string // empty if unknown
	// Rank is the global rank and GroupRank the rank in Group; each is -1 if unknown.
	Rank, GroupRank int
	PID             int    // 0 if unknown
	Group           string // PyTorch's process group, or a RAS communicator
	// Sequence, Enqueued and Completed count operations in Group; each is -2 if absent, as PyTorch prints -1 for "none yet".
	Sequence, Enqueued, Completed int64
	Operation                     string // "ALLREDUCE"; "last-error" where Text is the WARN that a framework quotes
	Elements                      int64
	Code                          int    // an exit code (negative for a signal) or an Xid
	BusID                         string // Xid: "0000:3b:00"
	Time                          string // as printed
	Line                          Line
}
