package flight

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/ncclscope/ncclscope/internal/format"
)

// maxEntryBytes bounds what one entry can make us allocate.
const maxEntryBytes = 1 << 20

var lenient = jsontext.AllowInvalidUTF8(true)

func decodeJSON(data []byte) (*document, error) {
	doc := &document{}
	switch err := doc.readObject(jsontext.NewDecoder(bytes.NewBuffer(data), lenient), data); {
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return doc, errCut
	case err != nil:
		return doc, fmt.Errorf("cannot be read as a Flight Recorder dump: %w", err)
	}
	return doc, nil
}

func (d *document) readObject(decoder *jsontext.Decoder, data []byte) error {
	d.endless = true
	if _, err := decoder.ReadToken(); err != nil {
		return err
	}
	for decoder.PeekKind() != '}' {
		key, err := decoder.ReadToken()
		if err != nil {
			return err
		}
		switch key.String() {
		case "pg_config":
			err = json.UnmarshalDecode(decoder, &d.configs)
		case "pg_status":
			err = d.readCounters(decoder)
		case "entries":
			err = d.readEntries(decoder, data)
		default:
			err = decoder.SkipValue()
		}
		if err != nil {
			return err
		}
	}
	d.endless = false // PyTorch leaves out a list of entries that is empty
	return nil
}

func (d *document) readCounters(decoder *jsontext.Decoder) error {
	var status map[string]struct {
		Enqueued  jsontext.Value `json:"last_enqueued_collective"`
		Completed jsontext.Value `json:"last_completed_collective"`
	}
	if err := json.UnmarshalDecode(decoder, &status); err != nil {
		return err
	}
	// PyTorch writes them as strings, and Python as numbers.
	number := func(v jsontext.Value) int64 { return int64(format.WholeNumber(strings.Trim(string(v), `"`))) }
	d.counters = map[string]counters{}
	for id, s := range status {
		d.counters[id] = counters{number(s.Enqueued), number(s.Completed)}
	}
	return nil
}

func (d *document) readEntries(decoder *jsontext.Decoder, data []byte) error {
	if opening, err := decoder.ReadToken(); err != nil {
		return err
	} else if opening.Kind() != '[' {
		return errors.New("its entries are no list")
	}
	for decoder.PeekKind() != ']' {
		value, err := decoder.ReadValue()
		if err != nil {
			return err
		}
		if len(value) > maxEntryBytes {
			return fmt.Errorf("an entry exceeds the limit of %d MiB", maxEntryBytes>>20)
		}
		text := data[decoder.InputOffset()-int64(len(value)) : decoder.InputOffset()]
		e := entry{readDetails: func() (d details) {
			if json.Unmarshal(text, &d, lenient) != nil {
				return details{} // unknown, which is never taken for different
			}
			return d
		}}
		if err := json.Unmarshal(text, &e, lenient); err != nil {
			return err
		}
		if err := d.add(e); err != nil {
			return err
		}
	}
	_, err := decoder.ReadToken()
	d.endless = false
	return err
}
