package scan

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/ncclscope/ncclscope/internal/words"
)

// entry is one line of a container runtime's log file.
type entry struct {
	payload []byte
	quoted  bool // the payload is a JSON string
	partial bool // the line goes on in the stream's next entry
	stream  int
}

// partialLine gathers a line that the runtime split into several entries.
type partialLine struct {
	text    []byte
	sources []sourceLine
}

// sourceLine is a line as it stands in the input.
type sourceLine struct {
	number int
	text   []byte
}

func mayBeWrapped(line []byte) bool {
	if len(line) < 4 {
		return false
	}
	last := line[len(line)-1]
	return line[0] == '{' || last == ',' || last == '"' || last == '\r' || len(line) > 20 && line[10] == 'T'
}

// containerEntry reads Docker's {"log":"...\n","stream":"stdout",...} and the CRI's "TIME stdout F ...".
func containerEntry(line []byte) (entry, bool) {
	if rest, ok := bytes.CutPrefix(line, []byte(`{"log":`)); ok {
		literal := leadingJSONString(bytes.TrimLeft(rest, " "))
		found := entry{payload: literal, quoted: true, partial: !bytes.HasSuffix(literal, []byte(`\n"`))}
		if bytes.Contains(rest[len(literal):], []byte(`"stderr"`)) {
			found.stream = 1
		}
		return found, literal != nil
	}
	if len(line) <= 20 || line[4] != '-' || line[10] != 'T' {
		return entry{}, false
	}
	c := cursor{text: line[indexByteFrom(line, 0, ' '):]}
	var found entry
	if !c.accept(" stdout ") {
		c.expect(" stderr ")
		found.stream = 1
	}
	if found.partial = c.accept("P"); !found.partial {
		c.expect("F")
	}
	ok := !c.failed && (c.accept(" ") || len(c.rest()) == 0)
	found.payload = c.rest()
	return found, ok
}

// leadingJSONString returns the string literal that text starts with, quotes included, or nil.
func leadingJSONString(text []byte) []byte {
	if len(text) == 0 || text[0] != '"' {
		return nil
	}
	for end := indexByteFrom(text, 1, '"'); end < len(text); end = indexByteFrom(text, end+1, '"') {
		if backslashes := end - len(bytes.TrimRight(text[:end], `\`)); backslashes%2 == 0 {
			return text[:end+1]
		}
	}
	return nil
}

// quotedOutput finds output kept as a JSON string: a line of a notebook's
// cell, or the field of a log collector's object that holds an NCCL message.
func quotedOutput(line []byte) []byte {
	line = bytes.TrimSpace(line)
	if literal := leadingJSONString(line); len(literal) >= len(line)-1 && (bytes.HasSuffix(literal, []byte(`\n"`)) || holdsMessage(literal)) {
		return literal
	}
	if !bytes.HasPrefix(line, []byte(`{"`)) || !holdsMessage(line) {
		return nil
	}
	for {
		literal := leadingJSONString(line[indexByteFrom(line, 0, '"'):])
		if literal == nil || holdsMessage(literal) {
			return literal
		}
		line = line[bytes.IndexByte(line, '"')+len(literal):]
	}
}

func holdsMessage(text []byte) bool {
	return bytes.Contains(text, []byte("NCCL INFO ")) || bytes.Contains(text, []byte("NCCL WARN "))
}

// scanWrapped scans a line that holds the job's output in another program's format, and reports whether it does.
func (b *block) scanWrapped(line []byte) bool {
	found, ok := containerEntry(line)
	if !ok {
		if found = (entry{payload: quotedOutput(line), quoted: true}); found.payload == nil {
			return false
		}
	}
	pending := &b.partial[found.stream]
	if !found.quoted && !found.partial && len(pending.sources) == 0 {
		b.scanMixed(found.payload)
		return true
	}
	if found.quoted {
		// A character that is no UTF-8 gives an error too, but is replaced and spoils nothing else.
		text, err := jsontext.AppendUnquote(pending.text, found.payload)
		if err != nil && !jsontext.Value(found.payload).IsValid(jsontext.AllowInvalidUTF8(true)) {
			return false
		}
		pending.text = text
	} else {
		pending.text = append(pending.text, found.payload...)
	}
	pending.sources = append(pending.sources, sourceLine{b.lines, found.payload})
	if !found.partial {
		b.flushPartial(found.stream)
	}
	return true
}

func (b *block) flushPartial(stream int) {
	pending := b.partial[stream]
	if len(pending.sources) == 0 {
		return
	}
	b.partial[stream] = partialLine{pending.text[:0], pending.sources[:0]}
	before, start := len(b.records), len(b.unwrapped)
	b.unwrapped = append(b.unwrapped, words.StripEscapes(pending.text)...)
	for line := range bytes.SplitSeq(bytes.TrimSuffix(b.unwrapped[start:], []byte{'\n'}), []byte{'\n'}) {
		if len(b.records)-before < maxMessagesInLine {
			b.scanMixed(line)
		}
	}
	for i := before; i < len(b.records); i++ {
		if record := &b.records[i]; record.role == roleMessage {
			pending.sources = record.citeSource(pending.sources)
		}
	}
}

// citeSource points a decoded record's evidence at a stretch that really stands in the input.
// It returns the sources from there on, for the next record.
func (r *Record) citeSource(sources []sourceLine) []sourceLine {
	opening := r.Evidence[:min(len(r.Evidence), len(r.Host)+minEvidenceBytes)]
	for i := range sources[:min(len(sources), maxSourcesSearched)] {
		source := &sources[i]
		if at := bytes.Index(source.text[:min(len(source.text), entryBytes)], opening); at >= 0 {
			stretch := source.text[at:min(len(source.text), at+words.MaxQuotedBytes)]
			stretch = stretch[:endOfEscapedLine(stretch)]
			r.Number, r.Evidence = source.number, bytes.TrimSuffix(stretch, []byte{'"'})
			source.text = source.text[at+len(opening):]
			return sources[i:]
		}
	}
	last := sources[len(sources)-1]
	r.Number, r.Evidence = last.number, last.text
	return sources[len(sources)-1:]
}

// endOfEscapedLine returns where a JSON string has its first line ending or colour code.
func endOfEscapedLine(text []byte) int {
	at := indexByteFrom(text, 0, '\\')
	for p := (place{text, uint(at)}); at < len(text) && !p.before(`\n`) && !p.before(`\r`) &&
		!p.before(`\u001b`); p.at = uint(at) {
		at = indexByteFrom(text, at+1, '\\')
	}
	return at
}

// Runtimes split a line every 16 KiB, and JSON's escapes lengthen the pieces.
const (
	entryBytes         = 32 << 10
	maxSourcesSearched = MaxLineBytes / (16 << 10)
)
