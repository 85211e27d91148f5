// Package unwrap gives back the text that a job printed, from the form in which another program has passed it on:
// a log service's export, a notebook, a web page, a mail or a narrow terminal.
//
// Each line keeps the number that it has in the file, with empty lines as padding. Where several share one
// line of the file, carriage returns part them.
package unwrap

import (
	"bytes"
	"errors"
	"io"
	"sync"

	"github.com/ncclscope/ncclscope/internal/parsed"
)

// sampleBytes is how much of a file's start decides its form. It holds the longest post that a ticket system takes.
const sampleBytes = 256 << 10

var samples = sync.Pool{New: func() any { return new([sampleBytes]byte) }}

// Text is a file with its wrapping taken off.
type Text struct {
	// Reader gives the text. Where that differs from the file, it is a Quoter too.
	io.Reader
	// Renumbered is true where the lines cannot keep their numbers: the file has them in another order,
	// or all on one line.
	Renumbered bool

	sample   *[sampleBytes]byte
	restored *restored
}

// Open looks at the start of a UTF-8 text. A plain one is passed through as it is.
func Open(r io.Reader) (*Text, error) {
	t := &Text{sample: samples.Get().(*[sampleBytes]byte)}
	n, ended, err := readSample(r, t.sample[:])
	if err != nil {
		t.Close()
		return nil, err
	}
	sample := t.sample[:n]
	if ended {
		r = bytes.NewReader(nil) // a terminal would be asked again
	}
	if endsLinesInReturns(sample) {
		returnsToNewlines(sample)
		r = returnReader{r}
	}
	t.Reader = io.MultiReader(bytes.NewReader(sample), r)
	if entries := exportEntries(sample, t.Reader); entries != nil {
		t.restored, t.Renumbered, err = restoreExport(entries)
	} else if isAlteredPaste(sample) {
		t.restored = restorePaste(t.Reader)
	}
	if err != nil {
		t.Close()
		return nil, err
	}
	if t.restored != nil {
		t.Reader = t.restored
	}
	return t, nil
}

// readSample fills the buffer, unless the input is shorter. io.ReadFull would hide a decompressor's ErrUnexpectedEOF.
func readSample(r io.Reader, buffer []byte) (n int, ended bool, err error) {
	for n < len(buffer) && err == nil {
		var more int
		more, err = r.Read(buffer[n:])
		n += more
	}
	if errors.Is(err, io.EOF) {
		return n, true, nil
	}
	return n, false, err
}

// Losses says, once the text is read, what of the file is missing from it.
func (t *Text) Losses() []string {
	if t.restored == nil {
		return nil
	}
	return t.restored.losses
}

// FileLines says, once a text that is renumbered has been read, where its lines stand in the file.
func (t *Text) FileLines() parsed.FileLines {
	if t.restored == nil {
		return nil
	}
	return t.restored.fileLines
}

// Close ends the use of the text.
func (t *Text) Close() {
	if t.restored != nil && t.restored.stop != nil {
		t.restored.stop()
	}
	samples.Put(t.sample)
	t.Reader, t.sample = nil, nil
}

// endsLinesInReturns tells a file from an old Mac or a spreadsheet on one from a progress bar that redraws itself.
func endsLinesInReturns(sample []byte) bool {
	if end := bytes.IndexByte(sample, '\n'); end >= 0 && end < len(sample)-1 {
		return false
	}
	returns := bytes.Count(bytes.TrimRight(sample, "\r\n"), []byte{'\r'})
	return returns > 2*bytes.Count(sample, []byte("%|"))
}

func returnsToNewlines(text []byte) {
	for i, c := range text {
		if c == '\r' {
			text[i] = '\n'
		}
	}
}

type returnReader struct{ io.Reader }

func (r returnReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	returnsToNewlines(p[:n])
	return n, err
}
