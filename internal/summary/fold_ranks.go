package summary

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

// openRank is a rank while its lines are read.
type openRank struct {
	*Rank
	used    bool // it has been called or split, so it is set up whether or not a line says so
	history openHistory
	graphs  *openGraphs
	index   *rankIndexes // nil for most ranks
}

// rankIndexes finds the entries of a rank's lists, where those are too long to search.
type rankIndexes struct {
	edges     map[edge]int32   // 1 + the place in Connections
	workloads map[Workload]int // 1 + the place in Workload
	choices   map[parse.Choice]int
}

func (r *openRank) indexes() *rankIndexes {
	if r.index == nil {
		r.index = &rankIndexes{map[edge]int32{}, map[Workload]int{}, map[parse.Choice]int{}}
	}
	return r.index
}

func (p *openProcess) newRank(r *scan.Record) *openRank {
	rank := &p.firstRank
	if len(p.ranks) > 0 {
		rank = new(openRank)
	}
	rank.Rank = &Rank{Activity: &Activity{Number: -1, Device: int(r.Device)}, FirstLine: r.Number}
	p.ranks = append(p.ranks, rank)
	return rank
}

// latest returns the most recent rank that the test accepts, or nil.
func (p *openProcess) latest(accepts func(*openRank) bool) *openRank {
	for i := len(p.ranks) - 1; i >= max(0, len(p.ranks)-maxRanksSearched); i-- {
		if accepts(p.ranks[i]) {
			return p.ranks[i]
		}
	}
	return nil
}

func (p *openProcess) rankAt(address uint64) *openRank {
	if address == 0 {
		return nil
	}
	if p.active != nil && p.active.Address == address {
		return p.active
	}
	return p.latest(func(rank *openRank) bool { return rank.Address == address })
}

// fits reports whether a line of this device and rank number, each -1 if unknown, could be the rank's.
func (r *openRank) fits(device, number int32) bool {
	return (device < 0 || r.Device < 0 || r.Device == int(device)) &&
		(number < 0 || r.Number < 0 || r.Number == int(number))
}

func (r *openRank) settingUp() bool { return !r.used && !r.Completed.Seen() && !r.Ended.Seen() }

// pending returns the rank that a thread is setting up, or nil.
func (p *openProcess) pending(t *openThread, device, number int32) *openRank {
	if t.rank != nil && t.rank.settingUp() && t.rank.fits(device, number) {
		return t.rank
	}
	if rank := p.latest(func(rank *openRank) bool { return rank.fits(device, number) }); rank != nil && rank.settingUp() {
		return rank
	}
	return nil
}

// initialising returns the rank of a line that only initialisation prints. Before 2.18.3 no line marks its start.
func (p *openProcess) initialising(t *openThread, r *scan.Record, number int32) *openRank {
	if t.rank = p.pending(t, r.Device, number); t.rank == nil {
		t.rank = p.newRank(r)
	}
	if number >= 0 {
		t.rank.Number = int(number)
	}
	return t.rank
}

func (r *Rank) root() *RootLines {
	if r.Root == nil {
		r.Root = &RootLines{}
	}
	return r.Root
}

func (s *summarizer) addEvent(p *openProcess, t *openThread, r *scan.Record, event *scan.CommEvent) {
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
		if event.ID == 0 || event.ID != s.lastID {
			s.lastID, s.lastName = event.ID, p.commID(event)
		}
		rank.ID = s.lastName
	}
	line := s.quoteRank(p.printer, r.Number, r.Evidence, rank.Rank)
	rank.SizeLine = cmp.Or(rank.SizeLine, line)
	switch event.Stage {
	case scan.InitStarted:
		rank.Started, t.rank, p.active = line, rank, rank
	case scan.InitCompleted:
		if t.rank, p.active = rank, rank; !rank.Completed.Seen() {
			if rank.Completed = line; p.lastLine == r.Number {
				s.dropLastText(p)
			}
		}
	case scan.Ended:
		rank.Ended, rank.Aborted = line, event.Aborted
	case scan.Placed:
		if t.rank, rank.Nodes = rank, max(rank.Nodes, event.Nodes); event.Nodes > 0 {
			rank.NodesLine = line
		}
	}
}

func (p *openProcess) rankOfEvent(t *openThread, r *scan.Record, event *scan.CommEvent) *openRank {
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

// commID names a communicator as all its ranks would. A split prints no commId from 2.23,
// and is named after its parent.
func (p *openProcess) commID(event *scan.CommEvent) string {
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

func (r *openRank) addTrees(trees *scan.Trees) {
	var room [8]TreeLinks
	links := room[:0]
	for _, place := range trees.Places {
		at := slices.IndexFunc(links, func(l TreeLinks) bool {
			return l.Parent == place.Parent && l.Children == place.Children
		})
		if at < 0 {
			at, links = len(links), append(links, TreeLinks{Parent: place.Parent, Children: place.Children})
		}
		links[at].Channels.add(place.Channel)
	}
	r.Trees = NewTrees(links...)
}
