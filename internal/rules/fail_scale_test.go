package rules

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/summary"
)

// BenchmarkFailureRules times the rules on jobs in which every rank complains. The time for each rank should not grow with their number.
func BenchmarkFailureRules(b *testing.B) {
	endings := map[string]func(a, last actor) string{
		"retries": func(a, last actor) string { return a.completion(last, 12, "") },
		"refusals": func(a, last actor) string {
			return a.warn("socket.cc:1", "Connect to "+last.address()+"<4000> failed : Connection refused")
		},
		"loss":     func(a, last actor) string { return a.loses(last) + a.exits(1) },
		"unknown":  func(a, _ actor) string { return a.warn("acme.c:1", "the flux is low") + a.destroys() },
		"timeouts": func(a, last actor) string { return issuing(a, 3, 1) + a.timesOut(3, "ALLREDUCE", 8+a.rank/last.rank) },
	}
	for _, name := range slices.Sorted(maps.Keys(endings)) {
		for _, hosts := range []int{256, 4096} {
			b.Run(fmt.Sprintf("%s/%d", name, hosts), func(b *testing.B) {
				actors := cast(hosts, 8)
				log := each(actors, actor.ready) + each(actors, func(a actor) string { return endings[name](a, actors[len(actors)-1]) })
				folded, err := summary.Summarize(b.Context(), "job.log", strings.NewReader(log))
				if err != nil {
					b.Fatal(err)
				}
				job := model.Join([]*summary.Summary{folded}, hardware.Hints{})
				for b.Loop() {
					Check(job, nil)
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(actors)), "ns/rank")
			})
		}
	}
}
