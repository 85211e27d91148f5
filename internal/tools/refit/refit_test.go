package main

import (
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/fixtures"
	"github.com/ncclscope/ncclscope/internal/calibration"
)

// writeRuns writes a sound run on two A100 nodes for each cluster, and one run that is not to be predicted.
func writeRuns(t *testing.T, clusters ...string) string {
	t.Helper()
	folder := t.TempDir()
	for _, name := range append(clusters, "faulty") {
		var log strings.Builder
		if err := (fixtures.Job{}).WriteTable(&log); err != nil {
			t.Fatal(err)
		}
		about := fmt.Sprintf(`{"cluster": %q, "predictable": %t, "assume": {"net": "ib", "nics": 4, "nic-gbps": 200}, "env": {"NCCL_ALGO": "Ring"}}`, name, name != "faulty")
		if err := os.Mkdir(filepath.Join(folder, name), 0o755); err != nil {
			t.Fatal(err)
		}
		for file, text := range map[string]string{descriptionFile: about, "run.log": log.String()} {
			if err := os.WriteFile(filepath.Join(folder, name, file), []byte(text), 0o644); err != nil {
				t.Fatal(err)
			}
		}
	}
	return folder
}

// plant replaces each table's rows with two large ones, as the replay gives them with its cluster's payload of an InfiniBand port.
func plant(t *testing.T, payloads map[string]float64) (runs, []calibration.Constant, int) {
	t.Helper()
	all, err := readRuns(t.Context(), []string{writeRuns(t, slices.Collect(maps.Keys(payloads))...)}, "", t.Output())
	if err != nil || len(all.tables) != len(payloads) {
		t.Fatalf("read %d tables, %v", len(all.tables), err)
	}
	constants := calibration.Shipped()
	port := slices.IndexFunc(constants, func(c calibration.Constant) bool { return c.Name == "port.ib" })
	for i := range constants {
		constants[i].Value, constants[i].Spread = constants[i].Prior, 0
	}
	constants[port].Spread = 0.2
	for _, table := range all.tables {
		table.Rows = table.Rows[:2]
		table.Rows[0].Bytes, table.Rows[1].Bytes = 1<<30, 1<<32
		truth := slices.Clone(constants)
		truth[port].Value = payloads[table.Cluster]
		for i, outcome := range table.Replay(truth) {
			table.Rows[i].Micros = outcome.Micros
		}
	}
	return all, constants, port
}

func TestFitFindsAPlantedConstantBesideAFaultyCluster(t *testing.T) {
	all, constants, port := plant(t, map[string]float64{"north": 0.9, "south": 0.9, "slow": 0.45})
	if got := fitted(constants, all.tables, 2)[port].Value; math.Abs(got-0.9) > 0.01 {
		t.Errorf("port.ib is %.3f, want 0.9", got)
	}
}

func TestALeftOutClusterHasNoSayInItsConstants(t *testing.T) {
	all, constants, port := plant(t, map[string]float64{"north": 0.92, "south": 0.86})
	byCluster := all.leftOut(constants, 2, 2)
	if north, south := byCluster["north"][port].Value, byCluster["south"][port].Value; math.Abs(north-0.86) > 0.01 || math.Abs(south-0.92) > 0.01 {
		t.Errorf("north is replayed with %.3f and south with %.3f, want each with the other's", north, south)
	}
}

func TestReportAndWrittenFile(t *testing.T) {
	var out strings.Builder
	path := filepath.Join(t.TempDir(), "constants.csv")
	if err := run(t.Context(), options{folders: []string{writeRuns(t, "north")}, write: path, rounds: 1, folds: 1}, &out); err != nil {
		t.Fatal(err)
	}
	if want := "Each cluster left out of the fit (1 table, 1 cluster)"; !strings.Contains(out.String(), want) {
		t.Errorf("no %q in:\n%s", want, out.String())
	}
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if written, err := calibration.Read(strings.NewReader(string(text))); err != nil || len(written) != len(calibration.Shipped()) {
		t.Errorf("wrote %d constants, %v", len(written), err)
	}
}
