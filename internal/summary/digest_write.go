package summary

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"reflect"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/ncclscope/ncclscope/internal/parallel"
)

// A digest is the line "ncclscope digest 2" and a gzip stream of JSON lines: for each input
// a storedInput, then its storedProcesses. Digests joined end to end are a digest too.
const (
	digestMagic = "ncclscope digest "
	// digestFormat goes up with the first change to a stored type after a release, so that older releases refuse by
	// name what they cannot read.
	digestFormat = 2
)

// Compare orders summaries by path. Digests from several nodes may hold the same path.
func Compare(a, b *Summary) int {
	if order := cmp.Compare(a.Input.Path, b.Input.Path); order != 0 {
		return order
	}
	return cmp.Or(
		slices.CompareFunc(a.Processes, b.Processes, func(p, q *Process) int {
			return cmp.Or(cmp.Compare(p.Host, q.Host), cmp.Compare(p.PID, q.PID),
				cmp.Compare(p.Last.Number(), q.Last.Number()))
		}),
		cmp.Compare(a.Input.NCCLLines, b.Input.NCCLLines),
		cmp.Compare(a.Input.Documents.Host, b.Input.Documents.Host),
	)
}

// WriteDigest writes summaries as a digest. Their order does not change its bytes.
func WriteDigest(w io.Writer, summaries []*Summary) error {
	return writeDigest(w, summaries, writeSummary)
}

// WriteChangedDigest writes a digest with other paths, and lets change rewrite a copy of each stored record first.
func WriteChangedDigest(w io.Writer, summaries []*Summary, rename func(path string) string, change func(stored any)) error {
	return writeDigest(w, summaries, func(w io.Writer, summary *Summary) error {
		path := summary.Input.Path
		write := func(stored, copied any) error {
			line, err := json.Marshal(stored, storing())
			if err != nil {
				return err
			}
			if err := json.Unmarshal(line, copied, storing()); err != nil {
				return err
			}
			if err := (sanitizer{path, rename}).walk(reflect.ValueOf(copied)); err != nil {
				return err
			}
			change(copied)
			return writeLines(w, rename(path), []any{copied})
		}
		input := storeInput(summary)
		input.Input.Path, input.Input.Flags = rename(path), nil
		err := write(input, new(storedInput))
		for i := 0; i < len(summary.Processes) && err == nil; i++ {
			err = write(storeProcess(summary.Processes[i]), new(storedProcess))
		}
		return err
	})
}

func writeDigest(w io.Writer, summaries []*Summary, write func(io.Writer, *Summary) error) error {
	if _, err := fmt.Fprintf(w, "%s%d\n", digestMagic, digestFormat); err != nil {
		return err
	}
	buffered := bufio.NewWriter(w)
	packed := gzip.NewWriter(buffered)
	for _, summary := range slices.SortedStableFunc(slices.Values(summaries), Compare) {
		if err := write(packed, summary); err != nil {
			return fmt.Errorf("%s: %w", summary.Input.Path, err)
		}
	}
	if err := packed.Close(); err != nil {
		return err
	}
	return buffered.Flush()
}

func writeSummary(w io.Writer, summary *Summary) error {
	if err := writeLines(w, summary.Input.Path, []any{storeInput(summary)}); err != nil {
		return err
	}
	for batch := range slices.Chunk(summary.Processes, batchProcesses) {
		stored := parallel.Map(batch, func(p *Process) any { return storeProcess(p) })
		if err := writeLines(w, summary.Input.Path, stored); err != nil {
			return err
		}
	}
	return nil
}

// writeLines writes one JSON line for each stored value of an input.
func writeLines(w io.Writer, path string, stored []any) error {
	quotedPath, err := json.Marshal(path, storing())
	if err != nil {
		return err
	}
	// A line that stands in this input is stored without its path. No text can hold this, as its quotes are escaped.
	withPath, withoutPath := slices.Concat([]byte(`{"path":`), quotedPath, []byte(`,"line":`)), []byte(`{"line":`)
	lines, errs := make([][]byte, len(stored)), make([]error, len(stored))
	parallel.Each(len(stored), func(i int) {
		lines[i], errs[i] = json.Marshal(stored[i], storing())
		lines[i] = append(bytes.ReplaceAll(lines[i], withPath, withoutPath), '\n')
	})
	for i := 0; i < len(lines) && err == nil; i++ {
		if err = errs[i]; err == nil {
			_, err = w.Write(lines[i])
		}
	}
	return err
}
