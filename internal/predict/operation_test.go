package predict_test

import (
	"testing"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/predict"
	"github.com/ncclscope/ncclscope/parse"
)

func TestTypeAndReductionDecideOnNVLS(t *testing.T) {
	plan := mustPlan(t, h100.cluster(1, "2.27.7"))
	for _, c := range []struct {
		datatype, reduction string
		want                parse.Algorithm
	}{
		{"", "", parse.NVLS}, {"double", "sum", parse.NVLS}, {"bfloat16", "max", parse.NVLS}, {"int32", "min", parse.NVLS},
		{"float", "max", parse.Ring}, {"half", "prod", parse.Ring}, {"half", "avg", parse.Ring},
		{"int8", "sum", parse.Ring}, {"f8e4m3", "sum", parse.Ring},
	} {
		op := predict.Operation{Collective: parse.AllReduce, Bytes: 1 << 30, Datatype: c.datatype, ReduceOp: c.reduction}
		if got, err := plan.ChooseFor(op); err != nil || got.Algorithm != c.want {
			t.Errorf("%s %s runs as %s (%v), want %s", c.datatype, c.reduction, got.Algorithm, err, c.want)
		}
	}
}

func TestFP8AvoidsALongRing(t *testing.T) {
	op := predict.Operation{Collective: parse.AllReduce, Bytes: 8 << 30, Datatype: "f8e5m2"}
	for version, want := range map[string]parse.Algorithm{"2.23.4": parse.Ring, "2.24.3": parse.Tree} {
		if got, err := mustPlan(t, h100.cluster(4, version)).ChooseFor(op); err != nil || got.Algorithm != want {
			t.Errorf("%s runs it as %s (%v), want %s", version, got.Algorithm, err, want)
		}
	}
}

func TestRingIsOpenOnlyWhereNoInputShowsTheAlgorithm(t *testing.T) {
	withLog := func(c *hardware.Cluster) {
		c.Stated.Counts = facts.Fact[parse.ChannelCounts]{Value: parse.ChannelCounts{Coll: 16, NVLS: 16}, Origin: facts.Logged}
	}
	withTuner := func(c *hardware.Cluster) { c.TunerPlugin = true }
	withVersion := func(c *hardware.Cluster) { c.Basis.Version = facts.Logged }
	for name, c := range map[string]struct {
		cluster *hardware.Cluster
		open    bool
	}{
		"a table of two nodes":       {h100.cluster(2, "2.27.7"), true},
		"with its log":               {changed(h100.cluster(2, "2.27.7"), withLog), false},
		"whose log shows a tuner":    {changed(changed(h100.cluster(2, "2.27.7"), withLog), withTuner), true},
		"with NCCL_ALGO":             {h100.cluster(2, "2.27.7", "NCCL_ALGO=Tree"), false},
		"one node, version assumed":  {h100.cluster(1, "2.27.7"), true},
		"one node, version is known": {changed(h100.cluster(1, "2.27.7"), withVersion), false},
	} {
		plan := mustPlan(t, c.cluster)
		choice, err := plan.Choose(parse.AllReduce, 8<<30)
		if why := plan.WhyRingIsOpen(choice); err != nil || (why != "") != c.open {
			t.Errorf("%s: %s, left open by %q (%v)", name, choice.Algorithm, why, err)
		}
	}
}
