// Package replay runs the steps of NCCL's algorithms over a cluster's links, and says how long they should take.
package replay

import (
	"github.com/ncclscope/ncclscope/internal/opaque"
	replayer "github.com/ncclscope/ncclscope/internal/replay"
	"github.com/ncclscope/ncclscope/predict"
)

// Engine replays operations on one plan. New makes one.
type Engine opaque.Of[replayer.Engine]

type (
	// Operation is one call of a collective.
	Operation = replayer.Operation
	// Outcome is the result of one replay. Its bandwidths are busbw, in GB/s.
	Outcome = replayer.Outcome
	// Limit is what keeps an operation from going faster.
	Limit = replayer.Limit
	// Alternative is the replay of an algorithm that the plan did not choose, but that no input rules out.
	Alternative = replayer.Alternative
)

// New returns an engine for the plan's cluster.
func New(plan *predict.Plan) (*Engine, error) {
	engine, err := replayer.New(opaque.Open(plan))
	if err != nil {
		return nil, err
	}
	return opaque.Seal[Engine](engine), nil
}

// Run replays one operation.
func (e *Engine) Run(op Operation) (Outcome, error) { return opaque.Open(e).Run(op) }
