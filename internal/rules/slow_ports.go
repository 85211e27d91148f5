package rules

import (
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
)

var _ = register(&rule{
	Doc: Doc{
		ID: "port-down", Severity: Error,
		Title: "An RDMA port that should be up is down",
		Evidence: "ibstat or its kin shows fewer active ports than the node is stated to have. It is a warning where the same port is active " +
			"on most other hosts, or where it lies beside a GPU and the ports beside the other GPUs are active.",
		NotThis: "A port that is down on every host, as the unused second port of a card is, and one that made a job fail (nic-down).",
		Fix:     "Check that port's cable and its switch port. A port in state Init has a link, and waits for a subnet manager (sminfo).",
	},
	stage: stageHardware, explains: slowness | fewNICsUsed | oneOddHost,
	run: func(p *pass) {
		if !p.UsesNetwork() || p.failed() {
			return
		}
		listings := p.portListings()
		twins := countTwins(listings)
		var finding Finding
		culprits := 0
		for _, listing := range listings {
			down, why, severity := listing.shouldBeUp(p.job.Hints, twins)
			if len(down) == 0 {
				continue
			}
			if listing.host != "" {
				finding.Hosts = append(finding.Hosts, listing.host)
			}
			if culprits++; culprits > 1 {
				continue
			}
			var names []string
			for _, port := range down {
				names, finding.Evidence = append(names, port.Device), append(finding.Evidence, port.Line)
			}
			finding.Severity, finding.Detail = severity, why
			finding.Message = fmt.Sprintf("%s %s not active", words.Hosts(names), agree(len(down), "is", "are"))
			if down[0].Device == "" {
				finding.Message = fmt.Sprintf("%s %s not active", words.Count(len(down), "RDMA port"),
					agree(len(down), "is", "are"))
			}
			if listing.host != "" {
				finding.Message += " on " + listing.host
			}
		}
		if culprits > 1 {
			finding.Message += fmt.Sprintf(", and ports are down on %s", words.Count(culprits-1, "more host"))
		}
		if culprits > 0 {
			finding.Confirm = "Run ibstat there, and compare it with a good host's."
			p.report(finding)
		}
	},
})

// portListing is the RDMA ports of one host, which may have no name.
type portListing struct {
	host   string
	ports  []parsed.Port
	layout *model.Layout // nil without a topology
}

func (s *scope) portListings() []portListing {
	var listings []portListing
	for _, n := range s.Nodes {
		// A host without a listing of its own is lent the one that names no host.
		if len(n.Ports) > 0 && (len(s.UnnamedPorts) == 0 || n.Ports[0].Line != s.UnnamedPorts[0].Line) {
			listings = append(listings, portListing{n.Host.Name, n.Ports, n.Layout})
		}
	}
	if len(s.UnnamedPorts) > 0 {
		unnamed := portListing{ports: s.UnnamedPorts}
		if len(s.Layouts) == 1 {
			unnamed.layout = s.Layouts[0]
		}
		listings = append(listings, unnamed)
	}
	// Where grep has kept only the rates, no port is known to be down.
	return filter(listings, func(l portListing) bool {
		return !slices.ContainsFunc(l.ports, func(port parsed.Port) bool { return port.State == "" })
	})
}

// portName is what the like ports of different hosts share.
type portName struct {
	device string
	number int
}

// twinCount counts the hosts on which a port is active, and those on which it is not.
type twinCount struct{ up, down int }

func countTwins(listings []portListing) map[portName]twinCount {
	twins := map[portName]twinCount{}
	for _, listing := range listings {
		for _, port := range listing.ports {
			name := portName{port.Device, port.Number}
			count := twins[name]
			if port.IsActive() {
				count.up++
			} else {
				count.down++
			}
			twins[name] = count
		}
	}
	return twins
}

// shouldBeUp returns the ports that are down although something says that they should not be, and what says so.
func (l portListing) shouldBeUp(stated hardware.Hints, twins map[portName]twinCount) ([]parsed.Port, string, Severity) {
	down := filter(l.ports, func(port parsed.Port) bool { return !port.IsActive() })
	if len(down) == 0 {
		return nil, "", ""
	}
	upElsewhere := filter(down, func(port parsed.Port) bool {
		count := twins[portName{port.Device, port.Number}]
		return count.up >= count.down
	})
	stranding := l.strandingGPUs(down)
	// Slower ports, as for storage, do not make up for the stated ones.
	fastEnough := func(port parsed.Port) bool { return port.Gbps == 0 || port.Gbps >= stated.NICGbps.Value }
	active := len(filter(activePorts(l.ports), fastEnough))
	switch missing := stated.NICs.Value - active; {
	case missing > 0 && (missing <= len(down) || len(activePorts(l.ports)) < stated.NICs.Value):
		for _, likely := range [][]parsed.Port{stranding, upElsewhere} {
			if len(likely) > 0 {
				down = likely
			}
		}
		why := fmt.Sprintf("The node is said to have %s, and %d %s active.",
			words.Count(stated.NICs.Value, "NIC"), active, agree(active, "is", "are"))
		return down, why, Error
	case len(upElsewhere) > 0:
		return upElsewhere, "Other hosts have the same port active. Channels on that rail must share another NIC here.",
			Warning
	default:
		return stranding, "That leaves a GPU with no active NIC under its PCIe switch, while the other GPUs have one.",
			Warning
	}
}

// strandingGPUs returns those of the down ports that are a GPU's only ones,
// on a host where most GPUs have an active one.
func (l portListing) strandingGPUs(down []parsed.Port) []parsed.Port {
	if l.layout == nil {
		return nil
	}
	among := func(ports []parsed.Port) func(string, int) bool {
		return func(name string, _ int) bool {
			return slices.ContainsFunc(ports, func(port parsed.Port) bool { return port.Device == name })
		}
	}
	active := activePorts(l.ports)
	served := l.layout.SwitchesWithNIC(among(active))
	// Where half of the NICs are down, the machine was bought or cabled that way.
	if 2*served <= l.layout.SwitchesWithNIC(among(l.ports)) {
		return nil
	}
	return filter(down, func(port parsed.Port) bool {
		return l.layout.SwitchesWithNIC(among(append(slices.Clip(active), port))) > served
	})
}
