package report

import (
	"fmt"
	"html/template"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/view/heatmap"
	"github.com/ncclscope/ncclscope/internal/view/svg"
	"github.com/ncclscope/ncclscope/internal/view/text"
)

// fleetPage is the comparison of a folder of runs, worded and bounded.
type fleetPage struct {
	fleet    *ncclscope.Fleet
	Verdicts []hostVerdicts
	Matrices []matrix
	Tables   []titledTable
	// Remarks holds the settings that matter, and what holds for all runs.
	Remarks []string
	Doubts  []ncclscope.Doubt
}

// hostVerdicts is the hosts that share a verdict or, for a few that are at fault, one host with its reason.
type hostVerdicts struct{ Verdict, Tone, Text string }

type matrix struct {
	Title, Tally string
	fleet        *ncclscope.Fleet
	series       int
}

type titledTable struct {
	Title, Note string
	Header      []string
	Rows        [][]string
}

// Picture draws the matrix for a page.
func (m matrix) Picture() template.HTML {
	return bothWidths(m.Title+". "+m.Tally,
		func(width float64) *svg.Canvas { return heatmap.Picture(m.fleet, m.series, width) })
}

// shownTables returns the benchmarks that a page shows: of a fleet, the worst and a typical one.
func shownTables(result *ncclscope.Result) []ncclscope.Benchmark {
	if result.Fleet == nil || !result.Fleet.Leads {
		return result.Benchmarks
	}
	var tables []ncclscope.Benchmark
	for _, table := range result.Fleet.Examples {
		tables = append(tables, result.Benchmarks[table])
	}
	return tables
}

// wordFleet returns nil unless the page leads with a fleet.
func (p *page) wordFleet() *fleetPage {
	fleet := p.Result.Fleet
	if fleet == nil || !fleet.Leads {
		return nil
	}
	const mostEffects, mostScalings, mostDoubts = 8, 4, 8
	f := &fleetPage{fleet: fleet, Verdicts: wordVerdicts(fleet)}
	for _, series := range heatmap.Shown(fleet, false) {
		s := fleet.Series[series]
		f.Matrices = append(f.Matrices, matrix{heatmap.Title(s), heatmap.Tally(s), fleet, series})
	}
	bandwidth := titledTable{
		Title: "Bus bandwidth, in GB/s", Header: append([]string{"like runs"}, text.SeriesColumns...),
	}
	for _, s := range bounded(p, fleet.Series, maxListed, "kind of run") {
		if bandwidth.Rows = append(bandwidth.Rows, append([]string{s.Name}, text.SeriesCells(s)...)); s.Assumed {
			bandwidth.Note = text.AssumedMark
		}
	}
	f.Tables = append(f.Tables, bandwidth)
	for _, set := range bounded(p, fleet.Scalings, mostScalings, "scaling") {
		f.Tables = append(f.Tables, titledTable{
			Title: "Scaling from " + fleet.Series[set[0]].Name, Header: text.ScalingColumns,
			Rows: text.ScalingRows(fleet, set),
		})
	}
	if rows := text.HistoryRows(fleet); len(rows) > 0 {
		f.Tables = append(f.Tables, titledTable{Title: "Over time", Header: text.HistoryColumns,
			Rows: rows[max(0, len(rows)-maxListed):]})
	}
	for _, effect := range bounded(p, fleet.Effects, mostEffects, "setting") {
		f.Remarks = append(f.Remarks, effect.Message)
	}
	f.Remarks = append(f.Remarks, fleet.Remarks...)
	for _, doubt := range bounded(p, fleet.Doubts, mostDoubts, "open question") {
		doubt.Commands = bounded(p, doubt.Commands, mostDoubts, "command")
		f.Doubts = append(f.Doubts, doubt)
	}
	if left := len(p.Result.Benchmarks) - len(fleet.Examples); left > 0 {
		p.Gaps = append(p.Gaps, fmt.Sprintf("The page shows the worst tables and a typical one. The JSON has the "+
			"other %d.", left))
	}
	return f
}

func wordVerdicts(fleet *ncclscope.Fleet) []hostVerdicts {
	if !fleet.ComparesHosts {
		return nil
	}
	tones := map[ncclscope.HostVerdict]string{
		ncclscope.HostDrain: "error", ncclscope.HostRetest: "warning", ncclscope.HostUntested: "note",
		ncclscope.HostHealthy: "normal",
	}
	var verdicts []hostVerdicts
	for _, verdict := range text.VerdictOrder {
		for _, line := range text.VerdictLines(fleet, verdict) {
			verdicts = append(verdicts, hostVerdicts{string(verdict), tones[verdict], line})
		}
	}
	return verdicts
}

// markdown writes the fleet for a ticket, with its matrices as text.
func (f *fleetPage) markdown() []string {
	if f == nil {
		return nil
	}
	var summary strings.Builder
	summary.WriteString("### The fleet\n\n")
	for _, v := range f.Verdicts {
		fmt.Fprintf(&summary, "- **%s:** %s\n", v.Verdict, prose(v.Text))
	}
	for _, remark := range f.Remarks {
		fmt.Fprintf(&summary, "- %s\n", prose(remark))
	}
	blocks := []string{summary.String()}
	for _, m := range f.Matrices {
		var drawn strings.Builder
		text.Matrix(text.NewPrinter(&drawn), f.fleet, m.series)
		blocks = append(blocks, fenced(strings.TrimPrefix(drawn.String(), "\n")))
	}
	for _, t := range f.Tables {
		blocks = append(blocks,
			fmt.Sprintf("**%s**\n\n%s\n%s\n", prose(t.Title), table(t.Header, t.Rows), prose(t.Note)))
	}
	for _, doubt := range f.Doubts {
		block := "**The runs cannot tell:** " + prose(doubt.Question) + "\n"
		if len(doubt.Commands) > 0 {
			block += "\n" + fenced(strings.Join(doubt.Commands, "\n")+"\n")
		}
		blocks = append(blocks, block)
	}
	return blocks
}
