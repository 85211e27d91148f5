package ncclscope

import (
	"slices"

	"github.com/ncclscope/ncclscope/internal/replay"
	"github.com/ncclscope/ncclscope/internal/rules"
)

// Verdict holds a table against the replay with every finding fixed.
// It is the bar of the hardware, which no fault lowers.
type Verdict struct {
	Standing rules.Standing `json:"standing"`
	Reason   string         `json:"reason"`
	// Row is the index of the row that it speaks of.
	Row int `json:"row"`
	// Shortfall is the part of the table that falls short beside its plateau, or nil.
	Shortfall *rules.Shortfall `json:"shortfall"`
}

// judgeOnceFixed returns nil where the table cannot be held against a replay.
func (run benchmarkRun) judgeOnceFixed(healthy []replay.Outcome) *Verdict {
	if healthy == nil {
		return nil
	}
	fixed := run.Replayed
	fixed.Outcomes = slices.Clone(healthy)
	for i := range healthy {
		// That a sound job might have been as slow does not excuse a fault that is known to make it so.
		if healthy[i].BusBandwidth > leastGain*run.Outcomes[i].BusBandwidth {
			fixed.Outcomes[i].Alternative = nil
		}
	}
	verdict := rules.Judge(fixed)
	if !verdict.Compared {
		return nil
	}
	return &Verdict{Standing: verdict.Standing, Reason: verdict.Reason, Row: verdict.Row, Shortfall: verdict.Shortfall}
}
