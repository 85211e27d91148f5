package summary

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/ncclscope/ncclscope/internal/parallel"
)

// A digest is the line "ncclscope digest 2" and a gzip stream of JSON lines: for each input
// a storedInput, then its storedProcesses. Digests joined end to end are a digest too.
const (
	digestMagic = "ncclscope digest "
	// digestFormat goes up with the first change to a stored type after a release, so that older releases refuse by name
	// what they cannot read.
	digestFormat = 2
)

// Compare orders summaries by path. Digests from several nodes may hold the same path.
func Compare(a, b *Summary) int {
	if order := cmp.Compare(a.Input.Path, b.Input.Path); order != 0 {
		return order
	}
	return cmp.Or(
		slices.CompareFunc(a.Processes, b.Processes, func(p, q *Process) int {
			return cmp.Or(cmp.Compare(p.Host, q.Host), cmp.Compare(p.PID, q.PID), cmp.Compare(p.Last.Number, q.Last.Number))
		}),
		cmp.Compare(a.Input.NCCLLines, b.Input.NCCLLines),
		cmp.Compare(a.Input.Documents.Host, b.Input.Documents.Host),
	)
}

// WriteDigest writes summaries as a digest. Their order does not change its bytes.
func WriteDigest(w io.Writer, summaries []*Summary) error {
	if _, err := fmt.Fprintf(w, "%s%d\n", digestMagic, digestFormat); err != nil {
		return err
	}
	buffered := bufio.NewWriter(w)
	packed := gzip.NewWriter(buffered)
	for _, summary := range slices.SortedStableFunc(slices.Values(summaries), Compare) {
		if err := writeSummary(packed, summary); err != nil {
			return fmt.Errorf("%s: %w", summary.Input.Path, err)
		}
	}
	if err := packed.Close(); err != nil {
		return err
	}
	return buffered.Flush()
}

func writeSummary(w io.Writer, summary *Summary) error {
	path, err := json.Marshal(summary.Input.Path, storing())
	if err != nil {
		return err
	}
	// A line that stands in this input is stored without its path. No text can hold this, as its quotes are escaped.
	withPath, withoutPath := slices.Concat([]byte(`{"path":`), path, []byte(`,"line":`)), []byte(`{"line":`)
	encode := func(value any) ([]byte, error) {
		line, err := json.Marshal(value, storing())
		return append(bytes.ReplaceAll(line, withPath, withoutPath), '\n'), err
	}
	line, err := encode(storeInput(summary))
	if err != nil {
		return err
	}
	if _, err := w.Write(line); err != nil {
		return err
	}
	for batch := range slices.Chunk(summary.Processes, batchProcesses) {
		lines, errs := make([][]byte, len(batch)), make([]error, len(batch))
		parallel.Each(len(batch), func(i int) { lines[i], errs[i] = encode(storeProcess(batch[i])) })
		if err := cmp.Or(errs...); err != nil {
			return err
		}
		for _, line := range lines {
			if _, err := w.Write(line); err != nil {
				return err
			}
		}
	}
	return nil
}
