package parallel

import (
	"sync/atomic"
	"testing"
)

func TestEachNumberIsTakenOnce(t *testing.T) {
	for _, count := range []int{0, 1, 2, 33, 1000, 4097} {
		calls := make([]atomic.Int32, count)
		Each(count, func(i int) { calls[i].Add(1) })
		Tasks(count, func(i int) { calls[i].Add(100) })
		for i := range calls {
			if n := calls[i].Load(); n != 101 {
				t.Fatalf("of %d numbers, %d was taken %d times by Each and %d by Tasks", count, i, n%100, n/100)
			}
		}
	}
}
