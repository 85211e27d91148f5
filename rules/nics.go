package rules

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

var nicsUnderused = &rule{
	Doc: Doc{
		ID: "nics-underused", Severity: Warning,
		Title:    "The job uses fewer NICs than the nodes have",
		Evidence: "On nodes whose GPUs have NVLink, NCCL lists fewer fast ports than the instance type, the port listing, the topology or --assume nics= shows, or the connections of all of a host's ranks use half of them or fewer. The bandwidth between nodes is the sum of the ports in use.",
		NotThis:  "The log of only some ranks, one GPU a node, nodes without NVLink, storage ports, and ports that NCCL has merged.",
		Fix:      "Widen or unset NCCL_IB_HCA, and attach all the NICs to the instance and the container.",
	},
	stage: stageRoute, explains: slices.Concat(slowSymptoms, []string{"odd-one-out"}),
	run: func(p *pass) {
		var nodes []*node
		var first shortfall
		for _, n := range p.nodes {
			if found := p.shortfallOf(n); found.available > 0 {
				if nodes = append(nodes, n); len(nodes) == 1 {
					first = found
				}
			}
		}
		if len(nodes) == 0 {
			return
		}
		p.report(Finding{
			Hosts:    nodeNames(nodes),
			Message:  fmt.Sprintf("%s %s %d of %d NICs", nodeList(nodes), agree(len(nodes), "uses", "use"), first.used, first.available),
			Detail:   sentences(first.reason, "The bandwidth between nodes is the sum of the ports in use."),
			Fix:      first.fix,
			Confirm:  "Rerun with NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,NET,GRAPH: each NIC should stand in the list of devices and on a channel.",
			Evidence: first.evidence,
			Repair:   betweenNodes(together(unset("NCCL_IB_HCA"), (*topo.Cluster).RestoreNetwork)),
		})
	},
}

// shortfall is a host's use of fewer NICs than it has. The zero value is none.
type shortfall struct {
	used, available int
	reason, fix     string
	evidence        []parse.Line
}

func (s *survey) shortfallOf(n *node) shortfall {
	if !n.multiNode || n.gpus < 2 || !n.nvlinked() || s.onSockets(n) {
		return shortfall{}
	}
	for _, find := range []func(*node) shortfall{s.fewerThanInstance, s.fewerThanInstalled, s.fewerThanListed} {
		if found := find(n); found.available > 0 {
			return found
		}
	}
	return shortfall{}
}

var foundNICs = regexp.MustCompile(`found (\d+) nics`)

func (s *survey) fewerThanInstance(n *node) shortfall {
	system, known := n.platform()
	match := foundNICs.FindStringSubmatch(n.said(signOFIProvider).Text)
	if !known || match == nil {
		return shortfall{}
	}
	// A container with some of the GPUs is given its share of the NICs.
	found, _ := strconv.Atoi(match[1])
	if due := system.NICs * min(n.gpus, system.GPUs) / system.GPUs; found >= due {
		return shortfall{}
	}
	return shortfall{
		used: found, available: system.NICs,
		reason:   fmt.Sprintf("The network plugin found %s on an instance type that takes %d.", words.Count(found, "NIC"), system.NICs),
		fix:      fmt.Sprintf("Attach all %d EFA interfaces, one to each network card, when the instance is launched, and pass them all into the container.", system.NICs),
		evidence: []parse.Line{n.said(signOFIProvider).Line, n.said(signPlatform).Line},
	}
}

// fewerThanInstalled compares the ports that NCCL may use with those that other inputs show.
func (s *survey) fewerThanInstalled(n *node) shortfall {
	filter := s.switchOn(n, anyValue, "NCCL_IB_HCA")
	usable := n.usablePorts(filter)
	if usable == nil {
		return shortfall{}
	}
	found := shortfall{fix: "Check that the missing ports are active, and pass them all into the container."}
	if len(n.listed) > 0 {
		found.evidence = append(found.evidence, n.listed[0].Line)
	}
	if filter != nil {
		found.fix = "Unset NCCL_IB_HCA, or make it name every port of the GPUs' fabric."
		found.evidence = append(found.evidence, s.quote(filter))
	}
	var source string
	var line parse.Line
	found.used, found.available, source, line = s.countInstalled(n, usable, filter != nil)
	if found.used == 0 || 2*found.used > min(found.available, n.gpus) {
		return shortfall{}
	}
	found.reason = fmt.Sprintf("NCCL lists %s, where %s.", words.Count(found.used, "port"), source)
	if filter != nil {
		found.reason = fmt.Sprintf("%s leaves NCCL %s, where %s.", filter, words.Count(found.used, "port"), source)
	}
	found.evidence = append(found.evidence, line)
	return found
}

// countInstalled counts the host's fast ports, and those of them that NCCL may use, by the firmest source there is.
func (s *survey) countInstalled(n *node, usable func(string, int) bool, filtered bool) (used, available int, source string, line parse.Line) {
	if fast := fastestPorts(n.ports); len(fast) > 0 {
		for _, port := range fast {
			if usable(port.Device, port.Number) {
				used++
			} else {
				line = port.Line
			}
		}
		return used, len(fast), fmt.Sprintf("%d are active at %g Gb/s", len(fast), fast[0].Gbps), line
	}
	if n.layout != nil && n.layout.machine == nil {
		used, available = n.layout.switchesWithNIC(usable), n.layout.switchesWithNIC(func(string, int) bool { return true })
		return used, available, fmt.Sprintf("the topology has NICs beside the GPUs on %d PCIe switches", available), n.layout.source.Line
	}
	for _, device := range n.listed {
		used += len(strings.Split(device.Name, "+"))
	}
	if hinted := s.job.Hints.NICs; hinted.Known() {
		return used, hinted.Value, fmt.Sprintf("the node is said to have %d", hinted.Value), line
	}
	if filtered && used == 1 && n.gpus >= switchedGPUs {
		return used, railNICs, fmt.Sprintf("a node of %d GPUs usually has %d or more", n.gpus, railNICs), line
	}
	return 0, 0, "", line
}

// usablePorts returns a test for the ports that NCCL may use, or nil where the inputs do not tell.
func (n *node) usablePorts(filter *setting) func(name string, port int) bool {
	if len(n.listed) > 0 {
		return func(name string, _ int) bool {
			return slices.ContainsFunc(n.listed, func(d parse.NetDevice) bool { return slices.Contains(strings.Split(d.Name, "+"), name) })
		}
	}
	if filter == nil {
		return nil
	}
	selected, err := parse.SelectHCAs(filter.value)
	if err != nil {
		return nil
	}
	return selected.Allows
}

// switchesWithNIC counts the groups of GPUs that have a usable NIC beside them. Two ports of one card thus count once.
func (l *layout) switchesWithNIC(usable func(name string, port int) bool) int {
	firstGPUs := map[int]bool{}
	for _, nic := range l.nics {
		if gpu := slices.Index(nic.distance, parse.PathPXB); gpu >= 0 && usable(nic.name, 1) {
			firstGPUs[gpu] = true
		}
	}
	return len(firstGPUs)
}

// fewerThanListed compares the NICs on a host's connections with those that NCCL listed, where all its ranks' connections are there.
func (s *survey) fewerThanListed(n *node) shortfall {
	used := len(n.usedNICs)
	if used == 0 || n.direct.count == 0 || !n.fullyLogged {
		return shortfall{}
	}
	// Without speeds, as many as half of the listed ports may be a card's second port or for storage.
	available, margin := len(n.listed), 4
	if speeds := n.listedSpeeds(); len(speeds) == len(n.listed) && len(speeds) > 0 {
		fastest := slices.Max(slices.Collect(maps.Values(speeds)))
		maps.DeleteFunc(speeds, func(_ int, gbps float64) bool { return gbps < fastest })
		available, margin = len(speeds), 2
	}
	if margin*used > min(available, n.gpus) {
		return shortfall{}
	}
	return shortfall{
		used: used, available: available,
		reason:   fmt.Sprintf("NCCL lists %s, but the connections of all the host's ranks use %d. NCCL leaves out NICs that it believes share one PCIe link, or lie far from the GPUs.", words.Count(available, "port"), used),
		fix:      "Compare NCCL's view (NCCL_TOPO_DUMP_FILE=topo.xml) with lspci -tv. If it is wrong, correct it with NCCL_TOPO_FILE; if not, give each NIC a slot of its own beside a GPU.",
		evidence: []parse.Line{n.listed[0].Line, n.direct.line},
	}
}

func activePorts(ports []parse.Port) []parse.Port {
	return slices.DeleteFunc(slices.Clone(ports), func(port parse.Port) bool { return port.State != "Active" })
}

func fastestPorts(ports []parse.Port) []parse.Port {
	active, fastest := activePorts(ports), 0.0
	for _, port := range active {
		fastest = max(fastest, port.Gbps)
	}
	return slices.DeleteFunc(active, func(port parse.Port) bool { return port.Gbps == 0 || port.Gbps < fastest })
}

// speedOf returns a listed device's speed in Gb/s with the line that shows it, or 0. That of merged ports is left unknown.
func (n *node) speedOf(device parse.NetDevice) (float64, parse.Line) {
	if strings.Contains(device.Name, "+") {
		return 0, parse.Line{}
	}
	if device.Gbps > 0 {
		return device.Gbps, device.Line
	}
	for _, port := range n.ports {
		if port.Device == device.Name && port.State == "Active" && (device.Port == 0 || port.Number == device.Port) {
			return port.Gbps, port.Line
		}
	}
	if n.layout != nil {
		if i := slices.IndexFunc(n.layout.nics, func(nic layoutNIC) bool { return nic.name == device.Name }); i >= 0 {
			return n.layout.nics[i].gbps, n.layout.nics[i].line
		}
	}
	return 0, parse.Line{}
}

// listedSpeeds returns the known speeds by device index.
func (n *node) listedSpeeds() map[int]float64 {
	speeds := map[int]float64{}
	for _, device := range n.listed {
		if gbps, _ := n.speedOf(device); gbps > 0 {
			speeds[device.Index] = gbps
		}
	}
	return speeds
}

var nicSpeedMixed = &rule{
	Doc: Doc{
		ID: "nic-speed-mixed", Severity: Warning,
		Title:    "The ports that carry the traffic differ in speed",
		Evidence: "A port that carries channels is slower than others that do, on its host or on another. Without connection lines, a GPU's best nearby NIC is slower than those of the other GPUs. A ring runs at the pace of its slowest port.",
		NotThis:  "A slow port that is listed and carries nothing, a port that is down, and \"4X\", which is the width of a cable.",
		Fix:      "If the port should be faster, check its cable and its switch port. If it belongs to another network, leave it out with NCCL_IB_HCA.",
	},
	stage: stageRoute, explains: slices.Concat(slowSymptoms, []string{"odd-one-out"}),
	run: func(p *pass) {
		ports := p.portsInUse()
		if len(ports) == 0 && p.usesNetwork() {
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
		var hosts []*topo.Host
		names := map[string]bool{}
		for _, port := range slow {
			hosts, names[port.name] = append(hosts, port.host), true
		}
		listed := slices.Sorted(maps.Keys(names))
		p.report(Finding{
			Hosts:      hostNames(hosts),
			Message:    fmt.Sprintf("%s on %s %s at %g Gb/s, beside ports of %g", words.Hosts(listed), hostList(hosts), agree(len(slow), "runs", "run"), slow[0].gbps, fastest.gbps),
			Detail:     "NCCL gives its channels equal shares, so a slow port either sets the pace for all or is left idle.",
			Confirm:    "ibstat " + shellWord(slow[0].name),
			Workaround: fmt.Sprintf("NCCL_IB_HCA=%s leaves it out, at the price of its share of the bandwidth.", shellWord("^="+strings.Join(listed, ","))),
			Evidence:   []parse.Line{slow[0].line, fastest.line},
			Repair: betweenNodes(onHosts(hostNames(hosts), func(machine *topo.Machine) bool {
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
}

// ratedPort is a port of known speed.
type ratedPort struct {
	host *topo.Host // nil if unknown
	name string
	gbps float64
	line parse.Line
}

func (s *survey) portsInUse() []ratedPort {
	var ports []ratedPort
	for _, n := range s.nodes {
		for _, device := range n.listed {
			if gbps, line := n.speedOf(device); gbps > 0 && n.usedNICs[device.Index] {
				ports = append(ports, ratedPort{n.host, device.Name, gbps, line})
			}
		}
	}
	return ports
}

// portsBesideGPUs returns, for each GPU of each topology, the fastest NIC under its PCIe switch.
func (s *survey) portsBesideGPUs() []ratedPort {
	var ports []ratedPort
	for _, l := range s.layouts {
		// A node stands in for the host, which a lone topology does not have.
		n := cmp.Or(s.byHost[l.source.Host], &node{layout: l, ports: s.unnamedPorts})
		for gpu := range l.links {
			var best ratedPort
			for _, nic := range l.nics {
				if gbps, line := n.speedOf(parse.NetDevice{Name: nic.name}); nic.distance[gpu] == parse.PathPXB && gbps > best.gbps {
					best = ratedPort{l.source.Host, nic.name, gbps, line}
				}
			}
			if best.gbps > 0 && (len(ports) == 0 || ports[len(ports)-1] != best) {
				ports = append(ports, best)
			}
		}
	}
	return ports
}

var crossNICRails = &rule{
	Doc: Doc{
		ID: "cross-nic-rails", Severity: Warning,
		Title:    "Hosts disagree on whether a ring may change NIC",
		Evidence: "The first Pattern lines of a communicator's hosts differ in crossNic, so the two ends of a connection may be on different NICs. On a rail-optimised fabric that traffic has to cross the spine. It needs the GRAPH subsystem in the log.",
		NotThis:  "Hosts that all have the same crossNic. On a fabric without rails it is harmless.",
		Fix:      "Set NCCL_CROSS_NIC=0 on a rail-optimised fabric, and find out why the hosts' topologies differ.",
	},
	stage: stageTuning, explains: slowSymptoms,
	run: func(p *pass) {
		for _, comm := range p.job.Communicators {
			var hosts [2][]*topo.Host // those that keep to one NIC, and those that cross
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
				Hosts:    hostNames(hosts[1]),
				Message:  fmt.Sprintf("Rings change NIC inside %s, and not inside %s", hostList(hosts[1]), hostList(hosts[0])),
				Detail:   "The two ends of a connection may then be on different rails, which is slow where rails meet only at the spine. Without rails it is harmless.",
				Confirm:  "Rerun with NCCL_CROSS_NIC=0 and compare.",
				Evidence: []parse.Line{lines[1], lines[0]},
			})
			return
		}
	},
}

// ringPattern is NCCL_TOPO_PATTERN_RING.
const ringPattern = 4
