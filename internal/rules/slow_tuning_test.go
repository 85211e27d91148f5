package rules

import (
	"testing"
)

func TestTuningRules(t *testing.T) {
	node := func(channels int, lines ...string) string {
		return ringLog{hosts: oneHost, channels: channels, lines: lines}.String()
	}
	h100, a100 := []string{"gpu=H100"}, []string{"gpu=A100"}
	nvlsOff, audit := setTo("NCCL_NVLS_ENABLE", "0."), []want{{rule: "env-audit", severity: Note}}
	runScenarios(t, []scenario{
		{name: "capped", log: node(4, setTo("NCCL_MAX_NCHANNELS", "4.")), assume: a100, want: []want{{rule: "channels-capped", says: "NCCL_MAX_NCHANNELS=4 holds"}}},
		{name: "a cap that does not bind", log: node(8, setTo("NCCL_MAX_CTAS", "12.")), assume: a100},
		{name: "PCIe has few channels anyway", log: node(2, setTo("NCCL_MAX_NCHANNELS", "2.")), assume: []string{"gpu=L40S"}},
		{name: "a minimum", log: node(8, setTo("NCCL_MIN_NCHANNELS", "8.")), assume: a100},

		{name: "NVLS turned off", log: node(24, nvlsOff), assume: h100, want: []want{{rule: "nvls-off", severity: Warning}}},
		{name: "NVLS turned off, GPUs known by their channels", log: node(24, nvlsOff), want: []want{{rule: "nvls-off"}}},
		{name: "no multicast from the driver", log: node(24, "NVLS multicast support is not available on dev #"), assume: h100,
			want: []want{{rule: "nvls-off", hosts: oneHost, says: "fabricmanager"}}},
		{name: "NVLS off on four nodes", log: ringLog{hosts: []string{"elm1", "elm2", "elm3", "elm4"}, between: viaGDR, lines: []string{nvlsOff}}.String(), assume: h100,
			want: []want{{rule: "nvls-off", severity: Note}}},
		{name: "A100s have no NVLS", log: ringLog{hosts: oneHost, channels: 24, inside: "P2P/IPC/read", lines: []string{"NVLS multicast support is not available on dev #"}}.String()},
		{name: "four GPUs gain nothing", log: ringLog{hosts: oneHost, gpus: 4, lines: []string{nvlsOff}}.String(), assume: h100, want: audit},

		{name: "a forced algorithm", log: node(24, setTo("NCCL_ALGO", "Tree")), want: []want{{rule: "debug-env-forced", severity: Warning, says: "Unset NCCL_ALGO"}}},
		{name: "forced on the command line", log: sweep{hosts: oneHost, busbw: flatAt(230), command: "mpirun -np 8 -x NCCL_PROTO=Simple ./all_reduce_perf"}.String(),
			want: []want{{rule: "debug-env-forced", says: "NCCL_PROTO=Simple"}}},
		{name: "Ring on two nodes", log: sweep{hosts: twoHosts, busbw: flatAt(185)}.String(), env: []string{"NCCL_ALGO=Ring"}, want: []want{{rule: "debug-env-forced", severity: Note}}},
		{name: "LL128 excluded", log: node(24, setTo("NCCL_PROTO", "^LL128")), want: audit},
		{name: "the AWS plugin's protocol", log: node(24, `NET/OFI Setting NCCL_PROTO to "simple"`, setTo("NCCL_PROTO", "simple"))},
		{name: "site settings", log: node(24, setTo("NCCL_SOCKET_IFNAME", "eno1"), setTo("NCCL_CROSS_NIC", "0."), setTo("NCCL_IB_GID_INDEX", "3."))},
	})
}

func TestLL128Unsupported(t *testing.T) {
	forced := func(value, inside, between string) string {
		return ringLog{hosts: twoHosts, inside: inside, between: between, lines: []string{setTo("NCCL_PROTO", value)}}.String()
	}
	a100, unsafe := []string{"gpu=A100"}, want{rule: "ll128-unsupported", severity: Error}
	runScenarios(t, []scenario{
		{name: "over sockets", log: forced("LL128", "", viaSocket), assume: []string{"gpu=A100", "net=socket"}, want: []want{unsafe, {rule: "socket-fallback", severity: Note}}},
		{name: "by excluding another", log: forced("^LL", "P2P/IPC", viaGDR), assume: []string{"gpu=L40S"}, want: []want{unsafe}},
		{name: "without GPUDirect RDMA", log: forced("LL128", "", viaHost), assume: a100, want: []want{unsafe, {rule: "gdr-unused"}}},
		{name: "through host memory, GPU unknown", log: ringLog{hosts: oneHost, inside: viaSHM, lines: []string{setTo("NCCL_PROTO", "LL128")}}.String(), want: []want{unsafe}},
		{name: "Hopper before NCCL allowed it", log: sweep{hosts: oneHost, gpu: h100SXM, busbw: flatAt(330)}.String(), assume: []string{"nccl=2.12.12"}, env: []string{"NCCL_PROTO=LL128"}, want: []want{unsafe}},
		{name: "where NCCL would use it", log: forced("LL128", "", viaGDR), assume: a100, want: []want{{rule: "debug-env-forced"}}},
		{name: "excluded", log: forced("^LL128", "P2P/IPC", viaGDR), assume: []string{"gpu=L40S"}, want: []want{{rule: "env-audit"}}},
	})
}

func TestCPUBinding(t *testing.T) {
	bound := func(hosts []string, gpus int, affinity string) string {
		return ringLog{hosts: hosts, gpus: gpus, between: viaGDR, channels: 24, lines: []string{affinity}}.String()
	}
	const empty = "ncclTopoGetCpuAffinity: Affinity for GPU # is empty, ignoring. (GPU affinity = 32-63 ; CPU affinity = 0-31)."
	runScenarios(t, []scenario{
		{name: "several GPUs on one core", log: bound(oneHost, 4, "Setting affinity for GPU # to 04,00000004"), want: []want{{rule: "cpu-binding", hosts: oneHost, says: "CPU 2,34"}}},
		{name: "one core for a rank and its proxy", log: bound(twoHosts, 1, "Setting affinity for GPU # to 5"), want: []want{{rule: "cpu-binding"}}},
		{name: "a core each, on NVLink", log: bound(oneHost, 4, "Setting affinity for GPU # to #"), want: []want{{rule: "cpu-binding", severity: Note}}},
		{name: "a NUMA node", log: bound(twoHosts, 4, "Setting affinity for GPU # to ffff0000")},
		{name: "the far socket, on a slow run", log: bound(oneHost, 8, empty) + sweep{hosts: oneHost, busbw: flatAt(120)}.String(),
			want: []want{{rule: "cpu-binding", says: "far socket"}, {rule: "busbw-below-expected", causedBy: "cpu-binding"}}},
		{name: "the far socket, at no cost", log: bound(oneHost, 8, empty) + sweep{hosts: oneHost, busbw: flatAt(232)}.String()},
	})
}

func TestEnvAudit(t *testing.T) {
	log := ringLog{hosts: oneHost, version: "2.18.5"}.String()
	runScenarios(t, []scenario{
		{name: "a slip", log: log, files: beside("NCCL_SOCKET_IFNAMES=eno1\nNCCL_DEBUG=INFO\n"), want: []want{{rule: "env-audit", severity: Warning, says: "meant to be NCCL_SOCKET_IFNAME"}}},
		{name: "obsolete", log: log, env: []string{"NCCL_LL_THRESHOLD=0"}, want: []want{{rule: "env-audit", severity: Note, says: "NCCL_PROTO took its place"}}},
		{name: "too new", log: log, env: []string{"NCCL_IB_ECE_ENABLE=0"}, want: []want{{rule: "env-audit", says: "from NCCL 2.23 on, and this is 2.18.5"}}},
		{name: "a debugging switch", log: log, env: []string{"NCCL_PXN_DISABLE=1"}, want: []want{{rule: "env-audit", says: "NCCL_PXN_DISABLE=1 is a debugging switch"}}},
		{name: "defaults, site settings and others' variables", log: log, env: []string{"NCCL_IB_DISABLE=0", "NCCL_CROSS_NIC=1", "NCCL_ASYNC_ERROR_HANDLING=1", "NCCL_FASTRAK_NUM_FLOWS=2"}},
	})
}

func TestShortLogs(t *testing.T) {
	bound := func(version, cpus string) string {
		return ringLog{hosts: oneHost, gpus: 1, version: version, lines: []string{"Setting affinity for GPU 0 to " + cpus}}.String()
	}
	sockets := func(filter string) string {
		return ringLog{hosts: twoHosts, gpus: 1, between: viaSocket, lines: []string{"NCCL_IB_HCA set to " + filter, "NET/IB : No device found."}}.String()
	}
	runScenarios(t, []scenario{
		{name: "one core and no network", log: bound("2.27.3", "36"), want: []want{{rule: "cpu-binding", severity: Note, says: "CPU 36"}}},
		{name: "the same digits as a mask", log: bound("2.26.6", "36")},
		{name: "Ring on two nodes", log: ringLog{hosts: twoHosts, between: viaGDR, lines: []string{setTo("NCCL_ALGO", "Ring")}}.String(), want: []want{{rule: "debug-env-forced", severity: Note}}},
		{name: "no verbs library, as 2.30 words it", want: []want{{rule: "socket-fallback", says: "could not load the verbs library"}},
			log: ringLog{hosts: twoHosts, gpus: 1, between: viaSocket, lines: []string{"Count not open libibverbs.so.1"}}.String()},
		{name: "one EFA of four, with nothing said of the GPUs", want: []want{{rule: "nics-underused", says: "takes 4"}},
			log: ringLog{hosts: twoHosts, between: "NET/AWS Libfabric/0/GDRDMA", lines: []string{"NET/OFI Running on p4d.24xlarge platform", "NET/OFI Selected Provider is efa (found 1 nics)"}}.String()},
		{name: "sockets where ports were asked for", log: sockets("mlx5_44"), want: []want{{rule: "socket-fallback", severity: Warning}}},
		{name: "sockets where ports were only left out", log: sockets("^mlx5_4"), want: []want{{rule: "socket-fallback", severity: Note}}},
	})
}
