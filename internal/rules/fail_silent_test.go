package rules

import (
	"fmt"
	"strings"
	"testing"
)

// timesOutIn is the timeout of a rank that has another number in a process group.
func (a actor) timesOutIn(group, number int) string {
	return strings.NewReplacer(
		fmt.Sprintf("[Rank %d]", a.rank), fmt.Sprintf("[Rank %d]", number),
		fmt.Sprintf("PG ID 0 PG GUID 0(default_pg) Rank %d]", a.rank), fmt.Sprintf("PG ID 1 PG GUID %d(mesh_tp) Rank %d]", group, number),
	).Replace(a.timesOut(12, "ALLREDUCE", 64))
}

// joinsHalf prints a second communicator, of the four ranks of the process's host.
func (a actor) joinsHalf() string {
	half := actor{rank: a.rank % 4, size: 4, perHost: 4}
	return strings.NewReplacer(half.header(), a.header(), "0x55aa", "0x66bb", "0x5eed", fmt.Sprintf("0x%deed", a.node())).Replace(half.starts() + half.completes())
}

func TestSilentRankInASubgroup(t *testing.T) {
	job := cast(2, 4)
	waiting := func(ranks ...int) (log string) {
		for _, rank := range ranks {
			log += job[rank].timesOutIn(1+rank/4, rank%4)
		}
		return log
	}
	logged := each(job, actor.ready) + each(job, actor.joinsHalf)
	unknown := []want{{rule: "unexplained-failure"}}
	runScenarios(t, []scenario{
		{name: "a gap in a group", log: waiting(4, 5, 7), want: []want{{rule: "straggler", ranks: []int{6}, says: "probably"}}},
		{name: "while another group waits too", log: waiting(0, 1, 2, 3, 5, 6, 7), want: []want{{rule: "straggler", ranks: []int{4}}}},
		{name: "the last of a group, by its communicator", log: logged + waiting(4, 5, 6), want: []want{{rule: "straggler", hosts: []string{"oak2"}, ranks: []int{7}}}},
		{name: "the last of a group of unknown size", log: waiting(4, 5, 6), want: unknown},
		{name: "a whole group that has the job's first ranks", log: logged + waiting(0, 1, 2, 3), want: unknown},
		{name: "a group across hosts, one of whose logs is missing", want: unknown,
			log: actor{1, 32, 8}.timesOutIn(3, 0) + actor{9, 32, 8}.timesOutIn(3, 1) + actor{25, 32, 8}.timesOutIn(3, 3)},
	})
}

func TestRanksThatPyTorchNames(t *testing.T) {
	job := cast(2, 4)
	const lagging = "\t     [2] finished collective #11, but didn't join collective #12 (count from 1)\n"
	runScenarios(t, []scenario{
		{name: "a desync report", log: each(job, actor.ready) + job[0].timesOut(12, "ALLREDUCE", 64) + lagging,
			want: []want{{rule: "straggler", hosts: []string{"oak1"}, ranks: []int{2}, says: "all_reduce 12"}}},
		{name: "a desync report of a subgroup", log: each(job, actor.ready) + each(job, actor.joinsHalf) + job[4].timesOutIn(2, 0) + lagging,
			want: []want{{rule: "straggler", hosts: []string{"oak2"}, ranks: []int{6}}}},
		{name: "a desync report of an unknown subgroup", log: job[4].timesOutIn(2, 0) + lagging,
			want: []want{{rule: "straggler", ranks: []int{}, says: "1 rank never called all_reduce 12 of group 2"}}},
		{name: "a monitored barrier", log: job[0].prints("RuntimeError: [Rank 0]: Ranks 3, 5 failed to pass monitoredBarrier in 9000 ms"),
			want: []want{{rule: "straggler", ranks: []int{3, 5}}}},
		{name: "a rendezvous", log: "torch.distributed.DistStoreError: Timed out after 301 seconds waiting for clients. 5/6 clients joined.\n",
			want: []want{{rule: "rendezvous-failed", says: "Only 5 of 6"}}},
	})
}
