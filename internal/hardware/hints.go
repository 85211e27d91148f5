package hardware

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// Intra is the way in which the GPUs of one node reach each other.
type Intra string

// The interconnects, as --assume intra= spells them.
const (
	IntraNVSwitch Intra = "nvswitch"
	IntraNVLink   Intra = "nvlink"
	IntraPCIe     Intra = "pcie"
	IntraSHM      Intra = "shm"
	IntraXGMI     Intra = "xgmi"
	IntraMNNVL    Intra = "mnnvl"
)

// The largest hardware that a hint may describe.
const (
	MaxRanks      = parsed.MaxRanks
	maxHintedNICs = 64
	MaxHintedGbps = 6400
)

// Hints is what the user says and the inputs may not: --assume and --env. The zero value says nothing.
type Hints struct {
	Machine               facts.Fact[string] // a system of the catalogue
	GPU                   facts.Fact[string]
	Nodes, Ranks          facts.Fact[int]
	Intra                 facts.Fact[Intra]
	Network               facts.Fact[Network]
	NICs                  facts.Fact[int]
	NICGbps               facts.Fact[float64]
	Oversubscription      facts.Fact[float64]
	Version               facts.Fact[parse.Version]
	Collective            facts.Fact[parse.Collective]
	GDR, P2P, NVLS, SHARP facts.Fact[bool]
	Env                   facts.Env
}

// HintKeys lists the keys that Assume takes.
func HintKeys() []string {
	return []string{
		"machine", "gpu", "nodes", "ranks", "intra", "net", "nics", "nic-gbps", "oversubscription",
		"nccl", "collective", "gdr", "p2p", "nvls", "sharp",
	}
}

// Assume records one --assume key=value.
func (h *Hints) Assume(key, value string) error {
	var err error
	switch value = strings.TrimSpace(value); key {
	case "machine":
		h.Machine, err = machineHint(value)
	case "gpu":
		h.GPU, err = gpuHint(value)
	case "nodes":
		h.Nodes, err = countHint(value, MaxRanks)
	case "ranks":
		h.Ranks, err = countHint(value, MaxRanks)
	case "nics":
		h.NICs, err = countHint(value, maxHintedNICs)
	case "nic-gbps":
		h.NICGbps, err = speedHint(value)
	case "oversubscription":
		h.Oversubscription, err = ratioHint(value)
	case "intra":
		h.Intra, err = choiceHint(value, IntraNVSwitch, IntraNVLink, IntraPCIe, IntraSHM, IntraXGMI, IntraMNNVL)
	case "net":
		h.Network, err = choiceHint(value, InfiniBand, RoCE, EFA, Slingshot, TCPX, OmniPath, Socket)
	case "nccl":
		version, ok := parsed.VersionNamed(value)
		if h.Version = facts.FromUser(version); !ok {
			err = fmt.Errorf("%q is not a version such as 2.21.5", value)
		}
	case "collective":
		if collective, ok := parsed.CollectiveNamed(value); ok {
			value = string(collective)
		}
		h.Collective, err = choiceHint(value, parsed.Collectives()...)
	case "gdr":
		h.GDR, err = switchHint(value)
	case "p2p":
		h.P2P, err = switchHint(value)
	case "nvls":
		h.NVLS, err = switchHint(value)
	case "sharp":
		h.SHARP, err = switchHint(value)
	default:
		return fmt.Errorf("there is no key %q; the keys are %s", key, strings.Join(HintKeys(), ", "))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

// Setenv records one --env NAME=value.
func (h *Hints) Setenv(name, value string) {
	if h.Env == nil {
		h.Env = facts.Env{}
	}
	h.Env[name] = facts.FromUser(value)
}

func machineHint(value string) (facts.Fact[string], error) {
	if _, ok := SystemNamed(value); ok {
		return facts.FromUser(value), nil
	}
	var names []string
	for _, system := range Systems() {
		names = append(append(names, system.Name), system.Aliases...)
	}
	return facts.Fact[string]{},
		fmt.Errorf("%q is not in the catalogue; the nearest name is %s", value, words.Nearest(value, names))
}

func gpuHint(value string) (facts.Fact[string], error) {
	if _, ok := GPUModelNamed(value); ok {
		return facts.FromUser(value), nil
	}
	var names []string
	for _, model := range gpuModels() {
		names = append(names, model.Name)
	}
	return facts.Fact[string]{},
		fmt.Errorf("%q is not in the catalogue, which has %s", value, strings.Join(names, ", "))
}

func countHint(value string, most int) (facts.Fact[int], error) {
	n, err := strconv.Atoi(value)
	if err != nil || n < 1 || n > most {
		return facts.Fact[int]{}, fmt.Errorf("%q is not a whole number from 1 to %d", value, most)
	}
	return facts.FromUser(n), nil
}

func speedHint(value string) (facts.Fact[float64], error) {
	gbps, err := strconv.ParseFloat(value, 64)
	if err != nil || math.IsNaN(gbps) || gbps < 0.1 || gbps > MaxHintedGbps {
		return facts.Fact[float64]{},
			fmt.Errorf("%q is not a port's speed in Gb/s, from 0.1 to %d", value, MaxHintedGbps)
	}
	return facts.FromUser(gbps), nil
}

// ratioHint reads "2" or "2:1".
func ratioHint(value string) (facts.Fact[float64], error) {
	const most = 64
	down, up, hasColon := strings.Cut(value, ":")
	if !hasColon {
		up = "1"
	}
	ports, errPorts := strconv.ParseFloat(down, 64)
	uplinks, errUplinks := strconv.ParseFloat(up, 64)
	if ratio := ports / uplinks; errPorts == nil && errUplinks == nil && ports > 0 && ratio >= 1 && ratio <= most {
		return facts.FromUser(ratio), nil
	}
	return facts.Fact[float64]{},
		fmt.Errorf("%q is not a ratio of ports to uplinks from 1 to %d, such as 2 or 3:1", value, most)
}

func choiceHint[T ~string](value string, choices ...T) (facts.Fact[T], error) {
	if choice := T(strings.ToLower(value)); slices.Contains(choices, choice) {
		return facts.FromUser(choice), nil
	}
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	return facts.Fact[T]{}, fmt.Errorf("%q is not one of %s", value, strings.Join(names, ", "))
}

func switchHint(value string) (facts.Fact[bool], error) {
	choice, err := choiceHint(value, "on", "off")
	return facts.Fact[bool]{Value: choice.Value == "on", Origin: choice.Origin}, err
}
