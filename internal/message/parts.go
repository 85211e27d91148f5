package message

import (
	"slices"
	"strings"
)

const (
	checkArguments = "Correct the application's call. If a framework makes it, use the release of NCCL that the framework was built for."
	tryNewer       = "Unset the NCCL variables that the job does not need, and try the latest release of NCCL."
)

// The parts of NCCL, and its plugins.
var (
	Core = Part{Name: "NCCL's core", Advice: tryNewer}
	API  = Part{Name: "NCCL's checks of its arguments", Advice: checkArguments}
	Init = Part{
		Name:   "NCCL's set-up of a communicator",
		Advice: "Check that every rank passes the same number of ranks, unique id and settings, and has a GPU of its own.",
	}
	Bootstrap = Part{
		Name:   "NCCL's bootstrap, in which the ranks find each other",
		Advice: "Check that the ranks agree on their number, and that NCCL_SOCKET_IFNAME names an interface that all hosts reach.",
	}
	Sockets = Part{
		Name:   "NCCL's sockets",
		Advice: "Read the peer's log for the same moment. If the peer was alive, check the firewall and NCCL_SOCKET_IFNAME.",
	}
	Verbs = Part{
		Name:   "the transport for InfiniBand and RoCE",
		Advice: "Check ibv_devinfo inside the job and dmesg on that host, and run ib_write_bw between it and a peer.",
	}
	Topology = Part{
		Name: "NCCL's model of the machine",
		Advice: "Unset NCCL_TOPO_FILE and NCCL_GRAPH_FILE if they are set, and check that the job sees its GPUs and NICs under /sys. " +
			"NCCL_TOPO_DUMP_FILE=topo.xml saves what NCCL finds.",
	}
	Tuning = Part{
		Name: "NCCL's choice of algorithm", Advice: "Unset NCCL_ALGO, NCCL_PROTO and the other tuning variables.",
	}
	Launch = Part{
		Name:   "NCCL's launch of operations",
		Advice: "Check how the application groups its calls, and on which streams and CUDA graphs it makes them.",
	}
	Proxy = Part{
		Name:   "NCCL's proxy threads",
		Advice: "Look for an earlier WARN of this process or of another on its host: the proxy seldom fails first.",
	}
	Memory = Part{
		Name:   "NCCL's allocation and registration of memory",
		Advice: "Check the free memory of the GPU and the host. If the application registers buffers with NCCL, run once without that.",
	}
	SharedMemory = Part{
		Name:   "the transport through shared memory",
		Advice: "Check with df -h /dev/shm inside the job that it has room, and that all ranks of a host share it.",
	}
	PeerToPeer = Part{
		Name:   "the transport between the GPUs of a node",
		Advice: "Let every rank see all GPUs of its node, and check nvidia-smi topo -p2p r. NCCL_P2P_DISABLE=1 tests whether peer access is the fault.",
	}
	NVLS = Part{
		Name:   "the transport for NVLink SHARP",
		Advice: "Check that Fabric Manager runs. NCCL_NVLS_ENABLE=0 does without NVLink SHARP.",
	}
	CollNet = Part{
		Name:   "the transport for SHARP in the network",
		Advice: "Check that sharp_am runs on the fabric. NCCL_COLLNET_ENABLE=0 does without SHARP.",
	}
	Network = Part{
		Name:   "NCCL's use of the network and its plugins",
		Advice: "Check that the plugin on LD_LIBRARY_PATH is made for this release of NCCL, and that NCCL_NET names a network that exists.",
	}
	Driver = Part{
		Name:   "NCCL's calls of the GPU's driver",
		Advice: "Check that nvidia-smi works inside the job, and read dmesg on that host for an Xid.",
	}
	GDRCopy = Part{
		Name:   "NCCL's use of GDRCopy",
		Advice: "Load the gdrdrv module and pass /dev/gdrdrv to the job, or unset NCCL_GDRCOPY_ENABLE.",
	}
	DeviceAPI = Part{
		Name:   "NCCL's device API and one-sided operations",
		Advice: "These need recent GPUs, drivers and NICs. Turn off the application's use of them, or build it for the NCCL that it runs with.",
	}
	RAS = Part{
		Name: "RAS, NCCL's health monitor", Advice: "The job does not depend on RAS. NCCL_RAS_ENABLE=0 turns it off.",
	}
	System = Part{
		Name:   "NCCL's calls of the operating system",
		Advice: "Check the job's limits on memory, processes and files with ulimit -a, as the ranks see them.",
	}

	OFIPlugin = Part{
		Name:   "the OFI plugin, which drives EFA and Slingshot",
		Advice: "Check that fi_info lists the fabric's devices inside the job. FI_LOG_LEVEL=warn makes libfabric give its own reason.",
	}
	GooglePlugin = Part{
		Name:   "Google's network plugin",
		Advice: "Check that its daemon runs beside the job, in the release that goes with the plugin, and that the job has Google's settings.",
	}
	HPCXPlugin = Part{
		Name: "the plugin for SHARP and UCX", Advice: "NCCL_NET_PLUGIN=none runs on NCCL's own InfiniBand code, and tests whether the plugin is the fault.",
	}
	RCCL = Part{
		Name: "RCCL", Advice: "Check that amd-smi lists the GPUs inside the job and that RCCL is of the installed ROCm release, and read dmesg.",
	}
	MSCCL = Part{
		Name:   "MSCCL's custom algorithms",
		Advice: "Run without MSCCL's algorithm files. In RCCL, RCCL_MSCCL_ENABLE=0 does that.",
	}
)

// Source is a file of NCCL's source. A WARN names its own, and the frames after it name those of its callers.
type Source []string

// The sources that tell apart the causes of one text.
var (
	SHMTransport   = Source{"transport/shm.cc"}
	SHMSegments    = Source{"shmutils.cc"}
	NVLSTransport  = Source{"nvls.cc"}
	VerbsTransport = Source{"net_ib.c"}
	KernelLaunch   = Source{"enqueue.c"}
	CommInit       = Source{"init.cc"}
	// WayToCaller is what an error passes through last, so that the application is sure to get it.
	WayToCaller = Source{"group.c", "enqueue.c", "bootstrap.c"}
)

// In reports whether one of these sites or frames is in the source.
func (s Source) In(places ...string) bool {
	return slices.ContainsFunc(places, func(place string) bool {
		return slices.ContainsFunc(s, func(file string) bool { return strings.Contains(place, file) })
	})
}
