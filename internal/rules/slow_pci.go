package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// redirectingPorts returns the switch ports that send peer traffic up to the CPU, and whether they are proven to lie
// between GPUs and NICs.
func redirectingPorts(t *model.PCITree) (ports []parsed.PCIDevice, proven bool) {
	for i, d := range t.Devices {
		switch {
		case !d.Redirects:
		case d.Address == "":
			ports = append(ports, d)
		case t.HasBuses && t.Parent[i] >= 0:
			// ACS matters only where a peer shares the switch.
			if t.DeviceBelow[i] && t.GPUBelow[t.TopSwitch(i)] {
				ports, proven = append(ports, d), true
			}
		case d.Kind().Switch && (!t.HasBuses || t.DeviceBelow[i]):
			ports = append(ports, d)
		}
	}
	return ports, proven
}

var _ = register(&rule{
	Doc: Doc{
		ID: "acs-enabled", Severity: Warning,
		Title:    "ACS sends traffic between GPUs and NICs up through the CPU",
		Evidence: "lspci shows ReqRedir+ or CmpltRedir+ in ACSCtl on a PCIe switch port above a GPU or a NIC. The NCCL log looks healthy, and each NIC gives about half its rate. It is an error where a benchmark is slow as well.",
		NotThis:  "ACSCap lines, root ports, and ports that lead to neither a GPU nor a NIC. A bare grep for ACSCtl loses the device, so it only makes this possible. Virtual machines need ACS, and use ATS instead.",
		Fix:      "Turn off ACS in the BIOS, where it often goes with the IOMMU (VT-d, AMD-Vi), or boot with the IOMMU off.",
	},
	stage: stageHardware, explains: slowness | curveWithCliff | slowPath,
	run: func(p *pass) {
		trees := slices.DeleteFunc(p.job.PCITrees(), func(t *model.PCITree) bool {
			ports, _ := redirectingPorts(t)
			return len(ports) == 0
		})
		if len(trees) == 0 {
			return
		}
		var hosts []*model.Host
		for _, t := range trees {
			hosts = append(hosts, t.Host)
		}
		ports, proven := redirectingPorts(trees[0])
		finding := Finding{
			Hosts: hostNames(hosts),
			Message: fmt.Sprintf("ACS is on for %s on %s",
				words.Count(len(ports), "PCIe switch port"), hostList(hosts)),
			Detail:   "It redirects what GPUs and NICs send each other up to the CPU and back, which can halve the rate while the NCCL log looks healthy.",
			Confirm:  "ib_write_bw reaches line rate from host memory, and falls short with --use_cuda=0.",
			Evidence: []parse.Line{ports[0].ACS, ports[0].Line},
		}
		if address := ports[0].Address; address != "" {
			finding.Workaround = fmt.Sprintf("sudo setpci -s %s ECAP_ACS+0x6.w=0000, and likewise for each such port. It lasts until the next boot, and gives up the isolation between devices.", words.ShellWord(address))
		} else {
			finding.Message = fmt.Sprintf("ACS may be on between the GPUs and NICs of %s", hostList(hosts))
			finding.Confirm = "sudo lspci -vvv, in full, shows whether these ports are on a switch above a GPU or NIC."
		}
		if !proven {
			finding.Detail = sentences(finding.Detail,
				"The listing is cut down, and does not show which devices lie below these ports.")
		}
		switch {
		case trees[0].Virtual():
			finding.Severity = Note
			finding.Fix = "This is a virtual machine, which needs ACS. Have ATS enabled on the NICs instead (mlxconfig ATS_ENABLED=1 on the hypervisor)."
			finding.Workaround = ""
		case p.judged(Slow) && ports[0].Address != "":
			finding.Severity = Error
		case p.measuresUp() && p.firmlyJudged():
			finding.Severity, finding.Detail = Note, sentences(finding.Detail, "This job shows no loss from it.")
		}
		p.report(finding)
	},
})

// firmlyJudged reports whether every verdict rests on known hardware.
func (s *scope) firmlyJudged() bool {
	return !slices.ContainsFunc(s.job.Benchmarks, func(b *model.Benchmark) bool {
		return b.Cluster == nil || !b.Cluster.Firm()
	})
}

var _ = register(&rule{
	Doc: Doc{
		ID: "pcie-downgraded", Severity: Warning,
		Title:    "A PCIe link runs below what the device can do",
		Evidence: "In lspci, LnkSta of a GPU, a fast NIC or a switch above one is narrower than its LnkCap; or it is slower, on a NIC, a switch or a GPU that nvidia-smi shows as busy. In a topology dump, a GPU has a narrower slot than its twins.",
		NotThis:  "An idle GPU, which drops to 2.5 GT/s to save power; a slot of an older generation; emulated bridges; and GPUs on NVLink-C2C. A dump holds what a link can do, so it never shows one that trained down.",
		Fix:      "Reseat the card and its riser or cable, retrain the link, or move the card to a full x16 slot.",
	},
	stage: stageHardware, explains: slowness | oneOddHost | slowPath,
	run: func(p *pass) {
		var faults, doubts []weakLink
		states := p.gpuStates()
		for _, t := range p.job.PCITrees() {
			for _, link := range weakLinks(t, states) {
				if link.doubt == "" {
					faults = append(faults, link)
				} else {
					doubts = append(doubts, link)
				}
			}
		}
		switch {
		case len(faults) > 0:
			p.report(weakLinksFinding(faults))
		case p.reportNarrowSlots():
		case len(doubts) > 0:
			finding := weakLinksFinding(doubts)
			finding.Severity, finding.Detail, finding.Fix = Note, doubts[0].doubt, "Nothing to fix, unless it stays so under load."
			p.report(finding)
		}
	},
})

// weakLink is a device whose link is below its capability.
type weakLink struct {
	host   *model.Host
	kind   string
	device parsed.PCIDevice
	busy   parse.Line // shows that the GPU had work
	doubt  string     // why it may be no fault
}

// gpuOnHost keys what nvidia-smi says of a GPU. The host is nil if unknown.
type gpuOnHost struct {
	host  *model.Host
	busID uint64
}

func (s *scope) gpuStates() map[gpuOnHost]parsed.ListedGPU {
	states := map[gpuOnHost]parsed.ListedGPU{}
	for _, input := range s.job.Inputs {
		for _, gpu := range input.Documents.GPUs {
			if gpu.BusID != "" {
				states[gpuOnHost{input.Host, gpu.Bus()}] = gpu
			}
		}
	}
	return states
}

// busyPercent is the utilisation from which a GPU has no reason to save power on its link.
const busyPercent = 50

func weakLinks(t *model.PCITree, states map[gpuOnHost]parsed.ListedGPU) []weakLink {
	if t.Virtual() {
		return nil
	}
	var links []weakLink
	for i, d := range t.Devices {
		narrow, slow := d.Status.Width < d.Capable.Width, d.Status.GTps < d.Capable.GTps
		// The functions of one card share its link.
		if !narrow && !slow || d.Status.Width == 0 || d.Status.GTps == 0 || d.IsFurtherFunction() {
			continue
		}
		link := weakLink{host: t.Host, kind: kindOfLink(t, i), device: d}
		if link.kind == "" {
			continue
		}
		state, listed := states[gpuOnHost{t.Host, d.Bus()}]
		if !listed {
			state, listed = states[gpuOnHost{nil, d.Bus()}]
		}
		switch parent := t.Parent[i]; {
		case narrow:
		case parent >= 0 && t.Devices[parent].Capable.GTps == d.Status.GTps:
			link.doubt = "That is the most its slot can do: the card is of a newer PCIe generation than the machine."
		case link.kind != "GPU" && d.Address != "":
		case listed && state.Utilization >= busyPercent:
			link.busy = state.Line
		default:
			link.doubt = "A GPU slows its link while it is idle, to save power, and retrains when it has work. The width, which a bad seat would cut, is full."
		}
		links = append(links, link)
	}
	return links
}

// kindOfLink names a device whose link bears on NCCL, and is empty for the others.
func kindOfLink(t *model.PCITree, device int) string {
	d := t.Devices[device]
	switch kind := d.Kind(); {
	case d.Address == "" && d.Capable.Width == 16 && len(t.Devices) == 1:
		// A lone pair of lines is of a device that someone picked out.
		return "The device"
	case kind.GPU && !kind.Coherent:
		return "GPU"
	case kind.RDMA:
		return "NIC"
	case t.Depth(device) == 1 && t.GPUBelow[device] && !kind.OfAMD:
		// An AMD GPU has a switch of its own on the card, which idles with it.
		return "PCIe switch"
	}
	return ""
}

func weakLinksFinding(links []weakLink) Finding {
	first := links[0]
	var hosts []*model.Host
	for _, link := range links {
		hosts = append(hosts, link.host)
	}
	status, capable := first.device.Status, first.device.Capable
	finding := Finding{
		Hosts: hostNames(hosts),
		Message: fmt.Sprintf("%s on %s runs at %g GT/s x%d, and can do %g GT/s x%d",
			strings.TrimSpace(first.kind+" "+first.device.Address),
			hostList(hosts[:1]), status.GTps, status.Width, capable.GTps, capable.Width),
		Detail: fmt.Sprintf("That is about %.0f%% of its PCIe bandwidth, and a collective runs at the pace of its slowest link.", 100*status.GTps*float64(status.Width)/(capable.GTps*float64(capable.Width))),
		Confirm: fmt.Sprintf("sudo lspci -vv -s %s | grep LnkSta, while the job runs",
			words.ShellWord(cmp.Or(first.device.Address, "ADDRESS"))),
		Evidence: []parse.Line{status.Line, capable.Line, first.busy},
	}
	if first.busy.Seen() {
		finding.Severity, finding.Detail = Error, sentences("The GPU was busy, so this is not power saving.", finding.Detail)
	}
	if len(links) > 1 {
		finding.Message += fmt.Sprintf(" (and %d more)", len(links)-1)
		finding.Evidence = append(finding.Evidence, links[1].device.Status.Line)
	}
	return finding
}

// reportNarrowSlots reports the dumps in which some GPUs have a narrower slot than the others,
// and whether there were any.
func (p *pass) reportNarrowSlots() bool {
	narrow := p.layoutsWhere(func(l *model.Layout) bool { return narrowGPU(l) >= 0 })
	if len(narrow) == 0 {
		return false
	}
	l, hosts := narrow[0], layoutHosts(narrow)
	gpu := l.Machine.GPUs[narrowGPU(l)]
	p.report(Finding{
		Hosts: hostNames(hosts),
		Message: fmt.Sprintf("GPU %d on %s is in an x%d slot, beside GPUs at x%d", gpu.Device, hostList(hosts),
			gpu.Width, widestGPU(l).Width),
		Detail:   "Whatever crosses PCIe runs at the pace of the narrowest link.",
		Fix:      "Move the card to a full-width slot, or check the slot's bifurcation in the BIOS.",
		Confirm:  "nvidia-smi --query-gpu=index,pcie.link.width.current,pcie.link.width.max --format=csv",
		Evidence: []parse.Line{l.LineOf(narrowGPU(l))},
		Repair:   onHosts(hostNames(hosts), widenSlots),
	})
	return true
}

func widestGPU(l *model.Layout) hardware.GPU {
	return slices.MaxFunc(l.Machine.GPUs, func(a, b hardware.GPU) int { return cmp.Compare(a.Width, b.Width) })
}

// narrowGPU returns the index of a GPU with a narrower slot than another of its kind, or -1.
func narrowGPU(l *model.Layout) int {
	if l.Source.Dump == nil || l.Coherent() {
		return -1
	}
	widest := widestGPU(l)
	return slices.IndexFunc(l.Machine.GPUs, func(gpu hardware.GPU) bool {
		return gpu.Width > 0 && gpu.Width < widest.Width && gpu.SM == widest.SM && gpu.GFX == widest.GFX
	})
}
