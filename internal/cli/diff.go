package cli

import (
	"bufio"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/ncclscope/ncclscope/internal/diff"
	"github.com/ncclscope/ncclscope/internal/hardware"
)

func newDiffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff A B",
		Short: "Tell what changed between two runs",
		Long: `Compares two runs: versions, variables, topology, transports, channels,
algorithm choice, findings, and busbw by size. It tells noise from change and
puts the likely reason first. Host names and pids are not differences.

A and B are each a file, a folder or an archive, or the JSON that analyze or
gate saved. --assume and --env apply to both, unless saved.

Exits 0 for no difference that matters, 1 for a difference, and 3 where the
runs cannot be read or have nothing to compare.`,
		Example: `  ncclscope diff old-image/ new-image/
  ncclscope analyze good.log --format json > good.json
  ncclscope diff good.json today.log`,
		Args: cobra.ExactArgs(2),
	}
	hints, format := addHintFlags(cmd), addFormatFlag(cmd, "text", "json")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if args[0] == "-" && args[1] == "-" {
			return usageError("only one of A and B can be standard input")
		}
		var runs [2]diff.Run
		for i, path := range args {
			var err error
			if runs[i], err = loadRun(cmd, path, hints); err != nil {
				return err
			}
		}
		comparison, err := diff.CompareRuns(runs[0], runs[1])
		if err != nil {
			return err
		}
		if *format == "json" {
			err = writeJSON(cmd.OutOrStdout(), comparison)
		} else {
			err = comparison.WriteText(cmd.OutOrStdout(), args[0], args[1])
		}
		if err == nil && comparison.Different {
			return &exitError{code: exitFailed}
		}
		return err
	}
	return cmd
}

// loadRun reads saved JSON, and analyses anything else.
func loadRun(cmd *cobra.Command, path string, hints *hardware.Hints) (diff.Run, error) {
	analyze := func() (diff.Run, error) {
		result, err := analyzePaths(cmd, []string{path}, hints)
		return diff.Run{Result: result, OnDisk: true}, err
	}
	source, once := cmd.InOrStdin(), true
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return analyze() // which words the cause as every command does
		}
		defer file.Close()
		info, err := file.Stat()
		source, once = file, err == nil && info.Mode()&os.ModeNamedPipe != 0
	}
	buffered := bufio.NewReader(source)
	if diff.IsSaved(buffered) {
		result, err := diff.ReadSaved(buffered)
		if err != nil {
			return diff.Run{}, fmt.Errorf("%s: %w", path, err)
		}
		return diff.Run{Result: result}, nil
	}
	if once {
		// A pipe cannot be read again, so what was peeked at goes on as standard input.
		defer cmd.SetIn(cmd.InOrStdin())
		cmd.SetIn(buffered)
		path = "-"
	}
	return analyze()
}
