package topo

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ncclscope/ncclscope/parse"
)

// usualVersion stands in where nothing names NCCL's version. It runs on every GPU of the catalogue that is still sold.
var usualVersion = parse.NewVersion(2, 27, 7)

// usualCards is the most PCIe cards that a server is taken to hold.
const usualCards = 8

// run gathers what is known of one use of a cluster, and resolves it into a Cluster.
type run struct {
	job   *Job
	hints Hints
	line  parse.Line // where it stands in the input
	table *parse.Table
	own   *Communicator
	nodes []node // those that some input shows
	// ranks and nodeCount are those of the whole run.
	ranks, nodeCount Fact[int]
	// whatIf makes the hints win over the inputs, as they describe another run.
	whatIf bool

	model   GPUModel
	system  systemEntry
	cluster *Cluster
}

func (j *Job) newRun(line parse.Line) *run {
	if j.inventory == nil {
		j.inventory = takeInventory(j)
	}
	return &run{job: j, hints: j.Hints, line: line, cluster: &Cluster{}}
}

func (j *Job) communicatorRun(c *Communicator) *run {
	r := j.newRun(parse.Line{})
	if len(c.Ranks) > 0 {
		r.line = c.Ranks[0].firstLine()
	}
	r.own, r.nodes, r.ranks, r.nodeCount = c, communicatorNodes(c), c.Size, c.Nodes
	return r
}

func (j *Job) benchmarkRun(b *Benchmark) *run {
	r := j.newRun(b.Table.Start)
	like := j.inventory.like[b]
	r.table, r.nodes = b.Table, j.tableNodes(cmp.Or(like, b).Table)
	if c := b.Communicator; c != nil {
		r.own, r.ranks, r.nodeCount = c, c.Size, c.Nodes
		// A paste may keep only a line or two of the device list.
		if listed, _ := seatsOf(r.nodes); listed < len(c.Ranks) {
			r.nodes = communicatorNodes(c)
		}
	}
	switch ranks := b.Table.Ranks; {
	case ranks > 0 && ranks == len(firstGroup(b.Table)):
		r.ranks = logged(ranks, b.Table.Start)
	case ranks > 0:
		// The columns give the count of a large job only roughly.
		r.ranks = r.ranks.Or(j.Hints.Ranks).Or(derived(ranks))
	}
	if like != nil {
		r.assume("A table that names no hosts is taken to be from those of an earlier table in its file.")
	}
	var launch *Launch
	if r.own != nil {
		launch = r.own.Launch
	}
	if witness(r.nodes, launch, r.line) {
		r.assume("The log is of another launch on the same hosts. The routes that it shows are taken to hold for this one too.")
	}
	return r
}

func (j *Job) resolveBenchmark(b *Benchmark, earlier []*Benchmark) {
	b.Communicator = j.ownCommunicator(b.Table)
	like := j.inventory.like
	for _, other := range slices.Backward(earlier) {
		if len(b.Table.Devices) > 0 || b.Communicator != nil || like[b] != nil || other.Path != b.Path {
			break
		}
		if b.Table.Ranks == 0 || other.Table.Ranks == b.Table.Ranks {
			if like[b] = like[other]; len(other.Table.Devices) > 0 {
				like[b] = other
			}
		}
	}
	r := j.benchmarkRun(b)
	r.settleCollective(b)
	var err error
	if b.Cluster, err = r.resolve(); err != nil {
		b.Lacks = "Nothing can be expected, as " + err.Error() + "."
	}
}

// settleCollective lets the log decide between collectives whose rows look alike.
func (r *run) settleCollective(b *Benchmark) {
	if b.Collective.Origin > Derived || len(b.Table.Alternatives) == 0 {
		return
	}
	if r.own != nil {
		for _, operation := range r.own.Workload {
			if operation.Collective == b.Collective.Value || slices.Contains(b.Table.Alternatives, operation.Collective) {
				b.Collective = derived(operation.Collective)
				return
			}
		}
	}
	if b.Collective.Known() {
		b.Collective.Origin = Assumed
		r.assume("The table is taken to be of %s, though %s would print the same columns; set --assume collective=.", b.Collective.Value, b.Table.Alternatives[0])
	}
}

// ClusterOf returns what a communicator ran on, as configured. The error says what to supply where too little is known.
func (j *Job) ClusterOf(c *Communicator) (*Cluster, error) { return j.communicatorRun(c).resolve() }

// WhatIf returns the job's cluster as the hints would change it, with this many
// of its most common kind of node. With 0 it keeps the job's own nodes.
func (j *Job) WhatIf(nodes int) (*Cluster, error) {
	r := j.mainRun()
	r.whatIf = true
	if err := r.settleShape(); err != nil {
		return nil, err
	}
	perNode := max(1, r.ranks.Value/r.nodeCount.Value)
	if r.hints.Ranks.Known() && r.hints.Nodes.Known() {
		perNode = max(1, r.hints.Ranks.Value/r.hints.Nodes.Value)
	}
	nodes = cmp.Or(nodes, r.hints.Nodes.Value)
	if nodes == 0 && r.hints.Ranks.Known() {
		perNode = min(perNode, r.hints.Ranks.Value)
		nodes = r.hints.Ranks.Value / perNode
	}
	if nodes > maxHintedRanks/perNode {
		return nil, fmt.Errorf("%d nodes of %d GPUs are more than the limit of %d ranks", nodes, perNode, maxHintedRanks)
	}
	if nodes == 0 || nodes == r.nodeCount.Value && nodes*perNode == r.ranks.Value {
		return r.build()
	}
	r.own, r.nodeCount, r.ranks = nil, given(nodes), given(nodes*perNode)
	return r.build()
}

// mainRun is the job's largest benchmark, else its largest communicator, else a run of which nothing is known.
func (j *Job) mainRun() *run {
	if len(j.Benchmarks) > 0 {
		return j.benchmarkRun(slices.MaxFunc(j.Benchmarks, func(a, b *Benchmark) int { return cmp.Compare(a.Table.Ranks, b.Table.Ranks) }))
	}
	if largest := j.Largest(); largest != nil {
		return j.communicatorRun(largest)
	}
	return j.newRun(parse.Line{})
}

// Largest returns the communicator with the most ranks, or nil.
func (j *Job) Largest() *Communicator {
	if len(j.Communicators) == 0 {
		return nil
	}
	return slices.MaxFunc(j.Communicators, func(a, b *Communicator) int {
		return cmp.Or(cmp.Compare(a.Size.Value, b.Size.Value), cmp.Compare(len(a.Ranks), len(b.Ranks)))
	})
}

func (r *run) assume(format string, args ...any) {
	if sentence := fmt.Sprintf(format, args...); !slices.Contains(r.cluster.Assumptions, sentence) {
		r.cluster.Assumptions = append(r.cluster.Assumptions, sentence)
	}
}

// prefer chooses between what an input shows and what the user says.
func prefer[T any](r *run, shown, hinted Fact[T]) Fact[T] {
	if r.whatIf || !shown.Firm() {
		return hinted.Or(shown)
	}
	return shown
}

func (r *run) resolve() (*Cluster, error) {
	if err := r.settleShape(); err != nil {
		return nil, err
	}
	return r.build()
}

// settleShape decides on the GPU, the kind of node, and the numbers of ranks and nodes.
func (r *run) settleShape() error {
	if err := r.settleModel(); err != nil {
		return err
	}
	seen, perNode := seatsOf(r.nodes)
	if !r.whatIf || seen == 0 {
		r.ranks, r.nodeCount = r.ranks.Or(r.hints.Ranks), r.nodeCount.Or(r.hints.Nodes)
	}
	if seen > 0 && seen == r.ranks.Value && (r.nodes[0].host != nil || !r.nodeCount.Known()) && len(r.nodes) >= r.nodeCount.Value {
		r.nodeCount = derived(len(r.nodes))
	}
	if r.ranks.Known() && r.nodeCount.Known() {
		perNode = r.ranks.Value / r.nodeCount.Value
	}
	r.settleSystem(perNode)
	if !r.ranks.Known() || !r.nodeCount.Known() {
		if err := r.guessShape(perNode); err != nil {
			return err
		}
	}
	if seen != r.ranks.Value && r.ranks.Value%r.nodeCount.Value != 0 {
		return fmt.Errorf("%d ranks do not fill %d nodes evenly, and no input shows where each ran; set --assume ranks= and --assume nodes=", r.ranks.Value, r.nodeCount.Value)
	}
	if r.nodeCount.Value > r.ranks.Value || r.ranks.Value > r.nodeCount.Value*maxGPUsPerNode || r.ranks.Value > maxHintedRanks {
		return fmt.Errorf("%d ranks on %d nodes cannot be right; set --assume ranks= and --assume nodes=", r.ranks.Value, r.nodeCount.Value)
	}
	return nil
}

// guessShape fills in a missing count, taking each node to be full.
func (r *run) guessShape(seenPerNode int) error {
	perNode := r.system.GPUs
	if topology := r.topologyOf(node{}); topology != nil {
		if m, err := r.describedMachine(topology); err == nil {
			perNode = len(m.GPUs)
		}
	}
	// Two hosts that show the same number of GPUs are unlikely to be cut short alike.
	if perNode < seenPerNode || len(r.nodes) > 1 && len(r.nodes[0].seats) == len(r.nodes[1].seats) && r.ranks.Known() {
		perNode = seenPerNode
	}
	switch {
	case r.ranks.Known() && r.ranks.Value <= cmp.Or(perNode, usualCards) && len(r.nodes) <= 1:
		r.nodeCount = assumed(1)
		r.assume("All %d ranks are taken to be on one node; set --assume nodes=.", r.ranks.Value)
	case r.ranks.Known() && perNode > 0:
		r.nodeCount = assumed(max(len(r.nodes), (r.ranks.Value+perNode-1)/perNode))
		r.assume("The %d ranks are taken to be on %d nodes; set --assume nodes=.", r.ranks.Value, r.nodeCount.Value)
	case perNode > 0 && (r.table == nil || r.nodeCount.Known()):
		r.nodeCount = r.nodeCount.Or(assumed(max(1, len(r.nodes))))
		r.ranks = assumed(r.nodeCount.Value * perNode)
		if r.own != nil || r.table != nil {
			r.assume("Each node is taken to run %d ranks; set --assume ranks=.", perNode)
		}
	default:
		return errors.New("the number of ranks and nodes is not known; pass --assume ranks= and --assume nodes=")
	}
	return nil
}

func (r *run) build() (*Cluster, error) {
	c := r.cluster
	c.Basis.Nodes = min(r.ranks.Origin, r.nodeCount.Origin)
	if r.whatIf {
		c.Basis.Nodes = max(c.Basis.Nodes, Given)
	}
	r.settleSoftware()
	if err := r.settleGroups(); err != nil {
		return nil, err
	}
	r.settleStated()
	if r.table != nil {
		c.Threads, c.GPUsPerThread, c.CUDAGraph, c.Registered = r.table.Threads, r.table.GPUsPerThread, r.table.CUDAGraph, r.table.Registered
	}
	return c, nil
}

// speaker returns the processes of the first node that has a log.
func (r *run) speaker() []*Process {
	for _, n := range r.nodes {
		if len(n.processes) > 0 {
			return n.processes
		}
	}
	return nil
}

// settleSoftware decides on the version, the variables and the plugins.
func (r *run) settleSoftware() {
	c, processes := r.cluster, r.speaker()
	var version Fact[parse.Version]
	c.Env = r.job.inventory.envNear(r.line)
	if r.table != nil {
		for _, setting := range r.table.Settings {
			c.Env[setting.Name] = logged(setting.Value, setting.Line)
		}
		if c.RCCL = r.table.RCCL; r.table.Version != 0 {
			version = derived(r.table.Version)
		}
	}
	maps.Copy(c.Env, r.hints.Env)
	for _, process := range processes {
		version, c.RCCL = version.Or(process.Version), c.RCCL || process.RCCL
		// Unlike a host's faults, the variables of another launch say nothing of this one.
		if r.table == nil || r.own != nil || r.whatIf {
			maps.Copy(c.Env, process.Env)
		}
	}
	if r.whatIf {
		maps.Copy(c.Env, r.hints.Env)
	}
	maps.DeleteFunc(c.Env, func(_ string, value Fact[string]) bool { return value.Value == "" })
	if version = prefer(r, version, r.hints.Version); !version.Known() {
		version = assumed(likelyVersion(r.model, processes))
		r.assume("NCCL is taken to be version %s; set --assume nccl=.", version.Value)
	}
	c.Version, c.Basis.Version, c.RCCL = version.Value, version.Origin, c.RCCL || r.model.GFX != ""
	c.TunerPlugin = said(processes, "TUNER/Plugin: Using") && !said(processes, "Using internal tuner") || said(processes, "Using tuner plugin")
	refused := said(processes, "NVLS multicast support is not available")
	c.NoMulticast = !prefer(r, Fact[bool]{Value: !refused, Origin: originIf(refused)}, r.hints.NVLS).Or(assumed(true)).Value
	if r.whatIf && r.hints.NVLS.Value {
		delete(c.Env, "NCCL_NVLS_ENABLE")
	}
}

// likelyVersion is the usual version, unless the log counts its channels as only those before NVLS do.
func likelyVersion(model GPUModel, processes []*Process) parse.Version {
	for _, process := range processes {
		for _, rank := range process.Ranks {
			if counts := rank.Communicator.Counts; counts.Known() && counts.Value.NVLS < 0 {
				return parse.NewVersion(2, 16, 5)
			}
		}
	}
	// The tree search of 2.25 to 2.28 can fail on older GPUs, which a guess must not bring about.
	if model.SM > 0 && model.SM < 90 {
		return parse.NewVersion(2, 23, 4)
	}
	return usualVersion
}

func originIf(shown bool) Origin {
	if shown {
		return Derived
	}
	return Unknown
}

// changed reports whether a what-if differs from the logged run, whose decisions then no longer hold.
func (r *run) changed() bool {
	h := r.hints
	origins := []Origin{h.Machine.Origin, h.GPU.Origin, h.Intra.Origin, h.Network.Origin, h.NICs.Origin, h.NICGbps.Origin, h.Version.Origin,
		h.GDR.Origin, h.P2P.Origin, h.NVLS.Origin, h.SHARP.Origin}
	return r.whatIf && (len(h.Env) > 0 || slices.Max(origins) > Unknown)
}

// settleStated takes over the decisions that the log records.
func (r *run) settleStated() {
	c := r.cluster
	if r.changed() {
		return
	}
	if r.own == nil {
		// The channel count follows from the hosts, so that of another launch on all of them holds.
		for _, process := range r.speaker() {
			for _, rank := range process.Ranks {
				size := rank.Communicator.Size
				if !r.whatIf && (!size.Known() || size.Value == c.Ranks()) {
					c.Stated.Counts = c.Stated.Counts.Or(rank.Communicator.Counts)
				}
			}
		}
		return
	}
	c.Stated = Stated{Counts: r.own.Counts, Table: r.own.Table, Choices: r.own.Choices}
	if len(r.own.Ranks) != c.Ranks() || !numberedByNode(r.own) {
		return
	}
	c.Stated.Rings = r.own.Rings()
	if !slices.ContainsFunc(r.own.Ranks, func(rank *Rank) bool { return len(rank.Trees) == 0 }) {
		c.Stated.Trees = make([][]TreeLinks, len(r.own.Ranks))
		for i, rank := range r.own.Ranks {
			c.Stated.Trees[i] = rank.Trees
		}
	}
}

// numberedByNode reports whether each host's ranks are consecutive, as those of a Cluster are.
func numberedByNode(c *Communicator) bool {
	seen := map[*Host]bool{}
	var current *Host
	for i, rank := range c.Ranks {
		host := rank.Process.Host
		if rank.Number != i || host != current && seen[host] {
			return false
		}
		if host != current {
			current, seen[host] = host, true
		}
	}
	return true
}
