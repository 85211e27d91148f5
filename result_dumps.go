package ncclscope

import (
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/words"
)

// headlineOfDumps answers for Flight Recorder dumps in which no rule has found a fault.
func headlineOfDumps(launch *model.Launch, progress []Progress) string {
	dumps := len(launch.Dumps)
	waits := len(progress) > 0 && slices.ContainsFunc(progress[0].Rows, func(row RankRow) bool {
		return len(row.WaitsFor) > 0
	})
	switch {
	case len(progress) > 0 && progress[0].Moving:
		return "No hang shows: the job was running when these dumps were taken."
	case dumps < len(launch.Participants) && 2*dumps <= len(launch.Participants):
		return fmt.Sprintf("The dumps of %d of the %d ranks are too few to tell who is at fault. Pass those of all ranks: "+
			"each writes its own, on its own host.", dumps, len(launch.Participants))
	case waits:
		return "Some ranks wait, and the dumps do not show for whom. ncclscope ranks shows where each is."
	case !slices.ContainsFunc(launch.Groups,
		func(g *model.Group) bool { return slices.ContainsFunc(g.Members, hasCalled) }):
		return "The dumps record no call, so they tell nothing. Set TORCH_NCCL_TRACE_BUFFER_SIZE=2000 on every rank."
	default:
		return "No hang shows in the dumps: no rank waits for another."
	}
}

func hasCalled(member model.Progress) bool { return member.Enqueued > 0 || len(member.Calls) > 0 }

// coverageOfDumps returns "Flight Recorder dumps of 15 of 16 ranks", or "" if there are none.
func coverageOfDumps(job *model.Job) string {
	dumps, ranks, stale := 0, 0, 0
	for _, launch := range job.Launches {
		if len(launch.Dumps) > 0 {
			dumps, stale = dumps+len(launch.Dumps), stale+launch.StaleDumps
			ranks += max(len(launch.Participants), len(launch.Dumps))
		}
	}
	if dumps == 0 {
		return ""
	}
	summary := fmt.Sprintf("Flight Recorder dumps of %d of %s", dumps, words.Count(ranks, "rank"))
	if stale > 0 {
		summary += fmt.Sprintf(", and %d of an earlier run that were not used", stale)
	}
	return summary
}
