package rules

import (
	"fmt"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/words"
)

func workersOf(processes []*model.Process) []model.Worker {
	workers := make([]model.Worker, len(processes))
	for i, process := range processes {
		workers[i] = process.Worker(-1)
	}
	return workers
}

func workersOfWarns(warns []*warn) []model.Worker {
	workers := make([]model.Worker, len(warns))
	for i, c := range warns {
		workers[i] = c.Who
	}
	return workers
}

func workersOfEvents(reports []model.Event) []model.Worker {
	workers := make([]model.Worker, len(reports))
	for i, r := range reports {
		workers[i] = r.Who
	}
	return workers
}

// nameWorkers returns "ranks 4-7 on node2" for a headline, and whether that is a plural.
func nameWorkers(workers []model.Worker) (name string, count int) {
	distinct := groupBy(workers, func(p model.Worker) model.Worker { return p })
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

func hostsOfProcesses(processes []*model.Process) []string {
	return blame(workersOf(model.OnePerHost(processes))).Hosts
}
