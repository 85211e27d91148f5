// Package predict says what NCCL chooses on a cluster: the algorithm, the protocol and the channels.
package predict

import (
	"github.com/ncclscope/ncclscope/internal/opaque"
	planner "github.com/ncclscope/ncclscope/internal/predict"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

// Plan is what NCCL sets up on a cluster before the first operation: its rings, trees and costs. New makes one.
type Plan opaque.Of[planner.Plan]

// Choice is how NCCL runs one operation.
type Choice = planner.Choice

// New plans as the cluster's release of NCCL would.
func New(cluster *topo.Cluster) (*Plan, error) {
	plan, err := planner.New(cluster)
	if err != nil {
		return nil, err
	}
	return opaque.Seal[Plan](plan), nil
}

// Choose returns NCCL's choice for a collective of the size that nccl-tests prints.
func (p *Plan) Choose(collective parse.Collective, bytes int64) (Choice, error) {
	return opaque.Open(p).Choose(collective, bytes)
}
