package rules

import (
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/parse"
)

var flatTopology = register(&rule{
	Doc: Doc{
		ID: "flat-topology", Severity: Warning,
		Title:    "A virtual machine hides the PCIe switches between GPUs and NICs",
		Evidence: "On an NVSwitch node, whose GPUs and NICs always share PCIe switches, the topology puts the CPU between every GPU and every NIC, or NCCL finds all of them too far apart. It is an error where the log shows the traffic staged through host memory.",
		NotThis:  "Workstations, Grace systems and other machines that have no switches, and a guest whose NCCL_TOPO_FILE already yields GDRDMA, since nvidia-smi stays flat there.",
		Fix:      "Set NCCL_TOPO_FILE to a file with the host's PCIe tree and the guest's bus ids; most clouds publish one. Also expose the NUMA nodes to the guest, and enable ATS on the NICs.",
		Traits:   Traits{Hops: HopsStaged},
	},
	byLaunch: true, stage: stageHardware, reports: topologyFlat, explains: slowness | gdrOutOfReach | fewNICsUsed | cpusFarFromGPU,
	run: func(p *pass) {
		finding := Finding{Confirm: "Rerun with the topology file and NCCL_DEBUG=INFO: every \"via NET\" line should then say GDRDMA."}
		hosts := p.flatInLog(&finding)
		if len(finding.Evidence) == 0 {
			if hosts = p.flatInTopology(&finding); len(finding.Evidence) == 0 {
				return
			}
		}
		finding.Hosts = hostNames(hosts)
		finding.Message = fmt.Sprintf("The PCIe topology of %s is flat, as in a virtual machine", hostList(hosts))
		finding.Detail = sentences("NVSwitch nodes have each NIC under a PCIe switch with its GPU, but here no GPU has a NIC nearer than the CPU.", finding.Detail)
		finding.Repair = betweenNodes(onHosts(finding.Hosts, func(machine *hardware.Machine) bool {
			added := addSwitches(machine)
			return enableGDR(machine) || added
		}))
		p.report(finding)
	},
})

// railNICs is the number of NICs from which they are the GPUs' own, and not a front end that may well hang off the CPU.
const railNICs = 4

func isFlat(l *model.Layout) bool {
	if !l.Switched || l.Coherent() || l.Nearest(nil) != parse.PathPHB {
		return false
	}
	oneNUMA := !slices.ContainsFunc(l.NICs, func(nic model.LayoutNIC) bool {
		return slices.Max(nic.Distance) != parse.PathPHB
	})
	return len(l.NICs) >= railNICs || oneNUMA && len(l.Links) >= model.SwitchedGPUs
}

func (p *pass) flatInLog(finding *Finding) []*model.Host {
	flat := p.where(func(n *model.Node) bool {
		if !p.stagingOf(n).tooFar() {
			return false
		}
		if n.Layout != nil {
			return isFlat(n.Layout)
		}
		return n.Has(message.GPUFarFromNIC) && n.NVLinked() && n.GPUs >= model.SwitchedGPUs &&
			len(n.NetDevices) >= railNICs
	})
	if len(flat) == 0 {
		return nil
	}
	n := flat[0]
	finding.Severity, finding.Detail = Error, "So NCCL refuses GPUDirect RDMA, and cannot tell which NIC belongs to which GPU."
	if n.Layout != nil {
		finding.Evidence = []parse.Line{n.Layout.LineOf(0)}
	}
	finding.Evidence = append(finding.Evidence, n.LineOf(message.GPUFarFromNIC), n.Staged.Line())
	return hostsOfNodes(flat)
}

func (p *pass) flatInTopology(finding *Finding) []*model.Host {
	flat := p.layoutsWhere(isFlat)
	mended := p.Setting("NCCL_TOPO_FILE", anyValue) != nil || p.some(func(n *model.Node) bool {
		return n.Direct.Count > 0
	})
	if len(flat) == 0 || mended {
		return nil
	}
	finding.Detail = "Unless NCCL_TOPO_FILE corrects that, NCCL refuses GPUDirect RDMA and cannot tell which NIC belongs to which GPU."
	if !p.HardwareOnly() && (!p.UsesNetwork() || p.judged(Normal) || p.judged(OtherConfiguration)) {
		finding.Severity, finding.Detail = Note, sentences(finding.Detail, "This job shows no loss from it.")
	}
	for _, l := range flat {
		finding.Evidence = append(finding.Evidence, l.LineOf(0))
	}
	return layoutHosts(flat)
}
