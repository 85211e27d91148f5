package ncclscope_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

func ExampleAnalyze() {
	result, err := ncclscope.Analyze(context.Background(), []string{"fixtures/no-gdr"}, ncclscope.Options{})
	if err != nil {
		log.Fatal(err)
	}
	cause := result.Findings[0]
	fmt.Println(cause.Severity, cause.Rule, cause.Hosts)
	// Output: error gdr-missing-on-node [node02]
}

func ExamplePredict() {
	var hints topo.Hints
	if err := hints.Assume("machine", "dgx-h100"); err != nil {
		log.Fatal(err)
	}
	cluster, err := topo.Join(nil, hints).WhatIf(1)
	if err != nil {
		log.Fatal(err)
	}
	prediction, err := ncclscope.Predict(cluster, parse.AllReduce, []int64{8 << 30})
	if err != nil {
		log.Fatal(err)
	}
	row := prediction.Rows[0]
	fmt.Println(*row.Algorithm, *row.ExpectedBusBW > 450)
	// Output: NVLS true
}
