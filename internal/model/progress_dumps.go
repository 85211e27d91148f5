package model

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// defaultGroup is PyTorch's name for the group of all ranks.
const defaultGroup = "0"

// dumpedGroup is one process group, as each dump that has it shows it.
type dumpedGroup struct {
	*parsed.FlightGroup // of the first
	views               map[*parsed.FlightDump]*parsed.FlightGroup
	ranks               []int
	partial             bool
}

// groupsOf joins the dumps' groups. Groups that were split from one parent can share a name, so members count too.
func groupsOf(dumps []*parsed.FlightDump) []*dumpedGroup {
	var groups []*dumpedGroup
	byKey, listing := map[string]*dumpedGroup{}, map[string][]*dumpedGroup{}
	add := func(dump *parsed.FlightDump, view *parsed.FlightGroup) {
		key := fmt.Sprint(view.Name, " ", view.Members)
		group := byKey[key]
		if len(view.Members) == 0 {
			holds := func(g *dumpedGroup) bool { return g.Members.Index(dump.Rank) >= 0 }
			if at := slices.IndexFunc(listing[view.Name], holds); at >= 0 {
				group = listing[view.Name][at]
			}
		}
		if group == nil {
			group = &dumpedGroup{FlightGroup: view, views: map[*parsed.FlightDump]*parsed.FlightGroup{}}
			if byKey[key], groups = group, append(groups, group); len(view.Members) > 0 {
				group.ranks, listing[view.Name] = slices.Collect(view.Members.All()), append(listing[view.Name], group)
			}
		}
		if group.views[dump] = view; len(group.Members) == 0 {
			group.ranks = append(group.ranks, dump.Rank)
		}
	}
	for _, listed := range []bool{true, false} {
		for _, dump := range dumps {
			for i := range dump.Groups {
				if view := &dump.Groups[i]; listed == (len(view.Members) > 0) {
					add(dump, view)
				}
			}
		}
	}
	return groups
}

func (r *roster) readDumps() {
	if len(r.Dumps) == 0 {
		return
	}
	stale := r.staleDumps()
	current := slices.DeleteFunc(slices.Clone(r.Dumps), func(dump *parsed.FlightDump) bool { return stale[dump] })
	world := r.WorldSize()
	for _, dump := range current {
		world = max(world, dump.Rank+1, dump.LeastRanks)
		r.ofRank(dump.Rank).Dump = dump
	}
	groups := groupsOf(current)
	r.completeMembers(groups, world)
	for _, g := range groups {
		if g.Name == defaultGroup && (len(g.Members) > 0 || len(g.views) == len(g.ranks)) {
			r.statedSize = max(r.statedSize, len(g.ranks))
		}
	}
	for _, g := range groups {
		group := r.newGroup(Group{Name: g.Name, Description: g.Description, Source: FromDump, Partial: g.partial},
			g.ranks)
		mixed := g.hasPointToPoint()
		for i := range group.Members {
			if member := &group.Members[i]; member.Who.Dump != nil {
				member.Position = dumpedPosition(member.Who.Dump, g.views[member.Who.Dump], mixed)
			}
		}
	}
	for dump := range stale {
		if p := r.byRank[dump.Rank]; p != nil {
			p.StaleDump = true
		}
	}
	r.Dumps, r.StaleDumps = current, len(stale)
}

func (g *dumpedGroup) hasPointToPoint() bool {
	for _, view := range g.views {
		if view.PointToPoint {
			return true
		}
	}
	return false
}

var someTransfer = &parsed.Signature{Operation: parse.SendRecv}

// dumpedPosition takes a nil view for a group that the dump lacks. In a mixed group, a counter may be of sends.
func dumpedPosition(dump *parsed.FlightDump, view *parsed.FlightGroup, mixed bool) *Position {
	position := &Position{Source: FromDump, Enqueued: parsed.Untold, Finished: parsed.Untold, Line: dump.Line}
	switch {
	case view != nil && (!view.ByCounter || !mixed):
		position.Enqueued, position.Finished = view.Enqueued, view.Finished
		position.Calls, position.Arrivals = view.Calls, view.Arrivals
	case view != nil && view.Finished != parsed.Untold && view.Finished < view.Enqueued:
		position.Calls = []parsed.Call{{Signature: someTransfer, Number: view.Finished + 1, Peer: -1, State: parsed.Unfinished}}
	}
	if dump.Cut && position.Enqueued == parsed.Untold && len(position.Calls) == 0 && (view == nil || !view.ByCounter) {
		return nowhere
	}
	return position
}

// staleDumps finds the files that an earlier run left where PyTorch writes them, and that a rank which died did not
// replace. Such a dump is older than the latest, and its counts or its size do not fit theirs.
func (r *roster) staleDumps() map[*parsed.FlightDump]bool {
	timed := slices.DeleteFunc(slices.Clone(r.Dumps), func(dump *parsed.FlightDump) bool {
		return dump.Newest == 0 || dump.Cut
	})
	if len(timed) < 2 {
		return nil
	}
	slices.SortStableFunc(timed, func(a, b *parsed.FlightDump) int { return cmp.Compare(a.Newest, b.Newest) })
	latest := timed[len(timed)-1]
	old := func(dump *parsed.FlightDump) bool { return time.Duration(latest.Newest-dump.Newest) > time.Minute }
	if !old(timed[0]) {
		return nil
	}
	recent := slices.DeleteFunc(slices.Clone(timed), old)
	reached := map[string]*parsed.FlightGroup{} // by the group's name: the recent dump that has come furthest
	for _, dump := range recent {
		for i := range dump.Groups {
			view := &dump.Groups[i]
			key := fmt.Sprint(view.Name, view.Members)
			if !view.ByCounter && (reached[key] == nil || view.Finished > reached[key].Finished) {
				reached[key] = view
			}
		}
	}
	stale := map[*parsed.FlightDump]bool{}
	for _, dump := range timed[:len(timed)-len(recent)] {
		otherSize := statedWorld(dump) != statedWorld(latest) && min(statedWorld(dump), statedWorld(latest)) > 0
		stale[dump] = otherSize || time.Duration(latest.Newest-dump.Newest) > 2*latest.Timeout+time.Hour ||
			slices.ContainsFunc(dump.Groups, func(view parsed.FlightGroup) bool {
				other := reached[fmt.Sprint(view.Name, view.Members)]
				return other != nil && !view.ByCounter && contradict(&view, other)
			})
		if !stale[dump] {
			delete(stale, dump)
		}
	}
	return stale
}

// statedWorld returns the size of the job where a dump lists its ranks, else 0.
func statedWorld(dump *parsed.FlightDump) int {
	for _, group := range dump.Groups {
		if group.Name == defaultGroup {
			return group.Members.Len()
		}
	}
	return 0
}

// contradict reports whether one rank has finished collectives that the other has not called. The root of a broadcast
// can be a few ahead.
func contradict(a, b *parsed.FlightGroup) bool {
	const lead = 8
	return a.Enqueued >= 0 && b.Enqueued >= 0 && (a.Finished > b.Enqueued+lead || b.Finished > a.Enqueued+lead)
}

// completeMembers serves Gloo, whose dumps list no members, so that a group seems to consist of the ranks that have
// used it. One that is smaller than its like has a member who left no dump, or who has yet to make its first call.
func (r *roster) completeMembers(groups []*dumpedGroup, world int) {
	alike := map[string][]*dumpedGroup{}
	var all *dumpedGroup
	for _, g := range groups {
		if len(g.Members) == 0 && g.Name == defaultGroup {
			all = g
		} else if len(g.Members) == 0 {
			alike[g.Description] = append(alike[g.Description], g)
		}
	}
	if all != nil {
		all.ranks = ranksUpTo(world)
	}
	for _, g := range groups {
		if siblings := alike[g.Description]; len(siblings) > 0 && siblings[0] == g {
			r.completeSiblings(siblings, world)
		}
	}
}

func (r *roster) completeSiblings(siblings []*dumpedGroup, world int) {
	size, placed := 2, map[int]bool{}
	for _, g := range siblings {
		for _, rank := range g.ranks {
			placed[rank] = true
		}
		if g.Description != "" {
			size = max(size, len(g.ranks))
		}
	}
	short := slices.DeleteFunc(slices.Clone(siblings), func(g *dumpedGroup) bool { return len(g.ranks) >= size })
	for _, g := range short {
		g.partial = true
	}
	if len(short) == 0 || len(short) > 1 && short[0].Description != "" {
		return
	}
	atFirstCall := len(short) == 1 && short[0].Enqueued == 1
	absent := slices.DeleteFunc(ranksUpTo(world), func(rank int) bool {
		p := r.byRank[rank]
		return placed[rank] || p != nil && p.Dump != nil && !atFirstCall
	})
	for _, g := range short {
		if len(g.ranks)+len(absent) == size {
			g.ranks, g.partial = slices.Sorted(slices.Values(slices.Concat(g.ranks, absent))), false
		}
	}
}
