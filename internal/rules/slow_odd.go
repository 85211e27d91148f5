package rules

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parallel"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/variables"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// fleetHosts is the number of hosts from which one can be told to be the odd one.
const fleetHosts = 3

var _ = register(&rule{
	Doc: Doc{
		ID: "odd-one-out", Severity: Warning,
		Title:    "A few hosts differ from the rest of the fleet",
		Evidence: "Of three hosts or more, two thirds agree on the NCCL version, the GPU model, the NICs, the topology or a variable, and the others do not. A differing driver or NIC firmware is a note.",
		NotThis:  "A host whose log just lacks the line, variables that differ by design (NCCL_DEBUG_FILE, NCCL_HOSTID, interface names), and a difference that another finding already names.",
		Fix:      "Bring these hosts in line with the others, or keep them out of the job.",
	},
	stage: stageComparison, reports: oneOddHost, explains: slowness, local: true,
	run: func(p *pass) {
		if len(p.Nodes) < fleetHosts {
			return
		}
		for _, t := range p.traits() {
			if !p.fired(t.coveredBy...) {
				p.reportOdd(t)
			}
		}
	},
})

// trait is something in which the hosts of a fleet should be alike.
type trait struct {
	name string
	// of returns a host's value with the line that shows it, or "" if that is unknown.
	of        func(*model.Node) (string, parse.Line)
	severity  Severity
	coveredBy []*rule // the rules that say it better
}

func (p *pass) traits() []trait {
	traits := []trait{
		{"NCCL version", versionTrait, Warning, []*rule{versionMismatch}},
		{"GPU model", func(n *model.Node) (string, parse.Line) {
			return n.Host.GPU.Value, n.Host.GPU.Line
		}, Warning, nil},
		{"NICs", listedTrait, Warning, []*rule{netMismatch, nicDown, linkLayerMixed, socketFallback}},
		{"active ports", portsTrait, Warning, []*rule{nicDown, nicSpeedMixed}},
		{"topology", layoutTrait, Warning, []*rule{nvlinkDegraded, flatTopology}},
		{"CUDA driver", driverTrait, Note, []*rule{driverTooOld}},
		{"NIC firmware", firmwareTrait, Note, nil},
	}
	for _, name := range slices.Sorted(maps.Keys(p.Settings)) {
		variable, _ := variables.Lookup(name)
		mayDiffer := len(p.Settings[name]) > 1 || variable.Kind == variables.Debugging
		if mayDiffer && !variable.PerHost && len(p.Settings[name][0].Hosts) > 0 {
			traits = append(traits, trait{name, p.variableTrait(name, variable), Warning, []*rule{envMismatch}})
		}
	}
	return traits
}

func (p *pass) reportOdd(t trait) {
	shown := parallel.Map(p.Nodes, func(n *model.Node) (value string) {
		if n.Host.Name != "" {
			value, _ = t.of(n)
		}
		return value
	})
	distinct := slices.Compact(slices.DeleteFunc(slices.Clone(shown), func(value string) bool { return value == "" }))
	if len(distinct) < 2 {
		return
	}
	byValue, known := map[string][]*model.Node{}, 0
	for i, value := range shown {
		if value != "" {
			byValue[value], known = append(byValue[value], p.Nodes[i]), known+1
		}
	}
	if known < fleetHosts {
		return
	}
	lineOf := func(value string) (line parse.Line) {
		for i := 0; i < len(byValue[value]) && line == (parse.Line{}); i++ {
			_, line = t.of(byValue[value][i])
		}
		return line
	}
	values := slices.SortedFunc(maps.Keys(byValue), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(byValue[b]), len(byValue[a])), cmp.Compare(a, b))
	})
	usual, odd := values[0], values[1]
	if 3*len(byValue[usual]) < 2*known {
		return
	}
	var culprits []*model.Node
	for _, value := range values[1:] {
		culprits = append(culprits, byValue[value]...)
	}
	p.report(Finding{
		Severity: t.severity,
		Hosts:    nodeNames(culprits),
		Message: fmt.Sprintf("%s %s from the other %d hosts in %s", p.nodeList(culprits),
			agree(len(culprits), "differs", "differ"), len(byValue[usual]), t.name),
		Detail:   fmt.Sprintf("%s: %s. The others: %s.", p.nodeList(byValue[odd]), odd, usual),
		Confirm:  "Run the benchmark with these hosts and without them, and compare.",
		Evidence: []parse.Line{lineOf(odd), lineOf(usual)},
	})
}

func versionTrait(n *model.Node) (string, parse.Line) {
	if version := n.Host.Version; version.Origin == facts.Logged {
		return version.Value.String(), version.Line
	}
	return "", parse.Line{}
}

func driverTrait(n *model.Node) (string, parse.Line) {
	for _, process := range n.Host.Processes {
		if driver := process.Driver; driver.Known() {
			return fmt.Sprintf("CUDA %d.%d", driver.Value/1000, driver.Value%1000/10), driver.Line
		}
	}
	return "", parse.Line{}
}

// counted sorts a multiset, and writes it: "8 × IB and 1 × RoCE".
func counted(items []string) string {
	var parts []string
	for slices.Sort(items); len(items) > 0; {
		count := 1
		for count < len(items) && items[count] == items[0] {
			count++
		}
		parts, items = append(parts, strconv.Itoa(count)+" × "+items[0]), items[count:]
	}
	return words.List(parts)
}

// listedTrait leaves out the devices' names, which follow the order of probing.
func listedTrait(n *model.Node) (string, parse.Line) {
	kinds := make([]string, 0, 16)
	for i := range n.NetDevices {
		if layer := n.NetDevices[i].LinkLayer; layer != parsed.LinkSocket {
			kinds = append(kinds, layer)
		}
	}
	if len(kinds) == 0 {
		return "", parse.Line{}
	}
	return counted(kinds), n.NetDevices[0].Line
}

func portsTrait(n *model.Node) (string, parse.Line) {
	var rates []string
	var line parse.Line
	for _, port := range n.Ports {
		if port.IsActive() {
			rates = append(rates, fmt.Sprintf("%g Gb/s %s", port.Gbps, port.LinkLayer))
		} else {
			line = cmp.Or(line, port.Line)
		}
	}
	if len(n.Ports) == 0 {
		return "", line
	}
	return cmp.Or(counted(rates), "none"), cmp.Or(line, n.Ports[0].Line)
}

func firmwareTrait(n *model.Node) (string, parse.Line) {
	var versions []string
	ports := fastestPorts(n.Ports)
	for _, port := range ports {
		if port.Firmware != "" {
			versions = append(versions, port.Firmware)
		}
	}
	if len(versions) == 0 {
		return "", parse.Line{}
	}
	return words.List(slices.Compact(slices.Sorted(slices.Values(versions)))), ports[0].Line
}

// layoutTrait passes over GRAPH listings, which hold only what one communicator uses.
func layoutTrait(n *model.Node) (string, parse.Line) {
	l := n.Layout
	if l == nil || l.Source.Host != n.Host || l.Source.Listing != nil {
		return "", parse.Line{}
	}
	widest := 0
	for _, row := range l.Links {
		widest = max(widest, slices.Max(row))
	}
	beside := l.SwitchesWithNIC(func(string, int) bool { return true })
	return fmt.Sprintf("%s with up to %d NVLinks a pair, and %s, which are beside a GPU on %d PCIe switches",
		words.Count(len(l.Links), "GPU"), widest, words.Count(len(l.NICs), "NIC"), beside), l.Source.Line
}

// variableTrait takes a missing line for "unset" only where that is safe: for a switch that every rank
// prints, among hosts that printed the end of their set-up.
func (s *scope) variableTrait(name string, variable variables.Variable) func(*model.Node) (string, parse.Line) {
	return func(n *model.Node) (string, parse.Line) {
		if value, set := n.Printed(name); set {
			return "set to " + words.Printable(value.Value), value.Line
		}
		if variable.Kind == variables.Debugging && n.FullyLogged && !printedByRankZero(name) {
			if completed := n.Completed(); completed.Seen() {
				return "not set", completed
			}
		}
		return "", parse.Line{}
	}
}

// printedByRankZero reports whether some versions log a variable on one rank only.
func printedByRankZero(name string) bool {
	return name == "NCCL_ALGO" || name == "NCCL_PROTO" || strings.HasSuffix(name, "_FILE")
}
