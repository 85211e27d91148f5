package text

import (
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/words"
)

const shownOperations = 6

func (p *page) workloads() {
	timed := func(w ncclscope.Workload) bool { return w.ExpectedMicros != nil }
	for _, communicator := range p.result.Communicators {
		if communicator.Group == nil && p.terse() && !slices.ContainsFunc(communicator.Workload, timed) {
			continue
		}
		printWorkload(p.Printer, communicator, p.Verbose)
		p.assumptions = append(p.assumptions, communicator.Assumptions...)
	}
}

func printWorkload(p *Printer, c ncclscope.Communicator, verbose bool) {
	if len(c.Workload) == 0 {
		return
	}
	if c.Group != nil {
		printTracedWorkload(p, c, verbose)
		return
	}
	title := "Logged operations of communicator " + orText(c.ID, "of unknown id")
	if c.Ranks != nil {
		title += ", " + words.Count(*c.Ranks, "rank")
	}
	p.Printf("\n%s\n", p.Bold(title))
	const layout = "  %-15s %10s %8s  %-20s %13s %12s"
	p.Printf("%s\n", p.Faint(fmt.Sprintf(layout, "collective", "size", "count", "runs as", "expected each", "in all")))
	for i, w := range c.Workload {
		if i == shownOperations && !verbose {
			p.Printf("  %s\n", p.Faint(fmt.Sprintf("%d more; --verbose shows them", len(c.Workload)-i)))
			break
		}
		each, all := unknown, unknown
		if w.ExpectedMicros != nil {
			each, all = words.Duration(*w.ExpectedMicros), words.Duration(w.TotalMicros())
		}
		p.Printf(layout+"\n", w.Collective, words.Size(w.Bytes), fmt.Sprint(w.Count),
			Choice(w.Algorithm, w.Protocol), each, all)
	}
}
