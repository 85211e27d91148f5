package report

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"regexp"

	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/topo"
)

// digestName is the copy of all the inputs that came as digests, and so have no text to copy.
const digestName = "logs.digest"

func (c *copier) writeDigest(w io.Writer, summaries []*topo.Summary) error {
	if c.redactor == nil {
		return summary.WriteDigest(w, summaries)
	}
	var original bytes.Buffer
	if err := summary.WriteDigest(&original, summaries); err != nil {
		return err
	}
	// A digest is one line and then JSON, packed with gzip.
	head, _ := original.ReadBytes('\n')
	unpacked, err := gzip.NewReader(&original)
	if err == nil {
		_, err = w.Write(head)
	}
	if err != nil {
		return err
	}
	packed, lines := gzip.NewWriter(w), bufio.NewReader(unpacked)
	for err == nil {
		var line []byte
		line, err = lines.ReadBytes('\n')
		_, _ = packed.Write(c.redactJSON(line)) // Close reports it
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	return packed.Close()
}

// jsonString matches a string, and the colon after it if it is a key.
var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*":?`)

// redactJSON redacts each string value as what its key says it is.
func (c *copier) redactJSON(line []byte) []byte {
	key := ""
	return jsonString.ReplaceAllFunc(line, func(literal []byte) []byte {
		if name, isKey := bytes.CutSuffix(literal, []byte(`":`)); isKey {
			key = string(name[1:])
			return literal
		}
		var value string
		_ = json.Unmarshal(literal, &value) // our own encoder wrote it
		switch key {
		case "Host", "HostName":
			value = c.redactor.Host(value)
		case "Path", "path":
			value = c.redactor.FileName(value)
		case "guid", "host_hash":
			value = c.redactor.Line(key + " " + value)[len(key)+1:]
		case "Detail": // of a line in a GRAPH listing, which has it in parentheses
			value = c.redactor.Line("(" + value + ")")
			value = value[1 : len(value)-1]
		default:
			value = c.redactor.Line(value)
		}
		encoded, _ := json.Marshal(value) // strings always encode
		return encoded
	})
}
