package parse

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

var testsKeywords = append(rowKeywords(), keywordsOf("nThread", " Pid ", "\tPid\t", "busbw", "Out of bounds values", "Avg bus bandwidth",
	"Collective test", "ccl-tests version", "rccl-tests: Version", "CCL version", "Reducing maxBytes")...)

var (
	testsBanner = regexp.MustCompile(`nThread\s+(\d{1,4})\s+nGpus\s+(\d{1,4})\s+minBytes\s+\d+\s+maxBytes\s+(\d+)` +
		`(?:.*?warmup iters:\s+\d+\s+iters:\s+(\d+))?(?:.*?validation:\s+(\d+))?(?:\s+graph:\s+(\d+))?`)
	testsColumns = regexp.MustCompile(`\b(?:size\W+count|(bytes)\W+N)\W+type\b.*\bbusbw\b`)
	testsFooter  = regexp.MustCompile(`Out of bounds values\s*:\s*(\d+)`)
	testsAverage = regexp.MustCompile(`Avg bus bandwidth\s*:\s*\S`)
	testsProgram = regexp.MustCompile(`Collective test (starting|concluded): (\w+)`)
	testsLibrary = regexp.MustCompile(`([nr])ccl-tests(?: version .*-library=(\d{4,6})|: Version)`)
	testsVersion = regexp.MustCompile(`^\W*([NR])CCL version\s*:?\s*(\d+\.\d+\.\d+)(\+hip)?`)
	testsReduced = regexp.MustCompile(`Reducing maxBytes to (\d+)`)
)

// maxOverlappingRuns bounds the search for the run that a line belongs to.
const maxOverlappingRuns = 256

// testLayout is what the column names say.
type testLayout struct {
	seen         bool
	redopColumn  bool
	errorColumn  bool // "error" rather than "#wrong"
	cpuTime      bool // -C 1: the time is not the one that the bandwidths come from
	perIteration bool // four more columns in each half
	milliseconds bool // the first layout, of 2017
}

// testRun is one start of an nccl-tests program.
type testRun struct {
	Table       // without its rows
	index   int // in testsReader.runs
	banner  string
	layout  testLayout
	program string       // as the program printed it
	hints   []Collective // programs named in the text before it, the nearest last
	own     []Setting    // those on its command line
	rows    []*testRow
	// overlap counts the runs that were printing at the same time.
	overlap *int
}

func (r *testRun) last() *testRow {
	if len(r.rows) == 0 {
		return nil
	}
	return r.rows[len(r.rows)-1]
}

// continuedBy reports whether row can be the next of the current sweep. Sizes too small to share out print as 0.
func (r *testRun) continuedBy(row *testRow) bool {
	last := r.last()
	return last == nil || last.sweep() == row.sweep() && (row.Bytes > last.Bytes || last.Bytes == 0)
}

// testsReader follows the output of nccl-tests and rccl-tests.
//
// A build without MPI prints one table for each process, into each other. So a
// new banner does not end the runs that began with the same one. A line goes to
// the latest run that it fits, and if that is not the newest, they overlap.
type testsReader struct {
	runs    []*testRun
	running []*testRun // those without a footer so far
	next    testRun    // what has been said about the run to come
	layout  testLayout

	row         *testRow // the last one, which may not be whole yet
	rowPatience int
}

func (d *documentReader) readTests(l *docLine) bool {
	// Markdown joins lines, so one may hold several of these.
	preamble, banner := d.readTestsPreamble(l), d.readBanner(l)
	devices, more := d.readDevices(l)
	if !more {
		return true
	}
	columns, rows, footer := d.readColumns(l), d.readRows(l), d.readFooter(l)
	return preamble || banner || devices || columns || rows || footer
}

func (d *documentReader) readTestsPreamble(l *docLine) bool {
	t := &d.tests
	if !strings.Contains(l.body, "ersion") && !strings.Contains(l.body, "Collective") && !strings.Contains(l.body, "Reducing") {
		return false
	}
	if match := submatchWith(l.body, "Collective test", testsProgram); match != nil {
		if match[1] == "starting" {
			t.next.program = match[2]
		} else if n := len(t.runs); n > 0 {
			t.runs[n-1].program = cmp.Or(t.runs[n-1].program, match[2])
		}
		return true
	}
	if match := submatchWith(l.body, "ccl-tests", testsLibrary); match != nil {
		run := &t.next
		if match[2] == "" && len(t.running) > 0 { // this form follows the banner
			run = t.running[len(t.running)-1]
		}
		run.RCCL, run.Version = match[1] == "r", versionFromCode(wholeNumber(match[2]))
		return true
	}
	if len(t.running) == 0 {
		return false
	}
	version, reduced := testsVersion.FindStringSubmatch(l.body), testsReduced.FindStringSubmatch(l.body)
	for _, run := range t.running {
		if version != nil {
			run.Version, _ = VersionNamed(version[2])
			run.RCCL = run.RCCL || version[1] == "R" || version[3] != ""
		} else if reduced != nil {
			run.MaxBytes = int64(wholeNumber(reduced[1]))
		}
	}
	return version != nil || reduced != nil
}

// versionFromCode reads NCCL_VERSION_CODE, which had one digit less before 2.9.
func versionFromCode(code int) Version {
	if code < 10000 {
		return NewVersion(code/1000, code/100%10, code%100)
	}
	return Version(code)
}

func (d *documentReader) readBanner(l *docLine) bool {
	match := submatchWith(l.body, "nThread", testsBanner)
	if match == nil {
		return false
	}
	d.settleRow()
	run := d.beginRun(l.Line, strings.Join(strings.Fields(match[0]), " "))
	run.Threads, run.GPUsPerThread = wholeNumber(match[1]), wholeNumber(match[2])
	run.MaxBytes, run.Iterations = int64(wholeNumber(match[3])), wholeNumber(match[4])
	run.Unchecked, run.CUDAGraph = match[5] == "0", wholeNumber(match[6]) > 0
	return true
}

// submatchWith runs a pattern only on text that holds a word of it.
func submatchWith(text, word string, pattern *regexp.Regexp) []string {
	if !strings.Contains(text, word) {
		return nil
	}
	return pattern.FindStringSubmatch(text)
}

// beginRun starts a run. The banner is empty where the paste begins later.
func (d *documentReader) beginRun(start Line, banner string) *testRun {
	t := &d.tests
	run := new(testRun)
	*run, t.next = t.next, testRun{}
	run.Start, run.banner, run.index = start, banner, len(t.runs)
	if n := len(t.runs); n > 0 && banner != "" && !run.Command.Seen() {
		run.inherit(t.runs[n-1])
	}
	d.shell.start(run)
	t.running = slices.DeleteFunc(t.running, func(other *testRun) bool {
		return banner == "" || other.banner != banner || other.program != run.program || other.Command != run.Command
	})
	if len(t.running) == 0 && banner != "" {
		t.layout = testLayout{}
	}
	t.running = append(t.running[max(len(t.running)+1-maxOverlappingRuns, 0):], run)
	const settingBytes = 80
	if d.spend(2*recordOverhead+len(start.Text)+settingBytes*len(run.Settings), start) {
		t.runs = append(t.runs, run)
	}
	return run
}

// inherit gives a run the name of a like one before it, and all of its command if that one is still printing.
func (r *testRun) inherit(before *testRun) {
	if r.banner != before.banner || len(r.hints) > 0 || r.program != "" && r.program != before.program {
		return
	}
	if r.hints = before.hints; !before.Finished {
		r.Command, r.own, r.Registered = before.Command, before.own, before.Registered
		r.program, r.Version, r.RCCL = before.program, cmp.Or(r.Version, before.Version), r.RCCL || before.RCCL
	}
}

// runFor returns the latest unfinished run that fits, or nil.
func (t *testsReader) runFor(fits func(*testRun) bool) *testRun {
	for _, run := range slices.Backward(t.running) {
		if !fits(run) {
			continue
		}
		if since := len(t.runs) - run.index; 1 < since && since <= maxOverlappingRuns {
			noteOverlap(t.runs[run.index:])
		}
		return run
	}
	return nil
}

func noteOverlap(runs []*testRun) {
	count := new(int)
	if i := slices.IndexFunc(runs, func(run *testRun) bool { return run.overlap != nil }); i >= 0 {
		count = runs[i].overlap
	}
	for _, run := range runs {
		if run.overlap != count {
			run.overlap = count
			*count++
		}
	}
}

func (d *documentReader) readColumns(l *docLine) bool {
	match := submatchWith(l.body, "busbw", testsColumns)
	if match == nil {
		return false
	}
	d.settleRow()
	names := rowCells(l.body)
	has := func(name string) bool { return slices.Contains(names, name) }
	d.tests.layout = testLayout{seen: true, redopColumn: has("redop"), errorColumn: has("error") || has("res"),
		cpuTime: has("cputime"), perIteration: has("i_min"), milliseconds: match[1] != ""}
	run := d.tests.runFor(func(run *testRun) bool { return !run.layout.seen && len(run.rows) == 0 })
	if run == nil {
		run = d.beginRun(l.Line, "")
	}
	run.layout = d.tests.layout
	return true
}

func (d *documentReader) addRow(row *testRow) {
	t := &d.tests
	run := t.runFor(func(run *testRun) bool {
		newest := t.running[len(t.running)-1]
		return run.continuedBy(row) && (run == newest || newest.last() != nil && newest.last().sweep() == row.sweep())
	})
	if n := len(t.running); run == nil && n > 0 && t.running[n-1].sweepsAgainWith(row) {
		run = t.running[n-1]
	}
	if run == nil {
		run = d.beginRun(row.Line, "")
	}
	if d.afford(row.Line) {
		run.rows = append(run.rows, row)
	}
}

// sweepsAgainWith reports whether a row whose size does not grow still belongs to the
// run: it repeats a size that was rounded down, or starts the next type, operation or cycle.
func (r *testRun) sweepsAgainWith(row *testRow) bool {
	last := r.last()
	return last != nil && (last.sweep() == row.sweep() && last.Bytes == row.Bytes || r.banner != "" && row.Bytes <= r.rows[0].Bytes*8)
}

func (d *documentReader) readFooter(l *docLine) bool {
	match := submatchWith(l.body, "Out of", testsFooter)
	if match == nil && submatchWith(l.body, "Avg bus", testsAverage) == nil {
		return false
	}
	d.settleRow()
	t := &d.tests
	hasRows := func(run *testRun) bool { return len(run.rows) > 0 }
	if match == nil {
		// The average stands in for a footer only where the paste lacks the line before it.
		if n := len(t.runs); n == 0 || t.runs[n-1].Finished || len(t.running) != 1 || t.running[0].overlap != nil || !hasRows(t.running[0]) {
			return true
		}
		match = []string{"", "0"}
	}
	run := t.runFor(hasRows)
	if run == nil {
		run = t.runFor(func(*testRun) bool { return true })
	}
	failed := wholeNumber(match[1])
	if run == nil && failed == 0 {
		return true
	}
	if run == nil {
		run = d.beginRun(l.Line, "")
	}
	run.Finished, run.OutOfBounds, run.Footer = true, failed, l.Line
	// The runs that are left ended before this one began, unless a line has shown them to overlap or their rows are still to come.
	t.running = slices.DeleteFunc(t.running, func(other *testRun) bool { return other == run || other.overlap == nil && hasRows(other) })
	return true
}

// endRuns is told of a failure or a new command, after which the same banner is a new start and no copy.
func (d *documentReader) endRuns() {
	d.settleRow()
	d.tests.running = nil
}

func (d *documentReader) closeTests() {
	d.settleRow()
	for _, run := range d.tests.runs {
		if strings.HasPrefix(run.program, "alltoallv") {
			d.loss(run.Start, "the table of %s was passed over: its sizes differ between ranks, and the output does not say how", run.program)
			continue
		}
		d.found(KindTests)
		if run.Groups == 0 {
			run.Ranks, run.Groups = listedRanks(run.Devices)
		}
		for _, rows := range run.sweeps() {
			table := run.table(rows, d.path)
			if 0 < table.Ranks && table.Ranks < run.Ranks {
				d.problem(run.Start, "the device list has %d ranks, but the rows can only be of %d, which is taken", run.Ranks, table.Ranks)
			}
			d.docs.Tables = append(d.docs.Tables, table)
		}
	}
	nameEmptyTables(d.docs.Tables)
}

// sweeps splits the rows where the type, operation or root changes or the sizes start again. There is at least one.
func (r *testRun) sweeps() [][]*testRow {
	var sweeps [][]*testRow
	start := 0
	for i := 1; i < len(r.rows); i++ {
		if before, row := r.rows[i-1], r.rows[i]; row.sweep() != before.sweep() || row.Bytes < before.Bytes {
			sweeps, start = append(sweeps, r.rows[start:i]), i
		}
	}
	return append(sweeps, r.rows[start:])
}

func (r *testRun) table(rows []*testRow, path string) *Table {
	table := r.Table
	table.Copies = 1
	if r.overlap != nil {
		table.Copies = *r.overlap
	}
	for _, row := range rows {
		table.Rows = append(table.Rows, row.Row)
	}
	r.identify(&table, rows, path)
	return &table
}
