package scan

import (
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// Record is one message of NCCL, RCCL or a plugin.
type Record struct {
	Number int    // the line, from 1
	Host   []byte // empty where the line has lost it
	// PID and Thread are 0, and Device is -1, where the line has lost them.
	PID, Thread, Device int32
	// Shape is equal for messages that differ only in their values. It may change between releases.
	Shape uint32
	Class Class
	Warn  bool
	// Glued is true where other text runs into Host, so that only some end of it is the name.
	Glued bool
	// Cut is true where another process's output cut the message short. It then has no Detail.
	Cut bool
	// Repeated is true where Ray printed this line in place of several like it.
	Repeated bool
	// Bare is true for the version line that has no header.
	Bare bool
	// Lasts is true where the record stays valid until visit has returned for one that does not last.
	Lasts bool
	role  role

	Site     []byte // WARN only: "transport/net_ib.cc:1234"
	Text     []byte // what follows "NCCL INFO " or "NCCL WARN "
	Evidence []byte // the message with its header, as it stands in the input
	// Detail is nil, or one of *Link, *CommEvent, *Call, *Decision, *Trees, *RingOrder, *ChannelCounts,
	// Setting, Release, Driver, NetworkName, *NetList, *ListingLine, *SearchResult, *OrderLine and *TableLine.
	Detail any
}

// role tells messages from the other text that passes through a block's records.
type role uint8

const (
	roleMessage role = iota
	roleBare
	roleText    // whole lines
	roleMatched // one line, with the formats whose keywords it holds in Shape
	roleQuiet   // whole lines that can matter only as the continuation of some earlier one
	roleLeadIn  // the start of a line, up to the header of the next record
	rolePrefix  // a shorter start, which only Understood asks for
)

// Class says what use a message is.
type Class uint8

// The classes.
const (
	Unknown Class = iota // no known message
	Chatter              // printed for each buffer, connection or operation, and of no use in a diagnosis
	Fact                 // Detail holds all that it says
	Trace                // "file:line -> code", a frame of a failing call
	Remark               // any other known message
)

// The bounds on what is kept of a line.
const (
	minEvidenceBytes = 12
	maxMessageBytes  = 1200
)

// Line returns the record as evidence.
func (r *Record) Line(path string) parse.Line {
	return parse.Line{Path: path, Number: r.Number, Text: string(words.Quotable(r.Evidence))}
}

// Message returns the text, safe to print.
func (r *Record) Message() string {
	text := r.Text[:min(len(r.Text), maxMessageBytes)]
	if words.PrintablePrefix(text) == len(text) {
		return string(text)
	}
	return words.Printable(string(text))
}

// Link is a connection line, or with a nil Route the "Ring 00 : 7 -> 0 -> 1" line of a rank From.
type Link struct {
	Channel int32
	// Again has a bit for each further channel of this connection in the thread's run of connection lines, which
	// only other processes' messages may interrupt. Those lines have no records. A run is taken to be of one
	// communicator, so their order is not kept. The last of them stands LastAfter lines on.
	Again     uint64
	LastAfter int32

	From, To int32 // -1 for the switch's end of a CollNet connection
	Relay    int32 // the rank whose NIC is used, where Route.PXN is true
	Receive  bool  // To printed it; else From did
	// Peer is true for a connection of send and receive operations, which belongs to no ring or tree.
	Peer  bool
	Bus   uint64 // the printer's bracket: its bus id up to 2.18.1, then its device index
	Comm  uint64 // the communicator's address, which only RCCL prints
	Route *parsed.Route
}

// Stage is a point in a communicator's life.
type Stage uint8

// The stages.
const (
	Placed Stage = iota // a line that only gives the rank and the sizes
	InitStarted
	InitCompleted
	Ending
	Ended
)

// CommEvent is a line about a communicator as a whole. What the line does not print is 0, and -1 for Device.
type CommEvent struct {
	Stage                     Stage
	Aborted                   bool   // it Ended with "Abort COMPLETE"
	Comm                      uint64 // its address in the printing process
	ID                        uint64 // commId
	Rank, Size, Nodes, Device int32
	BusID                     uint64
	// Parent, Split and Color identify the result of a split.
	Parent       uint64
	Split, Color int64
}

// Call is a COLL line.
type Call struct {
	parsed.Operation // without its Line
	Collective       parse.Collective
	Bytes            int64 // the size as nccl-tests would print it; 0 if the type is unknown
	Comm             uint64
	Size             int32
}

// Decision is a TUNING line about one operation.
type Decision struct {
	parse.Choice // without its Line
	// PerRank is true where Bytes is one rank's share.
	PerRank bool
}

// Trees is a rank's place in each channel's tree. NCCL cuts the line short on jobs with many channels.
type Trees struct {
	Rank   int32
	Places []TreePlace
}

// TreePlace is one entry of Trees. An absent neighbour is -1.
type TreePlace struct {
	Channel, Parent int32
	Children        [3]int32
}

// RingOrder is rank 0's listing of one ring. NCCL cuts it short on large jobs.
type RingOrder struct {
	Channel int32
	Ranks   []int32
}

// Driver is the CUDA version that the driver supports: 12040 for 12.4.
type Driver int

// NetworkName is the name in "Using network IB".
type NetworkName string

// NetList is a line that names network devices. Devices may be shared between records, and have no Line.
type NetList struct {
	Network string // "IB", "Socket" or a plugin's name; empty on the Bootstrap line
	Devices []parsed.NetDevice
	// Whole is true for the full list, and false for a line about one device. Its Index is then -1 if not printed.
	Whole     bool
	Bootstrap parsed.NetDevice // the interface for set-up traffic, if the line names it
}

// ListingLine is a line of a SystemListing.
type ListingLine struct {
	First, Last bool              // the lines of "=" around it, which have no Node
	Indent      int               // -1 for a CPU
	Node        parsed.SystemNode // without its Parent
}

// OrderLine is a channel under a "Pattern" line.
type OrderLine struct {
	Channel       int
	GPUs          []uint64 // ranks, or bus ids if ByBus
	ByBus         bool
	NICIn, NICOut int
}

// TableLine is a line of NCCL's cost table: a heading,
// or a row with three cells for each algorithm of the last heading.
type TableLine struct {
	Algorithms []parse.Algorithm // empty for one that we do not know
	Cells      []parse.TuningEntry
}
