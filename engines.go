package ncclscope

import (
	"cmp"
	"crypto/sha256"
	"sync/atomic"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/parallel"
	"github.com/ncclscope/ncclscope/internal/predict"
	"github.com/ncclscope/ncclscope/internal/replay"
	"github.com/ncclscope/ncclscope/parse"
)

// engines plans each distinct cluster once: a folder of runs holds many tables of the same one.
type engines struct {
	byCluster map[[sha256.Size]byte]*engine
}

type engine struct {
	plan     *predict.Plan
	replayer *replay.Engine
	err      error
	outcomes map[replay.Operation]replay.Outcome
}

func newEngines() *engines { return &engines{byCluster: map[[sha256.Size]byte]*engine{}} }

func (e *engines) on(cluster *hardware.Cluster) *engine {
	// A replay of unlike machines names their hosts. In a fleet that would take one for every pair.
	const mostNamed = 32
	if len(e.byCluster) >= mostNamed {
		cluster = withoutHostNames(cluster)
	}
	key := fingerprint(cluster)
	if e.byCluster[key] == nil {
		built := &engine{outcomes: map[replay.Operation]replay.Outcome{}}
		if built.plan, built.err = predict.New(cluster); built.err == nil {
			built.replayer, built.err = replay.New(built.plan)
		}
		e.byCluster[key] = built
	}
	return e.byCluster[key]
}

// sweep replays a collective at each size. The outcome for a size of 0 is zero.
func (e *engine) sweep(collective parse.Collective, sizes []int64) ([]replay.Outcome, error) {
	operations := make([]replay.Operation, len(sizes))
	for i, bytes := range sizes {
		operations[i] = replay.Operation{Collective: collective, Bytes: bytes}
	}
	return e.replay(operations)
}

// replay replays each operation. The outcome for a size of 0 is zero.
func (e *engine) replay(operations []replay.Operation) ([]replay.Outcome, error) {
	if e.err != nil {
		return nil, e.err
	}
	count := len(operations)
	outcomes, errs := make([]replay.Outcome, count), make([]error, count)
	// Like sizes share a layout, which runs one at a time. So one core works upwards, and another down to meet it.
	var taken atomic.Int32
	parallel.Tasks(min(2, count), func(end int) {
		for step := 0; int(taken.Add(1)) <= count; step++ {
			i := [...]int{step, count - 1 - step}[end]
			var done bool
			if outcomes[i], done = e.outcomes[operations[i]]; !done && operations[i].Bytes > 0 {
				outcomes[i], errs[i] = e.replayer.Run(operations[i])
			}
		}
	})
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	for i, operation := range operations {
		e.outcomes[operation] = outcomes[i]
	}
	return outcomes, nil
}

func (e *engine) caveats() []string {
	if e.replayer == nil {
		return nil
	}
	return e.replayer.Caveats()
}
