package text

import (
	"fmt"
	"io"
	"slices"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/words"
)

// Predictions prints what each cluster should measure: the peaks first, then each by size.
func Predictions(w io.Writer, predictions []ncclscope.Benchmark) error {
	p := NewPrinter(w)
	sideBySide := slices.ContainsFunc(predictions, func(b ncclscope.Benchmark) bool {
		return b.Machine != predictions[0].Machine
	})
	var assumptions []string
	for _, b := range predictions {
		row := b.Rows[*b.KeyRow]
		title := b.Hardware.Summary
		if sideBySide {
			title = b.Machine + ": " + title
		}
		p.Printf("%s\n", p.Bold(title))
		p.Wrap(2, fmt.Sprintf("%s at %s: expect %s GB/s (%s to %s), as %s.", *b.Collective, words.Size(row.Bytes),
			figure(row.ExpectedBusBW), figure(row.LowBusBW), figure(row.HighBusBW), Choice(row.Algorithm,
				row.Protocol)))
		printLimit(p, 2, b)
		assumptions = append(assumptions, b.Assumptions...)
	}
	if sideBySide {
		printMachines(p, predictions)
	} else {
		for _, b := range predictions {
			printSizes(p, b)
		}
	}
	printAssumptions(p, assumptions)
	return p.Err()
}

func printSizesTitle(p *Printer, b ncclscope.Benchmark) {
	p.Printf("\n%s\n", p.Bold(fmt.Sprintf("%s on %s, busbw in GB/s", *b.Collective, words.Count(*b.Nodes, "node"))))
}

func printSizes(p *Printer, b ncclscope.Benchmark) {
	const layout = "  %9s  %-20s %10s %9s  %s"
	if len(b.Rows) == 1 {
		return
	}
	printSizesTitle(p, b)
	p.Printf("%s\n", p.Faint(fmt.Sprintf(layout, "size", "runs as", "time", "busbw", "range")))
	for _, row := range b.Rows {
		if row.ExpectedMicros != nil {
			p.Printf(layout+"\n", words.Size(row.Bytes), Choice(row.Algorithm, row.Protocol),
				words.Duration(*row.ExpectedMicros),
				figure(row.ExpectedBusBW), figure(row.LowBusBW)+" to "+figure(row.HighBusBW))
		}
	}
}

// printMachines prints a table for each number of nodes, with a column for each machine.
func printMachines(p *Printer, predictions []ncclscope.Benchmark) {
	for len(predictions) > 0 {
		count := 1
		for count < len(predictions) && *predictions[count].Nodes == *predictions[0].Nodes {
			count++
		}
		machines := predictions[:count]
		predictions = predictions[count:]
		line := func(first string, cell func(ncclscope.Benchmark) string) string {
			text := fmt.Sprintf("  %9s", first)
			for _, b := range machines {
				text += fmt.Sprintf("  %*s", max(18, len(b.Machine)), cell(b))
			}
			return text
		}
		printSizesTitle(p, machines[0])
		p.Printf("%s\n", p.Faint(line("size", func(b ncclscope.Benchmark) string { return b.Machine })))
		for i, row := range machines[0].Rows {
			p.Printf("%s\n", line(words.Size(row.Bytes), func(b ncclscope.Benchmark) string {
				if b.Rows[i].ExpectedMicros == nil {
					return unknown
				}
				return fmt.Sprintf("%9s %8s", words.Duration(*b.Rows[i].ExpectedMicros),
					figure(b.Rows[i].ExpectedBusBW))
			}))
		}
	}
}
