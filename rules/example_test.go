package rules_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/ncclscope/ncclscope/rules"
	"github.com/ncclscope/ncclscope/topo"
)

func ExampleCheck() {
	const pasted = `
elm1:41:52 [0] NCCL INFO Channel 00/0 : 8[0] -> 0[0] [receive] via NET/IB/0/GDRDMA
elm2:77:90 [0] NCCL INFO Channel 00/0 : 0[0] -> 8[0] [receive] via NET/IB/0
`
	summary, err := topo.Summarize(context.Background(), "ticket.txt", strings.NewReader(pasted))
	if err != nil {
		log.Fatal(err)
	}
	cause := rules.Check(topo.Join([]*topo.Summary{summary}, topo.Hints{}), nil)[0]
	fmt.Println(cause.Severity, cause.Rule, cause.Evidence[0])
	fmt.Println(cause.Message)
	// Output:
	// error gdr-missing-on-node ticket.txt:3
	// elm2 has no GPUDirect RDMA
}
