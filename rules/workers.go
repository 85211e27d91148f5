package rules

import (
	"fmt"

	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/topo"
)

func workersOf(processes []*topo.Process) []topo.Worker {
	parties := make([]topo.Worker, len(processes))
	for i, process := range processes {
		parties[i] = process.Worker(-1)
	}
	return parties
}

func workersOfWarns(complaints []*warn) []topo.Worker {
	parties := make([]topo.Worker, len(complaints))
	for i, c := range complaints {
		parties[i] = c.who
	}
	return parties
}

func workersOfEvents(reports []topo.Event) []topo.Worker {
	parties := make([]topo.Worker, len(reports))
	for i, r := range reports {
		parties[i] = r.Who
	}
	return parties
}

// nameWorkers returns "ranks 4-7 on node2" for a headline, and whether that is a plural.
func nameWorkers(parties []topo.Worker) (name string, count int) {
	distinct := groupBy(parties, func(p topo.Worker) topo.Worker { return p })
	culprits := blame(parties)
	switch {
	case len(distinct) == 1:
		return parties[0].Name(), 1
	case len(culprits.Ranks) == len(parties):
		return "ranks " + words.Ranks(culprits.Ranks) + atHosts(culprits.Hosts), len(distinct)
	default:
		return fmt.Sprintf("%d processes%s", len(distinct), atHosts(culprits.Hosts)), len(distinct)
	}
}

func hostsOfProcesses(processes []*topo.Process) []string {
	return blame(workersOf(topo.OnePerHost(processes))).Hosts
}

type hostAndPID struct {
	host string
	pid  int
}
