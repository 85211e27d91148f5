package text

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// unknown stands in a table for a value that is not known.
const unknown = "-"

// worthFixing is the gain from which "once fixed" is shown beside "as configured".
const worthFixing = 1.03

func orText[T ~string](value *T, fallback string) string {
	if value == nil {
		return fallback
	}
	return string(*value)
}

func figure(value *float64) string {
	if value == nil {
		return unknown
	}
	return words.Figure(*value)
}

// Choice names an algorithm and a protocol.
func Choice(algorithm *parse.Algorithm, protocol *parse.Protocol) string {
	if protocol == nil {
		return unknown
	}
	return orText(algorithm, "send+recv") + "/" + string(*protocol)
}

func gainsFromFix(row ncclscope.Row) bool {
	return row.HealthyBusBW != nil && row.ExpectedBusBW != nil && *row.HealthyBusBW > worthFixing**row.ExpectedBusBW
}

// HeldBack reports whether a table measures what its faulty configuration allows, which is far from normal.
func HeldBack(b ncclscope.Benchmark) bool {
	if b.KeyRow == nil || *b.Standing != rules.Normal && *b.Standing != rules.SlightlyLow {
		return false
	}
	row := b.Rows[*b.KeyRow]
	return gainsFromFix(row) && row.MeasuredBusBW != nil && row.HealthyLowBusBW != nil &&
		*row.MeasuredBusBW < *row.HealthyLowBusBW
}

func standingLabel(p *Printer, b ncclscope.Benchmark) Styled {
	pad := func(label string) string { return fmt.Sprintf("%-*s", margin, label) }
	switch standing := *b.Standing; {
	case HeldBack(b):
		return p.Severity(rules.Warning, pad("limited"))
	case standing == rules.Normal:
		return p.Good(pad("normal"))
	case standing == rules.SlightlyLow:
		return p.Severity(rules.Note, pad("low"))
	case standing == rules.Slow:
		return p.Severity(rules.Error, pad("slow"))
	case standing == rules.OtherConfiguration:
		return p.Severity(rules.Note, pad("other"))
	default:
		return p.Severity(rules.Note, pad("unknown"))
	}
}

// shownVerdicts bounds the tables without Verbose, so that the answer is not buried.
const shownVerdicts = 12

// chooseTables puts the worst tables first, and leaves out those that there is no room for.
func (p *page) chooseTables() {
	if p.leadsWithFleet() && !p.Verbose {
		for _, table := range p.result.Fleet.Examples {
			p.tables = append(p.tables, p.result.Benchmarks[table])
		}
		p.moreTables = len(p.result.Benchmarks) - len(p.tables)
		return
	}
	benchmarks := slices.DeleteFunc(slices.Clone(p.result.Benchmarks), func(b ncclscope.Benchmark) bool {
		return p.terse() && len(b.Rows) == 0
	})
	urgency := func(b ncclscope.Benchmark) int {
		if HeldBack(b) {
			return 1
		}
		return map[rules.Standing]int{rules.Slow: 0, rules.SlightlyLow: 2, rules.Normal: 3, rules.CannotTell: 4, rules.OtherConfiguration: 5}[*b.Standing]
	}
	// A launch for each size leaves many tables that end early, and the largest says most.
	keyBytes := func(b ncclscope.Benchmark) int64 {
		if b.KeyRow == nil || len(benchmarks) <= shownVerdicts {
			return 0
		}
		return b.Rows[*b.KeyRow].Bytes
	}
	slices.SortStableFunc(benchmarks, func(a, b ncclscope.Benchmark) int {
		return cmp.Or(cmp.Compare(urgency(a), urgency(b)), cmp.Compare(keyBytes(b), keyBytes(a)))
	})
	if p.tables = benchmarks; !p.Verbose {
		p.tables = benchmarks[:min(len(benchmarks), shownVerdicts)]
	}
	p.moreTables = len(benchmarks) - len(p.tables)
}

// verdicts prints each table's key size, measured beside expected.
func (p *page) verdicts() {
	for _, b := range p.tables {
		p.Printf("\n")
		printVerdict(p.Printer, b, p.alarms > 0)
		if len(b.Rows) > 0 {
			p.assumptions = append(p.assumptions, b.Assumptions...)
		}
	}
	if p.moreTables > 0 {
		p.Printf("\n%*s%s\n", margin, "", p.Faint(words.Count(p.moreTables, "more table")+"; --verbose shows them"))
	}
}

func printVerdict(p *Printer, b ncclscope.Benchmark, alarmed bool) {
	title := orText(b.Collective, "an unnamed collective")
	if b.Ranks != nil {
		title += " on " + words.Count(*b.Ranks, "rank")
	}
	if b.KeyRow == nil {
		printTitle(p, standingLabel(p, b), title, p.place(*b.Source, false))
		p.Wrap(margin, b.Reason)
		return
	}
	row := b.Rows[*b.KeyRow]
	title += " at " + words.Size(row.Bytes)
	if row.Protocol != nil {
		title += ", " + Choice(row.Algorithm, row.Protocol)
	}
	printTitle(p, standingLabel(p, b), title, p.place(*b.Source, false))
	figures := fmt.Sprintf("measured %s GB/s", figure(row.MeasuredBusBW))
	if row.ExpectedBusBW != nil {
		figures += fmt.Sprintf(", expected %s (%s to %s)", figure(row.ExpectedBusBW), figure(row.LowBusBW),
			figure(row.HighBusBW))
	}
	switch {
	case gainsFromFix(row):
		figures += fmt.Sprintf(" as configured, %s once fixed", figure(row.HealthyBusBW))
	case alarmed && row.ExpectedBusBW != nil:
		figures += " as configured"
	}
	p.Wrap(margin, figures)
	if !HeldBack(b) {
		p.Wrap(margin, b.Reason)
	}
	if *b.Standing != rules.OtherConfiguration {
		printLimit(p, margin, b)
	}
	printSuspects(p, SuspectsIntroduction(b), b.Suspicion)
}

func printLimit(p *Printer, indent int, b ncclscope.Benchmark) {
	switch {
	case b.Bottleneck == nil:
	case b.Arithmetic != nil:
		p.Wrap(indent, fmt.Sprintf("Limit: %s: %s.", *b.Bottleneck, *b.Arithmetic))
	default:
		p.Wrap(indent, fmt.Sprintf("Limit: %s.", *b.Bottleneck))
	}
}
