// Package fleettest writes the output of made-up nccl-tests runs, for tests and benchmarks of fleets.
package fleettest

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"

	"github.com/ncclscope/ncclscope/parse"
)

// Run is one sweep of all_reduce on H100s, up to 8 GiB.
type Run struct {
	Hosts []string
	GPUs  int // on each host; 8 if zero
	// BusBW is what the largest size reaches. With 0 the run fails before its first row.
	BusBW float64
	// Variables are written as a command line before the table: "NCCL_ALGO=Tree".
	Variables string
	Sizes     int // the number of rows, each twice the size of the last; 6 if zero
}

// String returns what the run printed.
func (r Run) String() string {
	const largest = int64(8 << 30)
	gpus, sizes := cmp.Or(r.GPUs, 8), cmp.Or(r.Sizes, 6)
	ranks, smallest := gpus*len(r.Hosts), largest>>(sizes-1)
	var text strings.Builder
	if r.Variables != "" {
		fmt.Fprintf(&text, "+ env %s srun all_reduce_perf\n", r.Variables)
	}
	text.WriteString("# nccl-tests version 2.17.6 nccl-headers=22707 nccl-library=22707\n# Collective test starting: all_reduce_perf\n")
	fmt.Fprintf(&text,
		"# nThread 1 nGpus 1 minBytes %d maxBytes %d step: 2(factor) warmup iters: 5 iters: 20 agg iters: 1 "+
			"validation: 1 graph: 0\n#\n# Using devices\n", smallest, largest)
	firstPID := 1000 + int(crc32.ChecksumIEEE(fmt.Append(nil, r.Hosts, r.Variables))%4_000_000)
	for rank := range ranks {
		fmt.Fprintf(&text, "#  Rank %2d Group  0 Pid %6d on %s device %2d [0000:%x8:00] NVIDIA H100 80GB HBM3\n",
			rank, firstPID+rank, r.Hosts[rank/gpus], rank%gpus, 1+rank%gpus)
	}
	text.WriteString("#\n#       size         count      type   redop    root     time   algbw   busbw #wrong     time   algbw   busbw #wrong\n")
	if r.BusBW == 0 {
		fmt.Fprintf(&text,
			"%s: Test NCCL failure common.cu:401 'remote process exited or there was a network error / '\n", r.Hosts[0])
		return text.String()
	}
	const latencyMicros = 30
	factor := parse.AllReduce.BusFactor(ranks)
	for bytes := smallest; bytes <= largest; bytes *= 2 {
		transfer := factor * float64(largest) / r.BusBW / 1e3
		micros := latencyMicros + (transfer-latencyMicros)*float64(bytes)/float64(largest)
		algbw := float64(bytes) / micros / 1e3
		half := fmt.Sprintf(" %8.1f %7.2f %7.2f      0", micros, algbw, algbw*factor)
		fmt.Fprintf(&text, "%12d  %12d     float     sum      -1%s%s\n", bytes, bytes/4, half, half)
	}
	fmt.Fprintf(&text, "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : %.4f\n#\n", r.BusBW)
	return text.String()
}

// Hosts names so many hosts: gpu01, gpu02 and on.
func Hosts(count int) []string {
	hosts := make([]string, count)
	for i := range hosts {
		hosts[i] = fmt.Sprintf("gpu%0*d", max(2, len(fmt.Sprint(count))), i+1)
	}
	return hosts
}

// AllPairs returns the log of each pair by its file's name. It asks a function for each pair's bandwidth.
func AllPairs(hosts []string, busbw func(a, b string) float64) map[string]string {
	logs := map[string]string{}
	for i, b := range hosts {
		for _, a := range hosts[:i] {
			logs[a+"+"+b+".log"] = Run{Hosts: []string{a, b}, BusBW: busbw(a, b)}.String()
		}
	}
	return logs
}

// SlowWith returns a function for AllPairs that gives one figure to the pairs of a host, and another to the rest.
func SlowWith(host string, slow, usual float64) func(a, b string) float64 {
	return func(a, b string) float64 {
		if a == host || b == host {
			return slow
		}
		return usual
	}
}

// Write saves files in a folder.
func Write(folder string, files map[string]string) error {
	for name, text := range files {
		path := filepath.Join(folder, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}
