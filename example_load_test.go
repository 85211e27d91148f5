package ncclscope_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/parse"
)

// Load gives the model of a job. It can be examined, and it tells what the same nodes should measure at another scale.
func ExampleLoad() {
	job, _, err := ncclscope.Load(context.Background(), []string{"fixtures/healthy"}, ncclscope.Options{})
	if err != nil {
		log.Fatal(err)
	}
	result, err := ncclscope.Examine(job, ncclscope.Options{Channels: &ncclscope.ChannelSelection{}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(*result.Benchmarks[0].Standing, result.Channels.Routes[0].Kind)

	cluster, err := job.WhatIf(16)
	if err != nil {
		log.Fatal(err)
	}
	prediction, err := ncclscope.Predict(cluster, parse.AllReduce, []int64{8 << 30})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(*prediction.Ranks)
	// Output:
	// normal ring
	// 128
}
