package ncclscope

import (
	"errors"
	"slices"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/opaque"
	"github.com/ncclscope/ncclscope/internal/training"
	"github.com/ncclscope/ncclscope/topo"
)

// StepPrediction is a traced step as it would be on other hardware, with other settings or on more nodes.
// Its computation and its waiting stay as they were traced, and each transfer takes the replay's time.
type StepPrediction struct {
	Nodes *int `json:"nodes"`
	// Machine is the system of the catalogue that was asked for, if any.
	Machine *string `json:"machine"`
	// Hardware is that of the group whose transfers take longest.
	Hardware *Hardware `json:"hardware"`
	// TracedMicros is the step as it was, and TracedTransferMicros the transfers in it that computation did not hide.
	TracedMicros           float64 `json:"traced_step_us"`
	TracedTransferMicros   float64 `json:"traced_transfer_us"`
	ExpectedMicros         float64 `json:"expected_step_us"`
	ExpectedTransferMicros float64 `json:"expected_transfer_us"`

	Assumptions []string `json:"assumptions"`
}

// ErrNoTraces is PredictStep's answer for a job that has no profiler trace.
var ErrNoTraces = errors.New("the inputs hold no profiler trace")

// PredictStep answers "what if" for the first run that a job's traces show. The job's hints win over
// what the inputs say, and with 0 nodes it keeps its own.
func PredictStep(job *topo.Job, nodes int) (StepPrediction, error) {
	return predictStep(opaque.Open(job), nodes)
}

func predictStep(job *model.Job, nodes int) (StepPrediction, error) {
	recordings := training.Of(job)
	if len(recordings) == 0 || !recordings[0].Timeline {
		return StepPrediction{}, ErrNoTraces
	}
	recording := recordings[0]
	sites := recording.SitesIf(nodes)
	expected := newEngines().expectationsOn(sites)
	prediction := StepPrediction{Nodes: nonZero(nodes), Machine: known(job.Hints.Machine)}
	if nodes == 0 {
		prediction.Nodes = known(recording.Nodes())
	}
	var lacks error
	longest, exact := 0.0, true
	traced, retimed := recording.Retimed(func(kind *training.Kind) float64 {
		site, expectation := sites[kind.Group], expected(kind)
		if expectation == nil {
			lacks = site.Lacks
			return 0
		}
		_, whole := kind.Transfer()
		exact, prediction.Assumptions = exact && whole, appendNew(prediction.Assumptions, site.Cluster.Assumptions...)
		// The links between nodes are what a question is usually about, so a group that has them comes first.
		if total := expectation.Micros * float64(kind.Count()*site.Cluster.Nodes()); total > longest {
			longest, prediction.Hardware = total, describeHardware(site.Cluster)
		}
		return expectation.Micros
	})
	if prediction.Hardware == nil {
		if lacks == nil {
			lacks = errors.New("no operation in these traces has a known size and group")
		}
		return StepPrediction{}, lacks
	}
	step := recording.AsConfigured().Micros
	prediction.TracedMicros, prediction.TracedTransferMicros = micros(step), micros(traced)
	prediction.ExpectedMicros, prediction.ExpectedTransferMicros = micros(step-traced+retimed), micros(retimed)
	prediction.Assumptions = append(prediction.Assumptions, stepAssumptions(nodes, exact)...)
	return prediction, nil
}

func stepAssumptions(nodes int, exact bool) []string {
	assumptions := []string{
		"Computation and waiting stay as they were traced, also on another GPU. Computation hides as much of each transfer as it did.",
		"Each transfer takes the time of a benchmark. In training it takes somewhat longer, so a gain of a few percent means nothing.",
		"Sends and receives stay as traced.",
	}
	if nodes > 0 {
		assumptions = append(assumptions,
			"Each group that spans nodes, or holds every rank, grows with the job as a data parallel group does. Its messages keep their size.")
	}
	if !exact {
		assumptions = append(assumptions,
			"Some ranks have no trace, so the traced transfers include waiting, and the gain may be overstated.")
	}
	return assumptions
}

func appendNew(known []string, more ...string) []string {
	for _, item := range more {
		if !slices.Contains(known, item) {
			known = append(known, item)
		}
	}
	return known
}
