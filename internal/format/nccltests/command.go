package nccltests

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/parse"
)

var testProgramName = regexp.MustCompile(`(?:^|[^\w])(all_reduce|all_gather|reduce_scatter|broadcast|reduce|alltoallv?|sendrecv|gather|scatter|hypercube)_perf(?:_mpi)?\b`)

// NoteCommand is told of a command that starts a test: the program with its options, and the variables that it sets.
func NoteCommand(in *format.Input, words []string, settings []parse.Setting, line parse.Line) {
	EndRuns(in)
	NoteProgram(in, words[0])
	next := &testsOf(in).next
	next.Command, next.own, next.Registered = line, settings, registersBuffers(words[1:])
}

// PendingSettings returns the variables of a command whose output has not come.
func PendingSettings(in *format.Input) []parse.Setting { return testsOf(in).next.own }

// IsProgram reports whether a word of a command names a program of nccl-tests.
func IsProgram(word string) bool { return format.SubmatchWith(word, "_perf", testProgramName) != nil }

func registersBuffers(options []string) bool {
	for i, option := range options {
		value, short := strings.CutPrefix(option, "-R")
		if long, ok := strings.CutPrefix(option, "--local_register"); ok {
			value = strings.TrimPrefix(long, "=")
		} else if !short {
			continue
		}
		if value == "" && i+1 < len(options) {
			value = options[i+1]
		}
		return value == "1" || value == "2"
	}
	return false
}

// NoteProgram remembers the nccl-tests programs that a text names, for the table to come.
func NoteProgram(in *format.Input, text string) bool {
	const maxHints = 16
	if !strings.Contains(text, "_perf") {
		return false
	}
	matches := testProgramName.FindAllStringSubmatch(text, maxHints)
	if len(matches) > 0 && testsOf(in).row != nil && testsOf(in).row.halves > 0 {
		settleRow(in) // it belongs to the table before
	}
	next := &testsOf(in).next
	for _, match := range matches {
		if collective, ok := parse.CollectiveNamed(match[1]); ok {
			next.hints = append(next.hints[max(len(next.hints)+1-maxHints, 0):], collective)
		} else {
			next.program = cmp.Or(next.program, match[1])
		}
	}
	return len(matches) > 0
}
