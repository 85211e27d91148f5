package summary

import (
	"math"
	"slices"
	"sync"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/scan"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// noDocuments is shared by the inputs that have none, as a large job may come in a file for each rank.
var noDocuments parsed.Documents

// ShareEmptyDocuments saves the memory of an input that holds nothing but NCCL's lines.
func (in *Input) ShareEmptyDocuments() {
	if in.Documents == nil || in.Documents.IsEmpty() {
		in.Documents = &noDocuments
	}
}

// MayHaveDocuments is false for an input that is known to hold nothing but NCCL's lines.
func (in *Input) MayHaveDocuments() bool { return in.Documents != &noDocuments }

func (stored *storedInput) restore() (*Summary, error) {
	if len(stored.Input.Flags)%2 != 0 {
		return nil, errDigestValue
	}
	summary := &Summary{Input: new(Input(stored.Input))}
	if summary.Input.ShareEmptyDocuments(); stored.Release != nil {
		summary.Release = &UnclaimedRelease{stored.Release.Value, stored.Release.Line}
	}
	return summary, nil
}

// restorer has stored processes share again what those of a log do. Its wordings are never those of a log's
// cutter, since a digest may give a line any meaning.
type restorer struct {
	cutter
	like    likeRanks
	printer *printer // of the process at hand
}

var restorers = sync.Pool{New: func() any { return new(restorer) }}

// printerOf returns the process's printer, or one like it for a line of another input, which format 1 may have.
func (r *restorer) printerOf(line parse.Line) *printer {
	if line.Path == r.printer.path {
		return r.printer
	}
	return &printer{line.Path, r.printer.host, r.printer.pid}
}

func (r *restorer) restoreQuote(line parse.Line) Quote {
	if !line.Seen() {
		return Quote{}
	}
	return r.quote(r.printerOf(line), line.Number, []byte(line.Text))
}

func (r *restorer) restoreLast(line parse.Line) KeptLine {
	if !line.Seen() {
		return KeptLine{}
	}
	return wholeLine(r.printerOf(line), line.Number, string(words.Quotable([]byte(line.Text))))
}

func (stored *storedProcess) restore(path string) (*Process, error) {
	r := restorers.Get().(*restorer)
	defer restorers.Put(r)
	r.printer = &printer{path, stored.Host, stored.PID}
	p := &Process{Host: stored.Host, PID: stored.PID, LastThread: stored.LastThread, Began: stored.Began, RCCL: stored.RCCL,
		Listing: stored.Listing, First: r.restoreQuote(stored.First), Last: r.restoreLast(stored.Last)}
	p.Setup, p.Messages, p.Ranks = sized[SetupLine](stored.Setup), sized[Message](stored.Messages), sized[*Rank](stored.Ranks)
	for i, line := range stored.Setup {
		if line.Fact == nil || !line.Line.Seen() {
			return nil, errDigestValue
		}
		p.Setup[i] = r.setupLine(r.printerOf(line.Line), line.Line, (*SetupFact)(line.Fact))
	}
	for i := range stored.Messages {
		p.Messages[i] = r.restoreMessage(&stored.Messages[i])
	}
	for i := range stored.Ranks {
		if !stored.Ranks[i].isSound() {
			return nil, errDigestValue
		}
		p.Ranks[i] = r.restoreRank(&stored.Ranks[i])
	}
	r.like.share(p)
	return p, nil
}

// sized returns a list with one item for each of another's, or nil.
func sized[T, Other any](other []Other) []T {
	if len(other) == 0 {
		return nil
	}
	return make([]T, len(other))
}

func (r *restorer) restoreMessage(stored *storedMessage) Message {
	m := Message{
		Device: int32(stored.Device), Count: int32(min(stored.Count, math.MaxInt32)),
		quote: r.restoreQuote(stored.Line),
	}
	shareable := m.quote.Seen() && len(stored.Trace) == 0
	if shareable {
		m.Message = m.quote.wording.message
	}
	if m.Message == nil || m.Warn != stored.Warn || m.Known != stored.Known ||
		m.Site != stored.Site || m.Text != stored.Text {
		m.Message = &parsed.Message{
			Warn: stored.Warn, Known: stored.Known, Site: stored.Site, Text: stored.Text, Trace: stored.Trace,
		}
		if m.Identify(); shareable {
			m.quote.wording.message = m.Message
		}
	}
	return m
}

func (r *storedRank) isSound() bool {
	unsound := func(c storedConnection) bool {
		return c.Route == nil || !isRankNumber(c.From) || !isRankNumber(c.To) || c.Line.Number < 0
	}
	return isRankNumber(r.Number) && r.Size >= 0 && isRankNumber(r.Size) && r.Nodes <= r.Size &&
		!slices.ContainsFunc(r.Connections, unsound) && (r.History == nil || r.History.isSound())
}

func (h *storedHistory) isSound() bool {
	return len(h.Recent) > 0 && len(h.Recent) <= min(h.Count, recentCalls) &&
		!slices.ContainsFunc(h.Recent, func(op storedOperation) bool { return !op.Line.Seen() })
}

func (r *restorer) restoreRank(stored *storedRank) *Rank {
	rank := &Rank{
		Activity: &Activity{
			Number: stored.Number, Device: stored.Device, BusID: stored.BusID, Address: stored.Address, Aborted: stored.Aborted,
			Ring: slices.Clone(stored.Ring), Trees: NewTrees(stored.Trees...), Searches: stored.Searches,
		},
		ID: stored.ID, Size: stored.Size, Nodes: stored.Nodes, FirstLine: stored.FirstLine,
		Workload: stored.Workload, Root: stored.Root,
	}
	own := func(line parse.Line) RankQuote {
		if !line.Seen() {
			return RankQuote{}
		}
		return r.quoteRank(r.printerOf(line), line.Number, []byte(line.Text), rank)
	}
	rank.Started, rank.Completed, rank.Ended = own(stored.Started), own(stored.Completed), own(stored.Ended)
	rank.SizeLine, rank.NodesLine = own(stored.SizeLine), own(stored.NodesLine)
	if line := stored.Counts.Line; line.Seen() {
		rank.counts = r.counts(r.printerOf(line), line.Number, []byte(line.Text), stored.Counts)
	}
	rank.Connections = sized[Connection](stored.Connections)
	for i, c := range stored.Connections {
		e := edge{from: c.From, to: c.To}
		if c.Receive {
			e.direction = Receive
		}
		rank.Connections[i] = r.connection(r.printerOf(c.Line), c.Line.Number, []byte(c.Line.Text), e,
			c.Route, c.Channels[0])
		rank.Connections[i].addChannels(&c.Channels)
	}
	if h := stored.History; h != nil {
		recent := make([]call, len(h.Recent))
		for i, op := range h.Recent {
			operation := parsed.Operation{
				Name: op.Name, OpCount: op.OpCount, Elements: op.Elements, Datatype: op.Datatype, Root: op.Root,
			}
			r.call(&recent[i], r.printer, op.Line.Number, []byte(op.Line.Text),
				&scan.Call{Operation: operation, Comm: rank.Address})
		}
		rank.Calls = r.like.histories.share(History{Count: h.Count, Hash: h.Hash, Gaps: h.Gaps}, recent,
			r.printer, rank.Address)
	}
	return rank
}
