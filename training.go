package ncclscope

import (
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/replay"
	"github.com/ncclscope/ncclscope/internal/rules"
	"github.com/ncclscope/ncclscope/internal/training"
	"github.com/ncclscope/ncclscope/parse"
)

// peakBytes is a size at which every collective has reached its bandwidth.
const peakBytes = 8 << 30

// tracedRun is a recording of a training job, with the hardware of each of its groups.
type tracedRun struct {
	*training.Recording
	sites map[*training.Group]*training.Site
}

// replayTraces gives the operations in a job's traces their expectation as configured.
func (e *engines) replayTraces(job *model.Job) (runs []tracedRun, recordings []*training.Recording) {
	recordings = training.Of(job)
	for _, recording := range recordings {
		run := tracedRun{recording, recording.Sites()}
		recording.Expect(e.expectationsOn(run.sites))
		runs = append(runs, run)
	}
	return runs, recordings
}

// expectationsOn returns a function that replays a kind of operation on its group's site, with these faults fixed.
func (e *engines) expectationsOn(sites map[*training.Group]*training.Site, fixed ...rules.Finding) func(*training.Kind) *training.Expectation {
	type replayer struct {
		*engine
		firm bool
	}
	bySite := map[*training.Site]replayer{}
	return func(kind *training.Kind) *training.Expectation {
		site := sites[kind.Group]
		if site.Cluster == nil || site.Cluster.Ranks() < 2 {
			return nil
		}
		if bySite[site].engine == nil {
			cluster := repaired(site.Cluster, fixed...)
			if cluster == nil {
				cluster = site.Cluster
			}
			bySite[site] = replayer{e.on(site.Shared(cluster)), cluster.Firm()}
		}
		operation := operationOfKind(kind)
		atPeak := operation
		atPeak.Bytes = max(peakBytes, kind.Bytes)
		outcomes, err := bySite[site].replay([]replay.Operation{operation, atPeak})
		if err != nil || outcomes[0].Low <= 0 {
			return nil
		}
		own, peak := outcomes[0], outcomes[1]
		// No trace shows the algorithm, so a transfer at the pace of a sound Ring is not slow.
		low, asRing := own.Low, operation
		asRing.Algorithm = parse.Ring
		if !kind.Collective.PointToPoint() && own.Choice.Algorithm != parse.Ring {
			if ring, err := bySite[site].replay([]replay.Operation{asRing}); err == nil {
				low = min(low, ring[0].Low)
			}
		}
		return &training.Expectation{
			Algorithm: own.Choice.Algorithm, Protocol: own.Choice.Protocol, Firm: bySite[site].firm,
			Micros: own.Micros, Slowest: own.Micros * own.BusBandwidth / low, AtPeak: own.Micros * own.BusBandwidth / peak.BusBandwidth,
		}
	}
}

// stepCost returns what a fault takes from a traced step, or nil. A transfer gains what the replay
// says that the repair gains, and never more than brings it to the repaired replay's time.
func (e *engines) stepCost(finding rules.Finding, runs []tracedRun) *StepCost {
	if finding.Repair == nil || len(runs) == 0 || !runs[0].Timeline {
		return nil
	}
	run, firm := runs[0], true
	onceFixed := e.expectationsOn(run.sites, finding)
	saving := run.Saving(func(kind *training.Kind) float64 {
		if kind.Expected == nil {
			return 0
		}
		fixed := onceFixed(kind)
		if fixed == nil || kind.Expected.Micros < leastGain*fixed.Micros {
			return 0
		}
		transfer, _ := kind.Transfer()
		firm = firm && kind.Expected.Firm && fixed.Firm
		return max(fixed.Micros, transfer-(kind.Expected.Micros-fixed.Micros))
	})
	if saving <= 0 {
		return nil
	}
	return &StepCost{Micros: *estimate(saving), StepMicros: *estimate(run.AsConfigured().Micros), Assumed: !firm}
}

func operationOfKind(kind *training.Kind) replay.Operation {
	return replay.Operation{Collective: kind.Collective, Bytes: kind.Bytes, Datatype: kind.Datatype}
}

// suspectsOfTransfers ranks the faults that could explain the slow transfers that lose most time.
func (e *engines) suspectsOfTransfers(run tracedRun) Suspicion {
	slow := run.SlowKinds()
	if len(slow) == 0 {
		return Suspicion{}
	}
	worst := slow[0]
	var measured []replay.Measured
	for _, kind := range slow {
		if kind.Group == worst.Group && kind.Collective == worst.Collective {
			transfer, _ := kind.Transfer()
			measured = append(measured, replay.Measured{Operation: operationOfKind(kind), Micros: transfer})
		}
	}
	site := run.sites[worst.Group]
	return e.suspectSearches().suspicion(site.Shared(site.Cluster), measured,
		[]replay.Operation{operationOfKind(worst)}, 0)
}
