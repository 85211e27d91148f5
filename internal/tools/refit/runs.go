package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	json "github.com/go-json-experiment/json/v1"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/fit"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/opaque"
)

const descriptionFile = "case.json"

// description is what a run's owner knows about it.
type description struct {
	Cluster     string         `json:"cluster"`
	Predictable bool           `json:"predictable"` // the hardware is known and the run is sound
	FitOnly     bool           `json:"fit_only"`    // it helps the fit, and stays out of the figures
	Assume      map[string]any `json:"assume"`
	Env         map[string]any `json:"env"`
}

// runs holds the tables to fit, and names the clusters whose error is not reported.
type runs struct {
	tables  []*fit.Table
	fitOnly map[string]bool
}

// readRuns reads each folder that has a description, and names on w the tables that it cannot use.
func readRuns(ctx context.Context, folders []string, only string, w io.Writer) (runs, error) {
	all := runs{fitOnly: map[string]bool{}}
	for _, folder := range folders {
		entries, err := os.ReadDir(folder)
		if err != nil {
			return all, err
		}
		for _, entry := range entries {
			if !entry.IsDir() || !strings.Contains(entry.Name(), only) {
				continue
			}
			if err := all.read(ctx, filepath.Join(folder, entry.Name()), w); err != nil {
				fmt.Fprintf(w, "Left out %s: %v\n", entry.Name(), err)
			}
		}
	}
	if len(all.tables) == 0 {
		return all, fmt.Errorf("%s holds no run that can be predicted", strings.Join(folders, ", "))
	}
	return all, nil
}

func (r *runs) read(ctx context.Context, folder string, w io.Writer) error {
	text, err := os.ReadFile(filepath.Join(folder, descriptionFile))
	if err != nil {
		return err
	}
	var d description
	if err := json.Unmarshal(text, &d); err != nil || !d.Predictable {
		return err
	}
	job, err := load(ctx, folder, d)
	if err != nil {
		return err
	}
	tables, skipped := fit.TablesOf(job.Benchmarks)
	for _, reason := range skipped {
		fmt.Fprintf(w, "Left out a table of %s. %s\n", filepath.Base(folder), reason)
	}
	for _, t := range tables {
		t.Name, t.Cluster = filepath.Base(folder), d.Cluster
	}
	r.tables, r.fitOnly[d.Cluster] = append(r.tables, tables...), d.FitOnly
	return nil
}

func load(ctx context.Context, folder string, d description) (*model.Job, error) {
	var hints hardware.Hints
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
	if err != nil {
		return nil, err
	}
	return opaque.Open(job), nil
}
