package parse

// These are the decisions that NCCL logs. Where a topo.Cluster has them, planning takes them over.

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
