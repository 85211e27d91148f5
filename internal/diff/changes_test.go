package diff

import (
	"os"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/parse"
)

func scaled(factor float64, hosts ...string) ncclscope.Benchmark {
	b := table(between(0, 4*gib, factor))
	b.Hosts = hosts
	return b
}

func wantHeadline(t *testing.T, a, b *ncclscope.Result, want string) {
	t.Helper()
	if c := compare(t, a, b); !strings.Contains(c.Headline, want) || c.Different == strings.HasPrefix(want, "No difference") {
		t.Errorf("got %q (different %v), want %q", c.Headline, c.Different, want)
	}
}

func TestAFastRepeatHidesNoLoss(t *testing.T) {
	good := run("a", scaled(1), scaled(1), scaled(1), scaled(1))
	wantHeadline(t, good, run("b", scaled(0.1), scaled(0.1), scaled(1), scaled(0.1)), "90% slower from 1 KiB")
	wantHeadline(t, good, run("b", scaled(0.8), scaled(0.8), scaled(1), scaled(0.8)), "20% slower from 1 KiB")
	wantHeadline(t, good, run("b", scaled(1), scaled(0.1), scaled(1), scaled(1)), "90% slower in the slowest repeat")
}

// allPairs measures each pair of four hosts. Those with the slow host reach half.
func allPairs(prefix, slow string) *ncclscope.Result {
	var tables []ncclscope.Benchmark
	for _, pair := range []string{"12", "13", "14", "23", "24", "34"} {
		factor := 1.0
		if slow != "" && strings.Contains(pair, slow) {
			factor = 0.5
		}
		tables = append(tables, scaled(factor, prefix+pair[:1], prefix+pair[1:]))
	}
	return run("n", tables...)
}

func TestHostsAreComparedWithThemselves(t *testing.T) {
	wantHeadline(t, allPairs("n", ""), allPairs("n", "3"), "on 3 of 6 sets of hosts, each with n3.")
	wantHeadline(t, allPairs("n", ""), allPairs("n", "24"), "at 4 GiB) on n[2,4], of 6 sets of hosts")
	wantHeadline(t, allPairs("n", "12"), allPairs("n", "34"), "50% slower from 1 KiB to 4 GiB (90.0 → 45.0 GB/s at 4 GiB) on n[3-4]")
	wantHeadline(t, allPairs("n", "3"), allPairs("n", "3"), "No difference")
	wantHeadline(t, allPairs("n", "3"), allPairs("other", "1"), "No difference")
	wantHeadline(t, allPairs("n", ""), allPairs("other", "1"), "each with other1.")
}

func TestAPeakThatRoseOutranksADip(t *testing.T) {
	mixed := func(size int64, half int) float64 {
		return between(mib, 2*mib, 0.1)(size, half) * between(gib, 4*gib, 1.5)(size, half)
	}
	wantHeadline(t, run("a", table(steady)), run("b", table(mixed)), "is 50% faster from 1 GiB to 4 GiB")
}

func TestChangesBesideTheFigures(t *testing.T) {
	layer := func(name string) []ncclscope.Observation {
		return []ncclscope.Observation{{Subject: ncclscope.SubjectLinkLayer, Value: name}}
	}
	for want, change := range map[string]func(*ncclscope.Result){
		"link layer: IB → RoCE":                       func(r *ncclscope.Result) { r.Observations = layer("RoCE") },
		"NCCL_IB_HCA: mlx5 → mlx5, but not set on b2": func(r *ncclscope.Result) { delete(r.Hosts[1].Variables, "NCCL_IB_HCA") },
		"tables: whole → 1 cut short":                 func(r *ncclscope.Result) { r.Benchmarks[0].Finished = false },
		"16 ranks: 4 GiB → 512 KiB":                   func(r *ncclscope.Result) { r.Benchmarks[0].Rows = r.Benchmarks[0].Rows[:10] },
		"data type: float → half":                     func(r *ncclscope.Result) { r.Benchmarks[0].Datatype = new("half") },
		"nccl-tests options: none → -m 8":             func(r *ncclscope.Result) { r.Benchmarks[0].Options = []string{"-m 8"} },
	} {
		a, b := run("a", table(steady)), run("b", table(steady))
		for _, r := range []*ncclscope.Result{a, b} {
			r.Observations, r.Benchmarks[0].Datatype, r.Benchmarks[0].Options = layer("IB"), new("float"), []string{}
		}
		change(b)
		wantHeadline(t, a, b, want)
	}
}

func TestASettingThatAnEnvironmentLacksIsTheFirstReason(t *testing.T) {
	listed := func(path string, factor float64, variables map[string]string) *ncclscope.Result {
		return &ncclscope.Result{
			Benchmarks: []ncclscope.Benchmark{scaled(factor)}, Variables: variables,
			Inputs: []ncclscope.Input{{Path: path, Kinds: []parse.Kind{parse.KindSettings}}},
		}
	}
	tuned := map[string]string{"NCCL_BUFFSIZE": "1", "NCCL_IB_QPS_PER_CONNECTION": "4"}
	plain := map[string]string{"NCCL_BUFFSIZE": "2"}
	wantHeadline(t, listed("env.txt", 1, tuned), listed("env.txt", 0.6, plain), "Likely reason: NCCL_IB_QPS_PER_CONNECTION: 4 → not set.")
	wantHeadline(t, run("a", scaled(1)), listed("env.txt", 0.6, nil), "Likely reason: NCCL_IB_HCA: mlx5 → not set.")
	wantHeadline(t, run("a", scaled(1)), listed("nccl.conf", 0.6, nil), "Nothing that both runs show explains it.")
}

func TestAResultOfFormat1Compares(t *testing.T) {
	file, err := os.Open("../../testdata/result-format-1.json")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	saved, err := ReadSaved(file)
	if err != nil {
		t.Fatal(err)
	}
	for folder, want := range map[string]string{"no-gdr": "No difference", "healthy": "gdr-missing-on-node is gone"} {
		fresh, err := ncclscope.Analyze(t.Context(), []string{"../../fixtures/" + folder}, ncclscope.Options{})
		if err != nil {
			t.Fatal(err)
		}
		wantHeadline(t, saved, fresh, want)
	}
}

func TestAVariableThatOneCollectedHostLost(t *testing.T) {
	collected := func(hosts ...string) *ncclscope.Result {
		return &ncclscope.Result{Variables: map[string]string{"NCCL_IB_TC": "96"}, Observations: []ncclscope.Observation{
			{Subject: ncclscope.SubjectEnvironment, Value: "listed", Hosts: []string{"n1", "n2"}},
			{Subject: ncclscope.SubjectVariable, Name: "NCCL_IB_TC", Value: "96", Hosts: hosts},
		}}
	}
	wantHeadline(t, collected("n1", "n2"), collected("n1"), "NCCL_IB_TC: 96 → 96, but not set on n2")
}
