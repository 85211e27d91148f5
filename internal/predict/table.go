package predict

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// Cost is one cell of NCCL's cost table. An operation takes about Micros + bytes / Bandwidth.
type Cost struct {
	Algorithm parse.Algorithm
	Protocol  parse.Protocol
	Micros    float64
	Bandwidth float64 // algbw, GB/s; 0 where the pair cannot run at all
	// Out says why NCCL does not consider the pair, such as "needs one GPU per node". It is empty if NCCL does.
	Out string
}

// table holds the cells of one collective, by algorithm and then protocol.
type table struct {
	cells []cell
}

// cell keeps the reasons apart, since a user can overrule some of them.
type cell struct {
	Cost
	protocol                  int
	algorithmOff, protocolOff string
}

func (c cell) out() string { return cmp.Or(c.Out, c.algorithmOff, c.protocolOff) }

func (t *table) usable() bool {
	return slices.ContainsFunc(t.cells, func(c cell) bool { return c.out() == "" })
}

// tunedCollectives lists the collectives for which NCCL chooses an algorithm.
var tunedCollectives = []parse.Collective{
	parse.AllReduce, parse.AllGather, parse.ReduceScatter, parse.Broadcast, parse.Reduce,
}

// Table returns every pair of algorithm and protocol for a collective, in NCCL's
// order. It is empty for sends and receives, and for a single rank.
func (p *Plan) Table(collective parse.Collective) []Cost {
	t := p.tables[collective]
	if t == nil {
		return nil
	}
	costs := make([]Cost, len(t.cells))
	for i, c := range t.cells {
		costs[i] = c.Cost
		costs[i].Out = c.out()
	}
	return costs
}

func (p *Plan) buildCostTables() error {
	if p.Ranks() == 1 {
		return nil
	}
	algorithms, err := parsed.SelectAlgorithms(p.env["NCCL_ALGO"].Value, p.version)
	if err != nil {
		return fmt.Errorf("NCCL refuses %s: %w", p.quoted("NCCL_ALGO"), err)
	}
	protocols, err := parsed.SelectProtocols(p.env["NCCL_PROTO"].Value, p.version)
	if err != nil {
		return fmt.Errorf("NCCL refuses %s: %w", p.quoted("NCCL_PROTO"), err)
	}
	p.LL128.Refused = cmp.Or(p.ll128Obstacle(p.jobGraphs[ringGraph]), p.ll128Obstacle(p.jobGraphs[treeGraph]))
	p.tables = map[parse.Collective]*table{}
	for _, collective := range tunedCollectives {
		t := &table{}
		for _, algorithm := range parsed.Algorithms() {
			for protocol := range parsed.Protocols() {
				c := p.newCell(collective, algorithm, protocol)
				p.applySettings(&c, collective, algorithms, protocols)
				t.cells = append(t.cells, c)
			}
		}
		p.fallBack(t, collective)
		p.applyLogged(t, collective)
		p.tables[collective] = t
		p.LL128.Forced = p.LL128.Forced || p.forcesLL128(t, collective, protocols)
	}
	if !slices.ContainsFunc(tunedCollectives, func(c parse.Collective) bool { return p.tables[c].usable() }) {
		return p.nothingLeft(parse.AllReduce)
	}
	return nil
}

// quoted returns a variable with its value, cut to a length that suits a message.
func (p *Plan) quoted(name string) string { return fmt.Sprintf("%s=%.120s", name, p.env[name].Value) }

func (p *Plan) newCell(collective parse.Collective, algorithm parse.Algorithm, protocol int) cell {
	c := cell{
		protocol: protocol, Cost: Cost{
			Algorithm: algorithm, Protocol: parsed.Protocols()[protocol], Out: p.obstacle(collective, algorithm),
		},
	}
	if p.rccl != nil && p.Serves(algorithm, collective) {
		c.Out = p.rcclObstacle(algorithm, protocol)
	}
	if c.Out == "" && protocol != simple && algorithm != parse.Ring && algorithm != parse.Tree {
		c.Out = "runs with Simple only"
	}
	if c.Out == "" {
		e := costModel{p, collective, algorithm, protocol, p.jobGraphs[p.graphOf(algorithm)]}
		if c.Micros, c.Bandwidth = e.latency(), e.bandwidth(); c.Bandwidth <= 0 {
			c.Out = "has no bandwidth in NCCL's model"
		}
	}
	return c
}

// Serves reports whether this version of NCCL has the algorithm for the collective on any hardware.
// An algorithm that came later is judged as it first appeared.
func (p *Plan) Serves(algorithm parse.Algorithm, collective parse.Collective) bool {
	switch algorithm {
	case parse.Ring:
		return true
	case parse.PAT:
		return gathers(collective)
	case parse.NVLS:
		return collective == parse.AllReduce || gathers(collective) && p.rules.nvlsGathers
	case parse.CollNetDirect:
		return collective == parse.AllReduce || gathers(collective) && p.rules.sharpGathers
	default:
		return collective == parse.AllReduce
	}
}

// obstacle says why the algorithm cannot run the collective on this cluster, or is empty.
func (p *Plan) obstacle(collective parse.Collective, algorithm parse.Algorithm) string {
	if since := p.rules.since[algorithm]; p.version < since && (algorithm != parse.PAT || gathers(collective)) {
		return "needs NCCL " + strings.TrimSuffix(since.String(), ".0") + " or later"
	}
	if !p.Serves(algorithm, collective) {
		return "does not serve " + string(collective)
	}
	switch algorithm {
	case parse.PAT:
		return p.patObstacle()
	case parse.NVLS, parse.NVLSTree:
		return cmp.Or(p.whyNoNVLS, p.nvlsUseObstacle(collective, algorithm))
	case parse.CollNetDirect, parse.CollNetChain:
		return cmp.Or(p.collNetObstacle(), p.collNetUseObstacle(collective, algorithm))
	default:
		return ""
	}
}

func (p *Plan) patObstacle() string {
	switch setting := p.setting("NCCL_PAT_ENABLE", 2); {
	case setting == 0:
		return "turned off by NCCL_PAT_ENABLE=0"
	case setting != 2:
		return ""
	case p.Ranks() != p.nodes:
		return "needs one GPU per node"
	case p.Cluster.Network == hardware.TCPX:
		return "needs a network plugin that the host drives"
	default:
		return ""
	}
}

func (p *Plan) nvlsUseObstacle(collective parse.Collective, algorithm parse.Algorithm) string {
	switch across := p.nodes > 1; {
	case p.whyNoNVLS != "":
		return p.whyNoNVLS
	case p.rules.nvls == nvlsByEfficiency && p.jobGraphs[nvlsGraph].Channels < 2:
		return "needs at least two GPUs with a NIC of their own"
	case algorithm == parse.NVLSTree && !across:
		return "needs at least 2 nodes"
	case algorithm == parse.NVLSTree:
		return ""
	case gathers(collective) && p.mostNodeGPUs() > p.rules.mostHeads:
		return fmt.Sprintf("serves %s on at most %d GPUs per node", collective, p.rules.mostHeads)
	case across && gathers(collective) && !p.rules.nvlsGathersFar:
		return "serves " + string(collective) + " on one node only"
	case across && p.collNetObstacle() != "":
		return "across nodes, " + p.collNetObstacle()
	case across && gathers(collective) && p.mostNodeGPUs() > p.jobGraphs[nvlsGraph].Channels:
		return "needs a NIC for each GPU"
	default:
		return ""
	}
}

func (p *Plan) collNetUseObstacle(collective parse.Collective, algorithm parse.Algorithm) string {
	switch direct := algorithm == parse.CollNetDirect; {
	case p.mostNodeGPUs() > 8:
		return "needs at most 8 GPUs per node"
	case p.jobGraphs[p.graphOf(algorithm)] == nil:
		return "the search finds no channels through NICs that offer CollNet"
	case direct && !p.rules.plainCollNet && p.kinds[0].paths.GPUToSwitch == nil:
		return "needs an NVSwitch"
	case direct && gathers(collective) && p.mostNodeGPUs() > len(p.Heads(algorithm, 0)):
		return "needs a NIC for each GPU"
	default:
		return ""
	}
}

// ll128Obstacle says why NCCL by itself does not trust LL128 on a graph, or is empty.
func (p *Plan) ll128Obstacle(g *parse.SearchResult) string {
	farthest := parse.PathPXB
	if p.rules.ll128OverPXN && p.oldestSM >= 90 && (!p.rules.ll128C2CSwitch || p.setting("NCCL_LL128_C2C", 1) != 0) {
		farthest = parse.PathPXN
	}
	switch {
	case p.rccl != nil && !p.rccl.hasLL128:
		return "not in RCCL's cost model for these GPUs; from 2.24 on, it is set by size across nodes"
	case p.oldestSM != p.newestSM && (!p.rules.ll128MixedGPUs || p.oldestSM < 90):
		return fmt.Sprintf("the GPUs differ in compute capability (%.1f and %.1f)", float64(p.oldestSM)/10,
			float64(p.newestSM)/10)
	case p.oldestSM < 70, p.rules.ll128GPUs != nil && !slices.Contains(p.rules.ll128GPUs, p.oldestSM):
		return fmt.Sprintf("this NCCL does not trust it on compute capability %.1f", float64(p.oldestSM)/10)
	case g.IntraType > p.rules.ll128Intra:
		return fmt.Sprintf("the path between GPUs is %s, and it needs %s or nearer", g.IntraType, p.rules.ll128Intra)
	case g.InterType > farthest:
		return fmt.Sprintf("the path between GPU and NIC is %s, and it needs %s or nearer", g.InterType, farthest)
	default:
		return ""
	}
}

func (p *Plan) applySettings(c *cell, collective parse.Collective, algorithms, protocols parsed.Selection) {
	name := string(c.Algorithm)
	if p.rules.plainCollNet && c.Algorithm == parse.CollNetDirect {
		name = "CollNet"
	}
	if on, decided := algorithms.Sets(collective, name); decided && !on {
		c.algorithmOff = "turned off by " + p.quoted("NCCL_ALGO")
	}
	switch on, decided := protocols.Sets(collective, string(c.Protocol)); {
	case decided && !on:
		c.protocolOff = "turned off by " + p.quoted("NCCL_PROTO")
	case !decided && c.protocol == ll128 && c.Out == "":
		c.protocolOff = p.ll128Obstacle(p.jobGraphs[p.graphOf(c.Algorithm)])
	}
}

// fallBack turns Ring back on where NCCL of that version would rather disobey NCCL_ALGO than fail.
func (p *Plan) fallBack(t *table, collective parse.Collective) {
	rule := p.rules.fallback
	if rule == noFallback {
		return
	}
	// A value that leaves only CollNet, where there is none, counts as Ring and Tree.
	onlyCollNet := p.collNetObstacle() != "" && !slices.ContainsFunc(t.cells, func(c cell) bool {
		idle := c.Algorithm == parse.NVLS && p.nodes > 1 || c.Algorithm == parse.NVLSTree && p.nodes == 1 ||
			p.version < p.rules.since[c.Algorithm]
		return c.algorithmOff == "" && !idle &&
			!slices.Contains([]parse.Algorithm{parse.CollNetDirect, parse.CollNetChain, parse.PAT}, c.Algorithm)
	})
	for i, c := range t.cells {
		exempt := rule == ringAlwaysOn && collective != parse.AllReduce
		if c.Algorithm == parse.Ring && (onlyCollNet || exempt) || c.Algorithm == parse.Tree && onlyCollNet {
			t.cells[i].algorithmOff = ""
		}
	}
	if rule == ringAlwaysOn || t.usable() {
		return
	}
	for i := range t.cells {
		if c := &t.cells[i]; c.Algorithm == parse.Ring {
			if c.algorithmOff = ""; rule == ringAnyProtocol {
				c.protocolOff = ""
			}
		}
	}
}

// applyLogged lets the cost table of a TUNING log overrule ours.
// The log has one decimal, so ours stays where it rounds to the same.
func (p *Plan) applyLogged(t *table, collective parse.Collective) {
	const rounding = 0.051
	for _, entry := range p.Cluster.Stated.Table {
		i := slices.IndexFunc(t.cells, func(c cell) bool {
			return c.Algorithm == entry.Algorithm && c.Protocol == entry.Protocol
		})
		// RCCL prints its rows under the wrong names.
		if entry.Collective != collective || i < 0 || p.rccl != nil {
			continue
		}
		switch c := &t.cells[i]; {
		case entry.Bandwidth <= 0 && c.Bandwidth > rounding:
			c.protocolOff = cmp.Or(c.protocolOff, "the logged cost table gives it no bandwidth")
		case entry.Bandwidth > 0 &&
			(c.Out == "" || p.canLayOut(c.Algorithm) && p.Serves(c.Algorithm, collective) && !gathers(collective)):
			c.Out, c.algorithmOff, c.protocolOff = "", "", ""
			if math.Abs(c.Bandwidth-entry.Bandwidth) > rounding || math.Abs(c.Micros-entry.Micros) > rounding {
				c.Micros, c.Bandwidth = entry.Micros, entry.Bandwidth
			}
		}
	}
}

func (p *Plan) canLayOut(algorithm parse.Algorithm) bool {
	usesNVLS := algorithm == parse.NVLS || algorithm == parse.NVLSTree
	return p.jobGraphs[p.graphOf(algorithm)] != nil && (!usesNVLS || p.Counts.NVLS > 0)
}

func (p *Plan) forcesLL128(t *table, collective parse.Collective, protocols parsed.Selection) bool {
	asked, _ := protocols.Sets(collective, string(parse.LL128))
	return asked && p.rccl == nil && slices.ContainsFunc(t.cells, func(c cell) bool {
		return c.protocol == ll128 && c.out() == "" && p.ll128Obstacle(p.jobGraphs[p.graphOf(c.Algorithm)]) != ""
	})
}

// nothingLeft explains why NCCL has no way to run a collective.
func (p *Plan) nothingLeft(collective parse.Collective) error {
	var settings, reasons []string
	for _, name := range []string{"NCCL_ALGO", "NCCL_PROTO"} {
		if p.env[name].Value != "" {
			settings = append(settings, p.quoted(name))
		}
	}
	var told parse.Algorithm
	for _, c := range p.tables[collective].cells {
		if c.algorithmOff == "" && c.protocolOff == "" && c.Algorithm != told &&
			(p.env["NCCL_ALGO"].Value != "" || p.Serves(c.Algorithm, collective)) {
			told, reasons = c.Algorithm, append(reasons, string(c.Algorithm)+" "+c.Out)
		}
	}
	message := fmt.Sprintf("%s leaves no algorithm for %s",
		cmp.Or(strings.Join(settings, " with "), "the logged cost table"), collective)
	if len(reasons) == 0 {
		return fmt.Errorf("%s", message)
	}
	return fmt.Errorf("%s: %s", message, strings.Join(reasons, "; "))
}
