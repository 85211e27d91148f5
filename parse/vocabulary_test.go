package parse_test

import (
	"testing"

	"github.com/ncclscope/ncclscope/parse"
)

func TestBusFactor(t *testing.T) {
	for collective, want := range map[parse.Collective]float64{
		parse.AllReduce: 1.875, parse.AllGather: 0.9375, parse.AllToAll: 0.9375, parse.Broadcast: 1, parse.SendRecv: 1,
	} {
		if got := collective.BusFactor(16); got != want {
			t.Errorf("%s on 16 ranks: %g, want %g", collective, got, want)
		}
	}
}
