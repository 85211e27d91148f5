package text

import (
	"fmt"

	"github.com/ncclscope/ncclscope/internal/words"
)

const shownProblems = 5

// coverage says what was read, and what was passed over.
func (p *page) coverage() {
	var lines, unrecognized, overlong, torn int
	var problems []string
	for _, input := range p.result.Inputs {
		lines, unrecognized, overlong = lines+input.NCCLLines, unrecognized+input.UnrecognizedLines, overlong+input.OverlongLines
		torn += input.TornLines
		problems = append(problems, input.Problems...)
	}
	p.Printf("\n%s\n", p.Bold("Read"))
	read := fmt.Sprintf("%s. %s", p.result.Coverage.Summary, words.Count(len(p.result.Inputs), "file"))
	if lines > 0 {
		read += ", " + words.Count(lines, "NCCL line")
	}
	if unrecognized > 0 {
		read += fmt.Sprintf(", %d of no known shape (--unrecognized lists them)", unrecognized)
	}
	if torn > 0 {
		read += fmt.Sprintf(", %d torn by another process's output", torn)
	}
	printItem(p.Printer, read+".")
	if overlong > 0 {
		printItem(p.Printer, fmt.Sprintf("Passed over: %s above the length limit.", words.Count(overlong, "line")))
	}
	for i, problem := range problems {
		if i == shownProblems && !p.Verbose {
			printItem(p.Printer, fmt.Sprintf("%d more like these; --verbose shows them.", len(problems)-i))
			break
		}
		printItem(p.Printer, problem)
	}
	if !p.Unrecognized {
		return
	}
	p.Printf("\n%s\n", p.Bold("NCCL lines of no known shape, one of each"))
	for _, input := range p.result.Inputs {
		for _, line := range input.Unrecognized {
			p.Printf("  %s  %s\n", p.Faint(line.String()), shortened(line.Text))
		}
	}
	if unrecognized == 0 {
		p.Printf("  none\n")
	}
}
