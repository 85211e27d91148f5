package fleet

import (
	"cmp"
	"fmt"
	"slices"
)

// Kind says what sort of thing a Culprit is.
type Kind int

// The kinds, in the order in which they are reported.
const (
	// Boundary lies between groups of hosts that are fast inside.
	Boundary Kind = iota
	// Host is a host that is bad with partners that do well with others.
	Host
	// SlowRail is one NIC of a host, or the same NIC of every host.
	SlowRail
	// Link is a pair that is bad although both hosts do well with others.
	Link
	// Scatter is the bad runs that follow no pattern.
	Scatter
)

// Rule returns the id under which culprits of the kind are reported.
func (k Kind) Rule() string {
	return [...]string{"slow-between-groups", "slow-host", "slow-rail", "slow-link", "fleet-scatter"}[k]
}

// Culprit is one explanation of some bad runs.
type Culprit struct {
	Kind Kind
	// Hosts has the two ends of a Link. A Host or SlowRail has one host, or several of which at least one is at fault.
	// A rail that is slow everywhere has none.
	Hosts []string
	// Groups holds the sides of a Boundary.
	Groups [][]string
	Rail   Rail
	// Open is what else would explain the same runs. A Doubt then says how to tell.
	Open Alternative
	// AtTimes is true for a host that also has good runs.
	AtTimes bool
	// Slot is the PCI address of a GPU that the bad runs of many hosts go with, if there is one.
	Slot string
	// Results holds the runs that it explains, those of the series in which it shows most first.
	Results []*Result
}

// Alternative is another explanation of a culprit's runs.
type Alternative int

// The alternatives.
const (
	Nothing     Alternative = iota
	Chance                  // it rests on one run
	AnotherHost             // its runs hold other hosts that never did well
	ItsLink                 // it ran with one partner only
	ItsGPU                  // its runs used a GPU that goes with the bad runs of other hosts too
	OwnGroup                // it may be alone on its side of a boundary
)

// Proven reports whether the runs leave no other explanation.
func (c *Culprit) Proven() bool { return c.Open == Nothing }

// Series returns the series in which the culprit shows most.
func (c *Culprit) Series() *Series { return c.Results[0].Series }

// BySeries returns its runs, series by series.
func (c *Culprit) BySeries() [][]*Result {
	return groupBy(c.Results, func(r *Result) *Series { return r.Series })
}

// blame records a culprit of the series, and puts runs down to it.
func (s *Series) blame(c *Culprit, results []*Result) *Culprit {
	s.culprits = append(s.culprits, c)
	for _, r := range results {
		c.take(r)
	}
	return c
}

// take puts a run down to the culprit. A run with two slow hosts is evidence against both.
func (c *Culprit) take(r *Result) {
	c.Results, r.Cause = append(c.Results, r), c
}

// release takes back the blame of a culprit.
func (s *Series) release(c *Culprit) {
	s.culprits = slices.DeleteFunc(s.culprits, func(other *Culprit) bool { return other == c })
	for _, r := range c.Results {
		if r.Cause == c {
			r.Cause = nil
		}
	}
}

// gatherCulprits makes one culprit of those that several series name.
func gatherCulprits(all []*Series) []*Culprit {
	var found []*Culprit
	for _, s := range all {
		found = append(found, filter(s.culprits, func(c *Culprit) bool { return len(c.Results) > 0 })...)
	}
	slices.SortStableFunc(found, func(a, b *Culprit) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(b.firmness(), a.firmness()),
			cmp.Compare(len(b.Results), len(a.Results)))
	})
	var kept []*Culprit
	same, provenHost := map[string]*Culprit{}, map[string]*Culprit{}
	for _, c := range found {
		identity := fmt.Sprintf("%d %q %v", c.Kind, c.Hosts, c.Rail)
		into := same[identity]
		if c.Kind == Boundary {
			into = firstOf(kept, func(other *Culprit) bool { return fitsInto(c.Groups, other.Groups) })
		}
		// What one series leaves open, a host that is proven slow in another settles.
		for _, host := range c.Hosts {
			if !c.Proven() {
				into = cmp.Or(into, provenHost[host])
			}
		}
		if into != nil {
			into.absorb(c)
			continue
		}
		kept, same[identity] = append(kept, c), c
		if c.Kind == Host && c.Proven() {
			provenHost[c.Hosts[0]] = c
		}
	}
	for _, c := range kept {
		for _, r := range c.Results {
			r.Slow = r.low // the runs of a culprit are slow together, even those that noise could explain alone
		}
	}
	return kept
}

func (c *Culprit) firmness() int {
	switch {
	case !c.Proven():
		return 0
	case c.AtTimes:
		return 1
	default:
		return 2
	}
}

func (c *Culprit) absorb(other *Culprit) {
	for _, r := range other.Results {
		if c.Results = append(c.Results, r); r.Cause == other {
			r.Cause = c
		}
	}
}

// fitsInto reports whether each of some groups lies within another of the known groups.
func fitsInto(groups, known [][]string) bool {
	p := partitionOf(known)
	taken := map[int]bool{}
	for _, group := range groups {
		if p.crossingOf(group) != inside || taken[p[group[0]]] {
			return false
		}
		taken[p[group[0]]] = true
	}
	return true
}

func partitionOf(groups [][]string) partition {
	p := partition{}
	for i, group := range groups {
		for _, host := range group {
			p[host] = i
		}
	}
	return p
}

func firstOf[T any](items []*T, fits func(*T) bool) *T {
	if i := slices.IndexFunc(items, fits); i >= 0 {
		return items[i]
	}
	return nil
}
