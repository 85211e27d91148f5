package main

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/fixtures"
	"github.com/ncclscope/ncclscope/internal/calibration"
	"github.com/ncclscope/ncclscope/parse"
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
func plant(t *testing.T, payloads map[string]float64, clusters ...string) *fit {
	t.Helper()
	tables, err := readRuns(t.Context(), writeRuns(t, clusters...), "", t.Output())
	if err != nil || len(tables) != len(clusters) {
		t.Fatalf("read %d tables, %v", len(tables), err)
	}
	constants := calibration.Shipped()
	for i := range constants {
		if constants[i].Value = constants[i].Prior; constants[i].Name == "port.ib" {
			constants[i].Spread = 0.2
		}
	}
	f := newFit(constants, tables)
	port := f.index["port.ib"]
	for _, table := range tables {
		table.rows = []parse.Row{{Bytes: 1 << 30}, {Bytes: 1 << 32}}
		truth := make([]float64, len(constants))
		truth[port] = math.Log(payloads[table.cluster] / constants[port].Prior)
		for i, outcome := range f.replay(table, truth).outcomes {
			table.rows[i].OutOfPlace.Micros = outcome.Micros
		}
	}
	for range 3 {
		f.improve()
	}
	return f
}

func TestFitFindsAPlantedConstantBesideAFaultyCluster(t *testing.T) {
	f := plant(t, map[string]float64{"north": 0.9, "south": 0.9, "slow": 0.45}, "north", "south", "slow")
	if got := f.result()[f.index["port.ib"]].Value; math.Abs(got-0.9) > 0.01 {
		t.Errorf("port.ib is %.3f, want 0.9", got)
	}
}

func TestALeftOutClusterHasNoSayInItsConstants(t *testing.T) {
	f := plant(t, map[string]float64{"north": 0.92, "south": 0.86}, "north", "south")
	for _, r := range f.leaveOneOut() {
		if off, _ := largeError(r.rows[1], r.outcomes[1]); off < 0.055 || off > 0.08 {
			t.Errorf("%s is missed by %.3f, want the 0.07 between the two", r.cluster, off)
		}
	}
}

func TestReportAndWrittenFile(t *testing.T) {
	var out strings.Builder
	path := filepath.Join(t.TempDir(), "constants.csv")
	if err := run(t.Context(), options{folder: writeRuns(t, "north"), write: path, rounds: 1}, &out); err != nil {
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
