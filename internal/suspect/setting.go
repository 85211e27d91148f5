package suspect

import (
	"slices"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/predict"
	"github.com/ncclscope/ncclscope/internal/routing"
	"github.com/ncclscope/ncclscope/parse"
)

// setting answers what the inputs show of a cluster, and so which faults they leave open.
type setting struct {
	plan    *predict.Plan
	cluster *hardware.Cluster
}

func (s setting) machine() *hardware.Machine { return s.cluster.Groups[0].Machine }

func (s setting) likeNodes() bool {
	return !slices.ContainsFunc(s.cluster.Groups, func(group hardware.NodeGroup) bool {
		return group.Machine != s.machine()
	})
}

// exposure scales the weight of a fault in one device, of which a job on more GPUs has more chances.
func (s setting) exposure() float64 {
	const usualRanks, most = 16, 2
	return min(float64(s.cluster.Ranks())/usualRanks, most)
}

// hasFabric reports whether the job crosses a network that is faster than TCP.
func (s setting) hasFabric() bool {
	withoutNIC := func(group hardware.NodeGroup) bool { return len(group.Machine.NICs) == 0 }
	return s.cluster.Nodes() > max(1, s.cluster.NVLinkDomain) && s.cluster.Network != hardware.Socket &&
		!slices.ContainsFunc(s.cluster.Groups, withoutNIC)
}

func (s setting) overPCIe() bool {
	intra := s.machine().Intra()
	return len(s.machine().GPUs) > 1 && (intra == hardware.IntraPCIe || intra == hardware.IntraSHM)
}

// hasLog reports whether an INFO log shows the channels, and with them the transports and the NICs in use.
func (s setting) hasLog() bool {
	return s.cluster.Stated.Counts.Known() || len(s.cluster.Stated.Rings) > 0
}

// gdrUnseen reports whether no input or flag says how the GPUs reach the network.
func (s setting) gdrUnseen() bool { return s.cluster.Basis.GDR <= facts.Assumed }

// p2pGuessedOff reports whether only our guess at the PCIe layout keeps some GPUs from P2P.
func (s setting) p2pGuessedOff() bool {
	if s.hasLog() || s.cluster.Basis.Layout > facts.Assumed || s.machine().Intra() != hardware.IntraPCIe {
		return false
	}
	if s.cluster.Env["NCCL_P2P_LEVEL"].Known() || s.cluster.Env["NCCL_P2P_DISABLE"].Known() {
		return false
	}
	throughHost := func(path routing.Path) bool { return !path.P2P && path.Type != parse.PathLOC }
	return slices.ContainsFunc(s.plan.Groups[0].Paths.GPUToGPU[0], throughHost)
}

// gdrGuessedOff reports whether only our guess at the PCIe layout keeps the NICs from GPUDirect RDMA.
func (s setting) gdrGuessedOff() bool {
	if !s.hasFabric() || !s.gdrUnseen() || s.cluster.Basis.Layout > facts.Assumed ||
		s.cluster.Env["NCCL_NET_GDR_LEVEL"].Known() {
		return false
	}
	able := s.machine().GPUs[0].GDR && s.machine().NICs[0].GDR
	return able && !slices.ContainsFunc(slices.Concat(s.plan.Groups[0].Paths.NICToGPU...),
		func(path routing.Path) bool { return path.GDR })
}

func (s setting) guessedFar() bool { return s.p2pGuessedOff() || s.gdrGuessedOff() }

// atBest returns the cluster that the faults are added to. A table alone does not show how PCIe cards are wired.
// The expectation then takes the usual, slower routes, but the hardware may well allow the direct ones.
func (s setting) atBest() *hardware.Cluster {
	best := *s.cluster
	if s.guessedFar() {
		best = *s.cluster.Afresh()
	}
	if s.p2pGuessedOff() {
		best.Env["NCCL_P2P_LEVEL"] = facts.Fact[string]{Value: "SYS", Origin: facts.Assumed}
	}
	if s.gdrGuessedOff() {
		onEveryNode(shareSwitches)(&best)
	}
	// A suspect is held to the range of known hardware, since any curve would fit that of a guess.
	basis := &best.Basis
	for _, origin := range []*facts.Origin{&basis.GPU, &basis.Intra, &basis.Nodes, &basis.NICs, &basis.NICSpeed} {
		*origin = max(*origin, facts.Given)
	}
	return &best
}

// shareSwitches puts each NIC under one PCIe switch with a GPU.
func shareSwitches(m *hardware.Machine) {
	for i := range m.NICs {
		gpu := &m.GPUs[i*len(m.GPUs)/len(m.NICs)]
		if gpu.Bridge < 0 {
			above := gpu.Slot
			above.BusID = 0
			m.Bridges, gpu.Bridge = append(m.Bridges, hardware.Bridge{Slot: above}), len(m.Bridges)
		}
		m.NICs[i].CPU, m.NICs[i].Bridge = gpu.CPU, gpu.Bridge
	}
}
