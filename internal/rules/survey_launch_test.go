package rules

import (
	"slices"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/fixtures"
)

func TestALaunchBeforeARepairIsStillReported(t *testing.T) {
	again := func(l ringLog) string {
		return strings.NewReplacer(":7", ":9", "commId 0x", "commId 0xf").Replace(l.String())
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
	})
}

func TestAHealthyRunHidesNoFault(t *testing.T) {
	alarms := func(files map[string]string) (ids []string) {
		for _, f := range filter(diagnose(t, scenario{files: files}), isAlarm) {
			ids = append(ids, f.Rule)
		}
		return ids
	}
	healthy := generatedLog(t, fixtures.Job{Seed: 1})
	for _, fault := range []fixtures.Fault{fixtures.NoGDROnNode, fixtures.NoGDR, fixtures.Sockets, fixtures.WrongResults, fixtures.Crash, fixtures.Straggler} {
		faulty := generatedLog(t, fixtures.Job{Fault: fault, Seed: 2})
		alone := alarms(map[string]string{"b.log": faulty})
		if len(alone) == 0 {
			t.Errorf("%s raises no alarm", fault)
		}
		for _, files := range []map[string]string{{"a.log": healthy, "b.log": faulty}, {"b.log": faulty + healthy}} {
			if both := alarms(files); slices.ContainsFunc(alone, func(id string) bool { return !slices.Contains(both, id) }) {
				t.Errorf("%s: %v alone, and %v beside a healthy run in %d files", fault, alone, both, len(files))
			}
		}
	}
}

func TestFaultsThatNoLogShows(t *testing.T) {
	table := sweep{hosts: twoHosts, busbw: flatAt(40)}.String()
	runScenarios(t, []scenario{
		{name: "a dump beside a table", log: sweep{hosts: twoHosts, busbw: flatAt(10)}.String(), files: beside(strings.ReplaceAll(xmlDump{gpus: 8, nvswitch: true}.String(), `gdr="1"/>`, `gdr="0"/>`)),
			want: []want{{rule: "gdr-unused"}, {rule: "busbw-below-expected", causedBy: "gdr-unused"}}},
		{name: "a variable from the command line", log: table, env: []string{"NCCL_PROTO=LL"}, want: []want{{rule: "debug-env-forced", says: "given with --env"}}},
	})
}

func TestEachLaunchKeepsTheTopologyThatItLogged(t *testing.T) {
	launch := func(back string) ringLog {
		return ringLog{hosts: oneHost, gpus: 2, lines: []string{
			setTo("NCCL_TOPO_FILE", "/etc/site.xml"),
			"=== System : maxBw 240.0 totalBw 240.0 ===", "CPU/0-0 (1/1/2)",
			"+ PCI[24.0] - GPU/0-11000 (0)", "              + NVL[240.0] - GPU/0-21000",
			"+ PCI[24.0] - GPU/0-21000 (1)", "              + NVL[" + back + "] - GPU/0-11000",
			"==========================================",
		}}
	}
	later := strings.NewReplacer(":7", ":9", "commId 0x", "commId 0xf").Replace(launch("20.0").String())
	runScenarios(t, []scenario{{name: "the second is lopsided", files: map[string]string{"a.log": launch("240.0").String(), "b.log": later},
		want: []want{{rule: "topo-file-wrong", says: "the launch at b.log:"}}}})
}
