package rules

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/internal/fleet/fleettest"
)

func withFiles(files map[string]string, more ...string) map[string]string {
	files = maps.Clone(files)
	for i := 0; i < len(more); i += 2 {
		files[more[i]] = more[i+1]
	}
	return files
}

const threeLeaves = `# the rack plan
SwitchName=leaf1 Nodes=gpu[01-03]
switchname=leaf2 nodes=gpu[04-05],\
gpu06
SwitchName=leaf3 Nodes=gpu[07-09] LinkSpeed=400 # new
SwitchName=spine Switches=leaf[1-3]
`

func TestSlowHost(t *testing.T) {
	hosts := fleettest.Hosts(5)
	pairs := func(slow float64) map[string]string {
		return fleettest.AllPairs(hosts, fleettest.SlowWith("gpu03", slow, 460))
	}
	run := func(busbw float64, hosts ...string) string { return fleettest.Run{Hosts: hosts, BusBW: busbw}.String() }
	dies := func(hosts ...string) string {
		header, _, _ := strings.Cut(run(460, hosts...), "#  Rank")
		return header + hosts[0] + ": Test NCCL failure common.cu:1005 'internal error - please report this issue'\n"
	}
	known, third := []string{"nics=8", "nic-gbps=400"}, []string{"gpu03"}

	// The slow runs had another setting, which only the file beside each shows.
	besideRuns, inFolders := map[string]string{}, map[string]string{}
	broken, labelled := map[string]string{}, map[string]string{}
	for name, log := range pairs(230) {
		env := "NCCL_IB_QPS_PER_CONNECTION=" + map[bool]string{false: "4", true: "1"}[strings.Contains(name, "gpu03")] + "\n"
		besideRuns[name], besideRuns[strings.TrimSuffix(name, "log")+"env"] = log, env
		inFolders[name+"/out.log"], inFolders[name+"/job.sh"] = log, "#!/bin/bash\nexport "+env
		labelled[name] = "export NCCL_GRAPH_FILE=/tmp/" + name + "/graph.xml\n" + log
		if broken[name] = log; strings.Contains(name, "gpu03") {
			header, _, _ := strings.Cut(log, "#  Rank")
			broken[name] = header + "gpu03: Test NCCL failure common.cu:1005 'internal error - please report this issue'\n"
		}
	}
	runScenarios(t, []scenario{
		{name: "all pairs", files: pairs(368), want: []want{{rule: "slow-host", severity: Warning, hosts: third, says: "The 4 runs of gpu03 reach 368"}}},
		{name: "a partner that ran only with the slow host is not blamed", files: withFiles(pairs(200), "x.log", run(200, "gpu03", "gpu09")),
			want: []want{{rule: "slow-host", severity: Error, hosts: third}}},
		{name: "one slow pair", want: []want{{rule: "slow-host", hosts: []string{"c", "d"}, says: "cannot tell which"}},
			files: map[string]string{"1": run(460, "a", "b"), "2": run(200, "c", "d"), "3": run(460, "e", "f")}},
		{name: "ordinary scatter", files: pairs(428)},
		{name: "settings in a file beside each run", files: besideRuns},
		{name: "settings in each run's folder", files: inFolders},
		{name: "a path that differs for every run", files: labelled, want: []want{{rule: "slow-host", hosts: third}}},
		{name: "settings saved on the slow host hold for all runs", files: withFiles(pairs(300), "env-gpu03.txt", "NCCL_IB_TC=106\n"),
			want: []want{{rule: "slow-host", hosts: third}}},
		{name: "runs that die before they list their hosts", files: broken,
			want: []want{{rule: "slow-host", hosts: third, says: "fails with every partner"},
				{rule: "unexplained-failure", causedBy: "slow-host", says: "3 other launches"}}},
		{name: "a failure that is not the slow host's stands first",
			files: withFiles(pairs(368), "train.log", "Traceback (most recent call last):\n"+
				"  File \"/app/train.py\", line 9, in main\n"+
				cast(1, 2)[1].prints("KeyError: 'lr'")+cast(1, 2)[1].exits(1)),
			want: []want{{rule: "app-error"}, {rule: "slow-host"}}},
		{name: "every host that reports an error is named",
			want:  []want{{rule: "unexplained-failure", says: "on gpu[01,04],"}},
			files: map[string]string{"1": dies("gpu01", "gpu02"), "2": dies("gpu04", "gpu05")}},
		{name: "with the hardware known", files: pairs(150), assume: known,
			want: []want{{rule: "slow-host"}, {rule: "busbw-below-expected", causedBy: "slow-host"}}},
		{name: "a fleet that is even and slow", files: fleettest.AllPairs(hosts, fleettest.SlowWith("", 0, 150)), assume: known,
			want: []want{{rule: "busbw-below-expected", says: "The whole fleet reaches 150"}}},
		{name: "a slow host does not explain a slow fleet", files: fleettest.AllPairs(hosts, fleettest.SlowWith("gpu03", 100, 150)), assume: known,
			want: []want{{rule: "slow-host"}, {rule: "busbw-below-expected", says: "The whole fleet"}}},
	})
}

func TestSwitchesAreNamed(t *testing.T) {
	hosts := fleettest.Hosts(9)
	below := func(host string) bool { return host >= "gpu07" }
	slowIf := func(isSlow func(a, b string) bool) map[string]string {
		return fleettest.AllPairs(hosts, func(a, b string) float64 { return map[bool]float64{false: 460, true: 300}[isSlow(a, b)] })
	}
	uplinks := slowIf(func(a, b string) bool { return below(a) != below(b) })
	const yaml = `---
- topology: racks
  block:
    blocks: [{block: all, nodes: "gpu[01-09]"}]
- topology: fabric
  cluster_default: true
  tree:
    switches:
      - switch: east
        nodes: gpu[01-06]
      - switch: west
        nodes: gpu[07-09]
`
	var fabric strings.Builder
	for leaf := range 3 {
		fmt.Fprintf(&fabric, "\nvendid=0x2c9\ndevid=0xd2f2\nswitchguid=0xa%d(a%[1]d)\nSwitch\t65 \"S-00a%[1]d\"\t\t# \"MF0;ib%[1]d:MQM9700/U1\" enhanced port 0 lid 4 lmc 0\n", leaf)
		for port, host := range hosts[3*leaf : 3*leaf+3] {
			rate := map[bool]string{false: "4xNDR", true: "2xNDR"}[host == "gpu05"]
			fmt.Fprintf(&fabric, "[%d]\t\"H-00b%d\"[1](b1) \t\t# \"%s mlx5_0\" lid 9 %s\n", port+1, port, host, rate)
		}
		fabric.WriteString("[65]\t\"H-00c1\"[1](c1) \t\t# \"Mellanox Technologies Aggregation Node\" lid 7 4xNDR\n")
	}
	runScenarios(t, []scenario{
		{name: "no map", files: uplinks, want: []want{{rule: "slow-between-groups", says: "Add Slurm's topology.conf"}}},
		{name: "topology.conf", files: withFiles(uplinks, "topology.conf", threeLeaves),
			want: []want{{rule: "slow-between-groups", says: "uplinks of leaf3:"}}},
		{name: "topology.yaml overrides it", files: withFiles(uplinks, "topology.conf", threeLeaves, "topology.yaml", yaml),
			want: []want{{rule: "slow-between-groups", says: "uplinks of east and west:"}}},
		{name: "ibnetdiscover", files: withFiles(uplinks, "fabric.txt", fabric.String()),
			want: []want{{rule: "slow-between-groups", says: "gpu[01-06] (below ib0 and ib1)"}}},
		{name: "groups that the map does not have", want: []want{{rule: "slow-between-groups", says: "do not follow the switch map"}},
			files: withFiles(slowIf(func(a, b string) bool { return a >= "gpu06" != (b >= "gpu06") }), "topology.conf", threeLeaves)},
		{name: "all hosts of a switch", want: []want{{rule: "slow-host", hosts: hosts[6:], says: "Look at leaf3 first"}},
			files: withFiles(slowIf(func(a, b string) bool { return below(a) || below(b) }), "topology.conf", threeLeaves)},
		{name: "a link at half its width", want: []want{{rule: "slow-host", says: "port 2 of ib1 runs at 2xNDR"}},
			files: withFiles(fleettest.AllPairs(hosts, fleettest.SlowWith("gpu05", 300, 460)), "fabric.txt", fabric.String())},
		{name: "a slow link", want: []want{{rule: "slow-link", hosts: []string{"gpu02", "gpu06"}, says: "gpu02 on leaf1 with gpu06 on leaf2"}},
			files: withFiles(slowIf(func(a, b string) bool { return a == "gpu02" && b == "gpu06" }), "topology.conf", threeLeaves)},
	})
}

func TestSlowRailAndScatter(t *testing.T) {
	onRails := func(isSlow func(rail int, host string) bool) map[string]string {
		files, hosts := map[string]string{}, fleettest.Hosts(5)
		for rail := range 3 {
			for i, host := range hosts {
				run := fleettest.Run{Hosts: []string{host, hosts[(i+1)%5]}, GPUs: 1, BusBW: 48, Variables: fmt.Sprint("NCCL_IB_HCA==mlx5_", rail)}
				if isSlow(rail, run.Hosts[0]) || isSlow(rail, run.Hosts[1]) {
					run.BusBW = 36
				}
				files[fmt.Sprint(host, "-", rail)] = run.String()
			}
		}
		return files
	}
	pairs := 0
	runScenarios(t, []scenario{
		{name: "one NIC", files: onRails(func(rail int, host string) bool { return rail == 1 && host == "gpu04" }),
			want: []want{{rule: "slow-rail", hosts: []string{"gpu04"}, says: "gpu04 is slow on mlx5_1"}}},
		{name: "a whole rail", files: onRails(func(rail int, _ string) bool { return rail == 2 }),
			want: []want{{rule: "slow-rail", says: "The rail of mlx5_2 is slow on all hosts"}}},
		{name: "every NIC of a host", files: onRails(func(_ int, host string) bool { return host == "gpu04" }),
			want: []want{{rule: "slow-host", hosts: []string{"gpu04"}}}},
		{name: "scatter", want: []want{{rule: "fleet-scatter", says: "Drain no host"}},
			files: fleettest.AllPairs(fleettest.Hosts(10), func(_, _ string) float64 {
				pairs++
				return map[bool]float64{false: 460, true: 300}[pairs%7 == 0]
			})},
	})
}
