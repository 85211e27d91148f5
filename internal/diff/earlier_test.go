package diff

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/parse"
)

func TestABetterCauseForTheSameLogIsNoDifference(t *testing.T) {
	const raised, exited = "KeyError: 'lr'", "failed (exitcode: 1) local_rank: 0 (pid: 41)"
	path := filepath.Join(t.TempDir(), "train.log")
	if err := os.WriteFile(path, []byte(raised+"\n\x1b[31m"+exited+"\x1b[0m\n"+strings.Repeat("step\n", 500)), 0o644); err != nil {
		t.Fatal(err)
	}
	result := func(path, rule string, severity rules.Severity, number int, text string) *ncclscope.Result {
		finding := ncclscope.Finding{Rule: rule, Severity: severity, Message: rule, Evidence: []parse.Line{{Path: path, Number: number, Text: text}}}
		return &ncclscope.Result{Inputs: []ncclscope.Input{{Path: path}}, Findings: []ncclscope.Finding{finding}}
	}
	today := func(r *ncclscope.Result, onDisk bool) Run {
		r.Launches = []ncclscope.Launch{}
		return Run{Result: r, OnDisk: onDisk}
	}
	saved := func(rule string, severity rules.Severity, number int, text string) Run {
		return Run{Result: result("moved/old.log", rule, severity, number, text)}
	}
	now := today(result(path, "app-error", rules.Error, 1, raised), true)
	refused, withOutput := saved("peer-died", rules.Error, 2, exited), today(result(path, "app-error", rules.Error, 1, raised), true)
	refused.Skipped, withOutput.Inputs = []ncclscope.Skipped{{Path: "moved/a.out"}}, append(withOutput.Inputs, ncclscope.Input{Path: "a.out"})
	for _, c := range []struct {
		name      string
		a, b      Run
		different bool
	}{
		{"another line of the same log", saved("peer-died", rules.Error, 2, exited), now, false},
		{"the other way round", now, saved("peer-died", rules.Error, 2, exited), false},
		{"a warning of the same end", saved(catchAll, rules.Warning, 1, raised), now, false},
		{"both saved", saved(catchAll, rules.Error, 1, raised), today(now.Result, false), false},
		{"a file that is no longer refused", refused, withOutput, false},
		{"a file more", saved("peer-died", rules.Error, 2, exited), withOutput, true},
		{"another run", saved("peer-died", rules.Error, 2, strings.Replace(exited, "41", "77", 1)), now, true},
		{"a file that may have changed since", saved("peer-died", rules.Error, 2, exited), today(now.Result, false), true},
		{"a run that was healthy so far", saved("gdr-unused", rules.Warning, 1, raised), now, true},
		{"a failure long after the warning", saved(catchAll, rules.Warning, 1, raised),
			today(result(path, "job-stopped", rules.Error, 500, "step"), true), true},
	} {
		got, err := CompareRuns(c.a, c.b)
		if err != nil || got.Different != c.different || got.Caveat == "" {
			t.Errorf("%s: got %+v, %v", c.name, got, err)
		}
	}
}
