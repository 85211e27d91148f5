package message

const pythonModule = `{~(?:\w+\.)*}`

// The last lines of Python's tracebacks.
var (
	Exception = define(Entry{
		ID: "exception", Part: Application, Event: EventException, Effect: Fatal, Precedence: Fallback,
		Wordings: []string{
			`^` + pythonModule + `{~[A-Z]\w*}Error: {~\S}`, `^` + pythonModule + `{~\w*}Exception: {~\S}`,
			"^AssertionError$",
		},
		Details: errorDetails,
		Meaning: "The last line of a traceback from outside NCCL.",
	})
	// ExceptionWrapper is followed by the traceback of the exception that it passes on.
	ExceptionWrapper = define(Entry{
		ID: "exception-wrapper", Part: Application, Event: EventException, Effect: Fatal, Precedence: General,
		Wordings: []string{
			"Caught {word} in {DataLoader worker process|pin memory thread|replica}", "RayTaskError{({word})|}: ",
		},
		Meaning: "An exception of a data loader's worker or of a Ray task is raised again in its caller.",
	})
	LoaderGone = define(Entry{
		ID: "loader-gone", Part: PyTorch, Event: EventException, Effect: Fatal, Precedence: General,
		Wordings: []string{"DataLoader worker (pid(s) …) exited unexpectedly"},
		Meaning:  "A worker process of a data loader has died, most often for lack of host memory or of room in /dev/shm.",
	})
)
