package parse

import (
	"bytes"
	"fmt"
	"math/bits"
	"slices"
	"strings"
	"unicode"

	"github.com/ncclscope/ncclscope/internal/words"
)

// What one input may make us keep. These stand in docs/inputs.md.
const (
	maxKeptBytes    = 192 << 20
	recordOverhead  = 256 // what a record costs beside its text
	maxProblems     = 16
	maxQuotedBytes  = 1024
	maxOpenSpeakers = 1 << 18
)

// docLine is a line that some format may want.
type docLine struct {
	Line
	body string // without the launcher's prefix
	from origin
	cut  bool // an NCCL line broke into it
}

// docFormat reads the lines that hold one of its keywords, and reports whether it took the line.
type docFormat struct {
	keywords []keyword
	read     func(*documentReader, *docLine) bool
}

// docFormats is tried in order. Commands come last, as their keywords also stand in error messages.
var docFormats = []docFormat{
	{testsJSONKeywords, (*documentReader).readTestsJSON},
	{rcclRecordKeywords, (*documentReader).readRCCLRecords},
	{testsKeywords, (*documentReader).readTests},
	{keywordsOf("<system ", "<graphs "), (*documentReader).readXML},
	{matrixKeywords, (*documentReader).readMatrix},
	{gpuKeywords, (*documentReader).readGPU},
	{pciKeywords, (*documentReader).readPCI},
	{portKeywords(), (*documentReader).readPort},
	{rasJSONKeywords, (*documentReader).readRASJSON},
	{rasKeywords, (*documentReader).readRAS},
	{eventKeywords(), (*documentReader).readEvent},
	{hostKeywords, (*documentReader).readHostFact},
	{commandKeywords, (*documentReader).readCommand},
}

var docKeywords = newKeywordIndex(docFormats)

// docBlock is a format of many lines, of which the first has been seen.
type docBlock interface {
	// take reports whether the line belongs to the block.
	take(d *documentReader, l *docLine) bool
	finish(d *documentReader)
}

// openBlock is a speaker's current block. It ends after `patience` of that speaker's lines that do not belong to it.
type openBlock struct {
	docBlock
	patience, misses, order int
}

// documentReader reads the lines of one input that are not NCCL's own. Nearly
// all of them are an application's, so a line is looked at only if it holds a
// keyword or follows closely on an open block.
type documentReader struct {
	path string
	docs Documents
	kept int // bytes
	line docLine

	// blocks holds one for each speaker, since launchers interleave the output of many hosts.
	blocks       map[string]*openBlock
	blocksOpened int
	following    int // how many more lines are offered to open blocks

	tests    testsReader
	shell    shellReader
	events   eventLog
	machines []string // the hosts that hardware listings were taken on; at most two
}

// feed takes one line, without its line ending. With cut set, text is what stood before an NCCL header.
func (d *documentReader) feed(number int, text []byte, cut bool) {
	d.feedMatched(number, text, docKeywords.match(text), cut)
}

// isQuiet reports whether a line can matter only while the reader listens. It needs no state, and so is asked on every core.
func isQuiet(text []byte, formats uint32) bool {
	return len(text) == 0 || formats == 0 && !mayLeadAdvice(text) && !isInterrupt(text)
}

// listens reports whether a line without a keyword could continue an earlier one.
func (d *documentReader) listens() bool { return d.following > 0 || d.tests.rowIsOpen() }

// feedMatched takes a line with the formats whose keywords it holds.
func (d *documentReader) feedMatched(number int, text []byte, formats uint32, cut bool) {
	if len(text) == 0 {
		return
	}
	continuesRow := d.tests.awaits(text)
	if formats == 0 && d.following == 0 && !continuesRow && !isInterrupt(text) {
		d.shell.noteAdvice(number, text)
		return
	}
	d.following = max(d.following-1, 0)
	if formats == 0 && len(d.blocks) == 0 && !continuesRow && !isInterrupt(text) {
		d.shell.noteAdvice(number, text)
		return
	}
	l := d.newLine(number, text, cut)
	if strings.TrimSpace(l.body) == "" {
		return
	}
	if d.offerToBlock(l) || d.offerToFormats(l, formats) || continuesRow && d.continueRow(l) || d.readInterrupt(l) {
		d.markUsed(number)
		return
	}
	d.shell.noteAdvice(number, text)
}

func (d *documentReader) offerToFormats(l *docLine, formats uint32) bool {
	for ; formats != 0; formats &= formats - 1 {
		if docFormats[bits.TrailingZeros32(formats)].read(d, l) {
			return true
		}
	}
	return false
}

func (d *documentReader) close() Documents {
	blocks := make([]*openBlock, 0, len(d.blocks))
	for _, block := range d.blocks {
		blocks = append(blocks, block)
	}
	slices.SortFunc(blocks, func(a, b *openBlock) int { return a.order - b.order })
	for _, block := range blocks {
		block.finish(d)
	}
	d.closeTests()
	d.closeShell()
	if len(d.machines) == 1 {
		d.docs.Host = d.machines[0]
	}
	slices.Sort(d.docs.Kinds)
	return d.docs
}

// typography undoes what web pages and word processors do to pasted text.
var typography = strings.NewReplacer("\u00a0", " ", "\u2212", "-", "\u2018", "'", "\u2019", "'", "\u201c", `"`, "\u201d", `"`, "\u200b", "", "\ufeff", "", `\_`, "_")

// newLine returns a line that is valid until the next call.
func (d *documentReader) newLine(number int, text []byte, cut bool) *docLine {
	quote := string(text)
	body := quote
	if needsCleaning(text) {
		// Evidence is an unbroken stretch without control characters.
		stretches := strings.FieldsFunc(strings.ToValidUTF8(quote, "\ufffd"), func(r rune) bool { return r != '\t' && unicode.IsControl(r) })
		quote = slices.MaxFunc(append(stretches, ""), func(a, b string) int { return len(a) - len(b) })
		body = typography.Replace(quote)
	}
	l := &d.line
	*l = docLine{Line: Line{Path: d.path, Number: number, Text: shortened(strings.TrimSpace(quote))}, cut: cut}
	l.body, l.from = splitOrigin(body)
	return l
}

func needsCleaning(text []byte) bool {
	for _, b := range text[words.PlainPrefix(text):] {
		if b-' ' > '~'-' ' && b != '\t' {
			return true
		}
	}
	return bytes.IndexByte(text, '\\') >= 0
}

// shortened returns the start of a long text, as a copy so that the rest can be freed.
func shortened(text string) string {
	if len(text) <= maxQuotedBytes {
		return text
	}
	return strings.Clone(strings.ToValidUTF8(text[:maxQuotedBytes], ""))
}

// open makes block the current one of the line's speaker.
func (d *documentReader) open(l *docLine, block docBlock, patience int) {
	d.endBlock(l.from.speaker)
	if d.blocks == nil {
		d.blocks = map[string]*openBlock{}
	}
	if len(d.blocks) == maxOpenSpeakers {
		d.loss(l.Line, "more than %d processes print into each other; this one's listing was passed over", maxOpenSpeakers)
		return
	}
	d.blocksOpened++
	d.blocks[l.from.speaker] = &openBlock{docBlock: block, patience: patience, order: d.blocksOpened}
	d.follow(patience)
}

// follow has the next lines looked at whatever they hold. Other speakers may get in between, hence the margin.
func (d *documentReader) follow(lines int) {
	const margin = 256
	d.following = max(d.following, lines+margin)
}

func (d *documentReader) endBlock(speaker string) {
	if block := d.blocks[speaker]; block != nil {
		delete(d.blocks, speaker)
		block.finish(d)
	}
}

func (d *documentReader) offerToBlock(l *docLine) bool {
	block := d.blocks[l.from.speaker]
	if block == nil {
		return false
	}
	if block.take(d, l) {
		block.misses = 0
		d.follow(block.patience)
		return true
	}
	if block.misses++; block.misses > block.patience {
		d.endBlock(l.from.speaker)
	}
	return false
}

// start opens a block if it takes the line as its first.
func (d *documentReader) start(l *docLine, block docBlock, patience int) bool {
	if !block.take(d, l) {
		return false
	}
	d.open(l, block, patience)
	return true
}

func (d *documentReader) found(kind Kind) {
	if !slices.Contains(d.docs.Kinds, kind) {
		d.docs.Kinds = append(d.docs.Kinds, kind)
	}
}

// foundOnMachine notes a listing of one machine's hardware or state.
func (d *documentReader) foundOnMachine(kind Kind, l *docLine) {
	d.found(kind)
	d.noteMachine(l.from.host, l.Line)
}

func (d *documentReader) noteMachine(host string, line Line) {
	if host == "" || len(d.machines) > 1 || slices.Contains(d.machines, host) {
		return
	}
	if d.machines = append(d.machines, host); len(d.machines) > 1 {
		d.problem(line, "holds listings of several hosts (%s, %s), so none is tied to its host; save one file for each host, as ncclscope collect does", d.machines[0], host)
	}
}

// afford reports whether one more record, quoting this line, may be kept.
func (d *documentReader) afford(line Line) bool { return d.spend(recordOverhead+len(line.Text), line) }

func (d *documentReader) spend(size int, line Line) bool {
	if d.kept > maxKeptBytes {
		return false
	}
	if d.kept += size; d.kept > maxKeptBytes {
		d.docs.Problems = append(d.docs.Problems, Problem{Line: line, Lost: true,
			Cause: fmt.Sprintf("tables, listings and errors exceed the limit of %d MiB for one file; those from here on were passed over", maxKeptBytes>>20)})
	}
	return d.kept <= maxKeptBytes
}

// problem notes a doubt about something that was read.
func (d *documentReader) problem(line Line, format string, args ...any) {
	d.addProblem(Problem{Cause: fmt.Sprintf(format, args...), Line: line})
}

// loss notes a whole table, listing or file that was passed over.
func (d *documentReader) loss(line Line, format string, args ...any) {
	d.addProblem(Problem{Cause: fmt.Sprintf(format, args...), Line: line, Lost: true})
}

func (d *documentReader) addProblem(problem Problem) {
	if !slices.ContainsFunc(d.docs.Problems, func(p Problem) bool {
		return p.Cause == problem.Cause || len(d.docs.Problems) >= maxProblems && p.Lost == problem.Lost
	}) {
		d.docs.Problems = append(d.docs.Problems, problem)
	}
}

// markUsed adds a line to Used. Past the bound, the last span grows instead.
func (d *documentReader) markUsed(number int) {
	const maxSpans = 1 << 20
	used := d.docs.Used
	if n := len(used); n > 0 && (number <= used[n-1].Last+1 || n == maxSpans) {
		used[n-1].Last = max(used[n-1].Last, number)
		return
	}
	d.docs.Used = append(d.docs.Used, Span{number, number})
}

// appendDoubling is for lists with an entry for each rank, which append would copy again and again.
func appendDoubling[T any](list []T, item T) []T {
	if len(list) == cap(list) {
		list = append(make([]T, 0, max(1, 2*len(list))), list...)
	}
	return append(list, item)
}

func isInterrupt(text []byte) bool { return bytes.HasPrefix(text, []byte("^C")) }
