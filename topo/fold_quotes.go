package topo

import (
	"bytes"
	"strings"

	"github.com/ncclscope/ncclscope/internal/scan"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// maxInterned bounds a table of shared texts. A full one is emptied.
const maxInterned = 4096

// quotes holds the text of evidence.
type quotes struct {
	page      strings.Builder // many lines in one allocation, as they are most of what a small job keeps
	texts     map[string]string
	lastTexts [32]string // of those, by their length and last byte
}

// quote returns a stretch of a line as evidence.
func (f *folder) quote(number int, stretch []byte) parse.Line {
	const pageBytes = 16 << 10
	if stretch = words.Quotable(stretch); f.large {
		// Condense may drop it, and could not free a page.
		return parse.Line{Path: f.path, Number: number, Text: string(stretch)}
	}
	if f.page.Cap()-f.page.Len() < len(stretch) {
		f.page.Reset()
		f.page.Grow(pageBytes)
	}
	start := f.page.Len()
	f.page.Write(stretch)
	return parse.Line{Path: f.path, Number: number, Text: f.page.String()[start:]}
}

// wholeLine quotes a record once, though it may be the evidence for several things.
func (f *folder) wholeLine(r *scan.Record) parse.Line {
	if f.lastQuoted.Number != r.Number || f.lastQuoted.Text != string(r.Evidence) {
		f.lastQuoted = f.quote(r.Number, r.Evidence)
	}
	return f.lastQuoted
}

// line returns a record as evidence. In a large job it leaves out the header, so that processes can share the text.
func (f *folder) line(r *scan.Record) parse.Line {
	if f.large && !r.Warn {
		return f.excerpt(r, infoMarker)
	}
	return f.wholeLine(r)
}

const (
	infoMarker      = "NCCL INFO "
	shortestExcerpt = 12
)

// excerpt returns the end of a record's line, from where the given text stands.
func (f *folder) excerpt(r *scan.Record, from string) parse.Line {
	return f.sharedLine(r.Number, stretchFrom(r, from))
}

func stretchFrom(r *scan.Record, from string) []byte {
	return r.Evidence[max(0, min(bytes.Index(r.Evidence, []byte(from)), len(r.Evidence)-shortestExcerpt)):]
}

func (f *folder) sharedLine(number int, stretch []byte) parse.Line {
	if len(stretch) == 0 {
		return parse.Line{Path: f.path, Number: number}
	}
	last := &f.lastTexts[uint(len(stretch)+int(stretch[len(stretch)-1]))%uint(len(f.lastTexts))]
	if *last != string(stretch) {
		var ok bool
		if *last, ok = f.texts[string(stretch)]; !ok {
			*last = f.intern(string(words.Quotable(stretch)))
		}
	}
	return parse.Line{Path: f.path, Number: number, Text: *last}
}

// intern makes equal texts share their bytes.
func (f *folder) intern(text string) string {
	if len(f.texts) >= maxInterned {
		clear(f.texts)
	}
	shared, ok := f.texts[text]
	if !ok {
		shared, f.texts[text] = text, text
	}
	return shared
}
