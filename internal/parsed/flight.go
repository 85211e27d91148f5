package parsed

import (
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/ncclscope/ncclscope/parse"
)

// Untold stands for a count of operations that the input does not give.
const Untold = -1

// FlightDump is one rank's dump of PyTorch's Flight Recorder, without the calls that ended long before it was written.
type FlightDump struct {
	Rank    int    // from the file's name: the dump itself names neither rank nor host
	Backend string // "nccl", "gloo"; empty if it has no calls
	Groups  []FlightGroup
	// LeastRanks is the size of a group that the dump lists without its name, as Gloo's do.
	LeastRanks int
	// Newest is the last time that it records, in nanoseconds since 1970, or 0.
	Newest  int64
	Timeout time.Duration
	// Moving is true where calls had ended so recently that PyTorch's watchdog had yet to notice.
	Moving bool
	// Cut is true where the file ends early. Its groups then hold counts at most, and no recent calls.
	Cut  bool
	Line parse.Line // names the oldest unfinished call, else the last
}

// FlightGroup is one process group as one rank's dump shows it.
type FlightGroup struct {
	Name, Description string
	Members           RankList // empty where the dump does not list them
	// Enqueued and Finished are the numbers of the last collectives, or Untold. Gloo never tells Finished.
	Enqueued, Finished int64
	// ByCounter is true where no call backs those numbers. PyTorch's counter also counts sends and receives.
	ByCounter bool
	// PointToPoint is true where the group has been used for sends and receives.
	PointToPoint bool
	Calls        []Call // all that are unfinished and the last of the others, oldest first
	Arrivals     []Arrival
}

// Arrival is when a rank issued a collective. It is small, as many steps' worth are kept for each rank.
type Arrival struct {
	Number uint32 // the low bits of the collective's
	Millis int32  // from the dump's Newest, so never above 0
	Place  uint16 // among the rank's last calls, in any group
	// EndedAfter is how many milliseconds later the watchdog saw it finished, or 0 if unknown.
	EndedAfter uint16
}

// Call is one operation that a rank issued in a group.
type Call struct {
	*Signature // never nil, and shared between like calls
	// Number counts the group's collectives from 1. For a send or receive it counts those,
	// which each rank does its own way.
	Number int64
	// Order places the call among all of its rank's, in any group. The calls of a batch share one.
	Order int64
	Peer  int32 // of a send or receive, as a rank of the group; -1 if unknown
	State CallState
	// Overtaken is true for an unfinished call after which its rank finished another,
	// so the rank was not waiting for it.
	Overtaken bool
}

// CallState says how far a call has come.
type CallState uint8

// The states.
const (
	// Issued: the rank made the call, and the input does not say what became of it.
	Issued CallState = iota
	Unfinished
	// Started: unfinished, and seen to have begun on the GPU. PyTorch watches for that only when asked to.
	Started
	Finished
)

// Signature is what a rank asked for in a call, and where.
type Signature struct {
	// Operation is a Collective, or Barrier, Send or Receive, or a backend's own word. It is empty if unknown.
	Operation parse.Collective
	Elements  int64  // of the input; 0 if unknown
	Datatype  string // empty if unknown
	Root      int    // as NCCL logs it; PyTorch records none
	// Site is the innermost frame of the user's own code, and Caller the next.
	Site, Caller Frame
}

// The operations that ranks issue and nccl-tests does not measure.
const (
	Barrier parse.Collective = "barrier"
	Send    parse.Collective = "send"
	Receive parse.Collective = "recv"
)

// IsPointToPoint reports whether the call is a send, a receive, or a batch of them whose parts are not known.
func (s *Signature) IsPointToPoint() bool {
	return s.Operation == Send || s.Operation == Receive || s.Operation == parse.SendRecv
}

// operationNames holds the words in PyTorch's and NCCL's names for operations. The first that fits counts.
var operationNames = []struct {
	word      string
	operation parse.Collective
}{
	{"barrier", Barrier}, {"sparse", "sparse_all_reduce"}, {"allreduce", parse.AllReduce}, {"reducescatter", parse.ReduceScatter},
	{"allgather", parse.AllGather}, {"alltoall", parse.AllToAll}, {"broadcast", parse.Broadcast}, {"reduce", parse.Reduce}, {"gather", parse.Gather},
	{"scatter", parse.Scatter}, {"sendrecv", parse.SendRecv}, {"send", Send}, {"recv", Receive}, {"coalesced", ""},
}

// OperationNamed reads "_all_gather_base", "ALLGATHER" and "AllGather" alike.
// A name that it does not know stays as it is.
func OperationNamed(name string) parse.Collective {
	plain := strings.ToLower(strings.ReplaceAll(name, "_", ""))
	for _, known := range operationNames {
		if strings.Contains(plain, known.word) {
			return known.operation
		}
	}
	return parse.Collective(name)
}

// Frame is a place in a program. The zero Frame is unknown.
type Frame struct {
	Function, File string
	Line           int
}

// String returns "train_step (train.py:88)".
func (f Frame) String() string {
	return fmt.Sprintf("%s (%s:%d)", f.Function, path.Base(f.File), f.Line)
}
