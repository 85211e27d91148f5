package routing

import (
	"math/bits"
	"slices"
	"strconv"
	"strings"
)

// LocalNICs returns the NICs that NCCL gives a GPU for its own, in the order
// in which its channels take turns on them. It is empty if no NIC is in reach.
func (p *Paths) LocalNICs(gpu int) []int {
	device := max(p.Machine.GPUs[gpu].Device, 0)
	if !p.rules.sharesNICs {
		inward := make([]Path, len(p.NICToGPU))
		for n, paths := range p.NICToGPU {
			inward[n] = paths[gpu]
		}
		near := nearestBy(inward, p.nicOrder)
		if len(near) == 0 {
			return nil
		}
		return []int{near[device%len(near)]}
	}
	near := p.NearestNICs(gpu)
	if len(near) == 0 {
		return nil
	}
	rivals := max(1, len(p.NearestGPUs(near[0])))
	if p.rules.wrapsDevice {
		device %= rivals
	}
	if count := uint(len(near)); bits.OnesCount(count) == 1 {
		// Mirrored bits put the shares of neighbouring GPUs as far apart as can be.
		device = int(bits.Reverse(uint(device)) >> (bits.UintSize - bits.TrailingZeros(count)))
	}
	share := make([]int, p.shareOfNICs(len(near), rivals))
	for i := range share {
		share[i] = near[(device+i)%len(near)]
	}
	return share
}

// shareOfNICs returns how many of some equally near NICs go to each of the GPUs beside them.
func (p *Paths) shareOfNICs(nics, gpus int) int {
	if policy := strings.ToUpper(p.env["NCCL_NETDEVS_POLICY"].Value); p.rules.hasNICPolicy && policy != "" {
		if policy == "ALL" {
			return nics
		}
		number, limited := strings.CutPrefix(policy, "MAX:")
		if most, err := strconv.Atoi(number); limited && err == nil && most > 0 {
			return min(most, nics)
		}
	}
	return (nics + gpus - 1) / gpus
}

// NearestNICs returns the NICs to which a GPU has its best paths.
func (p *Paths) NearestNICs(gpu int) []int { return nearestBy(p.GPUToNIC[gpu], p.nicOrder) }

// NearestGPUs returns the GPUs to which a NIC has its best paths.
func (p *Paths) NearestGPUs(nic int) []int { return nearestBy(p.NICToGPU[nic], p.gpuOrder) }

// LocalGPU returns the GPU that a NIC belongs to, or -1: the one that turns to it first.
// Under PXN the other GPUs send through that one.
func (p *Paths) LocalGPU(nic int) int {
	candidates := p.gpuOrder
	if p.rules.ownerIsNearest {
		candidates = p.NearestGPUs(nic)
	}
	owner, earliest := -1, len(p.NICToGPU)
	for _, gpu := range candidates {
		if turn := slices.Index(p.LocalNICs(gpu), nic); turn >= 0 && turn < earliest {
			owner, earliest = gpu, turn
		}
	}
	return owner
}
