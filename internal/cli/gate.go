package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/ncclscope/ncclscope/internal/gate"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/safefile"
)

// gateFlags holds the flags of gate.
type gateFlags struct {
	hints                      *hardware.Hints
	format                     *string
	policy, baseline, output   string
	draft, hardwareOnly, drain bool
}

func newGateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "gate PATH...",
		Short: "Pass or fail a cluster image in CI",
		Long: `Fails on any error finding, and on busbw below the range that the hardware
gives when healthy. It needs no configuration, and it fails closed: a log that
is cut off, a missing rank or a check that cannot run never passes.

Exits 0 if the run passes, 1 if it fails, and 3 if the inputs are too little to
decide, in every format.`,
		Example: `  ncclscope gate slurm-1234.out --assume nic-gbps=400
  ncclscope gate --init good-run/ -o fleet.yaml
  ncclscope gate run/ --policy fleet.yaml --baseline good.json --format junit -o gate.xml`,
		Args: cobra.MinimumNArgs(1),
	}
	f := gateFlags{hints: addHintFlags(cmd), format: addFormatFlag(cmd, "text", "json", "junit", "sarif")}
	cmd.Flags().StringVar(&f.policy, "policy", "", "a YAML `FILE` that states what the fleet should be")
	cmd.Flags().StringVar(&f.baseline, "baseline", "", "also fail on a regression from the run or saved JSON at `PATH`")
	cmd.Flags().StringVarP(&f.output, "output", "o", "", "write the format to `FILE`, and the text to standard output")
	cmd.Flags().BoolVar(&f.draft, "init", false, "write a commented policy from a known-good run")
	cmd.Flags().BoolVar(&f.hardwareOnly, "hardware-only", false,
		"where no run is given, skip what the policy asks of one")
	for _, other := range []string{"policy", "baseline", "format"} {
		cmd.MarkFlagsMutuallyExclusive("init", other)
	}
	cmd.Flags().BoolVar(&f.drain, "drain", false, "for a fleet, print only the hosts to drain, as a Slurm host list")
	cmd.MarkFlagsMutuallyExclusive("init", "drain")
	cmd.RunE = f.run
	return cmd
}

func (f *gateFlags) run(cmd *cobra.Command, paths []string) error {
	for _, name := range []string{"policy", "baseline", "output"} {
		// An unset variable in a CI script must not switch a check off.
		if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
			return usageError("--%s is empty", name)
		}
	}
	if f.baseline == "-" && slices.Contains(paths, "-") {
		return usageError("only one of the run and the baseline can be standard input")
	}
	inputs := append([]string{f.policy, f.baseline}, paths...)
	if f.output != "" {
		if err := safefile.Check(f.output, inputs); err != nil {
			return usageError("%w", err)
		}
	}
	options := gate.Options{HardwareOnly: f.hardwareOnly, Now: time.Now()}
	if f.policy != "" {
		policy, err := readPolicy(f.policy)
		if err != nil {
			return err
		}
		options.Policy = *policy
	}
	report, unreadable := f.decide(cmd, paths, options)
	switch {
	case unreadable != nil && (f.draft || *f.format == "text" && f.output == ""):
		return fmt.Errorf("%w\n%s", unreadable, gate.CollectRun)
	case unreadable != nil:
		// CI expects its report file whatever happens.
		report = gate.Unreadable(unreadable)
	default:
		for _, input := range report.Analysis.Inputs {
			inputs = append(inputs, input.Path)
		}
	}
	if f.draft {
		return f.writeDraft(cmd, report, inputs)
	}
	if f.drain && f.output == "" && cmd.Flags().Changed("format") {
		return usageError("--drain takes standard output; write the report to a file with -o")
	}
	if err := f.writeReport(cmd, report, inputs, paths[0]); err != nil {
		return err
	}
	return gateExit(report.Status, unreadable)
}

func readPolicy(path string) (*gate.Policy, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	policy, err := gate.ReadPolicy(path, file)
	if err != nil {
		return nil, usageError("%w", err)
	}
	return policy, nil
}

func (f *gateFlags) decide(cmd *cobra.Command, paths []string, options gate.Options) (*gate.Report, error) {
	hints := options.Policy.Hints(*f.hints)
	if f.baseline != "" {
		baseline, err := loadRun(cmd, f.baseline, &hints)
		if err != nil {
			return nil, fmt.Errorf("the baseline: %w", err)
		}
		options.Baseline = baseline.Result
	}
	result, err := analyzePaths(cmd, paths, &hints)
	if err != nil {
		return nil, err
	}
	return gate.Decide(result, options), nil
}

func (f *gateFlags) writeDraft(cmd *cobra.Command, report *gate.Report, inputs []string) error {
	if objection := report.Objection(); objection != nil {
		return gateExit(objection.Status,
			errors.New("no policy is written, as this run does not pass: "+objection.Message+"\n"+objection.Advice))
	}
	return f.write(cmd, inputs, func(w io.Writer) error {
		_, err := io.WriteString(w, gate.Draft(report.Analysis))
		return err
	})
}

func (f *gateFlags) writeReport(cmd *cobra.Command, report *gate.Report, inputs []string, firstPath string) error {
	if f.drain && f.output == "" {
		return writeDrainList(cmd, report)
	}
	err := f.write(cmd, inputs, func(w io.Writer) error {
		switch *f.format {
		case "json":
			return writeJSON(w, report)
		case "junit":
			return report.WriteJUnit(w)
		case "sarif":
			return writeJSON(w, report.SARIF(programVersion(), firstPath))
		default:
			return report.WriteText(w)
		}
	})
	if err == nil && f.drain {
		return writeDrainList(cmd, report)
	}
	if err == nil && f.output != "" {
		return report.WriteText(cmd.OutOrStdout())
	}
	return err
}

func (f *gateFlags) write(cmd *cobra.Command, inputs []string, fill func(io.Writer) error) error {
	if f.output == "" {
		return fill(cmd.OutOrStdout())
	}
	return safefile.Write(f.output, inputs, safefile.Shared, fill)
}

func gateExit(status gate.Status, cause error) error {
	switch status {
	case gate.Passed:
		return nil
	case gate.Failed:
		return &exitError{code: exitFailed, cause: cause}
	default:
		return &exitError{code: exitUnreadable, cause: cause}
	}
}
