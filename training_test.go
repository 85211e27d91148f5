package ncclscope_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	json "github.com/go-json-experiment/json/v1"
	"github.com/google/go-cmp/cmp"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/fixtures"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/tracegen"
)

func tracesOf(t *testing.T, job tracegen.Job, ranks ...int) string {
	t.Helper()
	folder := t.TempDir()
	if err := tracegen.Simulate(job).WriteFolder(folder, ranks...); err != nil {
		t.Fatal(err)
	}
	return folder
}

func assuming(t *testing.T, pairs ...string) ncclscope.Options {
	t.Helper()
	var hints hardware.Hints
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		if err := hints.Assume(key, value); err != nil {
			t.Fatal(err)
		}
	}
	return ncclscope.Options{Hints: hints}
}

func analyzeTraces(t *testing.T, folder string, assumed ...string) *ncclscope.Result {
	t.Helper()
	result, err := ncclscope.Analyze(t.Context(), []string{folder}, assuming(t, assumed...))
	if err != nil {
		t.Fatal(err)
	}
	if len(result.Training) != 1 {
		t.Fatalf("%d traced runs", len(result.Training))
	}
	return result
}

func alarmsWithRanks(result *ncclscope.Result) (alarms []string) {
	for _, f := range result.Findings {
		if f.Severity != "note" {
			alarms = append(alarms, fmt.Sprint(f.Rule, f.Ranks))
		}
	}
	return alarms
}

func largestPart(t ncclscope.Training) string {
	return slices.MaxFunc(t.Parts, func(a, b ncclscope.StepPart) int { return int(a.Micros - b.Micros) }).Part
}

var statedNICs = []string{"nics=8", "nic-gbps=400"}

// Every node of a generated job has a clock of its own, which is seconds off and drifts.
func TestAPlantedLateRankOrSlowLinkIsFoundUnderSkewedClocks(t *testing.T) {
	for seed := range uint64(24) {
		random := rand.New(rand.NewPCG(seed, 0))
		job := tracegen.Job{Nodes: 2 + random.IntN(3), TensorParallel: []int{1, 2, 8}[random.IntN(3)], Steps: 3, Layers: 3, Seed: seed}
		if job.Form = tracegen.Form(random.IntN(3)); job.Form == tracegen.ShapesOnly {
			job.TensorParallel = 1 // such traces name no groups
		}
		culprit := random.IntN(job.Nodes * tracegen.GPUsPerNode)
		var want []string
		var part string
		switch seed % 3 {
		case 1:
			job.LateRanks, job.LateMicros, job.SlowKernels = []int{culprit}, 12e3+20e3*random.Float64(), random.IntN(2) == 0
			want, part = []string{fmt.Sprint("late-rank", job.LateRanks)}, "waiting"
		case 2:
			job.SlowRank, job.Slowdown = culprit, 5+5*random.Float64()
			want, part = []string{"busbw-below-expected[]"}, "slow"
		}
		result := analyzeTraces(t, tracesOf(t, job), statedNICs...)
		if diff := cmp.Diff(want, alarmsWithRanks(result)); diff != "" {
			t.Errorf("%+v: %s", job, diff)
		}
		if seed%3 == 1 {
			// Every rank but the late one waits about as long as that one loses. A head start can hide it in the first step.
			if waited := result.Training[0].Parts[0].Micros; math.Abs(waited/job.LateMicros-1) > 0.25 {
				t.Errorf("%+v: the others wait %.0f µs", job, waited)
			}
		}
		training, sum := result.Training[0], 0.0
		if got := largestPart(training); part != "" && got != part || part == "" && (got == "waiting" || got == "slow") {
			t.Errorf("%+v: the largest part is %s: %+v", job, got, training.Parts)
		}
		for _, p := range training.Parts {
			sum += p.Micros
		}
		if whole := sum + *training.ComputeMicros + *training.IdleMicros; math.Abs(whole / *training.StepMicros - 1) > 0.001 {
			t.Errorf("%+v: the parts make %v of a step of %v", job, whole, *training.StepMicros)
		}
	}
}

func TestASlowLinkIsNotCalledSlowWithoutEveryRankOrItsSpeed(t *testing.T) {
	job := tracegen.Job{Nodes: 2, TensorParallel: 1, Steps: 3, Layers: 3, Slowdown: 8}
	for name, result := range map[string]*ncclscope.Result{
		"some ranks":   analyzeTraces(t, tracesOf(t, job, 0, 1, 9), statedNICs...),
		"guessed NICs": analyzeTraces(t, tracesOf(t, job)),
	} {
		if len(result.Findings) > 0 || !strings.Contains(result.Training[0].Answer, "cannot") {
			t.Errorf("%s: %q, %v", name, result.Training[0].Answer, alarmsWithRanks(result))
		}
		if upperBound := result.Communicators[0].Workload[0].UpperBound; upperBound != (name == "some ranks") {
			t.Errorf("%s: upper bound is %t", name, upperBound)
		}
	}
}

func TestAFaultInTheLogIsCostedInTimeForEachStep(t *testing.T) {
	// Through host memory these nodes reach about 230 GB/s, where the generated links give 370.
	job := tracegen.Job{Nodes: 2, TensorParallel: 1, Steps: 3, Layers: 3, Slowdown: 1.6, Form: tracegen.WithSequence}
	folder := tracesOf(t, job)
	log := textOf(t, fixtures.Job{Machine: fixtures.H100, Fault: fixtures.NoGDROnNode}.WriteLog)
	infoLines := slices.DeleteFunc(slices.Collect(strings.Lines(log)), func(line string) bool { return !strings.Contains(line, "NCCL") })
	if err := os.WriteFile(filepath.Join(folder, "job.log"), []byte(strings.Join(infoLines, "")), 0o600); err != nil {
		t.Fatal(err)
	}
	result := analyzeTraces(t, folder, statedNICs...)
	job.Slowdown = 1
	lost := *result.Training[0].StepMicros - *analyzeTraces(t, tracesOf(t, job), statedNICs...).Training[0].StepMicros
	cause := result.Findings[0]
	if cause.Rule != "gdr-missing-on-node" || cause.StepCost == nil || math.Abs(cause.StepCost.Micros/lost-1) > 0.35 {
		t.Errorf("%s costs %+v, and the job loses %.0f µs", cause.Rule, cause.StepCost, lost)
	}
	if !strings.HasPrefix(result.Training[0].Answer, "The network slows this job") || len(result.Training[0].Parts) != 4 {
		t.Errorf("%s %+v", result.Training[0].Answer, result.Training[0].Parts)
	}
	if c := result.Communicators; len(c) != 1 || c[0].Workload[0].MeasuredMicros == nil {
		t.Errorf("the logged communicator has no measured workload: %+v", c)
	}
	if err := strictSchema(t).Validate(asJSON(t, result)); err != nil {
		t.Error(err)
	}
}

func TestAStepIsPredictedOnOtherHardwareAndMoreNodes(t *testing.T) {
	job := tracegen.Job{Nodes: 2, TensorParallel: 8, Steps: 3, Layers: 3}
	folder := tracesOf(t, job)
	predict := func(nodes int, assumed ...string) float64 {
		loaded, _, err := ncclscope.Load(t.Context(), []string{folder}, assuming(t, assumed...))
		if err != nil {
			t.Fatal(err)
		}
		step, err := ncclscope.PredictStep(loaded, nodes)
		if err != nil {
			t.Fatal(err)
		}
		document := map[string]any{"schema": 1, "benchmarks": []any{}, "steps": []any{step}}
		if err := strictSchema(t).Validate(asJSON(t, document)); err != nil {
			t.Error(err)
		}
		return step.ExpectedMicros
	}
	simulated := func(job tracegen.Job) float64 { return *analyzeTraces(t, tracesOf(t, job)).Training[0].StepMicros }
	same := predict(0, statedNICs...)
	job.Nodes = 8
	if grown, truth := predict(8, statedNICs...), simulated(job); grown <= same || math.Abs(grown/truth-1) > 0.1 {
		t.Errorf("on 8 nodes: %.0f µs, simulated %.0f, on 2 nodes %.0f", grown, truth, same)
	}
	if slower, staged := predict(0, "nics=8", "nic-gbps=100"), predict(0, "nics=8", "nic-gbps=400", "gdr=off"); slower < 1.1*same || staged <= same {
		t.Errorf("%.0f µs as it is, %.0f with slower NICs, %.0f without GDR", same, slower, staged)
	}
}

func TestTransfersAtTheRateOfOneNICHaveThatSuspect(t *testing.T) {
	job := tracegen.Job{Nodes: 4, TensorParallel: 1, Steps: 3, Layers: 3, Slowdown: tracegen.GPUsPerNode}
	suspects := analyzeTraces(t, tracesOf(t, job), statedNICs...).Training[0].Suspects
	if !slices.ContainsFunc(suspects, func(s ncclscope.Suspect) bool { return s.Rule == "nics-underused" }) {
		t.Errorf("suspects: %v", suspects)
	}
}

// FuzzTraces changes one rank's trace beside a sound one. Whatever is read must give a result that can be written.
func FuzzTraces(f *testing.F) {
	run := tracegen.Simulate(tracegen.Job{Nodes: 1, TensorParallel: 2, Steps: 2, Layers: 1, Form: tracegen.WithSequence})
	var own, peer bytes.Buffer
	if err := errors.Join(run.Write(&own, 0), run.Write(&peer, 1)); err != nil {
		f.Fatal(err)
	}
	for _, edit := range [][2]string{
		{`"dur": \d+\.\d+`, `"dur": 0`}, {`"distributedInfo"`, `"other"`}, {`"Group size": \d+`, `"Group size": 1`},
		{`"Group size": \d+`, `"Group size": 900`}, {`Ranks": "[^"]*"`, `Ranks": "[7, 900000]"`}, {`"world_size": 8`, `"world_size": 3`},
		{`"ts": \d+`, `"ts": 1`}, {`nelems": \d+`, `nelems": 1099511627776`}, {`"Seq": \d+`, `"Seq": 1`}, {`cudaLaunchKernelExC`, `x`},
	} {
		f.Add(regexp.MustCompile(edit[0]).ReplaceAll(own.Bytes(), []byte(edit[1])))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		folder := t.TempDir()
		for name, content := range map[string][]byte{"a.json": text, "b.json": peer.Bytes()} {
			if err := os.WriteFile(filepath.Join(folder, name), content, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		result, err := ncclscope.Analyze(t.Context(), []string{folder}, ncclscope.Options{})
		if err != nil {
			t.Fatal(err)
		}
		if _, err := json.Marshal(result); err != nil || len(result.Training) == 0 {
			t.Errorf("%d traced runs, %v", len(result.Training), err)
		}
	})
}
