package bench

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/ncclscope/ncclscope/internal/tracegen"
)

// BenchmarkLargeTrace reads one rank's trace of 1 GB. One is mostly Python frames, as with with_stack=True,
// and the other is nothing but kernels and their launches, which is the most that a trace can make us keep.
func BenchmarkLargeTrace(b *testing.B) {
	for _, c := range []struct {
		name string
		job  tracegen.Job
	}{
		{"Frames", tracegen.Job{Nodes: 1, TensorParallel: 1, Steps: 80, Layers: 32, KernelsPerLayer: 40, Frames: 26}},
		{"Kernels", tracegen.Job{Nodes: 1, TensorParallel: 1, Steps: 415, Layers: 32, KernelsPerLayer: 100}},
	} {
		b.Run(c.name, func(b *testing.B) {
			dir := generate(b, func(dir string) error { return tracegen.Simulate(c.job).WriteFolder(dir, 0) })
			file, err := os.Stat(filepath.Join(dir, "rank0.json"))
			if err != nil {
				b.Fatal(err)
			}
			used := sideBySide(b, []string{"grep", "-rc", "ncclDevKernel", dir}, []string{build(b), "analyze", dir})
			grep, ours := used[0], used[1]
			if !bytes.Contains(ours.output, []byte("all_reduce")) {
				b.Fatalf("no operation is listed:\n%s", ours.output)
			}
			b.ReportMetric(ours.wall.Seconds()/grep.wall.Seconds(), "x-grep")
			b.ReportMetric(ours.wall.Seconds(), "s")
			b.ReportMetric(float64(file.Size())/1e6, "input-MB")
			b.ReportMetric(ours.peakMB, "MB")
		})
	}
}
