package parse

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
