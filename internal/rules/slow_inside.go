package rules

import (
	"cmp"
	"fmt"
	"net/netip"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

var shmInsteadOfP2P = register(&rule{
	Doc: Doc{
		ID: "shm-instead-of-p2p", Severity: Error,
		Title:    "GPUs of one node talk through host memory instead of directly",
		Evidence: "Connections inside a node say SHM (\"direct shared memory\" up to 2.12) although the GPUs have NVLink, a variable turns peer access off, or each rank sees only its own GPU. NCCL_P2P_DISABLE=1 is logged as NCCL_P2P_LEVEL LOC by many versions. It is a warning where NVLink is not proven.",
		NotThis:  "GeForce cards, PCIe cards that the CPU separates, and hops between NVLink pairs.",
		Fix:      "Unset NCCL_P2P_DISABLE and NCCL_P2P_LEVEL, and let every rank see all the GPUs of its node.",
		Traits:   Traits{Hops: HopsSHM},
	},
	stage: stageTransport, reports: trafficOnSHM, explains: slowness | nvlsUnused | fewNICsUsed,
	run: func(p *pass) {
		nodes := p.where(p.avoidsP2P)
		if len(nodes) == 0 {
			return
		}
		n := nodes[0]
		finding := Finding{
			Hosts:    nodeNames(nodes),
			Message:  fmt.Sprintf("The GPUs on %s talk through host memory instead of NVLink", p.nodeList(nodes)),
			Confirm:  "Rerun with NCCL_DEBUG=INFO: the connections inside a node should then say P2P.",
			Evidence: []parse.Line{cmp.Or(n.SHM.Line(), n.Inside.Line())},
			Repair: together(unset("NCCL_P2P_DISABLE", "NCCL_P2P_LEVEL", "NCCL_SHM_DISABLE"),
				(*hardware.Cluster).RestoreP2P),
		}
		switch off, isolated := p.p2pSwitch(n), n.IsolatedRanks(); {
		case off != nil:
			finding.Detail = off.String() + " turns peer access off."
			finding.Fix = "Unset NCCL_P2P_DISABLE and NCCL_P2P_LEVEL. If that was set to get past a hang, look at ACS and the IOMMU instead."
			finding.Evidence = append(finding.Evidence, p.quote(off))
		case len(isolated) > 0:
			finding.Detail = "Several ranks are each on CUDA device 0, with different bus ids, so each sees only its own GPU and cannot open its peers."
			finding.Fix = "Let every rank see all the GPUs of its node. Under Slurm, ask for --gpus-per-node instead of --gpus-per-task, or add --gres-flags=allow-task-sharing."
			finding.Evidence = append(finding.Evidence, isolated...)
		default:
			finding.Detail = "These GPUs have NVLink, and the log shows no variable that turns it off."
			finding.Fix = "Check nvidia-smi topo -p2p r and nvidia-smi nvlink -s where the job runs, and that every rank sees all the GPUs of its node."
		}
		if !n.NVLinked() {
			finding.Severity = Warning
			finding.Message = fmt.Sprintf("The GPUs on %s talk through host memory instead of directly",
				p.nodeList(nodes))
		}
		if off := p.switchOn(n, isOne, "NCCL_SHM_DISABLE"); off != nil {
			finding.Message = fmt.Sprintf("The GPUs on %s talk to each other through the network stack",
				p.nodeList(nodes))
			finding.Detail = sentences(finding.Detail, off.String()+" rules out shared memory as well.")
			finding.Fix = sentences(finding.Fix, "Unset NCCL_SHM_DISABLE too.")
			finding.Evidence = append(finding.Evidence, p.quote(off))
		}
		p.report(finding)
	},
})

func (s *scope) p2pSwitch(n *model.Node) *model.Setting {
	return cmp.Or(s.switchOn(n, isOne, "NCCL_P2P_DISABLE"), s.switchOn(n, isLevelOff, "NCCL_P2P_LEVEL"))
}

func (s *scope) avoidsP2P(n *model.Node) bool {
	switch {
	case hasConsumerGPUs(n):
		return false
	case s.p2pSwitch(n) != nil:
		return n.SHM.Count+n.Inside.Count > 0 || n.P2P.Count == 0 && n.GPUs > 1
	case n.SHM.Count == 0:
		return false
	case n.Layout != nil && len(n.Layout.Links) > 1:
		return n.Layout.AllLinked()
	case len(n.IsolatedRanks()) > 0:
		return n.P2P.Count == 0 && (n.Model.Name == "" || n.Model.NVLinks > 0)
	default:
		// Some GPUs of a V100 or MI250 board are not joined, and NCCL may route a hop between them through the host.
		return n.OnBoard() && n.P2P.Count == 0
	}
}

var _ = register(&rule{
	Doc: Doc{
		ID: "same-host-split", Severity: Warning,
		Title:    "Containers on one machine count as separate nodes",
		Evidence: "Ranks under one host name talk over the network; or the \"hosts\" have the names of containers, addresses in one subnet and no bus id in common; or each container has one GPU of a cloud instance that holds several. NCCL tells nodes apart by host name and boot id.",
		NotThis:  "Real nodes, whose GPUs repeat the same bus ids, and jobs where NCCL_SHM_DISABLE sends local traffic to the network.",
		Fix:      "Run all the ranks of a machine in one container that sees all its GPUs.",
	},
	stage: stageTransport, explains: slowness | trafficOnSockets | gdrOff | gdrOutOfReach | gdrMissingOnHost | fewNICsUsed,
	run: func(p *pass) {
		finding := Finding{
			Confirm:    "Compare cat /proc/sys/kernel/random/boot_id in the containers: it is the same on one machine.",
			Workaround: "Give the containers the same NCCL_HOSTID, the host's IPC namespace and /dev/shm, and sight of each other's GPUs, at the price of their isolation.",
		}
		for _, find := range []func(*Finding) []*model.Node{p.splitUnderOneName, p.splitIntoContainers,
			p.splitInstance} {
			if nodes := find(&finding); len(nodes) > 0 {
				finding.Hosts = nodeNames(nodes)
				p.report(finding)
				return
			}
		}
	},
})

func (p *pass) splitUnderOneName(finding *Finding) []*model.Node {
	nodes := p.where(func(n *model.Node) bool {
		return n.Inside.Count > 0 && n.P2P.Count+n.SHM.Count == 0 && p.switchOn(n, isOne, "NCCL_SHM_DISABLE") == nil &&
			n.DistinctGPUs()
	})
	if len(nodes) > 0 {
		finding.Message = fmt.Sprintf("Ranks on %s talk to each other over the network", p.nodeList(nodes))
		finding.Detail = "They print one host name and use different GPUs, but NCCL takes them for separate nodes, as it does containers that share neither /dev/shm nor their GPUs."
		finding.Evidence = []parse.Line{nodes[0].Inside.Line()}
	}
	return nodes
}

func mayBeContainer(n *model.Node) bool {
	name := n.Host.Name
	return (words.LikeNumberedPod(name) || words.LikeContainer(name)) &&
		n.Bootstrap().Name == message.ContainerInterface
}

func (p *pass) splitIntoContainers(finding *Finding) []*model.Node {
	// Docker and Kubernetes give each machine's containers one /24.
	const machinePrefix = 24
	bySubnet := map[netip.Prefix][]*model.Node{}
	for _, n := range p.Nodes {
		if !n.MultiNode || !mayBeContainer(n) {
			continue
		}
		if address, err := netip.ParseAddr(n.Bootstrap().Address); err == nil {
			subnet, _ := address.Prefix(machinePrefix)
			bySubnet[subnet] = append(bySubnet[subnet], n)
		}
	}
	split := map[*model.Node]bool{}
	for _, neighbours := range bySubnet {
		// Two real hosts may well give a job a different GPU each.
		surely := words.LikeContainer(neighbours[0].Host.Name) || len(neighbours)*neighbours[0].GPUs > 2
		if len(neighbours) > 1 && surely && noBusIDInCommon(neighbours) {
			for _, n := range neighbours {
				split[n] = true
			}
		}
	}
	nodes := p.where(func(n *model.Node) bool { return split[n] })
	if len(nodes) > 0 {
		n := nodes[0]
		finding.Message = fmt.Sprintf("%s look like containers on one machine that talk over the network",
			p.nodeList(nodes))
		finding.Detail = "They have the names of containers, addresses in one subnet, and no GPU bus id in common. NCCL takes each for a node, and so uses neither NVLink nor shared memory between them."
		finding.Evidence = []parse.Line{cmp.Or(n.Direct.Line(), n.Staged.Line(), n.Sockets.Line()),
			n.Bootstrap().Line, nodes[1].Bootstrap().Line}
	}
	return nodes
}

func noBusIDInCommon(nodes []*model.Node) bool {
	owner := map[uint64]*model.Node{}
	for _, n := range nodes {
		before := len(owner)
		for _, process := range n.Host.Processes {
			for _, rank := range process.Ranks {
				if other := owner[rank.BusID]; other != nil && other != n {
					return false
				} else if rank.BusID != 0 {
					owner[rank.BusID] = n
				}
			}
		}
		if len(owner) == before {
			return false
		}
	}
	return true
}

func (p *pass) splitInstance(finding *Finding) []*model.Node {
	nodes := p.where(func(n *model.Node) bool {
		return message.IsMultiGPUInstance(n.InstanceType()) && n.GPUs == 1 && n.MultiNode && mayBeContainer(n)
	})
	if len(nodes) > 0 {
		n := nodes[0]
		finding.Message = "Each rank has a container of its own, so ranks on one machine talk over the network"
		finding.Detail = fmt.Sprintf("NCCL counts a node for every GPU, though a %s holds several. The log does not show which containers share a machine; those that do use neither NVLink nor shared memory.", n.InstanceType())
		finding.Evidence = []parse.Line{n.LineOf(message.OFIPlatform),
			cmp.Or(n.Direct.Line(), n.Staged.Line(), n.Inside.Line())}
	}
	return nodes
}
