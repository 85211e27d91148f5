package input

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const pairTable = `# nThread 1 nGpus 1 minBytes 1048576 maxBytes 1048576 step: 2(factor) warmup iters: 5 iters: 20 validation: 1
#  Rank  0 Group  0 Pid     70 on   fern01 device  0 [0x07] NVIDIA A100-SXM4-40GB
#  Rank  1 Group  0 Pid     71 on   fern01 device  1 [0x0f] NVIDIA A100-SXM4-40GB
#  Rank  2 Group  0 Pid     80 on   fern02 device  0 [0x07] NVIDIA A100-SXM4-40GB
#  Rank  3 Group  0 Pid     81 on   fern02 device  1 [0x0f] NVIDIA A100-SXM4-40GB
     1048576        262144     float     sum      -1    104.9   10.00   15.00      0    104.9   10.00   15.00      0
# Out of bounds values : 0 OK
`

// layOut writes files, folders (a name that ends in a slash) and links (a content that starts with an arrow).
func layOut(t *testing.T, entries map[string]string) Options {
	t.Helper()
	dir := t.TempDir()
	for name, content := range entries {
		path := filepath.Join(dir, name)
		err := os.MkdirAll(filepath.Dir(path), 0o700)
		switch target, isLink := strings.CutPrefix(content, "-> "); {
		case strings.HasSuffix(name, "/"):
			err = os.Mkdir(path, 0o700)
		case isLink:
			err = os.Symlink(target, path)
		case err == nil:
			err = os.WriteFile(path, []byte(content), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return Options{Dir: dir}
}

func TestWhatCouldBeARunIsNoClutter(t *testing.T) {
	const picture = "\x89PNG\r\n\x1a\n\x00\x00\x00\x0d\x01\x02"
	for name, c := range map[string]struct {
		entries map[string]string
		want    []string
	}{
		"clutter":          {map[string]string{"job.log": pairTable, "job.err": "", "plot.png": picture, "notes.txt": "hello", "tmp/": ""}, nil},
		"an empty run":     {map[string]string{"pair1.log": pairTable, "pair2.log": "", "pair2.err": ""}, []string{"pair2.log"}},
		"an empty log":     {map[string]string{"job.log": pairTable, "second.log": "", "stderr.log": ""}, []string{"second.log"}},
		"another test":     {map[string]string{"all_reduce.txt": pairTable, "alltoall.txt": "no\n"}, []string{"alltoall.txt"}},
		"another folder":   {map[string]string{"a/out": pairTable, "b/out": ""}, []string{"b/out"}},
		"an empty folder":  {map[string]string{"run1/out": pairTable, "run2/": ""}, []string{"run2"}},
		"a damaged log":    {map[string]string{"job.out": pairTable, "second.log": picture}, []string{"second.log"}},
		"a file each rank": {map[string]string{"t0.out": pairTable, "t1.out": "", "t2.out": "", "t3.out": ""}, nil},
		"a file each host": {map[string]string{"fern01.out": pairTable, "fern02.out": ""}, nil},
		"a broken link":    {map[string]string{"job.log": pairTable, "more": "-> gone"}, []string{"more"}},
	} {
		_, skipped, err := Read(t.Context(), []string{"."}, layOut(t, c.entries))
		var got []string
		for _, file := range skipped {
			if !file.Clutter {
				got = append(got, filepath.ToSlash(file.Path))
			}
		}
		if err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q (%v)", name, got, c.want, err)
		}
	}
}

func TestLinksToFoldersAreFollowedOnce(t *testing.T) {
	options := layOut(t, map[string]string{
		"runs/z/job.log": pairTable, "runs/latest": "-> z", "runs/up": "-> ..", "runs/b": "-> ../store/b",
		"store/b/job.log": pairTable, "store/b/back": "-> ../../runs", "store/c/job.log": pairTable,
	})
	summaries, skipped, err := Read(t.Context(), []string{"runs"}, options)
	var got []string
	for _, summary := range summaries {
		got = append(got, filepath.ToSlash(summary.Input.Path))
	}
	if want := []string{"runs/z/job.log", "runs/b/job.log"}; err != nil || len(skipped) > 0 || !slices.Equal(got, want) {
		t.Errorf("got %q, want %q (%v, %v)", got, want, skipped, err)
	}
}
