package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ncclscope/ncclscope/internal/view/explain"
	"github.com/ncclscope/ncclscope/internal/view/text"
)

func newExplainCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "explain [TOPIC]",
		Short: "Say what a rule, an NCCL variable, a term or a log line means",
		Long: `Explain takes a rule's id, an NCCL variable, a term, or a line of a log, which it
decodes field by field. Put a line in single quotes, or pass - and give it on
standard input. With no topic it lists the rules and the terms.`,
		Example: `  ncclscope explain gdr-unused
  ncclscope explain NCCL_CROSS_NIC
  ncclscope explain busbw
  ncclscope explain 'Channel 00/0 : 7[7] -> 8[0] [send] via NET/IB/3(5)/GDRDMA'
  grep -m1 'NCCL WARN' job.log | ncclscope explain -`,
		ValidArgsFunction: func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
			return explain.Names(), cobra.ShellCompDirectiveNoFileComp
		},
		RunE: runExplain,
	}
}

func runExplain(cmd *cobra.Command, args []string) error {
	printer := text.NewPrinter(cmd.OutOrStdout())
	if len(args) == 0 {
		return explain.List(printer)
	}
	topic := strings.Join(args, " ")
	if topic == "-" {
		pasted, err := io.ReadAll(io.LimitReader(cmd.InOrStdin(), explain.MaxTopicBytes+1))
		if err != nil {
			return fmt.Errorf("standard input: %w", err)
		}
		topic = string(pasted)
	}
	if len(topic) > explain.MaxTopicBytes {
		return usageError("explain takes a few lines at most; give a whole log to 'ncclscope analyze'")
	}
	err := explain.Topic(cmd.Context(), printer, topic)
	if unknown := (*explain.UnknownError)(nil); errors.As(err, &unknown) {
		return usageError("%w", err)
	}
	return err
}
