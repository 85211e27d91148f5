package diff

import (
	"bufio"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	json "github.com/go-json-experiment/json/v1"
	"golang.org/x/text/encoding/unicode"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/parse"
)

const (
	mib = 1 << 20
	gib = 1 << 30
)

// table sweeps 1 KiB to 4 GiB at 90 GB/s, with each half of each row sped up by a factor.
func table(speed func(size int64, half int) float64) ncclscope.Benchmark {
	b := ncclscope.Benchmark{Collective: new(parse.AllReduce), Ranks: new(16), Nodes: new(2), Finished: true}
	for size := int64(1 << 10); size <= 4*gib; size *= 2 {
		micros := 30 + float64(size)/48e3
		b.Rows = append(b.Rows, ncclscope.Row{Bytes: size, MeasuredMicros: new(micros / speed(size, 0)), InPlaceMicros: new(micros / speed(size, 1))})
	}
	return b
}

func between(from, to int64, factor float64) func(int64, int) float64 {
	return func(size int64, _ int) float64 {
		if from <= size && size <= to {
			return factor
		}
		return 1
	}
}

var steady = between(0, 0, 1)

func run(prefix string, tables ...ncclscope.Benchmark) *ncclscope.Result {
	r := &ncclscope.Result{
		Schema: ncclscope.Schema, Benchmarks: tables, Inputs: []ncclscope.Input{{Path: prefix + ".log"}},
		Communicators: []ncclscope.Communicator{{ID: &prefix, Transports: []parse.Transport{parse.P2P, parse.NET}, Channels: new(8)}},
	}
	for _, number := range []string{"1", "2"} {
		variables := map[string]string{"NCCL_IB_HCA": "mlx5", "NCCL_DEBUG_FILE": prefix + number, "NCCL_COMM_ID": prefix + "1:4000"}
		r.Hosts = append(r.Hosts, ncclscope.Host{Name: prefix + number, Logged: true, NCCL: new("2.21.5"), GDRDMA: new(true), Variables: variables})
	}
	return r
}

func compare(t *testing.T, a, b *ncclscope.Result) *Comparison {
	t.Helper()
	c, err := Compare(a, b)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestNoiseAndChange(t *testing.T) {
	for name, test := range map[string]struct {
		speed func(int64, int) float64
		want  string
	}{
		"3% at every size":        {between(0, 4*gib, 0.97), "within noise"},
		"10% at small sizes":      {between(0, 8*mib, 0.9), "within noise"},
		"30% at two sizes":        {between(mib, 2*mib, 0.7), "within noise"},
		"one half of each row":    {func(_ int64, half int) float64 { return 1 - 0.6*float64(half) }, "60% slower in place from 1 KiB to 4 GiB"},
		"one noisy cell":          {func(size int64, half int) float64 { return between(4*gib, 4*gib, 1-0.9*float64(half))(size, half) }, "within noise"},
		"one fast cell":           {func(size int64, half int) float64 { return 0.5 * between(4*gib, 4*gib, 1+float64(half))(size, half) }, "50% slower out of place from 1 KiB to 4 GiB"},
		"10% at large sizes":      {between(0, 4*gib, 0.9), "10% slower from 32 MiB to 4 GiB (90.0 → 81.0 GB/s at 4 GiB)"},
		"the largest size alone":  {between(4*gib, 4*gib, 0.8), "20% slower at 4 GiB"},
		"latency":                 {between(0, 64<<10, 0.75), "25% slower from 1 KiB to 64 KiB"},
		"a cliff at one size":     {between(2*mib, 2*mib, 0.1), "90% slower at 2 MiB"},
		"three times the plateau": {between(64*mib, 4*gib, 3), "3.0 times as fast from 64 MiB to 4 GiB"},
	} {
		c := compare(t, run("a", table(steady)), run("b", table(test.speed)))
		if got := c.Benchmarks[0].Summary(); !strings.Contains(got, test.want) || c.Different == (test.want == "within noise") {
			t.Errorf("%s: got %q, different %v; want %q", name, got, c.Different, test.want)
		}
	}
}

func TestALoneSmallSizeIsNoise(t *testing.T) {
	a, b := table(steady), table(between(0, gib, 0.6))
	a.Rows, b.Rows = a.Rows[:1], b.Rows[:1]
	a.Ranks, b.Ranks = new(1), new(1)
	if c := compare(t, run("a", a), run("b", b)); c.Different {
		t.Error(c.Headline)
	}
}

func TestJitterIsNeverADifference(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	jitter := func(size int64, _ int) float64 {
		if size < largeBytes {
			return 1 + 0.12*random.Float64()
		}
		return 1 + 0.04*random.Float64()
	}
	for range 200 {
		if c := compare(t, run("a", table(jitter)), run("b", table(jitter))); c.Different {
			t.Fatal(c.Headline)
		}
	}
}

func TestRepeatsWidenTheNoise(t *testing.T) {
	if c := compare(t, run("a", scaled(1), scaled(0.85), scaled(0.95)), run("b", scaled(0.88))); c.Different {
		t.Errorf("a run within the spread of the repeats: %s", c.Headline)
	}
}

func TestTheCauseComesBeforeItsEffects(t *testing.T) {
	a, b := run("a", table(steady)), run("b", table(between(0, 4*gib, 0.4)))
	b.Findings = []ncclscope.Finding{{Rule: "busbw-below-expected", Kind: rules.KindShortfall, Severity: rules.Warning}, {Rule: "shared-is-pooled-buffer", Severity: rules.Note}}
	b.Communicators[0].Channels = new(4)
	for i := range b.Hosts {
		b.Hosts[i].GDRDMA, b.Hosts[i].Variables["NCCL_NET_GDR_LEVEL"] = new(false), "LOC"
	}
	c := compare(t, a, b)
	var names []string
	for _, change := range c.Changes {
		names = append(names, change.Name)
	}
	if want := []string{"NCCL_NET_GDR_LEVEL", "GPUDirect RDMA", "channels", "busbw-below-expected"}; !slices.Equal(names, want) {
		t.Errorf("got %q, want %q", names, want)
	}
	if !strings.HasSuffix(c.Headline, "Likely reason: NCCL_NET_GDR_LEVEL: not set → LOC.") {
		t.Errorf("headline: %s", c.Headline)
	}
}

func TestWhatOneRunDoesNotShowIsNoDifference(t *testing.T) {
	logged := run("a", table(steady))
	logged.Findings = []ncclscope.Finding{{Rule: "nvls-off", Severity: rules.Warning}}
	c := compare(t, logged, &ncclscope.Result{Benchmarks: []ncclscope.Benchmark{table(steady)}})
	if c.Different || !slices.Contains(c.NotCompared, "NCCL_IB_HCA (only in A)") || !slices.Contains(c.NotCompared, "nvls-off (only in A)") {
		t.Errorf("changes %v, not compared %q", c.Changes, c.NotCompared)
	}
	if _, err := Compare(logged, &ncclscope.Result{Topologies: []ncclscope.Topology{{GPUs: 8}}}); !errors.Is(err, ErrNothingShared) {
		t.Errorf("a log against a matrix: %v", err)
	}
}

func TestTablesPairUpInAnyOrder(t *testing.T) {
	gather, larger := table(between(0, 4*gib, 0.5)), table(between(0, 4*gib, 0.7))
	gather.Collective, larger.Ranks, larger.Nodes = new(parse.AllGather), new(32), new(4)
	if c := compare(t, run("a", table(steady), gather, larger), run("b", larger, gather, table(steady))); c.Different {
		t.Error(c.Headline)
	}
	if c := compare(t, run("a", table(steady), gather), run("b", table(steady))); c.Headline != "all_gather on 16 ranks is missing from B." {
		t.Error(c.Headline)
	}
	if c := compare(t, run("a", table(steady)), run("b", larger)); !strings.HasSuffix(c.Headline, "ranks: 16 → 32.") || c.Benchmarks[0].SameScale {
		t.Error(c.Headline)
	}
}

func TestSavedJSON(t *testing.T) {
	plain, err := json.Marshal(run("a", table(steady)))
	if err != nil {
		t.Fatal(err)
	}
	// PowerShell's > writes UTF-16.
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(string(plain))
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct{ saved, wantError string }{
		{string(plain), ""},
		{utf16, ""},
		{`{"schema": 1, "analysis": ` + string(plain) + "}", ""},
		{string(plain[:len(plain)/2]), "damaged"},
		{string(plain) + string(plain), "more follows"},
		{`{"schema": 2}`, "schema 2"},
		{`{"schema": 1, "benchmarks": []}`, "no analysis"},
	} {
		reader := bufio.NewReader(strings.NewReader(test.saved))
		if !IsSaved(reader) {
			t.Fatalf("%.40q is not taken for saved JSON", test.saved)
		}
		result, err := ReadSaved(reader)
		if err == nil && (test.wantError != "" || len(result.Benchmarks) != 1) || err != nil && (test.wantError == "" || !strings.Contains(err.Error(), test.wantError)) {
			t.Errorf("%.40q: error %v, want %q", test.saved, err, test.wantError)
		}
	}
	if IsSaved(bufio.NewReader(strings.NewReader(`{"log":"node01:1:1 [0] NCCL INFO Using network IB\n"}`))) {
		t.Error("a Docker log is taken for saved JSON")
	}
}
