package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

var _ = register(&rule{
	Doc: Doc{
		ID: "wrong-results", Severity: Error, Title: "A collective returned wrong values",
		Evidence: "nccl-tests counts wrong values in a row, or ends with \"Out of bounds values : N FAILED\". This outranks every finding about speed.",
		NotThis:  "N/A in that column. Values such as 5e-07 in the old error column. hypercube_perf with several GPUs in a thread, which fails by a fault of the test and is a warning.",
		Fix:      "Do not train on these nodes until the cause is found. Narrow it down by running again with NCCL_PROTO=Simple, then with NCCL_NVLS_ENABLE=0, then on each node alone.",
	},
	stage: stageWrongResults, reports: wrongValues, run: runWrongResults,
})

func isWrong(row parsed.Row) bool { return row.OutOfPlace.Wrong > 0 || row.InPlace.Wrong > 0 }

func hasWrongValues(table *parsed.Table) bool {
	return table.OutOfBounds > 0 || slices.ContainsFunc(table.Rows, isWrong)
}

// racesWithItself reports whether the test corrupts its own data. With -g above 1 nccl-tests puts all
// calls in one group, so that hypercube's rounds run at once although each sends what the last received.
func racesWithItself(table *parsed.Table) bool {
	return table.Collective == parse.Hypercube && table.GPUsPerThread > 1 && table.Ranks != 2
}

func runWrongResults(p *pass) {
	p.diagnoseEach(checkValues)
	p.diagnoseEach(checkHypercube)
}

func checkValues(l *launch) *Finding {
	tables := filter(l.Tables, func(table *parsed.Table) bool {
		return hasWrongValues(table) && !racesWithItself(table)
	})
	if len(tables) == 0 {
		return nil
	}
	table := tables[0]
	f := &Finding{
		Message:  cmp.Or(string(table.Collective), "The collective") + " returned wrong values",
		Evidence: wrongLines(table),
	}
	if rows := filter(table.Rows, isWrong); len(rows) == 1 {
		f.Message += " at " + words.Size(rows[0].Bytes)
	} else if len(rows) > 1 {
		f.Message += fmt.Sprintf(" at %d sizes, from %s to %s", len(rows), words.Size(rows[0].Bytes),
			words.Size(rows[len(rows)-1].Bytes))
	}
	f.Detail = "Data is corrupted silently, and an application would not notice. Such faults come and go, so one run that passes clears nothing."
	if len(tables) > 1 {
		f.Detail += fmt.Sprintf(" %d tables in the input have wrong values.", len(tables))
	}
	// Simple is safe on every fabric. On EFA any other value would take the plugin's own guard away.
	f.Confirm = "Repeat the failing sizes with -c 1000, with and without NCCL_PROTO=Simple."
	f.Workaround = "If NCCL_PROTO=Simple cures it, keep that, at the price of speed for small and middle sizes."
	if version := l.release(table); version != 0 {
		f.Detail = sentences(f.Detail, corruptionsOf(version))
	}
	if l.mayUseLL128OverC2C(table) {
		f.Detail += " From 2.27 NCCL uses LL128 between a Grace Hopper GPU and its NIC, which has been seen to corrupt data."
		f.Confirm = "Repeat the failing sizes with -c 1000, with and without NCCL_LL128_C2C=0."
		f.Workaround = "If NCCL_LL128_C2C=0 cures it, keep that, at the price of speed for middle sizes."
	}
	return f
}

// release returns the version of NCCL that a table was measured with, or 0.
func (l *launch) release(table *parsed.Table) parse.Version {
	if len(l.Processes) > 0 {
		return cmp.Or(l.Processes[0].Version.Value, table.Version)
	}
	return table.Version
}

func (l *launch) mayUseLL128OverC2C(table *parsed.Table) bool {
	version := l.release(table)
	gpu := l.job.Hints.GPU.Value
	if len(table.Devices) > 0 {
		gpu = table.Devices[0].GPU
	}
	mayHaveIt := version == 0 || version >= ll128OnC2CSince
	return message.IdentifyGPU(gpu).GraceHopper && mayHaveIt && l.Variable("NCCL_LL128_C2C").Value != "0"
}

func wrongLines(table *parsed.Table) []parse.Line {
	var lines []parse.Line
	if i := slices.IndexFunc(table.Rows, isWrong); i >= 0 {
		lines = append(lines, table.Rows[i].Line)
	}
	if table.OutOfBounds > 0 {
		lines = append(lines, table.Footer)
	}
	return lines
}

func checkHypercube(l *launch) *Finding {
	i := slices.IndexFunc(l.Tables, func(table *parsed.Table) bool {
		return hasWrongValues(table) && racesWithItself(table)
	})
	if i < 0 {
		return nil
	}
	return &Finding{
		Severity: Warning, Evidence: wrongLines(l.Tables[i]),
		Message: "hypercube_perf fails its check, probably by a fault of the test",
		Detail:  "With several GPUs in a thread, nccl-tests puts all of hypercube's rounds in one group, so they run at once although each needs the result of the last. Neither its values nor its times mean anything.",
		Fix:     "Run hypercube_perf with -g 1 and one process for each GPU.",
		Confirm: "If it still fails with -g 1, the corruption is real.",
	}
}
