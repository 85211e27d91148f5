package gate

import (
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/internal/view/text"
	"github.com/ncclscope/ncclscope/internal/words"
)

// hostCheck is the ID of the verdict on one host of a fleet.
const hostCheck = "host"

// checkFleet gives each host of a fleet a verdict. It follows checkFindings.
func (j *judge) checkFleet() {
	fleet := j.result.Fleet
	if fleet == nil || !fleet.ComparesHosts {
		return
	}
	j.failFleetFindings()
	namedBy := map[string]string{}
	for _, check := range slices.Backward(j.checks) {
		for _, host := range check.Hosts {
			if check.Status == Failed {
				namedBy[host] = check.ID
			}
		}
	}
	for _, host := range fleet.Hosts {
		check := Check{ID: hostCheck, Subject: host.Name, Hosts: []string{host.Name},
			Message: host.Name + ": " + host.Reason}
		switch host.Verdict {
		case ncclscope.HostDrain:
			check.Status, check.Advice = Failed, "Drain it."
		case ncclscope.HostHealthy:
			check.Status = Passed
			if rule := namedBy[host.Name]; rule != "" {
				check.Status, check.Message = Warned, fmt.Sprintf("%s: it does well with others, but %s names it",
					host.Name, rule)
			}
		default:
			check.Status, check.Advice = Undecided, "Run it again. ncclscope fleet prints the commands."
		}
		if host.Rule != nil {
			if check.Waiver = j.waive(*host.Rule, check.Hosts); check.Waiver != "" {
				check.Status = Waived
			}
		}
		j.add(check)
	}
}

// failFleetFindings has every warning of the comparison fail. Each rests on runs that fell short of their like,
// which holds whatever is known of the hardware.
func (j *judge) failFleetFindings() {
	failed := false
	for i, check := range j.checks {
		isItsFinding := func(f ncclscope.Finding) bool { return f.Rule == check.ID && f.Kind == rules.KindFleet }
		if check.Status == Warned && slices.ContainsFunc(j.result.Findings, isItsFinding) {
			j.checks[i].Status, failed = Failed, true
		}
	}
	j.checks = slices.DeleteFunc(j.checks, func(check Check) bool { return failed && check.ID == "findings" })
}

// HostsWith lists the hosts of a fleet whose verdict has a status. Those that failed are to be drained.
func (r *Report) HostsWith(status Status) []string {
	var hosts []string
	for _, check := range r.Checks {
		if check.ID == hostCheck && check.Status == status {
			hosts = append(hosts, check.Subject)
		}
	}
	return hosts
}

// printHosts sums up the verdicts on the hosts of a fleet, in a line for each status.
func (r *Report) printHosts(p *text.Printer) {
	shown := false
	for _, status := range gravestFirst {
		if hosts := r.HostsWith(status); len(hosts) > 0 {
			shown = true
			p.Printf("%s%s: %s\n", styled(p, status, fmt.Sprintf("%-*s", margin, status)),
				p.Bold(words.Count(len(hosts), "host")), words.Hosts(hosts))
		}
	}
	if shown {
		p.Printf("\n")
	}
}

// mostShown bounds the checks like this one in the text. In a fleet, hundreds of tables say the same.
func (r *Report) mostShown(check Check) int {
	switch {
	case r.Analysis == nil || r.Analysis.Fleet == nil || !r.Analysis.Fleet.ComparesHosts || check.ID == hostCheck:
		return maxShown
	case check.Status == Failed:
		return 3
	default:
		return 1
	}
}
