package cli

import (
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/input"
	"github.com/ncclscope/ncclscope/internal/safefile"
	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/internal/view/text"
	"github.com/ncclscope/ncclscope/internal/words"
)

func newDigestCommand() *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use:   "digest PATH... -o FILE",
		Short: "Shrink logs where they lie",
		Long: `Digest reduces logs, and whatever lies beside them, to one small file. Every
command takes that file as a PATH and gives the same findings as on the logs.

Run it on each node of a large job, and analyse the digests together. Digests
are inputs too, so they can be merged in any order and grouping.`,
		Example: `  ncclscope digest /tmp/nccl-logs -o node07.digest
  srun --ntasks-per-node=1 sh -c 'ncclscope digest /tmp/nccl-logs -o digests/$SLURMD_NODENAME.digest'
  ncclscope analyze digests/`,
		Args: needPaths,
		RunE: func(cmd *cobra.Command, paths []string) error { return runDigest(cmd, paths, output) },
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "the `FILE` to write, or - for standard output")
	_ = cmd.MarkFlagRequired("output") // fails only for a flag that does not exist
	return cmd
}

func runDigest(cmd *cobra.Command, paths []string, output string) error {
	if output == "-" && text.IsTerminal(cmd.OutOrStdout()) {
		return usageError("a digest is binary; give -o a file, or redirect standard output")
	}
	if output != "-" {
		if err := safefile.Check(output, paths); err != nil {
			return usageError("%w", err)
		}
	}
	options := readOptions(cmd, &hardware.Hints{})
	summaries, skipped, err := input.Read(cmd.Context(), paths,
		input.Options{Stdin: options.Stdin, Progress: options.Progress})
	if err != nil {
		return err
	}
	passedOver := make([]ncclscope.Skipped, len(skipped))
	for i, file := range skipped {
		passedOver[i] = ncclscope.Skipped{Path: file.Path, Cause: file.Cause.Error()}
	}
	nameSkipped(cmd, passedOver)
	write := func(w io.Writer) error { return summary.WriteDigest(w, summaries) }
	if output == "-" {
		return write(cmd.OutOrStdout())
	}
	read, lines := slices.Clone(paths), 0
	for _, summary := range summaries {
		read, lines = append(read, summary.Input.Path), lines+summary.Input.NCCLLines
	}
	if err := safefile.Write(output, read, safefile.Shared, write); err != nil {
		return err
	}
	complain(cmd.ErrOrStderr(), fmt.Sprintf("wrote %s from %s with %s", output, words.Count(len(summaries), "input"),
		words.Count(lines, "NCCL line")))
	return nil
}
