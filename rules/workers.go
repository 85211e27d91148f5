package rules

import (
	"fmt"

	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/topo"
)

func workersOf(processes []*topo.Process) []topo.Worker {
	workers := make([]topo.Worker, len(processes))
	for i, process := range processes {
		workers[i] = process.Worker(-1)
	}
	return workers
}

func workersOfWarns(warns []*warn) []topo.Worker {
	workers := make([]topo.Worker, len(warns))
	for i, c := range warns {
		workers[i] = c.Who
	}
	return workers
}

func workersOfEvents(reports []topo.Event) []topo.Worker {
	workers := make([]topo.Worker, len(reports))
	for i, r := range reports {
		workers[i] = r.Who
	}
	return workers
}

// nameWorkers returns "ranks 4-7 on node2" for a headline, and whether that is a plural.
func nameWorkers(workers []topo.Worker) (name string, count int) {
	distinct := groupBy(workers, func(p topo.Worker) topo.Worker { return p })
	culprits := blame(workers)
	switch {
	case len(distinct) == 1:
		return workers[0].Name(), 1
	case len(culprits.Ranks) == len(workers):
		return "ranks " + words.Ranks(culprits.Ranks) + atHosts(culprits.Hosts), len(distinct)
	default:
		return fmt.Sprintf("%d processes%s", len(distinct), atHosts(culprits.Hosts)), len(distinct)
	}
}

func hostsOfProcesses(processes []*topo.Process) []string {
	return blame(workersOf(topo.OnePerHost(processes))).Hosts
}
