package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// diagnoseEach runs a check on each launch. Its findings become one for each severity and variant.
func (p *pass) diagnoseEach(check func(*launch) *Finding) {
	known := map[*model.Launch][]Finding{}
	for _, f := range p.earlier {
		for _, l := range f.Launches {
			known[l] = append(known[l], f)
		}
	}
	found := map[Severity][]*Finding{}
	for _, shared := range p.launches {
		if finding := p.diagnose(shared.knowing(known[shared.Launch]), check); finding != nil {
			found[finding.Severity] = append(found[finding.Severity], finding)
		}
	}
	for _, severity := range []Severity{Error, Warning, Note} {
		for _, alike := range groupBy(found[severity], func(f *Finding) string { return f.variant }) {
			p.report(acrossLaunches(alike))
		}
	}
}

// knowing returns a copy of the launch for a rule that sees these findings on it.
func (l *launch) knowing(earlier []Finding) *launch {
	own := *l
	for i, f := range earlier {
		if f.Severity == Error && own.cause == nil {
			own.cause, own.explained = &earlier[i], true
		}
		if f.Severity == Warning && f.rule.aboutFailure() {
			own.suspected = own.suspected || f.rule.stage <= stageConnection
			own.suspectedOfHang = own.suspectedOfHang || f.rule.stage == stageHang
		}
	}
	return &own
}

func (p *pass) diagnose(l *launch, check func(*launch) *Finding) *Finding {
	if l.explained && p.rule.yields {
		return nil
	}
	f := check(l)
	if f == nil {
		return nil
	}
	f.Severity, f.Launches = cmp.Or(f.Severity, p.rule.Severity), []*model.Launch{l.Launch}
	if f.Severity == Error && p.rule.readsWarns() && l.outlived(f) {
		f.Severity, f.Detail = Warning, sentences(f.Detail, "The job went on after it.")
	}
	if f.Severity != Error && p.rule.yields && l.suspected {
		return nil
	}
	if f.Severity == Error && !l.explained && p.rule.hasEchoes() {
		f.Echoes = l.echoesOf(f)
	}
	return f
}

// outlived reports whether the launch has gone on after what a finding quotes: to its end, to another communicator,
// or until the application raised an exception of its own with no error of NCCL in between.
func (l *launch) outlived(f *Finding) bool {
	if l.Outcome == model.Finished {
		return true
	}
	quoted := filter(l.warns, func(c *warn) bool { return !c.Quoted && slices.Contains(f.Evidence, c.Line) })
	if len(quoted) > 0 && !slices.ContainsFunc(quoted, func(c *warn) bool { return !l.survived(c) }) {
		return true
	}
	return len(quoted) > 0 && len(l.Causes) > 0 && l.Causes[0].Kind == parsed.EventException &&
		l.Causes[0].Proof == model.Certain &&
		!l.HasEvent(parsed.EventNCCLError, parsed.EventTimeout) && l.Causes[0].Traceback.Frame() != ""
}

func acrossLaunches(alike []*Finding) Finding {
	merged := *alike[0]
	if len(alike) == 1 {
		return merged
	}
	var hosts, reportedOn []string
	for _, other := range alike[1:] {
		hosts, merged.Launches = append(hosts, other.Hosts...), append(merged.Launches, other.Launches...)
		reportedOn = append(reportedOn, other.reportedOn...)
	}
	where := ""
	if len(hosts) > 0 {
		where = ", on " + words.Hosts(hosts)
	}
	if first := atHosts(merged.reportedOn); first != "" {
		merged.Message = strings.Replace(merged.Message, first, atHosts(slices.Concat(merged.reportedOn, reportedOn)),
			1)
	}
	merged.Hosts = slices.Concat(merged.Hosts, hosts)
	merged.Evidence = slices.Concat(merged.Evidence, alike[1].Evidence)
	merged.Detail = sentences(merged.Detail,
		fmt.Sprintf("The same shows in %d other %s%s.", len(alike)-1, agree(len(alike)-1, "launch", "launches"), where))
	return merged
}

// blameWarns starts a finding whose culprits are the processes that complained.
func blameWarns(warns []*warn) *Finding {
	finding := blame(workersOfWarns(warns))
	finding.Evidence = quoteWarns(warns)
	return finding
}

// blame starts a finding with these culprits.
func blame(culprits []model.Worker) *Finding {
	finding := &Finding{}
	for _, culprit := range culprits {
		if culprit.Host != "" {
			finding.Hosts = append(finding.Hosts, culprit.Host)
		}
		if culprit.Rank >= 0 {
			finding.Ranks = append(finding.Ranks, culprit.Rank)
		}
	}
	return finding
}

// quoteWarns picks the first WARN, and the first from another host.
func quoteWarns(warns []*warn) []parse.Line {
	if len(warns) == 0 {
		return nil
	}
	first := warns[0]
	for _, c := range warns {
		if c.Who.Host != first.Who.Host && c.Who.Host != "" {
			return []parse.Line{first.Line, c.Line}
		}
	}
	return []parse.Line{first.Line}
}

// errorIf is the severity of a fault that is certain only where the job is known to have failed.
func errorIf(certain bool) Severity {
	if certain {
		return Error
	}
	return Warning
}
