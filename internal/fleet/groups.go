package fleet

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/ncclscope/ncclscope/internal/hostlist"
)

// partition gives each host the number of its group. A host that is in no group is absent.
type partition map[string]int

// crossing says how a run lies in a partition.
type crossing int

const (
	inside crossing = iota
	across
	unplaced // one of its hosts is in no group
)

func (p partition) crossingOf(hosts []string) crossing {
	lies := inside
	for _, host := range hosts {
		if group, placed := p[host]; !placed {
			return unplaced
		} else if group != p[hosts[0]] {
			lies = across
		}
	}
	return lies
}

// groups lists the members of each group, by the name of the first.
func (p partition) groups() [][]string {
	return groupBy(hostlist.Sorted(slices.Collect(maps.Keys(p))), func(host string) int { return p[host] })
}

// blameBoundary looks for groups of hosts that are fast inside and slow across, and puts the runs across down to the
// boundary. It returns the runs in which hosts may still be found at fault.
func (s *Series) blameBoundary(results []*Result, switches *switchMap) []*Result {
	if s.Nodes < 2 || !slices.ContainsFunc(results, (*Result).poor) {
		return results
	}
	// The bits by which groups must shorten the description of the bad runs. Two slow links cut any ring in two,
	// and that alone is no boundary.
	const leastSaving = 2
	best := cluster(results, s.Hosts)
	bestSaving := best.saving(results) - best.bits(len(s.Hosts))
	// Groups that the switch map gives cost nothing to describe, so fewer runs prove them.
	if mapped := switches.partition(results); mapped.saving(results) >= max(bestSaving, leastSaving) {
		best, bestSaving = mapped, mapped.saving(results)
	}
	if bestSaving < leastSaving {
		return results
	}
	s.Groups = best.groups()
	boundary := s.blame(&Culprit{Kind: Boundary, Groups: s.Groups}, nil)
	isOutcast := best.outcasts(results, len(s.Groups))
	var open, crossed []*Result
	for _, r := range results {
		switch lies := best.crossingOf(r.Hosts); {
		case lies == across:
			crossed = append(crossed, r)
		case lies == inside || r.good() || slices.ContainsFunc(r.Hosts, isOutcast):
			open = append(open, r)
		default:
			// Its host may be sound, and of a group with which it never ran.
			boundary.take(r)
		}
	}
	for _, cell := range groupBy(crossed, best.cellOf) {
		markBeyondBoundary(cell, boundary)
	}
	return append(open, crossed...)
}

// cellOf returns the lowest and the highest group of a run, as runs between the same groups should be alike.
func (p partition) cellOf(r *Result) [2]int {
	cell := [2]int{math.MaxInt, -1}
	for _, host := range r.Hosts {
		cell = [2]int{min(cell[0], p[host]), max(cell[1], p[host])}
	}
	return cell
}

// markBeyondBoundary puts the runs between two groups down to the boundary, but for those that are bad even there.
func markBeyondBoundary(cell []*Result, boundary *Culprit) {
	// Runs over shared uplinks differ much more than those under one switch.
	const leastLoss, mostLoss = 0.4, 0.7
	values := figures(cell)
	usual := median(values)
	line := usual * (1 - min(mostLoss, max(leastLoss, noiseReach(len(cell))*spread(values, usual))))
	mostFail := 2*len(values) < len(cell)
	for _, r := range cell {
		if r.poor() && (mostFail || !r.Failed && r.BusBW >= line) {
			r.beyondBoundary = true
			boundary.take(r)
		}
	}
}

// outcasts returns a test for the hosts that are in no group although they ran with all, and so are slow themselves.
func (p partition) outcasts(results []*Result, groups int) func(string) bool {
	met := map[string]map[int]bool{}
	for _, r := range results {
		others := filter(r.Hosts, func(host string) bool { _, placed := p[host]; return placed })
		strangers := filter(r.Hosts, func(host string) bool { _, placed := p[host]; return !placed })
		if len(strangers) != 1 || p.crossingOf(others) != inside {
			continue
		}
		if met[strangers[0]] == nil {
			met[strangers[0]] = map[int]bool{}
		}
		met[strangers[0]][p[others[0]]] = true
	}
	return func(host string) bool { return len(met[host]) == groups }
}

// saving is the number of bits by which knowing the groups shortens the list of bad runs. It is 0 unless
// each group is slow with the others, and most runs inside the groups are good.
func (p partition) saving(results []*Result) float64 {
	var runs, poor [2]int
	crossings, poorCrossings := map[int]int{}, map[int]int{}
	for _, r := range results {
		lies := p.crossingOf(r.Hosts)
		if lies == unplaced {
			continue
		}
		runs[lies]++
		if r.poor() {
			poor[lies]++
		}
		for _, host := range r.Hosts {
			if lies == across {
				crossings[p[host]]++
			}
			if lies == across && r.poor() {
				poorCrossings[p[host]]++
			}
		}
	}
	for group, all := range crossings {
		if 4*poorCrossings[group] < 3*all {
			return 0
		}
	}
	if runs[across] == 0 || 2*poor[inside] >= runs[inside] {
		return 0
	}
	return bitsToChoose(runs[inside]+runs[across], poor[inside]+poor[across]) -
		bitsToChoose(runs[inside], poor[inside]) - bitsToChoose(runs[across], poor[across])
}

// bits is the information needed to say which of so many hosts is in which group.
func (p partition) bits(hosts int) float64 {
	bits, left := 0.0, hosts
	for i, group := range p.groups() {
		bits += bitsToChoose(left, len(group)) - math.Log2(float64(i+1)) // the order of the groups says nothing
		left -= len(group)
	}
	return bits
}

// cluster groups hosts so that good runs lie inside a group and bad ones across. It moves single hosts and merges
// groups for as long as that helps, so one lucky run across a boundary does not hide it.
func cluster(results []*Result, hosts []string) partition {
	p := partition{}
	for i, host := range hosts {
		p[host] = i
	}
	runsOf := byHost(results)
	const mostRounds = 32
	for round, changed := 0, true; changed && round < mostRounds; round++ {
		changed = false
		for i, host := range hosts {
			alone := len(hosts)*(round+1) + i
			changed = p.move(host, runsOf[host], alone) || changed
		}
		changed = p.merge(results) || changed
	}
	for _, group := range p.groups() {
		if len(group) == 1 {
			delete(p, group[0])
		}
	}
	return p
}

// move puts a host in the group with which it has the most good runs over bad ones, or by itself if there is none.
func (p partition) move(host string, runs []*Result, alone int) bool {
	pull := map[int]int{}
	for _, r := range runs {
		groups := p.groupsOf(r, host)
		for _, group := range groups {
			if r.good() {
				pull[group]++
			} else if len(groups) == 1 {
				pull[group]--
			}
		}
	}
	best := p[host]
	for _, group := range slices.Sorted(maps.Keys(pull)) {
		if pull[group] > pull[best] {
			best = group
		}
	}
	if pull[best] < 0 || pull[best] == 0 && best != p[host] {
		best = alone
	}
	moved := best != p[host]
	p[host] = best
	return moved
}

// groupsOf returns the groups of a run's hosts, without one of those hosts.
func (p partition) groupsOf(r *Result, without string) []int {
	groups := make([]int, 0, len(r.Hosts))
	for _, host := range r.Hosts {
		if host != without {
			groups = append(groups, p[host])
		}
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

// merge joins groups between which good runs outnumber bad ones. Each group takes part in one merger at most.
func (p partition) merge(results []*Result) bool {
	pull := map[[2]int]int{}
	for _, r := range results {
		groups := p.groupsOf(r, "")
		for i := 1; i < len(groups); i++ {
			if r.good() {
				pull[[2]int{groups[i-1], groups[i]}]++
			} else if len(groups) == 2 {
				pull[[2]int(groups)]--
			}
		}
	}
	maps.DeleteFunc(pull, func(_ [2]int, weight int) bool { return weight <= 0 })
	strongestFirst := func(a, b [2]int) int { return cmp.Or(cmp.Compare(pull[b], pull[a]), slices.Compare(a[:], b[:])) }
	into := map[int]int{}
	for _, pair := range slices.SortedFunc(maps.Keys(pull), strongestFirst) {
		_, firstTaken := into[pair[0]]
		if _, secondTaken := into[pair[1]]; !firstTaken && !secondTaken {
			into[pair[0]], into[pair[1]] = pair[0], pair[0]
		}
	}
	for host, group := range p {
		if joined, merged := into[group]; merged {
			p[host] = joined
		}
	}
	return len(into) > 0
}
