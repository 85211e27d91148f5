// Refit fits the replay's constants to a folder of measured runs, and prints
// the error on each cluster when it is left out of the fit.
//
//	go run ./internal/tools/refit [-write internal/calibration/constants.csv] RUNS
//
// docs/accuracy.md describes the folder.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime/debug"

	"github.com/ncclscope/ncclscope/internal/calibration"
	"github.com/ncclscope/ncclscope/internal/safefile"
)

type options struct {
	folder, write, only string
	rounds              int
	rows                bool
}

func main() {
	var o options
	flag.StringVar(&o.write, "write", "", "write the fitted constants to this `file`")
	flag.StringVar(&o.only, "only", "", "read only the runs whose name holds this `text`")
	flag.IntVar(&o.rounds, "rounds", 6, "rounds of fitting; 0 only reports on the shipped constants")
	flag.BoolVar(&o.rows, "rows", false, "also print the error of every row")
	flag.Parse()
	if o.folder = flag.Arg(0); flag.NArg() != 1 || o.rounds < 0 {
		fmt.Fprintln(os.Stderr, "usage: refit [flags] RUNS")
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
	tables, err := readRuns(ctx, o.folder, o.only, w)
	if err != nil {
		return err
	}
	f := newFit(calibration.Shipped(), tables)
	for range o.rounds {
		f.improve()
	}
	fitted := f.evaluate(f.logs, nil)
	if o.rows {
		printRows(w, fitted)
	}
	printSummary(w, "Fitted to every cluster", fitted)
	if o.rounds == 0 {
		return nil
	}
	heldOut := f.leaveOneOut()
	printSummary(w, "Each cluster left out of the fit", heldOut)
	printGroups(w, heldOut)
	printClusters(w, fitted, heldOut)
	if o.write == "" {
		return nil
	}
	return safefile.Write(o.write, nil, safefile.Shared, func(w io.Writer) error { return calibration.Write(w, f.result()) })
}
