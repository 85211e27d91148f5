package predict

import (
	"github.com/ncclscope/ncclscope/topo"
)

// RCCL is a fork of NCCL. Its GPUs are planned as the NVIDIA generation nearest
// in speed, with its own link speeds and its usual numbers of channels.

func (p *Plan) isRCCL() bool { return p.Cluster.RCCL || p.firstGPU().GFX != "" }

func (p *Plan) firstGPU() topo.GPU { return p.Cluster.Groups[0].Machine.GPUs[0] }

func isMI300(gpu topo.GPU) bool { return gpu.GFX >= "gfx94" && gpu.GFX < "gfx99" }

// smOf returns a GPU's compute capability, or the one that stands in for an AMD GPU.
func smOf(gpu topo.GPU) int {
	switch {
	case isMI300(gpu):
		return 90
	case gpu.GFX != "":
		return 80
	default:
		return gpu.SM
	}
}

func (p *Plan) adaptToRCCL() {
	speeds := []float32{48, 36, 24, 20, 18, 15, 12, 10, 9, 7, 6, 5, 4, 3}
	p.rules.setSpeeds(volta, speeds, speeds)
	p.rules.mostChannels, p.rules.quadrupleBelow, p.rules.simplerTree = 128, 0, false
}

// rcclChannels returns RCCL's usual number of channels, given what NCCL would make of the rings.
func (p *Plan) rcclChannels(usual int) int {
	gpu, gpus := p.firstGPU(), len(p.kinds[0].offsets)
	switch {
	case isMI300(gpu) && p.nodes == 1 && gpus == 8:
		return 112
	case isMI300(gpu) && gpus == 8:
		return 64
	case isMI300(gpu) && p.nodes == 1:
		return max(usual, 32)
	case gpu.GFX == "gfx90a" && p.nodes == 1:
		return min(2*usual, 32)
	default:
		return min(max(usual, 4), 32)
	}
}
