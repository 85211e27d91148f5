package rules

import (
	"fmt"
	"strings"
	"testing"
)

// A job of more than 4,096 ranks keeps a host's routine lines once. In each case the
// fault is on a process that is not the first of its host, and shows in a line much like its neighbours'.
func TestLargeJobsKeepWhatSetsAProcessApart(t *testing.T) {
	actors := cast(513, 8)
	odd := actors[21]
	retry := func(a actor, address string) string {
		return a.info("socketPollConnect: connect to %s<40001> returned No route to host, retrying (3/34) after sleep for 300 msec", address)
	}
	cases := []struct {
		name       string
		usual, odd func(actor) string
		want       []want
	}{
		{"one keeps retrying",
			func(a actor) string { return a.begins() + retry(a, "10.7.0.1") + a.completes() },
			func(a actor) string { return a.begins() + retry(a, "10.7.0.77") },
			[]want{{rule: "connect-failed", says: "10.7.0.77"}}},
		{"one cannot import memory over multi-node NVLink",
			func(a actor) string {
				return a.begins() + a.info("MNNVL 1 cliqueId 7 cliqueSize 8 cliqueRank %d ", a.device())
			},
			func(a actor) string {
				return a.begins() + a.info("MNNVL 1 cliqueId 7 cliqueSize 8 cliqueRank %d ", a.device()) + a.warn("transport/p2p.cc:275", "Cuda failure 800 'operation not permitted'")
			},
			[]want{{rule: "mnnvl-imex", hosts: []string{"oak3"}}}},
		{"one words its start as an older release does",
			actor.starts,
			func(a actor) string {
				return strings.Replace(a.starts(), "ncclCommInitRank ", "", 1) + a.warn("misc/socket.cc:1", "Message truncated : received 1024 bytes instead of 256")
			},
			[]want{{rule: "version-mismatch", says: "2.18 to 2.20"}}},
	}
	var scenarios []scenario
	for _, c := range cases {
		says := func(a actor) string {
			if a == odd {
				return c.odd(a)
			}
			return c.usual(a)
		}
		files := map[string]string{}
		for _, a := range actors {
			files[fmt.Sprintf("%04d.log", a.rank)] = says(a)
		}
		scenarios = append(scenarios,
			scenario{name: c.name + ", in one file", log: each(actors, says), want: c.want},
			scenario{name: c.name + ", in a file for each", files: files, want: c.want})
	}
	runScenarios(t, scenarios)
}
