package ncclscope_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ncclscope/ncclscope"
)

func TestExamineLeavesTheJobAsItIs(t *testing.T) {
	options := ncclscope.Options{Channels: &ncclscope.ChannelSelection{}}
	job, _, err := ncclscope.Load(t.Context(), []string{"fixtures/no-gdr"}, options)
	if err != nil {
		t.Fatal(err)
	}
	var saved [2]any
	for i := range saved {
		result, err := ncclscope.Examine(job, options)
		if err != nil {
			t.Fatal(err)
		}
		saved[i] = asJSON(t, result)
	}
	if diff := cmp.Diff(saved[0], saved[1]); diff != "" {
		t.Errorf("a second look at the job differs from the first:\n%s", diff)
	}
}
