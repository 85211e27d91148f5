package fleet

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/ncclscope/ncclscope/internal/hostlist"
	"github.com/ncclscope/ncclscope/internal/words"
)

// Doubt is something that the runs cannot tell, with the fewest further runs that would.
type Doubt struct {
	Question string
	// Culprit is the one that it is about, or nil.
	Culprit *Culprit
	// Series is what the further runs must be like.
	Series *Series
	// Runs holds the hosts of each further run. It is empty where the inputs show no host that would do as a partner.
	Runs [][]string
}

// Commands writes the further runs for Slurm.
func (d Doubt) Commands() []string {
	commands := make([]string, len(d.Runs))
	for i, hosts := range d.Runs {
		commands[i] = d.Series.Command(hosts)
	}
	return commands
}

func (a *Analysis) findDoubts() []Doubt {
	var doubts []Doubt
	for _, c := range a.Culprits {
		s := c.Series()
		add := func(runs [][]string, format string, args ...any) {
			doubts = append(doubts, Doubt{Question: fmt.Sprintf(format, args...), Culprit: c, Series: s, Runs: runs})
		}
		switch {
		case c.Kind == Boundary:
			if runs := s.untriedGroups(); len(runs) > 0 {
				add(runs, "Some of the groups never ran with each other, and may be one.")
			}
		case c.Kind == Scatter:
			add(worstHosts(c.Results), "Whether the scattered runs were slowed by their path, or by other traffic at "+
				"the time. Repeat the worst while nothing else runs.")
		case c.Kind == Link:
			if across := s.runAcross(c.Hosts); across != nil {
				add([][]string{across}, "Whether only the link between %s is slow, or the whole boundary between "+
					"their sides.", words.List(c.Hosts))
			} else if !c.Proven() {
				add([][]string{c.Hosts}, "Whether %s are slow together every time. They ran so only once.",
					words.List(c.Hosts))
			}
		case c.Proven():
		case c.Open == ItsGPU:
			add(worstHosts(c.Results), "Whether %s is at fault, or only the GPU at %s that its slow runs were given. "+
				"Repeat the worst with --exclusive, which gives every host the same GPUs.", c.Hosts[0], c.Slot)
		case len(c.Hosts) > 1:
			add(a.tellApart(c.Hosts, s), "Which of %s is at fault. None of them ran well without the others.",
				words.Hosts(c.Hosts))
		case c.Open == OwnGroup:
			add(nil, "Whether %s is slow, or alone below a switch of its own. Add a switch map to the inputs, or run "+
				"it with a host below the same switch.", c.Hosts[0])
		case c.Open == Chance:
			add(a.together(c.Hosts, s, nil), "Whether %s does badly every time. It ran only once.", c.Hosts[0])
		case c.Open == ItsLink:
			add(a.together(c.Hosts, s, hostsOf(c.Results)),
				"Whether %s is slow, or only its link to the one host that it ran with.", c.Hosts[0])
		default:
			add(a.together(c.Hosts, s, nil), "Whether %s is slow. Each of its bad runs holds another host that "+
				"never ran well.", c.Hosts[0])
		}
	}
	return append(doubts, a.doubtUnjudged()...)
}

// doubtUnjudged asks about the hosts that are neither blamed nor cleared.
func (a *Analysis) doubtUnjudged() []Doubt {
	compared := filter(a.Compared(), func(s *Series) bool { return len(s.Healthy()) > 0 })
	if len(compared) == 0 {
		return nil
	}
	unjudged := filter(a.Hosts, func(h HostVerdict) bool { return h.Culprit == nil && h.Verdict != Healthy })
	// A host that may just be of another group needs a run with each group.
	boundaryOf := func(h HostVerdict) *Series {
		if r := firstOf(h.Results, func(r *Result) bool { return r.Cause != nil && r.Cause.Kind == Boundary }); r != nil {
			return r.Series
		}
		return nil
	}
	var doubts []Doubt
	for _, hosts := range groupBy(unjudged, boundaryOf) {
		var names []string
		for _, host := range hosts {
			names = append(names, host.Name)
		}
		if s := boundaryOf(hosts[0]); s != nil {
			doubts = append(doubts, Doubt{Series: s, Runs: s.placingRuns(hosts),
				Question: fmt.Sprintf("To which group %s belongs, if any. No run of it was fast.", words.Hosts(names))})
			continue
		}
		doubts = append(doubts, Doubt{Series: compared[0], Runs: a.together(names, compared[0], nil),
			Question: fmt.Sprintf("Whether %s can reach the usual figure. No run that could be compared shows it.",
				words.Hosts(names))})
	}
	return doubts
}

// partners returns hosts that are known to be good: from the group of a host if it has one, else from the first group.
func (a *Analysis) partners(s *Series, near string) []string {
	var good []string
	for _, host := range a.Hosts {
		if host.Verdict == Healthy {
			good = append(good, host.Name)
		}
	}
	if len(s.Groups) == 0 {
		return good
	}
	p := partitionOf(s.Groups)
	return filter(good, func(host string) bool { group, placed := p[host]; return placed && group == p[near] })
}

// filled makes up runs to the size of a series with good hosts, which it takes in turn so that the runs can be made at
// once.
func filled(runs [][]string, s *Series, good []string) [][]string {
	next := 0
	for i, hosts := range runs {
		if len(hosts)+len(good) < s.Nodes {
			return nil
		}
		for hosts = slices.Clone(hosts); len(hosts) < s.Nodes; next++ {
			hosts = append(hosts, good[next%len(good)])
		}
		runs[i] = hostlist.Sorted(hosts)
	}
	return runs
}

// together runs hosts with each other, since one good run clears them all.
func (a *Analysis) together(hosts []string, s *Series, avoid []string) [][]string {
	good := filter(a.partners(s, hosts[0]), func(host string) bool { return !slices.Contains(avoid, host) })
	return filled(slices.Collect(slices.Chunk(hosts, s.Nodes)), s, good)
}

// tellApart returns the fewest runs after which one culprit among the suspects is proven, and the others cleared.
// Each suspect is in its own choice of runs, and in equally many, so that each has a run without the culprit.
func (a *Analysis) tellApart(suspects []string, s *Series) [][]string {
	good := a.partners(s, suspects[0])
	const mostCodedRuns = 12
	for total := 4; total < min(len(suspects), mostCodedRuns+1); total++ {
		for each := 2; each <= total/2; each++ {
			if runs := codedRuns(suspects, total, each, s.Nodes); runs != nil {
				return filled(runs, s, good)
			}
		}
	}
	return filled(slices.Collect(slices.Chunk(suspects, 1)), s, good)
}

// codedRuns puts each suspect in some of a total of runs. It returns nil if they do not fit in runs of this size.
func codedRuns(suspects []string, total, each, size int) [][]string {
	runs, placed := make([][]string, total), 0
	for code := uint(0); code < 1<<total && placed < len(suspects); code++ {
		var chosen []int
		for run := range total {
			if code>>run&1 == 1 && len(runs[run]) < size {
				chosen = append(chosen, run)
			}
		}
		if bits.OnesCount(code) == each && len(chosen) == each {
			for _, run := range chosen {
				runs[run] = append(runs[run], suspects[placed])
			}
			placed++
		}
	}
	if placed < len(suspects) {
		return nil
	}
	return runs
}

// placingRuns runs each host with every group that it has not met.
func (s *Series) placingRuns(hosts []HostVerdict) [][]string {
	var runs [][]string
	for _, host := range hosts {
		met := hostsOf(filter(host.Results, func(r *Result) bool { return r.Series == s }))
		for _, group := range s.Groups {
			if s.Nodes > 2 ||
				!slices.ContainsFunc(met, func(other string) bool { return slices.Contains(group, other) }) {
				runs = append(runs, filled([][]string{{host.Name}}, s, group)...)
			}
		}
	}
	return runs
}

// untriedGroups returns a run for each two groups that never met.
func (s *Series) untriedGroups() [][]string {
	p, met := partitionOf(s.Groups), map[[2]int]bool{}
	for _, r := range s.withHosts() {
		if p.crossingOf(r.Hosts) == across {
			met[p.cellOf(r)] = true
		}
	}
	var runs [][]string
	for i, group := range s.Groups {
		for j, other := range s.Groups[:i] {
			if !met[[2]int{j, i}] {
				runs = append(runs, filled([][]string{{other[0]}}, s, group)...)
			}
		}
	}
	return runs
}

// runAcross returns a run from one side of a slow link to the other, if no good runs join the two sides.
func (s *Series) runAcross(link []string) []string {
	runsOf := byHost(s.Healthy())
	side := func(start string) []string {
		reached, seen := []string{start}, map[string]bool{start: true}
		for i := 0; i < len(reached) && (!seen[link[0]] || !seen[link[1]]); i++ {
			for _, r := range runsOf[reached[i]] {
				for _, host := range filter(r.Hosts, func(host string) bool { return !seen[host] }) {
					reached, seen[host] = append(reached, host), true
				}
			}
		}
		return reached
	}
	near, far := side(link[0]), side(link[1])
	if slices.Contains(near, link[1]) || len(near) < 2 || len(far) < 2 {
		return nil
	}
	return hostlist.Sorted([]string{near[len(near)/2], far[(len(far)-1)/2]})
}

// worstHosts returns the hosts of the slowest few of some runs of one series.
func worstHosts(results []*Result) [][]string {
	const repeats = 3
	var runs [][]string
	for _, repeated := range groupBy(WorstFirst(results), (*Result).hostsKey) {
		if repeated[0].Series == results[0].Series && len(runs) < repeats {
			runs = append(runs, repeated[0].Hosts)
		}
	}
	return runs
}
