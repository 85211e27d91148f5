package input

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/klauspost/compress/zstd"
	"github.com/mholt/archives"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/format/saved"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/scan"
	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/internal/unwrap"
	"github.com/ncclscope/ncclscope/internal/words"
)

// The limits. They stand in docs/inputs.md.
const (
	maxLayers  = 6       // a .tar.gz is two
	maxMembers = 1 << 18 // two files for each of 131,072 ranks
	// Past freeExpansion bytes, a file may unpack to maxExpansion times its size. Logs shrink 10 to 100 times.
	freeExpansion = 256 << 20
	maxExpansion  = 500
	// A zip is read from its end, so one that comes from a pipe or an archive is held in memory.
	maxStreamedZip = 64 << 20
	maxZstdWindow  = 128 << 20
)

// headBytes is enough to tell the formats apart, a tar with long names included.
const headBytes = format.HeadBytes

var (
	errEmpty    = errors.New("the file is empty")
	errBinary   = errors.New("the file is binary, or UTF-16 without a byte order mark")
	errReport   = errors.New("this is ncclscope's own output, not an input; give the logs, a digest or a report's .zip")
	errCutShort = errors.New("the compressed data is cut short")
)

// limitError ends the reading of a whole file on disk.
type limitError string

func (e limitError) Error() string { return string(e) }

// containers are told by their content alone. archives.Identify would also try
// formats that have no signature, and can take plain text for one of them.
var containers = []archives.Format{
	archives.Gz{}, archives.Xz{}, archives.Bz2{}, archives.Lz4{}, archives.Zip{}, archives.Tar{},
	archives.Zstd{DecoderOptions: []zstd.DOption{zstd.WithDecoderMaxWindow(maxZstdWindow), zstd.WithDecoderMaxMemory(maxZstdWindow)}},
}

// file is a text or a digest with all its layers taken off, or the reason why there is none.
type file struct {
	path      string
	content   io.Reader
	digest    bool
	collected bool // ncclscope collect wrote it
	// losses says, once the content is read, what of the file is missing from it.
	losses func() []string
	// fileLines, if not nil, says by then where the content's lines stand in the file.
	fileLines func() parsed.FileLines
	err       error
}

// unpacker takes the layers off one source.
type unpacker struct {
	source   source
	disk     *meter
	unpacked *meter
	members  int
	visit    func(file)
	head     *[headBytes]byte // room for the decoded start of a file
}

var heads = sync.Pool{New: func() any { return new([headBytes]byte) }}

// open calls visit for each file in the source, or with what went wrong.
func (s source) open(ctx context.Context, progress *progress, visit func(file)) {
	if ctx.Err() != nil {
		return
	}
	u := &unpacker{source: s, disk: &meter{progress: progress}, visit: visit, head: heads.Get().(*[headBytes]byte)}
	defer heads.Put(u.head)
	u.unpacked = &meter{against: u.disk}
	if err := u.run(ctx); err != nil {
		visit(file{path: s.name, err: err})
	}
}

func (u *unpacker) run(ctx context.Context) error {
	s := u.source
	if s.err != nil {
		return s.err
	}
	if s.stdin != nil {
		return u.unpack(ctx, s.name, u.disk.reader(s.stdin), nil, 0)
	}
	flags := os.O_RDONLY
	if !s.named {
		flags |= syscall.O_NONBLOCK // means nothing to a regular file, and spares four system calls that would set and clear it
	}
	f, err := os.OpenFile(s.location, flags, 0)
	if err != nil {
		return plain(err)
	}
	defer f.Close()
	return u.unpack(ctx, s.name, u.disk.reader(f), f, 0)
}

// readBuffers spare the decoder, which reads 4 KiB at a time, a system call for each.
var readBuffers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 64<<10) }}

// unpack takes one layer off. onDisk, if set, is the file that stream reads.
func (u *unpacker) unpack(ctx context.Context, name string, stream io.Reader, onDisk *os.File, layer int) error {
	buffered := readBuffers.Get().(*bufio.Reader)
	defer readBuffers.Put(buffered)
	buffered.Reset(stream)
	head, err := buffered.Peek(headBytes)
	if len(head) == 0 && errors.Is(err, io.EOF) {
		return errEmpty
	} else if err != nil && !errors.Is(err, io.EOF) && (len(head) == 0 || !errors.Is(err, io.ErrUnexpectedEOF)) {
		return damaged(err)
	}
	var start bytes.Reader
	i := slices.IndexFunc(containers, func(format archives.Format) bool {
		if _, isTar := format.(archives.Tar); isTar && bytes.IndexByte(head, 0) < 0 {
			return false // its header is padded with zeros, and reading one takes long
		}
		start.Reset(head)
		match, err := format.Match(ctx, "", &start)
		return err == nil && match.ByStream
	})
	if i < 0 {
		return u.decode(name, head, buffered, layer)
	}
	if layer == maxLayers {
		return limitError(fmt.Sprintf("archives and compression are nested more than %d deep, which is the limit", maxLayers))
	}
	switch format := containers[i].(type) {
	case archives.Decompressor:
		inner, err := format.OpenReader(buffered)
		if err != nil {
			return damaged(err)
		}
		defer inner.Close()
		return u.unpack(ctx, name, u.unpacked.reader(inner), nil, layer+1)
	case archives.Zip:
		if size := u.source.size(); onDisk != nil && size > 0 { // a pipe has none
			return u.extract(ctx, name, format, io.NewSectionReader(u.disk.readerAt(onDisk), 0, size), layer)
		}
		whole, err := holdZip(buffered)
		if err != nil {
			return err
		}
		return u.extract(ctx, name, format, whole, layer)
	default:
		return u.extract(ctx, name, archives.Tar{}, buffered, layer)
	}
}

func holdZip(stream io.Reader) (*io.SectionReader, error) {
	data, err := io.ReadAll(io.LimitReader(stream, maxStreamedZip+1))
	if err != nil {
		return nil, damaged(err)
	}
	if len(data) > maxStreamedZip {
		return nil, fmt.Errorf("a zip inside a pipe or an archive has a limit of %d MiB; give it as a file of its own",
			maxStreamedZip>>20)
	}
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), nil
}

func (u *unpacker) extract(ctx context.Context, name string, format archives.Extractor, archive io.Reader, layer int) error {
	files := 0
	err := format.Extract(ctx, archive, func(ctx context.Context, member archives.FileInfo) error {
		if u.members++; u.members > maxMembers {
			return limitError(fmt.Sprintf("the archive exceeds the limit of %d members", maxMembers))
		}
		inside := strings.TrimPrefix(path.Clean("/"+strings.ReplaceAll(member.NameInArchive, `\`, "/")), "/")
		if slices.ContainsFunc(strings.Split(inside, "/"), isHidden) {
			return nil
		}
		if member.Mode()&os.ModeSymlink != 0 && leavesArchive(inside, member.LinkTarget) {
			u.visit(file{path: name + "/" + inside, err: errLinkOut})
		}
		if !member.Mode().IsRegular() || member.LinkTarget != "" {
			return nil
		}
		files++
		err := u.member(ctx, name+"/"+inside, member, layer)
		if _, fatal := errors.AsType[limitError](err); err != nil && !fatal {
			u.visit(file{path: name + "/" + inside, err: err})
			err = nil
		}
		return cmp.Or(err, u.unpacked.excess())
	})
	if err == nil && files == 0 {
		return errors.New("the archive holds no files")
	}
	return damaged(err)
}

func (u *unpacker) member(ctx context.Context, name string, member archives.FileInfo, layer int) error {
	content, err := member.Open()
	if err != nil {
		return damaged(err)
	}
	defer content.Close()
	return u.unpack(ctx, name, u.unpacked.reader(content), nil, layer+1)
}

// damaged words an error from inside a compressed file or an archive.
func damaged(err error) error {
	_, isLimit := errors.AsType[limitError](err)
	_, isSystem := errors.AsType[*os.PathError](err)
	switch {
	case err == nil, isLimit, isSystem:
		return plain(err)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errCutShort
	default:
		return fmt.Errorf("the data is damaged: %w", err)
	}
}

const collectMark = "# ncclscope collect on "

// ownOutput matches the top of a report or a result that was saved beside the logs.
// The lines that it quotes are no input.
var ownOutput = regexp.MustCompile(`^\s*\{\s*"schema"\s*:|^\s*[<{](?s:.*)(?:ncclscope-report|sarif-schema|testsuites name="ncclscope)`)

func isOwnOutput(start []byte) bool {
	start = bytes.TrimSpace(start[:min(len(start), 256)])
	return len(start) > 0 && (start[0] == '{' || start[0] == '<') && ownOutput.Match(start)
}

// decode hands on a file that has no layer left.
func (u *unpacker) decode(name string, head []byte, content io.Reader, layer int) error {
	if summary.IsDigest(head) {
		u.visit(file{path: name, content: content, digest: true})
		return nil
	}
	// What follows the head is not needed to judge it, so a character cut in two does not matter.
	start, _, _ := transform.Append(unicode.BOMOverride(transform.Nop), u.head[:0], head)
	whole := scan.IsWholeFile(name, start)
	switch {
	case len(start) == 0:
		return errEmpty
	case whole && (!isOwnOutput(start) || u.source.anyResult || saved.IsOfFleet(start)):
	case isBinary(start):
		return errBinary
	case isOwnOutput(start):
		if u.source.named && layer == 0 {
			return errReport
		}
		return nil
	}
	// Without a byte order mark the decoder would only copy each byte twice.
	if !bytes.Equal(start, head) {
		content = transform.NewReader(content, unicode.BOMOverride(transform.Nop))
	}
	decoded := &untilCut{Reader: content}
	if whole {
		u.visit(file{path: name, content: decoded, losses: decoded.losses})
		return nil
	}
	text, err := unwrap.Open(decoded)
	if errors.Is(err, unwrap.ErrTooLargeToSort) {
		return err
	} else if err != nil {
		return damaged(err)
	}
	defer text.Close()
	if text.Renumbered {
		name += parsed.RenumberedMark
	}
	u.visit(file{
		path: name, content: text.Reader, collected: bytes.HasPrefix(start, []byte(collectMark)),
		losses:    func() []string { return append(decoded.losses(), text.Losses()...) },
		fileLines: text.FileLines,
	})
	return nil
}

// isBinary counts a run of zeros once: a log that two nodes appended to over NFS has such holes.
func isBinary(head []byte) bool {
	const inText = uint32(1<<'\t' | 1<<'\n' | 1<<'\v' | 1<<'\f' | 1<<'\r' | 1<<'\a' | 1<<'\b' | 1<<0x1b)
	odd := 0
	for i := words.PlainPrefix(head); i < len(head); i += 1 + words.PlainPrefix(head[i+1:]) {
		if b := head[i]; b < ' ' && inText>>b&1 == 0 && (b != 0 || i == 0 || head[i-1] != 0) {
			odd++
		}
	}
	return odd*25 > len(head)-bytes.Count(head, []byte{0})
}

// untilCut ends a text where its compressed file was cut, as when a job is killed while it writes.
type untilCut struct {
	io.Reader
	cut bool
	end error // a terminal would be asked again
}

func (u *untilCut) Read(p []byte) (int, error) {
	if u.end != nil {
		return 0, u.end
	}
	n, err := u.Reader.Read(p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		u.cut, err = true, io.EOF
	}
	u.end = err
	return n, err
}

func (u *untilCut) losses() []string {
	if !u.cut {
		return nil
	}
	return []string{errCutShort.Error() + "; the part before the cut was read"}
}
