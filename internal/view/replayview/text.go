package replayview

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/view/text"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

const barWidth = 40

// WriteText draws the report for a terminal.
func (r *Report) WriteText(w io.Writer) error {
	p := text.NewPrinter(w)
	p.Printf("%s\n\n", p.Bold(fmt.Sprintf("%s of %s on %s in %s", r.Collective, words.Size(r.Bytes), words.Count(r.Ranks, "rank"), words.Count(r.Nodes, "node"))))
	p.Printf("%s on %s: %s, %s GB/s busbw (%s to %s)\n", r.name(), words.Count(r.Channels, "channel"),
		p.Bold(words.Duration(r.Micros)), p.Bold(words.Figure(r.BusBW)), words.Figure(r.Low), words.Figure(r.High))
	p.Wrap(0, "Limit: "+r.Bottleneck+".")
	p.Wrap(7, r.Arithmetic)
	if r.Alone > r.Micros {
		p.Wrap(0, "That is in a series, as nccl-tests runs them, where each overlaps the next. One alone takes "+words.Duration(r.Alone)+".")
	}

	p.Printf("\n%s\n", p.Bold("Phases, from the first step on any rank to the last"))
	for _, phase := range r.Phases {
		p.Printf("  %-22s %s  %s to %s\n", phase.Name, bar(phase.Start/r.Alone, phase.End/r.Alone),
			words.Duration(phase.Start), words.Duration(phase.End))
	}
	if len(r.Links) > 0 {
		p.Printf("\n%s\n", p.Bold("Time at work of the busiest link of each kind"))
	}
	for _, link := range r.Links {
		where := ""
		if link.Where != nil {
			where = "  " + *link.Where
		}
		p.Printf("  %-22s %s  %3.0f%%  %8s%s\n", link.Name, bar(0, link.Share), 100*link.Share,
			words.Duration(link.Micros), where)
	}
	r.writeAlternatives(p)
	if len(r.Assumptions) > 0 {
		p.Printf("\n%s\n", p.Bold("Assumed"))
	}
	for _, assumption := range r.Assumptions {
		p.Wrap(2, assumption)
	}
	return p.Err()
}

func (r Run) name() string {
	if r.Algorithm == nil {
		return "Send and receive/" + string(r.Protocol)
	}
	return string(*r.Algorithm) + "/" + string(r.Protocol)
}

// bar marks the stretch between two shares of the whole, with one cell at least.
func bar(from, to float64) string {
	first := min(barWidth-1, int(math.Round(from*barWidth)))
	end := min(barWidth, max(first+1, int(math.Round(to*barWidth))))
	return strings.Repeat("·", first) + strings.Repeat("█", end-first) + strings.Repeat("·", barWidth-end)
}

func (r *Report) writeAlternatives(p *text.Printer) {
	if len(r.Alternatives) == 0 {
		return
	}
	p.Printf("\n%s\n",
		p.Bold(fmt.Sprintf("  %-22s %9s %7s %11s  %s", "Side by side", "replay", "busbw", "NCCL's own", "limit")))
	for _, a := range r.Alternatives {
		mark, estimate := " ", "-"
		if a.Chosen {
			mark = "*"
		}
		if a.NCCLMicros != nil {
			estimate = words.Duration(*a.NCCLMicros)
		}
		limit, _, _ := strings.Cut(a.Bottleneck, ", ")
		p.Printf("%s %-22s %9s %7s %11s  %s\n", mark, a.name(), words.Duration(a.Micros),
			words.Figure(a.BusBW), estimate, limit)
	}
	p.Printf("%s\n", p.Faint("* NCCL's choice"))
	for _, line := range r.unavailableLines() {
		p.Wrap(2, line)
	}
}

// unavailableLines explains each algorithm that runs under no protocol, those with one reason together.
func (r *Report) unavailableLines() []string {
	var reasons []string
	names := map[string][]string{}
	for _, u := range r.Unavailable {
		runs := slices.ContainsFunc(r.Alternatives, func(a Alternative) bool { return *a.Algorithm == u.Algorithm })
		if runs || u.Protocol != parse.Simple {
			continue
		}
		if names[u.Reason] == nil {
			reasons = append(reasons, u.Reason)
		}
		names[u.Reason] = append(names[u.Reason], string(u.Algorithm))
	}
	for i, reason := range reasons {
		reasons[i] = fmt.Sprintf("Not %s: %s.", strings.Join(names[reason], ", "), reason)
	}
	return reasons
}
