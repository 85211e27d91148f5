package cli

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/fleet"
	"github.com/ncclscope/ncclscope/internal/hostlist"
	"github.com/ncclscope/ncclscope/internal/view/heatmap"
	"github.com/ncclscope/ncclscope/internal/view/text"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

func newFleetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fleet PATH...",
		Short: "Find the slow host, link, switch or setting in a folder of runs",
		Long: `Fleet compares nccl-tests runs that are alike in all but their hosts, and explains
the slow and the failed ones by the fewest culprits. The runs may be of all pairs,
of neighbours, of random groups or of single nodes. It says what they cannot tell
apart, and which further runs would.

Add Slurm's topology.conf or topology.yaml, or the output of ibnetdiscover, to have
the switches named. Add saved JSON results, the oldest first, to follow a fleet over
time. Where runs differ in settings or in size, it compares those.

With --plan it reads nothing, and writes a script for sbatch that runs all pairs.`,
		Example: `  ncclscope fleet --plan 'gpu[01-32]' > pairs.sh && sbatch pairs.sh
  ncclscope fleet fleet-1234/ /etc/slurm/topology.conf
  ncclscope fleet fleet-1234/ --format svg > fleet.svg
  ncclscope fleet week-*.json fleet-1234/`,
	}
	hints, format := addHintFlags(cmd), addFormatFlag(cmd, "text", "json", "csv", "svg")
	verbose := cmd.Flags().BoolP("verbose", "v", false, "show every matrix and every run")
	planning := addPlanFlags(cmd)
	cmd.Args = func(cmd *cobra.Command, paths []string) error {
		if cmd.Flags().Changed("plan") {
			if len(paths) > 0 {
				return usageError("--plan reads no input; give the hosts as one word, such as 'gpu[01-32]'")
			}
			return nil
		}
		for _, name := range []string{"collective", "gpus-per-node", "rounds", "rails"} {
			if cmd.Flags().Changed(name) {
				return usageError("--%s goes with --plan", name)
			}
		}
		return needPaths(cmd, paths)
	}
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if cmd.Flags().Changed("plan") {
			return planning.write(cmd.OutOrStdout(), *format)
		}
		options := readOptions(cmd, hints)
		options.SavedResults = true
		result, err := ncclscope.Analyze(cmd.Context(), paths, options)
		if err != nil {
			return err
		}
		nameSkippedInOneLine(cmd, result.Skipped)
		return writeFleet(cmd.OutOrStdout(), result, *format, *verbose)
	}
	return cmd
}

// fleetJSON is the part of a Result that the fleet command prints. It reads back as a Result.
type fleetJSON struct {
	Schema   int                 `json:"schema"`
	Summary  string              `json:"summary"`
	Headline string              `json:"headline"`
	Fleet    *ncclscope.Fleet    `json:"fleet"`
	Findings []ncclscope.Finding `json:"findings"`
	Skipped  []ncclscope.Skipped `json:"skipped"`
}

func writeFleet(w io.Writer, result *ncclscope.Result, format string, verbose bool) error {
	if result.Fleet == nil {
		return errors.New("the inputs hold fewer than two runs of nccl-tests, so there is nothing to compare; " +
			"ncclscope analyze judges one")
	}
	switch format {
	case "json":
		return writeJSON(w, fleetJSON{result.Schema, result.Summary, result.Headline, result.Fleet, result.Findings,
			result.Skipped})
	case "csv":
		return heatmap.WriteCSV(w, result.Fleet)
	case "svg":
		if !result.Fleet.ComparesHosts {
			return errors.New("nothing to draw: a matrix needs like runs on three or more sets of hosts")
		}
		_, err := io.WriteString(w, heatmap.Document(result, verbose))
		return err
	default:
		return text.Fleet(w, result, text.Options{Verbose: verbose})
	}
}

// planFlags are the flags of fleet --plan.
type planFlags struct {
	fleet.Plan
	hosts      string
	collective *parse.Collective
}

func addPlanFlags(cmd *cobra.Command) *planFlags {
	f := &planFlags{collective: addCollectiveFlag(cmd, parse.AllReduce)}
	cmd.Flags().StringVar(&f.hosts, "plan", "",
		"write a script for sbatch that runs all pairs of this Slurm `HOSTLIST`")
	cmd.Flags().IntVar(&f.GPUsPerNode, "gpus-per-node", 8, "with --plan, the `NUMBER` of GPUs that each host runs on")
	cmd.Flags().IntVar(&f.Rounds, "rounds", 0,
		"with --plan, give each host only this `NUMBER` of partners (default: all)")
	cmd.Flags().StringSliceVar(&f.Rails, "rails", nil,
		"with --plan, run each pair on each of these `NICS` alone, such as mlx5_0,mlx5_1")
	return f
}

func (f *planFlags) write(w io.Writer, format string) error {
	const mostGPUs = 64
	if f.GPUsPerNode < 1 || f.GPUsPerNode > mostGPUs || f.Rounds < 0 {
		return usageError("--gpus-per-node takes 1 to %d, and --rounds no negative number", mostGPUs)
	}
	var err error
	if f.Hosts, err = hostlist.Expand(f.hosts); err != nil {
		return usageError("--plan: %w", err)
	}
	f.Collective = *f.collective
	rounds, err := f.Schedule()
	if err != nil {
		return usageError("--plan: %w", err)
	}
	switch format {
	case "json":
		return writeJSON(w, map[string]any{"schema": ncclscope.Schema, "rounds": rounds})
	case "csv":
		rows := [][]string{{"round", "host", "partner"}}
		for i, pairs := range rounds {
			for _, pair := range pairs {
				rows = append(rows, []string{strconv.Itoa(i + 1), words.CSVText(pair[0]), words.CSVText(pair[1])})
			}
		}
		return csv.NewWriter(w).WriteAll(rows)
	case "svg":
		return usageError("--plan writes a script, or its rounds with --format json or csv")
	default:
		return f.WriteScript(w)
	}
}

// nameSkippedInOneLine is for a folder of runs, which holds scripts and plots by the hundred.
func nameSkippedInOneLine(cmd *cobra.Command, skipped []ncclscope.Skipped) {
	if len(skipped) == 0 {
		return
	}
	// A damaged log matters more than a plot.
	first := skipped[max(0, slices.IndexFunc(skipped,
		func(s ncclscope.Skipped) bool { return !s.Clutter && !s.Unrelated }))]
	line := "skipped " + first.Path + ": " + first.Cause
	if len(skipped) > 1 {
		line = fmt.Sprintf("skipped %d files, which --format json lists, such as %s: %s", len(skipped), first.Path,
			first.Cause)
	}
	complain(cmd.ErrOrStderr(), line)
}
