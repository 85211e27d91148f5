package rules

import (
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// failureRules lists the rules for jobs that crash or hang. Their order is that of the diagnosis:
// a fault that a process meets by itself, then processes that disagree, then a peer that cannot be
// reached, and last the question of who is silent. The later ones leave an explained attempt alone.
func failureRules() []*rule {
	return []*rule{
		wrongResults,
		driverTooOld, duplicateGPU, fdLimit, shmTooSmall, mnnvlIMEX, gpuFault,
		cumemHost, nvlsFailed, outOfMemory, memlockLimit, ibProtectionError,
		versionMismatch, netMismatch, linkLayerMixed, nicDown, socketInterface, envMismatch, collectiveMismatch,
		peerDied, roceGID, connectFailed, ibRetryExceeded, straggler, initIncomplete, p2pHang,
		unexplainedFailure, selfCheckFailed, collNetFailed, unknownWarning, harmlessLines,
	}
}

// diagnosing makes a rule's run function from a check of one attempt. The check's findings for
// all attempts become one for each severity, and an error marks its attempt as explained.
func diagnosing(check func(*attempt) *Finding) func(*pass) {
	return func(p *pass) {
		found := map[Severity][]*Finding{}
		for _, a := range p.attempts {
			finding := check(a)
			if finding == nil {
				continue
			}
			if finding.Severity == "" {
				finding.Severity = p.rule.Severity
			}
			if finding.Severity == Error && a.cause == "" {
				a.cause = p.rule.ID
				finding.Detail = sentences(finding.Detail, a.fallout(finding))
			}
			a.suspected = a.suspected || finding.Severity == Warning && p.rule.stage == stageFailure
			found[finding.Severity] = append(found[finding.Severity], finding)
		}
		for _, severity := range []Severity{Error, Warning, Note} {
			if alike := found[severity]; len(alike) > 0 {
				p.report(acrossAttempts(alike))
			}
		}
	}
}

// unlessExplained keeps a check from attempts whose cause is known, and from adding a second suspicion to a likelier one.
func unlessExplained(check func(*attempt) *Finding) func(*attempt) *Finding {
	return func(a *attempt) *Finding {
		if a.cause != "" {
			return nil
		}
		if f := check(a); f != nil && (!a.suspected || f.Severity == "" || f.Severity == Error) {
			return f
		}
		return nil
	}
}

func acrossAttempts(alike []*Finding) Finding {
	merged := *alike[0]
	if len(alike) == 1 {
		return merged
	}
	var hosts []string
	for _, other := range alike[1:] {
		hosts = append(hosts, other.Hosts...)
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
func (a *attempt) fallout(cause *Finding) string {
	if len(cause.Hosts) == 0 {
		return ""
	}
	guilty := setOf(cause.Hosts)
	var innocent []string
	for _, c := range a.complaints {
		if c.symptom.weight() == echo && c.who.host != "" && !guilty[c.who.host] {
			innocent = append(innocent, c.who.host)
		}
	}
	if len(innocent) == 0 {
		return ""
	}
	return "The errors on " + words.Hosts(innocent) + " follow from this."
}

// blaming starts a finding whose culprits are the processes that complained.
func blaming(complaints []*complaint) *Finding {
	finding := accusing(complainers(complaints))
	finding.Evidence = quoting(complaints)
	return finding
}

// accusing starts a finding with these culprits.
func accusing(culprits []party) *Finding {
	finding := &Finding{}
	for _, culprit := range culprits {
		if culprit.host != "" {
			finding.Hosts = append(finding.Hosts, culprit.host)
		}
		if culprit.rank >= 0 {
			finding.Ranks = append(finding.Ranks, culprit.rank)
		}
	}
	return finding
}

// quoting picks the first complaint, and the first from another host.
func quoting(complaints []*complaint) []parse.Line {
	if len(complaints) == 0 {
		return nil
	}
	first := complaints[0]
	for _, c := range complaints {
		if c.who.host != first.who.host && c.who.host != "" {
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
