package replay

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/routing"
	"github.com/ncclscope/ncclscope/internal/words"
)

// generation names the constants that fit a GPU. One that is newer or older than all of them takes the nearest.
type generation struct {
	name      string
	multicast string
	runtime   string
	// The line rates for a GPU that the catalogue lacks.
	linkGBps, pcieGTps float64
}

func generationOf(gpu hardware.GPU) generation {
	switch {
	case strings.HasPrefix(gpu.GFX, "gfx90"):
		return generation{"cdna2", "hopper", "rocm", 50, 16}
	case gpu.GFX != "":
		return generation{"cdna3", "hopper", "rocm", 64, 32}
	case gpu.SM >= 100:
		return generation{"blackwell", "blackwell", "cuda", 50, 32}
	case gpu.SM >= 90:
		return generation{"hopper", "hopper", "cuda", 25, 32}
	case gpu.SM >= 80:
		return generation{"ampere", "hopper", "cuda", 25, 16}
	default:
		return generation{"volta", "hopper", "cuda", 25, 8}
	}
}

// nodeKind is one kind of node. Nodes of a kind differ in nothing that bears on time.
type nodeKind struct {
	*hardware.Machine
	generation
	memoryGBps float64
	paths      *routing.Paths
	number     int
	count      int // nodes of this kind
	first      int // the first of them
	hosts      []string
	named      func() string // the hosts, written out

	links  map[linkName]*link
	routes map[routeName]*route
}

const fallbackMemoryGBps = 900

func newNodeKind(machine *hardware.Machine, paths *routing.Paths) *nodeKind {
	gpu := machine.GPUs[0]
	h := &nodeKind{
		Machine: machine, generation: generationOf(gpu), paths: paths, memoryGBps: fallbackMemoryGBps,
		links: map[linkName]*link{}, routes: map[routeName]*route{},
	}
	h.named = sync.OnceValue(func() string { return words.Hosts(h.hosts) })
	if model, ok := hardware.GPUModelNamed(gpu.Model); ok {
		h.linkGBps = cmp.Or(model.NVLinkGBps, h.linkGBps)
		h.pcieGTps = cmp.Or(model.PCIeGTps, h.pcieGTps)
		h.memoryGBps = cmp.Or(model.MemoryGBps, h.memoryGBps)
	}
	return h
}

// fingerprint leaves out the serial numbers and names that set like machines apart.
func fingerprint(machine *hardware.Machine) string {
	var text strings.Builder
	slot := func(s hardware.Slot) { fmt.Fprint(&text, s.CPU, s.Bridge, s.GTps, s.Width, ";") }
	for _, bridge := range machine.Bridges {
		slot(bridge.Slot)
	}
	for _, gpu := range machine.GPUs {
		slot(gpu.Slot)
		fmt.Fprintln(&text, gpu.Model, gpu.SM, gpu.GFX, gpu.GDR, gpu.NoP2P, gpu.NVLinks, gpu.C2C)
	}
	for _, nic := range machine.NICs {
		slot(nic.Slot)
		fmt.Fprintln(&text, nic.Gbps, nic.GDR, nic.CollNet)
	}
	return text.String()
}

// findNodeKinds finds the kinds of node in the plan.
func (e *Engine) findNodeKinds() {
	byMachine, byPrint := map[*hardware.Machine]*nodeKind{}, map[string]*nodeKind{}
	node := 0
	for i, group := range e.plan.Cluster.Groups {
		h := byMachine[group.Machine]
		if h == nil {
			key := fingerprint(group.Machine)
			if h = byPrint[key]; h == nil {
				h = newNodeKind(group.Machine, e.plan.Groups[i].Paths)
				h.number, h.first = len(e.kinds), node
				byPrint[key], e.kinds = h, append(e.kinds, h)
			}
			byMachine[group.Machine] = h
		}
		h.count += group.Count
		h.hosts = append(h.hosts, group.Hosts...)
		e.nodes = append(e.nodes, slices.Repeat([]*nodeKind{h}, group.Count)...)
		node += group.Count
	}
	e.usual = slices.MaxFunc(e.kinds, func(a, b *nodeKind) int { return cmp.Compare(a.count, b.count) })
}

// totalBandwidth ranks kinds of node roughly, so that a sample that cannot hold all of them holds the weakest.
func (h *nodeKind) totalBandwidth() float64 {
	const stagedShare = 0.3
	total := 0.0
	for _, nic := range h.NICs {
		if nic.GDR {
			total += nic.Gbps
		} else {
			total += stagedShare * nic.Gbps
		}
	}
	for _, gpu := range h.GPUs {
		for _, bundle := range gpu.NVLinks {
			total += float64(bundle.Count)
		}
	}
	return total
}

// bundle returns the number of NVLinks from a GPU to a target.
func (h *nodeKind) bundle(gpu, target int) int { return h.GPUs[gpu].LinksTo(target) }

// lineRate returns a PCIe link's one-way rate in GB/s after line coding.
// Virtual machines show bridges of the first generation, which no GPU server has.
func (h *nodeKind) lineRate(slot hardware.Slot) (gbps, gtps float64, lanes int) {
	const oldestReal, fullWidth = 5, 16
	gtps, lanes = slot.GTps, cmp.Or(slot.Width, fullWidth)
	if gtps < oldestReal {
		gtps, lanes = h.pcieGTps, fullWidth
	}
	coding := 128.0 / 130
	if gtps == oldestReal {
		coding = 8.0 / 10
	}
	return gtps * float64(lanes) * coding / 8, gtps, lanes
}
