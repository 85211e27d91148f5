package cli

import (
	"github.com/spf13/cobra"

	"github.com/ncclscope/ncclscope/internal/view/text"
)

func newAnalyzeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "analyze PATH...",
		Short: "Name the root cause, and say whether the bandwidth is normal",
		Long: `Analyze reads a job's output, with or without NCCL_DEBUG=INFO, and its Flight
Recorder dumps, profiler traces, nccl-tests tables, topologies and host facts.
It tells what is wrong, where, what it costs and what to do. It sets each
measured bandwidth beside the expected one, as configured and once fixed.

A PATH is a file, a folder, an archive or - for standard input. What a file holds
is told from its content. Findings do not change the exit code: see gate for that.`,
		Example: `  ncclscope analyze slurm-1234.out
  ncclscope analyze debug.log all_reduce.txt topo.txt --assume nics=4 --assume nic-gbps=200
  kubectl logs -l job-name=train --prefix --tail=-1 | ncclscope analyze - --format json`,
		Args: needPaths,
	}
	hints, format := addHintFlags(cmd), addFormatFlag(cmd, "text", "json")
	var options text.Options
	cmd.Flags().BoolVarP(&options.Verbose, "verbose", "v", false, "show every table, size and line of evidence")
	cmd.Flags().BoolVar(&options.Unrecognized, "unrecognized", false, "list the NCCL lines of no known shape")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		result, err := analyzePaths(cmd, paths, hints)
		if err != nil {
			return err
		}
		if *format == "json" {
			return writeJSON(cmd.OutOrStdout(), result)
		}
		return text.Analysis(cmd.OutOrStdout(), result, options)
	}
	return cmd
}
