package message

// The errors of CUDA and HIP, whether NCCL or a framework passes them on.

// Runtime is "Cuda" or "HIP" in NCCL's own report of a failed call.
var Runtime = field("runtime", Word, "Cuda|HIP", "")

var cudaDetails = []string{"{runtime} failure"}

// cudaError defines an error text of the runtime, which decides what the line means wherever it stands.
func cudaError(entry Entry) *Entry {
	entry.Part, entry.Effect, entry.Details = Driver, Fatal, append(entry.Details, cudaDetails...)
	if entry.Precedence == Ordinary {
		entry.Precedence = Decisive
	}
	return define(entry)
}

// The errors that rules tell apart.
var (
	CUDAFailure = cudaError(Entry{
		ID: "cuda-failure", Precedence: Fallback, Wordings: []string{"Cuda failure", "HIP failure"},
		Meaning: "A call of CUDA failed inside NCCL. The error may be that of an earlier kernel, NCCL's or the application's.",
	})
	DriverTooOld = cudaError(Entry{
		ID: "driver-too-old", Symptom: SaysDriverTooOld,
		Wordings: []string{
			"driver version is insufficient", "not supported in the installed CUDA driver",
			"NVIDIA driver on your system is too old",
		},
		Meaning: "The GPU's driver is older than the CUDA runtime, or the container was started without its GPUs.",
	})
	GPUHardwareError = cudaError(Entry{
		ID: "gpu-hardware-error", Symptom: SaysGPUFault,
		Wordings: []string{
			"uncorrectable ECC error", "uncorrectable NVLink error", "GPU is lost", "over NVLink or a hardware error",
		},
		Meaning: "The memory of a GPU or an NVLink has failed.",
	})
	FabricNotUp = cudaError(Entry{
		ID: "fabric-not-up", Symptom: SaysNoFabricManager, Wordings: []string{"system not yet initialized"},
		Meaning: "Fabric Manager has not set up the NVSwitches.",
	})
	NoGPUMemory = cudaError(Entry{
		ID: "no-gpu-memory", Symptom: SaysNoGPUMemory, Wordings: []string{"Cuda failure…out of memory", "HIP failure…out of memory"},
		Meaning: "CUDA had no memory left for NCCL. That is the GPU's, unless the call came from the transport through shared memory.",
	})
	CUDANotPermitted = cudaError(Entry{
		ID: "cuda-not-permitted", Wordings: []string{"Cuda failure…operation not permitted"},
		Meaning: "CUDA refused the call. On multi-node NVLink the job lacks an IMEX channel; while a CUDA graph is captured, the call is not allowed in a capture.",
	})
	CUDANotSupported = cudaError(Entry{
		ID: "cuda-not-supported", Wordings: []string{"Cuda failure…operation not supported", "HIP failure…operation not supported"},
		Meaning: "The GPU, its driver or the hypervisor lacks a feature that NCCL uses, such as memory pools on a vGPU without unified memory.",
		Advice:  "On a vGPU, turn on unified memory in the hypervisor. Elsewhere, update the driver, and try NCCL_CUMEM_HOST_ENABLE=0.",
	})
	CUDAInvalidArgument = cudaError(Entry{
		ID: "cuda-invalid-argument", Wordings: []string{"Cuda failure…'invalid argument'", "HIP failure…'invalid argument'"},
		Meaning: "The driver refused a call of NCCL. That is usual where the release of NCCL is older than the GPU, or a buffer or stream is of another GPU.",
		Advice:  "Use a release of NCCL that is newer than the GPU, and check that each rank selects its device before it allocates.",
	})
	NoKernelForGPU = cudaError(Entry{
		ID: "no-kernel-for-gpu",
		Wordings: []string{
			"named symbol not found", "no kernel image is available", "invalid device function",
			"hipErrorNoBinaryForGpu",
		},
		Meaning: "The library has no code for this GPU's architecture.",
	})
	HIPIllegalState = cudaError(Entry{
		ID: "hip-illegal-state", Wordings: []string{"the operation cannot be performed in the present state"},
		Meaning: "The runtime refused to launch a kernel. On AMD GPUs that is how a missing support for PCIe atomics shows.",
		Advice:  "Run dmesg | grep -i atomic on that host.",
	})
	NoPeerAccess = cudaError(Entry{
		ID: "no-peer-access", Wordings: []string{"peer access is not supported"}, Details: []string{"{engine_kernel}"},
		Meaning: "One GPU may not map another's memory: the cards have no peer access, or the processes see different GPUs.",
		Advice:  "NCCL_P2P_DISABLE=1 tests that. If the error is from the transport through shared memory, NCCL_CUMEM_HOST_ENABLE=0 helps.",
	})
	KernelFailed = cudaError(Entry{
		ID: "kernel-failed",
		Wordings: []string{
			"illegal memory access", "device-side assert", "unspecified launch failure", "misaligned address",
			"illegal instruction was encountered",
		},
		Meaning: "An earlier kernel has failed, usually the application's, and every CUDA call then returns its error. CUDA_LAUNCH_BLOCKING=1 shows which.",
		Advice:  "Run again with CUDA_LAUNCH_BLOCKING=1, and read dmesg for an Xid.",
	})
	NoSuchDevice = cudaError(Entry{
		ID: "no-such-device", Wordings: []string{"invalid device ordinal"},
		Meaning: "The process asked for a GPU beyond those that it sees.",
		Advice:  "Start no more processes on a host than it has GPUs, and select the device by the local rank.",
	})
)

// EngineKernel is the file of an inference engine's own all-reduce, in an error that it raises.
var EngineKernel = field("engine_kernel", Word, `custom_all_?reduce\w*|quick_all_?reduce\w*`,
	"the engine's own all-reduce, which is not NCCL's")

var _ = []*Entry{
	cudaError(Entry{
		ID: "driver-stub", Wordings: []string{"Failed to open libnvidia-ml", "stub library"},
		Meaning: "The process does not get the driver's libraries: take CUDA's stubs folder off LD_LIBRARY_PATH, and start the container with its GPUs.",
	}),
	cudaError(Entry{
		ID: "driver-parts-differ", Wordings: []string{"nvml…version mismatch", "unsupported display driver / cuda driver combination"},
		Meaning: "The driver's libraries and its kernel module differ, as after an upgrade without a reboot.",
		Advice:  "Reboot the host. In a container, take an outdated cuda-compat folder off LD_LIBRARY_PATH.",
	}),
	cudaError(Entry{
		ID: "no-gpu-visible", Wordings: []string{"no CUDA-capable device is detected", "no ROCm-capable device is detected"},
		Meaning: "The process sees no GPU.",
		Advice:  "Check CUDA_VISIBLE_DEVICES, the job's request for GPUs, and that the container is started with them.",
	}),
	cudaError(Entry{
		ID: "gpu-busy", Wordings: []string{"busy or unavailable"},
		Meaning: "The GPU takes no further process: it is in exclusive mode and has one, or it is in a fault.",
		Advice:  "Look at nvidia-smi for the compute mode and for processes that an earlier job has left.",
	}),
	cudaError(Entry{
		ID: "cuda-shutting-down", Wordings: []string{"driver shutting down", "context is destroyed"},
		Meaning: "NCCL was called while the process was already ending.",
		Advice:  "Destroy the communicators before the program returns: destroy_process_group() in PyTorch.",
	}),
	cudaError(Entry{
		ID: "stream-capturing", Wordings: []string{"when stream is capturing", "previous error during capture"},
		Meaning: "A call that CUDA does not allow was made while a CUDA graph was captured, such as NCCL's set-up of a connection at its first use.",
		Advice:  "Run each collective once before the capture.",
	}),
}

// AllocationBytes is the size of an allocation that failed.
var AllocationBytes = field("bytes", Number, `\d+`, "the size in bytes")

// NCCL's reports of the allocation that an error of CUDA has failed.
var (
	GPUAllocationFailed = define(Entry{
		ID: "gpu-allocation-failed", Part: Memory, Effect: Echo, Symptom: SaysKnockOn, Precedence: General,
		Wordings: []string{"Failed to CUDA {calloc|malloc}{ async|} {bytes} bytes"},
		Meaning:  "NCCL could not allocate GPU memory. CUDA's reason is in the WARN before, and is mostly that the GPU is full.",
	})
	HostAllocationFailed = define(Entry{
		ID: "host-allocation-failed", Part: Memory, Effect: Echo, Symptom: SaysKnockOn, Precedence: General,
		Wordings: []string{"Failed to CUDA host alloc"},
		Meaning:  "NCCL could not allocate pinned host memory. CUDA's reason is in the WARN before.",
	})
)

var _ = defineAll(Driver, []Entry{
	{
		ID: "driver-version-unknown", Effect: Harmless, Symptom: SaysHarmless, Label: `"cuDriverGetVersion failed"`,
		Wordings: []string{"cuDriverGetVersion failed"},
		Meaning:  "NCCL goes on without the optional calls of the driver's API.",
	},
	{
		ID: "driver-api-missing", Effect: Survived,
		Wordings: []string{
			"Failed to find CUDA library", "Failed to load CUDA missing symbol", "CUDA some PFN functions not found",
			"CUDA Driver version found is", "^Retrieve cu{word} {version {n} |}failed with",
		},
		Meaning: "NCCL could not load the driver's own API, and goes on without the features that need it, such as DMA-BUF and NVLink SHARP.",
		Advice:  "Make libcuda.so.1 of the installed driver visible to the job, or update the driver.",
	},
	{
		ID: "nvml-lookup-failed", Effect: Fatal, Wordings: []string{"nvmlDeviceGetHandleBy…failed"},
		Meaning: "The driver's management library cannot open a GPU. It has failed, or the container has lost its access, as after a systemctl daemon-reload.",
	},
	{
		ID: "nvml-init-failed", Effect: Fatal, Precedence: General, Wordings: []string{"nvmlInit…failed"},
		Meaning: "The driver's management library does not start: the driver is not loaded, or the job may not open /dev/nvidiactl.",
	},
	{
		ID: "nvml-missing", Effect: Survived, Wordings: []string{"No NVML device handle", "No NVML, trying to use CUDA"},
		Meaning: "NCCL cannot ask the driver about NVLink, so it plans as if there were none.",
	},
})
