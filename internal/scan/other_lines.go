package scan

import (
	"math/bits"
	"strings"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/format/events"
	"github.com/ncclscope/ncclscope/internal/format/nccltests"
	"github.com/ncclscope/ncclscope/internal/format/shell"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/unwrap"
	"github.com/ncclscope/ncclscope/internal/words"
)

var formatKeywords = format.NewKeywordIndex(lineFormats)

// lineReader hands the lines of one input that are not NCCL's own to the formats. Nearly all of them are an
// application's, so a line is looked at only if it holds a keyword or follows closely on an open block.
type lineReader struct {
	input *format.Input
	// The two readers that may want a line without a keyword.
	tests *nccltests.Reader
	shell *shell.Reader
	// quoter is set where the text is not as its file has it.
	quoter  unwrap.Quoter
	observe func(*Piece) // or nil
}

func newLineReader(path string) lineReader {
	input := format.NewInput(path)
	return lineReader{
		input: input, tests: format.State[nccltests.Reader](input), shell: format.State[shell.Reader](input),
	}
}

// feed takes one line, without its line ending. With cut set, text is what stood before an NCCL header.
func (r *lineReader) feed(number int, text []byte, cut bool) {
	r.feedMatched(number, text, formatKeywords.Match(text), cut)
}

// isQuiet reports whether a line can matter only while the reader listens.
// It needs no state, and so is asked on every core.
func isQuiet(text []byte, formats uint32) bool {
	return len(text) == 0 || formats == 0 && !shell.MayLeadAdvice(text) && !events.IsInterrupt(text)
}

// listens reports whether a line without a keyword could continue an earlier one.
func (r *lineReader) listens() bool { return r.input.IsFollowing() || r.tests.RowIsOpen() }

// feedMatched takes a line with the formats whose keywords it holds.
func (r *lineReader) feedMatched(number int, text []byte, formats uint32, cut bool) {
	if len(text) == 0 {
		return
	}
	in, continuesRow := r.input, r.tests.Awaits(text)
	if formats == 0 && !in.IsFollowing() && !continuesRow && !events.IsInterrupt(text) {
		r.shell.NoteAdvice(number, text)
		return
	}
	in.CountLine()
	if formats == 0 && !in.HasOpenBlocks() && !continuesRow && !events.IsInterrupt(text) {
		r.shell.NoteAdvice(number, text)
		return
	}
	l := in.NewLine(number, text, cut)
	if strings.TrimSpace(l.Body) == "" {
		return
	}
	if r.quoter != nil {
		if inFile := string(r.quoter.Quote(number, []byte(l.Text))); inFile != l.Text {
			l.Text = format.Shortened(words.Printable(inFile))
		}
	}
	taken := in.OfferToBlock(l) || r.offerToFormats(l, formats) || continuesRow && nccltests.ContinueRow(in, l) ||
		events.ReadInterrupt(in, l)
	if !taken {
		r.shell.NoteAdvice(number, text)
	}
	if r.observe == nil {
		return
	}
	for _, copied := range in.CopiesOf(l, taken) {
		if copied != "" {
			r.observe(&Piece{Number: number, Prefix: l.Prefix, From: l.From, Text: copied, Event: in.Event, Cut: cut})
			in.Event = nil // a second copy is of a command on the same line
		}
	}
}

func (r *lineReader) offerToFormats(l *format.Line, formats uint32) bool {
	for ; formats != 0; formats &= formats - 1 {
		if lineFormats[bits.TrailingZeros32(formats)].Read(r.input, l) {
			return true
		}
	}
	return false
}

func (r *lineReader) close() parsed.Documents {
	in := r.input
	in.EndBlocks()
	nccltests.Close(in)
	shell.Close(in)
	return in.Close()
}
