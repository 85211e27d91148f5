package training

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
)

// usualGPUsPerNode stands in where each process sees only its own GPU.
const usualGPUsPerNode = 8

// placement says on which node each rank of a Recording ran.
type placement struct {
	job *model.Job
	// perNode is the number of ranks on a node. Launchers number a node's ranks together.
	perNode facts.Fact[int]
	// launch is the same run in an INFO log, or nil. processes are its ranks there.
	launch    *model.Launch
	processes map[int]*model.Rank
	hosts     map[int]string // by rank, where an input names it
	described map[string]*model.Host
}

// Of returns the runs that a job's traces show.
func Of(job *model.Job) []*Recording {
	var traces []*parsed.Trace
	for _, input := range job.Inputs {
		traces = append(traces, input.Documents.Traces...)
	}
	recordings := record(traces)
	for _, r := range recordings {
		r.place(job)
	}
	return recordings
}

func (r *Recording) place(job *model.Job) {
	r.placement = placement{
		job: job, processes: map[int]*model.Rank{}, hosts: map[int]string{}, described: map[string]*model.Host{},
	}
	for _, host := range job.Hosts {
		r.described[host.Name] = host
	}
	delete(r.described, "")
	world := r.loggedWorld()
	if world != nil {
		r.launch = world.Launch
		for _, rank := range world.Ranks {
			r.processes[rank.Number], r.hosts[rank.Number] = rank, rank.Process.Host.Name
		}
	}
	for _, rank := range r.Ranks {
		if rank.Host = cmp.Or(r.hosts[rank.Number], rank.Traces[0].Host); rank.Number >= 0 {
			r.hosts[rank.Number] = rank.Host
		}
	}
	r.perNode = r.ranksPerNode(world)
}

// loggedWorld returns the communicator of all ranks in an INFO log of this run, or nil. It is
// one of the same size that no trace's host contradicts, if only one launch has such.
func (r *Recording) loggedWorld() *model.Communicator {
	traced := map[int]string{}
	for _, rank := range r.Ranks {
		traced[rank.Number] = rank.Traces[0].Host
	}
	elsewhere := func(rank *model.Rank) bool {
		name, logged := message.ShortHost(traced[rank.Number]), message.ShortHost(rank.Process.Host.Name)
		return name != "" && logged != "" && name != logged
	}
	var world *model.Communicator
	for _, c := range r.job.Communicators {
		if r.WorldSize == 0 || c.Size.Value != r.WorldSize || c.Launch.WorldSize() != r.WorldSize ||
			len(c.Launch.Tables) > 0 ||
			slices.ContainsFunc(c.Ranks, elsewhere) {
			continue
		}
		if world != nil && world.Launch != c.Launch {
			return nil
		}
		world = cmp.Or(world, c)
	}
	return world
}

func (r *Recording) ranksPerNode(world *model.Communicator) facts.Fact[int] {
	across := func(nodes int, origin facts.Origin) facts.Fact[int] {
		if nodes < 1 || r.WorldSize%nodes != 0 || r.WorldSize == 0 {
			return facts.Fact[int]{}
		}
		return facts.Fact[int]{Value: r.WorldSize / nodes, Origin: origin}
	}
	var known facts.Fact[int]
	if world != nil && world.Nodes.Firm() {
		known = across(world.Nodes.Value, facts.Logged)
	}
	for _, g := range r.Groups {
		if g.Size == r.WorldSize {
			known = known.Or(across(g.Nodes, facts.Logged))
		}
	}
	devices, visible := 0, 0
	for _, rank := range r.Ranks {
		devices, visible = max(devices, rank.Traces[0].Device+1), max(visible, rank.Traces[0].Devices)
	}
	if len(r.Ranks) == r.WorldSize && !slices.ContainsFunc(r.Ranks, func(rank *Rank) bool { return rank.Host == "" }) {
		known = known.Or(across(len(groupBy(r.Ranks, func(rank *Rank) string { return rank.Host })), facts.Derived))
	}
	known = known.Or(across(r.job.Hints.Nodes.Value, facts.Given))
	// Each rank takes the GPU of its local rank, so the devices start again at 0 on each node.
	if len(r.Ranks) == r.WorldSize && visible > 1 && devices > 1 && r.WorldSize%devices == 0 &&
		!slices.ContainsFunc(r.Ranks, func(rank *Rank) bool { return rank.Traces[0].Device != rank.Number%devices }) {
		known = known.Or(across(r.WorldSize/devices, facts.Derived))
	}
	if visible <= 1 {
		visible = usualGPUsPerNode
	}
	return known.Or(facts.Fact[int]{Value: min(visible, cmp.Or(r.WorldSize, visible)), Origin: facts.Assumed})
}

// Nodes returns the number of nodes of the whole job.
func (r *Recording) Nodes() facts.Fact[int] {
	if r.WorldSize == 0 {
		return facts.Fact[int]{}
	}
	return facts.Fact[int]{Value: (r.WorldSize + r.perNode.Value - 1) / r.perNode.Value, Origin: r.perNode.Origin}
}

// Hosts returns the hosts of a group's ranks, as far as they are known.
func (r *Recording) Hosts(g *Group) []string {
	var hosts []string
	for _, rank := range g.Members {
		hosts = append(hosts, r.hosts[rank])
	}
	for _, rank := range g.Traced {
		hosts = append(hosts, rank.Host)
	}
	slices.Sort(hosts)
	return slices.DeleteFunc(slices.Compact(hosts), func(host string) bool { return host == "" })
}

// Site is the hardware that a group ran on. Groups that ran on like hardware share one.
type Site struct {
	// Cluster is nil where too little is known, and Lacks then says what to supply.
	Cluster *hardware.Cluster
	Lacks   error
	// nicShare is the part of each node's NICs that falls to the group.
	nicShare float64
}

// Sites gives each group its hardware as configured.
func (r *Recording) Sites() map[*Group]*Site { return r.sites(false, 0) }

// SitesIf gives each group the hardware that the hints describe, with the job on this many nodes, or with 0 on
// its own. A group that spans nodes or holds every rank grows with the job, as a data parallel group does.
func (r *Recording) SitesIf(nodes int) map[*Group]*Site { return r.sites(true, nodes) }

func (r *Recording) sites(whatIf bool, jobNodes int) map[*Group]*Site {
	sites, byShape := map[*Group]*Site{}, map[string]*Site{}
	for _, g := range r.Groups {
		traced, err := r.locate(g)
		if err != nil {
			sites[g] = &Site{Lacks: err}
			continue
		}
		if traced.WhatIf = whatIf; jobNodes > 0 && (len(traced.Nodes) > 1 || g.Size == r.WorldSize) {
			nodes := max(1, len(traced.Nodes)*jobNodes/max(1, r.Nodes().Value))
			traced.Nodes = slices.Repeat(traced.Nodes[:1], min(nodes, parsed.MaxRanks/len(traced.Nodes[0].Devices)))
		}
		shape := shapeOf(traced)
		if byShape[shape] == nil {
			traced.Communicator = r.Logged(g)
			byShape[shape] = r.newSite(traced)
		}
		sites[g] = byShape[shape]
	}
	return sites
}

// shapeOf is equal for groups on like hardware. Between nodes it matters which hosts they are:
// one may lack GPUDirect RDMA.
func shapeOf(traced model.TracedGroup) string {
	shape := []byte(traced.Trace.GPU + traced.Placement.String())
	for _, node := range traced.Nodes {
		if shape = fmt.Append(shape, " ", len(node.Devices)); node.Host != nil && len(traced.Nodes) > 1 {
			shape = append(append(shape, '@'), node.Host.Name...)
		}
	}
	return string(shape)
}

var errUnknownGroup = errors.New("these traces do not say which ranks are in each group; record them with a newer PyTorch")

// locate sorts a group's ranks into nodes.
func (r *Recording) locate(g *Group) (model.TracedGroup, error) {
	traced := model.TracedGroup{Placement: r.perNode.Origin, Trace: g.Traced[0].Traces[0], Launch: r.launch}
	members, perNode := g.Members, r.perNode.Value
	nodeOf := func(rank int) string { return fmt.Sprint(rank / perNode) }
	switch {
	case members == nil && g.Nodes > 0 && g.Size%g.Nodes == 0:
		// The Inspector gives the number of nodes, and not the ranks.
		devices := make([]int, g.Size/g.Nodes)
		for i := range devices {
			devices[i] = i
		}
		traced.Nodes, traced.Placement = slices.Repeat([]model.TracedNode{{Devices: devices}}, g.Nodes), facts.Logged
		for i, host := range r.Hosts(g)[:min(g.Nodes, len(r.Hosts(g)))] {
			traced.Nodes[i].Host = r.described[host]
		}
		return traced, nil
	case members == nil:
		return traced, errUnknownGroup
	case !slices.ContainsFunc(members, func(rank int) bool { return r.hosts[rank] == "" }):
		nodeOf, traced.Placement = func(rank int) string { return r.hosts[rank] }, facts.Derived
	}
	for _, ranks := range groupBy(members, nodeOf) {
		node := model.TracedNode{Host: r.described[r.hosts[ranks[0]]]}
		for _, rank := range ranks {
			node.Devices = append(node.Devices, rank%perNode)
		}
		traced.Nodes = append(traced.Nodes, node)
	}
	return traced, nil
}

// Logged returns the group's communicator in the INFO log, or nil.
func (r *Recording) Logged(g *Group) *model.Communicator {
	if len(g.Members) == 0 || r.processes[g.Members[0]] == nil {
		return nil
	}
	for _, own := range r.processes[g.Members[0]].Process.Ranks {
		c := own.Communicator
		if c.Size.Value == g.Size && slices.EqualFunc(c.Ranks, g.Members, func(rank *model.Rank, member int) bool {
			return r.processes[member] != nil && r.processes[member].Process == rank.Process
		}) {
			return c
		}
	}
	return nil
}

func (r *Recording) newSite(traced model.TracedGroup) *Site {
	site := &Site{nicShare: 1}
	if site.Cluster, site.Lacks = r.job.ClusterOfTraced(traced); site.Lacks != nil {
		return site
	}
	assume := func(format string, args ...any) {
		site.Cluster.Assumptions = append(site.Cluster.Assumptions, fmt.Sprintf(format, args...))
	}
	if traced.Placement == facts.Assumed && !traced.WhatIf {
		assume("The %d ranks are taken to be on %s; set --assume nodes=.", r.WorldSize,
			words.Count(r.Nodes().Value, "node"))
	}
	if own := len(traced.Nodes[0].Devices); len(traced.Nodes) > 1 && own < r.perNode.Value {
		site.nicShare = float64(own) / float64(r.perNode.Value)
		assume("A group with %d of a node's %d GPUs is taken to have that share of its NICs, as the other groups use theirs meanwhile.",
			own, r.perNode.Value)
	}
	return site
}

// Shared returns the site's cluster, or a repaired copy of it, with only the group's share of the NICs:
// those nearest to its GPUs.
func (s *Site) Shared(cluster *hardware.Cluster) *hardware.Cluster {
	if s.nicShare == 1 || cluster.NVLinkDomain >= cluster.Nodes() {
		return cluster
	}
	shared, done := cluster.Afresh(), map[*hardware.Machine]bool{}
	for _, group := range shared.Groups {
		if m := group.Machine; !done[m] && len(m.NICs) > 0 {
			done[m], m.NICs = true, nearestNICs(m, s.nicShare*float64(len(m.NICs)))
		}
	}
	return shared
}

// nearestNICs picks a number of NICs for a machine's GPUs in turn. A fraction of a NIC is one that is that much slower.
func nearestNICs(m *hardware.Machine, count float64) []hardware.NIC {
	free := slices.Clone(m.NICs)
	picked := make([]hardware.NIC, max(1, int(count)))
	for i := range picked {
		gpu := m.GPUs[i%len(m.GPUs)]
		distance := func(nic hardware.NIC) int {
			switch {
			case nic.CPU != gpu.CPU:
				return 2
			case nic.Bridge != gpu.Bridge:
				return 1
			}
			return 0
		}
		slices.SortStableFunc(free, func(a, b hardware.NIC) int {
			return cmp.Or(cmp.Compare(b.Gbps, a.Gbps), distance(a)-distance(b))
		})
		picked[i], free = free[0], free[1:]
		picked[i].Gbps *= min(1, count)
	}
	slices.SortFunc(picked, func(a, b hardware.NIC) int { return a.Device - b.Device })
	return picked
}
