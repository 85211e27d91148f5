package message

// What the kernel's log says of GPUs and of the processes that use them.
var (
	Xid = define(Entry{
		ID: "xid", Part: Kernel, Event: EventXid, Precedence: Decisive,
		Wordings: []string{"NVRM: Xid ({PCI:|}{bus}{~[^)]*}): {code}{, pid={pid}|}"},
		Details:  []string{"{fatality~Nonfatal}", " to {hex} ({recovery})", " to {hex} (…{needs_reboot}"},
		Meaning:  "The GPU's driver reports an error in the kernel log.",
	})
	SwitchXid = define(Entry{
		ID: "switch-xid", Part: Kernel, Event: EventKernel, Precedence: Decisive,
		Wordings: []string{"SXid (PCI:{bus}{~[^)]*}): {code}"},
		Details:  []string{", {fatality~Fatal}"},
		Meaning:  "An NVSwitch's driver reports an error in the kernel log. One that is marked non-fatal stops no job.",
	})
	GPUOffTheBus = define(Entry{
		ID: "gpu-off-the-bus", Part: Kernel, Event: EventKernel, Effect: Fatal, Precedence: General,
		Wordings: []string{"NVRM: …fallen off the bus", "GPU has fallen off the bus"},
		Details:  []string{"NVRM: …{bus}"},
		Meaning:  "A GPU no longer answers on PCIe, which points to its power, its cooling or its slot.",
	})
	KilledForMemory = define(Entry{
		ID: "killed-for-memory", Part: Kernel, Event: EventKernel, Effect: Fatal, Precedence: General,
		Wordings: []string{"ut of memory…Killed process {pid}", "Killed process {pid} ("},
		Meaning:  "The kernel killed this process because the host or its container had no memory left.",
	})
	IOMMUFault = define(Entry{
		ID: "iommu-fault", Part: Kernel, Event: EventKernel, Precedence: General,
		Wordings: []string{"AMD-Vi…IO_PAGE_FAULT", "DMAR: [DMA…Request device"},
		Meaning:  "The IOMMU refused a device's access to memory, as it does when peer-to-peer traffic is sent through it.",
	})
	NoPCIeAtomics = define(Entry{
		ID: "no-pcie-atomics", Part: Kernel, Event: EventKernel, Precedence: General,
		Wordings: []string{
			"amdgpu {bus}{~\\.\\d}: {amdgpu: |}PCIE atomic ops is not supported", "kfd…PCI rejects atomics",
		},
		Meaning: "This AMD GPU sits behind a port without PCIe atomics, which RCCL's kernels need.",
	})
	Segfault = define(Entry{
		ID: "segfault", Part: Kernel, Event: EventKernel, Effect: Fatal, Precedence: General,
		Wordings: []string{"[{pid}]: segfault at"},
		Meaning:  "A process made a bad memory access. The end of the line names the library in which it happened.",
	})
)

// The fields of an Xid.
var (
	// Fatality is "Fatal" or "Nonfatal", where the driver says so.
	Fatality = field("fatality", Word, "", "whether the driver holds the error fatal")
	// Recovery is what the GPU needs after Xid 154, unless that is nothing.
	Recovery = field("recovery", Word, `[\w ]*(?:Reset Required|Reboot Required|Drain)[\w ]*`, "what the GPU now needs")
	// NeedsReboot is there where that is more than a reset.
	NeedsReboot = field("needs_reboot", Word, "Reboot", "")
)
