package predict_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/predict"
	"github.com/ncclscope/ncclscope/parse"
)

func changed(c *hardware.Cluster, change func(*hardware.Cluster)) *hardware.Cluster {
	change(c)
	return c
}

func withSHARP(c *hardware.Cluster) { c.SHARP = true }

func TestRingsAndChannels(t *testing.T) {
	for _, c := range []struct {
		name     string
		cluster  *hardware.Cluster
		ring     string
		channels int
	}{
		{"12 NVLinks of 20 hold 6 rings of 40, split in two", a100.cluster(1, "2.21.5"), "12×20/20 NVL/PIX", 24},
		{"an NVLink counted 22 before 2.18", a100.cluster(1, "2.14.3"), "12×22/22 NVL/PIX", 24},
		{"370.8 holds 6 rings of 60", h100.cluster(1, "2.27.7"), "12×30/30 NVL/PIX", 24},
		{"one ring for each NIC, as fast as Gen4 x16", a100.cluster(2, "2.21.5"), "4×24/24 NVL/PIX", 8},
		{"and Gen5 x16", h100.cluster(2, "2.27.7"), "8×48/48 NVL/PIX", 16},
		{"a lone GPU has no path to another", loneGPU.cluster(2, "2.27.7"), "2×24/24 LOC/PIX", 4},
		{"Grace reaches its NICs over C2C", gb200.cluster(2, "2.27.7"), "8×24/24 NVL/P2C", 32},
		{"two NICs are left", a100.cluster(2, "2.21.5", "NCCL_IB_HCA=^mlx5_1,mlx5_3"), "2×24/24 NVL/PIX", 4},
		{"an upper limit", a100.cluster(2, "2.21.5", "NCCL_MAX_NCHANNELS=3"), "4×24/24 NVL/PIX", 3},
		{"a lower limit wins over it", a100.cluster(2, "2.21.5", "NCCL_MAX_NCHANNELS=2", "NCCL_MIN_NCHANNELS=12"), "4×24/24 NVL/PIX", 12},
		{"but not over the build's", a100.cluster(2, "2.21.5", "NCCL_MIN_NCHANNELS=500"), "4×24/24 NVL/PIX", 32},
		{"NVLS's 16 channels undo a limit", h100.cluster(2, "2.27.7", "NCCL_MAX_NCHANNELS=4"), "8×48/48 NVL/PIX", 16},
		{"until 2.28", h100.cluster(2, "2.28.9", "NCCL_MAX_NCHANNELS=4"), "8×48/48 NVL/PIX", 4},
		{"TCPX doubles", changed(a100.cluster(2, "2.22.3"), func(c *hardware.Cluster) { c.Network = hardware.TCPX }), "4×24/24 NVL/PIX", 16},
		{"each of 7 xGMI links carries two rings", mi300.cluster(1, "2.26.6"), "14×24/24 NVL/PIX", 112},
	} {
		plan := mustPlan(t, c.cluster)
		if got := describe(plan.Groups[0].Ring); got != c.ring || plan.Counts.Coll != c.channels {
			t.Errorf("%s: ring %s and %d channels, want %s and %d", c.name, got, plan.Counts.Coll, c.ring, c.channels)
		}
	}
}

func TestCosts(t *testing.T) {
	for _, c := range []struct {
		cluster           *hardware.Cluster
		collective        parse.Collective
		pair              string
		micros, bandwidth float64
	}{
		// 14 steps over NVLink; 240 GB/s on the bus.
		{a100.cluster(1, "2.21.5"), parse.AllReduce, "Ring/Simple", 8.4 + 14*3.4, 240 * 8.0 / 14},
		{a100.cluster(1, "2.14.3"), parse.AllReduce, "Ring/Simple", 8.4 + 14*3.4, 235 * 8.0 / 14},
		{a100.cluster(1, "2.21.5"), parse.AllGather, "Ring/LL", 6.6 + 7*0.6, 87.7 * 8 / 7},
		// An AMD CPU takes 6 µs to post a step. 2.23 counts 6 of the 62 steps as network steps, and 2.21 counts 8.
		{a100.cluster(4, "2.23.4"), parse.AllReduce, "Ring/Simple", 8.4 + 56*6 + 6*14, 96 * 32.0 / 62},
		{a100.cluster(4, "2.21.5"), parse.AllReduce, "Ring/Simple", 8.4 + 54*6 + 8*14, 96 * 32.0 / 62},
		// Up and down a chain of 8 and a tree 2 deep; 17.8 GB/s for each channel at most.
		{a100.cluster(4, "2.23.4"), parse.AllReduce, "Tree/Simple", 8.4 + 2*(7*4+2*14), 4 * 17.8 / 2},
		// 8 heads, each with a ninth of a GPU's NVLinks: 40 GB/s.
		{h100.cluster(1, "2.21.5"), parse.AllReduce, "NVLS/Simple", 25, 8 * 40 * 5.0 / 6},
		{h100.cluster(1, "2.28.9"), parse.AllReduce, "NVLS/Simple", 25, 8 * (2 * 40 * 0.85 * 7 / 8) * 8 / 14},
		{h100.cluster(4, "2.27.7"), parse.AllReduce, "NVLSTree/Simple", 25 + 2*2*14, 8 * 24 * 5.0 / 6},
		{changed(h100.cluster(4, "2.27.7"), withSHARP), parse.AllReduce, "NVLS/Simple", 25 + 18, 8 * 40 * 5.0 / 6},
		{changed(a100.cluster(4, "2.21.5"), withSHARP), parse.AllReduce, "CollNetChain/Simple", 2*7*2.8 + 30, 4 * 48.0 / 2},
		{loneGPU.cluster(16, "2.27.7"), parse.AllGather, "PAT/Simple", 8 + 4*14/3.5 + 16*2.8, 48 * 0.75},
		{mi300.cluster(1, "2.26.6"), parse.AllReduce, "Ring/Simple", 17 + 14*2.1, 336 * 8.0 / 14},
	} {
		got := costOf(mustPlan(t, c.cluster), c.collective, c.pair)
		if got.Out != "" || math.Abs(got.Micros-c.micros) > 0.001 || math.Abs(got.Bandwidth-c.bandwidth) > 0.001 {
			t.Errorf("%s %s, %d nodes: got %+v, want %.3f µs and %.3f GB/s", c.cluster.Version, c.collective, c.cluster.Nodes(), got, c.micros, c.bandwidth)
		}
	}
}

func TestReasons(t *testing.T) {
	for _, c := range []struct {
		cluster      *hardware.Cluster
		collective   parse.Collective
		pair, reason string
	}{
		{h100.cluster(2, "2.27.7"), parse.AllGather, "PAT/Simple", "needs one GPU per node"},
		{loneGPU.cluster(2, "2.21.5"), parse.AllGather, "PAT/Simple", "needs NCCL 2.23 or later"},
		{loneGPU.cluster(2, "2.27.7"), parse.AllGather, "PAT/LL", "runs with Simple only"},
		{h100.cluster(2, "2.27.7"), parse.Broadcast, "Tree/Simple", "does not serve broadcast"},
		{a100.cluster(1, "2.27.7"), parse.AllReduce, "NVLS/Simple", "needs Hopper or later GPUs on an NVSwitch"},
		{h100.cluster(1, "2.27.7", "NCCL_NVLS_ENABLE=0"), parse.AllReduce, "NVLS/Simple", "NCCL_NVLS_ENABLE=0"},
		{changed(h100.cluster(1, "2.27.7"), func(c *hardware.Cluster) { c.NoMulticast = true }), parse.AllReduce, "NVLS/Simple", "no multicast"},
		{h100.cluster(2, "2.27.7"), parse.AllReduce, "NVLS/Simple", "across nodes, needs SHARP"},
		{h100.cluster(1, "2.27.7"), parse.AllReduce, "NVLSTree/Simple", "needs at least 2 nodes"},
		{changed(a100.cluster(2, "2.27.7", "NCCL_COLLNET_ENABLE=0"), withSHARP), parse.AllReduce, "CollNetChain/Simple", "NCCL_COLLNET_ENABLE=0"},
		{changed(a100.cluster(2, "2.27.7"), withSHARP), parse.AllGather, "CollNetDirect/Simple", "needs a NIC for each GPU"},
		{changed(pcieOnly.cluster(2, "2.27.7"), withSHARP), parse.AllReduce, "CollNetDirect/Simple", "needs an NVSwitch"},
		{pcieOnly.cluster(1, "2.27.7"), parse.AllReduce, "Ring/LL128", "the path between GPUs is PIX"},
		{h100.cluster(1, "2.14.3"), parse.AllReduce, "Ring/LL128", "compute capability 9.0"},
		{changed(a100.cluster(2, "2.27.7"), func(c *hardware.Cluster) { c.Network = hardware.Socket }), parse.AllReduce, "Ring/LL128", "between GPU and NIC is PHB"},
		{a100.cluster(2, "2.27.7", "NCCL_ALGO=allreduce:^tree"), parse.AllReduce, "Tree/LL", "turned off by NCCL_ALGO=allreduce:^tree"},
	} {
		if got := costOf(mustPlan(t, c.cluster), c.collective, c.pair).Out; !strings.Contains(got, c.reason) {
			t.Errorf("%s for %s is out with %q, want %q", c.pair, c.collective, got, c.reason)
		}
	}
}

func TestChoices(t *testing.T) {
	for _, c := range []struct {
		cluster    *hardware.Cluster
		collective parse.Collective
		bytes      int64
		want       string
	}{
		{a100.cluster(16, "2.21.5"), parse.AllReduce, 8, "Tree/LL"},
		{a100.cluster(16, "2.21.5"), parse.AllReduce, 8 << 30, "Ring/Simple"},
		{h100.cluster(1, "2.21.5"), parse.AllReduce, 1 << 30, "NVLS/Simple"},
		{h100.cluster(2, "2.21.5"), parse.AllReduce, 1 << 30, "NVLSTree/Simple"},
		{loneGPU.cluster(1024, "2.27.7"), parse.AllGather, 1 << 20, "PAT/Simple"},
		{loneGPU.cluster(1024, "2.27.7"), parse.AllGather, 16 << 30, "Ring/Simple"},
		{a100.cluster(1, "2.21.5"), parse.AllToAll, 8 << 10, "/LL"},
		{a100.cluster(2, "2.21.5"), parse.AllToAll, 8 << 10, "/Simple"},
		// What NCCL_ALGO=Tree does to a collective that has no tree.
		{a100.cluster(2, "2.18.5", "NCCL_ALGO=Tree", "NCCL_PROTO=Simple"), parse.AllGather, 1024, "Ring/Simple"},
		{a100.cluster(2, "2.21.5", "NCCL_ALGO=Tree", "NCCL_PROTO=Simple"), parse.AllGather, 1024, "Ring/LL"},
		{a100.cluster(2, "2.23.4", "NCCL_ALGO=Tree", "NCCL_PROTO=Simple"), parse.AllGather, 1024, "Ring/Simple"},
		{a100.cluster(2, "2.24.3", "NCCL_ALGO=Tree"), parse.AllGather, 1024, "NCCL_ALGO=Tree leaves no algorithm for all_gather: Tree does not serve all_gather"},
		{a100.cluster(2, "2.18.5", "NCCL_ALGO=CollNetChain"), parse.AllReduce, 8, "Tree/LL"},
		{mi300.cluster(1, "2.26.6"), parse.AllReduce, 256 << 10, "Ring/LL"},
		{mi300.cluster(1, "2.26.6"), parse.AllReduce, 512 << 10, "Ring/Simple"},
		{mi300.cluster(2, "2.26.6"), parse.AllReduce, 4 << 20, "Tree/LL128"},
	} {
		if got := chosen(mustPlan(t, c.cluster), c.collective, c.bytes); got != c.want {
			t.Errorf("%s %v, %s of %d: got %s, want %s", c.cluster.Version, c.cluster.Env, c.collective, c.bytes, got, c.want)
		}
	}
}

func TestSmallOperationsGetFewerChannelsAndThreads(t *testing.T) {
	plan := mustPlan(t, a100.cluster(1, "2.21.5"))
	// A thread wants 64 bytes, so a channel of 512 wants 32 KiB. One more warp synchronises.
	for bytes, want := range map[int64][2]int{8 << 10: {1, 160}, 96 << 10: {3, 544}, 1 << 30: {24, 544}} {
		choice, err := plan.ChooseFor(predict.Operation{Collective: parse.AllReduce, Bytes: bytes, Algorithm: parse.Ring, Protocol: parse.Simple})
		if got := [2]int{choice.Channels, choice.Threads}; err != nil || got != want {
			t.Errorf("%d bytes: channels and threads %v (%v), want %v", bytes, got, err, want)
		}
	}
}

func TestChooseForOverrulesSettingsButNotHardware(t *testing.T) {
	plan := mustPlan(t, pcieOnly.cluster(2, "2.27.7", "NCCL_ALGO=Ring"))
	if choice, err := plan.ChooseFor(predict.Operation{Collective: parse.AllReduce, Bytes: 1 << 20, Algorithm: parse.Tree, Protocol: parse.LL128}); err != nil || choice.Algorithm != parse.Tree || choice.Protocol != parse.LL128 {
		t.Errorf("got %+v, %v", choice, err)
	}
	if _, err := plan.ChooseFor(predict.Operation{Collective: parse.AllReduce, Bytes: 1 << 20, Algorithm: parse.NVLS}); err == nil || !strings.Contains(err.Error(), "NVSwitch") {
		t.Errorf("NVLS on PCIe: %v", err)
	}
}

func TestForcedLL128(t *testing.T) {
	for _, c := range []struct {
		server
		proto           string
		refused, forced bool
	}{
		{pcieOnly, "", true, false},
		{pcieOnly, "LL128", true, true},
		{pcieOnly, "^LL", true, true},
		{pcieOnly, "^LL128", true, false},
		{pcieOnly, "Simple;broadcast:LL128", true, true},
		{a100, "LL128", false, false},
	} {
		got := mustPlan(t, c.cluster(2, "2.27.7", "NCCL_PROTO="+c.proto)).LL128
		if (got.Refused != "") != c.refused || got.Forced != c.forced {
			t.Errorf("sm %d, NCCL_PROTO=%s: %+v", c.sm, c.proto, got)
		}
	}
}

func TestTheWorstNodeSetsThePace(t *testing.T) {
	c := h100.cluster(3, "2.27.7")
	fewer := a100
	fewer.gpus, fewer.nics, fewer.switches = 4, 2, 2
	c.Groups = append(c.Groups, hardware.NodeGroup{Machine: fewer.machine(), Count: 1})
	plan := mustPlan(t, c)
	if got := describe(plan.Groups[0].Ring) + ", " + describe(plan.Groups[1].Ring); got != "8×48/48 NVL/PIX, 2×24/24 NVL/PIX" {
		t.Errorf("rings: %s", got)
	}
	if got, want := costOf(plan, parse.Broadcast, "Ring/Simple").Bandwidth, 2*24.0; got != want || plan.Counts.Coll != 4 || plan.Counts.NVLS != 0 {
		t.Errorf("%g GB/s, want %g; %+v", got, want, plan.Counts)
	}
	if !strings.Contains(plan.LL128.Refused, "(8.0 and 9.0)") {
		t.Errorf("LL128: %+v", plan.LL128)
	}
}

func TestHostIsSplitWhereTheNetworkIsFaster(t *testing.T) {
	// The NICs give 24 GB/s, and the link between the sockets 10.
	for _, c := range []struct {
		cluster *hardware.Cluster
		nodes   int
		want    parse.Transport
	}{
		{pcieOnly.cluster(1, "2.21.5"), 2, parse.NET},
		{pcieOnly.cluster(1, "2.12.12"), 1, parse.SHM},
		{pcieOnly.cluster(1, "2.21.5", "NCCL_NET_DISABLE_INTRA=1"), 1, parse.SHM},
	} {
		plan := mustPlan(t, c.cluster)
		if got := plan.Hop("", 0, 0, 7).Transport; plan.NCCLNodes() != c.nodes || got != c.want {
			t.Errorf("%s %v: %d nodes and %s", c.cluster.Version, c.cluster.Env, plan.NCCLNodes(), got)
		}
	}
}

func TestNVLinkDomainIsOneNode(t *testing.T) {
	rack := mustPlan(t, changed(gb200.cluster(18, "2.27.7"), func(c *hardware.Cluster) { c.NVLinkDomain = 18 }))
	// 18 links of 40.1 hold 8 rings of 90, split in two.
	if got := describe(rack.Groups[0].Ring); rack.NCCLNodes() != 1 || got != "16×45/45 NVL/PIX" || len(rack.Heads(parse.NVLS, 5)) != 32 {
		t.Errorf("one rack: %d nodes, ring %s, heads %v", rack.NCCLNodes(), got, rack.Heads(parse.NVLS, 5))
	}
	three := mustPlan(t, changed(gb200.cluster(10, "2.27.7"), func(c *hardware.Cluster) { c.NVLinkDomain = 4 }))
	inside, across := three.Hop(parse.Ring, 0, 0, 15), three.Hop(parse.Ring, 0, 15, 16)
	if three.NCCLNodes() != 3 || inside.Transport != parse.P2P || across.Transport != parse.NET {
		t.Errorf("domains of 4, 4 and 2 hosts: %d nodes, %+v, %+v", three.NCCLNodes(), inside, across)
	}
}

func TestLoggedDecisionsWin(t *testing.T) {
	c := a100.cluster(2, "2.21.5")
	c.Groups[0].Searches = []parse.SearchResult{{ID: -1, Pattern: 4, Channels: 2, IntraBandwidth: 12, InterBandwidth: 12, IntraType: parse.PathNVL, InterType: parse.PathPHB}}
	c.Stated.Counts.Value = parse.ChannelCounts{Coll: 6, NVLS: -1, P2P: 8, P2PPerPeer: 4}
	c.Stated.Table = []parse.TuningEntry{{Collective: parse.Reduce, Algorithm: parse.Ring, Protocol: parse.LL, Micros: 77, Bandwidth: 3}}
	c.Stated.Choices = []parse.Choice{{Collective: parse.AllReduce, Bytes: 64, Algorithm: parse.Ring, Protocol: parse.Simple}}
	plan := mustPlan(t, c)
	if got := costOf(plan, parse.Broadcast, "Ring/Simple").Bandwidth; got != 24 || len(plan.Groups[0].Ring.Orders) != 2 {
		t.Errorf("the logged ring gives %g GB/s and orders %v", got, plan.Groups[0].Ring.Orders)
	}
	if got := costOf(plan, parse.Reduce, "Ring/LL"); got.Micros != 77 || got.Bandwidth != 3 || plan.Counts.Coll != 6 || plan.Counts.P2PPerPeer != 4 {
		t.Errorf("got %+v and %+v", got, plan.Counts)
	}
	if got, _ := plan.Choose(parse.AllReduce, 64); got.Protocol != parse.Simple || got.Origin != facts.Logged || chosen(plan, parse.AllReduce, 128) != "Tree/LL" {
		t.Errorf("got %+v at the logged size, and %s at the next", got, chosen(plan, parse.AllReduce, 128))
	}
}

func TestCaveats(t *testing.T) {
	// A tree's second GPU has no NIC here, and NCCL 2.25 to 2.28 try no path farther than PXN.
	oneGPUNearEachNIC := a100
	oneGPUNearEachNIC.switches = 8
	for want, c := range map[string]*hardware.Cluster{
		"older than":   a100.cluster(1, "2.7.8"),
		"newer than":   a100.cluster(1, "2.41.1"),
		"unknown":      a100.cluster(1, ""),
		"search fails": oneGPUNearEachNIC.cluster(2, "2.27.7"),
		"RCCL":         mi300.cluster(1, "2.26.6"),
		"tuner plugin": changed(a100.cluster(1, "2.21.5"), func(c *hardware.Cluster) { c.TunerPlugin = true }),
	} {
		if got := mustPlan(t, c).Caveats; len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("caveats %q, want one with %q", got, want)
		}
	}
	if got := mustPlan(t, a100.cluster(2, "2.30.7")).Caveats; got != nil {
		t.Errorf("caveats %q, want none", got)
	}
}

func TestRefusals(t *testing.T) {
	noNIC := pcieOnly
	noNIC.nics = 0
	for want, c := range map[string]*hardware.Cluster{
		"the topology has no GPU":                  server{}.cluster(1, "2.27.7"),
		"no route between the nodes":               noNIC.cluster(2, "2.27.7"),
		"no route between GPUs 0 and 4":            noNIC.cluster(1, "2.27.7", "NCCL_SHM_DISABLE=1"),
		"NCCL_IB_HCA=bnxt matches none":            a100.cluster(2, "2.27.7", "NCCL_IB_HCA=bnxt"),
		`NCCL refuses NCCL_ALGO=Rign: "Rign"`:      a100.cluster(2, "2.27.7", "NCCL_ALGO=Rign"),
		"leaves no algorithm for all_reduce: NVLS": a100.cluster(1, "2.27.7", "NCCL_ALGO=NVLS"),
		"past the limit of 256":                    changed(gb200.cluster(99, "2.27.7"), func(c *hardware.Cluster) { c.NVLinkDomain = 99 }),
	} {
		if _, err := predict.New(c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestWorkDoesNotGrowWithTheNodes(t *testing.T) {
	allocations := func(nodes int) float64 {
		c := a100.cluster(nodes, "2.27.7")
		return testing.AllocsPerRun(1, func() { mustPlan(t, c) })
	}
	if few, many := allocations(2), allocations(16384); many > few*1.05 {
		t.Errorf("%.0f allocations for 2 nodes, %.0f for 16384", few, many)
	}
}

func BenchmarkNew(b *testing.B) {
	manyNICs := h100
	manyNICs.nics = 32
	for _, c := range []struct {
		name    string
		cluster *hardware.Cluster
	}{
		{"a100", a100.cluster(2, "2.27.7")},
		{"a100", a100.cluster(2, "2.11.4")},
		{"a100-no-gdr", changed(a100.cluster(2, "2.11.4"), func(c *hardware.Cluster) { dropGDR(c.Groups[0].Machine) })},
		{"h100", h100.cluster(2, "2.27.7")},
		{"h100", h100.cluster(16384, "2.27.7")},
		{"h100-32-nics", manyNICs.cluster(2, "2.27.7")},
		{"pcie", pcieOnly.cluster(2, "2.27.7")},
		{"nvl72", changed(gb200.cluster(36, "2.27.7"), func(c *hardware.Cluster) { c.NVLinkDomain = 18 })},
	} {
		b.Run(fmt.Sprintf("%s/%s/nodes=%d", c.name, c.cluster.Version, c.cluster.Nodes()), func(b *testing.B) {
			for b.Loop() {
				mustPlan(b, c.cluster)
			}
		})
	}
}
