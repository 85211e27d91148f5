package model

import (
	"slices"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/parsed"
)

// TracedGroup is a process group as a profiler's traces show it.
type TracedGroup struct {
	Nodes []TracedNode
	// Placement says how firmly it is known which ranks share a node.
	Placement facts.Origin
	// Trace is any of the traces. It names the GPU and NCCL's version, or leaves that to the other inputs.
	Trace *parsed.Trace
	// Launch and Communicator are the same run and group in an INFO log, or nil.
	Launch       *Launch
	Communicator *Communicator
	// WhatIf makes the hints win over the inputs, as in Job.WhatIf.
	WhatIf bool
}

// TracedNode is one node's part in a TracedGroup.
type TracedNode struct {
	Host    *Host // nil where no other input describes it
	Devices []int
}

// ClusterOfTraced returns what a traced group ran on, as configured.
// The error says what to supply where too little is known.
func (j *Job) ClusterOfTraced(g TracedGroup) (*hardware.Cluster, error) {
	r := j.newResolver(g.Trace.Line)
	if g.Communicator != nil && !g.WhatIf {
		r = j.communicatorResolver(g.Communicator)
	} else {
		ranks := 0
		for _, traced := range g.Nodes {
			n := shownNode{host: traced.Host}
			for _, device := range traced.Devices {
				n.seats = append(n.seats, hardware.GPUSeat{Device: device})
			}
			r.nodes, ranks = append(r.nodes, n), ranks+len(n.seats)
		}
		if g.Launch != nil {
			witness(r.nodes, g.Launch, r.line)
		}
		r.ranks, r.nodeCount = facts.Derive(ranks), facts.Derive(len(r.nodes))
	}
	// The hints count the whole job's ranks and nodes, and the traces speak for the GPU and the version.
	r.whatIf, r.changed, r.hints.Ranks, r.hints.Nodes = g.WhatIf, g.WhatIf, r.ranks, r.nodeCount
	// A process that sees all of a board's GPUs leaves no doubt about the board, however few of them the group uses.
	model, _ := hardware.GPUModelNamed(g.Trace.GPU)
	board, onBoard := hardware.SystemEntryNamed(model.Board)
	otherGPU := g.WhatIf && (r.hints.GPU.Known() || r.hints.Machine.Known())
	if onBoard && board.Intra == hardware.IntraNVSwitch && g.Trace.Devices >= board.GPUs && !otherGPU {
		r.hints.Intra = r.hints.Intra.Or(facts.Derive(hardware.IntraNVSwitch))
	}
	if version := g.Trace.Version; version != 0 && (!g.WhatIf || !r.hints.Version.Known()) {
		r.hints.Version = facts.Derive(version)
	}
	if g.Trace.GPU != "" {
		job, inventory := *j, *j.inventory
		inventory.gpuNames = slices.Concat([]facts.Fact[string]{facts.FromLog(g.Trace.GPU, g.Trace.Line)},
			inventory.gpuNames)
		job.inventory, r.job = &inventory, &job
	}
	cluster, err := r.resolve()
	if err != nil {
		return nil, err
	}
	cluster.Basis.Nodes = g.Placement
	return cluster, nil
}
