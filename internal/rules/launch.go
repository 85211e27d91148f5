package rules

import (
	"slices"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/waits"
)

// launch is the model's launch, with what the rules so far have made of it.
type launch struct {
	*model.Launch
	*scope
	onePerHost []*model.Process
	warns      []*warn
	// failed: a framework gave up, or one of the WARNs is taken for fatal. troubled: it failed, or was stopped
	// before it had done any work. finished is the model's Completed.
	failed, troubled, finished bool
	// explained is true where a rule that this one sees has found an error in the launch.
	explained bool
	// suspectedOfHang is true where such a rule has warned that it may hang.
	suspectedOfHang bool
	// cause is the first such error, and suspected is true where such a rule has
	// warned of a cause that it cannot prove.
	cause     *Finding
	suspected bool
	graph     *waits.Graph
}

// weighLaunches weighs the WARNs of each launch. Inputs that describe only machines get one launch that is empty.
func (s *scope) weighLaunches(graphs waits.Graphs) {
	launches := s.job.Launches
	if len(launches) == 0 {
		launches = []*model.Launch{{Env: s.job.Env, Outcome: model.OutcomeUnknown}}
	}
	for _, modelled := range launches {
		l := &launch{Launch: modelled, scope: s, warns: weighWarns(modelled.Warns), finished: modelled.Completed()}
		l.onePerHost, l.graph = model.OnePerHost(modelled.Processes), graphs.Of(modelled)
		l.failed = !l.EndedWithoutError() && (l.GaveUp() || slices.ContainsFunc(l.warns, l.failsOf))
		l.troubled = l.failed || l.StoppedBeforeWork()
		s.launches = append(s.launches, l)
	}
}

// failsOf reports whether a WARN is taken to have ended the launch.
func (l *launch) failsOf(c *warn) bool {
	return c.fatal() && (c.symptom == message.NoSymptom || !l.survived(c))
}

// warnsOf returns the WARNs with one of these symptoms, but for those that follow from an earlier one.
func (l *launch) warnsOf(symptoms ...message.Symptom) []*warn {
	return filter(l.warns, func(c *warn) bool { return !c.late && slices.Contains(symptoms, c.symptom) })
}

func (l *launch) hasClues() bool {
	return slices.ContainsFunc(l.warns, func(c *warn) bool { return c.weight() == clue })
}

func (l *launch) hasWarn(symptoms ...message.Symptom) bool { return len(l.warnsOf(symptoms...)) > 0 }

// mayHang reports whether the launch is troubled, or its log ends before it has done any work.
// So does a log that was cut.
func (l *launch) mayHang() bool { return l.troubled || l.EndsBeforeWork() }
