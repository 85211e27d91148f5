package cli_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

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
				if diff := cmp.Diff(want, outcomeOf(t, append(command, paths...)...)); diff != "" {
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

// The format follows the names of Go fields. One that is renamed would be dropped in silence, and is missed here when it is written again.
func TestDigestOfFormatOneIsReadWhole(t *testing.T) {
	const kept = "testdata/digest/format1.digest"
	again := filepath.Join(t.TempDir(), "again.digest")
	if code := cli.Run([]string{"digest", kept, "-o", again}, nil, io.Discard, io.Discard); code != 0 {
		t.Fatalf("exit %d", code)
	}
	want, got := valuesInDigest(t, kept), valuesInDigest(t, again)
	for place, value := range want {
		if got[place] != value {
			t.Fatalf("%s was %v, and is now %v", place, value, got[place])
		}
	}
	if len(want) < 1000 {
		t.Errorf("only %d values were compared", len(want))
	}
}

// valuesInDigest returns each number, text and flag that is not zero, by its place.
func valuesInDigest(t *testing.T, path string) map[string]any {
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
	values := map[string]any{}
	var walk func(place string, value any)
	walk = func(place string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for name, field := range value {
				walk(place+"."+name, field)
			}
		case []any:
			for i, item := range value {
				walk(fmt.Sprintf("%s[%d]", place, i), item)
			}
		default:
			if value != nil && value != "" && value != false && value != 0.0 {
				values[place] = value
			}
		}
	}
	for lines, number := json.NewDecoder(text), 1; lines.More(); number++ {
		var line any
		if err := lines.Decode(&line); err != nil {
			t.Fatal(err)
		}
		walk(fmt.Sprint("line ", number), line)
	}
	return values
}
