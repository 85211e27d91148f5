// Gentrace writes the profiler traces of a simulated training job, one for each rank.
//
//	go run ./internal/tools/gentrace -nodes 2 -late 11 -o traces
package main

import (
	"flag"
	"log"

	"github.com/ncclscope/ncclscope/internal/tracegen"
)

func main() {
	job := tracegen.Job{Form: tracegen.WithSequence}
	flag.IntVar(&job.Nodes, "nodes", 1, "nodes of 8 GPUs")
	flag.IntVar(&job.TensorParallel, "tp", 1, "the size of a tensor parallel group: 1, 2, 4 or 8")
	flag.IntVar(&job.Steps, "steps", 3, "training steps")
	flag.IntVar(&job.Layers, "layers", 2, "layers of the model")
	flag.IntVar(&job.KernelsPerLayer, "kernels", 1, "kernels that compute a layer")
	flag.Float64Var(&job.Slowdown, "slowdown", 1, "how many times slower rank 0's transfers between nodes are")
	late := flag.Int("late", -1, "a rank whose GPU waits 8 ms for its CPU in each step")
	folder := flag.String("o", "traces", "the folder to write")
	flag.Parse()
	if *late >= 0 {
		job.LateRanks, job.LateMicros = []int{*late}, 8000
	}
	if err := tracegen.Simulate(job).WriteFolder(*folder); err != nil {
		log.Fatal(err)
	}
}
