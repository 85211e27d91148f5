// Package parse is NCCL's vocabulary: collectives, algorithms, protocols, versions and the decisions that it logs.
package parse

import (
	"fmt"
	"slices"
	"strings"
)

// Line locates a piece of evidence. The zero Line means "not seen".
type Line struct {
	Path   string `json:"path"`
	Number int    `json:"line"` // counted in \n, from 1
	// Text is an unbroken stretch of that line, without colour codes or control characters.
	Text string `json:"text"`
}

// Seen reports whether the line stands in some input.
func (l Line) Seen() bool { return l.Number > 0 }

// String returns "path:number".
func (l Line) String() string { return fmt.Sprintf("%s:%d", l.Path, l.Number) }

// Collective is an operation, under the name that nccl-tests gives it. Empty is unknown.
type Collective string

// The operations that nccl-tests measures.
const (
	AllReduce     Collective = "all_reduce"
	AllGather     Collective = "all_gather"
	ReduceScatter Collective = "reduce_scatter"
	Broadcast     Collective = "broadcast"
	Reduce        Collective = "reduce"
	AllToAll      Collective = "alltoall"
	SendRecv      Collective = "sendrecv"
	Gather        Collective = "gather"
	Scatter       Collective = "scatter"
	Hypercube     Collective = "hypercube"
)

// PointToPoint reports whether the operation is made of sends and receives, for which NCCL chooses no algorithm.
func (c Collective) PointToPoint() bool {
	return slices.Contains([]Collective{AllToAll, SendRecv, Gather, Scatter, Hypercube}, c)
}

// BusFactor is busbw divided by algbw, as nccl-tests defines it.
func (c Collective) BusFactor(ranks int) float64 {
	others := float64(ranks-1) / float64(ranks)
	switch c {
	case AllReduce:
		return 2 * others
	case AllGather, ReduceScatter, AllToAll, Gather, Scatter, Hypercube:
		return others
	default:
		return 1
	}
}

// Algorithm is one of NCCL's ways to run a collective. Empty is unknown.
type Algorithm string

// NCCL's algorithms, spelled as in NCCL_ALGO.
const (
	Tree          Algorithm = "Tree"
	Ring          Algorithm = "Ring"
	CollNetDirect Algorithm = "CollNetDirect"
	CollNetChain  Algorithm = "CollNetChain"
	NVLS          Algorithm = "NVLS"
	NVLSTree      Algorithm = "NVLSTree"
	PAT           Algorithm = "PAT"
)

// Protocol is one of NCCL's ways to signal that data has arrived. Empty is unknown.
type Protocol string

// NCCL's protocols, spelled as in NCCL_PROTO.
const (
	LL     Protocol = "LL"
	LL128  Protocol = "LL128"
	Simple Protocol = "Simple"
)

// Transport is the way in which a connection moves data. Empty is unknown.
type Transport string

// NCCL's transports, spelled as after "via" in a log.
const (
	P2P     Transport = "P2P"
	SHM     Transport = "SHM"
	NET     Transport = "NET"
	CollNet Transport = "COLLNET"
)

// PathType is NCCL's class of distance between two devices. A smaller one is
// nearer. The values are ours: the numbers in NCCL's logs differ by version.
type PathType uint8

// The path types, nearest first.
const (
	PathLOC PathType = iota // the device itself
	PathNVL                 // NVLink or xGMI
	PathNVB                 // NVLink, through another GPU
	PathC2C                 // NVLink-C2C, to a Grace CPU
	PathPIX                 // at most one PCIe switch
	PathPXB                 // several PCIe switches
	PathP2C                 // C2C to the CPU, then PCIe to the NIC
	PathPXN                 // NVLink to another GPU, then PCIe to its NIC
	PathPHB                 // through the CPU
	PathSYS                 // through the link between NUMA nodes
	PathNET                 // through the network
	PathDIS                 // no route
)

var pathTypeNames = [...]string{"LOC", "NVL", "NVB", "C2C", "PIX", "PXB", "P2C", "PXN", "PHB", "SYS", "NET", "DIS"}

// String returns NCCL's three-letter name.
func (p PathType) String() string { return pathTypeNames[min(p, PathDIS)] }

// MarshalText makes JSON carry the name.
func (p PathType) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads what MarshalText wrote, in any case.
func (p *PathType) UnmarshalText(text []byte) error {
	found := slices.Index(pathTypeNames[:], strings.ToUpper(string(text)))
	if found < 0 {
		return fmt.Errorf("%q is not a path type", text)
	}
	*p = PathType(found)
	return nil
}
