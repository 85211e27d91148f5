package topo

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// networked reports whether any traffic leaves NVLink for the NICs.
func (r *resolver) networked() bool { return r.nodeCount.Value > max(1, r.cluster.NVLinkDomain) }

// settleFabric decides on what joins the nodes.
func (r *resolver) settleFabric(routes []loggedRoutes) {
	c := r.cluster
	var shown Fact[Network]
	var mnnvl, networked, collNet bool
	for i := range routes {
		u := &routes[i]
		if u.network.Origin > shown.Origin {
			shown = u.network
		}
		mnnvl, networked, collNet = mnnvl || u.mnnvl, networked || u.sent || u.received, collNet || u.collNet
	}
	r.settleNVLinkDomain(mnnvl, networked)
	installed := r.installedNetwork(shown)
	verbsOff := c.Env.Int("NCCL_IB_DISABLE", 0) == 1 && installed.Value != EFA && installed.Value != Slingshot
	if verbsOff || strings.EqualFold(c.Env["NCCL_NET"].Value, "Socket") {
		if !shown.Known() || r.changed {
			shown = derived(Socket)
		}
	}
	network := prefer(r, shown, r.hints.Network).Or(installed)
	if c.installedNetwork = installed.Value; r.nodeCount.Value > 1 {
		c.Network, c.Basis.Network = network.Value, network.Origin
	}
	r.settleAdapter()
	r.settleOversubscription()
	if r.networked() && !network.Firm() && len(r.job.Topologies) == 0 {
		r.assume("The network is taken to be %s; set --assume net=.", network.Value)
	}
	loggedSHARP := Fact[bool]{Value: collNet, Origin: originIf(collNet || networked)}
	if c.SHARP = prefer(r, loggedSHARP, r.hints.SHARP).Value; c.SHARP {
		c.Env["NCCL_COLLNET_ENABLE"] = c.Env["NCCL_COLLNET_ENABLE"].Or(derived("1"))
	}
}

// settleAdapter takes a cloud's generation of NIC, and the variables that its plugin sets, from the kind of node.
func (r *resolver) settleAdapter() {
	c := r.cluster
	if c.Network != r.system.Network {
		return
	}
	c.Adapter = r.system.Adapter
	if len(r.firstLoggedProcesses()) > 0 && !r.changed {
		return // the log shows what this release of the plugin set
	}
	for name, value := range r.system.PluginEnv {
		c.Env[name] = c.Env[name].Or(assumed(value))
	}
}

func (r *resolver) settleOversubscription() {
	if ratio := r.hints.Oversubscription.Value; ratio > 1 && r.networked() {
		r.cluster.Oversubscription = ratio
		r.assume("All traffic between nodes is taken to cross the leaf switches' uplinks, which carry 1/%.3g of what their ports do. "+
			"A job under one leaf, or a ring whose ranks are ordered by leaf, can reach the top of the range.", ratio)
	}
}

func (r *resolver) settleNVLinkDomain(mnnvl, networked bool) {
	c := r.cluster
	hinted := r.hints.Intra.Value == IntraMNNVL || r.hints.Machine.Known() && r.system.Intra == IntraMNNVL
	// A topology dump describes one node, and says nothing of a rack around it.
	usual := r.system.Intra == IntraMNNVL && !r.hints.Intra.Known() && !networked && (r.table != nil || len(r.nodes) > 0 || len(r.job.Topologies) == 0)
	if c.Env.Int("NCCL_MNNVL_ENABLE", 1) == 0 || r.nodeCount.Value == 1 || !mnnvl && !hinted && !usual {
		return
	}
	c.NVLinkDomain = min(r.nodeCount.Value, cmp.Or(r.system.NVLinkDomain, r.nodeCount.Value))
	if !mnnvl && !hinted {
		c.Basis.Intra = Assumed
		r.assume("The nodes are taken to be joined by NVLink, in racks of %d; set --assume intra=.", r.system.NVLinkDomain)
	}
}

// installedNetwork returns the fabric that the nodes have, whether or not the job used it.
func (r *resolver) installedNetwork(shown Fact[Network]) Fact[Network] {
	if r.hints.Network.Known() {
		return r.hints.Network
	}
	if shown.Known() && shown.Value != Socket {
		return shown
	}
	var host *Host
	if len(r.nodes) > 0 {
		host = r.nodes[0].host
	}
	if ports := fastestPorts(r.job.inventory.activePorts(host)); len(ports) > 0 {
		switch {
		case isOmniPath(ports[0].Device):
			return derived(OmniPath)
		case ports[0].LinkLayer == "RoCE":
			return derived(RoCE)
		default:
			return derived(InfiniBand)
		}
	}
	return Fact[Network]{Value: r.system.Network, Origin: max(Assumed, r.hints.Machine.Origin)}
}

// isOmniPath goes by the driver's name, since its verbs devices call their link layer InfiniBand.
func isOmniPath(device string) bool { return strings.HasPrefix(device, "hfi1") }

func fastestPorts(ports []parsed.Port) []parsed.Port {
	if len(ports) == 0 {
		return nil
	}
	top := slices.MaxFunc(ports, func(a, b parsed.Port) int { return cmp.Compare(a.Gbps, b.Gbps) }).Gbps
	return slices.DeleteFunc(slices.Clone(ports), func(p parsed.Port) bool { return p.Gbps < top })
}

// settleGDR makes the machine use GPUDirect RDMA as the log shows, or as the user says. It reports whether it may.
func (r *resolver) settleGDR(m *Machine, u loggedRoutes) bool {
	c := r.cluster
	if !r.networked() {
		return true
	}
	// GPUs without NVLink may send without GDR even where they receive with it.
	telling := u.gdr || u.received || u.sent && m.Intra() != IntraPCIe
	gdr := prefer(r, Fact[bool]{Value: u.gdr, Origin: originIf(telling)}, r.hints.GDR)
	if c.Network == Socket {
		gdr = derived(false)
	}
	if c.Network == OmniPath || c.Network == r.system.Network && r.system.NoGDR {
		gdr = gdr.Or(assumed(false))
	}
	if !gdr.Known() {
		c.Basis.GDR = min(c.Basis.GDR, Assumed)
		for name, value := range r.system.Env {
			if !c.Env[name].Known() && (len(r.job.Topologies) == 0 || r.hints.Network.Known()) {
				c.Env[name] = assumed(value)
			}
		}
		return true
	}
	c.Basis.GDR = min(c.Basis.GDR, gdr.Origin)
	m.NICs = withGDR(m.NICs, gdr.Value)
	if gdr.Value {
		for i := range m.GPUs {
			m.GPUs[i].GDR = true
		}
		// The job may have had another reach than the variables that we know of give.
		overruled := r.hints.GDR.Value || !r.whatIf || !r.hints.Env["NCCL_NET_GDR_LEVEL"].Known()
		if overruled && !slices.ContainsFunc(slices.Concat(NewPaths(m, c.Version, c.Env).NICToGPU...), func(p Path) bool { return p.GDR }) {
			c.Env["NCCL_NET_GDR_LEVEL"] = derived(max(parse.PathPXB, nearestNIC(m)).String())
		}
	}
	return gdr.Value
}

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

func nearestNIC(m *Machine) parse.PathType {
	return slices.Min(append(m.NICDistances(), parse.PathSYS))
}

// RestoreNetwork puts the job on the fabric that is installed, with all its NICs
// and with GPUDirect RDMA. It reports whether that changes anything. Call it on a copy from Afresh.
func (c *Cluster) RestoreNetwork() bool {
	if c.Nodes() == 1 || c.installedNetwork == "" || c.installedNetwork == Socket {
		return false
	}
	changed := c.Network != c.installedNetwork
	c.Network = c.installedNetwork
	for _, name := range []string{"NCCL_IB_DISABLE", "NCCL_IB_HCA", "NCCL_NET"} {
		changed = changed || name == "NCCL_IB_HCA" && c.Env[name].Known()
		delete(c.Env, name)
	}
	for _, group := range c.Groups {
		nics := withGDR(group.installed, c.Network != OmniPath)
		changed = changed || !slices.Equal(nics, group.Machine.NICs)
		group.Machine.NICs = nics
	}
	if changed {
		c.Basis.NICs, c.Basis.NICSpeed = c.installedBasis.NICs, c.installedBasis.NICSpeed
	}
	return changed
}

// RestoreP2P lets the GPUs of a node reach each other directly, where their model can.
// It reports whether that changes anything. Call it on a copy from Afresh.
func (c *Cluster) RestoreP2P() bool {
	changed := false
	for _, name := range []string{"NCCL_P2P_DISABLE", "NCCL_P2P_LEVEL"} {
		if origin := c.Env[name].Origin; origin > Derived {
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
