package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/predict"
	"github.com/ncclscope/ncclscope/internal/replay"
	"github.com/ncclscope/ncclscope/internal/safefile"
	"github.com/ncclscope/ncclscope/internal/view/replayview"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

func newReplayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay [PATH...]",
		Short: "Show where one operation's time goes",
		Long: `Replay runs one operation step by step over the links of the job that the
inputs describe, as it was configured, faults included. It shows the time by
phase and by link, and every algorithm and protocol side by side.

Flags that contradict the inputs ask "what if", and the cluster is planned afresh.
--trace writes each rank's steps to a file that ui.perfetto.dev opens.`,
		Example: `  ncclscope replay job.log --size 1G
  ncclscope replay job.log --size 64K --algo Tree --proto LL --trace tree.json
  ncclscope replay --machine dgx-h100 --nodes 64 --collective all_gather --size 256M`,
	}
	hints, format := addHintFlags(cmd), addFormatFlag(cmd, "text", "json")
	addMachineFlag(cmd, hints)
	nodes := addNodesFlag(cmd, "the number of nodes (default: that of the input, or 1)")
	collective := addCollectiveFlag(cmd, parse.AllReduce)
	algorithm := addNamedFlag(cmd, "algo", "", parsed.Algorithms(), parsed.AlgorithmNamed)
	protocol := addNamedFlag(cmd, "proto", "", parsed.Protocols(), parsed.ProtocolNamed)
	bytes := int64(1 << 30)
	addFlag(cmd, "size", "the size, as nccl-tests counts it", flagFunc{placeholder: "SIZE", fallback: "1G", set: func(value string) (err error) {
		bytes, err = words.ParseSize(value)
		return err
	}})
	trace := cmd.Flags().String("trace", "", "write a trace for Perfetto to this `FILE`")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if hints.Collective.Known() && !cmd.Flags().Changed("collective") {
			*collective = hints.Collective.Value
		}
		switch {
		case len(paths) == 0 && !hints.Machine.Known() && !hints.GPU.Known():
			return usageError("name a log or topology to read, a machine with --machine, or a GPU with --assume gpu=")
		case len(*nodes) > 1:
			return usageError("replay takes one number of nodes; predict takes several")
		case collective.PointToPoint() && (*algorithm != "" || *protocol != ""):
			return usageError("%s is made of sends and receives, for which --algo and --proto choose nothing",
				*collective)
		}
		job, err := loadJob(cmd, paths, hints)
		if err != nil {
			return err
		}
		cluster, err := job.WhatIf(append(*nodes, 0)[0])
		if err != nil {
			return err
		}
		plan, err := predict.New(cluster)
		if err != nil {
			return err
		}
		engine, err := replay.New(plan)
		if err != nil {
			return err
		}
		op := replay.Operation{Collective: *collective, Bytes: bytes, Algorithm: *algorithm, Protocol: *protocol}
		report, err := replayview.New(plan, engine, op)
		if err != nil {
			return err
		}
		if *trace != "" {
			for _, input := range job.Inputs {
				paths = append(paths, input.Path)
			}
			if err := writeTrace(cmd, engine, op, *trace, paths); err != nil {
				return err
			}
		}
		if *format == "json" {
			return writeJSON(cmd.OutOrStdout(), report)
		}
		return report.WriteText(cmd.OutOrStdout())
	}
	return cmd
}

func writeTrace(cmd *cobra.Command, engine *replay.Engine, op replay.Operation, path string, inputs []string) error {
	timeline, err := engine.Timeline(op)
	if err != nil {
		return err
	}
	if err := safefile.Write(path, inputs, safefile.Shared, func(w io.Writer) error { return replayview.WriteTrace(w, timeline) }); err != nil {
		return err
	}
	complain(cmd.ErrOrStderr(),
		fmt.Sprintf("wrote %s to %s; open it at ui.perfetto.dev", words.Count(len(timeline.Steps), "step"), path))
	for _, omission := range timeline.Omissions {
		complain(cmd.ErrOrStderr(), omission)
	}
	return nil
}
