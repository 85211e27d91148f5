package replay

import (
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/predict"
	"github.com/ncclscope/ncclscope/parse"
)

const (
	kib int64 = 1 << (10 * (iota + 1))
	mib
	gib
)

// The clusters of the tests, as --assume and --env would describe them.
const (
	a100s = "gpu=A100-SXM4-80GB intra=nvswitch net=ib nics=4 nic-gbps=200 nccl=2.11.4"
	h100s = "gpu=H100-SXM intra=nvswitch net=ib nics=8 nic-gbps=400 nccl=2.27.7"
	l40s  = "gpu=L40S intra=pcie net=roce nics=1 nic-gbps=100 nccl=2.27.7"
)

func clusterOf(t testing.TB, description string, nodes, gpus int) *hardware.Cluster {
	t.Helper()
	hints := hardware.Hints{
		Nodes: facts.Fact[int]{Value: nodes, Origin: facts.Given},
		Ranks: facts.Fact[int]{Value: nodes * gpus, Origin: facts.Given},
	}
	for pair := range strings.FieldsSeq(description) {
		key, value, _ := strings.Cut(pair, "=")
		if strings.HasPrefix(key, "NCCL_") {
			hints.Setenv(key, value)
		} else if err := hints.Assume(key, value); err != nil {
			t.Fatal(err)
		}
	}
	cluster, err := model.Join(nil, hints).WhatIf(nodes)
	if err != nil {
		t.Fatal(err)
	}
	return cluster
}

// withOddNode returns the cluster with one node, called odd, changed.
func withOddNode(cluster *hardware.Cluster, node int, change func(*hardware.Machine)) *hardware.Cluster {
	usual, odd := cluster.Groups[0], cluster.Afresh().Groups[0].Machine
	change(odd)
	changed := *cluster
	changed.Groups = nil
	for _, group := range []hardware.NodeGroup{
		{Machine: usual.Machine, Count: node}, {Machine: odd, Count: 1, Hosts: []string{"odd"}}, {Machine: usual.Machine, Count: usual.Count - node - 1},
	} {
		if group.Count > 0 {
			changed.Groups = append(changed.Groups, group)
		}
	}
	return &changed
}

func withoutGDR(m *hardware.Machine) {
	for i := range m.NICs {
		m.NICs[i].GDR = false
	}
}

func withSlowNIC(m *hardware.Machine) { m.NICs[1].Gbps /= 4 }

func planOf(t testing.TB, cluster *hardware.Cluster) *predict.Plan {
	t.Helper()
	plan, err := predict.New(cluster)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func engineOf(t testing.TB, plan *predict.Plan) *Engine {
	t.Helper()
	engine, err := New(plan)
	if err != nil {
		t.Fatal(err)
	}
	return engine
}

func engineOn(t testing.TB, cluster *hardware.Cluster) *Engine {
	t.Helper()
	return engineOf(t, planOf(t, cluster))
}

func mustRun(t testing.TB, e *Engine, op Operation) Outcome {
	t.Helper()
	outcome, err := e.Run(op)
	if err != nil {
		t.Fatalf("%+v: %v", op, err)
	}
	return outcome
}

func allReduce(bytes int64, algorithm parse.Algorithm, protocol parse.Protocol) Operation {
	return Operation{Collective: parse.AllReduce, Bytes: bytes, Algorithm: algorithm, Protocol: protocol}
}
