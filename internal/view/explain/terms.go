package explain

import "slices"

// term is a word of NCCL's trade. Its first name is the one that is shown.
type term struct {
	names   []string
	meaning string
}

func termNamed(name string) *term {
	key := folded(name)
	for i, t := range terms {
		if slices.ContainsFunc(t.names, func(candidate string) bool { return folded(candidate) == key }) {
			return &terms[i]
		}
	}
	return nil
}

const codeIsNoCause = "The code never tells the cause. Run with NCCL_DEBUG=INFO, and give the logs of all ranks to ncclscope analyze."

var terms = []term{
	{[]string{"ACS"}, "PCIe Access Control Services. With it on, a switch sends traffic between two devices up to the CPU instead of across, which slows or breaks peer-to-peer and GPUDirect RDMA. " +
		"Turn it off on bare metal. Virtual machines need it, and need ATS on the NICs to make up for it."},
	{[]string{"algbw", "algorithm bandwidth"}, "The size of an operation divided by its time. It tells how long a size will take, but falls as ranks are added even on perfect hardware, so compare busbw with the hardware."},
	{[]string{"bootstrap", "OOB"}, "The TCP connections through which the ranks find each other at start-up. They carry no data of collectives, so a slow interface on the Bootstrap line or after OOB costs no bandwidth. NCCL_SOCKET_IFNAME chooses it."},
	{[]string{"busbw", "bus bandwidth"}, "algbw scaled so that it can be compared with the speed of a link, whatever the number of ranks n: by 2(n-1)/n for all_reduce, by (n-1)/n for all_gather, reduce_scatter and alltoall, " +
		"and by 1 for broadcast, reduce and sendrecv. It is in GB/s one way; a 400 Gb/s port carries at most 50. The factor is that of a ring, so Tree on two nodes, NVLS and SHARP can exceed the links' speed. \"Avg bus bandwidth\" is a mean over all sizes, and says little."},
	{[]string{"busId"}, "A GPU's PCI address in hexadecimal with the punctuation left out: 1b000 is 0000:1b:00.0. Hosts of one model have the same ones."},
	{[]string{"C2C", "NVLink-C2C"}, "The link between a Grace CPU and its GPU, in place of PCIe."},
	{[]string{"channel", "channels", "CTA"}, "One of several parallel lanes into which NCCL splits an operation. Each has its own ring, tree, buffers and connections, and is run by one block of GPU threads (a CTA). " +
		"More channels fill more links and NICs, and take more of the GPU from computation."},
	{[]string{"CollNet", "SHARP", "CollNetDirect", "CollNetChain"}, "Reduction inside the network's switches, which on InfiniBand is SHARP. Each node sends its data once and receives the result. It needs a plugin, NCCL_COLLNET_ENABLE=1 and a running sharp_am."},
	{[]string{"communicator", "comm", "commId"}, "A group of ranks that run collectives together; a job often has many. \"comm 0x...\" is its address in one process and differs between ranks, while commId is the same on all of them."},
	{[]string{"cuMem"}, "CUDA's low-level interface for memory. NCCL uses it to share GPU buffers between processes (P2P/CUMEM) and, from 2.24, host buffers too. It is as fast as P2P/IPC."},
	{[]string{"DMA-BUF"}, "The Linux kernel's own way to let a NIC reach GPU memory. With the open GPU driver it gives GPUDirect RDMA without the nvidia-peermem module."},
	{[]string{"EFA"}, "AWS's Elastic Fabric Adapter. NCCL reaches it through the OFI plugin, and without that falls back to TCP sockets. The variables that start with NCCL_IB_ do not apply to it."},
	{[]string{"Fabric Manager", "nvidia-fabricmanager"}, "The service that sets up the NVSwitches of a node. Its version must be that of the driver. Without it CUDA fails with error 802."},
	{[]string{"Flight Recorder"}, "PyTorch's record of each rank's last collectives, which it can write to a file at a timeout. The files of all ranks together show who waits for whom."},
	{[]string{"GDRDMA", "GDR", "GPUDirect RDMA", "GPUDirect", "peermem", "nvidia-peermem"}, "GPUDirect RDMA: the NIC reads and writes GPU memory directly, with no copy through host memory. It needs nvidia-peermem or DMA-BUF, and a NIC near the GPU. " +
		"The tag on a connection line describes only the host that printed the line."},
	{[]string{"GID"}, "An RDMA port's address. A RoCE port has a table of them, one for each IP address and RoCE version; only RoCE v2 entries with a real IP address cross a router. From 2.21 NCCL picks one by itself."},
	{[]string{"Gloo"}, "PyTorch's library for collectives on the CPU, over TCP. Frameworks use it beside NCCL, with an interface of its own: GLOO_SOCKET_IFNAME."},
	{[]string{"HCA"}, "Host channel adapter: an RDMA NIC, such as mlx5_0. NCCL_IB_HCA chooses among them."},
	{[]string{"IMEX"}, "The service that lets GPUs of different nodes in one NVLink domain share memory. A job needs its daemon on each node and a channel device."},
	{[]string{"launch"}, "One start of a job: the processes that a launcher started together, with how they ended. A file or a folder may hold many."},
	{[]string{"LL"}, "The low-latency protocol. Each 8-byte store holds 4 bytes of data and a 4-byte flag, so it needs no memory fence and reaches at most half of the bandwidth. NCCL picks it for small sizes."},
	{[]string{"LL128"}, "The protocol for middle sizes. Each 128-byte store holds 120 bytes of data and a flag, which gives low latency at 94% of the bandwidth. It is correct only where such a store arrives whole, so NCCL enables it " +
		"only on hardware known for that. Forcing it with NCCL_PROTO elsewhere can corrupt data silently, and so can LL on some EFA machines."},
	{[]string{"MNNVL"}, "Multi-node NVLink, as in a GB200 NVL72 rack: the GPUs of several hosts share one NVLink domain and need no NIC to reach each other. \"MNNVL 0\" is normal everywhere else."},
	{[]string{"ncclInternalError", "internal error", "Internal check failed"}, "A check inside NCCL failed. It is seldom a bug: versions 2.14 to 2.18 turn every failure of a proxy thread into it. " + codeIsNoCause},
	{[]string{"ncclInvalidUsage", "invalid usage"}, "The application used NCCL wrongly, most often by putting two ranks on one GPU. " + codeIsNoCause},
	{[]string{"ncclRemoteError", "remote process exited or there was a network error"}, "Another rank ended, or the network failed. The rank that reports it is a victim. " + codeIsNoCause},
	{[]string{"ncclSystemError", "unhandled system error"}, "A system call or a library failed: a socket, shared memory or the NIC's driver. " + codeIsNoCause},
	{[]string{"ncclUnhandledCudaError", "unhandled cuda error"}, "A CUDA call inside NCCL failed, often for lack of memory or after an earlier kernel's fault. " + codeIsNoCause},
	{[]string{"NET"}, "The transport between hosts. In NET/IB/2, IB is the network (also for RoCE) and 2 is an index into the list of devices of the process that printed the line."},
	{[]string{"NVLink", "NVL", "NVSwitch", "NVB"}, "NVIDIA's link between GPUs; NV12 in nvidia-smi's matrix is twelve of them. NVSwitch joins all the GPUs of a node at full speed. In NCCL's paths NVL is a direct link, and NVB one through another GPU."},
	{[]string{"NVLS", "NVLink SHARP", "NVLSTree"}, "NVLink SHARP: the NVSwitches do the reduction, from Hopper on. It lifts all_reduce on eight H100s from about 370 to 480 GB/s of busbw. NVLSTree joins the nodes by a tree."},
	{[]string{"OFI plugin", "OFI", "libfabric", "aws-ofi-nccl"}, "The plugin through which NCCL drives EFA and Slingshot. It calls libfabric, whose variables start with FI_."},
	{[]string{"Omni-Path", "OPA", "hfi1"}, "Cornelis's fabric. Its devices are named hfi1 and call their link layer InfiniBand, but NCCL's own transport reaches them only through verbs that the CPU emulates, without GPUDirect RDMA."},
	{[]string{"opCount"}, "A communicator's counter on COLL lines, in hexadecimal. The calls of one group share a value, and in some versions it stays 0 on a single node."},
	{[]string{"P2P", "peer-to-peer"}, "The transport in which a GPU accesses another's memory directly, over NVLink or PCIe. IPC, CUMEM and \"direct pointer\" say only how the memory was mapped. NCCL also calls sends and receives p2p, as in \"p2p channels\"."},
	{[]string{"PAT"}, "Parallel Aggregated Trees, from 2.23: an algorithm for all_gather and reduce_scatter whose steps grow with the logarithm of the number of ranks, where Ring's grow with the number. It needs one GPU on each node."},
	{[]string{"PIX", "PXB", "PHB", "NODE", "SYS"}, "The distance between two PCI devices, nearest first. PIX: at most one PCIe switch. PXB: several switches. PHB: through the CPU's host bridge. " +
		"NODE (nvidia-smi only; PHB to NCCL): between host bridges of one NUMA node. SYS: between NUMA nodes. By default NCCL uses GPUDirect RDMA up to PXB."},
	{[]string{"proxy"}, "NCCL's CPU threads in each process. One drives the NIC for the GPU, and another sets up connections. An error of the proxy is nearly always the consequence of an earlier WARN."},
	{[]string{"PXN"}, "PCI x NVLink, from 2.12: a GPU hands its data over NVLink to the GPU that is next to the right NIC, so that traffic stays on one rail and small messages are combined. In NET/IB/3(11), rank 11 is that relay. It helps latency and alltoall, and does not raise the peak."},
	{[]string{"rail"}, "The NICs that have the same place in every node, with their switch. Traffic within a rail crosses the fewest switches; NCCL_CROSS_NIC=0 keeps rings and trees on one."},
	{[]string{"rank", "nranks"}, "One GPU's number in a communicator, from 0 to nranks-1. The same GPU has another rank in each communicator."},
	{[]string{"RAS", "ncclras"}, "NCCL's health monitor, from 2.24. While a job runs or hangs, ncclras on any of its nodes reports dead processes and how many operations each rank has launched."},
	{[]string{"rendezvous", "TCPStore"}, "The meeting of a job's processes before any call of NCCL. In PyTorch they meet at a store that listens on MASTER_ADDR and MASTER_PORT."},
	{[]string{"Ring"}, "The algorithm in which each rank sends to the next. It uses the links best, but its steps grow with the number of ranks, and its slowest link sets its speed."},
	{[]string{"RoCE"}, "RDMA over Ethernet. NCCL drives it with its InfiniBand code, so the log says NET/IB; the list of devices tells them apart. It needs a routable GID, and PFC or ECN against packet loss."},
	{[]string{"Shared"}, "On a connection line: this connection of sends and receives takes its buffers from a pool. It is normal, and says nothing about RDMA or about sharing a NIC."},
	{[]string{"SHM"}, "The transport through host memory between GPUs of one host, for when peer-to-peer is not possible. It is normal on GeForce cards and between CPU sockets, and a fault between GPUs that NVLink joins."},
	{[]string{"Simple"}, "The protocol for large sizes. It sends whole chunks with a memory fence after each, which gives the full bandwidth at the highest latency."},
	{[]string{"Slingshot", "cxi"}, "HPE's fabric, whose interfaces are named hsn0 and so on. It has no verbs devices, so NCCL needs the OFI plugin, and without that falls back to TCP sockets."},
	{[]string{"TCPX", "TCPXO", "FasTrak", "GPUDirect-TCPX"}, "Google's networks for its A3 High and A3 Mega machines. Each needs Google's plugin, a daemon beside the job, and the variables of Google's profile, which include NCCL_PROTO."},
	{[]string{"Tree"}, "The all_reduce algorithm that reduces up and broadcasts down two binary trees of nodes, with a chain inside each node. Its latency grows with the logarithm of the number of nodes, so it wins at small sizes and on many nodes."},
	{[]string{"watchdog"}, "PyTorch's thread that ends a rank when a collective takes longer than the timeout. The rank that it ends was waiting, and is rarely the culprit."},
	{[]string{"Xid"}, "An error code of the GPU's driver, in the kernel log. 48, 74, 95, 109 and 119 call for a reset of the GPU, 79 for a reboot, and 94 only for a restart of the job. 13, 31 and 43 are usually the application's fault, and 45, 63 and 92 stop nothing."},
}
