package unwrap

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// jsonEntries reads a file that starts with JSON in which there are log records or a notebook's cells.
func jsonEntries(sample []byte, content io.Reader) entries {
	titleBytes, top := 0, sample[:min(len(sample), maxTitleBytes)]
	if bytes.Contains(top, []byte("\n{")) || bytes.Contains(top, []byte("\n[")) {
		titleBytes = len(titleLines.Find(top))
	}
	start := bytes.TrimSpace(sample[titleBytes:])
	// The scanner reads Docker's files itself, on all cores, and joins the lines that Docker has split.
	if len(start) < 2 || start[0] != '{' && start[0] != '[' ||
		bytes.HasPrefix(start, []byte(`{"log":`)) && isDockerLine(start) {
		return nil
	}
	if !holdsRecords(start) {
		return nil
	}
	if first, rest, _ := bytes.Cut(start, []byte{'\n'}); len(rest) > 0 && jsontext.Value(first).IsValid(lenient...) {
		return jsonLines(content)
	}
	return jsonDocuments(content, titleBytes)
}

// titleLines are those that stand above pasted JSON: the command that printed it, a comment or a fence.
var titleLines = regexp.MustCompile("^(?:(?:(?:```|//|#|\\S*\\$ ).*|\\s*)\n){1,4}")

const maxTitleBytes = 2 << 10

func isDockerLine(sample []byte) bool {
	first, _, _ := bytes.Cut(sample, []byte{'\n'})
	return bytes.Contains(first, []byte(`\n",`)) || len(first) > 16<<10
}

// holdsRecords tells an export from other JSON that has a field named like a message.
func holdsRecords(sample []byte) bool {
	found := false
	w := newWalker(bytes.NewReader(sample), func(e entry, _ error) bool {
		found = e.time != 0 || bytes.Contains(e.message, []byte("CCL"))
		return !found
	})
	for w.decoder.PeekKind() != 0 && w.element(&record{}, "") == nil {
		continue
	}
	return found || w.isNotebook
}

// jsonLines reads a record from each line. Lines that hold none stay as they are.
func jsonLines(content io.Reader) entries {
	return func(yield func(entry, error) bool) {
		var found []entry
		w := newWalker(bytes.NewReader(nil), func(e entry, _ error) bool {
			found = append(found, e)
			return true
		})
		plainLines(content, 1, func(line entry, err error) bool {
			if found = found[:0]; err != nil || !w.walkLine(line.message) || len(found) == 0 {
				return yield(line, err)
			}
			for _, e := range found {
				if e.number = line.number; !yield(e, nil) {
					return false
				}
			}
			return true
		})
	}
}

// plainLines yields each line as an entry.
func plainLines(content io.Reader, number int, yield func(entry, error) bool) {
	lines := bufio.NewScanner(content)
	lines.Buffer(nil, maxEntryBytes)
	for ; lines.Scan(); number++ {
		if !yield(entry{number: number, message: bytes.Clone(lines.Bytes())}, nil) {
			return
		}
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		yield(entry{},
			exportError{fmt.Errorf("the export was passed over from line %d on: %w", number, errEntryTooLong)})
	} else if err != nil {
		yield(entry{}, err)
	}
}

// jsonDocuments reads one document, or one for each page of a query. Text that follows them stays as it is.
func jsonDocuments(content io.Reader, titleBytes int) entries {
	return func(yield func(entry, error) bool) {
		w := newWalker(content, yield)
		titles, _ := io.ReadAll(io.LimitReader(content, int64(titleBytes))) // they stand in the sample
		for title := range bytes.Lines(titles) {
			if w.source.passed++; !yield(entry{number: w.source.passed, message: title}, nil) {
				return
			}
		}
		var err error
		for err == nil && w.startsDocument() {
			err = w.element(&record{}, "")
		}
		_, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
		switch {
		case err == nil:
			rest := io.MultiReader(bytes.NewReader(w.decoder.UnreadBuffer()), content)
			plainLines(rest, w.lineNumber(), func(e entry, err error) bool {
				return err == nil && len(bytes.TrimSpace(e.message)) == 0 || yield(e, err)
			})
		case errors.Is(err, errEntryTooLong):
			yield(entry{},
				exportError{fmt.Errorf("the export was passed over from line %d on: %w", w.lineNumber(),
					errEntryTooLong)})
		case isSyntax, errors.Is(err, io.ErrUnexpectedEOF):
			yield(entry{},
				exportError{fmt.Errorf("the export's JSON is cut short or damaged at line %d; the part before that was read", w.lineNumber())})
		case !errors.Is(err, errStopped):
			yield(entry{}, err)
		}
	}
}

// unnested returns the message of one that is itself a collector's record, as Fluent Bit sends to CloudWatch and Loki.
func unnested(message []byte) []byte {
	if !bytes.HasPrefix(message, []byte(`{"`)) {
		return message
	}
	var found []entry
	w := newWalker(bytes.NewReader(nil), func(e entry, _ error) bool {
		found = append(found, e)
		return true
	})
	if w.walkLine(message) && len(found) == 1 {
		return found[0].message
	}
	return message
}

var (
	lenient    = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
	errStopped = errors.New("no more entries are wanted")
)

// record gathers an entry from an element of an array, however deep its fields lie in objects.
type record struct {
	entry
	messageRank, timeRank, streamRank int // as from rankOf
	traceback                         []byte
	// CloudWatch Logs Insights writes a field as {"field": name, "value": value}.
	field string
	value entry
}

var tracebackNames = []string{"exc_info", "stack_trace", "exception", "traceback"}

func (r *record) set(field string, value entry) {
	improves := func(rank *int, to int) bool {
		if to == 0 || *rank != 0 && *rank <= to {
			return false
		}
		*rank = to
		return true
	}
	rank := rankOf(field, messageNames)
	if rank == 0 &&
		(bytes.Contains(value.message, []byte("NCCL INFO ")) || bytes.Contains(value.message, []byte("NCCL WARN "))) {
		rank = len(messageNames) + 1
	}
	switch {
	case field == "field":
		r.field = string(value.message)
	case field == "value":
		r.value = value
	case rankOf(field, tracebackNames) > 0:
		r.traceback = value.message
	case value.inFile != nil && improves(&r.messageRank, rank):
		r.number, r.message, r.inFile = value.number, value.message, value.inFile
	case improves(&r.timeRank, rankOf(field, timeNames)):
		r.time = timeOf(string(value.message))
	case improves(&r.streamRank, rankOf(field, streamNames)):
		r.stream = string(value.message)
	}
}

// walker finds the records in a stream of JSON tokens. The services differ in how they nest them, and hardly in the
// names of their fields.
type walker struct {
	decoder    *jsontext.Decoder
	source     lineCounter
	yield      func(entry, error) bool
	isNotebook bool
}

func newWalker(content io.Reader, yield func(entry, error) bool) *walker {
	w := &walker{yield: yield}
	w.source.Reader = content
	w.decoder = jsontext.NewDecoder(&w.source, lenient...)
	return w
}

// walkLine reports whether a line is one JSON object.
func (w *walker) walkLine(line []byte) bool {
	if line = bytes.TrimSpace(line); len(line) == 0 || line[0] != '{' {
		return false
	}
	w.source = lineCounter{boundedReader: boundedReader{Reader: bytes.NewReader(line)}}
	w.decoder.Reset(&w.source, lenient...)
	return w.element(&record{}, "") == nil && w.decoder.InputOffset() == int64(len(line))
}

// startsDocument tells JSON from a line such as "[rank0]: ...".
func (w *walker) startsDocument() bool {
	if kind := w.decoder.PeekKind(); kind != '[' {
		return kind == '{'
	}
	inside := bytes.TrimSpace(bytes.TrimSpace(w.decoder.UnreadBuffer())[1:])
	return len(inside) == 0 || inside[0] == '{' || inside[0] == '['
}

func (w *walker) lineNumber() int { return w.source.lineAt(w.decoder.InputOffset()) }

// element reads a value that may be a record of its own, within the array of that name.
func (w *walker) element(outer *record, name string) error {
	own := record{entry: entry{stream: outer.stream}}
	if err := w.value(&own, name); err != nil {
		return err
	}
	if own.field != "" && own.messageRank == 0 {
		outer.set(own.field, own.value)
		return nil
	}
	if own.messageRank == 0 {
		return nil
	}
	if own.message = unnested(own.message); len(own.traceback) > 0 {
		own.message = slices.Concat(own.message, []byte{'\n'}, own.traceback)
	}
	return w.emit(own.entry)
}

func (w *walker) emit(e entry) error {
	if !w.yield(e, nil) {
		return errStopped
	}
	return nil
}

// notebookTexts are the fields of a cell that hold its code and its output.
var notebookTexts = []string{"source", "text", "text/plain", "traceback"}

func (w *walker) value(r *record, name string) error {
	w.source.taken = 0
	switch w.decoder.PeekKind() {
	case '{':
		return w.object(r)
	case '[':
		return w.array(r, name)
	}
	value, err := w.scalar()
	switch {
	case err != nil:
		return err
	case !w.isNotebook:
		r.set(name, value)
	case slices.Contains(notebookTexts, name) && value.inFile != nil:
		if name == "source" {
			value.message = asShell(value.message)
		}
		return w.emit(value)
	}
	return nil
}

// asShell turns a notebook's ways of running a command and of setting a variable into a shell's.
func asShell(line []byte) []byte {
	if setting, ok := bytes.CutPrefix(line, []byte("%env ")); ok {
		return append([]byte("export "), setting...)
	}
	return bytes.TrimPrefix(line, []byte("!"))
}

// scalar reads a string, or a number, which has no inFile.
func (w *walker) scalar() (entry, error) {
	raw, err := w.decoder.ReadValue()
	if err != nil {
		return entry{}, err
	}
	if raw.Kind() != '"' {
		return entry{message: bytes.Clone(raw)}, nil
	}
	// The only error left is a character that is no UTF-8, which is replaced.
	text, _ := jsontext.AppendUnquote(nil, raw)
	return entry{number: w.lineNumber(), message: text, inFile: append([]byte{}, raw[1:len(raw)-1]...)}, nil
}

func (w *walker) object(r *record) error {
	_, err := w.decoder.ReadToken()
	for err == nil && w.decoder.PeekKind() != '}' {
		var name jsontext.Token
		if name, err = w.decoder.ReadToken(); err == nil {
			field := name.String()
			w.isNotebook = w.isNotebook || field == "cell_type" || field == "nbformat"
			err = w.value(r, field)
		}
	}
	if err == nil {
		_, err = w.decoder.ReadToken()
	}
	return err
}

func (w *walker) array(r *record, name string) error {
	// Loki writes a stream's entries as "values": [[time, line], ...].
	const lokiStream, lokiEntry = "values", "values[]"
	_, err := w.decoder.ReadToken()
	for i := 0; err == nil && w.decoder.PeekKind() != ']'; i++ {
		switch kind := w.decoder.PeekKind(); {
		case name == lokiEntry:
			err = w.value(r, []string{"timestamp", "line", ""}[min(i, 2)])
		case kind == '[' && name == lokiStream:
			err = w.element(r, lokiEntry)
		case kind == '[' || kind == '{':
			err = w.element(r, name)
		default:
			err = w.value(r, name)
		}
	}
	if err == nil {
		_, err = w.decoder.ReadToken()
	}
	return err
}

// lineCounter tells the line of an offset in what it has read. The offsets that it is asked for never fall.
type lineCounter struct {
	boundedReader
	offset   int64
	newlines []int64 // those that no question has passed yet
	passed   int
}

func (c *lineCounter) Read(p []byte) (int, error) {
	n, err := c.boundedReader.Read(p)
	for i, b := range p[:n] {
		if b == '\n' {
			c.newlines = append(c.newlines, c.offset+int64(i))
		}
	}
	c.offset += int64(n)
	return n, err
}

func (c *lineCounter) lineAt(offset int64) int {
	before, _ := slices.BinarySearchFunc(c.newlines, offset, cmp.Compare)
	c.newlines, c.passed = c.newlines[before:], c.passed+before
	return c.passed + 1
}
