// Package rules names what is wrong with a job, from its model and its replays.
package rules

import (
	"slices"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/replay"
	"github.com/ncclscope/ncclscope/parse"
)

// Severity says how much a finding matters.
type Severity string

// The severities.
const (
	// Error: the job failed, its results may be wrong, or the evidence proves a fault that costs much of its bandwidth.
	Error Severity = "error"
	// Warning: probably costs speed or will break, or the measurement cannot be trusted.
	Warning Severity = "warning"
	// Note: worth knowing, with nothing to fix.
	Note Severity = "note"
)

// Finding is one conclusion of a rule. Its texts are plain, and may quote a log.
type Finding struct {
	Rule string
	Traits
	Severity Severity
	Message  string // the headline: what and where, in one short line
	Detail   string // why we think so, in a sentence or three
	// Hosts and Ranks are the culprits, not the ones that complained.
	Hosts      []string
	Ranks      []int
	Groups     [][]string // of hosts: each pair of a slow link, or each side of a boundary
	Fix        string
	Confirm    string // one experiment that confirms it
	Workaround string // with its price
	CausedBy   string // the rule of which this is a consequence, or empty
	Evidence   []parse.Line
	// Echoes says what else the job printed as a result, each in a clause: "15 ranks timed out in all_reduce 118".
	Echoes []string
	// Repair, if not nil, changes a cluster to what it would be with this
	// fault fixed. It reports whether the fault bears on that cluster at all.
	Repair func(*hardware.Cluster) bool
	// Launches are those whose failure it is about. A finding on speed names none.
	Launches []*model.Launch

	rule *rule
	// variant keeps apart the findings of one rule on launches that failed in different ways.
	variant string
	// reportedOn holds the hosts that complain, which its Message names where no culprit is known.
	reportedOn []string
	// absentFrom holds the launches that were checked by themselves, and in which its rule raised no alarm.
	absentFrom map[*model.Launch]bool
}

// OutcomeOf returns how a launch ended, given that this error explains it. A rule may prove a hang or a failure where
// the launch's output only stops, or ends with its time limit.
func (f Finding) OutcomeOf(launch *model.Launch) model.Outcome {
	switch {
	case launch.Outcome != model.OutcomeUnknown && launch.Outcome != model.Stopped, f.rule == nil,
		!f.rule.aboutFailure(), f.rule.stage == stageStopped:
		return launch.Outcome
	case f.rule.stage <= stageExhaustion, f.rule.stage == stageDeath,
		f.rule.stage != stageHang && slices.ContainsFunc(launch.Warns, isFatal):
		return model.Failed
	}
	return model.Hung
}

func isFatal(w model.Warn) bool { return w.Match.Entry().Effect == message.Fatal }

// Replayed is a benchmark with its replay as configured.
type Replayed struct {
	Benchmark *model.Benchmark
	// Outcomes has one entry for each row of the table, or none where the run cannot be replayed.
	// The entry of a row of size 0 is zero.
	Outcomes []replay.Outcome
	// Lacks says in a sentence why there are no Outcomes, where the benchmark itself does not.
	Lacks string
}

// Standing is how a measurement compares with its expectation.
type Standing string

// The standings.
const (
	Normal Standing = "normal"
	// SlightlyLow is a few percent under the range: worth a look, and no fault.
	SlightlyLow Standing = "slightly-low"
	Slow        Standing = "slow"
	// OtherConfiguration is far above what the known configuration allows, so it was measured on another.
	OtherConfiguration Standing = "other-configuration"
	CannotTell         Standing = "cannot-tell"
)

// Verdict judges one benchmark.
type Verdict struct {
	Standing Standing
	Row      int    // the row that it rests on, or -1; its Outcome's Limit has the arithmetic
	Reason   string // follows the measured and expected figures; for CannotTell, it names what would settle the question
	// Compared is false where the table cannot be held against the replay at all.
	Compared bool
	// Shortfall is the part of the table that falls short beside its plateau, or nil.
	Shortfall *Shortfall
}
