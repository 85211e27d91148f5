package scan

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	json "github.com/go-json-experiment/json/v1"
	"pgregory.net/rapid"

	"github.com/ncclscope/ncclscope/internal/format/nccltests"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/parse"
)

// printedRun writes what an nccl-tests program prints.
type printedRun struct {
	collective     parse.Collective
	ranks          int
	host           string
	slowdown       float64
	old, unchecked bool // old: the layout before 2022
}

func sampleRun(collective parse.Collective, ranks int) printedRun {
	return printedRun{collective: collective, ranks: ranks, host: "kite1", slowdown: 1}
}

const runSizes = 4

func (r printedRun) banner() string {
	validation := 1
	if r.unchecked {
		validation = 0
	}
	return fmt.Sprintf("# nThread 1 nGpus 1 minBytes 1048576 maxBytes 536870912 step: 8(factor) warmup iters: 5 iters: 20 agg iters: 1 validation: %d graph: 0\n#\n", validation)
}

func (r printedRun) devices() string {
	text := "# Using devices\n"
	for rank := range r.ranks {
		text += fmt.Sprintf("#  Rank %2d Group  0 Pid %6d on %10s device %2d [0x%02x] NVIDIA L40S\n", rank, 700+rank, r.host, rank%8, 16+rank%8)
	}
	return text
}

// printedShape is how a program of nccl-tests fills its columns.
type printedShape struct{ sharded, reduces, rooted, neverChecksInPlace bool }

func (r printedRun) shape() printedShape {
	is := func(collectives ...parse.Collective) bool { return slices.Contains(collectives, r.collective) }
	return printedShape{
		sharded:            !is(parse.AllReduce, parse.SendRecv, parse.Reduce, parse.Broadcast),
		reduces:            is(parse.AllReduce, parse.SendRecv, parse.Reduce, parse.ReduceScatter),
		rooted:             is(parse.Reduce, parse.Broadcast, parse.Scatter, parse.Gather),
		neverChecksInPlace: is(parse.SendRecv, parse.AllToAll),
	}
}

func (r printedRun) columns() string {
	middle, check := "redop    root", "#wrong"
	if shape := r.shape(); r.old {
		middle, check = "", "error"
		if shape.reduces && r.collective != parse.SendRecv || r.collective == parse.AllToAll {
			middle = "redop"
		}
		if shape.rooted {
			middle += " root"
		}
	}
	return fmt.Sprintf("#       size         count      type   %s     time   algbw   busbw %s     time   algbw   busbw %[2]s\n", middle, check)
}

// parts returns a row as its three writes.
func (r printedRun) parts(i int) (head, outOfPlace, inPlace string) {
	shape := r.shape()
	size := int64(1) << (20 + 3*i) / int64(4*r.ranks) * int64(4*r.ranks)
	count, op, root := size/4, "none", "-1"
	if shape.sharded {
		count /= int64(r.ranks)
	}
	if shape.rooted {
		root = "0"
	} else if r.old {
		root = ""
	}
	if shape.reduces && (!r.old || r.collective != parse.SendRecv) {
		op = "sum"
	} else if r.old || r.collective == parse.Hypercube {
		op = ""
	}
	micros := (30 + float64(size)/41e3) * r.slowdown
	alg := float64(size) / micros / 1e3
	bus := alg * r.collective.BusFactor(r.ranks)
	if r.collective == parse.Hypercube {
		alg = bus
	}
	half := func(unchecked bool) string {
		check := map[bool]string{false: "0", true: "2e-07"}[r.old]
		if unchecked {
			check = "N/A"
		}
		decimals := map[bool]int{false: 1, true: 0}[micros > 10000]
		return fmt.Sprintf("  %7.*f  %6.2f  %6.2f  %5s", decimals, micros, alg, bus, check)
	}
	return fmt.Sprintf("%12d  %12d  %8s  %6s  %6s", size, count, "float", op, root), half(r.unchecked), half(r.unchecked || shape.neverChecksInPlace)
}

func (r printedRun) row(i int) string {
	head, outOfPlace, inPlace := r.parts(i)
	return head + outOfPlace + inPlace + "\n"
}

func (r printedRun) rows() string { return r.row(0) + r.row(1) + r.row(2) + r.row(3) }

const runFooter = "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 31.5 \n#\n"

func (r printedRun) String() string {
	return r.banner() + r.devices() + r.columns() + r.rows() + runFooter
}

func onlyTable(t interface{ Fatal(...any) }, text string) *parsed.Table {
	docs := documentsOf(t, text)
	if len(docs.Tables) != 1 || len(docs.Problems) > 0 {
		t.Fatal(fmt.Sprintf("%d tables and problems %v in\n%s", len(docs.Tables), docs.Problems, text))
	}
	return docs.Tables[0]
}

func TestTableFields(t *testing.T) {
	got := onlyTable(t, `ada@login2:~$ NCCL_ALGO=Ring mpirun -np 2 \
   -x NCCL_NET='AWS Libfabric' -x PATH ./all_reduce_perf -R 1 -b 1M
# nccl-tests version 2.17.1 nccl-headers=22705 nccl-library=22707
# nThread 1 nGpus 1 minBytes 1048576 maxBytes 8589934592 step: 2(factor) warmup iters: 1 iters: 50 agg iters: 1 validation: 1 graph: 3
#  Rank  0 Group  0 Pid    811 on      kite1 device  2 [0000:4b:00] NVIDIA H200
#  Rank  1 Group  0 Pid    902 on      kite2 device  2 [0000:4b:00] NVIDIA H200
# Reducing maxBytes to 1048576 due to memory limitation
     1048576        262144     float     sum      -1    52.43   20.00   20.00  1.2e+06    50.00   20.97   20.97       7
# Out of bounds values : 2 FAILED
`)
	wantFacts(t, got, &parsed.Table{Collective: parse.AllReduce, CollectiveNamed: true, Ranks: 2, Groups: 1, Threads: 1, GPUsPerThread: 1, Iterations: 50,
		MaxBytes: 1 << 20, CUDAGraph: true, Registered: true, Launched: 2, Version: 22707, Copies: 1, Finished: true, OutOfBounds: 2,
		Settings: []parsed.Setting{{Name: "NCCL_ALGO", Value: "Ring"}, {Name: "NCCL_NET", Value: "AWS Libfabric"}},
		Devices: []parsed.TestDevice{{Rank: 0, PID: 811, Device: 2, Host: "kite1", BusID: "0000:4b:00", GPU: "NVIDIA H200"},
			{Rank: 1, PID: 902, Device: 2, Host: "kite2", BusID: "0000:4b:00", GPU: "NVIDIA H200"}},
		Rows: []parsed.Row{{Bytes: 1 << 20, Elements: 1 << 18, Datatype: "float", ReduceOp: "sum",
			OutOfPlace: parsed.Measurement{Micros: 52.43, AlgBandwidth: 20, BusBandwidth: 20, Wrong: 1200000}, InPlace: parsed.Measurement{Micros: 50, AlgBandwidth: 20.97, BusBandwidth: 20.97, Wrong: 7}}}})
	if lines := []int{got.Command.Number, got.Start.Number, got.Rows[0].Line.Number, got.Footer.Number}; !slices.Equal(lines, []int{2, 4, 8, 9}) {
		t.Errorf("command, start, row and footer stand at %v", lines)
	}
}

func TestRowLayouts(t *testing.T) {
	const head, first, second = "8388608 2097152 float sum -1 ", "400.0 20.97 31.46 0 ", "410.0 20.46 30.69 0"
	for name, text := range map[string]string{
		"timestamps":      head + first + second + "  2031-04-05 06:07:08",
		"per iteration":   "# size count type redop root time algbw busbw #wrong i_min i_max i_p99 i_cv% time\n" + head + first + "390.0 415.0 414.0 1.20 " + second + " 400.0 420.0 419.0 1.10",
		"without a title": head + first + "390.0 415.0 414.0 1.20 " + second + " 400.0 420.0 419.0 1.10",
		"tagged writes":   "[1,0]<stdout>:" + head + "[1,0]<stdout>: " + first + "[1,0]<stdout>: " + second,
		"markdown table":  "| " + strings.Join(strings.Fields(head+first+second), " | ") + " |",
		"spreadsheet":     strings.Join(strings.Fields(head+first+second), ","),
		"web page":        strings.ReplaceAll(strings.Replace(head, "-", "\u2212", 1)+first+second, " ", "\u00a0"),
		"wrapped":         head + first + "\n" + second,
		"other output":    strings.TrimSpace(head) + "launching kernel\nwarm-up took 1.50 2.50 3.50 ms\n" + first + second,
		"milliseconds":    "# bytes N type op time algbw busbw res time algbw busbw res\n8388608 2097152 float sum 0.400 20.97 31.46 0e+00 0.410 20.46 30.69 0e+00",
	} {
		t.Run(name, func(t *testing.T) {
			wantFacts(t, onlyTable(t, text).Rows, []parsed.Row{{Bytes: 8 << 20, Elements: 2 << 20, Datatype: "float", ReduceOp: "sum",
				OutOfPlace: parsed.Measurement{Micros: 400, AlgBandwidth: 20.97, BusBandwidth: 31.46}, InPlace: parsed.Measurement{Micros: 410, AlgBandwidth: 20.46, BusBandwidth: 30.69}}})
		})
	}
}

func TestRowsThatCannotBeTrusted(t *testing.T) {
	for _, row := range []string{
		"8388608 2097152 float sum -1 400.0 20.97 3",
		"8388608 2097152 float sum -1 400,0 20.97 31,46 0",
		"8388608 2097152 float sum -1 40.0 20.97 31.46 0",
	} {
		docs := documentsOf(t, row)
		if wantProblem(t, docs, "row was passed over"); len(docs.Tables) > 0 {
			t.Errorf("%q gave %+v", row, docs.Tables[0].Rows)
		}
	}
}

func TestCollectiveAndRanksFromRowsAlone(t *testing.T) {
	seeded(t, func(t *rapid.T) {
		run := sampleRun(rapid.SampledFrom(parsed.Collectives()).Draw(t, "collective"), rapid.SampledFrom([]int{2, 4, 6, 8, 16, 24}).Draw(t, "ranks"))
		run.old, run.slowdown = rapid.Bool().Draw(t, "old"), rapid.SampledFrom([]float64{1, 2, 3}).Draw(t, "slowdown")
		table := onlyTable(t, run.columns()+run.rows())
		want, alternatives := run.collective, []parse.Collective(nil)
		if want == parse.Gather || want == parse.Scatter {
			want, alternatives = parse.Scatter, []parse.Collective{parse.Gather}
		}
		if table.Collective != want || table.CollectiveNamed || !slices.Equal(table.Alternatives, alternatives) || len(table.Rows) != runSizes {
			t.Fatalf("got %s or %v, in %d rows", table.Collective, table.Alternatives, len(table.Rows))
		}
		if knowable := run.shape().sharded || want == parse.AllReduce; knowable && table.Ranks != run.ranks || !knowable && table.Ranks != 0 {
			t.Fatalf("got %d ranks", table.Ranks)
		}
	})
}

func TestRanksAreUnknownWhereRoundingHidesThem(t *testing.T) {
	run := sampleRun(parse.AllReduce, 512)
	run.slowdown = 10
	if table := onlyTable(t, run.rows()); table.Collective != parse.AllReduce || table.Ranks != 0 {
		t.Errorf("got %s on %d ranks", table.Collective, table.Ranks)
	}
}

func TestNamesSettleWhatRowsCannot(t *testing.T) {
	run := sampleRun(parse.AllToAll, 8)
	run.unchecked = true
	for _, c := range []struct {
		path, before string
		want         parse.Collective
		named        bool
		alternatives int
	}{
		{"in.txt", "", parse.AllGather, false, 1},
		{"all_gather/run_alltoall.txt", "", parse.AllToAll, false, 0},
		{"in.txt", "With alltoall_perf I get this, unlike with all_reduce_perf:\n", parse.AllToAll, true, 0},
		{"in.txt", "all_reduce_perf is fine, but this is not:\n", parse.AllGather, false, 1},
		{"all_gather.txt", "# Collective test starting: alltoall_perf\n", parse.AllToAll, true, 0},
	} {
		got := documentsAt(t, c.path, c.before+run.String()).Tables[0]
		if got.Collective != c.want || got.CollectiveNamed != c.named || len(got.Alternatives) != c.alternatives {
			t.Errorf("%s after %q: got %s (named: %v) or %v", c.path, c.before, got.Collective, got.CollectiveNamed, got.Alternatives)
		}
	}
}

func TestRowsSplitByLogLines(t *testing.T) {
	for _, host := range []string{"kite1", "38f0c2aa91de"} {
		for _, old := range []bool{false, true} {
			run := sampleRun(parse.AllReduce, 4)
			run.host, run.old = host, old
			logLine := host + ":700:700 [0] NCCL INFO Connected all rings\n"
			text := run.banner() + run.devices() + logLine + run.columns()
			for i := range runSizes {
				head, outOfPlace, inPlace := run.parts(i)
				text += strings.TrimRight(head, " ") + logLine + logLine + outOfPlace + logLine + inPlace + "\n"
			}
			wantFacts(t, onlyTable(t, text+runFooter), onlyTable(t, run.String()))
		}
	}
}

func TestSplitRowWithAWholeNumberAsAlgbw(t *testing.T) {
	table := onlyTable(t, "  1073741824  268435456  float  sum  -1kite1:7:7 [0] NCCL INFO Connected all rings\n  8388.6  128  224.00  0  8388.6  128  224.00  0\n")
	if got := table.Rows[0].OutOfPlace.BusBandwidth; got != 224 {
		t.Errorf("busbw is %v", got)
	}
}

func TestTableGluedByMarkdown(t *testing.T) {
	run := sampleRun(parse.AllGather, 4)
	want := onlyTable(t, run.String())
	wantFacts(t, onlyTable(t, strings.Join(strings.Fields(run.String()), " ")), want)
	wantFacts(t, onlyTable(t, changeLines(run.String(), func(line string) string { return strings.TrimLeft(line, "# ") })), want)
}

type tableOutline struct {
	Collective   parse.Collective
	Rows, Copies int
	Finished     bool
}

func TestSeveralTables(t *testing.T) {
	a, b, gather := sampleRun(parse.AllReduce, 2), sampleRun(parse.AllReduce, 2), sampleRun(parse.AllGather, 2)
	b.host, b.slowdown = "kite2", 1.01
	start := func(r printedRun) string { return r.banner() + r.devices() + r.columns() }
	whole, copied := tableOutline{parse.AllReduce, runSizes, 1, true}, tableOutline{parse.AllReduce, runSizes, 2, true}
	for name, c := range map[string]struct {
		text string
		want []tableOutline
	}{
		"one after another":  {a.String() + gather.String(), []tableOutline{whole, {parse.AllGather, runSizes, 1, true}}},
		"rows only":          {a.rows() + a.rows(), []tableOutline{{parse.AllReduce, runSizes, 1, false}, {parse.AllReduce, runSizes, 1, false}}},
		"restart":            {start(a) + a.row(0) + a.String(), []tableOutline{{parse.AllReduce, 1, 1, false}, whole}},
		"restart after hang": {start(a) + a.String(), []tableOutline{{"", 0, 1, false}, whole}},
		"two types":          {start(a) + a.rows() + strings.ReplaceAll(a.rows(), "float", "int32") + runFooter, []tableOutline{whole, whole}},
		"two cycles":         {start(a) + a.rows() + a.rows() + runFooter, []tableOutline{whole, whole}},
		"copies in turn":     {start(a) + start(b) + a.rows() + runFooter + b.rows() + runFooter, []tableOutline{copied, copied}},
		"copies interleaved": {a.banner() + b.banner() + a.devices() + b.devices() + a.columns() + b.columns() +
			a.row(0) + a.row(1) + b.row(0) + a.row(2) + b.row(1) + b.row(2) + b.row(3) + a.row(3) + runFooter + runFooter, []tableOutline{copied, copied}},
		"a launch for each size": {start(a) + a.row(0) + runFooter + start(a) + "kite1: Test NCCL failure common.cu:9 'internal error'\n" + start(a) + a.row(2) + runFooter,
			[]tableOutline{{parse.AllReduce, 1, 1, true}, {parse.AllReduce, 0, 1, false}, {parse.AllReduce, 1, 1, true}}},
	} {
		t.Run(name, func(t *testing.T) {
			var got []tableOutline
			for _, table := range documentsOf(t, c.text).Tables {
				got = append(got, tableOutline{table.Collective, len(table.Rows), table.Copies, table.Finished})
			}
			wantFacts(t, got, c.want)
		})
	}
}

func TestDeviceLists(t *testing.T) {
	run, all := sampleRun(parse.AllReduce, 4), sampleRun(parse.AllReduce, 8)
	lines := strings.SplitAfter(all.devices(), "\n")[1:]
	for i := 1; i < len(lines); i += 2 {
		lines[i] = strings.Replace(lines[i], "Group  0", "Group  1", 1)
	}
	if table := onlyTable(t, strings.Join(lines, "")+run.rows()); table.Ranks != 4 || table.Groups != 2 {
		t.Errorf("a split gave %d groups of %d", table.Groups, table.Ranks)
	}
	if table := onlyTable(t, run.devices()+"...\n"+all.rows()); table.Ranks != 8 {
		t.Errorf("a shortened list gave %d ranks", table.Ranks)
	}
	wantProblem(t, documentsOf(t, all.devices()+run.rows()), "the rows can only be of 4")
}

const sampleReport = `{"version":1,"start_time":"2031-04-05 06:07:08","args":["./build/all_gather_perf","-g","2","-J","out.json"],` +
	`"env":["API_TOKEN=hunter2","NCCL_PROTO=Simple"],"nccl_version":22803,"config":{"nthreads":1,"ngpus":2,"maximum_bytes":1048576,"iterations":20,"validation":1,"graph":0,` +
	`"devices":[{"rank":0,"group":0,"pid":51,"hostname":"kite1","device":0,"device_hex":"0000:1b:00","device_info":"NVIDIA B200"}]},` +
	`"results":[{"size":1048576,"count":131072,"type":"float","redop":"none","root":"    -1",` +
	`"out_of_place":{"time":20.5,"alg_bw":51.15,"bus_bw":25.575,"nwrong":0.0},"in_place":{"time":20.0,"alg_bw":52.4288,"bus_bw":"nan","nwrong":3.0}}],` +
	`"out_of_bounds":{"count":1,"okay":"false"},"errors":[""]}` + "\n"

func TestReportInJSON(t *testing.T) {
	want := &parsed.Table{Collective: parse.AllGather, CollectiveNamed: true, Ranks: 2, Groups: 1, Threads: 1, GPUsPerThread: 2, Iterations: 20, MaxBytes: 1 << 20,
		Version: 22803, Copies: 1, Finished: true, OutOfBounds: 1, Settings: []parsed.Setting{{Name: "NCCL_PROTO", Value: "Simple"}},
		Devices: []parsed.TestDevice{{PID: 51, Host: "kite1", BusID: "0000:1b:00", GPU: "NVIDIA B200"}, {Rank: 1, PID: 51, Device: 1, Host: "kite1", GPU: "NVIDIA B200"}},
		Rows: []parsed.Row{{Bytes: 1 << 20, Elements: 1 << 17, Datatype: "float", ReduceOp: "none",
			OutOfPlace: parsed.Measurement{Micros: 20.5, AlgBandwidth: 51.15, BusBandwidth: 25.575}, InPlace: parsed.Measurement{Micros: 20, AlgBandwidth: 52.4288, BusBandwidth: 0, Wrong: 3}}}}
	var indented bytes.Buffer
	if err := json.Indent(&indented, []byte(sampleReport), "", "  "); err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{sampleReport, indented.String()} {
		got := onlyTable(t, text)
		if wantFacts(t, got, want); strings.Contains(fmt.Sprintf("%+v", got.Start.Text), "hunter2") {
			t.Error("the evidence quotes the environment")
		}
	}
	wantProblem(t, documentsOf(t, sampleReport[:len(sampleReport)-90]), "cut short")
}

const sampleRCCLRecords = `[
{"numCycle":0, "name":"ReduceScatter", "nodes":2, "ranks":16, "ranksPerNode":8, "gpusPerRank":1, "size":65536, "type":"half", "redop":"sum", "inPlace":0, "time":65.536000, "algBw":16.000000, "busBw":15.000000, "wrong":"0"},
{"numCycle":0, "name":"ReduceScatter", "nodes":2, "ranks":16, "ranksPerNode":8, "gpusPerRank":1, "size":65536, "type":"half", "redop":"sum", "inPlace":1, "time":131.072000, "algBw":8.000000, "busBw":7.500000, "wrong":"0"}
]
`

func TestRecordsOfRCCLTests(t *testing.T) {
	const csv = `numCycle,collective,ranks,rankspernode,gpusperrank,size,type,redop,inplace,time,algbw,busbw,#wrong
0,"ReduceScatter",2,16,8,1,65536,"half","sum",0,65.536000,16.000000,15.000000,"0"
0,"ReduceScatter",2,16,8,1,65536,"half","sum",1,131.072000,8.000000,7.500000,"0"
`
	for _, text := range []string{sampleRCCLRecords, csv} {
		wantFacts(t, onlyTable(t, text), &parsed.Table{Collective: parse.ReduceScatter, CollectiveNamed: true, Ranks: 16, Groups: 1, RCCL: true, Copies: 1, Finished: true,
			Rows: []parsed.Row{{Bytes: 1 << 20, Datatype: "half", ReduceOp: "sum", OutOfPlace: parsed.Measurement{Micros: 65.536, AlgBandwidth: 16, BusBandwidth: 15}, InPlace: parsed.Measurement{Micros: 131.072, AlgBandwidth: 8, BusBandwidth: 7.5}}}})
	}
}

func TestGluedCell(t *testing.T) {
	for _, c := range []struct {
		before, host string
		want         int
	}{
		{"  64  16  float  ", "sumkite1", 3},
		{"  64   4  ", "floatkite1", 5},
		{"  64  16  float  sum  ", "maxwell", 0},
		{"step 4 of 9: ", "summit3", 0},
	} {
		if got := nccltests.GluedCell([]byte(c.before), []byte(c.host)); got != c.want {
			t.Errorf("%q + %q: %d, want %d", c.before, c.host, got, c.want)
		}
	}
}

func TestRecordsOfRCCLTestsSavedAgain(t *testing.T) {
	var records []map[string]any
	if err := json.Unmarshal([]byte(sampleRCCLRecords), &records); err != nil {
		t.Fatal(err)
	}
	sorted, err := json.MarshalIndent(records, "", " ")
	if err != nil {
		t.Fatal(err)
	}
	const sheet = "numCycle;collective;#wrong\n0;ReduceScatter;2;16.0;8;1;65536;half;sum;0;65.536;16;15;0;\n0;ReduceScatter;2;16.0;8;1;65536;half;sum;1.0;131.072;8;7.5;0;\n"
	for _, text := range []string{string(sorted), sheet} {
		wantFacts(t, onlyTable(t, text), onlyTable(t, sampleRCCLRecords))
	}
	wantProblem(t, documentsOf(t, strings.Replace(sampleRCCLRecords, "65.536000", "null", 1)), "records were passed over")
}

func TestMpirunTagWithinALine(t *testing.T) {
	const tag = "[1,0]<stdout>:"
	text := sampleRun(parse.AllReduce, 4).String()
	want := onlyTable(t, text)
	for every := 37; every < 60; every++ {
		var tagged strings.Builder
		for i, c := range text {
			if i == 0 || text[i-1] == '\n' || i%every == 0 {
				tagged.WriteString(tag)
			}
			tagged.WriteRune(c)
		}
		if got := documentsOf(t, tagged.String()).Tables; len(got) == 0 || slices.ContainsFunc(got[0].Devices, func(d parsed.TestDevice) bool {
			return d.Host != want.Devices[0].Host
		}) {
			t.Fatalf("with a tag every %d bytes: %+v", every, got)
		}
	}
	torn := strings.Replace(changeLines(text, func(line string) string { return tag + line }), want.Devices[0].Host, want.Devices[0].Host[:2]+tag+want.Devices[0].Host[2:], 1)
	wantFacts(t, onlyTable(t, torn), want)
}

func TestCommandSettlesWhatEditedFiguresLeaveOpen(t *testing.T) {
	rows := strings.ReplaceAll(sampleRun(parse.AllToAll, 4).rows(), "N/A", "  0")
	for command, want := range map[string]parse.Collective{
		"$ ./alltoall_perf -b 8": parse.AllToAll, "$ ./all_to_all_perf": parse.AllToAll,
		"$ ./all_reduce_perf": parse.AllGather, "alltoall_perf is fine, unlike this:": parse.AllGather,
	} {
		if got := onlyTable(t, command+"\n"+rows).Collective; got != want {
			t.Errorf("under %q the table is of %s", command, got)
		}
	}
}
