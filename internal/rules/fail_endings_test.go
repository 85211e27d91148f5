package rules

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/internal/model"
)

// The pieces of a job's output without NCCL_DEBUG. Times are minutes and seconds after noon.

func torchrunStarts(at string) string {
	return "W0314 12:" + at + ".100000 900 torch/distributed/run.py:792] Setting OMP_NUM_THREADS environment variable for each process to be 1 in default\n"
}

func torchrunReports(at string, rank, code int) string {
	return fmt.Sprintf(`E0314 12:%s.500000 900 torch/distributed/elastic/multiprocessing/api.py:869] failed (exitcode: %[3]d) local_rank: 0 (pid: 4%03[2]d) of binary: python
Traceback (most recent call last):
  File "/env/bin/torchrun", line 8, in <module>
    sys.exit(main())
  File "/env/lib/python3.12/site-packages/torch/distributed/launcher/api.py", line 269, in launch_agent
    raise ChildFailedError(
torch.distributed.elastic.multiprocessing.errors.ChildFailedError: 
Root Cause (first observed failure):
[0]:
  time      : 2025-03-14_12:%[1]s
  host      : ash%[4]d.example.org
  rank      : %[2]d (local_rank: 0)
  exitcode  : %[3]d (pid: 4%03[2]d)
`, at, rank, code, rank/2+1)
}

func torchrunSignalled(at, signal string) string {
	return "W0314 12:" + at + ".200000 900 torch/distributed/elastic/agent/server/api.py:719] Received " + signal + " death signal, shutting down workers\n"
}

func prefixed(prefix, text string) string {
	return prefix + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n"+prefix) + "\n"
}

func ofRank(rank int, text string) string { return prefixed(fmt.Sprintf("[rank%d]: ", rank), text) }

// caught is a traceback that starts in the function which has caught it.
func caught(exception string) string {
	return `Traceback (most recent call last):
  File "/home/ada/data.py", line 212, in build_index
    index = np.load(path)
  File "/env/lib/python3.12/site-packages/numpy/lib/npyio.py", line 405, in load
    raise RuntimeError("NCCL error in: only source code")
` + exception + "\n"
}

func uncaught(exception string) string {
	return strings.Replace(caught(exception), "\n", "\n  File \"/home/ada/train.py\", line 90, in <module>\n    main()\n", 1)
}

func watchdogFires(ranks ...int) (text string) {
	for _, rank := range ranks {
		text += fmt.Sprintf("[rank%d]:[E314 12:30:00.1 ProcessGroupNCCL.cpp:616] [Rank %[1]d] Watchdog caught collective operation timeout: "+
			"WorkNCCL(SeqNum=118, OpType=ALLREDUCE, NumelIn=8, NumelOut=8, Timeout(ms)=600000) ran for 600001 milliseconds\n", rank)
	}
	return text
}

const (
	glooLoses     = "RuntimeError: [/src/gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.7.0.9]:4411"
	whileHandling = "\nDuring handling of the above exception, another exception occurred:\n\n"
	slurmLimit    = "slurmstepd: error: *** JOB 7001 ON ash1 CANCELLED AT 2025-03-14T12:50:00 DUE TO TIME LIMIT ***\n"
	gpuIsFull     = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
	serverIsUp    = "INFO 03-14 12:00:00 api_server.py:1] vLLM API server version 0.9.0\nINFO:     Application startup complete.\n"
	megatronSize  = "using world size: 4, data-parallel size: 4\n"
	megatronDone  = "[after training is done] datetime: 2025-03-14 12:20:00\n"
)

// ending is a scenario with the outcome of each of its launches.
type ending struct {
	scenario
	outcomes []model.Outcome
}

func ends(name, log string, outcome model.Outcome, wants ...want) ending {
	return ending{scenario{name: name, log: log, want: wants}, []model.Outcome{outcome}}
}

func runEndings(t *testing.T, endings ...ending) {
	t.Helper()
	for _, e := range endings {
		runScenarios(t, []scenario{e.scenario})
		var got []model.Outcome
		for _, launch := range e.job(t).Launches {
			got = append(got, launch.Outcome)
		}
		if !slices.Equal(got, e.outcomes) {
			t.Errorf("%s: the outcomes are %v, want %v", e.name, got, e.outcomes)
		}
	}
}

func appError(says string, ranks ...int) want {
	return want{rule: "app-error", ranks: ranks, says: says}
}

func TestExceptions(t *testing.T) {
	start, noise := torchrunStarts("00:00"), strings.Repeat("step 1 loss 2.5\n", 400)
	survived := want{rule: "survived-exception", severity: Note}
	var interleaved strings.Builder
	for line := range strings.Lines(uncaught("KeyError: 'lr'")) {
		interleaved.WriteString(line + "  hidden_size ........ 64\n" + line)
	}
	runEndings(t,
		ends("the user's innermost frame", start+ofRank(2, uncaught("OSError: disk full")), model.Failed, appError("In build_index (data.py:212)", 2)),
		ends("an echo is printed first", start+ofRank(0, uncaught(glooLoses))+ofRank(3, uncaught("KeyError: 'x'"))+torchrunReports("01:00", 0, 1),
			model.Failed, appError("rank 0 as failed, which is only a victim", 3)),
		ends("no message", start+ofRank(1, uncaught("StopIteration"))+watchdogFires(0, 2, 3), model.Failed, appError("3 ranks timed out in", 1)),
		ends("a class of the user's own", start+uncaught("checks.LossIsNaN: step 7")+torchrunReports("01:00", 1, 1), model.Failed, appError("raised LossIsNaN", 1)),
		ends("every rank", megatronSize+ofRank(0, uncaught("KeyError: 0"))+ofRank(1, uncaught("KeyError: 1"))+ofRank(2, uncaught("KeyError: 2"))+ofRank(3, uncaught("KeyError: 3")),
			model.Failed, appError("All 4 ranks", 0, 1, 2, 3)),
		ends("ranks print into each other", start+interleaved.String(), model.Failed, appError("build_index")),
		ends("a chain", start+ofRank(1, caught("KeyError: 'a'")+whileHandling+uncaught("ValueError: b")), model.Failed, appError("raised ValueError", 1)),
		ends("cleaning up loses a peer", start+ofRank(1, caught("KeyError: 'a'")+whileHandling+uncaught(glooLoses)), model.Failed, appError("raised KeyError", 1)),
		ends("raised in handling a lost peer", start+ofRank(1, caught(glooLoses)+whileHandling+uncaught("ValueError: b")), model.Failed,
			want{rule: "peer-died", hosts: []string{"10.7.0.9"}}),
		ends("a data loader's worker", start+ofRank(1, uncaught("IndexError: Caught IndexError in DataLoader worker process 0.")+
			"Original "+strings.ReplaceAll(caught("IndexError: row 9"), "build_index", "__getitem__")), model.Failed, appError("In __getitem__", 1)),
		ends("printed only after the others have timed out", start+watchdogFires(0, 1, 2)+ofRank(3, uncaught("KeyError: 'x'")), model.Failed, appError("", 3)),
		ends("the only rank that does not time out", megatronSize+uncaught("KeyError: 'x'")+watchdogFires(0, 1, 3), model.Failed, appError("", 2)),
		ends("caught, printed, and exit 1", start+caught("KeyError: 'early'")+noise+caught("ValueError: late")+torchrunReports("01:00", 1, 1),
			model.Failed, appError("raised ValueError", 1)),
		ends("an engine's logger", serverIsUp+prefixed("(EngineCore pid=77) ERROR 03-14 12:01:00 [core.py:720] ",
			"EngineCore encountered a fatal error.\n"+caught("AssertionError")), model.Failed, appError("raised AssertionError")),
		ends("torch.multiprocessing", uncaught("torch.multiprocessing.spawn.ProcessRaisedException: ")+
			"\n-- Process 1 terminated with the following error:\n"+caught("TypeError: no"), model.Failed, appError("raised TypeError")),
		ends("torchrun repeats a recorded traceback", start+torchrunReports("01:00", 3, 1)+"  traceback : "+strings.TrimLeft(prefixed("  ", caught("TypeError: no")), " "),
			model.Failed, appError("build_index", 3)),

		ends("survived, and then the time limit", start+caught("KeyError: 'x'")+slurmLimit, model.Stopped, want{rule: "job-stopped"}),
		ends("survived, and then killed", start+caught("KeyError: 'x'")+torchrunReports("09:00", 1, -9), model.Failed, want{rule: "peer-died", ranks: []int{1}}),
		ends("survived, and finished", start+caught(gpuIsFull)+"Training completed\n", model.Finished, survived),
		ends("a server refuses a request", serverIsUp+caught("ValueError: prompt too long"), model.OutcomeUnknown, survived),
		ends("a helper fails before the job starts", uncaught("ImportError: no wandb")+start+megatronDone, model.Finished),
		ends("ignored at exit", start+megatronDone+"Exception ignored in atexit callback: <function f>\n"+uncaught("OSError: closed"), model.Finished),
		ends("a sentence quotes an error", start+"If you see `RuntimeError: CUDA error: out of memory`, lower the batch.\n"+
			"note: 'CUDA error: invalid device ordinal' on some ranks means too many.\n", model.OutcomeUnknown),
		ends("a prefix that ends with a time", start+prefixed("web | 12:00:01 ", "Traceback (most recent call last):\n  File \"t.py\", line 3, in <module>")+
			"web | 12:00:02 KeyError: 'lr'\n", model.Failed, appError("t.py:3")),
		ends("a shell's trace names an error", start+"+ grep 'CUDA error: ' train.log\n"+megatronDone, model.Finished),
	)
}

func TestStops(t *testing.T) {
	start := torchrunStarts("00:00")
	stopped := func(says string) want { return want{rule: "job-stopped", severity: Error, says: says} }
	runEndings(t,
		ends("the launcher is quicker than Slurm", start+torchrunSignalled("50:00", "15")+slurmLimit+uncaught("AttributeError: _str"), model.Stopped, stopped("time limit")),
		ends("scancel", start+"slurmstepd: error: *** JOB 7001 ON ash1 CANCELLED AT 2025-03-14T12:50:00 ***\n", model.Stopped, stopped("sacct -j 7001")),
		ends("preemption", strings.Replace(slurmLimit, "TIME LIMIT", "PREEMPTION", 1), model.Stopped, stopped("preempted")),
		ends("PBS", start+"=>> PBS: job killed: walltime 3630 exceeded limit 3600\n", model.Stopped, stopped("time limit")),
		ends("Kubernetes", start+"Message:  The node was low on resource: ephemeral-storage.\n", model.Stopped, stopped("evicted")),
		ends("nohup", start+torchrunSignalled("05:00", "Signals.SIGHUP"), model.Stopped, stopped("tmux")),
		ends("DeepSpeed", "[INFO] [launch.py:328:sigkill_handler] Main process received SIGINT, exiting\n", model.Stopped, stopped("Ctrl-C")),
		ends("a failure, and then the limit", start+ofRank(1, uncaught("KeyError: 1"))+slurmLimit, model.Failed, appError("ran into its time limit", 1)),
		ends("a hang, and then the limit", megatronSize+watchdogFires(0, 1, 3)+slurmLimit, model.Hung, want{rule: "straggler", ranks: []int{2}}),
		ends("a server is shut down", serverIsUp+uncaught("KeyboardInterrupt"), model.Finished),
		ends("peers are lost after the work is done", start+megatronDone+ofRank(2, uncaught(glooLoses))+torchrunReports("21:00", 2, 1), model.Finished,
			want{rule: "harmless-lines", says: "had done its work"}),
		ends("saving fails after the work is done", start+megatronDone+ofRank(0, uncaught("OSError: full")), model.Failed, appError("", 0)),
		ends("a script says finished whatever happened", start+torchrunReports("09:00", 1, -11)+"Training finished\n", model.Failed, want{rule: "peer-died"}),
		ends("no end", start, model.OutcomeUnknown),
	)
}

func TestDeathsOutsideTheProgram(t *testing.T) {
	start, killed := torchrunStarts("00:00"), torchrunReports("09:00", 2, -9)
	hydra := func(rank int, signal string) string {
		return fmt.Sprintf("=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES\n=   RANK %d PID 5%[1]d RUNNING AT ash1\n=   KILLED BY SIGNAL: %s\n", rank, signal)
	}
	meeting := func(says string) want { return want{rule: "rendezvous-failed", says: says} }
	inInit := strings.NewReplacer("numpy/lib/npyio.py", "torch/distributed/distributed_c10d.py", "in load", "in init_process_group")
	badOrdinal := uncaught("RuntimeError: CUDA error: invalid device ordinal")
	runEndings(t,
		ends("Slurm reports the lack of memory last", start+killed+slurmLimit+"slurmstepd: error: Detected 1 oom_kill event in StepId=7001.batch.\n",
			model.Failed, want{rule: "host-oom", hosts: []string{"ash2"}, ranks: []int{2}}),
		ends("OOMKilled", "    Last State:     Terminated\n      Reason:       OOMKilled\n      Exit Code:    137\n", model.Failed, want{rule: "host-oom"}),
		ends("Ray's monitor", uncaught("ray.exceptions.OutOfMemoryError: Task was killed due to the node running low on memory."), model.Failed, want{rule: "host-oom"}),
		ends("a bare SIGKILL", start+killed, model.Failed, want{rule: "peer-died", ranks: []int{2}, says: "runs out of memory"}),
		ends("Intel MPI lists its own kills first", hydra(0, "9 (Killed)")+hydra(1, "11 (Segmentation fault)"), model.Failed,
			want{rule: "peer-died", ranks: []int{1}, says: "SIGSEGV"}),
		ends("MPICH", "=   PID 51 RUNNING AT ash1\n=   EXIT CODE: 11\n=   CLEANING UP REMAINING PROCESSES\n"+
			"YOUR APPLICATION TERMINATED WITH THE EXIT STRING: Segmentation fault (signal 11)\n", model.Failed, want{rule: "peer-died", hosts: []string{"ash1"}, says: "SIGSEGV"}),
		ends("DeepSpeed after a long command", "[ERROR] [launch.py:325:sigkill_handler] ["+strings.Repeat("'--flag', ", 1000)+"] exits with return code = -9\n",
			model.Failed, want{rule: "peer-died", says: "SIGKILL"}),
		ends("a node fails", start+ofRank(0, uncaught(glooLoses))+"srun: error: Node failure on ash2\n", model.Failed, want{rule: "peer-died", hosts: []string{"ash2"}}),
		ends("the launcher finds no program", "slurmstepd: error: execve(): train: No such file or directory\n", model.Failed,
			want{rule: "unexplained-failure", says: "could not start"}),

		ends("a taken port", uncaught("RuntimeError: The server socket has failed to listen on any local network address. "+
			"The server socket has failed to bind to [::]:29511 (errno: 98 - Address already in use)."), model.Failed, meeting("Port 29511 is taken")),
		ends("another node starts after the failure", start+uncaught("RuntimeError: Address already in use")+torchrunStarts("00:01")+
			"srun: error: ash1: task 0: Exited with exit code 1\n", model.Failed, meeting("is taken")),
		ends("no launcher", uncaught("ValueError: Error initializing torch.distributed using env:// rendezvous: environment variable RANK expected, but not set"),
			model.Failed, meeting("RANK is not set")),
		ends("a wrong address", uncaught("torch.distributed.DistNetworkError: The client socket has timed out after 60000ms while trying to connect to (ash9, 29500)."),
			model.Failed, meeting("nc -vz ash9 29500")),
		ends("a timeout in init_process_group", inInit.Replace(uncaught("RuntimeError: Socket Timeout")), model.Failed, meeting("Too few")),
		ends("a rank dies before the rendezvous", start+uncaught("torch.distributed.DistStoreError: Timed out after 9 seconds waiting for clients. 3/4 clients joined.")+
			ofRank(3, uncaught("ImportError: no apex")), model.Failed, appError("ImportError", 3)),
		ends("Gloo waits", megatronSize+ofRank(0, uncaught("RuntimeError: [unbound_buffer.cc:81] Timed out waiting 1800000ms for recv operation to complete")),
			model.Hung, want{rule: "unexplained-failure", says: "Of the 4 ranks, 1-3 report no timeout"}),

		ends("the global rank as the device", ofRank(2, badOrdinal)+ofRank(3, badOrdinal)+ofRank(4, badOrdinal), model.Failed,
			want{rule: "too-many-ranks", ranks: []int{2, 3, 4}, says: "as if a host had 2 GPUs"}),
		ends("nccl-tests counts the GPUs", "Invalid number of GPUs: 16 requested but only 8 were found.\n", model.Failed, want{rule: "too-many-ranks", says: "-g 1"}),
		ends("a device-side assert", ofRank(1, uncaught("RuntimeError: CUDA error: device-side assert triggered"))+watchdogFires(0), model.Failed,
			want{rule: "cuda-error", ranks: []int{1}, says: "same GPU every time"}),
		ends("a full GPU, wrapped in another exception", ofRank(1, caught(gpuIsFull)+whileHandling+uncaught("RuntimeError: step failed")), model.Failed,
			want{rule: "out-of-memory", ranks: []int{1}}),
	)
}

func TestEachLaunchIsJudgedOnItsOwnEvidence(t *testing.T) {
	failing := torchrunStarts("00:00") + ofRank(3, uncaught("KeyError: 1")) + torchrunReports("01:00", 3, 1)
	echoing := torchrunStarts("00:02") + ofRank(0, uncaught(glooLoses)) + torchrunReports("01:01", 0, 1)
	crashing := cast(1, 1)[0].warn("init.cc:1", "Cuda failure 'CUDA driver version is insufficient for CUDA runtime version'")
	healthy := func(at string) string { return torchrunStarts(at) + megatronDone }
	const banner = "# nThread 1 nGpus 1 minBytes 8 maxBytes 8 step: 2(factor) warmup iters: 5 iters: 20 validation: 1\n"
	const table = banner + "  8 2 float sum -1 20.0 0.00 0.00 0 20.0 0.00 0.00 0\n# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 0.001\n"
	const noLibrary = "./alltoall_perf: error while loading shared libraries: libnccl.so.2: cannot open shared object file\n"
	const onlyNCCL = "oak1:7:7 [0] NCCL INFO comm 0x1 rank 0 nranks 1 cudaDev 0 busId 1000 - Init COMPLETE\n"
	finished, raises := []model.Outcome{model.Finished}, ofRank(0, uncaught("KeyError: 1"))
	folder := func(name string, files map[string]string, outcomes []model.Outcome, wants ...want) ending {
		return ending{scenario{name: name, files: files, want: wants}, outcomes}
	}
	failed, both := []model.Outcome{model.Failed}, []model.Outcome{model.Failed, model.Finished}
	runEndings(t,
		folder("a log for each node", map[string]string{"ash1.log": echoing, "ash2.log": failing}, failed, appError("lost connection", 3)),
		folder("output and error", map[string]string{"run.out": megatronSize, "run.err": watchdogFires(0, 1, 2)},
			[]model.Outcome{model.Hung}, want{rule: "straggler", ranks: []int{3}}),
		folder("a healthy job beside it", map[string]string{"a.log": failing, "b.log": healthy("00:05")}, both, appError("", 3)),
		folder("a healthy job excuses no lost peer", map[string]string{"slurm-1.out": echoing, "slurm-2.out": healthy("00:02")}, both, want{rule: "peer-died"}),
		folder("another job's cause is not this one's", map[string]string{"slurm-1.out": echoing, "slurm-2.out": failing},
			[]model.Outcome{model.Failed, model.Failed}, appError("", 3), want{rule: "peer-died"}),
		folder("two runs in one file", map[string]string{"nohup.out": failing + healthy("10:00")}, both, appError("", 3)),
		folder("the same failure twice in one file", map[string]string{"nohup.out": failing + strings.ReplaceAll(failing, "12:0", "12:3")},
			[]model.Outcome{model.Failed, model.Failed}, appError("1 other launch", 3)),
		folder("the nodes' logs, one after another", map[string]string{"all.log": echoing + failing}, failed, appError("", 3)),
		folder("a loop of runs that fail alike", map[string]string{"loop.out": strings.Repeat("# nThread 1 nGpus 8 minBytes 8 maxBytes 64 step: 2(factor) warmup iters: 5 iters: 20 validation: 1\n"+
			"# Using devices\nash1: Test CUDA failure common.cu:941 'invalid device ordinal'\n", 2)}, []model.Outcome{model.Failed, model.Failed}, want{rule: "too-many-ranks"}),
		folder("a finished table excuses no other job", map[string]string{"a.log": crashing,
			"b.txt": table}, both, want{rule: "driver-too-old", severity: Error}),
		folder("a test that never reached NCCL takes no other job's log", map[string]string{"b.log": onlyNCCL + megatronDone,
			"a.log": banner + "login3: Test CUDA failure common.cu:894 'CUDA driver version is insufficient for CUDA runtime version'\n"},
			both, want{rule: "driver-too-old"}),
		folder("another cluster's time limit", map[string]string{"a.log": onlyNCCL,
			"b.log": "slurmstepd: error: *** JOB 41 ON nid0068 CANCELLED AT 2031-02-03T04:16:00 DUE TO TIME LIMIT ***\n"},
			[]model.Outcome{model.OutcomeUnknown, model.Stopped}, want{rule: "job-stopped"}),
		folder("NCCL's files and the errors of the run beside it", map[string]string{"first/nccl/oak1.7": onlyNCCL, "second/job.err": raises},
			[]model.Outcome{model.OutcomeUnknown, model.Failed}, appError("", 0)),
		folder("NCCL's files in a folder of their own", map[string]string{"run/nccl/oak1.7": onlyNCCL, "run/slurm/job.err": raises},
			failed, appError("", 0)),
		folder("a second test that the loader refuses", map[string]string{"a.log": table + noLibrary}, failed,
			want{rule: "library-mismatch", severity: Error}),
		folder("a test that ran once the library was found", map[string]string{"a.log": noLibrary + table}, finished),
		folder("a finished table excuses no GPU that is off the bus", map[string]string{"a.log": table,
			"dmesg.txt": "[77.1] NVRM: Xid (PCI:0000:4d:00): 79, GPU has fallen off the bus.\n"},
			finished, want{rule: "gpu-fault", severity: Error}),
		folder("the WARNs of another cluster", map[string]string{"a.log": crashing,
			"b.log": "gpu7:9:9 [0] misc/ibvwrap.cc:1 NCCL WARN Call to ibv_open_device failed\n" + megatronDone},
			both, want{rule: "driver-too-old", severity: Error}),
		folder("a script that names an error", map[string]string{"a.log": healthy("00:00"),
			"retry.sh": "export NCCL_DEBUG=WARN\ncase $line in *\"CUDA error: \"*) retry;; esac\n"}, []model.Outcome{model.Finished}),
	)
}

func TestASurvivedWarnIsNoError(t *testing.T) {
	warn := cast(1, 1)[0].warn("transport/net_ib.cc:587", "NET/IB : Attempted to merge incompatible devices: [1]mlx5_1:1/IB and [2]mlx5_2:1/RoCE. "+
		"Try selecting NICs of only one link type using NCCL_IB_HCA")
	suspect := want{rule: "link-layer-mixed", severity: Warning, says: "went on"}
	runEndings(t,
		ends("the job finishes", warn+megatronDone, model.Finished, suspect),
		ends("the application fails", warn+ofRank(0, uncaught("KeyError: 1")), model.Failed, appError("", 0), suspect),
	)
}
