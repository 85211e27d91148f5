package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

// diagnoseEach runs a check on each launch. Its findings become one for each severity.
func (p *pass) diagnoseEach(check func(*launch) *Finding) {
	causes, suspected := map[*topo.Launch]*Finding{}, map[*topo.Launch]bool{}
	for _, f := range p.earlier {
		for _, l := range f.Launches {
			if causes[l] == nil && f.Severity == Error {
				causes[l] = &f
			}
			suspected[l] = suspected[l] || f.Severity == Warning && f.rule.aboutFailure() && f.rule.stage <= stageConnection
		}
	}
	found := map[Severity][]*Finding{}
	for _, shared := range p.launches {
		l := *shared
		l.cause, l.suspected = causes[l.Launch], suspected[l.Launch]
		if l.explained = l.cause != nil; l.explained && p.rule.yields {
			continue
		}
		finding := check(&l)
		if finding == nil {
			continue
		}
		finding.Severity, finding.Launches = cmp.Or(finding.Severity, p.rule.Severity), []*topo.Launch{l.Launch}
		if finding.Severity != Error && p.rule.yields && l.suspected {
			continue
		}
		if finding.Severity == Error && !l.explained {
			finding.Detail = sentences(finding.Detail, l.fallout(finding))
		}
		found[finding.Severity] = append(found[finding.Severity], finding)
	}
	for _, severity := range []Severity{Error, Warning, Note} {
		if alike := found[severity]; len(alike) > 0 {
			p.report(acrossLaunches(alike))
		}
	}
}

func acrossLaunches(alike []*Finding) Finding {
	merged := *alike[0]
	if len(alike) == 1 {
		return merged
	}
	var hosts []string
	for _, other := range alike[1:] {
		hosts, merged.Launches = append(hosts, other.Hosts...), append(merged.Launches, other.Launches...)
	}
	where := ""
	if len(hosts) > 0 {
		where = ", on " + words.Hosts(hosts)
	}
	merged.Hosts = slices.Concat(merged.Hosts, hosts)
	merged.Evidence = slices.Concat(merged.Evidence, alike[1].Evidence)
	merged.Detail = sentences(merged.Detail, fmt.Sprintf("The same shows in %d other %s%s.", len(alike)-1, agree(len(alike)-1, "launch", "launches"), where))
	return merged
}

// fallout names the hosts that only report the failure of another.
func (l *launch) fallout(cause *Finding) string {
	if len(cause.Hosts) == 0 {
		return ""
	}
	guilty := setOf(cause.Hosts)
	var innocent []string
	for _, c := range l.warns {
		if c.weight() == echo && c.who.Host != "" && !guilty[c.who.Host] {
			innocent = append(innocent, c.who.Host)
		}
	}
	if len(innocent) == 0 {
		return ""
	}
	return "The errors on " + words.Hosts(innocent) + " follow from this."
}

// blameWarns starts a finding whose culprits are the processes that complained.
func blameWarns(complaints []*warn) *Finding {
	finding := blame(workersOfWarns(complaints))
	finding.Evidence = quoteWarns(complaints)
	return finding
}

// blame starts a finding with these culprits.
func blame(culprits []topo.Worker) *Finding {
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

// quoteWarns picks the first complaint, and the first from another host.
func quoteWarns(complaints []*warn) []parse.Line {
	if len(complaints) == 0 {
		return nil
	}
	first := complaints[0]
	for _, c := range complaints {
		if c.who.Host != first.who.Host && c.who.Host != "" {
			return []parse.Line{first.line, c.line}
		}
	}
	return []parse.Line{first.line}
}

// errorIf is the severity of a fault that is certain only where the job is known to have failed.
func errorIf(certain bool) Severity {
	if certain {
		return Error
	}
	return Warning
}
