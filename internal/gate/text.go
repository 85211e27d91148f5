package gate

import (
	"fmt"
	"io"
	"strings"

	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/internal/view/text"
)

const (
	margin = 11
	// maxShown bounds the checks of one id and status in the text. The other formats hold them all.
	maxShown = 10
)

var verdictWords = map[Status]string{Passed: "PASS", Failed: "FAIL", Undecided: "UNDECIDED"}

// WriteText writes the verdict on the first line, and then every check.
func (r *Report) WriteText(w io.Writer) error {
	p := text.NewPrinter(w)
	p.Printf("%s %s\n", styled(p, r.Status, verdictWords[r.Status]+":"), p.Bold(r.Headline))
	if r.Analysis != nil {
		p.Wrap(0, r.Analysis.Summary)
	}
	p.Printf("\n")
	r.printHosts(p)
	type group struct {
		id     string
		status Status
	}
	shown, left := map[group]int{}, 0
	for _, check := range r.Checks {
		if check.ID == hostCheck && check.Status == Passed {
			continue
		}
		g := group{check.ID, check.Status}
		if shown[g]++; shown[g] > r.mostShown(check) {
			left++
			continue
		}
		p.Printf("%s%s: %s\n", styled(p, check.Status, fmt.Sprintf("%-*s", margin, check.Status)),
			p.Bold(check.ID), check.Message)
		if check.Status == Passed {
			continue
		}
		for _, line := range check.Evidence[:min(len(check.Evidence), maxEvidence)] {
			p.Printf("%*s%s\n", margin, "", p.Faint(strings.Join(strings.Fields(line.String()+" "+line.Text), " ")))
		}
		p.Wrap(margin, check.remark())
	}
	if left > 0 {
		p.Printf("\n%d more like these are left out; --format json has them all.\n", left)
	}
	return p.Err()
}

func styled(p *text.Printer, status Status, label string) text.Styled {
	switch status {
	case Passed:
		return p.Good(label)
	case Failed:
		return p.Severity(rules.Error, label)
	case Undecided, Warned:
		return p.Severity(rules.Warning, label)
	default:
		return p.Faint(label)
	}
}
