package replay_test

import (
	"fmt"
	"log"

	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/predict"
	"github.com/ncclscope/ncclscope/replay"
	"github.com/ncclscope/ncclscope/topo"
)

func Example() {
	var hints topo.Hints
	if err := hints.Assume("machine", "dgx-h100"); err != nil {
		log.Fatal(err)
	}
	cluster, err := topo.Join(nil, hints).WhatIf(16)
	if err != nil {
		log.Fatal(err)
	}
	plan, err := predict.New(cluster)
	if err != nil {
		log.Fatal(err)
	}
	engine, err := replay.New(plan)
	if err != nil {
		log.Fatal(err)
	}
	outcome, err := engine.Run(replay.Operation{Collective: parse.AllGather, Bytes: 16 << 30})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s reaches about %.0f GB/s, limited by %s\n", outcome.Choice.Algorithm, 100*float64(int(outcome.BusBandwidth/100+0.5)), outcome.Limit.Summary)
	// Output: Ring reaches about 400 GB/s, limited by the network ports
}
