package model_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	json "github.com/go-json-experiment/json/v1"
	"github.com/google/go-cmp/cmp"

	"github.com/ncclscope/ncclscope/fixtures"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/summary"
)

// portrait writes all that a job holds except where its lines stand, in an order that the lines' order does not change.
func portrait(job *model.Job) []string {
	lines := []string{fmt.Sprint(len(job.Launches), " launches")}
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	for _, host := range job.Hosts {
		add("%s gdr %t %t version %s", host.Name, host.GDR.Known(), host.GDR.Value, host.Version.Value)
		for _, p := range host.Processes {
			add("%s:%d %s %d %s %s %d NICs", host.Name, p.PID, p.Version.Value, p.Driver.Value, p.Network.Value, p.Bootstrap.Value.Address, len(p.NetDevices))
			for name, value := range p.Env {
				add("%s:%d %s=%s", host.Name, p.PID, name, value.Value)
			}
			for _, message := range p.Messages {
				add("%s:%d %d× %s %s %q", host.Name, p.PID, message.Count, message.Site, message.Text, message.Trace)
			}
		}
	}
	for _, comm := range job.Communicators {
		add("%s of %d on %d, %d channels, rings %v, workload %v", comm.ID, comm.Size.Value, comm.Nodes.Value, comm.Counts.Value.Coll, comm.Rings(), comm.Workload)
		for _, rank := range comm.Ranks {
			add("%s rank %d on %s:%d [%d] %x %t trees %v", comm.ID, rank.Number, rank.Process.Host.Name, rank.Process.PID, rank.Device, rank.BusID, rank.Completed.Seen(), slices.Collect(rank.Trees.All))
			for _, c := range rank.Connections {
				add("%s rank %d %d>%d %s %v", comm.ID, rank.Number, c.From, c.To, c.Route.Text, c.Channels())
			}
			if h := rank.History(); h != nil {
				add("%s rank %d %d operations %x gaps %t", comm.ID, rank.Number, h.Count, h.Hash, h.Gaps)
			}
		}
	}
	slices.Sort(lines)
	return lines
}

func pick[T any](random *rand.Rand, items ...T) T { return items[random.IntN(len(items))] }

func randomJob(random *rand.Rand) fixtures.Job {
	job := fixtures.Job{
		Nodes: 2 + random.IntN(2), Operations: pick(random, 0, 3, 70), Seed: random.Uint64(), HostPrefix: pick(random, "node", "ip-10-0-", "7f3a"),
		Version: pick(random, "2.8.4", "2.11.4", "2.14.3", "2.18.5", "2.21.5", "2.23.4", "2.27.7", "2.30.7"),
		Fault:   pick(random, fixtures.Healthy, fixtures.NoGDROnNode, fixtures.Sockets, fixtures.ForcedLL128, fixtures.Crash, fixtures.Straggler),
	}
	if job.Version >= "2.18" && job.Version != "2.8.4" {
		job.Machine = pick(random, fixtures.A100, fixtures.H100)
	}
	return job
}

func jsonString(text string) string {
	literal, _ := json.Marshal(text) // a string always marshals
	return string(literal)
}

// wrappers write one line as launchers, terminals and container runtimes do.
var wrappers = map[string]func(random *rand.Rand, line string) string{
	"srun":     func(r *rand.Rand, line string) string { return fmt.Sprintf("%3d: %s\n", r.IntN(200), line) },
	"mpirun":   func(r *rand.Rand, line string) string { return fmt.Sprintf("[1,%d]<stdout>:%s\n", r.IntN(16), line) },
	"Markdown": func(_ *rand.Rand, line string) string { return "> " + line + "  \r\n" },
	"Ray": func(_ *rand.Rand, line string) string {
		return "\x1b[36m(Worker pid=9, ip=10.0.0.1)\x1b[0m " + line + "\n"
	},
	"CI": func(_ *rand.Rand, line string) string { return "2031-02-03T04:05:06.1234567Z " + line + "\n" },
	"progress": func(r *rand.Rand, line string) string {
		return pick(r, "", "", " 40%|██  | 4/10\r", "\r 50%|███ | 5/10 [00:01<00:01]", "\xff\xfe junk\n") + line + "\n"
	},
	"Docker": func(r *rand.Rand, line string) string {
		cut := r.IntN(len(line) + 1)
		return fmt.Sprintf("{\"log\":%s,\"stream\":\"stdout\"}\n{\"log\":%s,\"stream\":\"stdout\"}\n", jsonString(line[:cut]), jsonString(line[cut:]+"\n"))
	},
	"CRI": func(r *rand.Rand, line string) string {
		cut := r.IntN(len(line) + 1)
		return "2031-02-03T04:05:06Z stdout P " + line[:cut] + "\n2031-02-03T04:05:06Z stdout F " + line[cut:] + "\n"
	},
}

func TestWrappingChangesNothing(t *testing.T) {
	for name, wrap := range wrappers {
		for seed := range uint64(4) {
			random := rand.New(rand.NewPCG(seed, uint64(len(name))))
			job := randomJob(random)
			log := written(t, job.WriteLog)
			var wrapped strings.Builder
			for line := range strings.Lines(log) {
				wrapped.WriteString(wrap(random, strings.TrimSuffix(line, "\n")))
			}
			if diff := cmp.Diff(portrait(jobWith(t, "", log)), portrait(jobWith(t, "", wrapped.String()))); diff != "" {
				t.Fatalf("%s, %+v:\n%s", name, job, diff)
			}
		}
	}
}

// byProcess sorts a log's lines by their "host:pid". A line without one stays with the line before.
func byProcess(log string) [][]string {
	var streams [][]string
	places, at := map[string]int{}, 0
	for line := range strings.Lines(log) {
		if header, _, ok := strings.Cut(line, " NCCL "); ok && strings.Contains(header, " [") {
			process := header[:strings.LastIndex(header[:strings.LastIndex(header, " [")], ":")]
			process = process[strings.LastIndex(process, " ")+1:]
			if _, ok := places[process]; !ok {
				places[process] = len(places)
			}
			at = places[process]
		}
		if at == len(streams) {
			streams = append(streams, nil)
		}
		streams[at] = append(streams[at], line)
	}
	return streams
}

// interleave merges streams at random into some files. A stream keeps its order and stays in one file.
func interleave(random *rand.Rand, streams [][]string, files int) []string {
	texts := make([]strings.Builder, files)
	var live []int
	for i := range streams {
		live = append(live, i)
	}
	for len(live) > 0 {
		i := random.IntN(len(live))
		stream := &streams[live[i]]
		burst := min(len(*stream), 1+random.IntN(8))
		texts[live[i]%files].WriteString(strings.Join((*stream)[:burst], ""))
		if *stream = (*stream)[burst:]; len(*stream) == 0 {
			live = slices.Delete(live, i, i+1)
		}
	}
	logs := make([]string, files)
	for i := range texts {
		logs[i] = texts[i].String()
	}
	return logs
}

func TestInterleavingAndSplittingChangeNothing(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 1))
		job := randomJob(random)
		log := written(t, job.WriteLog)
		files := interleave(random, byProcess(log), pick(random, 1, 3, 16))
		if diff := cmp.Diff(portrait(jobWith(t, "", log)), portrait(jobWith(t, "", files...))); diff != "" {
			t.Fatalf("%d files, %+v:\n%s", len(files), job, diff)
		}
	}
}

func TestTornLinesInventNothing(t *testing.T) {
	// After the first ten come seeds that once failed.
	for _, seed := range []uint64{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 34, 86, 120, 212, 322, 424, 700, 709, 715} {
		random := rand.New(rand.NewPCG(seed, 2))
		job := randomJob(random)
		log := written(t, job.WriteLog)
		// A buffer is flushed in the middle of a line, the next line follows, and then the rest.
		var torn strings.Builder
		rest := ""
		for line := range strings.Lines(log) {
			if rest == "" && len(line) > 1 && random.IntN(15) == 0 {
				cut := 1 + random.IntN(len(line)-1)
				line, rest = line[:cut], line[cut:]
			} else {
				line, rest = line+rest, ""
			}
			torn.WriteString(line)
		}
		clean, got := jobWith(t, "", log), jobWith(t, "", torn.String())
		facts := func(job *model.Job) (hosts []string, edges map[string]bool) {
			edges = map[string]bool{}
			for _, host := range job.Hosts {
				if host.Name == "" || len(host.Processes) == 0 {
					continue
				}
				hosts = append(hosts, fmt.Sprint(host.Name, " gdr ", host.GDR.Value))
				for _, p := range host.Processes {
					for _, rank := range p.Ranks {
						for _, c := range rank.Connections {
							edges[fmt.Sprint(host.Name, c.From, c.To, c.Route.Transport, c.Route.GDR)] = true
						}
					}
				}
			}
			return hosts, edges
		}
		wantHosts, wantEdges := facts(clean)
		gotHosts, gotEdges := facts(got)
		if !slices.Equal(gotHosts, wantHosts) || len(got.Launches) != 1 {
			last := got.Launches[len(got.Launches)-1].Processes[0].First.Line()
			t.Fatalf("seed %d: got hosts %q, want %q; the last of %d launches starts at %q", seed, gotHosts, wantHosts, len(got.Launches), last.Text)
		}
		for edge := range gotEdges {
			if !wantEdges[edge] {
				t.Fatalf("seed %d: invented the connection %s", seed, edge)
			}
		}
	}
}

func TestSeveralJobsStayApart(t *testing.T) {
	for _, version := range []string{"2.11.4", "2.21.5"} {
		first := written(t, fixtures.Job{Version: version, Seed: 1}.WriteLog)
		second := written(t, fixtures.Job{Version: version, Seed: 2, Fault: fixtures.NoGDR}.WriteLog)
		for _, job := range []*model.Job{jobWith(t, "", first+second), jobWith(t, "", first, second)} {
			want := append(membership(jobWith(t, "", first)), strings.Replace(membership(jobWith(t, "", second))[0], "launch 0", "launch 1", 1))
			if diff := cmp.Diff(want, membership(job)); diff != "" {
				t.Errorf("%s in %d inputs:\n%s", version, len(job.Inputs), diff)
			}
		}
	}
}

func summaryOf(t testing.TB, text string) *summary.Summary {
	t.Helper()
	folded, err := summary.Summarize(t.Context(), "log", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return folded
}

func digestOf(t testing.TB, summaries ...*summary.Summary) []byte {
	t.Helper()
	var digest bytes.Buffer
	if err := summary.WriteDigest(&digest, summaries); err != nil {
		t.Fatal(err)
	}
	return digest.Bytes()
}

func TestSummaryDoesNotDependOnCores(t *testing.T) {
	log := written(t, fixtures.Job{Nodes: 24, Operations: 20}.WriteLog)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	want := digestOf(t, summaryOf(t, log))
	for _, cores := range []int{2, 16} {
		runtime.GOMAXPROCS(cores)
		if !bytes.Equal(digestOf(t, summaryOf(t, log)), want) {
			t.Errorf("%d cores give another folded than one does", cores)
		}
	}
}

const fuzzedLog = `
		oak:1 0 NCCL_PROTO set by environment to LL
		oak:1 0 Bootstrap : Using eth0:10.0.0.1<0>
		NCCL version 2.18.5+cuda12.2
		oak:1 0 NET/IB : Using [0]mlx5_0:1/IB ; OOB eth0:10.0.0.1<0>
		oak:1 0 comm 0xa rank 0 nranks 2 cudaDev 0 busId 100 commId 0x11 - Init START
		oak:1 0 === System : maxBw 24.0 ===
		oak:1 0 CPU/0 (1/2/-1)
		oak:1 0 + PCI[24.0] - GPU/100 (0)
		oak:1 0 ==========
		oak:1 0 Pattern 4, crossNic 0, nChannels 1, bw 1.0/1.0, type PIX/PHB, sameChannels 1
		oak:1 0  0 : NET/0 GPU/0 NET/0
		oak:1 0 Channel 00/01 : 0 1
		oak:1 0 Trees [0] 1/-1/-1->0->-1
		oak:1:5 0 Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/0/GDRDMA
		oak:1 0 1 coll channels, 1 p2p channels
		oak:1 0 8 Bytes -> Algo 1 proto 0 time 1.5
		oak:1 0 Reduce: opCount 0 sendbuff 0x1 recvbuff 0x1 count 1 datatype 7 op 0 root 0 comm 0xa [nranks=2] stream 0x1
		oak:1:1 [0] a.cc:1 NCCL WARN Cuda failure 1
		oak:1 0 b.cc:2 -> 1`

func FuzzSummarizeAndJoin(f *testing.F) {
	seed := expand(fuzzedLog)
	f.Add(seed, seed)
	f.Add(seed, strings.ReplaceAll(seed, "oak", "koak"))
	f.Add(strings.ReplaceAll(seed, "nranks 2", "nranks 9000")+"\n"+strings.ReplaceAll(seed, "10.0.0.1", "10.0.0.2"), "")
	f.Fuzz(func(t *testing.T, first, second string) {
		var summaries []*summary.Summary
		for _, text := range []string{first, second} {
			if folded, err := summary.Summarize(t.Context(), fmt.Sprint(len(summaries)), strings.NewReader(text)); err == nil {
				summaries = append(summaries, folded)
			}
		}
		digest := digestOf(t, summaries...)
		want := portrait(model.Join(summaries, hardware.Hints{}))
		if !bytes.Equal(digestOf(t, summaries...), digest) {
			t.Error("joining them changed the summaries")
		}
		restored, err := summary.ReadDigest(bytes.NewReader(digest))
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, portrait(model.Join(restored, hardware.Hints{}))); diff != "" {
			t.Error(diff)
		}
	})
}

func TestHighChannelsSurviveJoinAndDigest(t *testing.T) {
	piece := func(path string, channels ...int) *summary.Summary {
		text := "oak:1:1 [0] NCCL INFO comm 0xa rank 0 nRanks 2 nNodes 1 localRanks 2 localRank 0 MNNVL 0\n"
		for _, channel := range channels {
			text += fmt.Sprintf("oak:1:1 [0] NCCL INFO Channel %02d/0 : 0[0] -> 1[1] via P2P/IPC\n", channel)
		}
		folded, err := summary.Summarize(t.Context(), path, strings.NewReader(text))
		if err != nil {
			t.Fatal(err)
		}
		return folded
	}
	channelsIn := func(summaries ...*summary.Summary) []int {
		return slices.Collect(model.Join(summaries, hardware.Hints{}).Communicators[0].Ranks[0].Connections[0].Channels().All())
	}
	first, second := piece("a", 0, 31, 32, 63, 64), piece("b", 33, 255)
	restored, err := summary.ReadDigest(bytes.NewReader(digestOf(t, first, second)))
	if err != nil {
		t.Fatal(err)
	}
	for _, summaries := range [][]*summary.Summary{{first, second}, restored} {
		if got := channelsIn(summaries...); !slices.Equal(got, []int{0, 31, 32, 33, 63, 64, 255}) {
			t.Errorf("together they have channels %v", got)
		}
	}
	if got := channelsIn(first); !slices.Equal(got, []int{0, 31, 32, 63, 64}) {
		t.Errorf("after it was joined to another, the first has channels %v", got)
	}
}

func TestJoinLeavesItsSummariesAlone(t *testing.T) {
	for seed := range uint64(6) {
		random := rand.New(rand.NewPCG(seed, 3))
		lines := slices.Collect(strings.Lines(written(t, randomJob(random).WriteLog)))
		var summaries []*summary.Summary // pieces that overlap, as Join has most to merge then
		for piece := range 3 {
			text := strings.Join(lines[piece*len(lines)/4:(piece+2)*len(lines)/4], "")
			summarized, err := summary.Summarize(t.Context(), fmt.Sprint(piece), strings.NewReader(text))
			if err != nil {
				t.Fatal(err)
			}
			summaries = append(summaries, summarized)
		}
		before, first := digestOf(t, summaries...), portrait(model.Join(summaries, hardware.Hints{}))
		if !bytes.Equal(digestOf(t, summaries...), before) {
			t.Errorf("seed %d: Join changed its summaries", seed)
		}
		if diff := cmp.Diff(first, portrait(model.Join(summaries, hardware.Hints{}))); diff != "" {
			t.Errorf("seed %d: a second Join differs:\n%s", seed, diff)
		}
	}
}

// FuzzReadDigest gives any contents a sound checksum.
func FuzzReadDigest(f *testing.F) {
	head, packed, _ := bytes.Cut(digestOf(f, summaryOf(f, expand(fuzzedLog))), []byte("\n"))
	unpacked, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		f.Fatal(err)
	}
	contents, err := io.ReadAll(unpacked)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(contents, false)
	f.Add([]byte(`{"Processes":1}`+"\n"+`{"HostName":"oak","RCCL":false,"Members":[{}],"Links":[[]]}`+"\n"), true)
	f.Fuzz(func(t *testing.T, contents []byte, formatOne bool) {
		digest := bytes.NewBufferString(string(head) + "\n")
		if formatOne {
			digest = bytes.NewBufferString("ncclscope digest 1\n")
		}
		packer, _ := gzip.NewWriterLevel(digest, gzip.BestSpeed) // the level is valid, and a buffer takes every write
		_, _ = packer.Write(contents)
		_ = packer.Close()
		if summaries, err := summary.ReadDigest(digest); err == nil {
			portrait(model.Join(summaries, hardware.Hints{}))
			digestOf(t, summaries...)
		}
	})
}
