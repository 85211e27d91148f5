package rules

import (
	"fmt"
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

func TestSlowHost(t *testing.T) {
	// pairs writes a run for each pair of host numbers, slow where host 3 takes part.
	pairs := func(slow float64, numbers ...[2]int) map[string]string {
		files := map[string]string{}
		for _, pair := range numbers {
			busbw := 185.0
			if pair[0] == 3 || pair[1] == 3 {
				busbw = slow
			}
			files[fmt.Sprint(pair)] = sweep{hosts: []string{fmt.Sprint("elm", pair[0]), fmt.Sprint("elm", pair[1])}, busbw: flatAt(busbw)}.String()
		}
		return files
	}
	all := [][2]int{{1, 2}, {1, 3}, {2, 3}, {1, 4}, {2, 4}, {3, 4}}
	runScenarios(t, []scenario{
		{name: "all pairs", files: pairs(95, all...), want: []want{{rule: "slow-host", hosts: []string{"elm3"}, says: "In 3 runs"}}},
		{name: "a partner that ran only with the slow host is cleared", files: pairs(95, append(all, [2]int{3, 5})...), want: []want{{rule: "slow-host", hosts: []string{"elm3"}}}},
		{name: "one slow pair", files: pairs(95, [2]int{1, 2}, [2]int{3, 4}, [2]int{5, 6}), want: []want{{rule: "slow-host", hosts: []string{"elm3", "elm4"}, says: "cannot tell which"}}},
		{name: "ordinary scatter", files: pairs(172, all...)},
		{name: "with the hardware known", files: pairs(95, all...), assume: []string{"nics=8", "nic-gbps=200"},
			want: []want{{rule: "slow-host"}, {rule: "busbw-below-expected", causedBy: "slow-host", says: "2 more tables"}}},
	})
}
