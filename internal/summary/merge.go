package summary

import (
	"cmp"
	"slices"
)

// The lines of one process may be spread over files, or quoted twice. Merging its pieces leaves both as they are.

// Merged returns the process with what a later piece adds to it. The result has no ranks: those are merged one by one.
func (p *Process) Merged(other *Process) *Process {
	merged := *p
	merged.Ranks, merged.Setup, merged.Messages = nil, slices.Clip(p.Setup), slices.Clip(p.Messages)
	merged.RCCL, merged.Began, merged.LastThread = p.RCCL || other.RCCL, p.Began || other.Began, max(p.LastThread, other.LastThread)
	merged.Listing = cmp.Or(p.Listing, other.Listing)
	for _, line := range other.Setup {
		merged.addSetup(line, new(usualLength))
	}
	for _, message := range other.Messages {
		said := func(earlier Message) bool { return earlier.Text == message.Text }
		if len(merged.Messages) < 2*maxMessages && !slices.ContainsFunc(merged.Messages, said) {
			merged.Messages = append(merged.Messages, message)
		}
	}
	if p.Last.Path() == other.Last.Path() && p.Last.Number() < other.Last.Number() {
		merged.Last = other.Last
	}
	return &merged
}

// Merged returns the rank with what another piece of it adds. That piece has the same address, or none.
func (r *Rank) Merged(other *Rank) *Rank {
	m := *r
	m.Activity = new(*r.Activity)
	m.Number, m.Device, m.BusID = max(r.Number, other.Number), max(r.Device, other.Device), cmp.Or(r.BusID, other.BusID)
	m.ID, m.Nodes = cmp.Or(r.ID, other.ID), max(r.Nodes, other.Nodes)
	if !r.Ended.Seen() {
		m.Aborted = other.Aborted
	}
	m.Started, m.Completed, m.Ended = cmp.Or(r.Started, other.Started), cmp.Or(r.Completed, other.Completed), cmp.Or(r.Ended, other.Ended)
	m.SizeLine, m.NodesLine, m.counts = cmp.Or(r.SizeLine, other.SizeLine), cmp.Or(r.NodesLine, other.NodesLine), cmp.Or(r.counts, other.counts)
	m.Searches, m.Trees, m.Ring = firstFilled(r.Searches, other.Searches), cmp.Or(r.Trees, other.Trees), firstFilled(r.Ring, other.Ring)
	m.Workload, m.Root = firstFilled(r.Workload, other.Workload), r.Root.Merged(other.Root)
	m.Calls, m.Connections = laterCalls(r.Calls, other.Calls), mergeConnections(r.Connections, other.Connections)
	return &m
}

// Merged returns these lines, and the other's where they lack some. Either may be nil.
func (r *RootLines) Merged(other *RootLines) *RootLines {
	if r == nil || other == nil {
		return cmp.Or(r, other)
	}
	return &RootLines{
		firstFilled(r.Table, other.Table), firstFilled(r.Choices, other.Choices), firstFilled(r.Rings, other.Rings),
	}
}

func firstFilled[T any](first, second []T) []T {
	if len(first) > 0 {
		return first
	}
	return second
}

// laterCalls picks by the operations' own counter, which alone tells which piece came first.
func laterCalls(a, b *Calls) *Calls {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	x, y, later := a.History, b.History, *a
	if y.Recent[len(y.Recent)-1].OpCount > x.Recent[len(x.Recent)-1].OpCount {
		later = *b
	}
	if quotedTwice := x.Count == y.Count && x.Recent[0].OpCount == y.Recent[0].OpCount; !quotedTwice && !later.History.Gaps {
		later.History = new(*later.History)
		later.History.Gaps = true
	}
	return &later
}

func mergeConnections(own, others []Connection) []Connection {
	if len(own) == 0 || len(others) == 0 {
		return firstFilled(own, others)
	}
	merged, places := slices.Clone(own), map[edge]int{}
	for i := range own {
		places[own[i].edge()] = i
	}
	for _, connection := range others {
		if at, ok := places[connection.edge()]; ok {
			merged[at].addChannels(new(connection.Channels()))
		} else {
			merged = append(merged, connection)
		}
	}
	return merged
}
