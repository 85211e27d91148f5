package redact

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/scan"
)

// Piece writes a piece of a line again, with its launcher's prefix.
func (r *Redactor) Piece(piece *scan.Piece) string {
	prefix := r.Text(piece.Prefix)
	if before, after, found := strings.Cut(piece.Prefix, piece.From.Host); found && piece.From.Host != "" {
		prefix = r.Text(before) + r.Host(piece.From.Host) + r.Text(after)
	}
	switch {
	case piece.Record != nil:
		return prefix + r.message(piece.Record.Parts())
	case piece.Event != nil:
		return prefix + r.event(piece.Text, piece.Event)
	}
	if frame, ok := r.frame(piece.Text); ok {
		return prefix + frame
	}
	return prefix + r.Text(piece.Text)
}

// message writes a line of NCCL's again.
func (r *Redactor) message(m scan.MessageLine) string {
	m.Host = r.hostOfHeader(m.Host, int(m.PID))
	m.Site, _ = r.words(m.Site, true)
	m.Text, _ = r.words(m.Text, true)
	return m.String()
}

// evidence redacts a stretch of any line but an event's.
func (r *Redactor) evidence(text string) string {
	if m, ok := scan.MessageIn(text); ok {
		return r.message(m)
	}
	return r.Text(text)
}

// event writes a line of a program around NCCL again, from its wording and its fields.
func (r *Redactor) event(line string, event *parsed.Event) string {
	// What stands before the event's own text is a logger's prefix.
	const enough = 24
	at := max(0, strings.Index(line, event.Text[:min(len(event.Text), enough)]))
	margin, text := r.gap(line[:at], event), line[at:]
	spans := slices.Concat(event.Match.Spans(text), message.Identify(text).Spans(text))
	class := event.ExceptionClass()
	if start := strings.Index(text, class); class != "" && start >= 0 && (event.Traceback != nil || event.Kind == parsed.EventException) {
		margin, spans = margin+r.Text(text[:start]), shifted(spans, start)
		text, spans = text[start:], append(spans, message.Span{End: len(class)})
	}
	slices.SortStableFunc(spans, func(a, b message.Span) int { return cmp.Or(a.Start-b.Start, b.End-a.End) })

	gap := func(text string) string { return r.gap(text, event) }
	if event.Kind == parsed.EventException || event.Match.Entry().Part == message.Application {
		gap = r.freeText
	}
	rebuilt := r.fill(text, spans, gap)
	// A wording may rest on words in its gaps.
	if message.IdentifyEvent(rebuilt).Entry() != message.IdentifyEvent(text).Entry() ||
		message.Identify(rebuilt).Entry() != message.Identify(text).Entry() {
		rebuilt = r.fill(text, spans, r.Text)
	}
	return margin + rebuilt
}

func shifted(spans []message.Span, by int) []message.Span {
	for i := range spans {
		spans[i].Start, spans[i].End = max(0, spans[i].Start-by), max(0, spans[i].End-by)
	}
	return spans
}

// fill keeps a wording's own words, replaces its fields by their kinds, and leaves the rest to gap.
func (r *Redactor) fill(text string, spans []message.Span, gap func(string) string) string {
	var done strings.Builder
	at := 0
	for _, span := range wholeWords(text, spans) {
		if span.End <= at {
			continue
		}
		start := max(at, span.Start)
		done.WriteString(gap(text[at:start]))
		switch part := text[start:span.End]; {
		case span.Field == nil || span.Field.Kind == message.Word:
			done.WriteString(part)
		case span.Field.Kind == message.HostName || span.Field.Kind == message.Address:
			done.WriteString(r.Host(part))
		default:
			done.WriteString(r.Text(part))
		}
		at = span.End
	}
	return done.String() + gap(text[at:])
}

// wholeWords leaves out of the fixed spans a piece of a word that goes on outside any span, as "Error" of "MyError".
// That word is then redacted as one.
func wholeWords(text string, spans []message.Span) []message.Span {
	inGap := func(at int) bool {
		return at >= 0 && at < len(text) && isWordByte(text[at]) &&
			!slices.ContainsFunc(spans, func(s message.Span) bool { return s.Start <= at && at < s.End })
	}
	whole := slices.Clone(spans)
	for i := range whole {
		s := &whole[i]
		for split := s.Field == nil && inGap(s.Start-1); split && s.Start < s.End && isWordByte(text[s.Start]); {
			s.Start++
		}
		for split := s.Field == nil && inGap(s.End); split && s.Start < s.End && isWordByte(text[s.End-1]); {
			s.End--
		}
	}
	return whole
}

// gap redacts what stands around a wording. With several unknown words it is no part of the message,
// and only its time stays.
func (r *Redactor) gap(text string, event *parsed.Event) string {
	const fewUnknown = 2
	done, unknown := r.words(text, false)
	if unknown <= fewUnknown {
		return done
	}
	before, _, after := marksAround(text)
	if event.Time != "" && strings.Contains(text, event.Time) {
		return r.Text(event.Time) + " …" + after
	}
	return before + "…" + after
}

var (
	marks   = regexp.MustCompile(`(?s)^([\s:,.;]*\(?)(.*?)(\s*)$`)
	figures = regexp.MustCompile(`\d+`)
)

func marksAround(text string) (before, inside, after string) {
	m := marks.FindStringSubmatch(text)
	return m[1], m[2], m[3]
}

// freeText replaces an application's own words as a whole. Texts that differ only in their figures get one stand-in.
func (r *Redactor) freeText(text string) string {
	before, inside, after := marksAround(text)
	if !namePattern.MatchString(inside) {
		return text
	}
	return before + r.numbered(messageKind, figures.ReplaceAllString(inside, "#")) + after
}
