package ncclscope

import (
	"cmp"
	"slices"

	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/parse"
)

const (
	// plateauBytes is the size at which a fault is costed in a job that ran no benchmark.
	plateauBytes = 1 << 30
	// leastGain is the speed-up below which the replay cannot tell a cost from its own error.
	leastGain = 1.03
	outrun    = 1.1
)

// costSubject is an operation on which a fault's cost can be shown.
type costSubject struct {
	cluster    *hardware.Cluster
	collective parse.Collective
	bytes      int64
	measured   float64 // busbw, or 0
}

// costSubjects lists the operations to cost faults on, the most telling first.
func costSubjects(job *model.Job, runs []benchmarkRun) []costSubject {
	var subjects []costSubject
	for _, run := range runs {
		if run.Outcomes == nil || run.verdict.Row < 0 {
			continue
		}
		// A replay that the measurement has outrun is no ground for a cost.
		b, key := run.Benchmark, run.verdict.Row
		if row := b.Table.Rows[key]; row.OutOfPlace.BusBandwidth <= outrun*run.Outcomes[key].High {
			subjects = append(subjects,
				costSubject{b.Cluster, b.Collective.Value, row.Bytes, row.OutOfPlace.BusBandwidth})
		}
	}
	// all_reduce is the figure that people know.
	slices.SortStableFunc(subjects, func(a, b costSubject) int {
		return cmp.Compare(rankIf(a.collective == parse.AllReduce), rankIf(b.collective == parse.AllReduce))
	})
	if largest := job.Largest(); len(runs) == 0 && largest != nil {
		if cluster, err := job.ClusterOf(largest); err == nil && cluster.Ranks() > 1 {
			subjects = append(subjects, costSubject{cluster, parse.AllReduce, plateauBytes, 0})
		}
	}
	return subjects
}

func rankIf(first bool) int {
	if first {
		return 0
	}
	return 1
}

// cost replays the first operation that a fault bears on, with and without it.
func (e *engines) cost(finding rules.Finding, subjects []costSubject) *Cost {
	if finding.Repair == nil {
		return nil
	}
	for _, subject := range subjects {
		fixed := repaired(subject.cluster, finding)
		if fixed == nil {
			continue
		}
		sizes := []int64{subject.bytes}
		before, errBefore := e.on(subject.cluster).sweep(subject.collective, sizes)
		after, errAfter := e.on(fixed).sweep(subject.collective, sizes)
		if errBefore != nil || errAfter != nil || after[0].BusBandwidth <= leastGain*before[0].BusBandwidth {
			return nil
		}
		// A run that is already nearer the repaired figure has not paid that cost.
		if subject.measured > (before[0].BusBandwidth+after[0].BusBandwidth)/2 {
			return nil
		}
		return &Cost{
			Collective: subject.collective, Bytes: subject.bytes,
			ExpectedBusBW: *estimate(before[0].BusBandwidth), FixedBusBW: *estimate(after[0].BusBandwidth),
			Assumed: !subject.cluster.Firm() || !fixed.Firm(),
		}
	}
	return nil
}
