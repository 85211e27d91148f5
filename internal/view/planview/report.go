// Package planview shows what NCCL will choose, as text and as JSON.
package planview

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/predict"
	"github.com/ncclscope/ncclscope/internal/routing"
	"github.com/ncclscope/ncclscope/parse"
)

// Report is what the plan command prints as JSON. It names collectives as NCCL's logs do: AllReduce.
type Report struct {
	Schema      int      `json:"schema"`
	NCCL        *string  `json:"nccl"`
	Assumptions []string `json:"assumptions"`
	Paths       []Path   `json:"paths"`
	Runs        []Run    `json:"runs"`
}

// Path is the route from a GPU to another GPU or to a NIC, in a job on several nodes.
type Path struct {
	From      string         `json:"from"`
	To        string         `json:"to"`
	Type      parse.PathType `json:"type"`
	Bandwidth float64        `json:"bw"`
	P2P       *bool          `json:"p2p,omitempty"`
	GDR       *bool          `json:"gdr,omitempty"`
	// GDRRead is there, and false, only where the GPU receives directly but cannot send so.
	GDRRead *bool  `json:"gdr_read,omitempty"`
	Relay   string `json:"relay,omitempty"`
}

// Run is the plan for one number of nodes.
type Run struct {
	Nodes int `json:"nodes"`
	Ranks int `json:"ranks"`
	// NCCLNodes is there where NCCL counts otherwise: it splits a host, or NVLink joins several.
	NCCLNodes       int                          `json:"nccl_nodes,omitempty"`
	Graphs          map[string]*Graph            `json:"graphs"`
	CollChannels    int                          `json:"coll_channels"`
	NVLSChannels    int                          `json:"nvls_channels"`
	P2PChannels     int                          `json:"p2p_channels"`
	P2PChannelsEach int                          `json:"p2p_channels_per_peer"`
	Table           map[string]map[string]Cost   `json:"table"`
	Out             map[string]map[string]string `json:"out"`
	Choice          map[string][]Choice          `json:"choice"`
	// Errors says, by collective, why NCCL would fail to run it.
	Errors  map[string]string `json:"errors,omitempty"`
	Caveats []string          `json:"caveats"`
}

// Graph is the result of one of NCCL's searches on the first node.
type Graph struct {
	Pattern        int            `json:"pattern"`
	Channels       int            `json:"channels"`
	IntraBandwidth float64        `json:"bw_intra"`
	InterBandwidth float64        `json:"bw_inter"`
	IntraType      parse.PathType `json:"type_intra"`
	InterType      parse.PathType `json:"type_inter"`
	CrossNIC       int            `json:"cross_nic"`
	SameChannels   int            `json:"same_channels"`
	Logged         bool           `json:"logged,omitempty"`
}

// Cost is an entry of NCCL's cost table.
type Cost struct {
	Micros    float64 `json:"lat_us"`
	Bandwidth float64 `json:"algbw"`
}

// Choice is how NCCL runs one size.
type Choice struct {
	Bytes     int64           `json:"bytes"`
	Algorithm parse.Algorithm `json:"algo"`
	Protocol  parse.Protocol  `json:"proto"`
	Micros    *float64        `json:"time_us"`
	Channels  int             `json:"nc"`
	Threads   int             `json:"nt"`
	// Used is there where fewer than Channels carry data.
	Used   int  `json:"nc_used,omitempty"`
	Logged bool `json:"logged,omitempty"`
}

// Collectives lists the collectives for which NCCL chooses an algorithm.
func Collectives() []parse.Collective {
	return slices.DeleteFunc(parsed.Collectives(), parse.Collective.PointToPoint)
}

// NewReport describes plans of one machine for different numbers of nodes.
func NewReport(plans []*predict.Plan, collectives []parse.Collective) Report {
	report := Report{Schema: 1, Assumptions: assumptionsOf(plans), Paths: pathsOf(largest(plans).Groups[0].Paths)}
	if version := plans[0].Cluster.Version; version != 0 {
		report.NCCL = new(version.String())
	}
	for _, plan := range plans {
		report.Runs = append(report.Runs, newRun(plan, collectives))
	}
	return report
}

// largest returns the plan with the most nodes. A job on one node may have been given no NICs.
func largest(plans []*predict.Plan) *predict.Plan {
	return slices.MaxFunc(plans, func(a, b *predict.Plan) int { return a.Nodes() - b.Nodes() })
}

func assumptionsOf(plans []*predict.Plan) []string {
	all := []string{}
	for _, plan := range plans {
		for _, assumption := range plan.Cluster.Assumptions {
			if !slices.Contains(all, assumption) {
				all = append(all, assumption)
			}
		}
	}
	return all
}

func gpuName(m *hardware.Machine, gpu int) string { return fmt.Sprintf("gpu%d", m.GPUs[gpu].Device) }

func nicName(m *hardware.Machine, nic int) string { return fmt.Sprintf("net%d", m.NICs[nic].Device) }

// sixDigits drops the noise of binary fractions.
func sixDigits(value float64) float64 {
	if value == 0 {
		return 0
	}
	scale := math.Pow(10, max(0, 5-math.Floor(math.Log10(math.Abs(value)))))
	return math.Round(value*scale) / scale
}

func pathsOf(paths *routing.Paths) []Path {
	m, rows := paths.Machine, []Path{}
	row := func(gpu int, to string, path routing.Path) Path {
		row := Path{From: gpuName(m, gpu), To: to, Type: path.Type, Bandwidth: sixDigits(path.Bandwidth)}
		if path.Relay >= 0 {
			row.Relay = gpuName(m, path.Relay)
		}
		return row
	}
	for g := range m.GPUs {
		for peer, path := range paths.GPUToGPU[g] {
			if peer != g {
				toGPU := row(g, gpuName(m, peer), path)
				toGPU.P2P = new(path.P2P)
				rows = append(rows, toGPU)
			}
		}
		for n, path := range paths.GPUToNIC[g] {
			toNIC := row(g, nicName(m, n), path)
			if toNIC.GDR = new(paths.NICToGPU[n][g].GDR); *toNIC.GDR && !path.GDR {
				toNIC.GDRRead = new(false)
			}
			rows = append(rows, toNIC)
		}
	}
	return rows
}

// namedGraph is a graph under the name that the output gives it.
type namedGraph struct {
	name string
	*parse.SearchResult
}

func graphsOf(group predict.GroupPlan) []namedGraph {
	return []namedGraph{{"ring", group.Ring}, {"tree", group.Tree}, {"nvls", group.NVLS}, {"collnet", group.CollNet}}
}

func newRun(plan *predict.Plan, collectives []parse.Collective) Run {
	run := Run{
		Nodes: plan.Nodes(), Ranks: plan.Ranks(), Graphs: map[string]*Graph{}, Caveats: append([]string{}, plan.Caveats...),
		CollChannels: plan.Counts.Coll, NVLSChannels: plan.Counts.NVLS, P2PChannels: plan.Counts.P2P, P2PChannelsEach: plan.Counts.P2PPerPeer,
		Table: map[string]map[string]Cost{}, Out: map[string]map[string]string{}, Choice: map[string][]Choice{}, Errors: map[string]string{},
	}
	if plan.NCCLNodes() != plan.Nodes() {
		run.NCCLNodes = plan.NCCLNodes()
	}
	for _, g := range graphsOf(plan.Groups[0]) {
		if run.Graphs[g.name] = nil; g.SearchResult != nil {
			run.Graphs[g.name] = &Graph{
				g.Pattern, g.Channels, g.IntraBandwidth, g.InterBandwidth, g.IntraType, g.InterType, g.CrossNIC,
				g.SameChannels, g.Line.Seen(),
			}
		}
	}
	for _, collective := range collectives {
		name := logName(collective)
		run.Table[name], run.Out[name] = map[string]Cost{}, map[string]string{}
		for _, cost := range plan.Table(collective) {
			if pair := pairName(cost.Algorithm, cost.Protocol); cost.Out == "" {
				run.Table[name][pair] = Cost{sixDigits(cost.Micros), sixDigits(cost.Bandwidth)}
			} else {
				run.Out[name][pair] = cost.Out
			}
		}
		var err error
		if run.Choice[name], err = choicesOf(plan, collective); err != nil {
			run.Errors[name] = err.Error()
		}
	}
	return run
}

// logName turns all_reduce into AllReduce.
func logName(collective parse.Collective) string {
	name := ""
	for word := range strings.SplitSeq(string(collective), "_") {
		name += strings.ToUpper(word[:1]) + word[1:]
	}
	return name
}

func pairName(algorithm parse.Algorithm, protocol parse.Protocol) string {
	return string(algorithm) + "/" + string(protocol)
}

// choicesOf goes through the sizes that nccl-tests prints for -b 8 -e 16G -f 2.
func choicesOf(plan *predict.Plan, collective parse.Collective) ([]Choice, error) {
	const smallest, largest, alignment = 8, 16 << 30, 16
	choices, ranks := []Choice{}, int64(plan.Ranks())
	for size := int64(smallest); size <= largest; size *= 2 {
		bytes := size
		if collective == parse.AllGather || collective == parse.ReduceScatter {
			bytes = size / ranks / alignment * alignment * ranks
		}
		if bytes == 0 {
			continue
		}
		c, err := plan.Choose(collective, bytes)
		if err != nil {
			return choices, err
		}
		choice := Choice{
			Bytes: bytes, Algorithm: c.Algorithm, Protocol: c.Protocol, Channels: c.Offered, Threads: c.Threads,
			Logged: c.Origin == facts.Logged,
		}
		if c.Micros > 0 {
			choice.Micros = new(sixDigits(c.Micros))
		}
		if c.Channels != c.Offered {
			choice.Used = c.Channels
		}
		choices = append(choices, choice)
	}
	return choices, nil
}
