package cli

import (
	"errors"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/channels"
	"github.com/ncclscope/ncclscope/internal/view/graph"
)

func newGraphCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "graph PATH...",
		Short: "Draw the machine, and each channel's ring and tree",
		Long: `Draws the route of each channel across the nodes, with the transport, NIC and
GPUDirect RDMA of every hop, and the inside of each kind of machine. Like nodes
and like channels fold into one. A faulty or limiting hop is marked.

What the log shows is drawn as logged. The rest is planned as NCCL would plan
it, and is dashed or in parentheses. No format needs Graphviz.`,
		Example: `  ncclscope graph job.log
  ncclscope graph logs/ --channel 3 --host node17
  ncclscope graph topo.xml --assume nodes=2 --format svg > channels.svg`,
		Args: needPaths,
	}
	format, hints := addFormatFlag(cmd, "text", "dot", "svg", "json"), addHintFlags(cmd)
	var selection ncclscope.ChannelSelection
	cmd.Flags().StringVar(&selection.Communicator, "comm", "",
		"the communicator, by its `NUMBER` or the start of its id (default: the largest)")
	cmd.Flags().StringVar(&selection.Host, "host", "",
		"draw the host of this `NAME` apart from its like, and only its machine")
	channel := cmd.Flags().Int("channel", 0, "draw only the channel of this `NUMBER` (default: all)")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if cmd.Flags().Changed("channel") {
			selection.Channel = channel
		}
		options := readOptions(cmd, hints)
		options.Channels = &selection
		result, err := ncclscope.Analyze(cmd.Context(), paths, options)
		if _, noSuch := errors.AsType[channels.SelectionError](err); noSuch {
			return usageError("%w", err)
		}
		if err != nil {
			return err
		}
		nameSkipped(cmd, result.Skipped)
		g := result.Channels
		if g.Empty() {
			return errors.New(strings.Join(append([]string{"nothing to draw: the inputs hold no topology, ring, tree or connection"}, g.Notes...), "\n"))
		}
		if *format == "json" {
			return writeJSON(cmd.OutOrStdout(), struct {
				Schema int `json:"schema"`
				*channels.Map
			}{result.Schema, g})
		}
		draw := map[string]func(*channels.Map) string{"text": graph.Text, "dot": graph.DOT, "svg": graph.SVG}[*format]
		_, err = io.WriteString(cmd.OutOrStdout(), draw(g))
		return err
	}
	return cmd
}
