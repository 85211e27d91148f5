package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	json "github.com/go-json-experiment/json/v1"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/fixtures"
	"github.com/ncclscope/ncclscope/internal/fleet/fleettest"
)

// BenchmarkFleet analyses folders of pair logs, of 31 sizes each: all pairs of 29 hosts, and of 101.
func BenchmarkFleet(b *testing.B) {
	program := build(b)
	for _, count := range []int{29, 101} {
		folder, hosts, logs := b.TempDir(), fleettest.Hosts(count), map[string]string{}
		for i, second := range hosts {
			for j, first := range hosts[:i] {
				busbw := fleettest.SlowWith(hosts[7], 360, 460)(first, second) + float64((7*i+3*j)%10)
				logs[first+"+"+second+".log"] = fleettest.Run{Hosts: []string{first, second}, BusBW: busbw, Sizes: 31}.String()
			}
		}
		if err := fleettest.Write(folder, logs); err != nil {
			b.Fatal(err)
		}
		for _, command := range []string{"fleet", "analyze", "gate --drain"} {
			b.Run(fmt.Sprintf("%d logs/%s", len(logs), command), func(b *testing.B) {
				var used usage
				for b.Loop() {
					// The gate exits with 1, as it should.
					used = run(b, exec.Command("sh", "-c", `"$0" `+command+` "$1" || [ $? = 1 ]`, program, folder))
				}
				if !strings.Contains(string(used.output), hosts[7]) {
					b.Fatalf("%s is slow, and the output is:\n%s", hosts[7], used.output)
				}
				b.ReportMetric(used.cpu.Seconds(), "cpu-s")
				b.ReportMetric(used.peakMB, "peak-MB")
			})
		}
	}
}

// standIn takes the place of all_reduce_perf. Its first task prints the log that was prepared for the step's hosts.
// While MEET is set, it first waits for so many runs to have begun, which they can only if they run at once.
const standIn = `#!/bin/bash
[ "$SLURM_PROCID" = 0 ] || exit 0
pair=$(scontrol show hostnames "$SLURM_STEP_NODELIST" | paste -sd+)
if [ -n "$MEET" ]; then
	touch "$PREPARED/$pair.begun"
	for try in $(seq 300); do
		[ "$(ls "$PREPARED" | grep -c begun)" -ge "$MEET" ] && break
		[ "$try" = 300 ] && exit 1
		sleep 0.1
	done
fi
log=$PREPARED/$pair.$NCCL_IB_HCA.log
[ -e "$log" ] || log=$PREPARED/$pair.log
cat "$log"
grep -q 'Avg bus' "$log"
`

// TestFleetPlanOnSlurm submits the scripts of fleet --plan to a Slurm of its own, and follows the advice that fleet then gives.
func TestFleetPlanOnSlurm(t *testing.T) {
	if os.Getenv("NCCLSCOPE_SLURM") == "" {
		t.Skip("set NCCLSCOPE_SLURM=1 to start a real Slurm; it needs root, and Debian's slurm-wlm and munge")
	}
	job := fixtures.Job{Nodes: 6}
	program, prepared, slurm := build(t), t.TempDir(), startSlurm(t, job)
	logs := map[string]string{"all_reduce_perf": standIn}
	for i := range job.Nodes {
		for j := range i {
			pair := fleettest.Run{Hosts: []string{job.Host(j), job.Host(i)}, GPUs: 1}
			name := strings.Join(pair.Hosts, "+")
			if name != "node05+node06" { // which fails
				pair.BusBW = fleettest.SlowWith("node03", 30, 48)(job.Host(j), job.Host(i))
			}
			logs[name+".log"] = pair.String()
			pair.BusBW = fleettest.SlowWith("node02", 30, 48)(job.Host(j), job.Host(i))
			logs[name+".=mlx5_1.log"] = pair.String()
			pair.BusBW = 48
			logs[name+".=mlx5_0.log"] = pair.String()
		}
	}
	if err := fleettest.Write(prepared, logs); err != nil {
		t.Fatal(err)
	}
	if err := os.Chmod(filepath.Join(prepared, "all_reduce_perf"), 0o755); err != nil {
		t.Fatal(err)
	}
	shell := func(work, script string) []byte {
		cmd := slurm.command("timeout", "240", "bash", "-ec", script)
		cmd.Dir, cmd.Env = work, append(cmd.Env, "PREPARED="+prepared, "PATH="+filepath.Dir(program)+":"+prepared+":"+os.Getenv("PATH"))
		return run(t, cmd).output
	}
	check := func(work string, runs int, want ...string) *ncclscope.Fleet {
		t.Helper()
		var result ncclscope.Result
		if err := json.Unmarshal(shell(work, "ncclscope fleet . --format json"), &result); err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, f := range result.Findings {
			if f.Kind == "fleet" {
				got = append(got, f.Rule+" "+strings.Join(f.Hosts, " "))
			}
		}
		if !slices.Equal(got, want) || len(result.Fleet.Runs) != runs {
			t.Fatalf("%d runs gave %q; want %d and %q:\n%s", len(result.Fleet.Runs), got, runs, want, shell(work, "ncclscope fleet ."))
		}
		return result.Fleet
	}
	const submit = "ncclscope fleet --gpus-per-node 1 %s > pairs.sh; sbatch --wait pairs.sh"

	work := t.TempDir()
	shell(work, fmt.Sprintf(submit, "--plan 'node[01-06]'"))
	check(work, 15, "slow-host node03", "slow-link node05 node06")

	// One round leaves a doubt, which the runs that fleet asks for must settle.
	work = t.TempDir()
	shell(work, "export MEET=3 NCCL_IB_TC=106; "+fmt.Sprintf(submit, "--plan 'node[01-06]' --rounds 1"))
	doubts := check(work, 3, "slow-host node03 node04").Doubts
	shell(work, strings.Join(doubts[0].Commands, "\n"))
	if drain := check(work, 5, "slow-host node03").HostsWith(ncclscope.HostDrain); !slices.Equal(drain, []string{"node03"}) {
		t.Errorf("to drain: %q", drain)
	}
	shell(work, `scontrol update NodeName="$(ncclscope gate . --drain)" State=DRAIN Reason=nccl`)
	if drained := shell(work, "sinfo --noheader --states=drain --format=%N"); string(drained) != "node03\n" {
		t.Errorf("Slurm has drained %q", drained)
	}

	work = t.TempDir()
	shell(work, fmt.Sprintf(submit, "--plan 'node[01-02,04-06]' --rounds 3 --rails mlx5_0,mlx5_1"))
	check(work, 12, "slow-rail node02")
}
