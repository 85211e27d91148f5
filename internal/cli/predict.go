package cli

import (
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/view/text"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

func newPredictCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "predict [PATH...]",
		Short: "Say what nccl-tests should measure",
		Long: `Predict replays a collective on a machine from the catalogue, or on the one that
a log or topology describes, at any number of nodes. --assume and --env ask
"what if": here they win over what the inputs show. Given profiler traces,
it predicts their training step.

The machines of the catalogue:
` + machineList(),
		Example: `  ncclscope predict --machine dgx-h100 --nodes 4,64,512
  ncclscope predict two-nodes.log --nodes 128 --collective all_gather --sizes 1M,1G
  ncclscope predict --machine dgx-h100 --nodes 64 --assume sharp=on --format csv`,
	}
	hints, format := addHintFlags(cmd), addFormatFlag(cmd, "text", "json", "csv")
	addMachineFlag(cmd, hints)
	nodes := addNodesFlag(cmd, "the numbers of nodes (default: that of the input, or 1)")
	collective := addCollectiveFlag(cmd, parse.AllReduce)
	sizes := addSizesFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if len(paths) == 0 && !hints.Machine.Known() && !hints.GPU.Known() {
			return usageError("name a machine with --machine, a GPU with --assume gpu=, or a log or topology to read")
		}
		if hints.Collective.Known() && !cmd.Flags().Changed("collective") {
			*collective = hints.Collective.Value
		}
		job, err := loadJob(cmd, paths, hints)
		if err != nil {
			return err
		}
		if len(*nodes) == 0 {
			*nodes = []int{0}
		}
		if !cmd.Flags().Changed("collective") && !cmd.Flags().Changed("sizes") {
			if traced, err := predictSteps(cmd, []*topo.Job{job}, *nodes, *format); traced {
				return err
			}
		}
		var predictions []ncclscope.Benchmark
		for _, count := range *nodes {
			cluster, err := job.WhatIf(count)
			if err != nil {
				return err
			}
			prediction, err := ncclscope.Predict(cluster, *collective, *sizes)
			if err != nil {
				return err
			}
			predictions = append(predictions, prediction)
		}
		return writePredictions(cmd.OutOrStdout(), *format, predictions)
	}
	return cmd
}

func machineList() string {
	var list strings.Builder
	for _, s := range topo.Systems() {
		line := fmt.Sprintf("  %-19s %2d %-9s %-9s %2d × %3g Gb/s  %s", s.Name, s.GPUs, s.GPU, s.Network, s.NICs, s.NICGbps, strings.Join(s.Aliases, ", "))
		list.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	return strings.TrimSuffix(list.String(), "\n")
}

// addSizesFlag adds --sizes. The default is nccl-tests' -b 8 -e 8G -f 4.
func addSizesFlag(cmd *cobra.Command) *[]int64 {
	var sizes []int64
	for bytes := int64(8); bytes <= 8<<30; bytes *= 4 {
		sizes = append(sizes, bytes)
	}
	addFlag(cmd, "sizes", "the sizes, as nccl-tests counts them (default: 8 to 8G, by fours)", flagFunc{placeholder: "SIZE,SIZE,...", set: func(list string) error {
		sizes = nil
		for item := range strings.SplitSeq(list, ",") {
			bytes, err := words.ParseSize(item)
			if err != nil {
				return err
			}
			sizes = append(sizes, bytes)
		}
		slices.Sort(sizes)
		return nil
	}})
	return &sizes
}

func writePredictions(w io.Writer, format string, predictions []ncclscope.Benchmark) error {
	switch format {
	case "json":
		return writeJSON(w, struct {
			Schema     int                   `json:"schema"`
			Benchmarks []ncclscope.Benchmark `json:"benchmarks"`
		}{ncclscope.Schema, predictions})
	case "csv":
		return writePredictionsCSV(w, predictions)
	default:
		return text.Predictions(w, predictions)
	}
}

// writePredictionsCSV writes only numbers and our own names, so no cell can be a spreadsheet's formula.
func writePredictionsCSV(w io.Writer, predictions []ncclscope.Benchmark) error {
	records := [][]string{{"collective", "nodes", "nranks", "bytes", "algo", "proto", "nccl_us", "expected_us", "expected_busbw", "low_busbw", "high_busbw"}}
	for _, b := range predictions {
		for _, row := range b.Rows {
			record := []string{string(*b.Collective), strconv.Itoa(*b.Nodes), strconv.Itoa(*b.Ranks), strconv.FormatInt(row.Bytes, 10), "", ""}
			if row.Algorithm != nil {
				record[4] = string(*row.Algorithm)
			}
			if row.Protocol != nil {
				record[5] = string(*row.Protocol)
			}
			for _, value := range []*float64{row.NCCLMicros, row.ExpectedMicros, row.ExpectedBusBW, row.LowBusBW, row.HighBusBW} {
				cell := ""
				if value != nil {
					cell = strconv.FormatFloat(*value, 'f', -1, 64)
				}
				record = append(record, cell)
			}
			records = append(records, record)
		}
	}
	return csv.NewWriter(w).WriteAll(records)
}
