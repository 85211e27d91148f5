package rules

import "testing"

// starting is the log of a rank that has begun to set up a communicator with a release.
func (a actor) starting(version string) string {
	return a.boots(version) + a.usesPorts(twoIBPorts) + a.starts()
}

const (
	returns      = "group.cc:64"
	returnsError = "RuntimeError: NCCL error: unhandled system error\n"
)

func TestLibrariesAndPlatforms(t *testing.T) {
	a := cast(1, 1)[0]
	notSupported := a.boots("2.27.5") + a.warn("init.cc:430", "Cuda failure 'operation not supported'", "init.cc:1400") + returnsError
	radeon := a.info("RCCL version : 2.26.6-HEAD:1234567") + a.starts() +
		a.warn("enqueue.cc:2000", "HIP failure 'the operation cannot be performed in the present state'", returns)
	runScenarios(t, []scenario{
		{
			name: "an older library is found",
			log:  "ImportError: /env/lib/libtorch_cuda.so: undefined symbol: ncclCommSplit\n",
			want: []want{{rule: "library-mismatch", says: "from 2.18 on"}},
		},
		{
			name: "no library is found",
			log:  "./all_reduce_perf: error while loading shared libraries: libnccl.so.2: cannot open shared object file: No such file\n",
			want: []want{{rule: "library-mismatch", says: "-x LD_LIBRARY_PATH"}},
		},
		{name: "a plugin is missing", log: a.ready() + a.info("NET/Plugin : dlerror=libnccl-net.so: cannot open shared object file")},
		{
			name: "the build lacks the GPU's architecture",
			log:  a.begins() + a.warn("enqueue.cc:60", "Cuda failure 'no kernel image is available for execution on the device'", returns),
			want: []want{{rule: "gpu-arch-unsupported", hosts: []string{"oak1"}}},
		},
		{name: "memory pools are missing", log: notSupported, want: []want{{rule: "platform-unsupported", says: "probably"}}},
		{
			name: "they are missing on a vGPU", log: notSupported, files: beside("GPU 0: GRID A100D-40C (UUID: GPU-0a0a0a0a-1111-2222-3333-444444444444)\n"),
			want: []want{{rule: "platform-unsupported", says: "are vGPUs"}},
		},
		{
			name: "the GPU is not in /sys",
			log:  a.starting("2.22.3") + a.warn("graph/xml.cc:400", "Could not find real path of /sys/class/pci_bus/0000:31/../../0000:31:00.0", returns),
			want: []want{{rule: "platform-unsupported", says: "sandbox"}},
		},
		{
			name: "the failing GPU has no atomics", log: radeon, files: beside("[ 5.1] amdgpu 0000:31:00.0: amdgpu: PCIE atomic ops is not supported\n"),
			want: []want{{rule: "platform-unsupported", says: "0000:31:00"}},
		},
		{
			name: "another GPU has none", log: radeon, files: beside("[ 5.1] amdgpu 0000:77:00.0: PCIE atomic ops is not supported\n"),
			want: []want{{rule: "unexplained-failure", says: "atomics"}},
		},
		{
			name: "the engine's all-reduce needs peer access",
			log:  "Failed: Cuda error /src/custom_all_reduce.cuh:99 'peer access is not supported between these two devices'\n",
			want: []want{{rule: "p2p-unsupported", says: "own all-reduce"}},
		},
		{
			name: "NVLink joins GPUs without peer access, pasted with no header",
			log:  "P2P is disabled between NVLINK connected GPUs 1 and 6. This should not be the case given their connectivity\n",
			want: []want{{rule: "gpu-fault", says: "GPUs 1 and 6"}},
		},
		{
			name: "Gloo's mesh goes to the loopback address",
			log:  "RuntimeError: Gloo connectFullMesh failed with [pair.cc:144] no error: SO_ERROR: Connection refused, remote=[127.0.1.1]:4100\n",
			want: []want{{rule: "socket-interface", says: "GLOO_SOCKET_IFNAME"}},
		},
		{
			name: "SIGBUS inside NCCL",
			log:  "[oak1:700  :0:760] Caught signal 7 (Bus error: nonexistent physical address)\n 2 0x000000000004a211 ???()  /usr/lib/libnccl.so.2:0\n",
			want: []want{{rule: "shm-too-small", hosts: []string{"oak1"}}},
		},
	})
}

func TestKnownBugsNeedTheirReleaseAndSignature(t *testing.T) {
	a := cast(1, 1)[0]
	tooLarge := a.info("ncclMaxSharedMem 82240 exceeds device/fn maxSharedMem 79856")
	launchFails := a.warn("enqueue.cc:1500", "Cuda failure 1 'invalid argument'", returns)
	noGID := a.warn("transport/net_ib.cc:300", "NET/IB: read failed in ncclIbRoceGetVersionNum: Invalid argument", returns)
	unexplained := []want{{rule: "unexplained-failure"}}
	runScenarios(t, []scenario{
		{name: "both", log: a.starting("2.25.1") + tooLarge + launchFails, want: []want{{rule: "known-bug", says: "Upgrade to NCCL 2.26.2"}}},
		{name: "the release alone", log: a.starting("2.25.1") + launchFails, want: unexplained},
		{name: "the release has the fix", log: a.starting("2.26.2") + tooLarge + launchFails, want: unexplained},
		{name: "the job survives", log: a.starting("2.25.1") + tooLarge + a.completes()},
		{name: "in a container", log: a.starting("2.23.4") + noGID, want: []want{{rule: "known-bug", says: "release notes of 2.26.2"}}},
		{
			name: "the release is known from PyTorch's error", log: lastErrorOf("NET/IB: read failed in ncclIbRoceGetVersionNum: Invalid argument"),
			want: []want{{rule: "known-bug", says: "NCCL 2.22.3"}},
		},
	})
}

func TestSettingsThatLeaveNoWayToRun(t *testing.T) {
	a := cast(1, 1)[0]
	noAlgorithm := a.warn("enqueue.cc:1800",
		"Error : no algorithm/protocol available for function AllGather with datatype ncclInt8. NCCL_ALGO was set to Tree.", returns)
	runScenarios(t, []scenario{
		{name: "Tree for all", log: a.starting("2.27.3") + noAlgorithm, want: []want{{rule: "no-algorithm", says: "NCCL_ALGO=Tree leaves no algorithm for AllGather"}}},
		{
			name: "after SHARP has failed",
			log:  a.starting("2.27.3") + a.warn("transport.cc:300", "Cannot initialize CollNet, using point-to-point network instead") + noAlgorithm,
			want: []want{{rule: "collnet-failed", severity: Error}},
		},
		{
			name: "a graph file for more GPUs", log: a.begins() + a.warn("graph/search.cc:700", "XML Import Channel : dev 3 not found.", returns),
			want: []want{{rule: "topo-file-wrong", severity: Error, says: "GPU 3"}},
		},
	})
}

func TestWarningsThatNoRuleKnows(t *testing.T) {
	a := cast(1, 1)[0]
	runScenarios(t, []scenario{
		{
			name: "one with an entry", log: a.begins() + a.warn("net.cc:500", "Error: network IBB not found.", returns),
			want: []want{{rule: "unexplained-failure", says: "unset NCCL_NET"}},
		},
		{
			name: "one that only the catalogue has", log: a.begins() + a.warn("transport/net_ib.cc:900", "NET/IB : unable to allocate requests", returns),
			want: []want{{rule: "unexplained-failure", says: "transport for InfiniBand and RoCE"}},
		},
		{
			name: "NCCL goes on, and the job fails later",
			log:  a.begins() + a.warn("init.cc:90", "NCCL_CGA_CLUSTER_SIZE value 99 is too big. Limiting value to 8.") + returnsError,
			want: []want{{rule: "unexplained-failure", says: "cannot tell why"}, {rule: "unknown-warning", severity: Note}},
		},
		{
			name: "a fault that start-up outlives",
			log:  a.begins() + a.warn("misc/socket.cc:420", "socketTryAccept: Accept failed: Too many open files") + a.completes(),
			want: []want{{rule: "fd-limit", severity: Warning, says: "went on"}},
		},
	})
}

func TestAPasteWithAStrayInterface(t *testing.T) {
	const paste = `NET/Socket : Using [0]eth0:10.4.7.20<0> [1]pod-id-link0:169.254.170.23<0>
Using network Socket
socketPollConnect: connect to 169.254.170.23<41877> returned Connection refused, retrying (9/34) after sleep for 900 msec
RuntimeError: NCCL error: remote process exited or there was a network error
`
	runScenarios(t, []scenario{{name: "link-local", log: paste, want: []want{{rule: "socket-interface", says: "pod-id-link0"}}}})
}

func TestXids(t *testing.T) {
	logged := func(tail string) string { return "[77.1] NVRM: Xid (PCI:0000:4d:00): " + tail + "\n" }
	runScenarios(t, []scenario{
		{name: "a reset", log: logged("109, pid=9, Ch 00000008"), want: []want{{rule: "gpu-fault", severity: Error, says: "reset the GPU"}}},
		{name: "a reboot", log: logged("79, GPU has fallen off the bus."), want: []want{{rule: "gpu-fault", says: "reboot it"}}},
		{name: "a restart", log: logged("94, pid=9, Contained: SM (0x1)"), want: []want{{rule: "gpu-fault", says: "can stay in use"}}},
		{name: "when idle", log: logged("156, pid=9, Ch 00000008"), want: []want{{rule: "gpu-fault", severity: Warning, says: "next idle"}}},
		{name: "nothing", log: logged("63, Row Remapper: New row marked"), want: []want{{rule: "gpu-fault", severity: Note, says: "Nothing has to be done"}}},
		{
			name: "the application's, with its clean-up", log: logged("45, pid=9, Ch 00000010") + logged("31, pid=9, MMU Fault"),
			want: []want{{rule: "gpu-fault", severity: Note, says: "compute-sanitizer"}},
		},
	})
}
