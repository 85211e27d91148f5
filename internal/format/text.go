package format

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// SubmatchWith runs a pattern only on text that holds a word of it.
func SubmatchWith(text, word string, pattern *regexp.Regexp) []string {
	if !strings.Contains(text, word) {
		return nil
	}
	return pattern.FindStringSubmatch(text)
}

// WholeNumber reads digits that a pattern has matched. What does not fit gives 0.
func WholeNumber(digits string) int {
	n, err := strconv.Atoi(digits)
	if err != nil {
		return 0
	}
	return n
}

// RealNumber reads a figure that a pattern has matched. What does not fit gives 0.
func RealNumber(text string) float64 {
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return 0
	}
	return value
}

// PCIAddress writes an address as Linux does. nvidia-smi uses capitals and a domain of eight digits.
func PCIAddress(text string) string {
	for strings.IndexByte(text, ':') > 4 && text[0] == '0' {
		text = text[1:]
	}
	return strings.ToLower(text)
}

// Shortened returns the start of a long text, as a copy so that the rest can be freed.
func Shortened(text string) string {
	if len(text) <= maxQuotedBytes {
		return text
	}
	return strings.Clone(strings.ToValidUTF8(text[:maxQuotedBytes], ""))
}

// AppendDoubling is for lists with an entry for each rank, which append would copy again and again.
func AppendDoubling[T any](list []T, item T) []T {
	if len(list) == cap(list) {
		list = append(make([]T, 0, max(1, 2*len(list))), list...)
	}
	return append(list, item)
}

// Figure reads a cell that is a time or a bandwidth.
func Figure(cell string) (float64, bool) {
	if cell == "" || cell[0]-'0' > 9 {
		return 0, false
	}
	value, err := strconv.ParseFloat(cell, 64)
	return value, err == nil && value < 1e15
}

var otherSeparators = strings.NewReplacer(";", ",", "\t", ",")

// CSVCells splits a line of values that hold no separator, as written or as a spreadsheet saves it again.
func CSVCells(text string) []string {
	const maxColumns = 128
	cells := strings.SplitN(strings.TrimRight(otherSeparators.Replace(strings.TrimSpace(text)), ", "), ",", maxColumns)
	for i, cell := range cells {
		cells[i] = strings.Trim(cell, `" `)
	}
	return cells
}

// JSONField matches a field that holds a word or a number, on a line of JSON that a launcher may have broken up.
var JSONField = regexp.MustCompile(`"(\w+)"\s*:\s*"?\s*([^",}\s]*)`)

// HasJSONField reports whether a line has a field of one of these names.
func HasJSONField(text string, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(text, `"`+name+`"`) })
}

// IsSmallNumber reports whether a cell is a whole number of up to three digits.
func IsSmallNumber(cell string) bool {
	return 0 < len(cell) && len(cell) <= 3 && strings.Trim(cell, DecimalDigits) == ""
}
