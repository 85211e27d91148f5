// Package predict works out what NCCL chooses on a cluster: its graphs and
// channels, its cost table, and the algorithm and protocol at each size.
package predict

import (
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

// Plan is what NCCL decides when it sets up one communicator.
type Plan struct {
	Cluster *topo.Cluster
	Groups  []GroupPlan // one for each of Cluster.Groups
	Counts  parse.ChannelCounts
	// Caveats says where the plan is an estimate: RCCL, a tuner plugin, a version outside the known span.
	Caveats []string
}

// GroupPlan is the plan inside each node of one group. A graph that NCCL does not search for, or does not find, is nil.
type GroupPlan struct {
	Paths                     *topo.Paths
	Ring, Tree, NVLS, CollNet *parse.SearchResult
}

// Choice is how NCCL runs one operation.
type Choice struct {
	Algorithm parse.Algorithm // empty for sends and receives
	Protocol  parse.Protocol
	Micros    float64 // NCCL's own estimate, or 0 where it has none
	Channels  int
	Threads   int
	Origin    topo.Origin // Logged or Derived
}

// Hop is the way from one rank to another on one channel.
type Hop struct {
	Transport parse.Transport
	// For NET, the NIC at each end as an index into its machine's NICs, and whether that end uses GDR.
	SendNIC, ReceiveNIC int
	SendGDR, ReceiveGDR bool
}
