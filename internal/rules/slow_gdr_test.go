package rules

import (
	"strings"
	"testing"
)

func TestGDRRules(t *testing.T) {
	staged := ringLog{hosts: twoHosts, between: viaHost, listed: 8}
	with := func(l ringLog, lines ...string) string {
		l.lines = lines
		return l.String()
	}
	oneLacks := ringLog{hosts: []string{"elm1", "elm2", "elm3"}, between: viaGDR, edit: replacing("elm2", "/GDRDMA", "")}
	sendsOnly := ringLog{hosts: twoHosts, gpus: 4, version: "2.14.3", between: viaHost, without: "[receive]"}
	const distance = "GPU Direct RDMA Disabled for GPU 11000 / HCA 0 (distance 7 > 4)"
	runScenarios(t, []scenario{
		{name: "healthy", log: ringLog{hosts: twoHosts, between: viaGDR, listed: 8}.String(), files: beside(hgxMatrix)},
		{name: "one host lacks it", log: oneLacks.String(),
			want: []want{{rule: "gdr-missing-on-node", severity: Error, hosts: []string{"elm2"}, says: "On elm2, run modprobe nvidia-peermem"}}},
		{name: "a host without network lines is not blamed",
			log: ringLog{hosts: twoHosts, between: viaGDR}.String() + "elm9:1:1 [0] NCCL INFO Channel 00/0 : 16[0] -> 17[1] via P2P/CUMEM\n"},
		{name: "a lone GPU with DMA-BUF is probably just far",
			log:  ringLog{hosts: twoHosts, gpus: 1, between: viaGDR, lines: []string{"DMA-BUF is available on GPU device 0"}, edit: replacing("elm1", "/GDRDMA", "")}.String(),
			want: []want{{rule: "gdr-too-far", hosts: oneHost, says: "probably"}}},
		{name: "no host has it, with NICs beside the GPUs", log: staged.String(), files: beside(hgxMatrix),
			want: []want{{rule: "gdr-unused", severity: Error, hosts: twoHosts, says: "distance is not the reason"}}},
		{name: "no host has it, topology unknown", log: staged.String(), want: []want{{rule: "gdr-unused", severity: Warning}}},
		{name: "turned off", log: with(staged, setTo("NCCL_NET_GDR_LEVEL", "LOC")),
			want: []want{{rule: "gdr-unused", severity: Error, says: "Unset NCCL_NET_GDR_LEVEL"}}},
		{name: "an old release misses the loaded module", log: staged.String(),
			files: beside("Module                  Size  Used by\nnvidia_peermem         16384  0\n"),
			want:  []want{{rule: "gdr-unused", says: "upgrade to NCCL 2.23"}}},
		{name: "a machine without switches", log: ringLog{hosts: twoHosts, gpus: 4, inside: viaSHM, between: viaHost}.String(),
			want: []want{{rule: "gdr-unused", severity: Note}}},
		{name: "send lines alone say nothing of PCIe GPUs", log: sendsOnly.String()},
		{name: "send lines are enough with NVLink", log: sendsOnly.String(), assume: []string{"gpu=A100"}, want: []want{{rule: "gdr-unused"}}},
		{name: "GeForce cards never have it", log: staged.String(), assume: []string{"gpu=RTX 4090"}},
		{name: "only the rings' summary", assume: []string{"gpu=H100"},
			log:  with(ringLog{hosts: twoHosts, version: "2.26.2", listed: 8, without: " via "}, "Connected all rings, use ring PXN 0 GDR 0"),
			want: []want{{rule: "gdr-unused", severity: Warning, hosts: []string{}, says: "At least one host"}}},
		{name: "that summary on one node", assume: []string{"gpu=H100"}, log: with(ringLog{hosts: oneHost, version: "2.26.2", listed: 8}, "Connected all rings, use ring PXN 0 GDR 0")},
		{name: "a dump alone", files: beside(strings.ReplaceAll(xmlDump{gpus: 4}.String(), `"131072" gdr="1"`, `"131072" gdr="0"`)),
			want: []want{{rule: "gdr-unused", severity: Error}}},
		{name: "a healthy dump alone", files: beside(xmlDump{gpus: 8, nvswitch: true}.String())},

		{name: "too far by the log", log: with(ringLog{hosts: twoHosts, gpus: 2, between: viaHost}, distance),
			want: []want{{rule: "gdr-too-far", severity: Warning, hosts: twoHosts, says: "NCCL_NET_GDR_LEVEL=SYS"}}},
		{name: "the GPU in use is not the one beside the NIC", log: ringLog{hosts: twoHosts, gpus: 1, between: viaHost}.String(),
			files: beside(smiMatrix(2, 1, always("SYS"), func(gpu, _ int) string { return []string{"SYS", "PIX"}[gpu] })),
			want:  []want{{rule: "gdr-too-far", says: "The topology puts the CPU between"}}},
		{name: "far pairs that carry nothing", log: with(ringLog{hosts: twoHosts, between: viaGDR}, distance)},
		{name: "a matrix alone with far NICs", files: beside(smiMatrix(2, 1, always("NODE"), always("NODE"))), want: []want{{rule: "gdr-too-far", severity: Note}}},

		{name: "a flat matrix alone", files: beside(smiMatrix(8, 8, always("NV18"), always("PHB"))), want: []want{{rule: "flat-topology", severity: Warning}}},
		{name: "a flat dump alone", files: beside(xmlDump{gpus: 8, nvswitch: true, flat: true}.String()), want: []want{{rule: "flat-topology"}}},
		{name: "flat, with its consequence beneath", log: with(staged, distance), files: beside(smiMatrix(8, 8, always("NV12"), always("PHB"))),
			want: []want{{rule: "flat-topology", severity: Error}, {rule: "gdr-too-far", causedBy: "flat-topology"}}},
		{name: "flat, and mended by a topology file", log: ringLog{hosts: twoHosts, between: viaGDR}.String(), files: beside(smiMatrix(8, 8, always("NV18"), always("PHB")))},

		{name: "pooled buffers", log: ringLog{hosts: twoHosts, between: viaGDR + "/Shared"}.String(),
			want: []want{{rule: "shared-is-pooled-buffer", severity: Note, says: "32 connections"}}},
	})
}
