package model

import (
	"slices"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/parse"
)

// Layout is how a machine's GPUs and NICs are joined, in one form for a matrix, a dump and a GRAPH listing.
type Layout struct {
	Source *Topology
	// Machine is nil for a matrix, whose machine would hold guesses.
	Machine *hardware.Machine
	// Links counts the NVLinks between each two GPUs, directly or through switches.
	Links    [][]int
	Switched bool // the NVLinks end at NVSwitches
	NICs     []LayoutNIC
	gpuLines []parse.Line // by GPU, where the input has them
}

// LayoutNIC is a port that may do RDMA.
type LayoutNIC struct {
	Name string
	Gbps float64 // 0 if unknown
	// Distance is by GPU: PXB for one shared PCIe switch or several, which NCCL's defaults treat alike, PHB through
	// the CPU, SYS through another NUMA node, and DIS if unknown.
	Distance   []parse.PathType
	RefusesGDR bool // a dump says gdr="0"
	Line       parse.Line
}

// fuller prefers the layout that shows more GPUs, and then NCCL's own view to a matrix.
func fuller(a, b *Layout) *Layout {
	if a == nil || len(b.Links) > len(a.Links) || len(b.Links) == len(a.Links) && a.Machine == nil && b.Machine != nil {
		return b
	}
	return a
}

func (j *Job) layoutOf(source *Topology) *Layout {
	if source.Matrix != nil {
		return layoutOfMatrix(source)
	}
	if source.Dump != nil && source.GPUs == 0 {
		return nil
	}
	machine, err := j.MachineOf(source)
	if err != nil || len(machine.GPUs) == 0 {
		return nil
	}
	return layoutOfMachine(source, machine)
}

// SwitchedGPUs is the number of GPUs from which only NVSwitches can join every pair.
const SwitchedGPUs = 5

func layoutOfMatrix(source *Topology) *Layout {
	matrix := source.Matrix
	gpus := len(matrix.GPUs)
	if gpus == 0 || matrix.AMD {
		return nil
	}
	l := &Layout{Source: source}
	for g, gpu := range matrix.GPUs {
		row := make([]int, gpus)
		for peer := range row {
			row[peer] = matrix.NVLinks(g, peer)
		}
		l.Links, l.gpuLines = append(l.Links, row), append(l.gpuLines, gpu.Line)
	}
	l.Switched = gpus >= SwitchedGPUs && l.AllLinked()
	for i, name := range matrix.NICs {
		nic := LayoutNIC{Name: name}
		for g := range gpus {
			nic.Distance = append(nic.Distance, max(matrix.Distance(g, i), parse.PathPXB))
		}
		l.NICs = append(l.NICs, nic)
	}
	return l
}

func layoutOfMachine(source *Topology, machine *hardware.Machine) *Layout {
	l := &Layout{Source: source, Machine: machine}
	gpus, nics := source.Dump.Devices()
	for g, gpu := range machine.GPUs {
		row := make([]int, len(machine.GPUs))
		for peer, other := range machine.GPUs {
			if peer != g {
				row[peer] = gpu.LinksTo(peer) + min(gpu.LinksTo(hardware.ToSwitch), other.LinksTo(hardware.ToSwitch))
			}
		}
		l.Links, l.gpuLines = append(l.Links, row), append(l.gpuLines, gpus[gpu.Device].Line)
		l.Switched = l.Switched || gpu.LinksTo(hardware.ToSwitch) > 0
	}
	for _, port := range machine.NICs {
		// A dump also lists socket interfaces.
		if !port.GDR && message.IdentifyDriver(port.Name) == message.NoRDMADriver {
			continue
		}
		element := nics[port.Name]
		nic := LayoutNIC{Name: port.Name, Gbps: port.Gbps, RefusesGDR: element.RefusesGDR(), Line: element.Line}
		for _, gpu := range machine.GPUs {
			nic.Distance = append(nic.Distance, max(machine.SlotDistance(gpu.Slot, port.Slot), parse.PathPXB))
		}
		l.NICs = append(l.NICs, nic)
	}
	return l
}

// AllLinked reports whether NVLink joins every two of its GPUs.
func (l *Layout) AllLinked() bool {
	for g, row := range l.Links {
		for peer, count := range row {
			if peer != g && count == 0 {
				return false
			}
		}
	}
	return len(l.Links) > 1
}

// Nearest returns the least distance from any of these GPUs, or from any at all if there are none, to a NIC.
func (l *Layout) Nearest(gpus []int) parse.PathType {
	least := parse.PathDIS
	for _, nic := range l.NICs {
		for g, distance := range nic.Distance {
			if len(gpus) == 0 || slices.Contains(gpus, g) {
				least = min(least, distance)
			}
		}
	}
	return least
}

// Coherent reports whether the GPUs reach their CPU over NVLink-C2C, where a NIC on the CPU is as near as it gets.
func (l *Layout) Coherent() bool {
	return l.Machine != nil && slices.ContainsFunc(l.Machine.GPUs, func(gpu hardware.GPU) bool { return gpu.C2C > 0 })
}

// LineOf returns the line that shows a GPU, or else the topology's first.
func (l *Layout) LineOf(gpu int) parse.Line {
	if l.gpuLines[gpu].Seen() {
		return l.gpuLines[gpu]
	}
	return l.Source.Line
}

// NICsRefuseGDR reports whether a dump says outright that no NIC supports GPUDirect RDMA. A vendor's file may just
// leave the attribute out.
func (l *Layout) NICsRefuseGDR() bool {
	return len(l.NICs) > 0 && !slices.ContainsFunc(l.NICs, func(nic LayoutNIC) bool { return !nic.RefusesGDR })
}

// HasLostCells reports whether a paste has dropped some of a GPU's cells to other GPUs.
func (l *Layout) HasLostCells(gpu int) bool {
	return l.Source.Matrix != nil && l.Source.Matrix.LacksCells(gpu)
}

// DeviceOf returns the number by which nvidia-smi knows one of its GPUs.
func (l *Layout) DeviceOf(gpu int) int {
	if l.Machine != nil && l.Machine.GPUs[gpu].Device >= 0 {
		return l.Machine.GPUs[gpu].Device
	}
	return gpu
}

// Lopsided reports whether two GPUs disagree on the number of NVLinks between them.
func (l *Layout) Lopsided() bool {
	for gpu, row := range l.Links {
		for peer, count := range row {
			if count != l.Links[peer][gpu] {
				return true
			}
		}
	}
	return false
}

// CPULine returns the line that shows its first CPU, or else the topology's first.
func (l *Layout) CPULine() parse.Line {
	if l.Source.Dump != nil && len(l.Source.Dump.CPUs) > 0 {
		return l.Source.Dump.CPUs[0].Line
	}
	return l.Source.Line
}

// SwitchesWithNIC counts the groups of GPUs that have a usable NIC beside them. Two ports of one card thus count once.
func (l *Layout) SwitchesWithNIC(usable func(name string, port int) bool) int {
	firstGPUs := map[int]bool{}
	for _, nic := range l.NICs {
		if gpu := slices.Index(nic.Distance, parse.PathPXB); gpu >= 0 && usable(nic.Name, 1) {
			firstGPUs[gpu] = true
		}
	}
	return len(firstGPUs)
}
