package message

import "strings"

// NCCL's bootstrap, its sockets and its proxy threads.

// The fields of a connection's far end, and of its failure.
var (
	Peer = field("peer", Address, "", "the other end's TCP address; the Bootstrap lines tell whose it is")
	Port = field("port", Number, `\d+`, "its port, which NCCL picks at random")
	// ConnectError is the system's reason for a failed connection.
	ConnectError = field("connect_error", Word,
		"No route to host|Network is unreachable|timed out|exceeded timeouts|Connection refused|connection abort", "").withValues(map[string]string{
		"No route to host":       `"No route to host" is also how firewalld rejects a connection, so it does not prove a routing fault.`,
		"Network is unreachable": "The host that connects has no route to that network.",
		"timed out":              droppedPackets,
		"exceeded timeouts":      droppedPackets,
		"Connection refused":     "A refusal means that a firewall rejects the port, or that the process which listened there has ended: read its log too.",
		"connection abort":       `"Software caused connection abort" is what a repeated attempt gets after the first was rejected.`,
	})
	// OwnSocketType is the kind of connection that the printing process expects.
	OwnSocketType = field("own_socket_type", Number, `[34]\b`, "").withValues(map[string]string{
		SocketNetwork: "this process uses TCP sockets, and its peer InfiniBand or RoCE",
		"4":           "this process uses InfiniBand or RoCE, and its peer TCP sockets",
	})
	_ = field("stale_errno", Word, `115\(.*?\)`, "left over from the connect call, and means nothing")
	// Result is an ncclResult_t.
	Result = field("result", Number, `\d\b`, "").withValues(map[string]string{
		"1": "ncclUnhandledCudaError: a CUDA call failed", "2": "ncclSystemError: a system call or a library failed",
		"3": "ncclInternalError: a check failed, or the communicator was being aborted", "4": "ncclInvalidArgument",
		"5": "ncclInvalidUsage: the application used NCCL wrongly", "6": "ncclRemoteError: a peer ended, or the network failed",
		"7": "ncclInProgress",
	})
)

// SocketNetwork is the OwnSocketType of a process whose network is TCP sockets.
const SocketNetwork = "3"

const (
	droppedPackets = "A timeout means that packets are dropped, by a firewall or for want of a route."
	peerAddress    = "{peer}<{port}>"
)

var (
	peerDetails    = []string{peerAddress}
	connectDetails = []string{peerAddress, "{connect_error}", "errno {stale_errno}"}
)

// The messages of sockets that rules ask for.
var (
	BootstrapInterface = define(Entry{
		ID: "bootstrap-interface", Part: Bootstrap,
		Dated: []DatedWording{
			{20400, 20800, "Bootstrap : Using [0]"}, {20400, 22400, "Bootstrap : Using"}, {
				22400, 0, "Bootstrap: Using",
			},
		},
		Meaning: "The interface through which the ranks find each other.",
	})
	ConnectRetry = define(Entry{
		ID: "connect-retry", Part: Sockets, Effect: Survived, Symptom: SaysCannotConnect, Precedence: Decisive,
		Wordings: []string{"connect{ to…|} returned…retrying"}, Details: connectDetails,
		Label:   `"connect returned, retrying"`,
		Meaning: "A peer was not listening yet, or cannot be reached, and NCCL will try again.",
	})
	OtherNetwork = define(Entry{
		ID: "other-network", Part: Sockets, Effect: Fatal, Symptom: SaysOtherNetwork,
		Wordings: []string{
			"wrong type 3 != {own_socket_type~4}", "wrong type 4 != {own_socket_type~3}",
			"peer 3 != expected {own_socket_type~4}", "peer 4 != expected {own_socket_type~3}",
		},
		Details: peerDetails,
		Meaning: "One end of a connection uses TCP sockets, and the other InfiniBand or RoCE.",
	})
	NoInterfaceInSubnet = define(Entry{
		ID: "no-interface-in-subnet", Part: Sockets, Effect: Fatal, Symptom: SaysNoInterface, Details: peerDetails,
		Wordings: []string{"No interface found in the same subnet", "No usable listening interface"},
		Meaning:  "No interface of this host is in the subnet of the address in NCCL_COMM_ID.",
	})
	LocalSocketFailed = define(Entry{
		ID: "local-socket-failed", Part: Sockets, Effect: Fatal, Precedence: Fallback, Wordings: []string{"UDS: …{failed|error}"},
		Meaning: "The ranks of a host could not pass memory handles through their local socket. One has ended, or they are in different network namespaces.",
		Advice:  "Run the ranks of a host in one container, or try NCCL_CUMEM_ENABLE=0.",
	})
	StrayConnection = define(Entry{
		ID: "stray-connection", Part: Sockets, Effect: Harmless, Symptom: SaysHarmless, Label: `"wrong magic"`,
		Wordings: []string{"wrong magic", "socket magic mismatch"},
		Meaning:  "A stray connection reached one of NCCL's ports, and was dropped.",
	})
	RemoteAllocator = define(Entry{
		ID: "remote-allocator", Part: Bootstrap, Effect: Harmless, Symptom: SaysHarmless, Label: `"[Rem Allocator] Allocation failed"`,
		Wordings: []string{"[Rem Allocator]"},
		Meaning:  "A stray connection, such as a port scan, reached NCCL's allocator.",
	})
	// ClosedAtTeardown is what a process says whose neighbours close their sockets first.
	ClosedAtTeardown = define(Entry{
		ID: "closed-at-teardown", Part: Proxy, Effect: Echo, Symptom: SaysKnockOn, Precedence: Fallback,
		Wordings: []string{
			"Failed to execute operation Close", "[Service thread] Could not receive type", "[Service thread] Accept failed",
			"socket state (…is not ready", "deregister…failed",
		},
		Details: []string{"retcode {result}"},
		Meaning: "A neighbour has closed its connection. That is normal while a job ends, and otherwise follows from an earlier failure.",
	})
)

var _ = defineAll(Sockets, []Entry{
	{
		ID: "too-many-files", Effect: Fatal, Symptom: SaysNoFiles, Precedence: Enclosing, Wordings: []string{"Too many open files"},
		Meaning: "The process has reached its limit of open files.",
	},
	{
		ID: "no-interface", Effect: Fatal, Symptom: SaysNoInterface,
		Wordings: []string{
			"no socket interface found", "Socket : no interface found", "No IP interface found",
		},
		Meaning: "NCCL found no IP interface to start up through, mostly because NCCL_SOCKET_IFNAME matches none.",
	},
	{
		ID: "garbage-address", Effect: Fatal, Symptom: SaysBadAddress, Wordings: []string{"is neither AF_INET"},
		Meaning: "The ranks were handed an address of garbage: check that the ncclUniqueId reaches each of them intact.",
	},
	{
		ID: "cannot-connect", Effect: Fatal, Symptom: SaysCannotConnect,
		Wordings: []string{
			"Connect to…failed", "Connect to…returned", "connect returned", "Call to connect", "Connect: exceeded",
			"PollConnect…failed",
		},
		Details: connectDetails,
		Meaning: "A TCP connection to another rank could not be made: a firewall is in the way, the address cannot be reached, or the peer has ended.",
	},
	{
		ID: "peer-gone", Effect: Echo, Symptom: SaysPeerGone, Precedence: General,
		Wordings: []string{"closed by remote peer", "Connection reset", "Broken pipe"}, Details: peerDetails,
		Meaning: "The other end closed the connection, mostly because its process has ended. The cause is in that process's output.",
	},
	{
		ID: "connection-lost", Effect: Fatal, Details: peerDetails,
		Wordings: []string{"Call to recv…{timed out|No route}", "Call to send…{timed out|No route}"},
		Meaning:  "An open connection stopped answering: the peer's host or its link went down.",
	},
	{
		ID: "sizes-differ", Effect: Fatal, Symptom: SaysOtherSize, Details: peerDetails,
		Wordings: []string{"collective mismatch error", "message truncated : receiving"},
		Meaning:  "The two ends of a transfer disagree on its size: the ranks make different calls, or have different settings.",
	},
	{
		ID: "address-in-use", Effect: Fatal, Wordings: []string{"Call to bind failed…Address already in use"},
		Meaning: "The port that NCCL wants is taken: by another job with the same NCCL_COMM_ID, or because the range of local ports is used up.",
		Advice:  "Choose another port in NCCL_COMM_ID, or widen net.ipv4.ip_local_port_range.",
	},
	{
		ID: "address-not-own", Effect: Fatal, Wordings: []string{"Call to bind failed…Cannot assign requested address"},
		Meaning: "NCCL was to listen on an address that this host does not have.",
		Advice:  "NCCL_COMM_ID must name the host of rank 0, and NCCL_SOCKET_IFNAME an interface that is up.",
	},
	{
		ID: "address-malformed", Effect: Fatal,
		Wordings: []string{
			"Invalid NCCL_COMM_ID", "Net : No valid …port", "error encountered when getting address info",
		},
		Meaning: "NCCL_COMM_ID or NCCL_RAS_ADDR is not a host and a port, or the host's name does not resolve.",
		Advice:  "Write it as host:port, or [address]:port for IPv6.",
	},
	{
		ID: "socket-threads-capped", Effect: Survived,
		Wordings: []string{"NCCL_SOCKET_NTHREADS is greater", "the total number of sockets is greater"},
		Meaning:  "NCCL uses fewer socket threads than the variables ask for.",
		Advice:   "Keep NCCL_SOCKET_NTHREADS at 16 or less, and its product with NCCL_NSOCKS_PERTHREAD at 64 or less.",
	},
})

var _ = defineAll(Bootstrap, []Entry{
	{
		ID: "bootstrap-truncated", Effect: Fatal, Symptom: SaysTruncated, Wordings: []string{"Message truncated : received"},
		Meaning: "Start-up data of the wrong size arrived: the ranks may differ in NCCL's version or in the number of ranks.",
	},
	{
		ID: "rank-counts-differ", Effect: Fatal, Wordings: []string{"Bootstrap Root : mismatch in"},
		Meaning: "The processes disagree on the number of ranks, or two jobs use one unique id or NCCL_COMM_ID.",
	},
	{
		ID: "rank-twice", Effect: Fatal, Wordings: []string{"has already checked in"},
		Meaning: "Two processes have the same rank, or two jobs use one unique id or NCCL_COMM_ID.",
		Advice:  "Give each node a node rank of its own, and each job a unique id of its own.",
	},
	{
		ID: "no-bootstrap-device", Effect: Fatal, Wordings: []string{"verify NCCL_OOB_NET_IFNAME"},
		Meaning: "NCCL_OOB_NET_IFNAME matches no network device.",
		Advice:  "Make it name a device of the network in use, or unset NCCL_OOB_NET_ENABLE.",
	},
	{
		ID: "unexpected-connections", Effect: Echo, Wordings: []string{"Unexpected connections are not empty"},
		Meaning: "A communicator was closed with start-up messages unread, as when a rank gives up halfway or the ranks make different calls.",
	},
})

var _ = defineAll(Proxy, []Entry{
	{
		ID: "proxy-echo", Effect: Echo, Symptom: SaysKnockOn, Precedence: LastResort,
		Wordings: []string{
			"Proxy Call to rank", "Failed to execute operation", "Socket recv failed while polling", "Error encountered progressing operation",
			"socket progress error", "[Service thread]", "ncclProxy{word} call to", "is in abort state", "Saw abortFlag",
		},
		Details: []string{"retcode {result}", "res={result}"},
		Meaning: "A proxy thread passes on a failure. The cause is in an earlier WARN, of this process or of another on its host.",
	},
	{
		ID: "communicator-failed-before", Effect: Echo, Symptom: SaysKnockOn, Precedence: General,
		Wordings: []string{
			"communicator encountered a fatal error", "Attempt to use communicator before", "Got CQE with error", "ncclAsyncJobComplete: job",
			"commReclaim: ", "commDestroySync: ", "destroys proxy resource error",
		},
		Meaning: "The communicator had already failed, or was not ready, when it was used or closed. The cause is in an earlier WARN.",
	},
	{
		ID: "proxy-closed", Effect: Harmless, Symptom: SaysHarmless, Label: `"Connection closed by localRank"`,
		Wordings: []string{"Connection closed by localRank"}, Meaning: "A rank closed its communicator.",
	},
	{
		ID: "proxy-without-context", Effect: Survived,
		Wordings: []string{
			"Unable to create thread context", "Failed to create CUDA context on", "Failed to set CUDA context on",
		},
		Meaning: "The proxy thread could not get a CUDA context of its own, and shares the process's.",
		Advice:  "Unset NCCL_CREATE_THREAD_CONTEXT.",
	},
})

// ResultOfFrame returns the code that a frame such as "transport/net.cc:190 -> 2" passes on.
func ResultOfFrame(frame string) Value {
	_, code, _ := strings.Cut(frame, "> ")
	code, _, _ = strings.Cut(code, " ")
	return Value{Result, code}
}
