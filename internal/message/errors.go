package message

const passesOnNCCLError = "A program passes on an error of NCCL. The cause is in the first NCCL WARN of the rank that failed first."

// How programs pass on the errors of NCCL and CUDA.
var (
	TestFailure = define(Entry{
		ID: "test-failure", Part: NCCLTests, Event: EventNCCLError, Effect: Fatal, Precedence: Decisive,
		Wordings: []string{"{{host}: |}Test NCCL failure", "{{host}: |}Test CUDA failure", "{{host}: |}Test HIP failure"},
		Meaning:  "nccl-tests stops at an error of NCCL or CUDA. Its cause is in the first WARN of the rank that failed first.",
	})
	NCCLError = define(Entry{
		ID: "nccl-error", Part: PyTorch, Event: EventNCCLError, Effect: Fatal,
		Wordings: []string{
			"NCCL error{ in|}:", `NCCL error{~[ (]\d}`, "Failed, NCCL error {path}:{n} '", `NCCL Error {~\d}`,
			"NCCL operation nccl… failed: ", "NCCL communicator was aborted", `{~\bnccl[A-Z]\w+} failed: `,
			`{~\b}nccl{UnhandledCuda|System|Internal|Remote}Error: `, "ncclInvalid{Usage|Argument}: ",
			"NcclError: NCCL_ERROR", "NCCL: unhandled ",
		},
		Details: errorDetails, Meaning: passesOnNCCLError,
	})
	CUDAError = define(Entry{
		ID: "cuda-error", Part: PyTorch, Event: EventCUDAError, Effect: Fatal, Precedence: General,
		Wordings: []string{
			"CUDA error: ", "HIP error: ",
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
			"CUDA error: out of memory", "HIP error: out of memory",
		},
		Details: errorDetails, Unless: []string{"1EB"},
		Meaning: "The framework's own allocation found no room on the GPU.",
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
