package input

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestDocumentationIsNoJob(t *testing.T) {
	const quotes = "If it fails with\n\n```\nkite1:5:5 [0] init.cc:1 NCCL WARN Duplicate GPU detected\nRuntimeError: CUDA error: out of memory\n```\n"
	folder := t.TempDir()
	in := func(name string) string { return filepath.Join(folder, name) }
	for name, text := range map[string]string{"job.log": sampleLog, "README.txt": quotes, "notes.md": quotes} {
		must(0, os.WriteFile(in(name), []byte(text), 0o600))
	}
	for _, c := range []struct{ paths, read []string }{
		{[]string{folder}, []string{in("job.log")}},
		{[]string{in("job.log"), in("notes.md")}, []string{in("job.log"), in("notes.md")}}, // a ticket, with its attachment
		{[]string{in("README.txt")}, nil},
	} {
		summaries, skipped, err := Read(t.Context(), c.paths, Options{})
		var read []string
		for _, s := range summaries {
			read = append(read, s.Input.Path)
		}
		if !slices.Equal(read, c.read) || c.read == nil && !errors.Is(err, errDocumentation) {
			t.Errorf("%v: read %v, want %v; the error is %v", c.paths, read, c.read, err)
		}
		if slices.ContainsFunc(skipped, func(s Skipped) bool { return !s.Clutter }) {
			t.Errorf("%v: documentation must not keep the gate from deciding: %v", c.paths, skipped)
		}
	}
}
