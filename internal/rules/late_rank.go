package rules

import (
	"fmt"

	"github.com/ncclscope/ncclscope/internal/training"
	"github.com/ncclscope/ncclscope/internal/waits"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

var _ = register(&rule{
	Doc: Doc{
		ID: "late-rank", Severity: Warning,
		Title: "Nothing hangs, but the same ranks arrive last again and again, and the others wait",
		Evidence: "In profiler traces or NCCL Inspector's records, a rank comes last to three or more collectives, and spends " +
			"at least 5% of a step less in NCCL than its peers do, in three steps of four. In Flight Recorder dumps, " +
			"it issues five or more collectives at least 25 ms after its peers, which adds up to a tenth of the time.",
		NotThis: "Ranks that take turns at being last, a rank that is late because it waited in another group, " +
			"and the wait in a trace's first collective, which comes of the profilers starting at different moments.",
		Fix: "Find what the late ranks do meanwhile: loading data, logging, a larger share of the work, or a GPU that is throttled.",
	},
	stage: stageComparison,
	run: func(p *pass) {
		for _, recording := range p.recordings {
			if late := recording.Late(); late != nil {
				p.report(lateInTraces(recording, late))
			}
		}
		for _, l := range p.launches {
			if late := waits.FindLate(l.Launch); late != nil && !l.failed && (l.graph.Moving || len(l.graph.Causes) == 0) {
				p.report(lateInDumps(l, late))
			}
		}
	},
})

func lateInDumps(l *launch, late *waits.Lateness) Finding {
	f := blameParticipants(late.Ranks, Warning)
	name, count := nameParticipants(late.Ranks)
	f.Message = fmt.Sprintf("%s %s the others waiting", capitalized(name), agree(count, "keeps", "keep"))
	f.Detail = fmt.Sprintf("%s issued %d of %d collectives%s about %s after its peers, which is %s of the time that they span.",
		capitalized(late.Member.Who.Name()), late.Times, late.Compared, l.inGroup(late.Group, " of "),
		words.Duration(float64(late.By.Microseconds())), words.Share(late.Share))
	if late.Call != nil && late.Call.Site.File != "" {
		f.Detail = sentences(f.Detail,
			fmt.Sprintf("It comes late to the %s in %s.", late.Call.Operation, nameSite(late.Call.Signature)))
	}
	f.Evidence = []parse.Line{late.Member.Line}
	f.Confirm = "Record a few steps with the PyTorch profiler, which shows what the late ranks do meanwhile."
	if late.MayBeClock {
		f.Severity, f.Message = Note, fmt.Sprintf("%s %s late, or a host's clock is ahead", capitalized(name), agree(count, "is", "are"))
		f.Confirm = "Compare the hosts' clocks, with chronyc tracking on each."
	}
	return *f
}

func lateInTraces(recording *training.Recording, late *training.Lateness) Finding {
	they, their := agree(len(late.Ranks), "It", "They"), agree(len(late.Ranks), "its", "their")
	finding := Finding{
		Message: fmt.Sprintf("%s %s the others waiting", late.Who(), agree(len(late.Ranks), "keeps", "keep")),
		Detail: sentences(
			fmt.Sprintf("%s came last to %d of %d collectives, which costs %s: %s of %s.", they,
				late.Last, late.Compared,
				words.Duration(late.Micros), words.Share(late.Micros/recording.AsConfigured().Micros),
				recording.Whole()),
			fmt.Sprintf("The same collective takes %s there and %s on the first rank to arrive. That is waiting, and not the network.",
				words.Duration(late.LateMicros), words.Duration(late.EarlyMicros))),
		Hosts: late.Hosts(), Ranks: late.Numbers(), Evidence: []parse.Line{late.Late, late.Early},
	}
	switch {
	case !recording.Timeline:
		finding.Confirm = "Record a few steps with the PyTorch profiler, which shows what the late ranks do meanwhile."
	case 2*late.Computing > late.Micros:
		finding.Detail = sentences(finding.Detail, fmt.Sprintf("%s own kernels run %s longer than its peers'.",
			capitalized(their), words.Duration(late.Computing)))
		finding.Fix = "Balance the work: sequence lengths, experts or embedding shards. If it is even already, look for a " +
			"throttled GPU with nvidia-smi -q -d PERFORMANCE, or rocm-smi --showclocks."
		finding.Confirm = "Run the same ranks on other GPUs. If the lateness stays with the GPU, it is the hardware."
	default:
		finding.Detail = sentences(finding.Detail, fmt.Sprintf("For most of that time %s %s idle, waiting for the CPU.",
			their, agree(len(late.Ranks), "GPU is", "GPUs are")))
		finding.Fix = "Open a late rank's trace and look at the CPU just before the collective: the data loader, logging or " +
			"checkpoints on that rank alone, Python's garbage collector, or too few cores."
	}
	if recording.Steps() == 1 {
		finding.Confirm = "Record three or more steps, and see whether the same ranks are late in each."
	}
	return finding
}
