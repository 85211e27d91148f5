package topo

import (
	"bytes"
	"fmt"
	"slices"
	"sync"

	"github.com/ncclscope/ncclscope/internal/parallel"
	"github.com/ncclscope/ncclscope/internal/scan"
	"github.com/ncclscope/ncclscope/parse"
)

// largeJobRanks is the size above which the fold keeps only as much of each process as sets it apart.
const largeJobRanks = 4096

// maxUnrecognized bounds the examples of unknown messages in one input.
const maxUnrecognized = 100

// folder folds the records of one input, in order, into what its processes have said.
type folder struct {
	path       string
	refuse     func(error) // ends the reading
	hosts      map[string]*hostFold
	byPID      map[int32]*processFold // the latest on any host
	processes  []*processFold
	otherNames map[otherName]int // counts lines
	current    *processFold
	lines      int
	large      bool
	// lostCalls is true once a COLL line was seen that could not be read, or that stands for others.
	lostCalls bool
	bare      []bareRelease
	*scratch
	supplies      supplies
	lastID        uint64 // the commId that lastName spells
	lastName      string
	lastQuoted    parse.Line
	lastListing   []parse.SystemNode
	unrecognized  []parse.Line
	unknownShapes []uint32
}

// bareRelease is a version line without a header.
type bareRelease struct {
	Fact[parse.Release]
	after *processFold // the one that printed last, or nil
}

// scratch is what one input's folder passes on to the next.
type scratch struct {
	quotes
	recent           processCache
	spareSetups      []*setupFold // blank
	spareFolds       []*processFold
	spareMessages    spareLists[Message]
	spareConnections [8][][]Connection // by capacity, in steps
}

var scratches = sync.Pool{New: func() any { return &scratch{quotes: quotes{texts: map[string]string{}}} }}

func newFolder(path string) *folder {
	return &folder{path: path, hosts: map[string]*hostFold{}, byPID: map[int32]*processFold{}, scratch: scratches.Get().(*scratch)}
}

func (f *folder) add(r *scan.Record) {
	if r.Bare {
		f.bare = append(f.bare, bareRelease{logged(r.Detail.(parse.Release), f.wholeLine(r)), f.current})
		return
	}
	f.large = f.large || r.RanksNearby > largeJobRanks || len(f.processes) > largeJobRanks
	p := f.processOf(r)
	f.markLine(p, r)
	if link, ok := r.Detail.(*scan.Link); ok && link.Route != nil {
		f.addLinks(p, r, link)
		return
	}
	t := p.thread(r.Thread)
	p.linker.rank = nil
	if r.Class == scan.Unknown && !r.Cut && len(f.unrecognized) < maxUnrecognized && !slices.Contains(f.unknownShapes, r.Shape) {
		f.unrecognized, f.unknownShapes = append(f.unrecognized, f.wholeLine(r)), append(f.unknownShapes, r.Shape)
	}
	if r.Class == scan.Trace && !r.Warn && p.addFrame(t, r) {
		return
	}
	t.warning = 0
	switch detail := r.Detail.(type) {
	case *scan.Link:
		p.initialising(t, r, detail.From).addRingHop(detail.To, channelsOf(detail))
	case *scan.Call:
		f.addCall(p, r, detail)
	case *scan.Decision:
		f.addDecision(p, r, detail)
	case *scan.CommEvent:
		f.addEvent(p, t, r, detail)
	case *scan.Trees:
		f.addTrees(p, p.initialising(t, r, detail.Rank), detail)
	case *scan.RingOrder:
		p.initialising(t, r, -1).comm().Rings.add(detail)
	case *parse.ChannelCounts:
		f.addCounts(p, p.initialising(t, r, -1), r, detail)
	case *scan.ListingLine:
		f.addListingLine(p, r, detail)
	case *parse.SearchResult:
		f.addSearch(p, p.initialising(t, r, -1), r, detail)
	case *scan.OrderLine:
		p.initialising(t, r, -1).addOrder(detail)
	case *scan.TableLine:
		p.initialising(t, r, -1).addTableLine(detail)
	case nil:
		f.addOther(p, t, r)
	default:
		f.addProcessFact(p, t, r)
	}
}

func (f *folder) markLine(p *processFold, r *scan.Record) {
	if p.lines == 0 {
		if p.First = f.line(r); len(f.processes) > parse.MaxRanks {
			f.refuse(fmt.Errorf("line %d: past the limit of %d processes", r.Number, parse.MaxRanks))
		}
	}
	f.countLines(p, r, 1)
	p.lastThread = max(p.lastThread, r.Thread)
	number := r.Number
	if link, ok := r.Detail.(*scan.Link); ok {
		number += int(link.LastAfter)
	}
	if number < p.lastLine {
		return // a later line has joined an earlier record
	}
	if p.lastLine = number; !f.large {
		p.lastText = r.AppendLast(p.lastText[:0])
	} else {
		p.lastText = p.lastText[:0]
	}
}

func (f *folder) countLines(p *processFold, r *scan.Record, lines int) {
	f.lines += lines
	if p.lines += lines; !r.Glued {
		p.cleanLines += lines
	}
}

// addOther takes a message that has no detail.
func (f *folder) addOther(p *processFold, t *threadFold, r *scan.Record) {
	switch {
	case r.Warn:
		f.addMessage(p, t, r)
	case isDamagedCall(r.Text):
		f.lostCalls = true
	case r.Class != scan.Chatter && !r.Cut:
		f.addMessage(p, t, r)
	}
}

func isDamagedCall(text []byte) bool {
	colon := bytes.IndexByte(text[:min(len(text), len("ReduceScatter:"))], ':')
	return colon >= 0 && bytes.HasPrefix(text[colon:], []byte(": opC"))
}

func (f *folder) finish() inputLog {
	defer f.release()
	f.settleHosts()
	f.packConnections()
	release := f.claimReleases()
	kept := slices.DeleteFunc(f.processes, func(p *processFold) bool {
		// In an input whose lines have headers, the few that lack one are the ends of torn lines.
		const fewAmong = 10
		return p.host.name == "" && p.lines*fewAmong < f.lines && !slices.ContainsFunc(p.Messages, func(m Message) bool { return m.Warn })
	})
	for _, p := range kept {
		p.setup.finish() // processes may share one
		f.quoteLastLines(p)
	}
	f.shareBlankSetups(kept)
	log := inputLog{Release: release, Processes: parallel.Map(kept, f.finishProcess)}
	f.recycle(kept)
	return log
}

func (f *folder) release() {
	clear(f.recent)
	f.recent = f.recent[:0]
	scratches.Put(f.scratch)
}

func (f *folder) quoteLastLines(p *processFold) {
	p.Last = f.quote(p.lastLine, p.lastText)
	for _, rank := range p.ranks {
		if rank.quotesCalls() {
			for i := range rank.History.Recent {
				line := &rank.History.Recent[i].Line
				*line = f.quote(line.Number, rank.calls.texts[i])
			}
		}
	}
}

func (f *folder) finishProcess(p *processFold) *processLog {
	p.HostName, p.LastThread = p.host.name, int(p.lastThread)
	p.Members = make([]*rankLog, len(p.ranks))
	for i, rank := range p.ranks {
		rank.finishSearches(p.Listing)
		rank.finishCalls(f)
		p.Members[i] = rank.rankLog
	}
	return p.processLog
}

// claimReleases gives each version line without a header to the process that printed it, which is one that holds a rank 0.
func (f *folder) claimReleases() *Fact[parse.Release] {
	if len(f.bare) == 0 {
		return nil
	}
	if len(f.processes) == 0 {
		return new(f.bare[0].Fact)
	}
	alike := !slices.ContainsFunc(f.bare, func(b bareRelease) bool { return b.Value != f.bare[0].Value })
	roots := slices.DeleteFunc(slices.Clone(f.processes), func(p *processFold) bool {
		return !slices.ContainsFunc(p.ranks, func(r *rankFold) bool { return r.Number == 0 })
	})
	for _, bare := range f.bare {
		for len(roots) > 0 && (roots[0].Version.Known() || roots[0].lastLine < bare.Line.Number) {
			roots = roots[1:]
		}
		printer := bare.after
		next, _ := slices.BinarySearchFunc(f.processes, bare.Line.Number, func(p *processFold, line int) int { return p.First.Number - line })
		switch {
		case alike && len(roots) > 0:
			printer = roots[0]
		case next < len(f.processes) && (printer == nil || printer.Version.Known() || printer.lastLine < bare.Line.Number && len(printer.ranks) > 0):
			printer = f.processes[next]
		}
		if printer != nil {
			printer.setRelease(bare.Value, func() parse.Line { return bare.Line })
		}
	}
	return nil
}
