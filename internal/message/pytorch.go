package message

// torchGroup is "[Rank 3]", "[PG 2 Rank 3]" or "[PG ID 2 PG GUID 7(mesh_dp) Rank 3]".
// The ID is local to a rank, and the GUID is not.
const torchGroup = `[{PG {ID {n} PG GUID |}{group}{~(?:\s?\([^)]*\))?} |}Rank {group_rank}]`

// LibraryVersion is the release of NCCL that a framework names in an error.
var LibraryVersion = field("library_version", Number, `\d+\.\d+(?:\.\d+)?`,
	"the release of NCCL that the program was built with")

// The fields of PyTorch's reports on ranks that are behind.
var (
	LaggingRanks = field("lagging_ranks", Number, `\d+(?:, ?\d+)*`,
		"the ranks that are behind, by their numbers in the process group")
	AwaitedCall = field("awaited_call", Number, `\d+`, "the collective that they have not reached")
	Differences = field("differences", FreeText, "", "what differs between two ranks' calls")
	// PeerInKey is present where the store's key is a pair of ranks, as it is for a send or receive.
	PeerInKey = field("peer_in_key", Number, `\d+`, "")
	// StoreLoss is present where the wait ended because the connection to the store broke.
	StoreLoss = field("store_loss", Word,
		`reset by peer|Broken pipe|failed to recv|Connection closed|Connection was likely closed`, "")
)

// errorDetails are the pieces of a framework's report of an error.
var errorDetails = []string{torchGroup, "NCCL version {library_version}"}

// What PyTorch's watchdog and its checks of collectives print.
var (
	WatchdogTimeout = define(Entry{
		ID: "watchdog-timeout", Part: PyTorch, Event: EventTimeout, Effect: Echo, Precedence: Decisive,
		Wordings: []string{"collective operation timeout…WorkNCCL({SeqNum={sequence}, |}{OpType={operation}|}{, NumelIn={elements}|}"},
		Details:  errorDetails,
		Meaning:  "PyTorch's watchdog gave up on a collective. The rank that prints this was waiting, so it is rarely the culprit.",
	})
	WatchdogProgress = define(Entry{
		ID: "watchdog-progress", Part: PyTorch, Event: EventProgress, Precedence: Decisive,
		Wordings: []string{
			"ast enqueued NCCL work: {enqueued},…last completed NCCL work: {completed}",
			"last enqueued work: {enqueued},…last completed work: {completed}",
		},
		Details: []string{
			torchGroup, "{Timeout|detected by watchdog} at {NCCL |}work: {sequence}", "work sequence id: {sequence}",
		},
		Meaning: "How far this rank had got in one process group. A rank that has enqueued less than the others is behind.",
	})
	CollectivesDiffer = define(Entry{
		ID: "collectives-differ", Part: PyTorch, Event: EventMismatch, Effect: Fatal, Precedence: Decisive,
		Wordings: []string{"mismatch between collectives on ranks.{ Rank {group_rank} is running|}"},
		Details:  []string{torchGroup, "differ in the following aspects:{differences}"},
		Meaning:  "PyTorch compared the ranks' calls and found them different.",
	})
	UniqueIDMissing = define(Entry{
		ID: "unique-id-missing", Part: PyTorch, Event: EventInitTimeout, Effect: Echo, Precedence: Decisive,
		Wordings: []string{"[{group_rank}] is setting up NCCL communicator"},
		Details:  append([]string{"by key '{n}:{peer_in_key}'", "got error: …{store_loss}"}, errorDetails...),
		Meaning:  "This rank waited in vain for rank 0 of its group to publish NCCL's unique id.",
	})
	RanksLag = define(Entry{
		ID: "ranks-lag", Part: PyTorch, Event: EventDesync, Effect: Fatal, Precedence: Decisive,
		Wordings: []string{
			"{[{lagging_ranks}] finished collective #{n}, but |}didn't join collective #{awaited_call}",
			"{[{lagging_ranks}] |}are the lagging ranks",
			"{Rank{s|} {lagging_ranks} |}failed to pass monitoredBarrier",
		},
		Details: []string{torchGroup},
		Meaning: "PyTorch names the ranks of a process group that have not reached a collective.",
	})
	WatchdogStuck = define(Entry{
		ID: "watchdog-stuck", Part: PyTorch, Event: EventNCCLError, Effect: Echo,
		Wordings: []string{"atchdog got stuck for"},
		Details:  errorDetails,
		Meaning:  "PyTorch's watchdog is itself stuck in a call of CUDA or NCCL, or waits for Python's lock. That usually follows from a hang elsewhere.",
	})
)
