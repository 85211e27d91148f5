package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	json "github.com/go-json-experiment/json/v1"
	"github.com/spf13/cobra"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// flagFunc is a flag whose function checks and stores each value as it is parsed.
type flagFunc struct {
	placeholder, fallback string
	set                   func(string) error
}

func (f flagFunc) String() string         { return f.fallback }
func (f flagFunc) Type() string           { return f.placeholder }
func (f flagFunc) Set(value string) error { return f.set(value) }

// addFlag adds a flag that completes to the choices.
func addFlag(cmd *cobra.Command, name, usage string, value flagFunc, choices ...string) {
	cmd.Flags().Var(value, name, usage)
	// Registering fails only for a flag that does not exist or has a function already.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}

// addHintFlags adds --assume and --env.
func addHintFlags(cmd *cobra.Command) *hardware.Hints {
	hints := &hardware.Hints{}
	var keys []string
	for _, key := range hardware.HintKeys() {
		keys = append(keys, key+"=")
	}
	addFlag(cmd, "assume", "what the input does not say, repeatable: "+strings.Join(hardware.HintKeys(), ", "),
		flagFunc{placeholder: "KEY=VALUE", set: func(pair string) error {
			key, value, ok := strings.Cut(pair, "=")
			if !ok {
				return errors.New("write KEY=VALUE, such as nics=4")
			}
			return hints.Assume(key, value)
		}}, keys...)
	addFlag(cmd, "env", "an NCCL variable that the job ran with, or would run with, repeatable",
		flagFunc{placeholder: "NAME=VALUE", set: func(pair string) error {
			name, value, ok := strings.Cut(pair, "=")
			if !ok || name == "" {
				return errors.New("write NAME=VALUE, such as NCCL_ALGO=Ring")
			}
			hints.Setenv(name, value)
			return nil
		}})
	return hints
}

func machineNames() []string {
	var names []string
	for _, system := range hardware.Systems() {
		names = append(append(names, system.Name), system.Aliases...)
	}
	return names
}

// addMachineFlag adds --machine, which is short for --assume machine=.
func addMachineFlag(cmd *cobra.Command, hints *hardware.Hints) {
	addFlag(cmd, "machine", "a machine of the catalogue, such as dgx-h100; predict --help lists them",
		flagFunc{
			placeholder: "NAME", set: func(name string) error { return hints.Assume("machine", name) },
		}, machineNames()...)
}

// addFormatFlag adds --format. The first format is the default.
func addFormatFlag(cmd *cobra.Command, formats ...string) *string {
	format := formats[0]
	addFlag(cmd, "format", "one of "+strings.Join(formats, ", "), flagFunc{placeholder: "FORMAT", fallback: format, set: func(value string) error {
		if !slices.Contains(formats, value) {
			return fmt.Errorf("the formats are %s", strings.Join(formats, ", "))
		}
		format = value
		return nil
	}}, formats...)
	return &format
}

// addNamedFlag adds a flag that takes one of NCCL's names, in any usual spelling.
func addNamedFlag[T ~string](cmd *cobra.Command, name string, fallback T, all []T, named func(string) (T, bool)) *T {
	chosen := fallback
	names := make([]string, len(all))
	for i, item := range all {
		names[i] = string(item)
	}
	usage := "one of " + strings.Join(names, ", ")
	addFlag(cmd, name, usage, flagFunc{placeholder: "NAME", fallback: string(fallback), set: func(value string) error {
		var ok bool
		if chosen, ok = named(value); !ok {
			return errors.New("it takes " + usage)
		}
		return nil
	}}, names...)
	return &chosen
}

func addCollectiveFlag(cmd *cobra.Command, fallback parse.Collective) *parse.Collective {
	return addNamedFlag(cmd, "collective", fallback, parsed.Collectives(), parsed.CollectiveNamed)
}

// addNodesFlag adds --nodes, a list of node counts.
func addNodesFlag(cmd *cobra.Command, usage string) *[]int {
	var counts []int
	addFlag(cmd, "nodes", usage, flagFunc{placeholder: "N,N,...", set: func(list string) error {
		for item := range strings.SplitSeq(list, ",") {
			var hints hardware.Hints
			if err := hints.Assume("nodes", item); err != nil {
				return err
			}
			counts = append(counts, hints.Nodes.Value)
		}
		return nil
	}})
	return &counts
}

func writeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
