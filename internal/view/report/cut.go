package report

import (
	"bufio"
	"context"
	"io"
	"strings"

	"github.com/ncclscope/ncclscope/internal/redact"
	"github.com/ncclscope/ncclscope/internal/scan"
	"github.com/ncclscope/ncclscope/internal/words"
)

const (
	// A copy is thinned once it is past its share of wholeBytes, and never below smallBytes.
	wholeBytes = 4 << 20
	smallBytes = 64 << 10
	// keptRepeats is how many lines are then kept of one process's operations, and of one kind of chatter.
	keptRepeats = 64
)

// textOf writes a piece as its file has it, or with stand-ins if there is a redactor.
func textOf(piece *scan.Piece, redactor *redact.Redactor) string {
	switch {
	case redactor != nil:
		return redactor.Piece(piece)
	case piece.Record != nil:
		return piece.Prefix + piece.Record.Parts().String()
	}
	return piece.Prefix + piece.Text
}

// repeat is what the lines have in common of which a large log keeps only the first.
type repeat struct {
	host, text string
	pid        int32
	shape      uint32
}

// repeatOf reports whether NCCL prints a message for each operation or buffer.
func repeatOf(record *scan.Record) (repeat, bool) {
	if record == nil {
		return repeat{}, false
	}
	switch record.Detail.(type) {
	case *scan.Call:
		return repeat{host: string(record.Host), pid: record.PID}, true
	case *scan.Decision:
		return repeat{text: string(record.Text)}, true
	}
	return repeat{shape: record.Shape}, record.Class == scan.Chatter && !record.Warn
}

// copyText writes the pieces of an input that were understood. Every other line is empty, so that evidence keeps its
// line number. It returns false for an input that only its records can stand in for.
func (c *copier) copyText(ctx context.Context, path string, text io.Reader, w *bufio.Writer) (bool, error) {
	share := max(smallBytes, wholeBytes/len(c.original.Inputs))
	quoted := map[int]bool{}
	for _, finding := range c.original.Findings {
		for _, evidence := range finding.Evidence {
			quoted[evidence.Number] = quoted[evidence.Number] || evidence.Path == path
		}
	}
	counts := map[repeat]int{}
	number, size, joint, thinned := 1, 0, "", false
	copied, err := scan.Understood(ctx, path, text, func(piece *scan.Piece) {
		if key, repeats := repeatOf(piece.Record); repeats && c.thin && !piece.Cut {
			if counts[key]++; counts[key] > keptRepeats && size > share && !quoted[piece.Number] {
				thinned = true
				return
			}
		}
		if piece.Number > number {
			number, joint = piece.Number, strings.Repeat("\n", piece.Number-number)
		}
		written, _ := w.WriteString(joint + printable(textOf(piece, c.redactor))) // Flush reports an error
		if size, joint = size+written, "\r"; piece.Cut {
			joint = ""
		}
	})
	if thinned {
		c.thinned++
	}
	_ = w.WriteByte('\n')
	return copied, err
}

// printable keeps the tabs of a matrix.
func printable(text string) string {
	cells := strings.Split(text, "\t")
	for i, cell := range cells {
		cells[i] = words.Printable(cell)
	}
	return strings.Join(cells, "\t")
}
