package text

import (
	"slices"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/words"
)

// shownLinks bounds the link tests without Verbose.
const shownLinks = 4

// links prints what other programs measured of single links. The faulty ones are among the findings already.
func (p *page) links() {
	tests := slices.DeleteFunc(slices.Clone(p.result.LinkTests), func(t ncclscope.LinkTest) bool {
		return !p.Verbose && (t.Standing == "slow" || t.Standing == "missing")
	})
	for i, t := range tests {
		if i == 0 {
			p.Printf("\n%s\n", p.Bold("Links, measured without NCCL"))
		}
		if i == shownLinks && !p.Verbose {
			printItem(p.Printer, words.Count(len(tests)-i, "more test")+"; --verbose shows them.")
			return
		}
		printItem(p.Printer, LinkFigure(t)+". "+t.Reason+" ("+t.Source.String()+")")
	}
}

// LinkFigure says what a test measured: "ib_write_bw on node7, mlx5_0: 388 Gb/s, or 48.5 GB/s".
func LinkFigure(t ncclscope.LinkTest) string {
	text := t.Program
	if t.Host != nil {
		text += " on " + *t.Host
	}
	switch text += ", " + t.Link; {
	case t.MeasuredGBps == nil:
		return text
	case t.Network:
		return text + ": " + words.Figure(8**t.MeasuredGBps) + " Gb/s, or " + words.Figure(*t.MeasuredGBps) + " GB/s"
	default:
		return text + ": " + words.Figure(*t.MeasuredGBps) + " GB/s"
	}
}
