package parse

// Route is what follows "via" on a connection line.
type Route struct {
	Text      string // as logged, with "(PXN)" for another rank's number: "NET/IB/3(PXN)/GDRDMA/Shared"
	Transport Transport
	Network   string // NET and COLLNET: "IB", "Socket", "AWS Libfabric"
	Device    int    // index into the printing process's NIC list, or -1
	PXN       bool   // the NIC is another rank's
	GDR       bool   // GDRDMA, at the end that printed the line
	Shared    bool   // pooled send/recv buffers
	Mode      string // P2P and SHM: "IPC", "CUMEM", "direct pointer", "MNNVL", "direct/direct"
}

// NetDevice is one entry of a process's list of network devices.
type NetDevice struct {
	Index     int
	Name      string // "mlx5_0", "mlx5_0+mlx5_1" when merged, "eth0"
	Port      int
	LinkLayer string  // "IB", "RoCE", "Socket", or a plugin's own word
	Address   string  // Socket only
	Gbps      float64 // 0 unless a line states it
	Line      Line
}

// Message is the text of an NCCL line after INFO or WARN.
type Message struct {
	Warn  bool
	Known bool // it matches a message of NCCL, RCCL or a plugin
	// Routine is true for an INFO that the processes of a host normally print alike.
	Routine bool
	Device  int    // the header's CUDA device, or -1
	Site    string // WARN only: "transport/net_ib.cc:1234"
	Text    string
	// Trace holds the "file:line -> code" lines that followed a WARN.
	Trace []string
	Count int // how many lines this one stands for
	Line  Line
}

// SearchResult is a GRAPH "Pattern" line with the channels listed under it, or a graph of a graph dump.
type SearchResult struct {
	ID             int // NCCL's graph id (0 ring, 1 tree, ...), or -1
	Pattern        int
	CrossNIC       int
	SameChannels   int
	Channels       int
	IntraBandwidth float64 // GB/s for each channel
	InterBandwidth float64
	IntraType      PathType
	InterType      PathType
	Orders         []ChannelOrder // may be fewer than Channels
	Line           Line
}

// ChannelOrder is one channel's way through a node.
type ChannelOrder struct {
	GPUs          []int // positions among the node's ranks
	NICIn, NICOut int   // NIC indexes, or -1
}

// ChannelCounts is the "N coll channels" line. A count that the version does not print is -1.
type ChannelCounts struct {
	Coll, CollNet, NVLS, P2P, P2PPerPeer int
	Line                                 Line
}

// Choice is a TUNING line: what NCCL picked for one size.
type Choice struct {
	Collective Collective // empty where the version does not print it
	Bytes      int64      // the size as nccl-tests would print it
	Algorithm  Algorithm
	Protocol   Protocol
	Micros     float64 // NCCL's estimate, or 0
	Channels   int     // 0 if not printed
	Count      int
	Line       Line
}

// TuningEntry is one cell of NCCL's logged cost table.
type TuningEntry struct {
	Collective Collective
	Algorithm  Algorithm
	Protocol   Protocol
	Micros     float64
	Bandwidth  float64 // algbw, GB/s
}

// Operation is a COLL line.
type Operation struct {
	Name           string // "AllReduce", "Send"
	OpCount        uint64
	Elements       int64
	Datatype, Root int32
	Line           Line
}

// SystemListing is the machine as the GRAPH subsystem prints it, from "=== System" to the closing rule.
type SystemListing struct {
	Nodes []SystemNode
	Line  Line
}

// SystemNode is one line of a SystemListing.
type SystemNode struct {
	Parent    int     // index into Nodes, or -1 for a CPU
	Link      string  // from the parent: "PCI", "NVL", "XGMI", "C2C", "SYS", "NET"
	Bandwidth float64 // of that link, GB/s
	Kind      string  // "CPU", "PCI", "GPU", "NIC", "NET", "NVS"
	ID        uint64  // bus id, NUMA id or device index, without the system id
	Detail    string  // what stands in parentheses: a GPU's rank, a CPU's arch/vendor/model
}
