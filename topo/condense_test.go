package topo_test

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ncclscope/ncclscope/fixtures"
	"github.com/ncclscope/ncclscope/parse"
	"github.com/ncclscope/ncclscope/topo"
)

// rankFiles returns the logs of two hosts of a large job, with a file for each process. Rank 11 has a variable of its own, and a WARN.
func rankFiles(t *testing.T) map[string]string {
	job, files := fixtures.Job{Machine: fixtures.H100, Nodes: 1024, Operations: 3}, map[string]string{}
	process := regexp.MustCompile(`^(node\d+):(\d+):`)
	for node := range 2 {
		var log bytes.Buffer
		if err := job.WriteHostLog(&log, node); err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(log.String()) {
			if match := process.FindStringSubmatch(line); match != nil {
				name := match[1] + "." + match[2]
				if files[name] += line; strings.Contains(line, "rank 11 ") && strings.Contains(line, "Init START") {
					files[name] += match[0] + "9 [3] NCCL INFO NCCL_PROTO set by environment to LL\n" + match[0] + "9 [3] a.cc:1 NCCL WARN Cuda failure 'out of memory'\n"
				}
			}
		}
	}
	return files
}

func summarizeFiles(t *testing.T, files map[string]string) (summaries []*topo.Summary) {
	for path, text := range files {
		summary, err := topo.Summarize(t.Context(), path, strings.NewReader(text))
		if err != nil {
			t.Fatal(err)
		}
		summaries = append(summaries, summary)
	}
	slices.SortFunc(summaries, func(a, b *topo.Summary) int { return strings.Compare(a.Input.Path, b.Input.Path) })
	return summaries
}

func TestAHostsFilesShareAllButWhatSetsThemApart(t *testing.T) {
	files := rankFiles(t)
	job := topo.Join(summarizeFiles(t, files), topo.Hints{})
	processes := job.Hosts[1].Processes
	odd := processes[3]
	if processes[7].Setup != processes[0].Setup || odd.Setup == processes[0].Setup || job.Hosts[0].Processes[7].Setup == processes[7].Setup {
		t.Error("a Setup should be shared by the processes of one host that agree, and by no others")
	}
	if odd.Env["NCCL_PROTO"].Value != "LL" || len(odd.Messages) != 1 || !odd.Messages[0].Warn || len(processes[0].Messages) == 0 || len(processes[7].Messages) > 0 {
		t.Errorf("rank 11 has %v and %v; rank 15 has %v", odd.Env, odd.Messages, processes[7].Messages)
	}
	for _, rank := range job.Communicators[0].Ranks {
		lines := []parse.Line{rank.Started, rank.Completed, rank.Process.Driver.Line}
		for _, c := range rank.Connections {
			lines = append(lines, c.Line())
		}
		for _, line := range lines {
			if source := strings.Split(files[line.Path], "\n")[line.Number-1]; line.Text == "" || !strings.Contains(source, line.Text) {
				t.Fatalf("%s is %q, and is quoted as %q", line, source, line.Text)
			}
		}
	}

	byHost := map[string]string{}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		host, _, _ := strings.Cut(path, ".")
		byHost[host] += files[path]
	}
	// In one file, the variable that only rank 11 prints passes for the host's.
	ofRanks := func(job *topo.Job) []string {
		return slices.DeleteFunc(portrait(job), func(line string) bool { return strings.Contains(line, "NCCL_PROTO") })
	}
	if diff := cmp.Diff(ofRanks(topo.Join(summarizeFiles(t, byHost), topo.Hints{})), ofRanks(job)); diff != "" {
		t.Errorf("a file for each rank differs from a file for each host:\n%s", diff)
	}
}

func TestCondensingInAnyGroupingChangesNothing(t *testing.T) {
	files, random := rankFiles(t), rand.New(rand.NewPCG(5, 6))
	digestOf := func(summaries []*topo.Summary) []byte {
		var digest bytes.Buffer
		if err := topo.WriteDigest(&digest, summaries); err != nil {
			t.Fatal(err)
		}
		return digest.Bytes()
	}
	atOnce := summarizeFiles(t, files)
	apart := digestOf(atOnce)
	topo.Condense(atOnce)
	want := digestOf(atOnce)
	if len(want) >= len(apart) {
		t.Fatalf("a digest of %d bytes has %d once condensed", len(apart), len(want))
	}
	for round := range 20 {
		summaries := summarizeFiles(t, files)
		for range 4 {
			random.Shuffle(len(summaries), func(i, j int) { summaries[i], summaries[j] = summaries[j], summaries[i] })
			some := summaries[:1+random.IntN(len(summaries))]
			topo.Condense(some)
			reread, err := topo.ReadDigest(bytes.NewReader(digestOf(some)))
			if err != nil {
				t.Fatal(err)
			}
			copy(some, reread)
		}
		if topo.Condense(summaries); !bytes.Equal(digestOf(summaries), want) {
			t.Fatalf("round %d gives another digest", round)
		}
	}
}

func TestALargeJobKeepsEachWordingOnceForAHost(t *testing.T) {
	files, whole := map[string]string{}, ""
	for rank, state := range []string{"Enabled", "Enabled", "Disabled", "Disabled"} {
		header := fmt.Sprintf("oak:%d:%[1]d [%d] NCCL INFO ", 70+rank, rank)
		log := fmt.Sprintf("%[1]sncclCommInitRank comm 0x1 rank %[2]d nranks 8192 cudaDev %[2]d nvmlDev %[2]d busId 1000 commId 0x5eed - Init START\n"+
			"%[1]sNET/IB : GPU Direct RDMA %[3]s for HCA %[2]d 'mlx5_%[2]d'\n%[1]sConnected all rings, use ring PXN 0 GDR %[4]d\n", header, rank, state, 1-rank/3)
		files[fmt.Sprint(rank)], whole = log, whole+log
	}
	want := []string{
		"NET/IB : GPU Direct RDMA Enabled for HCA 0 'mlx5_0'", "Connected all rings, use ring PXN 0 GDR 1",
		"NET/IB : GPU Direct RDMA Disabled for HCA 2 'mlx5_2'", "Connected all rings, use ring PXN 0 GDR 0",
	}
	for _, layout := range []map[string]string{files, {"job": whole}} {
		var kept []string
		for _, process := range topo.Join(summarizeFiles(t, layout), topo.Hints{}).Hosts[0].Processes {
			for _, message := range process.Messages {
				kept = append(kept, message.Text)
			}
		}
		if diff := cmp.Diff(want, kept); diff != "" {
			t.Errorf("from %d files:\n%s", len(layout), diff)
		}
	}
}
