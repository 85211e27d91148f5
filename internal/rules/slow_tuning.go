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

// usualChannels is the fewest channels that NCCL gives a node of NVSwitch class with a NIC for each GPU.
const usualChannels = 16

var channelCaps = []string{"NCCL_MAX_NCHANNELS", "NCCL_MAX_CTAS", "NCCL_MAX_NRINGS"}

var _ = register(&rule{
	Doc: Doc{
		ID: "channels-capped", Severity: Warning,
		Title:    "A variable holds NCCL to too few channels",
		Evidence: "NCCL_MAX_NCHANNELS, NCCL_MAX_CTAS or NCCL_MAX_NRINGS is below 16 on GPUs with NVLink, and the logged number of channels equals it. Each channel is one block of threads, and one block moves only so much.",
		NotThis:  "The 2 to 4 channels that PCIe, sockets or a single NIC get anyway, a MIN variable, and sends and receives, which have a variable of their own.",
		Fix:      "Unset it, unless it is there to leave SMs for computation that overlaps.",
	},
	stage: stageTuning, explains: slowness | fewNICsUsed,
	run: func(p *pass) {
		nodes := p.where(func(n *model.Node) bool { return p.bindingCap(n) != nil })
		if len(nodes) == 0 {
			return
		}
		n, limit := nodes[0], p.bindingCap(nodes[0])
		channels, _ := limit.Number()
		p.report(Finding{
			Message: fmt.Sprintf("%s holds NCCL to %s", limit, words.Count(channels, "channel")),
			Detail:  "Each channel is one block of threads on one SM, and this few cannot fill the links that these GPUs have.",
			Fix: fmt.Sprintf("Unset %s, unless it is there to leave SMs for computation that overlaps.",
				limit.Name),
			Confirm:  "Rerun without it, and compare the \"coll channels\" line and the bandwidth.",
			Evidence: []parse.Line{p.quote(limit), cmp.Or(n.Channels.Line, n.Channels.Value.Line)},
			Repair:   unset(channelCaps...),
		})
	},
})

// bindingCap returns the variable that keeps a host below the channels that it would have, or nil.
func (s *scope) bindingCap(n *model.Node) *model.Setting {
	// PCIe and sockets get this many without any cap.
	const fewChannels = 4
	return s.switchOn(n, func(limit *model.Setting) bool {
		channels, ok := limit.Number()
		switch {
		case !ok || channels < 1 || channels >= usualChannels || s.onSockets(n):
			return false
		case n.Channels.Known() && n.Channels.Value.Coll != channels:
			return false
		case n.MultiNode && len(n.NetDevices) > 0 && channels >= max(2*len(n.NetDevices), fewChannels):
			return false
		case n.NVLinked():
			return n.GPUs != 1
		default:
			raised := s.switchOn(n, anyValue, "NCCL_MIN_NCHANNELS", "NCCL_MIN_CTAS", "NCCL_MIN_NRINGS") != nil
			return n.Channels.Known() && channels > fewChannels && !raised && n.SHM.Count == 0
		}
	}, channelCaps...)
}

var nvlsOff = register(&rule{
	Doc: Doc{
		ID: "nvls-off", Severity: Warning,
		Title:    "NVLink SHARP is off on hardware that has it",
		Evidence: "More than four Hopper or later GPUs on NVSwitches have 0 nvls channels, with NCCL_NVLS_ENABLE=0, \"multicast support is not available\" or \"Proceeding without NVLS support\". On 8 H100s that is about 370 GB/s of all_reduce instead of 480. Beyond two nodes the network is the limit, and it is a note.",
		NotThis:  "A100s, PCIe cards, boards without NVSwitches, and four GPUs or fewer, which gain nothing.",
		Fix:      "Unset NCCL_NVLS_ENABLE, but first ask why it was set: frameworks and sites use it to get past hangs and wrong results.",
	},
	stage: stageTuning, reports: nvlsUnused, explains: slowness,
	run: func(p *pass) {
		nodes := p.where(func(n *model.Node) bool {
			off := p.switchOn(n, isZero, "NCCL_NVLS_ENABLE") != nil ||
				n.Has(message.NoMulticast) && !n.Has(message.Multicast)
			return off && n.Channels.Value.NVLS <= 0 && couldUseNVLS(n) ||
				n.Has(message.WithoutNVLS) && n.GPUs >= model.SwitchedGPUs
		})
		if len(nodes) == 0 {
			return
		}
		n := nodes[0]
		finding := Finding{
			Detail:  "With NVLS the NVSwitches do the reduction, which makes a large all_reduce inside a node up to 30% faster. Other collectives gain little.",
			Confirm: "all_reduce_perf -b 1G -e 8G -f 2 on one node, with NVLS and without",
			Repair: together(unset("NCCL_NVLS_ENABLE"), func(cluster *hardware.Cluster) (changed bool) {
				changed, cluster.NoMulticast = cluster.NoMulticast, false
				return changed
			}),
		}
		switch off := p.switchOn(n, isZero, "NCCL_NVLS_ENABLE"); {
		case off != nil && p.isPrescribed(off):
			return
		case off != nil:
			finding.Message, finding.Evidence = off.String()+" turns off NVLink SHARP", []parse.Line{p.quote(off)}
		case n.Has(message.WithoutNVLS):
			finding.Hosts, finding.Evidence = nodeNames(nodes), []parse.Line{n.LineOf(message.WithoutNVLS)}
			finding.Message = fmt.Sprintf("NCCL could not set up NVLink SHARP on %s, and went on without",
				p.nodeList(nodes))
			finding.Fix = "Reset the GPUs and restart nvidia-fabricmanager. If only the later of many communicators say it, the NVSwitches have run out of multicast groups."
		default:
			finding.Hosts, finding.Evidence = nodeNames(nodes), []parse.Line{n.LineOf(message.NoMulticast)}
			finding.Message = fmt.Sprintf("The driver on %s offers no NVLink SHARP", p.nodeList(nodes))
			finding.Fix = "Use a driver for CUDA 12.1 or later, with nvidia-fabricmanager of the same version running. A virtual machine needs the NVSwitches passed through."
		}
		finding.Evidence = append(finding.Evidence, cmp.Or(n.Channels.Line, n.Channels.Value.Line))
		if p.WidestSpan() > 2 || p.measuredWithout(parse.AllReduce) {
			finding.Severity, finding.Detail = Note, sentences(finding.Detail, "This job would gain little.")
		}
		p.report(finding)
	},
})

// couldUseNVLS reports whether the host has enough GPUs of Hopper or later, on NVSwitches, to gain from NVLS.
func couldUseNVLS(n *model.Node) bool {
	if version := n.Host.Version.Value; n.GPUs < model.SwitchedGPUs || version != 0 && !version.AtLeast(2, 17) {
		return false
	}
	if n.Model.Name != "" {
		return n.Model.SM >= 90 && n.OnBoard()
	}
	// Only NVSwitches give five GPUs so many channels, and NCCL would read from its peers on A100s.
	return !n.RunsRCCL() && !n.MultiNode && n.Channels.Value.Coll >= usualChannels && n.P2P.Count > 0 &&
		n.SHM.Count == 0 && !n.P2PReads && channelsAreNCCLs(n)
}

// channelsAreNCCLs reports whether the number of channels is NCCL's own choice.
func channelsAreNCCLs(n *model.Node) bool {
	return !slices.ContainsFunc(n.Host.Processes, func(p *model.Process) bool {
		return p.Env["NCCL_MIN_NCHANNELS"].Known() || p.Env["NCCL_MIN_CTAS"].Known() ||
			p.Env["NCCL_P2P_READ_ENABLE"].Known()
	})
}

// measuredWithout reports whether the job is benchmarks, and each is known to be of another collective.
func (s *scope) measuredWithout(collective parse.Collective) bool {
	return len(s.job.Benchmarks) > 0 && !slices.ContainsFunc(s.job.Benchmarks, func(b *model.Benchmark) bool {
		return !b.Collective.Known() || b.Collective.Value == collective
	})
}

var _ = register(&rule{
	Doc: Doc{
		ID: "debug-env-forced", Severity: Warning,
		Title:    "A debugging switch overrides NCCL's own choice",
		Evidence: "NCCL_ALGO or NCCL_PROTO narrows what NCCL may pick, or NCCL_SHM_DISABLE sends a node's own traffic to the network. What suits one size or scale is slow at another.",
		NotThis:  "NCCL_PROTO=^LL128, the values that the OFI plugin sets and that Google prescribes for its networks, and site settings such as NCCL_SOCKET_IFNAME. Ring on two nodes is a note: it is how the network is measured there.",
		Fix:      "Unset it, and compare.",
	},
	stage: stageTuning, explains: slowness | curveWithCliff,
	run: func(p *pass) {
		forced := p.forcedSwitches()
		if len(forced) == 0 {
			return
		}
		finding := Finding{Confirm: "Rerun without, with NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,TUNING to see what NCCL picks at each size."}
		var names, values, effects []string
		for _, s := range forced {
			names, values = append(names, s.Name), append(values, s.String())
			effects = append(effects, forcedEffects[s.Name])
			finding.Evidence = append(finding.Evidence, p.quote(s))
		}
		finding.Message = fmt.Sprintf("%s %s NCCL's own choice", words.List(values),
			agree(len(forced), "overrides", "override"))
		finding.Detail = sentences(effects...)
		finding.Fix = fmt.Sprintf("Unset %s, unless this run is meant to measure just that.", words.List(names))
		finding.Repair = unset(names...)
		if len(forced) == 1 && strings.EqualFold(forced[0].Value, "Ring") && p.WidestSpan() == 2 {
			finding.Severity, finding.Repair = Note, nil
			finding.Detail = "On two nodes that is the right way to measure the network, since Tree and NVLSTree send less over it than busbw assumes."
			finding.Fix = "Leave it out of real jobs, where the others can be faster."
		}
		p.report(finding)
	},
})

var forcedEffects = map[string]string{
	"NCCL_ALGO":        "NCCL picks an algorithm for each size: Tree has the lower latency at scale, and NVLS the higher peak on NVSwitch nodes from Hopper on.",
	"NCCL_PROTO":       "NCCL picks a protocol for each size: LL is the quickest for small messages, and Simple has the highest bandwidth for large ones.",
	"NCCL_SHM_DISABLE": "Without shared memory, GPUs of one node that lack peer access talk through the network stack.",
}

func (p *pass) forcedSwitches() []*model.Setting {
	forced := []*model.Setting{
		p.Setting("NCCL_ALGO", func(s *model.Setting) bool {
			return anyValue(s) && !p.isPrescribed(s) && !p.fired(noAlgorithm)
		}),
		p.Setting("NCCL_PROTO", func(s *model.Setting) bool {
			return anyValue(s) && !strings.EqualFold(s.Value, "^LL128") && !p.isPrescribed(s) &&
				!p.fired(ll128Unsupported)
		}),
		p.Setting("NCCL_SHM_DISABLE", func(s *model.Setting) bool {
			return isOne(s) && !p.fired(shmInsteadOfP2P) && p.some(func(n *model.Node) bool {
				return n.Inside.Count > 0
			})
		}),
	}
	return slices.DeleteFunc(forced, func(s *model.Setting) bool { return s == nil })
}
