package scan

import (
	"bytes"

	"github.com/ncclscope/ncclscope/internal/words"
)

// scan turns the block's lines into records. It returns their text, without colour codes.
func (b *block) scan(known *memory) []byte {
	b.messages.memory = known
	data := words.StripEscapes(b.data)
	b.hasReturns = bytes.IndexByte(data, '\r') >= 0
	known.headers.block++
	repeats := &known.repeats
	repeats.startBlock()
	marker := -1 // where the next "NCCL " stands, at or after the current line
	others := -1 // where the current run of quiet lines starts
	for start := 0; start < len(data); {
		if repeats.marker > 0 {
			if start += b.joinRepeats(data[start:], repeats.marker); start == len(data) {
				break
			}
		}
		if marker < start {
			marker = indexMarkerFrom(data, start)
		}
		end := indexByteFrom(data, start, '\n')
		line, own := data[start:end], marker-start
		if marker < end && own != repeats.marker && (place{line, uint(own + levelBytes)}).before(linkOpening) {
			if length := b.joinRepeats(data[start:], own); length > 0 {
				start += length
				continue
			}
		}
		b.lines++
		before := len(b.records)
		switch {
		case mayBeWrapped(line) && b.scanWrapped(line):
			others = -1
		case marker < end:
			others = -1
			if marker = indexMarkerFrom(data, marker+len(markerWord)); marker < end || b.verbatim {
				b.scanMixed(line)
			} else if record := b.scanPlain(line, own); record != nil {
				if b.ncclLines++; record.Class == Unknown {
					b.unrecognized++
				}
				if link, ok := record.Detail.(*Link); ok && link.Route != nil && len(b.records) == before+1 && end < len(data) {
					repeats.extendRun(record, link, data[start:end+1], own)
				} else {
					repeats.endRun(record)
				}
				start = end + 1
				continue
			} else if b.hasReturns || !(place{line, uint(own + len(markerWord))}).before("CALL ") {
				b.scanMixed(line)
			}
		case b.scanLoud(line):
			others = -1
		case others >= 0:
			b.records[len(b.records)-1].Text = data[others:end]
		default:
			others = start
			b.addText(line, roleQuiet)
		}
		repeats.endAllRuns()
		b.count(b.records[before:])
		start = end + 1
	}
	before := len(b.records)
	for stream := range b.partial {
		b.flushPartial(stream)
	}
	b.count(b.records[before:])
	return data
}

// joinRepeats returns the length of the lines at the start of a text that have joined earlier records.
func (b *block) joinRepeats(text []byte, marker int) int {
	number, rest := b.messages.repeats.join(text, marker, b.lines)
	b.lines, b.ncclLines = number, b.ncclLines+number-b.lines
	return len(text) - len(rest)
}

// scanLoud takes a line of other text unless it is quiet, and reports whether it has.
func (b *block) scanLoud(line []byte) bool {
	if b.hasReturns {
		if line = bytes.TrimRight(line, "\r"); bytes.IndexByte(line, '\r') >= 0 {
			b.addText(line, roleText)
			return true
		}
	}
	formats := formatKeywords.Match(line)
	if isQuiet(line, formats) {
		return false
	}
	b.addText(line, roleMatched)
	b.records[len(b.records)-1].Shape = formats
	return true
}

func (b *block) addText(text []byte, role role) {
	*b.newRecord() = Record{Number: b.lines, Text: text, role: role}
}

// count tallies the records of one line. A line is known if any message on it is.
func (b *block) count(records []Record) {
	var nccl, known, torn bool
	for i := range records {
		if record := &records[i]; record.role == roleMessage {
			nccl, known, torn = true, known || record.Class != Unknown, torn || record.Cut
		}
	}
	if nccl {
		b.ncclLines++
		if !known {
			b.unrecognized++
		}
		if torn {
			b.torn++
		}
	}
}

func indexByteFrom(data []byte, from int, c byte) int {
	// Without a branch this is small enough to be inlined. Not found, -1 becomes the greatest of all.
	return from + int(min(uint(bytes.IndexByte(data[from:], c)), uint(len(data)-from)))
}

const markerWord = "NCCL "

func indexMarkerFrom(data []byte, from int) int {
	// The L is the rarest of its letters: "NET", "INFO", "Channel" and "CUMEM" have none.
	const before = len("NCC")
	for at := from + before; at < len(data); at++ {
		if at = indexByteFrom(data, at, 'L'); at+1 < len(data) && string(data[at-before:at+2]) == markerWord {
			return at - before
		}
	}
	return len(data)
}
