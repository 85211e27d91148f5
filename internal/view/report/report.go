// Package report makes what is attached to a ticket: a page, in HTML or Markdown, or a zip with the evidence.
package report

import (
	"archive/zip"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"github.com/ncclscope/ncclscope"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/input"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/opaque"
	"github.com/ncclscope/ncclscope/internal/redact"
	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/internal/words"
	"github.com/ncclscope/ncclscope/topo"
)

// marker opens each page, so that the log in its evidence is never read as an input.
const marker = "ncclscope-report"

// Request says what to report on.
type Request struct {
	Paths   []string
	Options ncclscope.Options
	Redact  bool
	// Bundle prepares the inputs for Zip.
	Bundle  bool
	Version string // of this program
}

// Report is an analysis with all that its pages show. Close it after use.
type Report struct {
	Result   *ncclscope.Result
	Version  string
	Redacted bool
	// Flags is the --assume and --env that the analysis ran with.
	Flags string
	// Remarks go into the pages. Warnings are for the one who makes the report, and may hold real names.
	Remarks, Warnings []string
	// Original is the analysis under the real names.
	Original *ncclscope.Result

	lines    map[string]map[int]string // around the evidence, by path and number
	hints    hardware.Hints
	redactor *redact.Redactor
	scratch  string
}

// New reads and analyses the inputs.
func New(ctx context.Context, request Request) (*Report, error) {
	scratch, err := os.MkdirTemp("", "ncclscope-")
	if err != nil {
		return nil, err
	}
	r := &Report{Version: request.Version, Redacted: request.Redact, scratch: scratch}
	if err := r.build(ctx, request); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// Close removes the working copies of the inputs.
func (r *Report) Close() error { return os.RemoveAll(r.scratch) }

func (r *Report) build(ctx context.Context, request Request) error {
	from, err := newSources(ctx, request, filepath.Join(r.scratch, "streams"))
	if err != nil {
		return err
	}
	original, err := from.analyze(ctx, request.Options.Hints)
	if err != nil {
		return err
	}
	r.Result, r.Original, r.hints = original.Result, original.Result, original.job.Hints
	if request.Redact || request.Bundle {
		copied, err := r.copyInputs(ctx, original, request.Redact)
		if err != nil {
			return err
		}
		if request.Redact {
			// Every page is then drawn from redacted text, and has no real name to leak.
			r.Result, r.hints, from = copied.Result, copied.job.Hints, copied.sources
		}
	}
	r.Flags = shellWords(input.HintFlags(r.hints))
	if r.lines, err = linesAround(ctx, from, r.Result.Findings); err != nil {
		return err
	}
	return context.Cause(ctx)
}

func shellWords(all []string) string {
	quoted := make([]string, len(all))
	for i, word := range all {
		quoted[i] = words.ShellWord(word)
	}
	return strings.Join(quoted, " ")
}

// WriteKey writes which name each stand-in replaces, as CSV. The report must be a redacted one.
func (r *Report) WriteKey(w io.Writer) error { return r.redactor.WriteKey(w) }

func (r *Report) json(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	result := *r.Result
	result.Channels = nil // the pages draw them, and analyze does not print them
	return encoder.Encode(struct {
		Generator string `json:"generator"`
		*ncclscope.Result
	}{marker, &result})
}

// Zip writes both pages, the JSON and the inputs. The report must have been requested with Bundle.
func (r *Report) Zip(w io.Writer) error {
	archive := zip.NewWriter(w)
	add := func(name string, write func(io.Writer) error) error {
		// A fixed date keeps the bytes the same, and does not tell when the job ran.
		header := &zip.FileHeader{
			Name: name, Method: zip.Deflate, Modified: time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC),
		}
		header.SetMode(0o644)
		member, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		return write(member)
	}
	err := errors.Join(archive.SetComment(input.BundleComment(r.hints)), add("report.html", r.HTML),
		add("report.md", r.Markdown), add("report.json", r.json))
	if err != nil {
		return err
	}
	copies := os.DirFS(r.scratch)
	err = fs.WalkDir(copies, inputsFolder, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		return add(name, func(w io.Writer) error {
			file, err := copies.Open(name)
			if err != nil {
				return err
			}
			defer file.Close()
			_, err = io.Copy(w, file)
			return err
		})
	})
	return errors.Join(err, archive.Close())
}

// source is some inputs that can be read more than once.
type source struct {
	paths   []string
	options input.Options
}

type sources []source

// newSources copies standard input and pipes into a folder, since a report reads its inputs again.
func newSources(ctx context.Context, request Request, folder string) (sources, error) {
	files, streams := source{options: input.Options{Progress: request.Options.Progress}}, source{options: input.Options{Dir: folder}}
	for _, path := range request.Paths {
		name, stream := "stdin", request.Options.Stdin
		if path != "-" {
			if info, err := os.Stat(path); err != nil || info.Mode()&fs.ModeNamedPipe == 0 {
				files.paths = append(files.paths, path)
				continue
			}
			pipe, err := os.Open(path)
			if err != nil {
				return nil, err
			}
			defer pipe.Close()
			name, stream = fmt.Sprint("pipe", len(streams.paths)+1), pipe
		}
		streams.paths = append(streams.paths, name)
		if err := spool(ctx, stream, filepath.Join(folder, name)); err != nil {
			return nil, err
		}
	}
	var all sources
	for _, s := range []source{files, streams} {
		if len(s.paths) > 0 {
			all = append(all, s)
		}
	}
	return all, nil
}

// spool copies a stream to a file. It does not wait for a silent stream once the context has ended.
func spool(ctx context.Context, stream io.Reader, path string) error {
	done := make(chan error, 1)
	go func() {
		done <- create(path, func(w *bufio.Writer) error {
			_, err := io.Copy(w, stream)
			return err
		})
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// analysis is a result with what it was made from.
type analysis struct {
	*ncclscope.Result
	job       *model.Job
	sources   sources
	summaries []*summary.Summary
}

func (all sources) analyze(ctx context.Context, hints hardware.Hints) (*analysis, error) {
	a := &analysis{sources: all}
	var skipped []ncclscope.Skipped
	var failures []error
	for _, s := range all {
		summaries, unread, err := input.Read(ctx, s.paths, s.options)
		if err != nil {
			failures = append(failures, err)
			skipped = append(skipped,
				ncclscope.Skipped{Path: strings.Join(s.paths, " "), Cause: "it holds nothing to analyse"})
		}
		for _, file := range unread {
			skipped = append(skipped, ncclscope.Skipped{
				Path: file.Path, Cause: file.Cause.Error(), Unrelated: errors.Is(file, input.ErrUnrelated),
				Clutter: file.Clutter,
			})
		}
		// A report cites an export as it shows and bundles it: as the log that it holds, oldest first.
		for _, folded := range summaries {
			if docs := folded.Input.Documents; docs.FileLines != nil {
				docs.FileLines = nil
			}
		}
		a.summaries = append(a.summaries, summaries...)
	}
	if len(a.summaries) == 0 {
		return nil, errors.Join(failures...)
	}
	a.job = model.Join(a.summaries, input.WithBundledHints(a.summaries, hints))
	var err error
	if a.Result, err = ncclscope.Examine(opaque.Seal[topo.Job](a.job), ncclscope.Options{Channels: &ncclscope.ChannelSelection{}}); err != nil {
		return nil, err
	}
	a.Skipped = append(a.Skipped, skipped...)
	return a, nil
}

func (all sources) walk(ctx context.Context, visit func(path string, text io.Reader) error) error {
	for _, s := range all {
		if _, err := input.Walk(ctx, s.paths, s.options, visit); err != nil {
			return err
		}
	}
	return nil
}
