package rules

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/ncclscope/ncclscope/internal/flightgen"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/summary"
)

// FuzzDump puts any bytes in place of one rank's dump of a job that hangs. They go through the reader, the model and the rules.
func FuzzDump(f *testing.F) {
	job := flightgen.Job{Tensor: 2, Data: 1, Pipeline: 2, Steps: 1, Microbatches: 1, Layers: 1, SyncEvery: 4, Batched: true}
	job.Faults = []flightgen.Fault{{Kind: flightgen.StuckCPU, Rank: 1, Call: 1}}
	run := job.Run()
	f.Add(run.Pickle(0))
	f.Add(run.Pickle(0)[:len(run.Pickle(0))-40])
	f.Add(run.JSON(0))
	f.Add(bytes.ReplaceAll(run.JSON(0), []byte("nccl:"), []byte("gloo:")))
	f.Add([]byte("\x80\x02}(X\x07\x00\x00\x00entries]q\x00(h\x00h\x00eu."))
	var others [][]byte
	for rank := 1; rank < job.Ranks(); rank++ {
		others = append(others, run.JSON(rank))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var summaries []*summary.Summary
		for rank, dump := range append([][]byte{data}, others...) {
			if folded, err := summary.Summarize(t.Context(), fmt.Sprint("trace_rank_", rank), bytes.NewReader(dump)); err == nil {
				summaries = append(summaries, folded)
			}
		}
		for _, finding := range Check(model.Join(summaries, hardware.Hints{}), nil) {
			if finding.Message == "" {
				t.Errorf("%s has no message", finding.Rule)
			}
		}
	})
}
