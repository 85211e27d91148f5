package replay

import (
	"math"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/parse"
)

func TestSendRecvIsHeldByItsChannelsAndNotByTheNIC(t *testing.T) {
	sendRecv := func(settings string) Outcome {
		return mustRun(t, engineOn(t, clusterOf(t, h100s+settings, 2, 1)), Operation{Collective: parse.SendRecv, Bytes: gib})
	}
	if two := sendRecv(""); two.BusBandwidth > 30 || !strings.Contains(two.Limit.Summary, "NCCL_NCHANNELS_PER_NET_PEER") {
		t.Errorf("by default: %.1f GB/s, limited by %s", two.BusBandwidth, two.Limit.Summary)
	}
	for _, settings := range []string{" NCCL_NCHANNELS_PER_NET_PEER=4", " nccl=2.29.2"} {
		if more := sendRecv(settings); more.BusBandwidth < 45 {
			t.Errorf("with%s: %.1f GB/s, limited by %s", settings, more.BusBandwidth, more.Limit.Summary)
		}
	}
}

func TestOversubscriptionDividesTheRateAndKeepsTheTopOfTheRange(t *testing.T) {
	op := allReduce(64*gib, parse.Ring, "")
	full := mustRun(t, engineOn(t, clusterOf(t, h100s, 64, 8)), op)
	third := mustRun(t, engineOn(t, clusterOf(t, h100s+" oversubscription=3:1", 64, 8)), op)
	if math.Abs(3*third.BusBandwidth/full.BusBandwidth-1) > 0.05 || third.High < full.BusBandwidth*0.97 {
		t.Errorf("%.0f GB/s becomes %.0f, and at best %.0f", full.BusBandwidth, third.BusBandwidth, third.High)
	}
}

func TestRangeWidensAndSaysSoWhereEvidenceEnds(t *testing.T) {
	before := 0.0
	for _, nodes := range []int{4, 64, 512} {
		e := engineOn(t, clusterOf(t, h100s, nodes, 8))
		o := mustRun(t, e, allReduce(512*gib, parse.Ring, ""))
		margin, says := o.BusBandwidth/o.Low, strings.Contains(strings.Join(e.Caveats(), " "), "more than 64 nodes")
		if margin < before+0.1 || says != (nodes > 64) {
			t.Errorf("%d nodes may be %.2f times slower, after %.2f; the caveats are %q", nodes, margin, before, e.Caveats())
		}
		before = margin
	}
}

func TestEachGenerationOfACloudsNICIsQuicker(t *testing.T) {
	latency := func(machine string) float64 {
		return mustRun(t, engineOn(t, clusterOf(t, machine, 2, 8)), allReduce(8, parse.Tree, parse.LL)).Micros
	}
	for _, pair := range [][2]string{
		{"machine=aws-p4d", "machine=aws-p5"}, {"machine=aws-p5e", "machine=aws-p5en"},
		{"gpu=H100 net=tcpx nics=4", "gpu=H100 net=tcpx nics=8"},
	} {
		if older, newer := latency(pair[0]), latency(pair[1]); older < 1.1*newer {
			t.Errorf("%s takes %.0f µs, and %s %.0f", pair[0], older, pair[1], newer)
		}
	}
}

func TestRegisteredBuffersSpareNVLSItsCopies(t *testing.T) {
	plain, registered := clusterOf(t, h100s, 1, 8), clusterOf(t, h100s, 1, 8)
	registered.Registered = true
	op := allReduce(16*mib, parse.NVLS, "")
	if a, b := mustRun(t, engineOn(t, plain), op), mustRun(t, engineOn(t, registered), op); b.Micros > 0.97*a.Micros || b.High < 1.2*a.High {
		t.Errorf("%.0f µs and at most %.0f GB/s become %.0f µs and at most %.0f", a.Micros, a.High, b.Micros, b.High)
	}
}

func TestRingIsOfferedOnlyWhereItIsSlowerAndOpen(t *testing.T) {
	halfNICs := "gpu=H100 intra=nvswitch net=ib nics=2 nic-gbps=200 nccl=2.21.5"
	tree := mustRun(t, engineOn(t, clusterOf(t, halfNICs, 2, 8)), allReduce(8*gib, "", ""))
	if ring := tree.Alternative; ring == nil || ring.High > tree.Low || math.Abs(ring.BusBandwidth-48) > 2 {
		t.Errorf("%s gives %.0f GB/s, with the alternative %+v", tree.Choice.Algorithm, tree.BusBandwidth, ring)
	}
	if forced := mustRun(t, engineOn(t, clusterOf(t, halfNICs+" NCCL_ALGO=Tree", 2, 8)), allReduce(8*gib, "", "")); forced.Alternative != nil {
		t.Errorf("NCCL_ALGO=Tree leaves %+v open", forced.Alternative)
	}
}
