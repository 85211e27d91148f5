package fleet

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/hostlist"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// Analysis is what a set of runs shows.
type Analysis struct {
	// Results has the runs that were judged, in the order given. Those of earlier sweeps are only in History.
	Results []*Result
	// Series has first those in which the culprits show most, and then the largest.
	Series   []*Series
	Culprits []*Culprit
	Hosts    []HostVerdict
	Doubts   []Doubt
	// History has each sweep over the fleet, the judged one last. It is empty if there is only that one.
	History []Sweep

	switches *switchMap
}

// Analyze compares runs. The switches may be none.
func Analyze(runs []*Run, switches []parsed.Switch) *Analysis {
	sweeps := splitSweeps(runs)
	cabling := newSwitchMap(switches)
	if len(sweeps) == 1 {
		return analyzeSweep(sweeps[0], cabling)
	}
	var history []Sweep
	for _, sweep := range sweeps {
		history = append(history, Sweep{Sources: sourcesOf(sweep), Analysis: analyzeSweep(sweep, cabling)})
	}
	latest := *history[len(history)-1].Analysis
	latest.History = history
	latest.recallRelapses()
	return &latest
}

func analyzeSweep(runs []*Run, switches *switchMap) *Analysis {
	a := &Analysis{switches: switches, Results: resultsOf(runs)}
	a.Series = formSeries(a.Results)
	compared := a.Compared()
	for _, s := range compared {
		s.explain(switches)
	}
	blameRepeatedLinks(compared)
	var known []*Culprit
	for _, s := range compared {
		isNamed := func(c *Culprit) bool { return c.Kind == Host && (c.Proven() || c.AtTimes) && s.Rail == Rail{} }
		known = append(known, filter(s.culprits, isNamed)...)
	}
	for _, s := range compared {
		s.blameKnownHosts(known)
		s.blameLinks()
	}
	blameRails(a.Series)
	a.Culprits = gatherCulprits(a.Series)
	a.Hosts = a.judgeHosts()
	a.Doubts = a.findDoubts()
	a.nameSeries()
	slices.SortStableFunc(a.Series, func(x, y *Series) int {
		return cmp.Or(a.firstCulpritIn(x)-a.firstCulpritIn(y), len(y.Results)-len(x.Results),
			cmp.Compare(x.Collective, y.Collective), x.Ranks-y.Ranks)
	})
	return a
}

func (a *Analysis) firstCulpritIn(s *Series) int {
	if i := slices.IndexFunc(a.Culprits, func(c *Culprit) bool { return c.Series() == s }); i >= 0 {
		return i
	}
	return len(a.Culprits)
}

// nameSeries names each series by what it ran, and by what sets it apart from the others.
func (a *Analysis) nameSeries() {
	differing := a.Differing()
	mixedGPUs := len(groupBy(a.Series, func(s *Series) string { return s.GPU })) > 1
	for _, s := range a.Series {
		parts := append([]string{s.Shape.Name()}, s.Settings.Only(differing).Words()...)
		if mixedGPUs && s.GPU != "" {
			parts = append(parts, s.GPU)
		}
		if s.Rail != (Rail{}) {
			parts = append(parts, s.Rail.String())
		}
		s.Name = strings.Join(parts, ", ")
	}
}

func resultsOf(runs []*Run) []*Result {
	results := make([]*Result, len(runs))
	for i, run := range runs {
		results[i] = &Result{Run: run}
	}
	return results
}

// Compared returns the series in which hosts were compared.
func (a *Analysis) Compared() []*Series {
	return filter(a.Series, func(s *Series) bool { return s.Compared })
}

// ResultWith returns the run of which a line is a row, or nil.
func (a *Analysis) ResultWith(row parse.Line) *Result {
	return firstOf(a.Results, func(r *Result) bool {
		return r.Start.Path == row.Path && slices.ContainsFunc(r.Points, func(p Point) bool { return p.Line == row })
	})
}

// CulpritsOf returns the culprits of one kind.
func (a *Analysis) CulpritsOf(kind Kind) []*Culprit {
	return filter(a.Culprits, func(c *Culprit) bool { return c.Kind == kind })
}

// Differing returns the names of the settings in which the series are not all alike.
func (a *Analysis) Differing() []string {
	var measured []Settings
	for _, s := range filter(a.Series, func(s *Series) bool { return s.Bytes > 0 }) {
		measured = append(measured, s.Settings)
	}
	names, usual := differing(measured...), Settings{}
	if len(measured) > 0 {
		usual = measured[0]
	}
	for _, s := range filter(a.Series, func(s *Series) bool { return s.Bytes == 0 }) {
		shown := func(name string) bool { return !s.Results[0].printedLate(name) }
		names = append(names, filter(differing(usual, s.Settings), shown)...)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// Verdict says what to do with a host.
type Verdict string

// The verdicts.
const (
	// Healthy: it reached the usual figure, and nothing is put down to it.
	Healthy Verdict = "healthy"
	// Drain: the runs prove it slow or failing, always or at times, on all rails or on one.
	Drain Verdict = "drain"
	// Retest: it is a suspect, or it was only in bad runs that something else may explain.
	Retest Verdict = "retest"
	// Untested: none of its runs could be compared with those of other hosts.
	Untested Verdict = "untested"
)

// HostVerdict is the verdict on one host.
type HostVerdict struct {
	Name    string
	Verdict Verdict
	// Culprit is the reason for Drain or Retest, if there is one.
	Culprit *Culprit
	// Results holds all of its runs.
	Results []*Result
}

func (a *Analysis) judgeHosts() []HostVerdict {
	blamed := map[string]*Culprit{}
	for _, c := range a.Culprits {
		for _, host := range c.Hosts {
			if earlier := blamed[host]; c.Kind != Link && (earlier == nil || c.Proven() && !earlier.Proven()) {
				blamed[host] = c
			}
		}
	}
	runsOf, names := byHost(a.Results), hostsOf(a.Results)
	for _, r := range a.Results {
		for _, host := range r.Mentioned {
			runsOf[host], names = append(runsOf[host], r), append(names, host)
		}
	}
	setApart := a.setApart()
	var verdicts []HostVerdict
	for _, name := range hostlist.Sorted(names) {
		host := HostVerdict{Name: name, Culprit: blamed[name], Results: runsOf[name]}
		compared := filter(host.Results, func(r *Result) bool {
			return r.IsCompared() && !slices.Contains(setApart[r.Series], name)
		})
		switch {
		case host.Culprit != nil && host.Culprit.Proven():
			host.Verdict = Drain
		case host.Culprit != nil:
			host.Verdict = Retest
		case slices.ContainsFunc(compared, func(r *Result) bool { return !r.Bad() }):
			host.Verdict = Healthy
		case slices.ContainsFunc(host.Results, (*Result).Bad):
			host.Verdict = Retest
		default:
			host.Verdict = Untested
		}
		verdicts = append(verdicts, host)
	}
	return verdicts
}

// setApart returns the hosts that are in every run of a series which is slower than one with other settings.
// Such a series cannot show whether the settings or the host are the cause.
func (a *Analysis) setApart() map[*Series][]string {
	apart := map[*Series][]string{}
	for _, like := range groupBy(a.Compared(), func(s *Series) Shape { return s.Shape }) {
		best := slices.MaxFunc(like, func(x, y *Series) int { return cmp.Compare(x.Usual, y.Usual) })
		for _, s := range filter(like, func(s *Series) bool { return s.Usual < alwaysLow*best.Usual }) {
			runsOf, runs := byHost(s.Results), len(s.withHosts())
			apart[s] = filter(s.Hosts, func(host string) bool { return len(runsOf[host]) == runs })
		}
	}
	return apart
}

// IsCompared reports whether the run was compared with those of other hosts.
func (r *Result) IsCompared() bool { return r.Series != nil && r.Series.Compared && len(r.Hosts) > 0 }

// Order returns the hosts of a series so that its structure shows: group by group, or else switch by switch.
// In a fleet too large to draw host by host, those to blame come last in their group, and so stay together.
func (a *Analysis) Order(s *Series) [][]string {
	groups := s.Groups
	if boundaries := a.CulpritsOf(Boundary); len(boundaries) > 0 && groups == nil {
		groups = boundaries[0].Groups // so that all matrices of a fleet look alike
	}
	if groups == nil {
		groups = a.switches.leafGroups(s.Hosts)
	}
	verdicts := map[string]Verdict{}
	const drawnOneByOne = 64
	for _, host := range a.Hosts {
		if len(s.Hosts) > drawnOneByOne {
			verdicts[host.Name] = host.Verdict
		}
	}
	p := partitionOf(groups)
	blocks := make([][]string, len(groups)+1)
	for _, last := range []bool{false, true} {
		for _, host := range filter(s.Hosts, func(host string) bool { return (verdicts[host] == Drain) == last }) {
			block, placed := p[host]
			if !placed {
				block = len(groups)
			}
			blocks[block] = append(blocks[block], host)
		}
	}
	return filter(blocks, func(block []string) bool { return len(block) > 0 })
}
