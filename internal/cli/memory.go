package cli

import (
	"math"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// memoryAim is what the program stays under for as long as the job fits in it: login nodes are shared.
	memoryAim = 456 << 20
	// largeStart is what only a large job has kept by the first collection.
	largeStart = 16 << 20
	// With nearlyFull bytes live, a job that keeps most of what it allocates will not fit; with full, none will. They lie just
	// above what the benchmarks' 131,072 ranks have live: 355 MiB once read, and 385 while much is being freed.
	nearlyFull, full = 372 << 20, 400 << 20
)

// TuneMemory sets the garbage collector for a program that keeps most of what it allocates: it runs seldom
// until memory nears memoryAim, and as it does by default for a job that does not fit. GOGC and GOMEMLIMIT win.
func TuneMemory() {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	debug.SetGCPercent(1000)
	// The first collection near the limit may have ten times the work of the last, and the heap grows meanwhile.
	debug.SetMemoryLimit(memoryAim * 7 / 8)
	go followCollections()
}

// collection is the heap after the collector has run.
type collection struct{ live, allocated uint64 }

// outgrows reports whether further collections would be in vain.
func (c collection) outgrows(earlier collection) bool {
	keptMost := c.live > earlier.live+(c.allocated-earlier.allocated)*2/3
	return c.live > full || c.live > nearlyFull && keptMost
}

// followCollections polls, since a cleanup may not run until the next collection has begun.
func followCollections() {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	var last collection
	for range time.Tick(20 * time.Millisecond) {
		metrics.Read(samples)
		now := collection{samples[0].Value.Uint64(), samples[1].Value.Uint64()}
		switch {
		case now.live == last.live:
			continue
		case now.outgrows(last):
			debug.SetGCPercent(100)
			debug.SetMemoryLimit(math.MaxInt64)
			return
		case now.live > memoryAim/4:
			debug.SetMemoryLimit(memoryAim)
			fallthrough
		case now.live > largeStart:
			debug.SetGCPercent(-1)
		}
		last = now
	}
}
