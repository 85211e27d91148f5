package parsed_test

import (
	"testing"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

func TestVersionNamed(t *testing.T) {
	for name, want := range map[string]string{
		"2.21.5": "2.21.5", "2.21": "2.21.0", "v2.9.9-1": "2.9.9", "2.27.7+cuda12.9": "2.27.7", "2.28.3.": "2.28.3",
	} {
		if got, ok := parsed.VersionNamed(name); !ok || got.String() != want {
			t.Errorf("VersionNamed(%q) = %s, %t; want %s", name, got, ok, want)
		}
	}
	for _, name := range []string{"", "2", "two.one", "2.100.1", "0.0", "2..1"} {
		if got, ok := parsed.VersionNamed(name); ok {
			t.Errorf("VersionNamed(%q) = %s, want none", name, got)
		}
	}
}

func TestNamesInAnySpelling(t *testing.T) {
	for _, name := range []string{"all_reduce", "AllReduce", "all-reduce", "all_reduce_perf"} {
		if got, _ := parsed.CollectiveNamed(name); got != parse.AllReduce {
			t.Errorf("CollectiveNamed(%q) = %q", name, got)
		}
	}
	if got, _ := parsed.AlgorithmNamed("NVLS_TREE"); got != parse.NVLSTree {
		t.Errorf("AlgorithmNamed(NVLS_TREE) = %q", got)
	}
	if got, ok := parsed.ProtocolNamed("LL64"); ok {
		t.Errorf("ProtocolNamed(LL64) = %q, want none", got)
	}
}
