package model_test

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/fixtures"
	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/routing"
	"github.com/ncclscope/ncclscope/internal/summary"
)

func written(t *testing.T, write func(io.Writer) error) string {
	t.Helper()
	var text bytes.Buffer
	if err := write(&text); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

// jobWith joins texts under hints such as "nics=4 NCCL_ALGO=Ring".
func jobWith(t *testing.T, hinted string, texts ...string) *model.Job {
	t.Helper()
	var hints hardware.Hints
	for pair := range strings.FieldsSeq(hinted) {
		key, value, _ := strings.Cut(pair, "=")
		if strings.HasPrefix(key, "NCCL_") {
			hints.Setenv(key, value)
		} else if err := hints.Assume(key, value); err != nil {
			t.Fatal(err)
		}
	}
	var summaries []*summary.Summary
	for i, text := range texts {
		folded, err := summary.Summarize(t.Context(), fmt.Sprintf("input%d", i), strings.NewReader(text))
		if err != nil {
			t.Fatal(err)
		}
		summaries = append(summaries, folded)
	}
	return model.Join(summaries, hints)
}

// outline writes what bounds a cluster's bandwidth, a group at a time.
func outline(c *hardware.Cluster) string {
	var groups []string
	for _, group := range c.Groups {
		m := group.Machine
		text := fmt.Sprintf("%d×%d %s %s", group.Count, len(m.GPUs), m.GPUs[0].Model, m.Intra())
		if c.Network != "" {
			text += fmt.Sprintf(" %s %d×%g", c.Network, len(m.NICs), m.NICs[0].Gbps)
			if !m.NICs[0].GDR {
				text += " no GDR"
			}
		}
		groups = append(groups, text)
	}
	if !c.Firm() {
		return strings.Join(groups, " + ") + " (assumed)"
	}
	return strings.Join(groups, " + ")
}

func TestClusterOfBenchmark(t *testing.T) {
	healthy := fixtures.Job{}
	table, matrix, dump := written(t, healthy.WriteTable), written(t, healthy.WriteMatrix), written(t, healthy.WriteTopology)
	noGDR := fixtures.Job{Fault: fixtures.NoGDROnNode}
	const ports = "CA 'mlx5_0'\n\tPort 1:\n\t\tState: Active\n\t\tRate: 100\n\t\tLink layer: Ethernet\n" +
		"CA 'mlx5_1'\n\tPort 1:\n\t\tState: Active\n\t\tRate: 100\n\t\tLink layer: Ethernet\n" +
		"CA 'mlx5_2'\n\tPort 1:\n\t\tState: Down\n\t\tRate: 10\n\t\tLink layer: Ethernet\n"
	for _, c := range []struct {
		name, hints string
		texts       []string
		want        string
	}{
		{"a table alone gets the usual board", "", []string{table}, "2×8 A100 nvswitch ib 8×200 (assumed)"},
		{"hints make it firm", "nics=4 nic-gbps=100", []string{table}, "2×8 A100 nvswitch ib 4×100"},
		{"a matrix suggests the NIC count", "", []string{table, matrix}, "2×8 A100 nvswitch ib 4×200 (assumed)"},
		{"a dump has everything", "", []string{table, dump}, "2×8 A100 nvswitch ib 4×200"},
		{"a dump wins over hints", "nics=1 nic-gbps=25", []string{table, dump}, "2×8 A100 nvswitch ib 4×200"},
		{"ibstat gives the active ports", "", []string{table, ports}, "2×8 A100 nvswitch roce 2×100"},
		{"the log shows the NICs in use", "nics=8 nic-gbps=200", []string{written(t, healthy.WriteLog)}, "2×8 A100 nvswitch ib 4×200"},
		{"ports beyond one a GPU are merged", "net=efa nics=32 nic-gbps=100", []string{table}, "2×8 A100 nvswitch efa 8×400"},
		{"NCCL_IB_HCA narrows the NICs", "nics=8 nic-gbps=200 NCCL_IB_HCA=mlx5_0,mlx5_3", []string{table}, "2×8 A100 nvswitch ib 2×200"},
		{"the log wins over too few NICs", "nics=2 nic-gbps=200", []string{written(t, healthy.WriteLog)}, "2×8 A100 nvswitch ib 4×200"},
		{"another GPU's topology is not used", "", []string{table, written(t, fixtures.Job{Machine: fixtures.H100}.WriteTopology)}, "2×8 A100 nvswitch ib 8×200 (assumed)"},
		{"another GPU's machine is not used", "machine=dgx-h100", []string{table}, "2×8 A100 nvswitch ib 8×200 (assumed)"},
		{"hfi1 ports are Omni-Path, without GDR", "", []string{table, strings.ReplaceAll(strings.ReplaceAll(ports, "mlx5", "hfi1"), "Ethernet", "InfiniBand")},
			"2×8 A100 nvswitch opa 2×100 no GDR"},
		{"the slower of mixed GPUs stands for all, though listed last", "nics=4 nic-gbps=200", []string{strings.Replace(table, "A100-SXM4-80GB", "H100 80GB HBM3", 8)},
			"2×8 A100 nvswitch ib 4×200 (assumed)"},
		{"one host lacks GDR", "nic-gbps=200", []string{written(t, noGDR.WriteLog)}, "1×8 A100 nvswitch ib 4×200 + 1×8 A100 nvswitch ib 4×200 no GDR"},
		{"sockets over IPoIB win over the installed fabric", "net=ib nics=4 nic-gbps=200", []string{written(t, fixtures.Job{Fault: fixtures.Sockets}.WriteLog)},
			"2×8 A100 nvswitch socket 1×200 no GDR"},
	} {
		t.Run(c.name, func(t *testing.T) {
			benchmark := jobWith(t, c.hints, c.texts...).Benchmarks[0]
			if benchmark.Cluster == nil {
				t.Fatal(benchmark.Lacks)
			}
			if got := outline(benchmark.Cluster); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
			if mixed := benchmark.Cluster.NewestSM > 0; !mixed && !benchmark.Cluster.Firm() && !strings.Contains(strings.Join(benchmark.Cluster.Assumptions, ""), "--assume") {
				t.Errorf("the assumptions name no flag: %q", benchmark.Cluster.Assumptions)
			}
		})
	}
}

func TestFaultOfHostCarriesAcrossLaunches(t *testing.T) {
	const log = `node01:71:75 [0] NCCL INFO Channel 00 : 0[0] -> 8[0] [send] via NET/IB/0/GDRDMA
node02:81:85 [0] NCCL INFO Channel 00 : 0[0] -> 8[0] [receive] via NET/IB/0
`
	benchmark := jobWith(t, "nics=4 nic-gbps=200", log, written(t, fixtures.Job{}.WriteTable)).Benchmarks[0]
	if benchmark.Communicator != nil {
		t.Error("the table was joined to a communicator of other processes")
	}
	if got, want := outline(benchmark.Cluster), "1×8 A100 nvswitch ib 4×200 + 1×8 A100 nvswitch ib 4×200 no GDR"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if hosts := benchmark.Cluster.Groups[1].Hosts; !slices.Equal(hosts, []string{"node02"}) {
		t.Errorf("the group without GDR is %q", hosts)
	}
}

func TestRestoreNetworkLeavesTheOriginal(t *testing.T) {
	log := written(t, fixtures.Job{Fault: fixtures.Sockets}.WriteLog)
	cluster := jobWith(t, "net=ib nics=4 nic-gbps=200", log).Benchmarks[0].Cluster
	fixed := cluster.Afresh()
	if !fixed.RestoreNetwork() || fixed.RestoreNetwork() {
		t.Error("the first repair must change the cluster, and the second must not")
	}
	if got, want := outline(fixed), "2×8 A100 nvswitch ib 4×200"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if cluster.Network != hardware.Socket || len(cluster.Groups[0].Machine.NICs) != 1 || fixed.Stated.Counts.Known() {
		t.Errorf("the original is now %s, and the copy keeps the logged channels: %t", outline(cluster), fixed.Stated.Counts.Known())
	}
}

func TestWhatIf(t *testing.T) {
	healthy := fixtures.Job{}
	log, dump := written(t, healthy.WriteLog), written(t, healthy.WriteTopology)
	for _, c := range []struct {
		hints string
		texts []string
		nodes int
		want  string
	}{
		{"machine=dgx-h100", nil, 64, "64×8 H100 nvswitch ib 8×400"},
		{"machine=p5.48xlarge", nil, 2, "2×8 H100 nvswitch efa 8×400"},
		{"machine=perlmutter", nil, 0, "1×4 A100 nvlink"},
		{"gpu=RTX4090 ranks=4", nil, 0, "1×4 RTX 4090 shm"},
		{"gpu=H100 ranks=4 nodes=2 nics=8 nic-gbps=400 intra=nvswitch", nil, 0, "2×2 H100 nvswitch ib 8×400"},
		{"", []string{log, dump}, 512, "512×8 A100 nvswitch ib 4×200"},
		{"nic-gbps=400 gdr=off", []string{log, dump}, 4, "4×8 A100 nvswitch ib 4×400 no GDR"},
		{"intra=pcie nics=4", []string{log, dump}, 0, "2×8 A100 pcie ib 4×200 (assumed)"},
		{"gpu=H100 nic-gbps=200", []string{log, dump}, 0, "2×8 H100 nvswitch ib 4×200"},
		{"gpu=GH200 intra=mnnvl", nil, 4, "4×4 GH200 nvswitch slingshot 4×200"},
		{"net=socket", []string{log, dump}, 0, "2×8 A100 nvswitch socket 1×100 no GDR (assumed)"},
		{"gpu=L40S ranks=8 nics=1 nic-gbps=100", nil, 2, "2×4 L40S pcie ib 1×100"},
		{"machine=dgx-b200", []string{log, dump}, 0, "2×8 B200 nvswitch ib 8×400"},
	} {
		cluster, err := jobWith(t, c.hints, c.texts...).WhatIf(c.nodes)
		if err != nil {
			t.Errorf("%s: %v", c.hints, err)
		} else if got := outline(cluster); got != c.want {
			t.Errorf("%s on %d nodes: got %s, want %s", c.hints, c.nodes, got, c.want)
		}
	}
}

func TestWhatIfKeepsTheLogUntilContradicted(t *testing.T) {
	log := written(t, fixtures.Job{Version: "2.11.4", Fault: fixtures.NoGDROnNode}.WriteLog)
	for hints, kept := range map[string]bool{"": true, "nic-gbps=200 nics=4 gpu=A100": true, "gdr=on": false, "NCCL_ALGO=Tree": false, "nccl=2.21.5": false} {
		cluster, err := jobWith(t, hints, log).WhatIf(0)
		if err != nil {
			t.Fatal(err)
		}
		if got := cluster.Stated.Counts.Known(); got != kept {
			t.Errorf("%q: the logged channels are kept: %t, want %t", hints, got, kept)
		}
	}
}

func TestAfreshGetsBackTheNICsThatStagingLeftIdle(t *testing.T) {
	log := written(t, fixtures.Job{Version: "2.11.4", Fault: fixtures.NoGDROnNode}.WriteLog)
	cluster := jobWith(t, "nics=4 nic-gbps=200", log).Benchmarks[0].Cluster
	if got, want := outline(cluster), "1×8 A100 nvswitch ib 2×200 + 1×8 A100 nvswitch ib 2×200 no GDR"; got != want {
		t.Errorf("as configured: got %s, want %s", got, want)
	}
	if got, want := outline(cluster.Afresh()), "1×8 A100 nvswitch ib 4×200 + 1×8 A100 nvswitch ib 4×200 no GDR"; got != want {
		t.Errorf("afresh: got %s, want %s", got, want)
	}
}

func TestVariablesThatTheLogRefutesAreDropped(t *testing.T) {
	log := written(t, fixtures.Job{}.WriteLog)
	cluster := jobWith(t, "NCCL_P2P_DISABLE=1 NCCL_NET_GDR_LEVEL=0 sharp=on", log).Benchmarks[0].Cluster
	paths := routing.NewPaths(cluster.Groups[0].Machine, cluster.Version, cluster.Env)
	if p2p, gdr := paths.GPUToGPU[0][1].P2P, paths.NICToGPU[0][0].GDR; !p2p || !gdr || cluster.SHARP {
		t.Errorf("P2P %t, GDR %t, SHARP %t; the log shows the first two in use, and not the third", p2p, gdr, cluster.SHARP)
	}
}

func TestTooLittleIsKnown(t *testing.T) {
	for hints, want := range map[string]string{
		"":                           "--assume gpu=",
		"gpu=L40S":                   "--assume ranks=",
		"gpu=H100 ranks=10 nodes=4":  "evenly",
		"gpu=H100 ranks=900 nodes=1": "cannot be right",
	} {
		if _, err := jobWith(t, hints).WhatIf(0); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", hints, err, want)
		}
	}
}

func TestEachDescriptionGivesTheSameMachine(t *testing.T) {
	const listing = `n1:7:7 [0] NCCL INFO === System : maxBw 24.0 totalBw 240.0 ===
n1:7:7 [0] NCCL INFO CPU/0-0 (1/2/-1)
n1:7:7 [0] NCCL INFO + PCI[24.0] - PCI/0-1000 (1000c01010000000)
n1:7:7 [0] NCCL INFO               + PCI[24.0] - GPU/0-3000 (0)
n1:7:7 [0] NCCL INFO                             + NVL[240.0] - GPU/0-81000
n1:7:7 [0] NCCL INFO               + PCI[24.0] - NIC/0-4000
n1:7:7 [0] NCCL INFO                             + NET[25.0] - NET/0-0 (a1/1/25.000000)
n1:7:7 [0] NCCL INFO + SYS[16.0] - CPU/0-1
n1:7:7 [0] NCCL INFO CPU/0-1 (1/2/-1)
n1:7:7 [0] NCCL INFO + PCI[24.0] - GPU/0-81000 (1)
n1:7:7 [0] NCCL INFO               + NVL[240.0] - GPU/0-3000
n1:7:7 [0] NCCL INFO + SYS[16.0] - CPU/0-0
n1:7:7 [0] NCCL INFO ==========================================
`
	const matrix = "\tGPU0\tGPU1\tmlx5_0\tCPU Affinity\tNUMA Affinity\n" +
		"GPU0\t X \tNV12\tPIX\t0-15\t0\nGPU1\tNV12\t X \tSYS\t16-31\t1\nmlx5_0\tPIX\tSYS\t X \n"
	for name, text := range map[string]string{"listing": listing, "matrix": matrix} {
		job := jobWith(t, "gpu=A100-PCIE-40GB", text)
		m, err := job.MachineOf(job.Topologies[0])
		if err != nil {
			t.Fatal(err)
		}
		got := fmt.Sprintf("%s%v %v %v %g %d", m.Intra(), m.GPUs[0].NVLinks, m.GPUs[1].NVLinks, m.NICDistances(), m.GPUs[0].GTps, m.GPUs[0].Width)
		if want := "nvlink[{1 12}] [{0 12}] [PIX SYS] 16 16"; got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestVersionFromPyTorchError(t *testing.T) {
	const log = `n1:7:9 [0] misc/socket.cc:50 NCCL WARN socketProgress: Connection closed by remote peer n2<41000>
[rank0]: torch.distributed.DistBackendError: NCCL error in: ProcessGroupNCCL.cpp:1970, remote process exited or there was a network error, NCCL version 2.20.5
`
	if version := jobWith(t, "", log).Hosts[0].Version; version.Value.String() != "2.20.5" || version.Origin != facts.Derived {
		t.Errorf("got %s, %s", version.Value, version.Origin)
	}
}
