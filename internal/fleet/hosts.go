package fleet

import (
	"maps"
	"math"
	"slices"

	"github.com/ncclscope/ncclscope/internal/hostlist"
)

// unexplained reports whether a run is low or failed, and has not been put down to anything.
func (r *Result) unexplained() bool { return r.poor() && r.Cause == nil }

// stray reports whether a run is slow or failed, and has not been put down to anything.
func (r *Result) stray() bool { return r.Bad() && r.Cause == nil }

// blameHosts puts bad runs down to the fewest hosts.
func (s *Series) blameHosts(results []*Result, switches *switchMap) {
	cleared := byHost(filter(results, (*Result).good))
	suspectsOf := func(r *Result) []string {
		return filter(r.Hosts, func(host string) bool { return cleared[host] == nil })
	}
	runsOf := byHost(filter(results, (*Result).unexplained))

	// A bad run with one host that never did well convicts that host.
	for _, host := range s.Hosts {
		isAlone := func(r *Result) bool { return len(suspectsOf(r)) == 1 }
		if cleared[host] == nil && slices.ContainsFunc(runsOf[host], isAlone) {
			s.blame(&Culprit{Kind: Host, Hosts: []string{host}, Open: s.leftOpenBy(runsOf[host], host, switches)},
				runsOf[host])
		}
	}
	s.blameLikeliest(results, suspectsOf)
	steady := slices.Clone(s.culprits)
	s.blameIntermittent(filter(results, func(r *Result) bool { return r.Cause == nil || r.beyondBoundary }))
	s.acquit(steady, results)
}

// leftOpenBy says what else would explain the runs of a host that is the only suspect in one of them.
func (s *Series) leftOpenBy(runs []*Result, host string, switches *switchMap) Alternative {
	switch {
	case s.Nodes == 2 && len(groupBy(runs, (*Result).hostsKey)) == 1:
		return ItsLink
	case len(runs) == 1 && (s.Nodes > 1 || runs[0].Failed || s.isBlurred()):
		return Chance
	case s.Groups != nil && !switches.sharesLeaf(host, s.Hosts) && s.areLikeRunsAcross(runs):
		return OwnGroup
	default:
		return Nothing
	}
}

// isBlurred reports whether the healthy runs shade into the slow ones, so that one run proves little.
func (s *Series) isBlurred() bool {
	const crisp = 0.03
	inBetween := count(s.Results, func(r *Result) bool { return r.Share() > alwaysLow-crisp && r.Share() < neverLow })
	return s.Noise > crisp || inBetween > 1
}

// areLikeRunsAcross reports whether some runs are no different from those across the boundary.
func (s *Series) areLikeRunsAcross(runs []*Result) bool {
	own, across := figures(runs), figures(filter(s.Results, func(r *Result) bool { return r.beyondBoundary }))
	if len(own) == 0 || len(across) == 0 {
		return len(own) == len(across)
	}
	return slices.Min(own) >= neverLow*slices.Min(across) && neverLow*slices.Max(own) <= slices.Max(across)
}

// blameLikeliest explains the runs that have several suspects, by the one that is in most of them.
// Suspects that are in equally many are named together.
func (s *Series) blameLikeliest(results []*Result, suspectsOf func(*Result) []string) {
	left := map[string][]*Result{}
	for _, r := range filter(results, (*Result).unexplained) {
		for _, host := range suspectsOf(r) {
			left[host] = append(left[host], r)
		}
	}
	candidates := hostlist.Sorted(slices.Collect(maps.Keys(left)))
	for {
		best := ""
		for _, host := range candidates {
			left[host] = slices.DeleteFunc(left[host], func(r *Result) bool { return r.Cause != nil })
			if len(left[host]) > len(left[best]) {
				best = host
			}
		}
		if best == "" {
			return
		}
		rivals := filter(hostsOf(left[best]), func(host string) bool { return len(left[host]) == len(left[best]) })
		culprit := s.blame(&Culprit{Kind: Host, Hosts: rivals, Open: AnotherHost}, nil)
		for _, host := range rivals {
			for _, r := range filter(left[host], (*Result).unexplained) {
				culprit.take(r)
			}
		}
	}
}

// leastSlowRuns is the number of bad runs from which a host that also has good ones may be blamed.
const leastSlowRuns = 3

// blameIntermittent names the hosts that are in far more bad runs than chance would put them in.
func (s *Series) blameIntermittent(results []*Result) {
	// Where the bad runs go with one GPU, a host is not to blame for having been given that GPU more often.
	slot := telltaleSlot(results, (*Result).unexplained)
	if slot != "" {
		results = filter(results, func(r *Result) bool { return slices.Contains(r.Slots, slot) })
	}
	for {
		runsOf, poor := byHost(results), count(results, (*Result).unexplained)
		best, least := "", falseAlarm/float64(len(s.Hosts))
		for _, host := range s.Hosts {
			own := filter(runsOf[host], (*Result).unexplained)
			// Repeats of one slow pair show a link, and nothing of its hosts.
			if len(own) < leastSlowRuns || s.Nodes > 1 && len(groupBy(own, (*Result).hostsKey)) < leastSlowRuns {
				continue
			}
			others := rate(poor-len(own), len(results)-len(runsOf[host]))
			if chance := chanceOfAtLeast(len(own), len(runsOf[host]), others); chance < least {
				best, least = host, chance
			}
		}
		if best == "" {
			return
		}
		own := filter(runsOf[best], (*Result).unexplained)
		// Noise lifts a run of a slow host over the line now and then.
		const steadyShare = 0.9
		atTimes := float64(len(own)) < steadyShare*float64(count(s.Results, func(r *Result) bool { return r.has(best) }))
		culprit := s.blame(&Culprit{Kind: Host, Hosts: []string{best}, AtTimes: atTimes, Slot: slot}, own)
		if slot != "" {
			culprit.Open = ItsGPU
		}
		results = filter(results, func(r *Result) bool { return !r.has(best) })
	}
}

// blameKnownHosts lets a host that is blamed in another series account for its stray runs in this one, if most are bad.
func (s *Series) blameKnownHosts(known []*Culprit) {
	runsOf := byHost(s.withHosts())
	for _, c := range known {
		runs := runsOf[c.Hosts[0]]
		if strays := filter(runs, (*Result).stray); len(strays) > 0 && 2*count(runs, (*Result).Bad) > len(runs) {
			s.blame(&Culprit{Kind: Host, Hosts: c.Hosts, AtTimes: true, Open: c.Open, Slot: c.Slot}, strays)
		}
	}
}

func (r *Result) has(host string) bool { return slices.Contains(r.Hosts, host) }

// acquit lets go of the hosts whose few bad runs are no more than the scatter or the noise around them would give.
func (s *Series) acquit(accused []*Culprit, results []*Result) {
	free := filter(results, func(r *Result) bool { return r.Cause == nil || r.beyondBoundary })
	strays := filter(free, (*Result).stray)
	scattered := s.isScatter(strays)
	noisy := count(results, func(r *Result) bool { return r.low && !r.Slow })
	background := max(rate(count(free, (*Result).unexplained), len(free)), rate(noisy, len(results)))
	for _, culprit := range accused {
		runs := len(culprit.Results)
		beyondNoise := 2*count(culprit.Results, (*Result).Bad) > runs
		beyondChance := math.Pow(background, float64(runs))*float64(len(s.Hosts)) < falseAlarm
		if culprit.Kind == Host && !beyondChance && (scattered || !beyondNoise) {
			s.release(culprit)
		}
	}
}

// telltaleSlot returns the PCI address of a GPU that nearly all bad runs used, and far fewer of the good ones.
// Runs on a part of each node get whichever GPUs are free.
func telltaleSlot(results []*Result, isBad func(*Result) bool) string {
	used, usedByBad, bad := map[string]int{}, map[string][]*Result{}, count(results, isBad)
	for _, r := range results {
		for _, slot := range r.Slots {
			if used[slot]++; isBad(r) {
				usedByBad[slot] = append(usedByBad[slot], r)
			}
		}
	}
	best, least := "", falseAlarm/float64(max(1, len(used)))
	for _, slot := range slices.Sorted(maps.Keys(usedByBad)) {
		runs := usedByBad[slot]
		chance := chanceOfAtLeast(len(runs), bad, rate(used[slot], len(results)))
		// An address that only one host has would just name that host.
		if 4*len(runs) >= 3*bad && chance < least && !shareHost(runs) {
			best, least = slot, chance
		}
	}
	return best
}

func shareHost(results []*Result) bool {
	return slices.ContainsFunc(results[0].Hosts, func(host string) bool {
		return count(results, func(r *Result) bool { return r.has(host) }) == len(results)
	})
}
