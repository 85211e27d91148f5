package ncclscope

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/opaque"
	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/topo"
)

var tangleSeeds = flag.Int("tangle-seeds", 400, "how many jobs TestAnyTangleOfWaits generates")

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

const tangleRanks = 4

// tangledDump is a dump of calls that follow no program.
func tangledDump(random *rand.Rand, rank int, backend string) string {
	names := []string{"0", fmt.Sprint(1 + rank/2), fmt.Sprint(3 + rank%2)}
	members := []string{"[0, 1, 2, 3]", fmt.Sprintf("[%d, %d]", rank/2*2, rank/2*2+1), fmt.Sprintf("[%d, %d]", rank%2, rank%2+2)}
	var entries, configs []string
	var collectives, transfers [3]int
	for record := range random.IntN(5) {
		group := random.IntN(3)
		name := pick(random, "all_reduce", "all_reduce", "all_reduce", "broadcast", "send 0->1", "recv 1<-0", "send 1->0", "recv 0<-1", "coalesced")
		if strings.Contains(name, " ") {
			transfers[group]++
		} else {
			collectives[group] += pick(random, 1, 1, 1, 0, 2)
		}
		entries = append(entries, fmt.Sprintf(`{"record_id":%d,"pg_id":%d,"process_group":[%q,"g%[2]d"],"collective_seq_id":%[4]d,`+
			`"p2p_seq_id":%d,"profiling_name":"%s:%s","state":%q,"retired":%v}`, record, group, names[group], collectives[group],
			transfers[group], backend, name, pick(random, "scheduled", "scheduled", "started", "completed"), random.IntN(3) > 0))
	}
	for group := 0; group < len(names) && backend != "gloo"; group++ {
		configs = append(configs, fmt.Sprintf(`%q:{"desc":"g%d","ranks":%q}`, names[group], group, members[group]))
	}
	dump := fmt.Sprintf(`{"pg_config":{%s},"pg_status":{"0":{"last_enqueued_collective":%d,"last_completed_collective":%d}},"entries":[%s]}`,
		strings.Join(configs, ","), random.IntN(3), random.IntN(3), strings.Join(entries, ","))
	return dump[:len(dump)-pick(random, 0, 0, 0, 0, 0, 0, 0, 3)]
}

// tangledLines is what a rank might print, with as little order.
func tangledLines(random *rand.Rand, rank int) string {
	var lines strings.Builder
	for range random.IntN(4) {
		group, member, number := random.IntN(2), pick(random, rank, rank%2), 1+random.IntN(3)
		prefix := pick(random, fmt.Sprintf("[rank%d]:", rank), fmt.Sprintf("[rank%d]:", rank), "")
		fmt.Fprintln(&lines, pick(random,
			fmt.Sprintf("%s[Rank %d] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=%d, OpType=%s)",
				prefix, member, number, pick(random, "ALLREDUCE", "BROADCAST", "SEND")),
			fmt.Sprintf("%s[PG %d Rank %d] Timeout at NCCL work: %d, last enqueued NCCL work: %[4]d, last completed NCCL work: %d.",
				prefix, group, member, number, number-1),
			fmt.Sprintf("%s[PG %d Rank %d] Last enqueued NCCL work: %d, last completed NCCL work: %d.", prefix, group, member, number, random.IntN(3)),
			fmt.Sprintf("%s[%d] finished collective #1, but didn't join collective #2", prefix, member),
			fmt.Sprintf("oak:%d:1 [%d] NCCL INFO %s: opCount %d sendbuff 0x1 recvbuff 0x2 count 8 datatype 7 op 0 root 0 comm 0x55 [nranks=4] stream 0x3",
				700+rank, rank, pick(random, "AllReduce", "AllReduce", "Broadcast"), number),
			fmt.Sprintf("#0-0 (%da) MISMATCH\n  Communicator ranks have different %s operation counts\n  %d ranks have launched up to operation 2\n"+
				"  Rank %d has launched up to operation %d -- GPU 0 managed by process %d on node 10.0.0.1",
				group, pick(random, "AllReduce", "Reduce"), number, member, number, 700+rank)))
	}
	return lines.String()
}

// Whatever the sources say, and however they contradict each other, each rank has one row, and the rows lead to rows.
func TestAnyTangleOfWaits(t *testing.T) {
	for seed := range uint64(*tangleSeeds) {
		random := rand.New(rand.NewPCG(seed, 4))
		backend, withDumps, withLog := pick(random, "nccl", "nccl", "gloo"), seed%3 != 0, seed%3 != 1
		files := [][2]string{{"job.log", ""}}
		for rank := range tangleRanks {
			if withDumps && random.IntN(8) > 0 {
				files = append(files, [2]string{fmt.Sprintf("rank_%d.json", rank), tangledDump(random, rank, backend)})
			}
			if withLog {
				files[0][1] += tangledLines(random, rank)
			}
		}
		var summaries []*summary.Summary
		for _, file := range files {
			folded, err := summary.Summarize(t.Context(), file[0], strings.NewReader(file[1]))
			if err != nil {
				t.Fatal(err)
			}
			summaries = append(summaries, folded)
		}
		result, err := Examine(opaque.Seal[topo.Job](model.Join(summaries, hardware.Hints{})), Options{})
		if err != nil {
			t.Fatal(err)
		}
		for _, progress := range result.Progress {
			listed := 0
			for _, row := range progress.Rows {
				if listed += row.Count; len(row.WaitsFor) > 0 && len(row.WaitsForRows) == 0 {
					t.Errorf("seed %d: ranks %v wait for %v, which have no row", seed, row.Ranks, row.WaitsFor)
				}
			}
			if listed != progress.Ranks {
				t.Errorf("seed %d: the rows hold %d of %d ranks", seed, listed, progress.Ranks)
			}
		}
	}
}
