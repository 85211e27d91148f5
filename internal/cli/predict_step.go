package cli

import (
	"encoding/csv"
	"errors"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/opaque"
	"github.com/ncclscope/ncclscope/internal/view/text"
	"github.com/ncclscope/ncclscope/topo"
)

// predictSteps answers for a training step if the jobs have profiler traces, and reports whether they have.
// The jobs are the same inputs under each set of hints.
func predictSteps(cmd *cobra.Command, jobs []*model.Job, nodes []int, format string) (traced bool, err error) {
	var steps []ncclscope.StepPrediction
	for _, job := range jobs {
		for _, count := range nodes {
			step, err := ncclscope.PredictStep(opaque.Seal[topo.Job](job), count)
			if err != nil {
				return !errors.Is(err, ncclscope.ErrNoTraces), err
			}
			steps = append(steps, step)
		}
	}
	switch w := cmd.OutOrStdout(); format {
	case "json":
		return true, writeJSON(w, struct {
			Schema     int                        `json:"schema"`
			Benchmarks []ncclscope.Benchmark      `json:"benchmarks"`
			Steps      []ncclscope.StepPrediction `json:"steps"`
		}{ncclscope.Schema, []ncclscope.Benchmark{}, steps})
	case "csv":
		records := [][]string{{"nodes", "traced_step_us", "traced_transfer_us", "expected_step_us", "expected_transfer_us", "machine"}}
		for _, step := range steps {
			record := []string{""}
			if step.Nodes != nil {
				record[0] = strconv.Itoa(*step.Nodes)
			}
			for _, micros := range []float64{
				step.TracedMicros, step.TracedTransferMicros, step.ExpectedMicros, step.ExpectedTransferMicros,
			} {
				record = append(record, strconv.FormatFloat(micros, 'f', -1, 64))
			}
			machine := ""
			if step.Machine != nil {
				machine = *step.Machine
			}
			records = append(records, append(record, machine))
		}
		return true, csv.NewWriter(w).WriteAll(records)
	default:
		return true, text.StepPredictions(w, steps)
	}
}
