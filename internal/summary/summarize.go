package summary

import (
	"bytes"
	"context"
	"io"
	"slices"
	"sync"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/scan"
	"github.com/ncclscope/ncclscope/parse"
)

// Summarize reads one input of any format. Its memory grows with the processes
// and connections that the input shows, and not with its length.
func Summarize(ctx context.Context, path string, r io.Reader) (*Summary, error) {
	ctx, refuse := context.WithCancelCause(ctx)
	defer refuse(nil)
	s := summarizers.Get().(*summarizer)
	defer s.release()
	s.reading = reading{path: path, refuse: refuse}
	contents, err := scan.Read(ctx, path, r, s.add)
	if err != nil {
		return nil, err
	}
	summary := &Summary{Input: &Input{
		Path:              path,
		Kinds:             contents.Documents.Kinds,
		NCCLLines:         contents.NCCLLines,
		UnrecognizedLines: contents.UnrecognizedLines,
		TornLines:         contents.TornLines,
		OverlongLines:     contents.OverlongLines,
		Unrecognized:      s.unrecognized,
		Documents:         new(contents.Documents),
	}}
	if contents.NCCLLines > 0 {
		summary.Input.Kinds = append(onlyLog, summary.Input.Kinds...)
	}
	if len(s.processes) == 0 && len(s.bare) > 0 {
		summary.Release = &UnclaimedRelease{s.bare[0].release, s.bare[0].line}
	}
	summary.Processes = s.finish()
	return summary, nil
}

// fewestMessages is how many a process prints while it sets up one communicator. Some come only after all have begun.
const fewestMessages = 4

// maxUnrecognized bounds the examples of unknown messages in one input.
const maxUnrecognized = 100

// onlyLog is the kinds of the usual input. It has no room, so appending to it makes a copy.
var onlyLog = []parse.Kind{parse.KindLog}

// summarizer folds the records of an input, in order, into what its processes have said. It serves one
// input after another, since the files of a job share their wordings and their lists are alike.
type summarizer struct {
	reading
	cutter
	hosts      map[string]*openHost
	byPID      map[int32]*openProcess // the latest on any host
	usual      usualLengths
	spareTexts spareTexts
	lastID     uint64 // the commId that lastName spells
	lastName   string
}

// reading is a summarizer's state within one input.
type reading struct {
	path       string
	refuse     func(error) // ends the reading
	processes  []*openProcess
	recent     processCache
	otherNames map[otherName]int // counts lines
	current    *openProcess
	last       lastRecord
	lines      int
	// lostCalls is true once a COLL line was seen that could not be read, or that stands for others.
	lostCalls     bool
	bare          []bareRelease
	lastListing   []parsed.SystemNode
	unrecognized  []parse.Line
	unknownShapes []uint32
}

var summarizers = sync.Pool{New: func() any {
	return &summarizer{
		hosts: map[string]*openHost{}, byPID: map[int32]*openProcess{}, usual: usualLengths{messages: fewestMessages},
	}
}}

// forgetProcesses lets go of all that points to an open process.
func (s *summarizer) forgetProcesses() {
	s.reading, s.hosts, s.byPID = reading{lostCalls: s.lostCalls}, emptied(s.hosts), emptied(s.byPID)
}

func (s *summarizer) release() {
	s.forgetProcesses()
	s.rest, s.place, s.header = nil, place{}, lastHeader{text: s.header.text[:0]}
	summarizers.Put(s)
}

// emptied returns an empty map. It reuses a small one, as a job may have a file for each rank.
func emptied[Key comparable, Value any](m map[Key]Value) map[Key]Value {
	if len(m) > usualProcesses {
		return map[Key]Value{}
	}
	clear(m)
	return m
}

// openProcess is a process while its lines are read.
type openProcess struct {
	// What every line needs comes first, to lie together: thousands of processes take turns in a large job.
	hostName                    string // of host
	pid, lastThread             int32
	lines, cleanLines, lastLine int
	linking                     linking
	lastText                    []byte // nil where Last or one of its ranks keeps that line
	printer                     *printer

	*Process
	host                    *openHost
	warning                 int32 // 1 + the index in Messages of the last WARN
	sawDriver, sawBootstrap bool
	sharesPID               bool  // with another process of the input
	threadAt                uint8 // in threads, the last to be looked up
	threads                 []openThread
	ranks                   []*openRank
	active                  *openRank              // the one last initialised or called
	listings                map[int32]*openListing // by thread
	// The usual process has two threads and one rank at a time, which then lie with it.
	firstThreads [2]openThread
	firstRanks   [1]*openRank
	firstRank    openRank
}

// openThread is what a thread's next line may refer to.
type openThread struct {
	id      int32
	warning int32 // like the process's, while the thread has printed only frames since
	rank    *openRank
}

const maxThreads = 64

func (s *summarizer) thread(p *openProcess, id int32) *openThread {
	if i := int(p.threadAt); i < len(p.threads) && p.threads[i].id == id {
		return &p.threads[i]
	}
	for i := len(p.threads) - 1; i >= 0; i-- {
		if p.threads[i].id == id {
			p.threadAt = uint8(i)
			return &p.threads[i]
		}
	}
	if len(p.threads) == maxThreads {
		p.threads = slices.Delete(p.threads, 1, 2)
	}
	p.threads = append(p.threads, openThread{id: id})
	return &p.threads[len(p.threads)-1]
}

func (s *summarizer) add(r *scan.Record) {
	if s.fold(r); !r.Lasts {
		s.keepLast()
	}
}

func (s *summarizer) fold(r *scan.Record) {
	if r.Bare {
		s.bare = append(s.bare, bareRelease{r.Detail.(parsed.Release), r.Line(s.path), s.current})
		return
	}
	p := s.processOf(r)
	s.markLine(p, r)
	if link, ok := r.Detail.(*scan.Link); ok && link.Route != nil {
		s.addLinks(p, r, link)
		return
	}
	t := s.thread(p, r.Thread)
	p.linking.rank = nil
	if r.Class == scan.Unknown && !r.Cut {
		s.noteUnrecognized(r)
	}
	if r.Class == scan.Trace && !r.Warn && p.addFrame(t, r) {
		return
	}
	t.warning = 0
	switch detail := r.Detail.(type) {
	case *scan.Link:
		p.initialising(t, r, detail.From).addRingHop(detail.To, channelsOf(detail))
	case *scan.Call:
		s.addCall(p, r, detail)
	case *scan.Decision:
		s.addDecision(p, r, detail)
	case *scan.CommEvent:
		s.addEvent(p, t, r, detail)
	case *scan.Trees:
		p.initialising(t, r, detail.Rank).addTrees(detail)
	case *scan.RingOrder:
		p.initialising(t, r, -1).root().addRing(detail.Channel, detail.Ranks)
	case *parse.ChannelCounts:
		p.initialising(t, r, -1).counts = s.counts(p.printer, r.Number, r.Evidence, *detail)
	case *scan.ListingLine:
		s.addListingLine(p, r, detail)
	case *parse.SearchResult:
		p.initialising(t, r, -1).addSearch(*detail, r.Line(s.path))
	case *scan.OrderLine:
		p.initialising(t, r, -1).addOrder(detail)
	case *scan.TableLine:
		p.initialising(t, r, -1).addTableLine(detail)
	case nil:
		s.addOther(p, t, r)
	default:
		s.addSetupLine(p, t, r)
	}
}

func (s *summarizer) noteUnrecognized(r *scan.Record) {
	if len(s.unrecognized) < maxUnrecognized && !slices.Contains(s.unknownShapes, r.Shape) {
		s.unrecognized, s.unknownShapes = append(s.unrecognized, r.Line(s.path)), append(s.unknownShapes, r.Shape)
	}
}

func (s *summarizer) countLines(p *openProcess, r *scan.Record, lines int) {
	s.lines += lines
	if p.lines += lines; !r.Glued {
		p.cleanLines += lines
	}
}

// addOther takes a message that has no detail.
func (s *summarizer) addOther(p *openProcess, t *openThread, r *scan.Record) {
	switch {
	case r.Warn:
		s.addMessage(p, t, r)
	case isDamagedCall(r.Text):
		s.lostCalls = true
	case r.Class != scan.Chatter && !r.Cut:
		s.addMessage(p, t, r)
	}
}

func isDamagedCall(text []byte) bool {
	colon := bytes.IndexByte(text[:min(len(text), len("ReduceScatter:"))], ':')
	return colon >= 0 && bytes.HasPrefix(text[colon:], []byte(": opC"))
}
