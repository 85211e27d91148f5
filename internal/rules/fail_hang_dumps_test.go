package rules

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/ncclscope/ncclscope/internal/flightgen"
)

// meshJob has two ranks in each dimension, and eight in all.
func meshJob(faults ...flightgen.Fault) flightgen.Job {
	return flightgen.Job{Tensor: 2, Data: 2, Pipeline: 2, Steps: 12, Microbatches: 1, Layers: 1, SyncEvery: 1, Faults: faults}
}

// thirdStep is the first call of that step on the first stage, of the nine that a step has.
const thirdStep = 18

func allFiles(sets ...map[string]string) map[string]string {
	files := map[string]string{}
	for _, set := range sets {
		maps.Copy(files, set)
	}
	return files
}

// moved returns the files for which a function gives a new name.
func moved(files map[string]string, rename func(rank int) string) map[string]string {
	renamed := map[string]string{}
	for rank := range len(files) + 1 {
		if data, exists := files[fmt.Sprint("dumps/trace_rank_", rank)]; exists && rename(rank) != "" {
			renamed[rename(rank)] = data
		}
	}
	return renamed
}

func only(files map[string]string, keep func(rank int) bool) map[string]string {
	return moved(files, func(rank int) string {
		if !keep(rank) {
			return ""
		}
		return fmt.Sprint("dumps/trace_rank_", rank)
	})
}

func TestDumpsAsUsersHaveThem(t *testing.T) {
	stuckJob := meshJob(flightgen.Fault{Kind: flightgen.StuckCPU, Rank: 3, Call: thirdStep})
	stuck, healthy := dumpsOf(stuckJob, false), dumpsOf(meshJob(), false)
	killed := dumpsOf(meshJob(flightgen.Fault{Kind: flightgen.Killed, Rank: 3, Call: thirdStep}), false)
	earlier := meshJob()
	earlier.Skew = func(int) time.Duration { return -20 * time.Minute }
	lastRun := dumpsOf(earlier, false)
	shorter := meshJob()
	shorter.Steps = 4
	ranks, rank3 := cast(2, 4), []want{{rule: "straggler", ranks: []int{3}}}
	ready := each(ranks, actor.ready)
	runScenarios(t, []scenario{
		{name: "the story", files: stuck, want: []want{{rule: "straggler", ranks: []int{3}, says: "Rank 3 never called all_gather 11 of the tp group\n" +
			"Rank 2 waits for it there, 2 more in other operations, and 4 more wait for those. It has no collective unfinished, so the CPU is what is stuck. " +
			"Its last call was all_reduce 2 of the default group, in log_loss (parallel.py:97), called from forward (model.py:120). " +
			"Rank 2 is in gather_inputs (parallel.py:40)"}}},
		{name: "as pickle and as JSON at once", files: allFiles(stuck, dumpsOf(stuckJob, true)), want: rank3},
		{name: "a folder for each host", want: rank3, files: moved(stuck, func(r int) string { return fmt.Sprintf("oak%d/trace_%d", r/4, r) })},
		{name: "a host's name in each", want: rank3, files: moved(stuck, func(r int) string { return fmt.Sprintf("oak%d_pid7%d_%d", r/4, r, r) })},
		{name: "beside a healthy run", want: rank3, files: allFiles(stuck, moved(healthy, func(r int) string { return fmt.Sprint("good/trace_", r) }))},
		{name: "a victim's dump is missing", files: only(stuck, func(r int) bool { return r != 5 }),
			want: []want{{rule: "straggler", ranks: []int{3}, says: "Rank 5 left no dump"}}},
		{name: "a healthy job lacks one", files: only(healthy, func(r int) bool { return r != 5 })},
		{name: "only one host's", files: only(stuck, func(r int) bool { return r >= 4 })},
		{name: "a dead rank's file is of the last run", files: allFiles(lastRun, killed),
			want: []want{{rule: "peer-died", ranks: []int{3}, says: "only a dump of an earlier run"}}},
		{name: "the culprit's is cut before its counters", files: allFiles(stuck, map[string]string{"dumps/trace_rank_3": stuck["dumps/trace_rank_3"][:90]}),
			want: []want{{rule: "peer-died", ranks: []int{3}, says: "cut short"}}},
		{name: "the culprit's is cut after them", want: rank3,
			files: allFiles(stuck, map[string]string{"dumps/trace_rank_3": stuck["dumps/trace_rank_3"][:3000]})},
		{name: "a victim's is cut after them", want: rank3,
			files: allFiles(stuck, map[string]string{"dumps/trace_rank_2": stuck["dumps/trace_rank_2"][:3000]})},
		{name: "taken one after the other of a running job", files: allFiles(healthy, only(dumpsOf(shorter, false), func(r int) bool { return r < 3 }))},
		{name: "with an INFO log", files: stuck, log: ready + ranks[2].timesOut(11, "ALLGATHER", 1024),
			want: []want{{rule: "straggler", hosts: []string{"oak1"}, ranks: []int{3}, says: "Rank 3 on oak1 never called"}}},
		{name: "with the rank's exception", files: stuck, log: ready + ranks[3].prints("Traceback (most recent call last):") +
			ranks[3].prints("KeyError: 'label'") + ranks[2].timesOut(11, "ALLGATHER", 1024),
			want: []want{{rule: "app-error", ranks: []int{3}}, {rule: "straggler", ranks: []int{3}, causedBy: "app-error"}}},
		{name: "with the GPU's Xid", log: ready + ranks[0].timesOut(3, "ALLREDUCE", 8),
			files: allFiles(dumpsOf(meshJob(flightgen.Fault{Kind: flightgen.FailedGPU, Rank: 1, Call: thirdStep}), false),
				map[string]string{"dmesg.txt": "Apr 12 09:05:00 oak1 kernel: NVRM: Xid (PCI:0000:41:00): 79, pid=701, GPU has fallen off the bus.\n"}),
			want: []want{{rule: "gpu-fault", hosts: []string{"oak1"}}, {rule: "gpu-stuck", ranks: []int{1}, causedBy: "gpu-fault"}}},
		{name: "a watchdog's line stands in for a dump", files: only(stuck, func(r int) bool { return r != 2 }), want: rank3,
			log: strings.NewReplacer("PG GUID 1(", "PG GUID 10(").Replace(ranks[2].timesOutIn(1, 0))},
	})
}

func TestLateRanks(t *testing.T) {
	late := meshJob(flightgen.Fault{Kind: flightgen.Late, Rank: 3})
	skewed, both := meshJob(), late
	skewed.Skew = func(rank int) time.Duration { return time.Duration(rank/2) * 60 * time.Millisecond }
	both.Skew = skewed.Skew
	runScenarios(t, []scenario{
		{name: "those that it holds up are not late themselves", files: dumpsOf(late, false),
			want: []want{{rule: "late-rank", severity: Warning, ranks: []int{3}, says: "all_gather in gather_inputs"}}},
		{name: "clocks that differ", files: dumpsOf(skewed, false), want: []want{{rule: "late-rank", severity: Note, says: "clock"}}},
		{name: "both", files: dumpsOf(both, false), want: []want{{rule: "late-rank", severity: Warning, ranks: []int{3}}}},
	})
}

// transfers writes the dump of one of two ranks. Each call is a name, after a "+" if it has finished.
func transfers(calls ...string) string {
	var entries []string
	collectives, p2p := 0, 0
	for i, call := range calls {
		name, finished := strings.CutPrefix(call, "+")
		isP2P, state := strings.Contains(name, " "), "scheduled"
		if isP2P {
			p2p++
		} else {
			collectives++
		}
		if finished {
			state = "completed"
		}
		entries = append(entries, fmt.Sprintf(`{"record_id":%d,"process_group":["0","default_pg"],"collective_seq_id":%d,"p2p_seq_id":%d,`+
			`"is_p2p":%v,"profiling_name":"nccl:%s","state":%q,"retired":%v}`, i, collectives, p2p, isP2P, name, state, finished))
	}
	return `{"entries":[` + strings.Join(entries, ",") + `],"pg_config":{"0":{"ranks":"[0, 1]"}}}`
}

func TestSendsAndReceives(t *testing.T) {
	pair := func(first, second string) map[string]string {
		return map[string]string{"rank_0.json": first, "rank_1.json": second}
	}
	runScenarios(t, []scenario{
		{name: "both send first", files: pair(transfers("send 0->1", "recv 0<-1"), transfers("send 1->0", "recv 1<-0")),
			want: []want{{rule: "deadlock", ranks: []int{0, 1}, says: "Rank 0 waits for rank 1 in a send to rank 1"}}},
		{name: "nothing is sent", files: pair(transfers("+all_reduce"), transfers("+all_reduce", "recv 1<-0")),
			want: []want{{rule: "straggler", ranks: []int{0}, says: "never sent what rank 1 waits for"}}},
		{name: "a receive posted early does not excuse its rank",
			files: pair(transfers("recv 0<-1", "+all_reduce"), transfers("+all_reduce", "all_reduce", "send 1->0")),
			want:  []want{{rule: "straggler", ranks: []int{0}}}},
		{name: "both ends are in it", files: pair(transfers("+all_reduce", "send 0->1"), transfers("+all_reduce", "recv 1<-0")),
			want: []want{{rule: "transport-stall", severity: Warning}}},
		{name: "the root of a broadcast is ahead", files: pair(transfers("+broadcast", "all_reduce"), transfers()),
			want: []want{{rule: "straggler", ranks: []int{1}}}},
	})
}

func TestTimeoutsWithoutDumps(t *testing.T) {
	ranks := cast(2, 4)
	twice := func(a actor) string {
		line, _, _ := strings.Cut(a.timesOut(17, "ALLREDUCE", 8), "\n")
		_, rethrown, _ := strings.Cut(line, "616] ")
		return a.timesOut(17, "ALLREDUCE", 8) + "  what():  [PG ID 0 PG GUID 0(default_pg) Rank " + fmt.Sprint(a.rank) +
			"] Process group watchdog thread terminated with exception: " + rethrown + "\n"
	}
	one, unexplained := ranks[1].timesOut(17, "ALLREDUCE", 8), func(says string) []want { return []want{{rule: "unexplained-failure", says: says}} }
	runScenarios(t, []scenario{
		{name: "each rank counts once", log: each(ranks[:4], actor.ready) + each(ranks[:4], twice),
			want: unexplained("Ranks 0-3 timed out in all_reduce 17. The input has no timeout of ranks 4-7.")},
		{name: "where to look", log: one, want: unexplained("~/.cache/torch/comm_lib_trace_rank_* from PyTorch 2.9")},
		{name: "the log names the release", log: "torch version .................... 2.8.0+cu128\n" + one,
			want: unexplained("PyTorch 2.8 writes its Flight Recorder dumps to ~/.cache/torch/nccl_trace_rank_* on each host. If there are none")},
		{name: "the recorder is off", want: unexplained("was off. For the next run, set TORCH_NCCL_TRACE_BUFFER_SIZE"),
			log: one + ranks[1].prints("Stack trace of the failed collective not found, potentially because FlightRecorder is disabled.")},
		{name: "the log says where", want: unexplained("such as /scratch/fr_1."),
			log: one + ranks[1].prints("Finished writing Flight Recorder debug info to /scratch/fr_1")},
		{name: "waits lead from one group to another", want: []want{{rule: "straggler", ranks: []int{6}}},
			log: each(ranks, actor.ready) + each(ranks, actor.joinsHalf) + each(ranks[:4], twice) +
				ranks[4].timesOutIn(2, 0) + ranks[5].timesOutIn(2, 1) + ranks[7].timesOutIn(2, 3)},
	})
}

func TestWaitsAcrossRASCommunicators(t *testing.T) {
	communicator := func(hash string, launched map[int]int, ranks ...int) string {
		text := fmt.Sprintf("{\n\"hash\": \"0x%s\",\n\"size\": %d,\n\"ranks\": [\n", hash, len(ranks))
		for number, rank := range ranks {
			text += fmt.Sprintf(`{"rank": %d, "host": "10.7.0.1", "pid": %d, "cuda_dev": %d, "collective_counts": {"AllReduce": %d}},`+"\n",
				number, 700+rank, rank, launched[rank])
		}
		return text + "]},\n"
	}
	// Rank 2 is behind in the communicator of all only because it waits for rank 3 in theirs.
	report := "{\n\"communicators_count\": 2,\n\"communicators\": [\n" + communicator("b", map[int]int{2: 6, 3: 5}, 2, 3) +
		communicator("a", map[int]int{0: 9, 1: 9, 2: 8, 3: 8}, 0, 1, 2, 3) + "]}\n"
	runScenarios(t, []scenario{
		{name: "one query", log: report, want: []want{{rule: "straggler", severity: Warning, ranks: []int{3}}}},
		{name: "two queries", log: report + report, want: []want{{rule: "straggler", severity: Error, ranks: []int{3}}}},
	})
}
