package text

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/internal/view/heatmap"
	"github.com/ncclscope/ncclscope/internal/words"
)

// fleetSections lists the parts of the fleet command's output, in their order.
var fleetSections = []func(*page){
	(*page).summary,
	(*page).titles,
	(*page).hostVerdicts,
	(*page).effects,
	(*page).matrices,
	(*page).scalings,
	(*page).fleetFindings,
	(*page).seriesTable,
	(*page).history,
	(*page).doubts,
	(*page).runs,
}

// Fleet prints the comparison of a result's runs. The result must have one.
func Fleet(w io.Writer, result *ncclscope.Result, options Options) error {
	p := newPage(w, result, options)
	for _, section := range fleetSections {
		section(p)
	}
	return p.Err()
}

// leadsWithFleet reports whether the inputs are a folder of runs, which say more together than one by one.
func (p *page) leadsWithFleet() bool { return p.result.Fleet != nil && p.result.Fleet.Leads }

// titles gives the verdict in a line for each cause, so that the first matrix is on the same screen.
func (p *page) titles() {
	p.Printf("\n")
	if p.alarms == 0 {
		for _, line := range wrapped(p.result.Headline, Width) {
			p.Printf("%s\n", p.Bold(line))
		}
	}
	for _, f := range p.result.Findings[:p.alarms] {
		if f.CausedBy == nil {
			printTitle(p.Printer, p.Severity(f.Severity, fmt.Sprintf("%-*s", margin, f.Severity)), f.Message, f.Rule)
		}
	}
}

// fleetFindings prints the causes in full, and of the notes those that are about the fleet.
func (p *page) fleetFindings() {
	notes := slices.DeleteFunc(slices.Clone(p.result.Findings[p.alarms:]),
		func(f ncclscope.Finding) bool { return f.Kind != rules.KindFleet })
	printFindings(p.Printer, slices.Concat(p.result.Findings[:p.alarms], notes), p.Verbose)
}

// fleetInBrief is the fleet's part of an analysis.
func (p *page) fleetInBrief() {
	if !p.leadsWithFleet() {
		return
	}
	p.hostVerdicts()
	p.effects()
	p.seriesTable()
	p.Printf("  %s\n", p.Faint("ncclscope fleet shows the runs one by one, and what to run next."))
	if len(p.tables) > 1 && !p.Verbose {
		p.heading("The worst tables, and a typical one")
	}
}

func (p *page) heading(title string) { p.Printf("\n%s\n", p.Bold(title)) }

// VerdictOrder lists the verdicts on hosts, the gravest first.
var VerdictOrder = []ncclscope.HostVerdict{ncclscope.HostDrain, ncclscope.HostRetest, ncclscope.HostUntested,
	ncclscope.HostHealthy}

// VerdictLines names the hosts that have a verdict: together or, for a few that may be at fault, each with its reason.
func VerdictLines(fleet *ncclscope.Fleet, verdict ncclscope.HostVerdict) []string {
	const reasoned = 4
	hosts := fleet.HostsWith(verdict)
	mayBeAtFault := verdict == ncclscope.HostDrain || verdict == ncclscope.HostRetest
	if len(hosts) > reasoned || len(hosts) > 0 && !mayBeAtFault {
		return []string{words.Count(len(hosts), "host") + ": " + words.Hosts(hosts)}
	}
	var lines []string
	for _, host := range fleet.Hosts {
		if host.Verdict == verdict {
			lines = append(lines, host.Name+": "+host.Reason)
		}
	}
	return lines
}

func (p *page) hostVerdicts() {
	if !p.result.Fleet.ComparesHosts {
		return
	}
	severities := map[ncclscope.HostVerdict]rules.Severity{ncclscope.HostDrain: rules.Error,
		ncclscope.HostRetest: rules.Warning}
	p.heading("Hosts")
	for _, verdict := range VerdictOrder {
		label := p.Severity(severities[verdict], fmt.Sprintf("%-*s", margin, verdict))
		if verdict == ncclscope.HostHealthy {
			label = p.Good(fmt.Sprintf("%-*s", margin, verdict))
		}
		for _, text := range VerdictLines(p.result.Fleet, verdict) {
			for _, line := range wrapped(text, Width-2-margin) {
				p.Printf("  %s%s\n", label, line)
				label = Styled(strings.Repeat(" ", margin))
			}
		}
	}
}

// table prints rows under their titles. The columns from firstNumber up to lastNumber are set to the right.
func (p *page) table(rows [][]string, firstNumber, lastNumber int) {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], columns(cell))
		}
	}
	for r, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			width := -widths[i]
			if i >= firstNumber && i <= lastNumber {
				width = widths[i]
			}
			if widths[i] > 0 {
				fmt.Fprintf(&line, "  %*s", width, cell)
			}
		}
		if text := strings.TrimRight(line.String(), " "); r == 0 {
			p.Printf("%s\n", p.Faint(text))
		} else {
			p.Printf("%s\n", text)
		}
	}
}

func percent(share *float64) string {
	if share == nil {
		return unknown
	}
	return fmt.Sprintf("%.0f%%", 100**share)
}

// SeriesColumns names the cells of SeriesCells.
var SeriesColumns = []string{"size", "runs", "slow", "failed", "usual", "expected", "share"}

// SeriesCells writes the figures of a series. An expectation on assumed hardware has a question mark.
func SeriesCells(s ncclscope.FleetSeries) []string {
	size, expected, share := unknown, figure(s.ExpectedBusBW), unknown
	if s.Bytes != nil {
		size = words.Size(*s.Bytes)
	}
	if s.UsualBusBW != nil && s.ExpectedBusBW != nil {
		share = percent(new(*s.UsualBusBW / *s.ExpectedBusBW))
	}
	if s.Assumed {
		expected += "?"
	}
	return []string{size, fmt.Sprint(s.Runs), fmt.Sprint(s.Slow), fmt.Sprint(s.Failed), figure(s.UsualBusBW), expected,
		share}
}

// AssumedMark explains the question mark of SeriesCells.
const AssumedMark = "? marks an expectation on assumed hardware."

// bound returns the first few items, or with Verbose all, and a function that owns up to the rest.
func bound[T any](p *page, items []T, most int, noun string) ([]T, func()) {
	if p.Verbose || len(items) <= most {
		return items, func() {}
	}
	return items[:most], func() {
		p.Printf("  %s\n", p.Faint(fmt.Sprintf("%s; --verbose shows them", words.Count(len(items)-most, "more "+noun))))
	}
}

func (p *page) seriesTable() {
	const most = 16
	fleet := p.result.Fleet
	all, rest := bound(p, fleet.Series, most, "kind")
	rows := [][]string{append([]string{"like runs"}, SeriesColumns...)}
	for _, series := range all {
		rows = append(rows, append([]string{series.Name}, SeriesCells(series)...))
	}
	p.heading("Bus bandwidth, in GB/s")
	p.table(rows, 1, len(SeriesColumns))
	rest()
	if slices.ContainsFunc(all, func(s ncclscope.FleetSeries) bool { return s.Assumed }) {
		p.Printf("  %s\n", p.Faint(AssumedMark))
	}
	for _, remark := range fleet.Remarks {
		printItem(p.Printer, remark)
	}
}

func (p *page) effects() {
	const most = 8
	effects, rest := bound(p, p.result.Fleet.Effects, most, "setting")
	if len(effects) == 0 || len(effects) == 1 && effects[0].Message == p.result.Headline {
		return
	}
	p.heading("Settings that matter")
	for _, effect := range effects {
		printItem(p.Printer, effect.Message)
	}
	rest()
}

// ScalingColumns names the cells of ScalingRows.
var ScalingColumns = []string{"nodes", "GPUs", "size", "measured", "expected", "share", "of the first", "expected"}

// ScalingRows writes how the bandwidth changes over some series, beside how it is expected to.
func ScalingRows(fleet *ncclscope.Fleet, set []int) [][]string {
	ratio := func(a, b *float64) string {
		if a == nil || b == nil {
			return unknown
		}
		return percent(new(*a / *b))
	}
	var rows [][]string
	first := fleet.Series[set[0]]
	for _, i := range set {
		s := fleet.Series[i]
		cells := SeriesCells(s)
		rows = append(rows, []string{
			fmt.Sprint(*cmp.Or(s.Nodes, new(0))), fmt.Sprint(*cmp.Or(s.Ranks, new(0))), cells[0], cells[4], cells[5],
			cells[6],
			ratio(s.UsualBusBW, first.UsualBusBW), ratio(s.ExpectedBusBW, first.ExpectedBusBW),
		})
	}
	return rows
}

func (p *page) scalings() {
	const most = 4
	fleet := p.result.Fleet
	sets, rest := bound(p, fleet.Scalings, most, "scaling")
	for _, set := range sets {
		p.heading("Scaling from " + fleet.Series[set[0]].Name)
		p.table(append([][]string{ScalingColumns}, ScalingRows(fleet, set)...), 0, len(ScalingColumns))
	}
	rest()
}

// HistoryColumns names the cells of HistoryRows.
var HistoryColumns = []string{"sweep", "runs", "slow", "failed", "usual", "hosts at fault"}

// HistoryRows writes each sweep over a fleet.
func HistoryRows(fleet *ncclscope.Fleet) [][]string {
	var rows [][]string
	for _, s := range fleet.History {
		rows = append(rows, []string{
			s.Name, fmt.Sprint(s.Runs), fmt.Sprint(s.Slow), fmt.Sprint(s.Failed), figure(s.UsualBusBW),
			cmp.Or(words.Hosts(s.Drain), "none"),
		})
	}
	return rows
}

func (p *page) history() {
	if rows := HistoryRows(p.result.Fleet); len(rows) > 0 {
		p.heading("Over time")
		p.table(append([][]string{HistoryColumns}, rows...), 1, 4)
		p.Printf("  %s\n", p.Faint("The verdict above is on the last sweep."))
	}
}

func (p *page) doubts() {
	const mostDoubts, mostCommands = 8, 8
	doubts, rest := bound(p, p.result.Fleet.Doubts, mostDoubts, "question")
	if len(doubts) > 0 {
		p.heading("What the runs cannot tell, and the runs that would")
	}
	for _, doubt := range doubts {
		printItem(p.Printer, doubt.Question)
		commands, more := bound(p, doubt.Commands, mostCommands, "run")
		for _, command := range commands {
			p.Printf("    %s\n", command)
		}
		more()
	}
	rest()
}

// runs lists every run of a small folder, and the worst of a large one.
func (p *page) runs() {
	const listedWhole, worst = 40, 10
	runs, title := p.result.Fleet.Runs, "Runs"
	total := len(runs)
	if total > listedWhole && !p.Verbose {
		share := func(r ncclscope.FleetRun) float64 { return *cmp.Or(r.OfUsual, new(0.0)) }
		runs = slices.DeleteFunc(slices.Clone(runs), func(r ncclscope.FleetRun) bool { return !r.Slow && !r.Failed })
		slices.SortStableFunc(runs, func(a, b ncclscope.FleetRun) int { return cmp.Compare(share(a), share(b)) })
		// Failures come first, but leave half of the room to slow runs.
		failed := slices.IndexFunc(append(runs, ncclscope.FleetRun{}), func(r ncclscope.FleetRun) bool {
			return !r.Failed
		})
		runs = slices.Delete(runs, min(failed, max(worst/2, worst-len(runs)+failed)), failed)
		runs, title = runs[:min(worst, len(runs))], "The worst runs"
	}
	if len(runs) > 0 {
		p.heading(title)
		p.table(p.runRows(runs), 4, 6)
		p.Printf("  %s\n", p.Faint("busbw is at the size at which like runs are compared, and share is of the "+
			"expectation there."))
	} else {
		p.Printf("\n")
	}
	if len(runs) < total {
		p.Printf("  %s\n", p.Faint(fmt.Sprintf("--verbose or --format csv lists all %d runs.", total)))
	}
}

func (p *page) runRows(runs []ncclscope.FleetRun) [][]string {
	rows := [][]string{{"hosts", "run", "", "outcome", "peak", "busbw", "share", "source"}}
	for _, run := range runs {
		what, outcome, settings := orText(run.Collective, unknown), string(run.Outcome), heatmap.SettingsOf(run)
		if run.Ranks != nil {
			what += fmt.Sprintf(" ×%d", *run.Ranks)
		}
		if run.Slow {
			outcome = "slow"
		} else if run.Failed && run.Outcome == model.OutcomeUnknown {
			outcome = "no row"
		}
		if settings != "" {
			rows[0][2] = "settings"
		}
		rows = append(rows, []string{
			cmp.Or(words.Hosts(run.Hosts), unknown), what, settings, outcome, figure(run.PeakBusBW), figure(run.BusBW),
			percent(run.OfExpected),
			fmt.Sprintf("%s:%d", p.shortPath(run.Source), run.Line),
		})
	}
	return rows
}
