package rules

import (
	"fmt"
	"strings"
	"testing"
)

func TestWhichFilesAreOneLaunch(t *testing.T) {
	ranks := cast(1, 2)
	ready, begun := each(ranks, actor.ready), each(ranks, actor.begins)
	const hostless = "NCCL INFO Using network IB\nNCCL INFO Connected all rings\n"
	raises := torchrunStarts("00:00") + ofRank(0, uncaught("KeyError: 1"))
	finishedTable := testsBanner(ranks, "NVIDIA A100") + testsColumns +
		"  8 2 float sum -1 20.0 0.00 0.00 0 20.0 0.00 0.00 0\n# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 0.001\n"
	ras := func(others, pid int) string {
		return fmt.Sprintf("#0-0 (27a079b828ff1a75) MISMATCH\n  Communicator ranks have different AllReduce operation counts\n"+
			"  %d ranks have launched up to operation 9\n"+
			"  Rank 1 has launched up to operation 8 -- GPU 1 managed by process %d on node 10.7.0.1\n", others, pid)
	}
	stranger := actor{rank: 8, size: 16, perHost: 2}
	for _, c := range []struct {
		name     string
		files    map[string]string
		launches int
	}{
		{"lines without a host, and another job", map[string]string{"a.log": hostless, "b.log": begun}, 2},
		{"lines without a host, and a table", map[string]string{"a.log": hostless, "b.txt": finishedTable}, 2},
		{"lines without a host, named as NCCL's", map[string]string{"nccl.log": hostless, "b.txt": finishedTable}, 1},
		{"each rank's lines without a host", map[string]string{"rank0.log": hostless, "rank1.log": hostless}, 1},
		{"an excerpt, and an output without hosts", map[string]string{"excerpt.log": ready, "job.log": raises}, 2},
		{"NCCL's file, named after its host", map[string]string{"log.oak1": ready, "job.log": raises}, 1},
		{"NCCL's file, and its process", map[string]string{"excerpt.log": ready, "job.log": raises + ranks[0].exits(1)}, 1},
		{"NCCL's file, and another's process", map[string]string{"nccl.log": ready, "job.log": raises + stranger.exits(1)}, 2},
		{"output and errors", map[string]string{"job.out": ready, "job.err": raises}, 1},
		{"output and errors as LSF names them", map[string]string{"gpt.33267.o": ready, "gpt.33267.e": raises}, 1},
		{"the stream first", map[string]string{"stdout_7.log": ready, "stderr_7.log": raises}, 1},
		{"the stream before the job", map[string]string{"job.out.7": ready, "job.err.7": raises}, 1},
		{"a folder for each stream", map[string]string{"output/7.txt": ready, "error/7.txt": raises}, 1},
		{"the streams of two jobs", map[string]string{"stdout_7.log": ready, "stderr_8.log": raises}, 2},
		{"each rank's streams as Open MPI names them", map[string]string{
			"1/rank.0/stdout": ranks[0].ready(), "1/rank.0/stderr": watchdogFires(0),
			"1/rank.1/stdout": ranks[1].ready(), "1/rank.1/stderr": ofRank(1, uncaught("KeyError: 1")),
		}, 1},
		{"two jobs as LSF names them", map[string]string{"gpt.33267.e": watchdogFires(0), "gpt.33634.e": watchdogFires(1)}, 2},
		{"one name on two clusters", map[string]string{"run.log": finishedTable,
			"run.out": strings.ReplaceAll(strings.ReplaceAll(begun, "oak1:70", "fir9:90"), "10.7.", "10.9.")}, 2},
		{"RAS of this job", map[string]string{"job.log": ready, "ras.txt": ras(1, 701)}, 1},
		{"RAS of other processes", map[string]string{"job.log": ready, "ras.txt": ras(1, 55)}, 2},
		{"RAS of a larger job", map[string]string{"job.log": megatronSize, "ras.txt": ras(31, 55)}, 2},
	} {
		if got := len(scenario{files: c.files}.job(t).Launches); got != c.launches {
			t.Errorf("%s: %d launches, want %d", c.name, got, c.launches)
		}
	}
}
