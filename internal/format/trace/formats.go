// Package trace reads the files that time a job's own collectives: the PyTorch profiler's traces, and
// NCCL Inspector's records. It streams them, and keeps only what concerns communication.
package trace

import (
	"io"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/parse"
)

// Profile is a trace of the PyTorch profiler, in Chrome's format.
var Profile = format.FileFormat{
	Recognize: func(_ string, head []byte) bool { return isProfile(head) },
	Read: func(in *format.Input, content io.Reader) error {
		trace, err := readProfile(in.Path, content)
		if err != nil {
			return err
		}
		in.Found(parse.KindProfile)
		in.Docs.Traces = append(in.Docs.Traces, trace)
		return nil
	},
}

// Inspector is the JSON lines of NCCL's Inspector plugin.
var Inspector = format.FileFormat{
	Recognize: func(_ string, head []byte) bool { return isInspector(head) },
	Read:      readInspector,
}

// InspectorMetrics is what that plugin writes for Prometheus. It is recognised only to say why it is of no use.
var InspectorMetrics = format.FileFormat{
	Recognize: func(_ string, head []byte) bool { return isInspectorMetrics(head) },
	Read:      func(*format.Input, io.Reader) error { return errInspectorMetrics },
}
