package message

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
)

// A wording is the text of a message, or enough of it to tell it from others. It may stand anywhere in the line.
//
//	{rank}            a field, in the shape that field.go gives it
//	{signal~SIG\w+}   a field in the shape of this regular expression, which must have no capturing group
//	{~\s*}            text of this shape that is not kept
//	{CUDA|HIP}        one of these wordings; {Rank |} may be absent
//	…                 any text
//	^ and $           first and last in a wording, the start and the end of the text
//	\{                the character after the backslash
//
// Outside braces it needs a run of five fixed characters. The longest is its keyword, by which lines are found.

const shortestKeyword = 5

// wording is one way to print an entry, ready to be matched.
type wording struct {
	entry        *Entry
	since, until int
	keyword      string
	fixed        int // the length of its fixed text outside braces
	// pattern is compiled at first use, as a log has few of the table's messages.
	pattern func() *regexp.Regexp
	groups  []*Field // of the pattern, from 1; nil for a run of fixed text
	bare    Match    // with no values
}

func newWording(entry *Entry, text string) *wording {
	w := &wording{entry: entry}
	w.bare.wording = w
	var start, end string
	if entry.Event == "" {
		start = "(?i)"
	}
	if rest, anchored := strings.CutPrefix(text, "^"); anchored {
		start, text = start+`^\s*`, rest
	}
	if rest, anchored := strings.CutSuffix(text, "$"); anchored {
		end, text = `\s*$`, rest
	}
	source := start + w.translate(text, true) + end
	w.pattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(source) })
	return w
}

// translate turns the notation into a regular expression, with a group for each field and each run of fixed text.
func (w *wording) translate(text string, outermost bool) string {
	var pattern, run strings.Builder
	endRun := func() {
		if run.Len() == 0 {
			return
		}
		if outermost {
			w.fixed += run.Len()
		}
		if outermost && run.Len() > len(w.keyword) {
			w.keyword = run.String()
		}
		w.groups = append(w.groups, nil)
		pattern.WriteString("(" + regexp.QuoteMeta(run.String()) + ")")
		run.Reset()
	}
	for text != "" {
		length := 1
		switch {
		case text[0] == '\\':
			run.WriteByte(text[1])
			length = 2
		case strings.HasPrefix(text, "…"):
			endRun()
			pattern.WriteString(".*?")
			length = len("…")
		case text[0] == '{':
			endRun()
			length = 1 + indexOutsideBraces(text[1:], '}') + 1
			pattern.WriteString(w.translateBraces(text[1:length-1], outermost))
		default:
			run.WriteByte(text[0])
		}
		text = text[length:]
	}
	endRun()
	return pattern.String()
}

func (w *wording) translateBraces(inside string, outermost bool) string {
	name, shape, shaped := strings.Cut(inside, "~")
	if field := fields[name]; field != nil {
		if !shaped {
			shape = field.shape
		}
		if isFixed := shape == regexp.QuoteMeta(shape); isFixed && outermost && len(shape) > len(w.keyword) {
			w.keyword = shape
		}
		w.groups = append(w.groups, field)
		return "(" + shape + ")"
	}
	if shaped && name == "" {
		return "(?:" + shape + ")"
	}
	if indexOutsideBraces(inside, '|') == len(inside) {
		panic(fmt.Sprintf("message %s: there is no field {%s}", w.entry.ID, inside))
	}
	var choices []string
	for {
		end := indexOutsideBraces(inside, '|')
		choices = append(choices, w.translate(inside[:end], false))
		if end == len(inside) {
			return "(?:" + strings.Join(choices, "|") + ")"
		}
		inside = inside[end+1:]
	}
}

// indexOutsideBraces returns the length of the text where it has no such character.
func indexOutsideBraces(text string, wanted byte) int {
	for i, depth := 0, 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == wanted && depth == 0:
			return i
		case c == '\\':
			i++
		case c == '{':
			depth++
		case c == '}':
			depth--
		}
	}
	return len(text)
}

// find returns the stretches of a text that the wording accounts for, and whether it stands there.
func (w *wording) find(text string) ([]Span, bool) {
	if !containsFolded(text, w.keyword) {
		return nil, false
	}
	bounds := w.pattern().FindStringSubmatchIndex(text)
	if bounds == nil {
		return nil, false
	}
	spans := make([]Span, 0, len(w.groups))
	for i, field := range w.groups {
		if start, end := bounds[2*i+2], bounds[2*i+3]; start < end {
			spans = append(spans, Span{start, end, field})
		}
	}
	return spans, true
}

func containsFolded(text, part string) bool {
	for at := 0; at+len(part) <= len(text); at++ {
		if part == "" || text[at]|lowerCase == part[0]|lowerCase && strings.EqualFold(text[at:at+len(part)], part) {
			return true
		}
	}
	return false
}

// lowerCase is the bit that tells a small letter from its capital.
const lowerCase = 0x20
