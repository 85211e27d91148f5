package nccltests

import (
	"bytes"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/parsed"
)

// testTypeBytes holds the element types of nccl-tests and rccl-tests.
var testTypeBytes = map[string]int64{
	"int8": 1, "uint8": 1, "char": 1, "f8e4m3": 1, "f8e5m2": 1, "fp8_e4m3": 1, "fp8_e5m2": 1,
	"half": 2, "bfloat16": 2,
	"int": 4, "int32": 4, "uint32": 4, "float": 4,
	"int64": 8, "uint64": 8, "double": 8,
}

var testReductions = []string{"sum", "prod", "max", "min", "avg", "mulsum"}

// rowKeywords finds a type's name where it follows a number, as in a row.
func rowKeywords() []format.Keyword {
	afterCount := func(before, _ []byte) bool {
		before = bytes.TrimRight(before, " \t|,;\"\u00a0")
		return len(before) > 0 && before[len(before)-1]-'0' < 10
	}
	var texts []string
	for _, name := range slices.Sorted(maps.Keys(testTypeBytes)) {
		switch len(name) {
		case 3:
			texts = append(texts, " "+name+" ")
		case 4:
			texts = append(texts, name+" ", name+"\t", name+"|", name+",")
		default:
			texts = append(texts, name)
		}
	}
	return format.ConfirmedKeywords(afterCount, texts...)
}

const (
	maxRowBytes = 1 << 44
	// A time is printed without decimals only from here up, which tells it from a root.
	leastWholeMicros = 10000
	// rowPatience is how many lines may come between the parts of a row.
	rowPatience = 1 << 16
)

// testRow is a row with what the inference of its collective needs.
type testRow struct {
	parsed.Row
	root      int
	hasRoot   bool
	halves    int
	unchecked [2]bool // the half says N/A
	garbled   bool    // figures followed that are not a measurement of this size
}

// sweep is equal for the rows of one pass over the sizes.
type sweep struct {
	datatype, reduceOp string
	root               int
}

func (r *testRow) sweep() sweep { return sweep{r.Datatype, r.ReduceOp, r.root} }

// decimalCommas is algbw and busbw as a spreadsheet writes them in much of Europe.
var decimalCommas = regexp.MustCompile(`[\s;|]\d+,\d\d?[\s;|]+\d+,\d\d?(?:[\s;|]|$)`)

// rowCells splits a line at white space, at the separators of Markdown and spreadsheets, and after a launcher's prefix.
func rowCells(text string) []string {
	if hasDecimalBeforeFigure([]byte(text), ',') && decimalCommas.MatchString(text) {
		text = strings.ReplaceAll(text, ",", ".")
	}
	return strings.FieldsFunc(text, partsCells)
}

func partsCells(r rune) bool {
	switch r {
	case ' ', '|', ',', ';', '"', '`', ':', '>':
		return true
	}
	return (r < ' ' || r > '~') && unicode.IsSpace(r)
}

// hasDecimalBeforeFigure reports whether a figure with this decimal mark has another after it, as in a measurement.
func hasDecimalBeforeFigure(text []byte, mark byte) bool {
	for at := nextByte(text, 0, mark); at < len(text); at = nextByte(text, at+1, mark) {
		if at == 0 || !isDigit(text[at-1]) {
			continue
		}
		gap := endOfDigits(text, at+1)
		next := gap
		for next < len(text) && (text[next] > '~' || partsCells(rune(text[next]))) {
			next++
		}
		if gap < next && next < len(text) && isDigit(text[next]) {
			return true
		}
	}
	return false
}

func endOfDigits(text []byte, at int) int {
	for at < len(text) && isDigit(text[at]) {
		at++
	}
	return at
}

// rowStart reads "size count type" at the start of cells.
func rowStart(cells []string) (*testRow, bool) {
	if len(cells) < 3 || testTypeBytes[cells[2]] == 0 {
		return nil, false
	}
	size, sizeErr := strconv.ParseInt(cells[0], 10, 64)
	count, countErr := strconv.ParseInt(cells[1], 10, 64)
	if sizeErr != nil || countErr != nil || count < 0 || count > size || size > maxRowBytes {
		return nil, false
	}
	return &testRow{Row: parsed.Row{Bytes: size, Elements: count, Datatype: cells[2]}}, true
}

// gluedRoot is a root that other output has been printed onto.
var gluedRoot = regexp.MustCompile(`^(-1?|\d{1,4})(?:$|[^\d.e])`)

// takeHead reads the operation and the root, where this layout has them.
func (r *testRow) takeHead(cells []string) []string {
	if len(cells) > 0 && (cells[0] == "none" || slices.Contains(testReductions, cells[0])) {
		r.ReduceOp, cells = cells[0], cells[1:]
	}
	if len(cells) == 0 {
		return nil
	}
	if strings.HasPrefix(cells[0], "-") {
		r.root, r.hasRoot = -1, true
		return cells[1:]
	}
	if match := gluedRoot.FindStringSubmatch(cells[0]); match != nil && format.WholeNumber(match[1]) < leastWholeMicros {
		r.root, r.hasRoot = format.WholeNumber(match[1]), true
		return cells[1:]
	}
	return cells
}

// takeHalves finds the row's next measurements among cells, and reports whether there was one.
func (r *testRow) takeHalves(cells []string, layout testLayout, cut bool) bool {
	before := r.halves
	for len(cells) >= 3 && r.halves < 2 {
		half, ok := r.measurement(cells, layout)
		if !ok {
			cells = cells[1:]
			continue
		}
		cells = cells[3:]
		if len(cells) > 0 {
			var isCheck bool
			if half.Wrong, isCheck = wrongCount(cells[0], layout, cut && len(cells) == 1); isCheck {
				r.unchecked[r.halves] = strings.HasPrefix(cells[0], "N/A")
				cells = cells[1:]
			}
		}
		if layout.perIteration {
			cells = cells[min(len(cells), 4):]
		}
		if r.halves == 0 {
			r.OutOfPlace = half
		} else {
			r.InPlace = half
		}
		r.halves++
	}
	return r.halves > before
}

// measurement reads "time algbw busbw". The three must agree with the row's size,
// which keeps other output, other columns and another process's row out.
func (r *testRow) measurement(cells []string, layout testLayout) (parsed.Measurement, bool) {
	micros, timeOK := format.Figure(cells[0])
	alg, algOK := format.Figure(cells[1])
	bus, busOK := format.Figure(cells[2])
	if !timeOK || !algOK || !busOK {
		return parsed.Measurement{}, false
	}
	rounding := printedRounding
	if layout.milliseconds {
		micros, rounding = micros*1000, 1
	}
	// The last figure of a text that was cut off may have lost digits.
	_, decimals, _ := strings.Cut(cells[2], ".")
	whole := len(cells) > 3 || len(decimals) == 2
	least := 0.95
	if !slices.Contains(testReductions, r.ReduceOp) {
		least = 0.47 // hypercube leaves a rank's own share out of algbw
	}
	gigabytes := float64(r.Bytes) / 1e3
	agrees := alg+printedRounding >= least*gigabytes/(micros+rounding) &&
		(micros <= rounding || alg-printedRounding <= 1.05*gigabytes/(micros-rounding))
	return parsed.Measurement{Micros: micros, AlgBandwidth: alg, BusBandwidth: bus},
		whole && (micros > 0 || r.Bytes == 0) && (agrees || layout.cpuTime) && bus <= 2.01*alg+3*printedRounding
}

// printedRounding bounds the error of a figure with two decimals, with room for a second rounding.
const printedRounding = 0.01

// oldErrorCell is the largest numerical error, which nccl-tests printed before it counted wrong elements.
var oldErrorCell = regexp.MustCompile(`^\de(?:-\d+|\+0[0-5])`)

func wrongCount(cell string, layout testLayout, glued bool) (int64, bool) {
	cell = strings.TrimSuffix(cell, "*")
	count, isFigure := format.Figure(cell)
	switch {
	case strings.HasPrefix(cell, "N/A"), cell == "inf", cell == "nan", oldErrorCell.MatchString(cell):
		return 0, true
	case glued && strings.HasPrefix(cell, "0"), layout.errorColumn:
		return 0, isFigure
	default:
		return int64(math.Round(count)), isFigure
	}
}

// readRows reads the rows that start in a line. Markdown may have glued several together.
func readRows(in *format.Input, l *format.Line) bool {
	cells := rowCells(l.Body)
	var starts []int
	for i := range cells {
		if _, ok := rowStart(cells[i:]); ok {
			starts = append(starts, i)
		}
	}
	taken := false
	for i, start := range starts {
		end := len(cells)
		if i+1 < len(starts) {
			end = starts[i+1]
		}
		row, _ := rowStart(cells[start:])
		row.Line = l.Line
		rest := row.takeHead(cells[start+3 : end])
		measured := row.takeHalves(rest, testsOf(in).layout, l.Cut)
		if !measured && len(testsOf(in).running) == 0 && !row.hasRoot && row.ReduceOp == "" {
			continue // two numbers and a type's name
		}
		if !measured && len(rest) > 0 {
			_, row.garbled = format.Figure(rest[0])
		}
		settleRow(in)
		testsOf(in).row, testsOf(in).rowPatience, taken = row, rowPatience, true
	}
	return taken
}

// Awaits reports whether a line could hold the rest of a row that other output has split.
func (t *Reader) Awaits(text []byte) bool {
	if !t.RowIsOpen() {
		return false
	}
	t.rowPatience--
	return bytes.Count(text, []byte(".")) >= 2 && hasDecimalBeforeFigure(text, '.')
}

// RowIsOpen reports whether the last row lacks a half that may still come.
func (t *Reader) RowIsOpen() bool { return t.row != nil && t.row.halves < 2 && t.rowPatience > 0 }

// ContinueRow reports whether a line held the rest of the open row.
func ContinueRow(in *format.Input, l *format.Line) bool {
	row := testsOf(in).row
	return row != nil && row.takeHalves(rowCells(l.Body), testsOf(in).layout, l.Cut)
}

// settleRow files the row that was being read.
func settleRow(in *format.Input) {
	row := testsOf(in).row
	testsOf(in).row = nil
	switch {
	case row == nil:
	case row.halves > 0:
		addRow(in, row)
	case row.garbled:
		in.Doubt(row.Line, "an nccl-tests row was passed over: it is cut short, or its time and bandwidths do not fit its size (figures need a decimal point and no thousands separator)")
	}
}

// GluedCell returns how many bytes at the start of a host name are really the last word of the row before it.
func GluedCell(before, host []byte) int {
	const rowEnd = 64
	cells := rowCells(string(before[max(len(before)-rowEnd, 0):]))
	if len(cells) < 2 {
		return 0
	}
	var words []string
	if _, ok := rowStart(cells[max(len(cells)-3, 0):]); ok {
		words = testReductions
	} else if _, ok := rowStart(append(cells[len(cells)-2:], "char")); ok {
		words = []string{"float", "half", "double", "bfloat16"}
	}
	for _, word := range words {
		if len(host) > len(word) && bytes.HasPrefix(host, []byte(word)) {
			return len(word)
		}
	}
	return 0
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// nextByte returns where c next stands in text, or its length.
func nextByte(text []byte, from int, c byte) int {
	if i := bytes.IndexByte(text[from:], c); i >= 0 {
		return from + i
	}
	return len(text)
}
