package rules

import (
	"testing"
)

func TestOddOneOut(t *testing.T) {
	hosts := []string{"elm1", "elm2", "elm3", "elm4"}
	fleet := func(line string, edit ...string) string {
		return ringLog{hosts: hosts, gpus: 2, between: viaGDR, lines: []string{line}, edit: replacing("elm3", edit...)}.String()
	}
	// Each host's own run, as a burn-in leaves them.
	separate := func(text func(host string) string) map[string]string {
		files := map[string]string{}
		for _, host := range hosts {
			files[host+".txt"] = text(host)
		}
		return files
	}
	pick := func(host, usual, odd string) string { return map[bool]string{false: usual, true: odd}[host == "elm3"] }
	odd := func(says string, severity Severity) []want {
		return []want{{rule: "odd-one-out", severity: severity, hosts: []string{"elm3"}, says: says}}
	}
	runScenarios(t, []scenario{
		{name: "a variable", want: odd("NCCL_BUFFSIZE", Warning), files: separate(func(host string) string {
			return ringLog{hosts: []string{host}, gpus: 2, lines: []string{setTo("NCCL_BUFFSIZE", pick(host, "8388608.", "65536."))}}.String()
		})},
		{name: "the driver", log: fleet("cudaDriverVersion 12040", "12040", "12020"), want: odd("CUDA 12.2", Note)},
		{name: "a line that one log lacks", log: fleet(setTo("NCCL_IB_TC", "106."), setTo("NCCL_IB_TC", "106."), "")},
		{name: "a variable that differs by design", log: fleet(setTo("NCCL_SOCKET_IFNAME", "eno1"), "to eno1", "to eno2")},
		{name: "the version", want: odd("2.18.5", Warning), files: separate(func(host string) string {
			return ringLog{hosts: []string{host}, gpus: 2, version: pick(host, "2.21.5", "2.18.5")}.String()
		})},
		{name: "the NICs", want: odd("3 × 200 Gb/s", Warning), files: separate(func(host string) string {
			return "kim@" + host + ":~$ ibstatus\n" + pick(host, ibstatus(200, 200, 200, 200), ibstatus(200, 200, 200))
		})},
		{name: "the topology", want: odd("topology", Warning), files: separate(func(host string) string {
			return "kim@" + host + ":~$ nvidia-smi topo -m\n" + pick(host, hgxMatrix, smiMatrix(8, 7, always("NV12"), ownNIC))
		})},
	})
}
