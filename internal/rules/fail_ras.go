package rules

import (
	"fmt"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// rasDeaths returns the processes that RAS lists as dead, or its count of them where it lists none.
func (l *launch) rasDeaths() []model.Event {
	var dead []model.Event
	death := func(line parse.Line, who model.Worker) {
		event := &parsed.Event{Kind: parsed.EventRAS, Text: line.Text, Rank: -1, GroupRank: -1, Line: line}
		dead = append(dead, model.Event{Event: event, Who: who})
	}
	for _, report := range filter(l.RAS, func(r *parsed.RASReport) bool { return r.Kind == parsed.RASDead }) {
		level := report.Levels[0]
		for _, rank := range level.Ranks {
			death(rank.Line, l.RASWorker(report, rank))
		}
		if len(level.Ranks) == 0 {
			death(level.Line, model.NoWorker)
		}
	}
	return dead
}

// rasTroubles words what RAS reports besides counts and deaths.
var rasTroubles = map[parsed.RASKind]string{
	parsed.RASMissing: "RAS gets no answer from %s",
	parsed.RASError:   "RAS reports an error of NCCL on %s",
	parsed.RASStatus:  "RAS reports that %s of a communicator differ in status",
}

func checkRASErrors(l *launch) *Finding {
	for _, report := range l.RAS {
		wording, isTrouble := rasTroubles[report.Kind]
		if !isTrouble {
			continue
		}
		level := report.Levels[0]
		var named []model.Worker
		lines := []parse.Line{level.Line}
		for _, rank := range level.Ranks {
			named, lines = append(named, l.RASWorker(report, rank)), append(lines, rank.Line)
		}
		f, subject := blame(named), words.Count(level.Count, "rank")
		if report.Kind == parsed.RASStatus {
			subject = "the ranks"
		}
		f.Message, f.Evidence = fmt.Sprintf(wording, subject), lines
		if len(named) > 0 {
			name, _ := nameWorkers(named)
			f.Detail = "It names " + name + "."
		}
		f.Detail = sentences(f.Detail, "A job that is starting or ending shows this for a moment too.")
		f.Confirm = "Run ncclras again in a minute. A process that stays unreachable is then listed as dead."
		return f
	}
	return nil
}
