package summary

import (
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A digest never holds a record of the model under the model's names. Each kind of record has a stored type, whose
// tags are the format. The two are converted into each other, so the compiler says when one has changed: rename the
// Go field of both, and leave the tag. A new field gets a new tag, or "-" if the record's Identify works it out again.

// recordKinds lists every record that a digest can hold.
var recordKinds = slices.Concat(documentRecords, logRecords, tableRecords, hardwareRecords,
	progressRecords, traceRecords, linkRecords)

// recordKind writes and reads one kind of record through its stored type.
type recordKind struct {
	record, stored reflect.Type
	write          *json.Marshalers
	read           *json.Unmarshalers
}

func storedAs[Record, Stored any](convert func(*Record) *Stored) recordKind {
	return recordKind{
		record: reflect.TypeFor[Record](),
		stored: reflect.TypeFor[Stored](),
		write: json.MarshalToFunc(func(to *jsontext.Encoder, r *Record) error {
			return json.MarshalEncode(to, convert(r))
		}),
		read: json.UnmarshalFromFunc(func(from *jsontext.Decoder, r *Record) error {
			return json.UnmarshalDecode(from, convert(r))
		}),
	}
}

// storing returns the options with which digests are written and read.
var storing = sync.OnceValue(func() json.Options {
	var writers []*json.Marshalers
	var readers []*json.Unmarshalers
	for _, kind := range recordKinds {
		writers, readers = append(writers, kind.write), append(readers, kind.read)
	}
	// JSON has no form for a duration, and the library picks none.
	writers = append(writers, json.MarshalToFunc(func(to *jsontext.Encoder, d *time.Duration) error {
		return json.MarshalEncode(to, (*int64)(d))
	}))
	readers = append(readers, json.UnmarshalFromFunc(func(from *jsontext.Decoder, d *time.Duration) error {
		return json.UnmarshalDecode(from, (*int64)(d))
	}))
	return json.JoinOptions(
		json.WithMarshalers(json.JoinMarshalers(writers...)),
		json.WithUnmarshalers(json.JoinUnmarshalers(readers...)),
		json.Deterministic(true),
		json.OmitZeroStructFields(true),
		json.RejectUnknownMembers(true), // or a value would be dropped in silence
		jsontext.AllowInvalidUTF8(true), // a path may have it
	)
})
