package rules

import (
	"cmp"
	"fmt"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// knownBug is a fault of some releases of NCCL, or of what they run with, that shows in a log.
type knownBug struct {
	// The releases that have it: from since, up to but not including fixed. A fixed of 0 is for a fault outside NCCL.
	since, fixed parse.Version
	// failure is the WARN that ends the job. If beside is set, that message must be there too.
	failure, beside *message.Entry
	// fits, if set, looks at the failure's fields.
	fits func(*message.Match) bool

	what, why, fix, workaround string
	source                     string // what ties the signature to the bug
}

var knownBugs = []knownBug{
	{
		since: 22500, fixed: 22602, failure: message.CUDAInvalidArgument, beside: message.KernelTooLarge,
		what:   "asks this GPU for more shared memory than it has",
		why:    "Its kernels are sized for data centre Blackwell, so on cards such as the RTX 5090 their launch fails.",
		source: "the release notes of 2.26.2",
	},
	{
		since: 22400, fixed: 22703, failure: message.NICNotInTopology, beside: message.NoPathForPattern,
		what:   "falls back to a NIC that it has merged away",
		why:    "Its search finds no route, and the fallback names NIC 0, which no longer exists once ports are merged.",
		source: "github.com/NVIDIA/nccl/issues/1748",
	},
	{
		since: 21900, failure: message.OFIRefusesGPUMemory,
		what:       "has GPU buffers that this libfabric cannot register",
		why:        "From 2.19 NCCL allocates them with cuMem, which the libfabric of EFA installers before 1.29.1 refuses. With a newer installer, look for another cause.",
		fix:        "Upgrade to EFA installer 1.29.1 or later, on the host and in the container.",
		workaround: "FI_EFA_SET_CUDA_SYNC_MEMOPS=0 makes the old libfabric leave out the call that fails.",
		source:     "github.com/awslabs/awsome-distributed-ai/issues/203",
	},
	{
		since: 22100, fixed: 22602, failure: message.GIDUnreadable,
		what:       "gives up its search for a RoCE address too soon",
		why:        "It stops at the first entry of the port's table that belongs to another container.",
		workaround: "Set NCCL_IB_GID_INDEX to the RoCE v2 entry that show_gids lists inside the container.",
		source:     "the release notes of 2.26.2",
	},
	{
		since: 22400, fixed: 22602, failure: message.MergedLinkLayers,
		what:       "fails where it tries to merge an InfiniBand port with a RoCE port",
		why:        "Later releases keep such ports apart and go on.",
		workaround: "NCCL_NET_MERGE_LEVEL=LOC keeps all ports apart, and NCCL_IB_HCA can leave one kind out.",
		source:     "the release notes of 2.26.2",
	},
	{
		since: 22400, fixed: 22902, failure: message.NoAlgorithm,
		fits: func(m *message.Match) bool {
			return m.Text(message.Datatype) == "ncclFloat8e4m3" && !m.Has(message.Variable)
		},
		what:   "can find no algorithm for an all-reduce of 8-bit floats",
		why:    "No variable rules the algorithms out here.",
		source: "the release notes of 2.29.2", workaround: "Reduce in bfloat16.",
	},
	{
		since: 22900, fixed: 23003, failure: message.NoInterfaceInSubnet,
		what:       "passes over the interface that is in the subnet of NCCL_COMM_ID",
		why:        "Its test of IPv4 subnets is inverted.",
		workaround: "Name the interface in NCCL_SOCKET_IFNAME.",
		source:     "the fixing commit, github.com/NVIDIA/nccl/pull/2047",
	},
	{
		since: 22000, fixed: 22005, failure: message.LocalSocketFailed,
		what:       "cannot pass memory between the ranks of a split communicator",
		why:        "It addresses the neighbour's local socket wrongly after ncclCommSplit. Without a split, look for another cause.",
		workaround: "NCCL_CUMEM_ENABLE=0 does without those sockets.",
		source:     "the release notes of 2.20.5",
	},
	{
		since: 21300, fixed: 21403, failure: message.DMABufNotRegistered,
		what:       "does not fall back from DMA-BUF on MLNX_OFED 5.4 and earlier",
		why:        "Those drivers have the call and do not support it.",
		workaround: "NCCL_DMABUF_ENABLE=0 uses nvidia-peermem instead.",
		source:     "the release notes of 2.14.3",
	},
}

var knownBugRule = register(&rule{
	Doc: Doc{
		ID: "known-bug", Severity: Error, Title: "The failure is a known bug of this release",
		Evidence: "The job's release of NCCL, together with a signature that release notes, a fixing commit or a maintainer ties to a bug. " +
			"The finding names that source.",
		NotThis: "The release alone, and the same signature in a release that has the fix.",
		Fix:     "Upgrade to the release that the finding names.",
	},
	stage: stageOwnFault, diagnose: checkKnownBugs,
})

func checkKnownBugs(l *launch) *Finding {
	for _, bug := range knownBugs {
		failures := filter(l.endedBy(bug.failure), func(c *warn) bool {
			return bug.isIn(l.releaseAt(c)) && (bug.fits == nil || bug.fits(c.Match))
		})
		if len(failures) == 0 {
			continue
		}
		beside := l.FirstMessage(bug.beside)
		if bug.beside != nil && !beside.Seen() {
			continue
		}
		f, version := blameHosts(failures), l.releaseAt(failures[0])
		f.Message = fmt.Sprintf("Known bug: NCCL %s %s", version, bug.what)
		f.Detail, f.Workaround = bug.why+" Source: "+bug.source+".", bug.workaround
		f.Fix = cmp.Or(bug.fix, fmt.Sprintf("Upgrade to NCCL %s or later. PyTorch's wheels bring their own, in the nvidia-nccl package.", bug.fixed))
		f.Evidence = append(f.Evidence, beside)
		return f
	}
	return nil
}

func (b knownBug) isIn(version parse.Version) bool {
	return version >= b.since && (b.fixed == 0 || version < b.fixed)
}

// releaseAt returns the version of the NCCL that printed a WARN, or 0. RCCL's numbers do not carry NCCL's fixes.
func (l *launch) releaseAt(c *warn) parse.Version {
	if process := c.Who.Process; process != nil && process.RCCL {
		return 0
	} else if process != nil && process.Version.Known() {
		return process.Version.Value
	}
	for _, process := range l.Processes {
		if process.Version.Known() {
			return process.Version.Value
		}
	}
	for _, e := range l.Events[parsed.EventNCCLError] {
		if version, named := parsed.VersionNamed(e.Match.Text(message.LibraryVersion)); named {
			return version
		}
	}
	return l.job.Hints.Version.Value
}

// corruptions are the bugs that give wrong results, by the release notes of the release that fixes each.
// They leave no line in a log, so they are only suspects.
var corruptions = []struct {
	since, fixed parse.Version
	when         string
}{
	{21100, 21207, "when some NVLinks are down"},
	{21500, 21505, "with LL128 on buffers that are not aligned"},
	{21800, 21803, "with Tree and LL128 on nodes with a NIC for each GPU"},
	{22700, 22807, "in its symmetric kernels, for small or grouped operations"},
}

// corruptionsOf names the known bug of a release that can give wrong results, if it has one.
func corruptionsOf(version parse.Version) string {
	for _, bug := range corruptions {
		if version >= bug.since && version < bug.fixed {
			return fmt.Sprintf("One suspect is the release: %s fixes a corruption %s.", bug.fixed, bug.when)
		}
	}
	return ""
}
