package suspect

import (
	"fmt"
	"math"

	"github.com/ncclscope/ncclscope/internal/words"
)

// Probe is one command whose output can prove some faults.
type Probe int

// The probes.
const (
	ProbeLog Probe = iota
	ProbeHardware
)

var probeCommands = map[Probe]string{
	ProbeLog:      "Rerun with NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,ENV,NET,GRAPH and analyze that log.",
	ProbeHardware: "Run sudo ncclscope collect -o DIR on each node, under load, and analyze DIR with this table.",
}

// NextStep returns the one command that best tells the suspects apart: the one most likely to prove one of them.
func NextStep(suspects []Suspect) string {
	if len(suspects) == 0 {
		return "The fault may be one that the replay leaves out, such as congestion, packet loss, CPU binding or another job on the GPUs, " +
			"or two faults at once. " + probeCommands[ProbeLog]
	}
	settled, chance := map[Probe][]string{}, map[Probe]float64{}
	best := suspects[0].Probe
	for _, suspect := range suspects {
		settled[suspect.Probe] = append(settled[suspect.Probe], suspect.Rule)
		if chance[suspect.Probe] += math.Exp(-suspect.implausibility); chance[suspect.Probe] > chance[best] {
			best = suspect.Probe
		}
	}
	return fmt.Sprintf("%s That checks for %s.", probeCommands[best], words.List(settled[best]))
}
