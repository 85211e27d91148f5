package text

import (
	"fmt"
	"io"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/words"
)

// Calibration prints a site's fitted constants beside the defaults.
func Calibration(w io.Writer, c *ncclscope.Calibration) error {
	p := NewPrinter(w)
	p.Printf("%s\n", p.Bold(fmt.Sprintf("Calibrated on %s of up to %s", words.Count(c.Tables, "table"), words.Count(c.MostNodes, "node"))))
	p.Wrap(2, fmt.Sprintf("The mean error on them is %.0f%% with these constants, and %.0f%% with the defaults.",
		100*c.FittedError, 100*c.DefaultError))
	const layout = "  %-20s %8s %8s  %-8s"
	p.Printf("%s\n", p.Faint(fmt.Sprintf(layout+" meaning", "constant", "default", "here", "unit")))
	for _, constant := range c.Constants {
		label := fmt.Sprintf(layout, constant.Name, fmt.Sprintf("%.3g", constant.Default),
			fmt.Sprintf("%.3g", constant.Fitted), constant.Unit)
		for _, line := range wrapped(constant.Meaning, Width-columns(label)-1) {
			p.Printf("%s %s\n", label, line)
			label = fmt.Sprintf("%*s", columns(label), "")
		}
	}
	for _, caveat := range c.Caveats {
		p.Wrap(2, caveat)
	}
	p.Printf("\n")
	return p.Err()
}
