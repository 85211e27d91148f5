package predict_test

import (
	"fmt"
	"log"

	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/predict"
	"github.com/ncclscope/ncclscope/topo"
)

func Example() {
	// An H100 and a 400 Gb/s NIC under one PCIe Gen5 switch.
	underSwitch := topo.Slot{Bridge: 0, GTps: 32, Width: 16}
	machine := &topo.Machine{
		CPUs:    []topo.CPU{{Arch: "x86_64", Vendor: "GenuineIntel"}},
		Bridges: []topo.Bridge{{Slot: topo.Slot{Bridge: -1, GTps: 32, Width: 16}}},
		GPUs:    []topo.GPU{{Slot: underSwitch, SM: 90, GDR: true}},
		NICs:    []topo.NIC{{Slot: underSwitch, Gbps: 400, GDR: true}},
	}
	plan, err := predict.New(&topo.Cluster{
		Groups:  []topo.NodeGroup{{Machine: machine, Count: 64}},
		Version: parse.NewVersion(2, 27, 7),
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, bytes := range []int64{1 << 10, 1 << 30} {
		choice, err := plan.Choose(parse.AllReduce, bytes)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(bytes, choice.Algorithm, choice.Protocol)
	}
	// Output:
	// 1024 Tree LL
	// 1073741824 Ring Simple
}
