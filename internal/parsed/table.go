package parsed

import (
	"regexp"

	"github.com/ncclscope/ncclscope/parse"
)

// Table is one sweep over sizes by an nccl-tests program. A run with several types or operations gives several.
type Table struct {
	// Collective is empty where neither a name nor the columns tell.
	Collective parse.Collective
	// CollectiveNamed is true where the text names the program, false where it was worked out.
	CollectiveNamed bool
	// Alternatives are other collectives that would have printed the same table. Collective is then only the likeliest.
	Alternatives []parse.Collective
	// Ranks is the size of one communicator: from the device list, else from the count column or busbw/algbw.
	// 0 if unknown.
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
	// CPUTime is -C 1: the time column held the CPU's time. The rows' times are then worked out from algbw.
	CPUTime    bool
	Blocking   bool // -z: each operation was waited for
	Aggregated int  // -m, where it is above 1: the operations in one group
	Unaligned  int  // -u: the buffers' offset, in elements
	// DeviceKernel is -D: the test ran a kernel of its own, and not NCCL's. Only the command line shows it.
	DeviceKernel int
	// Launched is the number of processes that the command line asks mpirun or srun for, or 0.
	Launched int
	Version  parse.Version
	RCCL     bool
	Rows     []Row
	// Copies is above 1 where several independent processes printed their tables into each other.
	// Each copy is a Table, and which of them printed a given row cannot be told.
	Copies   int
	Finished bool // the footer was printed
	// OutOfBounds is the footer's count of failed checks.
	OutOfBounds int
	Settings    []Setting  // NCCL variables on the command line that started it, and those exported before
	Command     parse.Line // the program and its options on that command line
	Start       parse.Line // the banner, else the first line of the table
	Footer      parse.Line
}

// TestDevice is a line under "Using devices".
type TestDevice struct {
	Rank, Group, PID, Device int
	Host, BusID, GPU         string
	Line                     parse.Line
}

// Row is one size of a Table.
type Row struct {
	Bytes, Elements     int64
	Datatype, ReduceOp  string
	OutOfPlace, InPlace Measurement
	Line                parse.Line
}

// Measurement is one half of a Row. Micros is 0 where that half is missing.
type Measurement struct {
	Micros, AlgBandwidth, BusBandwidth float64
	Wrong                              int64 // #wrong; 0 for N/A and for the old error column
	// Untimed is true where the bandwidths are printed and Micros cannot be told: a small size with -C 1.
	Untimed bool
}

// ShowsRounding reports whether the error column of an old nccl-tests holds a value such as 5e-07.
func (r Row) ShowsRounding() bool { return smallError.MatchString(r.Line.Text) }

var smallError = regexp.MustCompile(`\s\d(?:\.\d+)?e-\d\d(?:\s|$)`)
