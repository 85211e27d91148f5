package parsed

import "github.com/ncclscope/ncclscope/parse"

// Switch is a network switch, or a block of Slurm's, with what hangs below it.
type Switch struct {
	Name string
	// Ports holds the hosts that are cabled to it.
	Ports []SwitchPort
	// Children names the switches one level further down.
	Children []string
	Map      SwitchMap
	Line     parse.Line
}

// SwitchMap is the format that describes a Switch. Of several among the inputs, the greatest counts.
type SwitchMap uint8

// The formats. Slurm ignores topology.conf where topology.yaml exists, and ibnetdiscover shows the real cables.
const (
	SlurmConf SwitchMap = iota
	SlurmYAML
	IBNetDiscover
)

// SwitchPort is a host's cable to a switch. A map from Slurm gives only the host.
type SwitchPort struct {
	Host, NIC string
	Number    int    // of the switch's port
	Rate      string // as ibnetdiscover prints it: "4xNDR"
}

// SavedRun is a run that a saved JSON result describes.
// It takes part in the comparison of a fleet, and in nothing else.
type SavedRun struct {
	Source       parse.Line // where the result says that the run stood
	Collective   parse.Collective
	Nodes, Ranks int
	GPU          string
	Hosts        []string
	// Settings holds NCCL's variables, the flags of nccl-tests and the release, as the result names them.
	Settings map[string]string
	// NIC and Device name the rail to which it was held, if any.
	NIC, Device string
	Slots       []string // the PCI addresses of its GPUs
	Outcome     string
	Failed      bool
	Points      []SavedPoint
}

// SavedPoint is a SavedRun's bus bandwidth at one size, in GB/s. Expected is 0 if it is not known.
type SavedPoint struct {
	Bytes           int64
	BusBW, Expected float64
}
