package routing

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/parsed"
)

// NCCL lists a PCIe link as 12 GB/s for sixteen lanes at 8 GT/s, and in proportion.
const listedPerLaneGT = 12.0 / hardware.FullWidth / 8

func slotOfBandwidth(gbs float64) (gtps float64, width int) {
	if gtps = gbs / listedPerLaneGT / hardware.FullWidth; gtps >= 8 {
		return gtps, hardware.FullWidth
	}
	if gbs < 1 {
		return 2.5, 1
	}
	return 8, int(math.Round(gbs / listedPerLaneGT / 8))
}

// listedCPU reads "arch/vendor/model", which are numbers of NCCL's own.
func listedCPU(node parsed.SystemNode) hardware.CPU {
	cpu := hardware.UsualCPUs["intel"]
	switch {
	case strings.HasPrefix(node.Detail, "2/"):
		cpu = hardware.CPU{Arch: "ppc64"}
	case strings.HasPrefix(node.Detail, "3/"):
		cpu = hardware.UsualCPUs["grace"]
	case strings.HasPrefix(node.Detail, "1/2/"):
		cpu = hardware.UsualCPUs["amd"]
	case node.Detail == "1/1/1":
		cpu.Model = 79 // Broadwell
	case node.Detail == "1/1/3":
		cpu.Model = 143 // Sapphire Rapids
	case node.Detail == "1/1/4":
		cpu.Model = 207 // Emerald Rapids
	}
	cpu.NUMA = int(node.ID)
	return cpu
}

// listedLinkRate is the GB/s that NCCL or RCCL lists for one link. Older versions list a tenth more at most.
func listedLinkRate(gpu hardware.GPU) float64 {
	rules := pathRulesOf(hardware.UsualVersion)
	return rules.nvlinkBandwidth(gpu)
}

func listedLinks(model hardware.GPUModel, gbs float64) int {
	rate := listedLinkRate(hardware.GPU{SM: model.SM, GFX: model.GFX})
	return max(1, min(int(math.Round(gbs/rate)), cmp.Or(model.NVLinks, math.MaxInt)))
}

func isListedNVLink(node parsed.SystemNode) bool { return node.Link == "NVL" || node.Link == "XGMI" }

// MachineFromListing rebuilds the machine that the GRAPH subsystem printed.
func MachineFromListing(listing *parsed.SystemListing, model hardware.GPUModel) *hardware.Machine {
	m := &hardware.Machine{}
	below := make([]hardware.Slot, len(listing.Nodes)) // where a device beneath each node would be
	gpuAt := map[int]int{}
	var ranks []int
	for i, node := range listing.Nodes {
		if node.Parent < 0 {
			m.CPUs = append(m.CPUs, listedCPU(node))
			below[i] = hardware.Slot{CPU: len(m.CPUs) - 1, Bridge: -1}
			continue
		}
		at := below[node.Parent]
		if node.Link == "PCI" {
			at.BusID = node.ID
			at.GTps, at.Width = slotOfBandwidth(node.Bandwidth)
		}
		below[i] = at
		switch {
		case node.Link == "PCI" && node.Kind == "PCI":
			below[i] = hardware.AddBridge(m, at)
		case node.Link == "PCI" && node.Kind == "GPU":
			gpuAt[i] = len(m.GPUs)
			rank, _ := strconv.Atoi(node.Detail)
			ranks = append(ranks, rank)
			hardware.AddGPU(m, model, at)
		case node.Kind == "NET":
			m.NICs = append(m.NICs, listedNIC(node, at))
		}
	}
	for _, node := range listing.Nodes {
		from, ok := gpuAt[node.Parent]
		if !ok || !isListedNVLink(node) {
			continue
		}
		link := hardware.NVLink{Target: hardware.ToSwitch, Count: listedLinks(model, node.Bandwidth)}
		switch node.Kind {
		case "CPU":
			link.Target = hardware.ToCPU
		case "GPU":
			if link.Target = slices.IndexFunc(m.GPUs, func(g hardware.GPU) bool { return g.BusID == node.ID }); link.Target < 0 {
				continue
			}
		}
		m.GPUs[from].NVLinks = append(m.GPUs[from].NVLinks, link)
	}
	slices.SortStableFunc(m.NICs, func(a, b hardware.NIC) int { return cmp.Compare(a.Device, b.Device) })
	order := UpTo(len(m.GPUs))
	// From 2.30.3 the listing has no ranks, and they usually follow the bus ids.
	slices.SortStableFunc(order, func(a, b int) int {
		return cmp.Or(cmp.Compare(ranks[a], ranks[b]), cmp.Compare(m.GPUs[a].BusID, m.GPUs[b].BusID))
	})
	m = hardware.WithGPUs(m, order)
	for i := range m.GPUs {
		m.GPUs[i].Device = i
	}
	return m
}

// listedNIC reads "guid/port/bandwidth", which newer versions precede with a CollNet flag.
func listedNIC(node parsed.SystemNode, at hardware.Slot) hardware.NIC {
	nic := hardware.NIC{Slot: at, Device: int(node.ID), Gbps: node.Bandwidth * 8, Port: 1, GUID: node.ID, GDR: true}
	if fields := strings.Split(node.Detail, "/"); len(fields) >= 3 {
		fields = fields[len(fields)-3:]
		nic.GUID, _ = strconv.ParseUint(fields[0], 16, 64)
		nic.Port, _ = strconv.Atoi(fields[1])
		if gbs, err := strconv.ParseFloat(fields[2], 64); err == nil && gbs > 0 && gbs <= hardware.MaxHintedGbps/8 {
			nic.Gbps = gbs * 8
		}
	}
	return nic
}

// ModelOfListing guesses the GPU from the bandwidth of its links.
func ModelOfListing(listing *parsed.SystemListing) (hardware.GPUModel, bool) {
	totals, xgmi := map[int]float64{}, 0.0
	most := 0.0
	for _, node := range listing.Nodes {
		if isListedNVLink(node) {
			totals[node.Parent] += node.Bandwidth
			most = max(most, totals[node.Parent])
		}
		if node.Link == "XGMI" {
			xgmi = node.Bandwidth
		}
	}
	switch {
	case xgmi > 0 && math.Mod(xgmi, listedLinkRate(hardware.GPU{GFX: "gfx942"})) == 0:
		return hardware.GPUModelNamed("MI300X")
	case xgmi > 0:
		return hardware.GPUModelNamed("MI250X")
	case most > 600:
		return hardware.GPUModelNamed("B200")
	case most > 300:
		return hardware.GPUModelNamed("H100")
	case most > 200:
		return hardware.GPUModelNamed("A100")
	default:
		return hardware.GPUModel{}, false
	}
}

// UpTo returns the numbers from 0 to n-1.
func UpTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}
