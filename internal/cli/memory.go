package cli

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// memoryLimit keeps the program under 512 MB for as long as the job fits: login nodes are shared.
	memoryLimit = 462 << 20
	// A job that keeps more than mostThatFits leaves the collector so little room that it would run without a pause.
	mostThatFits = memoryLimit * 5 / 6
)

// TuneMemory sets the garbage collector for a program that keeps most of what it allocates:
// it runs seldom until memory nears the limit. GOGC and GOMEMLIMIT win.
func TuneMemory() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		// After the first real collection, at 64 MB, a large job's next one is that at the limit.
		debug.SetGCPercent(1600)
		debug.SetMemoryLimit(memoryLimit)
		afterNextCollection(liftLimitIfOutgrown)
	}
}

func liftLimitIfOutgrown() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	if metrics.Read(live); live[0].Value.Uint64() <= mostThatFits {
		afterNextCollection(liftLimitIfOutgrown)
		return
	}
	debug.SetGCPercent(50)
	debug.SetMemoryLimit(math.MaxInt64)
}

func afterNextCollection(do func()) {
	runtime.AddCleanup(new(*byte), func(do func()) { do() }, do)
}
