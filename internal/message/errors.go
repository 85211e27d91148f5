package message

const passesOnNCCLError = "A program passes on an error of NCCL. The cause is in the first NCCL WARN of the rank that failed first."

// What the details of an error show.
var (
	// RemoteExit is NCCL's name or text for the error of a rank that has lost a peer.
	RemoteExit = field("remote_exit", Word, `ncclRemoteError|remote process exit\w+`,
		"NCCL's error for a peer that is gone")
)

var remoteDetails = append([]string{"{remote_exit}"}, errorDetails...)

// How programs pass on the errors of NCCL and CUDA.
var (
	TestFailure = define(Entry{
		ID: "test-failure", Part: NCCLTests, Event: EventNCCLError, Effect: Fatal, Precedence: Decisive,
		Wordings: []string{"{{host}: |}Test NCCL failure"},
		Details:  remoteDetails,
		Meaning:  "nccl-tests stops at an error of NCCL. Its cause is in the first WARN of the rank that failed first.",
	})
	TestCUDAFailure = define(Entry{
		ID: "test-cuda-failure", Part: NCCLTests, Event: EventCUDAError, Effect: Fatal, Precedence: Decisive,
		Wordings: []string{"{{host}: |}Test CUDA failure", "{{host}: |}Test HIP failure"},
		Meaning:  "A call of CUDA has failed that nccl-tests makes itself, outside NCCL.",
	})
	TooFewGPUs = define(Entry{
		ID: "too-few-gpus", Part: NCCLTests, Event: EventCUDAError, Effect: Fatal,
		Wordings: []string{"Invalid number of GPUs: {awaited} requested but only {joined} were found"},
		Meaning:  "The processes on a host, times -t and -g, are more than the GPUs that it shows.",
	})
	NCCLError = define(Entry{
		ID: "nccl-error", Part: PyTorch, Event: EventNCCLError, Effect: Fatal,
		Wordings: []string{
			"NCCL error{ in|}:", `NCCL error{~[ (]\d}`, "Failed, NCCL error {path}:{n} '", `NCCL Error {~\d}`,
			"NCCL operation nccl… failed: ", "NCCL communicator was aborted", `nccl{~[A-Z]\w+} failed: `,
			`nccl{UnhandledCuda|System|Internal|Remote}Error: `, "ncclInvalid{Usage|Argument}: ",
			"NcclError: NCCL_ERROR", "NCCL: unhandled ",
		},
		Details: remoteDetails, Meaning: passesOnNCCLError,
	})
	CUDAError = define(Entry{
		ID: "cuda-error", Part: PyTorch, Event: EventCUDAError, Effect: Fatal, Precedence: General,
		Wordings: []string{
			"CUDA error: ", "HIP error: ", "Failed: Cuda error {path}", "Error: Triton Error [CUDA]: ", "Error: …CUDA_ERROR_",
			// As a UserWarning, these two leave the job running on the CPU.
			"Error: …Unexpected error from cudaGetDeviceCount", "Error: …NVIDIA driver on your system is too old",
		},
		Details: errorDetails,
		Meaning: "A program passes on an error of CUDA, often of an earlier kernel than the call that reports it.",
	})
	FrameworkOutOfMemory = define(Entry{
		ID: "framework-out-of-memory", Part: PyTorch, Event: EventCUDAError, Effect: Fatal, Precedence: General,
		Wordings: []string{
			"Error: CUDA out of memory", "CUDA out of memory. Tried", "Error: HIP out of memory", "HIP out of memory. Tried",
			"CUDA error: CUBLAS_STATUS_ALLOC_FAILED",
			"Error: Triton Error [CUDA]: out of memory", "Error: RESOURCE_EXHAUSTED: Out of memory",
		},
		Details: errorDetails, Unless: []string{"1EB"},
		Meaning: "The framework's own allocation found no room on the GPU.",
	})
	NoRoomForCUDA = define(Entry{
		ID: "no-room-for-cuda", Part: PyTorch, Event: EventCUDAError, Effect: Fatal, Precedence: General,
		Wordings: []string{"CUDA error: out of memory", "HIP error: out of memory"},
		Details:  errorDetails,
		Meaning:  "CUDA found no room on the GPU for its own needs, as when another process fills it.",
	})
	AbsurdAllocation = define(Entry{
		ID: "absurd-allocation", Part: PyTorch, Event: EventCUDAError, Effect: Echo, Precedence: General,
		Wordings: []string{"out of memory. Tried to allocate…1EB"},
		Details:  errorDetails,
		Meaning:  "PyTorch asked for an absurd amount of memory, because it read the size from a collective that had failed.",
	})
	AllocatorRetries = define(Entry{
		ID: "allocator-retries", Part: PyTorch, Event: EventNotice, Effect: Harmless, Precedence: Decisive,
		Wordings: []string{"allocation failed with OOM"},
		Label:    `"memory allocation failed with OOM"`,
		Meaning:  "PyTorch then frees its cache and tries again; a real failure raises an exception.",
	})
)
