package cli

import (
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ncclscope/ncclscope/internal/collect"
)

func newCollectCommand() *cobra.Command {
	// lspci, lsmod and ibstat live in sbin, which most users' PATH lacks.
	options := collect.Options{SystemConf: "/etc/nccl.conf", ExtraPath: []string{"/usr/sbin", "/sbin", "/opt/rocm/bin"}}
	cmd := &cobra.Command{
		Use:   "collect -o DIR",
		Short: "Gather this node's facts for the other commands",
		Long: `collect saves what nvidia-smi or rocm-smi, lspci, ibstat and lsmod print, with
the resource limits, nccl.conf and the NCCL variables, in DIR/HOST. It changes
nothing on the node and reads no other variable. It notes what is missing or
needs root and goes on, and then prints the nccl-tests command to run next.

Many nodes may write to one DIR. Every command that takes a PATH takes DIR.`,
		Example: `  ncclscope collect -o facts
  srun -N 16 --ntasks-per-node=1 ncclscope collect -o facts
  ncclscope analyze facts slurm-1234.out`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if options.Host == "" {
				name, err := os.Hostname()
				if err != nil {
					return err
				}
				options.Host, _, _ = strings.Cut(name, ".") // as NCCL prints it
			}
			switch {
			case !collect.HostName.MatchString(options.Host):
				return usageError("%q is not a host name; give one with --host", options.Host)
			case options.Timeout <= 0:
				return usageError("--timeout takes a time above zero, such as 30s")
			case options.Dir == "":
				return usageError("-o takes a folder")
			}
			options.Environ = os.Environ()
			report, err := collect.Run(cmd.Context(), options)
			if err != nil {
				return err
			}
			return report.WriteText(cmd.OutOrStdout())
		},
	}
	cmd.Flags().StringVarP(&options.Dir, "output", "o", "", "the folder to write, `DIR`")
	cmd.Flags().StringVar(&options.Host, "host", "",
		"this node's `NAME` in the job's logs (default: its short host name)")
	cmd.Flags().DurationVar(&options.Timeout, "timeout", 30*time.Second, "how long each command may take")
	// Marking fails only for a flag that does not exist.
	_ = cmd.MarkFlagRequired("output")
	_ = cmd.MarkFlagDirname("output")
	return cmd
}
