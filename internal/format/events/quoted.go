package events

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/message"
)

// sourceFiles are the endings of scripts and programs. What they say of errors is code, and no job's output.
var sourceFiles = []string{".sh", ".bash", ".sbatch", ".slurm", ".pbs", ".py", ".go", ".c", ".cc", ".cpp", ".cu", ".h"}

// quotesCode reports whether a line is a command that may name a message, as "set -x" shows them.
func quotesCode(in *format.Input, l *format.Line) bool {
	first, _, _ := strings.Cut(strings.TrimSpace(l.Body), " ")
	return slices.Contains([]string{"+", "++", "grep", "egrep", "echo", "if", "elif", "raise"}, first) ||
		slices.Contains(sourceFiles, path.Ext(in.Path))
}

// isQuotedInProse reports whether a message stands in quotes in a sentence: if you see `CUDA error: ...`, then retry.
// Python puts an exception's text in quotes too, but after a bracket, and no sentence goes on after them.
func isQuotedInProse(text string, match *message.Match) bool {
	if match.Entry().Effect == message.Informs || !strings.ContainsAny(text, "`'\"") {
		return false
	}
	spans := match.Spans(text)
	if len(spans) == 0 {
		return false
	}
	before, after := text[:spans[0].Start], text[spans[0].Start:]
	if strings.Count(before, "`")%2 == 1 && !strings.Contains(before, "```") {
		return strings.Contains(after, "`")
	}
	opened := openQuote.FindStringSubmatch(before)
	if opened == nil {
		return false
	}
	_, rest, closed := strings.Cut(after, opened[1])
	return closed && sentenceGoesOn.MatchString(rest)
}

var (
	openQuote      = regexp.MustCompile(`(?:^|[\s"])(['"])(?:[\w.]*(?:Error|Exception): )?$`)
	sentenceGoesOn = regexp.MustCompile(`^,? [a-z]+ `)
)
