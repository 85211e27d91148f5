package scan

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/parsed"
)

// Piece is a part of a line that a reader has understood: a message of NCCL, or a line of another format.
// It is valid only during the call that hands it out.
type Piece struct {
	Number int
	// Prefix is what launchers put before it, and From what they say. Any other text before it is left out.
	Prefix string
	From   format.Origin
	Record *Record       // nil for another format's line
	Text   string        // of that line
	Event  *parsed.Event // what that line reports, or nil
	// Cut is true where the next piece broke into this one.
	Cut bool
}

// Understood reads a file as Read does, and hands out every piece of it that is of any use, in order. Written one after
// the other, they read as the file does. It returns false for a file that only its records can stand in for.
func Understood(ctx context.Context, path string, r io.Reader, visit func(*Piece)) (copied bool, err error) {
	contents, err := read(ctx, path, r, nil, visit)
	return !contents.WholeFile && !contents.onlyRecords, err
}

// MessageLine is a message of NCCL, in the parts of which it can be written again.
type MessageLine struct {
	Host                string
	PID, Thread, Device int32
	Warn                bool
	Site, Text          string
	Bare, Repeated      bool
}

// Parts returns a copy of the record's.
func (r *Record) Parts() MessageLine {
	return MessageLine{
		string(r.Host), r.PID, r.Thread, r.Device, r.Warn, string(r.Site), string(r.Text), r.Bare, r.Repeated,
	}
}

// MessageIn takes apart a stretch of evidence, if it is a message of NCCL with its marker.
func MessageIn(evidence string) (MessageLine, bool) {
	text := []byte(evidence)
	marker, level := nextLevel(text, 0)
	if level != "INFO" && level != "WARN" {
		return MessageLine{}, false
	}
	r := Record{Warn: level == "WARN", Text: text[min(len(text), marker+levelBytes):]}
	r.readHeader(text[:marker])
	return r.Parts(), true
}

// String writes the line as NCCL does.
func (m MessageLine) String() string {
	if m.Bare {
		return m.Text
	}
	var line strings.Builder
	if m.Host != "" {
		line.WriteString(m.Host + ":")
	}
	if m.PID != 0 {
		fmt.Fprintf(&line, "%d:%d ", m.PID, m.Thread)
	}
	if m.Device >= 0 || m.PID != 0 && m.Site != "" {
		fmt.Fprintf(&line, "[%d] ", m.Device)
	}
	if m.Site != "" {
		line.WriteString(m.Site + " ")
	}
	if m.Warn {
		line.WriteString("NCCL WARN " + m.Text)
	} else {
		line.WriteString("NCCL INFO " + m.Text)
	}
	if m.Repeated {
		line.WriteString(rayRepeats + "2x across cluster]")
	}
	return line.String()
}

// handOut gives the observer a message, with what stood before it if that is a launcher's prefix.
func (s *sequencer) handOut(before, record *Record) {
	piece := Piece{Number: record.Number, Record: record, Cut: record.Cut}
	if before.role == rolePrefix {
		if l := s.documents.input.NewLine(record.Number, before.Text, false); strings.TrimSpace(l.Body) == "" {
			piece.Prefix, piece.From = l.Prefix, l.From
		}
	}
	s.documents.observe(&piece)
}
