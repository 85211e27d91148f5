package unwrap

import (
	"bytes"
	"sort"
	"sync"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
)

// Quoter is a text whose lines differ from those of its file.
type Quoter interface {
	// Quote returns the stretch of the file's line that stands for a stretch of the text's.
	Quote(number int, stretch []byte) []byte
}

// restored is a text that is made piece by piece, as it is read.
type restored struct {
	// fill writes the next piece, and returns io.EOF with or after the last.
	fill      func() error
	stop      func()
	err       error
	pending   bytes.Buffer
	lines     int // written so far
	losses    []string
	fileLines parsed.FileLines // of an export that is renumbered

	mutex sync.Mutex // one core may quote while another reads ahead
	// originals holds the file's form of the latest lines that were changed.
	originals     []original
	originalBytes int
}

// original is the file's form of the lines from first to last.
type original struct {
	first, last int
	text        []byte
}

func (o original) size() int { return len(o.text) + 32 }

func (r *restored) Read(p []byte) (int, error) {
	for r.pending.Len() == 0 && r.err == nil {
		r.err = r.fill()
	}
	if r.pending.Len() == 0 {
		return 0, r.err
	}
	return r.pending.Read(p)
}

// write adds a line, at this number if that is still free.
func (r *restored) write(number int, line []byte) {
	for r.lines++; r.lines < number; r.lines++ {
		r.pending.WriteByte('\n')
	}
	r.pending.Write(line)
	r.pending.WriteByte('\n')
}

// writeChanged adds a line that the file has in another form.
func (r *restored) writeChanged(number int, line, inFile []byte) {
	if r.write(number, line); !bytes.Equal(line, inFile) {
		r.keepOriginal(r.lines, inFile)
	}
}

// keepOriginal notes the file's form of the lines from first to the latest.
func (r *restored) keepOriginal(first int, inFile []byte) {
	// This is several times as far as the scanner reads ahead.
	const maxOriginalBytes = 32 << 20
	kept := original{first, r.lines, words.StripEscapes(bytes.Clone(inFile))}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.originals, r.originalBytes = append(r.originals, kept), r.originalBytes+kept.size()
	for r.originalBytes > maxOriginalBytes {
		r.originalBytes -= r.originals[0].size()
		r.originals[0], r.originals = original{}, r.originals[1:]
	}
}

func (r *restored) Quote(number int, stretch []byte) []byte {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	i := sort.Search(len(r.originals), func(i int) bool { return r.originals[i].last >= number })
	if i == len(r.originals) || r.originals[i].first > number {
		return stretch
	}
	return counterpart(r.originals[i].text, withoutStreamLabel(stretch))
}

// counterpart finds a stretch in a line that has it escaped, or has only its start.
func counterpart(line, stretch []byte) []byte {
	// Each stretch of a very long line would search all of it again.
	const searched, anchorBytes = 64 << 10, 16
	if line = line[:min(len(line), searched)]; bytes.Contains(line, stretch) {
		return stretch
	}
	// The anchors at both ends shrink until they hold no escaped character.
	start := 0
	for size := min(anchorBytes, len(stretch)); size > 0; size /= 2 {
		if at := bytes.Index(line, stretch[:size]); at >= 0 {
			start = at
			break
		}
	}
	line = line[start:]
	if len(line) <= len(stretch) {
		return bytes.TrimSpace(line)
	}
	for size := min(anchorBytes, len(stretch)); size > 0; size /= 2 {
		from := len(stretch) - size // escapes only lengthen a text
		if at := bytes.Index(line[from:], stretch[from:]); at >= 0 && at <= len(stretch) {
			return line[:from+at+size]
		}
	}
	return line[:len(stretch)]
}
