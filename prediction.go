package ncclscope

import (
	"errors"

	"github.com/ncclscope/ncclscope/internal/calibration"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/replay"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

const outsideTheModel = "Outside the model: congestion and routing in the fabric, which take more as the job grows."

// Predict returns what nccl-tests should measure on a cluster, at each size. Job.WhatIf gives the cluster.
func Predict(cluster *topo.Cluster, collective parse.Collective, sizes []int64) (Benchmark, error) {
	return predictWith(calibration.Value, cluster, collective, sizes)
}

func predictWith(constants func(name string) float64, cluster *hardware.Cluster, collective parse.Collective, sizes []int64) (Benchmark, error) {
	if cluster.Ranks() < 2 {
		return Benchmark{}, errors.New("one GPU has nobody to communicate with; ask for more nodes or ranks")
	}
	engine := newEngines().on(cluster)
	if engine.err == nil {
		engine.replayer, engine.err = replay.NewCalibrated(engine.plan, constants)
	}
	outcomes, err := engine.sweep(collective, sizes)
	if err != nil {
		return Benchmark{}, err
	}
	prediction := Benchmark{Collective: &collective, Hosts: []string{}, Rows: make([]Row, len(sizes))}
	for i, bytes := range sizes {
		if prediction.Rows[i].Bytes = bytes; prediction.KeyRow == nil || bytes > sizes[*prediction.KeyRow] {
			prediction.KeyRow = &i
		}
	}
	prediction.addExpectation(cluster, engine.caveats(), outcomes, outcomes)
	prediction.Assumptions = append(prediction.Assumptions, outsideTheModel)
	return prediction, nil
}
