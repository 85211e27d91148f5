package parsed

import (
	"slices"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/parse"
)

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

// Rank returns the rank that runs on a GPU of the listing.
func (n *SystemNode) Rank() (rank int, ok bool) {
	if n.Kind != "GPU" {
		return 0, false
	}
	rank, err := strconv.Atoi(n.Detail)
	return rank, err == nil
}

// NVLinks counts those between two GPUs.
func (m *Matrix) NVLinks(gpu, peer int) int {
	digits, linked := strings.CutPrefix(m.Cells[gpu][peer], "NV")
	if !linked {
		return 0
	}
	count, _ := strconv.Atoi(digits)
	return count
}

// Joins reports whether NVLink or xGMI joins two GPUs.
func (m *Matrix) Joins(gpu, peer int) bool { return isGPULink(m.Cells[gpu][peer]) }

// JoinsAny reports whether it has any NVLink or xGMI.
func (m *Matrix) JoinsAny() bool { return slices.ContainsFunc(slices.Concat(m.Cells...), isGPULink) }

func isGPULink(cell string) bool { return strings.HasPrefix(cell, "NV") || cell == "XGMI" }

// LacksCells reports whether a paste has dropped some of a GPU's cells to other GPUs.
func (m *Matrix) LacksCells(gpu int) bool { return slices.Contains(m.Cells[gpu][:len(m.GPUs)], "") }

var matrixDistances = map[string]parse.PathType{
	"PIX": parse.PathPIX, "PXB": parse.PathPXB, "PHB": parse.PathPHB, "NODE": parse.PathPHB, "SYS": parse.PathSYS,
}

// Distance returns that from a GPU to a NIC, or PathDIS if it is not shown.
func (m *Matrix) Distance(gpu, nic int) parse.PathType {
	if distance, known := matrixDistances[m.Cells[gpu][len(m.GPUs)+nic]]; known {
		return distance
	}
	return parse.PathDIS
}

// RefusesAll reports whether no pair of GPUs has peer access. With "n" it asks for NVLink, which says nothing of PCIe.
func (m *P2PMatrix) RefusesAll() bool {
	return m.Capability != "n" && len(m.Cells) > 1 && !slices.Contains(slices.Concat(m.Cells...), "OK")
}

// Devices finds the gpu elements by their device numbers, and the net elements by name. The receiver may be nil.
func (d *Dump) Devices() (gpus map[int]Element, nics map[string]Element) {
	gpus, nics = map[int]Element{}, map[string]Element{}
	if d == nil {
		return gpus, nics
	}
	for pending := slices.Clone(d.CPUs); len(pending) > 0; pending = pending[1:] {
		switch element := pending[0]; element.Name {
		case "gpu":
			if device, err := strconv.Atoi(element.Attributes["dev"]); err == nil {
				gpus[device] = *element
			}
		case "net":
			nics[element.Attributes["name"]] = *element
		default:
			pending = append(pending, element.Children...)
		}
	}
	return gpus, nics
}

// RefusesGDR reports whether a net element says outright that it has no GPUDirect RDMA.
func (e *Element) RefusesGDR() bool { return e.Attributes["gdr"] == "0" }

// Threads counts the hardware threads of a cpu element, or is 0.
func (e *Element) Threads() int { return len(CPUsInMask(e.Attributes["affinity"])) }

// DeviceID returns that of a pci element, or 0.
func (e *Element) DeviceID() uint64 {
	id, _ := strconv.ParseUint(e.Attributes["device"], 0, 16)
	return id
}

// Architecture returns a gpu element's compute capability, such as 90, or AMD's name for it.
func (e *Element) Architecture() (sm int, gfx string) {
	sm, _ = strconv.Atoi(e.Attributes["sm"])
	return sm, e.Attributes["gcn"]
}
