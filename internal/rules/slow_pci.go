package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// pciTree is one input's lspci, with each device's place worked out.
type pciTree struct {
	host    *model.Host // nil if unknown
	devices []parsed.PCIDevice
	// parent holds the index of the bridge above each device, or -1 where there is none or the listing has lost the bus numbers.
	parent []int
	// gpuBelow and deviceBelow mark the bridges that lead to a GPU, and to a GPU or a fast NIC.
	gpuBelow, deviceBelow []bool
	hasBuses              bool
}

// pciBus names a bus within its domain.
type pciBus struct {
	domain string
	number int
}

func busOf(address string) (pciBus, bool) {
	parts := strings.Split(address, ":")
	if len(parts) != 3 {
		return pciBus{}, false
	}
	number, err := strconv.ParseUint(parts[1], 16, 8)
	return pciBus{parts[0], int(number)}, err == nil
}

func (s *survey) pciTrees() []*pciTree {
	var trees []*pciTree
	for _, input := range s.job.Inputs {
		if len(input.Documents.PCI) > 0 {
			trees = append(trees, newPCITree(input.Host, input.Documents.PCI))
		}
	}
	return trees
}

func newPCITree(host *model.Host, devices []parsed.PCIDevice) *pciTree {
	t := &pciTree{host: host, devices: devices, gpuBelow: make([]bool, len(devices)), deviceBelow: make([]bool, len(devices))}
	bridgeTo := map[pciBus]int{}
	for i, d := range devices {
		// A bridge leads to a higher bus than its own, which keeps the tree free of loops.
		if bus, ok := busOf(d.Address); ok && d.SecondaryBus > bus.number {
			bridgeTo[pciBus{bus.domain, d.SecondaryBus}], t.hasBuses = i, true
		}
	}
	for _, d := range devices {
		bus, _ := busOf(d.Address)
		parent, ok := bridgeTo[bus]
		if !ok {
			parent = -1
		}
		t.parent = append(t.parent, parent)
	}
	for i, d := range devices {
		if kind := d.Kind(); kind.GPU || kind.RDMA {
			for above := t.parent[i]; above >= 0; above = t.parent[above] {
				t.gpuBelow[above], t.deviceBelow[above] = t.gpuBelow[above] || kind.GPU, true
			}
		}
	}
	return t
}

// depth is 0 for a root port, odd for a switch's upstream port, and even for its downstream ports.
func (t *pciTree) depth(device int) int {
	depth := 0
	for above := t.parent[device]; above >= 0; above = t.parent[above] {
		depth++
	}
	return depth
}

func (t *pciTree) virtual() bool {
	return slices.ContainsFunc(t.devices, func(d parsed.PCIDevice) bool { return d.Kind().Emulated })
}

// redirectingPorts returns the switch ports that send peer traffic up to the CPU, and whether they are proven to lie between GPUs and NICs.
func (t *pciTree) redirectingPorts() (ports []parsed.PCIDevice, proven bool) {
	for i, d := range t.devices {
		switch {
		case !d.Redirects:
		case d.Address == "":
			ports = append(ports, d)
		case t.hasBuses && t.parent[i] >= 0:
			if t.deviceBelow[i] && t.gpuBelow[t.topSwitch(i)] {
				ports, proven = append(ports, d), true
			}
		case d.Kind().Switch && (!t.hasBuses || t.deviceBelow[i]):
			ports = append(ports, d)
		}
	}
	return ports, proven
}

// topSwitch returns the highest bridge above a port: ACS matters only where a peer shares it.
func (t *pciTree) topSwitch(port int) int {
	for t.parent[port] >= 0 {
		port = t.parent[port]
	}
	return port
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
		trees := slices.DeleteFunc(p.pciTrees(), func(t *pciTree) bool {
			ports, _ := t.redirectingPorts()
			return len(ports) == 0
		})
		if len(trees) == 0 {
			return
		}
		var hosts []*model.Host
		for _, t := range trees {
			hosts = append(hosts, t.host)
		}
		ports, proven := trees[0].redirectingPorts()
		finding := Finding{
			Hosts:    hostNames(hosts),
			Message:  fmt.Sprintf("ACS is on for %s on %s", words.Count(len(ports), "PCIe switch port"), hostList(hosts)),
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
			finding.Detail = sentences(finding.Detail, "The listing is cut down, and does not show which devices lie below these ports.")
		}
		switch {
		case trees[0].virtual():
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
func (s *survey) firmlyJudged() bool {
	return !slices.ContainsFunc(s.job.Benchmarks, func(b *model.Benchmark) bool { return b.Cluster == nil || !b.Cluster.Firm() })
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
		for _, t := range p.pciTrees() {
			for _, link := range t.weakLinks(states) {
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
	busID string
}

func (s *survey) gpuStates() map[gpuOnHost]parsed.ListedGPU {
	states := map[gpuOnHost]parsed.ListedGPU{}
	for _, input := range s.job.Inputs {
		for _, gpu := range input.Documents.GPUs {
			if gpu.BusID != "" {
				states[gpuOnHost{input.Host, strings.ToLower(gpu.BusID)}] = gpu
			}
		}
	}
	return states
}

// busyPercent is the utilisation from which a GPU has no reason to save power on its link.
const busyPercent = 50

func (t *pciTree) weakLinks(states map[gpuOnHost]parsed.ListedGPU) []weakLink {
	if t.virtual() {
		return nil
	}
	var links []weakLink
	for i, d := range t.devices {
		narrow, slow := d.Status.Width < d.Capable.Width, d.Status.GTps < d.Capable.GTps
		// The functions of one card share its link.
		if !narrow && !slow || d.Status.Width == 0 || d.Status.GTps == 0 || d.Address != "" && !strings.HasSuffix(d.Address, ".0") {
			continue
		}
		link := weakLink{host: t.host, kind: t.kindOf(i), device: d}
		if link.kind == "" {
			continue
		}
		state, listed := states[gpuOnHost{t.host, d.Address}]
		if !listed {
			state, listed = states[gpuOnHost{nil, d.Address}]
		}
		switch parent := t.parent[i]; {
		case narrow:
		case parent >= 0 && t.devices[parent].Capable.GTps == d.Status.GTps:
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

// kindOf names a device whose link bears on NCCL, and is empty for the others.
func (t *pciTree) kindOf(device int) string {
	d := t.devices[device]
	switch kind := d.Kind(); {
	case d.Address == "" && d.Capable.Width == 16 && len(t.devices) == 1:
		// A lone pair of lines is of a device that someone picked out.
		return "The device"
	case kind.GPU && !kind.Coherent:
		return "GPU"
	case kind.RDMA:
		return "NIC"
	case t.depth(device) == 1 && t.gpuBelow[device] && !kind.OfAMD:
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
		Message: fmt.Sprintf("%s on %s runs at %g GT/s x%d, and can do %g GT/s x%d", strings.TrimSpace(first.kind+" "+first.device.Address),
			hostList(hosts[:1]), status.GTps, status.Width, capable.GTps, capable.Width),
		Detail:   fmt.Sprintf("That is about %.0f%% of its PCIe bandwidth, and a collective runs at the pace of its slowest link.", 100*status.GTps*float64(status.Width)/(capable.GTps*float64(capable.Width))),
		Confirm:  fmt.Sprintf("sudo lspci -vv -s %s | grep LnkSta, while the job runs", words.ShellWord(cmp.Or(first.device.Address, "ADDRESS"))),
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

// reportNarrowSlots reports the dumps in which some GPUs have a narrower slot than the others, and whether there were any.
func (p *pass) reportNarrowSlots() bool {
	narrow := p.layoutsWhere(func(l *layout) bool { return l.narrowGPU() >= 0 })
	if len(narrow) == 0 {
		return false
	}
	l, hosts := narrow[0], layoutHosts(narrow)
	gpu := l.machine.GPUs[l.narrowGPU()]
	p.report(Finding{
		Hosts:    hostNames(hosts),
		Message:  fmt.Sprintf("GPU %d on %s is in an x%d slot, beside GPUs at x%d", gpu.Device, hostList(hosts), gpu.Width, l.widestGPU().Width),
		Detail:   "Whatever crosses PCIe runs at the pace of the narrowest link.",
		Fix:      "Move the card to a full-width slot, or check the slot's bifurcation in the BIOS.",
		Confirm:  "nvidia-smi --query-gpu=index,pcie.link.width.current,pcie.link.width.max --format=csv",
		Evidence: []parse.Line{l.lineOf(l.narrowGPU())},
		Repair:   onHosts(hostNames(hosts), widenSlots),
	})
	return true
}

func (l *layout) widestGPU() hardware.GPU {
	return slices.MaxFunc(l.machine.GPUs, func(a, b hardware.GPU) int { return cmp.Compare(a.Width, b.Width) })
}

// narrowGPU returns the index of a GPU with a narrower slot than another of its kind, or -1.
func (l *layout) narrowGPU() int {
	if l.source.Dump == nil || l.coherent() {
		return -1
	}
	widest := l.widestGPU()
	return slices.IndexFunc(l.machine.GPUs, func(gpu hardware.GPU) bool {
		return gpu.Width > 0 && gpu.Width < widest.Width && gpu.SM == widest.SM && gpu.GFX == widest.GFX
	})
}
