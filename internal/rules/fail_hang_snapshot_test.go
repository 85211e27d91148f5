package rules

import (
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/internal/flightgen"
)

func TestDumpsWithoutATimeoutMayBeOfARunningJob(t *testing.T) {
	behind := dumpsOf(meshJob(flightgen.Fault{Kind: flightgen.StuckCPU, Rank: 3, Call: thirdStep}), false)
	cycle := map[string]string{
		"rank_0.json": transfers("send 0->1", "recv 0<-1"), "rank_1.json": transfers("send 1->0", "recv 1<-0"),
	}
	ranks := cast(2, 4)
	for _, c := range []struct {
		scenario
		doubted bool
	}{
		{scenario{name: "dumps alone", files: behind}, true},
		{scenario{name: "with a timeout", files: behind, log: each(ranks, actor.ready) + ranks[2].timesOut(11, "ALLGATHER", 1024)}, false},
		{scenario{name: "a cycle, which no time resolves", files: cycle}, false},
	} {
		if first := diagnose(t, c.scenario)[0]; strings.Contains(first.Detail, "take them again") != c.doubted {
			t.Errorf("%s: %s", c.name, first.Detail)
		}
	}
}
