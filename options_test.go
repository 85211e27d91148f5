package ncclscope_test

import (
	"strings"
	"testing"
)

func TestOptionsOfNCCLTestsAreRead(t *testing.T) {
	const (
		banner = "# nThread 1 nGpus 2 minBytes 8 maxBytes 1048576 step: 2(factor) warmup iters: 5 iters: 20 "
		plain  = banner + "agg iters: 1 validation: 1 graph: 0 unalign: 0\n"
		head   = "#  size  count  type  redop  root  time  algbw  busbw  #wrong  time  algbw  busbw  #wrong\n"
		row    = "  1048576  524288  half  max  -1  104.86  10.00  10.00  0  104.86  10.00  10.00  0\n"
	)
	cpuTimes := strings.NewReplacer(" time", " cputime", "104.86", "4.10").Replace(head + row)
	for want, output := range map[string]string{
		"-g 2":              plain + head + row,
		"-g 2 -G -m 4 -u 3": banner + "agg iters: 4 validation: 1 graph: 20 unalign: 3\n" + head + row,
		"-g 2 -z":           plain + "# Blocking Enabled: wait and barrier after each inner iteration (-m) \n" + head + row,
		"-g 2 -C 1":         plain + cpuTimes,
		"-g 2 -R -D 3":      "$ ./all_reduce_perf -g 2 -R2 --device_implementation=3\n" + plain + head + row,
		"-z -m 2":           "$ ./all_reduce_perf -z 0 -z 1 --agg_iters 2\n" + head + row,
	} {
		b := analyzeText(t, output).Benchmarks[0]
		if got := strings.Join(b.Options, " "); got != want || *b.Datatype != "half" || *b.ReduceOp != "max" {
			t.Errorf("got %q with %s %s, want %q with half max", got, *b.Datatype, *b.ReduceOp, want)
		}
		within(t, "the time with "+want, b.Rows[0].MeasuredMicros, 104.8, 104.9)
	}
}

func TestCPUTimesLeaveThePrintedBandwidth(t *testing.T) {
	rows := analyzeText(t, `# nThread 1 nGpus 2 minBytes 8 maxBytes 1048576 step: 2(factor) warmup iters: 5 iters: 20
#  size  count  type  redop  root  cputime  algbw  busbw  #wrong  cputime  algbw  busbw  #wrong
        8       2  float  sum  -1  4.10   0.00   0.00  0  4.10  0.00  0.00  0
      512     128  float  sum  -1  4.10   0.05   0.05  0  4.10  0.05  0.05  0
  1048576  262144  float  sum  -1  4.10  10.00  10.00  0
`).Benchmarks[0].Rows
	for i, printed := range []float64{0, 0.05, 10} {
		within(t, "busbw", rows[i].MeasuredBusBW, printed, printed)
	}
	if rows[1].MeasuredMicros != nil || rows[2].InPlaceBusBW != nil {
		t.Error("a time that cannot be told, or a half that is cut off, has a figure")
	}
}
