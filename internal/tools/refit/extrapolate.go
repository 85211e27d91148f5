package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"

	"github.com/ncclscope/ncclscope/internal/calibration"
	"github.com/ncclscope/ncclscope/internal/fit"
)

// printExtrapolation tries predict --calibrate on each cluster that has runs on two numbers of nodes above one.
// Its largest runs are predicted from the others, starting from constants that owe nothing to the cluster.
func printExtrapolation(w io.Writer, heldOut []replayed, defaults map[string][]calibration.Constant) {
	byCluster := map[string][]replayed{}
	for _, t := range heldOut {
		byCluster[t.Cluster] = append(byCluster[t.Cluster], t)
	}
	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, "\nLargest runs of\tNodes\tFrom up to\tFrom 128 MiB\tcalibrated\tAll sizes\tcalibrated")
	printRow := func(title string, before, after []replayed) {
		fmt.Fprintf(columns, "%s\t%s\t%s\t%s\t%s\n", title,
			sampleOf(before, largeError, median).mean(), sampleOf(after, largeError, median).mean(),
			sampleOf(before, anyError, mean).mean(), sampleOf(after, anyError, mean).mean())
	}
	var allBefore, allAfter []replayed
	for _, name := range slices.Sorted(maps.Keys(byCluster)) {
		most := mostNodes(byCluster[name])
		smaller := only(byCluster[name], func(t replayed) bool { return t.Plan.Nodes() < most })
		if mostNodes(smaller) < 2 {
			continue
		}
		var tables []*fit.Table
		for _, t := range smaller {
			tables = append(tables, t.Table)
		}
		constants, _ := fit.Site(defaults[name], tables)
		before := only(byCluster[name], func(t replayed) bool { return t.Plan.Nodes() == most })
		var after []replayed
		for _, t := range before {
			after = append(after, replayed{t.Table, t.Replay(constants)})
		}
		printRow(fmt.Sprintf("%s\t%d\t%d", name, most, mostNodes(smaller)), before, after)
		allBefore, allAfter = append(allBefore, before...), append(allAfter, after...)
	}
	printRow("Mean\t\t", allBefore, allAfter)
	columns.Flush()
}

func mostNodes(tables []replayed) int {
	most := 0
	for _, t := range tables {
		most = max(most, t.Plan.Nodes())
	}
	return most
}
