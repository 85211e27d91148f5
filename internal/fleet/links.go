package fleet

import (
	"math"
	"slices"
)

// isScatter reports whether bad runs that no host explains are too many to be as many faulty links.
func (s *Series) isScatter(strays []*Result) bool {
	const fewLinks, hostsPerLink = 3, 8
	return len(groupBy(strays, (*Result).hostsKey)) > max(fewLinks, len(s.Hosts)/hostsPerLink)
}

// pairRecord counts the files that hold runs of a pair. Runs in one file were made together, and count once.
type pairRecord struct {
	results            []*Result
	files, bad, failed int
}

func (p *pairRecord) add(other pairRecord) {
	p.files, p.bad, p.failed = p.files+other.files, p.bad+other.bad, p.failed+other.failed
}

// atFault reports whether a run is bad for no reason but, at most, a host that is slow at times.
func (r *Result) atFault() bool { return r.Bad() && (r.Cause == nil || r.Cause.AtTimes) }

func recordOf(pair []*Result) pairRecord {
	record := pairRecord{results: pair}
	for _, file := range groupBy(pair, func(r *Result) [2]string { return [2]string{r.Saved, r.Start.Path} }) {
		record.files++
		if slices.ContainsFunc(file, (*Result).atFault) {
			record.bad++
		}
		if slices.ContainsFunc(file, func(r *Result) bool { return r.Failed && r.atFault() }) {
			record.failed++
		}
	}
	return record
}

// blameRepeatedLinks names the pairs that are bad each time that they run, in whichever series. They stand out
// even from scatter.
func blameRepeatedLinks(all []*Series) {
	var pairs []*Result
	flaky := map[string]bool{}
	for _, s := range all {
		if s.Compared && s.Nodes == 2 {
			pairs = append(pairs,
				filter(s.withHosts(), func(r *Result) bool { return r.Cause == nil || r.atFault() })...)
		}
		for _, culprit := range s.culprits {
			if culprit.AtTimes {
				flaky[culprit.Hosts[0]] = true
			}
		}
	}
	var repeated []pairRecord
	// The rest of the fleet, and of each host's pairs, says how often a run is bad by chance.
	rest, restOf := pairRecord{}, map[string]*pairRecord{}
	byPair := groupBy(pairs, (*Result).hostsKey)
	for _, pair := range byPair {
		record := recordOf(pair)
		if record.files > 1 && record.bad == record.files {
			repeated = append(repeated, record)
			continue
		}
		rest.add(record)
		for _, host := range pair[0].Hosts {
			if restOf[host] == nil {
				restOf[host] = &pairRecord{}
			}
			restOf[host].add(record)
		}
	}
	for _, record := range repeated {
		hosts := record.results[0].Hosts
		byChance := record.chanceAmong(rest) * float64(len(byPair))
		for _, host := range hosts {
			if flaky[host] && restOf[host] != nil {
				byChance = max(byChance,
					record.chanceAmong(*restOf[host])*float64(restOf[host].files)/float64(record.files))
			}
		}
		const falseLink = 0.1 // a link that is wrongly named takes no host out of service
		if byChance >= falseLink {
			continue
		}
		for _, runs := range groupBy(filter(record.results, (*Result).atFault),
			func(r *Result) *Series { return r.Series }) {
			runs[0].Series.blame(&Culprit{Kind: Link, Hosts: hosts}, runs)
		}
	}
}

// chanceAmong is the probability that a pair like the others would do as badly as this one.
func (p *pairRecord) chanceAmong(others pairRecord) float64 {
	return math.Pow(rate(others.failed, others.files), float64(p.failed)) *
		math.Pow(rate(others.bad, others.files), float64(p.bad-p.failed))
}

// blameLinks puts the last few bad runs of a series of pairs down to their links, and calls the rest scatter.
func (s *Series) blameLinks() {
	results := s.withHosts()
	if s.Nodes == 2 && !s.isScatter(filter(results, (*Result).stray)) {
		for _, pair := range groupBy(results, (*Result).hostsKey) {
			strays := filter(pair, (*Result).stray)
			// A pair that does well when it is run again has no slow link.
			if len(strays) > 0 && 4*count(pair, (*Result).poor) >= 3*len(pair) {
				if link := s.blame(&Culprit{Kind: Link, Hosts: pair[0].Hosts}, strays); len(strays) == 1 {
					link.Open = Chance
				}
			}
		}
	}
	if strays := filter(results, (*Result).stray); len(strays) > 0 {
		free := filter(results, func(r *Result) bool { return r.Cause == nil })
		slot := telltaleSlot(free, (*Result).stray)
		s.blame(&Culprit{Kind: Scatter, Slot: slot}, strays)
	}
}
