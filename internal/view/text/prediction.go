package text

import (
	"fmt"
	"io"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/words"
)

// Predictions prints what each cluster should measure: the peaks first, then each by size.
func Predictions(w io.Writer, predictions []ncclscope.Benchmark) error {
	p := NewPrinter(w)
	var assumptions []string
	for _, b := range predictions {
		row := b.Rows[*b.KeyRow]
		p.Printf("%s\n", p.Bold(b.Hardware.Summary))
		p.Wrap(2, fmt.Sprintf("%s at %s: expect %s GB/s (%s to %s), as %s.", *b.Collective, words.Size(row.Bytes),
			figure(row.ExpectedBusBW), figure(row.LowBusBW), figure(row.HighBusBW), Choice(row.Algorithm, row.Protocol)))
		printLimit(p, 2, b)
		assumptions = append(assumptions, b.Assumptions...)
	}
	const layout = "  %9s  %-20s %10s %9s  %s"
	for _, b := range predictions {
		if len(b.Rows) == 1 {
			continue
		}
		p.Printf("\n%s\n", p.Bold(fmt.Sprintf("%s on %s, busbw in GB/s", *b.Collective, words.Count(*b.Nodes, "node"))))
		p.Printf("%s\n", p.Faint(fmt.Sprintf(layout, "size", "runs as", "time", "busbw", "range")))
		for _, row := range b.Rows {
			if row.ExpectedMicros != nil {
				p.Printf(layout+"\n", words.Size(row.Bytes), Choice(row.Algorithm, row.Protocol), words.Duration(*row.ExpectedMicros),
					figure(row.ExpectedBusBW), figure(row.LowBusBW)+" to "+figure(row.HighBusBW))
			}
		}
	}
	printAssumptions(p, assumptions)
	return p.Err()
}
