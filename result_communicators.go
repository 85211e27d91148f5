package ncclscope

import (
	"slices"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/parse"
)

// Communicator is a group of ranks.
type Communicator struct {
	ID         *string           `json:"id"` // nil for the connections that cannot be attributed
	Ranks      *int              `json:"nranks"`
	RanksSeen  int               `json:"ranks_seen"`
	Nodes      *int              `json:"nodes"`
	Transports []parse.Transport `json:"transports"`
	Channels   *int              `json:"channels"`
	// NVLSChannels is nil where the version does not print the count.
	NVLSChannels *int `json:"nvls_channels"`
	// Group describes the process group, where traces show it: "the mesh_dp group of ranks 0,8".
	Group *string `json:"group"`
	// Workload lists the logged operations with their expected time, the costliest first, where no benchmark ran on it.
	// Of communicators that are alike, only the first has it.
	Workload []Workload `json:"workload"`
	// Assumptions are those of the Workload.
	Assumptions []string `json:"assumptions"`
}

func describeCommunicator(c *model.Communicator) Communicator {
	described := Communicator{
		ID: nonZero(c.ID), Ranks: known(c.Size), RanksSeen: len(c.Ranks), Nodes: known(c.Nodes), Workload: []Workload{},
		Assumptions: []string{},
	}
	described.Transports = []parse.Transport{}
	for _, rank := range c.Ranks {
		for i := range rank.Connections {
			if transport := rank.Connections[i].Route.Transport; transport != "" && !slices.Contains(described.Transports, transport) {
				described.Transports = append(described.Transports, transport)
			}
		}
	}
	slices.Sort(described.Transports)
	if counts := c.Counts; counts.Known() {
		described.Channels = &counts.Value.Coll
		if counts.Value.NVLS >= 0 {
			described.NVLSChannels = &counts.Value.NVLS
		}
	}
	return described
}
