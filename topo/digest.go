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
	"slices"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/parse"
)

// A digest is the line "ncclscope digest 1" and a gzip stream of JSON lines: for each input
// a digestEntry, then its processes. Digests joined end to end are a digest too.
const (
	digestMagic  = "ncclscope digest "
	digestFormat = 1
)

// digestEntry opens an input.
type digestEntry struct {
	Input     Input
	Release   Fact[parse.Release] `json:",omitzero"`
	Processes int
}

// IsDigest reports whether a file that starts with these bytes is a digest. It needs the first 32.
func IsDigest(head []byte) bool {
	rest, ok := bytes.CutPrefix(head, []byte(digestMagic))
	format, _, ended := bytes.Cut(rest, []byte{'\n'})
	_, err := strconv.Atoi(string(bytes.TrimSpace(format)))
	return ok && ended && err == nil
}

// WriteDigest writes summaries as a digest. Their order does not change its bytes.
func WriteDigest(w io.Writer, summaries []*Summary) error {
	if _, err := fmt.Fprintf(w, "%s%d\n", digestMagic, digestFormat); err != nil {
		return err
	}
	packed := gzip.NewWriter(w)
	encoder := json.NewEncoder(packed)
	encoder.SetEscapeHTML(false)
	for _, summary := range slices.SortedStableFunc(slices.Values(summaries), compareSummaries) {
		if err := encodeSummary(encoder, summary); err != nil {
			return fmt.Errorf("%s: %w", summary.Input.Path, err)
		}
	}
	return packed.Close()
}

// encodeSummary leaves out the Setup of a process that shares that of the one before it on its host.
func encodeSummary(encoder *json.Encoder, summary *Summary) error {
	if err := encoder.Encode(digestEntry{summary.Input, summary.log.Release, len(summary.log.Processes)}); err != nil {
		return err
	}
	setups := map[string]*Setup{}
	for _, kept := range summary.log.Processes {
		process := *kept
		if setups[process.HostName] == kept.Setup {
			process.Setup = nil
		}
		setups[process.HostName] = kept.Setup
		if err := encoder.Encode(&process); err != nil {
			return err
		}
	}
	return nil
}

// ReadDigest returns the summaries in a digest. It refuses one that is damaged or of a newer format.
func ReadDigest(r io.Reader) ([]*Summary, error) {
	d := digestReader{packed: countingReader{Reader: bufio.NewReader(r)}, mender: menders.Get().(*mender)}
	defer menders.Put(d.mender)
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
	lines          *bufio.Reader
	line           []byte
	bytes, objects int64
	mender         *mender
	summaries      []*Summary
}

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
	stream, err := gzip.NewReader(&d.packed)
	if err != nil {
		return cutShort(err)
	}
	stream.Multistream(false)
	d.lines = bufio.NewReader(stream)
	for {
		if _, err := d.lines.Peek(1); errors.Is(err, io.EOF) {
			return nil
		}
		var entry digestEntry
		if err := d.decode(&entry); err != nil {
			return err
		}
		summary := &Summary{Input: entry.Input, log: inputLog{Release: entry.Release}}
		if err := checkInput(&summary.Input); err != nil {
			return err
		}
		setups := map[string]*Setup{}
		for range entry.Processes {
			process := &processLog{}
			if err := d.decode(process); err != nil {
				return err
			}
			process.Setup = cmp.Or(process.Setup, setups[process.HostName])
			setups[process.HostName] = process.Setup
			if err := d.mender.finishProcess(process); err != nil {
				return err
			}
			summary.log.Processes = append(summary.log.Processes, process)
		}
		d.summaries = append(d.summaries, summary)
	}
}

func (d *digestReader) decode(value any) error {
	d.line = d.line[:0]
	for {
		piece, err := d.lines.ReadSlice('\n')
		d.line = append(d.line, piece...)
		d.bytes, d.objects = d.bytes+int64(len(piece)), d.objects+int64(bytes.Count(piece, []byte{'{'}))
		if allowed := digestAllowance + d.packed.count; d.bytes > allowed*digestBytesPerByte || d.objects > allowed*digestObjectsPerByte {
			return errDigestTooDense
		}
		if err == nil {
			break
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return cutShort(err)
		}
	}
	if err := json.Unmarshal(d.line, value); err != nil {
		return errors.New("its contents are not as the format has them")
	}
	return d.mender.mend(value)
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("it is cut short")
	}
	return err
}
