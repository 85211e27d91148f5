package ncclscope

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/ncclscope/ncclscope/internal/fleet"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/words"
)

// fleetDescriber turns a comparison of runs into a Fleet.
type fleetDescriber struct {
	*fleet.Analysis
	benchmarks []Benchmark
	places     map[*fleet.Series]int
	differing  []string
}

// addFleet describes the comparison of a job's runs. Where the fleet leads, it also gives the summary and the headline.
func (r *Result) addFleet(analysis *fleet.Analysis) {
	if analysis == nil {
		return
	}
	d := fleetDescriber{Analysis: analysis, benchmarks: r.Benchmarks, places: map[*fleet.Series]int{},
		differing: analysis.Differing()}
	for i, series := range d.Series {
		d.places[series] = i
	}
	f := &Fleet{
		ComparesHosts: len(d.Compared()) > 0, Settings: map[string]string{}, Examples: d.examples(),
		Hosts: each(d.Hosts, d.host), Series: each(d.Series, d.series), Runs: each(d.Results, d.run),
		Effects: each(d.Effects(), d.effect), History: each(d.History, d.sweep),
		Doubts: each(d.Doubts, func(doubt fleet.Doubt) Doubt {
			return Doubt{Question: doubt.Question, Runs: orEmpty(doubt.Runs), Commands: doubt.Commands()}
		}),
		Scalings: each(d.Scalings(), func(set []*fleet.Series) []int {
			return each(set, func(s *fleet.Series) int { return d.places[s] })
		}),
	}
	if i := slices.IndexFunc(d.Series, func(s *fleet.Series) bool { return s.Bytes > 0 }); i >= 0 {
		maps.Copy(f.Settings, d.Series[i].Settings)
		maps.DeleteFunc(f.Settings, func(name, _ string) bool { return slices.Contains(d.differing, name) })
	}
	// A paste of a few tables is one story, and a folder of them is a sweep.
	const sweepFiles = 3
	isSweep := d.files() >= sweepFiles && len(f.Effects)+len(f.Scalings) > 0
	f.Leads, f.Remarks = f.ComparesHosts || isSweep || len(r.Benchmarks) == 0, d.remarks(f)
	if r.Fleet = f; !f.Leads {
		return
	}
	r.Summary, r.Ending = d.summary(f), ""
	if len(r.Findings) == 0 || !r.Findings[0].isAlarm() {
		r.Headline = cmp.Or(d.headline(f), r.Headline)
	}
}

func (d fleetDescriber) files() int {
	paths := map[string]bool{}
	for _, r := range d.Results {
		paths[cmp.Or(r.Saved, r.Start.Path)] = true
	}
	return len(paths)
}

func countBad(results []*fleet.Result) (slow, failed int) {
	for _, r := range results {
		if r.Failed {
			failed++
		} else if r.Slow {
			slow++
		}
	}
	return slow, failed
}

func (d fleetDescriber) host(h fleet.HostVerdict) FleetHost {
	host := FleetHost{Name: h.Name, Verdict: HostVerdict(h.Verdict), Runs: len(h.Results)}
	host.Slow, host.Failed = countBad(h.Results)
	host.Switches = slices.Compact(each(d.Cables(h.Name, fleet.Rail{}), func(c fleet.Cable) string { return c.Switch }))
	host.Record = each(d.Record(h.Name), func(v fleet.Verdict) HostVerdict { return HostVerdict(v) })
	if h.Culprit != nil {
		host.Rule = new(h.Culprit.Kind.Rule())
	}
	host.Reason = reasonFor(h, host.Slow+host.Failed)
	return host
}

// expectation returns the replay's figure for a run at the size of its series.
func (d fleetDescriber) expectation(r *fleet.Result) *float64 {
	if r.Table < 0 {
		return estimate(r.Expected)
	}
	for _, row := range d.benchmarks[r.Table].Rows {
		if row.Bytes == r.Bytes {
			return row.ExpectedBusBW
		}
	}
	return nil
}

// typical returns a run that stands for the healthy ones of a series.
func typical(s *fleet.Series) *fleet.Result {
	if healthy := s.Healthy(); len(healthy) > 0 {
		return fleet.Typical(healthy)
	}
	return fleet.Typical(s.Results)
}

func (d fleetDescriber) series(s *fleet.Series) FleetSeries {
	series := FleetSeries{
		Name: s.Name, Collective: nonZero(s.Collective), Nodes: nonZero(s.Nodes), Ranks: nonZero(s.Ranks),
		Bytes:    nonZero(s.Bytes),
		Compared: s.Compared, Runs: len(s.Results), UsualBusBW: estimate(s.Usual), Groups: orEmpty(d.Order(s)),
	}
	series.Slow, series.Failed = countBad(s.Results)
	example := typical(s)
	series.ExpectedBusBW = d.expectation(example)
	series.Assumed = series.ExpectedBusBW != nil // a saved run does not say on what its expectation rests
	if series.ExpectedBusBW != nil && example.Table >= 0 {
		b := d.benchmarks[example.Table]
		series.Standing, series.Assumed = b.Standing, !b.Hardware.Firm
	}
	return series
}

func (d fleetDescriber) run(r *fleet.Result) FleetRun {
	run := FleetRun{
		Source: r.Start.Path, Line: r.Start.Number, Saved: nonZero(r.Saved),
		Collective: nonZero(r.Collective), Nodes: nonZero(r.Nodes), Ranks: nonZero(r.Ranks), GPU: nonZero(r.GPU),
		Hosts: orEmpty(r.Hosts), Settings: r.Settings.Only(d.differing), NIC: nonZero(r.NIC), Device: nonZero(r.Device),
		Slots: orEmpty(r.Slots), Outcome: model.Outcome(r.Outcome), Failed: r.Failed, Slow: r.Slow && !r.Failed,
		Bytes: nonZero(r.Bytes), BusBW: nonZero(r.BusBW), ExpectedBusBW: d.expectation(r), OfUsual: estimate(r.Share()),
	}
	if r.Table >= 0 {
		run.Benchmark = new(r.Table)
	}
	if r.Series != nil {
		run.Series = new(d.places[r.Series])
	}
	if r.Cause != nil {
		run.Cause = new(r.Cause.Kind.Rule())
	}
	if len(r.Points) > 0 {
		run.PeakBusBW = new(slices.MaxFunc(r.Points,
			func(a, b fleet.Point) int { return cmp.Compare(a.BusBW, b.BusBW) }).BusBW)
	}
	if run.ExpectedBusBW != nil {
		run.OfExpected = estimate(r.BusBW / *run.ExpectedBusBW)
	}
	return run
}

func (d fleetDescriber) effect(e fleet.Effect) Effect {
	effect := Effect{Settings: e.Names, Better: d.places[e.Better.Series], Worse: d.places[e.Worse.Series],
		SameHosts: e.SameHosts}
	better, worse := e.Better.Words(e.Names), e.Worse.Words(e.Names)
	if e.Fails() {
		effect.Message = fmt.Sprintf("With %s, %s fails in %d of %s; with %s, in %d of %d.",
			worse, e.Better.Shape.Name(), e.Worse.Failed, words.Count(e.Worse.Runs,
				"run"), better, e.Better.Failed, e.Better.Runs)
	} else {
		effect.Ratio = estimate(e.Better.BusBW / e.Worse.BusBW)
		effect.Message = fmt.Sprintf("With %s, %s is %.2f times as fast as with %s: %s against %s GB/s at %s.", better,
			e.Better.Shape.Name(),
			*effect.Ratio, worse, words.Figure(e.Better.BusBW), words.Figure(e.Worse.BusBW), words.Size(e.Bytes))
	}
	if len(e.Names) > 1 {
		effect.Message += " These settings changed together, so the runs cannot say which matters."
	}
	if !e.SameHosts {
		effect.Message += " The two ran on different hosts, which may be the cause instead."
	}
	return effect
}

func (d fleetDescriber) sweep(s fleet.Sweep) Sweep {
	sweep := Sweep{Name: cmp.Or(s.Sources[0], "the logs"), Runs: len(s.Results), Drain: []string{}}
	sweep.Slow, sweep.Failed = countBad(s.Results)
	for _, host := range s.Hosts {
		if host.Verdict == fleet.Drain {
			sweep.Drain = append(sweep.Drain, host.Name)
		}
	}
	// A new release or setting is what one follows a fleet across, so the shape and the size are enough here.
	for _, series := range s.Series {
		if main := d.Series[0]; series.Shape == main.Shape && series.Bytes == main.Bytes && sweep.UsualBusBW == nil {
			sweep.UsualBusBW = estimate(series.Usual)
		}
	}
	return sweep
}

// examples chooses the tables that stand for a fleet: the slowest of each of the first culprits, and a typical one.
func (d fleetDescriber) examples() []int {
	const worstTables = 2
	tables := []int{}
	add := func(r *fleet.Result) {
		if r.Table >= 0 && !r.Failed && !slices.Contains(tables, r.Table) {
			tables = append(tables, r.Table)
		}
	}
	for _, culprit := range d.Culprits {
		if len(tables) < worstTables {
			add(fleet.WorstFirst(culprit.Results)[0])
		}
	}
	for _, effect := range d.Effects() {
		if len(tables) < worstTables {
			add(typical(effect.Worse.Series))
		}
	}
	// No host or setting stands out where a whole series is slow.
	for _, s := range d.Series {
		if r := typical(s); len(tables) < worstTables && r.Table >= 0 && d.benchmarks[r.Table].isSlow() && s != d.Series[0] {
			add(r)
		}
	}
	if i := slices.IndexFunc(d.Series, func(s *fleet.Series) bool { return s.Bytes > 0 }); i >= 0 {
		add(typical(d.Series[i]))
	}
	return tables
}
