package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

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
		direct := p.where(func(n *node) bool { return n.Direct.Count > 0 })
		culprits := p.where(func(n *node) bool { return p.stagingOf(n).lacksSupport() })
		if len(direct) == 0 || len(culprits) == 0 {
			p.reportPartialGDR()
			return
		}
		finding := p.missingSupport(culprits)
		finding.Message = fmt.Sprintf("%s %s no GPUDirect RDMA", p.nodeList(culprits), agree(len(culprits), "has", "have"))
		finding.Detail = sentences(fmt.Sprintf("%s, while %d on %s %s.", untagged(culprits), direct[0].Direct.Count, p.nodeList(direct[:1]), agree(direct[0].Direct.Count, "does", "do")),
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
		culprits := p.where(func(n *node) bool { return p.stagingOf(n).lacksSupport() })
		if len(culprits) == 0 && !p.gdrOffInDumps() {
			p.gdrOffInRings()
		}
		named := func(f Finding) bool { return shareHost(f, Finding{Hosts: nodeNames(culprits)}) }
		if len(culprits) == 0 || p.some(func(n *node) bool { return n.Direct.Count > 0 }) || slices.ContainsFunc(p.alarmsOf(gdrMissingOnNode), named) {
			return
		}
		n := culprits[0]
		finding := p.missingSupport(culprits)
		where := p.nodeList(culprits)
		if count, ok := strings.CutPrefix(where, "all "); ok {
			where = "any of the " + count
		}
		finding.Message = "GPUDirect RDMA is not in use on " + where
		finding.Detail = sentences(untagged(culprits)+", so all network traffic is copied through host memory.", finding.Detail)
		switch why := p.stagingOf(n); {
		case why == stagedBySwitch:
		case p.networkOf(n) == hardware.OmniPath:
			finding.Severity = Warning
		case n.layout != nil && n.layout.nearest(nil) == parse.PathPXB:
			finding.Detail = sentences(finding.Detail, "The topology has a NIC under the same PCIe switch as a GPU, so distance is not the reason.")
			finding.Evidence = append(finding.Evidence, n.layout.lineOf(0))
		case why == stagedUnexplained && p.likelySwitchless(n):
			finding.Severity, finding.Repair = Note, nil
			finding.Detail = sentences(finding.Detail, "That is normal where no NIC shares a PCIe switch with a GPU, as is likely on this kind of machine.")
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
		culprits := p.where(func(n *node) bool { return p.stagingOf(n).tooFar() })
		if len(culprits) == 0 {
			p.farInTopology(finding)
			return
		}
		n := culprits[0]
		finding.Hosts = nodeNames(culprits)
		finding.Repair = betweenNodes(onHosts(finding.Hosts, moveNICsBesideGPUs))
		finding.Message = fmt.Sprintf("The GPUs on %s are too far from the NICs for GPUDirect RDMA", p.nodeList(culprits))
		finding.Evidence = []parse.Line{n.lineOf(message.GPUFarFromNIC), n.Staged.Line()}
		reason := "NCCL logs a distance beyond its limit, which by default is one PCIe switch."
		switch {
		case p.stagingOf(n) == stagedProbablyFar:
			finding.Message = fmt.Sprintf("%s %s without GPUDirect RDMA, probably for the distance from GPU to NIC", p.nodeList(culprits), agree(len(culprits), "runs", "run"))
			reason = "The log shows that the support is there, which leaves distance as the likely reason."
			finding.Evidence = append(finding.Evidence, n.lineOf(message.NICWithGDR), n.lineOf(message.DMABufAvailable))
		case !n.has(message.GPUFarFromNIC):
			reason = "The topology puts the CPU between the GPUs in use and every NIC."
			finding.Evidence = append(finding.Evidence, n.layout.lineOf(0))
		}
		finding.Detail = sentences(untagged(culprits)+", so the traffic is copied through host memory.", reason)
		p.report(finding)
	},
})

// likelySwitchless reports whether a host looks like one without PCIe switches: its GPUs talk through
// host memory unasked, or they are workstation cards, or PCIe cards in a cloud instance.
func (s *survey) likelySwitchless(n *node) bool {
	card := n.model.Name != "" && !n.onBoard()
	return !n.nvlinked() && (n.SHM.Count > 0 && s.p2pSwitch(n) == nil || strings.Contains(n.model.Name, "RTX") || card && n.has(message.OFIProvider))
}

// farInTopology reports a machine with no NIC beside any GPU, where no log says what NCCL made of it.
func (p *pass) farInTopology(finding Finding) {
	if !p.usesNetwork() || p.some((*node).PrintedConnections) || p.fired(flatTopology) || p.setting("NCCL_NET_GDR_LEVEL", anyValue) != nil {
		return
	}
	far := p.layoutsWhere(func(l *layout) bool {
		return !l.coherent() && l.nearest(nil) > parse.PathPXB && l.nearest(nil) < parse.PathDIS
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
	finding.Evidence = []parse.Line{far[0].lineOf(0)}
	p.report(finding)
}

// gdrOffInRings reports NCCL's summary of its rings, where the connection lines are missing. The summary is of the whole job, and names no host.
func (p *pass) gdrOffInRings() {
	nodes := p.where(func(n *node) bool {
		return n.ringsLackGDR() && n.MultiNode && n.nvlinked() && strings.HasPrefix(n.Network.Value, "IB")
	})
	if len(nodes) == 0 || p.some(func(n *node) bool { return n.printedNetwork() || p.staged(n) }) {
		return
	}
	p.report(Finding{
		Severity: Warning,
		Message:  "At least one host does not use GPUDirect RDMA",
		Detail:   "NCCL reports GDR 0 for its rings, which one host is enough to cause.",
		Fix:      "On each host whose \"via NET\" lines lack GDRDMA, " + loadPeermem,
		Confirm:  "Analyse the full NCCL_DEBUG=INFO log of every host.",
		Evidence: []parse.Line{nodes[0].lineOf(message.RingsConnected)},
	})
}

// gdrOffInDumps reports dumps in which NCCL found no support for GPUDirect RDMA on NICs that are placed for it,
// where no log shows the network's connections. It reports whether there are any.
func (p *pass) gdrOffInDumps() bool {
	if !p.usesNetwork() || p.some((*node).printedNetwork) {
		return false
	}
	off := p.layoutsWhere(func(l *layout) bool {
		return l.source.Dump != nil && l.nearest(nil) == parse.PathPXB && l.nicsRefuseGDR()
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
		Evidence: []parse.Line{off[0].nics[0].line},
		Repair:   betweenNodes(onHosts(hostNames(hosts), enableGDR)),
	})
	return true
}

// nicsRefuseGDR reports whether a dump says outright that no NIC supports GPUDirect RDMA. A vendor's file may just leave the attribute out.
func (l *layout) nicsRefuseGDR() bool {
	return len(l.nics) > 0 && !slices.ContainsFunc(l.nics, func(nic layoutNIC) bool { return !nic.refusesGDR })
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

func (s *survey) stagingOf(n *node) staging {
	if !s.staged(n) || n.consumer() || n.has(message.OFIWithoutGDR) {
		return notStaged
	}
	unsupported := n.has(message.NICWithoutGDR) && !n.has(message.NICWithGDR) || n.ncclsView != nil && n.ncclsView.nicsRefuseGDR()
	distance := parse.PathDIS
	if n.layout != nil && !n.layout.coherent() {
		distance = n.layout.nearest(n.devicesInUse())
	}
	switch {
	case s.gdrSwitch(n) != nil:
		return stagedBySwitch
	case n.has(message.GPUFarFromNIC) && !n.has(message.GPUNearNIC):
		return stagedFar
	case distance != parse.PathDIS && distance > s.gdrLevel(n):
		return stagedFar
	case unsupported:
		return stagedUnsupported
	case distance != parse.PathDIS:
		return stagedUnexplained
	case n.has(message.NICWithGDR):
		return stagedProbablyFar
	case n.has(message.DMABufAvailable) && n.GPUs > 0 && n.GPUs <= 2:
		// A job on a GPU or two of a node may well be given ones far from its NIC.
		return stagedProbablyFar
	default:
		return stagedUnexplained
	}
}

// staged reports whether a host is shown to use RDMA and no GPUDirect RDMA.
func (s *survey) staged(n *node) bool {
	switch {
	case n.Direct.Count > 0:
		return false
	case n.Staged.Count == 0:
		refused := n.has(message.NICWithoutGDR) && !n.has(message.NICWithGDR) || n.has(message.GPUFarFromNIC) && !n.has(message.GPUNearNIC)
		return refused && n.MultiNode && !n.printedNetwork() && strings.HasPrefix(n.Network.Value, "IB")
	case n.StagedReceive.Seen():
		return true
	case s.switchOn(n, isZero, "NCCL_NET_GDR_READ") != nil:
		return false
	default:
		// NCCL sends from GPU memory only where the GPU has NVLink, is alone, or is Ampere or later under 2.19 or later.
		return n.GPUs == 1 || n.nvlinked() || n.model.SM >= 80 && n.Host.Version.Value.AtLeast(2, 19)
	}
}

func (n *node) printedNetwork() bool { return n.Direct.Count+n.Staged.Count+n.Sockets.Count > 0 }

func (s *survey) gdrSwitch(n *node) *setting {
	return s.switchOn(n, isLevelOff, "NCCL_NET_GDR_LEVEL")
}

// gdrLevel returns the greatest distance at which NCCL uses GPUDirect RDMA on a host.
func (s *survey) gdrLevel(n *node) parse.PathType {
	if found := s.settingOn(n, "NCCL_NET_GDR_LEVEL"); found != nil {
		if level, ok := found.level(); ok {
			return level
		}
	}
	return parse.PathPXB
}

// devicesInUse returns the GPUs of a matrix that the job's ranks ran on, or none where that cannot be told.
// NCCL's own topologies hold just those.
func (n *node) devicesInUse() []int {
	if n.layout.machine != nil {
		return nil
	}
	var devices []int
	for _, process := range n.Host.Processes {
		for _, rank := range process.Ranks {
			if rank.Device >= 0 && !slices.Contains(devices, rank.Device) {
				devices = append(devices, rank.Device)
			}
		}
	}
	if len(devices) < n.GPUs {
		return nil
	}
	return devices
}

// missingSupport starts a finding on hosts that could use GPUDirect RDMA and do not.
func (s *survey) missingSupport(culprits []*node) Finding {
	n := culprits[0]
	finding := Finding{
		Hosts:    nodeNames(culprits),
		Fix:      fmt.Sprintf("On %s, %s", s.nodeList(culprits), s.fabricOf(n).enableGDR),
		Confirm:  "Rerun with NCCL_DEBUG=INFO: every \"via NET\" line should then say GDRDMA.",
		Evidence: []parse.Line{cmp.Or(n.StagedReceive, n.Staged.Line()), n.lineOf(message.NICWithoutGDR)},
		Repair:   betweenNodes(onHosts(nodeNames(culprits), enableGDR)),
	}
	version := n.Host.Version.Value
	switch off, module := s.gdrSwitch(n), s.peermemOn(n); {
	case off != nil:
		finding.Detail, finding.Fix = off.String()+" turns it off.", "Unset "+off.name+"."
		finding.Evidence = append(finding.Evidence, off.line)
		finding.Repair = betweenNodes(together(unset(off.name), finding.Repair))
	case s.networkOf(n) == hardware.OmniPath:
		finding.Detail, finding.Repair = "These NICs are Omni-Path.", nil
	case s.fabricOf(n).needsPlugin:
	case n.runsRCCL():
		finding.Fix = fmt.Sprintf("On %s, install RDMA drivers with peer-memory support for amdgpu, or set NCCL_DMABUF_ENABLE=1 on a kernel that has DMA-BUF.", s.nodeList(culprits))
	case !strings.HasPrefix(n.Staged.Network(), "IB") && n.Staged.Count > 0:
		finding.Fix = fmt.Sprintf("On %s, enable GPU memory support in the fabric's driver and in its NCCL plugin.", s.nodeList(culprits))
	case module.Seen() && version != 0 && !version.AtLeast(2, 23):
		finding.Detail = fmt.Sprintf("An lsmod shows the module, but NCCL %s looks for it only under /sys/kernel/mm/memory_peers, which some RDMA drivers do not create.", version)
		finding.Fix = sentences(finding.Fix, "If it is loaded there, upgrade to NCCL 2.23 or later.")
		finding.Evidence = append(finding.Evidence, module)
	}
	return finding
}

// peermemOn returns the lsmod line that shows nvidia_peermem on this host, or on one that is not named.
func (s *survey) peermemOn(n *node) parse.Line {
	for _, input := range s.job.Inputs {
		for _, module := range input.Documents.Modules {
			if module.Name == "nvidia_peermem" && (input.Host == nil || s.byHost[input.Host] == n) {
				return module.Line
			}
		}
	}
	return parse.Line{}
}

// untagged starts a sentence on the connections of staged hosts.
func untagged(nodes []*node) string {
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
		for _, n := range p.nodes {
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
