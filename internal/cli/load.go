package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/opaque"
	"github.com/ncclscope/ncclscope/internal/view/text"
)

// namedSkips bounds the complaints about a folder that holds much besides logs.
const namedSkips = 10

func readOptions(cmd *cobra.Command, hints *hardware.Hints) ncclscope.Options {
	options := ncclscope.Options{Hints: *hints, Stdin: cmd.InOrStdin()}
	if text.IsTerminal(cmd.ErrOrStderr()) {
		options.Progress = cmd.ErrOrStderr()
	}
	return options
}

// loadJob reads the inputs, and names on standard error those that it passed over.
func loadJob(cmd *cobra.Command, paths []string, hints *hardware.Hints) (*model.Job, error) {
	job, skipped, err := ncclscope.Load(cmd.Context(), paths, readOptions(cmd, hints))
	nameSkipped(cmd, skipped)
	if err != nil {
		return nil, err
	}
	return opaque.Open(job), nil
}

// analyzePaths analyses the inputs, and names on standard error those that it passed over.
func analyzePaths(cmd *cobra.Command, paths []string, hints *hardware.Hints) (*ncclscope.Result, error) {
	result, err := ncclscope.Analyze(cmd.Context(), paths, readOptions(cmd, hints))
	if err != nil {
		return nil, err
	}
	if result.Fleet != nil && result.Fleet.Leads {
		nameSkippedInOneLine(cmd, result.Skipped)
	} else {
		nameSkipped(cmd, result.Skipped)
	}
	return result, nil
}

func nameSkipped(cmd *cobra.Command, skipped []ncclscope.Skipped) {
	for i, file := range skipped {
		if i == namedSkips {
			complain(cmd.ErrOrStderr(),
				fmt.Sprintf("skipped %d more; analyze --format json lists them", len(skipped)-i))
			return
		}
		complain(cmd.ErrOrStderr(), fmt.Sprintf("skipped %s: %s", file.Path, file.Cause))
	}
}

// needPaths is the argument check of a command that reads inputs.
func needPaths(_ *cobra.Command, paths []string) error {
	if len(paths) == 0 {
		return usageError("name at least one file, folder or archive, or - for standard input")
	}
	return nil
}
