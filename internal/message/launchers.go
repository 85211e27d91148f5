package message

import "bytes"

const (
	reportsExit      = "A launcher reports how a process ended."
	endedFromOutside = "The job was ended from outside."
)

// How launchers and shells report the end of a process or a job.
var _ = defineAll(Launcher, []Entry{
	{
		ID: "torchrun-exit", Event: EventExit, Effect: Fatal, Precedence: General, Meaning: reportsExit,
		Wordings: []string{"failed (exitcode: {code}) local_rank: {n} (pid: {pid})"},
	},
	{
		ID: "srun-exit", Event: EventExit, Effect: Fatal, Precedence: General, Meaning: reportsExit,
		Wordings: []string{`srun: error: {host}: task{s|} {n~[\d,-]+}: {Exited with exit code {code}|{signal~Killed|Segmentation fault|` +
			`Aborted|Bus error|Out Of Memory|Terminated|Illegal instruction|Floating point exception}}`},
	},
	{
		ID: "mpirun-signal", Event: EventExit, Effect: Fatal, Precedence: General, Meaning: reportsExit,
		Wordings: []string{`rank {rank} with PID {pid} on node {host~\S+} exited on signal {signal~\d+}`},
	},
	{
		ID: "caught-signal", Event: EventExit, Effect: Fatal, Precedence: General,
		Wordings: []string{`{[{host}:{pid}{~\s*:\d+(?::\d+)?}] |}Caught signal {signal~\d+}`, `[{host}:{pid}] Signal: {~.*}({signal~\d+})`},
		Meaning:  "A signal handler of UCX or Open MPI reports that its process has crashed.",
	},
	{
		ID: "child-exit", Event: EventExit, Effect: Fatal, Precedence: General, Meaning: reportsExit,
		Wordings: []string{
			`{{process|pid} {pid}{)|} {was|is} |}killed by signal{:|} {signal~\w+(?: fault| error)?}`,
			`process {n} terminated with signal {signal~SIG\w+}`,
			"exits with return code = {code}",
			"Fatal Python error: {signal~Bus error|Segmentation fault|Illegal instruction}",
			": line {n}:{~ +}{pid} {signal~Killed|Segmentation fault|Bus error|Aborted|Illegal instruction}",
		},
	},
	{
		ID: "slurm-oom", Event: EventKernel, Effect: Fatal, Precedence: General,
		Wordings: []string{"Detected {n} oom{~.}kill event"},
		Meaning:  "Slurm saw the kernel kill a process of this step for lack of host memory.",
	},
	{
		ID: "slurm-cancelled", Event: EventStopped, Effect: Fatal, Precedence: General, Meaning: endedFromOutside,
		Wordings: []string{`{JOB|STEP} {n~\S+} ON {word} CANCELLED AT {time}`},
	},
})

var _ = defineAll(Shell, []Entry{
	{
		ID: "shell-signal", Event: EventExit, Effect: Fatal, Precedence: General, Meaning: "The shell reports that a signal ended its command.",
		Wordings: []string{"^{signal~Segmentation fault|Bus error|Illegal instruction} (core dumped)"},
	},
})

// What applications print.
var (
	// Killed is SIGKILL as a shell reports it.
	Killed = define(Entry{
		ID: "shell-killed", Part: Shell, Event: EventExit, Effect: Fatal, Precedence: General,
		Wordings: []string{"^{signal~Killed}$"},
		Meaning:  "The shell reports that SIGKILL ended its command, often because host memory ran out.",
	})
	KeyboardInterrupt = define(Entry{
		ID: "keyboard-interrupt", Part: Application, Event: EventStopped, Effect: Fatal, Precedence: General,
		Wordings: []string{"^KeyboardInterrupt$"}, Meaning: endedFromOutside,
	})
	ClientsMissing = define(Entry{
		ID: "clients-missing", Part: PyTorch, Event: EventException, Effect: Fatal, Precedence: General,
		Wordings: []string{"Timed out after…clients joined"},
		Meaning:  "Too few processes reached PyTorch's store in time.",
	})
	Exception = define(Entry{
		ID: "exception", Part: Application, Event: EventException, Effect: Fatal, Precedence: Fallback,
		Wordings: []string{`^{~(?:\w+\.)*[A-Z]\w*}Error: {~\S}`, `^{~(?:\w+\.)*\w*}Exception: {~\S}`, "^AssertionError$"},
		Details:  errorDetails, Unless: []string{"ChildFailedError"},
		Meaning: "The last line of a traceback from outside NCCL.",
	})
	RankOnHost = define(Entry{
		ID: "rank-on-host", Part: Application, Event: EventPlacement, Precedence: LastResort,
		Wordings: []string{`{~\b}rank ` + rankOnHost, `{~\b}Rank ` + rankOnHost},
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
