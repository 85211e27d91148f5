package replay

import (
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ncclscope/ncclscope/internal/calibration"
	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

func TestKnownBandwidths(t *testing.T) {
	twoA100s := clusterOf(t, a100s, 2, 8)
	alltoall := allToAllOf(16 * gib)
	for name, c := range map[string]struct {
		cluster   *hardware.Cluster
		op        Operation
		low, high float64
		limit     string
	}{
		"NVLS on eight H100s":                  {clusterOf(t, h100s, 1, 8), allReduce(8*gib, "", ""), 465, 490, "NVLink"},
		"Ring on eight H100s":                  {clusterOf(t, h100s, 1, 8), allReduce(8*gib, parse.Ring, ""), 355, 375, "NVLink"},
		"NVLS gains nothing on four":           {clusterOf(t, h100s, 1, 4), allReduce(8*gib, parse.NVLS, ""), 355, 385, "NVLink"},
		"two nodes exceed 8 × 50 GB/s":         {clusterOf(t, h100s, 2, 8), allReduce(8*gib, "", ""), 450, 520, "NVLink"},
		"a ring runs at the sum of the ports":  {twoA100s, allReduce(4*gib, parse.Ring, ""), 88, 98, "the network ports"},
		"alltoall on two nodes, half on NICs":  {twoA100s, alltoall, 21, 24 * 15.0 / 16 * 1.02, "the network ports"},
		"alltoall on many, all on NICs":        {clusterOf(t, a100s, 64, 8), alltoall, 11, 12.5, "the network ports"},
		"LL carries half":                      {clusterOf(t, l40s+" nic-gbps=10", 3, 1), allReduce(gib, parse.Ring, parse.LL), 0.55, 0.625, "the network port"},
		"LL128 carries 120 of 128":             {clusterOf(t, l40s+" nic-gbps=10", 3, 1), allReduce(gib, parse.Ring, parse.LL128), 1.06, 1.14, "the network port"},
		"few channels":                         {clusterOf(t, a100s+" NCCL_MAX_NCHANNELS=2", 1, 8), allReduce(gib, parse.Ring, parse.Simple), 30, 50, "GPU threads of 2 channels"},
		"sockets":                              {clusterOf(t, a100s+" net=socket nics=1", 2, 8), allReduce(gib, parse.Ring, ""), 1, 5, "TCP sockets"},
		"SHARP sends each byte once":           {clusterOf(t, h100s+" sharp=on", 64, 8), allReduce(8*gib, parse.NVLS, ""), 450, 560, "NVLink"},
		"a host without GDR":                   {withOddNode(twoA100s, 1, withoutGDR), allReduce(4*gib, parse.Ring, ""), 25, 60, "odd stages its network traffic through host memory"},
		"one slow NIC among many nodes":        {withOddNode(clusterOf(t, a100s, 500, 8), 321, withSlowNIC), allToAllOf(64 * gib), 2.8, 9, "on odd"},
		"a GPU that has lost half its NVLinks": {withOddNode(clusterOf(t, h100s, 1, 8), 0, func(m *hardware.Machine) { m.GPUs[5].NVLinks[0].Count /= 2 }), allReduce(gib, parse.Ring, ""), 165, 190, "the NVLink of GPU 5"},
	} {
		got := mustRun(t, engineOn(t, c.cluster), c.op)
		if got.BusBandwidth < c.low || got.BusBandwidth > c.high || !strings.Contains(got.Limit.Summary, c.limit) {
			t.Errorf("%s: %.2f GB/s by %s/%s, limited by %q; want %g to %g, limited by %q",
				name, got.BusBandwidth, got.Choice.Algorithm, got.Choice.Protocol, got.Limit.Summary, c.low, c.high, c.limit)
		}
	}
}

func allToAllOf(bytes int64) Operation { return Operation{Collective: parse.AllToAll, Bytes: bytes} }

func TestLimitNamesTheOddNode(t *testing.T) {
	like := clusterOf(t, a100s, 300, 8)
	op := allReduce(16*gib, parse.Ring, parse.Simple)
	if got := mustRun(t, engineOn(t, like), op).Limit; got.Node != -1 || got.Staged || got.Transport != parse.NET || !strings.HasPrefix(got.Arithmetic, "4 NICs × 200 Gb/s ÷ 8 × ") {
		t.Errorf("like nodes: %+v", got)
	}
	if got := mustRun(t, engineOn(t, withOddNode(like, 217, withoutGDR)), op).Limit; got.Node != 217 || !got.Staged {
		t.Errorf("node 217 without GDR: %+v", got)
	}
}

func TestTreeLatencyIsLogarithmicAndRingLatencyLinear(t *testing.T) {
	growth := func(algorithm parse.Algorithm) float64 {
		var micros []float64
		for _, nodes := range []int{64, 256, 1024} {
			micros = append(micros, mustRun(t, engineOn(t, clusterOf(t, a100s, nodes, 8)), allReduce(8, algorithm, parse.LL)).Micros)
		}
		return (micros[2] - micros[1]) / (micros[1] - micros[0])
	}
	if tree, ring := growth(parse.Tree), growth(parse.Ring); math.Abs(tree-1) > 0.1 || math.Abs(ring-4) > 0.2 {
		t.Errorf("the second fourfold growth adds %.2f times the first to Tree and %.2f times to Ring; want 1 and 4", tree, ring)
	}
}

func TestLaunchMode(t *testing.T) {
	small := func(gpusPerThread int, graph bool) Outcome {
		cluster := clusterOf(t, a100s, 1, 8)
		cluster.GPUsPerThread, cluster.CUDAGraph = gpusPerThread, graph
		return mustRun(t, engineOn(t, cluster), allReduce(8, "", ""))
	}
	processes, thread, graph := small(1, false), small(8, false), small(8, true)
	if thread.Micros < 1.5*processes.Micros || !strings.Contains(thread.Limit.Summary, "host thread") || graph.Micros != processes.Micros {
		t.Errorf("eight processes take %.1f µs, one thread %.1f (%s), and one thread with a graph %.1f", processes.Micros, thread.Micros, thread.Limit.Summary, graph.Micros)
	}
}

func TestRangeWidensWithDoubt(t *testing.T) {
	width := func(cluster *hardware.Cluster) float64 {
		o := mustRun(t, engineOn(t, cluster), allReduce(8*gib, parse.Ring, ""))
		return (o.High - o.Low) / o.BusBandwidth
	}
	known, guessed := clusterOf(t, a100s, 4, 8), clusterOf(t, a100s, 4, 8)
	guessed.Basis.NICSpeed = facts.Assumed
	if k, g, pcie := width(known), width(guessed), width(clusterOf(t, l40s, 1, 4)); k > 0.25 || g < 2*k || pcie < 2*k {
		t.Errorf("the range is %.2f wide on known NICs, %.2f on guessed ones and %.2f on PCIe", k, g, pcie)
	}
}

// Each system of the catalogue, at random scales and sizes, reads only constants that exist and gives a sound outcome.
func TestEverySystemReplays(t *testing.T) {
	random := rand.New(rand.NewPCG(11, 13))
	for _, system := range hardware.Systems() {
		nodes := 1 + random.IntN(3)
		engine, err := NewCalibrated(planOf(t, clusterOf(t, "machine="+system.Name, nodes, system.GPUs)), func(name string) float64 {
			if calibration.Value(name) == 0 {
				t.Fatalf("%s reads %s, which is no constant", system.Name, name)
			}
			return calibration.Value(name)
		})
		if err != nil {
			t.Fatal(err)
		}
		for _, collective := range parsed.Collectives() {
			if collective == parse.Hypercube || nodes*system.GPUs == 1 {
				continue
			}
			op := Operation{Collective: collective, Bytes: 1 + random.Int64N(1<<random.IntN(31))}
			b, err := engine.Explain(op)
			sound := 0 < b.Low && b.Low < b.BusBandwidth && b.BusBandwidth < b.High && !math.IsInf(b.High, 0) && b.Limit.Summary != "" && b.Limit.Arithmetic != ""
			if err != nil || !sound || b.Links[0].Micros > b.Micros || b.Micros > b.Alone {
				t.Errorf("%d × %s, %+v: %+v, %v", nodes, system.Name, op, b, err)
			}
		}
	}
}

func TestOutcomesDoNotDependOnOrder(t *testing.T) {
	plan := planOf(t, clusterOf(t, a100s, 3, 8))
	shared, outcomes := engineOf(t, plan), make([]Outcome, 12)
	var group sync.WaitGroup
	for i := range outcomes {
		group.Go(func() { outcomes[i], _ = shared.Run(allReduce(8<<(3*i), "", "")) })
	}
	group.Wait()
	for i, got := range outcomes {
		if diff := cmp.Diff(mustRun(t, engineOf(t, plan), allReduce(8<<(3*i), "", "")), got); diff != "" {
			t.Error(diff)
		}
	}
}

func TestRefusals(t *testing.T) {
	e := engineOn(t, clusterOf(t, a100s, 3, 8))
	for want, op := range map[string]Operation{
		"power of two":   {Collective: parse.Hypercube, Bytes: mib},
		"NVLS":           allReduce(mib, parse.NVLS, ""),
		"-1 bytes":       allReduce(-1, "", ""),
		"not a collecti": {Bytes: mib},
	} {
		if _, err := e.Run(op); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want an error with %q", op, err, want)
		}
	}
	if _, err := New(nil); err == nil {
		t.Error("New takes a nil plan")
	}
}

func TestTimeline(t *testing.T) {
	e := engineOn(t, clusterOf(t, a100s, 2, 8))
	op := allReduce(mib, parse.Tree, parse.Simple)
	timeline, err := e.Timeline(op)
	if err != nil {
		t.Fatal(err)
	}
	var end float64
	var crossed int64
	for _, step := range timeline.Steps {
		if end = max(end, step.End); step.Task == "proxy" {
			crossed += step.Bytes
		}
	}
	breakdown, err := e.Explain(op)
	if err != nil {
		t.Fatal(err)
	}
	// The steps end where the wait for late ones begins.
	if want := breakdown.Phases[len(breakdown.Phases)-1].Start; math.Abs(end-want) > 1e-6 || crossed != 2*mib || len(timeline.Omissions) > 0 {
		t.Errorf("ends at %.2f µs with %d bytes on the network and omits %q; want %.2f µs and 2 MiB", end, crossed, timeline.Omissions, want)
	}

	timeline, err = engineOn(t, clusterOf(t, a100s, 16384, 8)).Timeline(allReduce(64*gib, parse.Ring, ""))
	if err != nil || len(timeline.Steps) > maxTimeline || len(timeline.Omissions) < 2 {
		t.Errorf("a large job gives %d steps, omits %q, and fails with %v", len(timeline.Steps), timeline.Omissions, err)
	}
}
