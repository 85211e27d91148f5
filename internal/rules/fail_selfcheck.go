package rules

import (
	"cmp"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
)

var _ = register(&rule{
	Doc: Doc{
		ID: "self-check-failed", Severity: Warning, Title: "NCCL's own diagnostics or RAS report a problem",
		Evidence: "An NCCL DIAG result that is tagged [INFO] instead of [OK] (from 2.31). A RAS report of ranks that do not answer, are in error or differ in status.",
		NotThis:  "Operation counts that differ (straggler), and processes that RAS holds dead (peer-died).",
		Fix:      "Look at the ranks, GPUs or hosts that the report names.",
	},
	stage: stageUnexplained, needs: []*rule{unexplainedFailure}, yields: true, diagnose: checkOwnReports,
})

func checkOwnReports(l *launch) *Finding {
	return cmp.Or(checkRASErrors(l), checkDiagnostics(l))
}

func checkDiagnostics(l *launch) *Finding {
	results := filter(l.Events[parsed.EventDiag], func(r model.Event) bool {
		return r.Quotes.Is(message.DiagnosticFinding, message.DiagnosticSkipped)
	})
	if len(results) == 0 {
		return nil
	}
	// The tag also marks a check that could not be run.
	faults := filter(results, func(r model.Event) bool {
		return r.Quotes.Is(message.DiagnosticFinding)
	})
	f := &Finding{Detail: "They only inform, so the job goes on whatever they find."}
	if len(faults) == 0 {
		f.Severity, faults = Note, results
	}
	f.Message = "NCCL's diagnostics report: " + excerpt(faults[0].Quotes.Text(message.Text))
	for _, r := range faults[:min(len(faults), maxEvidence)] {
		f.Evidence = append(f.Evidence, r.Line)
	}
	return f
}
