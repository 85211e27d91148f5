package model

import (
	"cmp"
	"math"

	"github.com/ncclscope/ncclscope/internal/facts"
	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

const anyLaterVersion parse.Version = math.MaxInt32

// ReleaseSpan holds the releases that a process can be running, with the line that narrows them most.
type ReleaseSpan struct {
	Since, Until parse.Version     // Until is the first that it cannot be
	Line         func() parse.Line // builds the text; never nil
}

// Overlaps reports whether one release may be in both.
func (s ReleaseSpan) Overlaps(other ReleaseSpan) bool {
	return s.Since < other.Until && other.Since < s.Until
}

func (s ReleaseSpan) String() string {
	switch first, last := parsed.MinorRelease(s.Since), parsed.MinorRelease(s.Until-1); {
	case s.Until == s.Since+1:
		return s.Since.String()
	case s.Until == anyLaterVersion:
		return first + " or later"
	case first == last:
		return first
	default:
		return first + " to " + last
	}
}

// Releases dates a process by its version line or else, as only rank 0 prints one before 2.22, by its wording.
func (p *Process) Releases() ReleaseSpan {
	if version := p.Version; version.Origin == facts.Logged {
		return ReleaseSpan{version.Value, version.Value + 1, func() parse.Line { return p.Version.Line }}
	}
	return p.releasesByWording()
}

// Rewords reports whether the process's messages do not fit the version that it prints, as those of a vendor's build
// may not.
func (p *Process) Rewords() bool {
	return p.Version.Origin == facts.Logged && !p.Releases().Overlaps(p.releasesByWording())
}

func (p *Process) releasesByWording() ReleaseSpan {
	span := ReleaseSpan{Until: anyLaterVersion, Line: func() parse.Line { return parse.Line{} }}
	if p.RCCL {
		return span
	}
	narrow := func(match *message.Match, line func() parse.Line) {
		since, until := match.Releases()
		end := cmp.Or(parse.Version(until), anyLaterVersion)
		narrowed := ReleaseSpan{Since: max(span.Since, parse.Version(since)), Until: min(span.Until, end), Line: line}
		if narrowed.Since < narrowed.Until && narrowed.Until-narrowed.Since < span.Until-span.Since {
			span = narrowed
		}
	}
	narrow(p.Bootstrap.Value.Match(), func() parse.Line { return p.Bootstrap.Line })
	for _, m := range p.Messages {
		// Plugins copy the transport's messages, and keep them for years.
		copied := m.Match.Entry().Part == message.Verbs && !message.VerbsTransport.In(m.Site)
		if since, _ := m.Match.Releases(); since != 0 && !copied {
			narrow(m.Match, m.Line)
		}
	}
	if len(p.Ranks) > 0 {
		first := p.Ranks[0]
		narrow(first.Started.Match(), func() parse.Line { return first.Line(first.Started) })
	}
	return span
}
