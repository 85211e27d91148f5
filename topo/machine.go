package topo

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
}

// Slot is a device's place in the PCIe tree.
type Slot struct {
	CPU    int // index into Machine.CPUs
	Bridge int // index into Machine.Bridges, or -1 directly under the CPU
	BusID  uint64
	// GTps and Width describe the link upwards. Zero means that the input does not say.
	GTps  float64
	Width int
}

// Bridge is a PCIe switch.
type Bridge struct {
	Slot
	// PCIID packs vendor, device, subsystem vendor and subsystem device. NCCL flattens some switches by it.
	PCIID uint64
}

// GPU is one accelerator.
type GPU struct {
	Slot
	Device int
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

// NIC is one network port. Ports with the same bus id share a card and its PCIe link.
type NIC struct {
	Slot
	Device  int
	Name    string
	Gbps    float64
	Port    int
	GUID    uint64
	Micros  float64 // the latency that the plugin reports, or 0
	GDR     bool
	CollNet bool
}
