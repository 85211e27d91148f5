package topo

import "github.com/ncclscope/ncclscope/parse"

// Job is everything that the inputs say, joined. Its slices have an order that
// does not depend on the order in which the inputs were read.
type Job struct {
	Inputs        []*Input
	Hosts         []*Host // by name
	Launches      []*Launch
	Communicators []*Communicator
	Benchmarks    []*Benchmark
	Topologies    []*Topology
	KernelLog     []Event // Xids and other lines of dmesg, which belong to a host and to no launch
	// Env holds the variables that no process printed: from --env, nccl.conf and pasted command lines.
	Env   Env
	Hints Hints

	inventory *inventory // built by attachDocuments
}

// Input is one file, or one member of an archive.
type Input struct {
	Path              string
	Kinds             []parse.Kind
	NCCLLines         int
	UnrecognizedLines int
	TornLines         int // NCCL lines that another process's output cut short
	OverlongLines     int
	Unrecognized      []parse.Line     // one example for each shape, up to a bound
	Documents         *parse.Documents // never nil; inputs that have none may share one
	// Host is the machine that Documents describe, or nil where that cannot be told.
	Host *Host `json:"-"`
}

// Host is one operating system instance, known by the name that it prints.
type Host struct {
	Name      string     // empty where the lines have lost it
	Processes []*Process // by PID
	// GDR is true if any network connection that it printed says GDRDMA, and unknown if it printed none.
	GDR       Fact[bool]
	NICsInUse int // by those connections
	Version   Fact[parse.Version]
	GPU       Fact[string] // the model, as an input names it
	// Topology is the dump, listing or matrix known to be of this host, or nil.
	Topology *Topology
}

// Process is one process on a host.
type Process struct {
	Host   *Host   `json:"-"`
	Launch *Launch `json:"-"`
	PID    int
	*Setup
	Ranks []*Rank `json:"-"`
	// Messages keeps, in order, the first few distinct texts of each kind of
	// message that has no field of its own, WARNs included. In a job of more than 4,096
	// ranks, an INFO message that a host's processes print alike is kept for only one of them.
	Messages    []Message `json:",omitzero"`
	First, Last parse.Line
}

// Setup is the software and the network that a process runs with. In a job of more than 4,096
// ranks, the processes of a host share one unless they contradict it, and its lines are of any of them.
// In any job, the processes of an input that print none of it may share one.
type Setup struct {
	Version    Fact[parse.Version] // Derived where only another process of the launch printed it
	RCCL       bool
	Toolkit    string    // what follows "+" in the version: "cuda12.4", "hip6.2"
	Driver     Fact[int] // cudaDriverVersion
	Env        Env
	Network    Fact[string]          // "Using network X"
	Bootstrap  Fact[parse.NetDevice] // the interface that set-up traffic uses
	NetDevices []parse.NetDevice     // of the network in use
	Listing    *parse.SystemListing
}

// Communicator is a group of ranks. Connections that cannot be attributed are in one with an empty ID.
type Communicator struct {
	ID       string
	Launch   *Launch
	Size     Fact[int]
	Nodes    Fact[int]
	Ranks    []*Rank // those seen, by number
	Counts   Fact[parse.ChannelCounts]
	Table    []parse.TuningEntry
	Choices  []parse.Choice // one for each distinct collective, size and choice, up to a bound
	Workload []Workload

	ringHops     [][]ringHop // of each of Ranks
	ringListings ringListings
}

// Workload counts the operations of one kind and size that a rank of a communicator issued.
type Workload struct {
	Collective parse.Collective
	Bytes      int64
	Count      int
}

// Rank is one GPU's part in one communicator.
type Rank struct {
	Number       int           // -1 if unknown
	Process      *Process      `json:"-"`
	Communicator *Communicator `json:"-"`
	Device       int           // the CUDA device, or -1
	BusID        uint64        // as NCCL prints it, 0x7000 for 0000:07:00.0; 0 if unknown
	// Started, Completed and Ended are the Init START, Init COMPLETE, and Destroy or Abort COMPLETE lines.
	Started, Completed, Ended parse.Line           `json:",omitzero"`
	Connections               []Connection         `json:"-"` // those that this rank printed
	Searches                  []parse.SearchResult `json:",omitzero"`
	Trees                     []TreeLinks          `json:",omitzero"` // of only some ranks, in a job of more than 4,096
	History                   *History             `json:",omitzero"` // nil without COLL lines
}

// Direction says which end of a connection printed it.
type Direction uint8

// The directions. P2P and SHM lines name none, and are printed by the sender.
const (
	Send Direction = iota
	Receive
)

// Connection is one directed edge between ranks, with all the channels that take the same route.
type Connection struct {
	From, To  int32
	Direction Direction
	// Few jobs have more than 32 channels, and a large one has a million connections.
	firstChannels uint32
	moreChannels  *ChannelSet // the others, or nil
	*Via
}

// Via is a connection's route, with the first line that shows it. In a job of more than 4,096 ranks,
// that is the host's first line with this route, and its Text may be only the route.
type Via struct {
	Route *parse.Route
	Line  parse.Line
}

// ChannelSet is a set of channel numbers.
type ChannelSet [4]uint64

// TreeLinks is a rank's place in the trees of some channels. An absent neighbour is -1.
type TreeLinks struct {
	Channels ChannelSet
	Parent   int32
	Children [3]int32
}

// History is a rank's sequence of collectives, in bounded space. Sends and receives are not part of it.
type History struct {
	Count  int               // all operations logged
	Recent []parse.Operation // the last ones
	Hash   uint64            // of the name, count and type of those before Recent
	// Gaps is true where the input has lost operations to torn lines or to Ray. OpCount still holds; Count and Hash do not.
	Gaps bool
}

// Benchmark is an nccl-tests table joined to what is known of the run.
type Benchmark struct {
	Table      *parse.Table
	Path       string
	Launch     *Launch
	Collective Fact[parse.Collective]
	Hosts      []*Host // from the device list; empty where the table names none
	// Communicator is the one that ran this table, or nil where the log is of another launch or missing.
	Communicator *Communicator
	// Cluster is what it ran on, as configured. It is nil where too little is known, and Lacks then says what to supply.
	Cluster *Cluster
	Lacks   string
}

// Topology is a description of one machine found in an input.
type Topology struct {
	Path string
	// Exactly one of Dump, Listing and Matrix is set.
	Dump       *parse.Dump
	Listing    *parse.SystemListing
	Matrix     *parse.Matrix
	GPUs, NICs int
	Host       *Host // nil where that cannot be told
	Line       parse.Line
}

// Message is an INFO or a WARN of one process.
type Message struct {
	*parse.Message // shared by the processes that print the same text
}

// Line returns the process's first line with the message.
func (m Message) Line() parse.Line {
	if m.Message == nil {
		return parse.Line{}
	}
	return m.Message.Line
}

// Line returns the rank's first line that shows the connection.
func (c *Connection) Line() parse.Line { return c.Via.Line }

// CallLine returns the rank's own COLL line for History.Recent[i].
func (r *Rank) CallLine(i int) parse.Line { return r.History.Recent[i].Line }
