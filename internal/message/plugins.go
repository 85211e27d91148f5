package message

// NCCL's search for plugins, the OFI plugin, and what RCCL adds.

// The fields of the OFI plugin's messages.
var (
	// Provider is libfabric's: "efa", "cxi", "tcp" and others.
	Provider = field("provider", Word, "",
		"libfabric's driver: efa for EFA, cxi for Slingshot, and tcp where it found neither")
	FoundNICs    = field("found_nics", Number, `\d{1,3}`, "the NICs that it found")
	InstanceType = field("instance_type", Word, `[a-z][\w.-]+`, "the cloud's type of machine")
	TopologyFile = field("topology_file", Path, "", "the topology file that the plugin brings")
	PeerInstance = field("peer_instance", HostName, `i-[0-9a-f]+`, "the other end's instance")
	// OfEFA is a word that only EFA's errors have.
	OfEFA = field("of_efa", Word, `\bEFA|Unresponsive receiver|nreachable remote`, "")
)

// The messages on plugins that rules ask for.
var (
	NoNetPlugin = define(Entry{
		ID: "no-net-plugin", Part: Network, Effect: Harmless, Symptom: SaysHarmless, LeadsToSockets: true, Label: `"No plugin found"`,
		Wordings: []string{
			"NET/Plugin…No plugin found", "NET/Plugin…Could not find", "NET/Plugin…Plugin load", "NET/Plugin…dlerror",
		},
		Dated: []DatedWording{
			{20400, 20500, "NET/Plugin : No plugin found (libnccl-net.so)."},
			{20500, 21700, "NET/Plugin : No plugin found (…), using internal"},
			{21700, 21900, "NET/Plugin : Plugin load ("},
			{21900, 22100, "NET/Plugin : dlerror=…{No plugin found (…), using internal|}"},
			{22100, 22200, "NET/Plugin: No plugin found ("},
			{22200, 22700, "NET/Plugin: Could not find:…Using internal network plugin"},
			{22200, 0, "NET/Plugin: Could not find:"},
		},
		Meaning: "InfiniBand, RoCE and sockets are built in, and only fabrics such as EFA need a plugin.",
	})
	TunerInUse = define(Entry{
		ID: "tuner-in-use", Part: Tuning, Wordings: []string{"TUNER/Plugin: Using", "Using tuner plugin"},
		Meaning: "A plugin may override NCCL's choice of algorithm and protocol.",
	})
	InternalTuner = define(Entry{
		ID: "internal-tuner", Part: Tuning, Wordings: []string{"TUNER/Plugin: Using internal tuner"},
		Meaning: "NCCL chooses algorithms by itself, as usual.",
	})

	OFIStarts = define(Entry{
		ID: "ofi-starts", Part: OFIPlugin, Wordings: []string{"NET/OFI {Initializing|Using} aws-ofi-nccl"},
		Meaning: "The OFI plugin has been loaded.",
	})
	OFIProvider = define(Entry{
		ID: "ofi-provider", Part: OFIPlugin, Wordings: []string{"Selected provider is {provider}"}, Details: []string{"(found {found_nics} nics)"},
		Meaning: "The fabric that the OFI plugin will use.",
	})
	OFIPlatform = define(Entry{
		ID: "ofi-platform", Part: OFIPlugin, Wordings: []string{"NET/OFI…Running on {instance_type} platform", "NET/OFI…for platform : {instance_type}"},
		Details: []string{"{Setting NCCL_TOPO_FILE environment variable to|, topology file} {topology_file}"},
		Meaning: "The OFI plugin knows this type of machine, and brings its settings for it.",
	})
	OFISetsTopology = define(Entry{
		ID: "ofi-sets-topology", Part: OFIPlugin, Precedence: General, Wordings: []string{"NET/OFI…{Setting|Adding} NCCL_TOPO_FILE"},
		Meaning: "The OFI plugin gives NCCL a topology file of its own.",
	})
	OFIGaveUp = define(Entry{
		ID: "ofi-gave-up", Part: OFIPlugin, Effect: Harmless, Symptom: SaysHarmless, LeadsToSockets: true,
		Wordings: []string{
			"Only EFA provider is supported", "NET/OFI…initialization failed", "NET/OFI Initializing plugin failed", "NET/OFI Failed to initialize",
			"NET/OFI No eligible providers", "NET/OFI Unable to find a protocol", "NET/OFI…find any optimal provider",
		},
		Label:   `"NET/OFI initialization failed"`,
		Meaning: "The OFI plugin found no fabric of its own, and NCCL goes on without it.",
	})
	OFIWithoutGDR = define(Entry{
		ID: "ofi-without-gdr", Part: OFIPlugin, Wordings: []string{"NET/OFI…GDR not supported"},
		Meaning: "This fabric cannot reach GPU memory, so the OFI plugin holds NCCL to the Simple protocol.",
	})
	OFINeedsSimple = define(Entry{
		ID: "ofi-needs-simple", Part: OFIPlugin,
		Wordings: []string{
			"NET/OFI…Need to force simple protocol: byte", "NET/OFI Setting NCCL_PROTO", "NET/OFI Adding NCCL_PROTO",
		},
		Meaning: "This fabric does not deliver bytes in order, so the OFI plugin holds NCCL to the Simple protocol, unless NCCL_PROTO is already set.",
	})
	OFIGuardRemoved = define(Entry{
		ID: "ofi-guard-removed", Part: OFIPlugin, Effect: Survived,
		Wordings: []string{"NCCL_PROTO was set to…may corrupt data"},
		Meaning:  "NCCL_PROTO allows LL or LL128 on a fabric that does not deliver bytes in order, which can corrupt data silently.",
		Advice:   "Unset NCCL_PROTO.",
	})
	OFICannotPin = define(Entry{
		ID: "ofi-cannot-pin", Part: OFIPlugin, Effect: Fatal, Symptom: SaysCannotPin,
		Wordings: []string{"Unable to register memory…Cannot allocate memory"},
		Meaning:  "libfabric could not pin memory. If the limit on locked memory is not the reason, the NIC has run out of resources.",
	})
	OFIRefusesGPUMemory = define(Entry{
		ID: "ofi-refuses-gpu-memory", Part: OFIPlugin, Effect: Fatal,
		Wordings: []string{"Unable to register memory (type = 2)…RC: -22"},
		Meaning:  "libfabric refused to register a buffer in GPU memory.",
	})

	IOMMUAdvice = define(Entry{
		ID: "iommu-advice", Part: RCCL, Effect: Harmless, Symptom: SaysHarmless, Label: `"Missing iommu=pt"`,
		Wordings: []string{`Missing "iommu=pt"`},
		Meaning:  "RCCL reads only the kernel's command line; it matters only if the job hangs.",
	})
)

var _ = defineAll(Network, []Entry{
	{
		ID: "no-optional-plugin", Effect: Harmless, Symptom: SaysHarmless, Precedence: General, Label: "No tuner or profiler plugin",
		Wordings: []string{"/Plugin…Could not find", "Tuner…No plugin found", "Tuner…Plugin load"},
		Meaning:  "They are optional.",
	},
	{
		ID: "plugin-interface-probed", Effect: Harmless, Symptom: SaysHarmless, Label: `"Failed to find ... symbol"`,
		Wordings: []string{"Failed to find nccl…Plugin", "and lower are not supported"},
		Meaning:  "NCCL tries each version of the plugin interface in turn.",
	},
	{
		ID: "host-side-plugin", Effect: Harmless, Symptom: SaysHarmless, Label: `"Using non-device net plugin"`,
		Dated: []DatedWording{{21900, 22200, "Using non-device net plugin"}}, Meaning: "That is the ordinary kind.",
	},
	{
		ID: "internal-network", Dated: []DatedWording{{20300, 20400, "Using internal Network "}},
		Meaning: "The network that NCCL uses between hosts.",
	},
	{
		ID: "network-not-found", Effect: Fatal,
		Wordings: []string{
			"Error: network {word}…not found", "Failed to initialize any NET plugin", "Network returned 0 device",
		},
		Meaning: "The network that NCCL_NET or the application asks for did not start: its plugin was not found, it has no device, or the name is misspelt.",
		Advice: "The INFO lines before this one say why it did not start. Put its plugin on LD_LIBRARY_PATH and pass its devices to the job, " +
			"or unset NCCL_NET to let NCCL choose.",
	},
	{
		ID: "profiler-not-started", Effect: Survived, Wordings: []string{"Profiler init failed"},
		Meaning: "The profiler plugin did not start, and NCCL goes on without it.", Advice: "Check its settings, or unset NCCL_PROFILER_PLUGIN.",
	},
})

var _ = defineAll(OFIPlugin, []Entry{
	{
		ID: "ofi-request-failed", Effect: Fatal, Symptom: SaysFabricError, Precedence: Decisive,
		Wordings: []string{"NET/OFI…completed with error"}, Details: []string{"{of_efa}", "Peer host id: {peer_instance}"},
		Meaning: "A transfer failed in libfabric: its peer died, or the fabric lost it. FI_LOG_LEVEL=warn says more.",
	},
	{
		ID: "ofi-cannot-register", Effect: Fatal, Precedence: General, Wordings: []string{"Unable to register memory"},
		Meaning: "libfabric could not register a buffer. Type 1 is host memory and type 2 the GPU's, which needs a libfabric that was built for CUDA.",
	},
	{
		ID: "ofi-version-unknown", Effect: Harmless, Symptom: SaysHarmless, Label: `"Could not find ncclGetVersion symbol"`,
		Wordings: []string{"Could not find ncclGetVersion"},
		Meaning:  "The OFI plugin cannot tell NCCL's version, and uses its defaults.",
	},
	{
		ID: "ofi-tuner-off", Effect: Survived, Wordings: []string{"tuner plugin can not be loaded when explicitly choosing"},
		Meaning: "The plugin's tuner stays off because NCCL_ALGO or NCCL_PROTO is set.", Advice: "Unset them, unless the plugin has set NCCL_PROTO itself.",
	},
})

var _ = defineAll(GooglePlugin, []Entry{
	{
		ID: "tcpx-stalls", Effect: Survived, Wordings: []string{"ctrl timeout cnt", "tx comp timeout poll", " timeout error {n}, …nanos"},
		Meaning: "A flow has made no progress for the time after \"nanos\", and the plugin keeps waiting. The peer is late or gone, " +
			"or that NIC's packets are lost.",
		Advice: "Look at the host at the other end of the flow. If one NIC is in all such lines, suspect it.",
	},
})

var _ = defineAll(RCCL, []Entry{
	{
		ID: "numa-balancing", Effect: Harmless, Symptom: SaysHarmless, Label: `"NUMA auto balancing enabled"`,
		Wordings: []string{"NUMA auto balancing enabled"}, Meaning: "Advice from RCCL, as it can make timings vary.",
	},
	{
		ID: "no-mscclpp", Effect: Harmless, Symptom: SaysHarmless, Label: `"Cannot enable MSCCL++"`,
		Wordings: []string{"Cannot enable MSCCL++"}, Meaning: "An optional feature of RCCL stays off.",
	},
	{
		ID: "no-ll-cutoffs", Effect: Harmless, Symptom: SaysHarmless, Label: `"LL cutoff points not detected"`,
		Wordings: []string{"LL cutoff points not detected"}, Meaning: "RCCL uses its default tuning for this GPU.",
	},
})
