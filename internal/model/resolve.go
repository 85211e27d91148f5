package model

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// usualCards is the most PCIe cards that a server is taken to hold.
const usualCards = 8

// resolver gathers what is known of one use of a cluster, and resolves it into a Cluster.
type resolver struct {
	job   *Job
	hints hardware.Hints
	line  parse.Line // where it stands in the input
	table *parsed.Table
	own   *Communicator
	nodes []shownNode // those that some input shows
	// ranks and nodeCount are those of the whole run.
	ranks, nodeCount facts.Fact[int]
	// whatIf makes the hints win over the inputs, as they describe another run.
	whatIf bool
	// changed is true for a what-if that contradicts the logged run, whose decisions then no longer hold.
	changed bool
	// otherBoard is true for a what-if with other GPUs or links than the inputs' topologies describe.
	otherBoard bool

	model   hardware.GPUModel
	system  hardware.SystemEntry
	cluster *hardware.Cluster
}

func (j *Job) newResolver(line parse.Line) *resolver {
	if j.inventory == nil {
		j.inventory = takeInventory(j)
	}
	return &resolver{job: j, hints: j.Hints, line: line, cluster: &hardware.Cluster{}}
}

func (j *Job) communicatorResolver(c *Communicator) *resolver {
	r := j.newResolver(parse.Line{})
	if len(c.Ranks) > 0 {
		r.line = c.Ranks[0].firstLine()
	}
	r.own, r.nodes, r.ranks, r.nodeCount = c, communicatorNodes(c), c.Size, c.Nodes
	return r
}

func (j *Job) benchmarkResolver(b *Benchmark) *resolver {
	r := j.newResolver(b.Table.Start)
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
		r.ranks = facts.FromLog(ranks, b.Table.Start)
	case ranks > 0:
		// The columns give the count of a large job only roughly.
		r.ranks = r.ranks.Or(j.Hints.Ranks).Or(facts.Derive(ranks))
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
	r := j.benchmarkResolver(b)
	r.settleCollective(b)
	var err error
	if b.Cluster, err = r.resolve(); err != nil {
		b.Lacks = "Nothing can be expected, as " + err.Error() + "."
	}
}

// settleCollective lets the log decide between collectives whose rows look alike.
func (r *resolver) settleCollective(b *Benchmark) {
	if b.Collective.Origin > facts.Derived || len(b.Table.Alternatives) == 0 {
		return
	}
	if r.own != nil {
		for _, operation := range r.own.Workload {
			if operation.Collective == b.Collective.Value ||
				slices.Contains(b.Table.Alternatives, operation.Collective) {
				b.Collective = facts.Derive(operation.Collective)
				return
			}
		}
	}
	if b.Collective.Known() {
		b.Collective.Origin = facts.Assumed
		r.assume("The table is taken to be of %s, though %s would print the same columns; set --assume collective=.",
			b.Collective.Value, b.Table.Alternatives[0])
	}
}

// ClusterOf returns what a communicator ran on, as configured. The error says what to supply where too little is known.
func (j *Job) ClusterOf(c *Communicator) (*hardware.Cluster, error) {
	return j.communicatorResolver(c).resolve()
}

// OnMachine returns a copy of the job for WhatIf, as if --assume machine= had named this system of the catalogue.
// The job's own hints should name none.
func (j *Job) OnMachine(name string) *Job {
	other := *j
	other.Hints.Machine = facts.FromUser(name)
	other.spellOutMachine()
	return &other
}

// ErrTooManyRanks is WhatIf's refusal of a number of nodes.
var ErrTooManyRanks = fmt.Errorf("more than the limit of %d ranks", hardware.MaxRanks)

// WhatIf returns the job's cluster as the hints would change it, with this many
// of its most common kind of node. With 0 it keeps the job's own nodes.
func (j *Job) WhatIf(nodes int) (*hardware.Cluster, error) {
	// Whether the hints contradict the inputs, or only add to them, shows in resolving.
	probe := j.mainResolver()
	logged := probe.own != nil || probe.table != nil
	cluster, err := probe.whatIfOn(nodes)
	switch {
	case err != nil:
		return nil, err
	case probe.changed:
		again := j.mainResolver()
		again.changed = true
		return again.whatIfOn(nodes)
	case !logged:
		return cluster, nil
	}
	if asRun, err := j.mainResolver().resolve(); err == nil && asRun.Nodes() == cluster.Nodes() && asRun.Ranks() == cluster.Ranks() {
		return asRun, nil
	}
	return cluster, nil
}

func (r *resolver) whatIfOn(nodes int) (*hardware.Cluster, error) {
	r.whatIf = true
	if len(r.nodes) == 0 && nodes > 0 && r.hints.Ranks.Known() {
		r.hints.Nodes = r.hints.Nodes.Or(facts.FromUser(nodes))
	}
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
	if nodes > hardware.MaxRanks/perNode {
		return nil, fmt.Errorf("%d nodes of %d GPUs are %w", nodes, perNode, ErrTooManyRanks)
	}
	if nodes == 0 || nodes == r.nodeCount.Value && nodes*perNode == r.ranks.Value {
		return r.build()
	}
	r.own, r.nodeCount, r.ranks = nil, facts.FromUser(nodes), facts.FromUser(nodes*perNode)
	return r.build()
}

// mainResolver is the job's largest benchmark, else its largest communicator, else a run of which nothing is known.
func (j *Job) mainResolver() *resolver {
	if len(j.Benchmarks) > 0 {
		return j.benchmarkResolver(slices.MaxFunc(j.Benchmarks, func(a, b *Benchmark) int { return cmp.Compare(a.Table.Ranks, b.Table.Ranks) }))
	}
	if largest := j.Largest(); largest != nil {
		return j.communicatorResolver(largest)
	}
	return j.newResolver(parse.Line{})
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

func (r *resolver) assume(format string, args ...any) {
	if sentence := fmt.Sprintf(format, args...); !slices.Contains(r.cluster.Assumptions, sentence) {
		r.cluster.Assumptions = append(r.cluster.Assumptions, sentence)
	}
}

// prefer chooses between what an input shows and what the user says.
func prefer[T comparable](r *resolver, shown, hinted facts.Fact[T]) facts.Fact[T] {
	r.contradictedIf(shown.Firm() && hinted.Known() && shown.Value != hinted.Value)
	if r.whatIf || !shown.Firm() {
		return hinted.Or(shown)
	}
	return shown
}

func (r *resolver) contradictedIf(differs bool) { r.changed = r.changed || r.whatIf && differs }

func (r *resolver) resolve() (*hardware.Cluster, error) {
	if err := r.settleShape(); err != nil {
		return nil, err
	}
	return r.build()
}

// settleShape decides on the GPU, the kind of node, and the numbers of ranks and nodes.
func (r *resolver) settleShape() error {
	if err := r.settleModel(); err != nil {
		return err
	}
	seen, perNode := seatsOf(r.nodes)
	if !r.whatIf || seen == 0 {
		r.ranks, r.nodeCount = r.ranks.Or(r.hints.Ranks), r.nodeCount.Or(r.hints.Nodes)
	}
	// Where fewer nodes show than are stated, hosts may share a name. They do not if no GPU is met twice.
	enough := len(r.nodes) >= r.nodeCount.Value ||
		r.nodeCount.Origin == facts.Given && !slices.ContainsFunc(r.nodes, shownNode.mayBeSeveral)
	if seen > 0 && seen == r.ranks.Value && (r.nodes[0].host != nil || !r.nodeCount.Known()) && enough {
		r.nodeCount = facts.Derive(len(r.nodes))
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
	if r.nodeCount.Value > r.ranks.Value || r.ranks.Value > r.nodeCount.Value*maxGPUsPerNode ||
		r.ranks.Value > hardware.MaxRanks {
		return fmt.Errorf("%d ranks on %d nodes cannot be right; set --assume ranks= and --assume nodes=",
			r.ranks.Value, r.nodeCount.Value)
	}
	return nil
}

// guessShape fills in a missing count, taking each node to be full.
func (r *resolver) guessShape(seenPerNode int) error {
	perNode := r.system.GPUs
	if topology := r.topologyOf(shownNode{}); topology != nil {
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
		r.nodeCount = facts.Assume(1)
		r.assume("All %d ranks are taken to be on one node; set --assume nodes=.", r.ranks.Value)
	case r.ranks.Known() && perNode > 0:
		r.nodeCount = facts.Assume(max(len(r.nodes), (r.ranks.Value+perNode-1)/perNode))
		r.assume("The %d ranks are taken to be on %d nodes; set --assume nodes=.", r.ranks.Value, r.nodeCount.Value)
	case perNode > 0 && (r.table == nil || r.nodeCount.Known()):
		r.nodeCount = r.nodeCount.Or(facts.Assume(max(1, len(r.nodes))))
		r.ranks = facts.Assume(r.nodeCount.Value * perNode)
		if r.own != nil || r.table != nil {
			r.assume("Each node is taken to run %d ranks; set --assume ranks=.", perNode)
		}
	default:
		return errors.New("the number of GPUs in the job is not known; pass --assume ranks=, with --assume nodes=")
	}
	return nil
}

func (r *resolver) build() (*hardware.Cluster, error) {
	c := r.cluster
	c.Basis.Nodes = min(r.ranks.Origin, r.nodeCount.Origin)
	if r.whatIf {
		c.Basis.Nodes = max(c.Basis.Nodes, facts.Given)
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
