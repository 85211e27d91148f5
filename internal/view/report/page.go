package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/internal/view/text"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// The bounds that keep a page small whatever the job's size. The JSON holds everything.
const (
	maxFindings   = 40
	maxBenchmarks = 12
	maxHostGroups = 16
	maxVariables  = 80
	maxListed     = 30
	maxText       = 400
)

// none stands in a table for what is not known.
const none = "–"

// page is what the HTML and the Markdown share: the result, worded and bounded.
type page struct {
	*Report
	// Tone is the gravest severity, "normal" where a benchmark is as expected, or "note".
	Tone string
	// Fleet is nil unless the inputs are a folder of runs.
	Fleet *fleetPage
	// Findings holds the errors and warnings.
	Findings, Notes []finding
	Benchmarks      []benchmark
	Hosts           []hostGroup
	Variables       []variable
	// Assumptions gathers those of every benchmark and picture, each once.
	Assumptions []string
	Inputs      []ncclscope.Input
	// Gaps lists what could not be read, and what the page leaves out.
	Gaps []string
}

type finding struct {
	ncclscope.Finding
	Where, Price string
	Excerpts     []excerpt
}

type benchmark struct {
	ncclscope.Benchmark
	Title, Verdict, Tone string
	Key                  *ncclscope.Row
	Plotted              []ncclscope.Row
	Fixed                bool // whether the once-fixed figures differ
}

// hostGroup is the hosts that agree in every column.
type hostGroup struct {
	Names                                 string
	Count                                 int
	NCCL, Driver, GPU, Network, NICs, GDR string
}

var hostColumns = []string{"NCCL", "CUDA driver", "GPU", "Network", "NICs", "GDR"}

// Values returns one for each of hostColumns.
func (g hostGroup) Values() []string {
	return []string{g.NCCL, g.Driver, g.GPU, g.Network, g.NICs, g.GDR}
}

// variable is one value of an NCCL variable, with the hosts that printed it.
type variable struct{ Name, Value, Where string }

func (r *Report) page() *page {
	p := &page{Report: r, Tone: "note"}
	p.Fleet = p.wordFleet()
	for _, b := range bounded(p, shownTables(r.Result), maxBenchmarks, "benchmark") {
		p.Benchmarks = append(p.Benchmarks, wordBenchmark(b))
		for _, assumption := range b.Assumptions {
			if !slices.Contains(p.Assumptions, assumption) {
				p.Assumptions = append(p.Assumptions, assumption)
			}
		}
		if valueOf(b.Standing) == rules.Normal {
			p.Tone = "normal"
		}
	}
	for _, note := range r.Result.Channels.Notes {
		if !slices.Contains(p.Assumptions, note) {
			p.Assumptions = append(p.Assumptions, note)
		}
	}
	for _, f := range bounded(p, r.Result.Findings, maxFindings, "finding") {
		if f.Severity == rules.Note {
			p.Notes = append(p.Notes, finding{Finding: f, Excerpts: r.excerpts(f.Evidence, 0)})
			continue
		}
		p.Findings = append(p.Findings,
			finding{Finding: f, Where: where(f), Price: price(f), Excerpts: r.excerpts(f.Evidence, contextLines)})
		if p.Tone != string(rules.Error) {
			p.Tone = string(f.Severity)
		}
	}
	p.Hosts = bounded(p, hostGroups(r.Result.Hosts), maxHostGroups, "host group")
	p.Variables = bounded(p, variables(r.Result), maxVariables, "variable value")
	p.Inputs = bounded(p, r.Result.Inputs, maxListed, "input")
	var problems []string
	for _, skipped := range r.Result.Skipped {
		problems = append(problems, "Not read: "+skipped.Path+": "+skipped.Cause)
	}
	for _, input := range r.Result.Inputs {
		problems = append(problems, input.Problems...)
	}
	problems = bounded(p, problems, maxListed, "reading problem")
	p.Gaps = slices.Concat(r.Remarks, problems, p.Gaps)
	return p
}

// bounded returns the first items, and has the page own up to the rest.
func bounded[T any](p *page, items []T, most int, noun string) []T {
	if len(items) > most {
		p.Gaps = append(p.Gaps, fmt.Sprintf("Left out of this page: %s. The JSON has them all.", words.Count(len(items)-most, "further "+noun)))
	}
	return items[:min(len(items), most)]
}

func valueOf[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}

func figure(value *float64) string {
	if value == nil {
		return none
	}
	return words.Figure(*value)
}

func choice(row ncclscope.Row) string {
	if row.Protocol == nil {
		return none
	}
	return text.Choice(row.Algorithm, row.Protocol)
}

func span(row ncclscope.Row) string {
	if row.LowBusBW == nil || row.HighBusBW == nil {
		return none
	}
	return figure(row.LowBusBW) + " to " + figure(row.HighBusBW)
}

// clip makes a name or a line from a log safe to show, and of bounded length.
func clip(text string) string { return clipTo(text, maxText) }

// long is clip for our own sentences, which may quote a log.
func long(text string) string { return clipTo(text, 4*maxText) }

func clipTo(text string, most int) string {
	letters := []rune(words.Printable(text))
	if len(letters) > most {
		return string(letters[:most]) + " …"
	}
	return string(letters)
}

func where(f ncclscope.Finding) string {
	var parts []string
	if len(f.Hosts) > 0 {
		parts = append(parts, words.Hosts(f.Hosts))
	}
	switch {
	case len(f.Ranks) == 1:
		parts = append(parts, "rank "+words.Ranks(f.Ranks))
	case len(f.Ranks) > 1:
		parts = append(parts, "ranks "+words.Ranks(f.Ranks))
	}
	return strings.Join(parts, ", ")
}

func price(f ncclscope.Finding) string {
	if f.StepCost != nil {
		return f.StepCost.String()
	}
	cost := f.Cost
	if cost == nil {
		return ""
	}
	return cost.String()
}

var standings = map[rules.Standing]struct{ verdict, tone string }{
	rules.Normal:             {"as expected", "normal"},
	rules.SlightlyLow:        {"slightly low", "note"},
	rules.Slow:               {"slow", "warning"},
	rules.OtherConfiguration: {"another configuration", "note"},
	rules.CannotTell:         {"cannot tell", "note"},
}

func wordBenchmark(b ncclscope.Benchmark) benchmark {
	standing := standings[cmp.Or(valueOf(b.Standing), rules.CannotTell)]
	worded := benchmark{
		Benchmark: b, Verdict: standing.verdict, Tone: standing.tone, Plotted: plotted(b),
		Fixed: differsOnceFixed(b.Rows),
	}
	worded.Title = cmp.Or(string(valueOf(b.Collective)), "An unnamed collective")
	if b.Ranks != nil {
		worded.Title += ", " + words.Count(*b.Ranks, "rank")
	}
	if b.Nodes != nil {
		worded.Title += " on " + words.Count(*b.Nodes, "node")
	}
	if b.KeyRow != nil {
		worded.Key = &b.Rows[*b.KeyRow]
	}
	if b.Standing != nil && text.HeldBack(b) {
		// The run is as slow as its faults explain, which is nothing to be pleased with.
		worded.Verdict, worded.Tone = "as its faults explain", "note"
	}
	return worded
}

func hostGroups(hosts []ncclscope.Host) []hostGroup {
	names := map[hostGroup][]string{}
	var groups []hostGroup
	for _, host := range hosts {
		known := func(text *string) string { return cmp.Or(valueOf(text), none) }
		group := hostGroup{
			NCCL: known(host.NCCL), Driver: known(host.Driver), GPU: known(host.GPU), Network: known(host.Network),
			NICs: none, GDR: none,
		}
		if len(host.NICs) > 0 {
			group.NICs = words.Hosts(host.NICs)
		}
		if host.GDRDMA != nil {
			group.GDR = map[bool]string{true: "yes", false: "no"}[*host.GDRDMA]
		}
		if names[group] == nil {
			groups = append(groups, group)
		}
		names[group] = append(names[group], host.Name)
	}
	for i, group := range groups {
		groups[i].Names, groups[i].Count = words.Hosts(names[group]), len(names[group])
	}
	slices.SortStableFunc(groups, func(a, b hostGroup) int { return cmp.Compare(b.Count, a.Count) })
	return groups
}

// maxValues bounds the values shown of a variable that differs on every host, such as a file name.
const maxValues = 4

func variables(result *ncclscope.Result) []variable {
	hosts := map[string]map[string][]string{} // by name, then by value
	for _, host := range result.Hosts {
		for name, value := range host.Variables {
			if hosts[name] == nil {
				hosts[name] = map[string][]string{}
			}
			hosts[name][value] = append(hosts[name][value], host.Name)
		}
	}
	var all []variable
	for name, byValue := range hosts {
		values := slices.Sorted(maps.Keys(byValue))
		for _, value := range values[:min(len(values), maxValues)] {
			on := words.Hosts(byValue[value])
			if len(byValue[value]) == len(result.Hosts) && len(result.Hosts) > 1 {
				on = "all hosts"
			}
			all = append(all, variable{name, value, on})
		}
		if len(values) > maxValues {
			all = append(all, variable{name, "…", words.Count(len(values)-maxValues, "further value")})
		}
	}
	for name, value := range result.Variables {
		all = append(all, variable{name, value, "stated, not logged"})
	}
	slices.SortStableFunc(all, func(a, b variable) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

func kinds(all []parse.Kind) string {
	names := make([]string, len(all))
	for i, kind := range all {
		names[i] = string(kind)
	}
	return strings.Join(names, ", ")
}
