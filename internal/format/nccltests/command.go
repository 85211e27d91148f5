package nccltests

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

var testProgramName = regexp.MustCompile(`(?:^|[^\w])(all_?reduce|all_?gather|reduce_?scatter|broadcast|reduce|alltoallv|all_?to_?all|send_?recv|gather|scatter|hypercube)_perf(?:_mpi)?\b`)

// NoteCommand is told of a command that starts a test: the program with its options, the variables that it sets,
// and the number of processes that it asks a launcher for, or 0.
func NoteCommand(in *format.Input, words []string, settings []parsed.Setting, launched int, line parse.Line) {
	EndRuns(in)
	NoteProgram(in, words[0])
	next := &testsOf(in).next
	next.Command, next.own, next.Launched = line, settings, launched
	next.takeOptions(words[1:])
}

// PendingSettings returns the variables of a command whose output has not come.
func PendingSettings(in *format.Input) []parsed.Setting { return testsOf(in).next.own }

// IsProgram reports whether a word of a command names a program of nccl-tests.
func IsProgram(word string) bool { return format.SubmatchWith(word, "_perf", testProgramName) != nil }

// takeOptions reads the options that the output does not repeat, or that older releases do not.
func (r *testRun) takeOptions(options []string) {
	registration := optionValue(options, "-R", "--local_register")
	r.Registered = registration == 1 || registration == 2
	r.DeviceKernel = optionValue(options, "-D", "--device_implementation")
	r.Unaligned = optionValue(options, "-u", "--unalign")
	r.Blocking = optionValue(options, "-z", "--blocking") > 0
	r.aggregate(optionValue(options, "-m", "--agg_iters"))
}

func (r *testRun) aggregate(operations int) {
	if r.Aggregated = 0; operations > 1 {
		r.Aggregated = operations
	}
}

// optionValue returns the last number given to an option, in any form that getopt_long takes, or 0.
func optionValue(options []string, short, long string) int {
	number := 0
	for i, option := range options {
		value, found := strings.CutPrefix(option, short)
		if !found {
			value, found = strings.CutPrefix(option, long)
			value = strings.TrimPrefix(value, "=")
		}
		if value == "" && i+1 < len(options) {
			value = options[i+1]
		}
		if n, err := strconv.ParseInt(value, 0, 32); found && err == nil {
			number = max(0, int(n))
		}
	}
	return number
}

// ProgramsIn returns the names of the nccl-tests programs that a text holds.
func ProgramsIn(text string) (names []string) {
	for _, match := range testProgramName.FindAllStringSubmatch(text, maxHints) {
		names = append(names, match[0][max(0, strings.Index(match[0], match[1])):])
	}
	return names
}

const maxHints = 16

// NoteProgram remembers the nccl-tests programs that a text names, for the table to come.
func NoteProgram(in *format.Input, text string) bool {
	if !strings.Contains(text, "_perf") {
		return false
	}
	matches := testProgramName.FindAllStringSubmatch(text, maxHints)
	if len(matches) > 0 && testsOf(in).row != nil && testsOf(in).row.halves > 0 {
		settleRow(in) // it belongs to the table before
	}
	next := &testsOf(in).next
	for _, match := range matches {
		if collective, ok := parsed.CollectiveNamed(match[1]); ok {
			next.hints = append(next.hints[max(len(next.hints)+1-maxHints, 0):], collective)
		} else {
			next.program = cmp.Or(next.program, match[1])
		}
	}
	return len(matches) > 0
}
