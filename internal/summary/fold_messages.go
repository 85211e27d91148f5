package summary

import (
	"math"
	"slices"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/scan"
	"github.com/ncclscope/ncclscope/internal/words"
)

// The bounds on what is kept of one process's messages.
const (
	maxTextsOfKind = 8
	maxMessages    = 256 // of INFO, and as many again of WARN
	maxFrames      = 24
)

func (s *summarizer) addMessage(p *openProcess, t *openThread, r *scan.Record) {
	at, kept := p.findMessage(r)
	if at < 0 && kept < maxMessages {
		at, p.Messages = len(p.Messages), appendTo(p.Messages, s.message(p, r), &s.usual.messages)
	}
	if at < 0 {
		return
	}
	if count := &p.Messages[at].Count; *count < math.MaxInt32 {
		*count++
	}
	if r.Warn {
		p.warning, t.warning = int32(at+1), int32(at+1)
	}
}

func (s *summarizer) message(p *openProcess, r *scan.Record) Message {
	quote := s.quoteMessage(p.printer, r)
	said := quote.wording.message
	if said == nil || said.Warn != r.Warn || said.Site != string(r.Site) {
		said = &parsed.Message{
			Warn: r.Warn, Known: r.Class != scan.Unknown, Site: words.Printable(string(r.Site)), Text: r.Message(),
		}
		if said.Text == quote.wording.text {
			said.Text = quote.wording.text // the same bytes, held once
		}
		said.Identify()
		quote.wording.message, quote.wording.shape = said, r.Shape
	}
	return Message{Message: said, Device: r.Device, quote: quote}
}

// findMessage returns the message that stands for a record, or -1, and how many of its level are kept.
func (p *openProcess) findMessage(r *scan.Record) (at, kept int) {
	at, texts := -1, 0
	for i := range p.Messages {
		m := &p.Messages[i]
		if m.Warn != r.Warn {
			continue
		}
		if kept++; m.quote.wording.shape == r.Shape {
			if at, texts = i, texts+1; m.Text == string(r.Text) {
				return at, kept
			}
		}
	}
	if texts < maxTextsOfKind {
		return -1, kept
	}
	return at, kept
}

func (p *openProcess) warns() bool {
	return slices.ContainsFunc(p.Messages, func(m Message) bool { return m.Warn })
}

// addFrame adds a "file:line -> code" line to the WARN that it follows, and reports whether there is one.
func (p *openProcess) addFrame(t *openThread, r *scan.Record) bool {
	if t.warning == 0 {
		if !p.isUnwinding(r.Number) {
			return false
		}
		t.warning = p.warning
	}
	warning := &p.Messages[t.warning-1]
	repeats := func(frame string) bool { return frame == string(r.Text) }
	if len(warning.Trace) < maxFrames && !slices.ContainsFunc(warning.Trace, repeats) {
		if len(warning.Trace) == 0 {
			warning.Message = new(*warning.Message) // it was shared
		}
		warning.Trace = append(warning.Trace, r.Message())
	}
	return true
}

// isUnwinding reports whether a frame on a line may belong to the last WARN, though another thread printed that.
// An error surfaces on the thread that waited for the one that failed.
func (p *openProcess) isUnwinding(line int) bool {
	const nearLines = 4
	if p.warning == 0 {
		return false
	}
	return line-p.Messages[p.warning-1].quote.Number() <= nearLines ||
		slices.ContainsFunc(p.threads, func(other openThread) bool { return other.warning == p.warning })
}
