package rules

import (
	"testing"
)

func TestFaultsOfOneProcess(t *testing.T) {
	two, four := cast(2, 1), cast(1, 4)
	pair, box := each(two, actor.ready), each(four, actor.ready)
	unexplained := []want{{rule: "unexplained-failure", severity: Error}}
	const outOfMemory = "Cuda failure 2 'out of memory'"
	const fallback = "cuMem host allocations do not appear to be working; falling back to a /dev/shm/ based implementation."
	newBox := each(four, func(a actor) string { return a.boots("2.26.5") + a.starts() + a.completes() })
	const noMemory = "Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory"
	runScenarios(t, []scenario{
		{
			name: "descriptors run out, and the peer only notices",
			log:  pair + two[0].loses(two[1]) + two[1].warn("misc/socket.cc:420", "socketTryAccept: Accept failed: Too many open files"),
			want: []want{{rule: "fd-limit", hosts: []string{"oak2"}, says: "rank 0 on oak1 reported a lost connection"}},
		},
		{
			name: "a data loader runs out of descriptors",
			log:  pair + "OSError: [Errno 24] Too many open files\n" + two[0].exits(1),
			want: []want{{rule: "app-error", says: "NCCL is not the cause"}},
		},
		{
			name: "/dev/shm is full",
			log: box + four[2].warn("misc/shmutils.cc:72", "Error: failed to extend /dev/shm/nccl-Ab12Cd to 4194308 bytes, error: No space left on device (28)") +
				four[0].warn("proxy.cc:1200", "Socket recv failed while polling for opId=0x7f00"),
			want: []want{{rule: "shm-too-small", hosts: []string{"oak1"}, ranks: []int{2}, says: "4 MiB"}},
		},
		{
			name: "/dev/shm is full, as PyTorch alone quotes it",
			log:  lastErrorOf("Error while creating shared memory segment /dev/shm/nccl-Ab12Cd (size 4194304)"),
			want: []want{{rule: "shm-too-small"}},
		},
		{
			name: "SIGBUS under the SHM transport",
			log:  box + each(four, func(a actor) string { return a.reaches("SHM/direct/direct") }) + four[1].exits(-7),
			want: []want{{rule: "shm-too-small", ranks: []int{1}, says: "SIGBUS"}},
		},
		{
			name: "a segment is made and cannot be pinned",
			log: box + four[0].warn("misc/shmutils.cc:100", "Cuda failure 1 'invalid argument'") +
				four[0].warn("misc/shmutils.cc:114", "Error while creating shared memory segment /dev/shm/nccl-Ab12Cd (size 4194304)") + torchError,
			want: unexplained,
		},
		{
			name: "cuMem cannot allocate host memory",
			log:  newBox + four[3].warn("include/alloc.h:65", outOfMemory, "transport/shm.cc:590", "transport.cc:35"),
			want: []want{{rule: "cumem-host", ranks: []int{3}, says: "NCCL_CUMEM_HOST_ENABLE=0"}},
		},
		{
			name: "the same trace before 2.24",
			log:  box + four[3].warn("include/alloc.h:65", outOfMemory, "transport/shm.cc:590") + torchError,
			want: unexplained,
		},
		{
			name: "one rank falls back from cuMem",
			log: four[1].info(fallback) + newBox +
				four[1].warn("misc/shmutils.cc:128", "Error while attaching to shared memory segment /dev/shm/nccl- (size 0), error: No such file or directory (2)"),
			want: []want{{rule: "cumem-host", ranks: []int{1}}},
		},
		{
			name: "every rank falls back from cuMem",
			log:  each(four, func(a actor) string { return a.info(fallback) }) + newBox,
			want: []want{{rule: "harmless-lines", says: "falls back to /dev/shm"}},
		},
		{
			name: "a named segment has gone",
			log:  newBox + four[1].warn("misc/shmutils.cc:128", "Error while attaching to shared memory segment /dev/shm/nccl-Ab12Cd (size 4096)"),
			want: []want{{rule: "unexplained-failure", says: "RemoveIPC"}},
		},
		{
			name: "a GPU is full",
			log:  box + four[2].warn("include/alloc.h:170", outOfMemory) + four[2].warn("include/alloc.h:180", "Failed to CUDA calloc 6291456 bytes", "transport/p2p.cc:204"),
			want: []want{{rule: "out-of-memory", ranks: []int{2}, says: "rank 2 on oak1 (pid 702, GPU 2 at 0000:51:00.0), which could not allocate 6 MiB"}},
		},
		{
			name: "a stray connection to the allocator",
			log:  box + four[0].warn("include/alloc.h:48", "Cuda failure 'out of memory'") + four[0].warn("bootstrap.cc:231", "[Rem Allocator] Allocation failed (segment 0, fd 88)"),
			want: []want{{rule: "harmless-lines", says: "stray connection"}},
		},
		{
			name: "PyTorch's allocator retries",
			log:  box + "[rank0]:[W412 09:00:00.1 CUDACachingAllocator.cpp:3933] memory allocation failed with OOM on device 0 while trying to allocate 2097152 bytes (free: 1, total: 2).\n",
			want: []want{{rule: "harmless-lines", says: "tries again"}},
		},
		{
			name: "the application fills the GPU",
			log:  box + four[1].prints("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."),
			want: []want{{rule: "out-of-memory", ranks: []int{1}, says: "application's own"}},
		},
		{
			name:  "memlock is shown to be low",
			log:   pair + two[1].warn("misc/ibvwrap.cc:150", noMemory),
			files: map[string]string{"limits.txt": "max locked memory       (kbytes, -l) 64\n"},
			want:  []want{{rule: "memlock-limit", hosts: []string{"oak2"}, says: "limited to 64 KiB"}},
		},
		{
			name: "an old version gives no errno",
			log:  pair + two[0].warn("misc/ibvwrap.cc:252", "Call to ibv_create_cq failed"),
			want: []want{{rule: "memlock-limit", says: "probably"}},
		},
		{
			name:  "memlock is unlimited",
			log:   pair + two[1].warn("misc/ibvwrap.cc:150", noMemory),
			files: map[string]string{"limits.txt": "max locked memory       (kbytes, -l) unlimited\n"},
			want:  []want{{rule: "unexplained-failure", says: "has run out of resources"}},
		},
		{
			name: "registration fails for a bad address",
			log:  pair + two[1].warn("misc/ibvwrap.cc:150", "Call to ibv_reg_mr failed with error Bad address") + torchError,
			want: unexplained,
		},
	})
}

func TestFaultsOfCUDA(t *testing.T) {
	four := cast(1, 4)
	begun := each(four, actor.begins)
	duplicate := func(a actor, text string) string { return a.warn("init.cc:900", "Duplicate GPU detected : "+text) }
	runScenarios(t, []scenario{
		{
			name: "the driver is a major version behind",
			log: four[0].info("cudaDriverVersion 11040") + four[0].boots("2.22.3") +
				four[0].warn("misc/cudawrap.cc:180", "Cuda failure 'CUDA driver version is insufficient for CUDA runtime version'") + four[0].exits(-11),
			want: []want{{rule: "driver-too-old", hosts: []string{"oak1"}, says: "supports CUDA 11.4, and NCCL was built for cuda12.4"}},
		},
		{
			name: "nccl-tests says so",
			log:  "oak1: Test CUDA failure common.cu:891 'CUDA driver version is insufficient for CUDA runtime version'\n",
			want: []want{{rule: "driver-too-old", hosts: []string{"oak1"}}},
		},
		{name: "the driver is a minor version behind", log: four[0].info("cudaDriverVersion 12020") + each(four, actor.ready)},
		{
			name: "no process selects its GPU",
			log:  begun + duplicate(four[0], "rank 0 and rank 1 both on CUDA device 31000") + duplicate(four[3], "rank 3 and rank 0 both on CUDA device 31000"),
			want: []want{{rule: "duplicate-gpu", ranks: []int{0, 1, 3}, says: "0000:31:00.0"}},
		},
		{
			name: "more processes than GPUs",
			log:  begun + duplicate(four[0], "rank 0 and rank 2 both on CUDA device 31000") + duplicate(four[1], "rank 1 and rank 3 both on CUDA device 41000"),
			want: []want{{rule: "duplicate-gpu", says: "more processes were started than the host has GPUs"}},
		},
		{
			name: "the wording of 2.30",
			log:  begun + four[1].warn("init.cc:1100", "Multiple Ranks are using the same GPU/Partition. Set NCCL_MULTI_RANK_GPU_ENABLE=1 to enable this configuration."),
			want: []want{{rule: "duplicate-gpu", ranks: []int{1}}},
		},
		{name: "one bus id on two hosts", log: each(cast(2, 1), actor.ready)},
		{
			name: "multicast memory is refused",
			log:  begun + four[0].warn("transport/nvls.cc:160", "Cuda failure 1 'invalid argument'"),
			want: []want{{rule: "nvls-failed", hosts: []string{"oak1"}, says: "NCCL_NVLS_ENABLE=0"}},
		},
		{
			name: "Fabric Manager is not running",
			log:  "oak1: Test CUDA failure common.cu:891 'system not yet initialized'\n",
			want: []want{{rule: "nvls-failed", says: "No NCCL variable"}},
		},
		{
			name: "PyTorch finds that first",
			log:  "RuntimeError: Unexpected error from cudaGetDeviceCount(). Error 802: system not yet initialized\n" + torchError,
			want: []want{{rule: "nvls-failed", says: "802"}},
		},
		{
			name: "NCCL goes on without NVLS",
			log: begun + four[0].info("Failed to bind NVLink SHARP (NVLS) Multicast memory of size 2097152 : CUDA error 401 'the operation cannot be performed in the present state'. Proceeding without NVLS support.") +
				each(four, actor.completes),
			want: []want{{rule: "nvls-failed", severity: Note}},
		},
		{
			name: "invalid argument from another file",
			log:  begun + four[0].warn("enqueue.cc:1400", "Cuda failure 1 'invalid argument'") + torchError,
			want: []want{{rule: "unexplained-failure", says: "older than the GPU"}},
		},
		{
			name: "the IMEX daemon is down",
			log: begun + four[0].warn("mnnvl.cc:75", "Cuda failure 800 'operation not permitted'") +
				four[0].warn("mnnvl.cc:80", "MNNVL (cliqueSize 8) is available but not working on this system. Check the IMEX configuration (nvidia-imex-ctl -N). Set NCCL_MNNVL_ENABLE=0 to ignore this issue."),
			want: []want{{rule: "mnnvl-imex", says: "IMEX daemon"}},
		},
		{name: "no multi-node NVLink", log: each(four, actor.ready) + four[0].info("comm 0x55aa0000 rank 0 nRanks 4 nNodes 1 localRanks 4 localRank 0 MNNVL 0")},
	})
}

func TestGPUFault(t *testing.T) {
	four := cast(1, 4)
	hung := each(four, actor.ready) + each(four, func(a actor) string { return a.timesOut(5000, "ALLREDUCE", 64) })
	xid := func(day, bus, rest string) map[string]string {
		return map[string]string{"dmesg.txt": "[Sat Apr " + day + " 09:05:00 2025] NVRM: Xid (PCI:0000:" + bus + ":00): " + rest + "\n"}
	}
	const offTheBus = "79, pid=1, GPU has fallen off the bus."
	allWait := want{rule: "unexplained-failure", says: "All 4 ranks wait in all_reduce 5000"}
	runScenarios(t, []scenario{
		{
			name: "ECC error",
			log:  each(four, actor.ready) + four[3].prints("RuntimeError: CUDA error: uncorrectable ECC error encountered") + four[0].timesOut(5000, "ALLREDUCE", 64),
			want: []want{{rule: "gpu-fault", hosts: []string{"oak1"}, ranks: []int{3}}},
		},
		{name: "an Xid is joined to a rank", log: hung, files: xid("12", "51", offTheBus), want: []want{{rule: "gpu-fault", severity: Error, hosts: []string{"oak1"}, ranks: []int{2}}}},
		{
			name:  "two hosts have that bus id, and the pid tells them apart",
			log:   each(cast(2, 2), func(a actor) string { return a.ready() + a.timesOut(5000, "ALLREDUCE", 64) }),
			files: xid("12", "41", "94, pid=703, Contained: SM (0x1)"),
			want:  []want{{rule: "gpu-fault", hosts: []string{"oak2"}, ranks: []int{3}}},
		},
		{name: "an Xid of another day", log: hung, files: xid(" 5", "51", offTheBus), want: []want{allWait, {rule: "gpu-fault", severity: Warning}}},
		{name: "an Xid of another GPU", log: hung, files: xid("12", "e1", offTheBus), want: []want{allWait, {rule: "gpu-fault", severity: Warning}}},
		{name: "a non-fatal Xid", log: hung, files: xid("12", "51", "145, RLW_RXPIPE Nonfatal XC0 i0 Link 02"), want: []want{allWait, {rule: "gpu-fault", severity: Note}}},
		{
			name: "an illegal access is the application's",
			log:  each(four, actor.ready) + four[3].prints("RuntimeError: CUDA error: an illegal memory access was encountered"),
			want: []want{{rule: "cuda-error", ranks: []int{3}, says: "CUDA_LAUNCH_BLOCKING"}},
		},
	})
}
