package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/fleet"
	"github.com/ncclscope/ncclscope/internal/words"
)

// graveLoss is the share of the usual or the expected figure from which a shortfall is an error.
const graveLoss = 0.5

var slowHost = register(&rule{
	Doc: Doc{
		ID: "slow-host", Severity: Warning,
		Title: "A host is slow or fails with partners that do well with others",
		Evidence: "Among like runs on three or more sets of hosts, a host is only in bad runs, and some of those " +
			"hold no other suspect. A host that also has good runs is slow at times if it is in far more bad ones " +
			"than chance would put it in. It is an error where the runs prove that the host fails, or loses half.",
		NotThis: "Runs that differ in collective, size, shape, GPU, release or settings, which are never compared. " +
			"A host that only ran with a slow one. Scatter.",
		Fix: "Take the host out of service, and look at its NICs, cables, PCIe links and kernel log. ncclscope " +
			"collect gathers them.",
		Traits: Traits{Kind: KindFleet},
	},
	stage: stageComparison, reports: oneSlowHost, explains: lowBandwidth, local: true,
	run: func(p *pass) { p.reportHosts(p.culprits(fleet.Host)) },
})

var slowRail = register(&rule{
	Doc: Doc{
		ID: "slow-rail", Severity: Warning,
		Title: "One NIC of a host, or one rail of the fleet, is slow",
		Evidence: "The runs were held to one NIC with NCCL_IB_HCA, or to one GPU of each host. A host, or every " +
			"host, is bad on one of these rails and does well on another.",
		NotThis: "A host that is slow on every rail, which is slow-host. Runs over all NICs at once, which cannot " +
			"tell rails apart.",
		Fix: "Look at that NIC, its PCIe link, its cable and its port on the leaf switch. Drain the host until " +
			"it is repaired.",
		Traits: Traits{Kind: KindFleet},
	},
	stage: stageComparison, reports: oneSlowHost, explains: lowBandwidth, local: true,
	run: func(p *pass) {
		culprits := p.culprits(fleet.SlowRail)
		for _, c := range filter(culprits, func(c *fleet.Culprit) bool { return len(c.Hosts) == 0 }) {
			p.report(wholeRailFinding(p.fleet, c))
		}
		p.reportHosts(filter(culprits, func(c *fleet.Culprit) bool { return len(c.Hosts) > 0 }))
	},
})

// reportHosts gives each culprit a finding of its own, unless many are alike or lie below one switch.
func (p *pass) reportHosts(culprits []*fleet.Culprit) {
	type manner struct {
		proven, atTimes, fails bool
		rail                   fleet.Rail
	}
	var manners []manner
	like := map[manner][]*fleet.Culprit{}
	for _, c := range culprits {
		m := manner{c.Proven(), c.AtTimes, allFailed(c), c.Rail}
		if like[m] == nil {
			manners = append(manners, m)
		}
		like[m] = append(like[m], c)
	}
	const oneByOne = 3
	for _, m := range manners {
		if len(like[m]) > oneByOne || sharedSwitch(p.fleet, like[m]) != "" {
			p.report(hostsFinding(p.fleet, like[m]))
			continue
		}
		for _, c := range like[m] {
			p.report(hostsFinding(p.fleet, []*fleet.Culprit{c}))
		}
	}
}

func hostsOfCulprits(culprits []*fleet.Culprit) (hosts []string) {
	for _, c := range culprits {
		hosts = append(hosts, c.Hosts...)
	}
	return hosts
}

// sharedSwitch names the switch below which several hosts are blamed, and every tested host is.
func sharedSwitch(a *fleet.Analysis, culprits []*fleet.Culprit) string {
	hosts := hostsOfCulprits(culprits)
	switches, whole := a.SwitchesOf(hosts, culprits[0].Series().Hosts)
	if !whole || len(hosts) < 2 {
		return ""
	}
	if rail := culprits[0].Rail; rail.NIC != "" {
		if cables := a.Cables(hosts[0], rail); len(cables) == 1 && slices.Contains(switches, cables[0].Switch) {
			return cables[0].Switch
		}
	}
	return some(switches, "switches")
}

// hostsFinding words culprits that are bad in the same manner.
func hostsFinding(a *fleet.Analysis, culprits []*fleet.Culprit) Finding {
	first, hosts := culprits[0], hostsOfCulprits(culprits)
	finding := Finding{Hosts: hosts, Message: hostsMessage(culprits), Evidence: badBesideGood(first),
		Confirm: furtherRun(a, first)}
	runs, s := first.BySeries()[0], first.Series()
	who := words.Hosts(first.Hosts)
	switch all := len(filter(s.Results, func(r *fleet.Result) bool { return slices.Contains(r.Hosts, first.Hosts[0]) })); {
	case first.AtTimes:
		finding.Detail = fmt.Sprintf("%d of the %d runs of %s %s. That is far more than its share.", len(runs), all,
			who, besideUsual(first))
		finding.Fix = "Look for what comes and goes on this host: a link that flaps, throttling, another job, or one " +
			"of its GPUs or NICs that only some runs use. ncclscope collect gathers its facts. Drain it meanwhile."
	case len(runs) == 1:
		finding.Detail = fmt.Sprintf("The one run of %s %s.", who, besideUsual(first))
	default:
		finding.Detail = fmt.Sprintf("The %d runs of %s %s.", len(runs), who, besideUsual(first))
	}
	finding.Detail = sentences(finding.Detail, alsoShows(first), cabling(a, first))
	if s.Nodes == 1 && !first.AtTimes {
		finding.Fix = "Take the host out of service, and look at its NVLinks, its GPUs' clocks and its kernel log. " +
			"ncclscope collect gathers its facts."
	}
	// Some of its runs may cross a boundary too, so the best one shows what the host itself costs.
	best := slices.MaxFunc(runs, func(a, b *fleet.Result) int { return cmp.Compare(a.Share(), b.Share()) })
	switch {
	case !first.Proven():
		finding.Detail = sentences(finding.Detail, whyUnproven(first))
		finding.Fix = "Drain nothing yet: a further run settles it."
	case !first.AtTimes && best.Share() <= graveLoss:
		finding.Severity = Error
	}
	if name := sharedSwitch(a, culprits); name != "" {
		finding.Detail = sentences(fmt.Sprintf("They are all the tested hosts below %s.", name), finding.Detail)
		finding.Fix = fmt.Sprintf("Look at %s first, since one switch explains them all: its state, its temperature "+
			"and its ports' error counters.", name)
	}
	return finding
}

func hostsMessage(culprits []*fleet.Culprit) string {
	first, hosts := culprits[0], hostsOfCulprits(culprits)
	subject, count := words.Hosts(hosts), len(hosts)
	switch {
	case len(first.Hosts) > 1 && len(culprits) == 1:
		subject, count = "At least one of "+subject, 1
	case len(hosts) > len(culprits):
		subject = fmt.Sprintf("At least %d of %s", len(culprits), subject)
	}
	does := agree(count, "is slow", "are slow")
	if allFailed(first) {
		does = agree(count, "fails", "fail")
	}
	if first.Kind == fleet.SlowRail {
		does += " on " + first.Rail.String()
	}
	switch {
	case first.AtTimes:
		does += " at times"
	case len(hosts) > len(culprits):
	case !first.Proven():
		does += ", as far as the runs can tell"
	case first.Kind == fleet.SlowRail:
		does += ", and not on other rails"
	case first.Series().Nodes > 1:
		does += " with every partner"
	}
	return subject + " " + does
}

func whyUnproven(c *fleet.Culprit) string {
	switch {
	case len(c.Hosts) > 1:
		return "The runs cannot tell which of these hosts is at fault."
	case c.Open == fleet.ItsGPU:
		return fmt.Sprintf("But they used the GPU at %s, which goes with the bad runs of other hosts too.", c.Slot)
	case c.Open == fleet.ItsLink:
		return "Its link to that partner would explain as much."
	case c.Open == fleet.OwnGroup:
		return "That is what runs between the groups reach, so it may only be alone below a switch."
	case c.Open == fleet.Chance:
		return "One run may be chance."
	default:
		return "Other hosts of those runs are not cleared either, but no other one explains them all."
	}
}

// cabling says where a blamed host is plugged in, and which of its links run at another rate than the fabric's.
func cabling(a *fleet.Analysis, c *fleet.Culprit) string {
	if len(c.Hosts) > 1 {
		return ""
	}
	if odd, usual := a.OddCables(c.Hosts[0]); len(odd) > 0 {
		return fmt.Sprintf("Its link from %s to port %d of %s runs at %s, where the others run at %s.",
			cmp.Or(odd[0].NIC, "an adapter"), odd[0].Number, odd[0].Switch, odd[0].Rate, usual)
	}
	var places []string
	for _, cable := range a.Cables(c.Hosts[0], c.Rail) {
		if cable.Number > 0 {
			cable.Switch = fmt.Sprintf("port %d of %s", cable.Number, cable.Switch)
		}
		places = append(places, cable.Switch)
	}
	if len(places) == 0 {
		return ""
	}
	return "It is cabled to " + some(places, "ports") + "."
}

func wholeRailFinding(a *fleet.Analysis, c *fleet.Culprit) Finding {
	does, s := "is slow", c.Series()
	if allFailed(c) {
		does = "fails"
	}
	finding := Finding{
		Message: fmt.Sprintf("The rail of %s %s on all hosts", c.Rail, does),
		Detail: sentences(fmt.Sprintf("Its runs %s, where those on the other rails reach %s (%s at %s).",
			reach(c.BySeries()[0]), words.Figure(s.Usual), s.Name, words.Size(s.Bytes)), alsoShows(c)),
		Fix: "Look at that rail's switches and at the NICs' rate. If it is a slower network by design, such as one " +
			"for storage, keep NCCL off it with NCCL_IB_HCA.",
		Evidence: badBesideGood(c),
	}
	var leaves []string
	for _, host := range s.Hosts {
		if cables := a.Cables(host, c.Rail); len(cables) == 1 && cables[0].NIC != "" && !slices.Contains(leaves, cables[0].Switch) {
			leaves = append(leaves, cables[0].Switch)
		}
	}
	if len(leaves) > 0 {
		finding.Detail = sentences(finding.Detail, "It is cabled to "+some(leaves, "switches")+".")
	}
	return finding
}
