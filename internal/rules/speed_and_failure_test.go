package rules

import (
	"strings"
	"testing"
)

func TestSpeedIsDeferredOnlyInTheLaunchThatFailed(t *testing.T) {
	elsewhere := []string{"fir1", "fir2"}
	onTCP := func(hosts []string) string {
		return ringLog{hosts: hosts, between: "NET/Socket/0", iface: "ib0"}.String()
	}
	again := strings.NewReplacer(":7", ":9", "commId 0x", "commId 0xf").Replace
	healthy := ringLog{hosts: twoHosts, between: viaGDR}.String()
	crash := "[rank3]: Traceback (most recent call last):\n[rank3]:   File \"/app/train.py\", line 9, in main\n" +
		"[rank3]: KeyError: 'lr'\n"
	outOfTime := strings.ReplaceAll(timeLimit, "oak1", "elm1")
	cancelled := strings.ReplaceAll(outOfTime, " DUE TO TIME LIMIT", "")
	failure, stop := want{rule: "app-error"}, want{rule: "job-stopped", severity: Error}
	slow, deferred := want{rule: "socket-fallback", severity: Error}, want{rule: "socket-fallback", severity: Note}
	skipped := want{rule: "check-skipped"}
	both := func(a, b string) map[string]string { return map[string]string{"a.log": a, "b.log": b} }

	runScenarios(t, []scenario{
		{name: "the slow launch failed", log: onTCP(twoHosts) + crash, want: []want{failure, deferred}},
		{name: "another launch failed", files: both(healthy+crash, onTCP(elsewhere)),
			want: []want{failure, slow, skipped}},
		{name: "another failed on the same hosts", files: both(healthy+crash, again(onTCP(twoHosts))),
			want: []want{failure, slow}},
		{name: "the one that ran is not the slow one", files: both(onTCP(twoHosts)+crash, again(healthy)),
			want: []want{failure, deferred}},
		{name: "a slow job meets its time limit", log: onTCP(twoHosts) + outOfTime,
			want: []want{slow, {rule: "job-stopped", severity: Error, causedBy: "socket-fallback", says: "First see"}}},
		{name: "another job meets its time limit", files: both(healthy+outOfTime, onTCP(elsewhere)),
			want: []want{stop, slow}},
		{name: "a slow job is cancelled", log: onTCP(twoHosts) + cancelled, want: []want{stop, slow}},
	})
}

func TestACollapsedBenchmarkExplainsItsTimeLimit(t *testing.T) {
	cutOff := func(busbw float64) string {
		table := sweep{hosts: oneHost, gpu: "NVIDIA L40S", busbw: flatAt(busbw)}.String()
		rows, _, _ := strings.Cut(table, "# Out of bounds")
		return rows + strings.ReplaceAll(timeLimit, "oak1", oneHost[0])
	}
	runScenarios(t, []scenario{
		{name: "no layout is that slow", log: cutOff(0.02),
			want: []want{{rule: "busbw-below-expected"}, {rule: "job-stopped", causedBy: "busbw-below-expected"}}},
		{name: "a poor layout may be", log: cutOff(1.5), want: []want{{rule: "job-stopped"}}},
	})
}
