package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/view/ranks"
)

func newRanksCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ranks PATH...",
		Short: "Show where each rank is, and who waits for whom",
		Long: `Lists each rank with the group and the call that it is in, the last collectives
that it enqueued and finished there, and the ranks that it waits for. Like ranks
fold into one row. The ranks at which the waits end come first.

It reads PyTorch's Flight Recorder dumps and watchdog lines, NCCL's COLL lines
and the reports of ncclras, alone or together.`,
		Example: `  ncclscope ranks ~/.cache/torch/ slurm-1234.out
  ncclscope ranks dumps/ --rank 3 --groups
  ncclscope ranks dumps.tar.gz --format csv`,
		Args: needPaths,
	}
	format, hints := addFormatFlag(cmd, "text", "json", "csv"), addHintFlags(cmd)
	only := cmd.Flags().String("rank", "", "show only these `RANKS`, each by itself, as in 3,8-15")
	groups := cmd.Flags().Bool("groups", false, "show every group of each rank")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		options := readOptions(cmd, hints)
		selected, err := parsed.ReadRankList(*only)
		if err != nil {
			return usageError("--rank: %w", err)
		}
		if options.Ranks.EveryGroup = *groups; len(selected) > 0 {
			options.Ranks.Only = func(rank int) bool { return selected.Index(rank) >= 0 }
		}
		result, err := ncclscope.Analyze(cmd.Context(), paths, options)
		if err != nil {
			return err
		}
		nameSkipped(cmd, result.Skipped)
		if len(result.Progress) == 0 {
			return errors.New("the inputs do not show where the ranks are. That takes Flight Recorder dumps, a timeout of " +
				"PyTorch's watchdog, a log with NCCL_DEBUG_SUBSYS=COLL, or the output of ncclras")
		}
		result.Progress = slices.DeleteFunc(result.Progress, func(p ncclscope.Progress) bool {
			return len(p.Rows) == 0
		})
		if len(result.Progress) == 0 {
			return usageError("--rank: the inputs show none of the ranks %s", selected)
		}
		switch *format {
		case "json":
			return writeJSON(cmd.OutOrStdout(), struct {
				Schema   int                  `json:"schema"`
				Launches []ncclscope.Launch   `json:"launches"`
				Progress []ncclscope.Progress `json:"progress"`
			}{result.Schema, result.Launches, result.Progress})
		case "csv":
			return ranks.CSV(cmd.OutOrStdout(), result)
		default:
			return ranks.Text(cmd.OutOrStdout(), result)
		}
	}
	return cmd
}
