package rules

import (
	"fmt"
	"slices"

	"github.com/ncclscope/ncclscope/internal/training"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// reportSlowTransfers is the part of busbw-below-expected that reads traces.
func (p *pass) reportSlowTransfers() {
	for _, recording := range p.recordings {
		slow := recording.SlowKinds()
		if len(slow) == 0 {
			continue
		}
		worst, step := slow[0], recording.AsConfigured()
		transfer, _ := worst.Transfer()
		finding := Finding{
			Message: fmt.Sprintf("%s of %s transfers at %s GB/s where %s is expected", worst.Collective,
				words.Size(worst.Bytes),
				words.Figure(worst.BusBandwidth(transfer)), words.Figure(worst.BusBandwidth(worst.Expected.Micros))),
			Detail: fmt.Sprintf("In %s it takes %s after the last rank has arrived, against %s in the replay. Slow transfers cost %s: %s of %s.",
				worst.Group, words.Duration(transfer), words.Duration(worst.Expected.Micros),
				words.Duration(step.Slow), words.Share(step.Slow/step.Micros), recording.Whole()),
			Evidence: []parse.Line{worst.Line()},
			Fix: fmt.Sprintf("Run %s_perf of nccl-tests on the same GPUs with NCCL_DEBUG=INFO, and analyse its output. "+
				"If that is normal, other traffic shares the job's links, such as storage or another job.",
				worst.Collective),
		}
		if sound := soundTwin(recording, worst); sound != nil {
			finding.Detail = sentences(finding.Detail,
				fmt.Sprintf("The same operation is as fast as expected in %s.", sound))
			finding.Hosts = hostsOnlyOfSlow(recording, worst)
		}
		p.report(finding)
	}
}

func sameOperation(a, b *training.Kind) bool {
	return a.Collective == b.Collective && a.Bytes == b.Bytes && a.Group.Size == b.Group.Size &&
		a.Group.Description == b.Group.Description
}

// soundTwin returns a group that runs the same operation at the expected speed, or nil.
func soundTwin(recording *training.Recording, slow *training.Kind) *training.Group {
	for _, kind := range recording.Kinds() {
		if sameOperation(kind, slow) && kind.Verdict() == training.Normal {
			return kind.Group
		}
	}
	return nil
}

// hostsOnlyOfSlow returns the hosts that run this operation slowly in some group, and at the expected speed in none.
func hostsOnlyOfSlow(recording *training.Recording, slow *training.Kind) []string {
	var suspected, cleared []string
	for _, kind := range recording.Kinds() {
		switch {
		case !sameOperation(kind, slow):
		case kind.Verdict() == training.Slow:
			suspected = append(suspected, recording.Hosts(kind.Group)...)
		case kind.Verdict() == training.Normal:
			cleared = append(cleared, recording.Hosts(kind.Group)...)
		}
	}
	innocent := setOf(cleared)
	return slices.DeleteFunc(suspected, func(host string) bool { return innocent[host] })
}
