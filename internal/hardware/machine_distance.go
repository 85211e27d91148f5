package hardware

import (
	"slices"

	"github.com/ncclscope/ncclscope/parse"
)

// SlotDistance ranks how far apart two places in the PCIe tree are.
func (m *Machine) SlotDistance(a, b Slot) parse.PathType {
	top := func(s Slot) int {
		bridge := s.Bridge
		for bridge >= 0 && m.Bridges[bridge].Bridge >= 0 {
			bridge = m.Bridges[bridge].Bridge
		}
		return bridge
	}
	switch {
	case a.CPU != b.CPU:
		return parse.PathSYS
	case a.Bridge < 0 || top(a) != top(b):
		return parse.PathPHB
	case a.Bridge != b.Bridge:
		return parse.PathPXB
	default:
		return parse.PathPIX
	}
}

// NICDistances returns, for each GPU, the PCIe distance to its nearest NIC. It is empty without NICs.
func (m *Machine) NICDistances() []parse.PathType {
	if len(m.NICs) == 0 {
		return nil
	}
	distances := slices.Repeat([]parse.PathType{parse.PathSYS}, len(m.GPUs))
	for i, gpu := range m.GPUs {
		for _, nic := range m.NICs {
			distances[i] = min(distances[i], m.SlotDistance(gpu.Slot, nic.Slot))
		}
	}
	return distances
}
