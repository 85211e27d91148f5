package replay

import (
	"fmt"
	"math"
	"testing"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/parse"
)

// few keeps the step-by-step runs short enough for a test.
const few = " NCCL_MAX_NCHANNELS=4 NCCL_BUFFSIZE=262144"

func TestShortcutsMatchTheStepByStepRun(t *testing.T) {
	op := func(c parse.Collective, a parse.Algorithm, p parse.Protocol, sizes ...int64) (ops []Operation) {
		for _, bytes := range sizes {
			ops = append(ops, Operation{Collective: c, Bytes: bytes, Algorithm: a, Protocol: p})
		}
		return ops
	}
	on := func(description string, nodes, gpus int) *hardware.Cluster {
		return clusterOf(t, description, nodes, gpus)
	}
	const ar, simple = parse.AllReduce, parse.Simple
	for name, c := range map[string]struct {
		cluster *hardware.Cluster
		ops     [][]Operation
	}{
		"one node": {on(h100s, 1, 8), [][]Operation{
			op(ar, "", "", 8, mib, 300*mib, 4*gib), op(ar, parse.Ring, parse.LL128, gib), op(parse.Broadcast, "", "", 3*gib), op(parse.AllToAll, "", "", 2*gib)}},
		"PCIe": {on(l40s, 2, 4), [][]Operation{op(ar, parse.Ring, simple, 3*gib), op(ar, parse.Tree, simple, 700*mib), op(ar, parse.Tree, parse.LL, 50*mib)}},
		"two nodes": {on(a100s, 2, 8), [][]Operation{
			op(ar, "", "", kib, 4*mib, 3*gib), op(ar, parse.Tree, parse.LL128, gib), op(parse.AllToAll, "", "", gib), op(parse.SendRecv, "", "", gib)}},
		"long ring": {on(h100s+few, 12, 8), [][]Operation{
			op(ar, parse.Ring, "", kib, 10*mib, 150*mib), op(parse.ReduceScatter, parse.Ring, simple, 200*mib), op(parse.Reduce, "", "", kib, 60*mib)}},
		"deep tree":           {on(h100s+few, 21, 4), [][]Operation{op(ar, parse.Tree, "", kib, mib), op(ar, parse.Tree, simple, 40*mib), op(ar, parse.NVLSTree, "", mib, 100*mib)}},
		"pruned tree":         {on(h100s+" NCCL_MAX_NCHANNELS=2", 130, 8), [][]Operation{op(ar, parse.Tree, "", kib), op(ar, parse.NVLSTree, "", 64*kib)}},
		"pruned tree, larger": {on(h100s+" NCCL_NVLS_ENABLE=0 NCCL_MAX_NCHANNELS=4", 130, 8), [][]Operation{op(ar, parse.Tree, "", 256*kib)}},
		"many pairs":          {on(h100s, 9, 8), [][]Operation{op(parse.AllToAll, "", "", 64*kib, 64*mib)}},
		"one root":            {on(h100s, 40, 8), [][]Operation{op(parse.Gather, "", "", kib, gib), op(parse.Scatter, "", "", kib, gib)}},
		"hypercube":           {on(h100s, 8, 8), [][]Operation{op(parse.Hypercube, "", "", 64*kib, 64*mib)}},
		"PAT":                 {on(h100s, 37, 1), [][]Operation{op(parse.AllGather, parse.PAT, "", kib, 10*mib, gib), op(parse.ReduceScatter, parse.PAT, "", 300*mib)}},
		"SHARP": {on(h100s+" sharp=on"+few, 6, 8), [][]Operation{
			op(ar, parse.NVLS, "", kib, 300*mib), op(ar, parse.CollNetDirect, "", 100*mib), op(ar, parse.CollNetChain, "", 100*mib)}},
		"one node without GDR": {withOddNode(on(a100s+few, 20, 8), 13, withoutGDR), [][]Operation{
			op(ar, parse.Ring, "", kib), op(ar, parse.Ring, simple, 100*mib), op(ar, parse.Tree, simple, 30*mib)}},
		"a chain through it": {withOddNode(on(a100s+few, 90, 8), 40, withoutGDR), [][]Operation{op(parse.Broadcast, "", "", kib, 400*kib, 12*mib)}},
		"one slow NIC":       {withOddNode(on(a100s, 3, 8), 1, withSlowNIC), [][]Operation{op(ar, parse.Ring, simple, 3*gib), op(parse.AllToAll, "", "", gib)}},
	} {
		t.Run(name, func(t *testing.T) {
			plan := planOf(t, c.cluster)
			quick, full := engineOf(t, plan), engineOf(t, plan)
			full.stepByStep = true
			within := 0.01
			if plan.Ranks() > wholeTree {
				within = 0.02 // the branches that are cut off no longer vie for the links
			}
			for _, ops := range c.ops {
				for _, op := range ops {
					got, want := mustRun(t, quick, op), mustRun(t, full, op)
					if off := got.Micros/want.Micros - 1; math.Abs(off) > within {
						t.Errorf("%s of %d, %s/%s: %.1f µs, step by step %.1f (%+.1f%%)", op.Collective, op.Bytes, got.Choice.Algorithm, got.Choice.Protocol, got.Micros, want.Micros, 100*off)
					}
				}
			}
		})
	}
}

// BenchmarkSweep times nccl-tests' 32 sizes from 8 bytes to 16 GiB, on a new engine each time.
func BenchmarkSweep(b *testing.B) {
	for _, machine := range []struct{ name, description string }{{"a100", a100s}, {"h100", h100s}} {
		for _, nodes := range []int{2, 2048, 16384} {
			for _, collective := range []parse.Collective{parse.AllReduce, parse.AllGather, parse.Broadcast, parse.AllToAll} {
				b.Run(fmt.Sprintf("%s/%s/%d", machine.name, collective, 8*nodes), func(b *testing.B) {
					plan := planOf(b, clusterOf(b, machine.description, nodes, 8))
					for b.Loop() {
						e := engineOf(b, plan)
						for i := range 32 {
							mustRun(b, e, Operation{Collective: collective, Bytes: 8 << i})
						}
					}
				})
			}
		}
	}
}
