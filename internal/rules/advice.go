package rules

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/variables"
	"github.com/ncclscope/ncclscope/parse"
)

// Advice has to fit the job's fabric, its GPUs and its release of NCCL.
// A rule that has something particular to say asks for the job's fabric.
// Whatever it says then passes through fitAdvice, which leaves out what cannot apply.

// fabric is what advice needs to know of a kind of network.
type fabric struct {
	name string // empty where it is unknown
	// needsPlugin is true where NCCL drives it only through a plugin, so that nothing about verbs applies.
	needsPlugin bool
	listDevices string // a check that the job sees its NICs
	getPlugin   string
	enableGDR   string // follows "On that host, "
	counters    string // where lost packets show
}

const (
	loadPeermem = "run modprobe nvidia-peermem, and load it at boot from /etc/modules-load.d. " +
		"DMA-BUF does the same with no module, given NVIDIA's open kernel driver, Linux 5.12 and NCCL 2.13 or later."
	verbsCounters = "the error counters under /sys/class/infiniband/*/ports"
)

var verbsFabric = fabric{
	listDevices: "ibv_devinfo, run where the job runs, should list active ports.",
	enableGDR:   loadPeermem, counters: verbsCounters,
}

var fabrics = map[hardware.Network]fabric{
	hardware.EFA: {
		name: "EFA", needsPlugin: true,
		listDevices: "fi_info -p efa, run where the job runs, should list the devices.",
		getPlugin:   "Install aws-ofi-nccl with AWS's libfabric, put both on LD_LIBRARY_PATH, and attach the EFA devices to the instance and the container.",
		enableGDR:   "load the efa_nv_peermem module, which the EFA installer brings, or use NVIDIA's open kernel driver, with which libfabric takes DMA-BUF.",
		counters:    "the counters of retransmits and drops in rdma -p statistic show",
	},
	hardware.Slingshot: {
		name: "Slingshot", needsPlugin: true,
		listDevices: "fi_info -p cxi, run where the job runs, should list the devices.",
		getPlugin:   "Put aws-ofi-nccl, built against the system's libfabric, on LD_LIBRARY_PATH; many sites have a module for it. A container also needs that libfabric and /dev/cxi*.",
		enableGDR:   "use a libfabric and an aws-ofi-nccl that were both built with support for these GPUs.",
		counters:    "the NICs' telemetry under /sys/class/cxi",
	},
	hardware.TCPX: {
		name: "GPUDirect-TCPX", needsPlugin: true,
		listDevices: "The log should say \"Using network FasTrak\", or GPUDirectTCPX on A3 High.",
		getPlugin:   "Put Google's plugin on LD_LIBRARY_PATH, run its receive-datapath manager beside the job, and use the variables of its profile.",
		enableGDR:   "run the plugin's receive-datapath manager beside the job, and use the variables of Google's profile.",
		counters:    "the retransmits in nstat",
	},
	hardware.OmniPath: {
		name: "Omni-Path", listDevices: "opainfo, run where the job runs, should list active ports.", counters: "the error counters in opainfo",
		enableGDR: "use a network plugin that drives Omni-Path natively, with Cornelis's hfi1 driver for GPUs. NCCL's own transport reaches it " +
			"through verbs, which the CPU emulates there, and no peer-memory module changes that.",
	},
}

func fabricFor(network hardware.Network) fabric { return cmp.Or(fabrics[network], verbsFabric) }

func (s *scope) fabricOf(nodes ...*model.Node) fabric { return fabricFor(s.NetworkOf(nodes...)) }

// fitAdvice leaves out the sentences of a finding's advice, or their later steps, that cannot apply to its hosts.
func (s *scope) fitAdvice(f *Finding) {
	named := setOf(f.Hosts)
	nodes := s.where(func(n *model.Node) bool { return len(named) == 0 || named[n.Host.Name] })
	// A host that has fallen back to sockets does not show its fabric, and its peers do.
	for _, l := range f.Launches[:min(len(f.Launches), 1)] {
		peers := setOf(l.Hosts)
		nodes = append(nodes, s.where(func(n *model.Node) bool { return peers[n.Host.Name] })...)
	}
	fabric, version := s.fabricOf(nodes...), s.CommonVersion()
	fit := func(advice string) string {
		applies := func(sentence string) bool {
			return !setsUnread(sentence, version) && (!fabric.needsPlugin || !isForVerbs(sentence))
		}
		var kept strings.Builder
		for _, sentence := range strings.SplitAfter(advice, ". ") {
			if applies(sentence) {
				kept.WriteString(sentence)
			} else if firstStep, _, found := strings.Cut(sentence, ", then "); found && applies(firstStep) {
				kept.WriteString(firstStep + ". ")
			}
		}
		advice = strings.TrimSpace(kept.String())
		if len(nodes) > 0 && nodes[0].RunsRCCL() {
			return forAMD.Replace(advice)
		}
		return advice
	}
	if isForVerbs(f.Confirm) && fabric.needsPlugin {
		f.Confirm = fabric.listDevices
	}
	f.Fix, f.Confirm, f.Workaround = cmp.Or(fit(f.Fix), f.Fix), fit(f.Confirm), fit(f.Workaround)
}

// setsUnread reports whether a sentence sets a variable that the release does not read.
func setsUnread(sentence string, version parse.Version) bool {
	return version != 0 && slices.ContainsFunc(strings.Fields(sentence), func(word string) bool {
		name, _, sets := strings.Cut(word, "=")
		variable, known := variables.Lookup(name)
		return sets && known && variable.IgnoredBy(version) != ""
	})
}

// isForVerbs reports whether a sentence sets a variable of NCCL's own InfiniBand transport, or runs one of its tools.
func isForVerbs(sentence string) bool {
	return slices.ContainsFunc(strings.Fields(sentence), func(word string) bool {
		setsVariable := strings.HasPrefix(word, "NCCL_IB_") && strings.Contains(word, "=") || word == "NCCL_NET=IB"
		return setsVariable || slices.Contains([]string{"ib_write_bw", "ibstat", "ibv_devinfo", "show_gids"}, word)
	})
}

// forAMD names the tools of AMD's GPUs in place of NVIDIA's.
var forAMD = strings.NewReplacer(
	"nvidia-smi -L", "amd-smi list", "nvidia-smi -r", "amd-smi reset -G", "nvidia-smi topo -m", "amd-smi topology",
	"nvidia-smi topo -p2p r", "amd-smi topology", "nvidia-smi nvlink -s", "amd-smi xgmi", "(nvidia-smi)", "(amd-smi)",
	"Run nvidia-smi ", "Run amd-smi ", "dmesg -T | grep -i xid and nvidia-smi -q -d ECC,ROW_REMAPPER",
	"dmesg -T | grep amdgpu and amd-smi metric --ecc",
)

// prescribed holds the values that a fabric's maker sets or tells its users to set, in lower case.
var prescribed = map[hardware.Network]map[string][]string{
	// The OFI plugin sets it where the fabric needs it, and its older releases told users to.
	hardware.EFA:       {"NCCL_PROTO": {"simple"}},
	hardware.Slingshot: {"NCCL_PROTO": {"simple"}},
	// From the profiles that come with Google's plugins.
	hardware.TCPX: {
		"NCCL_PROTO": {"simple", "simple,ll128"}, "NCCL_ALGO": {"ring", "ring,tree"}, "NCCL_NVLS_ENABLE": {"0"},
		"NCCL_NET_GDR_LEVEL": {"pix"}, "NCCL_MIN_NCHANNELS": {"4"}, "NCCL_BUFFSIZE": {"8388608"},
	},
}

func isPrescribed(network hardware.Network, name, value string) bool {
	return slices.Contains(prescribed[network][name], strings.ToLower(value))
}

// isPrescribed reports whether a value is one that the maker of the job's fabric asks for.
func (s *scope) isPrescribed(found *model.Setting) bool {
	nodes := s.NodesOf(found.Hosts)
	if len(nodes) == 0 {
		nodes = s.Nodes
	}
	setByPlugin := slices.ContainsFunc(nodes, func(n *model.Node) bool {
		return n.Has(message.OFIProvider) || n.Has(message.OFINeedsSimple)
	})
	return isPrescribed(s.NetworkOf(nodes...), found.Name, found.Value) ||
		setByPlugin && isPrescribed(hardware.EFA, found.Name, found.Value)
}

// adviceWhenALittleShort is for a run that is a few percent under its NICs' rate.
func adviceWhenALittleShort(cluster *hardware.Cluster) string {
	advice := "For the last few percent, update the NICs' firmware and driver, and repeat the run on otherwise idle nodes."
	mayBeConnectX6 := func(nic hardware.NIC) bool {
		return nic.Gbps == 200 &&
			(cluster.Network == hardware.InfiniBand || message.IdentifyDriver(nic.Name) == message.MLX5)
	}
	if slices.ContainsFunc(cluster.Groups[0].Machine.NICs, mayBeConnectX6) {
		advice = "For the last few percent, update the NICs' firmware and, on ConnectX-6, check with mlxconfig that MAX_ACC_OUT_READ is 44."
	}
	if cluster.Env["NCCL_PXN_DISABLE"].Known() || cluster.Env["NCCL_P2P_PXN_LEVEL"].Known() {
		advice += " PXN helps latency and not the peak."
	}
	if cluster.Basis.GDR <= facts.Assumed {
		return "Check first that the log says GDRDMA. " + advice
	}
	return "GPUDirect RDMA works, and a newer peer-memory module would not speed it up. " + advice
}
