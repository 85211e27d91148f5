// Package parallel spreads independent pieces of work over the cores.
package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// Each is Tasks for pieces as small as a rank or a host. Neighbours tend to lie
// together in memory, so a core takes a run of them, and a few are not worth waking one for.
func Each(count int, do func(i int)) {
	const run = 256
	Tasks((count+run-1)/run, func(task int) {
		for i := task * run; i < min(count, (task+1)*run); i++ {
			do(i)
		}
	})
}

// Tasks calls do for each number below count, and returns when all calls have.
// They run side by side, in no fixed order.
func Tasks(count int, do func(i int)) {
	if count == 1 {
		do(0)
		return
	}
	var taken atomic.Int64
	work := func() {
		for i := int(taken.Add(1)); i <= count; i = int(taken.Add(1)) {
			do(i - 1)
		}
	}
	var others sync.WaitGroup
	for range min(count, runtime.GOMAXPROCS(0)) - 1 {
		others.Go(work)
	}
	work()
	others.Wait()
}

// Map returns what convert makes of each small item, in order. The result is never nil.
func Map[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	Each(len(items), func(i int) { converted[i] = convert(items[i]) })
	return converted
}
