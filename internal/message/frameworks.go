package message

// Framework is any program that trains or serves a model on several GPUs, other than PyTorch itself.
var Framework = Part{Name: "the training or serving framework", Input: "framework"}

// What frameworks print of a job's life.
var (
	// ServerUp marks a job that has no end of its own.
	ServerUp = define(Entry{
		ID: "server-up", Part: Application, Event: EventRunning,
		Wordings: []string{"Application startup complete.", "The server is fired up and ready to roll"},
		Meaning:  "An inference server has started, and takes requests.",
	})
	// FatalHandler is followed by the traceback of an exception that the framework has caught and does not outlive.
	FatalHandler = define(Entry{
		ID: "fatal-handler", Part: Framework, Event: EventRunning, Effect: Fatal,
		Wordings: []string{
			"EngineCore encountered a fatal error", "EngineCore failed to start", "WorkerProc hit an exception",
			"WorkerProc failed to start", "Scheduler hit an exception", "-- Process {n} terminated with the following error",
		},
		Meaning: "A process of the engine has met an exception, and ends. Its traceback follows.",
	})
	EngineDied = define(Entry{
		ID: "engine-died", Part: Framework, Event: EventExit, Effect: Echo,
		Wordings: []string{
			"Worker proc {word} died unexpectedly", "Worker {word} pid {pid} died, exit code: {code}", "EngineDeadError: ",
			"Engine core initialization failed", "Engine process failed to start", "WorkerProc initialization failed",
			"Received sigquit from a child process", "Rank {n} scheduler is dead",
			"The actor died unexpectedly", "The worker died unexpectedly",
		},
		Meaning: "The framework has lost one of its processes. The cause is in that process's own output, above.",
	})
	// CleanExit is printed by a rank whose interpreter ends by itself, be it after an exception.
	CleanExit = define(Entry{
		ID: "group-not-destroyed", Part: PyTorch, Event: EventNotice, Effect: Harmless,
		Wordings: []string{
			"process group has NOT been destroyed", "destroy_process_group() was not called before program exit",
		},
		Label:   `"destroy_process_group() was not called"`,
		Meaning: "PyTorch prints this whenever a rank ends without that call. It is never why a job ended.",
	})
)

var _ = defineAll(Framework, []Entry{
	{
		ID: "framework-starts", Event: EventStart,
		Wordings: []string{
			"All distributed processes registered. Starting with {world_size} processes",
			"vLLM API server version", "server_args=ServerArgs(", "Starting JAX distributed service on",
		},
		Meaning: "A framework starts a job.",
	},
	{
		ID: "world-size", Event: EventRunning, Precedence: General,
		Wordings: []string{
			"using world size: {world_size}", "world_size={world_size} rank={n} local_rank=",
			"GLOBAL_RANK: {n}, MEMBER: {n}/{world_size}", "Num processes: {world_size}",
			"Config mesh_device None world_size = {world_size}",
			"Completed store-based barrier for key:store_based_barrier_key:1 with {world_size} nodes",
		},
		Meaning: "A framework says how many ranks the job has.",
	},
	{
		ID: "framework-finished", Event: EventFinished,
		Wordings: []string{
			"[after training is done]", "[exiting program at iteration", "[exiting program after {~[\\d.]+} minutes",
			"`Trainer.fit` stopped: `max_", "Throughput Benchmark Result ==", "Serving Benchmark Result ==",
		},
		Meaning: "A framework says that the job has done its work.",
	},
	{
		ID: "framework-speaks", Event: EventRunning, Precedence: LastResort,
		Wordings: []string{
			"Initializing TorchBackend in DeepSpeed", "DeepSpeed info: version=", "vLLM is using nccl==", "sglang is using nccl==",
			"Initializing a V1 LLM engine", "Initializing an LLM engine", "Init torch distributed begin",
			"Connecting to JAX distributed service", "distributed training: True", "initializing torch distributed ...",
		},
		Meaning: "A framework for distributed jobs prints this as it starts.",
	},
})

// BarrierGuessesDevice is harmless, except in a job that hangs before its collectives have worked.
var BarrierGuessesDevice = define(Entry{
	ID: "barrier-guesses-device", Part: PyTorch, Event: EventNotice, Effect: Harmless,
	Label: `"using GPU n to perform barrier"`,
	Wordings: []string{
		"to perform barrier as devices used by this process are currently unknown",
		"as device used by this process is currently unknown", "barrier(): using the device under current context",
		"Guessing device ID based on global rank", "No device id is provided via `init_process_group`",
	},
	Meaning: "PyTorch guesses the rank's GPU, rightly where each host runs one rank for each of its GPUs. " +
		"Pass device_id to init_process_group to silence it.",
})

var _ = defineAll(PyTorch, []Entry{
	{
		ID: "c10d-address-probe", Event: EventNotice, Effect: Harmless, Label: `"[c10d] The ... socket"`,
		Wordings: []string{
			"[c10d] The hostname of the client socket cannot be retrieved",
			"[c10d] The {client|server} socket …Address family not supported by protocol",
		},
		Meaning: "PyTorch's store tries IPv6 and a reverse lookup of names, and goes on without them.",
	},
	{
		ID: "c10d-speaks", Event: EventRunning, Precedence: LastResort,
		Wordings: []string{
			" ProcessGroupNCCL.cpp:", " ProcessGroupGloo.cpp:", "] [c10d] ", "[Gloo] Rank {n} is connected to",
		},
		Meaning: "PyTorch's distributed package prints this.",
	},
})

var _ = defineAll(Application, []Entry{
	{
		ID: "application-finished", Event: EventFinished, Precedence: Fallback,
		Wordings: []string{
			"Training complete", "Training finished", "Finished training", "Finished Training",
			`{~['"]}train_runtime{~['"]}: `,
		},
		Unless:  []string{"Epoch ", "epoch {n}"},
		Meaning: "The application says that its training has ended.",
	},
	{
		ID: "world-size-variable", Event: EventRunning, Precedence: LastResort,
		Wordings: []string{`{~\b}WORLD_SIZE{=|: | = }{world_size}`},
		Meaning:  "The application prints how many ranks the job has.",
	},
})
