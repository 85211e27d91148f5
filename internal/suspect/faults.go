package suspect

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// Fault is one thing that may be wrong, at one severity.
type Fault struct {
	// Rule is the id of the rule that would report it, given the evidence.
	Rule string
	// Summary is a clause: "only 1 of each node's 8 ports carries traffic".
	Summary string
	// Probe is the command that would show it.
	Probe Probe

	kind kind
	// weight is how common it is. Those of one kind add up to roughly the number of
	// public threads that established that cause.
	weight float64
	// varies is how much its cost differs from case to case, beyond the replay's own range.
	varies deviation
	apply  func(*hardware.Cluster)
}

// kind groups the severities of one fault, of which a ranking shows only the best.
type kind string

var (
	// A host's memory system can be several times slower than the usual one, as with one NUMA node for each AMD socket.
	throughHostMemory = deviation{0.4, 0.1}
	// Root complexes forward at very different rates, and address translation can halve that again.
	throughRootComplex = deviation{0.35, 0.35}
	// TCP's rate follows the CPU, the MTU and the offloads.
	throughKernel = deviation{0.4, 0.4}
)

// openFaults lists the faults that the inputs neither show nor rule out.
func (s setting) openFaults() []Fault {
	var faults []Fault
	for _, group := range []struct {
		open   bool
		faults func() []Fault
	}{
		{s.hasFabric() && s.gdrUnseen(), s.gdrFaults},
		{s.hasFabric() && s.gdrUnseen(), s.socketFaults},
		{s.hasFabric() && !s.hasLog(), s.idlePortFaults},
		{s.hasFabric() && s.cluster.Basis.NICSpeed != facts.Logged, s.slowPortFaults},
		{s.hasFabric() || s.overPCIe(), s.pcieFaults},
		{!s.hasLog() && len(s.machine().GPUs) > 1 && !s.machine().GPUs[0].NoP2P, s.p2pFaults},
		{!s.hasLog() && s.plan.Counts.NVLS > 0, s.nvlsFaults},
		{!s.hasLog(), s.channelFaults},
		{s.machine().Intra() == hardware.IntraNVSwitch && s.cluster.Basis.Intra != facts.Logged, s.nvlinkFaults},
	} {
		if group.open {
			faults = append(faults, group.faults()...)
		}
	}
	return faults
}

func (s setting) gdrFaults() []Fault {
	off := func(m *hardware.Machine) {
		for i := range m.NICs {
			m.NICs[i].GDR = false
		}
	}
	return []Fault{{
		Rule: "gdr-unused", Summary: "GPUDirect RDMA is off, so network traffic is copied through host memory", Probe: ProbeLog,
		kind: "gdr", weight: 8, varies: throughHostMemory, apply: onEveryNode(off),
	}, {
		Rule: "gdr-missing-on-node", Summary: "one node has no GPUDirect RDMA, and the others wait for it", Probe: ProbeLog,
		kind: "gdr", weight: 2, varies: throughHostMemory, apply: onOneNode(off),
	}}
}

func (s setting) socketFaults() []Fault {
	rule, why := "socket-fallback", "NCCL fell back on TCP sockets"
	if slices.Contains([]hardware.Network{hardware.EFA, hardware.Slingshot, hardware.TCPX}, s.cluster.Network) {
		rule, why = "net-plugin-missing", "the network plugin is missing, so NCCL uses TCP sockets"
	}
	over := func(interfaces int, gbps float64) func(*hardware.Cluster) {
		return func(c *hardware.Cluster) {
			c.Network, c.Adapter, c.SHARP = hardware.Socket, "", false
			onEveryNode(func(m *hardware.Machine) {
				m.NICs = m.NICs[:min(len(m.NICs), interfaces)]
				for i := range m.NICs {
					m.NICs[i].Gbps = min(m.NICs[i].Gbps, gbps)
				}
			})(c)
		}
	}
	nics := s.machine().NICs
	faults := []Fault{{Summary: why + ", on one interface", weight: 1.5, varies: throughKernel, apply: over(1, nics[0].Gbps)}}
	if len(nics) > 1 {
		faults = append(faults, Fault{Summary: why + ", on every NIC", weight: 1, varies: throughKernel, apply: over(len(nics), nics[0].Gbps)})
	}
	// The usual speeds of a management network.
	for _, gbps := range []float64{1, 10} {
		faults = append(faults,
			Fault{Summary: fmt.Sprintf("%s, on a %g Gb/s interface", why, gbps), weight: 0.5, apply: over(1, gbps)})
	}
	return ofKind(faults, "sockets", rule, ProbeLog)
}

func (s setting) idlePortFaults() []Fault {
	perNIC := max(1, s.machine().NICs[0].Ports)
	ports := perNIC * len(s.machine().NICs)
	counts := []int{1, 2, ports / 4, ports / 2, 3 * ports / 4, ports - perNIC}
	slices.Sort(counts)
	var faults []Fault
	for _, count := range slices.Compact(counts) {
		if count < 1 || count >= ports {
			continue
		}
		fault := Fault{Summary: fmt.Sprintf("only %d of each node's %d ports are in use", count, ports), weight: 1}
		if count == 1 {
			fault.Summary = fmt.Sprintf("only 1 of each node's %d ports is in use", ports)
		}
		fault.apply = onEveryNode(func(m *hardware.Machine) {
			m.NICs = evenly(m.NICs, (count+perNIC-1)/perNIC)
			m.NICs[0].Gbps *= min(1, float64(count)/float64(perNIC))
		})
		faults = append(faults, fault)
	}
	return ofKind(faults, "idle ports", "nics-underused", ProbeLog)
}

func (s setting) slowPortFaults() []Fault {
	nic := s.machine().NICs[0]
	var faults []Fault
	for _, share := range []float64{0.5, 0.25} {
		gbps := share * nic.Gbps / float64(max(1, nic.Ports))
		faults = append(faults, Fault{
			Summary: fmt.Sprintf("every port runs at %g Gb/s", gbps), weight: 0.3 * share,
			apply: onEveryNode(func(m *hardware.Machine) {
				for i := range m.NICs {
					m.NICs[i].Gbps *= share
				}
			}),
		}, Fault{
			Summary: fmt.Sprintf("one NIC of one node runs at %g Gb/s", share*nic.Gbps), weight: share * s.exposure(),
			apply: onOneNode(func(m *hardware.Machine) { m.NICs[0].Gbps *= share }),
		})
	}
	return ofKind(faults, "slow ports", "nic-speed-mixed", ProbeHardware)
}

func (s setting) pcieFaults() []Fault {
	const fullWidth = 16
	var faults []Fault
	for _, share := range []int{2, 4} {
		narrow := func(m *hardware.Machine) { m.GPUs[0].Width = max(1, cmp.Or(m.GPUs[0].Width, fullWidth)/share) }
		faults = append(faults, Fault{
			Summary: fmt.Sprintf("one GPU's PCIe link has trained down to 1/%d of its rate", share), weight: 2 / float64(share) * s.exposure(),
			apply: s.unseenByNCCL(onOneNode(narrow)),
		})
	}
	return append(ofKind(faults, "pcie", "pcie-downgraded", ProbeHardware), Fault{
		Rule: "acs-enabled", Summary: "ACS or the IOMMU sends traffic between PCIe devices through the CPU", Probe: ProbeHardware,
		kind: "acs", weight: 5, varies: throughRootComplex, apply: s.unseenByNCCL(func(c *hardware.Cluster) { c.ThroughRootComplex = true }),
	})
}

func (s setting) p2pFaults() []Fault {
	return []Fault{{
		Rule: "shm-instead-of-p2p", Summary: "the GPUs of a node talk through host memory instead of P2P", Probe: ProbeLog,
		kind: "p2p", weight: 3, varies: throughHostMemory,
		// With P2P alone turned off, NCCL would take NVLS or the NICs where it has them.
		apply: withVariables(map[string]int{"NCCL_P2P_DISABLE": 1, "NCCL_NVLS_ENABLE": 0, "NCCL_NET_DISABLE_INTRA": 1}),
	}}
}

func (s setting) nvlsFaults() []Fault {
	return []Fault{{
		Rule: "nvls-off", Summary: "NVLS is off, so the NVSwitches do not reduce", Probe: ProbeLog,
		kind: "nvls", weight: 2, apply: withVariables(map[string]int{"NCCL_NVLS_ENABLE": 0}),
	}}
}

func (s setting) channelFaults() []Fault {
	var faults []Fault
	for channels := 1; channels <= 8 && channels < s.plan.Counts.Coll; channels *= 2 {
		faults = append(faults, Fault{
			Summary: "NCCL is held to " + words.Count(channels, "channel"), weight: 0.4,
			varies: deviation{0.1, 0.1}, apply: withVariables(map[string]int{"NCCL_MAX_CTAS": channels, "NCCL_MAX_NCHANNELS": channels}),
		})
	}
	return ofKind(faults, "channels", "channels-capped", ProbeLog)
}

func (s setting) nvlinkFaults() []Fault {
	all := s.machine().GPUs[0].NVLinks[0].Count
	var faults []Fault
	for _, left := range []int{all / 2, 3 * all / 4} {
		faults = append(faults, Fault{
			Summary: fmt.Sprintf("one GPU has only %d of its %d NVLinks", left, all), weight: 0.3 * s.exposure(),
			apply: onOneNode(func(m *hardware.Machine) {
				if links := m.GPUs[0].NVLinks; len(links) > 0 {
					links[0].Count = max(1, left)
				}
			}),
		})
	}
	return ofKind(faults, "nvlink", "nvlink-degraded", ProbeHardware)
}

func ofKind(faults []Fault, kind kind, rule string, probe Probe) []Fault {
	for i := range faults {
		faults[i].kind, faults[i].Rule, faults[i].Probe = kind, rule, probe
	}
	return faults
}

func withVariables(values map[string]int) func(*hardware.Cluster) {
	return func(c *hardware.Cluster) {
		for name, value := range values {
			c.Env[name] = facts.Fact[string]{Value: strconv.Itoa(value), Origin: facts.Assumed}
		}
	}
}

func onEveryNode(change func(*hardware.Machine)) func(*hardware.Cluster) {
	return func(c *hardware.Cluster) {
		changed := map[*hardware.Machine]bool{}
		for _, group := range c.Groups {
			if !changed[group.Machine] {
				changed[group.Machine] = true
				change(group.Machine)
			}
		}
	}
}

// onOneNode changes the first node alone.
func onOneNode(change func(*hardware.Machine)) func(*hardware.Cluster) {
	return func(c *hardware.Cluster) {
		odd, rest := c.Afresh().Groups[0], c.Groups[0]
		change(odd.Machine)
		odd.Count, odd.Hosts = 1, nil
		rest.Count, rest.Hosts = rest.Count-1, nil
		if c.Groups[0] = odd; rest.Count > 0 {
			c.Groups = slices.Insert(c.Groups, 1, rest)
		}
	}
}

// unseenByNCCL makes a change after NCCL has chosen its graphs.
// NCCL reads a PCIe link's highest rate and not its present one.
func (s setting) unseenByNCCL(change func(*hardware.Cluster)) func(*hardware.Cluster) {
	return func(c *hardware.Cluster) {
		change(c)
		c.Stated = s.cluster.Stated
		if !s.likeNodes() || s.guessedFar() {
			return // the plan's graphs are not those of every node
		}
		var graphs []parse.SearchResult
		planned := s.plan.Groups[0]
		for _, graph := range []*parse.SearchResult{planned.Ring, planned.Tree, planned.CollNet, planned.NVLS} {
			if graph != nil {
				graphs = append(graphs, *graph)
			}
		}
		for i := range c.Groups {
			c.Groups[i].Searches = graphs
		}
	}
}
