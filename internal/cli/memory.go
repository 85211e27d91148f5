package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// memoryAim is what the program stays under for as long as the job fits in it: login nodes are shared.
	memoryAim = 464 << 20
	// largeStart is what only a large job has kept by the first collection.
	largeStart = 16 << 20
)

// TuneMemory sets the garbage collector for a program that keeps most of what it allocates: it runs seldom
// until memory nears memoryAim, and for a job that does not fit allows half as much again as is live. GOGC and GOMEMLIMIT win.
func TuneMemory() {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	debug.SetGCPercent(1000)
	followLiveHeap(struct{}{})
}

// followLiveHeap sets the limit, and has the next collection call it again.
func followLiveHeap(struct{}) {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	live := int64(sample[0].Value.Uint64())
	if live > largeStart {
		debug.SetGCPercent(-1)
	}
	switch {
	case live > memoryAim*5/6:
		debug.SetMemoryLimit(live * 3 / 2)
	case live > memoryAim/4:
		debug.SetMemoryLimit(memoryAim)
	default:
		// The next collection may have ten times the work of the last, and the heap grows meanwhile.
		debug.SetMemoryLimit(memoryAim * 7 / 8)
	}
	runtime.AddCleanup(new(*byte), followLiveHeap, struct{}{})
}
