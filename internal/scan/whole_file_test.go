package scan

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/parse"
)

func TestWholeFileIsStreamedToItsReader(t *testing.T) {
	const magic = "\x00\x01sized"
	var size int64
	listed := fileFormats
	t.Cleanup(func() { fileFormats = listed })
	fileFormats = []format.FileFormat{{
		Recognize: func(_ string, head []byte) bool { return bytes.HasPrefix(head, []byte(magic)) },
		Read: func(in *format.Input, content io.Reader) error {
			in.Found(parse.KindRAS)
			size, _ = io.Copy(io.Discard, content)
			return errors.New("it ends early")
		},
	}}
	for _, text := range []string{magic, magic + strings.Repeat("a:1:1 [0] NCCL INFO ", MaxLineBytes/16)} {
		contents, err := Read(t.Context(), "dump", strings.NewReader(text), func(*Record) { t.Error("it was scanned") })
		if err != nil || !contents.WholeFile || size != int64(len(text)) || len(contents.Documents.Kinds) != 1 {
			t.Errorf("read %d of %d bytes: %+v, %v", size, len(text), contents, err)
		}
		wantProblem(t, contents.Documents, "it ends early")
	}

	broken := errors.New("the disk is gone")
	stream := io.MultiReader(strings.NewReader(magic+strings.Repeat("x", format.HeadBytes)), iotest.ErrReader(broken))
	if _, err := Read(t.Context(), "dump", stream, nil); !errors.Is(err, broken) {
		t.Errorf("a failure of the stream gave %v", err)
	}
}
