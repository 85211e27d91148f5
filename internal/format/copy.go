package format

import "strings"

// A bundle holds the lines that the readers took, and no others. Where a line may hold more than its reader
// understood, as a command or an environment does, the reader says what stands in for it.

// CopyAs has a bundle hold this text in place of the line at hand, and keep it even if no reader takes the line.
// It must read the same as the line. An empty text leaves the line out.
func (in *Input) CopyAs(text string) { in.copies = append(in.copies, text) }

// CopyAfter puts a margin before what CopyAs was given, for a reader that has passed on only the rest of the line.
func (in *Input) CopyAfter(margin string) {
	if len(in.copies) > 0 {
		in.copies[0] = margin + in.copies[0]
	}
}

// CopyAsRecords is for a format whose lines cannot be cut down to what was understood. A bundle then holds
// the input's records in a digest, and none of its text.
func (in *Input) CopyAsRecords() { in.onlyRecords = true }

// OnlyRecords reports whether a reader has called CopyAsRecords.
func (in *Input) OnlyRecords() bool { return in.onlyRecords }

// CopiesOf returns what a bundle holds of the line at hand, once the readers have seen it.
func (in *Input) CopiesOf(l *Line, taken bool) []string {
	if taken && len(in.copies) == 0 {
		return []string{l.Body}
	}
	return in.copies
}

// minQuotedBytes is the shortest stretch by which a line can be found again.
const minQuotedBytes = 12

// Stretch returns the part of a text from start to end. One that is too short to quote takes in the marks beside it.
func Stretch(text string, start, end int) string {
	const marks = ` ,;"'\`
	for end-start < minQuotedBytes && start > 0 && strings.IndexByte(marks, text[start-1]) >= 0 {
		start--
	}
	for end-start < minQuotedBytes && end < len(text) && strings.IndexByte(marks, text[end]) >= 0 {
		end++
	}
	return Shortened(strings.Clone(text[start:end]))
}
