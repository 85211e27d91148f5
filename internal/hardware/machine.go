package hardware

import (
	"slices"
	"strings"
)

// Machine is the hardware of one node as NCCL sees it: a PCIe tree under each
// NUMA node, and NVLinks beside it. It does not depend on NCCL's version.
type Machine struct {
	CPUs    []CPU
	Bridges []Bridge
	GPUs    []GPU // those that take part, in rank order
	NICs    []NIC // those that NCCL may use, in device order
}

// CPU is one NUMA node.
type CPU struct {
	NUMA          int
	Arch          string // "x86_64", "arm64", "ppc64"
	Vendor        string // "GenuineIntel", "AuthenticAMD"
	Family, Model int
	// Host tells the hosts apart where multi-node NVLink makes one machine of several. It is 0 otherwise.
	Host int
}

// Slot is a device's place in the PCIe tree.
type Slot struct {
	CPU    int // index into Machine.CPUs
	Bridge int // index into Machine.Bridges, or -1 directly under the CPU
	BusID  uint64
	// GTps and Width describe the link upwards. Zero means that the input does not say.
	GTps  float64
	Width int
	// Order is the device's position in a dump, by which NCCL breaks ties. Devices of equal Order go by index.
	Order int
}

// Bridge is a PCIe switch.
type Bridge struct {
	Slot
	// PCIID packs vendor, device, subsystem vendor and subsystem device. NCCL flattens some switches by it.
	PCIID uint64
	// Peers lists the switches that it reaches by a link of their own, as indexes into Machine.Bridges.
	Peers []int
}

// GPU is one accelerator.
type GPU struct {
	Slot
	Device int
	PCIID  uint64 // packed as for a Bridge, or 0
	Model  string // the catalogue's name, or empty
	SM     int    // compute capability, 80 for A100; 0 for AMD
	GFX    string // AMD only: "gfx90a"
	GDR    bool
	// NoP2P marks a card whose driver refuses peer access, as on GeForce.
	NoP2P   bool
	NVLinks []NVLink
	C2C     float64 // GB/s to its CPU, or 0
}

// The targets of an NVLink that are not GPUs.
const (
	ToSwitch = -1
	ToCPU    = -2
)

// NVLink is a bundle of NVLinks, or of xGMI links, from one GPU to one target.
type NVLink struct {
	Target int // index into Machine.GPUs, ToSwitch or ToCPU
	Count  int
}

// NIC is one network port. Ports with the same parent and bus id share a card
// and its PCIe link. Before NCCL 2.24, so do the functions of one PCI device.
type NIC struct {
	Slot
	Device int
	Name   string
	Gbps   float64
	Port   int
	// Ports is how many ports NCCL or its plugin merged into this device, where we know of it; else 0.
	Ports   int
	GUID    uint64  // ports with the same GUID and Port share their line; 0 shares with none
	Micros  float64 // the latency that the plugin reports, or 0
	GDR     bool
	CollNet bool
	// BareGUID marks a GUID that a file gives without 0x. Before 2.28, NCCL takes all such for the same.
	BareGUID bool
	// Virtual marks an interface that is no PCIe device, such as a bridge or a tunnel.
	Virtual bool
	// MaxConnections is the plugin's limit, or 0 for none.
	MaxConnections int
}

func (c CPU) isX86() bool { return c.Arch == "x86_64" || c.Arch == "" }

// IsZhaoxin reports whether it is an x86 CPU of that maker.
func (c CPU) IsZhaoxin() bool {
	return c.isX86() && (c.Vendor == "CentaurHauls" || strings.TrimSpace(c.Vendor) == "Shanghai")
}

// IsIntel reports whether NCCL takes the CPU for an Intel one.
func (c CPU) IsIntel() bool { return c.isX86() && c.Vendor == "GenuineIntel" }

// IsAMD reports whether NCCL takes the CPU for an AMD one.
func (c CPU) IsAMD() bool { return c.isX86() && c.Vendor == "AuthenticAMD" }

// ScanOrder returns the indexes of the GPUs and of the NICs in the order in
// which NCCL comes upon them. Its rings and its choice of NIC depend on it.
func (m *Machine) ScanOrder() (gpus, nics []int) {
	sorted := func(count int, order func(int) int) []int {
		indexes := make([]int, count)
		for i := range indexes {
			indexes[i] = i
		}
		slices.SortStableFunc(indexes, func(a, b int) int { return order(a) - order(b) })
		return indexes
	}
	return sorted(len(m.GPUs), func(g int) int { return m.GPUs[g].Order }),
		sorted(len(m.NICs), func(n int) int { return m.NICs[n].Order })
}

// LinksTo counts the GPU's NVLinks to one target.
func (g GPU) LinksTo(target int) int {
	count := 0
	for _, link := range g.NVLinks {
		if link.Target == target {
			count += link.Count
		}
	}
	return count
}
