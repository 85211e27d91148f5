package cli

import (
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/opaque"
	"github.com/ncclscope/ncclscope/internal/view/text"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

func newPredictCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "predict [PATH...]",
		Short: "Say what nccl-tests should measure",
		Long: `Predict replays a collective on a machine from the catalogue, or on the one that
a log or topology describes, at any number of nodes. --assume and --env ask
"what if": here they win over what the inputs show. Given profiler traces,
it predicts their training step.

The machines of the catalogue:
` + machineList(),
		Example: `  ncclscope predict --machine dgx-h100 --nodes 4,64,512
  ncclscope predict two-nodes.log --nodes 128 --collective all_gather --sizes 1M,1G
  ncclscope predict --machine dgx-h100 --nodes 64 --assume sharp=on --format csv
  ncclscope predict --machine aws-p5en --machine gcp-a3-ultra --nodes 32
  ncclscope predict small-runs/ --calibrate --nodes 64,512 --assume oversubscription=2`,
	}
	p := predictCommand{Command: cmd, hints: addHintFlags(cmd), format: addFormatFlag(cmd, "text", "json", "csv")}
	p.machines = addMachinesFlag(cmd, p.hints)
	p.nodes = addNodesFlag(cmd, "the numbers of nodes (default: that of the input, or 1)")
	p.collective, p.sizes = addCollectiveFlag(cmd, parse.AllReduce), addSizesFlag(cmd)
	p.calibrate = cmd.Flags().Bool("calibrate", false,
		"fit the link constants to the nccl-tests tables in the inputs, and predict with those")
	cmd.RunE = func(_ *cobra.Command, paths []string) error { return p.run(paths) }
	return cmd
}

// predictCommand is the command with its flags.
type predictCommand struct {
	*cobra.Command
	hints      *hardware.Hints
	format     *string
	machines   *[]string
	nodes      *[]int
	collective *parse.Collective
	sizes      *[]int64
	calibrate  *bool
}

func (p predictCommand) run(paths []string) error {
	switch {
	case *p.calibrate && len(paths) == 0:
		return usageError("--calibrate needs this site's nccl-tests output to read")
	case *p.calibrate && len(*p.machines) > 1:
		return usageError("--calibrate fits one site, so it takes one --machine at most")
	case len(paths) == 0 && !p.hints.Machine.Known() && !p.hints.GPU.Known():
		return usageError("name a machine with --machine, a GPU with --assume gpu=, or a log or topology to read")
	}
	if p.hints.Collective.Known() && !p.Flags().Changed("collective") {
		*p.collective = p.hints.Collective.Value
	}
	jobs, err := p.load(paths)
	if err != nil {
		return err
	}
	if len(*p.nodes) == 0 {
		*p.nodes = []int{0}
	}
	if !p.Flags().Changed("collective") && !p.Flags().Changed("sizes") && !*p.calibrate {
		if traced, err := predictSteps(p.Command, jobs, *p.nodes, *p.format); traced {
			return err
		}
	}
	answer, predict := predictions{Schema: ncclscope.Schema}, ncclscope.Predict
	if *p.calibrate {
		if answer.Calibration, err = ncclscope.Calibrate(opaque.Seal[topo.Job](jobs[0])); err != nil {
			return err
		}
		predict = answer.Calibration.Predict
	}
	for _, count := range *p.nodes {
		for _, job := range jobs {
			cluster, err := job.WhatIf(count)
			if err != nil {
				return err
			}
			prediction, err := predict(cluster, *p.collective, *p.sizes)
			if err != nil {
				return err
			}
			prediction.Machine = job.Hints.Machine.Value
			answer.Benchmarks = append(answer.Benchmarks, prediction)
		}
	}
	return answer.write(p.OutOrStdout(), *p.format)
}

// addMachinesFlag adds a --machine that may be repeated. The hints keep the last one.
func addMachinesFlag(cmd *cobra.Command, hints *hardware.Hints) *[]string {
	var machines []string
	addFlag(cmd, "machine", "a machine of the catalogue, such as dgx-h100; repeat it to compare several", flagFunc{
		placeholder: "NAME",
		set: func(list string) error {
			for name := range strings.SplitSeq(list, ",") {
				if err := hints.Assume("machine", name); err != nil {
					return err
				}
				if !slices.Contains(machines, hints.Machine.Value) {
					machines = append(machines, hints.Machine.Value)
				}
			}
			return nil
		},
	}, machineNames()...)
	return &machines
}

// load reads the inputs once, and returns the job on each machine that is asked for.
func (p predictCommand) load(paths []string) ([]*model.Job, error) {
	if len(*p.machines) < 2 {
		job, err := loadJob(p.Command, paths, p.hints)
		return []*model.Job{job}, err
	}
	p.hints.Machine = facts.Fact[string]{}
	job, err := loadJob(p.Command, paths, p.hints)
	if err != nil {
		return nil, err
	}
	var jobs []*model.Job
	for _, machine := range *p.machines {
		jobs = append(jobs, job.OnMachine(machine))
	}
	return jobs, nil
}

func machineList() string {
	var list strings.Builder
	for _, s := range hardware.Systems() {
		line := fmt.Sprintf("  %-19s %2d %-12s %-9s %2d × %3g Gb/s  %s", s.Name, s.GPUs, s.GPU, s.Network, s.NICs,
			s.NICGbps, strings.Join(s.Aliases, ", "))
		list.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	return strings.TrimSuffix(list.String(), "\n")
}

// addSizesFlag adds --sizes. The default is nccl-tests' -b 8 -e 8G -f 4.
func addSizesFlag(cmd *cobra.Command) *[]int64 {
	var sizes []int64
	for bytes := int64(8); bytes <= 8<<30; bytes *= 4 {
		sizes = append(sizes, bytes)
	}
	addFlag(cmd, "sizes", "the sizes, as nccl-tests counts them (default: 8 to 8G, by fours)", flagFunc{placeholder: "SIZE,SIZE,...", set: func(list string) error {
		sizes = nil
		for item := range strings.SplitSeq(list, ",") {
			bytes, err := words.ParseSize(item)
			if err != nil {
				return err
			}
			sizes = append(sizes, bytes)
		}
		slices.Sort(sizes)
		return nil
	}})
	return &sizes
}

// predictions is the command's answer, in the form of its JSON.
type predictions struct {
	Schema      int                    `json:"schema"`
	Calibration *ncclscope.Calibration `json:"calibration,omitempty"`
	Benchmarks  []ncclscope.Benchmark  `json:"benchmarks"`
}

func (p predictions) write(w io.Writer, format string) error {
	switch format {
	case "json":
		return writeJSON(w, p)
	case "csv":
		return writePredictionsCSV(w, p.Benchmarks)
	}
	if p.Calibration != nil {
		if err := text.Calibration(w, p.Calibration); err != nil {
			return err
		}
	}
	return text.Predictions(w, p.Benchmarks)
}

// writePredictionsCSV writes only numbers and our own names, so no cell can be a spreadsheet's formula.
func writePredictionsCSV(w io.Writer, predictions []ncclscope.Benchmark) error {
	records := [][]string{{"collective", "nodes", "nranks", "bytes", "algo", "proto", "nccl_us", "expected_us", "expected_busbw", "low_busbw", "high_busbw", "machine"}}
	for _, b := range predictions {
		for _, row := range b.Rows {
			record := []string{
				string(*b.Collective), strconv.Itoa(*b.Nodes), strconv.Itoa(*b.Ranks),
				strconv.FormatInt(row.Bytes, 10), "", "",
			}
			if row.Algorithm != nil {
				record[4] = string(*row.Algorithm)
			}
			if row.Protocol != nil {
				record[5] = string(*row.Protocol)
			}
			for _, value := range []*float64{
				row.NCCLMicros, row.ExpectedMicros, row.ExpectedBusBW, row.LowBusBW, row.HighBusBW,
			} {
				cell := ""
				if value != nil {
					cell = strconv.FormatFloat(*value, 'f', -1, 64)
				}
				record = append(record, cell)
			}
			records = append(records, append(record, b.Machine))
		}
	}
	return csv.NewWriter(w).WriteAll(records)
}
