// Package input opens what the user names: files, folders, standard input,
// compressed files and archives. Nothing is unpacked to disk.
package input

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/ncclscope/ncclscope/internal/parallel"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/parse"
)

// Options says where inputs come from.
type Options struct {
	Stdin io.Reader // read for the path "-"
	// Progress, if set, is a terminal that shows a bar during a long read.
	Progress io.Writer
	// SavedResults has every saved JSON result read. Otherwise only that of a fleet is,
	// so that a baseline beside a log is no input.
	SavedResults bool
	// Dir, if set, is where relative paths start. They keep their names as given.
	Dir string
}

// Skipped is a file that was passed over.
type Skipped struct {
	Path  string
	Cause error
	// Clutter is true for what is plainly no part of a run, such as a plot or an empty job.err.
	Clutter bool
}

func (s Skipped) Error() string { return s.Path + ": " + s.Cause.Error() }
func (s Skipped) Unwrap() error { return s.Cause }

// ErrUnrelated is the cause for a text that was read whole and has nothing of NCCL in it.
var ErrUnrelated = errors.New("holds no NCCL log lines, output of a distributed job or of nccl-tests, topology or host listing")

// fileResult is what became of one file, or of one member of an archive.
type fileResult struct {
	path        string
	summaries   []*summary.Summary
	err         error
	collectedOn string // the host, if ncclscope collect wrote it
}

// Read summarises every file on all cores, and returns the summaries in the order of the paths.
// It fails if no file is of use, and the error then has one line for each.
func Read(ctx context.Context, paths []string, options Options) ([]*summary.Summary, []Skipped, error) {
	sources := list(paths, options)
	progress := showProgress(options.Progress, sources)
	// The usual source is one file, whose result needs no list of its own.
	results, room := make([][]fileResult, len(sources)), make([]fileResult, len(sources))
	parallel.Tasks(len(sources), func(i int) {
		results[i] = room[i : i : i+1]
		var flags []string
		if sources[i].named && sources[i].stdin == nil {
			flags = bundledFlags(sources[i].location)
		}
		sources[i].open(ctx, progress, func(file file) {
			result := summarize(ctx, file)
			for _, s := range result.summaries {
				s.Input.Flags = slices.Concat(s.Input.Flags, flags)
				s.Input.ShareEmptyDocuments()
			}
			results[i] = append(results[i], result)
		})
	})
	progress.stop()
	if err := ctx.Err(); err != nil {
		return nil, nil, err
	}
	files := slices.Concat(results...)
	setDocumentationAside(files, paths)
	tieDumpsToHosts(files)
	return sift(files)
}

// tieDumpsToHosts serves the dump that collect has NCCL write into a host's folder. A dump does not name its host.
func tieDumpsToHosts(files []fileResult) {
	hosts := map[string]string{}
	for _, r := range files {
		if folder := filepath.Dir(r.path); r.collectedOn == filepath.Base(folder) {
			hosts[folder] = r.collectedOn
		}
	}
	for _, r := range files {
		for _, folded := range r.summaries {
			if docs := folded.Input.Documents; docs.Host == "" && len(docs.Dumps) > 0 {
				docs.Host = hosts[filepath.Dir(folded.Input.Path)]
			}
		}
	}
}

func summarize(ctx context.Context, file file) fileResult {
	if file.err != nil {
		return fileResult{path: file.path, err: file.err}
	}
	if file.digest {
		summaries, err := summary.ReadDigest(file.content)
		return fileResult{path: file.path, summaries: summaries, err: plain(err)}
	}
	folded, err := summary.Summarize(ctx, file.path, file.content)
	if err != nil {
		return fileResult{path: file.path, err: damaged(err)}
	}
	for _, cause := range file.losses() {
		problems := &folded.Input.Documents.Problems
		*problems = append(*problems, parsed.Problem{Cause: cause, Line: parse.Line{Path: file.path}, Lost: true})
	}
	if file.fileLines != nil {
		folded.Input.Documents.FileLines = file.fileLines()
	}
	result := fileResult{path: file.path, summaries: []*summary.Summary{folded}}
	if docs := folded.Input.Documents; file.collected {
		if result.collectedOn = docs.Host; len(folded.Input.Kinds)+len(docs.Problems) == 0 {
			result.summaries = nil // a command that had nothing to say
		}
	}
	return result
}

// sift parts the summaries that are of use from the files that are not.
func sift(files []fileResult) ([]*summary.Summary, []Skipped, error) {
	recognised := func(folded *summary.Summary) bool { return len(folded.Input.Kinds) > 0 }
	anyRecognised := slices.ContainsFunc(files, func(r fileResult) bool {
		return slices.ContainsFunc(r.summaries, recognised)
	})
	var summaries []*summary.Summary
	var skipped []Skipped
	for _, r := range files {
		if r.err != nil {
			skipped = append(skipped, Skipped{Path: r.path, Cause: r.err})
		}
		for _, folded := range r.summaries {
			// A bare traceback says nothing of NCCL, but beside a job's log it may tell why a rank died.
			if recognised(folded) || anyRecognised && len(folded.Input.Documents.Events) > 0 {
				summaries = append(summaries, folded)
			} else {
				skipped = append(skipped, Skipped{Path: folded.Input.Path, Cause: whyUnrelated(folded.Input)})
			}
		}
	}
	skipped = abridge(markClutter(skipped, summaries))
	if anyRecognised {
		return summaries, skipped, nil
	}
	errs := make([]error, len(skipped))
	for i, file := range skipped {
		errs[i] = file
	}
	if len(errs) == 0 {
		errs = append(errs, errors.New("the inputs hold nothing to analyse"))
	}
	return nil, nil, errors.Join(errs...)
}

func whyUnrelated(input *summary.Input) error {
	if problems := input.Documents.Problems; len(problems) > 0 {
		if problems[0].Line.Seen() {
			return fmt.Errorf("line %d: %s", problems[0].Line.Number, problems[0].Cause)
		}
		return errors.New(problems[0].Cause)
	}
	if input.OverlongLines > 0 {
		return fmt.Errorf("%w, and %d of its lines exceed the limit on a line's length",
			ErrUnrelated, input.OverlongLines)
	}
	return ErrUnrelated
}

// Walk calls visit with the text of each file in turn, under the names that Read gives them.
// Digests hold no text and are left out. An error from visit ends the walk.
func Walk(ctx context.Context, paths []string, options Options, visit func(path string, text io.Reader) error) ([]Skipped, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var skipped []Skipped
	for _, source := range list(paths, options) {
		source.open(ctx, nil, func(file file) {
			switch {
			case ctx.Err() != nil, file.digest:
			case file.err != nil:
				skipped = append(skipped, Skipped{Path: file.path, Cause: file.err})
			default:
				if err := visit(file.path, file.content); err != nil {
					cancel(err)
				}
			}
		})
	}
	return skipped, context.Cause(ctx)
}
