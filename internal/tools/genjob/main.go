// Command genjob writes a synthetic job of package fixtures into a folder, or its log to standard output.
//
//	go run ./internal/tools/genjob -nodes 16384 -fault no-gdr-on-node -by-host -o big
package main

import (
	"flag"
	"fmt"
	"os"

	"github.com/ncclscope/ncclscope/fixtures"
)

func main() {
	var job fixtures.Job
	flag.StringVar((*string)(&job.Machine), "machine", "", "a100 (the default), h100 or l40s")
	flag.IntVar(&job.Nodes, "nodes", 0, "the number of nodes (default 2)")
	flag.StringVar(&job.Version, "nccl", "", "NCCL's version (default 2.21.5)")
	flag.StringVar((*string)(&job.Fault), "fault", "",
		"no-gdr-on-node, no-gdr, sockets, forced-ll128, wrong-results, half-bandwidth, cut-off, crash or straggler")
	flag.StringVar(&job.Collective, "collective", "",
		"all_reduce (the default), all_gather, reduce_scatter or alltoall")
	flag.IntVar(&job.Operations, "operations", 0, "COLL lines for each rank")
	flag.BoolVar(&job.Interleaved, "interleaved", false, "have the ranks take turns line by line")
	flag.Uint64Var(&job.Seed, "seed", 0, "varies pids, pointers and noise")
	flag.StringVar(&job.HostPrefix, "hosts", "", "what host names start with (default node)")
	byHost := flag.Bool("by-host", false, "with -o, write one log for each host")
	byRank := flag.Bool("by-rank", false, "with -o, write one log for each rank")
	dir := flag.String("o", "", "the folder to write; without it, the log goes to standard output")
	flag.Parse()

	var err error
	switch {
	case *dir == "":
		err = job.WriteLog(os.Stdout)
	case *byHost:
		err = job.WriteDirByHost(*dir)
	case *byRank:
		err = job.WriteDirByRank(*dir)
	default:
		err = job.WriteDir(*dir)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "genjob:", err)
		os.Exit(1)
	}
}
