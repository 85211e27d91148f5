package input

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/parse"
)

const (
	errDocumentation setAsideError = "is documentation, and the lines that it quotes are of no job; to analyse them, pipe them in"
	errEarlierResult setAsideError = "is a saved result of other runs; name it as a PATH to have them count"
)

// setAsideError is a kind of ErrUnrelated, so that such a file is clutter to the gate.
type setAsideError string

func (e setAsideError) Error() string { return string(e) }

func (setAsideError) Is(target error) bool { return target == ErrUnrelated }

var (
	documentationNames = []string{"readme", "changelog", "contributing", "faq", "troubleshooting"}
	proseEndings       = []string{".md", ".rst", ".adoc", ".markdown"}
)

func isProse(input *summary.Input) bool {
	return slices.Contains(proseEndings, strings.ToLower(filepath.Ext(input.Path)))
}

// onlyQuotesAJob reports whether a file's log lines are examples. Any README's are. Other prose may be a ticket, unless
// it was merely found in a folder that has a job's own output.
func onlyQuotesAJob(input *summary.Input, foundBesideOutput bool) bool {
	if input.NCCLLines+len(input.Documents.Events) == 0 {
		return false
	}
	name := strings.ToLower(filepath.Base(input.Path))
	stem := strings.TrimSuffix(name, filepath.Ext(name))
	return slices.Contains(documentationNames, stem) || foundBesideOutput && isProse(input)
}

// setDocumentationAside turns the files that only quote a job, or its saved result, into files that are passed over.
func setDocumentationAside(files []fileResult, named []string) {
	isOutput := func(file fileResult) bool {
		return slices.ContainsFunc(file.summaries, func(s *summary.Summary) bool {
			hasJob := s.Input.NCCLLines+len(s.Input.Documents.Tables) > 0 || slices.ContainsFunc(s.Input.Kinds, isOfJob)
			return hasJob && !isProse(s.Input)
		})
	}
	hasOutput := slices.ContainsFunc(files, isOutput)
	for i, file := range files {
		if len(file.summaries) != 1 {
			continue
		}
		input, foundBesideOutput := file.summaries[0].Input, hasOutput && !slices.Contains(named, file.path)
		switch {
		case onlyQuotesAJob(input, foundBesideOutput):
			files[i].summaries, files[i].err = nil, errDocumentation
		case foundBesideOutput && len(input.Documents.SavedRuns) > 0:
			files[i].summaries, files[i].err = nil, errEarlierResult
		}
	}
}

func isOfJob(kind parse.Kind) bool {
	return kind == parse.KindTorch || kind == parse.KindLauncher || kind == parse.KindFramework
}
