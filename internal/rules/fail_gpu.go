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
		ID: "gpu-fault", Severity: Error, Title: "A GPU or an NVLink has failed",
		Evidence: "CUDA reports an uncorrectable ECC or NVLink error, NCCL finds peer access off between GPUs that NVLink joins, or the kernel log has an Xid that ends jobs (such as 48, 74, 79, 94, 109, 119, 145 or 149), a fatal SXid of an NVSwitch, or a GPU that has fallen off the bus. The Xid's address is joined to the job's bus ids, and the fix is the one that NVIDIA gives for it.",
		NotThis:  "Xids 13, 31 and 43 and \"illegal memory access\", which are usually the application's. Xids 45, 63 and 92 and non-fatal NVLink Xids, which stop nothing. An Xid of another day or another GPU is a warning, and not the cause.",
		Fix:      "Drain the node, then reset the GPU (nvidia-smi -r) or reboot. Have it replaced if the error returns.",
	},
	stage: stageOwnFault, run: runGPUFault,
})

func runGPUFault(p *pass) {
	faults := filter(p.job.KernelLog, func(r model.Event) bool { return xidOf(r).endsJobs() })
	p.diagnoseEach(func(l *launch) *Finding { return checkGPU(l, faults) })
	if len(p.findings) > 0 {
		return
	}
	if len(faults) > 0 {
		f := kernelFault(faults, model.NoWorker)
		if len(p.job.Launches) > 0 && !failsHealthCheck(p.job, faults) {
			f.Severity = Warning
			f.Detail = sentences(f.Detail, "Nothing ties it to this job, so check its date.")
		}
		p.report(*f)
		return
	}
	// Of the rest, the one that asks most of the operator is shown.
	if others := filter(p.job.KernelLog, func(r model.Event) bool { return r.Kind == parsed.EventXid }); len(others) > 0 {
		first := slices.MaxFunc(others, func(a, b model.Event) int { return cmp.Compare(xidUrgency(a), xidUrgency(b)) })
		found := xidOf(first)
		f := Finding{
			Severity: Note, Evidence: []parse.Line{first.Line}, Fix: xidFixes[found.action],
			Message: "The kernel log has " + found.meaning,
			Detail:  "That does not show that the hardware has ended a job.",
		}
		if found.action == xidResetWhenIdle {
			f.Severity, f.Hosts = Warning, blame([]model.Worker{first.Who}).Hosts
		}
		p.report(f)
	}
}

// failsHealthCheck reports whether the job is only benchmarks that finished, beside a GPU that needs a reset.
// The fault can then be taken for the cause of nothing, and the node is still not fit for use.
func failsHealthCheck(job *model.Job, faults []model.Event) bool {
	isOtherJob := func(l *model.Launch) bool { return len(l.Tables) == 0 || l.Outcome != model.Finished }
	return !slices.ContainsFunc(job.Launches, isOtherJob) &&
		slices.ContainsFunc(faults, func(e model.Event) bool { return xidOf(e).action >= xidReset })
}

// xidUrgency ranks an application's fault above the clean-up that follows it.
func xidUrgency(e model.Event) int {
	return slices.Index([]xidAction{xidToWatch, xidUnknown, xidOfApplication, xidResetWhenIdle}, xidOf(e).action)
}

func checkGPU(l *launch, faults []model.Event) *Finding {
	warns := l.warnsOf(message.SaysGPUFault)
	if len(faults) > 0 && (l.failed || len(l.deaths()) > 0) {
		if own, gpu := l.faultsOfOwnGPUs(faults); len(own) > 0 {
			f := kernelFault(own, gpu)
			f.Evidence = slices.Concat(f.Evidence, quoteWarns(warns), []parse.Line{l.firstFailure().Line})
			return f
		}
	}
	if len(warns) == 0 {
		return nil
	}
	if warns[0].is(message.NVLinkRefused) {
		return refusedNVLink(warns)
	}
	f := blameWarns(warns)
	name, count := nameWorkers(workersOfWarns(warns))
	f.Message = "A hardware error struck the GPU of " + name
	f.Detail = fmt.Sprintf("CUDA reported it to %s. NCCL and its watchdog only pass it on.", warns[0].Who)
	if count > 1 {
		f.Message = "A GPU hardware error struck " + name
		f.Detail += " One failed GPU or link can raise it in every rank that reads its memory: the kernel log tells which."
	}
	f.Confirm = confirmGPU
	return f
}

// refusedNVLink names the host alone: every rank on it warns of the same pair of GPUs.
func refusedNVLink(warns []*warn) *Finding {
	f := &Finding{Hosts: blameWarns(warns).Hosts, Evidence: quoteWarns(warns)}
	pair := "two GPUs"
	if match := warns[0].Match; match.Has(message.OtherGPU) {
		pair = "GPUs " + match.Text(message.GPU) + " and " + match.Text(message.OtherGPU)
	}
	f.Message = "NVLink does not work between " + pair + atHosts(f.Hosts)
	f.Detail = "The driver refuses peer access between them although NVLink joins them. That is a link that is down or, with NVSwitches, " +
		"a GPU that Fabric Manager has not brought up. NCCL stops rather than run slowly."
	f.Confirm = "On that host, run nvidia-smi topo -p2p r, nvidia-smi nvlink -s and dmesg -T | grep -i xid."
	f.Workaround = "NCCL_IGNORE_DISABLED_P2P=1 goes on without that link, at a fraction of the bandwidth."
	return f
}

// firstFailure returns the report that best dates the launch's failure, or an empty one.
func (l *launch) firstFailure() *parsed.Event {
	kinds := []parsed.EventKind{parsed.EventCUDAError, parsed.EventTimeout, parsed.EventNCCLError, parsed.EventExit}
	for _, kind := range kinds {
		if events := l.Events[kind]; len(events) > 0 {
			return events[0].Event
		}
	}
	return new(parsed.Event)
}

const confirmGPU = "On that host, run dmesg -T | grep -i xid and nvidia-smi -q -d ECC,ROW_REMAPPER."

// gpuSlot is where a GPU sits. The host is empty if unknown.
type gpuSlot struct {
	host string
	bus  uint64
}

func slotOf(fault model.Event) gpuSlot { return gpuSlot{fault.Who.Host, fault.Bus()} }

// faultsOfOwnGPUs keeps the faults that can have ended the launch, and identifies the GPU of the first.
func (l *launch) faultsOfOwnGPUs(faults []model.Event) (own []model.Event, gpu model.Worker) {
	gpus := map[gpuSlot][]model.Worker{}
	hosts := map[string]bool{"": true}
	for _, process := range l.Processes {
		hosts[process.Host.Name] = true
		for _, rank := range process.Ranks {
			if bus := rank.BusID; bus != 0 {
				who := process.Worker(rank.Device)
				gpus[gpuSlot{who.Host, bus}] = append(gpus[gpuSlot{who.Host, bus}], who)
				gpus[gpuSlot{"", bus}] = append(gpus[gpuSlot{"", bus}], who)
			}
		}
	}
	failure := l.firstFailure()
	everyGPUKnown := len(gpus) > 0 && l.SeesEveryRank()
	for _, fault := range faults {
		users := gpus[slotOf(fault)]
		elsewhere := everyGPUKnown &&
			(len(users) == 0 && fault.BusID != "" && !isSwitchFault(fault) || !hosts[fault.Who.Host])
		if elsewhere || daysApart(fault.Day, failure.Day) {
			continue
		}
		if own = append(own, fault); len(own) == 1 {
			gpu = likeliestUser(users, fault, l.warnsOf(message.SaysGPUFault))
		}
	}
	return own, gpu
}

// likeliestUser picks the rank that an Xid is about. Hosts of one model have the same bus ids,
// and a kernel log rarely names its host.
func likeliestUser(users []model.Worker, fault model.Event, warns []*warn) model.Worker {
	if len(users) > 0 && !slices.ContainsFunc(users, func(p model.Worker) bool { return p.Host != users[0].Host }) {
		return users[0]
	}
	for _, user := range users {
		if user.PID == fault.PID || len(warns) > 0 && user.Host == warns[0].Who.Host {
			return user
		}
	}
	if len(warns) > 0 {
		return warns[0].Who
	}
	return model.NoWorker
}

func kernelFault(faults []model.Event, gpu model.Worker) *Finding {
	f := blame(append(workersOfEvents(faults), gpu))
	first := faults[0]
	worst := slices.MaxFunc(faults, func(a, b model.Event) int { return cmp.Compare(xidOf(a).action, xidOf(b).action) })
	f.Fix = xidFixes[xidOf(worst).action]
	where := "A GPU"
	if isSwitchFault(first) {
		where = "The NVSwitch at " + first.BusID
		f.Fix = "Drain the node, then reset its GPUs and NVSwitches together (nvidia-smi -r) or reboot. Have the baseboard serviced if the error returns."
	} else if first.BusID != "" {
		where = "The GPU at " + first.BusID
	}
	where += atHosts([]string{cmp.Or(first.Who.Host, gpu.Host)})
	f.Message = where + " has failed"
	if xidOf(worst).action == xidRestartJob {
		f.Message = where + " had a memory error, which ends the process that meets it"
	}
	f.Detail = "The kernel reports " + xidOf(first).meaning + "."
	if gpu.Known() && !isSwitchFault(first) {
		f.Detail += fmt.Sprintf(" That GPU ran %s.", gpu)
	}
	gpus := groupBy(faults, slotOf)
	if len(gpus) > 1 {
		f.Detail += " It reports faults of " + words.Count(len(gpus)-1, "other GPU") + " too."
	}
	f.Evidence, f.Confirm = []parse.Line{first.Line}, confirmGPU
	return f
}

// daysApart reports whether two days of the year are further apart than time zones and a timeout account for.
func daysApart(first, second int) bool {
	apart := max(first-second, second-first)
	return first != 0 && second != 0 && min(apart, 365-apart) > 1
}
