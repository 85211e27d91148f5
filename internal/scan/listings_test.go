package scan

import (
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

const (
	sampleSMI = `| NVIDIA-SMI 570.86.10    Driver Version: 570.86.10    CUDA Version: 12.8 |
|=========================================+========================+======================|
|   0  NVIDIA L40S                    On  |   00000000:3A:00.0 Off |                    0 |
| N/A   61C    P0            301W /  350W |   40110MiB /  46068MiB |     97%      Default |
|   1  NVIDIA A100-SXM...             Off |   00000000:3B:00.0 Off |                    0 |
| N/A   30C    P8             31W /  350W |       0MiB /  46068MiB |      0%      Default |
`
	sampleQuery = `index, name, pci.bus_id, pstate, utilization.gpu [%]
2, NVIDIA H200, 00000001:C1:00.0, P0, [N/A]
`
	sampleNVLink = `GPU 3: NVIDIA H100 NVL (UUID: GPU-0000aaaa-1111-2222-3333-444455556666)
	 Link 0: 26.562 GB/s
	 Link 1: <inactive>
	 Link 2: 26.562 GB/s
`
)

func TestGPULists(t *testing.T) {
	text := sampleSMI + sampleQuery + "GPU 4,5: NVIDIA H20\nGPU[6]\t\t: Card Series: \t\tAMD Instinct MI300X\nGPU 7: idle\n"
	wantFacts(t, documentsOf(t, text).GPUs, []parsed.ListedGPU{
		{Index: 0, Name: "NVIDIA L40S", BusID: "0000:3a:00.0", PState: "P0", Utilization: 97},
		{Index: 1, BusID: "0000:3b:00.0", PState: "P8"},
		{Index: 2, Name: "NVIDIA H200", BusID: "0001:c1:00.0", PState: "P0", Utilization: -1},
		{Index: 4, Name: "NVIDIA H20", Utilization: -1}, {Index: 5, Name: "NVIDIA H20", Utilization: -1},
		{Index: 6, Name: "AMD Instinct MI300X", Utilization: -1},
	})
}

func TestNVLinkStatus(t *testing.T) {
	got := documentsOf(t, sampleNVLink).NVLinks
	wantFacts(t, got, []parsed.NVLinkStatus{{GPU: 3, Name: "NVIDIA H100 NVL", Speeds: []float64{26.562, 26.562}, Inactive: make([]parse.Line, 1)}})
	if len(got[0].Inactive) != 1 || got[0].Inactive[0].Number != 3 {
		t.Errorf("the inactive links are %v", got[0].Inactive)
	}
}

const samplePCI = `40:01.1 PCI bridge: Acme Root Port (prog-if 00 [Normal decode])
	Bus: primary=40, secondary=41, subordinate=4a, sec-latency=0
		LnkCap:	Port #1, Speed 32GT/s, Width x16, ASPM L1
		LnkSta:	Speed 32GT/s (ok), Width x16 (ok)
		ACSCap:	SrcValid+ TransBlk+ ReqRedir+ CmpltRedir+
		ACSCtl:	SrcValid+ TransBlk- ReqRedir+ CmpltRedir-
40:02.0 Non-Essential Instrumentation [1300]: Acme Dummy Function
		LnkSta:	Speed unknown, Width x0
0001:41:00.0 3D controller [0302]: NVIDIA Corporation Device 2330
		LnkCap:	Port #0, Speed 32GT/s, Width x16
		LnkSta:	Speed 2.5GT/s (downgraded), Width x4 (downgraded)
		LnkCtl2: Target Link Speed: 32GT/s
		ACSCtl:	SrcValid- TransBlk- ReqRedir- CmpltRedir-
`

func TestPCIDevices(t *testing.T) {
	full := parsed.PCILink{GTps: 32, Width: 16}
	wantFacts(t, documentsOf(t, samplePCI).PCI, []parsed.PCIDevice{
		{Address: "0000:40:01.1", Class: "PCI bridge", Name: "Acme Root Port (prog-if 00 [Normal decode])", SecondaryBus: 0x41, SubordinateBus: 0x4a,
			Capable: full, Status: full, Redirects: true},
		{Address: "0000:40:02.0", Class: "Non-Essential Instrumentation", Name: "Acme Dummy Function", SecondaryBus: -1, SubordinateBus: -1},
		{Address: "0001:41:00.0", Class: "3D controller", Name: "NVIDIA Corporation Device 2330", SecondaryBus: -1, SubordinateBus: -1,
			Capable: full, Status: parsed.PCILink{GTps: 2.5, Width: 4}},
	})
	wantFacts(t, documentsOf(t, "ACSCtl: SrcValid+ ReqRedir+\nACSCtl: SrcValid- ...\n").PCI,
		[]parsed.PCIDevice{{SecondaryBus: -1, SubordinateBus: -1, Redirects: true}, {SecondaryBus: -1, SubordinateBus: -1}})
	wantProblem(t, documentsOf(t, "40:01.1 PCI bridge: Acme\n\tCapabilities: <access denied>\n"), "without root")
}

const (
	sampleIbstat = `CA 'mlx5_0'
	Firmware version: 28.1.2
	Port 1:
		State: Active
		Physical state: LinkUp
		Rate: 400
		Link layer: InfiniBand
	Port 2:
		State: Initializing
		Rate: 10
		Link layer: InfiniBand
`
	sampleIbstatus = `Infiniband device 'rocep9s0' port 1 status:
	state:		 1: DOWN
	phys state:	 3: Disabled
	rate:		 2.5 Gb/sec (1X SDR)
	link_layer:	 Ethernet
`
	sampleDevinfo = `hca_id:	bnxt_re0
	transport:			InfiniBand (0)
	fw_ver:				230.0.1
		port:	1
			state:			PORT_ACTIVE (4)
			link_layer:		Ethernet
			active_width:		4X (2)
			active_speed:		50.0 Gbps (64)
			phys_state:		LINK_UP (5)
`
)

func TestPorts(t *testing.T) {
	wantFacts(t, documentsOf(t, sampleIbstat+sampleIbstatus+sampleDevinfo+"learning rate: 3\n").Ports, []parsed.Port{
		{Device: "mlx5_0", Number: 1, State: "Active", Gbps: 400, LinkLayer: "IB", Firmware: "28.1.2"},
		{Device: "mlx5_0", Number: 2, State: "Init", Gbps: 10, LinkLayer: "IB", Firmware: "28.1.2"},
		{Device: "rocep9s0", Number: 1, State: "Down", Gbps: 2.5, LinkLayer: "RoCE"},
		{Device: "bnxt_re0", Number: 1, State: "Active", Gbps: 200, LinkLayer: "RoCE", Firmware: "230.0.1"},
	})
}

const sampleHost = `[root@kite7 ~]# lsmod
Module                  Size  Used by
nvidia              8876543  41 nvidia_peermem,drm_helper
ext4                 999424  1
[root@kite7 ~]# ulimit -l
64
open files                          (-n) 1024
Max locked memory         unlimited            unlimited            bytes
`

func TestHostFacts(t *testing.T) {
	wantFacts(t, documentsOf(t, sampleHost), parsed.Documents{Kinds: []parse.Kind{parse.KindLimits, parse.KindModules}, Host: "kite7",
		Modules: []parsed.Module{{Name: "nvidia"}, {Name: "nvidia_peermem"}},
		Limits:  []parsed.Limit{{Name: "memlock", Value: 65536}, {Name: "nofile", Value: 1024}, {Name: "memlock", Value: -1}}})
}

func TestHostOfAListing(t *testing.T) {
	for before, want := range map[string]string{
		"(venv) ada@kite3:/tmp$ sudo ibstat\n":          "kite3",
		"ada@login1:~$ ssh root@kite4 ibstat\n":         "kite4",
		"ada@login1:~$ srun -N1 ibstat\n":               "",
		"# ncclscope collect on kite5: ibstat\n":        "kite5",
		"ada@kite3:~$ lsmod\nada@kite4:~$ ibstat\n":     "",
		"ada@kite3:~$ mpirun -np 2 ./all_reduce_perf\n": "",
	} {
		if got := documentsOf(t, before+sampleIbstat).Host; got != want {
			t.Errorf("after %q the host is %q, want %q", before, got, want)
		}
	}
	on := func(host string) string {
		return changeLines(sampleIbstat, func(line string) string { return host + ": " + line }) + "\n"
	}
	if got := documentsOf(t, on("kite6")).Host; got != "kite6" {
		t.Errorf("under pdsh the host is %q", got)
	}
	wantProblem(t, documentsOf(t, on("kite6")+on("kite7")), "several hosts")
}

const sampleScript = `#!/bin/bash
# NCCL_P2P_DISABLE=1
export NCCL_DEBUG=WARN
export NCCL_DEBUG=INFO TORCH_NCCL_BLOCKING_WAIT="1"  # for now
export NCCL_IB_HCA=$HCAS
NCCL_NET=AWS Libfabric
srun --export=ALL,NCCL_CROSS_NIC=0 \
    bash -c "NCCL_PROTO=^LL python train.py"
`

func TestSettings(t *testing.T) {
	for text, want := range map[string]string{
		sampleScript: "NCCL_DEBUG=INFO;TORCH_NCCL_BLOCKING_WAIT=1;NCCL_NET=AWS Libfabric;NCCL_CROSS_NIC=0;NCCL_PROTO=^LL",
		"NCCL_IB_HCA==mlx5_0,mlx5_1:1\nNCCL_SOCKET_IFNAME=\n":      "NCCL_IB_HCA==mlx5_0,mlx5_1:1;NCCL_SOCKET_IFNAME=",
		"++ export 'NCCL_ALGO=Tree'":                               "NCCL_ALGO=Tree",
		"mpiexec -genv RCCL_MSCCL_ENABLE 0 ./app":                  "RCCL_MSCCL_ENABLE=0",
		"docker run -e NCCL_SHM_DISABLE=1 image":                   "NCCL_SHM_DISABLE=1",
		"$ NCCL_ALGO=Ring ./all_reduce_perf":                       "NCCL_ALGO=Ring",
		"I ran this:\nNCCL_ALGO=Ring torchrun train.py":            "NCCL_ALGO=Ring",
		"export NCCL_ALGO=Ring\nunset NCCL_ALGO":                   "",
		"Could you try this:\n```\nexport NCCL_P2P_DISABLE=1\n":    "",
		"NCCL_P2P_DISABLE=1 fixes the hang.":                       "",
		"Have you set NCCL_ALGO=Ring or export NCCL_PROTO=LL?":     "",
		"mpirun with NCCL_ALGO=Ring is slower":                     "",
		"`NCCL_IB_DISABLE=1` made no difference":                   "",
		"$ grep NCCL_ALGO=Ring job.sh":                             "",
		"error (run with NCCL_DEBUG=INFO for details)":             "",
		"Please run:\nexport NCCL_ALGO=Ring\nexport NCCL_PROTO=LL": "",
	} {
		if got := settingsText(documentsOf(t, text).Settings); got != want {
			t.Errorf("%q sets %q, want %q", text, got, want)
		}
	}
}

func settingsText(settings []parsed.Setting) string {
	var pairs []string
	for _, setting := range settings {
		pairs = append(pairs, setting.Name+"="+setting.Value)
	}
	return strings.Join(pairs, ";")
}

func TestSettingsStayWithTheirRun(t *testing.T) {
	run := sampleRun(parse.AllReduce, 2).String()
	docs := documentsOf(t, "export NCCL_DEBUG=WARN\n$ NCCL_ALGO=Ring ./all_reduce_perf\n"+run+"$ export NCCL_PROTO=LL\n$ ./all_reduce_perf\n"+run+"And after the repair:\n"+run)
	got := []string{settingsText(docs.Settings)}
	for _, table := range docs.Tables {
		got = append(got, settingsText(table.Settings))
	}
	wantFacts(t, got, []string{"NCCL_DEBUG=WARN", "NCCL_DEBUG=WARN;NCCL_ALGO=Ring", "NCCL_DEBUG=WARN;NCCL_PROTO=LL", "NCCL_DEBUG=WARN;NCCL_PROTO=LL"})
	docs = documentsOf(t, "$ NCCL_ALGO=Ring ./all_reduce_perf\n"+run+"Without the variable:\n"+run)
	wantFacts(t, docs.Tables[1].Settings, nil)
	docs = documentsOf(t, "export NCCL_P2P_DISABLE=0\n"+sampleRun(parse.AllReduce, 2).banner()+"export NCCL_P2P_DISABLE=1\n"+run)
	wantFacts(t, settingsText(docs.Tables[1].Settings), "NCCL_P2P_DISABLE=1")
}
