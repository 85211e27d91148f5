package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
)

// echoesOf says what else went wrong in a launch as a result of its cause. Most of a failed job's log is that.
func (l *launch) echoesOf(cause *Finding) []string {
	guiltyRanks, guiltyHosts := setOf(cause.Ranks), setOf(cause.Hosts)
	innocent := func(who model.Worker) bool {
		if len(cause.Ranks) > 0 && who.Rank >= 0 {
			return !guiltyRanks[who.Rank]
		}
		return len(cause.Ranks) > 0 || !guiltyHosts[who.Host]
	}
	var echoes []string
	add := func(workers []model.Worker, what string) {
		if workers = filter(workers, innocent); len(workers) > 0 {
			echoes = append(echoes, countWorkers(workers)+" "+what)
		}
	}
	lost := slices.Concat(
		workersOfWarns(filter(l.warns, func(c *warn) bool { return c.weight() == echo })),
		workersOfEvents(l.Events[parsed.EventPeerLost]),
		workersOfEvents(filter(l.Events[parsed.EventNCCLError], func(e model.Event) bool { return e.Match.Has(message.RemoteExit) })),
	)
	// Its hosts are named, since they are where a reader of the log would look first.
	if lost = filter(lost, innocent); len(distinctRanks(lost)) > 0 {
		echoes = append(echoes, countWorkers(lost)+atHosts(blame(lost).Hosts)+" reported a lost connection")
	} else {
		add(lost, "reported a lost connection")
	}
	add(workersOfEvents(l.Events[parsed.EventTimeout]), "timed out in "+l.awaitedCall())
	add(workersOfEvents(slices.Concat(l.Events[parsed.EventInitTimeout], l.Events[parsed.EventWaited])),
		"timed out waiting for the others")
	if len(cause.Ranks) > 0 {
		if i := slices.IndexFunc(l.Events[parsed.EventExit], func(e model.Event) bool { return e.Code != 0 }); i >= 0 {
			if first := l.Events[parsed.EventExit][i].Who; first.Rank >= 0 && !guiltyRanks[first.Rank] {
				echoes = append(echoes,
					fmt.Sprintf("the launcher reports rank %d as failed, which is only a victim", first.Rank))
			}
		}
	}
	if stop := l.stopReason(); l.Outcome != model.Stopped && stop != nil && stop.Match.Is(message.TimeLimit) {
		echoes = append(echoes, "the job then ran into its time limit")
	}
	return echoes
}

// awaitedCall returns "all_reduce 118" if all timeouts are in one call.
func (l *launch) awaitedCall() string {
	timeouts := l.Events[parsed.EventTimeout]
	differs := func(e model.Event) bool {
		return e.Sequence != timeouts[0].Sequence || e.Operation != timeouts[0].Operation
	}
	if len(timeouts) == 0 || timeouts[0].Sequence < 0 || slices.ContainsFunc(timeouts, differs) {
		return "collectives"
	}
	return fmt.Sprintf("%s %d", cmp.Or(parsed.OperationNamed(timeouts[0].Operation), "operation"), timeouts[0].Sequence)
}

// countWorkers returns "rank 3", "15 ranks", or "other ranks" where their lines do not tell them apart.
func countWorkers(workers []model.Worker) string {
	ranks := distinctRanks(workers)
	switch hosts := blame(workers).Hosts; {
	case len(ranks) == 1:
		return fmt.Sprintf("rank %d", ranks[0])
	case len(ranks) > 1:
		return words.Count(len(ranks), "rank")
	default:
		return cmp.Or(atHostsAfter("ranks", hosts), "other ranks")
	}
}

func atHostsAfter(noun string, hosts []string) string {
	if where := atHosts(hosts); where != "" {
		return noun + where
	}
	return ""
}

// distinctRanks counts each rank once, however many of its lines and threads report the same.
func distinctRanks(workers []model.Worker) []int {
	return slices.Compact(slices.Sorted(slices.Values(blame(workers).Ranks)))
}
