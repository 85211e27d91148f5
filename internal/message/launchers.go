package message

import "bytes"

const (
	reportsExit = "A launcher reports how a process ended."
	startsJob   = "A launcher starts the processes of a job."
	signalNames = `Killed|Segmentation fault|Aborted|Bus error|Terminated|Illegal instruction|Floating point exception`
	// crashNames leaves out what any process may meet when its job is ended.
	crashNames = `Segmentation fault|Bus error|Illegal instruction|Floating point exception`
	// shellReport is how bash reports that a signal has ended a command of a script, which it then repeats.
	shellReport = ": line {n}:{~ +}{pid} {signal~Killed|Aborted|" + crashNames + "}"
	// helperNames are the programs that a batch script runs beside a job, to watch it.
	helperNames = `tensorboard|wandb|mlflow|jupyter|nvidia-smi|rocm-smi|amd-smi|dcgmi|dcgm-exporter|nvitop|nvtop|gpustat|` +
		`node_exporter|prometheus|top|htop|vmstat|iostat|mpstat|pidstat|dstat|sar|watch|tail|sleep`
)

var _ = field("helper", Word, helperNames, "")

// Launcher's fields.
var (
	// WorldSize is the number of ranks in the whole job.
	WorldSize = field("world_size", Number, `\d+`, "the number of ranks in the job")
	// JobID is the number under which a batch system knows the job.
	JobID = field("job", Number, `\d+`, "the job's number in the batch system")
)

// How launchers and shells report the end of a process.
var (
	// HydraSignal is the report of MPICH and its kin, which list the processes that they have killed themselves too.
	HydraSignal = define(Entry{
		ID: "hydra-signal", Part: Launcher, Event: EventExit, Effect: Fatal, Precedence: General, Meaning: reportsExit,
		Wordings: []string{
			`KILLED BY SIGNAL: {signal~\d+}`, `TERMINATED WITH THE EXIT STRING: …(signal {signal~\d+})`,
			`=   EXIT {CODE|STATUS}: {code}`,
		},
	})
	// Killed is SIGKILL as a shell reports it.
	Killed = define(Entry{
		ID: "shell-killed", Part: Shell, Event: EventExit, Effect: Fatal, Precedence: General,
		Wordings: []string{"^{signal~Killed}$"},
		Meaning:  "The shell reports that SIGKILL ended its command, often because host memory ran out.",
	})
	ShellReport = define(Entry{
		ID: "shell-report", Part: Launcher, Event: EventExit, Effect: Fatal, Precedence: General,
		Wordings: []string{shellReport},
		Meaning:  "The shell reports that a signal ended a command of its script.",
	})
	HelperEnded = define(Entry{
		ID: "helper-ended", Part: Shell, Event: EventNotice, Effect: Harmless, Label: "The shell's report of a signal",
		Wordings: []string{
			shellReport +
				`{~ +(?:\(core dumped\) +)?(?:nohup |python[\d.]* -m )?(?:[\w.$/-]*/)?}{helper}{~$| |\.main\b}`,
		},
		// These run the job itself.
		Unless: []string{
			"wandb agent", "wandb launch", "mlflow run", "jupyter nbconvert", "jupyter execute", "jupyter run",
		},
		Meaning: "It is about a program that ran beside the job, and about none of its ranks.",
	})
	// LoaderKilled is about a child of the rank, whose pid is not the rank's.
	LoaderKilled = define(Entry{
		ID: "loader-killed", Part: PyTorch, Event: EventExit, Effect: Fatal,
		Wordings: []string{`DataLoader worker (pid {n}) is killed by signal: {signal~\w+(?: fault| error| instruction)?}`},
		Meaning:  "A worker process of a data loader has died, and the rank that waits for its batches ends too.",
	})
	// ChildFailed has no exit code, and counts as 1.
	ChildFailed = define(Entry{
		ID: "child-failed", Part: Launcher, Event: EventExit, Effect: Echo,
		Wordings: []string{
			"errors.ChildFailedError:", "ProcessRaisedException:", "Job '{word}' failed",
			"MPI_ABORT was invoked on rank {rank}", "application called MPI_Abort(…) - process {rank}",
		},
		Meaning: "A launcher gives up because one of its processes has failed. The cause is in that process's own output, above.",
	})
	LaunchRefused = define(Entry{
		ID: "launch-refused", Part: Launcher, Event: EventExit, Effect: Fatal,
		Wordings: []string{
			"srun: error: Unable to create step for job", "srun: error: Application launch failed", "error: execve(): ",
			"There are not enough slots available in the system", "was unable to find the specified executable file",
			"was unable to launch the specified application",
		},
		Meaning: "The launcher could not start the job's processes, so neither the program nor NCCL has run.",
	})
	// CommandFailed is how accelerate and other wrappers pass on the failure of the program that they start.
	CommandFailed = define(Entry{
		ID: "command-failed", Part: Application, Event: EventExit, Effect: Echo,
		Wordings: []string{`CalledProcessError: …{returned non-zero exit status {code}|died with <Signals.{signal~SIG\w+}}`},
		Meaning:  "A program that this one had started has failed.",
	})
)

// What the launchers print that watch each rank, and report any that fails.
var (
	TorchrunStarts = define(Entry{
		ID: "torchrun-starts", Part: Launcher, Event: EventStart, Meaning: startsJob,
		Wordings: []string{
			"Setting OMP_NUM_THREADS environment variable for each process", "Starting elastic_operator with launch configs",
			"attempts left; will restart worker group",
		},
	})
	DeepSpeedStarts = define(Entry{
		ID: "deepspeed-starts", Part: Launcher, Event: EventStart, Meaning: startsJob,
		Wordings: []string{"dist_world_size={world_size}"},
	})
	LauncherFinished = define(Entry{
		ID: "launcher-finished", Part: Launcher, Event: EventFinished,
		Wordings: []string{"Process {n} exits successfully.", "worker group successfully finished"},
		Meaning:  "A launcher reports that its processes have ended without an error.",
	})
)

var _ = defineAll(Launcher, []Entry{
	{
		ID: "torchrun-exit", Event: EventExit, Effect: Fatal, Precedence: General, Meaning: reportsExit,
		Wordings: []string{"failed (exitcode: {code}) local_rank: {n} (pid: {pid})"},
	},
	{
		ID: "srun-exit", Event: EventExit, Effect: Fatal, Precedence: General, Meaning: reportsExit,
		Wordings: []string{`srun: error: {host}: task{s|} {n~[\d,-]+}: {Exited with exit code {code}|{signal~` + signalNames + `}}`},
	},
	{
		ID: "mpirun-exit", Event: EventExit, Effect: Fatal, Precedence: General, Meaning: reportsExit,
		Wordings: []string{
			`rank {rank} with PID {pid} on node {host~\S+} exited on signal {signal~\d+}`,
			// Cray's launcher.
			`{{host}: |}rank {rank} died from signal {signal~\d+}`, `{{host}: |}rank {rank} exited with code {code}`,
		},
	},
	{
		ID: "caught-signal", Event: EventExit, Effect: Fatal, Precedence: General,
		Wordings: []string{
			`{[{host}:{pid}{~\s*:\d+(?::\d+)?}] |}Caught signal {signal~\d+}`,
			`[{host}:{pid}] Signal: {~.*}({signal~\d+})`,
		},
		Meaning: "A signal handler of UCX or Open MPI reports that its process has crashed.",
	},
	{
		ID: "child-exit", Event: EventExit, Effect: Fatal, Precedence: General, Meaning: reportsExit,
		Wordings: []string{
			`{{process|pid} {pid}{)|} {was|is} |}killed by signal{:|} {signal~\w+(?: fault| error)?}`,
			`process {n} terminated with signal {signal~SIG\w+}`, "process {n} terminated with exit code {code}",
			"exits with return code = {code}",
			"Child process with PID {pid} terminated with code {code}",
			"Fatal Python error: {signal~" + crashNames + "}",
		},
	},
	{
		ID: "batch-job-failed", Event: EventExit, Effect: Echo, Precedence: General,
		Wordings: []string{"^State: FAILED (exit code {code})", "^Exit Code:{~ +}{code~[1-9]\\d*}$"},
		Meaning:  "Slurm's seff or kubectl describe says with which code the job's script or container ended.",
	},
	{
		ID: "ray-job-starts", Event: EventStart, Meaning: startsJob,
		Wordings: []string{"Job '{word}' submitted successfully"},
	},
	{
		ID: "batch-job-finished", Event: EventFinished,
		Wordings: []string{"Job '{word}' succeeded", "^State: COMPLETED (exit code 0)"},
		Meaning:  "A scheduler reports that the last command of the job's script has ended without an error.",
	},
	{
		ID: "launcher-speaks", Event: EventRunning, Precedence: LastResort,
		Wordings: []string{
			"torch.distributed.elastic", "torch/distributed/elastic/", "torch/distributed/run.py:", "deepspeed.launcher.",
			"[INFO] [launch.py:", "[INFO] [runner.py:", "passed to `accelerate launch`", "^srun: ", "^slurmstepd",
			"Started a local Ray instance", "Connected to Ray cluster",
		},
		Unless:  []string{"srun: error: "},
		Meaning: "A launcher of distributed jobs prints this.",
	},
})

var _ = defineAll(Shell, []Entry{
	{
		ID: "shell-signal", Event: EventExit, Effect: Fatal, Precedence: General,
		Wordings: []string{"^{signal~Aborted|" + crashNames + "}{~ +}(core dumped)", "^{signal~Segmentation fault}$"},
		Meaning:  "The shell reports that a signal ended its command.",
	},
})

// What applications print of where they run.
var (
	RankOnHost = define(Entry{
		ID: "rank-on-host", Part: Application, Event: EventPlacement, Precedence: LastResort,
		Wordings: []string{`{~\b}rank ` + rankOnHost, "Rank " + rankOnHost},
		Confirm: func(_, after []byte) bool {
			return len(after) > 0 && after[0]-'0' < 10 && bytes.Contains(after[:min(len(after), 40)], []byte(" on "))
		},
		Meaning: "An application says on which host a rank runs.",
	})
	RankOnProcessor = define(Entry{
		ID: "rank-on-processor", Part: Application, Event: EventPlacement, Precedence: LastResort,
		Wordings: []string{"from processor {host}, rank {rank}"},
		Meaning:  "An MPI program says on which host a rank runs.",
	})
)

const rankOnHost = `{rank}{{ of | out of |/}{n}|} {is |}{running |}on {host |node |}{host~[a-z][\w.-]*\d[\w-]*}{~$|[\s,;.]}`
