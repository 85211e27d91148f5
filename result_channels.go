package ncclscope

import (
	"slices"

	"github.com/ncclscope/ncclscope/internal/channels"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/rules"
)

// ChannelMap holds the route of each channel of one communicator and the inside of its machines, as the graph
// command prints them in JSON.
type ChannelMap = channels.Map

// ChannelSelection chooses the Communicator, Channel and Host of a ChannelMap. The zero value is the largest
// communicator, with all its channels and hosts.
type ChannelSelection = channels.Selection

func mapChannels(job *model.Job, findings []rules.Finding, result *Result, selection ChannelSelection) (*ChannelMap, error) {
	// An error that no repair makes faster is one that stopped the job.
	failed := slices.ContainsFunc(result.Findings, func(f Finding) bool {
		return f.Severity == rules.Error && f.CausedBy == nil && f.Cost == nil
	})
	return channels.New(channels.Analysis{Job: job, Findings: findings, Failed: failed}, selection)
}
