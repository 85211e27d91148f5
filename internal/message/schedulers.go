package message

// slurmCancelled is how slurmstepd begins each of its reports that a job or a step is ended.
const slurmCancelled = `{JOB|STEP} {job}{~\S*} ON {first_node} CANCELLED AT {time}`

// FirstNode is where the batch script or a step's first task ran. It tells the cluster, and is not to blame.
var FirstNode = field("first_node", HostName, "", "")

// How a job is ended from outside.
var (
	TimeLimit = define(Entry{
		ID: "time-limit", Part: Launcher, Event: EventStopped, Effect: Fatal,
		Wordings: []string{
			slurmCancelled + " DUE TO TIME LIMIT", "Job {job} has exceeded its time limit", "^State: TIMEOUT (exit code",
			"PBS: job killed: {walltime|cput} {n} exceeded limit", "TERM_RUNLIMIT: job killed",
			"Job was active longer than specified deadline",
			"user-specified time limit for job execution", "APPLICATION TIMED OUT, TIMEOUT",
		},
		Meaning: "The scheduler or the launcher ended the job at its time limit.",
	})
	Preempted = define(Entry{
		ID: "preempted", Part: Launcher, Event: EventStopped, Effect: Fatal,
		Wordings: []string{slurmCancelled + " DUE TO {PREEMPTION|JOB REQUEUE}", "^State: PREEMPTED (exit code"},
		Meaning:  "The scheduler took the job's nodes away, for a job of higher priority or to run it again later.",
	})
	Evicted = define(Entry{
		ID: "evicted", Part: Launcher, Event: EventStopped, Effect: Fatal, Precedence: General,
		Wordings: []string{"The node was low on resource: ", "^Reason:{~ +}Evicted$"},
		Meaning:  "Kubernetes evicted the pod, because its node was short of something.",
	})
	Cancelled = define(Entry{
		ID: "cancelled", Part: Launcher, Event: EventStopped, Effect: Fatal, Precedence: General,
		Wordings: []string{
			`JOB {job}{~\S*} ON {first_node} CANCELLED AT {time}`, "^State: CANCELLED (exit code", "Job '{word}' was stopped",
			"TERM_OWNER: job killed",
		},
		Meaning: "A user or an administrator cancelled the job.",
	})
	StepCancelled = define(Entry{
		ID: "step-cancelled", Part: Launcher, Event: EventStopped, Effect: Echo, Precedence: General,
		Wordings: []string{`STEP {job}{~\S*} ON {first_node} CANCELLED AT {time}`},
		Meaning:  "Slurm ended one step of the job. It does that after scancel, when a task has failed, and when the batch script ends.",
	})
	LauncherSignalled = define(Entry{
		ID: "launcher-signalled", Part: Launcher, Event: EventStopped, Effect: Fatal,
		Wordings: []string{
			`Received {Signals.|}{signal} death signal`, `SignalException: Process {n} got signal: {signal}`,
			"Main process received {signal}, exiting", "exiting program after receiving {signal}",
			`Received SIGTERM: {signal~\d+}`,
		},
		Meaning: "Something outside the job sent its launcher a signal, and the launcher stopped the ranks.",
	})
	Interrupted = define(Entry{
		ID: "interrupted", Part: Launcher, Event: EventStopped, Effect: Fatal, Precedence: General,
		Wordings: []string{
			"Detected KeyboardInterrupt, attempting graceful shutdown", "srun: sending Ctrl-C to",
			"Sending Ctrl-C to processes as requested", "Abort is in progress...hit ctrl-c again",
		},
		Meaning: "Somebody pressed Ctrl-C.",
	})
	KeyboardInterrupt = define(Entry{
		ID: "keyboard-interrupt", Part: Application, Event: EventStopped, Effect: Fatal, Precedence: General,
		Wordings: []string{"^KeyboardInterrupt{~$|: }"}, Meaning: "The process got SIGINT, as from Ctrl-C.",
	})
)

// How the loss of host memory or of a whole node is reported.
var (
	JobOutOfMemory = define(Entry{
		ID: "job-out-of-memory", Part: Launcher, Event: EventHostOOM, Effect: Fatal,
		Wordings: []string{
			"Detected {n} oom{~.}kill event", `srun: error: {host}: task{s|} {n~[\d,-]+}: Out Of Memory`,
			"exceeded {virtual |}memory limit (", "Exceeded job memory limit", "^State: OUT_OF_MEMORY (exit code",
			"PBS: job killed: {v|}mem {~.*}exceeded limit", "TERM_MEMLIMIT: job killed",
			`^Reason:{~ +}OOMKilled$`, `^{host}{~ +\d+/\d+ +}OOMKilled{~ +\d}`, "The node was low on resource: memory",
			"killed due to the node running low on memory", "killed due to memory pressure (OOM)",
		},
		Details: []string{"StepId={job}"},
		Meaning: "A process of the job was killed because the job, its container or its node had no host memory left.",
	})
	HostAllocationRefused = define(Entry{
		ID: "host-allocation-refused", Part: Application, Event: EventHostOOM, Effect: Fatal, Precedence: General,
		Wordings: []string{"DefaultCPUAllocator: can't allocate memory", `^{~[\w.]*\b(?:_Array)?}MemoryError{~$|: }`},
		Meaning:  "The application asked for more host memory than the system would give.",
	})
	NodeFailed = define(Entry{
		ID: "node-failed", Part: Launcher, Event: EventNodeLost, Effect: Fatal,
		Wordings: []string{
			"error: Node failure on {host}", slurmCancelled + " DUE TO NODE FAILURE", "^State: NODE_FAIL (exit code",
			"has lost communication with a remote daemon",
		},
		Meaning: "The scheduler or the launcher has lost touch with one of the job's nodes.",
	})
)

var _ = defineAll(Launcher, []Entry{
	{
		ID: "slurm-job", Event: EventRunning, Precedence: Fallback,
		Wordings: []string{
			"SLURM_JOB_ID={job}", "SLURM_JOBID={job}", "PBS_JOBID={job}", "srun: Terminating StepId={job}",
		},
		Meaning: "This names the job in its batch system.",
	},
	{
		ID: "slurm-no-folder", Event: EventNotice, Effect: Harmless, Label: `"couldn't chdir"`,
		Wordings: []string{"couldn't chdir to …going to /tmp instead"},
		Meaning:  "The node lacks the folder that the job was started in, which matters only to relative paths outside a container.",
	},
})
