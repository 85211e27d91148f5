package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

var socketFallback = register(&rule{
	Doc: Doc{
		ID: "socket-fallback", Severity: Error,
		Title:    "Traffic between hosts goes over TCP sockets instead of RDMA",
		Evidence: "Connections between hosts say NET/Socket. It is an error where the inputs show an RDMA fabric (an ib0 interface, an active port, a peer that uses it), a warning where NCCL_IB_DISABLE, NCCL_IB_HCA or the class of GPU suggests one, and a note otherwise.",
		NotThis:  "A job on one node, where no socket carries data, and an Ethernet-only cluster. Connection lines outrank NCCL_IB_DISABLE, which some plugins ignore.",
		Fix:      "Install the verbs library, pass /dev/infiniband into the container, correct NCCL_IB_HCA, or unset NCCL_IB_DISABLE, whichever the log points to.",
		Traits:   Traits{Hops: HopsSocket},
	},
	stage: stageTransport, needs: []*rule{netPluginMissing}, reports: trafficOnSockets, explains: slowness | oneOddHost,
	run: func(p *pass) {
		nodes := p.where(p.onSockets)
		if len(nodes) == 0 || p.fired(netPluginMissing) {
			return
		}
		n := nodes[0]
		reason, fix, reasonLine := p.whyNoRDMA(n)
		fabric, fabricLine := p.rdmaFabric(n)
		finding := Finding{
			Hosts: nodeNames(nodes),
			Message: fmt.Sprintf("%s %s other hosts over TCP sockets, not RDMA", p.nodeList(nodes),
				agree(len(nodes), "reaches", "reach")),
			Detail:   sentences(reason, fabric),
			Fix:      fix,
			Confirm:  "Rerun with NCCL_NET=IB NCCL_DEBUG=INFO, which makes the fallback an error.",
			Evidence: []parse.Line{socketLineOf(n), reasonLine, fabricLine},
			Repair:   betweenNodes(together(unset("NCCL_IB_DISABLE", "NCCL_NET"), (*hardware.Cluster).RestoreNetwork)),
		}
		switch {
		case p.outrun && !socketLineOf(n).Seen():
			finding.Severity, finding.Repair = Note, nil
			finding.Message = p.socketSwitch(n).String() + " asks for TCP sockets between hosts"
			finding.Detail = "The benchmark is faster than sockets usually are, so a network plugin may be ignoring it. The \"via NET\" lines of an INFO log would tell."
		case fabric != "":
		case p.job.Hints.Network.Value != hardware.Socket &&
			(p.socketSwitch(n) != nil || p.asksForRDMA(n) || builtForRDMA(n)):
			finding.Severity = Warning
			finding.Detail = sentences(reason, "If ibv_devinfo shows an active InfiniBand or RoCE port on these hosts, that costs most of the bandwidth.")
		default:
			finding.Severity, finding.Repair, finding.Confirm = Note, nil, "ibv_devinfo, outside any container, lists the RDMA ports."
			finding.Detail = sentences(reason,
				"That is normal on a cluster with only plain Ethernet, and nothing here shows another fabric.")
			finding.Fix = "If the hosts have InfiniBand or RoCE: " + fix
		}
		p.report(finding)
	},
})

// asksForRDMA reports whether NCCL_IB_HCA names devices to use, as opposed to ones to leave out.
func (s *scope) asksForRDMA(n *model.Node) bool {
	return s.switchOn(n, func(filter *model.Setting) bool { return filter.Value != "" && filter.Value[0] != '^' },
		"NCCL_IB_HCA") != nil
}

// builtForRDMA reports whether a host is of a class that is seldom sold with only plain Ethernet.
func builtForRDMA(n *model.Node) bool {
	return n.NVLinked() && n.GPUs > 2 ||
		n.GPUs >= model.SwitchedGPUs && n.P2P.Count > 0 && n.SHM.Count == 0 && len(n.NetDevices) >= n.GPUs
}

// onSockets reports whether a host talks to others over NCCL's own TCP transport.
func (s *scope) onSockets(n *model.Node) bool {
	switch network := n.Network; {
	case n.PrintedNetwork():
		return n.Sockets.Count > 0
	case network.Known():
		// Multi-node NVLink carries the data whatever the network is.
		return n.MultiNode && network.Value == message.SocketName && !n.MultiNodeNVLink
	default:
		return n.MultiNode && s.socketSwitch(n) != nil
	}
}

func socketLineOf(n *model.Node) parse.Line { return cmp.Or(n.Sockets.Line(), n.Network.Line) }

func (s *scope) socketSwitch(n *model.Node) *model.Setting {
	isSocket := func(s *model.Setting) bool { return strings.EqualFold(s.Value, "Socket") }
	return cmp.Or(s.switchOn(n, isOne, "NCCL_IB_DISABLE"), s.switchOn(n, isSocket, "NCCL_NET"))
}

func (s *scope) whyNoRDMA(n *model.Node) (reason, fix string, line parse.Line) {
	const passDevices = "Give the container /dev/infiniband and the IPC_LOCK capability, and install the NIC's verbs provider (ibverbs-providers) in it."
	switch off, filter := s.socketSwitch(n), s.switchOn(n, anyValue, "NCCL_IB_HCA"); {
	case off != nil:
		return off.String() + " turns off both InfiniBand and RoCE.", "Unset " + off.Name + ".", s.quote(off)
	case n.Has(message.NoVerbsLibrary):
		return "NCCL could not load the verbs library.", "Install libibverbs1 and ibverbs-providers (rdma-core) where the job runs.", n.LineOf(message.NoVerbsLibrary)
	case n.Has(message.CannotOpenNIC):
		return "NCCL saw RDMA devices and could not open them.", passDevices, n.LineOf(message.CannotOpenNIC)
	case filter != nil:
		return fmt.Sprintf("No active RDMA port passes %s.", filter),
			"Make NCCL_IB_HCA name ports that ibv_devinfo shows as active, or unset it.", filter.Line
	case n.Has(message.NoRDMADevice):
		return "NCCL found no active RDMA device.", "Check that ibv_devinfo shows an active port where the job runs. " +
			passDevices, n.LineOf(message.NoRDMADevice)
	default:
		return "The log does not say why.", "Check that ibv_devinfo shows an active port where the job runs.",
			parse.Line{}
	}
}

// rdmaFabric says what shows that a host has InfiniBand or RoCE, if anything does.
func (s *scope) rdmaFabric(n *model.Node) (string, parse.Line) {
	for _, device := range append([]parsed.NetDevice{n.Bootstrap()}, n.NetDevices...) {
		if device.Kind() == message.IPOverIB {
			return fmt.Sprintf("The interface %s shows that the hosts have InfiniBand.", device.Name), device.Line
		}
	}
	if active := activePorts(n.Ports); len(active) > 0 {
		return fmt.Sprintf("The RDMA port %s is active.", active[0].Device), active[0].Line
	}
	if peers := s.where(func(peer *model.Node) bool { return peer.UsesVerbs() }); len(peers) > 0 {
		return fmt.Sprintf("%s can use RDMA.", s.nodeList(peers[:1])), peers[0].Network.Line
	}
	switch hinted := s.job.Hints.Network.Value; {
	case n.Layout != nil && len(n.Layout.NICs) > 0:
		return fmt.Sprintf("The topology shows %s.", words.Count(len(n.Layout.NICs), "RDMA NIC")), n.Layout.Source.Line
	case n.Has(message.CannotOpenNIC):
		return "The hardware is there.", parse.Line{}
	case hinted == hardware.InfiniBand || hinted == hardware.RoCE:
		return fmt.Sprintf("The cluster is said to have net=%s.", hinted), parse.Line{}
	}
	return "", parse.Line{}
}

var netPluginMissing = register(&rule{
	Doc: Doc{
		ID: "net-plugin-missing", Severity: Error,
		Title:    "The fabric needs a network plugin, and none is working",
		Evidence: "Traffic between hosts goes over TCP, and there is a sign of EFA, Slingshot or GPUDirect-TCPX: the OFI plugin failed or chose its tcp provider, the interfaces are those of Slingshot or a Google Cloud A3, the GPUs have the bus ids of an AWS p4d, a peer uses such a plugin, or --assume says so.",
		NotThis:  "\"No plugin found\" followed by a working NET/IB, and OFI warnings in a job on one node.",
		Fix:      "Put the fabric's plugin (aws-ofi-nccl, or TCPX on Google Cloud) on LD_LIBRARY_PATH, and attach the fabric's devices to both the instance and the container.",
		Traits:   Traits{Hops: HopsSocket},
	},
	stage: stageTransport, explains: slowness | oneOddHost,
	run: func(p *pass) {
		if !p.some(func(n *model.Node) bool { return n.OnTCPProvider() || p.onSockets(n) }) {
			return
		}
		peer := p.firstOnPlugin()
		nodes := p.where(func(n *model.Node) bool {
			if !n.MultiNode || !n.OnTCPProvider() && (!p.onSockets(n) || p.switchOn(n, anyValue, "NCCL_NET") != nil) {
				return false
			}
			_, reason, _ := p.pluginFabric(n, peer)
			return reason != ""
		})
		if len(nodes) == 0 {
			return
		}
		n := nodes[0]
		network, reason, line := p.pluginFabric(n, peer)
		finding := Finding{
			Hosts: nodeNames(nodes),
			Message: fmt.Sprintf("%s %s back to TCP for want of a working network plugin", p.nodeList(nodes),
				agree(len(nodes), "falls", "fall")),
			Detail: reason,
			Fix:    fabrics[network].getPlugin,
			Confirm: cmp.Or(fabrics[network].listDevices,
				"fi_info -p efa (or -p cxi), run where the job runs, should list the devices."),
			Evidence: []parse.Line{line, socketLineOf(n)},
			Repair:   betweenNodes((*hardware.Cluster).RestoreNetwork),
		}
		if n.Has(message.OFIGaveUp) || n.OnTCPProvider() {
			finding.Fix = fmt.Sprintf("Give the job the %s devices, inside its container too, and use a libfabric that was built with their provider.",
				cmp.Or(fabrics[network].name, "EFA or Slingshot"))
		}
		p.report(finding)
	},
})

// p4dBusIDs are those of the GPUs of an AWS p4d or p4de.
var p4dBusIDs = []uint64{0x101c0, 0x101d0, 0x201c0, 0x201d0, 0x901c0, 0x901d0, 0xa01c0, 0xa01d0}

// firstOnPlugin returns a host whose traffic goes through the plugin of a fabric that needs one, or nil.
func (s *scope) firstOnPlugin() *model.Node {
	for _, n := range s.Nodes {
		if network, _ := n.InstalledNetwork(); fabrics[network].needsPlugin && n.Network.Known() && !s.onSockets(n) &&
			!n.OnTCPProvider() {
			return n
		}
	}
	return nil
}

// pluginFabric says what shows that a host's fabric needs a plugin, if anything does. The network may stay unknown.
func (s *scope) pluginFabric(n, peer *model.Node) (network hardware.Network, reason string, line parse.Line) {
	network, line = n.InstalledNetwork()
	bootstrap, stated := n.Bootstrap(), s.StatedNetwork()
	switch {
	case n.OnTCPProvider():
		return cmp.Or(network, stated),
			"The OFI plugin found no EFA or Slingshot device and chose libfabric's TCP provider, " +
				"although the connections still say Libfabric.", n.LineOf(message.OFIProvider)
	case bootstrap.Kind() == message.IPOverIB:
		// Many images carry the OFI plugin, which has nothing to do on an InfiniBand cluster.
		return "", "", parse.Line{}
	case n.Has(message.OFIGaveUp):
		return cmp.Or(network, stated),
			"The OFI plugin loaded and found no usable EFA or Slingshot device, so NCCL went on to plain sockets.",
			n.LineOf(message.OFIGaveUp)
	case network == hardware.Slingshot:
		return network, "The hsn interfaces are Slingshot, which NCCL drives only through the OFI plugin.", line
	case bootstrap.Name == message.GoogleA3Interface && n.Has(message.Multicast):
		return hardware.TCPX,
			"The interface enp0s12 beside Hopper GPUs on NVSwitches is how a Google Cloud A3 looks, " +
				"whose fast path needs the GPUDirect-TCPX plugin.", bootstrap.Line
	case fabrics[stated].needsPlugin:
		return stated, fmt.Sprintf("The cluster is said to have %s, which NCCL drives only through a plugin.",
			fabrics[stated].name), parse.Line{}
	case peer != nil && shareLaunch(n, peer):
		network, line = peer.InstalledNetwork()
		return network, fmt.Sprintf("%s uses %s, which NCCL drives only through a plugin.",
			s.nodeList([]*model.Node{peer}), fabrics[network].name), line
	}
	for _, process := range n.Host.Processes {
		for _, rank := range process.Ranks {
			if slices.Contains(p4dBusIDs, rank.BusID) {
				return hardware.EFA,
					"The GPUs have the bus ids of an AWS p4d, whose EFA NCCL drives only through the OFI plugin.",
					rank.Line(cmp.Or(rank.Started, rank.Completed))
			}
		}
	}
	return "", "", parse.Line{}
}

func shareLaunch(a, b *model.Node) bool {
	return len(a.Host.Processes) > 0 &&
		slices.ContainsFunc(b.Host.Processes, func(p *model.Process) bool {
			return p.Launch == a.Host.Processes[0].Launch
		})
}
