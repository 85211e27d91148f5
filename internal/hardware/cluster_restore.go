package hardware

import (
	"slices"

	"github.com/ncclscope/ncclscope/internal/facts"
)

// RestoreNetwork puts the job on the fabric that is installed, with all its NICs
// and with GPUDirect RDMA. It reports whether that changes anything. Call it on a copy from Afresh.
func (c *Cluster) RestoreNetwork() bool {
	if c.Nodes() == 1 || c.InstalledNetwork == "" || c.InstalledNetwork == Socket {
		return false
	}
	changed := c.Network != c.InstalledNetwork
	c.Network = c.InstalledNetwork
	for _, name := range []string{"NCCL_IB_DISABLE", "NCCL_IB_HCA", "NCCL_NET"} {
		changed = changed || name == "NCCL_IB_HCA" && c.Env[name].Known()
		delete(c.Env, name)
	}
	for _, group := range c.Groups {
		nics := WithGDR(group.InstalledNICs, c.Network != OmniPath)
		changed = changed || !slices.Equal(nics, group.Machine.NICs)
		group.Machine.NICs = nics
	}
	if changed {
		c.Basis.NICs, c.Basis.NICSpeed = c.InstalledBasis.NICs, c.InstalledBasis.NICSpeed
	}
	return changed
}

// RestoreP2P lets the GPUs of a node reach each other directly, where their model can.
// It reports whether that changes anything. Call it on a copy from Afresh.
func (c *Cluster) RestoreP2P() bool {
	changed := false
	for _, name := range []string{"NCCL_P2P_DISABLE", "NCCL_P2P_LEVEL"} {
		if origin := c.Env[name].Origin; origin > facts.Derived {
			changed = true
			delete(c.Env, name)
		}
	}
	for _, group := range c.Groups {
		for i := range group.Machine.GPUs {
			gpu := &group.Machine.GPUs[i]
			if model, _ := GPUModelNamed(gpu.Model); gpu.NoP2P && (!model.NoP2P || len(gpu.NVLinks) > 0) {
				gpu.NoP2P, changed = false, true
			}
		}
	}
	return changed
}
