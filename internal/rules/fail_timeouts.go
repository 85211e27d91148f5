package rules

import (
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/waits"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// recorderDefault is what the Flight Recorder does unless it is told otherwise, from one minor release of PyTorch 2 on.
type recorderDefault struct {
	since  int
	prefix string
	isOn   bool
}

// recorderDefaults has the newest first.
var recorderDefaults = []recorderDefault{
	{12, "~/.cache/torch/comm_lib_trace_rank_", true},
	{9, "~/.cache/torch/comm_lib_trace_rank_", false},
	{8, "~/.cache/torch/nccl_trace_rank_", false},
	{5, "/tmp/nccl_trace_rank_", false},
}

// dumpAdvice says how to get Flight Recorder dumps for a timeout that has none, by what the log shows of them.
func (l *launch) dumpAdvice() string {
	const turnOn = "set TORCH_NCCL_TRACE_BUFFER_SIZE=2000, TORCH_NCCL_DUMP_ON_TIMEOUT=1 and " +
		"TORCH_NCCL_DEBUG_INFO_TEMP_FILE=/shared/folder/trace_rank_ on every rank"
	const pass = " Pass those of all ranks to ncclscope, which then names the rank that the others wait for."
	said := func(entry *message.Entry) *message.Match {
		for _, e := range l.Events[message.EventRecorder] {
			if e.Match.Is(entry) {
				return e.Match
			}
		}
		return nil
	}
	switch {
	case len(l.Dumps) > 0:
		return "Pass the Flight Recorder dumps of all ranks. Each rank writes its own, on its own host."
	case said(message.DumpWritten) != nil:
		return "PyTorch wrote Flight Recorder dumps, such as " + said(message.DumpWritten).Text(message.DumpPath) +
			"." + pass
	case said(message.DumpNotWritten) != nil:
		return "PyTorch could not write its Flight Recorder dump to " +
			said(message.DumpNotWritten).Text(message.DumpPath) +
			". Create that folder, or set TORCH_NCCL_DEBUG_INFO_TEMP_FILE to a prefix that every rank can write to."
	case said(message.RecorderOff) != nil:
		return "PyTorch's Flight Recorder was off. For the next run, " + turnOn + "." + pass
	}
	if prefix := l.Variable("TORCH_FR_DUMP_TEMP_FILE").Or(l.Variable("TORCH_NCCL_DEBUG_INFO_TEMP_FILE")); prefix.Known() {
		return "Look for Flight Recorder dumps in " + prefix.Value + "* on each host." + pass
	}
	where := "Look for Flight Recorder dumps on each host: ~/.cache/torch/comm_lib_trace_rank_* from PyTorch 2.9, " +
		"~/.cache/torch/nccl_trace_rank_* in 2.8, and /tmp/nccl_trace_rank_* before."
	isOn := said(message.RecorderOn) != nil
	minor, _ := said(message.TorchRelease).Int(message.TorchMinor)
	if at := slices.IndexFunc(recorderDefaults, func(d recorderDefault) bool { return minor >= d.since }); at >= 0 {
		where = fmt.Sprintf("PyTorch 2.%d writes its Flight Recorder dumps to %s* on each host.",
			minor, recorderDefaults[at].prefix)
		isOn = isOn || recorderDefaults[at].isOn
	}
	if isOn {
		return where + pass
	}
	return where + " If there are none, " + turnOn + "."
}

// unexplainedTimeouts describes timeouts whose waits lead to no culprit. Each rank counts once.
func unexplainedTimeouts(l *launch) *Finding {
	timedOut := filter(l.Participants, func(p *model.Participant) bool { return p.TimedOut })
	if len(timedOut) == 0 {
		return nil
	}
	f := &Finding{
		Message:  "A collective timed out, and the input cannot tell why",
		Evidence: []parse.Line{l.FirstEvent(parsed.EventTimeout)},
	}
	f.Detail = capitalized(nameRanks(timedOut)) + " timed out"
	blocked := filter(l.graph.Waits, func(w *waits.Wait) bool { return len(w.In) > 0 && w.In[0].Who.TimedOut })
	slices.SortStableFunc(blocked, func(a, b *waits.Wait) int { return len(b.In) - len(a.In) })
	switch len(blocked) {
	case 0:
		f.Detail += "."
	case 1:
		f.Detail += " in " + l.nameWait(blocked[0]) + "."
	default:
		f.Detail += fmt.Sprintf(", some in %s and others in %s.", l.nameWait(blocked[0]), l.nameWait(blocked[1]))
		f.Evidence = []parse.Line{lineOfWait(blocked[0]), lineOfWait(blocked[1])}
	}
	suspects := "The watchdog reports the ranks that wait. The culprit is among those that report nothing, or is " +
		"a link or a GPU."
	if silent := l.ranksBesides(timedOut); len(silent) > 0 {
		suspects = fmt.Sprintf("The input has no timeout of %s. The culprit is probably there, but a rank is also silent if it was "+
			"stopped before its own timeout, or if its output is missing.", agree(len(silent), "rank ",
			"ranks ")+words.Ranks(silent))
	}
	f.Detail = sentences(f.Detail, suspects)
	if stalled := l.graph.Cause(waits.Stalled); stalled != nil && len(stalled.Waits) == 1 {
		f.Message = fmt.Sprintf("All %d ranks wait in %s, and the input cannot tell why",
			len(stalled.Direct), l.nameWait(stalled.Waits[0]))
		f.Detail = "No rank is behind and all make the same call, so suspect the network or a GPU, and not the application."
	}
	f.Fix = sentences("Analyse the output of all ranks together, with dmesg -T from each host.", l.dumpAdvice())
	f.Confirm = "While the job hangs, run ncclras on one of its nodes (NCCL 2.24 or later) twice, a minute apart."
	return f
}

// ranksBesides returns the other ranks of the job, where it is known how many there are.
func (l *launch) ranksBesides(these []*model.Participant) []int {
	known := setOf(blame(workersOfParticipants(these)).Ranks)
	var silent []int
	for rank := range min(l.WorldSize(), parsed.MaxRanks) {
		if !known[rank] && len(known) > 0 {
			silent = append(silent, rank)
		}
	}
	return silent
}
