package text

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/rules"
)

// margin is the width of the column that holds a severity or a standing.
const margin = 9

const (
	shownEvidence = 2
	longestQuote  = 320
)

// Findings prints each cause in full, with its consequences beneath it in a line each.
func Findings(p *Printer, findings []ncclscope.Finding) { printFindings(p, findings, false) }

func printFindings(p *Printer, findings []ncclscope.Finding, verbose bool) {
	for _, finding := range findings {
		if finding.CausedBy != nil && !verbose {
			p.Wrap(margin, fmt.Sprintf("↳ As a result: %s (%s)", finding.Message, finding.Rule))
			continue
		}
		printGist(p, finding)
		evidence := finding.Evidence
		if !verbose && finding.Severity != rules.Note {
			evidence = evidence[:min(shownEvidence, len(evidence))]
		}
		for _, line := range evidence {
			if !verbose {
				line.Text = shortened(line.Text)
			}
			p.Printf("%*s%s  %s\n", margin, "", p.Faint(p.place(line, verbose)), line.Text)
		}
		if len(finding.Echoes) > 0 {
			p.Wrap(margin, "↳ As a result: "+strings.Join(finding.Echoes, "; ")+".")
		}
		if finding.StepCost != nil {
			p.Wrap(margin, "Cost: "+finding.StepCost.String())
		} else if finding.Cost != nil {
			p.Wrap(margin, "Cost: "+finding.Cost.String())
		}
		if finding.CausedBy != nil {
			p.Wrap(margin, "A result of "+*finding.CausedBy+".")
		}
		if finding.Fix != "" && (finding.Severity != rules.Note || verbose) {
			p.Wrap(margin, "Fix: "+finding.Fix)
		}
		if finding.Confirm != nil {
			p.Wrap(margin, "Check: "+*finding.Confirm)
		}
		if finding.Workaround != nil {
			p.Wrap(margin, "Workaround: "+*finding.Workaround)
		}
	}
}

// printBriefly prints notes without their evidence.
func printBriefly(p *Printer, notes []ncclscope.Finding) {
	for _, note := range notes {
		printGist(p, note)
	}
}

func printGist(p *Printer, finding ncclscope.Finding) {
	p.Printf("\n")
	printTitle(p, p.Severity(finding.Severity, fmt.Sprintf("%-*s", margin, finding.Severity)),
		finding.Message, finding.Rule)
	p.Wrap(margin, finding.Detail)
}

// printTitle prints a headline beside its label, with a tag at the right edge.
func printTitle(p *Printer, label Styled, title, tag string) {
	lines := wrapped(title, Width-margin-columns(tag)-2)
	for i, line := range lines {
		if i == 0 {
			p.Printf("%s%s%*s%s\n", label, p.Bold(line), max(2, Width-margin-columns(line)-columns(tag)), "",
				p.Faint(tag))
		} else {
			p.Printf("%*s%s\n", margin, "", p.Bold(line))
		}
	}
}

// sourceFolders is where a vendored NCCL was built, which can be longer than the message after it.
var sourceFolders = regexp.MustCompile(`(\] )/\S*/(\S+ NCCL WARN)`)

func shortened(text string) string {
	text = sourceFolders.ReplaceAllString(text, "$1…/$2")
	if runes := []rune(text); len(runes) > longestQuote {
		return string(runes[:longestQuote]) + "…"
	}
	return text
}
