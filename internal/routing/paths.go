// Package routing computes the paths inside one machine, as each release of NCCL does.
package routing

import (
	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/parse"
)

// Paths holds the routes inside one machine, as one version of NCCL computes them under some variables.
type Paths struct {
	Machine *hardware.Machine
	// Links lists each direction of each link that a Path may cross. Link i^1 is the way back of link i.
	Links    []Link
	GPUToGPU [][]Path // by index into Machine.GPUs
	GPUToNIC [][]Path // by GPU, then by index into Machine.NICs
	NICToGPU [][]Path
	// GPUToCPU leads from each GPU to its own CPU.
	GPUToCPU []Path
	// GPUToSwitch and SwitchToGPU are by GPU, and nil on a machine without NVSwitch.
	GPUToSwitch, SwitchToGPU []Path

	rules              *pathRules
	env                facts.Env
	gpuOrder, nicOrder []int // NCCL's order; nicOrder lacks the NICs that NCCL_IB_HCA rules out
}

// DeviceKind is the kind of a Device.
type DeviceKind uint8

// The kinds of Device.
const (
	DeviceGPU DeviceKind = iota
	DeviceBridge
	DeviceNVSwitch
	DeviceCPU
	DeviceCard // a network card, named by the first of its ports
	DeviceNIC  // one port
)

// Device is one end of a Link: an index into the Machine's slice of that kind.
type Device struct {
	Kind  DeviceKind
	Index int
}

// LinkKind is the technology of a Link.
type LinkKind string

// The kinds of Link.
const (
	LinkNVLink LinkKind = "NVLink" // xGMI on AMD GPUs
	LinkC2C    LinkKind = "C2C"
	LinkPCIe   LinkKind = "PCIe"
	LinkSocket LinkKind = "socket link" // between NUMA nodes
	LinkPort   LinkKind = "port"        // a card's network port
)

// Link is one direction of a link inside a machine.
type Link struct {
	Kind     LinkKind
	From, To Device
	// Bandwidth is what NCCL reckons with, in GB/s. It is neither the line rate nor a measurement.
	Bandwidth float64
}

// Path is NCCL's route from one device to another.
type Path struct {
	Type      parse.PathType
	Bandwidth float64 // GB/s, of the narrowest link
	Links     []int   // indexes into Paths.Links, in order
	P2P       bool    // between GPUs: false means through host memory
	GDR       bool    // between a GPU and a NIC, in this direction
	Relay     int     // the GPU that passes the data on (PXN, NVB), or -1
	// OverNetwork marks two GPUs that NCCL joins through their NICs, because
	// that is faster or because P2P and shared memory are both off.
	OverNetwork bool
}
