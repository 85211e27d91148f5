package topo

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/ncclscope/ncclscope/internal/scan"
	"github.com/ncclscope/ncclscope/parse"
)

// Most lines name no communicator. They are given to a rank by their thread and
// device, and by whatever rank number they print.

// maxRanksSearched bounds the look back in a process that makes communicators without end.
const maxRanksSearched = 1024

// rankFold is a rank while its lines are read.
type rankFold struct {
	*rankLog
	edges  map[edge]int32 // indexes Connections, once there are many
	used   bool           // it has been called or split, so it is set up whether or not a line says so
	graphs *graphFold
	calls  *callFold
}

func (p *processFold) newRank(r *scan.Record) *rankFold {
	rank := &p.firstRank
	if len(p.ranks) > 0 {
		rank = new(rankFold)
	}
	rank.rankLog = p.supplies.ranks.one()
	rank.Number, rank.Device, rank.FirstLine = -1, int(r.Device), r.Number
	p.ranks = append(p.ranks, rank)
	return rank
}

// latest returns the most recent rank that the test accepts, or nil.
func (p *processFold) latest(accepts func(*rankFold) bool) *rankFold {
	for i := len(p.ranks) - 1; i >= max(0, len(p.ranks)-maxRanksSearched); i-- {
		if accepts(p.ranks[i]) {
			return p.ranks[i]
		}
	}
	return nil
}

func (p *processFold) rankAt(address uint64) *rankFold {
	if address == 0 {
		return nil
	}
	if p.active != nil && p.active.Address == address {
		return p.active
	}
	return p.latest(func(rank *rankFold) bool { return rank.Address == address })
}

// fits reports whether a line of this device and rank number, each -1 if unknown, could be the rank's.
func (r *rankFold) fits(device, number int32) bool {
	return (device < 0 || r.Device < 0 || r.Device == int(device)) && (number < 0 || r.Number < 0 || r.Number == int(number))
}

func (r *rankFold) settingUp() bool { return !r.used && r.Completed.Number == 0 && r.Ended.Number == 0 }

// pending returns the rank that a thread is setting up, or nil.
func (p *processFold) pending(t *threadFold, device, number int32) *rankFold {
	if t.rank != nil && t.rank.settingUp() && t.rank.fits(device, number) {
		return t.rank
	}
	if rank := p.latest(func(rank *rankFold) bool { return rank.fits(device, number) }); rank != nil && rank.settingUp() {
		return rank
	}
	return nil
}

// initialising returns the rank of a line that only initialisation prints. Before 2.18.3 no line marks its start.
func (p *processFold) initialising(t *threadFold, r *scan.Record, number int32) *rankFold {
	if t.rank = p.pending(t, r.Device, number); t.rank == nil {
		t.rank = p.newRank(r)
	}
	if number >= 0 {
		t.rank.Number = int(number)
	}
	return t.rank
}

func (r *rankLog) comm() *commLog {
	if r.Comm == nil {
		r.Comm = &commLog{}
	}
	return r.Comm
}

// speaksForComm reports whether to keep what a rank says of its whole communicator. In a large job one rank in many is enough.
func (f *folder) speaksForComm(p *processFold, rank *rankFold) bool {
	return !f.large || speaksInLargeJob(rank.Number) || p == f.processes[0]
}

func speaksInLargeJob(rank int) bool {
	const spacing = 64
	return rank%spacing == 0
}

func (f *folder) addEvent(p *processFold, t *threadFold, r *scan.Record, event *scan.CommEvent) {
	rank := p.rankOfEvent(t, r, event)
	rank.Number, rank.Size = int(event.Rank), event.Size
	rank.Address, rank.BusID = max(rank.Address, event.Comm), cmp.Or(event.BusID, rank.BusID)
	if event.Device >= 0 {
		rank.Device = int(event.Device)
	}
	if parent := p.rankAt(event.Parent); parent != nil {
		parent.used = true
	}
	if rank.ID == "" {
		if event.ID == 0 || event.ID != f.lastID {
			f.lastID, f.lastName = event.ID, p.commID(event)
		}
		rank.ID = f.lastName
	}
	var line parse.Line
	switch {
	case f.speaksForComm(p, rank):
		line = f.wholeLine(r)
		if comm := rank.comm(); !comm.SizeLine.Seen() {
			comm.SizeLine = line
		}
	case event.Stage == scan.InitStarted && (p.share == nil || p.share.startsAnew(r.Text)):
		line = f.wholeLine(r)
	case event.Stage != scan.Placed:
		line = f.sharedLine(r.Number, r.Evidence[startOfStage(r.Evidence):])
	}
	switch event.Stage {
	case scan.InitStarted:
		rank.Started, t.rank, p.active = line, rank, rank
	case scan.InitCompleted:
		if t.rank, p.active = rank, rank; !rank.Completed.Seen() {
			rank.Completed = line
		}
	case scan.Ended:
		rank.Ended = line
	case scan.Placed:
		if t.rank, rank.Nodes = rank, max(rank.Nodes, event.Nodes); event.Nodes > 0 && line.Seen() {
			rank.comm().NodesLine = line
		}
	}
}

// startOfStage finds the "- Init COMPLETE" that ends a line.
func startOfStage[Text string | []byte](line Text) int {
	at := len(line) - 1
	for at > 0 && line[at] != '-' {
		at--
	}
	return max(0, min(at, len(line)-shortestExcerpt))
}

func (p *processFold) rankOfEvent(t *threadFold, r *scan.Record, event *scan.CommEvent) *rankFold {
	known := p.rankAt(event.Comm)
	if known != nil && (!known.fits(-1, event.Rank) || known.Size != event.Size) {
		known = nil
	}
	if known != nil && (known.settingUp() && event.Stage != scan.InitStarted || event.Stage >= scan.Ending) {
		return known
	}
	if event.Stage != scan.InitStarted {
		if rank := p.pending(t, knownOr(event.Device, r.Device), event.Rank); rank != nil && (rank.Address == 0 || event.Comm == 0) {
			return rank
		}
	}
	// Either the line is quoted twice, or a new communicator has the address of one that is gone.
	if known != nil && !known.Ended.Seen() && known.ID == p.commID(event) {
		return known
	}
	return p.newRank(r)
}

func knownOr(value, fallback int32) int32 {
	if value < 0 {
		return fallback
	}
	return value
}

// commID names a communicator as all its ranks would. A split prints no commId from 2.23, and is named after its parent.
func (p *processFold) commID(event *scan.CommEvent) string {
	if event.ID != 0 {
		return "0x" + strconv.FormatUint(event.ID, 16)
	}
	if event.Parent == 0 {
		return ""
	}
	name := "split"
	const maxNameBytes = 200
	if parent := p.rankAt(event.Parent); parent != nil && parent.ID != "" && len(parent.ID) < maxNameBytes {
		name = parent.ID
	}
	return fmt.Sprintf("%s/%d:%d", name, event.Split, event.Color)
}

func (f *folder) addCounts(p *processFold, rank *rankFold, r *scan.Record, counts *parse.ChannelCounts) {
	if f.speaksForComm(p, rank) {
		comm := rank.comm()
		comm.Counts = *counts
		comm.Counts.Line = f.line(r)
	}
}

func (f *folder) addTrees(p *processFold, rank *rankFold, trees *scan.Trees) {
	if !f.speaksForComm(p, rank) {
		return
	}
	var room [8]TreeLinks
	links := room[:0]
	for place := range trees.Places {
		at := slices.IndexFunc(links, func(l TreeLinks) bool { return l.Parent == place.Parent && l.Children == place.Children })
		if at < 0 {
			at, links = len(links), append(links, TreeLinks{Parent: place.Parent, Children: place.Children})
		}
		links[at].Channels.add(place.Channel)
	}
	rank.Trees = slices.Clone(links)
}
