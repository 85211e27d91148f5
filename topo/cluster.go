package topo

import (
	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
)

// The hardware that a job runs on, as plain data. Follow a type's link for its fields.
type (
	// Cluster is the hardware and the configuration that one communicator runs on. It holds no measured value.
	Cluster = hardware.Cluster
	// NodeGroup is a run of like nodes.
	NodeGroup = hardware.NodeGroup
	// Machine is one node: a PCIe tree under each NUMA node, and NVLinks beside it.
	Machine = hardware.Machine
	// CPU is one NUMA node.
	CPU = hardware.CPU
	// Slot is a device's place in the PCIe tree.
	Slot = hardware.Slot
	// Bridge is a PCIe switch.
	Bridge = hardware.Bridge
	// GPU is one accelerator.
	GPU = hardware.GPU
	// NVLink is a bundle of NVLinks, or of xGMI links, from one GPU to one target.
	NVLink = hardware.NVLink
	// NIC is one network port.
	NIC = hardware.NIC
	// Network is the kind of fabric between nodes, as --assume net= spells it.
	Network = hardware.Network
	// Intra is the way in which the GPUs of one node reach each other, as --assume intra= spells it.
	Intra = hardware.Intra
	// Env holds NCCL's variables by name.
	Env = facts.Env
)

// The targets of an NVLink that are not GPUs.
const (
	ToSwitch = hardware.ToSwitch
	ToCPU    = hardware.ToCPU
)

// Fact is a value together with how it is known. The zero Fact is unknown.
type Fact[T any] = facts.Fact[T]

// Origin says how a value is known. A greater Origin is firmer.
type Origin = facts.Origin

// The origins, weakest first.
const (
	Unknown = facts.Unknown
	Assumed = facts.Assumed // our guess
	Derived = facts.Derived // follows from other values
	Given   = facts.Given   // stated by the user
	Logged  = facts.Logged  // stands in an input
)
