package rules

import (
	"cmp"
	"slices"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/training"
	"github.com/ncclscope/ncclscope/internal/waits"
)

// Check runs every rule. The root cause comes first, and each cause is followed by its consequences.
func Check(job *model.Job, replayed []Replayed) []Finding {
	return Prepare(job, waits.GraphsOf(job))(replayed, training.Of(job)...)
}

// Prepare does the part of Check that needs no replay, so that a large job can be replayed meanwhile.
// It returns the rest, to be called once.
func Prepare(job *model.Job, graphs waits.Graphs) func([]Replayed, ...*training.Recording) []Finding {
	s := newScope(job, graphs)
	return func(replayed []Replayed, recordings ...*training.Recording) []Finding {
		return s.check(registry, replayed, recordings...)
	}
}

func (s *scope) check(rules []*rule, replayed []Replayed, recordings ...*training.Recording) []Finding {
	s.readReplays(replayed)
	s.launchScopes = s.separateLaunches()
	var findings []Finding
	for _, r := range inRunningOrder(rules) {
		earlier := filter(findings, func(f Finding) bool { return r.sees(f.rule) })
		p := &pass{scope: s, recordings: recordings, rule: r, earlier: earlier}
		if r.diagnose != nil {
			p.diagnoseEach(r.diagnose)
		} else {
			r.run(p)
		}
		if r.runsByLaunch() {
			p.checkEachLaunch()
		}
		findings = append(findings, p.findings...)
	}
	linkCauses(findings)
	s.deferSpeed(findings)
	s.explainTimeLimits(findings)
	s.linkToFleet(findings)
	return fleetFirst(causesFirst(findings))
}

// pass is one rule's view of the job.
type pass struct {
	*scope
	recordings []*training.Recording // the runs that traces show
	rule       *rule
	earlier    []Finding // of the rules that it sees
	findings   []Finding // its own
}

// maxEvidence keeps a finding on thousands of ranks as short as one on a single rank.
const maxEvidence = 4

// report adds a finding, with the rule's id, and its usual severity and fix unless the finding has its own.
func (p *pass) report(finding Finding) {
	finding.rule, finding.Rule, finding.Traits = p.rule, p.rule.ID, p.rule.Traits
	finding.Severity = cmp.Or(finding.Severity, p.rule.Severity)
	finding.Fix = cmp.Or(finding.Fix, p.rule.Fix)
	finding.Hosts = slices.Compact(slices.Sorted(slices.Values(finding.Hosts)))
	finding.Ranks = slices.Compact(slices.Sorted(slices.Values(finding.Ranks)))
	finding.Detail = sentences(finding.Detail, p.givenByFlag(finding))
	p.fitAdvice(&finding)
	quoted := finding.Evidence
	finding.Evidence = nil
	for _, line := range quoted {
		quotable := line.Seen() && line.Text != "" && !slices.Contains(finding.Evidence, line)
		if quotable && len(finding.Evidence) < maxEvidence {
			finding.Evidence = append(finding.Evidence, line)
		}
	}
	p.findings = append(p.findings, finding)
}

func isAlarm(f Finding) bool { return f.Severity != Note }

// alarmsOf returns the errors and warnings of these rules, which must be of an earlier stage or among the needs.
func (p *pass) alarmsOf(rules ...*rule) []Finding {
	for _, r := range rules {
		if !p.rule.sees(r) {
			panic("rules: " + p.rule.ID + " reads " + r.ID + ", which is neither of an earlier stage nor among its needs")
		}
	}
	return filter(p.earlier, func(f Finding) bool { return isAlarm(f) && slices.Contains(rules, f.rule) })
}

// fired reports whether one of these rules has raised an error or a warning.
func (p *pass) fired(rules ...*rule) bool { return len(p.alarmsOf(rules...)) > 0 }

// explained reports whether an earlier alarm accounts for an effect.
func (p *pass) explained(e effect) bool {
	return slices.ContainsFunc(p.earlier, func(f Finding) bool { return isAlarm(f) && f.rule.explains&e != 0 })
}

// linkCauses gives each alarm the first alarm that explains it.
func linkCauses(findings []Finding) {
	for i := range findings {
		effect := &findings[i]
		for _, cause := range findings {
			explains := isAlarm(cause) && isAlarm(*effect) && cause.rule.explains&effect.rule.reports != 0
			inReach := !effect.rule.local || shareHost(cause, *effect)
			if explains && inReach && effect.CausedBy == "" && cause.rule != effect.rule &&
				cause.CausedBy != effect.Rule {
				effect.CausedBy = cause.Rule
			}
		}
	}
}

// shareHost reports whether two findings may be about the same host.
func shareHost(cause, effect Finding) bool {
	return len(cause.Hosts) == 0 || len(effect.Hosts) == 0 || slices.ContainsFunc(effect.Hosts, func(host string) bool {
		_, found := slices.BinarySearch(cause.Hosts, host)
		return found
	})
}

// causesFirst orders the findings that have no cause by the gravest severity among them and their consequences.
func causesFirst(findings []Finding) []Finding {
	placed := make([]bool, len(findings))
	var family func(i int) []Finding
	family = func(i int) []Finding {
		placed[i] = true
		members := []Finding{findings[i]}
		for j, f := range findings {
			if !placed[j] && f.CausedBy == findings[i].Rule {
				members = append(members, family(j)...)
			}
		}
		return members
	}
	var families [][]Finding
	for _, rootsOnly := range []bool{true, false} {
		for i := range findings {
			if !placed[i] && (!rootsOnly || findings[i].CausedBy == "") {
				// What is left for the second round names a cause that is not among the findings.
				findings[i].CausedBy = ""
				families = append(families, family(i))
			}
		}
	}
	slices.SortStableFunc(families, func(a, b []Finding) int { return cmp.Compare(gravest(a), gravest(b)) })
	return slices.Concat(families...)
}

func gravest(findings []Finding) int {
	order := []Severity{Error, Warning, Note}
	place := len(order)
	for _, f := range findings {
		place = min(place, slices.Index(order, f.Severity))
	}
	return place
}
