package message

// The transports inside a node, and SHARP.

// The messages that rules ask for.
var (
	SHMFull = define(Entry{
		ID: "shm-full", Part: SharedMemory, Effect: Fatal, Symptom: SaysNoSHM,
		Wordings: []string{"fallocate…No space left", "failed to extend…/dev/shm", "shared memory…No space left"},
		Details:  segmentDetails, Meaning: "/dev/shm has no room for NCCL's buffers.",
	})
	// SegmentNotMade is printed by releases that do not give the reason.
	SegmentNotMade = define(Entry{
		ID: "segment-not-made", Part: SharedMemory, Effect: Fatal, Symptom: SaysNoSHM, Precedence: General,
		Wordings: []string{"while creating shared memory segment"}, Unless: []string{"error:"}, Details: segmentDetails,
		Meaning: "NCCL could not create a shared memory segment. Unless a failure of CUDA stands before this, /dev/shm is full.",
	})
	HostMemoryFallback = define(Entry{
		ID: "host-memory-fallback", Part: SharedMemory, Effect: Harmless, Symptom: SaysHarmless,
		Wordings: []string{"cuMem host allocations do not appear"}, Label: `"cuMem host allocations do not appear to be working"`,
		Meaning: "NCCL falls back to /dev/shm.",
	})
	Multicast = define(Entry{
		ID: "multicast", Part: NVLS, Wordings: []string{"multicast support is available"},
		Meaning: "This GPU can use NVLink SHARP, which needs NVSwitch and Hopper or later.",
	})
	NoMulticast = define(Entry{
		ID: "no-multicast", Part: NVLS, Effect: Harmless, Symptom: SaysHarmless, Label: `"NVLS multicast support is not available"`,
		Wordings: []string{"multicast support is not available"}, Meaning: "It needs NVSwitch and Hopper or later.",
	})
	WithoutNVLS = define(Entry{
		ID: "without-nvls", Part: NVLS, Effect: Survived, Precedence: Enclosing,
		Wordings: []string{"Proceeding without NVLS support"},
		Meaning:  "NCCL could not bind multicast memory, and goes on with a slower all-reduce inside the node.",
	})
	KernelTooLarge = define(Entry{
		ID: "kernel-too-large", Part: Launch, Effect: Fatal, Wordings: []string{"exceeds device/fn maxSharedMem"},
		Meaning: "NCCL's kernels need more on-chip shared memory than this GPU gives a block, so their launch fails.",
		Advice:  "Use a release of NCCL that is newer than the GPU, built for its architecture.",
	})
)

var segmentDetails = []string{"{(size | to }{bytes}"}

var _ = defineAll(SharedMemory, []Entry{
	{
		ID: "cannot-attach", Effect: Fatal, Symptom: SaysCannotAttach, Details: segmentDetails,
		Wordings: []string{"while attaching to shared memory"},
		Meaning:  "A shared memory segment is gone: the ranks do not share one /dev/shm, or systemd's RemoveIPC deleted it.",
		Advice:   "Run the ranks of a host in one IPC namespace. On a login or compute node, set RemoveIPC=no in logind.conf.",
	},
	{
		ID: "shm-not-writable", Effect: Fatal, Precedence: General,
		Wordings: []string{"failed to create shared memory file", "shm_open failed", "Call to shm_open failed"},
		Meaning:  "The job cannot open a file in /dev/shm: it is missing or read-only, or the ranks of the host do not share it.",
	},
})

var _ = defineAll(PeerToPeer, []Entry{
	{
		ID: "cannot-map-peer", Effect: Fatal, Wordings: []string{"CUDA IPC handle", "cudaIpcGetMemHandle failed", "failed to peer with device"},
		Meaning: "One GPU may not map another's memory: the processes are in different containers or see different GPUs, " +
			"or the cards have no peer access. NCCL_P2P_DISABLE=1 tests that.",
	},
	{
		ID: "hip-cannot-map-peer", Effect: Fatal, Precedence: Decisive, Wordings: []string{"hipIpcGetMemHandle failed"},
		Meaning: "One AMD GPU cannot share its memory with another process. The host's driver and the job's ROCm often disagree on how.",
		Advice:  "Set HSA_ENABLE_IPC_MODE_LEGACY=0, or use the ROCm release that goes with the host's driver.",
	},
})

var _ = defineAll(NVLS, []Entry{
	{
		ID: "multicast-not-bound", Effect: Fatal, Symptom: SaysNVLS, Precedence: Decisive, Wordings: []string{"Failed to bind NVLink SHARP"},
		Unless:  []string{"system not yet initialized"},
		Meaning: "CUDA refused the multicast memory that NVLink SHARP needs, which Fabric Manager and the NVSwitches provide.",
	},
})

var _ = defineAll(CollNet, []Entry{
	{
		ID: "collnet-not-started", Effect: Survived, Symptom: SaysNoCollNet,
		Wordings: []string{
			"Cannot initialize CollNet", "SHARP coll init error", "SHARP group create",
			"CollNet is not supported or fails",
		},
		Meaning: "SHARP could not be set up, and NCCL goes on with rings and trees.",
	},
	{
		ID: "collnet-too-many-gpus", Effect: Survived, Wordings: []string{"CollNet currently only supports up to"},
		Meaning: "The node has more GPUs than SHARP supports, and NCCL goes on with rings and trees.",
	},
})

var _ = defineAll(Memory, []Entry{
	{
		ID: "no-host-memory", Effect: Fatal, Wordings: []string{"Failed to malloc", "Unrecoverable error detected: malloc"},
		Meaning: "The process got no more host memory, or asked for an absurd amount after reading a corrupted size.",
		Advice:  "Raise the job's memory limit, and check ulimit -v.",
	},
	{
		ID: "registration-skipped", Effect: Survived,
		Wordings: []string{
			"failed to {NET|IPC|NVLS} register", "COLLNET failed to register", "Unable to register user buffers",
		},
		Meaning: "NCCL could not use a buffer of the application directly, and copies through its own, which is a little slower.",
		Advice:  "NCCL_GRAPH_REGISTER=0 and NCCL_LOCAL_REGISTER=0 keep it from trying.",
	},
})

var _ = defineAll(GDRCopy, []Entry{
	{
		ID: "no-gdrcopy", Effect: Survived, Wordings: []string{"Failed to open libgdrapi"},
		Meaning: "GDRCopy was asked for and is not installed. NCCL goes on without it.",
	},
})
