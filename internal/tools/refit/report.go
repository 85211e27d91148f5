package main

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"text/tabwriter"

	"gonum.org/v1/gonum/stat"

	"github.com/ncclscope/ncclscope/internal/fit"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/replay"
	"github.com/ncclscope/ncclscope/internal/words"
)

// replayed is a table with an outcome for each row. One that could not be replayed has no time.
type replayed struct {
	*fit.Table
	outcomes []replay.Outcome
}

func large(row replay.Measured) bool { return row.Bytes >= fit.LargeBytes }

// only keeps the tables that pass a test.
func only(tables []replayed, passes func(replayed) bool) []replayed {
	return slices.DeleteFunc(slices.Clone(tables), func(t replayed) bool { return !passes(t) })
}

// measure turns one row into a figure, or declines it.
type measure func(replay.Measured, replay.Outcome) (float64, bool)

// miss is the error of a time as a share of the measured bandwidth, at most 1.
func miss(row replay.Measured, micros float64) float64 {
	if micros == 0 {
		return 1
	}
	return min(1, math.Abs(row.Micros/micros-1))
}

func errorBetween(from, below int64) measure {
	return func(row replay.Measured, o replay.Outcome) (float64, bool) {
		return miss(row, o.Micros), row.Bytes >= from && row.Bytes < below
	}
}

var (
	anyError   = errorBetween(0, math.MaxInt64)
	largeError = errorBetween(fit.LargeBytes, math.MaxInt64)
)

func ncclError(row replay.Measured, o replay.Outcome) (float64, bool) {
	return miss(row, o.Choice.Micros), o.Choice.Micros > 0
}

func ncclLargeError(row replay.Measured, o replay.Outcome) (float64, bool) {
	return miss(row, o.Choice.Micros), o.Choice.Micros > 0 && large(row)
}

// inside compares times, since a small row's busbw is printed with too few digits.
func inside(larges bool) measure {
	return func(row replay.Measured, o replay.Outcome) (float64, bool) {
		busbw := o.BusBandwidth * o.Micros / row.Micros
		if o.Micros > 0 && o.Low <= busbw && busbw <= o.High {
			return 1, large(row) == larges
		}
		return 0, large(row) == larges
	}
}

func width(row replay.Measured, o replay.Outcome) (float64, bool) {
	return (o.High - o.Low) / o.BusBandwidth, large(row) && o.BusBandwidth > 0
}

func mean(values []float64) float64 { return stat.Mean(values, nil) }

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// sample is one figure for each table, weighted so that every cluster counts the same.
type sample struct {
	values, weights []float64
	clusters        int
}

func sampleOf(tables []replayed, of measure, reduce func([]float64) float64) sample {
	byCluster := map[string][]float64{}
	for _, t := range tables {
		var figures []float64
		for i, row := range t.Rows {
			if figure, ok := of(row, t.outcomes[i]); ok {
				figures = append(figures, figure)
			}
		}
		if len(figures) > 0 {
			byCluster[t.Cluster] = append(byCluster[t.Cluster], reduce(figures))
		}
	}
	s := sample{clusters: len(byCluster)}
	for _, cluster := range slices.Sorted(maps.Keys(byCluster)) {
		for _, value := range byCluster[cluster] {
			s.values, s.weights = append(s.values, value), append(s.weights, 1/float64(len(byCluster[cluster])))
		}
	}
	stat.SortWeighted(s.values, s.weights)
	return s
}

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }

func (s sample) quantile(q float64) string {
	if len(s.values) == 0 {
		return "-"
	}
	return percent(stat.Quantile(q, stat.Empirical, s.values, s.weights))
}

func (s sample) mean() string {
	if len(s.values) == 0 {
		return "-"
	}
	return percent(stat.Mean(s.values, s.weights))
}

func printSummary(w io.Writer, title string, tables []replayed) {
	plateau, sweep := sampleOf(tables, largeError, median), sampleOf(tables, anyError, mean)
	fmt.Fprintf(w, "\n%s (%s, %s)\n", title, words.Count(len(tables), "table"), words.Count(sweep.clusters, "cluster"))
	fmt.Fprintf(w, "  error from 128 MiB up  median %s, 90th percentile %s; NCCL's own model, median %s\n",
		plateau.quantile(0.5), plateau.quantile(0.9), sampleOf(tables, ncclLargeError, median).quantile(0.5))
	fmt.Fprintf(w, "  error over all sizes   median %s, 90th percentile %s; NCCL's own model, median %s\n",
		sweep.quantile(0.5), sweep.quantile(0.9), sampleOf(tables, ncclError, mean).quantile(0.5))
	fmt.Fprintf(w, "  mean errors            %s from 128 MiB up, %s over all sizes\n", plateau.mean(), sweep.mean())
	across := only(tables, func(t replayed) bool { return t.Plan.Nodes() > 1 })
	many := only(tables, func(t replayed) bool { return t.Plan.Nodes() > 8 })
	fmt.Fprintf(w, "  1 to 64 MiB across nodes, median %s; all sizes on more than 8 nodes, median %s\n",
		sampleOf(across, errorBetween(1<<20, fit.LargeBytes), median).quantile(0.5),
		sampleOf(many, anyError, mean).quantile(0.5))
	fmt.Fprintf(w, "  rows inside the range  %s from 128 MiB up, where its median width is %s; %s below\n",
		sampleOf(tables, inside(true), mean).mean(), sampleOf(tables, width, median).quantile(0.5),
		sampleOf(tables, inside(false), mean).mean())
}

func hardwareOf(t *fit.Table) string {
	cluster := t.Plan.Cluster
	switch intra := cluster.Groups[0].Machine.Intra(); {
	case cluster.RCCL && cluster.Nodes() == 1:
		return "one node, AMD"
	case cluster.RCCL:
		return "several nodes, AMD"
	case cluster.Nodes() > max(1, cluster.NVLinkDomain):
		return "several nodes, " + string(cluster.Network)
	case intra == hardware.IntraPCIe || intra == hardware.IntraSHM:
		return "one node, PCIe or host memory"
	default:
		return "one NVLink domain"
	}
}

// printGroups prints the median error by hardware and size.
func printGroups(w io.Writer, tables []replayed) {
	groups := map[string][]replayed{}
	for _, t := range tables {
		groups[hardwareOf(t.Table)] = append(groups[hardwareOf(t.Table)], t)
	}
	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, "\nHardware\tClusters\tBelow 1 MiB\t1 to 64 MiB\tFrom 128 MiB")
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		fmt.Fprintf(columns, "%s\t%d", name, sampleOf(groups[name], anyError, mean).clusters)
		for _, of := range []measure{errorBetween(0, 1<<20), errorBetween(1<<20, fit.LargeBytes), largeError} {
			fmt.Fprintf(columns, "\t%s", sampleOf(groups[name], of, median).quantile(0.5))
		}
		fmt.Fprintln(columns)
	}
	columns.Flush()
}

// printClusters prints each cluster's error, fitted and left out.
func printClusters(w io.Writer, fitted, heldOut []replayed) {
	byCluster := map[string][2][]replayed{}
	for i, t := range fitted {
		both := byCluster[t.Cluster]
		byCluster[t.Cluster] = [2][]replayed{append(both[0], t), append(both[1], heldOut[i])}
	}
	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, "\nCluster\tFrom 128 MiB\tleft out\tAll sizes\tleft out")
	for _, name := range slices.Sorted(maps.Keys(byCluster)) {
		in, out := byCluster[name][0], byCluster[name][1]
		fmt.Fprintf(columns, "%s\t%s\t%s\t%s\t%s\n", name,
			sampleOf(in, largeError, median).quantile(0.5), sampleOf(out, largeError, median).quantile(0.5),
			sampleOf(in, anyError, mean).quantile(0.5), sampleOf(out, anyError, mean).quantile(0.5))
	}
	columns.Flush()
}

func printRows(w io.Writer, tables []replayed) {
	for _, t := range tables {
		fmt.Fprintf(w, "%s %s (%s)\n", t.Name, t.Rows[0].Collective, t.Cluster)
		for i, row := range t.Rows {
			o := t.outcomes[i]
			fmt.Fprintf(w, "  %12d  %11.1f µs measured  %11.1f expected  %+4.0f%%  %s/%s × %d  %s\n", row.Bytes,
				row.Micros, o.Micros,
				100*(o.Micros/row.Micros-1), o.Choice.Algorithm, o.Choice.Protocol, o.Choice.Channels, o.Limit.Summary)
		}
	}
}
