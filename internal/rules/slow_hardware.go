package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

var nvlinkDegraded = register(&rule{
	Doc: Doc{
		ID: "nvlink-degraded", Severity: Error,
		Title:    "A GPU has fewer NVLinks than its twins",
		Evidence: "nvidia-smi nvlink -s shows a GPU with inactive links beside GPUs that have more, or its NV# cells or nvlink counts fall short of the other GPUs'.",
		NotThis:  "PCIe cards whose bridges use some links by design, cards without a bridge, four-GPU boards, and the V100's cube mesh, whose cells differ while its sums do not.",
		Fix:      "Drain the node and reset its GPUs (nvidia-smi -r), or power-cycle it. If the links stay down, have the board reseated or serviced.",
	},
	stage: stageHardware, explains: slowness | trafficOnSHM | nvlsUnused | oneOddHost | slowPath,
	run: func(p *pass) {
		var found []lostLinks
		for _, input := range p.job.Inputs {
			if lost := inactiveLinks(input.Documents.NVLinks); len(lost.gpus) > 0 {
				lost.host = input.Host
				found = append(found, lost)
			}
		}
		// With a topology file, what NCCL logs is its reading of that file rather than of the hardware.
		fromFile := p.ownTopoFile() != nil
		for _, l := range p.Layouts {
			if lost := missingLinks(l); len(lost.gpus) > 0 && (!fromFile || l.Source.Listing == nil) {
				found = append(found, lost)
			}
		}
		if len(found) == 0 {
			return
		}
		var hosts []*model.Host
		for _, lost := range found {
			hosts = append(hosts, lost.host)
		}
		first := found[0]
		finding := Finding{
			Hosts: hostNames(hosts),
			Message: fmt.Sprintf("%s %s on %s %s %d of %d NVLinks", agree(len(first.gpus), "GPU", "GPUs"),
				words.Ranks(first.gpus),
				hostList(hosts[:1]), agree(len(first.gpus), "has", "have"), first.working, first.due),
			Detail:   "A collective runs at the pace of the GPU with the fewest links, and links that fail are often the first sign of a failing board.",
			Confirm:  fmt.Sprintf("nvidia-smi nvlink -s -i %d; nvidia-smi nvlink -e -i %[1]d", first.gpus[0]),
			Evidence: first.evidence,
			Repair:   onHosts(hostNames(hosts), restoreNVLinks),
		}
		if len(slices.Compact(slices.Sorted(slices.Values(finding.Hosts)))) > 1 {
			finding.Detail = sentences(fmt.Sprintf("Links are missing on %s.", hostList(hosts)), finding.Detail)
		}
		p.report(finding)
	},
})

// lostLinks names the GPUs of one machine that are short of NVLinks. The counts are those of the first.
type lostLinks struct {
	host         *model.Host
	gpus         []int
	working, due int
	evidence     []parse.Line
}

func (l *lostLinks) add(gpu, working, due int, lines ...parse.Line) {
	if len(l.gpus) == 0 {
		l.working, l.due = working, due
	}
	l.gpus, l.evidence = append(l.gpus, gpu), append(l.evidence, lines...)
}

func inactiveLinks(statuses []parsed.NVLinkStatus) lostLinks {
	most := map[string]int{}
	for _, status := range statuses {
		most[status.Name] = max(most[status.Name], len(status.Speeds))
	}
	var lost lostLinks
	for _, status := range statuses {
		working, due := len(status.Speeds), most[status.Name]
		model, _ := hardware.GPUModelNamed(status.Name)
		switch {
		case len(status.Inactive) == 0:
			continue
		case model.Board == "" && working == 0:
			continue // a card without a bridge
		case model.Board != "" && len(statuses) == 1 && working > 0 && model.C2CGBps == 0:
			due = model.NVLinks
		}
		if working < due {
			lost.add(status.GPU, working, due, status.Line, status.Inactive[0])
		}
	}
	return lost
}

// meshLinks is the most links between two GPUs of a cube mesh, of which a job that sees only some GPUs has uneven sums.
const (
	meshLinks = 2
	meshGPUs  = 8
)

func missingLinks(l *model.Layout) lostLinks {
	lost := lostLinks{host: l.Source.Host}
	if len(l.Links) < 3 || l.Machine != nil && l.Machine.GPUs[0].GFX != "" {
		return lost
	}
	counts, widest, linked := make([]int, len(l.Links)), 0, 0
	for _, row := range l.Links {
		widest = max(widest, slices.Max(row))
		linked = max(linked, 1+len(slices.DeleteFunc(slices.Clone(row), func(count int) bool { return count == 0 })))
	}
	if widest <= meshLinks && len(l.Links) != meshGPUs {
		return lost
	}
	// Through switches, a cell is the links of the poorer of its two GPUs. In a mesh, the cells add up.
	switched := l.Switched || linked >= model.SwitchedGPUs && widest > meshLinks
	for gpu, row := range l.Links {
		for _, count := range row {
			if switched {
				counts[gpu] = max(counts[gpu], count)
			} else {
				counts[gpu] += count
			}
		}
	}
	due := slices.Max(counts)
	for gpu, count := range counts {
		if count < due && (count > 0 || switched && !l.HasLostCells(gpu)) {
			lost.add(l.DeviceOf(gpu), count, due, l.LineOf(gpu))
		}
	}
	if 2*len(lost.gpus) > len(counts) {
		return lostLinks{}
	}
	return lost
}

// ownTopoFile returns NCCL_TOPO_FILE, unless it is unset or the one that the AWS plugin brings.
func (s *scope) ownTopoFile() *model.Setting {
	if s.some(func(n *model.Node) bool { return n.PluginBringsTopology() }) {
		return nil
	}
	return s.Setting("NCCL_TOPO_FILE", func(found *model.Setting) bool {
		return found.Value != "" && !message.IsPluginsTopology(found.Value)
	})
}

// topologyFileAsSuspect names the file, if one is set, for a slow run that nothing explains.
func (s *scope) topologyFileAsSuspect() string {
	if s.ownTopoFile() == nil {
		return ""
	}
	return "One suspect is NCCL_TOPO_FILE, which NCCL does not check against the hardware: run once without it."
}

var topoFileDoc = Doc{
	ID: "topo-file-wrong", Severity: Warning,
	Title: "NCCL_TOPO_FILE or NCCL_GRAPH_FILE does not describe this machine",
	Evidence: "NCCL cannot open the topology file, or the topology that it logs has an NVLink that is wider one way than the other. " +
		"It is an error where NCCL fails on a file that it cannot read, or on a graph file that names absent GPUs.",
	NotThis: "The file that the AWS plugin sets. A file that is merely set in a slow run, which busbw-below-expected names as a suspect.",
	Fix:     "Use the file made for this instance type, or none on bare metal.",
}

var _ = register(&rule{
	Doc:   topoFileDoc,
	stage: stageGuess, explains: slowness | gdrOutOfReach | topologyFlat | fewNICsUsed,
	run: func(p *pass) {
		file := p.ownTopoFile()
		if file == nil {
			return
		}
		finding := Finding{
			Confirm:  "Run once without NCCL_TOPO_FILE, with NCCL_TOPO_DUMP_FILE=found.xml, and compare the bandwidth and the two files.",
			Evidence: []parse.Line{p.quote(file)},
		}
		unopened := p.where(func(n *model.Node) bool { return n.Has(message.TopologyNotOpened) })
		lopsided := p.layoutsWhere(func(l *model.Layout) bool { return l.Source.Listing != nil && l.Lopsided() })
		switch {
		case len(unopened) > 0:
			finding.Hosts = nodeNames(unopened)
			finding.Message = "NCCL cannot open NCCL_TOPO_FILE on " + p.nodeList(unopened)
			finding.Detail = "It goes on with the topology that it detects, which is what the file was meant to correct."
			finding.Fix = fmt.Sprintf("Make %s readable where the job runs, inside the container too.",
				words.ShellWord(file.Value))
			finding.Evidence = []parse.Line{unopened[0].LineOf(message.TopologyNotOpened), p.quote(file)}
		case len(lopsided) > 0:
			finding.Message = "NCCL_TOPO_FILE describes NVLinks that cannot exist"
			finding.Detail = "The topology that NCCL logs has more NVLink bandwidth from one GPU to another than back. NCCL plans its channels for the narrower way."
			finding.Evidence = append(finding.Evidence, lopsided[0].Source.Line)
			finding.Repair = onHosts(nil, evenNVLinks)
		default:
			return
		}
		p.report(finding)
	},
})

var _ = register(&rule{
	Doc: Doc{
		ID: "amd-nps1", Severity: Warning,
		Title:    "AMD EPYC with one NUMA node a socket copies slowly through host memory",
		Evidence: "NCCL's topology shows EPYC sockets as one NUMA node each, the traffic is staged through host memory (SHM, or NET without GDRDMA), and a benchmark levels off at 6 GB/s or less, well under its expectation.",
		NotThis:  "Jobs whose traffic is all on NVLink and GPUDirect RDMA, desktop CPUs, and sockets that are already split.",
		Fix:      "Set NUMA nodes per socket (NPS) to 4 in the BIOS. The gain has ranged from slight to eightfold.",
	},
	byLaunch: true, stage: stageHardware, explains: slowness,
	run: func(p *pass) {
		nodes := p.where(func(n *model.Node) bool {
			return n.NCCLsView != nil && unsplitEPYC(n.NCCLsView) &&
				(n.SHM.Count > 0 || n.Staged.Count > 0 && n.Direct.Count == 0) && n.Sockets.Count == 0
		})
		crawling := slices.IndexFunc(p.replayed, crawls)
		if len(nodes) == 0 || crawling < 0 {
			return
		}
		n, table := nodes[0], p.replayed[crawling].Benchmark.Table
		at := curveOf(table).plateau()
		p.report(Finding{
			Hosts:   nodeNames(nodes),
			Message: fmt.Sprintf("The EPYC sockets of %s are set to one NUMA node each", p.nodeList(nodes)),
			Detail: fmt.Sprintf("The traffic is staged through host memory and levels off at %s GB/s. With NPS=1 each buffer is spread over all of a socket's memory controllers, most of them far from the device.",
				words.Figure(at.busbw)),
			Confirm: "lscpu | grep -E 'Socket|NUMA' shows as many NUMA nodes as sockets.",
			Evidence: []parse.Line{n.NCCLsView.CPULine(), cmp.Or(n.Staged.Line(), n.SHM.Line()),
				table.Rows[at.row].Line},
		})
	},
})

// crawls reports whether a benchmark levels off at the rate of a slow copy, and not for a reason that its replay knows.
func crawls(r Replayed) bool {
	const crawlGBps = 6
	c := curveOf(r.Benchmark.Table)
	if len(c) == 0 || r.Benchmark.Table.Ranks == 1 || c.mayRise() || c.peak().busbw > crawlGBps {
		return false
	}
	at := c.plateau()
	return at.row >= len(r.Outcomes) || at.busbw <= slowShare*r.Outcomes[at.row].BusBandwidth
}

// unsplitEPYC reports whether the machine has AMD server CPUs and no NUMA node beyond the second.
func unsplitEPYC(l *model.Layout) bool {
	isOtherOrSplit := func(cpu hardware.CPU) bool { return cpu.Vendor != "AuthenticAMD" || cpu.NUMA > 1 }
	if slices.ContainsFunc(l.Machine.CPUs, isOtherOrSplit) {
		return false
	}
	// No Ryzen has more threads than this, or a second NUMA node.
	const desktopThreads = 32
	if l.Source.Dump != nil && len(l.Source.Dump.CPUs) > 0 && l.Source.Dump.CPUs[0].Threads() > desktopThreads {
		return true
	}
	return slices.ContainsFunc(l.Machine.CPUs, func(cpu hardware.CPU) bool { return cpu.NUMA == 1 })
}
