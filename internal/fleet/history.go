package fleet

import (
	"fmt"
	"slices"
)

// Sweep is one pass over a fleet, such as a week's saved result.
type Sweep struct {
	// Sources names the saved results that it comes from. An empty name stands for the logs.
	Sources []string
	*Analysis
}

// splitSweeps tells the passes over a fleet apart: saved results in the order given, and then the logs. A source
// begins a new sweep if it compares most of the hosts again.
// Otherwise, as with a few further runs, it adds to the last.
func splitSweeps(runs []*Run) [][]*Run {
	isLog := func(r *Run) bool { return r.Saved == "" }
	if !slices.ContainsFunc(runs, func(r *Run) bool { return !isLog(r) }) {
		return [][]*Run{runs}
	}
	runs = append(withoutRepeats(runs), filter(runs, isLog)...)
	var sweeps [][]*Run
	covered := map[string]bool{}
	for _, source := range groupBy(runs, func(r *Run) string { return r.Saved }) {
		var compared []*Result
		for _, s := range formSeries(resultsOf(source)) {
			if s.Compared {
				compared = append(compared, s.Results...)
			}
		}
		hosts := hostsOf(compared)
		again := count(hosts, func(host string) bool { return covered[host] })
		// Further runs hold a few hosts, or few runs: a sweep has at least half as many as the one before.
		if last := len(sweeps) - 1; last < 0 || again > 0 && 5*again >= 4*len(covered) && 2*len(source) >= len(sweeps[last]) {
			sweeps = append(sweeps, nil)
			clear(covered)
		}
		sweeps[len(sweeps)-1] = append(sweeps[len(sweeps)-1], source...)
		for _, host := range hosts {
			covered[host] = true
		}
	}
	return sweeps
}

// withoutRepeats returns the saved runs, less those of a result that was saved from logs which are given too.
func withoutRepeats(runs []*Run) []*Run {
	identity := func(r *Run) string { return fmt.Sprintf("%v %q %d %t", r.Shape, r.Hosts, r.Start.Number, r.Failed) }
	logs := map[string][]*Run{}
	for _, r := range runs {
		if r.Saved == "" {
			logs[identity(r)] = append(logs[identity(r)], r)
		}
	}
	isLogged := func(saved *Run) bool {
		return slices.ContainsFunc(logs[identity(saved)], func(log *Run) bool {
			return !slices.ContainsFunc(saved.Points,
				func(p Point) bool { at, _ := log.At(p.Bytes); return at.BusBW != p.BusBW })
		})
	}
	var kept []*Run
	for _, source := range groupBy(runs, func(r *Run) string { return r.Saved }) {
		if source[0].Saved != "" && count(source, isLogged) < len(source) {
			kept = append(kept, source...)
		}
	}
	return kept
}

func sourcesOf(runs []*Run) []string {
	var sources []string
	for _, source := range groupBy(runs, func(r *Run) string { return r.Saved }) {
		sources = append(sources, source[0].Saved)
	}
	return sources
}

// Record returns a host's verdict in each sweep. It is Untested where the host took no part.
func (a *Analysis) Record(host string) []Verdict {
	record := make([]Verdict, len(a.History))
	for i, sweep := range a.History {
		record[i] = Untested
		if at := slices.IndexFunc(sweep.Hosts, func(h HostVerdict) bool { return h.Name == host }); at >= 0 {
			record[i] = sweep.Hosts[at].Verdict
		}
	}
	return record
}

// recallRelapses blames the hosts that do well now, but have twice been slow and then well. Once is a repair.
func (a *Analysis) recallRelapses() {
	evidence, recoveries, wasSlow := map[string][]*Result{}, map[string]int{}, map[string]bool{}
	for _, sweep := range a.History {
		for _, host := range sweep.Hosts {
			switch {
			case host.Verdict == Drain:
				wasSlow[host.Name], evidence[host.Name] = true, append(evidence[host.Name], host.Culprit.Results...)
			case host.Verdict == Healthy && wasSlow[host.Name]:
				wasSlow[host.Name] = false
				recoveries[host.Name]++
			}
		}
	}
	a.Hosts, a.Culprits = slices.Clone(a.Hosts), slices.Clone(a.Culprits)
	for i, host := range a.Hosts {
		if host.Verdict == Healthy && recoveries[host.Name] > 1 {
			relapse := &Culprit{Kind: Host, Hosts: []string{host.Name}, AtTimes: true, Results: evidence[host.Name]}
			a.Hosts[i].Verdict, a.Hosts[i].Culprit, a.Culprits = Drain, relapse, append(a.Culprits, relapse)
		}
	}
}
