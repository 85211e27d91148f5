package message

// What NCCL says of calls that it cannot take.

var _ = defineAll(API, []Entry{
	{
		ID: "bad-buffer", Effect: Fatal, Wordings: []string{"is not a valid pointer", "mismatchs with NCCL device"},
		Meaning: "A buffer is not memory of the communicator's GPU.",
		Advice:  "Select the rank's device before the buffers are allocated, and move the tensors to it.",
	},
	{
		ID: "bad-argument", Effect: Fatal,
		Wordings: []string{
			" argument is NULL", " : invalid root", " : invalid type", " : invalid reduction operation",
			"unknown to this communicator",
		},
		Meaning: "The application passed an argument that NCCL does not take. A type or an operation may be newer than the NCCL that was loaded.",
	},
	{
		ID: "communicator-gone", Effect: Fatal,
		Wordings: []string{"has already been destroyed", "corrupted comm object detected", "communicator was revoked"},
		Meaning:  "The application used a communicator after it was destroyed, aborted or revoked.",
		Advice:   "Look for an earlier error that made the framework abort it, or for a thread that still communicates while the job ends.",
	},
	{
		ID: "no-fp8", Effect: Fatal, Wordings: []string{"FP8 reduction support begins with"},
		Meaning: "NCCL reduces 8-bit floats only on Hopper and later GPUs.", Advice: "Reduce in bfloat16 or float16.",
	},
})

var _ = defineAll(Launch, []Entry{
	{
		ID: "unmatched-self-transfer", Effect: Fatal, Wordings: []string{"to self without a matching"},
		Meaning: "A rank sends to itself or receives from itself, and the other half is not in the same group of calls.",
		Advice:  "Put the send and the receive between one ncclGroupStart and ncclGroupEnd, with the same size.",
	},
	{
		ID: "bad-group", Effect: Fatal,
		Wordings: []string{
			"not in a group call", "mixing different streams within a group",
			"Blocking and nonblocking communicators are not allowed",
		},
		Meaning: "The application's group of calls is not one that NCCL takes: its start and end do not pair up, or it mixes streams or kinds of communicator.",
	},
	{
		ID: "group-too-large", Effect: Fatal,
		Wordings: []string{"Too many aggregated operations", "Too many async operations", "Trying to launch too many"},
		Meaning:  "One group holds more operations than this release of NCCL has room for.",
		Advice:   "Split the group, or upgrade to NCCL 2.13 or later.",
	},
	{
		ID: "mixed-capture", Effect: Fatal,
		Wordings: []string{
			"must either be all uncaptured or all captured", "can be CUDA graph captured", "some communicators in graph mode",
			"not being captured by the expected graph",
		},
		Meaning: "Only some calls of one group are captured in a CUDA graph, or they are captured in different graphs.",
		Advice:  "Capture all of a group's streams in one graph, or none.",
	},
	{
		ID: "capture-unsupported", Effect: Fatal,
		Wordings: []string{
			"NCCL cannot be captured in a graph", "required for NCCL's CUDA Graphs support",
			"CUDA version for CUDA graph feature",
		},
		Meaning: "Capturing NCCL in a CUDA graph needs a build for CUDA 11.3 and a driver of R465, or later ones.",
		Advice:  "Upgrade them, or turn off the application's CUDA graphs.",
	},
})

var _ = defineAll(DeviceAPI, []Entry{
	{
		ID: "built-for-other-release", Effect: Fatal, Symptom: SaysOtherLibrary,
		Wordings: []string{"application was compiled with…NCCL"},
		Meaning:  "The application uses NCCL's device API, and was built for another release than the one that was loaded.",
	},
	{
		ID: "no-gin", Effect: Fatal,
		Wordings: []string{
			"GIN not supported", "GIN is disabled", "-capable devices found",
			"not all ranks in the communicator support GIN", "Unable to use GIN",
		},
		Meaning: "The application wants its kernels to drive the network (GIN), and these NICs, their drivers or the plugin cannot do that.",
	},
	{
		ID: "no-symmetric-memory", Effect: Fatal,
		Wordings: []string{
			"does not support symmetric memory", "system does not support multimem",
			"Multicast support requested for team",
		},
		Meaning: "The application wants symmetric or multicast memory, which needs peer access between all GPUs and, for multicast, NVSwitches.",
	},
	{
		ID: "bad-window", Effect: Fatal,
		Wordings: []string{
			"Window address must be suitably aligned", "does not satisfy symmetric registration",
			"symmetric registration check failed",
		},
		Meaning: "A buffer cannot be a symmetric window, or the ranks use different windows or offsets in one call.",
		Advice:  "Allocate it with ncclMemAlloc, and register and use it alike on every rank.",
	},
})

var _ = defineAll(System, []Entry{
	{
		ID: "no-more-threads", Effect: Fatal, Wordings: []string{"pthread_create failed", "Thread creation failed"},
		Meaning: "The process may start no further thread. Each communicator has several.",
		Advice:  "Raise ulimit -u and the container's limit on pids, and destroy the communicators that are no longer used.",
	},
	{
		ID: "cannot-set-affinity", Effect: Fatal, Wordings: []string{"sched_setaffinity failed"},
		Meaning: "NCCL may not move its thread to the cores near its GPU.",
		Advice:  "Unset NCCL_IGNORE_CPU_AFFINITY, or give the job cores on both sockets.",
	},
})
