package message

// The transport for InfiniBand and RoCE, and the plugins that copy its code.

// The fields of an RDMA connection.
var (
	HCA      = field("hca", Word, `[a-z]\w*\d\w*`, "this host's NIC")
	LocalGID = field("local_gid", Address, gidShape,
		"this NIC's RoCE address; one that starts with fe80 does not cross a router")
	RemoteGID = field("remote_gid", Address, gidShape, "the RoCE address of the other NIC")
	// NoAnswer is the errno with which a connection fails whose two NICs cannot reach each other.
	NoAnswer = field("no_answer", Word, "timed out|unreachable",
		"the other NIC did not answer, or there is no route to it")

	_ = field("vendor_error", Number, "",
		"the NIC maker's own code; on ConnectX 129 goes with status 12, 81 with 4, and 249 with 5")
	_ = field("status", Number, `\d+`, "").withValues(map[string]string{ // of ibv_wc_status
		"1": "local length error: the message does not fit the buffer", "2": "local error in the queue pair's operation",
		"4": "local protection error: this NIC may not access the memory", "5": "flushed: an earlier error had already broken this connection",
		"9": "the peer's NIC found the request invalid", "10": "remote access error: the peer's memory may not be accessed",
		"11": "the peer's NIC failed to do the operation", "12": "retries exceeded: the peer's NIC never answered",
		"13": "the peer had posted no buffer to receive into",
	})
)

const gidShape = `[0-9a-f.]*:[0-9a-f:.]+`

var rdmaDetails = []string{
	peerAddress, "vendor{ err |_err=}{vendor_error}", "{localGid|local GID} {local_gid}", "{remoteGid{s|}|remote GID}{ |}{remote_gid}",
	`{{~\b}hca |on dev |open device |NET/IB : }{hca}`,
}

// completion defines a transfer's end with the statuses that a regular expression gives.
func completion(status string, entry Entry) *Entry {
	status = `{status~(?:` + status + `)\b}`
	entry.Part, entry.Details = Verbs, rdmaDetails
	entry.Wordings = []string{`Got completion…{with error |status={~(?:\w+\()?}}` + status}
	entry.Dated = []DatedWording{
		{20300, 21000, "Got completion with error " + status},
		{21000, 22000, "Got completion from peer…with error " + status},
	}
	return define(entry)
}

var _ = []*Entry{
	completion("4", Entry{
		ID: "completion-protection", Effect: Fatal, Symptom: SaysProtection,
		Meaning: "An RDMA transfer failed because this host's NIC may not access the memory. ACS or the IOMMU is the usual reason.",
	}),
	completion("5", Entry{
		ID: "completion-flushed", Effect: Echo, Symptom: SaysKnockOn,
		Meaning: "An RDMA transfer was dropped because an earlier error had broken its connection.",
	}),
	completion("12", Entry{
		ID: "completion-retries", Effect: Fatal, Symptom: SaysRetryExceeded,
		Meaning: "An RDMA transfer got no answer: the two NICs cannot reach each other, packets are lost, or the peer has died.",
	}),
	completion("10|11", Entry{
		ID: "completion-refused", Effect: Fatal, Symptom: SaysTransferFailed,
		Meaning: "The peer's NIC refused the transfer, so read the peer's log: its memory was freed, or its NIC cannot reach the GPU. " +
			"NCCL_NET_GDR_LEVEL=0 tests the second.",
	}),
	completion(`\d+`, Entry{
		ID: "completion-failed", Effect: Fatal, Symptom: SaysTransferFailed, Precedence: General,
		Meaning: "The NIC ended a transfer with an error, which NCCL does not recover from. Read dmesg on both hosts.",
	}),
}

const rdmaIsOptional = "RDMA is optional, and only traffic between hosts would gain from it."

// The messages of the transport that rules ask for.
var (
	NoVerbsLibrary = define(Entry{
		ID: "no-verbs-library", Part: Verbs, Effect: Harmless, Symptom: SaysHarmless, LeadsToSockets: true,
		Wordings: []string{" open libibverbs"}, Label: `"Failed to open libibverbs"`, Meaning: rdmaIsOptional,
	})
	NoRDMADevice = define(Entry{
		ID: "no-rdma-device", Part: Verbs, Effect: Harmless, Symptom: SaysHarmless, LeadsToSockets: true,
		Wordings: []string{"NET/IB…No device found"}, Label: `"No device found"`, Meaning: rdmaIsOptional,
	})
	CannotOpenNIC = define(Entry{
		ID: "cannot-open-nic", Part: Verbs, Effect: Survived, Symptom: SaysCannotOpenNIC, LeadsToSockets: true,
		Wordings: []string{"Unable to open device", "ibv_open_device failed"}, Details: rdmaDetails,
		Label:   `"Unable to open device"`,
		Meaning: "NCCL skips a device that the job may not use; it matters only if you meant to use it.",
	})
	CannotPin = define(Entry{
		ID: "cannot-pin", Part: Verbs, Effect: Fatal, Symptom: SaysCannotPin,
		Wordings: []string{
			"ibv_reg_…Cannot allocate memory", "ibv_create_…Cannot allocate memory", "mlx5dv_create_qp…Cannot allocate memory",
			// Older releases report these calls without their errno.
			"ibv_reg_mr… failed$", "ibv_create_{cq|qp}… failed$",
		},
		Meaning: "The NIC's driver refused to pin memory. If the limit on locked memory is not the reason, the NIC has run out of resources, " +
			"or these pages cannot be pinned.",
	})
	GIDUnreadable = define(Entry{
		ID: "gid-unreadable", Part: Verbs, Effect: Fatal, Wordings: []string{"failed in ncclIbRoceGetVersionNum"},
		Meaning: "NCCL could not read the type of a RoCE address from /sys, as in a container that sees a port whose addresses belong to another.",
		Advice:  "Set NCCL_IB_GID_INDEX to the entry that show_gids lists inside the container.",
	})
	DMABufNotRegistered = define(Entry{
		ID: "dma-buf-not-registered", Part: Verbs, Effect: Fatal, Wordings: []string{"ibv_reg_dmabuf_mr failed"}, Unless: []string{"Cannot allocate memory"},
		Meaning: "The NIC's driver cannot register GPU memory through DMA-BUF.",
		Advice:  "NCCL_DMABUF_ENABLE=0 uses nvidia-peermem instead, which must then be loaded.",
	})
	MergedLinkLayers = define(Entry{
		ID: "merged-link-layers", Part: Verbs, Effect: Fatal, Symptom: SaysOtherLinkLayer, Precedence: Decisive,
		Wordings: []string{
			"Trying to merge multiple devices together with different link_layer",
			"Attempted to merge incompatible devices",
		},
		Meaning: "NCCL tried to merge an InfiniBand port and a RoCE port into one device. From 2.26 it then keeps them apart and goes on.",
	})
	NICWithGDR = define(Entry{
		ID: "nic-with-gdr", Part: Network, Wordings: []string{"GPU Direct RDMA Enabled for HCA"},
		Meaning: "This NIC can do GPUDirect RDMA. GDRDMA on the connection lines shows whether it is used.",
	})
	NICWithoutGDR = define(Entry{
		ID: "nic-without-gdr", Part: Network, Wordings: []string{"GPU Direct RDMA Disabled for HCA"},
		Meaning: "GPUDirect RDMA is off for this NIC: the kernel offers it through neither nvidia-peermem nor DMA-BUF.",
	})
	SocketWithoutGDR = define(Entry{
		ID: "socket-without-gdr", Part: Network, Effect: Harmless, Symptom: SaysHarmless, LeadsToSockets: true,
		Wordings: []string{"NET/Socket : GPU Direct RDMA Disabled"}, Label: `"GPU Direct RDMA Disabled"`, Meaning: "Sockets never have it.",
	})
	GPUNearNIC = define(Entry{
		ID: "gpu-near-nic", Part: Topology, Wordings: []string{"GPU Direct RDMA Enabled for GPU"},
		Meaning: "This GPU is near enough to this NIC for GPUDirect RDMA. GDRDMA on the connection lines shows whether it is used.",
	})
	GPUFarFromNIC = define(Entry{
		ID: "gpu-far-from-nic", Part: Topology, Wordings: []string{"GPU Direct RDMA Disabled for GPU…distance{ {distance}|}"},
		Meaning: "This NIC is too far from this GPU for GPUDirect RDMA, which matters only if a channel uses the pair.",
	})
	DMABufAvailable = define(Entry{
		ID: "dma-buf-available", Part: Network, Wordings: []string{"DMA-BUF is available"},
		Meaning: "The GPU's driver and the network both support DMA-BUF, which gives GPUDirect RDMA without nvidia-peermem.",
	})
)

var _ = field("distance", Number, `\d+ > \d+`,
	"the path's type and the longest allowed, in numbers that differ between versions")

var _ = defineAll(Verbs, []Entry{
	{
		ID: "no-mlx5-library", Effect: Harmless, Symptom: SaysHarmless, Label: `"Failed to open libmlx5"`,
		Wordings: []string{" open libmlx5"}, Meaning: "NCCL goes on without the optional features of ConnectX NICs.",
	},
	{
		ID: "verbs-call-missing", Effect: Harmless, Symptom: SaysHarmless, Label: `"dlvsym failed"`,
		Wordings: []string{
			"dlvsym failed on mlx5dv", "dlvsym failed on ibv_reg_dmabuf_mr", "dlvsym failed on ibv_…_ece",
		},
		Meaning: "An older rdma-core lacks an optional call.",
	},
	{
		ID: "link-layers-differ", Effect: Fatal, Symptom: SaysOtherLinkLayer,
		Wordings: []string{"only one link type", "different link_layer", "Attempted to connect incompatible devices"},
		Meaning:  "NCCL was about to join an InfiniBand port and a RoCE port, which cannot talk to each other.",
	},
	{
		ID: "queue-pair-refused", Effect: Fatal, Symptom: SaysQueuePair,
		Wordings: []string{"ibv_modify_qp failed"}, Details: append([]string{"{no_answer}"}, rdmaDetails...),
		Meaning: "The NIC's driver refused a connection's parameters: check the port's state, the partition key and the GID.",
	},
	{
		ID: "port-down", Effect: Survived, Symptom: SaysPortDown, Details: rdmaDetails,
		Wordings: []string{"async…port error", "async…local catastrophic error"},
		Meaning:  "An RDMA port went down, or its NIC failed. Transfers through it then run out of retries, mostly on other hosts.",
	},
	{
		ID: "fabric-event", Effect: Harmless, Symptom: SaysHarmless, Label: `"async event"`,
		Wordings: []string{
			"async…client reregistration", "async…port active", "async…GID table change", "GID table changed", "async…SM change",
			"async…communication established",
		},
		Meaning: "The fabric announces a change that breaks no connection.",
	},
	{
		ID: "fatal-nic-event", Effect: Fatal, Precedence: General, Details: rdmaDetails,
		Wordings: []string{"async fatal event", "async event : …{catastrophic|access violation|invalid request}"},
		Meaning:  "The NIC's driver has given up a connection, after a request that was invalid or touched memory that it may not, or after a fault of the NIC.",
	},
	{
		ID: "other-nic-event", Effect: Survived, Precedence: Fallback, Details: rdmaDetails,
		Wordings: []string{
			"Got async event", "Got async error event", "Got non-fatal async event", "unknown event type",
		},
		Meaning: "The NIC's driver announces an event. NCCL only prints it, and a transfer that it harms fails with a WARN of its own.",
	},
	{
		ID: "cannot-register", Effect: Fatal, Wordings: []string{"ibv_reg_…{Bad address|Invalid argument|Operation not supported}"},
		Meaning: "The NIC's driver cannot register this memory. For GPU memory, nvidia-peermem or DMA-BUF does not work with these drivers, " +
			"or the GPU's BAR1 window is full.",
		Advice: "NCCL_NET_GDR_LEVEL=0 tests that. If it helps, reinstall the GPU's driver after the NIC's, or switch to the other way with NCCL_DMABUF_ENABLE.",
	},
	{
		ID: "cannot-create-queue", Effect: Fatal, Precedence: General, Wordings: []string{"ibv_create_…failed with", "mlx5dv_create_qp failed"},
		Meaning: "The NIC refused a queue: it has none left, or it lacks a feature that NCCL's own transport needs, as EFA does.",
		Advice:  "Lower NCCL_IB_QPS_PER_CONNECTION if it is set, and leave NICs of other kinds out with NCCL_IB_HCA.",
	},
	{
		ID: "cannot-post", Effect: Fatal, Precedence: General, Wordings: []string{"ibv_post_{send|recv}() failed"},
		Meaning: "The NIC took no further request: its queue is full, or the connection had already failed.",
	},
	{
		ID: "cannot-query-port", Effect: Survived, Wordings: []string{"Unable to query port"},
		Meaning: "NCCL skips a port whose state the driver does not give.",
	},
	{
		ID: "merged-devices-differ", Effect: Survived, Wordings: []string{"has a different number of devices"},
		Meaning: "The two ends of a connection have merged different numbers of ports, so a port is down or missing on one of the hosts.",
		Advice:  "Compare ibstat on the two hosts. NCCL_IB_MERGE_NICS=0 keeps the ports apart.",
	},
	{
		ID: "bad-receive-info", Effect: Fatal, Details: peerDetails, Wordings: []string{"posted incorrect receive info"},
		Meaning: "The peer announced a buffer that makes no sense, which points to different releases of NCCL or to memory that was overwritten.",
		Advice:  "Load one build of NCCL and of its plugin on every host.",
	},
	{
		ID: "nic-failed-over", Effect: Survived, Wordings: []string{"NET/IB: …Device {n} marked as failed"},
		Meaning: "A port has failed, and NCCL has moved its traffic to the other port of the pair.",
	},
})
