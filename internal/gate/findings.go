package gate

import (
	"fmt"
	"slices"
	"time"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/parse"
)

// slowRule is the rule that says what the bandwidth check says, which also heeds the policy.
// Its waivers serve that check.
var slowRule = func() string {
	docs := rules.Docs()
	return docs[slices.IndexFunc(docs, func(doc rules.Doc) bool { return doc.Kind == rules.KindShortfall })].ID
}()

func (j *judge) checkFindings() {
	failed := false
	// The bandwidth check speaks for a slow table. Traces can be slow too.
	slowTable := slices.ContainsFunc(j.result.Benchmarks, func(b ncclscope.Benchmark) bool {
		return value(b.Standing) == rules.Slow
	})
	unwaived := map[string]bool{}
	for _, f := range j.result.Findings {
		if f.Kind == rules.KindSkipped {
			j.add(Check{ID: f.Rule, Status: Skipped, Message: f.Message, Advice: f.Detail})
		}
		if f.Severity == rules.Note || f.Kind == rules.KindShortfall && slowTable {
			continue
		}
		check := Check{
			ID: f.Rule, Status: Warned, Message: f.Message, Advice: f.Fix, Hosts: f.Hosts, Evidence: f.Evidence,
		}
		if f.Severity == rules.Error || f.Severity == j.Policy.failOn {
			check.Status = Failed
		}
		if f.CausedBy != nil {
			check.Advice = "A result of " + *f.CausedBy + "."
		}
		check.Waiver = j.waive(f.Rule, f.Hosts)
		// A cause comes before its consequences, so its waiver is known by now.
		if check.Waiver == "" && f.CausedBy != nil && j.waivedRules[*f.CausedBy] {
			check.Waiver = j.waiverReasons[*f.CausedBy]
		}
		if check.Waiver != "" {
			check.Status, j.waiverReasons[f.Rule] = Waived, check.Waiver
		}
		unwaived[f.Rule] = unwaived[f.Rule] || check.Status != Waived
		j.waivedRules[f.Rule] = !unwaived[f.Rule]
		failed = failed || check.Status == Failed
		j.add(check)
	}
	switch {
	case failed:
	case j.Policy.failOn == rules.Warning:
		j.pass("findings", "no error or warning stands")
	default:
		j.pass("findings", "no error stands")
	}
}

// waive returns the reason if waivers of the rule cover every host, and marks them used.
// A fault that names no host is the whole job's.
func (j *judge) waive(rule string, hosts []string) string {
	if !slices.ContainsFunc(j.Policy.waivers, func(w waiver) bool { return w.rule == rule }) {
		return ""
	}
	if len(hosts) == 0 {
		hosts = hostNames(j.result.Hosts)
	}
	if len(hosts) == 0 {
		hosts = []string{""} // which only "*" matches
	}
	var serving []int
	for _, host := range hosts {
		i := slices.IndexFunc(j.Policy.waivers, func(w waiver) bool {
			return w.rule == rule && !w.expired(j.Now) && w.covers(host)
		})
		if i < 0 {
			return ""
		}
		serving = append(serving, i)
	}
	for _, i := range serving {
		j.usedWaivers[i] = true
	}
	return j.Policy.waivers[serving[0]].reason
}

func hostNames(hosts []ncclscope.Host) []string {
	names := make([]string, len(hosts))
	for i, host := range hosts {
		names[i] = host.Name
	}
	return names
}

func (j *judge) checkWaivers() {
	for i, w := range j.Policy.waivers {
		check := Check{ID: "waiver", Subject: w.rule, Status: Warned, Evidence: []parse.Line{w.line}}
		switch stands, fired := j.waivedRules[w.rule]; {
		case w.expired(j.Now):
			check.Message = fmt.Sprintf("the waiver of %s expired on %s", w.rule, w.expires.Format(time.DateOnly))
			check.Advice = "Remove it, or give it a new date."
		case j.usedWaivers[i]:
			continue
		case fired && !stands:
			check.Message = fmt.Sprintf("the waiver of %s is unused: the finding names hosts that it does not cover",
				w.rule)
		default:
			check.Message = fmt.Sprintf("the waiver of %s is unused", w.rule)
			check.Advice = "Remove it if the fault is gone."
		}
		j.add(check)
	}
}
