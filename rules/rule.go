package rules

import (
	"cmp"
	"slices"

	"github.com/ncclscope/ncclscope/topo"
)

// Doc is a rule's one text. It feeds both the explain command and the rules page.
type Doc struct {
	ID       string
	Severity Severity // the usual one
	Title    string
	Evidence string // what makes it fire
	NotThis  string // the look-alikes that do not
	Fix      string
}

// stage orders findings of equal severity: a cause of an earlier stage leaves those of a later one no chance to matter.
type stage int

const (
	stageWrongResults stage = iota
	stageFailure
	stageFailureSymptom
	stageInvalidRun
	stageHardware
	stageRoute
	stageTuning
	stageMeasurement
	stageRemark
)

// rule is one check. Its run function reports through the pass, and never prints or opens a file.
type rule struct {
	Doc
	stage stage
	// explains lists the rules whose findings are consequences of this one's, when both fire.
	explains []string
	// local is true where only a fault of the same host can explain its findings.
	local bool
	// byLaunch has it check each launch by itself too, as all rules on routes and tuning do.
	byLaunch bool
	run      func(*pass)
}

// pass is one rule's view of the job.
type pass struct {
	*survey
	// earlier holds the findings of the rules that have already run: those of earlier stages, and those listed before.
	earlier  []Finding
	rules    map[string]*rule // by id
	rule     *rule
	findings []Finding
}

// maxEvidence keeps a finding on thousands of ranks as short as one on a single rank.
const maxEvidence = 4

// report adds a finding, with the rule's id, and its usual severity and fix unless the finding has its own.
func (p *pass) report(finding Finding) {
	finding.Rule = p.rule.ID
	finding.Severity = cmp.Or(finding.Severity, p.rule.Severity)
	finding.Fix = cmp.Or(finding.Fix, p.rule.Fix)
	finding.Hosts = slices.Compact(slices.Sorted(slices.Values(finding.Hosts)))
	finding.Ranks = slices.Compact(slices.Sorted(slices.Values(finding.Ranks)))
	finding.Detail = sentences(finding.Detail, p.givenByFlag(finding))
	quoted := finding.Evidence
	finding.Evidence = nil
	for _, line := range quoted {
		if line.Seen() && line.Text != "" && len(finding.Evidence) < maxEvidence && !slices.Contains(finding.Evidence, line) {
			finding.Evidence = append(finding.Evidence, line)
		}
	}
	p.findings = append(p.findings, finding)
}

// fired reports whether one of these rules has already raised an error or a warning.
func (p *pass) fired(ids ...string) bool {
	return slices.ContainsFunc(p.earlier, func(f Finding) bool { return f.Severity != Note && slices.Contains(ids, f.Rule) })
}

// explained reports whether an alarm so far accounts for the findings of this rule.
func (p *pass) explained(id string) bool {
	return slices.ContainsFunc(p.earlier, func(f Finding) bool { return f.Severity != Note && slices.Contains(p.rules[f.Rule].explains, id) })
}

// failed reports whether the job is found to have crashed or hung.
func (p *pass) failed() bool {
	return slices.ContainsFunc(p.earlier, func(f Finding) bool { return f.Severity == Error && p.rules[f.Rule].aboutFailure() })
}

func (r *rule) aboutFailure() bool { return r.stage == stageFailure || r.stage == stageFailureSymptom }

func allRules() []*rule {
	all := slices.Concat(failureRules(), slownessRules())
	slices.SortStableFunc(all, func(a, b *rule) int { return cmp.Compare(a.stage, b.stage) })
	return all
}

// Docs describes every rule, by id.
func Docs() []Doc {
	var docs []Doc
	for _, r := range allRules() {
		docs = append(docs, r.Doc)
	}
	slices.SortFunc(docs, func(a, b Doc) int { return cmp.Compare(a.ID, b.ID) })
	return docs
}

// Check runs every rule. The root cause comes first, and each cause is followed by its consequences.
func Check(job *topo.Job, replayed []Replayed) []Finding { return Prepare(job)(replayed) }

// Prepare does the part of Check that needs no replay, so that a large job can be replayed meanwhile.
// It returns the rest, to be called once.
func Prepare(job *topo.Job) func([]Replayed) []Finding { return newSurvey(job).check }

func (s *survey) check(replayed []Replayed) []Finding {
	s.readReplays(replayed)
	s.launches = s.separateLaunches()
	all := allRules()
	p := &pass{survey: s, rules: map[string]*rule{}}
	for _, r := range all {
		p.rules[r.ID] = r
	}
	for _, r := range all {
		p.rule, p.findings = r, nil
		r.run(p)
		if r.byLaunch || r.stage == stageRoute || r.stage == stageTuning {
			p.checkEachLaunch()
		}
		p.earlier = append(p.earlier, p.findings...)
	}
	p.linkCauses()
	p.deferSpeed()
	return causesFirst(p.earlier)
}

// linkCauses gives each alarm the first alarm that explains it.
func (p *pass) linkCauses() {
	for i := range p.earlier {
		effect := &p.earlier[i]
		for _, cause := range p.earlier {
			if effect.CausedBy == "" && effect.Severity != Note && cause.Severity != Note && cause.CausedBy != effect.Rule &&
				slices.Contains(p.rules[cause.Rule].explains, effect.Rule) && (!p.rules[effect.Rule].local || shareHost(cause, *effect)) {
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

// deferSpeed makes notes of the findings about speed in a job that failed before it measured anything, unless they bear on the failure.
func (p *pass) deferSpeed() {
	if !p.failed() || slices.ContainsFunc(p.job.Benchmarks, func(b *topo.Benchmark) bool { return len(b.Table.Rows) > 0 }) {
		return
	}
	causes := map[string]bool{}
	for _, f := range p.earlier {
		if p.rules[f.Rule].aboutFailure() {
			causes[f.CausedBy] = true
		}
	}
	for i, f := range p.earlier {
		cause := p.rules[f.CausedBy]
		if p.rules[f.Rule].stage >= stageHardware && !causes[f.Rule] && (cause == nil || !cause.aboutFailure()) {
			p.earlier[i].Severity = Note
		}
	}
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
