package cli

import (
	"context"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/ncclscope/ncclscope/internal/safefile"
	"github.com/ncclscope/ncclscope/internal/view/report"
)

var reportWriters = map[string]func(*report.Report, io.Writer) error{
	".html": (*report.Report).HTML,
	".md":   (*report.Report).Markdown,
	".zip":  (*report.Report).Zip,
}

func newReportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report PATH... -o FILE",
		Short: "Write one file to attach to a ticket",
		Long: `Writes the verdict, the findings with their evidence, the bandwidth and the
channels into one file. Its name tells the kind:

  .html  one page that needs no network and no JavaScript
  .md    text that fits into a GitHub issue
  .zip   both, the JSON, and the inputs; analyze reads it

No report holds more of an environment, a script or a command than the settings
that were read. --redact also replaces host names, addresses, paths, the
messages of exceptions, and every word that is not NCCL's, with stand-ins.`,
		Example: `  ncclscope report logs/ -o report.html
  ncclscope report logs/ -o ticket.zip --redact --redact-key ~/ticket-names.csv`,
		Args: needPaths,
	}
	hints := addHintFlags(cmd)
	output := cmd.Flags().StringP("output", "o", "", "the `FILE` to write: .html, .md or .zip")
	redact := cmd.Flags().Bool("redact", false, "replace the cluster's names with stand-ins")
	key := cmd.Flags().String("redact-key", "",
		"with --redact, write which name each stand-in replaces to this CSV `FILE`")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		kind := strings.ToLower(filepath.Ext(*output))
		switch {
		case reportWriters[kind] == nil:
			return usageError("name the report with -o: a file that ends in .html, .md or .zip")
		case *key != "" && !*redact:
			return usageError("--redact-key needs --redact")
		case *key != "" && safefile.Same(*key, *output):
			return usageError("the key must go into another file than the report")
		}
		request := report.Request{
			Paths: paths, Options: readOptions(cmd, hints), Redact: *redact, Bundle: kind == ".zip",
			Version: programVersion(),
		}
		return writeReport(cmd, request, reportWriters[kind], *output, *key)
	}
	return cmd
}

func writeReport(cmd *cobra.Command, request report.Request, write func(*report.Report, io.Writer) error, output, key string) error {
	check := func(inputs []string) error {
		if err := safefile.Check(output, inputs); err != nil || key == "" {
			return err
		}
		return safefile.Check(key, inputs)
	}
	if err := check(request.Paths); err != nil {
		return err
	}
	// An interrupt must not leave copies of the logs in the temporary folder.
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second one ends the program at once
	r, err := report.New(ctx, request)
	if err != nil {
		return err
	}
	defer r.Close()
	nameSkipped(cmd, r.Original.Skipped)
	inputs := slices.Clone(request.Paths)
	for _, input := range r.Original.Inputs {
		inputs = append(inputs, input.Path)
	}
	for _, file := range r.Original.Skipped {
		if isOldKey := file.Unrelated && filepath.Ext(file.Path) == ".csv"; !isOldKey {
			inputs = append(inputs, file.Path)
		}
	}
	if err := check(inputs); err != nil {
		return err
	}
	if key != "" {
		if err := safefile.Write(key, inputs, safefile.Private, r.WriteKey); err != nil {
			return err
		}
	}
	for _, warning := range r.Warnings {
		complain(cmd.ErrOrStderr(), warning)
	}
	return safefile.Write(output, inputs, safefile.Shared, func(w io.Writer) error { return write(r, w) })
}
