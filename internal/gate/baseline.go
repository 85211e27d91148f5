package gate

import (
	"slices"

	"github.com/ncclscope/ncclscope/internal/diff"
)

// checkBaseline fails on a loss of bandwidth and on a new finding. Other changes are what a new image is for.
func (j *judge) checkBaseline() {
	if j.Baseline == nil {
		return
	}
	comparison, err := diff.Compare(j.Baseline, j.result)
	if err != nil {
		j.add(Check{ID: "baseline", Status: Undecided, Message: "the baseline and this run show nothing that can be compared", Advice: "Take the baseline with the same commands as this run."})
		return
	}
	before := len(j.checks)
	for _, b := range comparison.Benchmarks {
		j.compareBenchmark(b, comparison.Reason())
	}
	for _, change := range comparison.Changes {
		// The bandwidth is compared above, with a margin for noise that the rule's threshold lacks.
		if change.IsNewFinding() && change.Name != slowRule && !j.waivedRules[change.Name] {
			j.add(Check{ID: "baseline", Subject: change.Name, Status: Failed, Message: "since the baseline, " + change.String()})
		}
	}
	failures := len(j.checks) - before
	for _, change := range comparison.Changes {
		if change.Aspect == diff.Scale || change.Aspect == diff.Extent {
			j.add(Check{ID: "baseline", Subject: change.Name, Status: Warned, Message: "the run is not that of the baseline: " + change.String()})
		}
	}
	switch measured := slices.ContainsFunc(comparison.Benchmarks,
		func(b diff.Benchmark) bool { return b.TablesA > 0 }); {
	case j.ran && !measured:
		j.add(Check{ID: "baseline", Status: Undecided, Message: "the baseline holds no nccl-tests table", Advice: "Take the baseline with the same commands as this run."})
	case failures == 0:
		j.pass("baseline", "nothing is worse than in the baseline")
	}
}

func (j *judge) compareBenchmark(b diff.Benchmark, reason string) {
	check := Check{
		ID: "baseline", Subject: b.Name,
		Advice: "Run the baseline's benchmarks again, at the same scale and over the same sizes.",
	}
	if loss, weight := b.MainShift(diff.Shift.IsLoss); weight > 0 && b.SameScale {
		check.Status, check.Message, check.Advice, check.Hosts = Failed, "since the baseline, "+b.Describe(loss), reason, b.Culprits()
	}
	switch {
	case check.Status == Failed:
		if check.Waiver = j.waive(slowRule, check.Hosts); check.Waiver != "" {
			check.Status = Waived
		}
		j.add(check)
		return
	case b.TablesA == 0:
		return
	case b.TablesB == 0:
		check.Message = "the baseline measured " + b.Name + ", and this run did not"
	case !b.SameScale:
		check.Message = "the baseline did not run " + b.Name + ", but at another scale"
	case b.StopsShort || len(b.Sizes) == 0:
		check.Message = b.Name + " does not cover the sizes of the baseline"
	default:
		return
	}
	j.needsRun(check)
}
