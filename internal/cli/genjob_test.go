package cli_test

import (
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/ncclscope/ncclscope/fixtures"
)

func init() { scriptCommands["genjob"] = genjob }

// genjob writes a synthetic job into a folder: genjob run fault=sockets machine=h100 nodes=4 nccl=2.27.7 seed=1 hosts=gpu.
func genjob(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) == 0 {
		ts.Fatalf("usage: genjob DIR KEY=VALUE...")
	}
	var job fixtures.Job
	for _, arg := range args[1:] {
		var err error
		switch key, value, _ := strings.Cut(arg, "="); key {
		case "fault":
			job.Fault = fixtures.Fault(value)
		case "machine":
			job.Machine = fixtures.Machine(value)
		case "nccl":
			job.Version = value
		case "hosts":
			job.HostPrefix = value
		case "nodes":
			job.Nodes, err = strconv.Atoi(value)
		case "seed":
			job.Seed, err = strconv.ParseUint(value, 10, 64)
		default:
			ts.Fatalf("genjob has no key %q", key)
		}
		ts.Check(err)
	}
	ts.Check(job.WriteDir(ts.MkAbs(args[0])))
}
