package scan

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"

	json "github.com/go-json-experiment/json/v1"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

func documentsOf(t interface{ Fatal(...any) }, text string) parsed.Documents {
	return documentsAt(t, "in.txt", text)
}

func documentsAt(t interface{ Fatal(...any) }, path, text string) parsed.Documents {
	contents, err := Read(context.Background(), path, strings.NewReader(text), func(*Record) {})
	if err != nil {
		t.Fatal(err)
	}
	return contents.Documents
}

// sameFacts compares what was read, and not where it stood.
var sameFacts = cmp.Options{
	cmpopts.IgnoreTypes(parse.Line{}), cmpopts.IgnoreFields(parsed.Event{}, "Day", "RepeatsOver"), cmpopts.EquateEmpty(),
}

func wantFacts[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, sameFacts); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func wantProblem(t *testing.T, docs parsed.Documents, words string) {
	t.Helper()
	if !slices.ContainsFunc(docs.Problems, func(p parsed.Problem) bool { return strings.Contains(p.Cause, words) }) {
		t.Errorf("no problem says %q: %v", words, docs.Problems)
	}
}

// documentSamples holds one clean text of each format.
var documentSamples = map[string]string{
	"tests": sampleRun(parse.AllReduce, 4).String(), "tests-json": sampleReport, "rccl-json": sampleRCCLRecords,
	"topology": sampleTopology, "graph": sampleGraph, "matrix": sampleMatrix, "p2p": sampleP2P, "rocm-smi": sampleROCm,
	"gpus": sampleSMI + sampleQuery, "nvlink": sampleNVLink, "lspci": samplePCI, "ports": sampleIbstat + sampleIbstatus + sampleDevinfo,
	"all-reduce-bench": sampleBench, "perftest": samplePerftest, "p2p-test": sampleP2PTest, "nvbandwidth": sampleNVBandwidth,
	"host": sampleHost, "shell": sampleScript, "events": sampleCrash, "ras": sampleRAS, "ras-json": sampleRASJSON,
}

// lineChanges are things that happen to every line of a text on its way into a ticket.
var lineChanges = map[string]func(string) string{
	"srun":       func(line string) string { return " 12: " + line },
	"torchrun":   func(line string) string { return "[default0]:" + line },
	"kubectl":    func(line string) string { return "[pod/trainer-0/main] " + line },
	"cri":        func(line string) string { return "2031-04-05T06:07:08.123456789Z stdout F " + line },
	"actions":    func(line string) string { return "2031-04-05T06:07:08.1234567Z " + line },
	"quoted":     func(line string) string { return "> " + line },
	"indented":   func(line string) string { return "    " + line },
	"crlf":       func(line string) string { return line + "\r" },
	"trailing":   func(line string) string { return line + "  " },
	"colour":     func(line string) string { return "\x1b[32m" + line + "\x1b[0m" },
	"no tabs":    func(line string) string { return strings.ReplaceAll(line, "\t", "    ") },
	"spaced out": func(line string) string { return line + "\n" },
	"log between": func(line string) string {
		return line + "\nbox9:41:41 [0] NCCL INFO Connected all rings"
	},
}

func changeLines(text string, change func(string) string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = change(line)
	}
	return strings.Join(lines, "\n")
}

// The text of an event is kept as written, and a prefix may bring a time.
var sameEvents = cmp.Options{sameFacts, cmpopts.IgnoreFields(parsed.Event{}, "Time")}

func TestDocumentsSurviveEachChange(t *testing.T) {
	for name, sample := range documentSamples {
		want := documentsOf(t, sample)
		if len(want.Kinds) == 0 || len(want.Problems) > 0 {
			t.Fatalf("%s: kinds %v, problems %v", name, want.Kinds, want.Problems)
		}
		for how, change := range lineChanges {
			if diff := cmp.Diff(want, documentsOf(t, changeLines(sample, change)), sameEvents); diff != "" {
				t.Errorf("%s, %s (-want +got):\n%s", name, how, diff)
			}
		}
	}
}

func TestDocumentsAreFoundAmongOthers(t *testing.T) {
	prose := []string{"Hello,", "It was fine last week on GPU0 and GPU1.", "```", "", "step 41 loss 2.125 lr 0.0003 took 1.50 s", "Is NCCL_ALGO=Ring the default?"}
	names := []string{"tests", "topology", "graph", "matrix", "p2p", "rocm-smi", "gpus", "lspci", "ports", "host", "ras"}
	seeded(t, func(t *rapid.T) {
		chosen := rapid.SliceOfNDistinct(rapid.SampledFrom(names), 1, 4, rapid.ID).Draw(t, "formats")
		var clean, pasted strings.Builder
		for _, name := range chosen {
			clean.WriteString(documentSamples[name])
			pasted.WriteString(strings.Join(rapid.SliceOfN(rapid.SampledFrom(prose), 0, 4).Draw(t, "prose"), "\n") + "\n" + documentSamples[name])
		}
		how := rapid.SampledFrom(slices.Sorted(maps.Keys(lineChanges))).Draw(t, "change")
		got := documentsOf(t, changeLines(pasted.String(), lineChanges[how]))
		if diff := cmp.Diff(documentsOf(t, clean.String()), got, sameEvents); diff != "" {
			t.Fatalf("(-want +got):\n%s", diff)
		}
		for _, name := range chosen {
			for _, kind := range documentsOf(t, documentSamples[name]).Kinds {
				if !slices.Contains(got.Kinds, kind) {
					t.Fatalf("%s was lost", kind)
				}
			}
		}
	})
}

// seeded runs a property on the same examples every time.
func seeded(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if err := flag.Set("rapid.seed", "7"); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, property)
}

func TestListingsOfTwoTasksStayApart(t *testing.T) {
	other := strings.NewReplacer("NV12", "NV4", "Rate: 400", "Rate: 100", "x16", "x8")
	for _, sample := range []string{sampleMatrix, sampleIbstat, samplePCI, sampleTopology} {
		var mixed strings.Builder
		for line := range strings.Lines(sample) {
			mixed.WriteString("0: " + line + "1: " + other.Replace(line))
		}
		got, want := documentsOf(t, mixed.String()), documentsOf(t, sample+other.Replace(sample))
		anyOrder := cmp.Options{sameFacts,
			cmpopts.SortSlices(func(a, b parsed.Port) bool {
				return fmt.Sprint(a.Device, a.Number, a.Gbps) < fmt.Sprint(b.Device, b.Number, b.Gbps)
			}),
			cmpopts.SortSlices(func(a, b parsed.PCIDevice) bool {
				return fmt.Sprint(a.Address, a.Capable.Width) < fmt.Sprint(b.Address, b.Capable.Width)
			})}
		if diff := cmp.Diff(want, got, anyOrder); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}

func TestProseAroundADocumentChangesNothing(t *testing.T) {
	for name, sample := range documentSamples {
		want, got := documentsOf(t, "\n"+sample), documentsOf(t, "some words\n"+sample+"more words\n")
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

const applicationLog = `2031-04-05 06:07:08,123 INFO [rank 3] step 1200/50000 | loss 2.3125 | lr 3.0e-04 | grad_norm 0.91 | 41230 tokens/s
[rank3]: loading shard 17 of 64 from /data/checkpoints/run-41/model-00017.safetensors as torch.float32
Epoch 3:  41%|████      | 512/1250 [03:11<04:35,  2.68it/s, loss=0.412, acc=0.873]
INFO:     10.0.4.17:50112 - "POST /v1/completions HTTP/1.1" 200 OK
<system>You are a helpful assistant.</system> The GPU0 fan is loud, and 2 4 float sums are double.
{"start_time": "2031-04-05", "end_time": "2031-04-06", "accuracy": 0.91}
`

func TestApplicationOutputIsNoDocument(t *testing.T) {
	wantFacts(t, documentsOf(t, applicationLog), parsed.Documents{})
}

func TestKeywordsAreFoundAtEveryOffset(t *testing.T) {
	for i, format := range lineFormats {
		for _, word := range format.Keywords {
			for _, before := range []string{"", "x", "xx", "xxx"} {
				if word.Confirm == nil && formatKeywords.Match([]byte(before+word.Text))&(1<<i) == 0 {
					t.Errorf("%q was missed after %q", word.Text, before)
				}
			}
		}
	}
}

func TestWhatIsKeptIsBounded(t *testing.T) {
	d := newLineReader("in.txt")
	d.input.Spend(192<<20-10*format.RecordOverhead, parse.Line{})
	for i := range 100 {
		d.feed(i+1, fmt.Appendf(nil, "[rank%d]: RuntimeError: CUDA error: unspecified launch failure", i), false)
	}
	docs := d.close()
	if n := len(docs.Events); n == 0 || n > 10 {
		t.Errorf("kept %d events", n)
	}
	wantProblem(t, docs, "limit of 192 MiB")
}

func BenchmarkApplicationLine(b *testing.B) {
	lines := bytes.Split([]byte(applicationLog), []byte("\n"))[:4]
	b.Run("feed", func(b *testing.B) {
		d := newLineReader("in.txt")
		for i := 0; b.Loop(); i++ {
			d.feed(i, lines[i%len(lines)], false)
		}
	})
	b.Run("two-regexps", func(b *testing.B) {
		banner, columns := regexp.MustCompile(`nThread\s+\d+\s+nGpus`), regexp.MustCompile(`\bsize\W+count\W+type\b`)
		for i := 0; b.Loop(); i++ {
			banner.Match(lines[i%len(lines)])
			columns.Match(lines[i%len(lines)])
		}
	})
}

func BenchmarkDeviceLine(b *testing.B) {
	for _, prefix := range []string{"", "  0: "} {
		b.Run(fmt.Sprintf("prefix=%q", prefix), func(b *testing.B) {
			lines := bytes.Split([]byte(changeLines(sampleRun(parse.AllReduce, 4096).devices(), func(line string) string { return prefix + line })), []byte("\n"))
			for b.Loop() {
				d := newLineReader("in.txt")
				for i, line := range lines {
					d.feed(i+1, line, false)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(lines)), "ns/line")
		})
	}
}

func fuzzDocuments(f *testing.F, names ...string) {
	for _, name := range names {
		f.Add(documentSamples[name])
	}
	f.Fuzz(func(t *testing.T, text string) {
		lines := strings.Split(text, "\n")
		d := newLineReader("in.txt")
		for i, line := range lines {
			d.feed(i+1, []byte(line), strings.HasSuffix(line, "1"))
		}
		docs := d.close()
		if _, err := json.Marshal(docs); err != nil {
			t.Fatalf("a figure is not finite: %v", err)
		}
		checkEvidence(t, reflect.ValueOf(docs), lines)
		for _, matrix := range docs.Matrices {
			if n := len(matrix.GPUs) + len(matrix.NICs); len(matrix.GPUs) == 0 || len(matrix.Cells) != n || len(matrix.Cells[n-1]) != n {
				t.Fatalf("the matrix is not square: %+v", matrix)
			}
		}
		for _, table := range docs.Tables {
			ascending := slices.IsSortedFunc(table.Rows, func(a, b parsed.Row) int { return int(min(max(a.Bytes-b.Bytes, -1), 1)) })
			if !ascending || table.Ranks < 0 || table.Ranks > parsed.MaxRanks || table.Groups < 1 {
				t.Fatalf("impossible table: %+v", table)
			}
		}
	})
}

// checkEvidence checks that every Line quotes the line that it names, without control characters.
func checkEvidence(t *testing.T, value reflect.Value, lines []string) {
	if !value.IsValid() || !value.CanInterface() {
		return
	}
	switch value.Kind() {
	case reflect.Pointer:
		checkEvidence(t, value.Elem(), lines)
	case reflect.Slice:
		for i := range value.Len() {
			checkEvidence(t, value.Index(i), lines)
		}
	case reflect.Struct:
		if line, ok := value.Interface().(parse.Line); ok && line.Seen() {
			steers := strings.ContainsFunc(line.Text, func(r rune) bool { return r != '\t' && unicode.IsControl(r) })
			if steers || !strings.Contains(strings.ToValidUTF8(lines[line.Number-1], "\ufffd"), line.Text) {
				t.Fatalf("line %d does not hold %q", line.Number, line.Text)
			}
		}
		for i := range value.NumField() {
			checkEvidence(t, value.Field(i), lines)
		}
	}
}

func FuzzTestsTable(f *testing.F)   { fuzzDocuments(f, "tests") }
func FuzzTestsJSON(f *testing.F)    { fuzzDocuments(f, "tests-json", "rccl-json") }
func FuzzXML(f *testing.F)          { fuzzDocuments(f, "topology", "graph") }
func FuzzMatrix(f *testing.F)       { fuzzDocuments(f, "matrix", "p2p", "rocm-smi") }
func FuzzHostListings(f *testing.F) { fuzzDocuments(f, "gpus", "nvlink", "lspci", "ports", "host") }
func FuzzCommands(f *testing.F)     { fuzzDocuments(f, "shell") }
func FuzzEvents(f *testing.F)       { fuzzDocuments(f, "events", "ras", "ras-json") }
