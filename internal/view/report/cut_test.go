package report

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/topo"
)

// Repeated connection lines reach classify without records, and must not be confused with the application's.
func TestRepeatedConnectionsAreKeptAndTheApplicationIsNot(t *testing.T) {
	var lines []string
	for channel := range 6 {
		for rank := range 3 {
			lines = append(lines, fmt.Sprintf("oak:%d:%[1]d [%d] NCCL INFO Channel %02d/0 : %[2]d[%[2]d] -> %[4]d[0] [send] via NET/IB/0/GDRDMA", 700+rank, rank, channel, 8+rank))
		}
		if channel == 2 || channel == 5 {
			lines = append(lines, "the application's secret")
		}
	}
	fates, err := classify(t.Context(), &topo.Input{Input: summary.Input{Path: "job.log"}}, strings.NewReader(strings.Join(lines, "\n")+"\n"))
	if err != nil {
		t.Fatal(err)
	}
	for i, line := range lines {
		want := applicationLine
		if strings.Contains(line, "NCCL INFO") {
			want = messageLine
		}
		if got := fates.of(i + 1); got != want {
			t.Errorf("line %d, %q, has fate %d and not %d", i+1, line, got, want)
		}
	}
}
