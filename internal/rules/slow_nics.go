package rules

import (
	"fmt"
	"maps"
	"slices"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

var nicsUnderused = register(&rule{
	Doc: Doc{
		ID: "nics-underused", Severity: Warning,
		Title:    "The job uses fewer NICs than the nodes have",
		Evidence: "On nodes whose GPUs have NVLink, NCCL lists fewer fast ports than the instance type, the port listing, the topology or --assume nics= shows, or its channels use half or fewer of those that it lists. The bandwidth between nodes is the sum of the ports in use.",
		NotThis:  "The connections of only some ranks, one GPU a node, nodes without NVLink, storage ports, and ports that NCCL has merged.",
		Fix:      "Widen or unset NCCL_IB_HCA, and attach all the NICs to the instance and the container.",
	},
	stage: stageNICs, reports: fewNICsUsed, explains: slowness | oneOddHost,
	run: func(p *pass) {
		var nodes []*model.Node
		var first shortfall
		for _, n := range p.Nodes {
			if found := p.shortfallOf(n); found.available > 0 {
				if nodes = append(nodes, n); len(nodes) == 1 {
					first = found
				}
			}
		}
		if len(nodes) == 0 {
			return
		}
		finding := Finding{
			Hosts: nodeNames(nodes),
			Message: fmt.Sprintf("%s %s %d of %d NICs", p.nodeList(nodes), agree(len(nodes), "uses", "use"),
				first.used, first.available),
			Detail:   sentences(first.reason, "The bandwidth between nodes is the sum of the ports in use."),
			Fix:      first.fix,
			Confirm:  "Rerun with NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,NET,GRAPH: each NIC should stand in the list of devices and on a channel.",
			Evidence: first.evidence,
			Repair:   betweenNodes(together(unset("NCCL_IB_HCA"), (*hardware.Cluster).RestoreNetwork)),
		}
		if p.outrun && len(nodes[0].NetDevices) == 0 {
			finding.Severity, finding.Repair = Note, nil
			finding.Detail = sentences(first.reason,
				"The benchmark is faster than that allows, so the job may have seen other ports or another value.")
		}
		p.report(finding)
	},
})

// shortfall is a host's use of fewer NICs than it has. The zero value is none.
type shortfall struct {
	used, available int
	reason, fix     string
	evidence        []parse.Line
}

func (s *scope) shortfallOf(n *model.Node) shortfall {
	if !n.MultiNode || n.GPUs < 2 || s.onSockets(n) {
		return shortfall{}
	}
	// An instance type says by itself how many NICs its GPUs can use.
	if found := s.fewerThanInstance(n); found.available > 0 || !n.NVLinked() {
		return found
	}
	for _, find := range []func(*model.Node) shortfall{s.fewerThanInstalled, s.fewerThanListed} {
		if found := find(n); found.available > 0 {
			return found
		}
	}
	return shortfall{}
}

func (s *scope) fewerThanInstance(n *model.Node) shortfall {
	found, counted := n.Said(message.OFIProvider).Int(message.FoundNICs)
	if !counted {
		return shortfall{}
	}
	system, known := n.Platform()
	if !known {
		return shortfall{}
	}
	// A container with some of the GPUs is given its share of the NICs.
	if due := system.NICs * min(n.GPUs, system.GPUs) / system.GPUs; found >= due {
		return shortfall{}
	}
	return shortfall{
		used: found, available: system.NICs,
		reason: fmt.Sprintf("The network plugin found %s on an instance type that takes %d.",
			words.Count(found, "NIC"), system.NICs),
		fix:      fmt.Sprintf("Attach all %d EFA interfaces, one to each network card, when the instance is launched, and pass them all into the container.", system.NICs),
		evidence: []parse.Line{n.LineOf(message.OFIProvider), n.LineOf(message.OFIPlatform)},
	}
}

// fewerThanInstalled compares the ports that NCCL may use with those that other inputs show.
func (s *scope) fewerThanInstalled(n *model.Node) shortfall {
	filter := s.switchOn(n, anyValue, "NCCL_IB_HCA")
	usable := usablePorts(n, filter)
	if usable == nil {
		return shortfall{}
	}
	found := shortfall{fix: "Check that the missing ports are active, and pass them all into the container."}
	if len(n.NetDevices) > 0 {
		found.evidence = append(found.evidence, n.NetDevices[0].Line)
	}
	if filter != nil {
		found.fix = "Unset NCCL_IB_HCA, or make it name every port of the GPUs' fabric."
		found.evidence = append(found.evidence, s.quote(filter))
	}
	var source string
	var line parse.Line
	found.used, found.available, source, line = s.countInstalled(n, usable)
	if found.used == 0 || 2*found.used > min(found.available, n.GPUs) {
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
func (s *scope) countInstalled(
	n *model.Node, usable func(string, int) bool,
) (used, available int, source string, line parse.Line) {
	if fast := fastestPorts(n.Ports); len(fast) > 0 {
		for _, port := range fast {
			if usable(port.Device, port.Number) {
				used++
			} else {
				line = port.Line
			}
		}
		return used, len(fast), fmt.Sprintf("%d are active at %g Gb/s", len(fast), fast[0].Gbps), line
	}
	if n.Layout != nil && n.Layout.Machine == nil {
		anyPort := func(string, int) bool { return true }
		used, available = n.Layout.SwitchesWithNIC(usable), n.Layout.SwitchesWithNIC(anyPort)
		return used, available, fmt.Sprintf("the topology has NICs beside the GPUs on %d PCIe switches", available),
			n.Layout.Source.Line
	}
	for _, device := range n.NetDevices {
		used += device.Ports()
	}
	if hinted := s.job.Hints.NICs; hinted.Known() {
		if len(n.NetDevices) == 0 {
			used = s.replayedNICs(n)
		}
		return used, hinted.Value, fmt.Sprintf("the node is said to have %d", hinted.Value), line
	}
	return 0, 0, "", line
}

// replayedNICs counts the NICs that a benchmark's variables leave a host, where no log lists them, or is 0.
func (s *scope) replayedNICs(n *model.Node) int {
	for _, b := range s.job.Benchmarks {
		if b.Cluster != nil && b.Cluster.Env["NCCL_IB_HCA"].Known() && len(b.Hosts) > 1 &&
			slices.Contains(b.Hosts, n.Host) {
			return len(b.Cluster.Groups[0].Machine.NICs)
		}
	}
	return 0
}

// usablePorts returns a test for the ports that NCCL may use, or nil where the inputs do not tell.
func usablePorts(n *model.Node, filter *model.Setting) func(name string, port int) bool {
	if len(n.NetDevices) > 0 {
		return func(name string, _ int) bool {
			for i := range n.NetDevices {
				if n.NetDevices[i].Includes(name) {
					return true
				}
			}
			return false
		}
	}
	if filter == nil {
		return nil
	}
	selected, err := parsed.SelectHCAs(filter.Value)
	if err != nil {
		return nil
	}
	return selected.Allows
}

// fewerThanListed compares the NICs that a host's channels can be using with those that NCCL listed.
func (s *scope) fewerThanListed(n *model.Node) shortfall {
	used := n.UsedNICs.Count()
	if !n.FullyLogged {
		// Each NIC in use carries a ring, and NCCL runs every ring as two channels.
		used = n.Channels.Value.Coll / 2
	}
	if used == 0 || used < n.UsedNICs.Count() || 2*used > min(len(n.NetDevices), n.GPUs) || n.Direct.Count == 0 ||
		s.switchOn(n, anyValue, channelCaps...) != nil {
		return shortfall{}
	}
	if 2*used > worthUsing(n, used) {
		return shortfall{}
	}
	proof := fmt.Sprintf("the connections of all the host's ranks use %d", used)
	if !n.FullyLogged {
		proof = fmt.Sprintf("its %d channels can use at most %d", n.Channels.Value.Coll, used)
	}
	return shortfall{
		used: used, available: len(n.NetDevices),
		reason:   fmt.Sprintf("NCCL lists %s, but %s. NCCL leaves out NICs that it believes share one PCIe link, or lie far from the GPUs.", words.Count(len(n.NetDevices), "port"), proof),
		fix:      "Compare NCCL's view (NCCL_TOPO_DUMP_FILE=topo.xml) with lspci -tv. If it is wrong, correct it with NCCL_TOPO_FILE; if not, give each NIC a slot of its own beside a GPU.",
		evidence: []parse.Line{n.NetDevices[0].Line, n.Direct.Line()},
	}
}

// worthUsing counts the listed ports that should each add bandwidth: not those for storage, nor a card's second port.
func worthUsing(n *model.Node, used int) int {
	listed := usablePorts(n, nil)
	if listed == nil {
		return 0
	}
	speeds := n.ListedSpeeds()
	fastest := slices.Max(append(slices.Collect(maps.Values(speeds)), 0))
	switch {
	case n.NCCLsView != nil && len(speeds) == len(n.NetDevices):
		// The functions of a card differ in the last digit of their bus id, and ports that share a cable have one GUID.
		cards, guids := map[uint64]bool{}, map[uint64]bool{}
		for _, nic := range n.NCCLsView.Machine.NICs {
			if nic.Gbps == fastest && listed(nic.Name, nic.Port) && (nic.GUID == 0 || !guids[nic.GUID]) {
				cards[nic.BusID>>4], guids[nic.GUID] = true, true
			}
		}
		return len(cards)
	case n.Layout != nil && n.Layout.Machine == nil:
		return n.Layout.SwitchesWithNIC(func(name string, port int) bool {
			gbps, _ := n.SpeedOf(parsed.NetDevice{Name: name})
			return listed(name, port) && (gbps == 0 || gbps == fastest)
		})
	case len(speeds) == len(n.NetDevices) && used == 1:
		maps.DeleteFunc(speeds, func(_ int, gbps float64) bool { return gbps < fastest })
		return len(speeds)
	default:
		return len(n.NetDevices) / 2
	}
}

func activePorts(ports []parsed.Port) []parsed.Port {
	return slices.DeleteFunc(slices.Clone(ports), func(port parsed.Port) bool { return !port.IsActive() })
}

func fastestPorts(ports []parsed.Port) []parsed.Port {
	active, fastest := activePorts(ports), 0.0
	for _, port := range active {
		fastest = max(fastest, port.Gbps)
	}
	return slices.DeleteFunc(active, func(port parsed.Port) bool { return port.Gbps == 0 || port.Gbps < fastest })
}
