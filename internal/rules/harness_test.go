package rules

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/predict"
	"github.com/ncclscope/ncclscope/internal/replay"
	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/internal/waits"
)

// scenario is a set of inputs with every finding that they should give.
type scenario struct {
	name        string
	log         string            // the text of job.log
	files       map[string]string // further inputs, by name
	assume, env []string          // as for --assume and --env
	// want lists the findings in order. Only those of incidentalRules may be left out.
	want []want
}

// want describes a finding. An empty severity, hosts, ranks or says is not checked.
type want struct {
	rule     string
	severity Severity
	hosts    []string
	ranks    []int
	causedBy string
	says     string // stands in one of its texts
}

// incidentalRules give a note on almost any short input.
var incidentalRules = []string{"check-skipped", "harmless-lines"}

// runScenarios fails on a finding that is missing, unexpected or out of order, and on an alarm without a fix or true evidence.
func runScenarios(t *testing.T, scenarios []scenario) {
	t.Helper()
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			findings := slices.DeleteFunc(diagnose(t, s), func(f Finding) bool {
				return slices.Contains(incidentalRules, f.Rule) && !slices.ContainsFunc(s.want, func(w want) bool { return w.rule == f.Rule })
			})
			if !slices.EqualFunc(findings, s.want, func(f Finding, w want) bool { return f.Rule == w.rule }) {
				t.Fatalf("want %v, got:\n%s", s.want, listFindings(findings))
			}
			for i, f := range findings {
				for _, problem := range slices.Concat(s.want[i].mismatches(f), s.flawsOf(f)) {
					t.Errorf("%s, in:\n%s", problem, listFindings(findings[i:i+1]))
				}
			}
		})
	}
}

func (w want) mismatches(f Finding) []string {
	var problems []string
	check := func(ok bool, what string, wanted any) {
		if !ok {
			problems = append(problems, fmt.Sprintf("want %s %q", what, fmt.Sprint(wanted)))
		}
	}
	check(w.severity == "" || f.Severity == w.severity, "severity", w.severity)
	check(w.hosts == nil || slices.Equal(f.Hosts, w.hosts), "hosts", w.hosts)
	check(w.ranks == nil || slices.Equal(f.Ranks, w.ranks), "ranks", w.ranks)
	check(f.CausedBy == w.causedBy, "cause", w.causedBy)
	check(strings.Contains(strings.Join(append([]string{f.Message, f.Detail, f.Fix, f.Confirm, f.Workaround}, f.Echoes...), "\n"), w.says), "the words", w.says)
	return problems
}

func (s scenario) flawsOf(f Finding) []string {
	var flaws []string
	if f.Message == "" || f.Severity != Note && (f.Fix == "" || len(f.Evidence) == 0) {
		flaws = append(flaws, "no message, fix or evidence")
	}
	for _, quoted := range f.Evidence {
		lines := strings.Split(s.inputs()[quoted.Path], "\n")
		squeeze := func(text string) string { return strings.Join(strings.Fields(text), " ") }
		if quoted.Number > len(lines) || !strings.Contains(squeeze(lines[quoted.Number-1]), squeeze(strings.Trim(quoted.Text, "…"))) {
			flaws = append(flaws, fmt.Sprintf("%s does not say %q", quoted, quoted.Text))
		}
	}
	return flaws
}

func listFindings(findings []Finding) string {
	var text strings.Builder
	for _, f := range findings {
		fmt.Fprintf(&text, "  %s %s hosts=%v ranks=%v cause=%q\n    %s\n    %s\n    %s\n", f.Severity, f.Rule, f.Hosts, f.Ranks, f.CausedBy, f.Message, f.Detail, f.Fix)
	}
	return text.String()
}

func (s scenario) inputs() map[string]string {
	inputs := map[string]string{}
	maps.Copy(inputs, s.files)
	if s.log != "" {
		inputs["job.log"] = s.log
	}
	return inputs
}

// diagnose returns all the findings on a scenario's inputs.
func diagnose(t testing.TB, s scenario) []Finding {
	t.Helper()
	job := s.job(t)
	replayed := replayAll(t, job)
	findings := Check(job, replayed)
	// Every scenario also shows that the order of the registry does not decide what is found.
	if got, want := listFindings(checkShuffled(job, replayed, uint64(len(s.name)))), listFindings(findings); got != want {
		t.Errorf("with the rules in another order the findings are\n%s\nand not\n%s", got, want)
	}
	return findings
}

// checkShuffled registers the rules in a random order.
func checkShuffled(job *model.Job, replayed []Replayed, seed uint64) []Finding {
	shuffled := slices.Clone(registry)
	rand.New(rand.NewPCG(seed, 0)).Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
	return newScope(job, waits.GraphsOf(job)).check(shuffled, replayed)
}

func (s scenario) job(t testing.TB) *model.Job {
	t.Helper()
	var hints hardware.Hints
	for _, pair := range s.assume {
		key, value, _ := strings.Cut(pair, "=")
		if err := hints.Assume(key, value); err != nil {
			t.Fatal(err)
		}
	}
	for _, pair := range s.env {
		name, value, _ := strings.Cut(pair, "=")
		hints.Setenv(name, value)
	}
	var summaries []*summary.Summary
	inputs := s.inputs()
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		folded, err := summary.Summarize(t.Context(), name, strings.NewReader(inputs[name]))
		if err != nil {
			t.Fatal(err)
		}
		// Otherwise a near miss would pass for being unreadable.
		if len(folded.Input.Kinds) == 0 {
			t.Fatalf("%s holds nothing recognisable", name)
		}
		summaries = append(summaries, folded)
	}
	return model.Join(summaries, hints)
}

func replayAll(t testing.TB, job *model.Job) []Replayed {
	t.Helper()
	var replayed []Replayed
	for _, benchmark := range job.Benchmarks {
		r := Replayed{Benchmark: benchmark}
		if benchmark.Cluster != nil {
			r.Outcomes = replayTable(t, benchmark, benchmark.Cluster)
		}
		replayed = append(replayed, r)
	}
	return replayed
}

// replayTable returns no outcomes where NCCL could not run the benchmark on that cluster.
func replayTable(t testing.TB, benchmark *model.Benchmark, cluster *hardware.Cluster) []replay.Outcome {
	t.Helper()
	plan, err := predict.New(cluster)
	if err != nil {
		return nil
	}
	engine, err := replay.New(plan)
	if err != nil {
		return nil
	}
	outcomes := make([]replay.Outcome, len(benchmark.Table.Rows))
	for i, row := range benchmark.Table.Rows {
		if row.Bytes > 0 {
			if outcomes[i], err = engine.Run(replay.Operation{Collective: benchmark.Collective.Value, Bytes: row.Bytes}); err != nil {
				return nil
			}
		}
	}
	return outcomes
}
