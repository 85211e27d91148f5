package unwrap_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/ncclscope/ncclscope/internal/unwrap"
)

type unwrapped struct {
	text, losses string
	renumbered   bool
}

func read(t testing.TB, file string) unwrapped {
	t.Helper()
	text, err := unwrap.Open(strings.NewReader(file))
	if err != nil {
		t.Fatal(err)
	}
	defer text.Close()
	all, err := io.ReadAll(text)
	if err != nil {
		t.Fatal(err)
	}
	return unwrapped{string(all), strings.Join(text.Losses(), "\n"), text.Renumbered}
}

func TestExports(t *testing.T) {
	for _, c := range []struct {
		name, file string
		want       unwrapped
	}{
		{"lines keep their numbers", "[\n{\"time\": 5,\n\"log\": \"a\\nb\"},\n{\"time\": 6, \"log\": \"c\"}]", unwrapped{text: "\n\na\rb\nc\n"}},
		{"a cell of several lines", "time,message\n5,\"a\n\"\"b\"\"\"\n6,c\n", unwrapped{text: "\na\n\"b\"\nc\n"}},
		{"an unquoted last column", "time,message\n5,a, b\n", unwrapped{text: "\na, b\n"}},
		{"one line", `[{"time":5,"log":"a"},{"time":6,"log":"b"}]`, unwrapped{text: "a\nb\n", renumbered: true}},
		{"in no order", "time,line\n7,c\n5,a\n8,d\n6,b\n", unwrapped{text: "a\nb\nc\nd\n", renumbered: true}},
		{"fractions of seconds", "time,line\n1900000001.5,c\n1900000001.25,b\n1900000001,a\n", unwrapped{text: "a\nb\nc\n", renumbered: true}},
		{"several pods", "time,pod,line\n5,x,a\n6,y,b\n", unwrapped{text: "\n[pod/stream1] a\n[pod/stream2] b\n"}},
		{"plain lines between records", "{\"time\":5,\"msg\":\"a\"}\n[rank0]: b\n{\"loss\":2}\n", unwrapped{text: "a\n[rank0]: b\n{\"loss\":2}\n"}},
		{"text after a document", "{\n\"time\":5,\"msg\":\"a\"}\n[rank0]: b\n", unwrapped{text: "\na\n[rank0]: b\n"}},
		{"below its command", "$ gcloud logging read\n[\n{\"time\":5,\"msg\":\"a\u00a0b\"}]\n", unwrapped{text: "$ gcloud logging read\n\na b\n"}},
		{"a traceback in a field", "{\"time\":5,\"msg\":\"a\",\"exc_info\":\"b\\nc\"}\n", unwrapped{text: "a\rb\rc\n"}},
		{"a notebook's commands", "{\"cells\":[{\"cell_type\":\"code\",\"source\":[\n\"%env NCCL_ALGO=Ring\\n\",\n\"!ibstat\"]}]}",
			unwrapped{text: "\nexport NCCL_ALGO=Ring\nibstat\n"}},
		{"cut short", "[\n{\"time\":5,\"log\":\"a\"},\n{\"time\":6,\"log\":\"b",
			unwrapped{text: "\na\n", losses: "the export's JSON is cut short or damaged at line 3; the part before that was read"}},
	} {
		if got := read(t, c.file); got != c.want {
			t.Errorf("%s: got %#v, want %#v", c.name, got, c.want)
		}
	}
}

func TestOtherTextIsLeftAlone(t *testing.T) {
	files := []string{
		"{\"message\": \"no export\"}\nplain\n",
		`{"log":"a\n","stream":"stdout","time":"2031-04-05T06:07:08Z"}` + "\n",
		"index, name, pstate\n0, NVIDIA L4, P0\n",
		"make 2>&1 && curl 'x?a=1&copy=2'\n",
		"\r 10%|#  | 1/10\r 20%|## | 2/10\r 30%|###| 3/10",
		"use_bias ...... True\nuse_gelu ...... True\nuse_rope ...... True\n" + strings.Repeat("x", 50),
	}
	// Any stretch of a log could be pasted, and none is wrapped.
	lines, random := linesOf(t, "no-gdr"), rand.New(rand.NewPCG(1, 2))
	for range 300 {
		start := random.IntN(len(lines))
		stretch := slices.Clone(lines[start:min(len(lines), start+2+random.IntN(40))])
		stretch = slices.Insert(stretch, random.IntN(len(stretch)), "epoch 3: loss 0.52")
		files = append(files, strings.Join(stretch, "\n"))
	}
	for _, file := range files {
		if got := read(t, file); got != (unwrapped{text: file}) {
			t.Errorf("%q became %#v", file, got)
		}
	}
}

func TestLongPasteKeepsItsLinesAndTheirNumbers(t *testing.T) {
	lines := slices.Repeat(linesOf(t, "healthy"), 20)
	lines[len(lines)/2] = ""
	wrap := atColumn(80, false)
	got, number := strings.Split(read(t, each(lines, wrap)).text, "\n"), 0
	for _, line := range lines {
		if got[number] != line {
			t.Fatalf("line %d is %q, want %q", number+1, got[number], line)
		}
		number += 1 + strings.Count(wrap(line), "\n")
	}
}

func TestVeryLongLineInAPaste(t *testing.T) {
	long := strings.Repeat("x", 700<<10)
	if got := read(t, "a -&gt; b\n"+long+"\nc -&gt; d\n").text; got != "a -> b\n"+long+"\nc -> d\n" {
		t.Errorf("got %d bytes that end in %q", len(got), got[len(got)-20:])
	}
}

func TestAFailureToReadIsNoDamage(t *testing.T) {
	broken := errors.New("the disk is gone")
	for name, form := range forms {
		file := form(slices.Repeat(linesOf(t, "healthy"), 8))
		text, err := unwrap.Open(io.MultiReader(strings.NewReader(file[:len(file)-9]), iotest.ErrReader(broken)))
		if err == nil {
			_, err = io.Copy(io.Discard, text)
			text.Close()
		}
		if !errors.Is(err, broken) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestLargeExport(t *testing.T) {
	const rows, rowBytes = 160, 1 << 20
	export := func(step int) io.Reader {
		parts, line := []io.Reader{strings.NewReader("time,message\n")}, strings.Repeat("x", rowBytes-1)+"\n"
		for i := range rows {
			parts = append(parts, strings.NewReader(fmt.Sprint(1000+i*step, ",")), strings.NewReader(line))
		}
		return io.MultiReader(parts...)
	}
	if _, err := unwrap.Open(export(-1)); !errors.Is(err, unwrap.ErrTooLargeToSort) {
		t.Errorf("newest first gave %v", err)
	}
	text, err := unwrap.Open(export(1))
	if err != nil {
		t.Fatal(err)
	}
	defer text.Close()
	if n, err := io.Copy(io.Discard, text); n != 1+rows*rowBytes || err != nil {
		t.Errorf("oldest first gave %d bytes and %v", n, err)
	}
}

// fuzz checks that a text has no more lines than its file unless it is renumbered, and that each quote stands in the file.
func fuzz(f *testing.F, names ...string) {
	lines := linesOf(f, "healthy")
	for _, name := range names {
		f.Add([]byte(forms[name](slices.Concat(lines[1:3], lines[300:304], lines[len(lines)-7:]))))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		text, err := unwrap.Open(bytes.NewReader(file))
		if err != nil {
			t.Fatal(err)
		}
		defer text.Close()
		all, err := io.ReadAll(text)
		if err != nil {
			t.Fatal(err)
		}
		quoter, changed := text.Reader.(unwrap.Quoter)
		if !changed || text.Renumbered || bytes.ContainsAny(file, "\r\x1b") {
			return
		}
		if got, most := bytes.Count(all, []byte{'\n'}), bytes.Count(file, []byte{'\n'})+1; got > most {
			t.Fatalf("%d lines became %d", most, got)
		}
		for i, line := range bytes.Split(all, []byte{'\n'}) {
			if quote := quoter.Quote(i+1, line); !bytes.Contains(file, quote) && !bytes.Contains(quote, []byte{'"'}) {
				t.Fatalf("line %d is quoted as %q", i+1, quote)
			}
		}
	})
}

func FuzzJSONExport(f *testing.F) {
	fuzz(f, "cloudwatch", "cloudwatch insights", "cloud logging", "loki", "journald", "notebook")
}
func FuzzCSVExport(f *testing.F) { fuzz(f, "datadog", "kibana, saved again") }
func FuzzPaste(f *testing.F)     { fuzz(f, "ticket", "mail reply", "trimmed", "returns") }

// BenchmarkPlainFile shows what it costs a file to be found plain.
func BenchmarkPlainFile(b *testing.B) {
	file := strings.Join(linesOf(b, "healthy"), "\n")
	b.SetBytes(int64(len(file)))
	for b.Loop() {
		text, _ := unwrap.Open(strings.NewReader(file))
		text.Close()
	}
}
