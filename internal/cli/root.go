// Package cli holds the commands, one in each file.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/words"
)

// The exit codes.
const (
	exitDone       = 0
	exitFailed     = 1 // gate failed, or diff found a difference
	exitUsage      = 2
	exitUnreadable = 3
)

// exitError ends a command with an exit code. Its cause is nil where the output has already said why.
type exitError struct {
	code  int
	cause error
}

func (e *exitError) Error() string {
	if e.cause == nil {
		return fmt.Sprintf("exit code %d", e.code)
	}
	return e.cause.Error()
}

func usageError(format string, args ...any) error {
	return &exitError{code: exitUsage, cause: fmt.Errorf(format, args...)}
}

// version is set by the release script's linker flags.
var version string

func programVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return "development"
}

// NewCommand returns the command tree.
func NewCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "ncclscope",
		Short: "Tell why an NCCL job is slow or broken, from its logs",
		Long: `ncclscope reads the logs, dumps, traces and nccl-tests output that a multi-GPU
job left behind. It says why the job failed, why it is slow, and whether a
cluster is good. It needs no GPU and no network.`,
		Example: `  ncclscope analyze slurm-1234.out
  ncclscope analyze logs/ --assume nics=4 --assume nic-gbps=200`,
		Version:       programVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(
		newAnalyzeCommand(), newFleetCommand(),
		newPredictCommand(), newPlanCommand(), newReplayCommand(), newGraphCommand(), newExplainCommand(),
		newGateCommand(), newDiffCommand(), newReportCommand(), newCollectCommand(),
		newDigestCommand(), newRanksCommand(),
	)
	return root
}

// Run runs one command line and returns its exit code.
func Run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := NewCommand()
	root.SetArgs(append([]string{}, args...)) // cobra takes nil to mean os.Args
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	// cobra checks flags and arguments first, so an error before this hook is one of usage.
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		started = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(context.Background())
	if err == nil {
		return exitDone
	}
	exit := &exitError{code: exitUnreadable, cause: err}
	if !errors.As(err, &exit) && !started || errors.Is(err, model.ErrTooManyRanks) {
		exit.code = exitUsage
	}
	if exit.cause != nil {
		for line := range strings.Lines(strings.TrimSpace(exit.cause.Error())) {
			if line = strings.TrimSpace(line); line != "" {
				complain(stderr, line)
			}
		}
	}
	if exit.code == exitUsage {
		fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	}
	return exit.code
}

func complain(stderr io.Writer, message string) {
	fmt.Fprintln(stderr, "ncclscope:", words.Printable(message))
}
