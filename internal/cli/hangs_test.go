package cli_test

import (
	"strconv"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/ncclscope/ncclscope/internal/flightgen"
)

func init() { scriptCommands["gendumps"] = gendumps }

// gendumps writes the dumps of a job of two stages and four tensor-parallel ranks: gendumps DIR RANKS [STUCK-RANK].
func gendumps(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: gendumps DIR RANKS [STUCK-RANK]")
	}
	ranks, err := strconv.Atoi(args[1])
	ts.Check(err)
	job := flightgen.Job{Tensor: 4, Data: ranks / 8, Pipeline: 2, Steps: 2, Microbatches: 1, Layers: 1, SyncEvery: 4}
	if len(args) > 2 {
		stuck, err := strconv.Atoi(args[2])
		ts.Check(err)
		job.Faults = []flightgen.Fault{{Kind: flightgen.StuckCPU, Rank: stuck, Call: len(job.Step(stuck))}}
	}
	ts.Check(job.Run().Write(ts.MkAbs(args[0])))
}
