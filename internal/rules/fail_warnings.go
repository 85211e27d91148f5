package rules

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/summary"
)

// The WARNs for which there is no rule. The table of messages says what each usually means.

// firstSeriousWarn returns the first WARN that is neither harmless nor a consequence of another, or nil.
func (l *launch) firstSeriousWarn() *warn {
	for _, c := range l.warns {
		// Frames after a WARN show that it did return an error, whatever the table says.
		returned := c.symptom == message.NoSymptom && c.weight() == tolerated && message.WayToCaller.In(c.Trace...)
		if weight := c.weight(); !c.late && (weight != echo && weight != tolerated || returned) && !l.survived(c) {
			return c
		}
	}
	return nil
}

// survived reports whether the process is known to have gone on after a WARN.
func (l *launch) survived(c *warn) bool {
	process := c.Who.Process
	switch {
	case c.Quoted || process == nil:
		return false
	case c.symptom != message.NoSymptom:
		// Buffered rows can be printed after the failure, so a known fault needs firmer proof.
		returned := message.WayToCaller.In(c.Trace...) || l.HasEvent(parsed.EventNCCLError, parsed.EventTimeout)
		return !returned && (c.weight() == ownFault || c.weight() == clue) && completedAfter(process, c.Line)
	case c.is(message.NoPathToNIC) && !l.endsWith(c):
		return true // some callers only ask whether there is a NIC
	}
	return l.finished || l.WentOnAfter(process, c.Line)
}

// endsWith reports whether NCCL returned an error, and the process printed no other WARN of substance after this one.
func (l *launch) endsWith(c *warn) bool {
	if !message.WayToCaller.In(c.Trace...) && !l.HasEvent(parsed.EventNCCLError) {
		return false
	}
	return !slices.ContainsFunc(c.Who.Process.Messages, func(m summary.Message) bool {
		return m.Warn && m.Match.Entry().Effect == message.Fatal && !c.is(m.Match.Entry()) &&
			parsed.Precedes(c.Line, m.Line())
	})
}

// advice says what to do about a WARN, or nothing for one that no release is known to print.
func (c *warn) advice() string { return cmp.Or(c.Match.Entry().Advice, c.Match.Entry().Part.Advice) }

const ofUnknownOrigin = "No release of NCCL or of the plugins that ncclscope knows prints it, so it is from a newer or a modified build."

func checkUnknownError(l *launch) *Finding {
	first := l.firstSeriousWarn()
	if first == nil || !l.failed && !l.crashed() {
		return nil
	}
	f := blameWarns(filter(l.warns, func(c *warn) bool { return c.Text == first.Text }))
	f.Message = "NCCL failed" + atHosts(f.Hosts) + ": " + excerpt(first.Text)
	f.Detail = cmp.Or(first.Match.Entry().Meaning,
		"This is the first WARN that is not a consequence of another. "+ofUnknownOrigin)
	f.Evidence = append(f.Evidence, l.FirstEvent(parsed.EventNCCLError, parsed.EventTimeout, parsed.EventExit))
	f.Fix = first.advice()
	switch {
	case first.Quoted:
		f.Detail = sentences(f.Detail,
			"The framework quotes only a process's last WARN, so an earlier one may be the cause.")
		f.Confirm = "Run again with " + rerunWithLogs + " on every rank."
	case !l.hasInfoLog():
		f.Confirm = "Run again with " + rerunWithLogs + " on every rank."
	case f.Fix == "":
		f.Fix = "Run once with NVIDIA's own build of NCCL and no plugin, or show this line to whoever made this build."
	}
	if f.Fix == "" {
		f.Confirm = "" // the rule's own fix says the same
	}
	return f
}

var _ = register(&rule{
	Doc: Doc{
		ID: "unknown-warning", Severity: Warning, Title: "NCCL printed a WARN that no other rule is about",
		Evidence: "A WARN that is neither a known cause, a consequence of one, nor known to be harmless. The finding says what it usually means. " +
			"It is a note where the process is seen to go on after it.",
		NotThis: "WARNs that follow from a cause which is reported.",
		Fix:     "If the job failed, run again with " + rerunWithLogs + " on every rank.",
	},
	stage: stageComparison, diagnose: checkOtherWarnings,
})

func checkOtherWarnings(l *launch) *Finding {
	goesOn := func(c *warn) bool {
		return l.survived(c) || l.explained && c.weight() == tolerated && !message.WayToCaller.In(c.Trace...)
	}
	lostPeer := l.hasWarn(message.SaysPeerGone)
	others := filter(l.warns, func(c *warn) bool {
		switch {
		case c.is(message.OFIGuardRemoved, message.TopologyNotOpened), c.is(message.NoPathToNIC) && l.survived(c):
			return false // rules of their own say more
		case l.explained:
			return c.symptom == message.NoSymptom && !c.late && c.weight() != echo && goesOn(c)
		case c.weight() == echo:
			return !l.inTeardown(c) && !lostPeer
		}
		return c.symptom == message.NoSymptom
	})
	if len(others) == 0 {
		return nil
	}
	f := &Finding{}
	shown := filter(others, func(c *warn) bool { return !goesOn(c) })
	if len(shown) == 0 {
		f.Severity, shown = Note, others
	}
	kinds := groupBy(shown, func(c *warn) string { return c.Site })
	slices.SortStableFunc(kinds, func(a, b []*warn) int { return parsed.CompareLines(a[0].Line, b[0].Line) })
	first := kinds[0][0]
	f.Hosts, f.Fix = blameWarns(shown).Hosts, first.advice()
	f.Message = "NCCL warns: " + excerpt(strings.TrimSpace(first.Text))
	f.Detail = cmp.Or(first.Match.Entry().Meaning, ofUnknownOrigin)
	switch {
	case first.weight() == echo:
		f.Detail = "This line is never a cause. It follows from an earlier failure, of this process or a peer, which is not in the input."
		f.Fix = "Analyse the whole logs of all ranks."
	case l.survived(first):
		f.Detail = sentences(f.Detail, "The job went on after it.")
	case first.weight() != tolerated:
		f.Detail = sentences(f.Detail, "The input does not show whether the job went on after it.")
	}
	for _, kind := range kinds[:min(len(kinds), maxEvidence)] {
		f.Evidence = append(f.Evidence, kind[0].Line)
	}
	return f
}

// inTeardown reports whether a consequence of some closed connection belongs to the end of a job that did not fail.
func (l *launch) inTeardown(c *warn) bool {
	if c.weight() != echo || l.failed {
		return false
	}
	return l.finished || c.is(message.ClosedAtTeardown) || c.Who.Process != nil && c.Who.Process.TornDown()
}
