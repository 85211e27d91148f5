package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/predict"
	"github.com/ncclscope/ncclscope/internal/view/planview"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

func newPlanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan [PATH...]",
		Short: "Say what NCCL will choose on a machine, and why",
		Long: `Plan works out what NCCL decides when a job starts: the paths between GPUs and
NICs, the ring, tree and NVLS graphs, the channels, and the algorithm and
protocol at each size. It gives the reason for each one that is out.

The machine comes from a topology dump, a log, an nvidia-smi matrix or the
catalogue. --assume and --env ask "what if": here they win over the inputs.`,
		Example: `  ncclscope plan topo.xml --nodes 1,2,16 --assume nccl=2.27.7
  ncclscope plan --machine dgx-h100 --nodes 64 --collective all_gather
  ncclscope plan job.log --env NCCL_ALGO=Ring --detail`,
	}
	hints, format := addHintFlags(cmd), addFormatFlag(cmd, "text", "json")
	addMachineFlag(cmd, hints)
	nodes := addNodesFlag(cmd, "the numbers of nodes (default: that of the input, or 1)")
	collective := addNamedFlag(cmd, "collective", "", planview.Collectives(), parsed.CollectiveNamed)
	detail := cmd.Flags().Bool("detail", false, "also show each channel's way through a node, and the cost table")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if len(paths) == 0 && !hints.Machine.Known() && !hints.GPU.Known() {
			return usageError("name a machine with --machine, a GPU with --assume gpu=, or a log or topology to read")
		}
		collectives := planview.Collectives()
		if only := cmp.Or(*collective, hints.Collective.Value); only.PointToPoint() {
			return usageError("%s is made of sends and receives, for which NCCL chooses no algorithm; try predict or replay", only)
		} else if only != "" {
			collectives = []parse.Collective{only}
		}
		job, err := loadJob(cmd, paths, hints)
		if err != nil {
			return err
		}
		plans, err := plansFor(job, *nodes, collectives)
		if err != nil {
			return err
		}
		if *format == "json" {
			return writeJSON(cmd.OutOrStdout(), planview.NewReport(plans, collectives))
		}
		return planview.WriteText(cmd.OutOrStdout(), plans, collectives, *detail)
	}
	return cmd
}

// plansFor plans the job at each number of nodes. It fails if NCCL could not run the one collective asked for.
func plansFor(job *model.Job, counts []int, collectives []parse.Collective) ([]*predict.Plan, error) {
	if len(counts) == 0 {
		counts = []int{0}
	}
	var plans []*predict.Plan
	for _, count := range counts {
		cluster, err := job.WhatIf(count)
		if err := cmp.Or(dumpProblem(job, err != nil), err); err != nil {
			return nil, err
		}
		plan, err := predict.New(cluster)
		if err == nil && len(collectives) == 1 {
			_, err = plan.Choose(collectives[0], 0)
		}
		if err != nil {
			return nil, fmt.Errorf("on %s: %w", words.Count(cluster.Nodes(), "node"), err)
		}
		plans = append(plans, plan)
	}
	return plans, nil
}

// dumpProblem names a topology file that cannot be used.
// A vendor's file without GPUs is one only if nothing else supplies them.
func dumpProblem(job *model.Job, needsGPUs bool) error {
	for _, topology := range job.Topologies {
		if topology.Dump == nil {
			continue
		}
		if _, err := hardware.MachineFromDump(topology.Dump); err != nil && (needsGPUs || !errors.Is(err, hardware.ErrNoGPU)) {
			return fmt.Errorf("%s: %w", topology.Path, err)
		}
	}
	return nil
}
