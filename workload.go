package ncclscope

import (
	"cmp"
	"slices"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/parse"
)

// Workload is a communicator's operations of one kind and size.
type Workload struct {
	Collective     parse.Collective `json:"collective"`
	Bytes          int64            `json:"bytes"`
	Count          int              `json:"count"`
	Algorithm      *parse.Algorithm `json:"algo"`
	Protocol       *parse.Protocol  `json:"proto"`
	ExpectedMicros *float64         `json:"expected_us"`
	ExpectedBusBW  *float64         `json:"expected_busbw"`
	// From traces: the median time of the transfer, and that of a rank's wait for the last one.
	MeasuredMicros *float64 `json:"measured_us"`
	WaitedMicros   *float64 `json:"waited_us"`
	// UpperBound is true where a rank has no trace, so that MeasuredMicros may include waiting.
	UpperBound bool            `json:"upper_bound"`
	Standing   *rules.Standing `json:"standing"`
}

// A job with tensor and pipeline parallelism has thousands of communicators of a few shapes.
const (
	replayedCommunicators = 8
	listedOperations      = 16
)

// workloadOf returns a communicator's operations from its COLL lines or, without those, its TUNING lines.
// The largest volume is first.
func workloadOf(c *model.Communicator) []summary.Workload {
	operations := slices.Clone(c.Workload)
	if len(operations) == 0 {
		for _, choice := range c.Choices {
			operations = append(operations,
				summary.Workload{Collective: choice.Collective, Bytes: choice.Bytes, Count: choice.Count})
		}
	}
	operations = slices.DeleteFunc(operations, func(w summary.Workload) bool {
		return w.Collective == "" || w.Bytes <= 0
	})
	slices.SortStableFunc(operations, func(a, b summary.Workload) int { return cmp.Compare(volume(b), volume(a)) })
	return operations[:min(len(operations), listedOperations)]
}

func volume(w summary.Workload) float64 { return float64(w.Bytes) * float64(w.Count) }

// addWorkloads gives the expected time of the logged operations, on one communicator of each shape.
func (e *engines) addWorkloads(job *model.Job, described []Communicator) {
	benchmarked := map[*model.Communicator]bool{}
	for _, benchmark := range job.Benchmarks {
		benchmarked[benchmark.Communicator] = true
	}
	type shape struct {
		ranks, nodes int
		first        summary.Workload
	}
	shown := map[shape]bool{}
	for i, c := range job.Communicators {
		operations := workloadOf(c)
		if benchmarked[c] || len(operations) == 0 || c.Size.Value == 1 {
			continue
		}
		key := shape{c.Size.Value, c.Nodes.Value, operations[0]}
		if shown[key] || len(shown) == replayedCommunicators {
			continue
		}
		shown[key] = true
		e.describeWorkload(job, c, operations, &described[i])
	}
}

func (e *engines) describeWorkload(job *model.Job, c *model.Communicator, operations []summary.Workload, described *Communicator) {
	cluster, err := job.ClusterOf(c)
	if err != nil {
		described.Assumptions = []string{"No time can be expected, as " + err.Error() + "."}
	} else {
		described.Assumptions = slices.Concat(cluster.Assumptions, e.on(cluster).caveats())
	}
	for _, operation := range operations {
		workload := Workload{Collective: operation.Collective, Bytes: operation.Bytes, Count: operation.Count}
		// A COLL line of a send does not say whether its peer is near or far.
		if err == nil && operation.Collective != parse.SendRecv {
			if outcomes, err := e.on(cluster).sweep(operation.Collective, []int64{operation.Bytes}); err == nil {
				workload.Algorithm, workload.Protocol = nonZero(outcomes[0].Choice.Algorithm), nonZero(outcomes[0].Choice.Protocol)
				workload.ExpectedMicros, workload.ExpectedBusBW = estimate(outcomes[0].Micros), estimate(outcomes[0].BusBandwidth)
			}
		}
		described.Workload = append(described.Workload, workload)
	}
	slices.SortStableFunc(described.Workload, func(a, b Workload) int {
		return cmp.Compare(b.TotalMicros(), a.TotalMicros())
	})
}

// TotalMicros is the expected time of all these operations, or 0 if it is not known.
func (w Workload) TotalMicros() float64 {
	if w.ExpectedMicros == nil {
		return 0
	}
	return *w.ExpectedMicros * float64(w.Count)
}
