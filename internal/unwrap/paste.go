package unwrap

import (
	"bytes"
	"fmt"
	"html"
	"io"
	"iter"
	"regexp"
	"slices"
	"sync"
)

var (
	// entities are those that escaping gives a log's characters. A bare "&" in a command or an address is none.
	entities = regexp.MustCompile(`&(?:gt|lt|amp|quot|apos|nbsp|#\d{2,3}|#[xX][[:xdigit:]]{2});`)
	// tags are those that a page puts around or between the lines of a paste.
	tags      = regexp.MustCompile(`</?(?:pre|code|span|div|p)(?: [^<>]*)?>`)
	lineBreak = regexp.MustCompile(`<br ?/?>`)
)

// noBreakSpace is what a browser copies for the spaces that it was told to keep.
var noBreakSpace = []byte("\u00a0")

// isFromWebPage reports whether a text has an entity, or the character that the commonest one stands for.
func isFromWebPage(text []byte) bool { return holdsEntity(text) || bytes.Contains(text, noBreakSpace) }

func withPlainSpaces(text []byte) []byte {
	if !bytes.Contains(text, noBreakSpace) {
		return text
	}
	return bytes.ReplaceAll(text, noBreakSpace, []byte{' '})
}

func holdsEntity(text []byte) bool {
	const longestEntity = len("&#x27;")
	for at := bytes.IndexByte(text, '&'); at >= 0; at = bytes.IndexByte(text, '&') {
		if entities.Match(text[at:min(len(text), at+longestEntity)]) {
			return true
		}
		text = text[at+1:]
	}
	return false
}

// unescaped returns a line of a web page as a browser shows it.
func unescaped(line []byte) []byte {
	if line = withPlainSpaces(line); bytes.IndexByte(line, '<') >= 0 {
		line = bytes.TrimRight(lineBreak.ReplaceAll(tags.ReplaceAll(line, nil), []byte{'\r'}), "\r")
	}
	// In real XML, an entity is a part of an attribute's value.
	if bytes.HasPrefix(bytes.TrimSpace(line), []byte{'<'}) && bytes.Contains(line, []byte(`="`)) {
		return line
	}
	// A text that has gone through two web forms is escaped twice.
	for range 2 {
		if !holdsEntity(line) {
			break
		}
		line = entities.ReplaceAllFunc(line, func(entity []byte) []byte {
			switch text := html.UnescapeString(string(entity)); text {
			case "\u00a0":
				return []byte{' '}
			case "\n":
				return []byte{'\r'}
			default:
				return []byte(text)
			}
		})
	}
	return line
}

var lineLists = sync.Pool{New: func() any { return new([][]byte) }}

// appendLines splits a text into its lines, without their endings.
func appendLines(lines [][]byte, text []byte) [][]byte {
	for len(text) > 0 {
		end := bytes.IndexByte(text, '\n')
		if end < 0 {
			end = len(text)
		}
		line := text[:end]
		if end > 0 && line[end-1] == '\r' {
			line = line[:end-1]
		}
		lines, text = append(lines, line), text[min(end+1, len(text)):]
	}
	return lines
}

// sections yields the bounds of the runs of lines that Markdown's fences part. Each may come from another terminal.
func sections(lines [][]byte) iter.Seq2[int, int] {
	return func(yield func(start, end int) bool) {
		start := 0
		for i, line := range lines {
			if len(line) >= 3 && line[0] == '`' && line[1] == '`' {
				if !yield(start, i) {
					return
				}
				start = i
			}
		}
		yield(start, len(lines))
	}
}

// isAlteredPaste reports whether a text's start is escaped for a web page, wrapped or cut off at the right.
func isAlteredPaste(sample []byte) bool {
	if isFromWebPage(sample) {
		return true
	}
	list := lineLists.Get().(*[][]byte)
	defer lineLists.Put(list)
	// A large job leaves a file of nothing but NCCL's lines for each rank, and its start tells as much as all of it.
	const startBytes = 4 << 10
	if len(sample) > startBytes {
		*list = appendLines((*list)[:0], sample[:bytes.LastIndexByte(sample[:startBytes], '\n')+1])
		if len(*list) > 0 && !slices.ContainsFunc(*list, isOtherOutput) && findMargin(*list) == nil {
			return false
		}
	}
	*list = appendLines((*list)[:0], sample)
	for start, end := range sections(*list) {
		if findMargin((*list)[start:end]) != nil {
			return true
		}
	}
	return false
}

// paste restores an altered one, a sample's length at a time.
type paste struct {
	*restored
	content io.Reader
	chunk   []byte
	margin  *margin // of the section that the last chunk ended in
	midLine bool    // the last chunk was all one line, which goes on
	cutOff  int
}

func restorePaste(content io.Reader) *restored {
	p := &paste{restored: &restored{}, content: content}
	p.fill = p.restoreChunk
	return p.restored
}

func (p *paste) restoreChunk() error {
	held := len(p.chunk)
	p.chunk = slices.Grow(p.chunk, sampleBytes)[:held+sampleBytes]
	n, ended, err := readSample(p.content, p.chunk[held:])
	if err != nil {
		return err
	}
	p.chunk = p.chunk[:held+n]
	end := len(p.chunk)
	if !ended {
		end = p.endOfWholeLines()
	}
	text := p.chunk[:end]
	if p.midLine {
		rest, after, found := bytes.Cut(text, []byte{'\n'})
		if text, p.midLine = after, !found; found || ended {
			p.write(0, rest)
		}
	}
	if end == 0 { // such a line is no paste, and the scanner has its own limit on it
		p.pending.Write(p.chunk)
		p.midLine, end = true, len(p.chunk)
	}
	p.restoreLines(appendLines(nil, text))
	if p.chunk = p.chunk[:copy(p.chunk, p.chunk[end:])]; !ended {
		return nil
	}
	if p.cutOff > 0 {
		p.losses = append(p.losses, fmt.Sprintf("%d NCCL lines are cut off at the right, as by a pager, and were passed over; give the log file itself", p.cutOff))
	}
	return io.EOF
}

// endOfWholeLines returns where to end a chunk: before a line that nothing shows to be the rest of another.
func (p *paste) endOfWholeLines() int {
	const maxFragments = 64
	last := bytes.LastIndexByte(p.chunk, '\n') + 1
	for end, tried := last, 0; end > 0 && tried < maxFragments; tried++ {
		start := bytes.LastIndexByte(p.chunk[:end-1], '\n') + 1
		if end-start < narrowest || start > 0 && startsWithHeader(p.chunk[end:last]) {
			return end
		}
		end = start
	}
	return last
}

func (p *paste) restoreLines(inFile [][]byte) {
	lines := inFile
	if slices.ContainsFunc(inFile, isFromWebPage) {
		lines = make([][]byte, len(inFile))
		for i, line := range inFile {
			lines[i] = unescaped(line)
		}
	}
	first := p.lines + 1
	for start, end := range sections(lines) {
		// The end of a long paste may be too short to show its margin.
		if found := findMargin(lines[start:end]); found != nil || start > 0 {
			p.margin = found
		}
		for i := start; i < end; {
			line, taken := p.margin.wholeLine(lines[i:end])
			if p.margin.cutsOff(line) {
				line, p.cutOff = nil, p.cutOff+1
			}
			p.writeChanged(first+i, line, inFile[i])
			for i++; taken > 1; taken-- {
				p.write(first+i, nil)
				i++
			}
		}
	}
}

func isOtherOutput(line []byte) bool { return len(line) > 0 && !bytes.Contains(line, []byte("CCL ")) }
