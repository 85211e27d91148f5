package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// The rules for a library, a build or a platform that cannot run the job at all.

// endedBy returns the WARNs that are one of these messages, that follow from no earlier one,
// and that the job did not survive.
func (l *launch) endedBy(entries ...*message.Entry) []*warn {
	return filter(l.warns, func(c *warn) bool { return c.is(entries...) && !c.late && !l.survived(c) })
}

// eventsLike returns the events of a kind that are one of these messages.
func (l *launch) eventsLike(kind parsed.EventKind, entries ...*message.Entry) []model.Event {
	return filter(l.Events[kind], func(e model.Event) bool { return e.Match.Is(entries...) })
}

// blameHosts starts a finding about the hosts of these WARNs, whose ranks all have the same fault.
func blameHosts(warns []*warn) *Finding {
	return &Finding{Hosts: blameWarns(warns).Hosts, Evidence: quoteWarns(warns)}
}

var _ = register(&rule{
	Doc: Doc{
		ID: "library-mismatch", Severity: Error, Title: "The NCCL that the loader finds is not the one that the program was built for",
		Evidence: "\"undefined symbol: nccl...\" as a program starts or a module is imported, a libnccl.so that cannot be opened, " +
			"or NCCL's own report that the application was compiled for another release.",
		NotThis: "\"dlvsym failed on mlx5dv_...\" and a missing libnccl-net.so, which are harmless. Ranks that load different releases (version-mismatch).",
		Fix: "Find the libnccl.so.2 that is loaded, and take it off LD_LIBRARY_PATH and LD_PRELOAD or remove its package. " +
			"With PyTorch's wheels, reinstall the nvidia-nccl wheel that this PyTorch requires.",
	},
	stage: stageOwnFault, diagnose: checkLibrary,
})

func checkLibrary(l *launch) *Finding {
	const confirm = "Run ldd on the program, or on the library that the line names, in the job's environment, and look at its libnccl."
	if told := l.warnsOf(message.SaysOtherLibrary); len(told) > 0 {
		f := blameHosts(told)
		f.Message, f.Confirm = "The application was built for another release of NCCL"+atHosts(f.Hosts), confirm
		f.Detail, f.Fix = told[0].Match.Entry().Meaning, "Build it again with the NCCL that it runs with, or load the one that it was built with."
		return f
	}
	refusals := l.eventsLike(parsed.EventException, message.SymbolMissing, message.LibraryMissing)
	if len(refusals) == 0 {
		return nil
	}
	first := refusals[0]
	// Programs try the import of an optional module, and go on. A script may start one test after another has finished.
	isCause := len(l.Causes) > 0 && l.Causes[0].Line == first.Line
	if l.finished && !isCause ||
		slices.ContainsFunc(l.Processes, func(p *model.Process) bool { return completedAfter(p, first.Line) }) {
		return nil
	}
	f := &Finding{Hosts: blame(workersOfEvents(refusals)).Hosts, Evidence: []parse.Line{first.Line}, Confirm: confirm}
	if first.Match.Is(message.LibraryMissing) {
		f.Message = "The loader does not find " + first.Match.Text(message.Library) + atHosts(f.Hosts)
		f.Detail = "The program needs it to start, so NCCL_DEBUG adds nothing."
		f.Fix = "Install it, or put its folder on LD_LIBRARY_PATH for every rank: mpirun passes that on only with -x LD_LIBRARY_PATH."
		return f
	}
	symbol := first.Match.Text(message.Symbol)
	f.Message = "The NCCL that is loaded" + atHosts(f.Hosts) + " is too old: it lacks " + symbol
	f.Detail = "The loader found another libnccl than the one that the program was built for, from another package or from LD_LIBRARY_PATH."
	if since := symbolsSince[symbol]; since != "" {
		f.Detail += fmt.Sprintf(" NCCL has that function from %s on.", since)
	}
	return f
}

var _ = register(&rule{
	Doc: Doc{
		ID: "gpu-arch-unsupported", Severity: Error, Title: "This build of NCCL has no kernels for the GPU",
		Evidence: "A CUDA failure of NCCL's own that says \"named symbol not found\", \"no kernel image is available\" or \"invalid device function\".",
		NotThis:  "A driver that is too old (driver-too-old). The same error from the application's own kernels (cuda-error).",
		Fix:      "Use NVIDIA's build of a release that knows this GPU, or build NCCL with the GPU's compute capability in NVCC_GENCODE.",
	},
	stage: stageOwnFault, diagnose: checkArchitecture,
})

func checkArchitecture(l *launch) *Finding {
	failures := l.endedBy(message.NoKernelForGPU)
	if len(failures) == 0 {
		return nil
	}
	f := blameHosts(failures)
	f.Message = "This build of NCCL has no kernels for the GPUs" + atHosts(f.Hosts)
	f.Detail = "A library holds code only for the architectures that it was built for. That is why a site's build fails on a newer partition alone."
	f.Confirm = "Compare nvidia-smi --query-gpu=compute_cap --format=csv with the sm_ numbers in cuobjdump --list-elf libnccl.so.2."
	if process := failures[0].Who.Process; process != nil && process.RCCL {
		f.Fix = "Use the RCCL of a ROCm release that supports this GPU, or build it with the GPU's gfx name in GPU_TARGETS."
		f.Confirm = "rocminfo | grep gfx shows that name."
	}
	return f
}

var _ = register(&rule{
	Doc: Doc{
		ID: "platform-unsupported", Severity: Error, Title: "The virtual machine, the sandbox or the slot lacks something that NCCL needs",
		Evidence: "CUDA's \"operation not supported\" as NCCL sets a communicator up, which a vGPU without unified memory gives. A GPU that is " +
			"missing from /sys, as under WSL or in a sandbox. A launch that fails on an AMD GPU whose port has no PCIe atomics, by dmesg.",
		NotThis: "\"Could not find real path\" of a virtual network interface. A failure under transport/shm.cc (cumem-host).",
		Fix:     "Give the platform what it lacks, or run the job elsewhere. No variable of NCCL gets round it.",
	},
	stage:    stageOwnFault,
	diagnose: func(l *launch) *Finding { return cmp.Or(checkVirtualGPU(l), checkSysfs(l), checkAtomics(l)) },
})

func checkVirtualGPU(l *launch) *Finding {
	failures := filter(l.endedBy(message.CUDANotSupported), func(c *warn) bool {
		return c.symptom == message.NoSymptom && (message.CommInit.In(c.Site) || c.Quoted && l.virtualGPU().Seen())
	})
	if len(failures) == 0 {
		return nil
	}
	f := blameHosts(failures)
	f.Message = "The GPUs" + atHosts(f.Hosts) +
		" lack a feature of CUDA that NCCL needs, probably as vGPUs without unified memory"
	f.Detail = "NCCL asks CUDA for a memory pool as it sets a communicator up, and a vGPU has none unless unified memory is on. The cuMem variables do not help."
	const onVGPU = "On a vGPU, turn on unified memory for each of them in the hypervisor (enable_uvm=1), " +
		"or pass the GPUs through whole."
	f.Fix = onVGPU + " Elsewhere, update the driver."
	f.Confirm = "nvidia-smi -q shows the Virtualization Mode."
	if listed := l.virtualGPU(); listed.Seen() {
		f.Message = "The GPUs" + atHosts(f.Hosts) + " are vGPUs without unified memory, which NCCL needs"
		f.Fix, f.Evidence = onVGPU, append(f.Evidence, listed)
	}
	return f
}

// virtualGPU returns a line of the input that lists a vGPU.
func (l *launch) virtualGPU() parse.Line {
	for _, input := range l.job.Inputs {
		for _, gpu := range input.Documents.GPUs {
			if message.IsVirtualGPU(gpu.Name) {
				return gpu.Line
			}
		}
	}
	for _, table := range l.Tables {
		if len(table.Devices) > 0 && message.IsVirtualGPU(table.Devices[0].GPU) {
			return table.Devices[0].Line
		}
	}
	return parse.Line{}
}

func checkSysfs(l *launch) *Finding {
	failures := l.endedBy(message.NotInSys)
	if len(failures) == 0 {
		return nil
	}
	f := blameHosts(failures)
	f.Message, f.Detail = "NCCL does not find a PCI device in /sys"+atHosts(f.Hosts), message.NotInSys.Meaning
	f.Fix, f.Confirm = message.NotInSys.Advice, "Run ls "+words.ShellWord(failures[0].Match.Text(message.SysPath))+" inside the job."
	if l.releaseAt(failures[0]) >= parse.NewVersion(2, 10, 3) {
		f.Fix = "Let the job see the host's /sys: in a sandbox such as gVisor, turn on its support for PCI devices, or run outside it."
	}
	return f
}

func checkAtomics(l *launch) *Finding {
	failures := l.endedBy(message.HIPIllegalState, message.CUDANotSupported, message.CUDAFailure)
	ports := filter(l.job.KernelLog, func(e model.Event) bool { return e.Match.Is(message.NoPCIeAtomics) })
	if len(failures) == 0 || len(ports) == 0 {
		return nil
	}
	failing := failures[0].Who.BusID
	at := slices.IndexFunc(ports, func(e model.Event) bool { return e.BusID != "" && e.Bus() == failing })
	if at < 0 && (failures[0].Who.BusID != 0 || !failures[0].is(message.HIPIllegalState)) {
		return nil
	}
	port, f := ports[max(at, 0)], blameWarns(failures)
	f.Message = "The GPU" + withLeadIn(" at ",
		port.BusID) + atHosts(f.Hosts) + " has no PCIe atomics, which RCCL's kernels need"
	f.Detail = "The driver found at boot that its port lacks them, and its first launch fails. Turning P2P or SHM off does not help."
	f.Fix = "Move that GPU to a slot that hangs off the CPU and not the chipset. In a virtual machine, have the hypervisor pass atomics through."
	f.Evidence = append(f.Evidence, port.Line)
	return f
}

// withLeadIn returns a text after its lead-in, or nothing for no text.
func withLeadIn(leadIn, text string) string {
	if text == "" {
		return ""
	}
	return leadIn + text
}

var _ = register(&rule{
	Doc: Doc{
		ID: "p2p-unsupported", Severity: Error, Title: "Something opens peer memory on GPUs that have no peer access",
		Evidence: "CUDA's \"peer access is not supported between these two devices\", mostly from the all-reduce that vLLM or SGLang " +
			"brings in place of NCCL's.",
		NotThis: "The same error under transport/shm.cc (cumem-host). \"P2P is disabled between connected GPUs\", after which NCCL goes on.",
		Fix:     "Turn the engine's own all-reduce off: --disable-custom-all-reduce in vLLM and SGLang. NCCL then does that work.",
	},
	stage: stageOwnFault, diagnose: checkPeerAccess,
})

func checkPeerAccess(l *launch) *Finding {
	const confirm = "nvidia-smi topo -p2p r shows OK for the pairs that have peer access."
	ofNCCL := filter(l.endedBy(message.NoPeerAccess), func(c *warn) bool {
		return c.symptom == message.NoSymptom && !c.passesThrough(message.SHMTransport)
	})
	if len(ofNCCL) > 0 {
		f := blameHosts(ofNCCL)
		f.Message, f.Confirm = "NCCL opens peer memory on GPUs without peer access"+atHosts(f.Hosts), confirm
		f.Detail = "The driver had reported peer access, or NCCL_P2P_LEVEL forces it, and CUDA then refused."
		f.Fix = "Unset NCCL_P2P_LEVEL, and let every rank see all GPUs of its node. On cards that have no peer access, set NCCL_P2P_DISABLE=1."
		return f
	}
	refusals := filter(slices.Concat(l.Events[parsed.EventCUDAError], l.Events[parsed.EventException]),
		func(e model.Event) bool {
			return e.Quotes.Is(message.NoPeerAccess)
		})
	if len(refusals) == 0 || l.finished {
		return nil
	}
	f := &Finding{
		Hosts: blame(workersOfEvents(refusals)).Hosts, Evidence: []parse.Line{refusals[0].Line}, Confirm: confirm,
	}
	f.Message = "The engine's own all-reduce needs peer access, which the GPUs" + atHosts(f.Hosts) +
		" lack; NCCL is not the cause"
	f.Detail = "It maps the other GPUs' memory directly, which GeForce cards and many virtual machines do not allow. NCCL falls back to shared memory there."
	if !refusals[0].Quotes.Has(message.EngineKernel) {
		f.Message = "The application needs peer access, which the GPUs" + atHosts(f.Hosts) +
			" lack; NCCL is not the cause"
		f.Fix = "Turn off the feature that maps other GPUs' memory. In vLLM and SGLang, that is --disable-custom-all-reduce."
	}
	return f
}
