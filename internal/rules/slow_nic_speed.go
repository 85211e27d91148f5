package rules

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

var nicSpeedMixed = register(&rule{
	Doc: Doc{
		ID: "nic-speed-mixed", Severity: Warning,
		Title:    "The ports that carry the traffic differ in speed",
		Evidence: "A port that carries channels is slower than others that do, on its host or on another. Without connection lines, a GPU's best nearby NIC is slower than those of the other GPUs. A ring runs at the pace of its slowest port.",
		NotThis:  "A slow port that is listed and carries nothing, a port that is down, and \"4X\", which is the width of a cable.",
		Fix:      "If the port should be faster, check its cable and its switch port. If it belongs to another network, leave it out with NCCL_IB_HCA.",
	},
	stage: stageNICs, explains: slowness | oneOddHost,
	run: func(p *pass) {
		ports := p.portsInUse()
		if len(ports) == 0 && p.UsesNetwork() {
			ports = p.portsBesideGPUs()
		}
		if len(ports) == 0 {
			return
		}
		fastest := slices.MaxFunc(ports, func(a, b ratedPort) int { return cmp.Compare(a.gbps, b.gbps) })
		slow := slices.DeleteFunc(ports, func(port ratedPort) bool { return port.gbps == fastest.gbps })
		if len(slow) == 0 {
			return
		}
		var hosts []*model.Host
		names := map[string]bool{}
		for _, port := range slow {
			hosts, names[port.name] = append(hosts, port.host), true
		}
		listed := slices.Sorted(maps.Keys(names))
		p.report(Finding{
			Hosts: hostNames(hosts),
			Message: fmt.Sprintf("%s on %s %s at %g Gb/s, beside ports of %g", words.Hosts(listed), hostList(hosts),
				agree(len(slow), "runs", "run"), slow[0].gbps, fastest.gbps),
			Detail:  "NCCL gives its channels equal shares, so a slow port either sets the pace for all or is left idle.",
			Confirm: "ibstat " + words.ShellWord(slow[0].name),
			Workaround: fmt.Sprintf("NCCL_IB_HCA=%s leaves it out, at the price of its share of the bandwidth.",
				words.ShellWord("^="+strings.Join(listed, ","))),
			Evidence: []parse.Line{slow[0].line, fastest.line},
			Repair: betweenNodes(onHosts(hostNames(hosts), func(machine *hardware.Machine) bool {
				changed := false
				for i, nic := range machine.NICs {
					if names[nic.Name] && nic.Gbps < fastest.gbps {
						machine.NICs[i].Gbps, changed = fastest.gbps, true
					}
				}
				return changed
			})),
		})
	},
})

// ratedPort is a port of known speed.
type ratedPort struct {
	host *model.Host // nil if unknown
	name string
	gbps float64
	line parse.Line
}

// portsInUse returns the fastest port that carries a channel, and all that are slower.
func (s *scope) portsInUse() []ratedPort {
	var ports []ratedPort
	fastest, slowest := 0.0, math.Inf(1)
	for port := range s.eachPortInUse {
		if slowest = min(slowest, port.gbps); port.gbps > fastest {
			fastest, ports = port.gbps, []ratedPort{port}
		}
	}
	if slowest >= fastest {
		return ports
	}
	for port := range s.eachPortInUse {
		if port.gbps < fastest {
			ports = append(ports, port)
		}
	}
	return ports
}

func (s *scope) eachPortInUse(yield func(ratedPort) bool) {
	for _, n := range s.Nodes {
		for _, device := range n.NetDevices {
			if !n.UsedNICs.Has(device.Index) {
				continue
			}
			if gbps, line := n.SpeedOf(device); gbps > 0 && !yield(ratedPort{n.Host, device.Name, gbps, line}) {
				return
			}
		}
	}
}

// portsBesideGPUs returns, for each GPU of each topology, the fastest NIC under its PCIe switch.
func (s *scope) portsBesideGPUs() []ratedPort {
	var ports []ratedPort
	for _, l := range s.Layouts {
		n := s.NodeWith(l)
		for gpu := range l.Links {
			var best ratedPort
			for _, nic := range l.NICs {
				gbps, line := n.SpeedOf(parsed.NetDevice{Name: nic.Name})
				if nic.Distance[gpu] == parse.PathPXB && gbps > best.gbps {
					best = ratedPort{l.Source.Host, nic.Name, gbps, line}
				}
			}
			if best.gbps > 0 && (len(ports) == 0 || ports[len(ports)-1] != best) {
				ports = append(ports, best)
			}
		}
	}
	return ports
}

var _ = register(&rule{
	Doc: Doc{
		ID: "cross-nic-rails", Severity: Warning,
		Title:    "Hosts disagree on whether a ring may change NIC",
		Evidence: "The first Pattern lines of a communicator's hosts differ in crossNic, so the two ends of a connection may be on different NICs. On a rail-optimised fabric that traffic has to cross the spine. It needs the GRAPH subsystem in the log.",
		NotThis:  "Hosts that all have the same crossNic. On a fabric without rails it is harmless.",
		Fix:      "Set NCCL_CROSS_NIC=0 on a rail-optimised fabric, and find out why the hosts' topologies differ.",
	},
	stage: stageGuess, reports: railsCrossed, explains: slowness,
	run: func(p *pass) {
		for _, comm := range p.job.Communicators {
			var hosts [2][]*model.Host // those that keep to one NIC, and those that cross
			var lines [2]parse.Line
			for _, rank := range comm.Ranks {
				if len(rank.Searches) > 0 && rank.Searches[0].Pattern == ringPattern && comm.ID != "" {
					side := min(1, max(0, rank.Searches[0].CrossNIC))
					hosts[side], lines[side] = append(hosts[side], rank.Process.Host), cmp.Or(lines[side], rank.Searches[0].Line)
				}
			}
			if len(hosts[0]) == 0 || len(hosts[1]) == 0 || hosts[0][0] == hosts[1][0] {
				continue
			}
			p.report(Finding{
				Hosts: hostNames(hosts[1]),
				Message: fmt.Sprintf("Rings change NIC inside %s, and not inside %s", hostList(hosts[1]),
					hostList(hosts[0])),
				Detail:   "The two ends of a connection may then be on different rails, which is slow where rails meet only at the spine. Without rails it is harmless.",
				Confirm:  "Rerun with NCCL_CROSS_NIC=0 and compare.",
				Evidence: []parse.Line{lines[1], lines[0]},
			})
			return
		}
	},
})

// ringPattern is NCCL_TOPO_PATTERN_RING.
const ringPattern = 4
