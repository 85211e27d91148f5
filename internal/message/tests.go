package message

// Processes is the number that a launcher is told to start.
var Processes = field("processes", Number, `\d+`, "the processes that the launcher starts")

// The lines of a run of nccl-tests that a table keeps.
var (
	// It takes only a count that stands before the program's name, as nccl-tests has an -n of its own.
	_ = define(Entry{
		ID: "benchmark-command", Part: Shell, Precedence: Enclosing,
		Wordings: []string{`{~\b(?:mpirun|mpiexec|srun)\b}…{~\s(?-i:--?np?|--ntasks)[ =]?}{processes}{~\s}…_perf`},
		Meaning:  "The command that started a run of nccl-tests.",
	})
)
