package rules

import (
	"fmt"
	"strings"
	"testing"
)

func rasReport(lines ...string) string {
	return "Job summary\n===========\n\nErrors\n======\n\nWarnings\n========\n\n#0-0 (00c0ffee00c0ffee) MISMATCH\n  " + strings.Join(lines, "\n  ") + "\n\n"
}

func rasLag(collective string, most, one int) []string {
	return []string{
		"Communicator ranks have different " + collective + " operation counts",
		fmt.Sprintf("3 ranks have launched up to operation %d", most),
		fmt.Sprintf("Rank 2 has launched up to operation %d -- GPU 0 managed by process 702 on node 10.7.0.2", one),
	}
}

// issuing prints so many all-reduces, with a counter that advances by step.
func issuing(a actor, operations, step int) string {
	var lines strings.Builder
	for i := range operations {
		lines.WriteString(a.calls("AllReduce", i*step, 1000+i))
	}
	return lines.String()
}

func TestSequences(t *testing.T) {
	four := cast(2, 2)
	ready := each(four, actor.ready)
	waiting := func(actors ...actor) string {
		return each(actors, func(a actor) string { return a.timesOut(812, "ALLREDUCE", 64) })
	}
	diverging := func(operations, step int) string {
		return ready + each(four, func(a actor) string {
			if a.rank == 3 {
				return issuing(a, operations, step) + a.calls("Broadcast", operations*step, 7)
			}
			return issuing(a, operations+1, step)
		})
	}
	lagging := ready + each(four, func(a actor) string { return issuing(a, 9-a.rank/3, 1) })
	runScenarios(t, []scenario{
		{name: "one rank calls another collective", log: diverging(300, 1), want: []want{{rule: "collective-mismatch", hosts: []string{"oak2"}, ranks: []int{3}, says: "opCount 12c"}}},
		{name: "the counter stays 0", log: diverging(300, 0), want: []want{{rule: "collective-mismatch", ranks: []int{3}, says: "broadcast of 7 elements"}}},
		{
			name: "the difference is long before the end",
			log: torchError + strings.Replace(ready+each(four, func(a actor) string { return issuing(a, 300, 1) }),
				four[1].calls("AllReduce", 5, 1005), four[1].calls("AllReduce", 5, 7), 1),
			want: []want{{rule: "collective-mismatch", ranks: []int{1}, says: "only a checksum"}},
		},
		{
			name: "a fragment whose counter stays 0",
			log:  each(four, func(a actor) string { return issuing(a, 2, 0) + a.calls("AllGather", 0, 16+a.rank/3) }) + torchError,
			want: []want{{rule: "collective-mismatch", hosts: []string{"oak2"}, says: "all_gather of 17 elements"}},
		},
		{
			name: "a line is lost",
			log:  strings.Replace(ready+each(four, func(a actor) string { return issuing(a, 20, 1) }), four[1].calls("AllReduce", 15, 1015), "", 1),
		},
		{
			name: "sends differ",
			log:  ready + each(four, func(a actor) string { return issuing(a, 3, 1) + a.calls("Send", 3, 10*a.rank) }),
		},
		{
			name: "the watchdog shows different sizes",
			log:  ready + waiting(four[0], four[2], four[3]) + four[1].timesOut(812, "ALLREDUCE", 65),
			want: []want{{rule: "collective-mismatch", ranks: []int{1}, says: "all_reduce of 65 elements"}},
		},
		{
			name: "the sizes of an all-to-all may differ",
			log:  ready + each(four, func(a actor) string { return a.timesOut(812, "ALLTOALL_BASE", 10+a.rank) }),
			want: []want{{rule: "unexplained-failure", says: "All 4 ranks wait"}},
		},
		{
			name: "two process groups",
			log:  ready + waiting(four[:2]...) + strings.ReplaceAll(four[2].timesOut(812, "BROADCAST", 1)+four[3].timesOut(812, "BROADCAST", 1), "PG GUID 0(default_pg)", "PG GUID 5"),
			want: []want{{rule: "deadlock", ranks: []int{0, 1, 2, 3}, says: "cannot tell which"}},
		},
		{
			name: "PyTorch's own check",
			log:  four[0].prints("RuntimeError: Detected mismatch between collectives on ranks. Rank 0 is running collective: A, but Rank 1 is running collective: B.Collectives differ in the following aspects:   Op type: ALLREDUCE vs BARRIER"),
			want: []want{{rule: "collective-mismatch", says: "ALLREDUCE vs BARRIER"}},
		},
		{name: "one call too many", log: ready + each(four[1:], actor.destroys) + waiting(four[0]), want: []want{{rule: "collective-mismatch", ranks: []int{0}, says: "never call"}}},
		{
			name: "RAS shows one collective for another",
			log:  rasReport(append(rasLag("AllReduce", 40, 39), rasLag("Broadcast", 5, 6)...)...),
			want: []want{{rule: "collective-mismatch", ranks: []int{2}, says: "called broadcast where the others called all_reduce"}},
		},

		{name: "one rank is silent", log: ready + waiting(four[0], four[1], four[3]), want: []want{{rule: "straggler", hosts: []string{"oak2"}, ranks: []int{2}, says: "all_reduce 812"}}},
		{name: "rank 0 is silent, without NCCL_DEBUG", log: waiting(four[1:]...), want: []want{{rule: "straggler", ranks: []int{0}}}},
		{
			name: "one rank has enqueued less",
			log:  ready + waiting(four[0]) + four[1].dumps(812) + four[2].dumps(812) + four[3].dumps(811),
			want: []want{{rule: "straggler", ranks: []int{3}, says: "enqueued was 811"}},
		},
		{name: "a host's log is absent", log: each(four[:2], actor.ready) + waiting(four[:2]...), want: []want{{rule: "unexplained-failure", says: "2 of the 4 ranks"}}},
		{name: "one pasted timeout", log: waiting(four[1]), want: []want{{rule: "unexplained-failure"}}},
		{
			name: "an old PyTorch prints no number",
			log: each(four[1:], func(a actor) string {
				return fmt.Sprintf("[E ProcessGroupNCCL.cpp:566] [Rank %d] Watchdog caught collective operation timeout: WorkNCCL(OpType=BROADCAST, Timeout(ms)=1800000)\n", a.rank)
			}),
			want: []want{{rule: "straggler", ranks: []int{0}, says: "never called the broadcast"}},
		},
		{name: "COLL lines end early", log: lagging + timeLimit, want: []want{{rule: "straggler", severity: Warning, ranks: []int{3}}, {rule: "job-stopped", severity: Warning}}},
		{name: "COLL lines are cut", log: lagging, want: []want{{rule: "straggler", severity: Note}}},
		{name: "RAS names the rank ahead", log: rasReport(rasLag("AllReduce", 40, 41)...), want: []want{{rule: "straggler", severity: Warning, ranks: []int{0, 1, 3}}}},
		{
			name: "RAS counts stand still",
			log:  ready + strings.Repeat(rasReport(rasLag("AllReduce", 40, 39)...), 2),
			want: []want{{rule: "straggler", severity: Error, hosts: []string{"oak2"}, ranks: []int{2}}},
		},
		{
			name: "RAS counts move",
			log:  rasReport(rasLag("AllReduce", 40, 39)...) + rasReport(rasLag("AllReduce", 90, 89)...),
			want: []want{{rule: "harmless-lines", says: "counts move"}},
		},
	})
}

func TestPeerDied(t *testing.T) {
	three := cast(3, 1)
	ready := each(three, actor.ready)
	runScenarios(t, []scenario{
		{
			name:  "the kernel kills a rank",
			log:   ready + three[0].completion(three[1], 12, "") + three[0].exits(-6) + three[1].exits(-9),
			files: map[string]string{"dmesg.txt": "[9000.1] Out of memory: Killed process 701 (python3) total-vm:900kB\n"},
			want:  []want{{rule: "host-oom", hosts: []string{"oak2"}, ranks: []int{1}, says: "lack of host memory"}},
		},
		{
			name: "an exception, and then a timeout",
			log:  ready + three[2].prints("FileNotFoundError: no shard 17") + three[0].timesOut(812, "ALLREDUCE", 8) + three[1].timesOut(812, "ALLREDUCE", 8),
			want: []want{{rule: "app-error", ranks: []int{2}, says: "2 ranks timed out"}},
		},
		{name: "a crash that nobody notices", log: ready + three[2].exits(-11), want: []want{{rule: "peer-died", ranks: []int{2}, says: "SIGSEGV"}}},
		{
			name: "the loss is passed along",
			log:  ready + three[0].loses(three[1]) + three[1].loses(three[2]) + torchError,
			want: []want{{rule: "peer-died", hosts: []string{"oak3"}}},
		},
		{
			name: "RAS finds it dead",
			log:  ready + "Job summary\n===========\n\nErrors\n======\n\nDEAD\n  1 job process is considered dead (unreachable via the RAS network)\n  Process 701 on node 10.7.0.2 managing GPU 0\n",
			want: []want{{rule: "peer-died", hosts: []string{"oak2"}, ranks: []int{1}}},
		},
		{name: "the peer is its own proxy", log: ready + three[0].loses(three[0]) + torchError, want: []want{{rule: "unexplained-failure"}}},
		{
			name: "a traceback without a prefix, and the peer that the others name",
			log:  ready + "ValueError: bad batch\n" + three[0].loses(three[2]),
			want: []want{{rule: "app-error", hosts: []string{"oak3"}, says: "ValueError"}},
		},
		{
			name: "a traceback without a prefix, and the launcher's report",
			log:  ready + "ValueError: bad batch\n" + three[1].exits(1) + three[0].timesOut(812, "ALLREDUCE", 8),
			want: []want{{rule: "app-error", hosts: []string{"oak2"}, ranks: []int{1}}},
		},
		{
			name:  "only the kernel log tells",
			log:   ready + three[0].completion(three[1], 12, ""),
			files: map[string]string{"dmesg.txt": "[9000.1] Out of memory: Killed process 701 (python3) total-vm:900kB\n"},
			want:  []want{{rule: "host-oom", ranks: []int{1}, says: "lack of host memory"}},
		},
		{
			name: "exceptions before start-up and after the failure",
			log: "ImportError: no optional kernels\n" + ready + three[0].completion(three[1], 12, "") +
				"RuntimeError: Engine core died\nsrun: error: oak1: task 0: Segmentation fault\n",
			want: []want{{rule: "ib-retry-exceeded"}},
		},
		{
			name: "a crash after a WARN of its own",
			log:  ready + three[1].warn("acme.c:1", "the flux is low") + three[1].exits(-11) + three[0].loses(three[1]),
			want: []want{{rule: "unexplained-failure", hosts: []string{"oak2"}, says: "the flux is low"}},
		},
		{name: "the launcher's SIGTERM", log: ready + three[1].exits(-15), want: []want{{rule: "job-stopped", says: "SIGTERM"}}},
		{
			name: "killed after the timeout",
			log:  ready + three[0].timesOut(812, "ALLREDUCE", 8) + three[1].timesOut(812, "ALLREDUCE", 8) + three[2].exits(-9),
			want: []want{{rule: "straggler", ranks: []int{2}}},
		},
		{
			name: "connections close after the work is done",
			log:  ready + each(three, actor.destroys) + three[0].loses(three[1]),
			want: []want{{rule: "harmless-lines", says: "when a job ends"}},
		},
	})
}

func TestStartUpHangs(t *testing.T) {
	four, box := cast(2, 2), cast(1, 2)
	const uniqueID = "torch.distributed.DistBackendError: [%d] is setting up NCCL communicator and retrieving ncclUniqueId from [0] via c10d key-value store by key '0', but store->get('0') got error: wait timeout after 600000ms"
	matrix := func(link string) map[string]string {
		return map[string]string{"topo.txt": fmt.Sprintf("\tGPU0\tGPU1\tCPU Affinity\nGPU0\t X \t%s\t0-15\nGPU1\t%[1]s\t X \t0-15\n", link)}
	}
	connected := func(gpu, route string) string {
		return testsBanner(box, gpu) + each(box, func(a actor) string { return a.ready() + a.reaches(route) }) + testsColumns
	}
	runScenarios(t, []scenario{
		{
			name: "one rank never arrives",
			log:  each(four[:3], actor.begins) + four[3].boots("2.22.3") + timeLimit,
			want: []want{{rule: "init-incomplete", severity: Error, hosts: []string{"oak2"}, ranks: []int{3}}},
		},
		{name: "the log of one node", log: each(four[:2], actor.begins), want: []want{{rule: "init-incomplete", severity: Note, says: "one node only"}}},
		{name: "all arrive", log: each(four, actor.begins) + timeLimit, want: []want{{rule: "unexplained-failure", says: "starting up"}}},
		{name: "rank 0 keeps the id", log: four[3].prints(fmt.Sprintf(uniqueID, 3)), want: []want{{rule: "init-incomplete", ranks: []int{0}}}},
		{name: "a subgroup's rank 0 keeps it", log: four[3].prints(fmt.Sprintf(uniqueID, 1)), want: []want{{rule: "init-incomplete", ranks: []int{}, says: "of a process group"}}},
		{
			name: "a host prints nothing at all",
			log:  testsBanner(four, "NVIDIA L4") + each(four[:2], func(a actor) string { return a.boots("2.20.5") + a.usesPorts(twoIBPorts) }) + "^C\n",
			want: []want{{rule: "init-incomplete", hosts: []string{"oak2"}, ranks: []int{2, 3}}},
		},
		{name: "no row over PCIe", log: connected("NVIDIA L4", "P2P/IPC") + "^C\n", want: []want{{rule: "p2p-hang", severity: Error, hosts: []string{"oak1"}, says: "NCCL_P2P_DISABLE=1"}}},
		{name: "the log may be cut", log: connected("NVIDIA L4", "P2P/IPC"), want: []want{{rule: "p2p-hang", severity: Warning}}},
		{
			name: "every rank times out in its first operation",
			log:  each(box, func(a actor) string { return a.ready() + a.reaches("P2P/CUMEM") + a.timesOut(1, "ALLGATHER", 1) }),
			want: []want{{rule: "p2p-hang", severity: Error}},
		},
		{name: "a matrix shows PCIe", log: connected("NVIDIA A40", "P2P/IPC") + "^C\n", files: matrix("PXB"), want: []want{{rule: "p2p-hang"}}},
		{name: "a matrix shows an NVLink bridge", log: connected("NVIDIA A40", "P2P/IPC") + "^C\n", files: matrix("NV4"), want: []want{{rule: "unexplained-failure"}}},
		{
			name:  "a matrix and no INFO log",
			log:   each(box, func(a actor) string { return a.timesOut(1, "ALLGATHER", 1) }),
			files: matrix("PHB"),
			want:  []want{{rule: "p2p-hang"}},
		},
		{name: "no row over NVLink", log: connected("NVIDIA A100-SXM4-80GB", "P2P/IPC/read") + "^C\n", want: []want{{rule: "unexplained-failure", says: "first collective"}}},
		{name: "a healthy job meets its time limit", log: each(four, actor.ready) + timeLimit, want: []want{{rule: "job-stopped", says: "time limit"}}},
	})
}

func TestOtherWarnings(t *testing.T) {
	two := cast(2, 1)
	odd := two[0].warn("vendor_plugin.c:12", "NET/Acme : the flux is low")
	runScenarios(t, []scenario{
		{name: "in a job that fails", log: each(two, actor.ready) + odd + torchError, want: []want{{rule: "unexplained-failure", hosts: []string{"oak1"}, says: "the flux is low"}}},
		{
			name: "its error reaches the caller",
			log:  each(two, actor.ready) + two[0].warn("vendor_plugin.c:12", "NET/Acme : the flux is low", "transport.cc:80", "group.cc:64"),
			want: []want{{rule: "unexplained-failure", severity: Error}},
		},
		{name: "as the last line", log: each(two, actor.ready) + odd, want: []want{{rule: "unknown-warning", severity: Warning}}},
		{name: "in a job that goes on", log: odd + each(two, actor.ready), want: []want{{rule: "unknown-warning", severity: Note}}},
		{name: "an error without NCCL_DEBUG", log: torchError, want: []want{{rule: "unexplained-failure", says: "NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS="}}},
		{
			name: "teardown",
			log:  each(two, actor.ready) + two[0].warn("proxy.cc:1500", "[Proxy Service 0] Failed to execute operation Close from rank 0, retcode 3"),
			want: []want{{rule: "harmless-lines", says: "when a job ends"}},
		},
		{
			name: "a diagnostic fails",
			log:  "oak1:700 NCCL DIAG [OK] GPU inventory: consistent\noak1:700 NCCL DIAG [INFO] p2p: only 1/2 directed GPU P2P edges verified\n",
			want: []want{{rule: "self-check-failed", severity: Warning, says: "only 1/2"}},
		},
		{name: "the diagnostics pass", log: "oak1:700 NCCL DIAG [OK] p2p: all 2 directed GPU P2P edges verified\n"},
		{
			name: "a process does not answer RAS",
			log:  each(two, actor.ready) + "Job summary\n===========\n\nErrors\n======\n\nINCOMPLETE\n  Missing communicator data from 1 job process\n  Process 701 on node 10.7.0.2 managing GPU 0\n",
			want: []want{{rule: "self-check-failed", hosts: []string{"oak2"}, ranks: []int{1}}},
		},
		{
			name: "SHARP does not start",
			log:  two[0].warn("transport.cc:250", "Cannot initialize CollNet, using point-to-point network instead") + each(two, actor.ready),
			want: []want{{rule: "collnet-failed", severity: Warning}},
		},
		{
			name: "a plugin has no CollNet",
			log:  two[0].info("NET/Plugin: Failed to find ncclCollNetPlugin_v8 symbol.") + each(two, actor.ready),
			want: []want{{rule: "harmless-lines", says: "each version of the plugin interface"}},
		},
	})
}

func TestWrongResults(t *testing.T) {
	table := func(program, threads, wrong, footer string) string {
		banner := strings.Replace(testsBanner(cast(1, 4), "NVIDIA L4"), "nGpus 1", threads, 1)
		return "# Collective test starting: " + program + "\n" + banner + testsColumns +
			"     1048576        262144     float     sum      -1    104.9   10.00   15.00      0    104.9   10.00   15.00  " + wrong + "\n# Out of bounds values : " + footer + "\n# Avg bus bandwidth    : 15\n"
	}
	for _, c := range []struct {
		name, log string
		want      Severity
	}{
		{"wrong values", table("all_reduce_perf", "nGpus 1", "96", "4 FAILED"), Error},
		{"not checked", table("all_reduce_perf", "nGpus 1", "N/A", "0 OK"), ""},
		{"hypercube races with itself", table("hypercube_perf", "nGpus 4", "96", "4 FAILED"), Warning},
		{"hypercube with one GPU in a thread", table("hypercube_perf", "nGpus 1", "96", "4 FAILED"), Error},
	} {
		var got Severity
		for i, f := range diagnose(t, scenario{log: c.log + cast(1, 1)[0].exits(len(c.want))}) {
			if f.Rule == "wrong-results" && i == 0 {
				got = f.Severity
			} else if f.Rule == "wrong-results" || f.Rule == "unexplained-failure" {
				t.Errorf("%s: finding %d is %s", c.name, i, f.Rule)
			}
		}
		if got != c.want {
			t.Errorf("%s: severity %q, want %q", c.name, got, c.want)
		}
	}
}
