package trace

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// The limits on one file. They stand in docs/training.md.
const (
	maxValueBytes = 64 << 20
	maxOperations = 500_000
)

// The profiler copies names from the program without checking them, and may write a key twice.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// isProfile reports whether a file that starts with these bytes is a trace in Chrome's format,
// as the profiler writes it.
func isProfile(head []byte) bool {
	if !bytes.HasPrefix(bytes.TrimSpace(head), []byte("{")) {
		return false // a large job has a log for each rank, and a decoder is slow to make
	}
	decoder := jsontext.NewDecoder(bytes.NewReader(head), lenient)
	if token, err := decoder.ReadToken(); err != nil || token.Kind() != '{' {
		return false
	}
	for {
		key, err := decoder.ReadToken()
		if err != nil || key.Kind() != '"' {
			return false
		}
		switch key.String() {
		case "traceEvents", "deviceProperties", "distributedInfo":
			return true
		}
		if decoder.SkipValue() != nil {
			return false
		}
	}
}

// header is what a trace says beside its events.
type header struct {
	host    string
	devices []struct {
		ID   int    `json:"id"`
		Name string `json:"name"`
	}
	distributed struct {
		Rank      *int          `json:"rank"`
		WorldSize int           `json:"world_size"`
		Version   string        `json:"nccl_version"`
		Groups    []groupConfig `json:"pg_config"`
	}
}

type groupConfig struct {
	Name  string   `json:"pg_name"`
	Size  int      `json:"pg_size"`
	Ranks rankList `json:"ranks"`
}

// profileReader streams one trace.
type profileReader struct {
	path    string
	source  *lineCounter
	decoder *jsontext.Decoder
	header  header
	events  events
}

// readProfile reads a trace of the PyTorch profiler, as UTF-8. The error says why a file is of no use.
func readProfile(path string, r io.Reader) (*parsed.Trace, error) {
	p := &profileReader{path: path, source: &lineCounter{reader: r}}
	p.decoder = jsontext.NewDecoder(p.source, lenient)
	if err := p.readObject(); err != nil {
		return nil, p.explain(err)
	}
	return p.events.trace(&p.header)
}

func (p *profileReader) readObject() error {
	if _, err := p.decoder.ReadToken(); err != nil {
		return err
	}
	for p.decoder.PeekKind() != '}' {
		key, err := p.decoder.ReadToken()
		if err != nil {
			return err
		}
		switch key.String() {
		case "traceEvents":
			err = p.readEvents()
		case "deviceProperties":
			err = json.UnmarshalDecode(p.decoder, &p.header.devices)
		case "distributedInfo":
			err = json.UnmarshalDecode(p.decoder, &p.header.distributed)
		case "host_name":
			err = json.UnmarshalDecode(p.decoder, &p.header.host)
		default:
			err = p.decoder.SkipValue()
		}
		if err != nil {
			return err
		}
		p.source.sinceValue = 0
	}
	return nil
}

func (p *profileReader) readEvents() error {
	if kind := p.decoder.PeekKind(); kind != '[' && kind != 0 {
		return errors.New("its traceEvents are not a list")
	}
	if _, err := p.decoder.ReadToken(); err != nil {
		return err
	}
	for p.decoder.PeekKind() != ']' {
		raw, err := p.decoder.ReadValue()
		if err != nil {
			return err
		}
		p.source.sinceValue = 0
		if err := p.events.add(raw, p.quote); err != nil {
			return err
		}
	}
	_, err := p.decoder.ReadToken()
	return err
}

// quote gives a stretch of the value just read as evidence.
func (p *profileReader) quote(value, stretch []byte) parse.Line {
	after := value[max(0, bytes.Index(value, stretch)):]
	return parse.Line{Path: p.path, Number: p.line() - bytes.Count(after, newline), Text: p.events.intern(stretch)}
}

// line returns the number of the line that the decoder has reached.
func (p *profileReader) line() int {
	return 1 + p.source.newlines - bytes.Count(p.decoder.UnreadBuffer(), newline)
}

// explain words a failure. A part of a trace is no use: the profiler writes the GPU's
// events last, so the part would show whole steps with some of their kernels missing.
func (p *profileReader) explain(err error) error {
	var syntax *jsontext.SyntacticError
	var meaning *json.SemanticError
	switch {
	case p.source.sinceValue > maxValueBytes:
		return errValueTooLarge
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("this profiler trace is cut off at line %d; copy it again, or let the profiler finish writing it", p.source.newlines+1)
	case errors.As(err, &syntax):
		return fmt.Errorf("this profiler trace is damaged: it stops being JSON after line %d", p.line())
	case errors.As(err, &meaning):
		return fmt.Errorf("this trace is not as the PyTorch profiler writes it: %q, near line %d, has another type",
			meaning.JSONPointer.LastToken(), p.line())
	}
	return fmt.Errorf("this profiler trace cannot be read: %w", err)
}

var errValueTooLarge = fmt.Errorf("one value in this profiler trace is past the limit of %d MiB", maxValueBytes>>20)

var newline = []byte{'\n'}

// lineCounter counts the lines that pass through it, and refuses a JSON value that would have to be held whole.
type lineCounter struct {
	reader     io.Reader
	newlines   int
	sinceValue int
}

func (c *lineCounter) Read(buffer []byte) (int, error) {
	if c.sinceValue > maxValueBytes {
		return 0, errValueTooLarge
	}
	n, err := c.reader.Read(buffer)
	c.newlines += bytes.Count(buffer[:n], newline)
	c.sinceValue += n
	return n, err
}
