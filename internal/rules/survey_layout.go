package rules

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// layout is what the rules ask of a topology, be it a matrix, a dump or a GRAPH listing.
type layout struct {
	source *model.Topology
	// machine is nil for a matrix, whose machine would hold guesses.
	machine *hardware.Machine
	// links counts the NVLinks between each two GPUs, directly or through switches.
	links    [][]int
	switched bool // the NVLinks end at NVSwitches
	nics     []layoutNIC
	gpuLines []parse.Line // by GPU, where the input has them
}

// layoutNIC is a port that may do RDMA.
type layoutNIC struct {
	name string
	gbps float64 // 0 if unknown
	// distance is by GPU: PXB for a shared PCIe switch, PHB through the CPU, SYS through another NUMA node, DIS if unknown.
	distance   []parse.PathType
	refusesGDR bool // a dump says gdr="0"
	line       parse.Line
}

// attachLayouts gives a topology that names no host to every host without one of its own.
func (s *survey) attachLayouts() {
	unnamed := &node{Usage: new(model.Usage), model: new(hardware.GPUModel)}
	for _, source := range s.job.Topologies {
		l := s.layoutOf(source)
		if l == nil {
			continue
		}
		s.layouts = append(s.layouts, l)
		n := cmp.Or(s.byHost[source.Host], unnamed)
		if n.layout = fuller(n.layout, l); l.machine != nil {
			n.ncclsView = fuller(n.ncclsView, l)
		}
	}
	for _, n := range s.nodes {
		n.layout, n.ncclsView = cmp.Or(n.layout, unnamed.layout), cmp.Or(n.ncclsView, unnamed.ncclsView)
	}
}

// fuller prefers the layout that shows more GPUs, and then NCCL's own view to a matrix.
func fuller(a, b *layout) *layout {
	if a == nil || len(b.links) > len(a.links) || len(b.links) == len(a.links) && a.machine == nil && b.machine != nil {
		return b
	}
	return a
}

func (s *survey) layoutOf(source *model.Topology) *layout {
	if source.Matrix != nil {
		return layoutOfMatrix(source)
	}
	if source.Dump != nil && source.GPUs == 0 {
		return nil
	}
	machine, err := s.job.MachineOf(source)
	if err != nil || len(machine.GPUs) == 0 {
		return nil
	}
	return layoutOfMachine(source, machine)
}

var matrixDistances = map[string]parse.PathType{
	"PIX": parse.PathPXB, "PXB": parse.PathPXB, "PHB": parse.PathPHB, "NODE": parse.PathPHB, "SYS": parse.PathSYS,
}

// switchedGPUs is the number of GPUs from which only NVSwitches can join every pair.
const switchedGPUs = 5

func layoutOfMatrix(source *model.Topology) *layout {
	matrix := source.Matrix
	gpus := len(matrix.GPUs)
	if gpus == 0 || matrix.AMD {
		return nil
	}
	l := &layout{source: source}
	for g, gpu := range matrix.GPUs {
		row := make([]int, gpus)
		for peer := range row {
			if count, ok := strings.CutPrefix(matrix.Cells[g][peer], "NV"); ok {
				row[peer], _ = strconv.Atoi(count)
			}
		}
		l.links, l.gpuLines = append(l.links, row), append(l.gpuLines, gpu.Line)
	}
	l.switched = gpus >= switchedGPUs && l.allLinked()
	for i, name := range matrix.NICs {
		nic := layoutNIC{name: name}
		for g := range gpus {
			distance, known := matrixDistances[matrix.Cells[g][gpus+i]]
			if !known {
				distance = parse.PathDIS
			}
			nic.distance = append(nic.distance, distance)
		}
		l.nics = append(l.nics, nic)
	}
	return l
}

func layoutOfMachine(source *model.Topology, machine *hardware.Machine) *layout {
	l := &layout{source: source, machine: machine}
	gpus, nics := dumpElements(source.Dump)
	for g, gpu := range machine.GPUs {
		row := make([]int, len(machine.GPUs))
		for peer, other := range machine.GPUs {
			if peer != g {
				row[peer] = linksTo(gpu, peer) + min(linksTo(gpu, hardware.ToSwitch), linksTo(other, hardware.ToSwitch))
			}
		}
		l.links, l.gpuLines = append(l.links, row), append(l.gpuLines, gpus[strconv.Itoa(gpu.Device)].Line)
		l.switched = l.switched || linksTo(gpu, hardware.ToSwitch) > 0
	}
	for _, port := range machine.NICs {
		if !port.GDR && !rdmaName(port.Name) {
			continue
		}
		element := nics[port.Name]
		nic := layoutNIC{name: port.Name, gbps: port.Gbps, refusesGDR: element.Attributes["gdr"] == "0", line: element.Line}
		for _, gpu := range machine.GPUs {
			nic.distance = append(nic.distance, pciDistance(machine, gpu.Slot, port.Slot))
		}
		l.nics = append(l.nics, nic)
	}
	return l
}

// rdmaName reports whether a device is named as the kernel names RDMA devices. A dump also lists socket interfaces.
func rdmaName(name string) bool {
	prefixes := []string{"mlx", "roce", "rdma", "bnxt_re", "ionic", "irdma", "hfi", "efa", "cxi"}
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// dumpElements finds the gpu elements by device number and the net elements by name.
func dumpElements(dump *parsed.Dump) (gpus, nics map[string]parsed.Element) {
	gpus, nics = map[string]parsed.Element{}, map[string]parsed.Element{}
	if dump == nil {
		return gpus, nics
	}
	for pending := slices.Clone(dump.CPUs); len(pending) > 0; pending = pending[1:] {
		switch element := pending[0]; element.Name {
		case "gpu":
			gpus[element.Attributes["dev"]] = *element
		case "net":
			nics[element.Attributes["name"]] = *element
		default:
			pending = append(pending, element.Children...)
		}
	}
	return gpus, nics
}

func linksTo(gpu hardware.GPU, target int) int {
	count := 0
	for _, link := range gpu.NVLinks {
		if link.Target == target {
			count += link.Count
		}
	}
	return count
}

// pciDistance counts one PCIe switch and several alike, as NCCL's defaults do.
func pciDistance(machine *hardware.Machine, a, b hardware.Slot) parse.PathType {
	return max(machine.SlotDistance(a, b), parse.PathPXB)
}

func (l *layout) allLinked() bool {
	for g, row := range l.links {
		for peer, count := range row {
			if peer != g && count == 0 {
				return false
			}
		}
	}
	return len(l.links) > 1
}

// nearest returns the least distance from any of these GPUs, or from any at all if there are none, to a NIC.
func (l *layout) nearest(gpus []int) parse.PathType {
	least := parse.PathDIS
	for _, nic := range l.nics {
		for g, distance := range nic.distance {
			if len(gpus) == 0 || slices.Contains(gpus, g) {
				least = min(least, distance)
			}
		}
	}
	return least
}

// coherent reports whether the GPUs reach their CPU over NVLink-C2C, where a NIC on the CPU is as near as it gets.
func (l *layout) coherent() bool {
	return l.machine != nil && slices.ContainsFunc(l.machine.GPUs, func(gpu hardware.GPU) bool { return gpu.C2C > 0 })
}

// lineOf returns the line that shows a GPU, or else the topology's first.
func (l *layout) lineOf(gpu int) parse.Line {
	if l.gpuLines[gpu].Seen() {
		return l.gpuLines[gpu]
	}
	return l.source.Line
}

// layoutsWhere returns the layouts that pass a test, in the job's order.
func (s *survey) layoutsWhere(test func(*layout) bool) []*layout { return filter(s.layouts, test) }

func layoutHosts(layouts []*layout) []*model.Host {
	var hosts []*model.Host
	for _, l := range layouts {
		hosts = append(hosts, l.source.Host)
	}
	return hosts
}
