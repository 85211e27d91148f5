package flight

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ncclscope/ncclscope/internal/flightgen"
	"github.com/ncclscope/ncclscope/internal/format"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/pickle"
)

// readDump returns a nil dump for a file that is refused or not recognised.
func readDump(name string, data []byte) (*parsed.FlightDump, error) {
	if !recognize(name, data[:min(len(data), format.HeadBytes)]) {
		return nil, errors.New("not recognised")
	}
	in := format.NewInput(name)
	err := read(in, bytes.NewReader(data))
	if len(in.Docs.Flights) == 0 {
		return nil, err
	}
	return in.Docs.Flights[0], err
}

// hungJob has rank 1 stuck before its second step, with rank 0 a few calls further.
func hungJob() flightgen.Job {
	job := flightgen.Job{Tensor: 2, Data: 2, Pipeline: 2, Steps: 2, Microbatches: 1, Layers: 1, SyncEvery: 12}
	job.Faults = []flightgen.Fault{{Kind: flightgen.StuckCPU, Rank: 1, Call: len(job.Step(1))}}
	return job
}

// outline lists each group's counts and unfinished calls.
func outline(dump *parsed.FlightDump) string {
	var groups []string
	for _, g := range dump.Groups {
		text := fmt.Sprintf("%s [%s] %d/%d", g.Description, g.Members, g.Enqueued, g.Finished)
		for _, call := range g.Calls {
			if call.State == parsed.Unfinished {
				text += fmt.Sprintf(" %s(%d)", call.Operation, call.Elements)
				if call.Peer >= 0 {
					text += fmt.Sprint("@", call.Peer)
				}
			}
		}
		groups = append(groups, strings.TrimSpace(text))
	}
	return strings.Join(groups, "; ")
}

const outlineOfRank0 = "default_pg [0-7] 1/1; tp [0-1] 7/5 all_gather(1024) reduce_scatter(2048); dp [0,2] 1/1; pp [0,4] 0/0 send(4096)@1"

func TestEveryFormOfADumpSaysTheSame(t *testing.T) {
	for name, change := range map[string]func(*flightgen.Job){
		"whole":           func(*flightgen.Job) {},
		"batched":         func(j *flightgen.Job) { j.Batched = true },
		"wrapped":         func(j *flightgen.Job) { j.Buffer = func(int) int { return 4 } },
		"unfinished only": func(j *flightgen.Job) { j.UnfinishedOnly, j.Batched = true, true },
	} {
		job := hungJob()
		change(&job)
		run := job.Run()
		for file, data := range map[string][]byte{"trace_0": run.Pickle(0), "trace_0.json": run.JSON(0)} {
			dump, err := readDump(file, data)
			if err != nil {
				t.Fatalf("%s, %s: %v", name, file, err)
			}
			if diff := cmp.Diff(outlineOfRank0, outline(dump)); diff != "" {
				t.Errorf("%s, %s (-want +got):\n%s", name, file, diff)
			}
			if line := bytes.Split(data, []byte("\n"))[dump.Line.Number-1]; dump.Line.Text == "" || !bytes.Contains(line, []byte(dump.Line.Text)) {
				t.Errorf("%s, %s: line %d does not hold %q", name, file, dump.Line.Number, dump.Line.Text)
			}
		}
	}
}

func TestTheUsersOwnFrames(t *testing.T) {
	const torch, packages = "/env/lib/python3.12/site-packages/torch/", "/env/lib/python3.12/site-packages/"
	for _, c := range []struct {
		files []string
		want  string
	}{
		{[]string{"??", torch + "distributed/c.py", packages + "deepspeed/comm.py", "/job/a.py", "/job/b.py"}, "/job/a.py /job/b.py"},
		{[]string{torch + "nn/m.py", packages + "trainer/loop.py", "/env/lib/python3.12/runpy.py"}, packages + "trainer/loop.py "},
		{[]string{"/src/pytorch/torch/distributed/c.py", "reducer.cpp"}, " "},
	} {
		var d details
		for _, file := range c.files {
			d.Frames = append(d.Frames, frame{File: file})
		}
		if site, caller := d.sites(); site.File+" "+caller.File != c.want {
			t.Errorf("%v: got %q and %q", c.files, site.File, caller.File)
		}
	}
}

func TestRankInTheName(t *testing.T) {
	for name, want := range map[string]int{
		"nccl_trace_rank_12": 12, "d/_dump_0": 0, "rank_7.json": 7, "gpu07_job881_3.pkl.gz": 3, "a.tar/rank4/trace.json": 4,
		"trace": -1, "run7/trace.json": -1, "trace_1770000000": -1,
	} {
		if rank, ok := rankOf(name); ok && rank != want || !ok && want >= 0 {
			t.Errorf("%s: rank %d (%v), want %d", name, rank, ok, want)
		}
	}
	job := hungJob()
	if _, err := readDump("trace_5", job.Run().Pickle(0)); err == nil || !strings.Contains(err.Error(), "must end in the global rank") {
		t.Errorf("rank 0's dump under rank 5's name: %v", err)
	}
}

// entryJSON writes one entry of group 1. Rest holds further fields.
func entryJSON(record, collective int, name, rest string) string {
	return fmt.Sprintf(`{"record_id":%d,"pg_id":1,"process_group":["1","g"],"collective_seq_id":%d,"p2p_seq_id":0,"profiling_name":%q,`+
		`"input_sizes":[[2,3],[4]],"input_dtypes":["Float"],%s}`, record, collective, name, rest)
}

func TestWaysOfReleasesAndBackends(t *testing.T) {
	const done, due, failed = `"state":"completed","retired":true`, `"state":"scheduled"`, `"state":"scheduled","retired":true`
	for name, c := range map[string]struct {
		entries []string
		want    string
	}{
		"Gloo does not say what finished": {
			[]string{entryJSON(0, 1, "gloo:all_reduce", failed), entryJSON(1, 2, "gloo:barrier", due)}, "g [] 2/-1 barrier(10)"},
		"a failed call of NCCL is retired too": {
			[]string{entryJSON(0, 1, "nccl:all_reduce", done), entryJSON(1, 2, "rccl:broadcast", failed)}, "g [] 2/1 broadcast(10)"},
		"the parts of an uneven all_gather are one call without a size": {
			[]string{entryJSON(0, 1, "nccl:_broadcast_oop", due), entryJSON(1, 1, "nccl:_broadcast_oop", due),
				entryJSON(2, 1, "nccl:ALLGATHER_coalesced", due)}, "g [] 1/0 broadcast(0)"},
		"in 2.5 a batch of sends takes a collective's number": {
			[]string{entryJSON(0, 7, "nccl:send 0->1", due+`,"is_p2p":true`), entryJSON(1, 7, "nccl:coalesced", done),
				entryJSON(2, 8, "nccl:all_reduce", due)}, "g [] 1/0 all_reduce(10)"},
		"a split takes no number": {
			[]string{entryJSON(0, 1, "nccl:all_reduce", due), entryJSON(1, 1, "ncclx:split", done)}, "g [] 1/0 all_reduce(10)"},
	} {
		dump, err := readDump("rank_0.json", []byte(`{"entries":[`+strings.Join(c.entries, ",")+`],"version":"2.4","later_field":[{}]}`))
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got := outline(dump); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

// rewritten is a dump as Python's pickle writes it in protocol 4: framed, with short texts and MEMOIZE.
const rewritten = "\x80\x04\x95\x00\x00\x00\x00\x00\x00\x00\x00}\x94(\x8c\x09pg_config\x94}\x94\x8c\x010\x94}\x94(\x8c\x04desc\x94\x8c\x03all\x94" +
	"\x8c\x05ranks\x94\x8c\x06[0, 1]\x94us\x8c\x09pg_status\x94}\x94h\x03}\x94(\x8c\x18last_enqueued_collective\x94K\x09" +
	"\x8c\x19last_completed_collective\x94K\x09us\x8c\x07entries\x94]\x94u."

func TestADumpThatPythonRewrote(t *testing.T) {
	if dump, err := readDump("_dump_1", []byte(rewritten)); err != nil || outline(dump) != "all [0-1] 9/9" {
		t.Errorf("got %v, %v", dump, err)
	}
}

func TestRefusals(t *testing.T) {
	const opening = "\x80\x02}(X\x07\x00\x00\x00entries"
	for want, data := range map[string]string{
		"names collections.OrderedDict": opening + "ccollections\nOrderedDict\n)Ru.",
		"names datetime.date":           opening + "\x8c\x08datetime\x94\x8c\x04date\x94\x93)\x81u.",
		"holds more than data":          opening + "X\x01\x00\x00\x00aQu.",
		"limit of 16 levels":            opening + strings.Repeat("](", 20),
		"lists and dictionaries":        opening + "](" + strings.Repeat("}", pickle.MaxContainers+1),
		"limit of 64 MiB":               opening + strings.Repeat("N", maxBytes),
		"names no operation":            opening + "](}eu.",
		"its own parts":                 opening + "](}q\x00(\x8c\x0eprofiling_name\x8c\x01a" + strings.Repeat("NN", 5000) + "u" + strings.Repeat("h\x00", 5000) + "eu.",
		"the pickle is damaged":         opening + "h\x07u.",
		"no Flight Recorder dump":       "\x80\x02K\x01.",
		"entries are no list":           `{"pg_config":{},"entries":7}`,
		"cannot be read":                `{"pg_config":{"0":{"ranks":"[0, one]"}}}`,
	} {
		if dump, err := readDump("trace_rank_0", []byte(data)); dump != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want a refusal with %q, got %v and %v", want, dump, err)
		}
	}
}

func TestOtherFilesAreLeftAlone(t *testing.T) {
	for name, head := range map[string]string{
		"weights_100":   "\x80\x02\x8a\x0a",
		"rank0.json":    `{"schemaVersion": 1, "distributedInfo": {"pg_config": []}}`,
		"ras.json":      `{"nccl_version": "2.28.7", "communicators_count": 1}`,
		"trace_rank_0":  "Watchdog caught collective operation timeout",
		"settings.json": `{"version": 3}`,
	} {
		if recognize(name, []byte(head)) {
			t.Errorf("%s is taken for a dump", name)
		}
	}
}

// A cut dump must never pass for that of a rank which stopped earlier.
func TestACutDump(t *testing.T) {
	job := hungJob()
	run := job.Run()
	counted := false
	for file, data := range map[string][]byte{"trace_rank_0": run.Pickle(0), "trace_rank_0.json": run.JSON(0)} {
		for length := 200; length < len(data); length += 13 {
			dump, err := readDump(file, data[:length])
			if !errors.Is(err, errCut) || dump == nil {
				t.Fatalf("%s cut at %d: %v", file, length, err)
			}
			at := slices.IndexFunc(dump.Groups, func(g parsed.FlightGroup) bool { return g.Description == "tp" })
			if at < 0 || dump.Groups[at].Enqueued == parsed.Untold {
				continue
			}
			if g := dump.Groups[at]; g.Enqueued != 7 || g.Finished != 5 {
				t.Fatalf("%s cut at %d: %s", file, length, outline(dump))
			}
			counted = counted || dump.Cut
		}
	}
	if !counted {
		t.Error("no cut pickle gave its counters")
	}
}

func BenchmarkPickle(b *testing.B) {
	job := flightgen.Job{Tensor: 2, Data: 2, Pipeline: 2, Steps: 30, Microbatches: 4, Layers: 4, SyncEvery: 12, Buffer: func(int) int { return 2000 }}
	data := job.Run().Pickle(0)
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		if _, err := readDump("trace_rank_0", data); err != nil {
			b.Fatal(err)
		}
	}
}
