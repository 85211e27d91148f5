package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

var gdrMissingOnNode = register(&rule{
	Doc: Doc{
		ID: "gdr-missing-on-node", Severity: Error,
		Title:    "Some hosts lack GPUDirect RDMA while their peers have it",
		Evidence: "No network connection that a host printed says GDRDMA, and those of other hosts do. Or some of its GPUs and NICs lack the tag, while the same ones have it on a host that has it everywhere. The tag describes the host that printed the line, whichever way the arrow points. One such host slows every ring.",
		NotThis:  "A host whose GPUs are far from its NICs (gdr-too-far), a host with no network line in the log, and send lines alone where the GPUs may lack NVLink.",
		Fix:      "On that host, " + loadPeermem,
		Traits:   Traits{Hops: HopsStaged},
	},
	stage: stageGDR, reports: gdrMissingOnHost, explains: slowness | fewNICsUsed | oneOddHost | railsCrossed,
	run: func(p *pass) {
		direct := p.where(func(n *model.Node) bool { return n.Direct.Count > 0 })
		culprits := p.where(func(n *model.Node) bool { return p.stagingOf(n).lacksSupport() })
		if len(direct) == 0 || len(culprits) == 0 {
			p.reportPartialGDR()
			return
		}
		finding := p.missingSupport(culprits)
		finding.Message = fmt.Sprintf("%s %s no GPUDirect RDMA", p.nodeList(culprits),
			agree(len(culprits), "has", "have"))
		finding.Detail = sentences(fmt.Sprintf("%s, while %d on %s %s.", untagged(culprits), direct[0].Direct.Count,
			p.nodeList(direct[:1]), agree(direct[0].Direct.Count, "does", "do")),
			"Its traffic is copied through host memory, and every ring waits for it.", finding.Detail)
		finding.Evidence = slices.Insert(finding.Evidence, 1, direct[0].Direct.Line())
		p.report(finding)
	},
})

var _ = register(&rule{
	Doc: Doc{
		ID: "gdr-unused", Severity: Error,
		Title:    "No host uses GPUDirect RDMA",
		Evidence: "No RDMA connection says GDRDMA, or a topology dump has gdr=\"0\" on the NICs beside the GPUs. It is an error where a NIC is known to share a PCIe switch with a GPU or a variable turns it off, and a warning where the topology is unknown.",
		NotThis:  "Sockets, one node, NICs that are far from every GPU (gdr-too-far), and GeForce cards, which do not support it. An lsmod without nvidia_peermem is fine where DMA-BUF is in use.",
		Fix:      "On every host, " + loadPeermem,
		Traits:   Traits{Hops: HopsStaged},
	},
	stage: stageGDR, needs: []*rule{gdrMissingOnNode}, reports: gdrOff, explains: slowness | fewNICsUsed,
	run: func(p *pass) {
		culprits := p.where(func(n *model.Node) bool { return p.stagingOf(n).lacksSupport() })
		if len(culprits) == 0 && !p.gdrOffInDumps() {
			p.gdrOffInRings()
		}
		named := func(f Finding) bool { return shareHost(f, Finding{Hosts: nodeNames(culprits)}) }
		if len(culprits) == 0 || p.some(func(n *model.Node) bool { return n.Direct.Count > 0 }) ||
			slices.ContainsFunc(p.alarmsOf(gdrMissingOnNode), named) {
			return
		}
		n := culprits[0]
		finding := p.missingSupport(culprits)
		where := p.nodeList(culprits)
		if p.countsAsAll(culprits) {
			where = fmt.Sprintf("any of the %d hosts", len(culprits))
		}
		finding.Message = "GPUDirect RDMA is not in use on " + where
		finding.Detail = sentences(untagged(culprits)+", so all network traffic is copied through host memory.",
			finding.Detail)
		switch why := p.stagingOf(n); {
		case why == stagedBySwitch:
		case p.NetworkOf(n) == hardware.OmniPath:
			finding.Severity = Warning
		case n.Layout != nil && n.Layout.Nearest(nil) == parse.PathPXB:
			finding.Detail = sentences(finding.Detail,
				"The topology has a NIC under the same PCIe switch as a GPU, so distance is not the reason.")
			finding.Evidence = append(finding.Evidence, n.Layout.LineOf(0))
		case why == stagedUnexplained && p.likelySwitchless(n):
			finding.Severity, finding.Repair = Note, nil
			finding.Detail = sentences(finding.Detail,
				"That is normal where no NIC shares a PCIe switch with a GPU, as is likely on this kind of machine.")
			finding.Fix = "If nvidia-smi topo -m shows PIX or PXB between a GPU and a NIC, " + p.fabricOf(n).enableGDR
		default:
			finding.Severity = Warning
			finding.Detail = sentences(finding.Detail, "If nvidia-smi topo -m shows no PIX or PXB between a GPU and a NIC, distance is the reason, and no module will help.")
		}
		p.report(finding)
	},
})

var _ = register(&rule{
	Doc: Doc{
		ID: "gdr-too-far", Severity: Warning,
		Title:    "The GPUs are too far from the NICs for GPUDirect RDMA",
		Evidence: "Connections lack GDRDMA, and NCCL logs \"distance a > b\" or the topology puts the CPU between the GPUs in use and every NIC. By default NCCL allows GPUDirect RDMA only through PCIe switches (PIX or PXB), and not through the CPU.",
		NotThis:  "Distance lines for far pairs while the pairs in use say GDRDMA. An NVSwitch node in a virtual machine that hides its switches is flat-topology.",
		Fix:      "Use the GPUs that nvidia-smi topo -m shows as PIX or PXB to a NIC, or move the NIC beside them.",
		Traits:   Traits{Hops: HopsStaged},
	},
	stage: stageGDR, reports: gdrOutOfReach, explains: slowness | fewNICsUsed,
	run: func(p *pass) {
		finding := Finding{
			Workaround: "NCCL_NET_GDR_LEVEL=SYS forces it through the CPU. Measure both ways: on many x86 machines that is no faster, or far slower.",
			Confirm:    "Rerun with NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,NET,GRAPH, which prints the path from each GPU to each NIC.",
		}
		culprits := p.where(func(n *model.Node) bool { return p.stagingOf(n).tooFar() })
		if len(culprits) == 0 {
			p.farInTopology(finding)
			return
		}
		n := culprits[0]
		finding.Hosts = nodeNames(culprits)
		finding.Repair = betweenNodes(onHosts(finding.Hosts, moveNICsBesideGPUs))
		finding.Message = fmt.Sprintf("The GPUs on %s are too far from the NICs for GPUDirect RDMA",
			p.nodeList(culprits))
		finding.Evidence = []parse.Line{n.LineOf(message.GPUFarFromNIC), n.Staged.Line()}
		reason := "NCCL logs a distance beyond its limit, which by default is one PCIe switch."
		switch {
		case p.stagingOf(n) == stagedProbablyFar:
			finding.Message = fmt.Sprintf("%s %s without GPUDirect RDMA, probably for the distance from GPU to NIC",
				p.nodeList(culprits), agree(len(culprits), "runs", "run"))
			reason = "The log shows that the support is there, which leaves distance as the likely reason."
			finding.Evidence = append(finding.Evidence, n.LineOf(message.NICWithGDR), n.LineOf(message.DMABufAvailable))
		case !n.Has(message.GPUFarFromNIC):
			reason = "The topology puts the CPU between the GPUs in use and every NIC."
			finding.Evidence = append(finding.Evidence, n.Layout.LineOf(0))
		}
		finding.Detail = sentences(untagged(culprits)+", so the traffic is copied through host memory.", reason)
		p.report(finding)
	},
})

// likelySwitchless reports whether a host looks like one without PCIe switches: its GPUs talk through
// host memory unasked, or they are workstation cards, or PCIe cards in a cloud instance.
func (s *scope) likelySwitchless(n *model.Node) bool {
	card := n.Model.Name != "" && !n.OnBoard()
	throughHost := n.SHM.Count > 0 && s.p2pSwitch(n) == nil
	return !n.NVLinked() && (throughHost || message.IdentifyGPU(n.Model.Name).RTX || card && n.Has(message.OFIProvider))
}

// farInTopology reports a machine with no NIC beside any GPU, where no log says what NCCL made of it.
func (p *pass) farInTopology(finding Finding) {
	if !p.UsesNetwork() || p.some((*model.Node).PrintedConnections) || p.fired(flatTopology) ||
		p.Setting("NCCL_NET_GDR_LEVEL", anyValue) != nil {
		return
	}
	far := p.layoutsWhere(func(l *model.Layout) bool {
		return !l.Coherent() && l.Nearest(nil) > parse.PathPXB && l.Nearest(nil) < parse.PathDIS
	})
	if len(far) == 0 {
		return
	}
	hosts := layoutHosts(far)
	finding.Hosts, finding.Severity = hostNames(hosts), Note
	if p.judged(Slow) {
		finding.Severity = Warning
	}
	finding.Message = fmt.Sprintf("No NIC on %s shares a PCIe switch with a GPU", hostList(hosts))
	finding.Detail = "On x86, NCCL will by default copy network traffic through host memory. That is usual for a machine without PCIe switches, and only matters between nodes."
	finding.Evidence = []parse.Line{far[0].LineOf(0)}
	p.report(finding)
}

// gdrOffInRings reports NCCL's summary of its rings, where the connection lines are missing.
// The summary is of the whole job, and names no host.
func (p *pass) gdrOffInRings() {
	nodes := p.where(func(n *model.Node) bool {
		return n.RingsLackGDR() && n.MultiNode && n.NVLinked() && n.UsesVerbs()
	})
	if len(nodes) == 0 || p.some(func(n *model.Node) bool { return n.PrintedNetwork() || p.staged(n) }) {
		return
	}
	p.report(Finding{
		Severity: Warning,
		Message:  "At least one host does not use GPUDirect RDMA",
		Detail:   "NCCL reports GDR 0 for its rings, which one host is enough to cause.",
		Fix:      "On each host whose \"via NET\" lines lack GDRDMA, " + loadPeermem,
		Confirm:  "Analyse the full NCCL_DEBUG=INFO log of every host.",
		Evidence: []parse.Line{nodes[0].LineOf(message.RingsConnected)},
	})
}

// gdrOffInDumps reports dumps in which NCCL found no support for GPUDirect RDMA on NICs that are placed for it,
// where no log shows the network's connections. It reports whether there are any.
func (p *pass) gdrOffInDumps() bool {
	if !p.UsesNetwork() || p.some((*model.Node).PrintedNetwork) {
		return false
	}
	off := p.layoutsWhere(func(l *model.Layout) bool {
		return l.Source.Dump != nil && l.Nearest(nil) == parse.PathPXB && l.NICsRefuseGDR()
	})
	if len(off) == 0 {
		return false
	}
	hosts := layoutHosts(off)
	p.report(Finding{
		Severity: errorIf(!p.outrun),
		Hosts:    hostNames(hosts),
		Message:  fmt.Sprintf("The NICs of %s do not offer GPUDirect RDMA", hostList(hosts)),
		Detail:   "The dump has gdr=\"0\" on every NIC, although they share PCIe switches with the GPUs. Traffic between nodes will be copied through host memory.",
		Confirm:  "lsmod | grep -E 'nvidia_peermem|nv_peer_mem'",
		Evidence: []parse.Line{off[0].NICs[0].Line},
		Repair:   betweenNodes(onHosts(hostNames(hosts), enableGDR)),
	})
	return true
}

// staging is why a host copies its network traffic through host memory.
type staging uint8

const (
	notStaged         staging = iota // or its GPUs or NICs are not made for GPUDirect RDMA
	stagedBySwitch                   // a variable turns it off
	stagedUnsupported                // NCCL found no support on the NICs
	stagedUnexplained
	stagedFar
	stagedProbablyFar
)

func (s staging) lacksSupport() bool { return s >= stagedBySwitch && s <= stagedUnexplained }

func (s staging) tooFar() bool { return s >= stagedFar }

func (s *scope) stagingOf(n *model.Node) staging {
	if !s.staged(n) || hasConsumerGPUs(n) || n.Has(message.OFIWithoutGDR) {
		return notStaged
	}
	unsupported := n.Has(message.NICWithoutGDR) && !n.Has(message.NICWithGDR) ||
		n.NCCLsView != nil && n.NCCLsView.NICsRefuseGDR()
	distance := parse.PathDIS
	if n.Layout != nil && !n.Layout.Coherent() {
		distance = n.Layout.Nearest(n.DevicesInUse())
	}
	switch {
	case s.gdrSwitch(n) != nil:
		return stagedBySwitch
	case n.Has(message.GPUFarFromNIC) && !n.Has(message.GPUNearNIC):
		return stagedFar
	case distance != parse.PathDIS && distance > s.gdrLevel(n):
		return stagedFar
	case unsupported:
		return stagedUnsupported
	case distance != parse.PathDIS:
		return stagedUnexplained
	case n.Has(message.NICWithGDR):
		return stagedProbablyFar
	case n.Has(message.DMABufAvailable) && n.GPUs > 0 && n.GPUs <= 2:
		// A job on a GPU or two of a node may well be given ones far from its NIC.
		return stagedProbablyFar
	default:
		return stagedUnexplained
	}
}

// staged reports whether a host is shown to use RDMA and no GPUDirect RDMA.
func (s *scope) staged(n *model.Node) bool {
	switch {
	case n.Direct.Count > 0:
		return false
	case n.Staged.Count == 0:
		refused := n.Has(message.NICWithoutGDR) && !n.Has(message.NICWithGDR) ||
			n.Has(message.GPUFarFromNIC) && !n.Has(message.GPUNearNIC)
		return refused && n.MultiNode && !n.PrintedNetwork() && n.UsesVerbs()
	case n.StagedReceive.Seen():
		return true
	case s.switchOn(n, isZero, "NCCL_NET_GDR_READ") != nil:
		return false
	default:
		// NCCL sends from GPU memory only where the GPU has NVLink, is alone,
		// or is Ampere or later under 2.19 or later.
		return n.GPUs == 1 || n.NVLinked() || n.Model.SM >= 80 && n.Host.Version.Value.AtLeast(2, 19)
	}
}

func (s *scope) gdrSwitch(n *model.Node) *model.Setting {
	return s.switchOn(n, isLevelOff, "NCCL_NET_GDR_LEVEL")
}

// gdrLevel returns the greatest distance at which NCCL uses GPUDirect RDMA on a host.
func (s *scope) gdrLevel(n *model.Node) parse.PathType {
	if found := s.SettingOn(n, "NCCL_NET_GDR_LEVEL"); found != nil {
		if level, ok := found.Level(); ok {
			return level
		}
	}
	return parse.PathPXB
}

// missingSupport starts a finding on hosts that could use GPUDirect RDMA and do not.
func (s *scope) missingSupport(culprits []*model.Node) Finding {
	n := culprits[0]
	finding := Finding{
		Hosts:    nodeNames(culprits),
		Fix:      fmt.Sprintf("On %s, %s", s.nodeList(culprits), s.fabricOf(n).enableGDR),
		Confirm:  "Rerun with NCCL_DEBUG=INFO: every \"via NET\" line should then say GDRDMA.",
		Evidence: []parse.Line{cmp.Or(n.StagedReceive, n.Staged.Line()), n.LineOf(message.NICWithoutGDR)},
		Repair:   betweenNodes(onHosts(nodeNames(culprits), enableGDR)),
	}
	version := n.Host.Version.Value
	switch off, module := s.gdrSwitch(n), s.peermemOn(n); {
	case off != nil:
		finding.Detail, finding.Fix = off.String()+" turns it off.", "Unset "+off.Name+"."
		finding.Evidence = append(finding.Evidence, off.Line)
		finding.Repair = betweenNodes(together(unset(off.Name), finding.Repair))
	case s.NetworkOf(n) == hardware.OmniPath:
		finding.Detail, finding.Repair = "These NICs are Omni-Path.", nil
	case s.fabricOf(n).needsPlugin:
	case n.RunsRCCL():
		finding.Fix = fmt.Sprintf("On %s, install RDMA drivers with peer-memory support for amdgpu, or set NCCL_DMABUF_ENABLE=1 on a kernel that has DMA-BUF.", s.nodeList(culprits))
	case message.IdentifyNetwork(n.Staged.Network()) != message.VerbsNetwork && n.Staged.Count > 0:
		finding.Fix = fmt.Sprintf("On %s, enable GPU memory support in the fabric's driver and in its NCCL plugin.",
			s.nodeList(culprits))
	case module.Seen() && version != 0 && !version.AtLeast(2, 23):
		finding.Detail = fmt.Sprintf("An lsmod shows the module, but NCCL %s looks for it only under /sys/kernel/mm/memory_peers, which some RDMA drivers do not create.", version)
		finding.Fix = sentences(finding.Fix, "If it is loaded there, upgrade to NCCL 2.23 or later.")
		finding.Evidence = append(finding.Evidence, module)
	}
	return finding
}

// peermemOn returns the lsmod line that shows nvidia_peermem on this host, or on one that is not named.
func (s *scope) peermemOn(n *model.Node) parse.Line {
	for _, input := range s.job.Inputs {
		for _, module := range input.Documents.Modules {
			if module.Name == "nvidia_peermem" && (input.Host == nil || s.NodeOf(input.Host) == n) {
				return module.Line
			}
		}
	}
	return parse.Line{}
}

// untagged starts a sentence on the connections of staged hosts.
func untagged(nodes []*model.Node) string {
	count := 0
	for _, n := range nodes {
		count += n.Staged.Count
	}
	switch their := agree(len(nodes), "its", "their"); count {
	case 0:
		return "NCCL logs that GPUDirect RDMA is disabled"
	case 1:
		return "Its one network connection in the log does not say GDRDMA"
	default:
		return fmt.Sprintf("None of %s %s says GDRDMA", their, words.Count(count, "network connection"))
	}
}

var _ = register(&rule{
	Doc: Doc{
		ID: "shared-is-pooled-buffer", Severity: Note,
		Title:    "\"Shared\" on a connection means pooled buffers",
		Evidence: "A network connection ends in /Shared. Sends and receives, and so alltoall, draw their buffers from one pool instead of having one for each peer.",
		NotThis:  "It is not shared memory (SHM), and says nothing about RDMA: only GDRDMA does.",
		Fix:      "Nothing to fix.",
	},
	stage: stageRemark,
	run: func(p *pass) {
		var pooled model.Tally
		for _, n := range p.Nodes {
			pooled.Count, pooled.Example = pooled.Count+n.Pooled.Count, cmp.Or(pooled.Example, n.Pooled.Example)
		}
		if pooled.Count > 0 {
			p.report(Finding{
				Message:  fmt.Sprintf("\"Shared\" on %s means pooled buffers", words.Count(pooled.Count, "connection")),
				Detail:   "Sends and receives draw their buffers from one pool. It says nothing about RDMA.",
				Evidence: []parse.Line{pooled.Line()},
			})
		}
	},
})
