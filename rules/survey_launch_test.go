package rules

import (
	"strings"
	"testing"
)

func TestALaunchBeforeARepairIsStillReported(t *testing.T) {
	again := func(l ringLog, pairs ...string) string {
		return strings.NewReplacer(append(pairs, ":7", ":9", "commId 0x", "commId 0xf")...).Replace(l.String())
	}
	healthy := ringLog{hosts: twoHosts, between: viaGDR}
	oneStaged := ringLog{hosts: twoHosts, between: viaGDR, edit: replacing("elm2", "/GDRDMA", "")}
	switchedOff := ringLog{hosts: twoHosts, between: viaHost, lines: []string{setTo("NCCL_NET_GDR_LEVEL", "LOC")}}
	runScenarios(t, []scenario{
		{name: "in one file", log: oneStaged.String() + again(healthy),
			want: []want{{rule: "gdr-missing-on-node", hosts: []string{"elm2"}, says: "A later launch"}}},
		{name: "in two files", files: map[string]string{"after.log": again(healthy), "before.log": oneStaged.String()},
			want: []want{{rule: "gdr-missing-on-node", hosts: []string{"elm2"}, says: "That is the launch at before.log:"}}},
		{name: "turned off for a comparison", files: map[string]string{"a.log": again(healthy), "b.log": switchedOff.String()},
			want: []want{{rule: "gdr-unused", hosts: twoHosts, says: "NCCL_NET_GDR_LEVEL=LOC turns it off"}}},
		{name: "two healthy launches", log: healthy.String() + again(healthy)},
		{name: "other GPUs, which may be farther from the NICs", log: oneStaged.String() + again(healthy, "busId ", "busId 1")},
	})
}
