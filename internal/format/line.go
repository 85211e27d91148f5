package format

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/parse"
)

// LineFormat is a format that may stand anywhere in a text, behind any launcher's prefix.
type LineFormat struct {
	// Keywords pick the lines that Read is given. All others pass unseen, unless a Block is open.
	Keywords []Keyword
	// Read reports whether it took the line. It adds records to in.Docs, or opens a Block for the lines to come.
	Read func(in *Input, l *Line) bool
}

// Line is a line that some format may want.
type Line struct {
	parse.Line
	Body   string // without the launcher's prefix
	Prefix string // that prefix
	From   Origin
	Cut    bool // an NCCL line broke into it
}

var mpirunTag = regexp.MustCompile(`\[(?:\d+,)?\d+\]<std(?:out|err)>:`)

// typography undoes what web pages and word processors do to pasted text.
var typography = strings.NewReplacer("\u00a0", " ", "\u2212", "-", "\u2018", "'", "\u2019", "'", "\u201c", `"`,
	"\u201d", `"`, "\u200b", "", "\ufeff", "", `\_`, "_")

// NewLine returns a line that is valid until the next call.
func (in *Input) NewLine(number int, text []byte, cut bool) *Line {
	quote := string(text)
	body := quote
	if needsCleaning(text) {
		// Evidence is an unbroken stretch without control characters.
		stretches := strings.FieldsFunc(strings.ToValidUTF8(quote, "\ufffd"), func(r rune) bool {
			return r != '\t' && unicode.IsControl(r)
		})
		quote = slices.MaxFunc(append(stretches, ""), func(a, b string) int { return len(a) - len(b) })
		body = typography.Replace(quote)
		// Nor may it hold what stands in for a broken character, as where a progress bar was cut.
		quote = slices.MaxFunc(strings.Split(quote, "\ufffd"), func(a, b string) int { return len(a) - len(b) })
	}
	l := &in.line
	*l = Line{Line: parse.Line{Path: in.Path, Number: number, Text: Shortened(strings.TrimSpace(quote))}, Cut: cut}
	l.Body, l.From = splitOrigin(body)
	l.Prefix, in.copies, in.Event = body[:len(body)-len(l.Body)], in.copies[:0], nil
	// mpirun tags each piece of output that it forwards, and a piece may end anywhere, even within a name or a figure.
	if strings.Contains(l.Body, "]<std") {
		if tag := mpirunTag.FindString(body[:len(body)-len(l.Body)]); tag != "" {
			l.Body = strings.ReplaceAll(l.Body, tag, "")
		}
	}
	return l
}

func needsCleaning(text []byte) bool {
	for _, b := range text[words.PlainPrefix(text):] {
		if b-' ' > '~'-' ' && b != '\t' {
			return true
		}
	}
	return bytes.IndexByte(text, '\\') >= 0
}
