package message

// The fields of PyTorch's store, through which the ranks find each other before any call of NCCL.
var (
	StoreAddress = field("store_address", Address, "", "the host of PyTorch's store, or of the peer")
	StorePort    = field("store_port", Number, `\d+`, "the port of PyTorch's store")
	Joined       = field("joined", Number, `\d+`, "how many have arrived")
	Awaited      = field("awaited", Number, `\d+`, "how many were expected")
	UnsetName    = field("unset_name", Word, "", "the variable that is missing")
)

// Why a rendezvous fails. The store logs the same words as warnings and may go on, so only an exception counts.
var (
	PortTaken = define(Entry{
		ID: "port-taken", Part: PyTorch, Event: EventRendezvous, Effect: Fatal,
		Wordings: []string{
			"Error: The server socket has failed to listen on any local network address",
			"^RuntimeError: Address already in use", "but another process is utilizing it",
		},
		Details: []string{"port: {store_port}", "failed to bind to {~\\S*}:{store_port} ", "on port `{store_port}`"},
		Meaning: "Another process has the port of PyTorch's store, often an earlier run of the same job.",
	})
	StoreAddressUnset = define(Entry{
		ID: "store-address-unset", Part: PyTorch, Event: EventRendezvous, Effect: Fatal,
		Wordings: []string{"environment variable {unset_name} expected, but not set"},
		Meaning:  "The process was not started by a launcher that sets PyTorch's variables.",
	})
	StoreUnreachable = define(Entry{
		ID: "store-unreachable", Part: PyTorch, Event: EventRendezvous, Effect: Echo,
		Wordings: []string{
			"Error: The client socket has timed out after…connect to ({store_address}, {store_port})",
			"Error: The client socket has failed to connect to any network address of ({store_address}, {store_port})",
			"Error: connect() timed out",
		},
		Meaning: "A process could not connect to PyTorch's store: the address is wrong or blocked, or the first node is not running.",
	})
	ClientsMissing = define(Entry{
		ID: "clients-missing", Part: PyTorch, Event: EventRendezvous, Effect: Echo,
		Wordings: []string{
			"Timed out after…{joined}/{awaited} clients joined",
			"Timed out initializing process group in store based barrier…world_size={awaited}, {worker_count|num_workers_joined}={joined}",
			"^{~[\\w.]*}RendezvousTimeoutError",
		},
		Meaning: "Too few nodes or processes reached the rendezvous in time.",
	})
	JAXTasksMissing = define(Entry{
		ID: "jax-tasks-missing", Part: Framework, Event: EventRendezvous, Effect: Echo, Precedence: Decisive,
		Wordings: []string{"JAX distributed service detected fatal errors…DEADLINE_EXCEEDED"},
		Meaning:  "JAX's coordination service did not hear from all processes in time.",
	})
)

// How a process finds, outside NCCL, that another is gone or late.
var (
	PeerLost = define(Entry{
		ID: "peer-lost", Part: PyTorch, Event: EventPeerLost, Effect: Echo, Precedence: General,
		Wordings: []string{
			"Connection closed by peer [{store_address}]", "Read error [{store_address}]",
			"gloo/transport/…{Connection reset by peer|Broken pipe|Socket closed|Socket unexpectedly closed}",
		},
		Meaning: "Gloo lost its connection to a rank that has died or ended. The cause is in that rank's output.",
	})
	StoreLost = define(Entry{
		ID: "store-lost", Part: PyTorch, Event: EventPeerLost, Effect: Echo, Precedence: General,
		Wordings: []string{
			"[c10d] {recvValue|recvVector|sendBytes|recvValueWithTimeout} failed on", "ailed to recv, got 0 bytes",
			`Failed to check the "should dump" flag`, "DistNetworkError: {Connection reset by peer|Broken pipe}",
			"RendezvousConnectionError", "^{~[\\w.]*}RendezvousClosedError",
		},
		Details: []string{"remote=[{store_address}]"},
		Meaning: "The process that holds PyTorch's store has ended. The cause is in the output of its host, which remote= names.",
	})
	JAXTaskLost = define(Entry{
		ID: "jax-task-lost", Part: Framework, Event: EventPeerLost, Effect: Echo,
		Wordings: []string{
			"JAX distributed service detected fatal errors", "tasks are unhealthy (stopped sending heartbeats)",
		},
		Meaning: "JAX's coordination service has lost a process. The cause is in that process's output.",
	})
	WaitedInVain = define(Entry{
		ID: "waited-in-vain", Part: PyTorch, Event: EventWaited, Effect: Echo, Precedence: General,
		Wordings: []string{
			"Timed out waiting {n}ms for {recv|send} operation", "Error: wait timeout after {n}ms",
			"Error: Socket Timeout",
		},
		Meaning: "A process gave up waiting for others, in Gloo or at PyTorch's store. It is rarely the culprit itself.",
	})
	TestTimeout = define(Entry{
		ID: "test-timeout", Part: NCCLTests, Event: EventWaited, Effect: Echo,
		Wordings: []string{"{host}: Test timeout ({n}s)"},
		Meaning:  "An operation of nccl-tests did not end within the time that -T allows.",
	})
)
