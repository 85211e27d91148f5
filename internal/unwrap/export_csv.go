package unwrap

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// csvLayout says which columns of an export hold what.
type csvLayout struct {
	separator    rune
	columns      int
	messages     []int // the best first
	time, stream int   // -1 if there is none
}

// csvEntries reads a file that has an export's header among its first lines.
func csvEntries(sample []byte, content io.Reader) entries {
	const maxTitleLines = 4
	before := 0
	for line := range bytes.Lines(sample) {
		if layout, ok := readHeader(line); ok {
			return layout.entries(content, before)
		}
		if before++; before > maxTitleLines {
			break
		}
	}
	return nil
}

func newCSVReader(r io.Reader, separator rune) *csv.Reader {
	reader := csv.NewReader(r)
	reader.Comma, reader.LazyQuotes, reader.FieldsPerRecord, reader.ReuseRecord = separator, true, -1, true
	return reader
}

// readHeader wants a column of messages, and either one of times or no other.
func readHeader(line []byte) (csvLayout, bool) {
	const maxHeaderBytes = 16 << 10
	if len(line) > maxHeaderBytes || bytes.Contains(line, []byte("NCCL ")) {
		return csvLayout{}, false
	}
	for _, separator := range ",;\t" {
		if !bytes.ContainsRune(line, separator) && (separator != ',' || !bytes.Contains(line, []byte("essage"))) {
			continue
		}
		reader := newCSVReader(bytes.NewReader(line), separator)
		reader.TrimLeadingSpace = separator != '\t'
		names, _ := reader.Read()
		layout := csvLayout{separator: separator, columns: len(names), messages: columnsAmong(names, messageNames)}
		layout.time, layout.stream = append(columnsAmong(names, timeNames), -1)[0], append(columnsAmong(names, streamNames), -1)[0]
		if len(layout.messages) > 0 && (layout.time >= 0 || layout.stream >= 0 || len(names) == 1) {
			return layout, true
		}
	}
	return csvLayout{}, false
}

// columnsAmong returns the columns that have one of the names, the best first.
func columnsAmong(columns, names []string) []int {
	var found []int
	for i, column := range columns {
		// A unit or a zone may follow, as in "Time (UTC)".
		if column, _, _ = strings.Cut(strings.ReplaceAll(column, " [", " ("), " ("); rankOf(column, names) > 0 {
			found = append(found, i)
		}
	}
	slices.SortStableFunc(found, func(a, b int) int {
		return cmp.Compare(rankOf(columns[a], names), rankOf(columns[b], names))
	})
	return found
}

func (l csvLayout) entries(content io.Reader, before int) entries {
	return func(yield func(entry, error) bool) {
		lines := bufio.NewReader(content)
		for number := 1; number <= before; number++ {
			title, _ := lines.ReadBytes('\n') // it stands in the sample
			if !yield(entry{number: number, message: title}, nil) {
				return
			}
		}
		bounded := &boundedReader{Reader: lines}
		reader := newCSVReader(bounded, l.separator)
		for isHeader := true; ; isHeader = false {
			bounded.taken = 0
			cells, err := reader.Read()
			if _, isSyntax := errors.AsType[*csv.ParseError](err); isSyntax || errors.Is(err, errEntryTooLong) {
				err = exportError{fmt.Errorf("the rest of the export was passed over: %w", err)}
			}
			if err != nil {
				if !errors.Is(err, io.EOF) {
					yield(entry{}, err)
				}
				return
			}
			if !isHeader && !l.yieldRow(reader, cells, before, yield) {
				return
			}
		}
	}
}

func (l csvLayout) yieldRow(reader *csv.Reader, cells []string, before int, yield func(entry, error) bool) bool {
	var e entry
	column, message := 0, ""
	best := slices.IndexFunc(l.messages, func(i int) bool { return i < len(cells) && cells[i] != "" })
	switch {
	case best >= 0:
		// Some tools do not quote the last column.
		if column, message = l.messages[best], cells[l.messages[best]]; column == l.columns-1 {
			message = strings.TrimRight(strings.Join(cells[column:], string(l.separator)), ";\t")
			if !slices.ContainsFunc(cells[column+1:], func(cell string) bool { return cell != "" }) {
				message = cells[column]
			}
		}
		if 0 <= l.time && l.time < len(cells) {
			e.time = timeOf(strings.TrimSpace(cells[l.time]))
		}
		if 0 <= l.stream && l.stream < len(cells) {
			e.stream = strings.Clone(cells[l.stream])
		}
	case len(cells) <= slices.Min(l.messages): // other text, below the export
		message = strings.Join(cells, string(l.separator))
	}
	number, _ := reader.FieldPos(column)
	e.number = before + number
	for line := range strings.Lines(message) {
		e.message, e.inFile = unnested([]byte(line)), nil
		if strings.Contains(line, `"`) {
			e.inFile = []byte(strings.ReplaceAll(strings.TrimRight(line, "\r\n"), `"`, `""`))
		}
		// Of cells that were joined again, any may have stood in quotes.
		if first, _, _ := strings.Cut(cells[column], "\n"); message != cells[column] && e.number == before+number {
			e.inFile = []byte(strings.ReplaceAll(first, `"`, `""`))
		}
		if !yield(e, nil) {
			return false
		}
		e.number++
	}
	return true
}

// maxEntryBytes bounds one cell or string. A stray quote would otherwise make one of all that follows.
const maxEntryBytes = 8 << 20

var errEntryTooLong = fmt.Errorf("an entry exceeds the limit of %d MiB", maxEntryBytes>>20)

// boundedReader fails once a decoder has taken more than one entry may have. Its user resets the count after each.
type boundedReader struct {
	io.Reader
	taken int
}

func (b *boundedReader) Read(p []byte) (int, error) {
	if b.taken > maxEntryBytes {
		return 0, errEntryTooLong
	}
	n, err := b.Reader.Read(p)
	b.taken += n
	return n, err
}
