package hardware

import (
	"slices"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/internal/parsed"
)

// MatrixCell returns the cell for two devices, from its mirror image where a paste has lost it.
func MatrixCell(matrix *parsed.Matrix, a, b int) string {
	for _, at := range [][2]int{{a, b}, {b, a}} {
		if at[0] < len(matrix.Cells) && at[1] < len(matrix.Cells[at[0]]) && matrix.Cells[at[0]][at[1]] != "" {
			return matrix.Cells[at[0]][at[1]]
		}
	}
	return ""
}

// MatrixLinks returns the number of NVLinks or xGMI links that a cell shows.
func MatrixLinks(cell string) int {
	if cell == "XGMI" {
		return 1
	}
	count, _ := strconv.Atoi(strings.TrimPrefix(cell, "NV"))
	return count
}

// partition labels each of n devices with the lowest index that it is joined to, directly or not.
func partition(n int, joined func(a, b int) bool) []int {
	labels := slices.Repeat([]int{-1}, n)
	for first := range n {
		if labels[first] >= 0 {
			continue
		}
		labels[first] = first
		for queue := []int{first}; len(queue) > 0; queue = queue[1:] {
			for other := range n {
				if labels[other] < 0 && joined(queue[0], other) {
					labels[other] = first
					queue = append(queue, other)
				}
			}
		}
	}
	return labels
}

func membersOf(labels []int, label int) int {
	members := 0
	for _, l := range labels {
		if l == label {
			members++
		}
	}
	return members
}

// MachineFromMatrix builds the simplest PCIe tree that would print this matrix. Its NICs have no speed.
func MachineFromMatrix(matrix *parsed.Matrix, model GPUModel, board SystemEntry) *Machine {
	gpus, devices := len(matrix.GPUs), len(matrix.GPUs)+len(matrix.NICs)
	within := func(cells ...string) func(a, b int) bool {
		return func(a, b int) bool { return slices.Contains(cells, MatrixCell(matrix, a, b)) }
	}
	numas := partition(devices, func(a, b int) bool {
		// An NV# cell hides the PCIe distance, so only the affinity tells that two such GPUs share a CPU.
		if a < gpus && b < gpus && MatrixLinks(MatrixCell(matrix, a, b)) > 0 {
			return matrix.GPUs[a].NUMA == matrix.GPUs[b].NUMA &&
				matrix.GPUs[a].CPUAffinity == matrix.GPUs[b].CPUAffinity
		}
		return within("PIX", "PXB", "PHB", "NODE", "PCIE")(a, b)
	})
	trees, switches := partition(devices, within("PIX", "PXB")), partition(devices, within("PIX"))

	m := &Machine{}
	cpuLabels := slices.Compact(slices.Sorted(slices.Values(numas)))
	m.addCPUs(len(cpuLabels), board.CPU)
	below := map[[2]int]Slot{}
	bridge := func(level, label int, at Slot) Slot {
		key := [2]int{level, label}
		if _, ok := below[key]; !ok {
			below[key] = AddBridge(m, at)
		}
		return below[key]
	}
	for device := range devices {
		at := Slot{CPU: slices.Index(cpuLabels, numas[device]), Bridge: -1, GTps: model.PCIeGTps, Width: FullWidth}
		if inTree := membersOf(trees, trees[device]); inTree > 1 {
			at = bridge(0, trees[device], at)
			if membersOf(switches, switches[device]) < inTree {
				at = bridge(1, switches[device], at)
			}
		}
		if device < gpus {
			AddGPU(m, model, at)
		} else {
			m.NICs = append(m.NICs, NIC{Slot: at, Device: device - gpus, Name: matrix.NICs[device-gpus], Port: 1, GUID: uint64(device), GDR: true})
		}
	}
	addMatrixLinks(m, matrix, model, board)
	m.numberBuses()
	return m
}

func addMatrixLinks(m *Machine, matrix *parsed.Matrix, model GPUModel, board SystemEntry) {
	widest, total := make([]int, len(m.GPUs)), 0
	for a := range m.GPUs {
		sum := 0
		for b := range m.GPUs {
			links := MatrixLinks(MatrixCell(matrix, a, b))
			widest[a], sum = max(widest[a], links), sum+links
		}
		total = max(total, sum)
	}
	// Through a switch each pair shows all of a GPU's links, so a row sums to more than it has.
	switched := !matrix.AMD && (total > model.NVLinks && len(m.GPUs) > 2 ||
		total == model.NVLinks && len(m.GPUs) == 2 && board.Intra == IntraNVSwitch)
	for a := range m.GPUs {
		if switched {
			if widest[a] > 0 {
				m.GPUs[a].NVLinks = []NVLink{{Target: ToSwitch, Count: widest[a]}}
			}
			continue
		}
		for b := range a {
			links := MatrixLinks(MatrixCell(matrix, a, b))
			if links > 0 && matrix.AMD && board.GPUs > 1 {
				// AMD's tools say that two GPUs are linked, and not how widely.
				links = max(1, model.NVLinks/(board.GPUs-1))
			}
			if links > 0 {
				m.join(b, a, links)
			}
		}
	}
}

// ModelOfMatrix guesses the GPU from its number of NVLinks.
func ModelOfMatrix(matrix *parsed.Matrix) (GPUModel, bool) {
	widest, total := 0, 0
	for other := range matrix.GPUs {
		links := MatrixLinks(MatrixCell(matrix, 0, other))
		widest, total = max(widest, links), total+links
	}
	if matrix.AMD && total > 0 {
		return GPUModelNamed("MI300X")
	}
	byLinks := map[int]string{6: "V100", 8: "A800", 12: "A100", 18: "H100"}
	if name, ok := byLinks[total]; ok {
		return GPUModelNamed(name)
	}
	return GPUModelNamed(byLinks[widest])
}
