package rules

import (
	"regexp"
	"testing"
)

func TestAVariableNeverLowersTheBar(t *testing.T) {
	nodes := []string{"elm1", "elm2", "elm3"}
	run := func(busbw float64, conf string) map[string]string {
		return map[string]string{"table.txt": sweep{hosts: nodes, busbw: flatAt(busbw)}.String(), "nccl.conf": conf + "\n"}
	}
	runScenarios(t, []scenario{
		{name: "one NIC of four", files: run(24, "NCCL_IB_HCA=mlx5_0"), assume: fourNICs, want: []want{{rule: "nics-underused", says: "1 of 4 NICs"}}},
		{name: "three NICs of four", files: run(70, "NCCL_IB_HCA=mlx5_0,mlx5_1,mlx5_2\nNCCL_CROSS_NIC=1"), assume: fourNICs,
			want: []want{{rule: "limiting-variable", says: "Unset NCCL_IB_HCA, unless"}}},
		{name: "all four", files: run(95, "NCCL_IB_HCA=mlx5_0,mlx5_1,mlx5_2,mlx5_3"), assume: fourNICs},
		{name: "as fast as without", files: run(95, "NCCL_IB_HCA=mlx5_0,mlx5_1,mlx5_2"), assume: fourNICs},
	})
}

func TestGDROnOnlySomeGPUs(t *testing.T) {
	log := ringLog{hosts: twoHosts, between: viaGDR, listed: 4, nics: 4, channels: 8}.String()
	without := func(hosts string) string {
		return regexp.MustCompile(`(?m)^(`+hosts+`:.* via NET/IB/[1-3])/GDRDMA`).ReplaceAllString(log, "$1")
	}
	runScenarios(t, []scenario{
		{name: "on one host", log: without("elm2"), want: []want{{rule: "gdr-missing-on-node", hosts: []string{"elm2"}, says: "only some connections"}}},
		{name: "one line has lost its end", log: log + "elm2:700:750 [0] NCCL INFO Channel 09/0 : 0[0] -> 8[0] [receive] via NET/IB/0\n"},
		{name: "alike on both", log: without("elm[12]")},
	})
}
