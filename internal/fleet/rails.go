package fleet

import "slices"

// blameRails compares the series that differ only in their rail. It names a rail that is slow as a whole, and
// narrows the blame of a host to one rail where that host does well on another.
func blameRails(all []*Series) {
	railed := filter(all, func(s *Series) bool { return s.Rail != Rail{} })
	for _, rails := range groupBy(railed, func(s *Series) family { return s.family }) {
		best := slices.MaxFunc(rails, func(a, b *Series) int {
			return len(figures(a.Results)) - len(figures(b.Results))
		})
		rails = filter(rails, func(s *Series) bool { return s.Bytes == best.Bytes || s.Bytes == 0 })
		if best.Bytes < leastBytes || len(rails) < 2 || len(rails) < leastHostSets && !best.Compared {
			continue
		}
		var rising []float64
		for _, s := range rails {
			if s.Usual > 0 {
				rising = append(rising, s.Usual)
			}
		}
		slices.Sort(rising)
		usual := topLevel(rising).centre
		low := lowLine(rising, usual)
		var healthy []*Result
		for _, s := range filter(rails, func(s *Series) bool { return s.Usual >= low }) {
			s.Compared, healthy = true, append(healthy, s.Healthy()...)
		}
		doesWell := byHost(healthy)
		for _, s := range rails {
			if s.Usual < low {
				s.blameWholeRail(usual, doesWell)
			}
			for _, culprit := range s.culprits {
				if culprit.Kind == Host &&
					!slices.ContainsFunc(culprit.Hosts, func(host string) bool { return doesWell[host] == nil }) {
					culprit.Kind, culprit.Rail = SlowRail, s.Rail
				}
			}
		}
	}
}

// blameWholeRail puts down to a rail the runs of hosts that do better on others.
func (s *Series) blameWholeRail(usual float64, doesWell map[string][]*Result) {
	runs := filter(s.withHosts(), func(r *Result) bool {
		return r.Cause == nil && !slices.ContainsFunc(r.Hosts, func(host string) bool { return doesWell[host] == nil })
	})
	if len(runs) == 0 {
		return
	}
	culprit := &Culprit{Kind: SlowRail, Rail: s.Rail}
	if !s.Compared {
		culprit.Hosts, culprit.Open = hostsOf(runs), AnotherHost // too few ran on it to tell the rail from one host's NIC
	}
	s.Usual, s.Compared = usual, true
	for _, r := range runs {
		r.low = !r.Failed
	}
	s.blame(culprit, runs)
}
