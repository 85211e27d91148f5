package ncclscope

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/ncclscope/ncclscope/internal/parallel"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/predict"
	"github.com/ncclscope/ncclscope/replay"
	"github.com/ncclscope/ncclscope/topo"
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

func (e *engines) on(cluster *topo.Cluster) *engine {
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

// fingerprint is equal for clusters that differ only in where the inputs state their values.
func fingerprint(cluster *topo.Cluster) [sha256.Size]byte {
	hash := sha256.New()
	machines := map[*topo.Machine]int{}
	for _, group := range cluster.Groups {
		if machines[group.Machine] == 0 {
			machines[group.Machine] = len(machines) + 1
			fmt.Fprintln(hash, *group.Machine, group.Searches)
		}
		fmt.Fprintln(hash, machines[group.Machine], group.Count)
	}
	// A replay names hosts only to tell kinds of machine apart. So the runs of a fleet share one, whatever their hosts.
	if len(machines) > 1 {
		for _, group := range cluster.Groups {
			fmt.Fprintln(hash, strings.Join(group.Hosts, " "))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(cluster.Env)) {
		fmt.Fprintln(hash, name, cluster.Env[name].Value)
	}
	rest := *cluster
	rest.Groups, rest.Env, rest.Assumptions = nil, nil, nil
	// The logged rings and trees are large, and those of one communicator are one slice.
	fmt.Fprintf(hash, "%p %p", rest.Stated.Rings, rest.Stated.Trees)
	rest.Stated.Rings, rest.Stated.Trees = nil, nil
	fmt.Fprintln(hash, rest)
	return [sha256.Size]byte(hash.Sum(nil))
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
