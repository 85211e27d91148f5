package summary

import (
	"fmt"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/scan"
	"github.com/ncclscope/ncclscope/parse"
)

// Any line may turn out to be its process's last. Most are followed at once by another of
// the same process, so a line is copied only when another process speaks or its record ends.

// lastRecord is the latest line of a process, which has not been copied yet.
type lastRecord struct {
	of     *openProcess
	record *scan.Record
}

// markLine counts a line of a process, and notes it as the first or the last.
func (s *summarizer) markLine(p *openProcess, r *scan.Record) {
	if p.lines == 0 {
		if p.First = s.quote(p.printer, r.Number, r.Evidence); len(s.processes) > parsed.MaxRanks {
			s.refuse(fmt.Errorf("line %d: past the limit of %d processes", r.Number, parsed.MaxRanks))
		}
	}
	s.countLines(p, r, 1)
	p.lastThread = max(p.lastThread, r.Thread)
	number := r.Number
	if link, ok := r.Detail.(*scan.Link); ok {
		number += int(link.LastAfter)
	}
	if number < p.lastLine {
		return // a later line has joined an earlier record
	}
	if s.last.of != p {
		s.keepLast()
	}
	p.lastLine, s.last = number, lastRecord{p, r}
}

// keepLast copies the line that markLine has noted, unless a rank keeps it.
func (s *summarizer) keepLast() {
	p, r := s.last.of, s.last.record
	if p == nil {
		return
	}
	// A short message such as "Connected all rings" is where all processes of a job pause, and they share its words.
	const shortText = 32
	switch s.last = (lastRecord{}); {
	case isKeptByRank(r):
		s.dropLastText(p)
	case r.Detail == nil && len(r.Text) <= shortText:
		s.dropLastText(p)
		p.Last = s.quote(p.printer, p.lastLine, r.Evidence).Kept()
	default:
		p.lastText = r.AppendLast(s.spareTexts.exchange(p.lastText, len(r.Evidence)))
	}
}

// dropLastText is for a process whose last line is kept elsewhere.
func (s *summarizer) dropLastText(p *openProcess) {
	s.spareTexts.put(p.lastText)
	if p.lastText = nil; s.last.of == p {
		s.last = lastRecord{}
	}
}

// isKeptByRank reports whether a line is sure to be its rank's last call, or the start or the end of its communicator.
func isKeptByRank(r *scan.Record) bool {
	switch detail := r.Detail.(type) {
	case *scan.Call:
		return detail.Collective != parse.SendRecv
	case *scan.CommEvent:
		return detail.Stage == scan.InitStarted || detail.Stage == scan.Ended
	}
	return false
}

// spareTexts holds the buffers that processes have given back: one for a usual line, and one for a long line.
type spareTexts [2][]byte

const usualText = 224

func (s *spareTexts) put(buffer []byte) {
	if cap(buffer) > usualText {
		s[1] = buffer
	} else if buffer != nil {
		s[0] = buffer
	}
}

// exchange returns an empty buffer for a line of this size. No process holds on to a long one after a usual line.
func (s *spareTexts) exchange(buffer []byte, size int) []byte {
	long := size > usualText
	if cap(buffer) >= size && long == (cap(buffer) > usualText) && buffer != nil {
		return buffer[:0]
	}
	s.put(buffer)
	spare := &s[0]
	if long {
		spare = &s[1]
	}
	if buffer, *spare = *spare, nil; buffer == nil || cap(buffer) < size {
		return make([]byte, 0, max(size, usualText))
	}
	return buffer[:0]
}
