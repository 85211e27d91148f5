package graph

import (
	"testing"

	json "github.com/go-json-experiment/json/v1"

	"github.com/ncclscope/ncclscope/fixtures"
	"github.com/ncclscope/ncclscope/internal/channels"
)

func TestAMapIsAllThatIsDrawn(t *testing.T) {
	job := fixtures.Job{Nodes: 5, Fault: fixtures.NoGDROnNode}
	fresh := draw(t, text(t, job.WriteLog, job.WriteTopology), channels.Selection{})
	saved, err := json.Marshal(fresh)
	must(t, err)
	var opened channels.Map
	must(t, json.Unmarshal(saved, &opened))
	for name, view := range map[string]func(*channels.Map) string{"text": Text, "DOT": DOT, "SVG": SVG} {
		if view(&opened) != view(fresh) {
			t.Errorf("the %s of a map changes on its way through JSON", name)
		}
	}
}
