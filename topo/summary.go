package topo

import (
	"context"
	"io"

	"github.com/ncclscope/ncclscope/internal/summary"
)

// Summary is all that one input adds to a Job. It does not depend on any other input, so inputs can be
// summarised side by side. Join leaves it as it is, so it can be part of any number of jobs.
type Summary = summary.Summary

// Summarize reads one input of any format that is not compressed. Its memory grows
// with the processes and connections that the input shows, and not with its length.
func Summarize(ctx context.Context, path string, r io.Reader) (*Summary, error) {
	return summary.Summarize(ctx, path, r)
}

// The records that a Job takes from its summaries as they are. They are shared, and must not be changed.
type (
	// Message is an INFO or a WARN of one process.
	Message = summary.Message
	// Connection is one directed edge between ranks, with all the channels that take the same route.
	Connection = summary.Connection
	// KeptLine is a line of a process, whose text is put together when it is asked for.
	KeptLine = summary.KeptLine
	// Direction says which end of a connection printed it.
	Direction = summary.Direction
	// ChannelSet is a set of channel numbers.
	ChannelSet = summary.ChannelSet
	// Trees is a rank's place in the trees of all channels.
	Trees = summary.Trees
	// TreeLinks is a rank's place in the trees of some channels.
	TreeLinks = summary.TreeLinks
	// History is a rank's sequence of collectives, in bounded space.
	History = summary.History
	// Workload counts the operations of one kind and size that a rank of a communicator issued.
	Workload = summary.Workload
)

// The directions. P2P and SHM lines name none, and are printed by the sender.
const (
	Send    = summary.Send
	Receive = summary.Receive
)
