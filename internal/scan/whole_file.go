package scan

import (
	"context"
	"errors"
	"io"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/parse"
)

// IsWholeFile reports whether a file with this name and start is of a format that is not read by lines.
func IsWholeFile(path string, head []byte) bool { return fileFormatOf(path, head) != nil }

func fileFormatOf(path string, head []byte) *format.FileFormat {
	head = head[:min(len(head), format.HeadBytes)]
	for i := range fileFormats {
		if fileFormats[i].Recognize(path, head) {
			return &fileFormats[i]
		}
	}
	return nil
}

func readWholeFile(ctx context.Context, file *format.FileFormat, path string, content io.Reader) (Contents, error) {
	in, stream := format.NewInput(path), &watchedStream{ctx: ctx, reader: content}
	err := file.Read(in, stream)
	if stream.failure != nil {
		return Contents{}, stream.failure
	}
	if err != nil {
		in.Loss(parse.Line{Path: path}, "%v", err)
	}
	return Contents{Documents: in.Close(), WholeFile: true}, nil
}

// watchedStream ends with its context, and remembers a failure to read, which a decoder would report as damage.
type watchedStream struct {
	ctx     context.Context
	reader  io.Reader
	failure error
}

func (s *watchedStream) Read(p []byte) (int, error) {
	if s.failure == nil {
		s.failure = context.Cause(s.ctx)
	}
	if s.failure != nil {
		return 0, s.failure
	}
	n, err := s.reader.Read(p)
	if !errors.Is(err, io.EOF) {
		s.failure = err
	}
	return n, err
}

// readHead fills head, unless the input is shorter. io.ReadFull would hide a decompressor's ErrUnexpectedEOF.
func readHead(r io.Reader, head []byte) (_ []byte, ended bool, _ error) {
	filled := 0
	for filled < len(head) {
		n, err := r.Read(head[filled:])
		if filled += n; errors.Is(err, io.EOF) {
			return head[:filled], true, nil
		} else if err != nil {
			return nil, false, err
		}
	}
	return head, false, nil
}
