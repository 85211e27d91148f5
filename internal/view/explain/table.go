package explain

import (
	"cmp"
	"slices"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/scan"
)

// What the table of messages says of a line that has no record type of its own.

var effectMeanings = map[message.Effect]string{
	message.Fatal:    "the call fails after it",
	message.Echo:     "it follows from an earlier failure",
	message.Survived: "NCCL goes on after it",
	message.Harmless: "this one is harmless",
}

// levelMeaning says what the word WARN amounts to for one message.
func levelMeaning(match *message.Match) string {
	return cmp.Or(effectMeanings[match.Entry().Effect], "NCCL has no level above it, so this is usually an error")
}

func summaryOf(record *scan.Record, match *message.Match) string {
	switch {
	case record.Class == scan.Trace:
		return "One frame of the call stack of an error. It is never the cause: that is in the WARN above it, if there is one. " +
			"Frames with no WARN are common while a job ends."
	case match != nil && (record.Warn || !match.IsGeneric()):
		return meaningOf(match.Entry())
	case record.Class == scan.Unknown:
		return "A line with NCCL's header, whose message is not one that ncclscope knows. It may come from a plugin or a modified NCCL."
	case record.Warn:
		return "NCCL warns: " + record.Message()
	case record.Class == scan.Chatter:
		return "A progress message, of no use in a diagnosis."
	default:
		return "A message of NCCL for information."
	}
}

func meaningOf(entry *message.Entry) string {
	if entry.Effect == message.Harmless {
		return "This is harmless. " + entry.Meaning
	}
	return entry.Meaning
}

// values adds the fields of a match that have something to explain.
func (r *explainedLine) values(match *message.Match) {
	for _, value := range match.Values() {
		r.value(value)
	}
}

func (r *explainedLine) value(value message.Value) {
	shown := slices.ContainsFunc(r.fields, func(f field) bool { return f.value == value.Text })
	if meaning := cmp.Or(value.Field.Values[value.Text], value.Field.Meaning); meaning != "" && !shown {
		r.add(value.Text, "%s", meaning)
	}
}
