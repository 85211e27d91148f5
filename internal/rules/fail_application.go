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

// firstCause returns the launch's first cause outside NCCL with all that are like it, if it is of this sort.
func (l *launch) firstCause(isOfSort func(model.Event) bool) []model.Cause {
	if len(l.Causes) == 0 || !isOfSort(l.Causes[0].Event) {
		return nil
	}
	first := l.Causes[0]
	return filter(l.Causes, func(c model.Cause) bool { return c.Event.Event == first.Event.Event || isAlike(first, c) })
}

// isAlike reports whether two ranks have met the same fault.
func isAlike(a, b model.Cause) bool {
	if a.Kind != b.Kind || a.Signal() != b.Signal() || a.Quotes.Entry() != b.Quotes.Entry() {
		return false
	}
	if a.Kind == parsed.EventException {
		frame, other := a.Traceback.Frame(), b.Traceback.Frame()
		return a.ExceptionClass() == b.ExceptionClass() && (frame == other || frame == "" || other == "") &&
			a.Proof == b.Proof
	}
	return a.Kind != parsed.EventCUDAError ||
		a.Match.Is(message.FrameworkOutOfMemory) == b.Match.Is(message.FrameworkOutOfMemory)
}

// blameCauses starts a finding on the workers that met a cause, and names them for its headline.
func (l *launch) blameCauses(causes []model.Cause) (f *Finding, name string, count int) {
	workers := make([]model.Worker, len(causes))
	for i, cause := range causes {
		workers[i] = cause.Who
	}
	// A launcher repeats what a rank has printed, and may not say whose it was.
	if ranked := filter(workers, func(w model.Worker) bool { return w.Rank >= 0 }); len(ranked) > 0 {
		workers = ranked
	}
	if _, gone := l.lostPeers(); len(workers) == 1 && workers[0].Host == "" && len(setOf(gone)) == 1 {
		workers[0].Host = gone[0]
	}
	f = blame(workers)
	f.Evidence = []parse.Line{causes[0].Line, causes[0].Earlier}
	ranks, where := distinctRanks(workers), atHosts(f.Hosts)
	if len(f.Hosts) < len(workers) {
		where = "" // the hosts of only some ranks would read as those of all
	}
	switch {
	case len(setOf(workers)) == 1 && !workers[0].Known() && causes[0].Kind != parsed.EventExit &&
		causes[0].Kind != parsed.EventHostOOM:
		return f, "the application", 1 // like lines without a prefix are kept once, and may be of any number of ranks
	case len(ranks) == 0 && len(setOf(workers)) == 1:
		return f, workers[0].Name(), 1
	case len(ranks) == 0:
		return f, "processes" + where, len(workers)
	case len(ranks) == 1:
		return f, fmt.Sprintf("rank %d%s", ranks[0], where), 1
	case len(ranks) == l.WorldSize():
		return f, fmt.Sprintf("all %d ranks", len(ranks)), len(ranks)
	}
	return f, "ranks " + words.Ranks(ranks) + where, len(ranks)
}

func inFrame(cause model.Cause) string {
	if frame := cause.Traceback.Frame(); frame != "" {
		return "In " + frame + "."
	}
	return ""
}

// doubtOf says so where a cause may not have been the job's.
func (l *launch) doubtOf(cause model.Cause) string {
	if !cause.Unconfirmed {
		return ""
	}
	if finish := l.FirstEvent(parsed.EventFinished); finish.Seen() {
		return fmt.Sprintf("Whether that was one of the job's own processes cannot be told. If it was a helper, the job "+
			"finished, as line %d says; but scripts print such a line whatever has happened.", finish.Number)
	}
	return "Whether that was a rank cannot be told, as the launcher reports none as failed. The rank may hang, the " +
		"output may be cut short, or it was a helper and the job went on."
}

// otherCause mentions a second fault that is no echo of the first, and would strike next.
func (l *launch) otherCause() string {
	first := l.Causes[0]
	for _, c := range l.Causes[1:] {
		raised := c.Kind == parsed.EventException || c.Kind == parsed.EventCUDAError
		if raised && c.Proof == model.Certain && !isAlike(first, c) &&
			(c.Who.Rank < 0 || c.Who.Rank != first.Who.Rank) {
			return fmt.Sprintf("Line %d has another error, which may be a second fault: %s.", c.Line.Number,
				cmp.Or(c.ExceptionClass(), excerpt(c.Text)))
		}
	}
	return ""
}

var _ = register(&rule{
	Doc: Doc{
		ID: "app-error", Severity: Error, Title: "The application raised an exception; NCCL is not the cause",
		Evidence: "A Python exception ends a rank that had met no trouble before. It may have no message, be chained, or come from a data loader's worker. " +
			"One that the program caught and printed counts if the job fails right after it.",
		NotThis: "A traceback that the job survives. \"Exception ignored in\". An exception raised after a signal, a timeout or a lost peer.",
		Fix:     "Fix that exception. No setting of NCCL or the network will help.",
	},
	stage: stageDeath, yields: true, diagnose: checkException,
})

func checkException(l *launch) *Finding {
	raised := l.firstCause(func(e model.Event) bool { return e.Kind == parsed.EventException })
	if raised == nil {
		return nil
	}
	first := raised[0]
	f, name, _ := l.blameCauses(raised)
	f.Message = fmt.Sprintf("%s raised %s; NCCL is not the cause", capitalized(name),
		cmp.Or(first.ExceptionClass(), "an exception"))
	f.Detail, f.variant = inFrame(first), first.ExceptionClass()
	if first.Earlier.Seen() {
		f.Detail = sentences(f.Detail,
			fmt.Sprintf("It was raised in handling the exception on line %d.", first.Earlier.Number))
	}
	if first.Proof == model.Caught && first.Traceback != nil {
		f.Detail = sentences(f.Detail, "The program caught and printed it, and the job failed right after.")
	}
	if first.Match.Is(message.LoaderGone) {
		f.Fix = first.Match.Entry().Meaning + " Run once with num_workers=0, which shows the worker's own error."
	}
	f.Detail = sentences(f.Detail, l.otherCause(), l.doubtOf(first))
	return f
}

var _ = register(&rule{
	Doc: Doc{
		ID: "survived-exception", Severity: Note, Title: "The output has exceptions that are not seen to end anything",
		Evidence: "A traceback that the program caught and printed, a helper's, or a quoted error, in a job that shows no " +
			"failure after it. It is a warning where it may still have cost the job something.",
		NotThis: "An exception that ends a rank (app-error).",
		Fix:     "Read the traceback if it is unexpected. It is not NCCL's.",
	},
	stage: stageRemark, yields: true, diagnose: checkSurvived,
})

func checkSurvived(l *launch) *Finding {
	if len(l.Bystanders) > 0 {
		return describeBystanders(l)
	}
	if len(l.Survived) == 0 {
		return nil
	}
	last := slices.MaxFunc(l.Survived, func(a, b model.Event) int { return parsed.CompareLines(a.Line, b.Line) })
	f := &Finding{
		Message: "The program caught and printed " + cmp.Or(last.ExceptionClass(),
			"an error") + ", and nothing fails after it",
		Evidence: []parse.Line{last.Line},
	}
	if len(l.Survived) > 1 {
		f.Detail = fmt.Sprintf("It is the last of %d such exceptions.", len(l.Survived))
	}
	if last.Traceback == nil && l.Outcome == model.OutcomeUnknown && !l.Serves() {
		f.Severity, f.Message = Warning, "The output has an exception from outside NCCL: "+excerpt(last.Text)
		f.Detail = "Nothing shows whether it ended the job."
	}
	return f
}

// describeBystanders tells of the first that deserves a look, or else of the first.
func describeBystanders(l *launch) *Finding {
	matters := func(b model.Bystander) bool { return !b.IsOneLiner() && !b.Match.Is(message.CommandFailed) }
	first := l.Bystanders[max(0, slices.IndexFunc(l.Bystanders, matters))]
	f := &Finding{Severity: Note, Evidence: []parse.Line{first.Line}}
	switch {
	case first.Traceback != nil && first.Traceback.Uncaught:
		f.Message = "A process that is not seen to be a rank raised " + cmp.Or(first.ExceptionClass(), "an exception")
		f.Detail = inFrame(model.Cause{Event: first.Event})
	case first.Kind == parsed.EventExit:
		f.Message, f.Fix = "A command beside the job failed or was killed", "See whether the job needed that command."
	default:
		f.Message = "The output has the text of an error, and no rank is seen to end with it"
		f.Detail = "It is only quoted, or the program caught it."
		f.Fix = "If the program caught it, check that the job did all of its work."
	}
	if first.Watched {
		f.Detail = sentences(f.Detail, "The launcher reports every rank that fails, and reports none for this.")
	} else {
		f.Detail = sentences(f.Detail, "The output goes on after it.")
	}
	if l.Outcome == model.OutcomeUnknown {
		f.Detail = sentences(f.Detail, "How the job ended cannot be told.")
	}
	if len(l.Bystanders) > 1 {
		f.Detail = sentences(f.Detail, fmt.Sprintf("There are %d such errors.", len(l.Bystanders)))
	}
	if matters(first) || l.Outcome != model.Finished {
		f.Severity = Warning
	}
	f.variant = f.Message
	return f
}

// checkFrameworkMemory reports that the application's own allocation found no room on the GPU.
func checkFrameworkMemory(l *launch) *Finding {
	exhausted := l.firstCause(func(e model.Event) bool {
		return e.Match.Is(message.FrameworkOutOfMemory, message.NoRoomForCUDA)
	})
	if exhausted == nil || l.explained {
		return nil
	}
	f, name, _ := l.blameCauses(exhausted)
	f.Message = capitalized(name) + " ran out of GPU memory; NCCL is not the cause"
	f.Detail = sentences(inFrame(exhausted[0]), "The allocation that failed was the application's own.",
		l.otherCause(), l.doubtOf(exhausted[0]))
	f.Fix = "Lower the batch size or the sequence length, or shard the model further."
	f.Confirm = "Run nvidia-smi there before the job starts, and look for another process on the same GPU."
	if exhausted[0].Match.Is(message.NoRoomForCUDA) {
		f.Fix = "CUDA itself found no room, which usually means that another process fills that GPU. Free it, or choose another with CUDA_VISIBLE_DEVICES."
	}
	return f
}

// cudaErrors returns the workers whose first failure is one of these errors of CUDA,
// whether NCCL or the application met it.
func (l *launch) cudaErrors(entries ...*message.Entry) []model.Cause {
	fits := func(e model.Event) bool {
		return e.Kind == parsed.EventCUDAError && (e.Quotes.Is(entries...) || e.Match.Is(entries...))
	}
	if len(l.Causes) > 0 {
		return l.firstCause(fits)
	}
	first := l.firstSeriousWarn()
	if first == nil || !first.is(entries...) || l.Outcome == model.Finished {
		return nil
	}
	var causes []model.Cause
	for _, c := range filter(l.warns, func(c *warn) bool { return c.is(entries...) }) {
		event := &parsed.Event{Kind: parsed.EventCUDAError, Text: c.Text, Line: c.Line, Quotes: c.Match}
		causes = append(causes, model.Cause{Event: model.Event{Event: event, Who: c.Who}})
	}
	return causes
}

var _ = register(&rule{
	Doc: Doc{
		ID: "cuda-error", Severity: Error, Title: "A kernel or a call of CUDA failed",
		Evidence: "An illegal memory access, a launch failure, a device-side assert or another error of CUDA is the first thing to go wrong. " +
			"NCCL and PyTorch's watchdog only notice it, since every later call returns the same error.",
		NotThis: "The same beside an Xid of the hardware (gpu-fault). A full GPU (out-of-memory). \"invalid device ordinal\" (too-many-ranks).",
		Fix:     "Run again with CUDA_LAUNCH_BLOCKING=1, so that the traceback shows the kernel that failed, or under compute-sanitizer.",
	},
	stage: stageDeath, needs: []*rule{tooManyRanks}, yields: true, diagnose: checkCUDAError,
})

func checkCUDAError(l *launch) *Finding {
	failed := l.cudaErrors(message.KernelFailed)
	isKernel := failed != nil
	if !isKernel {
		failed = l.firstCause(func(e model.Event) bool { return e.Kind == parsed.EventCUDAError })
	}
	if failed == nil {
		return nil
	}
	f, name, count := l.blameCauses(failed)
	if !isKernel {
		entry := failed[0].Quotes.Entry()
		f.Message = "A call of CUDA failed in " + name + ", outside NCCL"
		f.Detail, f.Fix = sentences(inFrame(failed[0]), entry.Meaning, l.doubtOf(failed[0])), entry.Advice
		return f
	}
	f.Message = "A GPU kernel failed in " + name
	f.Detail = "CUDA reports that to whichever call comes next, so the place in the traceback, and NCCL or its watchdog, only noticed it."
	if count > 1 {
		f.Detail += " Several GPUs at once point to a bug in a kernel or to its input, and not to hardware."
	} else {
		f.Confirm = "If it is the same GPU every time, suspect the hardware, and run dmesg -T | grep -i xid on that host."
	}
	f.Detail = sentences(f.Detail, l.doubtOf(failed[0]))
	return f
}

var tooManyRanks = register(&rule{
	Doc: Doc{
		ID: "too-many-ranks", Severity: Error, Title: "A rank asks for a GPU that its host does not have",
		Evidence: "CUDA's \"invalid device ordinal\", or \"Invalid number of GPUs\" from nccl-tests.",
		NotThis:  "Two ranks on one GPU (duplicate-gpu).",
		Fix:      "Start no more ranks on a host than it shows GPUs, and select the device by LOCAL_RANK and not by RANK.",
	},
	stage: stageDeath, yields: true, diagnose: checkDeviceNumbers,
})

func checkDeviceNumbers(l *launch) *Finding {
	failed := l.cudaErrors(message.NoSuchDevice, message.TooFewGPUs)
	if failed == nil {
		return nil
	}
	f, name, count := l.blameCauses(failed)
	f.Message = fmt.Sprintf("%s %s for a GPU that is not there", capitalized(name), agree(count, "asks", "ask"))
	f.Confirm = "Run nvidia-smi -L and echo $CUDA_VISIBLE_DEVICES under the same launcher, to see what each process gets."
	f.Detail = inFrame(failed[0])
	ranks := slices.Compact(slices.Sorted(slices.Values(f.Ranks)))
	switch {
	case failed[0].Match.Is(message.TestCUDAFailure, message.TooFewGPUs):
		f.Message = "nccl-tests asks for more GPUs than there are" + atHosts(f.Hosts)
		f.Detail = "It takes -g GPUs for each thread of each process on a host. It fails before any call of NCCL, so NCCL_DEBUG adds nothing."
		f.Fix = "Use -g 1 with one process for each GPU, or one process on each host with -g set to its number of GPUs."
	case len(ranks) > 0 && ranks[0] > 0 && len(ranks) > ranks[0] && ranks[len(ranks)-1]-ranks[0]+1 == len(ranks):
		f.Detail = sentences(f.Detail,
			fmt.Sprintf("Every rank from %d on fails, as if a host had %s and the global rank were used as the device.",
				ranks[0], words.Count(ranks[0], "GPU")))
	}
	return f
}
