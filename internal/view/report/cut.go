package report

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/ncclscope/ncclscope/internal/scan"
	"github.com/ncclscope/ncclscope/topo"
)

// depth is how much a large input is cut.
type depth int

const (
	dropNothing depth = iota
	// dropApplication drops the lines that are not NCCL's, and that no reader of another format took.
	dropApplication
	// dropRepeats also drops most of what NCCL prints for each operation and buffer.
	dropRepeats
)

const (
	// An input is large beyond its share of wholeBytes, and never below smallBytes.
	wholeBytes = 4 << 20
	smallBytes = 64 << 10
	// keptRepeats is how many lines are kept of one process's operations, and of one kind of chatter.
	keptRepeats = 64
)

// fate is what a line is to the analysis.
type fate uint8

const (
	applicationLine fate = iota
	repeatedLine
	messageLine
	neededLine
)

// fates holds one fate for each line, by number.
type fates []fate

func (f *fates) raise(number int, to fate) {
	if number >= len(*f) {
		*f = append(*f, make(fates, number+1-len(*f))...)
	}
	(*f)[number] = max((*f)[number], to)
}

func (f fates) of(number int) fate {
	if number < len(f) {
		return f[number]
	}
	return applicationLine
}

// classify reads an input as the analysis did, and tells what each line was to it.
func classify(ctx context.Context, in *topo.Input, text io.Reader) (fates, error) {
	type repeat struct {
		host, text string
		pid        int32
		shape      uint32
	}
	var lines fates
	counts := map[repeat]int{}
	last, runsUntil := 0, 0
	// The lines that repeat a connection have no records, and are all that lacks one in a run of connections.
	reach := func(number int) {
		for last++; last < number && last <= runsUntil; last++ {
			lines.raise(last, messageLine)
		}
		last = number
	}
	contents, err := scan.Read(ctx, in.Path, text, func(record *scan.Record) {
		reach(record.Number)
		if link, ok := record.Detail.(*scan.Link); ok {
			runsUntil = max(runsUntil, record.Number+int(link.LastAfter))
		}
		var key repeat
		switch record.Detail.(type) {
		case *scan.Call:
			key = repeat{host: string(record.Host), pid: record.PID}
		case *scan.Decision:
			key = repeat{text: string(record.Text)}
		default:
			if key.shape = record.Shape; record.Class != scan.Chatter {
				lines.raise(record.Number, messageLine)
				return
			}
		}
		if counts[key]++; counts[key] > keptRepeats {
			lines.raise(record.Number, repeatedLine)
		} else {
			lines.raise(record.Number, messageLine)
		}
	})
	reach(runsUntil + 1)
	for _, span := range contents.Documents.Used {
		for number := span.First; number <= span.Last; number++ {
			lines.raise(number, neededLine)
		}
	}
	return lines, err
}

// cut writes a draft of an input. A dropped line becomes an empty one, so that evidence keeps its line number.
func (c *copier) cut(ctx context.Context, in *topo.Input, text io.Reader, draft string) error {
	whole := filepath.Join(c.scratch, "whole")
	var lines fates
	err := create(whole, func(w io.Writer) (err error) {
		lines, err = classify(ctx, in, io.TeeReader(text, w))
		return err
	})
	if err != nil {
		return err
	}
	info, err := os.Stat(whole)
	if err != nil {
		return err
	}
	depth := c.depth
	if info.Size() <= int64(max(smallBytes, wholeBytes/len(c.original.Inputs))) {
		if depth = dropNothing; c.redactor != nil {
			depth = dropApplication
		}
	}
	if depth == dropNothing {
		return os.Rename(whole, draft)
	}
	for _, finding := range c.original.Findings {
		for _, evidence := range finding.Evidence {
			if evidence.Path == in.Path {
				lines.raise(evidence.Number, messageLine)
			}
		}
	}
	file, err := os.Open(whole)
	if err != nil {
		return err
	}
	return errors.Join(create(draft, func(w io.Writer) error { return c.sift(ctx, w, file, lines, depth) }), file.Close())
}

func (c *copier) sift(ctx context.Context, w io.Writer, text io.Reader, lines fates, depth depth) error {
	var thinned, dropped, written int
	err := eachLine(ctx, text, func(number int, line []byte) bool {
		switch fate := lines.of(number); {
		case fate == repeatedLine && depth == dropRepeats:
			thinned = 1
			return true
		case fate == applicationLine && !bytes.HasPrefix(line, []byte("# ncclscope ")):
			if len(bytes.TrimSpace(line)) > 0 {
				dropped = 1
			}
			return true
		case c.redactor != nil:
			kept := plain(line)
			if fate != neededLine {
				kept = withoutLeadIn(kept)
			}
			c.redactor.Line(kept) // to learn its names
			line = []byte(kept + "\n")
		}
		for ; written < number-1; written++ {
			_, _ = w.Write([]byte{'\n'}) // the next write fails too
		}
		written++
		_, err := w.Write(line)
		return err == nil // create reports it
	})
	c.thinned, c.dropped = c.thinned+thinned, c.dropped+dropped
	return err
}

// withoutLeadIn removes the application's output that an NCCL message broke into, such as a progress bar.
func withoutLeadIn(line string) string {
	const longestPrefix = 160 // a launcher's, with NCCL's header
	at := strings.Index(line, "NCCL INFO ")
	if at < 0 || strings.ContainsAny(line[:1], `{"`) || strings.Contains(line[:at], "NCCL ") {
		return line
	}
	if redrawn := strings.LastIndexByte(line[:at], '\r'); redrawn >= 0 {
		line, at = line[redrawn+1:], at-redrawn-1
	}
	if header := strings.LastIndex(line[:at], " ["); at > longestPrefix && header > 0 && !strings.HasSuffix(line, `",`) {
		return line[strings.LastIndexByte(line[:header], ' ')+1:]
	}
	return line
}
