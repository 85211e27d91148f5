package scan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/internal/format/ras"
	"github.com/ncclscope/ncclscope/internal/parsed"
)

func rasFacts(docs parsed.Documents) string {
	var facts []string
	for _, report := range docs.RAS {
		fact := fmt.Sprint(report.Kind, " ", report.Communicator, " ", report.Collective)
		for _, level := range report.Levels {
			fact += fmt.Sprintf(" | %d at %d", level.Count, level.Operations)
			for _, rank := range level.Ranks {
				fact += fmt.Sprintf(" %d=%s:%d/%d", rank.Rank, rank.Address, rank.PID, rank.Device)
			}
		}
		facts = append(facts, strings.Join(strings.Fields(fact), " "))
	}
	return strings.Join(facts, "\n")
}

func TestRASReport(t *testing.T) {
	wantFacts(t, rasFacts(documentsOf(t, sampleRAS+"What does this mean?\n")), `dead | 1 at 0 -1=10.0.0.2:604/-1
counts c0ffee all_reduce | 2 at 90 | 1 at 89 2=10.0.0.2:603/0`)
}

func TestRASReportInJSON(t *testing.T) {
	wantFacts(t, rasFacts(documentsOf(t, sampleRASJSON)), `dead c0ffee | 1 at 0 2=10.0.0.2:604/1
counts c0ffee all_reduce | 1 at 89 1=10.0.0.2:603/0 | 1 at 90 0=10.0.0.1:601/0
placement c0ffee | 3 at 0 0=10.0.0.1:601/0 1=10.0.0.2:603/0 2=10.0.0.2:604/1`)
}

// A digest of format 1 holds a report in JSON as these sentences.
func TestRASReportFromStoredSentences(t *testing.T) {
	docs := parsed.Documents{Events: []parsed.Event{{Kind: parsed.EventExit}}}
	for _, text := range []string{
		"1 job process is considered dead (unreachable via the RAS network)",
		"Process 604 on node 10.0.0.2 managing GPU 1",
		"Communicator ranks have different AllReduce operation counts",
		"1 ranks have launched up to operation 89",
		"Rank 1 -- GPU 0 managed by process 603 on node 10.0.0.2",
		"12 ranks have launched up to operation 90",
	} {
		docs.Events = append(docs.Events, parsed.Event{Kind: parsed.EventRAS, Text: text, Group: "c0ffee"})
	}
	ras.FromEvents(&docs)
	wantFacts(t, rasFacts(docs), `dead c0ffee | 1 at 0 -1=10.0.0.2:604/-1
counts c0ffee all_reduce | 1 at 89 1=10.0.0.2:603/0 | 12 at 90`)
	if len(docs.Events) != 1 {
		t.Errorf("%d events are left, want only the exit", len(docs.Events))
	}
}
