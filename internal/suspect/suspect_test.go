package suspect

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/predict"
	"github.com/ncclscope/ncclscope/internal/replay"
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/parse"
)

const (
	a100s = "gpu=A100 intra=nvswitch net=ib nics=8 nic-gbps=200 nccl=2.21.5"
	h100s = "gpu=H100 intra=nvswitch net=ib nics=8 nic-gbps=400 nccl=2.27.7"
)

// planOf plans a cluster that is described as --assume would.
func planOf(t testing.TB, description string, nodes int) *predict.Plan {
	t.Helper()
	var hints hardware.Hints
	for pair := range strings.FieldsSeq(description) {
		key, value, _ := strings.Cut(pair, "=")
		if err := hints.Assume(key, value); err != nil {
			t.Fatal(err)
		}
	}
	cluster, err := model.Join(nil, hints).WhatIf(nodes)
	if err != nil {
		t.Fatal(err)
	}
	plan, err := predict.New(cluster)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

// sweep returns an all_reduce from 8 bytes to 8 GiB.
func sweep(micros func(replay.Operation) float64) []replay.Measured {
	var rows []replay.Measured
	for bytes := int64(8); bytes <= 8<<30; bytes *= 2 {
		op := replay.Operation{Collective: parse.AllReduce, Bytes: bytes}
		rows = append(rows, replay.Measured{Operation: op, Micros: micros(op)})
	}
	return rows
}

// textbook returns the curve of a latency and a plateau, which owes nothing to the replay.
func textbook(plan *predict.Plan, latency, busbw float64) []replay.Measured {
	return sweep(func(op replay.Operation) float64 {
		return latency + float64(op.Bytes)*op.Collective.BusFactor(plan.Ranks())/busbw/1e3
	})
}

func rulesOf(suspects []Suspect) []string {
	var ids []string
	for _, suspect := range suspects {
		ids = append(ids, suspect.Rule)
	}
	return ids
}

func TestWhatAMaintainerWouldSay(t *testing.T) {
	for name, c := range map[string]struct {
		description    string
		nodes          int
		latency, busbw float64
		want           string
	}{
		"24 GB/s is one NIC":              {a100s, 4, 45, 24, "only 1 of each node's 8 ports"},
		"half of 16 merged ports":         {"machine=oci-h100 nccl=2.27.7", 4, 45, 187, "only 8 of each node's 16 ports"},
		"TCP has a long latency too":      {a100s, 4, 300, 1.8, "TCP sockets"},
		"on EFA that is the plugin":       {"machine=aws-p4d", 4, 300, 3, "plugin is missing"},
		"a management network":            {h100s, 4, 300, 0.117, "1 Gb/s interface"},
		"360 on eight H100s is a ring":    {h100s, 1, 17, 362, "NVLS is off"},
		"host memory, where NVLink is up": {h100s, 1, 30, 15, "instead of P2P"},
		"PCIe cards of an unknown wiring": {"gpu=L40S intra=pcie ranks=4", 1, 20, 12, "instead of P2P"},
	} {
		plan := planOf(t, c.description, c.nodes)
		suspects, short := New(plan).Rank(textbook(plan, c.latency, c.busbw))
		if !short || len(suspects) == 0 || !strings.Contains(suspects[0].Summary, c.want) {
			t.Errorf("%s: the suspects are %v, want first one with %q", name, rulesOf(suspects), c.want)
		}
	}
}

// Faults that give one plateau cannot be told apart, but the planted one must stay on the list.
func TestEachPlantedFaultIsAmongTheSuspects(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 5))
	search := New(planOf(t, a100s, 3))
	planted := 0
	for _, fault := range search.faults {
		suspects, short := search.Rank(sweep(func(op replay.Operation) float64 {
			outcome, _ := fault.outcome(op)
			return outcome.Micros * math.Exp(0.02*random.NormFloat64())
		}))
		if !short || fault.weight < 0.5 {
			continue // too mild to show, or so rare that three commoner faults may come first
		}
		if planted++; !slices.ContainsFunc(suspects, func(s Suspect) bool { return s.kind == fault.kind }) {
			t.Errorf("where %s, the suspects are %v", fault.Summary, rulesOf(suspects))
		}
	}
	if planted < 12 {
		t.Errorf("only %d faults made the run short", planted)
	}
}

func TestASoundRunAndACurveThatNothingFits(t *testing.T) {
	plan := planOf(t, a100s, 4)
	if suspects, short := New(plan).Rank(textbook(plan, 45, 185)); short || suspects != nil {
		t.Errorf("a run at the line rate has the suspects %v", rulesOf(suspects))
	}
	suspects, short := New(plan).Rank(textbook(plan, 45, 0.01))
	if !short || len(suspects) > 0 || !strings.Contains(NextStep(suspects), "packet loss") {
		t.Errorf("a run at 10 MB/s has the suspects %v", rulesOf(suspects))
	}
}

func TestWhatTheInputsShowIsNoSuspect(t *testing.T) {
	plan := planOf(t, h100s+" gdr=on", 2)
	plan.Cluster.Stated.Counts = facts.Fact[parse.ChannelCounts]{Value: plan.Counts, Origin: facts.Logged}
	plan.Cluster.Basis.NICSpeed, plan.Cluster.Basis.Intra = facts.Logged, facts.Logged
	for _, fault := range New(plan).faults {
		if fault.Rule != "acs-enabled" && fault.Rule != "pcie-downgraded" {
			t.Errorf("%s is open, though the log rules it out", fault.Rule)
		}
	}
}

// On every system, each fault bears a rule's id, can be planned, and leaves the cluster as it was.
func TestFaultsOfEverySystem(t *testing.T) {
	for i, system := range hardware.Systems() {
		plan := planOf(t, "machine="+system.Name, 2)
		before := *plan.Cluster.Afresh().Groups[0].Machine
		for j, fault := range New(plan).faults {
			if !slices.ContainsFunc(rules.Docs(), func(doc rules.Doc) bool { return doc.ID == fault.Rule }) {
				t.Errorf("%s: there is no rule %q", system.Name, fault.Rule)
			}
			fault.apply(fault.sound.Afresh())
			// Planning all of them on all systems would take too long.
			if (i+j)%12 == 0 && fault.plan() != nil {
				t.Errorf("%s, where %s: %v", system.Name, fault.Summary, fault.plan())
			}
		}
		if after := plan.Cluster.Groups[0].Machine; !slices.Equal(after.NICs, before.NICs) || after.GPUs[0].Slot != before.GPUs[0].Slot {
			t.Errorf("%s: the search has changed the cluster", system.Name)
		}
	}
}

// BenchmarkRank times a whole search: every plan, the ranking, and the curves of the suspects that are shown.
func BenchmarkRank(b *testing.B) {
	for _, c := range []struct {
		name, description string
		nodes             int
	}{{"a100/2", a100s, 2}, {"h100/2", h100s, 2}, {"b300/2", "machine=oci-b300 nccl=2.29.7", 2}, {"h100/512", h100s, 512}} {
		b.Run(c.name, func(b *testing.B) {
			plan := planOf(b, c.description, c.nodes)
			measured := textbook(plan, 40, 90)
			for b.Loop() {
				suspects, _ := New(plan).Rank(measured)
				for _, suspect := range suspects {
					for _, m := range measured {
						suspect.Outcome(m.Operation)
					}
				}
			}
		})
	}
}
