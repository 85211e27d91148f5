package ncclscope

import (
	"github.com/ncclscope/ncclscope/internal/links"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/waits"
	"github.com/ncclscope/ncclscope/parse"
)

// Schema is the version of the Result's JSON form.
const Schema = 1

// Result is the whole analysis, from which every view is drawn. It survives a
// round trip through JSON. What is not known
// is nil, never 0. Bandwidths are GB/s.
type Result struct {
	Schema int `json:"schema"`
	// Summary describes the job in one line: "2 nodes × 8 A100, NCCL 2.11.4, InfiniBand 4 × 200 Gb/s".
	// It is empty if nothing is known.
	Summary string `json:"summary"`
	// Ending says how the launches ended, to follow Summary: "ended in a failure". It is empty if there is none,
	// and for a fleet, whose Summary counts the failed runs.
	Ending string `json:"ending"`
	// Headline is the answer in one sentence: the root cause, or that all is normal, or what cannot be told.
	Headline string `json:"headline"`
	// Fleet is nil unless the inputs hold several runs. It stays near the start, by which a saved result is known.
	Fleet      *Fleet      `json:"fleet"`
	Coverage   Coverage    `json:"coverage"`
	Launches   []Launch    `json:"launches"`
	Findings   []Finding   `json:"findings"`
	Benchmarks []Benchmark `json:"benchmarks"`
	// LinkTests holds what perftest, p2pBandwidthLatencyTest and nvbandwidth measured.
	LinkTests []LinkTest `json:"link_tests"`
	// Training has an entry for each run that traces show.
	Training []Training `json:"training"`
	// Progress has an entry for each launch that shows where its ranks are.
	Progress      []Progress     `json:"progress"`
	Hosts         []Host         `json:"hosts"`
	Communicators []Communicator `json:"communicators"`
	Topologies    []Topology     `json:"topologies"`
	// Variables holds the NCCL variables that no process printed: from --env, nccl.conf and pasted command lines.
	Variables map[string]string `json:"variables"`
	Inputs    []Input           `json:"inputs"`
	// Skipped names the inputs that could not be read.
	Skipped []Skipped `json:"skipped"`
	// Stated holds the hardware that the user stated, in the keys of --assume.
	Stated map[string]string `json:"stated"`
	// Observations holds what the inputs show of the hardware and the settings, each value once, with its evidence.
	Observations []Observation `json:"observations"`
	// FirstWarning is the earliest NCCL WARN of the first input that has one.
	FirstWarning *parse.Line `json:"first_warning"`
	// Channels is nil unless Options.Channels asked for it.
	Channels *ChannelMap `json:"channels,omitempty"`
}

// Coverage says how much of the job the logs show.
type Coverage struct {
	// RanksSeen of Ranks printed a line, in the largest communicator.
	RanksSeen int  `json:"ranks_seen"`
	Ranks     *int `json:"ranks"`
	Launches  int  `json:"launches"`
	// Summary is a sentence: "16 of 32 ranks seen, on 2 hosts".
	Summary string `json:"summary"`
}

// describeJob fills in the parts of a Result that only restate the inputs.
func describeJob(job *model.Job, graphs waits.Graphs, ranks RankSelection) *Result {
	result := &Result{
		Schema: Schema, Coverage: coverageOf(job), Variables: valuesOf(job.Env),
		Findings: []Finding{}, Skipped: []Skipped{},
		Inputs:        each(job.Inputs, describeInput),
		Hosts:         each(job.Hosts, describeHost),
		Communicators: each(job.Communicators, describeCommunicator),
		Progress:      describeProgress(job, graphs, ranks),
	}
	result.Stated, result.Observations, result.FirstWarning = statedOf(job.Hints), observe(job), firstWarning(job)
	result.LinkTests = each(links.Judge(job), describeLinkTest)
	result.Topologies = each(job.Topologies, func(t *model.Topology) Topology { return describeTopology(job, t) })
	for _, input := range job.Inputs {
		result.Topologies = append(result.Topologies, describeLinkListings(input)...)
	}
	return result
}

// each maps a slice. The result is never nil, so that JSON has [] and not null.
func each[From, To any](items []From, describe func(From) To) []To {
	described := make([]To, len(items))
	for i, item := range items {
		described[i] = describe(item)
	}
	return described
}

func orEmpty[T any](items []T) []T { return append([]T{}, items...) }
