package rules

import "testing"

func TestNICRules(t *testing.T) {
	ib := func(listed, used int, lines ...string) string {
		return ringLog{hosts: twoHosts, inside: "P2P/IPC/read", between: viaGDR, listed: listed, nics: used, channels: 2 * used, lines: lines}.String()
	}
	efa := func(found string) string {
		return ringLog{hosts: twoHosts, inside: "P2P/IPC/read", between: "NET/AWS Libfabric/0/GDRDMA", lines: []string{
			"NET/OFI Running on p4d.24xlarge platform, topology file p4d.xml", "NET/OFI Selected Provider is efa (found " + found + " nics)",
		}}.String()
	}
	pattern := func(edit ...string) string {
		return ringLog{hosts: twoHosts, between: viaGDR, edit: replacing("elm2", edit...),
			lines: []string{"Pattern 4, crossNic 0, nChannels 8, bw 20.000000/20.000000, type NVL/PXN, sameChannels 0"}}.String()
	}
	eight := ibstatus(200, 200, 200, 200, 200, 200, 200, 200)
	runScenarios(t, []scenario{
		{name: "EFA interfaces are not attached", log: efa("2"), want: []want{{rule: "nics-underused", says: "2 of 4 NICs"}}},
		{name: "all EFA interfaces", log: efa("4")},
		{name: "a narrow list against ibstatus", log: ib(2, 2, "NCCL_IB_HCA set to mlx5_0,mlx5_1"), files: beside(eight),
			want: []want{{rule: "nics-underused", hosts: twoHosts, says: "Unset NCCL_IB_HCA"}}},
		{name: "a narrow list against the matrix", log: ib(1, 1), files: beside(hgxMatrix), want: []want{{rule: "nics-underused", says: "1 of 8 NICs"}}},
		{name: "a list that leaves out storage ports", log: ib(2, 2, "NCCL_IB_HCA set to mlx5_0,mlx5_1"), files: beside(ibstatus(200, 200, 25, 25, 25, 25))},
		{name: "listed and idle", log: ib(8, 1), want: []want{{rule: "nics-underused", says: "1 of 8 NICs"}}},
		{name: "half of the listed ports may be second ports", log: ib(8, 4)},
		{name: "one GPU a node", log: ringLog{hosts: twoHosts, gpus: 1, between: viaGDR, listed: 1}.String(), files: beside(eight)},
		{name: "no NVLink", log: ringLog{hosts: twoHosts, between: viaGDR, listed: 8, nics: 1, channels: 2}.String(), assume: []string{"gpu=L40S"}},

		{name: "a slow port carries channels", log: ib(4, 4), files: beside(ibstatus(200, 200, 100, 200)),
			want: []want{{rule: "nic-speed-mixed", says: "NCCL_IB_HCA='^=mlx5_2'"}}},
		{name: "the slow port carries nothing", log: ib(5, 4), files: beside(ibstatus(200, 200, 200, 200, 25, 0))},
		{name: "a dump alone with a slow port", files: beside(xmlDump{gpus: 4, edit: []string{"200000", "100000"}}.String()),
			want: []want{{rule: "nic-speed-mixed", says: "mlx5_3 on this node runs at 100 Gb/s"}}},

		{name: "hosts disagree on crossNic", log: pattern("crossNic 0", "crossNic 1"), want: []want{{rule: "cross-nic-rails", hosts: []string{"elm2"}}}},
		{name: "hosts agree on crossNic", log: pattern()},
	})
}
