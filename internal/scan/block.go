package scan

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"sync"
)

// blockBytes keeps a block and its records within a core's own cache.
const blockBytes = 256 << 10

// block is a run of whole lines with the records scanned from it. Blocks are reused.
type block struct {
	data     []byte
	overlong int   // lines passed over before data
	err      error // what ended the reading here
	last     bool
	scanned  bool
	// verbatim is true where each line needs a record of its own, and one for its prefix.
	verbatim bool

	records                              []Record
	lines, ncclLines, unrecognized, torn int
	hasReturns                           bool
	partial                              [2]partialLine // of stdout and stderr
	unwrapped                            []byte         // the text of those lines, once whole
	messages                             messageReader
}

var blocks = sync.Pool{New: func() any { return &block{data: make([]byte, 0, blockBytes)} }}

func (b *block) release() {
	if cap(b.data) > 4*blockBytes {
		return
	}
	b.data, b.unwrapped, b.records, b.err, b.scanned = b.data[:0], b.unwrapped[:0], b.records[:0], nil, false
	b.overlong, b.lines, b.ncclLines, b.unrecognized, b.torn = 0, 0, 0, 0, 0
	b.messages.reset()
	blocks.Put(b)
}

// blockSource cuts a stream into blocks at the ends of lines.
type blockSource struct {
	reader   io.Reader
	carry    []byte // what followed the last cut
	done     bool
	verbatim bool // for the blocks
}

func (s *blockSource) next() *block {
	b := blocks.Get().(*block)
	if b.err = s.cut(b); b.err != nil {
		b.data, s.done = b.data[:0], true
	}
	b.last, b.verbatim = s.done, s.verbatim
	return b
}

func (s *blockSource) cut(b *block) error {
	b.data = append(b.data, s.carry...)
	for size := len(b.data) + blockBytes/2; ; size = min(2*size, MaxLineBytes+1) {
		size = max(size, blockBytes)
		if err := s.fill(b, size); err != nil {
			return err
		}
		end := endOfWholeLines(b.data)
		if end == 0 && len(b.data) > MaxLineBytes {
			end = bytes.LastIndexByte(b.data, '\n') + 1
			if end == 0 {
				b.overlong++
				if err := s.skipLine(b); err != nil {
					return err
				}
				size = 0
				continue
			}
		}
		if s.done {
			return nil
		}
		if end > 0 {
			s.carry = append(s.carry[:0], b.data[end:]...)
			b.data = b.data[:end]
			return nil
		}
	}
}

// fill reads until the block has size bytes. io.ReadFull would hide a decompressor's ErrUnexpectedEOF.
func (s *blockSource) fill(b *block, size int) error {
	b.data = slices.Grow(b.data, max(0, size-len(b.data)))
	for len(b.data) < size && !s.done {
		n, err := s.reader.Read(b.data[len(b.data):size])
		b.data = b.data[:len(b.data)+n]
		if s.done = errors.Is(err, io.EOF); err != nil && !s.done {
			return err
		}
	}
	return nil
}

// skipLine leaves in the block only what follows the line that fills it.
func (s *blockSource) skipLine(b *block) error {
	for b.data = b.data[:0]; !s.done; b.data = b.data[:0] {
		if err := s.fill(b, blockBytes); err != nil {
			return err
		}
		if end := bytes.IndexByte(b.data, '\n'); end >= 0 {
			b.data = b.data[:copy(b.data, b.data[end+1:])]
			break
		}
	}
	return nil
}

// endOfWholeLines returns the last place to cut data that parts no line from its continuation, or 0.
func endOfWholeLines(data []byte) int {
	end := bytes.LastIndexByte(data, '\n') + 1
	for end > 0 {
		start := bytes.LastIndexByte(data[:end-1], '\n') + 1
		if entry, ok := containerEntry(data[start : end-1]); !ok || !entry.partial {
			break
		}
		end = start
	}
	return end
}

// MaxLineBytes is the longest line that is read. A longer one is passed over and counted.
const MaxLineBytes = 8 << 20
