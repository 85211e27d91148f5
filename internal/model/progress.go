package model

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// Group is ranks that call collectives together and count them alike: a process group of PyTorch, or a communicator.
type Group struct {
	Name        string // PyTorch's name for it, or the communicator's id
	Description string // "tp", "default_pg"; often empty
	Source      Source // the best that any of its members has
	// Only is the one kind of collective that is counted, as RAS counts each kind apart. Usually it is empty.
	Only    parse.Collective
	Members []Progress // by their ranks in the group
	// Partial is true where it may have members that are not listed.
	Partial bool
	// Unnumbered is true where the input does not number its calls, so that our numbers only put them in order.
	Unnumbered bool
	// Guessed is true where the ranks' calls are lined up only because each rank logged as many.
	Guessed bool
	// ByOpCount is true where they are lined up by NCCL's own count.
	ByOpCount bool
	// Repeated is true where two queries of RAS gave the same counts.
	Repeated bool
}

// IsDefault reports whether it is PyTorch's group of all ranks.
func (g *Group) IsDefault() bool {
	return g.Source >= FromWatchdog && (g.Name == defaultGroup || g.Name == "" && len(g.Members) > 1)
}

// Label returns "tp", "default" or "group 5". The like groups of other ranks have the same, if they are described.
func (g *Group) Label() string {
	switch {
	case g.Source < FromWatchdog:
		return strings.TrimSpace("communicator " + g.Name)
	case g.IsDefault():
		return "default"
	case g.Description != "":
		return g.Description
	default:
		return "group " + cmp.Or(g.Name, "?")
	}
}

// Title returns the group's name in a sentence: "the tp group".
func (g *Group) Title() string {
	switch label := g.Label(); {
	case g.Source < FromWatchdog || g.Description == "" && !g.IsDefault():
		return label
	case strings.Contains(strings.ToLower(label), "group"):
		return "the " + label
	default:
		return "the " + label + " group"
	}
}

// Source is a kind of evidence of a rank's progress. Each says more than those before it.
type Source uint8

// The sources.
const (
	NoSource Source = iota
	FromRAS
	FromCollLines
	FromWatchdog
	FromDump
)

// Progress is how far one rank has come in one of its groups. COLL lines, watchdog lines, RAS reports and
// Flight Recorder dumps all fill it.
type Progress struct {
	Who       *Participant
	*Position // never nil
	rank      *Rank
}

// Position is a place in a group's sequence of calls. Ranks at the same place may share one.
type Position struct {
	Source Source
	// Enqueued and Finished are the numbers of the last collectives, or parse.Untold.
	Enqueued, Finished int64
	Calls              []parsed.Call // the last ones, oldest first
	Arrivals           []parsed.Arrival
	// Checksum stands for the calls before Calls. It is 0 where it cannot be compared.
	Checksum uint64
	Line     parse.Line

	logged []parsed.Operation // the COLL lines, by a call's Order
}

// nowhere is the position of a member of which the input says nothing.
var nowhere = &Position{Enqueued: parsed.Untold, Finished: parsed.Untold}

// Participant is a worker with all that shows what it was doing.
type Participant struct {
	Worker
	Index int                // in its launch's Participants
	Dump  *parsed.FlightDump // nil if it left none
	// StaleDump is true where its file is left over from an earlier run or moment, and was not used.
	StaleDump bool
	TimedOut  bool
	// Heard is true where its own output is in the input, so that its silence means something.
	Heard bool
}

// Collective returns the call with this number, or nil if it is not among those kept.
func (p *Position) Collective(number int64) *parsed.Call {
	for i := len(p.Calls) - 1; i >= 0; i-- {
		if call := &p.Calls[i]; !call.IsPointToPoint() && call.Number <= number {
			if call.Number == number {
				return call
			}
			break
		}
	}
	return nil
}

// HasLeft reports whether the rank has destroyed the communicator, which returns only once its calls have finished.
func (p Progress) HasLeft() bool { return p.rank != nil && p.rank.Destroyed() }

// LineOf returns the line that best shows one of the rank's calls, or where the rank is if the call is nil.
func (p Progress) LineOf(call *parsed.Call) parse.Line {
	if p.rank == nil {
		return p.Line
	}
	if call != nil && call.Order >= 0 && call.Order < int64(len(p.logged)) {
		return p.rank.CallLine(int(call.Order))
	}
	return p.rank.CallLine(len(p.logged) - 1)
}

// OpCount returns NCCL's own number for a call, where a COLL line gave one.
func (p *Position) OpCount(call *parsed.Call) (count uint64, logged bool) {
	if call == nil || call.Order < 0 || call.Order >= int64(len(p.logged)) {
		return 0, false
	}
	return p.logged[call.Order].OpCount, p.logged[call.Order].OpCount > 0
}

// roster gives each worker of a launch one Participant, however the sources name it.
type roster struct {
	*Launch
	byRank map[int]*Participant
	byGPU  map[gpuOfProcess]*Participant
}

type gpuOfProcess struct {
	process *Process
	device  int
}

// readProgress fills Groups and Participants. COLL lines come first, as they alone know a worker by its process.
func (l *Launch) readProgress() {
	r := &roster{Launch: l, byRank: map[int]*Participant{}, byGPU: map[gpuOfProcess]*Participant{}}
	r.readCollLines()
	r.readDumps()
	r.readWatchdogs()
	r.readRAS()
	slices.SortStableFunc(l.Groups, func(a, b *Group) int { return cmp.Compare(b.Source, a.Source) })
}

// makeRoom prepares an empty roster for the ranks that COLL lines show.
func (r *roster) makeRoom(ranks int) {
	r.Participants, r.byRank = make([]*Participant, 0, ranks), make(map[int]*Participant, ranks)
}

func (r *roster) enrol(who Worker) *Participant {
	p := &Participant{Worker: who, Index: len(r.Participants)}
	if r.Participants = append(r.Participants, p); who.Rank >= 0 && r.byRank[who.Rank] == nil {
		r.byRank[who.Rank] = p
	}
	return p
}

// participant returns a new one each time for a worker whose global rank is unknown.
func (r *roster) participant(who Worker) *Participant {
	p := r.byRank[who.Rank]
	if p == nil {
		return r.enrol(who)
	}
	p.Host, p.PID = cmp.Or(p.Host, who.Host), cmp.Or(p.PID, who.PID)
	return p
}

func (r *roster) ofRank(rank int) *Participant {
	if p := r.byRank[rank]; p != nil {
		return p
	}
	return r.enrol(r.Identify(rank, "", 0))
}

// newGroup adds a group of these global ranks, of whose progress nothing is known yet.
func (r *roster) newGroup(group Group, ranks []int) *Group {
	group.Members = make([]Progress, len(ranks))
	for i, rank := range ranks {
		group.Members[i] = Progress{Who: r.ofRank(rank), Position: nowhere}
	}
	r.Groups = append(r.Groups, &group)
	return &group
}

func ranksUpTo(size int) []int {
	return slices.Collect(parsed.RankList{{Step: 1, Count: size}}.All())
}
