package ncclscope_test

import (
	"bytes"
	stdjson "encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	json "github.com/go-json-experiment/json/v1"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/fixtures"
	"github.com/ncclscope/ncclscope/internal/rules"
)

func textOf(t *testing.T, write func(io.Writer) error) string {
	t.Helper()
	var text bytes.Buffer
	if err := write(&text); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func analyzeText(t *testing.T, text string, hints ...string) *ncclscope.Result {
	t.Helper()
	options := ncclscope.Options{Stdin: strings.NewReader(text)}
	for _, hint := range hints {
		key, value, _ := strings.Cut(hint, "=")
		if err := options.Hints.Assume(key, value); err != nil {
			t.Fatal(err)
		}
	}
	result, err := ncclscope.Analyze(t.Context(), []string{"-"}, options)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func keyRow(b ncclscope.Benchmark) ncclscope.Row { return b.Rows[*b.KeyRow] }

func within(t *testing.T, what string, got *float64, low, high float64) {
	t.Helper()
	if got == nil {
		t.Errorf("%s is not known", what)
	} else if *got < low || *got > high {
		t.Errorf("%s is %g, want %g to %g", what, *got, low, high)
	}
}

// A ticket as people write them: prose, a table, a few log lines of another launch, and a later table with no hosts.
func TestPastedTicket(t *testing.T) {
	ticket := "Two nodes are slow. Here is what we measure:\n\n" +
		textOf(t, fixtures.Job{Version: "2.11.4", Fault: fixtures.NoGDROnNode}.WriteTable) + `
And from a second run, with NCCL_DEBUG=INFO:

    NCCL version 2.11.4+cuda11.4
    node01:901:950 [0] NCCL INFO 4 coll channels, 4 p2p channels, 1 p2p channels per peer
    node01:901:950 [0] NCCL INFO Channel 01 : 0[12000] -> 8[12000] [send] via NET/IB/0/GDRDMA
    node02:731:770 [0] NCCL INFO Channel 01 : 0[12000] -> 8[12000] [receive] via NET/IB/0
    node02:733:779 [2] NCCL INFO Channel 01 : 0[12000] -> 10[42000] [receive] via NET/IB/1/Shared

After loading the module:

#       size         count      type   redop    root     time   algbw   busbw #wrong     time   algbw   busbw #wrong
  2147483648     536870912     float     sum      -1    43296   49.60   93.00      0    43296   49.60   93.00      0
`
	result := analyzeText(t, ticket, "nics=4", "nic-gbps=200")
	cause := result.Findings[0]
	if cause.Rule != "gdr-missing-on-node" || !slices.Equal(cause.Hosts, []string{"node02"}) || cause.Cost == nil {
		t.Fatalf("the first finding is %+v", cause)
	}
	if !slices.ContainsFunc(result.Findings, func(f ncclscope.Finding) bool { return f.Rule == "shared-is-pooled-buffer" }) {
		t.Error("nothing explains Shared")
	}
	before, after := result.Benchmarks[0], result.Benchmarks[1]
	within(t, "as configured", keyRow(before).ExpectedBusBW, 25, 50)
	within(t, "once fixed", keyRow(before).HealthyBusBW, 80, 97)
	if *after.Standing != rules.OtherConfiguration {
		t.Errorf("the table after the repair stands as %s: %s", *after.Standing, after.Reason)
	}
}

func TestHealthyTwinIsLeftInPeace(t *testing.T) {
	result, err := ncclscope.Analyze(t.Context(), []string{"fixtures/healthy"}, ncclscope.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for _, finding := range result.Findings {
		if finding.Severity != rules.Note {
			t.Errorf("%s: %s", finding.Rule, finding.Message)
		}
	}
	benchmark := result.Benchmarks[0]
	if row := keyRow(benchmark); *benchmark.Standing != rules.Normal || *row.HealthyBusBW != *row.ExpectedBusBW || len(benchmark.Assumptions) > 0 {
		t.Errorf("stands as %s, with assumptions %q", *benchmark.Standing, benchmark.Assumptions)
	}
}

func TestExpectationIgnoresTheMeasurement(t *testing.T) {
	full := analyzeText(t, textOf(t, fixtures.Job{}.WriteLog), "nic-gbps=200").Benchmarks[0]
	half := analyzeText(t, textOf(t, fixtures.Job{Fault: fixtures.HalfBandwidth}.WriteLog), "nic-gbps=200").Benchmarks[0]
	measured := cmpopts.IgnoreFields(ncclscope.Row{}, "MeasuredMicros", "MeasuredBusBW", "InPlaceMicros", "InPlaceBusBW", "Source")
	if diff := cmp.Diff(full.Rows, half.Rows, measured); diff != "" {
		t.Errorf("the expectation moved with the measurement:\n%s", diff)
	}
	if *full.Standing != rules.Normal || *half.Standing != rules.Slow {
		t.Errorf("the runs stand as %s and %s", *full.Standing, *half.Standing)
	}
}

func TestDecimalCommas(t *testing.T) {
	log := regexp.MustCompile(`( \d+)\.(\d\d? )`).ReplaceAllString(textOf(t, fixtures.Job{}.WriteTable), "$1,$2")
	got, want := analyzeText(t, log).Benchmarks[0].Rows, analyzeText(t, textOf(t, fixtures.Job{}.WriteTable)).Benchmarks[0].Rows
	if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(ncclscope.Row{}, "Source")); diff != "" || !strings.Contains(log, ",") {
		t.Error(diff)
	}
}

func TestWorkloadOfTrainingLog(t *testing.T) {
	log := textOf(t, fixtures.Job{Fault: fixtures.Straggler, Operations: 20}.WriteLog)
	timed := analyzeText(t, log, "gpu=A100", "nic-gbps=200").Communicators[0].Workload
	if len(timed) == 0 || timed[0].TotalMicros() <= 0 {
		t.Fatalf("the workload is %+v", timed)
	}
	slower := analyzeText(t, log, "gpu=A100", "nic-gbps=25").Communicators[0].Workload
	if slower[0].TotalMicros() <= timed[0].TotalMicros() {
		t.Errorf("%g µs on 25 Gb/s NICs, and %g on 200 Gb/s", slower[0].TotalMicros(), timed[0].TotalMicros())
	}
}

func TestResultSurvivesJSON(t *testing.T) {
	result, err := ncclscope.Analyze(t.Context(), []string{"fixtures/no-gdr"}, ncclscope.Options{})
	if err != nil {
		t.Fatal(err)
	}
	saved, err := json.Marshal(result)
	if err != nil {
		t.Fatal(err)
	}
	var loaded ncclscope.Result
	if err := json.Unmarshal(saved, &loaded); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(*result, loaded); diff != "" {
		t.Error(diff)
	}
}

func TestRunsInOneFolderStayApart(t *testing.T) {
	folder := t.TempDir()
	for i, job := range []fixtures.Job{{Version: "2.18.5", Seed: 1}, {Version: "2.23.4", Seed: 2, Nodes: 4}} {
		if err := os.WriteFile(filepath.Join(folder, fmt.Sprintf("run%d.log", i)), []byte(textOf(t, job.WriteLog)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	result, err := ncclscope.Analyze(t.Context(), []string{folder}, ncclscope.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, b := range result.Benchmarks {
		got = append(got, fmt.Sprint(b.Hardware.NCCL, " on ", *b.Nodes))
	}
	if want := []string{"2.18.5 on 2", "2.23.4 on 4"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// A program that uses the library will most likely print a Result with Go's own package.
func TestGoWritesAResultAsTheCommandsDo(t *testing.T) {
	result, err := ncclscope.Analyze(t.Context(), []string{"fixtures/no-gdr"}, ncclscope.Options{})
	if err != nil {
		t.Fatal(err)
	}
	ours, err := json.MarshalIndent(result, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	standard, err := stdjson.MarshalIndent(result, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	if len(result.Findings) == 0 || !bytes.Equal(ours, standard) {
		t.Errorf("of %d findings (-standard +ours):\n%s", len(result.Findings),
			cmp.Diff(string(standard), string(ours)))
	}
}
