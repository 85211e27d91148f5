package message

// What NCCL prints while it sets up a communicator.

// The fields of these messages.
var (
	OtherRank    = field("other_rank", Number, `\d+`, "the other rank")
	BusID        = field("bus_id", Number, `[0-9a-f]+`, "the GPU's PCI address, without its punctuation")
	Version      = field("version", Number, `\d+`, "this rank's release, with 22105 for 2.21.5")
	OtherVersion = field("other_version", Number, `\d+`, "the other rank's release")
	GPU          = field("gpu", Number, `\d+`, "a GPU's number")
	OtherGPU     = field("other_gpu", Number, `\d+`, "the other GPU's number")
	// CPUMask fits whole bytes, with a comma before each group of four.
	// A lone "12" could be a list too, which only the release tells.
	CPUMask = field("cpu_mask", Number, `(?:[0-9a-f]{2}){1,4}(?:,[0-9a-f]{8})*`,
		"the cores, as a hexadecimal mask up to 2.26")
	CPUList = field("cpu_list", Number, `[0-9a-f,-]+`, "the cores")
	// RingsUseGDR is 1 or 0.
	RingsUseGDR = field("rings_use_gdr", Number, `[01]`, "0 if any rank of the job lacks GPUDirect RDMA")
	Collective  = field("collective", Word, "", "the operation")
	Datatype    = field("datatype", Word, "", "its type of data")
	SysPath     = field("sys_path", Path, "", "")
	// Variable and Setting are a variable that a WARN blames, and its value.
	Variable = field("variable", Word, `NCCL_\w+`, "")
	Setting  = field("setting", FreeText, `\S*[^\s.]`, "")
)

// The messages of a communicator's set-up that rules ask for.
var (
	// InitStart has the level in its wordings, since a rank keeps this line only as evidence.
	InitStart = define(Entry{
		ID: "init-start", Part: Init,
		Dated: []DatedWording{
			{21800, 22100, "INFO comm 0x…Init START"}, {22100, 22900, "INFO ncclCommInit…Init START"}, {
				22900, 0, "INFO [Rank …Init START",
			},
		},
		Meaning: "A rank begins to create a communicator.",
	})
	DuplicateGPU = define(Entry{
		ID: "duplicate-gpu", Part: Init, Effect: Fatal, Symptom: SaysDuplicateGPU,
		Wordings: []string{"Duplicate GPU detected", "Multiple Ranks…using the same GPU"},
		Details:  []string{"rank {rank} and rank {other_rank} both on CUDA device {bus_id}"},
		Meaning:  "Two ranks of one communicator are on one GPU.",
	})
	VersionsDiffer = define(Entry{
		ID: "versions-differ", Part: Init, Effect: Fatal, Symptom: SaysOtherVersion,
		Wordings: []string{"Mismatched NCCL version", "NCCL version mismatch"},
		Details:  []string{"rank {rank} version {version} rank {other_rank} version {other_version}"},
		Meaning:  "The ranks run different releases of NCCL.",
	})
	FewerNICs = define(Entry{
		ID: "fewer-nics", Part: Init, Wordings: []string{"Rank {rank} has {n} local Net devices"},
		Meaning: "This rank has fewer NICs than others.",
	})
	MultiNodeNVLink = define(Entry{
		ID: "multi-node-nvlink", Part: Init, Wordings: []string{"MNNVL 1 "},
		Meaning: "The GPUs of several hosts share one NVLink domain.",
	})
	NoIMEXChannel = define(Entry{
		ID: "no-imex-channel", Part: Init, Effect: Fatal, Symptom: SaysIMEX, Wordings: []string{"MNNVL…is available but not…imex-channels"},
		Meaning: "The job has no IMEX channel, without which it cannot share memory across the hosts of an NVLink domain.",
	})
	NoIMEXDaemon = define(Entry{
		ID: "no-imex-daemon", Part: Init, Effect: Fatal, Symptom: SaysIMEX, Wordings: []string{"MNNVL…is available but not…nvidia-imex-ctl"},
		Meaning: "The IMEX daemon does not work, so memory cannot be shared across the hosts of an NVLink domain.",
	})
	Affinity = define(Entry{
		ID: "affinity", Part: Init,
		Wordings: []string{"Affinity for GPU {gpu} {to {cpu_mask}{~$|[^0-9a-f,-]}|{to|is} {cpu_list}}"},
		Meaning: "The CPU cores that NCCL's threads use for this GPU: those near it that the launcher allows. " +
			"A single core is a sign of binding that is too tight.",
	})
	NoAffinity = define(Entry{
		ID: "no-affinity", Part: Init, Wordings: []string{"Affinity for GPU {gpu} is empty"},
		Meaning: "The launcher allows this process none of the cores near its GPU.",
	})
	RingsConnected = define(Entry{
		ID: "rings-connected", Part: Init, Wordings: []string{"Connected all rings"}, Details: []string{" GDR {rings_use_gdr}"},
		Meaning: "This rank's ring connections are made. PXN, where it is printed, says whether any rank relays through another's NIC.",
	})
	FirstLaunch = define(Entry{
		ID: "first-launch", Part: Launch, Wordings: []string{"Launch mode"},
		Meaning: "How NCCL launches its kernels. Old versions print it at the first collective, so it shows that one was called.",
	})
)

var _ = defineAll(Init, []Entry{
	{
		ID: "imex-broken", Effect: Fatal, Symptom: SaysIMEX, Wordings: []string{"MNNVL…is available but not"},
		Meaning: "Memory cannot be shared across the hosts of an NVLink domain. IMEX provides that.",
	},
	{
		ID: "mnnvl-unsupported", Effect: Fatal, Wordings: []string{"MNNVL is not supported on this system"},
		Meaning: "Multi-node NVLink was asked for on machines or drivers that lack it.", Advice: "Unset NCCL_MNNVL_ENABLE.",
	},
	{
		ID: "nic-counts-differ", Effect: Fatal, Symptom: SaysOtherNICCount, Wordings: []string{"mixed local Net device counts"},
		Meaning: "Some ranks have fewer NICs than others, so a NIC is down or missing on their hosts.",
	},
	{
		ID: "calls-differ", Effect: Fatal, Symptom: SaysOtherCall, Wordings: []string{"Mismatched collective detected"},
		Meaning: "A rank has gone on to another collective than its neighbour's.",
	},
	{
		ID: "may-be-hanging", Effect: Survived, Wordings: []string{"Your program may be hanging"},
		Meaning: "A neighbour seems to be in another collective. A rank that is merely slow looks the same.",
	},
	{
		ID: "rank-out-of-range", Effect: Fatal,
		Wordings: []string{
			"Invalid rank requested", "exceeds ndev=", "Invalid device count", "Invalid device {n} (totalnDev",
		},
		Meaning: "The application asked for a rank or a GPU beyond the number that there is.",
		Advice:  "Check the rank and the world size that the launcher passes on, and CUDA_VISIBLE_DEVICES.",
	},
	{
		ID: "bad-config", Effect: Fatal, Wordings: []string{"Invalid config {word}…attribute", "argument not initialized via NCCL_"},
		Meaning: "The application passed a configuration that this release of NCCL does not take, often because it was built for another.",
		Advice:  checkArguments,
	},
	{
		ID: "too-many-local-ranks", Effect: Fatal, Wordings: []string{"Failed to determine {intra|local}…ranks"},
		Meaning: "NCCL cannot place this rank among those of its host: ranks are given twice, or there are more on one host than it supports.",
	},
	{
		ID: "setting-ignored", Effect: Survived,
		Wordings: []string{
			"is being ignored because it is not a power of 2", "is too big. Limiting value to", "is larger than #channels upper limit",
			"User asked for a {minimum|maximum} of", "NCCL_MIN_NRINGS set to a value greater", "Invalid NCCL_{word} {n} ({must be|maximum|minimum}",
			"Invalid NCCL_COMM_BLOCKING", "Ignoring SHM locality", "NCCL_NET_MERGE_POLICY: unknown value",
		},
		Meaning: "A setting is out of range, and NCCL uses another value.", Advice: "Correct or unset the variable.",
	},
	{
		ID: "no-transport", Effect: Fatal, Wordings: []string{"No transport found", "no transport for"},
		Meaning: "Every route between two ranks is ruled out: check NCCL_P2P_DISABLE, NCCL_SHM_DISABLE and NCCL_NET.",
		Advice:  "Unset those variables, and give every rank the same ones.",
	},
	{ID: "trees-connected", Wordings: []string{"Connected all trees"}, Meaning: "This rank's tree connections are made."},
	{
		ID: "init-timings", Wordings: []string{"Init timings"},
		Meaning: "The seconds that each part of creating the communicator took. A long bootstrap is mostly the wait for the slowest rank.",
	},
	{ID: "ras-listening", Wordings: []string{"RAS client listening"}, Meaning: "ncclras can query this job at that address."},
})

// The messages on the machine and its routes that rules ask for.
var (
	TopologyNotOpened = define(Entry{
		ID: "topology-not-opened", Part: Topology, Effect: Survived, Wordings: []string{"Could not open XML topology file"},
		Meaning: "NCCL cannot open the topology file, and goes on with what it detects.",
		Advice:  "Make the file in NCCL_TOPO_FILE readable inside the job, or unset the variable.",
	})
	GraphFileWrong = define(Entry{
		ID: "graph-file-wrong", Part: Topology, Effect: Fatal, Symptom: SaysWrongFile,
		Wordings: []string{
			"XML Import Channel : dev {gpu} not found", "Could not open XML graph file", "XML Graph has wrong version",
		},
		Meaning: "The file in NCCL_GRAPH_FILE cannot be read, or names GPUs that this communicator does not have.",
		Advice:  "Unset NCCL_GRAPH_FILE; an image may set it in /etc/nccl.conf. It fits only a job on all GPUs of the machine that it was made for.",
	})
	TopologyFileWrong = define(Entry{
		ID: "topology-file-wrong", Part: Topology, Effect: Fatal, Symptom: SaysWrongFile,
		Wordings: []string{"XML Parse", "XML Mismatch", "XML Topology has wrong version"},
		Meaning:  "The file in NCCL_TOPO_FILE or NCCL_GRAPH_FILE is not XML that NCCL can read. Its reader takes no <?xml ...?> line.",
		Advice:   "Mend the file, or unset the variable.",
	})
	NotInSys = define(Entry{
		ID: "not-in-sys", Part: Topology, Effect: Fatal, Wordings: []string{"Could not find real path of {sys_path~/sys/class/pci_bus\\S*}"},
		Meaning: "A GPU or a NIC is missing from /sys, where NCCL reads the PCI tree. That is so under WSL and in sandboxes such as gVisor.",
		Advice:  "Let the job see the host's /sys. Under WSL, use NCCL 2.10.3 or later.",
	})
	NoPathToNIC = define(Entry{
		ID: "no-path-to-nic", Part: Topology, Effect: Fatal, Label: `"Could not find any local path to net"`, LeadsToSockets: true,
		Wordings: []string{"Could not find any local path from gpu"},
		Meaning:  "NCCL's model of this host has no NIC that this GPU can reach, which a job on several hosts needs.",
		Advice: "Check that NCCL_IB_HCA and NCCL_SOCKET_IFNAME leave this host a NIC, that the job sees it under /sys, " +
			"and that NCCL_TOPO_FILE, if it is set, is made for this machine.",
	})
	NoPathForPattern = define(Entry{
		ID: "no-path-for-pattern", Part: Topology, Effect: Survived,
		Wordings: []string{"Could not find a path for pattern", "Could not create rings, falling back"},
		Meaning:  "NCCL's search found no route through this node, and it falls back to one slow channel in the order of the ranks.",
	})
	NICNotInTopology = define(Entry{
		ID: "nic-not-in-topology", Part: Topology, Effect: Fatal, Wordings: []string{"Could not find NET with id", "Could not find net id"},
		Meaning: "A channel uses a NIC that NCCL's model of this host does not have. The hosts differ in their NICs, or a search before this one has failed.",
		Advice:  "Give every host the same NICs. If they have, try NCCL_IB_MERGE_NICS=0.",
	})
	P2PRefused = define(Entry{
		ID: "p2p-refused", Part: Topology, Effect: Harmless, Symptom: SaysHarmless, Label: `"P2P is disabled between connected GPUs"`,
		Wordings: []string{"P2P is disabled between connected GPUs"},
		Meaning:  "GeForce cards have no peer-to-peer, so NCCL uses shared memory.",
	})
	NVLinkRefused = define(Entry{
		ID: "nvlink-refused", Part: Topology, Effect: Fatal, Symptom: SaysGPUFault,
		Wordings: []string{"P2P is disabled between NVLINK connected{ GPUs {gpu} and {other_gpu}|}"},
		Meaning:  "The driver refuses peer access between GPUs that NVLink joins, which points to the hardware: read nvidia-smi nvlink -s and dmesg.",
	})
	NoAlgorithm = define(Entry{
		ID: "no-algorithm", Part: Tuning, Effect: Fatal, Symptom: SaysNoAlgorithm,
		Wordings: []string{
			"no algorithm/protocol available{ for function {collective} with datatype {datatype}|}",
			"no symmetric kernel available",
		},
		Details: []string{"{variable~NCCL_ALGO} was set to {setting}", "{variable~NCCL_PROTO} was set to {setting}"},
		Meaning: "None of the algorithms and protocols that are allowed can run this operation.",
	})
)

var _ = defineAll(Topology, []Entry{
	{
		ID: "broken-ring", Effect: Fatal, Symptom: SaysBrokenRing, Wordings: []string{"does not loop back to start", "ring…does not contain rank"},
		Meaning: "The ranks computed rings that do not fit together: they see different devices, topology files or variables.",
	},
	{
		ID: "broken-tree", Effect: Fatal, Wordings: []string{"tree already has"},
		Meaning: "The ranks computed trees that do not fit together: the hosts differ in their GPUs, NICs or settings.",
		Advice:  "Give every host the same number of ranks and the same variables.",
	},
	{
		ID: "virtual-interface", Effect: Harmless, Symptom: SaysHarmless, Label: `"Could not find real path"`,
		Wordings: []string{"Could not find real path of /sys/class/net"}, Meaning: "A virtual interface has no PCI device.",
	},
	{
		ID: "attribute-defaulted", Effect: Harmless, Symptom: SaysHarmless, Label: `"could not read" or "falling back"`,
		Wordings: []string{
			"could not read…ignoring", "KV Convert to int", "Attribute coll of node net not found",
			"Could not get speed from",
		},
		Meaning: "NCCL takes a default for an attribute that the system does not give.",
	},
	{
		ID: "attribute-missing", Effect: Fatal, Precedence: General, Wordings: []string{"Attribute {word} of node {word} not found"},
		Meaning: "NCCL's description of the machine lacks a value: the topology file is incomplete, or /sys does not show a device in full.",
	},
	{
		ID: "topology-too-large", Effect: Fatal,
		Wordings: []string{
			"XML parser is limited to", "too many XML {sub|}nodes", "tried to create too many nodes",
			"too many Topo links",
		},
		Meaning: "The machine has more devices than this release of NCCL has room for, often because of many virtual functions of its NICs.",
		Advice:  "Name only the NICs that the job needs in NCCL_IB_HCA and NCCL_SOCKET_IFNAME, or upgrade NCCL.",
	},
	{
		ID: "nic-merge-failed", Effect: Fatal,
		Wordings: []string{
			"Tried to merge too many NICs", "Could not force merge NICs", "TOPO/NET : Only matched", "Specified fused NIC",
			"Fusing NET devices from different", "Trying to merge multiple devices together when", "Tried merging multiple devices",
		},
		Meaning: "NCCL could not merge several ports into one device.",
		Advice:  "Unset NCCL_NET_FORCE_MERGE. NCCL_NET_MERGE_LEVEL=LOC keeps all ports apart.",
	},
	{
		ID: "rail-missing", Effect: Fatal, Wordings: []string{"but that NIC is not available for rank"},
		Meaning: "NCCL_CROSS_NIC=0 holds a connection to the same NIC at both ends, and one of the hosts lacks that NIC.",
		Advice:  "Give every host the same NICs, or unset NCCL_CROSS_NIC.",
	},
	{
		ID: "dump-not-written", Effect: Survived, Wordings: []string{"not dumping topology"},
		Meaning: "NCCL cannot write its topology to the file.", Advice: "Give NCCL_TOPO_DUMP_FILE a path in a folder that the job may write to.",
	},
})

var _ = defineAll(Tuning, []Entry{
	{
		ID: "selection-malformed", Effect: Fatal,
		Wordings: []string{
			"Unrecognized element token", "Unrecognized prefix token",
			"All entries except the first must have a prefix",
		},
		Meaning: "NCCL_ALGO or NCCL_PROTO has a word that NCCL does not know. From 2.24 that is an error, where earlier releases ignored it.",
		Advice:  "Correct or unset the variable.",
	},
	{
		ID: "thread-thresholds", Wordings: []string{"threadThresholds"},
		Meaning: "Tuning constants that decide how many threads an operation gets. They are no sign of a fault.",
	},
	{ID: "p2p-chunk-size", Wordings: []string{"P2P Chunksize"}, Meaning: "The size of the pieces into which sends and receives are cut."},
})
