package scan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/internal/parsed"
)

// outline writes the fields of an event that are set.
func outline(e parsed.Event) string {
	text := string(e.Kind)
	add := func(name string, value, unset any) {
		if value != unset {
			text += fmt.Sprintf(" %s=%v", name, value)
		}
	}
	add("host", e.Host, "")
	add("rank", e.Rank, -1)
	add("member", e.GroupRank, -1)
	add("pid", e.PID, 0)
	add("group", e.Group, "")
	add("seq", e.Sequence, int64(-2))
	add("enqueued", e.Enqueued, int64(-2))
	add("completed", e.Completed, int64(-2))
	add("op", e.Operation, "")
	add("elements", e.Elements, int64(0))
	add("code", e.Code, 0)
	add("bus", e.BusID, "")
	if e.IsLastError() || e.Kind == parsed.EventDiag {
		text += ": " + e.Text
	}
	return text
}

func outlines(t *testing.T, text string) string {
	var all []string
	for _, event := range documentsOf(t, text).Events {
		all = append(all, outline(event))
	}
	return strings.Join(all, "\n")
}

func TestEventLines(t *testing.T) {
	for _, c := range [][2]string{
		{"[rank9]:[E1 ProcessGroupNCCL.cpp:1] [Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=77, OpType=_ALLGATHER_BASE, NumelIn=64, NumelOut=512)",
			"timeout rank=9 member=1 seq=77 op=_ALLGATHER_BASE elements=64"},
		{"(Worker pid=41, ip=10.0.0.8) [PG ID 2 PG GUID 7(mesh_dp) Rank 1] Timeout at NCCL work: 1, last enqueued NCCL work: 3, last completed NCCL work: -1.",
			"progress host=10.0.0.8 member=1 pid=41 group=7 seq=1 enqueued=3 completed=-1"},
		{"[PG 0 Rank 4] failure detected by watchdog at work sequence id: 8 PG status: last enqueued work: 9, last completed work: 7", "progress member=4 group=0 seq=8 enqueued=9 completed=7"},
		{"RuntimeError: Detected mismatch between collectives on ranks. Rank 2 is running collective: X", "mismatch member=2"},
		{"RuntimeError: [5] is setting up NCCL communicator and retrieving ncclUniqueId from [0] via c10d", "init-timeout member=5"},
		{"kite: Test NCCL failure common.cu:1 'invalid usage / Duplicate GPU detected'", "nccl-error host=kite\nnccl-error host=kite op=last-error: Duplicate GPU detected"},
		{`DistBackendError: NCCL error in: x.cpp:1\nLast error:\nNo socket\nException raised`, "nccl-error\nnccl-error op=last-error: No socket"},
		{"ncclInternalError: Internal check failed.\nLast error:\n\nException raised from here", "nccl-error"},
		{"kite2: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB", "cuda-error host=kite2"},
		{"[1,3]<stderr>:KeyError: 'labels'", "exception rank=3"},
		{"[W1 CUDACachingAllocator.cpp:1] memory allocation failed with OOM on device 0", "notice"},
		{"srun: error: kite3: tasks 4-7: Out Of Memory", "host-oom host=kite3"},
		{"mpirun noticed that process rank 6 with PID 0 on node kite4 exited on signal 11 (Segmentation fault).", "exit host=kite4 rank=6 code=-11"},
		{"  Process name: [[100,1],5]\n  Exit code:    3", "exit rank=5 code=3"},
		{"[kite5:812  :0:812] Caught signal 7 (Bus error)", "exit host=kite5 pid=812 code=-7"},
		{"RuntimeError: DataLoader worker (pid 93) is killed by signal: Bus error. It is possible", "exit code=-7"},
		{"slurmstepd: error: *** JOB 5 ON kite1 CANCELLED AT 2031-04-05T06:07:08 DUE TO TIME LIMIT ***", "stopped"},
		{"./job.sh: line 9:  1234 Bus error               (core dumped) python train.py", "exit pid=1234 code=-7"},
		{"Killed", "exit code=-9"},
		{"Killed the stale server", ""},
		{"[2] finished collective #8, but didn't join collective #9\n[3] finished collective #7, but didn't join collective #8", "desync\ndesync"},
		{"RuntimeError: [Rank 0]: Ranks 1, 2 failed to pass monitoredBarrier in 500 ms", "desync member=0"},
		{"RuntimeError: Unexpected error from cudaGetDeviceCount(). Error 802: system not yet initialized", "cuda-error"},
		{"UserWarning: CUDA initialization: Unexpected error from cudaGetDeviceCount(). Error 802: not yet", ""},
		{"torch.distributed.DistStoreError: Timed out after 61 seconds waiting for clients. 3/4 clients joined.", "rendezvous"},
		{"nvidia-nvswitch1: SXid (PCI:0000:c5:00.0): 20034, Fatal, Link 3", "kernel code=20034 bus=0000:c5:00"},
		{"^Cmpirun: abort is already in progress", "stopped"},
		{"[ 81.5] NVRM: Xid (PCI:0000:B1:00): 79, pid=17, GPU has fallen off the bus.", "xid pid=17 code=79 bus=0000:b1:00"},
		{"[ 81.6] NVRM: GPU 0000:b1:00.0: GPU has fallen off the bus.", "kernel bus=0000:b1:00"},
		{"Out of memory: Killed process 4410 (python3)", "kernel pid=4410"},
		{"kite6:77 NCCL DIAG [INFO] p2p: only 10/12 passed", "diag host=kite6 pid=77: [INFO] p2p: only 10/12 passed"},
		{"Rank 3 of 8 on kite7, device 1", "placement host=kite7 rank=3"},
		{"saving rank 3 on cuda:3, then rank 4 on disk", ""},
		{"I get a ValueError: why? And is an NCCL error always fatal?", ""},
	} {
		if got := outlines(t, c[0]); got != c[1] {
			t.Errorf("%s\n got %s\nwant %s", c[0], got, c[1])
		}
	}
}

const sampleCrash = `[rank0]: ncclRemoteError: A call failed.
[rank1]: ncclSystemError: System call failed.
[rank0]: Last error:
[rank1]: Last error:
[rank0]: Connection closed by remote peer kite2<4001>
[rank1]: Call to ibv_reg_mr failed
[rank1]: ncclSystemError: System call failed.
E0405 06:07:08.000000 9 api.py:1] failed (exitcode: -11) local_rank: 2 (pid: 502) of binary: python
Failures:
[1]:
  time      : 2031-04-05_06:07:09
  host      : kite1
  rank      : 11 (local_rank: 3)
  exitcode  : -15 (pid: 503)
Root Cause (first observed failure):
[0]:
  time      : 2031-04-05_06:07:08
  host      : kite1
  rank      : 10 (local_rank: 2)
  exitcode  : -11 (pid: 502)
`

func TestReportsOfSeveralLines(t *testing.T) {
	wantFacts(t, outlines(t, sampleCrash), `nccl-error rank=0
nccl-error rank=1
nccl-error rank=0 op=last-error: Connection closed by remote peer kite2<4001>
nccl-error rank=1 op=last-error: Call to ibv_reg_mr failed
exit host=kite1 rank=10 pid=502 code=-11
exit host=kite1 rank=11 pid=503 code=-15`)
}

const sampleRAS = `Communicators... (0.02s)
=============

    0         1         2       1-2         4         4   RUNNING  INCOMPLETE

Errors
======

DEAD
  1 job process is considered dead (unreachable via the RAS network)
  Process 604 on node 10.0.0.2 managing GPU 1

Warnings
========

#0-0 (00c0ffee) MISMATCH
  Communicator ranks have different AllReduce operation counts
  2 ranks have launched up to operation 90
  Rank 2 has launched up to operation 89 -- GPU 0 managed by process 603 on node 10.0.0.2
`

const sampleRASJSON = `{
  "communicators_count": 1,
  "communicators": [
    {
      "hash": "0xc0ffee",
      "ranks": [
        {"rank": 0, "host": "10.0.0.1", "pid": 601, "cuda_dev": 0, "collective_counts": {"Reduce": 0, "AllReduce": 90}},
        {"rank": 1, "host": "10.0.0.2", "pid": 603, "cuda_dev": 0, "collective_counts": {"Reduce": 0, "AllReduce": 89}}
      ],
      "missing_ranks": [
        {"rank": 2, "host": "10.0.0.2", "pid": 604, "cuda_dev": 1, "status": {"unresponsive": true, "considered_dead": true}}
      ]
    }
  ]
}
`

func TestEveryRankOfALargeJobIsKept(t *testing.T) {
	const ranks = 10_000
	d := newLineReader("in.txt")
	for i := range 2 * ranks {
		d.feed(i+1, fmt.Appendf(nil, "[rank%d]:[Rank %[1]d] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=5, OpType=BROADCAST) ran for %d", i%ranks, i), false)
	}
	events := d.close().Events
	last := events[len(events)-1]
	if want := fmt.Sprintf("timeout rank=%d member=%[1]d seq=5 op=BROADCAST", ranks-1); len(events) != ranks ||
		outline(last) != want || !strings.HasPrefix(last.Line.Text, "[rank9999]") {
		t.Errorf("%d events, the last %s: %q", len(events), outline(last), last.Line.Text)
	}
}

// watchdogLines is all that PyTorch prints of one rank's timeout, the first two lines of which tell it all.
func watchdogLines(rank int) []string {
	prefix := fmt.Sprintf("[rank%d]:[E0603 17:48:%02d.5 ProcessGroupNCCL.cpp:616] ", rank, rank%60)
	group := fmt.Sprintf("[PG ID 1 PG GUID 7(dp) Rank %d] ", rank/2)
	timeout := fmt.Sprintf("[Rank %d] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9, "+
		"OpType=ALLREDUCE, NumelIn=64, NumelOut=64, Timeout(ms)=600000) ran for 600017 milliseconds", rank/2)
	const counters = "work: 9, last enqueued NCCL work: 11, last completed NCCL work: 8."
	const ended = "Process group watchdog thread terminated with exception: "
	return []string{
		prefix + timeout,
		prefix + group + "Exception (either an error or timeout) detected by watchdog at " + counters,
		prefix + group + "Timeout at NCCL " + counters,
		prefix + group + ended + timeout,
		"  what():  " + group + ended + timeout,
	}
}

func TestTimeoutsAreKeptAlikeAtEverySize(t *testing.T) {
	for _, ranks := range []int{4, 64, 66, 4096, 4200} {
		var text strings.Builder
		for rank := range ranks {
			text.WriteString(strings.Join(watchdogLines(rank), "\n") + "\n")
		}
		events := documentsOf(t, text.String()).Events
		if len(events) != 2*ranks {
			t.Fatalf("%d ranks gave %d events", ranks, len(events))
		}
		timeout, counters, want := events[2*ranks-2], events[2*ranks-1], watchdogLines(ranks-1)
		if timeout.Line.Text != want[0] || counters.Line.Text != want[1] {
			t.Errorf("%d ranks: the last one's lines are kept as\n%s\n%s", ranks, timeout.Line.Text, counters.Line.Text)
		}
		const thirdOfJune = 154
		if timeout.When().Second() != (ranks-1)%60 || timeout.Day != thirdOfJune || counters.Group != "7" {
			t.Errorf("%d ranks: time %q, day %d, group %q", ranks, timeout.Time, timeout.Day, counters.Group)
		}
	}
}

func TestAWatchdogLineThatAddsSomethingIsKept(t *testing.T) {
	lines := watchdogLines(3)
	for name, kept := range map[string][]string{
		"the group, where the counters are missing": {lines[0], lines[3]},
		"other counters":   {lines[0], lines[1], strings.Replace(lines[2], "work: 11", "work: 12", 1)},
		"another call":     {lines[0], strings.Replace(lines[0], "SeqNum=9", "SeqNum=10", 1)},
		"another group":    {lines[0], lines[1], strings.Replace(lines[4], "GUID 7", "GUID 8", 1)},
		"another rank":     {lines[0], lines[1], watchdogLines(2)[3]},
		"the only timeout": {lines[1], lines[4]},
	} {
		if got := documentsOf(t, strings.Join(kept, "\n")+"\n").Events; len(got) != len(kept) {
			t.Errorf("%s: %d events of %d lines", name, len(got), len(kept))
		}
	}
}

func TestErrorsOfASecondRunAreKeptAtEverySize(t *testing.T) {
	for _, ranks := range []int{8, 1024, 1032} {
		var run strings.Builder
		for rank := range ranks {
			fmt.Fprintf(&run, "[rank%d]: RuntimeError: CUDA error: unspecified launch failure\n", rank)
		}
		text := run.String() + strings.Repeat("loading\n", 200) + run.String()
		if got := len(documentsOf(t, text).Events); got != 2*ranks {
			t.Errorf("two runs of %d ranks gave %d events", ranks, got)
		}
	}
}

func BenchmarkWatchdogLine(b *testing.B) {
	line := []byte("[rank9]:[E405 06:07:08.123456789 ProcessGroupNCCL.cpp:1] [Rank 9] Watchdog caught collective operation timeout: " +
		"WorkNCCL(SeqNum=77, OpType=ALLREDUCE, NumelIn=64, NumelOut=64, Timeout(ms)=600000) ran for 600012 milliseconds before timing out.")
	d := newLineReader("in.txt")
	for i := 0; b.Loop(); i++ {
		d.feed(i, line, false)
	}
}
