package topo

import "testing"

func TestSupplyHandsEachValueOutOnce(t *testing.T) {
	var s supply[int]
	var taken [][]int
	for i := 1; i <= 100_000; i++ {
		values := s.take(1 + i%7)
		if len(values) != 1+i%7 || cap(values) != len(values) {
			t.Fatalf("asked for %d values, and got %d with room for %d", 1+i%7, len(values), cap(values))
		}
		for k := range values {
			values[k] += i
		}
		taken = append(taken, values)
	}
	for i, values := range taken {
		for _, value := range values {
			if value != i+1 {
				t.Fatalf("the values of take %d hold %d", i+1, value)
			}
		}
	}
	if s.next == nil {
		t.Error("no batch was ever made")
	}
}
