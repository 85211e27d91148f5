package rules

import (
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
)

// confFlaws says, of a variable's name, what NCCL does with a flawed line and why.
var confFlaws = map[parsed.ConfFlaw]struct{ effect, reason string }{
	parsed.FlawExport: {
		"ignores", `The file is no shell script: NCCL takes "export %s" for the variable's name.`,
	},
	parsed.FlawSpaceInName:  {"ignores", "A space before or after %s becomes a part of the name."},
	parsed.FlawRepeated:     {"ignores", "An earlier line sets %s too, and the first one wins."},
	parsed.FlawQuotes:       {"misreads", "The quotes stay in the value of %s, and a number in quotes reads as 0."},
	parsed.FlawSpaceInValue: {"misreads", "The space beside the value of %s stays in it."},
	parsed.FlawComment:      {"misreads", "The comment after the value of %s stays in it."},
	parsed.FlawExpansion:    {"misreads", "Nothing in the value of %s is expanded: $ and ~ stand for themselves."},
}

var _ = register(&rule{
	Doc: Doc{
		ID: "conf-misread", Severity: Warning,
		Title: "NCCL ignores or misreads a line of nccl.conf",
		Evidence: "A line of nccl.conf has export, quotes, a space around its name or value, a comment after a text value, " +
			"or a shell variable; or it sets a variable a second time. NCCL splits a line at its first =, trims nothing, and keeps the first value.",
		NotThis: "NCCL_SOCKET_IFNAME==eth0, whose second = asks for an exact name. A space or a comment after a number. " +
			"A variable that the job's log shows with the value that was meant, as when a shell also reads the file.",
		Fix: "Write each line as NAME=value and nothing else, and each variable once.",
	},
	stage: stageTuning,
	run: func(p *pass) {
		var flawed []parsed.FlawedSetting
		var hosts []*model.Host
		for _, input := range p.job.Inputs {
			if own := filter(input.Documents.FlawedSettings, p.tookNoEffect); len(own) > 0 {
				flawed, hosts = append(flawed, own...), append(hosts, input.Host)
			}
		}
		if len(flawed) == 0 {
			return
		}
		first, flaw := flawed[0].Setting, confFlaws[flawed[0].Flaw]
		finding := Finding{
			Hosts: hostNames(hosts),
			Message: fmt.Sprintf("NCCL %s the line of nccl.conf that sets %s to %s", flaw.effect, first.Name,
				words.Printable(first.Value)),
			Confirm: "With NCCL_DEBUG=INFO in the environment, NCCL prints most variables as it has read them.",
		}
		told := map[parsed.ConfFlaw]bool{}
		for _, line := range flawed {
			if !told[line.Flaw] && len(told) < maxEvidence {
				told[line.Flaw] = true
				finding.Detail = sentences(finding.Detail, fmt.Sprintf(confFlaws[line.Flaw].reason, line.Setting.Name))
				finding.Evidence = append(finding.Evidence, line.Setting.Line)
			}
		}
		if more := len(flawed) - len(told); more > 0 {
			finding.Detail = sentences(finding.Detail,
				fmt.Sprintf("%s %s such a flaw.", words.Count(more, "more line"), agree(more, "has", "have")))
		}
		p.report(finding)
	},
})

// tookNoEffect reports whether no process printed the value that a flawed line was meant to set.
func (s *scope) tookNoEffect(flawed parsed.FlawedSetting) bool {
	return !slices.ContainsFunc(s.Settings[flawed.Setting.Name], func(printed *model.Setting) bool {
		return len(printed.Hosts) > 0 && printed.Value == flawed.Setting.Value
	})
}
