package text

import (
	"fmt"
	"io"
	"math"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/words"
)

// StepPredictions prints a traced step beside what it would be on each cluster.
func StepPredictions(w io.Writer, steps []ncclscope.StepPrediction) error {
	p := NewPrinter(w)
	const layout = "%-10s %9s %7s %18s  %s"
	p.Printf("%s\n", p.Faint(fmt.Sprintf(layout, "", "step", "change", "exposed transfers", "busiest group")))
	p.Printf("%-10s %9s %7s %18s\n", "as traced", words.Duration(steps[0].TracedMicros), "",
		words.Duration(steps[0].TracedTransferMicros))
	var assumptions []string
	for _, step := range steps {
		label := "what if"
		if step.Nodes != nil {
			label = words.Count(*step.Nodes, "node")
		}
		change := fmt.Sprintf("%+d%%", int(math.Round(100*(step.ExpectedMicros/max(step.TracedMicros, 1)-1))))
		hardware := step.Hardware.Summary
		if step.Machine != nil {
			hardware = *step.Machine + ": " + hardware
		}
		p.Printf(layout+"\n", label, words.Duration(step.ExpectedMicros), change,
			words.Duration(step.ExpectedTransferMicros), hardware)
		assumptions = append(assumptions, step.Assumptions...)
	}
	printAssumptions(p, assumptions)
	return p.Err()
}
