package rules

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/variables"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

var _ = register(&rule{
	Doc: Doc{
		ID: "env-audit", Severity: Note,
		Title:    "Variables that are misspelt, obsolete, or meant for debugging",
		Evidence: "A variable in the log, on a pasted command line, in nccl.conf or in --env is one or two letters from a real one (a warning, since NCCL ignores it in silence), is not read by the job's version, or is a debugging switch away from its default.",
		NotThis:  "Site settings such as NCCL_SOCKET_IFNAME, NCCL_IB_HCA and NCCL_CROSS_NIC, the variables of PyTorch and of plugins, and a switch that another finding already names.",
		Fix:      "Correct or remove them. ncclscope explain NAME says what each does.",
	},
	stage: stageAudit,
	run: func(p *pass) {
		var misspelt, ignored, debugging remarks
		version, quoted := p.CommonVersion(), p.namedByEarlier()
		for _, name := range slices.Sorted(maps.Keys(p.Settings)) {
			s := p.Settings[name][0]
			variable, known := variables.Lookup(name)
			// What NCCL itself printed it has read, whatever the table says: forks have variables of their own.
			read := len(s.Hosts) > 0
			switch {
			case !known:
				if meant, found := variables.Closest(name); found && !read {
					misspelt.add(name, fmt.Sprintf("%s is probably meant to be %s.", name, meant), p.quote(s))
				}
			case !read && variable.IgnoredBy(version) != "":
				ignored.add(name, fmt.Sprintf("%s %s.", name, variable.IgnoredBy(version)), p.quote(s))
			case variable.Kind == variables.Debugging && awayFromDefault(s, variable) &&
				!strings.Contains(quoted, name) && !p.isPrescribed(s):
				debugging.add(s.String(), fmt.Sprintf("%s: %s", name, variable.Summary), p.quote(s))
			}
		}
		misspelt.report(p, Warning, "NCCL ignores %s, which is probably misspelt",
			"NCCL ignores %s, which are probably misspelt", "Correct the spelling.")
		ignored.report(p, Note, "%s has no effect", "%s have no effect",
			"Remove or rename, so that nobody relies on it.")
		debugging.report(p, Note, "%s is a debugging switch", "%s are debugging switches",
			"Keep such a switch only while it works around a known fault, and try without it after each upgrade.")
	},
})

// remarks collects variables of which the audit says the same.
type remarks struct {
	names, details []string
	evidence       []parse.Line
}

func (r *remarks) add(name, detail string, line parse.Line) {
	r.names, r.details, r.evidence = append(r.names, name), append(r.details, detail), append(r.evidence, line)
}

func (r *remarks) report(p *pass, severity Severity, one, many, fix string) {
	const maxNamed, maxDetailed = 3, 12
	if len(r.names) == 0 {
		return
	}
	names := r.names
	if len(names) > maxNamed {
		names = append(slices.Clone(names[:maxNamed-1]), fmt.Sprintf("%d more", len(names)-maxNamed+1))
	}
	p.report(Finding{
		Severity: severity,
		Message:  fmt.Sprintf(agree(len(r.names), one, many), words.List(names)),
		Detail:   sentences(r.details[:min(len(r.details), maxDetailed)]...),
		Fix:      fix,
		Evidence: r.evidence,
	})
}

// namedByEarlier returns what the findings so far say, to look for variables in.
func (p *pass) namedByEarlier() string {
	var text strings.Builder
	for _, f := range p.earlier {
		text.WriteString(f.Message + " " + f.Detail + " ")
	}
	return text.String()
}

// awayFromDefault reports whether a debugging switch is set to do something.
// Asking for a feature that is on anyway is not.
func awayFromDefault(s *model.Setting, variable variables.Variable) bool {
	return s.Value != "" && s.Value != variable.Default && (!strings.HasSuffix(s.Name, "_ENABLE") || isZero(s))
}
