package model

import (
	"slices"
	"testing"

	"github.com/ncclscope/ncclscope/internal/message"
)

func TestCPUsOfAnAffinity(t *testing.T) {
	for text, want := range map[string][]int{
		"Setting affinity for GPU 1 to 0f":               {0, 1, 2, 3},
		"Setting affinity for GPU 1 to 01,00000002":      {1, 32},
		"Setting affinity for GPU 1 to 0-2,64":           {0, 1, 2, 64},
		"Setting affinity for GPU 1 to 10,58":            {10, 58},
		"Affinity for GPU 1 is 12. (GPU affinity = 0-9)": {12},
		"Setting affinity for GPU 1 to 0-99999999":       nil,
	} {
		if got := new(cpuSets).of(message.Identify(text), false); !slices.Equal(got, want) {
			t.Errorf("%q: got CPUs %v, want %v", text, got, want)
		}
	}
}
