package message

// What the dynamic loader and the libraries around NCCL print.

// Libraries is the part for those messages.
var Libraries = Part{Name: "a system library", Input: "system-library"}

// The fields of the loader's errors.
var (
	Symbol  = field("symbol", Word, `p?nccl\w+`, "the function that the loaded NCCL lacks")
	Library = field("library", Word, `lib[nr]ccl\.so[.\d]*`, "the library that the loader looks for")
)

// The messages that rules ask for.
var (
	SymbolMissing = define(Entry{
		ID: "symbol-missing", Part: Libraries, Event: EventException, Effect: Fatal, Precedence: Decisive,
		Wordings: []string{"{Error|symbol lookup error}: …undefined symbol: {symbol}"},
		Meaning:  "The loader found an older NCCL than the program was built for.",
	})
	LibraryMissing = define(Entry{
		ID: "library-missing", Part: Libraries, Event: EventException, Effect: Fatal, Precedence: Decisive,
		Wordings: []string{"{Error|error while loading shared libraries}: {library}: cannot open shared object file"},
		Meaning:  "The loader does not find NCCL.",
	})
	// FrameInNCCL is a line of the native backtrace that UCX, Open MPI or gdb prints for a crash.
	FrameInNCCL = define(Entry{
		ID: "frame-in-nccl", Part: Shell, Event: EventNotice, Precedence: Fallback,
		Wordings: []string{nativeFrame + "…/libnccl.so", nativeFrame + "…/librccl.so"},
		Meaning:  "A frame of a crashed process's stack that lies in NCCL.",
	})
	GlooOnLoopback = define(Entry{
		ID: "gloo-on-loopback", Part: PyTorch, Event: EventNotice, Effect: Survived, Precedence: Decisive,
		Wordings: []string{"Using the loopback address as fallback"},
		Meaning:  "The host's name does not resolve, so Gloo tells its peers to connect to the loopback address. That works only within one host.",
		Advice:   "Set GLOO_SOCKET_IFNAME to the interface that connects the hosts.",
	})
	GlooMeshToLoopback = define(Entry{
		ID: "gloo-mesh-to-loopback", Part: PyTorch, Event: EventException, Effect: Fatal, Precedence: Enclosing,
		Wordings: []string{`connectFullMesh failed…remote=[{peer~127\.[\d.]+|::1}]`},
		Meaning:  "Gloo could not connect to a rank that had given it a loopback address.",
	})
)

const nativeFrame = `{~^\s*#?\d+ +0x|\[ ?\d+\] /|^\s*\d+ +/}`

var _ = defineAll(Libraries, []Entry{
	{
		ID: "verbs-provider-missing", Event: EventNotice, Effect: Harmless, LeadsToSockets: true, Label: `"libibverbs: Warning: couldn't load driver"`,
		Wordings: []string{
			"libibverbs: Warning: couldn't load driver", "libibverbs: Warning: no userspace device-specific driver",
		},
		Meaning: "It concerns a kind of NIC that the host need not have, and matters only if NCCL then finds no RDMA device. " +
			`With NCCL_DEBUG=INFO, "NET/IB : Using" lists those that it found.`,
	},
})
