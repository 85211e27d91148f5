package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/links"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/words"
)

var _ = register(&rule{
	Doc: Doc{
		ID: "nic-below-rate", Severity: Warning,
		Title: "A NIC falls short of its rate without NCCL",
		Evidence: "ib_write_bw or ib_send_bw gives under 75% of the port's rate, which ibstat, the log or --assume states, " +
			"or of what the same test gives on a like port. At 50% or less it is an error.",
		NotThis: "Messages under 64 KiB, one queue pair on a port above 400 Gb/s, ib_read_bw held to the port's rate, " +
			"and a port of another name that fills a slower link.",
		Fix: "Check this NIC's PCIe link (sudo lspci -vvv), its cable and its switch port. The fault may as well be at the other end of the test.",
	},
	stage: stageHardware, reports: slowPath, explains: slowness | oneOddHost, local: true,
	run: func(p *pass) {
		p.reportLinks(func(v links.Verdict) bool { return v.Part == links.NIC }, func(v links.Verdict) Finding {
			finding := Finding{
				Message: fmt.Sprintf("%s gives %s Gb/s in %s%s", capitalizedUnlessDevice(v), words.Figure(8*v.GBps),
					v.Program, onHost(v)),
				Confirm: "Run ib_write_bw -s 1048576 -q 4 against another peer. If the rate stays low, the fault is on this side.",
			}
			if v.NIC.GPUMemory {
				finding.Confirm = "Run it without --use_cuda. If the rate is then normal, the fault is between the GPU and the NIC."
			}
			return finding
		})
	},
})

var _ = register(&rule{
	Doc: Doc{
		ID: "gpu-to-nic-slow", Severity: Warning,
		Title:    "A NIC is fast from host memory and slow from a GPU's",
		Evidence: "ib_write_bw --use_cuda gives under 75% of what the same NIC gives without it. NCCL sends from GPU memory. At 50% or less it is an error.",
		NotThis:  "A NIC that is as slow from host memory, which is nic-below-rate.",
		Fix:      "Turn off ACS and the IOMMU, or in a virtual machine enable ATS on the NICs. Check the GPU's own PCIe link with sudo lspci -vvv.",
		Traits:   Traits{Hops: HopsGDR},
	},
	stage: stageHardware, reports: slowPath, explains: slowness | oneOddHost, local: true,
	run: func(p *pass) {
		p.reportLinks(func(v links.Verdict) bool { return v.Part == links.NICToGPU }, func(v links.Verdict) Finding {
			return Finding{
				Message: fmt.Sprintf("%s gives only %s Gb/s in %s%s", capitalizedUnlessDevice(v),
					words.Figure(8*v.GBps), v.Program, onHost(v)),
				Confirm: "Check that the test used the GPU beside this NIC (PIX or PXB in nvidia-smi topo -m). With a farther one a low rate is normal.",
			}
		})
	},
})

var _ = register(&rule{
	Doc: Doc{
		ID: "gpu-path-missing", Severity: Error,
		Title:    "GPUs that NVLink joins have no peer access",
		Evidence: "p2pBandwidthLatencyTest or nvbandwidth shows no peer access between GPUs of a baseboard, or between two that nvidia-smi topo -m shows as NV#.",
		NotThis:  "GeForce and other PCIe cards, and the pairs of a V100's cube mesh that have no link.",
		Fix:      "Check nvidia-smi nvlink -s and, on a board with NVSwitches, that nvidia-fabricmanager runs. Turn MIG off. If links stay down, reset the GPUs.",
	},
	stage: stageHardware, reports: slowPath, explains: slowness | trafficOnSHM | nvlsUnused | oneOddHost, local: true,
	run: func(p *pass) {
		p.reportLinks(func(v links.Verdict) bool { return v.Standing == links.Missing }, func(v links.Verdict) Finding {
			return Finding{
				Message: fmt.Sprintf("There is no direct path between %s%s", v.Subject, onHost(v)),
				Confirm: "nvidia-smi topo -p2p r should say OK for every pair.",
			}
		})
	},
})

var _ = register(&rule{
	Doc: Doc{
		ID: "gpu-path-slow", Severity: Warning,
		Title: "A path inside a node is slow without NCCL",
		Evidence: "In p2pBandwidthLatencyTest or nvbandwidth, a copy between GPUs gets under 60% of their NVLinks' rate, or under 70% of " +
			"what the like paths get. Or every pair is far slower with peer access than without. Or one GPU's copies to the host get under " +
			"70% of the others'. At 50% or less it is an error.",
		NotThis: "The diagonal, which is a GPU's own memory. PCIe pairs that differ by their place in the tree, and the V100's cube mesh.",
		Fix:     "Check these GPUs' links with nvidia-smi nvlink -s and sudo lspci -vvv. Between PCIe cards, turn off ACS and the IOMMU.",
	},
	stage: stageHardware, reports: slowPath, explains: slowness | oneOddHost, local: true,
	run: func(p *pass) {
		inside := func(v links.Verdict) bool { return v.NIC == nil && v.Standing == links.Slow }
		p.reportLinks(inside, func(v links.Verdict) Finding {
			return Finding{
				Message: fmt.Sprintf("Copies between %s run at %s GB/s%s", v.Subject, words.Figure(v.GBps), onHost(v)),
				Confirm: "Run " + v.Program + " again while nothing else uses the GPUs.",
			}
		})
	},
})

func (s *scope) linkVerdicts() []links.Verdict { return links.Judge(s.job) }

func onHost(v links.Verdict) string {
	if v.Host == "" {
		return ""
	}
	return " on " + words.Printable(v.Host)
}

func capitalizedUnlessDevice(v links.Verdict) string {
	if v.NIC.Device != "" {
		return v.Subject
	}
	return capitalized(v.Subject)
}

// reportLinks reports the worst of the faulty links of one kind, with the hosts of them all.
func (p *pass) reportLinks(ofKind func(links.Verdict) bool, describe func(links.Verdict) Finding) {
	faulty := filter(p.linkVerdicts(), func(v links.Verdict) bool { return v.IsFault() && ofKind(v) })
	if len(faulty) == 0 {
		return
	}
	worst := slices.MinFunc(faulty, func(a, b links.Verdict) int {
		return cmp.Compare(a.GBps/a.Expected, b.GBps/b.Expected)
	})
	finding := describe(worst)
	finding.Detail, finding.Evidence = worst.Reason, worst.Evidence
	if more := len(faulty) - 1; more > 0 {
		finding.Detail = sentences(finding.Detail,
			fmt.Sprintf("%s %s the like.", words.Count(more, "more test"), agree(more, "shows", "show")))
	}
	for _, v := range faulty {
		if v.Host != "" {
			finding.Hosts = append(finding.Hosts, v.Host)
		}
	}
	if worst.GBps <= graveLoss*worst.Expected {
		finding.Severity = Error
	}
	p.report(finding)
}

// narrowByLinks says what sound links rule out for a slow benchmark, and which measurement is left to make.
func (s *scope) narrowByLinks(b *model.Benchmark, finding *Finding) {
	if slices.ContainsFunc(s.linkVerdicts(), links.Verdict.IsFault) || b.Cluster.Nodes() == 1 {
		return
	}
	sound := filter(s.linkVerdicts(), links.Verdict.IsWorkingNIC)
	if len(sound) == 0 {
		return
	}
	v := sound[max(0, slices.IndexFunc(sound, func(v links.Verdict) bool { return v.NIC.GPUMemory }))]
	finding.Evidence = append(finding.Evidence, v.Evidence[0])
	reaches := fmt.Sprintf("%s reaches %s Gb/s on %s", v.Program, words.Figure(8*v.GBps), v.Subject)
	if !v.NIC.GPUMemory {
		finding.Detail = sentences(finding.Detail,
			reaches+", so that link is sound. But its output shows no GPU buffer, and NCCL sends from GPU memory.")
		finding.Confirm = "Run it again with --use_cuda= and the GPU beside that NIC. A fall shows that the fault is between the two, as with ACS."
		return
	}
	finding.Detail = sentences(finding.Detail, reaches+", so that link and GPUDirect RDMA are sound. But NCCL needs every NIC at once, and the slowest sets the pace.")
	finding.Confirm = "Run it on every NIC, first one by one and then all at once. A fall only when all run points to a shared PCIe switch or to the fabric's uplinks."
}
