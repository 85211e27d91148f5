package text

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/rules"
)

// Options says how much to show.
type Options struct {
	// Verbose shows every table, size and line of evidence, and each consequence in full.
	Verbose bool
	// Unrecognized lists the NCCL lines of no known shape.
	Unrecognized bool
}

// Without Verbose, so that the answer is not buried.
const (
	shownVerdicts = 12
	shownCharts   = 2
	shownProblems = 5
)

// Analysis prints the verdict first, then the measurements, and last what it all rests on.
func Analysis(w io.Writer, result *ncclscope.Result, options Options) error {
	p := NewPrinter(w)
	p.Printf("%s\n", p.Faint(cmp.Or(result.Summary, result.Coverage.Summary)))
	alarms := slices.IndexFunc(result.Findings, func(f ncclscope.Finding) bool { return f.Severity == rules.Note && f.CausedBy == nil })
	if alarms < 0 {
		alarms = len(result.Findings)
	}
	if alarms == 0 {
		p.Printf("\n%s\n", p.Bold(result.Headline))
	}
	printFindings(p, result.Findings[:alarms], options.Verbose)
	// Beside a cause, whatever does not bear on it takes as little room as it can.
	terse := alarms > 0 && !options.Verbose
	benchmarks := slices.DeleteFunc(slices.Clone(result.Benchmarks), func(b ncclscope.Benchmark) bool { return terse && len(b.Rows) == 0 })
	benchmarks = printVerdicts(p, benchmarks, alarms > 0, options.Verbose)
	if terse {
		printBriefly(p, result.Findings[alarms:])
	} else {
		printFindings(p, result.Findings[alarms:], options.Verbose)
	}

	charts := 0
	for _, benchmark := range benchmarks {
		if (options.Verbose || charts < shownCharts) && printChart(p, benchmark, options.Verbose) {
			charts++
		}
	}
	var assumptions []string
	for _, benchmark := range benchmarks {
		if len(benchmark.Rows) > 0 {
			assumptions = append(assumptions, benchmark.Assumptions...)
		}
	}
	for _, communicator := range result.Communicators {
		if terse && !slices.ContainsFunc(communicator.Workload, func(w ncclscope.Workload) bool { return w.ExpectedMicros != nil }) {
			continue
		}
		printWorkload(p, communicator, options.Verbose)
		assumptions = append(assumptions, communicator.Assumptions...)
	}
	printAssumptions(p, assumptions)
	printCoverage(p, result, options)
	return p.Err()
}

func printAssumptions(p *Printer, assumptions []string) {
	for i, assumption := range assumptions {
		if i == 0 {
			p.Printf("\n%s\n", p.Bold("Assumed"))
		}
		if !slices.Contains(assumptions[:i], assumption) {
			printItem(p, assumption)
		}
	}
}

func printItem(p *Printer, text string) {
	bullet := "-"
	for _, line := range wrapped(text, Width-4) {
		p.Printf("  %s %s\n", bullet, line)
		bullet = " "
	}
}

func printCoverage(p *Printer, result *ncclscope.Result, options Options) {
	var lines, unrecognized, overlong, torn int
	var problems []string
	for _, input := range result.Inputs {
		lines, unrecognized, overlong = lines+input.NCCLLines, unrecognized+input.UnrecognizedLines, overlong+input.OverlongLines
		torn += input.TornLines
		problems = append(problems, input.Problems...)
	}
	p.Printf("\n%s\n", p.Bold("Read"))
	read := fmt.Sprintf("%s. %s", result.Coverage.Summary, words.Count(len(result.Inputs), "file"))
	if lines > 0 {
		read += ", " + words.Count(lines, "NCCL line")
	}
	if unrecognized > 0 {
		read += fmt.Sprintf(", %d of no known shape (--unrecognized lists them)", unrecognized)
	}
	if torn > 0 {
		read += fmt.Sprintf(", %d torn by another process's output", torn)
	}
	printItem(p, read+".")
	if overlong > 0 {
		printItem(p, fmt.Sprintf("Passed over: %s above the length limit.", words.Count(overlong, "line")))
	}
	for i, problem := range problems {
		if i == shownProblems && !options.Verbose {
			printItem(p, fmt.Sprintf("%d more like these; --verbose shows them.", len(problems)-i))
			break
		}
		printItem(p, problem)
	}
	if !options.Unrecognized {
		return
	}
	p.Printf("\n%s\n", p.Bold("NCCL lines of no known shape, one of each"))
	for _, input := range result.Job.Inputs {
		for _, line := range input.Unrecognized {
			p.Printf("  %s  %s\n", p.Faint(line.String()), shortened(line.Text))
		}
	}
	if unrecognized == 0 {
		p.Printf("  none\n")
	}
}

const shownOperations = 6

func printWorkload(p *Printer, c ncclscope.Communicator, verbose bool) {
	if len(c.Workload) == 0 {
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
		p.Printf(layout+"\n", w.Collective, words.Size(w.Bytes), fmt.Sprint(w.Count), Choice(w.Algorithm, w.Protocol), each, all)
	}
}
