// Package rules names what is wrong with a job. ncclscope.Examine does that too, and adds the replays and the costs.
package rules

import (
	"github.com/ncclscope/ncclscope/internal/opaque"
	registry "github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/replay"
	"github.com/ncclscope/ncclscope/topo"
)

// Finding is one conclusion of a rule. Its texts are plain, and may quote a log.
type Finding struct {
	Rule     string
	Severity Severity
	Message  string // what and where, in one short line
	Detail   string // why we think so
	// Hosts and Ranks are the culprits, not the ones that complained.
	Hosts    []string
	Ranks    []int
	Fix      string
	CausedBy string // the rule of which this is a consequence, or empty
	Evidence []parse.Line
}

// Replayed is the replay of one nccl-tests table: an outcome for each of its rows.
type Replayed []replay.Outcome

// Check runs every rule. The root cause comes first, and each cause is followed by its consequences.
//
// replayed holds the replays of the job's tables, in the order of Result.Benchmarks. A table is
// not held against an expectation if it has no replay there, or one with another number of rows.
func Check(job *topo.Job, replayed []Replayed) []Finding {
	opened := opaque.Open(job)
	var replays []registry.Replayed
	for i, benchmark := range opened.Benchmarks {
		if i < len(replayed) && len(replayed[i]) == len(benchmark.Table.Rows) && benchmark.Cluster != nil {
			replays = append(replays, registry.Replayed{Benchmark: benchmark, Outcomes: replayed[i]})
		}
	}
	var findings []Finding
	exports := opened.Renumbered()
	for _, f := range registry.Check(opened, replays) {
		var evidence []parse.Line
		for _, line := range f.Evidence {
			evidence = append(evidence, exports.InFile(line))
		}
		findings = append(findings, Finding{
			Rule: f.Rule, Severity: f.Severity, Message: exports.InText(f.Message), Detail: exports.InText(f.Detail),
			Hosts: f.Hosts, Ranks: f.Ranks, Fix: exports.InText(f.Fix), CausedBy: f.CausedBy, Evidence: evidence,
		})
	}
	return findings
}

// Severity says how much a finding matters.
type Severity = registry.Severity

// The severities.
const (
	Error   = registry.Error   // the job failed, its results may be wrong, or a fault costs much of its bandwidth
	Warning = registry.Warning // probably costs speed or will break, or the measurement cannot be trusted
	Note    = registry.Note    // worth knowing, with nothing to fix
)

// These are types of the Result's fields. Their values are spelled as in the JSON.
type (
	// Kind says what sort of statement a rule makes.
	Kind = registry.Kind
	// Standing is how a measurement compares with its expectation.
	Standing = registry.Standing
	// Shortfall is a part of a table that lies far under the range of its replay.
	Shortfall = registry.Shortfall
	// Extent says which part of a table falls short.
	Extent = registry.Extent
)
