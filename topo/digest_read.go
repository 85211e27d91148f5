package topo

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strconv"
	"strings"
	"sync"

	"github.com/ncclscope/ncclscope/internal/parallel"
	"github.com/ncclscope/ncclscope/parse"
)

// ReadDigest returns the summaries in a digest. It refuses one that is damaged or of a newer format.
func ReadDigest(r io.Reader) ([]*Summary, error) {
	d := digestReader{packed: countingReader{Reader: bufio.NewReader(r)}, unpacker: unpackers.Get().(*unpacker)}
	defer unpackers.Put(d.unpacker)
	for {
		head, _ := d.packed.ReadSlice('\n')
		if !IsDigest(head) {
			return nil, errors.New("the digest is damaged: it has bytes that belong to no digest")
		}
		if format, _ := strconv.Atoi(strings.TrimSpace(string(head[len(digestMagic):]))); format > digestFormat {
			return nil, fmt.Errorf("the digest is of format %d and this ncclscope reads up to format %d; use the release that wrote it, or a later one", format, digestFormat)
		}
		if err := d.readStream(); err != nil {
			return nil, fmt.Errorf("the digest is damaged: %w", err)
		}
		if _, err := d.packed.Peek(1); errors.Is(err, io.EOF) {
			return d.summaries, nil
		}
	}
}

// A small file must not unpack into much memory. These bounds are several times what the most uniform jobs need.
const (
	digestAllowance      = 1 << 18 // what any digest may hold, counted as this many packed bytes
	digestBytesPerByte   = 250
	digestObjectsPerByte = 2
)

var errDigestTooDense = errors.New("it unpacks to more than any digest of its size can hold")

type digestReader struct {
	packed         countingReader
	bytes, objects int64
	summaries      []*Summary
	condensed      int // of those
	waiting        []waitingProcess
	*unpacker
}

// unpacker is what one digest's reader passes on to the next, as a large job has one digest for each node.
type unpacker struct {
	stream gzip.Reader
	lines  *bufio.Reader
	batch  []byte
	routes map[parse.Route]*parse.Route
}

var unpackers = sync.Pool{New: func() any { return &unpacker{lines: bufio.NewReader(nil), routes: map[parse.Route]*parse.Route{}} }}

// countingReader keeps its ReadByte, without which gzip would read past the end of its stream.
type countingReader struct {
	*bufio.Reader
	count int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.count += int64(n)
	return n, err
}

func (c *countingReader) ReadByte() (byte, error) {
	c.count++
	return c.Reader.ReadByte()
}

func (d *digestReader) readStream() error {
	if err := d.stream.Reset(&d.packed); err != nil {
		return cutShort(err)
	}
	d.stream.Multistream(false)
	d.lines.Reset(&d.stream)
	d.batch = d.batch[:0]
	for {
		if _, err := d.lines.Peek(1); errors.Is(err, io.EOF) {
			return d.decodeBatch()
		}
		if err := d.readSummary(); err != nil {
			return err
		}
	}
}

// openSummary is a summary while its processes are decoded, with what a later one may refer to.
type openSummary struct {
	*Summary
	setups map[string]*Setup // by host
	vias   []*Via
}

// waitingProcess is a line of the batch.
type waitingProcess struct {
	of         *openSummary
	start, end int
}

func (d *digestReader) readSummary() error {
	var entry digestEntry
	line, err := d.appendLine(nil)
	if err != nil {
		return err
	}
	if err := decode(line, "", &entry); err != nil {
		return err
	}
	if err := checkInput(&entry.Input); err != nil {
		return err
	}
	summary := &openSummary{Summary: &Summary{Input: entry.Input, log: inputLog{Release: entry.Release}}, setups: map[string]*Setup{}}
	d.summaries = append(d.summaries, summary.Summary)
	for range entry.Processes {
		const batchProcesses, batchBytes = 4096, 8 << 20
		start := len(d.batch)
		if d.batch, err = d.appendLine(d.batch); err != nil {
			return err
		}
		if d.waiting = append(d.waiting, waitingProcess{summary, start, len(d.batch)}); len(d.waiting) == batchProcesses || len(d.batch) >= batchBytes {
			if err := d.decodeBatch(); err != nil {
				return err
			}
		}
	}
	return nil
}

// decodeBatch decodes the waiting processes on all cores, and adds them to their summaries in order.
func (d *digestReader) decodeBatch() error {
	decoded, errs := make([]digestProcess, len(d.waiting)), make([]error, len(d.waiting))
	parallel.Each(len(decoded), func(i int) {
		line := d.waiting[i]
		errs[i] = decode(d.batch[line.start:line.end], line.of.Input.Path, &decoded[i])
	})
	if err := cmp.Or(errs...); err != nil {
		return err
	}
	for i := range decoded {
		packed, summary := &decoded[i], d.waiting[i].of
		packed.Setup = cmp.Or(packed.Setup, summary.setups[packed.HostName])
		summary.setups[packed.HostName], summary.vias = packed.Setup, append(summary.vias, packed.Vias...)
		if err := d.finishProcess(packed); err != nil {
			return err
		}
		process, err := packed.unpack(summary.vias)
		if err != nil {
			return err
		}
		summary.log.Processes = append(summary.log.Processes, process)
	}
	// The last summary may lack processes yet.
	if whole := len(d.summaries) - 1; whole > d.condensed {
		Condense(d.summaries[d.condensed:whole])
		d.condensed = whole
	}
	clear(d.waiting)
	d.batch, d.waiting = d.batch[:0], d.waiting[:0]
	return nil
}

func (d *digestReader) appendLine(text []byte) ([]byte, error) {
	for {
		piece, err := d.lines.ReadSlice('\n')
		text = append(text, piece...)
		d.bytes, d.objects = d.bytes+int64(len(piece)), d.objects+int64(bytes.Count(piece, []byte{'{'}))
		if allowed := digestAllowance + d.packed.count; d.bytes > allowed*digestBytesPerByte || d.objects > allowed*digestObjectsPerByte {
			return nil, errDigestTooDense
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return text, cutShort(err)
		}
	}
}

// decode gives the path to the lines that name none.
func decode(line []byte, path string, value any) error {
	if err := json.Unmarshal(line, value); err != nil {
		return errors.New("its contents are not as the format has them")
	}
	m := menders.Get().(*mender)
	defer menders.Put(m)
	m.path = path
	return m.walk(reflect.ValueOf(value))
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("it is cut short")
	}
	return err
}
