package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/fleet"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// The rules of this file and of fleet_hosts.go put the culprits of package fleet into words.

// KindFleet is the kind of a statement that only a comparison of many runs can make.
const KindFleet Kind = "fleet"

var slowBetweenGroups = register(&rule{
	Doc: Doc{
		ID: "slow-between-groups", Severity: Warning,
		Title: "Groups of hosts are fast inside, and slow across",
		Evidence: "Among like runs, the hosts fall into groups. Most runs inside a group reach the usual figure, and " +
			"three quarters or more of those across do not. With a switch map among the inputs, the switches are " +
			"named.",
		NotThis: "Two slow links in a ring of neighbours, which cut any ring in two, and a single slow host.",
		Fix: "Look at the uplinks between the groups: their number, rate and error counters, and whether adaptive " +
			"routing is on. If the fabric is oversubscribed by design, keep each job inside one group.",
		Traits: Traits{Kind: KindFleet},
	},
	stage: stageComparison, explains: lowBandwidth,
	run: func(p *pass) {
		for _, c := range p.culprits(fleet.Boundary) {
			p.report(boundaryFinding(p.fleet, c))
		}
	},
})

// culprits returns the fleet's culprits of a kind, if the inputs are a fleet.
func (s *scope) culprits(kind fleet.Kind) []*fleet.Culprit {
	if s.fleet == nil {
		return nil
	}
	return s.fleet.CulpritsOf(kind)
}

// spelledOut bounds the groups, hosts or pairs that a finding describes one by one. Its fields hold them all.
const spelledOut = 6

func boundaryFinding(a *fleet.Analysis, c *fleet.Culprit) Finding {
	s, runs := c.Series(), c.BySeries()[0]
	across := "runs fail"
	if median := fleet.Median(runs); median > 0 {
		across = words.Figure(median)
	}
	finding := Finding{
		Groups: c.Groups,
		Message: fmt.Sprintf("The hosts fall into %d groups: %s GB/s inside, %s between them", len(c.Groups),
			words.Figure(s.Usual), across),
		Evidence: badBesideGood(c),
	}
	hosts := slices.Concat(c.Groups...)
	var described, exact []string
	follows := a.IsMapped(hosts)
	for _, group := range c.Groups {
		text := words.Hosts(group)
		switches, whole := a.SwitchesOf(group, hosts)
		if follows = follows && len(switches) > 0; len(switches) > 0 {
			text += " (below " + some(switches, "switches") + ")"
		}
		if described = append(described, text); whole {
			exact = append(exact, switches...)
		}
	}
	finding.Detail = sentences(
		fmt.Sprintf("The groups are %s.", some(described, "groups")),
		fmt.Sprintf("In %s at %s, %s between them %s.", s.Name, words.Size(s.Bytes), words.Count(len(runs), "run"),
			reach(runs)),
		alsoShows(c), unaffected(a, c))
	switch {
	case follows && len(exact) > 0:
		finding.Fix = fmt.Sprintf("Look at the uplinks of %s: their number, rate and error counters, and whether "+
			"adaptive routing is on. If they are oversubscribed by design, keep each job below one switch.",
			some(exact, "switches"))
	case a.IsMapped(hosts) && !follows:
		finding.Detail = sentences(finding.Detail,
			"The groups do not follow the switch map, so the cabling or the map is wrong.")
	case !follows:
		finding.Confirm = "Add Slurm's topology.conf or the output of ibnetdiscover to the inputs, to see whether " +
			"the groups are switches."
	}
	return finding
}

// some lists the first few of some things.
func some(items []string, plural string) string {
	if len(items) <= spelledOut {
		return words.List(items)
	}
	return fmt.Sprintf("%s and %d more %s", strings.Join(items[:spelledOut-1], ", "), len(items)-spelledOut+1, plural)
}

// reach says what some bad runs of one series did: "reach 5.1 to 7.4 GB/s, or fail (3)".
func reach(runs []*fleet.Result) string {
	measured := fleet.WorstFirst(filter(runs, func(r *fleet.Result) bool { return !r.Failed }))
	if len(measured) == 0 {
		return agree(len(runs), "fails", "fail")
	}
	span, most := words.Figure(measured[0].BusBW), words.Figure(measured[len(measured)-1].BusBW)
	if most != span {
		span += " to " + most
	}
	text := agree(len(runs), "reaches ", "reach ") + span + " GB/s"
	if failed := len(runs) - len(measured); failed > 0 {
		text += fmt.Sprintf(" or fail (%d)", failed)
	}
	return text
}

// besideUsual compares a culprit's runs with the others of the series in which it shows most.
func besideUsual(c *fleet.Culprit) string {
	s := c.Series()
	return fmt.Sprintf("%s, where the usual run reaches %s (%s at %s)", reach(c.BySeries()[0]), words.Figure(s.Usual),
		s.Name, words.Size(s.Bytes))
}

func alsoShows(c *fleet.Culprit) string {
	var names []string
	for _, runs := range c.BySeries()[1:] {
		names = append(names, runs[0].Series.Name)
	}
	if len(names) == 0 {
		return ""
	}
	return "It also shows in " + some(names, "others") + "."
}

// unaffected says that a boundary shows only under some loads, which tells too few uplinks from broken ones.
func unaffected(a *fleet.Analysis, c *fleet.Culprit) string {
	lighter := filter(a.Compared(), func(s *fleet.Series) bool {
		return s.Nodes > 1 && s.Groups == nil && len(s.Hosts) >= len(c.Series().Hosts)
	})
	if len(lighter) == 0 {
		return ""
	}
	return fmt.Sprintf("The other %s of runs %s no such boundary, so it depends on the load.",
		words.Count(len(lighter), "kind"), agree(len(lighter), "shows", "show"))
}

// badBesideGood quotes a typical run of a culprit beside a healthy one.
func badBesideGood(c *fleet.Culprit) []parse.Line {
	lines := []parse.Line{fleet.Typical(c.BySeries()[0]).Evidence()}
	if healthy := c.Series().Healthy(); len(healthy) > 0 && !allFailed(c) {
		lines = append(lines, fleet.Typical(healthy).Evidence())
	}
	return lines
}

func allFailed(c *fleet.Culprit) bool {
	return !slices.ContainsFunc(c.Results, func(r *fleet.Result) bool { return !r.Failed })
}

// furtherRun gives the first run that would settle a doubt about a culprit.
func furtherRun(a *fleet.Analysis, c *fleet.Culprit) string {
	for _, doubt := range a.Doubts {
		if doubt.Culprit == c && len(doubt.Runs) > 0 {
			return fmt.Sprintf("Run %s as the others were run. ncclscope fleet prints the commands.",
				words.Hosts(doubt.Runs[0]))
		}
	}
	return ""
}

var slowLink = register(&rule{
	Doc: Doc{
		ID: "slow-link", Severity: Warning,
		Title: "A pair of hosts is slow or fails, although both do well with others",
		Evidence: "Among like runs on pairs, a few are bad, and no host or boundary explains them. Where many are, a " +
			"pair is named only if it is bad each time that it runs, more often than chance would have it.",
		NotThis: "A pair that does well when it is run again, and slow pairs all over the fleet, which are fleet-scatter.",
		Fix: "Trace the route between the two hosts (ibtracert on InfiniBand), and read the error counters of the " +
			"switch ports on it. Neither host needs to be drained.",
		Traits: Traits{Kind: KindFleet},
	},
	stage: stageComparison, explains: lowBandwidth,
	run: func(p *pass) {
		links := p.culprits(fleet.Link)
		for _, failing := range []bool{true, false} {
			if like := filter(links, func(c *fleet.Culprit) bool { return allFailed(c) == failing }); len(like) > 0 {
				p.report(linkFinding(p.fleet, like))
			}
		}
	},
})

func linkFinding(a *fleet.Analysis, links []*fleet.Culprit) Finding {
	first := links[0]
	finding := Finding{Evidence: badBesideGood(first), Confirm: furtherRun(a, first)}
	var described []string
	for _, c := range links {
		finding.Groups, finding.Hosts = append(finding.Groups, c.Hosts), append(finding.Hosts, c.Hosts...)
		text := onSwitch(a, c.Hosts[0]) + " with " + onSwitch(a, c.Hosts[1])
		if allFailed(c) {
			described = append(described, fmt.Sprintf("%s (%s)", text, words.Count(len(c.Results), "run")))
		} else {
			described = append(described, fmt.Sprintf("%s (%.0f%% of the usual)", text,
				100*fleet.WorstFirst(c.Results)[0].Share()))
		}
	}
	subject, does := words.List(first.Hosts), "are slow"
	if allFailed(first) {
		does = "fail"
	}
	if len(links) == 1 {
		finding.Message = fmt.Sprintf("%s %s together, although each does well with others", subject, does)
		runs := first.BySeries()[0]
		finding.Detail = sentences(fmt.Sprintf("The %s of %s with %s %s.", agree(len(runs), "run", "runs"),
			onSwitch(a, first.Hosts[0]), onSwitch(a, first.Hosts[1]), besideUsual(first)), alsoShows(first))
		return finding
	}
	finding.Message = fmt.Sprintf("%d pairs %s, although each host does well with others", len(links), does)
	finding.Detail = fmt.Sprintf("They are %s.", some(described, "pairs"))
	return finding
}

// onSwitch names a host, with its leaf if it has just one.
func onSwitch(a *fleet.Analysis, host string) string {
	if cables := a.Cables(host, fleet.Rail{}); len(cables) == 1 {
		return host + " on " + cables[0].Switch
	}
	return host
}

var fleetScatter = register(&rule{
	Doc: Doc{
		ID: "fleet-scatter", Severity: Warning,
		Title: "Some runs of a fleet are slow or fail, in no pattern of hosts",
		Evidence: "Among like runs, some are bad, and no host, rail, link or boundary accounts for them. " +
			"It is a note where none failed and they are at most one in fifty.",
		NotThis: "Noise: a run within 13% of the usual figure, or within the spread of the healthy runs.",
		Fix: "Drain no host for this. Repeat the slow runs while nothing else runs. If they are then fast, the fabric is " +
			"congested; if not, read the switches' error counters.",
		Traits: Traits{Kind: KindFleet},
	},
	stage: stageComparison, needs: []*rule{slowBetweenGroups, slowHost, slowRail, slowLink}, explains: lowBandwidth,
	run: func(p *pass) {
		for _, c := range p.culprits(fleet.Scatter) {
			p.report(scatterFinding(c))
		}
	},
})

func scatterFinding(c *fleet.Culprit) Finding {
	total := 0
	for _, runs := range c.BySeries() {
		total += len(runs[0].Series.Results)
	}
	failed := len(filter(c.Results, func(r *fleet.Result) bool { return r.Failed }))
	does := agree(len(c.Results), "is slow", "are slow")
	switch {
	case failed == len(c.Results):
		does = agree(failed, "fails", "fail")
	case failed > 0:
		does += " or fail"
	}
	s, runs := c.Series(), c.BySeries()[0]
	finding := Finding{
		Message: fmt.Sprintf("%d of %d runs %s in a scatter that no host explains", len(c.Results), total, does),
		Detail: sentences(fmt.Sprintf("Of %d like runs, %d %s.", len(s.Results), len(runs), besideUsual(c)),
			alsoShows(c), slotLead(c)),
		Evidence: badBesideGood(c),
	}
	const rare = 50
	if failed == 0 && rare*len(c.Results) <= total {
		finding.Severity = Note
	}
	if c.Slot != "" {
		finding.Message = fmt.Sprintf("%d of %d runs %s in a scatter that follows the GPU at %s, and no host",
			len(c.Results), total, does, c.Slot)
		finding.Confirm = fmt.Sprintf("Run a slow pair with the GPU at %s and without it. If it decides, look at the NIC "+
			"beside that GPU and at its rail.", c.Slot)
	}
	return finding
}

// slotLead says how closely scatter goes with one GPU.
func slotLead(c *fleet.Culprit) string {
	if c.Slot == "" {
		return ""
	}
	var with, without, badWith, badWithout int
	for _, runs := range c.BySeries() {
		for _, r := range runs[0].Series.Results {
			bad := 0
			if r.Cause == c {
				bad = 1
			}
			switch {
			case r.Cause != nil && r.Cause != c:
			case slices.Contains(r.Slots, c.Slot):
				with, badWith = with+1, badWith+bad
			default:
				without, badWithout = without+1, badWithout+bad
			}
		}
	}
	return fmt.Sprintf("Of the %d runs in which some host used that GPU, %d are bad; of the other %d, %d.",
		with, badWith, without, badWithout)
}
