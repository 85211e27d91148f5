package diff

import (
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/internal/view/text"
	"github.com/ncclscope/ncclscope/internal/words"
)

// WriteText writes the headline, the changes, and the sizes at which busbw moved.
func (c *Comparison) WriteText(w io.Writer, nameA, nameB string) error {
	p := text.NewPrinter(w)
	p.Wrap(0, c.Headline)
	p.Printf("\nA  %s  %s\nB  %s  %s\n", p.Bold(nameA), c.A, p.Bold(nameB), c.B)
	if len(c.Changes) > 0 {
		p.Printf("\n%s\n", p.Bold("Changes, the likely reason first"))
	}
	for _, change := range c.Changes {
		p.Printf("  %s%s\n", p.Faint(fmt.Sprintf("%-11s", change.Aspect)), change)
	}
	for _, b := range c.Benchmarks {
		b.writeText(p)
	}
	if len(c.NotCompared) > 0 {
		p.Printf("\n")
		p.Wrap(0, "Not compared: "+strings.Join(c.NotCompared, ", ")+".")
	}
	if c.Caveat != "" {
		p.Printf("\n")
		p.Wrap(0, c.Caveat)
	}
	return p.Err()
}

const shownHostSets = 10

func (b Benchmark) writeText(p *text.Printer) {
	if len(b.Sizes) == 0 {
		p.Printf("\n%s\n", p.Bold(b.Summary()))
		return
	}
	p.Printf("\n%s", p.Bold(b.Name))
	if b.HostSets > 1 {
		p.Printf(" (%d sets of hosts, %d changed; the figures are of one)", b.HostSets, len(b.Changed))
	} else if b.TablesA > 1 || b.TablesB > 1 {
		p.Printf(" (the median of %s in A and %d in B)", words.Count(b.TablesA, "table"), b.TablesB)
	}
	p.Printf("\n  %20s  %8s  %8s  %7s\n", "size", "A GB/s", "B GB/s", "change")
	// The largest size is shown in any case, as it is the figure that people quote.
	quiet := 0
	for i, size := range b.Sizes {
		if size.Direction == Noise && i < len(b.Sizes)-1 {
			quiet++
			continue
		}
		label := words.Size(size.To)
		if size.From != size.To {
			label = words.Size(size.From) + " - " + label
		}
		p.Printf("  %20s  %8s  %8s  %+6d%%  %s%s\n", label, figure(size.A), figure(size.B),
			int(math.Round(100*(size.B/size.A-1))),
			size.Direction.styled(p), strings.TrimRight(" "+size.Part, " "))
	}
	if quiet > 0 {
		p.Printf("  %s\n", p.Faint(fmt.Sprintf("%s: within noise", words.Count(quiet, "other size"))))
	}
	for _, hosts := range b.Changed[:min(len(b.Changed), shownHostSets)] {
		p.Printf("  changed on %s\n", words.Hosts(hosts))
	}
	if more := len(b.Changed) - shownHostSets; more > 0 {
		p.Printf("  %s\n", p.Faint(fmt.Sprintf("and on %d more; --format json lists them", more)))
	}
	if b.StopsShort {
		p.Printf("  B stops short of A's largest size.\n")
	}
}

func (d Direction) styled(p *text.Printer) text.Styled {
	switch d {
	case Slower:
		return p.Severity(rules.Error, string(d))
	case Faster:
		return p.Good(string(d))
	default:
		return p.Faint(string(d))
	}
}
