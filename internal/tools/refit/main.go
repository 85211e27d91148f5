// Refit fits the replay's constants to a folder of measured runs, and prints
// the error, with -folds also that on clusters left out of the fit.
//
//	go run ./internal/tools/refit [-write internal/calibration/constants.csv] RUNS...
//
// docs/accuracy.md describes the folder.
package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime/debug"
	"slices"

	"github.com/ncclscope/ncclscope/internal/calibration"
	"github.com/ncclscope/ncclscope/internal/fit"
	"github.com/ncclscope/ncclscope/internal/parallel"
	"github.com/ncclscope/ncclscope/internal/safefile"
)

type options struct {
	folders            []string
	start, write, only string
	folds, rounds      int
	rows               bool
}

func main() {
	var o options
	flag.StringVar(&o.write, "write", "", "write the fitted constants to this `file`")
	flag.StringVar(&o.start, "start", "", "start from the constants in this `file`, and not from the shipped ones")
	flag.StringVar(&o.only, "only", "", "read only the runs whose name holds this `text`")
	flag.IntVar(&o.rounds, "rounds", 3, "rounds of fitting; 0 only reports on the shipped constants")
	flag.IntVar(&o.folds, "folds", 0,
		"also fit this many times more, each without a part of the clusters, and report on those")
	flag.BoolVar(&o.rows, "rows", false, "also print the error of every row")
	flag.Parse()
	if o.folders = flag.Args(); flag.NArg() == 0 || o.rounds < 0 || o.folds < 0 {
		fmt.Fprintln(os.Stderr, "usage: refit [flags] RUNS...")
		flag.PrintDefaults()
		os.Exit(2)
	}
	debug.SetGCPercent(800) // each of many thousand replays leaves its layouts behind
	if err := run(context.Background(), o, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "refit:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options, w io.Writer) error {
	all, err := readRuns(ctx, o.folders, o.only, w)
	if err != nil {
		return err
	}
	constants, err := startingConstants(o.start)
	if err != nil {
		return err
	}
	constants = fitted(constants, all.tables, o.rounds)
	inSample := all.replay(func(string) []calibration.Constant { return constants })
	if o.rows {
		printRows(w, inSample)
	}
	printSummary(w, "Fitted to every cluster", inSample)
	if o.folds > 0 {
		byCluster := all.leftOut(constants, o.folds, o.rounds)
		heldOut := all.replay(func(cluster string) []calibration.Constant { return byCluster[cluster] })
		printSummary(w, "Each cluster left out of the fit", heldOut)
		printGroups(w, heldOut)
		printClusters(w, inSample, heldOut)
		printExtrapolation(w, heldOut, byCluster)
	}
	if o.write == "" {
		return nil
	}
	return safefile.Write(o.write, nil, safefile.Shared, func(w io.Writer) error {
		return calibration.Write(w, constants)
	})
}

func fitted(start []calibration.Constant, tables []*fit.Table, rounds int) []calibration.Constant {
	f := fit.New(start, tables)
	for range rounds {
		f.Improve()
	}
	return f.Constants()
}

// leftOut deals the clusters into folds, and returns for each the constants that the other folds give.
// Each of those fits starts from the priors, so that it owes nothing to the clusters that it leaves out.
func (r runs) leftOut(constants []calibration.Constant, folds, rounds int) map[string][]calibration.Constant {
	priors := slices.Clone(constants)
	for i := range priors {
		priors[i].Value = priors[i].Prior
	}
	clusters := slices.DeleteFunc(slices.Sorted(maps.Keys(r.fitOnly)), func(cluster string) bool {
		return r.fitOnly[cluster]
	})
	byCluster := map[string][]calibration.Constant{}
	for fold := range min(folds, len(clusters)) {
		out := map[string]bool{}
		for i := fold; i < len(clusters); i += folds {
			out[clusters[i]] = true
		}
		others := fitted(priors,
			slices.DeleteFunc(slices.Clone(r.tables), func(t *fit.Table) bool { return out[t.Cluster] }), rounds)
		for cluster := range out {
			byCluster[cluster] = others
		}
	}
	return byCluster
}

func startingConstants(path string) ([]calibration.Constant, error) {
	if path == "" {
		return calibration.Shipped(), nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return calibration.Read(bytes.NewReader(text))
}

// replay replays the tables that are reported on, each under the constants for its cluster.
func (r runs) replay(constantsFor func(cluster string) []calibration.Constant) []replayed {
	tables := slices.DeleteFunc(slices.Clone(r.tables), func(t *fit.Table) bool { return r.fitOnly[t.Cluster] })
	all := make([]replayed, len(tables))
	parallel.Tasks(len(all), func(i int) {
		all[i] = replayed{tables[i], tables[i].Replay(constantsFor(tables[i].Cluster))}
	})
	return all
}
