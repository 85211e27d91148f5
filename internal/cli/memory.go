package cli

import (
	"os"
	"runtime/debug"
)

// memoryLimit keeps the program under 512 MB for as long as the job fits: login nodes are shared.
const memoryLimit = 462 << 20

// TuneMemory sets the garbage collector for a program that keeps most of what it allocates:
// it runs seldom until memory nears the limit. GOGC and GOMEMLIMIT win.
func TuneMemory() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		// After the first real collection, at 64 MB, a large job's next one is that at the limit.
		debug.SetGCPercent(1600)
		debug.SetMemoryLimit(memoryLimit)
	}
}
