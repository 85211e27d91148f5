package parsed

import "github.com/ncclscope/ncclscope/parse"

// Dump is a topology XML file: a full dump, or a vendor's partial file.
type Dump struct {
	CPUs []*Element
	Line parse.Line
}

// Element is a cpu, pci, gpu, nic, net, nvlink, c2c or xgmi element. NCCL gives
// the attributes their meaning by version, so they are kept as written.
type Element struct {
	Name       string
	Attributes map[string]string
	Children   []*Element
	Line       parse.Line
}

// Matrix is nvidia-smi topo -m, or its AMD counterpart.
type Matrix struct {
	GPUs []MatrixGPU
	NICs []string // device names such as "mlx5_0", from the legend where there is one
	// Cells is square, GPUs first and then NICs: "X", "NV12", "PIX", "PXB", "PHB",
	// "NODE", "SYS", "XGMI", "PCIE", or empty where the paste has lost the cell.
	Cells [][]string
	AMD   bool
	Line  parse.Line // the header
}

// MatrixGPU is a GPU's row of a Matrix.
type MatrixGPU struct {
	CPUAffinity string
	NUMA        int // -1 if not shown
	Line        parse.Line
}

// P2PMatrix is nvidia-smi topo -p2p.
type P2PMatrix struct {
	Cells [][]string // "X", "OK", "NS", "CNS", ...
	// Capability is the command's argument where it was pasted too: "r", "w", "n" (NVLink), "a" or "p".
	Capability string
	Line       parse.Line
}

// SystemListing is the machine as the GRAPH subsystem prints it, from "=== System" to the closing rule.
type SystemListing struct {
	Nodes []SystemNode
	Line  parse.Line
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
