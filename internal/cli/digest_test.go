package cli_test

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	json "github.com/go-json-experiment/json/v1"
	gocmp "github.com/google/go-cmp/cmp"

	"github.com/ncclscope/ncclscope/fixtures"
	"github.com/ncclscope/ncclscope/internal/cli"
)

// outcomeOf returns a command's exit code and standard output.
func outcomeOf(t *testing.T, args ...string) string {
	t.Helper()
	var stdout, stderr bytes.Buffer
	code := cli.Run(args, nil, &stdout, &stderr)
	if code > 1 {
		t.Fatalf("%q: exit code %d: %s", args, code, &stderr)
	}
	return fmt.Sprintln(code) + stdout.String()
}

// digestAtRandom replaces random groups of the paths by their digests, until only the given number are left.
func digestAtRandom(t *testing.T, random *rand.Rand, paths []string, left int) []string {
	dir := t.TempDir()
	paths = slices.Clone(paths)
	for round := 0; round == 0 || len(paths) > left; round++ {
		random.Shuffle(len(paths), func(i, j int) { paths[i], paths[j] = paths[j], paths[i] })
		size, digest := 1+random.IntN(min(3, len(paths))), filepath.Join(dir, fmt.Sprint(round))
		outcomeOf(t, append([]string{"digest", "-o", digest}, paths[:size]...)...)
		paths = append(paths[size:], digest)
	}
	return paths
}

func TestDigestsInAnyOrderAndGroupingGiveTheLogsResults(t *testing.T) {
	for seed, job := range []fixtures.Job{
		{Nodes: 3, Version: "2.11.4", Fault: fixtures.NoGDROnNode},
		{Nodes: 3, Version: "2.27.7", Fault: fixtures.Straggler, Operations: 70},
		{Nodes: 2, Fault: fixtures.Crash},
		{Nodes: 2, Machine: fixtures.L40S, Fault: fixtures.ForcedLL128},
	} {
		random, dir := rand.New(rand.NewPCG(uint64(seed), 0)), t.TempDir()
		if err := job.WriteDirByHost(dir); err != nil {
			t.Fatal(err)
		}
		logs, _ := filepath.Glob(filepath.Join(dir, "*")) // the pattern is valid
		one, another, mixed := digestAtRandom(t, random, logs, 1), digestAtRandom(t, random, logs, 1), digestAtRandom(t, random, logs, 3)
		first, _ := os.ReadFile(one[0])
		if second, err := os.ReadFile(another[0]); err != nil || !bytes.Equal(first, second) {
			t.Errorf("%+v: two ways of merging give different digests (%v)", job, err)
		}
		for _, command := range [][]string{{"analyze", "--format", "json"}, {"graph", "--format", "json"}} {
			want := outcomeOf(t, append(command, logs...)...)
			for _, paths := range [][]string{one, mixed} {
				if diff := gocmp.Diff(want, outcomeOf(t, append(command, paths...)...)); diff != "" {
					t.Errorf("%+v: %s differs on digests:\n%s", job, command[0], diff)
				}
			}
		}
	}
}

// The file was written by the first release, and is never written again.
func TestDigestOfFormatOneIsStillRead(t *testing.T) {
	got := outcomeOf(t, "analyze", "testdata/digest/format1.digest", "--format", "json")
	for _, want := range []string{
		`"rule": "gdr-missing-on-node"`, `node02 has no GPUDirect RDMA`, `"path": "job/node02.log"`,
		`"nccl": "2.21.5"`, `"nranks": 16`, `"gpus": 8`, `"collective": "all_reduce"`, `"mlx5_3"`,
	} {
		if !strings.Contains(got, want) {
			t.Errorf("the analysis lacks %s", want)
		}
	}
}

// Each file was written by the first release, and is never written again. The second holds every kind of record.
func TestDigestsOfFormatOneAreReadWhole(t *testing.T) {
	for _, kept := range []string{"testdata/digest/format1.digest", "testdata/digest/format1-all-records.digest"} {
		again := filepath.Join(t.TempDir(), "again.digest")
		outcomeOf(t, "digest", kept, "-o", again)
		want, got := valuesInDigest(t, kept), valuesInDigest(t, again)
		for value := range want {
			if today := (storedValue{cmp.Or(renamedSinceFormatOne[value.name], value.name), value.value}); !got[today] && today.name != "-" {
				t.Errorf("%s: lost the %s %v", kept, value.name, value.value)
			}
		}
		if len(want) < 700 {
			t.Errorf("%s: only %d values were compared", kept, len(want))
		}
	}
}

func TestRASReportsOfFormatOneBecomeRecords(t *testing.T) {
	again := filepath.Join(t.TempDir(), "again.digest")
	outcomeOf(t, "digest", "testdata/digest/format1-all-records.digest", "-o", again)
	got := valuesInDigest(t, again)
	for _, want := range []storedValue{{"Kind", "dead"}, {"Kind", "counts"}, {"Operations", 89.0}, {"Address", "10.0.0.2"}, {"Communicator", "c0ffee"}} {
		if !got[want] {
			t.Errorf("the records lack %v", want)
		}
	}
}

// renamedSinceFormatOne has "-" for what is now held in another form.
var renamedSinceFormatOne = map[string]string{"HostName": "Host", "Links": "-", "Origin": "-", "Routine": "-", "Channel": "-", "Value": "-", "path": "-"}

type storedValue struct {
	name  string
	value any
}

// valuesInDigest returns each number, text and flag that is not zero, with the name that it is stored under.
func valuesInDigest(t *testing.T, path string) map[storedValue]bool {
	t.Helper()
	file, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	_, packed, _ := bytes.Cut(file, []byte("\n"))
	text, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		t.Fatal(err)
	}
	values := map[storedValue]bool{}
	var walk func(place string, value any)
	walk = func(place string, value any) {
		switch value := value.(type) {
		case map[string]any:
			if value["Kind"] == "ras" {
				return // a sentence of format 1, which becomes a record
			}
			for name, field := range value {
				// Used listed the numbers of the lines that were read. No release has read it back.
				if name != "Used" {
					walk(name, field)
				}
			}
		case []any:
			for _, item := range value {
				walk(place, item)
			}
		default:
			if value != nil && value != "" && value != false && value != 0.0 {
				values[storedValue{place, value}] = true
			}
		}
	}
	for lines := json.NewDecoder(text); lines.More(); {
		var line any
		if err := lines.Decode(&line); err != nil {
			t.Fatal(err)
		}
		walk("", line)
	}
	return values
}
