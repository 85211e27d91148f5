package model

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/routing"
	"github.com/ncclscope/ncclscope/parse"
)

// networked reports whether any traffic leaves NVLink for the NICs.
func (r *resolver) networked() bool { return r.nodeCount.Value > max(1, r.cluster.NVLinkDomain) }

// settleFabric decides on what joins the nodes.
func (r *resolver) settleFabric(routes []loggedRoutes) {
	c := r.cluster
	var shown facts.Fact[hardware.Network]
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
	verbsOff := c.Env.Int("NCCL_IB_DISABLE", 0) == 1 && installed.Value != hardware.EFA &&
		installed.Value != hardware.Slingshot
	if verbsOff || strings.EqualFold(c.Env["NCCL_NET"].Value, "Socket") {
		if !shown.Known() || r.changed {
			shown = facts.Derive(hardware.Socket)
		}
	}
	network := prefer(r, shown, r.hints.Network).Or(installed)
	if c.InstalledNetwork = installed.Value; r.nodeCount.Value > 1 {
		c.Network, c.Basis.Network = network.Value, network.Origin
	}
	r.settleAdapter()
	r.settleOversubscription()
	if r.networked() && !network.Firm() && len(r.job.Topologies) == 0 {
		r.assume("The network is taken to be %s; set --assume net=.", network.Value)
	}
	loggedSHARP := facts.Fact[bool]{Value: collNet, Origin: originIf(collNet || networked)}
	if c.SHARP = prefer(r, loggedSHARP, r.hints.SHARP).Value; c.SHARP {
		c.Env["NCCL_COLLNET_ENABLE"] = c.Env["NCCL_COLLNET_ENABLE"].Or(facts.Derive("1"))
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
		c.Env[name] = c.Env[name].Or(facts.Assume(value))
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
	hinted := r.hints.Intra.Value == hardware.IntraMNNVL ||
		r.hints.Machine.Known() && r.system.Intra == hardware.IntraMNNVL
	// A topology dump describes one node, and says nothing of a rack around it.
	usual := r.system.Intra == hardware.IntraMNNVL && !r.hints.Intra.Known() && !networked &&
		(r.table != nil || len(r.nodes) > 0 || len(r.job.Topologies) == 0)
	if c.Env.Int("NCCL_MNNVL_ENABLE", 1) == 0 || r.nodeCount.Value == 1 || !mnnvl && !hinted && !usual {
		return
	}
	c.NVLinkDomain = min(r.nodeCount.Value, cmp.Or(r.system.NVLinkDomain, r.nodeCount.Value))
	if !mnnvl && !hinted {
		c.Basis.Intra = facts.Assumed
		r.assume("The nodes are taken to be joined by NVLink, in racks of %d; set --assume intra=.",
			r.system.NVLinkDomain)
	}
}

// installedNetwork returns the fabric that the nodes have, whether or not the job used it.
func (r *resolver) installedNetwork(shown facts.Fact[hardware.Network]) facts.Fact[hardware.Network] {
	if r.hints.Network.Known() {
		return r.hints.Network
	}
	if shown.Known() && shown.Value != hardware.Socket {
		return shown
	}
	var host *Host
	if len(r.nodes) > 0 {
		host = r.nodes[0].host
	}
	if ports := fastestPorts(r.job.inventory.activePorts(host)); len(ports) > 0 {
		switch {
		case message.IdentifyDriver(ports[0].Device) == message.HFI1:
			return facts.Derive(hardware.OmniPath)
		case ports[0].LinkLayer == parsed.LinkRoCE:
			return facts.Derive(hardware.RoCE)
		default:
			return facts.Derive(hardware.InfiniBand)
		}
	}
	return facts.Fact[hardware.Network]{Value: r.system.Network, Origin: max(facts.Assumed, r.hints.Machine.Origin)}
}

func fastestPorts(ports []parsed.Port) []parsed.Port {
	if len(ports) == 0 {
		return nil
	}
	top := slices.MaxFunc(ports, func(a, b parsed.Port) int { return cmp.Compare(a.Gbps, b.Gbps) }).Gbps
	return slices.DeleteFunc(slices.Clone(ports), func(p parsed.Port) bool { return p.Gbps < top })
}

// settleGDR makes the machine use GPUDirect RDMA as the log shows, or as the user says. It reports whether it may.
func (r *resolver) settleGDR(m *hardware.Machine, u loggedRoutes) bool {
	c := r.cluster
	if !r.networked() {
		return true
	}
	// GPUs without NVLink may send without GDR even where they receive with it.
	telling := u.gdr || u.received || u.sent && m.Intra() != hardware.IntraPCIe
	gdr := prefer(r, facts.Fact[bool]{Value: u.gdr, Origin: originIf(telling)}, r.hints.GDR)
	if c.Network == hardware.Socket {
		gdr = facts.Derive(false)
	}
	if c.Network == hardware.OmniPath || c.Network == r.system.Network && r.system.NoGDR {
		gdr = gdr.Or(facts.Assume(false))
	}
	if !gdr.Known() {
		c.Basis.GDR = min(c.Basis.GDR, facts.Assumed)
		for name, value := range r.system.Env {
			if !c.Env[name].Known() && (len(r.job.Topologies) == 0 || r.hints.Network.Known()) {
				c.Env[name] = facts.Assume(value)
			}
		}
		return true
	}
	c.Basis.GDR = min(c.Basis.GDR, gdr.Origin)
	m.NICs = hardware.WithGDR(m.NICs, gdr.Value)
	if gdr.Value {
		for i := range m.GPUs {
			m.GPUs[i].GDR = true
		}
		// The job may have had another reach than the variables that we know of give.
		overruled := r.hints.GDR.Value || !r.whatIf || !r.hints.Env["NCCL_NET_GDR_LEVEL"].Known()
		if overruled && !slices.ContainsFunc(slices.Concat(routing.NewPaths(m, c.Version, c.Env).NICToGPU...),
			func(p routing.Path) bool { return p.GDR }) {
			c.Env["NCCL_NET_GDR_LEVEL"] = facts.Derive(max(parse.PathPXB, nearestNIC(m)).String())
		}
	}
	return gdr.Value
}

func nearestNIC(m *hardware.Machine) parse.PathType {
	return slices.Min(append(m.NICDistances(), parse.PathSYS))
}
