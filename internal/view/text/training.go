package text

import (
	"fmt"
	"math"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/words"
)

// shownRecordings bounds the traced runs without Verbose.
const shownRecordings = 3

// trainingAnswer comes before the findings, as they are its details.
func (p *page) trainingAnswer() {
	for i, t := range p.result.Training {
		if i == shownRecordings && !p.Verbose {
			p.Printf("\n%s\n",
				p.Faint(words.Count(len(p.result.Training)-i, "more traced run")+"; --verbose shows them"))
			return
		}
		if len(p.result.Training) > 1 {
			p.Printf("\n%s\n", p.Faint(t.Summary+"  "+p.place(t.Source, p.Verbose)))
		} else if t.Summary != p.result.Summary {
			p.Printf("%s\n", p.Faint(t.Summary))
		}
		p.Printf("\n")
		for _, line := range wrapped(t.Answer, Width) {
			p.Printf("%s\n", p.Bold(line))
		}
		p.Printf("\n")
		printStep(p.Printer, t)
	}
}

func (p *page) answeredByTraces() bool {
	return len(p.result.Training) > 0 && p.result.Headline == p.result.Training[0].Answer
}

func printStep(p *Printer, t ncclscope.Training) {
	const barWidth = 12
	whole := t.ExposedMicros
	if t.StepMicros != nil {
		whole = *t.StepMicros
	}
	row := func(title string, micros float64, detail string) {
		share := micros / max(whole, 1)
		bar := strings.Repeat("█", int(math.Round(min(1, share)*barWidth)))
		line := fmt.Sprintf("  %-46s %8s %5.1f%%  %s", title, words.Duration(micros), 100*share,
			strings.TrimSpace(bar+" "+detail))
		if micros == 0 {
			line = fmt.Sprintf("  %-46s %8s", title, "none")
		}
		p.Printf("%s\n", strings.TrimRight(line, " "))
	}
	heading := func(title string) { p.Printf("%-48s %8s\n", title, words.Duration(whole)) }
	switch {
	case t.StepMicros == nil:
		heading("Time in NCCL, on the average rank")
	case t.Steps == nil:
		heading("The recorded time, on the average rank")
	default:
		heading("A step, on the average rank")
	}
	indent := ""
	if t.StepMicros != nil {
		row("computation", *t.ComputeMicros, "")
		row("no kernel: waiting for the CPU, or copying", *t.IdleMicros, "")
		row("communication that computation does not hide", t.ExposedMicros, "")
		indent = "  "
	}
	for _, part := range t.Parts {
		row(indent+part.Title, part.Micros, part.Detail)
	}
	if hidden := t.CommunicationMicros - t.ExposedMicros; hidden > whole/100 {
		p.Printf("  %s\n",
			p.Faint(fmt.Sprintf("Another %s of NCCL's kernels runs beside other work.", words.Duration(hidden))))
	}
}

func (p *page) trainingSuspects() {
	for _, t := range p.result.Training {
		if t.NextStep != nil {
			p.Printf("\n")
			printSuspects(p.Printer, TransferSuspectsIntroduction(t), t.Suspicion)
		}
	}
}

// TransferSuspectsIntroduction says what the suspects for a run's slow transfers are, or that none fits.
func TransferSuspectsIntroduction(t ncclscope.Training) string {
	return "Why are the transfers slow? " + suspectsHeading(t.Suspicion)
}

func (p *page) trainingLacks() {
	var lacks []string
	for _, t := range p.result.Training {
		lacks = append(lacks, t.Lacks...)
	}
	printList(p.Printer, "Limits of these traces", lacks)
}

func printTracedWorkload(p *Printer, c ncclscope.Communicator, verbose bool) {
	p.Printf("\n%s\n", p.Bold("Traced operations of "+*c.Group))
	const layout = "  %-15s %10s %6s %11s %11s %10s  %-18s %s"
	p.Printf("%s\n", p.Faint(fmt.Sprintf(layout, "collective", "size", "count", "waited", "transfer", "expected", "would run as", "verdict")))
	duration := func(micros *float64) string {
		if micros == nil {
			return unknown
		}
		return words.Duration(*micros)
	}
	for i, w := range c.Workload {
		if i == shownOperations && !verbose {
			p.Printf("  %s\n", p.Faint(fmt.Sprintf("%d more; --verbose shows them", len(c.Workload)-i)))
			break
		}
		collective, size, transfer := string(w.Collective), words.Size(w.Bytes), duration(w.MeasuredMicros)
		if collective == "" {
			collective = unknown
		}
		if w.Bytes == 0 {
			size = unknown
		}
		if w.UpperBound {
			transfer = "≤ " + transfer
		}
		p.Printf(layout+"\n", collective, size, fmt.Sprint(w.Count), duration(w.WaitedMicros), transfer,
			duration(w.ExpectedMicros),
			Choice(w.Algorithm, w.Protocol), strings.ReplaceAll(orText(w.Standing, unknown), "-", " "))
	}
}
