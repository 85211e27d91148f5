package topo

import (
	"slices"

	"github.com/ncclscope/ncclscope/internal/scan"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// The bounds on what is kept of one process.
const (
	maxTextsOfKind = 8
	maxMessages    = 256 // of INFO, and as many again of WARN
	maxFrames      = 24
	maxThreads     = 64
)

// processFold is a process while its lines are read.
type processFold struct {
	// What every line needs comes first, to lie together: thousands of processes take turns in a large job.
	hostName                    string // of host
	pid, lastThread             int32
	lines, cleanLines, lastLine int
	linker                      linker
	lastText                    []byte

	*processLog
	supplies                *supplies
	host                    *hostFold
	warning                 int32 // 1 + the index in Messages of the last WARN
	sawDriver, sawBootstrap bool
	sharesPID               bool  // with another process of the input
	threadAt                uint8 // in threads, the last to be looked up
	threads                 []threadFold
	ranks                   []*rankFold
	active                  *rankFold // the one last initialised or called
	setup                   *setupFold
	share                   *hostShare             // nil unless the job is large
	kinds                   []messageKind          // of each of Messages
	listings                map[int32]*listingFold // by thread

	// Most processes need no more room than this.
	firstThreads [2]threadFold
	firstRanks   [1]*rankFold
	firstRank    rankFold
}

type threadFold struct {
	id      int32
	warning int32 // like the process's, while the thread has printed only frames since
	rank    *rankFold
}

type messageKind struct {
	shape   uint32
	routine bool
}

func (p *processFold) thread(id int32) *threadFold {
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
	p.threads = append(p.threads, threadFold{id: id})
	return &p.threads[len(p.threads)-1]
}

func (f *folder) addMessage(p *processFold, t *threadFold, r *scan.Record) {
	kind := messageKind{shape: r.Shape, routine: r.Routine != 0}
	if p.share != nil && kind.routine && !p.share.firstToPrint(r) {
		return
	}
	at, kept := p.findMessage(kind, r)
	if at < 0 && kept < maxMessages {
		at = len(p.Messages)
		p.kinds = append(p.kinds, kind)
		p.Messages = append(f.spareMessages.withRoom(p.Messages), Message{new(f.message(r))})
	}
	if at >= 0 {
		if p.Messages[at].Count++; r.Warn {
			p.warning, t.warning = int32(at+1), int32(at+1)
		}
	}
}

func (f *folder) message(r *scan.Record) parse.Message {
	message := parse.Message{Warn: r.Warn, Known: r.Class != scan.Unknown, Routine: r.Routine != 0, Device: int(r.Device), Line: f.line(r)}
	if quoted := message.Line.Text; endsWith(quoted, r.Text) {
		message.Text = quoted[len(quoted)-len(r.Text):]
	} else {
		message.Text = r.Message()
	}
	message.Identify()
	if len(r.Site) > 0 {
		message.Site = f.intern(words.Printable(string(r.Site)))
	}
	return message
}

// findMessage returns the message that stands for a record, or -1, and how many of its level are kept.
func (p *processFold) findMessage(kind messageKind, r *scan.Record) (at, kept int) {
	at, texts := -1, 0
	for i := range p.kinds {
		if p.Messages[i].Warn != r.Warn {
			continue
		}
		if kept++; p.kinds[i] == kind {
			if at, texts = i, texts+1; p.Messages[i].Text == string(r.Text) {
				return at, kept
			}
		}
	}
	if texts < maxTextsOfKind {
		return -1, kept
	}
	return at, kept
}

// addFrame adds a "file:line -> code" line to the WARN that it follows, and reports whether there is one.
// An error surfaces on the thread that waited for the one that failed, so the frames may change threads.
func (p *processFold) addFrame(t *threadFold, r *scan.Record) bool {
	const nearLines = 4
	if t.warning == 0 {
		if p.warning == 0 || !slices.ContainsFunc(p.threads, func(other threadFold) bool { return other.warning == p.warning }) &&
			r.Number-p.Messages[p.warning-1].Line().Number > nearLines {
			return false
		}
		t.warning = p.warning
	}
	warning := &p.Messages[t.warning-1]
	if len(warning.Trace) < maxFrames && !slices.ContainsFunc(warning.Trace, func(frame string) bool { return frame == string(r.Text) }) {
		warning.Trace = append(warning.Trace, r.Message())
	}
	return true
}
