package text

import (
	"cmp"
	"io"
	"slices"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/rules"
)

// Options says how much to show.
type Options struct {
	// Verbose shows every table, size and line of evidence, and each consequence in full.
	Verbose bool
	// Unrecognized lists the NCCL lines of no known shape.
	Unrecognized bool
}

// sections lists the parts of an analysis, in the order in which they are printed: the verdict first, then the
// measurements, and last what it all rests on. A section starts with an empty line, or prints nothing at all.
var sections = []func(*page){
	(*page).summary,
	(*page).trainingAnswer,
	(*page).causes,
	(*page).fleetInBrief,
	(*page).launches,
	(*page).trainingSuspects,
	(*page).verdicts,
	(*page).links,
	(*page).notes,
	(*page).charts,
	(*page).workloads,
	(*page).trainingLacks,
	(*page).assumed,
	(*page).coverage,
}

// page is one analysis on its way to a terminal, with what its sections share.
type page struct {
	*Printer
	Options
	result *ncclscope.Result
	// alarms counts the findings that come before the first plain note: errors, warnings and their consequences.
	alarms int
	// tables holds the benchmarks that get a verdict and a chart, the worst first, and moreTables counts the rest.
	tables     []ncclscope.Benchmark
	moreTables int
	// assumptions gathers what the sections so far rest on.
	assumptions []string
}

// Analysis prints a result.
func Analysis(w io.Writer, result *ncclscope.Result, options Options) error {
	p := newPage(w, result, options)
	for _, section := range sections {
		section(p)
	}
	return p.Err()
}

func newPage(w io.Writer, result *ncclscope.Result, options Options) *page {
	p := &page{Printer: NewPrinter(w), Options: options, result: result}
	p.TellPathsApart(result)
	p.alarms = slices.IndexFunc(result.Findings, func(f ncclscope.Finding) bool {
		return f.Severity == rules.Note && f.CausedBy == nil
	})
	if p.alarms < 0 {
		p.alarms = len(result.Findings)
	}
	p.chooseTables()
	return p
}

// terse reports whether there is a cause to show. Whatever does not bear on it then takes as little room as it can.
func (p *page) terse() bool { return p.alarms > 0 && !p.Verbose }

func (p *page) summary() {
	line := cmp.Or(p.result.Summary, p.result.Coverage.Summary)
	if ending := p.result.Ending; p.result.Summary == "" && len(p.result.Launches) > 1 {
		line = ending
	} else if ending != "" {
		line = cmp.Or(p.result.Summary, "A job of unknown size") + ", " + ending
	}
	p.Printf("%s\n", p.Faint(line))
}

func (p *page) causes() {
	if p.alarms == 0 && !p.answeredByTraces() {
		p.Printf("\n%s\n", p.Bold(p.result.Headline))
	}
	printFindings(p.Printer, p.result.Findings[:p.alarms], p.Verbose)
}

func (p *page) notes() {
	if notes := p.result.Findings[p.alarms:]; p.terse() {
		printBriefly(p.Printer, notes)
	} else {
		printFindings(p.Printer, notes, p.Verbose)
	}
}

func (p *page) assumed() { printAssumptions(p.Printer, p.assumptions) }

func printAssumptions(p *Printer, assumptions []string) { printList(p, "Assumed", assumptions) }

// printList prints each distinct item under a title, or nothing if there are none.
func printList(p *Printer, title string, items []string) {
	for i, item := range items {
		if i == 0 {
			p.Printf("\n%s\n", p.Bold(title))
		}
		if !slices.Contains(items[:i], item) {
			printItem(p, item)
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
