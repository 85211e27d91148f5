package rules

import (
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/parse"
)

var fourNICs = []string{"nics=4", "nic-gbps=200"}

func TestMeasurementRules(t *testing.T) {
	table := func(hosts []string, busbw ...float64) string { return sweep{hosts: hosts, busbw: busbw}.String() }
	rising := sweep{hosts: oneHost, last: 16 << 20, busbw: []float64{20, 35, 60}}.String()
	noisy := sweep{hosts: oneHost, busbw: []float64{225, 90, 230, 231}, inPlace: []float64{225, 228, 230, 231}}.String()
	collapse := table(twoHosts, 40, 42, 0.6, 0.5)
	roce := ringLog{hosts: twoHosts, between: viaGDR, listed: 8}.String()
	runScenarios(t, []scenario{
		{name: "normal", log: table(oneHost, flatAt(232)...)},
		{name: "slow", log: table(oneHost, flatAt(150)...), want: []want{{rule: "busbw-below-expected", severity: Warning, says: "Nothing in the inputs shows why"}}},
		{name: "very slow between nodes", log: table(twoHosts, flatAt(20)...), assume: fourNICs, want: []want{{rule: "busbw-below-expected", severity: Error, says: "NCCL_DEBUG=INFO"}}},
		{name: "the NICs are a guess", log: table(twoHosts, flatAt(20)...)},
		{name: "alltoall is held to its own figure", log: sweep{hosts: twoHosts, collective: parse.AllToAll, busbw: flatAt(21)}.String(), assume: fourNICs},

		{name: "still rising", log: rising, want: []want{{rule: "sweep-too-short", says: "16 MiB"}}},
		{name: "short and flat", log: sweep{hosts: oneHost, last: 1 << 30, busbw: flatAt(225)}.String()},
		{name: "a paste that stops short of the last size", log: strings.Replace(strings.Split(rising, "# Out of")[0], "maxBytes 16777216", "maxBytes 8589934592", 1)},
		{name: "a single size", log: sweep{hosts: oneHost, last: 4 << 20, busbw: []float64{20}}.String()},

		{name: "a dip", log: table(oneHost, 200, 140, 20, 30, 228, 230), want: []want{{rule: "busbw-cliff", says: "at 1 GiB to 2 GiB"}}},
		{name: "a small step", log: table(oneHost, 225, 195, 229, 230)},
		{name: "one noisy cell", log: noisy},
		{name: "a dip where latency rules", log: sweep{hosts: oneHost, last: 1 << 30, busbw: []float64{1, 0.3, 4, 8, 15, 30, 50, 80, 110, 140, 170, 200, 215, 224, 226}}.String()},
		{name: "two sweeps", log: table(oneHost, flatAt(232)...) + table(oneHost, 120, 180, 229, 230)},

		{name: "a collapse on RoCE", log: strings.ReplaceAll(roce, ":1/IB", ":1/RoCE") + collapse, want: []want{{rule: "roce-lossy", says: "PFC"}, {rule: "busbw-cliff", causedBy: "roce-lossy"}}},
		{name: "a collapse on InfiniBand", log: roce + collapse, want: []want{{rule: "busbw-cliff", says: "does not recover"}}},
	})
}

func TestTestsNotMPI(t *testing.T) {
	alone := func(host, command string) string {
		return sweep{hosts: []string{host}, busbw: flatAt(231), oneProcess: true, command: command}.String()
	}
	first, second := strings.SplitAfter(alone("elm1", ""), "\n"), strings.SplitAfter(alone("elm2", ""), "\n")
	var interleaved strings.Builder
	for i := range first {
		interleaved.WriteString(first[i] + second[i])
	}
	runScenarios(t, []scenario{
		{name: "tables printed into each other", log: interleaved.String(), want: []want{{rule: "tests-not-mpi", severity: Error, says: "make MPI=1"}}},
		{name: "mpirun starts two and the table lists one", log: alone("elm1", "mpirun -np 2 -H elm1,elm2 ./all_reduce_perf -g 8"), want: []want{{rule: "tests-not-mpi"}}},
		{name: "one after another", log: alone("elm1", "") + alone("elm2", "")},
		{name: "the benchmark's own -n", log: alone("elm1", "mpirun -np 1 ./all_reduce_perf -g 8 -n 50")},
	})
}

func TestJudge(t *testing.T) {
	stagedLog := ringLog{hosts: twoHosts, between: viaGDR, version: "2.11.4", channels: 4, edit: replacing("elm2", "/GDRDMA", "")}.String()
	healthyLog := ringLog{hosts: []string{"elm1", "elm2", "elm3"}, between: viaGDR, listed: 4, nics: 4, channels: 8}
	// Each case measures a share of what the replay expects, so that a refit of the replay leaves it true.
	for _, c := range []struct {
		name     string
		scenario scenario
		table    sweep
		share    float64
		want     Standing
		says     string
	}{
		{"as expected", scenario{}, sweep{hosts: oneHost}, 1, Normal, "100% of the expectation"},
		{"half", scenario{}, sweep{hosts: oneHost}, 0.5, Slow, "50%"},
		{"a little short with GDR", scenario{log: healthyLog.String(), assume: fourNICs}, sweep{hosts: healthyLog.hosts}, 0.77, SlightlyLow, "MAX_ACC_OUT_READ"},
		{"a little short, with no log", scenario{assume: fourNICs}, sweep{hosts: healthyLog.hosts}, 0.77, SlightlyLow, "that the log says GDRDMA"},
		{"a little short on one node", scenario{}, sweep{hosts: oneHost}, 0.77, SlightlyLow, "idle nodes"},
		{"half of a guess", scenario{}, sweep{hosts: twoHosts}, 0.5, CannotTell, "--assume nics= and --assume nic-gbps="},
		{"PCIe cards of which nothing else is known", scenario{}, sweep{hosts: oneHost, gpus: 4, gpu: "NVIDIA L40S"}, 0.3, CannotTell, "nvidia-smi topo -m"},
		{"one small size", scenario{}, sweep{hosts: oneHost, last: 32 << 20}, 0.3, CannotTell, "-e 8G"},
		{"faster than another launch's log allows", scenario{log: strings.ReplaceAll(stagedLog, ":7", ":9"), assume: fourNICs}, sweep{hosts: twoHosts}, 2.9, OtherConfiguration, "another configuration"},
		{"faster than the replay, with no log", scenario{}, sweep{hosts: oneHost}, 2, CannotTell, "not slow"},
	} {
		t.Run(c.name, func(t *testing.T) {
			measure := func(busbw float64) Replayed {
				c.table.busbw = []float64{busbw}
				c.scenario.files = map[string]string{"table.txt": c.table.String()}
				return replayAll(t, c.scenario.job(t))[0]
			}
			verdict := Judge(measure(c.share * measure(1).Outcomes[0].BusBandwidth))
			if verdict.Standing != c.want || !strings.Contains(verdict.Reason, c.says) {
				t.Errorf("got %s (%s), want %s (%s)", verdict.Standing, verdict.Reason, c.want, c.says)
			}
		})
	}
}
