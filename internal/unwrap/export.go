package unwrap

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"
)

// entry is one record of a log service's export, or one line of a notebook.
type entry struct {
	number  int    // the line of the file where its message starts
	message []byte // one line or several
	inFile  []byte // the message as it is written there; nil if the file has it just so
	time    int64  // in a unit of the file's own; 0 if it has none
	stream  string // the pod or host that printed it, or empty
}

// entries yields those of one file. An error is the last.
type entries = iter.Seq2[entry, error]

// exportError is an error in the export itself. What stands before it is used.
type exportError struct{ error }

// The names of fields and columns, in lower case and the best first.
var (
	// CloudWatch, Cloud Logging, Fluent Bit and Elasticsearch, Datadog's CSV, Loki, Splunk and Azure Monitor.
	messageNames = []string{
		"textpayload", "message", "log", "content", "line", "_raw", "logmessage", "logentry", "msg", "body",
	}
	timeNames   = []string{"tsns", "timestamp", "time", "date", "_time", "timegenerated", "__realtime_timestamp", "ts"}
	streamNames = []string{
		"pod_name", "podname", "pod", "logstreamname", "logstream", "instance_id", "hostname", "_hostname", "host",
	}
)

// rankOf returns a field's place among names, from 1, or 0. It looks at the end of a path such as jsonPayload.message.
func rankOf(field string, names []string) int {
	field = strings.TrimLeft(strings.TrimSpace(field[strings.LastIndexByte(field, '.')+1:]), "@")
	return 1 + slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, field) })
}

var timeLayouts = []string{time.RFC3339, "2006-01-02 15:04:05", "2006-01-02T15:04:05", "2006-01-02 15:04:05Z07:00",
	"2006-01-02T15:04:05Z0700", "2006-01-02 15:04:05 MST", "Jan 2, 2006 @ 15:04:05"}

// timeOf reads a time well enough to order the entries of one file. It is 0 for one that it cannot read.
func timeOf(text string) int64 {
	if whole, fraction, found := strings.Cut(text, "."); !strings.ContainsAny(text, ":-") {
		const secondsDigits = 10
		if n, err := strconv.ParseInt(whole, 10, 64); err != nil || !found && len(whole) != secondsDigits {
			return n
		}
		micros, _ := strconv.ParseInt(whole+(fraction + "000000")[:6], 10, 64)
		return micros
	}
	for _, layout := range timeLayouts {
		if parsed, err := time.Parse(layout, text); err == nil {
			return parsed.UnixNano()
		}
	}
	return 0
}

// exportEntries returns the entries of a file that starts like an export, and else nil.
func exportEntries(sample []byte, content io.Reader) entries {
	if found := jsonEntries(sample, content); found != nil {
		return found
	}
	return csvEntries(sample, content)
}

// maxHeldBytes bounds an export that must be held to be put in order. It stands in docs/inputs.md.
const maxHeldBytes = 128 << 20

// ErrTooLargeToSort is the cause for an export past that limit.
var ErrTooLargeToSort = fmt.Errorf("an export that is not oldest first has a limit of %d MiB; export it oldest first, or in parts", maxHeldBytes>>20)

// restoreExport holds the first entries, to learn their order. Those of a large export in order are then streamed.
func restoreExport(all entries) (_ *restored, renumbered bool, _ error) {
	next, stop := iter.Pull2(all)
	w := &exportWriter{restored: &restored{stop: stop}, next: next}
	for size := 0; size < maxHeldBytes && !w.ended; {
		e, err := w.pull()
		if err != nil {
			return w.restored, false, err
		}
		if !w.ended {
			const overhead = 96
			w.held, size = append(w.held, e), size+overhead+len(e.message)+len(e.inFile)
		}
	}
	moved := putOldestFirst(w.held)
	if moved && !w.ended {
		return w.restored, false, ErrTooLargeToSort
	}
	w.renumbered = moved || sharesLines(w.held)
	first := slices.IndexFunc(w.held, func(e entry) bool { return e.stream != "" })
	if slices.ContainsFunc(w.held, func(e entry) bool { return e.stream != "" && e.stream != w.held[first].stream }) {
		w.streams = map[string]int{}
	}
	w.fill = w.writeSome
	return w.restored, w.renumbered, nil
}

func sharesLines(held []entry) bool {
	for i := 1; i < len(held); i++ {
		if held[i].number == held[i-1].number {
			return true
		}
	}
	return false
}

// putOldestFirst reports whether it had to move any entry.
func putOldestFirst(held []entry) bool {
	later, earlier, last := 0, 0, int64(0)
	for _, e := range held {
		switch {
		case e.time == 0 || last == 0:
		case e.time > last:
			later++
		case e.time < last:
			earlier++
		}
		last = cmp.Or(e.time, last)
	}
	// A few steps back are hosts whose clocks differ, or one stream after another. The file's order is then the truer.
	const stepsForEachBack = 8
	if earlier == 0 && (later > 0 || !readsBackwards(held)) || earlier > 0 && later >= stepsForEachBack*earlier {
		return false
	}
	if earlier >= later {
		slices.Reverse(held) // for those of the same time
	}
	for i := 1; i < len(held); i++ {
		held[i].time = cmp.Or(held[i].time, held[i-1].time)
	}
	slices.SortStableFunc(held, func(a, b entry) int { return cmp.Compare(a.time, b.time) })
	return true
}

// landmarks are pairs of texts that a job prints in this order.
var landmarks = [][2]string{
	{"- Init START", "- Init COMPLETE"}, {"Bootstrap", "Connected all"}, {"Using network", " via "},
	{"nThread", "Avg bus bandwidth"}, {"Using devices", "out-of-place"}, {"Traceback (most recent", "Error: "},
}

// readsBackwards tells the order of entries whose times do not, since they are missing or all the same.
func readsBackwards(held []entry) bool {
	votes := 0
	for _, pair := range landmarks {
		var first [2]int
		for i, text := range pair {
			landmark := []byte(text)
			first[i] = slices.IndexFunc(held, func(e entry) bool { return bytes.Contains(e.message, landmark) })
		}
		if min(first[0], first[1]) >= 0 {
			votes += cmp.Compare(first[0], first[1])
		}
	}
	return votes > 1
}

// exportWriter turns entries into lines.
type exportWriter struct {
	*restored
	held       []entry
	next       func() (entry, error, bool)
	ended      bool
	renumbered bool
	streams    map[string]int // nil where the export has only one
	line       []byte
}

func (w *exportWriter) pull() (entry, error) {
	e, err, more := w.next()
	w.ended = !more || err != nil
	if cause, ok := errors.AsType[exportError](err); ok {
		w.losses, err = append(w.losses, cause.Error()), nil
	}
	return e, err
}

func (w *exportWriter) writeSome() error {
	for w.pending.Len() < sampleBytes {
		if len(w.held) > 0 {
			w.writeEntry(w.held[0])
			w.held[0], w.held = entry{}, w.held[1:]
			continue
		}
		if w.ended {
			return io.EOF
		}
		if e, err := w.pull(); err != nil {
			return err
		} else if !w.ended {
			w.writeEntry(e)
		}
	}
	return nil
}

// streamLabel starts a prefix like kubectl's, by which the readers keep the lines of different pods apart.
const streamLabel = "[pod/stream"

func withoutStreamLabel(line []byte) []byte {
	if bytes.HasPrefix(line, []byte(streamLabel)) {
		_, line, _ = bytes.Cut(line, []byte("] "))
	}
	return line
}

func (w *exportWriter) writeEntry(e entry) {
	const maxStreams = 1 << 18
	var label []byte
	if w.streams != nil && e.stream != "" {
		if w.streams[e.stream] == 0 && len(w.streams) < maxStreams {
			w.streams[e.stream] = len(w.streams) + 1
		}
		label = fmt.Appendf(nil, "%s%d] ", streamLabel, w.streams[e.stream])
	}
	w.line = w.line[:0]
	first := w.lines + 1
	for line := range bytes.Lines(withPlainSpaces(e.message)) {
		if len(w.line) > 0 {
			w.line = append(w.line, '\r')
		}
		w.line = append(append(w.line, label...), bytes.TrimRight(line, "\r\n")...)
		if w.renumbered {
			w.write(0, w.line)
			w.line, w.fileLines = w.line[:0], w.fileLines.Add(w.lines, e.number)
		}
	}
	switch {
	case w.renumbered:
		if e.inFile == nil {
			e.inFile = e.message
		}
		w.keepOriginal(first, e.inFile)
	case e.inFile == nil:
		w.writeChanged(e.number, w.line, e.message)
	default:
		w.writeChanged(e.number, w.line, e.inFile)
	}
}
