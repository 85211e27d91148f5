package input

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/mholt/archives"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/ncclscope/ncclscope/fixtures"
	"github.com/ncclscope/ncclscope/internal/summary"
	"github.com/ncclscope/ncclscope/parse"
)

const sampleLog = "kite1:5:5 [0] NCCL INFO Using network IB\nnaïve text\nkite1:5:5 [0] NCCL INFO Connected all rings\n"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func compressed(format archives.Compressor, content string) string {
	var out strings.Builder
	w := must(format.OpenWriter(&out))
	must(io.WriteString(w, content))
	must(0, w.Close())
	return out.String()
}

// tarred and zipped take names and contents in turn.
func tarred(members ...string) string {
	var out strings.Builder
	w := tar.NewWriter(&out)
	for member := range slices.Chunk(members, 2) {
		must(0, w.WriteHeader(&tar.Header{Name: member[0], Size: int64(len(member[1]))}))
		must(io.WriteString(w, member[1]))
	}
	must(0, w.Close())
	return out.String()
}

func zipped(members ...string) string {
	var out strings.Builder
	w := zip.NewWriter(&out)
	for member := range slices.Chunk(members, 2) {
		must(io.WriteString(must(w.Create(member[0])), member[1]))
	}
	must(0, w.Close())
	return out.String()
}

func logIn(e encoding.Encoding) string { return must(e.NewEncoder().String(sampleLog)) }

func folderWith(t *testing.T, files ...string) Options {
	dir := t.TempDir()
	for file := range slices.Chunk(files, 2) {
		path := filepath.Join(dir, file[0])
		must(0, os.MkdirAll(filepath.Dir(path), 0o777))
		must(0, os.WriteFile(path, []byte(file[1]), 0o666))
	}
	return Options{Dir: dir}
}

// outcome lists the files read with their counts of NCCL lines, and then the complaints.
func outcome(t *testing.T, options Options, paths ...string) string {
	summaries, skipped, err := Read(t.Context(), paths, options)
	var lines []string
	for _, summary := range summaries {
		lines = append(lines, fmt.Sprintf("%s %d", summary.Input.Path, summary.Input.NCCLLines))
		for _, problem := range summary.Input.Documents.Problems {
			lines = append(lines, "problem: "+problem.Cause)
		}
	}
	for _, file := range skipped {
		lines = append(lines, "skipped "+file.Error())
	}
	if err != nil {
		lines = append(lines, "error "+err.Error())
	}
	return filepath.ToSlash(strings.Join(lines, "\n"))
}

func want(t *testing.T, got, want string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestEveryWrappingGivesTheSameText(t *testing.T) {
	gz := func(text string) string { return compressed(archives.Gz{}, text) }
	for _, c := range []struct{ name, content, member string }{
		{"plain", sampleLog, ""},
		{"byte order mark", logIn(unicode.UTF8BOM), ""},
		{"UTF-16LE", logIn(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)), ""},
		{"UTF-16BE in gzip", gz(logIn(unicode.UTF16(unicode.BigEndian, unicode.UseBOM))), ""},
		{"gzip in two parts", gz(sampleLog[:20]) + gz(sampleLog[20:]), ""},
		{"zstd", compressed(archives.Zstd{}, sampleLog), ""},
		{"xz", compressed(archives.Xz{}, sampleLog), ""},
		{"bzip2", compressed(archives.Bz2{}, sampleLog), ""},
		{"lz4", compressed(archives.Lz4{}, sampleLog), ""},
		{"tar", tarred("./logs/a.log", sampleLog, "logs/._a.log", "\x00\x05"), "/logs/a.log"},
		{"tar.zst", compressed(archives.Zstd{}, tarred("../a.gz", gz(sampleLog))), "/a.gz"},
		{"zip", zipped(`logs\a.log`, sampleLog, "__MACOSX/a.log", "x", "report.html", "<!doctype html><!-- ncclscope-report -->"), "/logs/a.log"},
		{"zip in tar.gz", gz(tarred("b.zip", zipped("a.log", sampleLog))), "/b.zip/a.log"},
	} {
		for _, path := range []string{"job.txt", "-"} {
			t.Run(c.name+" from "+path, func(t *testing.T) {
				options := folderWith(t, "job.txt", c.content)
				options.Stdin = strings.NewReader(c.content)
				want(t, outcome(t, options, path), path+c.member+" 2")

				options.Stdin = strings.NewReader(c.content)
				var walked string
				must(Walk(t.Context(), []string{path}, options, func(name string, text io.Reader) error {
					walked += name + "\n" + string(must(io.ReadAll(text)))
					return nil
				}))
				want(t, walked, path+c.member+"\n"+sampleLog)
			})
		}
	}
}

func TestAnyStackOfWrappingsGivesTheSameInput(t *testing.T) {
	var job strings.Builder
	must(0, errors.Join(fixtures.Job{}.WriteLog(&job), fixtures.Job{}.WriteMatrix(&job), fixtures.Job{}.WriteTopology(&job)))
	read := func(content string) summary.Input {
		summaries, _, err := Read(t.Context(), []string{"-"}, Options{Stdin: strings.NewReader(content)})
		return *must(summaries, err)[0].Input
	}
	clean := read(job.String())
	if len(clean.Kinds) != 4 {
		t.Fatalf("the job has only %v", clean.Kinds)
	}
	encodings := []encoding.Encoding{encoding.Nop, unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM)}
	wrappings := []func(string) string{
		func(s string) string { return compressed(archives.Gz{}, s) }, func(s string) string { return compressed(archives.Lz4{}, s) },
		func(s string) string { return tarred("a", s) }, func(s string) string { return zipped("a", s) },
	}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 8 {
		content := strings.ReplaceAll(job.String(), "\n", []string{"\n", "\r\n"}[random.IntN(2)])
		content = must(encodings[random.IntN(len(encodings))].NewEncoder().String(content))
		for range random.IntN(maxLayers + 1) {
			content = wrappings[random.IntN(len(wrappings))](content)
		}
		if diff := cmp.Diff(clean, read(content), cmpopts.IgnoreFields(summary.Input{}, "Path"), cmpopts.IgnoreFields(parse.Line{}, "Path")); diff != "" {
			t.Fatalf("example %d (-want +got):\n%s", i, diff)
		}
	}
}

func TestFoldersAreReadInOrderAndOnce(t *testing.T) {
	options := folderWith(t, "logs/b.log", sampleLog, "logs/a/c.log", sampleLog, "logs/.git/d.log", sampleLog, "z.log", sampleLog)
	if err := os.Symlink("..", filepath.Join(options.Dir, "logs", "loop")); err != nil {
		t.Log("no links here:", err)
	}
	want(t, outcome(t, options, "z.log", "logs", "./logs/b.log"), "z.log 2\nlogs/a/c.log 2\nlogs/b.log 2")
}

func TestBadFilesAreNamedWithTheirCause(t *testing.T) {
	nested := sampleLog
	for range maxLayers + 1 {
		nested = compressed(archives.Gz{}, nested)
	}
	corrupt := []byte(compressed(archives.Gz{}, sampleLog))
	corrupt[len(corrupt)-6]++
	for content, cause := range map[string]string{
		"":       errEmpty.Error(),
		"\ufeff": errEmpty.Error(),
		"\x7fELF\x02\x01\x01\x00\x00\x00\x03\x00" + sampleLog:         errBinary.Error(),
		logIn(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)): errBinary.Error(),
		"Dear all,\nlunch is at noon.\n":                              ErrUnrelated.Error(),
		`{"generator": "ncclscope-report"}`:                           errReport.Error(),
		`<system version="1">`:                                        "line 1: the <system> XML was passed over: it ends before </system>",
		nested:                                                        "archives and compression are nested more than 6 deep, which is the limit",
		string(corrupt):                                               "the data is damaged: gzip: invalid checksum",
		zipped("logs/", ""):                                           "the archive holds no files",
	} {
		options := folderWith(t, "bad", content, "good", sampleLog)
		want(t, outcome(t, options, "bad"), "error bad: "+cause)
		want(t, outcome(t, options, "bad", "good"), "good 2\nskipped bad: "+cause)
	}
	if _, _, err := Read(t.Context(), []string{"absent"}, folderWith(t)); !errors.Is(err, os.ErrNotExist) || !strings.HasPrefix(err.Error(), "absent: ") {
		t.Errorf("a missing file gives %v", err)
	}
	want(t, outcome(t, folderWith(t), "."), "error .: the folder holds no files")
}

func TestOwnOutputInAFolderIsPassedOver(t *testing.T) {
	want(t, outcome(t, folderWith(t, "job.log", sampleLog, "a.json", "{\n  \"schema\": 1,\n"+sampleLog, "b.md", "<!-- ncclscope-report -->\n"+sampleLog), "."), "job.log 2")
}

func TestADigestStandsForItsFiles(t *testing.T) {
	summaries, _, err := Read(t.Context(), []string{"."}, folderWith(t, "a.log", sampleLog, "b.log", sampleLog))
	var digest strings.Builder
	if err := errors.Join(err, summary.WriteDigest(&digest, summaries)); err != nil {
		t.Fatal(err)
	}
	want(t, outcome(t, folderWith(t, "all.tar", tarred("digest", digest.String())), "all.tar"), "a.log 2\nb.log 2")
}

func TestADumpInACollectedFolderHasItsHost(t *testing.T) {
	const dump = `<system version="1"><cpu/></system>`
	summaries, _, err := Read(t.Context(), []string{"."},
		folderWith(t, "kite1/modules.txt", "# ncclscope collect on kite1: lsmod\n", "kite1/topo.xml", dump, "other/topo.xml", dump))
	if err != nil || len(summaries) != 2 {
		t.Fatal(len(summaries), err)
	}
	want(t, summaries[0].Input.Documents.Host+","+summaries[1].Input.Documents.Host, "kite1,")
}

func TestHolesDoNotMakeALogBinary(t *testing.T) {
	want(t, outcome(t, folderWith(t, "a", sampleLog+strings.Repeat("\x00", 9000)+"\n"+sampleLog), "a"), "a 4")
}

func TestATracebackCountsOnlyBesideAJob(t *testing.T) {
	options := folderWith(t, "rank3.err", "KeyError: 'labels'\n", "job.log", sampleLog)
	want(t, outcome(t, options, "rank3.err"), "error rank3.err: "+ErrUnrelated.Error())
	want(t, outcome(t, options, "."), "job.log 2\nrank3.err 0")
}

func TestManyUnrelatedFilesAreCounted(t *testing.T) {
	files := []string{"job.log", sampleLog}
	for i := range 50 {
		files = append(files, fmt.Sprint("notes", i), "hello")
	}
	got := outcome(t, folderWith(t, files...), ".")
	if strings.Count(got, "skipped") != 20 || !strings.HasSuffix(got, "(and 30 more files are empty, binary or unrelated)") {
		t.Error(got)
	}
}

func TestACutFileIsReadAsFarAsItGoes(t *testing.T) {
	whole := compressed(archives.Gz{}, sampleLog)
	want(t, outcome(t, folderWith(t, "a.gz", whole[:len(whole)-4]), "a.gz"), "a.gz 2\nproblem: the compressed data is cut short; the part before the cut was read")
}

func TestExpansionIsLimited(t *testing.T) {
	bomb := strings.Repeat(compressed(archives.Zstd{}, strings.Repeat(strings.Repeat("x", 1023)+"\n", 4<<10)), 4096) // 16 GiB
	var size int64
	_, err := Walk(t.Context(), []string{"a"}, folderWith(t, "a", bomb), func(_ string, text io.Reader) (err error) {
		size, err = io.Copy(io.Discard, text)
		return err
	})
	if err == nil || !strings.Contains(err.Error(), "500 times") || size > 1<<30 {
		t.Errorf("%d bytes were unpacked, and then: %v", size, err)
	}
}

func TestCancellation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, _, err := Read(ctx, []string{"a"}, folderWith(t, "a", sampleLog)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// terminal holds up a read until something has been drawn on it.
type terminal struct {
	shown bytes.Buffer
	drawn chan struct{}
	once  sync.Once
}

func (t *terminal) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte("Reading")) {
		t.once.Do(func() { close(t.drawn) })
	}
	return t.shown.Write(p)
}

func TestProgressIsShownAndCleared(t *testing.T) {
	defer func(interval time.Duration) { progressInterval = interval }(progressInterval)
	progressInterval = time.Millisecond
	screen := &terminal{drawn: make(chan struct{})}
	slow := io.MultiReader(strings.NewReader(sampleLog), readerFunc(func([]byte) (int, error) {
		<-screen.drawn
		return 0, io.EOF
	}))
	want(t, outcome(t, Options{Stdin: slow, Progress: screen}, "-"), "- 2")
	if shown := screen.shown.String(); !strings.HasSuffix(shown, " \r") {
		t.Errorf("the bar was left on the screen: %q", shown)
	}
}

func FuzzContainers(f *testing.F) {
	for _, seed := range []string{sampleLog, compressed(archives.Gz{}, tarred("a", sampleLog)), zipped("a", sampleLog), tarred("a", sampleLog),
		compressed(archives.Zstd{}, sampleLog), compressed(archives.Xz{}, sampleLog)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		summaries, _, err := Read(t.Context(), []string{"-"}, Options{Stdin: strings.NewReader(content)})
		if (err == nil) == (len(summaries) == 0) {
			t.Fatalf("%d summaries and error %v", len(summaries), err)
		}
	})
}
