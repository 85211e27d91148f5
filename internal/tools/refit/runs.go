package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/predict"
	"github.com/ncclscope/ncclscope/topo"
)

const descriptionFile = "case.json"

// description is what a run's owner knows about it.
type description struct {
	Cluster     string         `json:"cluster"`
	Predictable bool           `json:"predictable"` // the hardware is known and the run is sound
	Assume      map[string]any `json:"assume"`
	Env         map[string]any `json:"env"`
}

// table is one measured sweep, with the plan of what it ran on.
type table struct {
	run, cluster string
	collective   parse.Collective
	plan         *predict.Plan
	rows         []parse.Row
}

// readRuns reads each folder that has a description, and names on w the tables that it cannot use.
func readRuns(ctx context.Context, folder, only string, w io.Writer) ([]*table, error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	var tables []*table
	for _, entry := range entries {
		if !entry.IsDir() || !strings.Contains(entry.Name(), only) {
			continue
		}
		found, err := readRun(ctx, filepath.Join(folder, entry.Name()), w)
		if err != nil {
			fmt.Fprintf(w, "Left out %s: %v\n", entry.Name(), err)
		}
		tables = append(tables, found...)
	}
	if len(tables) == 0 {
		return nil, fmt.Errorf("%s holds no run that can be predicted", folder)
	}
	return tables, nil
}

func readRun(ctx context.Context, folder string, w io.Writer) ([]*table, error) {
	text, err := os.ReadFile(filepath.Join(folder, descriptionFile))
	if err != nil {
		return nil, err
	}
	var d description
	if err := json.Unmarshal(text, &d); err != nil || !d.Predictable {
		return nil, err
	}
	job, err := load(ctx, folder, d)
	if err != nil {
		return nil, err
	}
	var tables []*table
	for _, b := range job.Benchmarks {
		t := &table{run: filepath.Base(folder), cluster: d.Cluster, collective: b.Collective.Value}
		t.rows = slices.DeleteFunc(slices.Clone(b.Table.Rows), func(row parse.Row) bool { return row.Bytes == 0 || row.OutOfPlace.Micros == 0 })
		if b.Cluster == nil || len(t.rows) == 0 {
			fmt.Fprintf(w, "Left out a table of %s. %s\n", t.run, b.Lacks)
			continue
		}
		// Some runs launch once for each size.
		if n := len(tables); n > 0 && tables[n-1].continuedBy(t, b.Cluster) {
			tables[n-1].rows = append(tables[n-1].rows, t.rows...)
			continue
		}
		if t.plan, err = predict.New(b.Cluster); err != nil {
			return tables, err
		}
		tables = append(tables, t)
	}
	return tables, nil
}

func (t *table) continuedBy(next *table, on *topo.Cluster) bool {
	return t.collective == next.collective && t.plan.Ranks() == on.Ranks() && t.rows[len(t.rows)-1].Bytes < next.rows[0].Bytes
}

func load(ctx context.Context, folder string, d description) (*topo.Job, error) {
	var hints topo.Hints
	for _, key := range slices.Sorted(maps.Keys(d.Assume)) {
		if err := hints.Assume(key, fmt.Sprint(d.Assume[key])); err != nil {
			return nil, err
		}
	}
	for name, value := range d.Env {
		hints.Setenv(name, fmt.Sprint(value))
	}
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, entry := range entries {
		if entry.Name() != descriptionFile {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	job, _, err := ncclscope.Load(ctx, paths, ncclscope.Options{Hints: hints})
	return job, err
}
