package message

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// Match is what a line says: its entry, and the values of its fields. Records share matches, so nobody may change one.
// A nil *Match is that of a line which is not in the table, and all its methods work.
type Match struct {
	wording *wording
	values  []Value
}

// Value is a field as one line prints it.
type Value struct {
	Field *Field
	Text  string
}

var unknown = &Entry{}

// Entry returns the line's entry, or an empty one.
func (m *Match) Entry() *Entry {
	if m == nil {
		return unknown
	}
	return m.wording.entry
}

// Is reports whether the line is one of these messages.
func (m *Match) Is(entries ...*Entry) bool { return slices.Contains(entries, m.Entry()) }

// Values lists the fields that the line has: those of its wording, then those of its details.
func (m *Match) Values() []Value {
	if m == nil {
		return nil
	}
	return m.values
}

// Text returns a field as printed, or "" if the line does not have it.
func (m *Match) Text(field *Field) string {
	for _, value := range m.Values() {
		if value.Field == field {
			return value.Text
		}
	}
	return ""
}

// Has reports whether the line has a field.
func (m *Match) Has(field *Field) bool { return m.Text(field) != "" }

// Int returns a field that is a decimal number, and whether the line has it.
func (m *Match) Int(field *Field) (int, bool) {
	number, err := strconv.Atoi(m.Text(field))
	return number, err == nil
}

// Number returns a decimal field, or 0. One with too many digits reads as the largest int.
func (m *Match) Number(field *Field) int {
	number, _ := m.Int(field)
	return number
}

// Hex returns a hexadecimal field, or 0. One with too many digits reads as the largest number.
func (m *Match) Hex(field *Field) uint64 {
	number, _ := strconv.ParseUint(m.Text(field), 16, 64)
	return number
}

// Address returns a field that is an address or a GID, with one that stands for an IPv4 address written as that.
func (m *Match) Address(field *Field) string { return strings.TrimPrefix(m.Text(field), "::ffff:") }

// WithoutValues returns the match that all lines of this wording share, for a record that has copied the fields.
func (m *Match) WithoutValues() *Match {
	if m == nil {
		return nil
	}
	return &m.wording.bare
}

// Equal reports whether two lines are the same message with the same values.
func (m *Match) Equal(other *Match) bool {
	return m.Entry() == other.Entry() && slices.Equal(m.Values(), other.Values())
}

// Releases returns the releases of NCCL that word the line so, as in DatedWording. Both are 0 where any may.
func (m *Match) Releases() (since, until int) {
	if m == nil {
		return 0, 0
	}
	return m.wording.since, m.wording.until
}

// Span is a stretch of a line's bytes that the table accounts for.
type Span struct {
	Start, End int
	Field      *Field // nil for the message's own fixed words
}

// Spans takes apart the text that the match was made of. The spans are in order and do not overlap.
// Nothing is known of what lies between them.
func (m *Match) Spans(text string) []Span {
	if m == nil || m.IsGeneric() {
		return nil
	}
	all, _ := m.wording.find(text)
	all = append(all, lookup().detailsIn(m.Entry(), text)...)
	slices.SortStableFunc(all, func(a, b Span) int { return cmp.Compare(a.Start, b.Start) })
	var apart []Span
	for _, span := range all {
		if len(apart) == 0 || apart[len(apart)-1].End <= span.Start {
			apart = append(apart, span)
		}
	}
	return apart
}
