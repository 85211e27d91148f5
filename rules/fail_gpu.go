package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

var _ = register(&rule{
	Doc: Doc{
		ID: "gpu-fault", Severity: Error, Title: "A GPU or an NVLink has failed",
		Evidence: "CUDA reports an uncorrectable ECC or NVLink error, or the kernel log has an Xid of the hardware (such as 48, 74, 79, 94, 119, 145, 149 or 171), a fatal SXid of an NVSwitch, or a GPU that has fallen off the bus. The Xid's address is joined to the job's bus ids.",
		NotThis:  "Xids 13, 31 and 43 and \"illegal memory access\", which are usually the application's. Xid 45 and non-fatal NVLink Xids. An Xid of another day or another GPU is a warning, and not the cause.",
		Fix:      "Drain the node, then reset the GPU (nvidia-smi -r) or reboot. Have it replaced if the error returns.",
	},
	stage: stageOwnFault, run: runGPUFault,
})

// hardwareXids are those that call for a reset or for service. The numbers are from nverror.h in NVIDIA's kernel modules.
var hardwareXids = map[int]string{
	48: "a double-bit ECC error", 62: "a halt of the internal micro-controller", 64: "a failure to remap a memory row", 74: "an NVLink error",
	79: "a GPU that has fallen off the bus", 94: "a contained ECC error", 95: "an uncontained ECC error", 119: "a timeout of the GPU's firmware (GSP)",
	120: "an error in the GPU's firmware (GSP)", 140: "an unrecovered ECC error", 143: "a failure to initialize",
	144: "an NVLink error", 145: "an NVLink error", 146: "an NVLink error", 147: "an NVLink error", 148: "an NVLink error", 149: "an NVLink error", 150: "an NVLink error",
	110: "a security fault", 136: "an NVLink that failed to train", 157: "a failure to retire faulty memory", 158: "a fatal timeout of the GPU",
	161: "a failure to retire a memory channel", 167: "a fatal PCIe timeout", 169: "a halt of the security processor",
	171: "an uncorrectable error in the GPU's DRAM", 172: "an uncorrectable error in the GPU's SRAM", 173: "a failed link between GPU and CPU",
}

// xidRecoveryAction reports a change in what the GPU needs, which may be a change to nothing.
const xidRecoveryAction = 154

func isSwitchFault(r topo.Event) bool {
	return r.Match.Is(message.SwitchXid) && r.Match.Has(message.Fatality)
}

// hardwareFault says what a line of the kernel log reports, or nothing if it is not a fault of a GPU.
func hardwareFault(r topo.Event) string {
	switch {
	case r.Kind == parse.EventXid && hardwareXids[r.Code] != "" && !r.Match.Has(message.Fatality):
		return fmt.Sprintf("Xid %d, %s", r.Code, hardwareXids[r.Code])
	case r.Kind == parse.EventXid && r.Code == xidRecoveryAction && r.Match.Has(message.Recovery):
		return fmt.Sprintf("Xid %d, that the GPU needs a reset", r.Code)
	case isSwitchFault(r):
		return fmt.Sprintf("SXid %d, a fatal error of an NVSwitch", r.Code)
	case r.Match.Is(message.GPUOffTheBus):
		return hardwareXids[79]
	}
	return ""
}

func runGPUFault(p *pass) {
	faults := filter(p.job.KernelLog, func(r topo.Event) bool { return hardwareFault(r) != "" })
	p.diagnoseEach(func(l *launch) *Finding { return checkGPU(l, faults) })
	if len(p.findings) > 0 {
		return
	}
	if len(faults) > 0 {
		f := kernelFault(faults, topo.NoWorker)
		if len(p.job.Launches) > 0 {
			f.Severity = Warning
			f.Detail = sentences(f.Detail, "Nothing ties it to this job, so check its date.")
		}
		p.report(*f)
	} else if others := filter(p.job.KernelLog, func(r topo.Event) bool { return r.Kind == parse.EventXid }); len(others) > 0 {
		p.report(Finding{
			Severity: Note, Evidence: []parse.Line{others[0].Line},
			Message: fmt.Sprintf("The kernel log has Xid %d, which does not prove a hardware fault", others[0].Code),
			Detail:  "Xids 13, 31 and 43 are usually an application's bad memory access, and Xid 45 is the clean-up after it.",
			Fix:     "Run the application under compute-sanitizer. Suspect the GPU only if different programs fail on that one alone.",
		})
	}
}

func checkGPU(l *launch, faults []topo.Event) *Finding {
	complaints := l.warnsOf(message.SaysGPUFault)
	if len(faults) > 0 && (l.failed || len(l.deaths()) > 0) {
		if own, gpu := l.faultsOfOwnGPUs(faults); len(own) > 0 {
			f := kernelFault(own, gpu)
			f.Evidence = slices.Concat(f.Evidence, quoteWarns(complaints), []parse.Line{l.firstFailure()})
			return f
		}
	}
	if len(complaints) == 0 {
		return nil
	}
	f := blameWarns(complaints)
	name, count := nameWorkers(workersOfWarns(complaints))
	f.Message = "A hardware error struck the GPU of " + name
	f.Detail = fmt.Sprintf("CUDA reported it to %s. NCCL and its watchdog only pass it on.", complaints[0].who)
	if count > 1 {
		f.Message = "A GPU hardware error struck " + name
		f.Detail += " One failed GPU or link can raise it in every rank that reads its memory: the kernel log tells which."
	}
	f.Confirm = confirmGPU
	return f
}

func (l *launch) firstFailure() parse.Line {
	return l.FirstEvent(parse.EventCUDAError, parse.EventTimeout, parse.EventNCCLError, parse.EventExit)
}

const confirmGPU = "On that host, run dmesg -T | grep -i xid and nvidia-smi -q -d ECC,ROW_REMAPPER."

// faultsOfOwnGPUs keeps the faults that can have ended the attempt, and identifies the GPU of the first.
func (l *launch) faultsOfOwnGPUs(faults []topo.Event) (own []topo.Event, gpu topo.Worker) {
	type slot struct{ host, address string }
	gpus := map[slot][]topo.Worker{}
	hosts := map[string]bool{"": true}
	for _, process := range l.Processes {
		hosts[process.Host.Name] = true
		for _, rank := range process.Ranks {
			if address := strings.TrimSuffix(words.PCIAddress(rank.BusID), ".0"); rank.BusID != 0 {
				who := process.Worker(rank.Device)
				gpus[slot{who.Host, address}] = append(gpus[slot{who.Host, address}], who)
				gpus[slot{"", address}] = append(gpus[slot{"", address}], who)
			}
		}
	}
	failure := l.firstFailure()
	everyGPUKnown := len(gpus) > 0 && l.SeesEveryRank()
	for _, fault := range faults {
		users := gpus[slot{fault.Who.Host, strings.TrimSuffix(strings.ToLower(fault.BusID), ".0")}]
		elsewhere := everyGPUKnown && (len(users) == 0 && fault.BusID != "" && !isSwitchFault(fault) || !hosts[fault.Who.Host])
		if elsewhere || daysApart(fault.Line, failure) {
			continue
		}
		if own = append(own, fault); len(own) == 1 {
			gpu = likeliestUser(users, fault, l.warnsOf(message.SaysGPUFault))
		}
	}
	return own, gpu
}

// likeliestUser picks the rank that an Xid is about. Hosts of one model have the same bus ids, and a kernel log rarely names its host.
func likeliestUser(users []topo.Worker, fault topo.Event, complaints []*warn) topo.Worker {
	if len(users) > 0 && !slices.ContainsFunc(users, func(p topo.Worker) bool { return p.Host != users[0].Host }) {
		return users[0]
	}
	for _, user := range users {
		if user.PID == fault.PID || len(complaints) > 0 && user.Host == complaints[0].who.Host {
			return user
		}
	}
	if len(complaints) > 0 {
		return complaints[0].who
	}
	return topo.NoWorker
}

func kernelFault(faults []topo.Event, gpu topo.Worker) *Finding {
	f := blame(append(workersOfEvents(faults), gpu))
	first := faults[0]
	where := "A GPU"
	if isSwitchFault(first) {
		where = "The NVSwitch at " + first.BusID
		f.Fix = "Drain the node, then reset its GPUs and NVSwitches together (nvidia-smi -r) or reboot. Have the baseboard serviced if the error returns."
	} else if first.BusID != "" {
		where = "The GPU at " + first.BusID
	}
	f.Message = where + atHosts([]string{cmp.Or(first.Who.Host, gpu.Host)}) + " has failed"
	f.Detail = "The kernel reports " + hardwareFault(first) + "."
	if gpu.Known() && !isSwitchFault(first) {
		f.Detail += fmt.Sprintf(" That GPU ran %s.", gpu)
	}
	gpus := groupBy(faults, func(r topo.Event) [2]string { return [2]string{r.Who.Host, strings.TrimSuffix(r.BusID, ".0")} })
	if len(gpus) > 1 {
		f.Detail += " It reports faults of " + words.Count(len(gpus)-1, "other GPU") + " too."
	}
	f.Evidence, f.Confirm = []parse.Line{first.Line}, confirmGPU
	return f
}

// daysApart reports whether two lines are dated further apart than time zones and a timeout account for.
func daysApart(a, b parse.Line) bool {
	first, second := a.DayOfYear(), b.DayOfYear()
	apart := max(first-second, second-first)
	return first != 0 && second != 0 && min(apart, 365-apart) > 1
}
