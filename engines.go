package ncclscope

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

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
		fmt.Fprintln(hash, machines[group.Machine], group.Count, group.Hosts)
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
	if e.err != nil {
		return nil, e.err
	}
	outcomes := make([]replay.Outcome, len(sizes))
	for i, bytes := range sizes {
		operation := replay.Operation{Collective: collective, Bytes: bytes}
		if _, done := e.outcomes[operation]; !done && bytes > 0 {
			outcome, err := e.replayer.Run(operation)
			if err != nil {
				return nil, err
			}
			e.outcomes[operation] = outcome
		}
		outcomes[i] = e.outcomes[operation]
	}
	return outcomes, nil
}

func (e *engine) caveats() []string {
	if e.plan == nil {
		return nil
	}
	return e.plan.Caveats
}
