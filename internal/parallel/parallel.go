// Package parallel spreads independent pieces of work over the cores.
package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// Each calls do for each number below count, and returns when all calls have. They run side by side, in no fixed order.
func Each(count int, do func(i int)) {
	workers := min(count, runtime.GOMAXPROCS(0))
	// Neighbours tend to lie together in memory, so a worker takes a run of them.
	const runsPerWorker = 16
	run := max(1, count/max(1, workers*runsPerWorker))
	var taken atomic.Int64
	work := func() {
		for {
			end := int(taken.Add(int64(run)))
			if end-run >= count {
				return
			}
			for i := end - run; i < min(end, count); i++ {
				do(i)
			}
		}
	}
	var others sync.WaitGroup
	for range workers - 1 {
		others.Go(work)
	}
	work()
	others.Wait()
}

// Map returns what convert makes of each item, in order. The result is never nil.
func Map[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	Each(len(items), func(i int) { converted[i] = convert(items[i]) })
	return converted
}
