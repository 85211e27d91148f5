// Package hardware describes what a job runs on: machines, clusters, the catalogue, and what the user says of them.
package hardware

import (
	"maps"
	"slices"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/parse"
)

// Network is the kind of fabric between nodes.
type Network string

// The networks, as --assume net= spells them.
const (
	InfiniBand Network = "ib"
	RoCE       Network = "roce"
	EFA        Network = "efa"
	Slingshot  Network = "slingshot"
	TCPX       Network = "tcpx"
	OmniPath   Network = "opa"
	Socket     Network = "socket"
)

// Cluster is the hardware and the configuration that one communicator runs on.
// It is all that planning and replay may read, so it holds no measured value.
type Cluster struct {
	// Groups lists the nodes in rank order, with neighbours that are alike as one group.
	Groups  []NodeGroup
	Version parse.Version
	RCCL    bool
	Env     facts.Env
	Network Network // the one in use; empty on one node
	// Adapter is the NICs' generation on the fabrics where that matters: "efa1" to "efa3", "tcpx" or "tcpxo".
	Adapter string
	// Oversubscription is what a leaf switch's ports carry over what its uplinks do. 0 counts as 1.
	Oversubscription float64
	// ThroughRootComplex is true where ACS or the IOMMU sends the traffic between PCIe devices by way of the CPU.
	ThroughRootComplex bool
	// NewestSM is the highest compute capability where GPU models are mixed and the machines stand for the slowest,
	// or 0.
	NewestSM int
	// NVLinkDomain is the number of nodes that multi-node NVLink joins, or 0.
	NVLinkDomain int
	// NoMulticast is true where the driver offers no NVLS although the hardware has it.
	NoMulticast bool
	SHARP       bool // a CollNet plugin and switches that reduce
	TunerPlugin bool

	// GPUsPerThread and Threads are the launch mode: nccl-tests' -g and -t. Zero counts as 1.
	GPUsPerThread, Threads int
	CUDAGraph              bool
	Registered             bool // registered or symmetric buffers

	// Stated is what the log says NCCL decided. It wins over what planning would derive.
	Stated Stated
	// Basis says how firmly the hardware is known.
	Basis Basis
	// Assumptions lists each guess in a sentence, with the flag that replaces it.
	Assumptions []string

	// InstalledNetwork is the fabric that the nodes have, whether or not the job used it.
	// InstalledBasis is that of its NICs.
	InstalledNetwork Network
	InstalledBasis   Basis
}

// NodeGroup is a run of like nodes.
type NodeGroup struct {
	Machine *Machine
	Count   int
	Hosts   []string // Count names, or none
	// Searches holds the graphs that these nodes logged.
	Searches []parse.SearchResult

	// InstalledNICs holds the NICs that could carry traffic, and offered those that NCCL had to choose from.
	InstalledNICs, OfferedNICs []NIC
}

// Stated holds the decisions that a log records. Zero values mean that it is silent.
type Stated struct {
	Counts  facts.Fact[parse.ChannelCounts]
	Table   []parse.TuningEntry
	Choices []parse.Choice
	// Rings holds, by channel, the order of all ranks, where the log shows the whole ring.
	Rings [][]int
	// Trees holds, by rank, its place in the trees, where every rank's line was seen.
	Trees []summary.Trees
}

// Basis gives the origin of each part of a Cluster that bears on its bandwidth.
type Basis struct {
	GPU      facts.Origin // the model
	Intra    facts.Origin // NVSwitch, NVLink, PCIe or host memory
	Layout   facts.Origin // the PCIe tree
	Nodes    facts.Origin
	Network  facts.Origin
	NICs     facts.Origin // how many carry traffic
	NICSpeed facts.Origin
	GDR      facts.Origin
	Version  facts.Origin
}

// Nodes returns the number of nodes.
func (c *Cluster) Nodes() int {
	nodes := 0
	for _, group := range c.Groups {
		nodes += group.Count
	}
	return nodes
}

// Ranks returns the number of GPUs.
func (c *Cluster) Ranks() int {
	ranks := 0
	for _, group := range c.Groups {
		ranks += group.Count * len(group.Machine.GPUs)
	}
	return ranks
}

// Firm reports whether the hardware that bounds the bandwidth is known rather than guessed.
func (c *Cluster) Firm() bool {
	bounds := []facts.Origin{c.Basis.GPU, c.Basis.Intra, c.Basis.Nodes}
	if c.Nodes() > max(1, c.NVLinkDomain) {
		bounds = append(bounds, c.Basis.NICs, c.Basis.NICSpeed)
	}
	return slices.Min(bounds) > facts.Assumed
}

// Afresh returns a copy that may be changed, without the decisions that the
// log states: they are results of the configuration that is about to change.
func (c *Cluster) Afresh() *Cluster {
	fresh := *c
	fresh.Stated = Stated{}
	fresh.Env = facts.Env{}
	maps.Copy(fresh.Env, c.Env)
	fresh.Assumptions = slices.Clone(c.Assumptions)
	fresh.Groups = slices.Clone(c.Groups)
	// Without GDR NCCL leaves NICs idle, so which of them carried channels is such a result too.
	staged := c.Network != Socket && slices.ContainsFunc(c.Groups, func(g NodeGroup) bool {
		return len(g.Machine.NICs) > 0 && !g.Machine.NICs[0].GDR
	})
	copies := map[*Machine]*Machine{}
	for i, group := range fresh.Groups {
		if copies[group.Machine] == nil {
			copies[group.Machine] = group.Machine.clone()
			if staged && len(group.OfferedNICs) > len(group.Machine.NICs) {
				copies[group.Machine].NICs = WithGDR(group.OfferedNICs, group.Machine.NICs[0].GDR)
			}
		}
		fresh.Groups[i].Machine = copies[group.Machine]
		fresh.Groups[i].Searches = nil
	}
	return &fresh
}

// WithGDR returns a copy of the NICs, all with GPUDirect RDMA or all without.
func WithGDR(nics []NIC, gdr bool) []NIC {
	nics = slices.Clone(nics)
	for i := range nics {
		nics[i].GDR = gdr
	}
	return nics
}

func (m *Machine) clone() *Machine {
	copied := &Machine{
		CPUs: slices.Clone(m.CPUs), Bridges: slices.Clone(m.Bridges), GPUs: slices.Clone(m.GPUs),
		NICs: slices.Clone(m.NICs),
	}
	for i := range copied.GPUs {
		copied.GPUs[i].NVLinks = slices.Clone(m.GPUs[i].NVLinks)
	}
	return copied
}
