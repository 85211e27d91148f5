package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// memoryAim is what the program stays under for as long as the job fits in it: login nodes are shared.
const memoryAim = 464 << 20

// largeStart is what only a large job has kept by the first collection. A second before memoryAim would free little.
const largeStart = 16 << 20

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
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	limit := int64(memoryAim)
	switch bytes := int64(live[0].Value.Uint64()); {
	case bytes > memoryAim*5/6:
		limit = bytes * 3 / 2
	case bytes > largeStart:
		debug.SetGCPercent(-1)
	}
	debug.SetMemoryLimit(limit)
	runtime.AddCleanup(new(*byte), followLiveHeap, struct{}{})
}
