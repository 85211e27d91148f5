package ncclscope_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/ncclscope/ncclscope"
)

func TestTheSummaryGivesTheLeastSize(t *testing.T) {
	for log, want := range map[string]string{
		"[rank2]: KeyError: 1\n[rank7]: KeyError: 1\n": "At least 8 ranks",
		"using world size: 16\n[rank7]: KeyError: 1\n": "16 ranks",
		"[rank0]: KeyError: 1\n":                       "",
	} {
		path := filepath.Join(t.TempDir(), "job.err")
		if err := os.WriteFile(path, []byte(log), 0o644); err != nil {
			t.Fatal(err)
		}
		result, err := ncclscope.Analyze(t.Context(), []string{path}, ncclscope.Options{})
		if err != nil {
			t.Fatal(err)
		}
		if result.Summary != want {
			t.Errorf("%q: got %q, want %q", log, result.Summary, want)
		}
	}
}
