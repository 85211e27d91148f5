package summary

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ncclscope/ncclscope/fixtures"
	"github.com/ncclscope/ncclscope/internal/parsed"
)

func summaryOf(t testing.TB, text string) *Summary {
	t.Helper()
	summary, err := Summarize(t.Context(), "log", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return summary
}

func logOf(t testing.TB, job fixtures.Job) string {
	t.Helper()
	var log strings.Builder
	if err := job.WriteLog(&log); err != nil {
		t.Fatal(err)
	}
	return log.String()
}

func digestOf(t testing.TB, summaries ...*Summary) []byte {
	t.Helper()
	var digest bytes.Buffer
	if err := WriteDigest(&digest, summaries); err != nil {
		t.Fatal(err)
	}
	return digest.Bytes()
}

func reread(t testing.TB, digest []byte) *Summary {
	t.Helper()
	summaries, err := ReadDigest(bytes.NewReader(digest))
	if err != nil {
		t.Fatal(err)
	}
	return summaries[0]
}

// packDigest makes a digest with a sound checksum around any lines.
func packDigest(format int, lines ...string) []byte {
	digest := bytes.NewBufferString(fmt.Sprintf("ncclscope digest %d\n", format))
	packed, _ := gzip.NewWriterLevel(digest, gzip.BestSpeed) // the level is valid, and a buffer takes every write
	_, _ = io.WriteString(packed, strings.Join(lines, "\n")+"\n")
	_ = packed.Close()
	return digest.Bytes()
}

func TestBadDigestsAreRefusedByName(t *testing.T) {
	good := digestOf(t, summaryOf(t, logOf(t, fixtures.Job{})))
	flipped := slices.Clone(good)
	flipped[len(good)-6] ^= 1
	const entry = `{"Input":{"Path":"log"},"Processes":1}`
	for name, c := range map[string]struct {
		digest []byte
		want   string
	}{
		"newer":               {bytes.Replace(good, []byte("digest 2"), []byte("digest 3"), 1), "of format 3 and this ncclscope reads up to format 2"},
		"cut":                 {good[:len(good)/2], "damaged: it is cut short"},
		"only a heading":      {[]byte("ncclscope digest 2\n"), "damaged: it is cut short"},
		"one bit":             {flipped, "damaged: gzip: invalid checksum"},
		"text after it":       {append(slices.Clone(good), "exit 0\n"...), "bytes that belong to no digest"},
		"a lost process":      {packDigest(2, entry), "cut short"},
		"an unknown record":   {packDigest(2, `{"Input":{"Documents":{"Novelties":[{}]}}}`), "not as the format has them"},
		"no route":            {packDigest(2, entry, `{"Ranks":[{"Connections":[{}]}]}`), "no log can give"},
		"no route, once":      {packDigest(1, entry, `{"RCCL":false,"Members":[{}],"Links":[[[1,2,0,0,1,0,0,0]]]}`), "no log can give"},
		"a hole in a list":    {packDigest(2, `{"Input":{"Documents":{"Tables":[null]}}}`), "no log can give"},
		"a huge job":          {packDigest(2, entry, `{"Ranks":[{"Size":2000000000}]}`), "no log can give"},
		"a call without name": {packDigest(2, `{"Input":{"Documents":{"Flights":[{"Groups":[{"Calls":[{}]}]}]}}}`), "no log can give"},
		"a bomb":              {packDigest(2, entry, `{"Messages":[`+strings.Repeat("{},", 1<<21)+"{}]}"), "unpacks to more"},
	} {
		if _, err := ReadDigest(bytes.NewReader(c.digest)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestDigestTextCannotSteerATerminal(t *testing.T) {
	for format, process := range map[int]string{1: `{"HostName":"oak\u001b[2J","RCCL":false}`, 2: `{"Host":"oak\u001b[2J"}`} {
		if name := reread(t, packDigest(format, `{"Processes":1}`, process)).Processes[0].Host; name != "oak\ufffd[2J" {
			t.Errorf("in format %d the host is named %q", format, name)
		}
	}
}

func TestFormatOneGivesAHostsRoutineMessagesBackToItsProcesses(t *testing.T) {
	const rank = `"Members":[{"ID":"0x1","Size":8192}],"Links":[[]]`
	summary := reread(t, packDigest(1, `{"Input":{"Path":"log"},"Processes":3}`,
		`{"HostName":"oak","PID":1,"RCCL":false,`+rank+`,"Messages":[{"Routine":true,"Text":"MNNVL 1 ","Line":{"line":1,"text":"MNNVL 1 "}}]}`,
		`{"HostName":"oak","PID":2,`+rank+`,"Messages":[{"Warn":true,"Text":"own","Line":{"line":2,"text":"own"}}]}`,
		`{"HostName":"elm","PID":3,"RCCL":false,`+rank+`}`))
	var got []string
	for _, p := range summary.Processes {
		for _, m := range p.Messages {
			got = append(got, fmt.Sprint(p.PID, " ", m.Text, m.Line()))
		}
	}
	if diff := cmp.Diff([]string{"1 MNNVL 1 log:1", "2 MNNVL 1 log:1", "2 ownlog:2"}, got); diff != "" {
		t.Error(diff)
	}
}

// notStored names the fields that a digest leaves out, and why it may.
var notStored = map[string]string{
	"Event.Day":     "Identify finds it again",
	"Event.Match":   "Identify finds it again",
	"Event.Quotes":  "Identify finds it again",
	"Message.Match": "Identify finds it again",
	"KeptLine.rank": "the whole line is stored",
}

func TestEveryRecordHasAStoredTypeWithAllItsFields(t *testing.T) {
	stored, seen := map[reflect.Type]reflect.Type{}, map[reflect.Type]bool{}
	for _, kind := range recordKinds {
		stored[kind.record] = kind.stored
	}
	var check func(reflect.Type)
	check = func(record reflect.Type) {
		for slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map}, record.Kind()) {
			record = record.Elem()
		}
		if record.Kind() == reflect.Interface || record.Kind() == reflect.Func {
			t.Errorf("a digest cannot hold a %s", record)
		}
		if record.Kind() != reflect.Struct || seen[record] {
			return
		}
		seen[record] = true
		form := stored[record]
		if form == nil && !strings.HasPrefix(record.Name(), "stored") {
			t.Errorf("%s needs a stored type: see stored.go", record)
			return
		}
		if form == nil {
			form = record
		}
		for field := range form.Fields() {
			switch tag := field.Tag.Get("json"); {
			case tag == "-" && notStored[record.Name()+"."+field.Name] != "":
			case tag == "" || tag == "-" || !field.IsExported():
				t.Errorf("a digest would lose %s.%s", record, field.Name)
			default:
				check(field.Type)
			}
		}
	}
	check(reflect.TypeFor[storedInput]())
	check(reflect.TypeFor[storedProcess]())
}

// everyField sets each field of a Process somewhere.
const everyField = `oak:1:1 [1] NCCL INFO cudaDriverVersion 12040
oak:1:1 [1] NCCL INFO NCCL version 2.21.5+cuda12.4
oak:1:1 [1] NCCL INFO NCCL_PROTO set by environment to LL
oak:1:1 [1] NCCL INFO NET/IB : Using [0]mlx5_0:1/IB ; OOB eth0:10.0.0.1<0>
oak:1:1 [1] NCCL INFO Using network IB
oak:1:1 [1] NCCL INFO comm 0xa rank 0 nranks 4 cudaDev 1 busId 100 commId 0x11 - Init START
oak:1:1 [1] NCCL INFO === System : maxBw 24.0 ===
oak:1:1 [1] NCCL INFO CPU/0 (1/2/-1)
oak:1:1 [1] NCCL INFO + PCI[24.0] - GPU/100 (0)
oak:1:1 [1] NCCL INFO ==========
oak:1:1 [1] NCCL INFO Pattern 4, crossNic 0, nChannels 1, bw 1.0/1.0, type PIX/PHB, sameChannels 1
oak:1:1 [1] NCCL INFO comm 0xa rank 0 nRanks 4 nNodes 2 localRanks 2 localRank 0 MNNVL 0
oak:1:1 [1] NCCL INFO Channel 00/01 : 0 1 2 3
oak:1:1 [1] NCCL INFO Trees [0] 1/-1/-1->0->2
oak:1:1 [1] NCCL INFO Channel 70/0 : 0[0] -> 1[0] [send] via NET/IB/0(1)/GDRDMA
oak:1:1 [1] NCCL INFO Channel 00/0 : 3[0] -> 0[0] [receive] via NET/IB/0/GDRDMA
oak:1:1 [1] NCCL INFO Latency/AlgBw | Ring/    LL | Ring/ LL128 | Ring/Simple |
oak:1:1 [1] NCCL INFO     AllReduce |  10.2/  18.9 |  36.6/  68.6 |  56.0/  75.4 |
oak:1:1 [1] NCCL INFO 1 coll channels, 1 p2p channels
oak:1:1 [1] NCCL INFO comm 0xa rank 0 nranks 4 cudaDev 1 busId 100 commId 0x11 - Init COMPLETE
oak:1:1 [1] NCCL INFO 8 Bytes -> Algo 1 proto 0 time 1.5
oak:1:1 [1] NCCL INFO Reduce: opCount 0 sendbuff 0x1 recvbEpoch 1
oak:1:2 [1] a.cc:1 NCCL WARN Cuda failure 1
oak:1:2 [1] NCCL INFO b.cc:2 -> 1
oak:2:2 [2] NCCL INFO Channel 00/0 : 1[0] -> 2[0] via P2P/IPC comm 0xb nRanks 04
oak:2:2 [2] NCCL INFO Reduce: opCount 5 sendbuff 0x1 recvbuff 0x2 count 1 datatype 7 op 0 root 1 comm 0xb [nranks=4] stream 0x3
`

func TestADigestHoldsEveryFieldOfAProcess(t *testing.T) {
	calls := strings.Repeat("oak:1:1 [1] NCCL INFO Reduce: opCount 5 sendbuff 0x1 recvbuff 0x2 count 1 datatype 7 op 0 root 1 comm 0xa [nranks=4] stream 0x3\n", 70)
	summary := summaryOf(t, everyField+calls+"oak:1:1 [1] NCCL INFO comm 0xa rank 0 nranks 4 cudaDev 1 busId 100 - Abort COMPLETE\n")
	set := map[string]bool{}
	noteFields(reflect.ValueOf(summary.Processes), set)
	for field, isSet := range set {
		if !isSet && notStored[field] == "" {
			t.Errorf("no line of everyField sets %s, so nothing shows that a digest holds it", field)
		}
	}
	leftOut := cmp.FilterPath(func(path cmp.Path) bool {
		field, ok := path.Last().(cmp.StructField)
		return ok && path.Index(-2).Type() == reflect.TypeFor[wording]() && field.Name() != "pattern" && field.Name() != "meaning"
	}, cmp.Ignore())
	asText := cmp.Transformer("Line", KeptLine.Line)
	unexported := cmp.Exporter(func(reflect.Type) bool { return true })
	if diff := cmp.Diff(summary, reread(t, digestOf(t, summary)), leftOut, asText, unexported); diff != "" {
		t.Error(diff)
	}
}

// noteFields finds the fields of the types that are stored by hand, and whether any value sets them.
func noteFields(v reflect.Value, set map[string]bool) {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		noteFields(v.Elem(), set)
	case reflect.Slice:
		for i := range v.Len() {
			noteFields(v.Index(i), set)
		}
	case reflect.Struct:
		byHand := v.Type().PkgPath() == reflect.TypeFor[Process]().PkgPath() ||
			v.Type() == reflect.TypeFor[parsed.Message]() || v.Type() == reflect.TypeFor[parsed.Operation]()
		for i := 0; byHand && i < v.NumField(); i++ {
			name := v.Type().Name() + "." + v.Type().Field(i).Name
			set[name] = set[name] || !v.Field(i).IsZero()
			noteFields(v.Field(i), set)
		}
	}
}
