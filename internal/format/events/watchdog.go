package events

import (
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parsed"
)

// watchdogLog knows what each rank's watchdog has said of the call that timed out. PyTorch says it in up to five lines:
// the timeout, two with the counters, the timeout again with its group, and once more as the process aborts.
// Two of them hold it all, and a job may have a hundred thousand ranks.
type watchdogLog struct {
	timeouts map[timedOutCall]counters
	// named holds the calls whose group is known, without the global rank, which the last line lacks.
	named map[callInGroup]bool
}

// timedOutCall is one rank's call.
type timedOutCall struct {
	host                 uint64 // a hash
	rank, groupRank, pid int32
	sequence             int64
}

type callInGroup struct {
	timedOutCall
	group uint64 // a hash
}

// counters is what the lines after a timeout add to it.
type counters struct {
	group               uint64 // a hash, or 0
	enqueued, completed int64
}

// repeats takes note of a watchdog's line, and reports whether the rank's earlier lines have told all that it tells.
func (log *watchdogLog) repeats(e *parsed.Event) bool {
	isTimeout := e.Kind == parsed.EventTimeout
	namesCall := (isTimeout || e.Kind == parsed.EventProgress) && e.Sequence >= 0 && e.GroupRank >= 0
	if !namesCall || e.Traceback != nil || e.Match.Has(message.LibraryVersion) {
		return false
	}
	if log.timeouts == nil {
		log.timeouts, log.named = map[timedOutCall]counters{}, map[callInGroup]bool{}
	}
	call := timedOutCall{wording(e.Host, true), int32(e.Rank), int32(e.GroupRank), int32(e.PID), e.Sequence}
	inGroup := callInGroup{call, wording(e.Group, true)}
	inGroup.rank = -1

	before, timedOut := log.timeouts[call]
	after := before
	if e.Group != "" {
		after.group = inGroup.group
	}
	if !isTimeout {
		after.enqueued, after.completed = e.Enqueued, e.Completed
	}
	if timedOut && after == before || isTimeout && e.Rank < 0 && log.named[inGroup] {
		return true
	}
	if timedOut || isTimeout {
		if log.timeouts[call] = after; e.Group != "" {
			log.named[inGroup] = true
		}
	}
	return false
}
