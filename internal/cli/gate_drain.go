package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ncclscope/ncclscope/internal/gate"
	"github.com/ncclscope/ncclscope/internal/hostlist"
)

// writeDrainList prints the hosts that failed the gate as one Slurm host list, or nothing if none did.
func writeDrainList(cmd *cobra.Command, report *gate.Report) error {
	if report.Analysis == nil || report.Analysis.Fleet == nil || !report.Analysis.Fleet.ComparesHosts {
		return errors.New("--drain needs like runs on three or more sets of hosts, and these inputs have none")
	}
	hosts := slices.DeleteFunc(report.HostsWith(gate.Failed), func(host string) bool {
		// The list goes to scontrol, where a name such as "n[1-9]" or "ALL" from a log would stand for other hosts.
		unsafe := !hostlist.IsPlain(host) || strings.EqualFold(host, "all")
		if unsafe {
			complain(cmd.ErrOrStderr(), fmt.Sprintf("%q failed too, but cannot stand in a host list", host))
		}
		return unsafe
	})
	if len(hosts) == 0 {
		if report.Status != gate.Passed {
			complain(cmd.ErrOrStderr(),
				"the gate does not pass, but no host is proven bad; run it without --drain to see why")
		}
		return nil
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), hostlist.Compress(hosts))
	return err
}
