package rules

import (
	"slices"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/fixtures"
	"github.com/ncclscope/ncclscope/internal/hardware"
)

func TestRulesAreDocumentedAndWellFormed(t *testing.T) {
	all := registry
	for i, r := range all {
		if r.Title == "" || r.Evidence == "" || r.NotThis == "" || r.Fix == "" {
			t.Errorf("%s lacks a part of its text", r.ID)
		}
		if slices.ContainsFunc(all[:i], func(other *rule) bool { return other.ID == r.ID && other.Doc != r.Doc }) {
			t.Errorf("two texts have the id %s", r.ID)
		}
		if (r.run == nil) == (r.diagnose == nil) {
			t.Errorf("%s must have either run or diagnose", r.ID)
		}
		for _, needed := range r.needs {
			if needed.stage != r.stage {
				t.Errorf("%s needs %s, which is of another stage", r.ID, needed.ID)
			}
		}
	}
}

func TestCausesComeFirstWithTheirConsequences(t *testing.T) {
	var got []string
	for _, f := range causesFirst([]Finding{
		{Rule: "remark", Severity: Note}, {Rule: "aside", Severity: Warning}, {Rule: "effect", Severity: Error, CausedBy: "cause"},
		{Rule: "cause", Severity: Warning}, {Rule: "orphan", Severity: Warning, CausedBy: "absent"},
	}) {
		got = append(got, f.Rule+"<"+f.CausedBy)
	}
	if want := []string{"cause<", "effect<cause", "aside<", "orphan<", "remark<"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestSkippedChecks(t *testing.T) {
	skipped := func(says string) []want { return []want{{rule: "check-skipped", severity: Note, says: says}} }
	runScenarios(t, []scenario{
		{name: "a table alone", log: sweep{hosts: twoHosts, busbw: flatAt(90)}.String(), want: skipped("rerun with NCCL_DEBUG=INFO")},
		{name: "a log without connections", log: ringLog{hosts: twoHosts, without: " via "}.String(), want: skipped("NCCL_DEBUG_SUBSYS=INIT,NET,P2P,SHM")},
		{name: "a log alone", log: ringLog{hosts: twoHosts, between: viaGDR}.String(), want: skipped("all_reduce_perf -b 8 -e 8G -f 2")},
	})
	if findings := diagnose(t, scenario{log: sweep{hosts: oneHost, busbw: flatAt(232)}.String()}); len(findings) > 0 {
		t.Errorf("a run that measures up on known hardware needs no more, but got:\n%s", listFindings(findings))
	}
}

// A repair must raise the replay of the job that it was found on, and find nothing left to do afterwards.
func TestRepairs(t *testing.T) {
	threeHosts := []string{"elm1", "elm2", "elm3"}
	run := func(l ringLog, gpu string) string {
		return l.String() + sweep{hosts: l.hosts, gpus: l.gpus, gpu: gpu, busbw: flatAt(100)}.String()
	}
	ib := []string{"net=ib", "nics=8", "nic-gbps=200"}
	for id, s := range map[string]scenario{
		"gdr-missing-on-node": {log: run(ringLog{hosts: threeHosts, between: viaGDR, edit: replacing("elm2", "/GDRDMA", "")}, ""), assume: ib},
		"gdr-unused":          {log: run(ringLog{hosts: threeHosts, between: viaHost, lines: []string{setTo("NCCL_NET_GDR_LEVEL", "LOC")}}, ""), assume: ib},
		"gdr-too-far":         {log: run(ringLog{hosts: threeHosts, gpus: 4, channels: 8, between: viaHost, listed: 4}, ""), files: beside(xmlDump{gpus: 4, nvswitch: true, flat: true}.String())},
		"flat-topology":       {log: run(ringLog{hosts: threeHosts, between: viaHost, listed: 8}, ""), files: beside(xmlDump{gpus: 8, nvswitch: true, flat: true}.String())},
		"socket-fallback":     {log: run(ringLog{hosts: threeHosts, between: viaSocket, lines: []string{setTo("NCCL_IB_DISABLE", "1.")}}, ""), assume: ib},
		"net-plugin-missing":  {log: run(ringLog{hosts: threeHosts, between: viaSocket}, ""), assume: []string{"net=efa", "nics=4", "nic-gbps=100"}},
		"shm-instead-of-p2p":  {log: run(ringLog{hosts: oneHost, inside: viaSHM, lines: []string{setTo("NCCL_P2P_LEVEL", "LOC")}}, "")},
		"nics-underused":      {log: run(ringLog{hosts: threeHosts, between: viaGDR, listed: 1, nics: 1, channels: 2, lines: []string{"NCCL_IB_HCA set to mlx5_0"}}, ""), assume: ib},
		"nic-speed-mixed":     {log: run(ringLog{hosts: threeHosts, gpus: 4, between: viaGDR, listed: 4, channels: 8}, ""), files: beside(xmlDump{gpus: 4, nvswitch: true, edit: []string{"200000", "50000"}}.String())},
		// A tree would hide the last GPU at the end of its chain.
		"nvlink-degraded":  {log: run(ringLog{hosts: oneHost, lines: []string{setTo("NCCL_ALGO", "Ring")}}, ""), files: beside(xmlDump{gpus: 8, nvswitch: true, edit: []string{`count="12"`, `count="6"`}}.String())},
		"pcie-downgraded":  {log: run(ringLog{hosts: oneHost, gpus: 2, channels: 2}, a100PCIe), files: beside(xmlDump{gpus: 2, edit: []string{`link_width="16"`, `link_width="4"`}}.String())},
		"channels-capped":  {log: run(ringLog{hosts: oneHost, channels: 2, lines: []string{setTo("NCCL_MAX_NCHANNELS", "2.")}}, "")},
		"nvls-off":         {log: run(ringLog{hosts: oneHost, channels: 24, lines: []string{setTo("NCCL_NVLS_ENABLE", "0.")}}, h100SXM)},
		"debug-env-forced": {log: run(ringLog{hosts: oneHost, channels: 24, lines: []string{setTo("NCCL_PROTO", "LL")}}, "")},
	} {
		t.Run(id, func(t *testing.T) {
			job := s.job(t)
			replayed := replayAll(t, job)
			findings := Check(job, replayed)
			i := slices.IndexFunc(findings, func(f Finding) bool { return f.Rule == id && f.Repair != nil })
			if i < 0 {
				t.Fatalf("no repair among:\n%s", listFindings(findings))
			}
			fixed := job.Benchmarks[0].Cluster.Afresh()
			if !findings[i].Repair(fixed) || findings[i].Repair(fixed) {
				t.Error("the repair should change the cluster once")
			}
			before, after := replayed[0].Outcomes[2].BusBandwidth, replayTable(t, job.Benchmarks[0], fixed)[2].BusBandwidth
			if after < 1.15*before {
				t.Errorf("the repair takes the replay from %.1f only to %.1f GB/s", before, after)
			}
		})
	}
}

func TestRepairLeavesOtherHostsAlone(t *testing.T) {
	broken := func(hosts ...string) hardware.NodeGroup {
		return hardware.NodeGroup{Machine: &hardware.Machine{NICs: []hardware.NIC{{}}}, Count: 1, Hosts: hosts}
	}
	cluster := &hardware.Cluster{Groups: []hardware.NodeGroup{broken("elm1"), broken("elm2"), broken()}}
	onHosts([]string{"elm2"}, enableGDR)(cluster)
	for i, want := range []bool{false, true, true} {
		if got := cluster.Groups[i].Machine.NICs[0].GDR; got != want {
			t.Errorf("group %v: mended is %v, want %v", cluster.Groups[i].Hosts, got, want)
		}
	}
}

// BenchmarkCheck shows how the rules scale: ns/rank should not grow with the job.
func BenchmarkCheck(b *testing.B) {
	for _, size := range []struct {
		name  string
		nodes int
		fault fixtures.Fault
	}{{name: "512 ranks", nodes: 64}, {name: "16384 ranks", nodes: 2048}, {"16384 ranks without GDR", 2048, fixtures.NoGDR}} {
		b.Run(size.name, func(b *testing.B) {
			var log strings.Builder
			if err := (fixtures.Job{Nodes: size.nodes, Fault: size.fault}).WriteLog(&log); err != nil {
				b.Fatal(err)
			}
			job := scenario{log: log.String()}.job(b)
			replayed := replayAll(b, job)
			for b.Loop() {
				Check(job, replayed)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*size.nodes*8), "ns/rank")
		})
	}
}
