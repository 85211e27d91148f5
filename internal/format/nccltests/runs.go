// Package nccltests reads what nccl-tests and rccl-tests print and save.
package nccltests

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// Output is the standard output of nccl-tests and rccl-tests.
var Output = format.LineFormat{Keywords: testsKeywords, Read: readTests}

var testsKeywords = append(rowKeywords(),
	format.Keywords("nThread", " Pid ", "\tPid\t", "busbw", "Out of bounds values", "Avg bus bandwidth",
		"Collective test", "ccl-tests version", "rccl-tests: Version", "CCL version", "Reducing maxBytes",
		"Blocking Enabled")...)

var (
	testsBanner = regexp.MustCompile(`nThread\s+(\d{1,4})\s+nGpus\s+(\d{1,4})\s+minBytes\s+\d+\s+maxBytes\s+(\d+)` +
		`(?:.*?warmup iters:\s+\d+\s+iters:\s+(\d+))?(?:.*?validation:\s+(\d+))?(?:\s+graph:\s+(\d+))?`)
	testsAggregated = regexp.MustCompile(`agg iters:\s+(\d{1,9})`)
	testsUnaligned  = regexp.MustCompile(`unalign:\s+(\d{1,9})`)
	testsColumns    = regexp.MustCompile(`\b(?:size\W+count|(bytes)\W+N)\W+type\b.*\bbusbw\b`)
	testsFooter     = regexp.MustCompile(`Out of bounds values\s*:\s*(\d+)`)
	testsAverage    = regexp.MustCompile(`Avg bus bandwidth\s*:\s*\S`)
	testsProgram    = regexp.MustCompile(`Collective test (starting|concluded): (\w+)`)
	testsLibrary    = regexp.MustCompile(`([nr])ccl-tests(?: version .*-library=(\d{4,6})|: Version)`)
	testsVersion    = regexp.MustCompile(`^\W*([NR])CCL version\s*:?\s*(\d+\.\d+\.\d+)(\+hip)?`)
	testsReduced    = regexp.MustCompile(`Reducing maxBytes to (\d+)`)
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
	parsed.Table     // without its rows
	index        int // in testsReader.runs
	banner       string
	kind         parse.Kind // empty for nccl-tests itself
	layout       testLayout
	program      string             // as the program printed it
	hints        []parse.Collective // programs named in the text before it, the nearest last
	own          []parsed.Setting   // those on its command line
	rows         []*testRow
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

// Reader follows the output of nccl-tests and rccl-tests.
//
// A build without MPI prints one table for each process, into each other. So a
// new banner does not end the runs that began with the same one. A line goes to
// the latest run that it fits, and if that is not the newest, they overlap.
type Reader struct {
	runs    []*testRun
	running []*testRun // those without a footer so far
	next    testRun    // what has been said about the run to come
	layout  testLayout

	row         *testRow // the last one, which may not be whole yet
	rowPatience int
}

func readTests(in *format.Input, l *format.Line) bool {
	// Markdown joins lines, so one may hold several of these.
	preamble, banner := readTestsPreamble(in, l), readBanner(in, l)
	blocking := readBlocking(in, l)
	devices, more := readDevices(in, l)
	if !more {
		return true
	}
	columns, rows, footer := readColumns(in, l), readRows(in, l), readFooter(in, l)
	return preamble || banner || blocking || devices || columns || rows || footer
}

func readTestsPreamble(in *format.Input, l *format.Line) bool {
	t := testsOf(in)
	if !strings.Contains(l.Body, "ersion") && !strings.Contains(l.Body, "Collective") &&
		!strings.Contains(l.Body, "Reducing") {
		return false
	}
	if match := format.SubmatchWith(l.Body, "Collective test", testsProgram); match != nil {
		if match[1] == "starting" {
			if t.next.program != match[2] {
				keepBareStart(in)
			}
			t.next.program, t.next.Start = match[2], l.Line
		} else if n := len(t.runs); n > 0 {
			t.runs[n-1].program = cmp.Or(t.runs[n-1].program, match[2])
		}
		return true
	}
	if match := format.SubmatchWith(l.Body, "ccl-tests", testsLibrary); match != nil {
		run := &t.next
		if match[2] == "" && len(t.running) > 0 { // this form follows the banner
			run = t.running[len(t.running)-1]
		}
		run.RCCL, run.Version = match[1] == "r", versionFromCode(format.WholeNumber(match[2]))
		return true
	}
	if len(t.running) == 0 {
		return false
	}
	version, reduced := testsVersion.FindStringSubmatch(l.Body), testsReduced.FindStringSubmatch(l.Body)
	for _, run := range t.running {
		if version != nil {
			run.Version, _ = parsed.VersionNamed(version[2])
			run.RCCL = run.RCCL || version[1] == "R" || version[3] != ""
		} else if reduced != nil {
			run.MaxBytes = int64(format.WholeNumber(reduced[1]))
		}
	}
	return version != nil || reduced != nil
}

// keepBareStart makes a run of a program that said that it starts, and printed nothing more.
func keepBareStart(in *format.Input) {
	if start := testsOf(in).next.Start; start.Seen() {
		settleRow(in)
		beginRun(in, start, "")
	}
}

// versionFromCode reads NCCL_VERSION_CODE, which had one digit less before 2.9.
func versionFromCode(code int) parse.Version {
	if code < 10000 {
		return parse.NewVersion(code/1000, code/100%10, code%100)
	}
	return parse.Version(code)
}

func readBanner(in *format.Input, l *format.Line) bool {
	match := format.SubmatchWith(l.Body, "nThread", testsBanner)
	if match == nil {
		return false
	}
	settleRow(in)
	run := beginRun(in, l.Line, strings.Join(strings.Fields(match[0]), " "))
	run.Threads, run.GPUsPerThread = format.WholeNumber(match[1]), format.WholeNumber(match[2])
	run.MaxBytes, run.Iterations = int64(format.WholeNumber(match[3])), format.WholeNumber(match[4])
	run.Unchecked, run.CUDAGraph = match[5] == "0", format.WholeNumber(match[6]) > 0
	if match := testsAggregated.FindStringSubmatch(l.Body); match != nil {
		run.aggregate(format.WholeNumber(match[1]))
	}
	if match := testsUnaligned.FindStringSubmatch(l.Body); match != nil {
		run.Unaligned = format.WholeNumber(match[1])
	}
	return true
}

// readBlocking reads the line that follows the banner with -z.
func readBlocking(in *format.Input, l *format.Line) bool {
	running := testsOf(in).running
	if len(running) == 0 || !strings.Contains(l.Body, "Blocking Enabled: wait") {
		return false
	}
	running[len(running)-1].Blocking = true
	return true
}

// beginRun starts a run. The banner is empty where the paste begins later.
func beginRun(in *format.Input, start parse.Line, banner string) *testRun {
	t := testsOf(in)
	run := new(testRun)
	*run, t.next = t.next, testRun{}
	run.Start, run.banner, run.index = start, banner, len(t.runs)
	if n := len(t.runs); n > 0 && banner != "" && !run.Command.Seen() {
		run.inherit(t.runs[n-1])
	}
	run.Settings = in.Env.Start(run.own)
	t.running = slices.DeleteFunc(t.running, func(other *testRun) bool {
		return banner == "" || other.banner != banner || other.program != run.program || other.Command != run.Command
	})
	if len(t.running) == 0 && banner != "" {
		t.layout = testLayout{}
	}
	t.running = append(t.running[max(len(t.running)+1-maxOverlappingRuns, 0):], run)
	const settingBytes = 80
	if in.Spend(2*format.RecordOverhead+len(start.Text)+settingBytes*len(run.Settings), start) {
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
		r.Command, r.own, r.Registered, r.DeviceKernel = before.Command, before.own, before.Registered, before.DeviceKernel
		r.Launched = before.Launched
		r.program, r.Version, r.RCCL = before.program, cmp.Or(r.Version, before.Version), r.RCCL || before.RCCL
	}
}

// runFor returns the latest unfinished run that fits, or nil.
func (t *Reader) runFor(fits func(*testRun) bool) *testRun {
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

func readColumns(in *format.Input, l *format.Line) bool {
	match := format.SubmatchWith(l.Body, "busbw", testsColumns)
	if match == nil {
		return false
	}
	settleRow(in)
	names := rowCells(l.Body)
	has := func(name string) bool { return slices.Contains(names, name) }
	testsOf(in).layout = testLayout{seen: true, redopColumn: has("redop"), errorColumn: has("error") || has("res"),
		cpuTime: has("cputime"), perIteration: has("i_min"), milliseconds: match[1] != ""}
	run := testsOf(in).runFor(func(run *testRun) bool { return !run.layout.seen && len(run.rows) == 0 })
	if run == nil {
		run = beginRun(in, l.Line, "")
	}
	run.layout = testsOf(in).layout
	return true
}

func addRow(in *format.Input, row *testRow) {
	t := testsOf(in)
	run := t.runFor(func(run *testRun) bool {
		newest := t.running[len(t.running)-1]
		return run.continuedBy(row) && (run == newest || newest.last() != nil && newest.last().sweep() == row.sweep())
	})
	if n := len(t.running); run == nil && n > 0 && t.running[n-1].sweepsAgainWith(row) {
		run = t.running[n-1]
	}
	if run == nil {
		run = beginRun(in, row.Line, "")
	}
	if in.Afford(row.Line) {
		run.rows = append(run.rows, row)
	}
}

// sweepsAgainWith reports whether a row whose size does not grow still belongs to the
// run: it repeats a size that was rounded down, or starts the next type, operation or cycle.
func (r *testRun) sweepsAgainWith(row *testRow) bool {
	last := r.last()
	return last != nil &&
		(last.sweep() == row.sweep() && last.Bytes == row.Bytes || r.banner != "" && row.Bytes <= r.rows[0].Bytes*8)
}

func readFooter(in *format.Input, l *format.Line) bool {
	match := format.SubmatchWith(l.Body, "Out of", testsFooter)
	if match == nil && format.SubmatchWith(l.Body, "Avg bus", testsAverage) == nil {
		return false
	}
	settleRow(in)
	t := testsOf(in)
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
	failed := format.WholeNumber(match[1])
	if run == nil && failed == 0 {
		return true
	}
	if run == nil {
		run = beginRun(in, l.Line, "")
	}
	run.Finished, run.OutOfBounds, run.Footer = true, failed, l.Line
	// The runs that are left ended before this one began,
	// unless a line has shown them to overlap or their rows are still to come.
	t.running = slices.DeleteFunc(t.running, func(other *testRun) bool {
		return other == run || other.overlap == nil && hasRows(other)
	})
	return true
}

// EndRuns is told of a failure or a new command, after which the same banner is a new start and no copy.
func EndRuns(in *format.Input) {
	settleRow(in)
	testsOf(in).running = nil
}

// Close turns the runs into tables, at the end of the file.
func Close(in *format.Input) {
	settleRow(in)
	keepBareStart(in)
	for _, run := range testsOf(in).runs {
		if strings.HasPrefix(run.program, "alltoallv") {
			in.Loss(run.Start, "the table of %s was passed over: its sizes differ between ranks, and the output does not say how", run.program)
			continue
		}
		in.Found(cmp.Or(run.kind, parse.KindTests))
		if run.Groups == 0 {
			run.Ranks, run.Groups = listedRanks(run.Devices)
		}
		for _, rows := range run.sweeps() {
			table := run.table(rows, in.Path)
			if 0 < table.Ranks && table.Ranks < run.Ranks {
				in.Doubt(run.Start, "the device list has %d ranks, but the rows can only be of %d, which is taken",
					run.Ranks, table.Ranks)
			}
			in.Docs.Tables = append(in.Docs.Tables, table)
		}
	}
	nameEmptyTables(in.Docs.Tables)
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

func (r *testRun) table(rows []*testRow, path string) *parsed.Table {
	table := r.Table
	table.Copies = 1
	if r.overlap != nil {
		table.Copies = *r.overlap
	}
	for _, row := range rows {
		table.Rows = append(table.Rows, row.Row)
	}
	r.identify(&table, rows, path)
	if table.CPUTime = r.layout.cpuTime; table.CPUTime {
		timesFromBandwidth(&table)
	}
	return &table
}

// timesFromBandwidth replaces the CPU's times with those of the operations. Where algbw is printed with too few
// digits for that, the half has no time.
func timesFromBandwidth(table *parsed.Table) {
	const leastGBps = 0.1
	share := 1.0
	if table.Collective == parse.Hypercube && table.Ranks > 1 {
		share = float64(table.Ranks-1) / float64(table.Ranks) // it leaves a rank's own part out of algbw
	}
	for i := range table.Rows {
		row := &table.Rows[i]
		for _, half := range []*parsed.Measurement{&row.OutOfPlace, &row.InPlace} {
			half.Untimed = half.Micros > 0 && half.AlgBandwidth < leastGBps
			if half.Micros = 0; half.AlgBandwidth >= leastGBps {
				half.Micros = math.Round(share*float64(row.Bytes)/half.AlgBandwidth/10) / 100
			}
		}
	}
}

func testsOf(in *format.Input) *Reader { return format.State[Reader](in) }

// LastRunStart returns the line on which the latest run began, or 0.
func LastRunStart(in *format.Input) int {
	if runs := testsOf(in).runs; len(runs) > 0 {
		return runs[len(runs)-1].Start.Number
	}
	return 0
}
