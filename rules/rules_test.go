package rules_test

import (
	"slices"
	"testing"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/fixtures"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/predict"
	"github.com/ncclscope/ncclscope/replay"
	"github.com/ncclscope/ncclscope/rules"
	"github.com/ncclscope/ncclscope/topo"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// loadAndReplay does with the public packages alone what Examine does before it runs the rules.
func loadAndReplay(t *testing.T, fault fixtures.Fault) (*topo.Job, rules.Replayed) {
	t.Helper()
	dir := t.TempDir()
	if err := (fixtures.Job{Fault: fault}).WriteDir(dir); err != nil {
		t.Fatal(err)
	}
	job, _, err := ncclscope.Load(t.Context(), []string{dir}, ncclscope.Options{})
	if err != nil {
		t.Fatal(err)
	}
	engine := must(replay.New(must(predict.New(must(job.WhatIf(0))))))
	var outcomes rules.Replayed
	for _, row := range must(ncclscope.Examine(job, ncclscope.Options{})).Benchmarks[0].Rows {
		outcomes = append(outcomes, must(engine.Run(replay.Operation{Collective: parse.AllReduce, Bytes: row.Bytes})))
	}
	return job, outcomes
}

func TestCheckHoldsATableAgainstItsReplay(t *testing.T) {
	healthy, ofHealthy := loadAndReplay(t, "")
	slow, ofSlow := loadAndReplay(t, "half-bandwidth")
	for _, c := range []struct {
		name     string
		job      *topo.Job
		replayed []rules.Replayed
		alarms   []string
	}{
		{"a healthy table", healthy, []rules.Replayed{ofHealthy}, nil},
		{"a table at half the rate", slow, []rules.Replayed{ofSlow}, []string{"busbw-below-expected"}},
		{"more replays than tables", slow, []rules.Replayed{ofSlow, ofHealthy}, []string{"busbw-below-expected"}},
		{"no replay", slow, nil, nil},
		{"a replay of fewer rows", slow, []rules.Replayed{ofSlow[1:]}, nil},
		{"outcomes that were never filled in", slow, []rules.Replayed{make(rules.Replayed, len(ofSlow))}, nil},
	} {
		var alarms []string
		for _, finding := range rules.Check(c.job, c.replayed) {
			if finding.Severity != rules.Note {
				alarms = append(alarms, finding.Rule)
			}
		}
		if !slices.Equal(alarms, c.alarms) {
			t.Errorf("%s: got %v, want %v", c.name, alarms, c.alarms)
		}
	}
}
