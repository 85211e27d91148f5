// Package scan turns a file into typed records. It scans NCCL's own lines itself, on all cores, and hands all else
// to the readers under internal/format.
package scan

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/format/nccltests"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/unwrap"
)

// Contents is what Read found in an input besides the records that it handed out.
type Contents struct {
	Documents parsed.Documents
	// NCCLLines counts the lines that hold an INFO or WARN message. Of those, UnrecognizedLines
	// match no known message, and TornLines were cut short by another process's output.
	NCCLLines, UnrecognizedLines, TornLines int
	OverlongLines                           int
	// WholeFile is true for a format that is not read by lines. Such a file may be binary.
	WholeFile   bool
	onlyRecords bool // see format.Input.CopyAsRecords
}

// Read reads a file of any format: UTF-8 text, or one of the fileFormats.
// It calls visit for each NCCL message (but see Link.Again), in
// order and never concurrently. The record and all that it points to are valid only during the call,
// or see Record.Lasts.
//
// The text is scanned in blocks on every core, and the result does not depend on their number.
func Read(ctx context.Context, path string, r io.Reader, visit func(*Record)) (Contents, error) {
	return read(ctx, path, r, visit, nil)
}

// read takes either visit or observe.
func read(ctx context.Context, path string, r io.Reader, visit func(*Record), observe func(*Piece)) (Contents, error) {
	seq := sequencers.Get().(*sequencer)
	defer seq.release()
	quoter, _ := r.(unwrap.Quoter)
	head, ended, err := readHead(r, seq.head[:])
	if err != nil {
		return Contents{}, err
	}
	if ended {
		r = bytes.NewReader(nil) // a terminal would be asked again
	}
	if file := fileFormatOf(path, head); file != nil {
		return readWholeFile(ctx, file, path, io.MultiReader(bytes.NewReader(head), r))
	}
	source := &blockSource{reader: r, carry: head, verbatim: observe != nil}
	seq.visit, seq.documents = visit, newLineReader(path)
	seq.documents.quoter, seq.documents.observe = quoter, observe
	// Most inputs are one block long, and are not worth starting workers for.
	first, known := source.next(), memories.Get().(*memory)
	if data := first.scan(known); source.done {
		first.addHeaderless(data)
	}
	memories.Put(known)
	err = seq.deliver(first)
	if err == nil && !source.done {
		err = readInParallel(ctx, source, seq)
	}
	if err != nil {
		return Contents{}, err
	}
	seq.contents.Documents = seq.documents.close()
	seq.contents.onlyRecords = seq.documents.input.OnlyRecords()
	return seq.contents, context.Cause(ctx)
}

// sequencer does the part of reading that depends on earlier lines.
type sequencer struct {
	visit     func(*Record)
	documents lineReader
	contents  Contents
	lines     int
	head      [format.HeadBytes]byte
	// printers remembers the host names of recent processes, by the low bits of their ids.
	printers [64]struct {
		pid  int32
		host []byte // in the block that is being delivered, or else in kept
		kept []byte
	}
}

var sequencers = sync.Pool{New: func() any { return new(sequencer) }}

func (s *sequencer) release() {
	*s = sequencer{}
	sequencers.Put(s)
}

func (s *sequencer) deliver(b *block) error {
	defer b.release()
	if b.err != nil {
		return b.err
	}
	s.lines += b.overlong
	if refusal := b.messages.refusal; refusal.format != "" {
		return fmt.Errorf("line %d: "+refusal.format, s.lines+refusal.line, refusal.n, refusal.limit)
	}
	last := len(b.records) - 1
	for last > 0 && b.records[last].role > roleBare {
		last--
	}
	for i := range b.records {
		record := &b.records[i]
		record.Number += s.lines
		switch record.role {
		case roleText:
			s.feedText(record)
		case roleMatched:
			s.documents.feedMatched(record.Number, record.Text, record.Shape, false)
		case roleQuiet:
			s.feedQuiet(record)
		case roleLeadIn:
			s.feedLeadIn(record, &b.records[i+1])
		case roleMessage, roleBare:
			if p := &s.printers[uint(record.PID)%uint(len(s.printers))]; p.pid != record.PID && !record.Glued {
				p.pid, p.host = record.PID, record.Host
			}
			if quoter := s.documents.quoter; quoter != nil {
				record.Evidence = quoter.Quote(record.Number, record.Evidence)
			} else {
				record.Lasts = i < last
			}
			if s.visit != nil {
				s.visit(record)
			} else {
				s.handOut(&b.records[max(i-1, 0)], record)
			}
		}
	}
	for i := 0; i < len(s.printers) && !b.last; i++ {
		p := &s.printers[i]
		p.kept = append(p.kept[:0], p.host...)
		p.host = p.kept
	}
	s.lines += b.lines
	s.contents.OverlongLines += b.overlong
	s.contents.NCCLLines += b.ncclLines
	s.contents.UnrecognizedLines += b.unrecognized
	s.contents.TornLines += b.torn
	return nil
}

// feedText hands a run of other lines to the document readers. A carriage return starts a line afresh.
func (s *sequencer) feedText(run *Record) {
	number := run.Number
	for line := range bytes.SplitSeq(run.Text, []byte{'\n'}) {
		for piece := range bytes.SplitSeq(bytes.TrimRight(line, "\r"), []byte{'\r'}) {
			s.documents.feed(number, piece, false)
		}
		number++
	}
}

func (s *sequencer) feedQuiet(run *Record) {
	for number, rest, more := run.Number, run.Text, true; more && s.documents.listens(); number++ {
		var line []byte
		line, rest, more = bytes.Cut(rest, []byte{'\n'})
		s.documents.feedMatched(number, bytes.TrimRight(line, "\r"), 0, false)
	}
}

// feedLeadIn hands over the text that a message interrupted. The last cell of a table's row runs into
// the host name, as in "sum      -1node7:12:12", so the cell gets back what is not the known name.
func (s *sequencer) feedLeadIn(leadIn, message *Record) {
	glue := 0
	if p := &s.printers[int(message.PID)%len(s.printers)]; p.pid == message.PID && len(p.host) > 0 && bytes.HasSuffix(message.Host, p.host) {
		glue = len(message.Host) - len(p.host)
	} else if message.Glued {
		glue = nccltests.GluedCell(leadIn.Text, message.Host)
		if bytes.HasPrefix(message.Host, []byte("-1")) {
			glue = len("-1")
		}
	}
	message.Host = message.Host[glue:]
	s.documents.feed(leadIn.Number, leadIn.Text[:len(leadIn.Text)+glue], true)
}
