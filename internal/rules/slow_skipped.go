package rules

import (
	"slices"

	"github.com/ncclscope/ncclscope/internal/links"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/words"
)

var _ = register(&rule{
	Doc: Doc{
		ID: "check-skipped", Severity: Note,
		Title:    "Some checks had too little to go on",
		Evidence: "The inputs lack the connection lines, the topology, the port speeds, lspci or a benchmark. The note lists what went unchecked, and the command or NCCL_DEBUG_SUBSYS value that would supply it.",
		NotThis:  "It is no sign of a fault. A job of which every launch failed gets no such note.",
		Fix:      "Add the output of the commands that it names. ncclscope collect gathers all of a node's facts.",
		Traits:   Traits{Kind: KindSkipped},
	},
	stage: stageCoverage,
	run: func(p *pass) {
		if p.failed() ||
			len(p.job.Benchmarks) == 0 && !p.some(func(n *model.Node) bool { return n.GPUs > 1 || n.MultiNode }) {
			return
		}
		gaps := slices.DeleteFunc(p.gaps(), func(g gap) bool { return !g.open })
		if len(gaps) == 0 {
			return
		}
		var subjects, remedies []string
		for _, g := range gaps {
			subjects, remedies = append(subjects, g.subject), append(remedies, "For "+g.subject+", "+g.remedy+".")
		}
		if len(gaps) == 1 {
			remedies[0] = "To check it, " + gaps[0].remedy + "."
		}
		p.report(Finding{Message: "Not checked: " + words.List(subjects), Detail: sentences(remedies...), Fix: "Next, " + gaps[0].remedy + "."})
	},
})

// gap is a check that needs an input, and what supplies it.
type gap struct {
	subject, remedy string
	open            bool
}

// gaps lists the checks by how much they would tell.
func (p *pass) gaps() []gap {
	logged := p.some(func(n *model.Node) bool { return len(n.Host.Processes) > 0 })
	connections := p.some((*model.Node).PrintedConnections)
	network := p.UsesNetwork() && !p.some(p.onSockets)
	measured := slices.ContainsFunc(p.linkVerdicts(), links.Verdict.IsWorkingNIC)
	speeds := measured || p.job.Hints.NICGbps.Known() || len(p.UnnamedPorts) > 0 || p.some(func(n *model.Node) bool {
		_, cloud := n.Platform()
		return cloud || len(n.ListedSpeeds()) > 0 || len(n.Ports) > 0
	})
	// Hardware that measures up needs no further look.
	settled := p.measuresUp() && p.firmlyJudged()
	lspci := slices.ContainsFunc(p.job.Inputs, func(input *model.Input) bool { return len(input.Documents.PCI) > 0 })
	return []gap{
		{"the routes", "rerun with NCCL_DEBUG=INFO and add the log", !logged && !settled},
		{"the routes", "add the log of every rank up to the first collective, with NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,NET,P2P,SHM", logged && !connections && !settled},
		{"GPUDirect RDMA", "add the \"via NET\" lines of every host, both [send] and [receive]", connections && network && !settled && p.gdrUnknown()},
		{"the bandwidth", "add a run of all_reduce_perf " + longSweep + " on the same nodes", len(p.job.Benchmarks)+len(p.recordings) == 0},
		{"the NICs' speed", "add the output of ibstat, or pass --assume nics= and --assume nic-gbps=", network && !speeds && !settled},
		{"the topology", "add the output of nvidia-smi topo -m", len(p.job.Topologies) == 0 && !settled},
		{"the PCIe set-up", "add the output of sudo lspci -vvv", !lspci && (p.judged(Slow) || p.judged(SlightlyLow))},
	}
}

// gdrUnknown reports whether a host that takes part in the network has left no line that settles it.
func (s *scope) gdrUnknown() bool {
	return s.some(func(n *model.Node) bool {
		return n.MultiNode && !n.MultiNodeNVLink && n.Direct.Count == 0 && !s.staged(n)
	})
}
