package model

import (
	"slices"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/parallel"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/summary"
)

// Join makes one Job of the summaries, whatever their order. It does not change them.
func Join(summaries []*summary.Summary, hints hardware.Hints) *Job {
	job := &Job{Hints: hints, Inputs: make([]*Input, 0, len(summaries))}
	summaries = slices.Clone(summaries)
	slices.SortStableFunc(summaries, summary.Compare)
	var releases []facts.Fact[parsed.Release] // that no process printed
	for _, s := range summaries {
		job.Inputs = append(job.Inputs, &Input{Input: s.Input})
		if s.Release != nil {
			releases = append(releases, facts.FromLog(s.Release.Release, s.Release.Line))
		}
	}
	members, hosts := gatherMembers(summaries)
	uniteOverlapping(members)
	groups := groupRanks(members)
	launches := groupLaunches(members, groups, job.Inputs)
	job.addLaunches(launches)
	job.addHosts(hosts)
	addSetups(hosts, deriveReleases(launches, releases))
	job.addCommunicators(launches, groups)
	parallel.Each(len(job.Hosts), func(i int) { job.Hosts[i].sumUp() })
	job.attachDocuments()
	job.completeLaunches()
	return job
}
