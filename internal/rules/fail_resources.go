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

var _ = register(&rule{
	Doc: Doc{
		ID: "fd-limit", Severity: Error, Title: "NCCL ran out of file descriptors",
		Evidence: "An NCCL WARN ends in \"Too many open files\". It often appears only beyond some number of nodes.",
		NotThis:  "The same text from a data loader. A count that grows for hours comes from leaked communicators, and a higher limit only delays it.",
		Fix:      "Raise the limit where the ranks start: put ulimit -n \"$(ulimit -Hn)\" in the batch script. If the count grows over time, destroy the communicators that you no longer use.",
	},
	stage: stageOwnFault, diagnose: checkOpenFiles,
})

func checkOpenFiles(l *launch) *Finding {
	warns := l.warnsOf(message.SaysNoFiles)
	if len(warns) == 0 {
		return nil
	}
	f := blameWarns(warns)
	f.Message = "NCCL ran out of file descriptors" + atHosts(f.Hosts)
	f.Detail = "NCCL keeps sockets open for each peer and communicator. The limit is normally the same on every host of a job, so raise it on all."
	if limit := l.LowestLimit["nofile"]; limit.Line.Seen() {
		f.Detail = sentences(f.Detail, fmt.Sprintf("The input shows a limit of %d.", limit.Value))
		f.Evidence = append(f.Evidence, limit.Line)
	}
	f.Confirm = "Print the limit as the ranks see it: srun sh -c 'ulimit -n', or the same under mpirun."
	if l.Variable("NCCL_NSOCKS_PERTHREAD").Known() {
		f.Workaround = "Lower NCCL_NSOCKS_PERTHREAD, at the price of socket bandwidth."
	}
	return f
}

var _ = register(&rule{
	Doc: Doc{
		ID: "shm-too-small", Severity: Error, Title: "/dev/shm is too small",
		Evidence: "\"No space left on device\" while NCCL creates a shared memory segment, or a process that dies of SIGBUS while it uses the SHM transport or with libnccl in its backtrace.",
		NotThis:  "\"Error while attaching to\" a segment (see cumem-host). A CUDA failure just before the error: then the segment was made, and could not be pinned.",
		Fix: "Enlarge /dev/shm: docker run --shm-size=1g or --ipc=host; on Kubernetes, mount an emptyDir with medium: Memory there. " +
			"On bare metal, delete the nccl-* files that dead jobs left in it.",
		Traits: Traits{Hops: HopsSHM},
	},
	stage: stageOwnFault, diagnose: checkSharedMemory,
})

func checkSharedMemory(l *launch) *Finding {
	var f *Finding
	warns := l.warnsOf(message.SaysNoSHM)
	crashes := filter(l.Events[parsed.EventExit], func(r model.Event) bool { return r.Signal() == parsed.SIGBUS })
	frames := l.eventsLike(parsed.EventNotice, message.FrameInNCCL)
	switch {
	case len(warns) > 0:
		f = blameWarns(warns)
		f.Message = "/dev/shm is full" + atHosts(f.Hosts)
		f.Detail = "NCCL could not create a shared memory segment"
		if size := failedBytes(warns); size > 0 {
			f.Detail += " of " + words.Size(size)
		}
		f.Detail += ". It needs several for each GPU, and a container gets 64 MiB by default."
	case len(crashes) > 0 && l.ConnectionBy(parse.SHM) != nil:
		f = blame(workersOfEvents(crashes))
		f.Message = "/dev/shm is probably full" + atHosts(f.Hosts)
		f.Detail = "A process died of SIGBUS while it used NCCL's shared memory transport. That is what touching a page does when /dev/shm has no room for it."
		f.Evidence = []parse.Line{crashes[0].Line, l.ConnectionBy(parse.SHM).Line()}
	case len(crashes) > 0 && len(frames) > 0:
		f = blame(workersOfEvents(crashes))
		f.Message = "/dev/shm is probably full" + atHosts(f.Hosts)
		f.Detail = "A process died of SIGBUS inside NCCL. That is what touching a page of its shared memory does when /dev/shm has no room for it, " +
			"and a container gets 64 MiB by default."
		f.Evidence = []parse.Line{crashes[0].Line, frames[0].Line}
	default:
		return nil
	}
	for _, name := range []string{"NCCL_P2P_DISABLE", "NCCL_P2P_LEVEL"} {
		if value := l.Variable(name); value.Value == "1" || value.Value == "LOC" {
			f.Detail = sentences(f.Detail, name+"="+value.Value+" sends all traffic between its GPUs through shared memory: check that you meant it.")
			f.Evidence = append(f.Evidence, value.Line)
		}
	}
	f.Confirm = "Run df -h /dev/shm inside the job's container."
	f.Workaround = "NCCL_SHM_DISABLE=1 sends that traffic through the network instead, which is slower. NCCL still needs a little of /dev/shm."
	return f
}

// failedBytes returns the first size that the WARNs give of an allocation, or 0.
func failedBytes(warns []*warn) int64 {
	for _, c := range warns {
		if size, given := c.Match.Int(message.AllocationBytes); given {
			return int64(size)
		}
	}
	return 0
}

var _ = register(&rule{
	Doc: Doc{
		ID: "cumem-host", Severity: Error, Title: "cuMem host allocations do not work",
		Evidence: "From NCCL 2.24, a CUDA failure under transport/shm.cc. Or only some ranks of a host say that cuMem host allocations do not appear to be working, and then one cannot attach to a segment of size 0.",
		NotThis:  "The fallback line on every rank, which is harmless. It is not a lack of GPU memory, whatever the CUDA error says.",
		Fix:      "Give every rank the same working view of NUMA: add --cap-add SYS_NICE to the container, and do not confine ranks to different memory nodes.",
		Traits:   Traits{Hops: HopsSHM},
	},
	stage: stageOwnFault, diagnose: checkHostAllocations,
})

func checkHostAllocations(l *launch) *Finding {
	var f *Finding
	attaching := l.warnsOf(message.SaysCannotAttach)
	nameless := filter(attaching, func(c *warn) bool { return c.Match.Text(message.AllocationBytes) == "0" })
	var odd []*model.Process
	if len(attaching) > 0 {
		odd = l.loneFallbacks()
	}
	const misread = "A rank that falls back to /dev/shm takes its neighbour's cuMem handle for the name of a file, and fails to open it."
	switch failures := l.warnsOf(message.SaysHostMemory); {
	case len(failures) > 0:
		f = blameWarns(failures)
		f.Message = "NCCL cannot allocate host memory through cuMem" + atHosts(f.Hosts)
		f.Detail = "The CUDA call failed while NCCL set up its shared memory transport, so this is about host memory and not the GPU's. From 2.24 that allocation needs NUMA support, which containers and virtual machines often lack."
	case len(odd) > 0:
		f = blame(workersOf(odd))
		name, _ := nameWorkers(workersOf(odd))
		f.Message = "cuMem host allocations fail for " + name + " and work for the other ranks there"
		f.Detail, f.Evidence = misread, []parse.Line{odd[0].FirstMessage(message.HostMemoryFallback), attaching[0].Line}
	case len(nameless) > 0:
		f = blameWarns(nameless)
		f.Message, f.Detail = "Ranks"+atHosts(f.Hosts)+" probably disagree on cuMem host allocations", misread
	default:
		return nil
	}
	if failures := l.warnsOf(message.SaysHostMemory); len(failures) > 0 {
		if version := l.releaseAt(failures[0]); version != 0 && version < testsHostMemorySince {
			f.Fix = "Upgrade to NCCL 2.26.3 or later, which tries that allocation first and falls back. Or give the ranks NUMA support: " +
				"add --cap-add SYS_NICE to the container."
		}
	}
	f.Confirm = "Run again with NCCL_CUMEM_HOST_ENABLE=0 on every rank."
	f.Workaround = "Keep NCCL_CUMEM_HOST_ENABLE=0. NCCL then uses /dev/shm, which must be large enough (--shm-size=1g)."
	return f
}

// loneFallbacks returns the processes that gave up cuMem host allocations while others on their host did not.
func (l *launch) loneFallbacks() []*model.Process {
	var odd []*model.Process
	for _, neighbours := range groupBy(l.Processes, func(p *model.Process) *model.Host { return p.Host }) {
		fellBack := filter(neighbours, func(p *model.Process) bool {
			return p.FirstMessage(message.HostMemoryFallback).Seen()
		})
		if len(fellBack) < len(neighbours) {
			odd = append(odd, fellBack...)
		}
	}
	return odd
}

var _ = register(&rule{
	Doc: Doc{
		ID: "out-of-memory", Severity: Error, Title: "A GPU has no memory left",
		Evidence: "NCCL reports the CUDA failure \"out of memory\", or the framework quotes \"Failed to CUDA calloc\". NCCL asks for a few megabytes at a time, from 2.22 at a connection's first use, so this can strike in mid-run.",
		NotThis: "The same text under transport/shm.cc (see cumem-host). \"[Rem Allocator]\" lines in a job that goes on. " +
			"PyTorch's \"memory allocation failed with OOM\", after which it retries. A request for more than 1 EB, which is a size read from a failed collective.",
		Fix: "Leave a gigabyte or two free on each GPU: lower the batch size or the framework's memory fraction, and empty its cache before it creates a communicator.",
	},
	stage: stageExhaustion, diagnose: checkGPUMemory,
})

func checkGPUMemory(l *launch) *Finding {
	warns := l.warnsOf(message.SaysNoGPUMemory)
	if len(warns) == 0 && !l.explained && l.HasEvent(parsed.EventNCCLError) {
		// Up to 2.11 a neighbour's buffers come from the Rem Allocator, whose failure matters if the job then fails.
		warns = filter(l.warnsOf(message.SaysHarmless), func(c *warn) bool { return c.is(message.NoGPUMemory) })
	}
	if len(warns) == 0 {
		return cmp.Or(checkFrameworkMemory(l), checkQuotedAllocation(l))
	}
	f := blameWarns(warns)
	name, _ := nameWorkers(workersOfWarns(warns))
	f.Message = "No GPU memory is left for NCCL in " + name
	size := "its buffers"
	if bytes := failedBytes(filter(l.warns, (*warn).isGPUAllocation)); bytes > 0 {
		size = words.Size(bytes)
	}
	f.Detail = fmt.Sprintf("The first to fail was %s, which could not allocate %s. The framework or another process holds the rest, and the other ranks wait or fail in turn.", warns[0].Who, size)
	f.Confirm = "Run nvidia-smi" + atHosts(f.Hosts[:min(1, len(f.Hosts))]) +
		" just before the failure, and look for a full GPU or a second process on it."
	f.Workaround = "A smaller NCCL_BUFFSIZE or NCCL_MAX_NCHANNELS shrinks NCCL's buffers, at the price of bandwidth."
	if warns[0].passesThrough(message.NVLSTransport) {
		f.Workaround = "This allocation was for NVLink SHARP. NCCL_NVLS_ENABLE=0 avoids it, at the price of all-reduce bandwidth inside the node."
	}
	return f
}

func (c *warn) isGPUAllocation() bool { return c.is(message.GPUAllocationFailed) }

// checkQuotedAllocation covers a job without NCCL_DEBUG.
// The framework quotes only the last WARN, and CUDA's reason was in the one before.
func checkQuotedAllocation(l *launch) *Finding {
	quoted := filter(l.warnsOf(message.SaysKnockOn), func(c *warn) bool { return c.Quoted && c.isGPUAllocation() })
	if len(quoted) == 0 || l.explained || l.firstSeriousWarn() != nil || l.HasEvent(parsed.EventCUDAError) {
		return nil
	}
	f := blameWarns(quoted)
	name, _ := nameWorkers(workersOfWarns(quoted))
	f.Message = "Probably no GPU memory is left for NCCL in " + name
	f.Detail = fmt.Sprintf("It could not allocate %s. CUDA's reason is not in the input; an earlier fault of a kernel can fail an allocation too.", words.Size(failedBytes(quoted)))
	f.Confirm = "Run again with NCCL_DEBUG=WARN: the line before this one then gives CUDA's reason."
	return f
}

var _ = register(&rule{
	Doc: Doc{
		ID: "memlock-limit", Severity: Error, Title: "The limit on locked memory is too low for RDMA",
		Evidence: "ibv_reg_mr, ibv_create_cq or ibv_create_qp fails with \"Cannot allocate memory\", or the OFI plugin cannot register memory. A finite ulimit -l in the input proves it.",
		NotThis:  "The same line where the input shows an unlimited memlock. \"Bad address\" and \"Invalid argument\" from those calls. CUDA's \"out of memory\".",
		Fix: "Make memlock unlimited inside the launched processes: --ulimit memlock=-1 for Docker, the IPC_LOCK capability on Kubernetes, LimitMEMLOCK=infinity for slurmd or sshd. " +
			"A change to limits.conf does not reach daemons that are already running.",
	},
	stage: stageExhaustion, diagnose: checkLockedMemory,
})

func checkLockedMemory(l *launch) *Finding {
	warns := l.warnsOf(message.SaysCannotPin)
	limit, unlimited := l.LowestLimit["memlock"], l.Unlimited["memlock"]
	if len(warns) == 0 || unlimited && !limit.Line.Seen() {
		return nil
	}
	f := blameWarns(warns)
	f.Message = "The limit on locked memory is probably too low" + atHosts(f.Hosts)
	f.Detail = "The NIC's driver refused to pin memory. The input does not show the limit; if it is unlimited, the NIC has run out of resources or the pages cannot be pinned."
	if limit.Line.Seen() {
		f.Message = "Locked memory is limited to " + words.Size(limit.Value) + atHosts(f.Hosts)
		f.Detail = "RDMA pins every buffer that it uses, and the NIC's driver refused to pin more."
		f.Evidence = append(f.Evidence, limit.Line)
	}
	f.Confirm = "Print the limit as the ranks see it: mpirun sh -c 'ulimit -l', or the same under srun. A login shell's can differ."
	if !slices.ContainsFunc(warns, func(c *warn) bool { return c.is(message.OFICannotPin) }) {
		f.Workaround = socketsInstead
	}
	return f
}

const socketsInstead = "NCCL_IB_DISABLE=1 on every rank moves the job to TCP sockets, which are several times slower."
