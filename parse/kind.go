package parse

// Kind names a format that an input holds.
type Kind string

// The formats. One file may hold several.
const (
	KindLog       Kind = "nccl-log"
	KindTests     Kind = "nccl-tests"
	KindTopology  Kind = "topology-xml"
	KindGraph     Kind = "graph-xml"
	KindMatrix    Kind = "topology-matrix"
	KindP2P       Kind = "p2p-matrix"
	KindNVLink    Kind = "nvlink-status"
	KindGPUList   Kind = "gpu-list"
	KindTorch     Kind = "pytorch"
	KindFramework Kind = "framework"
	KindLauncher  Kind = "launcher"
	KindRAS       Kind = "nccl-ras"
	KindLibrary   Kind = "system-library" // the dynamic loader, or libibverbs
	KindDiag      Kind = "nccl-diag"
	KindFlight    Kind = "flight-recorder"
	KindPCI       Kind = "lspci"
	KindPorts     Kind = "rdma-ports"
	KindModules   Kind = "lsmod"
	KindKernel    Kind = "dmesg"
	KindLimits    Kind = "limits"
	KindProfile   Kind = "pytorch-profiler"
	KindInspector Kind = "nccl-inspector"
	KindSettings  Kind = "nccl-variables"
	KindBench     Kind = "all-reduce-bench"
	KindPerftest  Kind = "perftest"
	KindGPUCopies Kind = "gpu-copies"
	KindSwitches  Kind = "switch-map"
	KindResult    Kind = "saved-result"
)
