package summary

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"

	"github.com/klauspost/compress/gzip"

	"github.com/ncclscope/ncclscope/internal/parallel"
)

// IsDigest reports whether a file that starts with these bytes is a digest. It needs the first 32.
func IsDigest(head []byte) bool {
	_, ok := formatOf(head)
	return ok
}

func formatOf(head []byte) (format int, ok bool) {
	rest, ok := bytes.CutPrefix(head, []byte(digestMagic))
	if !ok {
		return 0, false
	}
	number, _, ended := bytes.Cut(rest, []byte{'\n'})
	format, err := strconv.Atoi(string(bytes.TrimSpace(number)))
	return format, ended && err == nil
}

// ReadDigest returns the summaries in a digest. It refuses one that is damaged or of a newer format.
func ReadDigest(r io.Reader) ([]*Summary, error) {
	d := digestReader{packed: countingReader{Reader: bufio.NewReader(r)}, unpacker: unpackers.Get().(*unpacker)}
	defer unpackers.Put(d.unpacker)
	for {
		head, _ := d.packed.ReadSlice('\n')
		var ok bool
		if d.format, ok = formatOf(head); !ok {
			return nil, errors.New("the digest is damaged: it has bytes that belong to no digest")
		}
		if d.format > digestFormat {
			return nil, fmt.Errorf("the digest is of format %d and this ncclscope reads up to format %d; "+
				"use the release that wrote it, or a later one", d.format, digestFormat)
		}
		first := len(d.summaries)
		if err := d.readStream(); err != nil {
			return nil, fmt.Errorf("the digest is damaged: %w", err)
		}
		if d.format == 1 {
			shareRoutineMessages(d.summaries[first:], d.routine)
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

// A batch of processes is encoded or decoded on all cores.
const batchProcesses, batchBytes = 1024, 4 << 20

// digestReader reads the streams of one file.
type digestReader struct {
	packed         countingReader
	format         int
	bytes, objects int64
	summaries      []*Summary
	waiting        []waitingProcess
	routine        routineMessages
	*unpacker
}

// unpacker is what one digest's reader passes on to the next, as a large job has one digest for each node.
type unpacker struct {
	stream gzip.Reader
	lines  *bufio.Reader
	batch  []byte
}

var unpackers = sync.Pool{New: func() any { return &unpacker{lines: bufio.NewReaderSize(nil, 64<<10)} }}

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
	d.batch, d.routine = d.batch[:0], routineMessages{}
	for {
		if _, err := d.lines.Peek(1); errors.Is(err, io.EOF) {
			return d.decodeBatch()
		}
		if err := d.readSummary(); err != nil {
			return err
		}
	}
}

// waitingProcess is a line of the batch.
type waitingProcess struct {
	of         *Summary
	earlier    *earlierInFormat1
	start, end int
}

func (d *digestReader) readSummary() error {
	line, err := d.appendLine(nil)
	if err != nil {
		return err
	}
	var stored storedInput
	if err := decode(line, &stored, &stored.Input.Path); err != nil {
		return err
	}
	summary, err := stored.restore()
	if err != nil {
		return err
	}
	var earlier *earlierInFormat1
	if d.format == 1 {
		earlier = &earlierInFormat1{setups: map[string]*setupInFormat1{}}
		upgradeDocuments(summary.Input)
	}
	d.summaries = append(d.summaries, summary)
	for range stored.Processes {
		start := len(d.batch)
		if d.batch, err = d.appendLine(d.batch); err != nil {
			return err
		}
		d.waiting = append(d.waiting, waitingProcess{summary, earlier, start, len(d.batch)})
		if len(d.waiting) == batchProcesses || len(d.batch) >= batchBytes {
			if err := d.decodeBatch(); err != nil {
				return err
			}
		}
	}
	return nil
}

// decodeBatch adds the waiting processes to their summaries, in order.
func (d *digestReader) decodeBatch() error {
	decodeAll := d.decodeStored
	if d.format == 1 {
		decodeAll = d.decodeFormat1
	}
	stored, err := decodeAll()
	if err != nil {
		return err
	}
	processes, errs := make([]*Process, len(stored)), make([]error, len(stored))
	parallel.Each(len(stored), func(i int) { processes[i], errs[i] = stored[i].restore(d.waiting[i].of.Input.Path) })
	for i, line := range d.waiting {
		line.of.Processes = append(line.of.Processes, processes[i])
	}
	clear(d.waiting)
	d.batch, d.waiting = d.batch[:0], d.waiting[:0]
	return cmp.Or(errs...)
}

func (d *digestReader) decodeStored() ([]storedProcess, error) {
	return decodeWaiting[storedProcess](d)
}

func decodeWaiting[Stored any](d *digestReader) ([]Stored, error) {
	decoded, errs := make([]Stored, len(d.waiting)), make([]error, len(d.waiting))
	const perTask = 32
	parallel.Tasks((len(decoded)+perTask-1)/perTask, func(task int) {
		for i := task * perTask; i < min(len(decoded), (task+1)*perTask); i++ {
			line := d.waiting[i]
			errs[i] = decode(d.batch[line.start:line.end], &decoded[i], &line.of.Input.Path)
		}
	})
	return decoded, cmp.Or(errs...)
}

func (d *digestReader) appendLine(text []byte) ([]byte, error) {
	for {
		piece, err := d.lines.ReadSlice('\n')
		text = append(text, piece...)
		d.bytes, d.objects = d.bytes+int64(len(piece)), d.objects+int64(bytes.Count(piece, []byte{'{'}))
		allowed := digestAllowance + d.packed.count
		if d.bytes > allowed*digestBytesPerByte || d.objects > allowed*digestObjectsPerByte {
			return nil, errDigestTooDense
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return text, cutShort(err)
		}
	}
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("it is cut short")
	}
	return err
}
