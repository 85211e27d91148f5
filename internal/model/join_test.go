package model_test

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ncclscope/ncclscope/fixtures"
	"github.com/ncclscope/ncclscope/internal/hardware"
	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/summary"
)

var shortHeader = regexp.MustCompile(`(?m)^\s*(\S+:\d+):?(\d*) (\d) `)

// expand turns "oak:1 0 text", or "oak:1:9 0 text" with a thread, into an INFO line.
func expand(text string) string {
	return shortHeader.ReplaceAllStringFunc(text, func(short string) string {
		fields := strings.Fields(short)
		if _, ids, _ := strings.Cut(fields[0], ":"); !strings.Contains(ids, ":") {
			fields[0] += ":" + ids
		}
		return fmt.Sprintf("%s [%s] NCCL INFO ", fields[0], fields[1])
	})
}

func joined(t *testing.T, texts ...string) *model.Job {
	t.Helper()
	for i := range texts {
		texts[i] = expand(texts[i])
	}
	return jobWith(t, "", texts...)
}

// membership writes a line for each communicator: its launch, id and size, and each rank's process and peers.
func membership(job *model.Job) []string {
	var lines []string
	for _, comm := range job.Communicators {
		line := fmt.Sprintf("launch %d %s of %d:", slices.Index(job.Launches, comm.Launch), comm.ID, comm.Size.Value)
		for _, rank := range comm.Ranks {
			line += fmt.Sprintf(" %d@%s:%d", rank.Number, rank.Process.Host.Name, rank.Process.PID)
			for _, c := range rank.Connections {
				line += fmt.Sprintf("(%d>%d)", c.From, c.To)
			}
		}
		lines = append(lines, line)
	}
	return lines
}

func TestRanksFindTheirCommunicators(t *testing.T) {
	for name, c := range map[string]struct{ inputs, want []string }{
		"a split is named after its parent, and late connections follow the last call": {[]string{`
			oak:1 0 ncclCommInitRank comm 0xa rank 0 nranks 4 cudaDev 0 busId 100 commId 0x77 - Init COMPLETE
			elm:1 0 ncclCommInitRank comm 0xb rank 2 nranks 4 cudaDev 0 busId 100 commId 0x77 - Init COMPLETE
			oak:1 0 ncclCommSplit comm 0xc rank 0 nranks 2 cudaDev 0 busId 100 parent 0xa splitCount 1 color 5 key 0 - Init COMPLETE
			elm:1 0 ncclCommSplit comm 0xd rank 1 nranks 2 cudaDev 0 busId 100 parent 0xb splitCount 1 color 5 key 1 - Init COMPLETE
			oak:1:20 0 Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/0
			elm:1:20 0 Channel 00/0 : 2[0] -> 3[1] via P2P/IPC
			oak:1 0 AllReduce: opCount 0 sendbuff 0x1 recvbuff 0x1 count 1 datatype 7 op 0 root 0 comm 0xa [nranks=4] stream 0x1
			oak:1:21 0 Channel 00/0 : 0[0] -> 1[1] via P2P/IPC`},
			[]string{"launch 0 0x77 of 4: 0@oak:1(0>1) 2@elm:1(2>3)", "launch 0 0x77/1:5 of 2: 0@oak:1(0>1) 1@elm:1"}},
		"without commIds, ranks of one host go together": {[]string{`
			oak:1 0 Channel 00 : 0[100] -> 1[200] via P2P/IPC
			elm:2 1 comm 0xd rank 1 nranks 2 cudaDev 1 busId 200 - Init COMPLETE
			oak:1 0 comm 0xa rank 0 nranks 2 cudaDev 0 busId 100 - Init COMPLETE
			elm:1 0 comm 0xc rank 0 nranks 2 cudaDev 0 busId 100 - Init COMPLETE
			oak:2 1 comm 0xb rank 1 nranks 2 cudaDev 1 busId 200 - Init COMPLETE`},
			[]string{"launch 0 0xa of 2: 0@oak:1(0>1) 1@oak:2", "launch 0 0xc of 2: 0@elm:1 1@elm:2"}},
		"a container restarts with the same pid and address": {[]string{`
			oak:1 0 cudaDriverVersion 12040
			oak:1 0 comm 0xa rank 0 nranks 1 cudaDev 0 busId 100 commId 0x11 - Init COMPLETE
			oak:1 0 cudaDriverVersion 12040
			oak:1 0 comm 0xa rank 0 nranks 1 cudaDev 0 busId 100 commId 0x22 - Init COMPLETE`},
			[]string{"launch 0 0x11 of 1: 0@oak:1", "launch 1 0x22 of 1: 0@oak:1"}},
		"a log given twice is one job": {slices.Repeat([]string{`
			oak:1 0 cudaDriverVersion 12040
			oak:1 0 Channel 00 : 0[100] -> 1[200] via P2P/IPC
			oak:1 0 comm 0xa rank 0 nranks 2 cudaDev 0 busId 100 - Init COMPLETE`}, 2),
			[]string{"launch 0 0xa of 2: 0@oak:1(0>1)"}},
		"a rotated log continues its process": {[]string{`
			oak:1 0 cudaDriverVersion 12040
			oak:1 0 comm 0xa rank 0 nranks 2 cudaDev 0 busId 100 commId 0x11 - Init COMPLETE`, `
			oak:1:30 0 Channel 00/0 : 0[0] -> 1[1] via P2P/IPC`},
			[]string{"launch 0 0x11 of 2: 0@oak:1(0>1)"}},
		"an address is used again after its communicator is gone": {[]string{`
			oak:1 0 comm 0xa rank 0 nranks 1 cudaDev 0 busId 100 - Init COMPLETE
			oak:1 0 comm 0xa rank 0 nranks 1 cudaDev 0 busId 100 - Destroy COMPLETE
			oak:1 0 comm 0xa rank 0 nranks 1 cudaDev 0 busId 100 - Init COMPLETE`},
			[]string{"launch 0 0xa of 1: 0@oak:1", "launch 0 0xa#2 of 1: 0@oak:1"}},
		"the files of a job that hung before naming its communicator": {[]string{`
			oak:1 0 Channel 00/02 :    0   1
			oak:1 0 Channel 00 : 0[100] -> 1[100] [send] via NET/IB/0`, `
			elm:1 0 Channel 00 : 1[100] -> 0[100] [send] via NET/IB/0`},
			[]string{"launch 0  of 2: 0@oak:1(0>1) 1@elm:1(1>0)"}},
		"COLL lines alone": {[]string{`
			oak:1 0 AllReduce: opCount 0 sendbuff 0x1 recvbuff 0x1 count 1 datatype 7 op 0 root 0 comm 0xa [nranks=2] stream 0x1
			oak:2 1 AllReduce: opCount 0 sendbuff 0x1 recvbuff 0x1 count 1 datatype 7 op 0 root 0 comm 0xb [nranks=2] stream 0x1`},
			[]string{"launch 0 0xa of 2: -1@oak:1 -1@oak:2"}},
	} {
		if diff := cmp.Diff(c.want, membership(joined(t, c.inputs...))); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestHostNames(t *testing.T) {
	for name, c := range map[string]struct{ log, want string }{
		"text glued to a name": {`
			oak:71 0 Connected all rings
			oak:71 0 Connected all trees
			doneoak:71 0 Connected all rings
			ak:71 0 Connected all trees`, "oak"},
		"the first sight of a name is glued": {`
			epoch3oak:71 0 Connected all rings
			oak:71 0 Connected all trees`, "oak"},
		"a new process inside a torn line": {`
			oak:71 0 Connected all rings
			oak:71 0 Trees [0] 1/-1/-1oak:72:72 [1] NCCL INFO Connected all trees`, "oak"},
		"one name ends with another, and pids are equal": {`
			a1:7 0 Bootstrap : Using eth0:10.0.0.1<0>
			aa1:7 0 Bootstrap : Using eth0:10.0.0.2<0>
			aa1:7 0 Connected all trees`, "a1 aa1"},
		"two machines share a name and a pid": {`
			ubuntu:7 0 Bootstrap : Using eth0:10.0.0.1<0>
			ubuntu:7 0 Bootstrap : Using eth0:10.0.0.2<0>`, "ubuntu ubuntu"},
		"a machine has another address in a later launch": {`
			oak:7 0 Bootstrap : Using eth0:10.0.0.1<0>
			oak:7 0 comm 0xa rank 0 nranks 1 cudaDev 0 busId 100 - Init COMPLETE
			oak:90 0 Bootstrap : Using eth0:10.0.0.2<0>
			oak:90 0 comm 0xb rank 0 nranks 1 cudaDev 0 busId 100 - Init COMPLETE`, "oak"},
		"all names are lost": {"[0] NCCL INFO Connected all rings", ""},
	} {
		var names []string
		for _, host := range joined(t, c.log).Hosts {
			names = append(names, host.Name)
		}
		if got := strings.Join(names, " "); got != c.want || len(names) == 0 {
			t.Errorf("%s: got hosts %q, want %q", name, names, c.want)
		}
	}
}

func TestVersionWithoutHeaderGoesToRankZero(t *testing.T) {
	job := joined(t, `
		oak:1 0 Using network IB
		elm:1 0 Using network IB
		NCCL version 2.18.5+cuda12.2
		elm:1 0 comm 0xb rank 1 nranks 2 cudaDev 0 busId 100 - Init COMPLETE
		oak:1 0 comm 0xa rank 0 nranks 2 cudaDev 0 busId 100 - Init COMPLETE`)
	elm, oak := job.Hosts[0].Version, job.Hosts[1].Version
	if got := fmt.Sprint(oak.Value, oak.Origin, elm.Value, elm.Origin); got != "2.18.5 logged 2.18.5 derived" {
		t.Error(got)
	}
}

func TestNoiseDoesNotPushOutTheFatalWarning(t *testing.T) {
	var log strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&log, "oak:1:2 [0] proxy.cc:9 NCCL WARN [Service thread] Could not receive type from localRank %d\n", i)
	}
	log.WriteString("oak:1:3 [1] misc/shm.cc:7 NCCL WARN Cuda failure 2 'out of memory'\noak:1:3 1 transport/shm.cc:8 -> 1\noak:1:1 1 group.cc:63 -> 1 [Async thread]\n")
	messages := joined(t, log.String()).Hosts[0].Processes[0].Messages
	last, lines := messages[len(messages)-1], 0
	for _, message := range messages {
		lines += int(message.Count)
	}
	got := fmt.Sprintf("%d messages for %d lines: %s %s %d %q line %d", len(messages), lines, last.Site, last.Text, last.Device, last.Trace, last.Line().Number)
	if want := `9 messages for 1001 lines: misc/shm.cc:7 Cuda failure 2 'out of memory' 1 ["transport/shm.cc:8 -> 1" "group.cc:63 -> 1 [Async thread]"] line 1001`; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestHistoryKeepsTheEndAndAHashOfTheRest(t *testing.T) {
	history := func(oddCount int, extra string) *model.Rank {
		log := extra
		for i := range 100 {
			count := 8
			if i == 3 {
				count = oddCount
			}
			log += fmt.Sprintf("oak:1 0 AllReduce: opCount %x sendbuff 0x1 recvbuff 0x1 count %d datatype 7 op 0 root 0 comm 0xa [nranks=2] stream 0x1\n", i, count)
		}
		return joined(t, log).Communicators[0].Ranks[0]
	}
	plain, odd, line := history(8, "").History(), history(9, "").History(), history(8, "").CallLine(0)
	if first := plain.Recent[0]; plain.Count != 100 || len(plain.Recent) != 64 || first.OpCount != 36 || line.Number != 37 || !strings.Contains(line.Text, "opCount 24 ") || plain.Gaps {
		t.Errorf("got %d operations, %d recent from %+v, gaps %t", plain.Count, len(plain.Recent), first, plain.Gaps)
	}
	if plain.Hash == odd.Hash {
		t.Error("an early difference does not change the hash")
	}
	if torn := history(8, "oak:1 0 AllReduce: opCount 0 sendbuff 0x1 recvbEpoch 1\n").History(); !torn.Gaps || torn.Hash != plain.Hash {
		t.Errorf("with a torn line: %+v", torn)
	}
}

func TestGraphAndTuningLines(t *testing.T) {
	log := `
		oak:1 0 === System : maxBw 24.0 totalBw 24.0 ===
		oak:1 0 CPU/0-0 (1/2/-1)
		oak:1 0 + PCI[24.0] - PCI/0-1000 (1000c010)
		oak:1 0               + PCI[24.0] - GPU/0-2000 (9)
		oak:1 0               + PCI[24.0] - GPU/0-3000 (8)
		oak:1 0 + PCI[12.0] - NIC/0-4000
		oak:1 0               + NET[12.5] - NET/0-0 (1/1/12.500000)
		oak:1 0 ==========================================
		oak:1 0 Pattern 4, crossNic 0, nChannels 1, bw 12.000000/12.000000, type PIX/PHB, sameChannels 1
		oak:1 0  0 : NET/0-0 GPU/0-2000 GPU/0-3000 NET/0-0
		oak:1 0 Latency/AlgBw | Ring/    LL | Ring/ LL128 | Ring/Simple |
		oak:1 0     AllReduce |  10.2/  18.9 |  36.6/  68.6 |  56.0/  75.4 |
		oak:1 0 comm 0xa rank 0 nranks 4 cudaDev 0 busId 3000 - Init COMPLETE
		oak:1 0 AllGather: 16 Bytes -> Algo RING proto LL channel{Lo..Hi}={0..0}
		oak:1 0 AllGather: 16 Bytes -> Algo RING proto LL channel{Lo..Hi}={0..0}`
	comm := joined(t, log).Communicators[0]
	var parents []int
	for _, node := range comm.Ranks[0].Process.Listing.Nodes {
		parents = append(parents, node.Parent)
	}
	got := fmt.Sprint(parents, comm.Ranks[0].Searches[0].Orders, comm.Table[2], comm.Choices[0].Bytes, comm.Choices[0].Count)
	if want := "[-1 0 1 1 0 4] [{[1 0] 0 0}] {all_reduce Ring Simple 56 75.4} 64 2"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	flattened := regexp.MustCompile(` +`).ReplaceAllString(log, " ")
	if listing := joined(t, flattened).Hosts[0].Processes[0].Listing; listing != nil {
		t.Errorf("a listing without its indentation was believed: %+v", listing)
	}
}

func TestRingsAreRebuiltFromConnections(t *testing.T) {
	log := written(t, fixtures.Job{Nodes: 2}.WriteLog)
	want := jobWith(t, "", log).Communicators[0].Rings()
	unlisted := regexp.MustCompile(`.*Channel \d+/\d\d :.*\n`).ReplaceAllString(log, "")
	if got := jobWith(t, "", unlisted).Communicators[0].Rings(); len(want) != 8 || len(want[0]) != 16 || unlisted == log || !cmp.Equal(got, want) {
		t.Errorf("from the listing %v\nfrom connections %v", want, got)
	}
	oneHost := regexp.MustCompile(`node02:.*\n`).ReplaceAllString(unlisted, "")
	if got := jobWith(t, "", oneHost).Communicators[0].Rings(); got != nil {
		t.Errorf("half a job gave rings: %v", got)
	}
}

func TestOnlyProcessesThatPrintTheSameShareASetup(t *testing.T) {
	for _, size := range []string{"8", "8192"} {
		log := `
			oak:1 0 NCCL_PROTO set by environment to Simple
			oak:2 1 NCCL_PROTO set by environment to Simple
			oak:3 2 NCCL_PROTO set by environment to LL
			oak:4 3 Failed to open libibverbs.so[.1]
			oak:2 1 Failed to open libibverbs.so[.1]`
		for rank := range 4 {
			log += fmt.Sprintf("\noak:%d %d comm 0xa rank %[2]d nranks %s cudaDev %[2]d busId 100 commId 0x11 - Init START", rank+1, rank, size)
		}
		p := joined(t, log).Hosts[0].Processes
		got := fmt.Sprint(p[0].Setup == p[1].Setup, " ", p[2].Env["NCCL_PROTO"].Value, " ", len(p[3].Env), " ", p[1].Messages[0].Line().Text)
		if want := "true LL 0 oak:2:2 [1] NCCL INFO Failed to open libibverbs.so[.1]"; got != want {
			t.Errorf("of %s ranks:\ngot  %s\nwant %s", size, got, want)
		}
	}
}

func TestLaunchesThatShareASetupEachDeriveTheirVersion(t *testing.T) {
	job := joined(t, `
		ash:1 0 NCCL version 2.21.5+cuda12.4
		ash:1 0 comm 0x5 rank 0 nranks 8192 cudaDev 0 busId 700 commId 0xa - Init START
		elm:2 0 NCCL version 2.26.2+cuda12.4
		elm:2 0 comm 0x5 rank 0 nranks 8192 cudaDev 0 busId 700 commId 0xb - Init START
		oak:3 0 comm 0x5 rank 1 nranks 8192 cudaDev 0 busId 700 commId 0xb - Init START
		oak:4 1 comm 0x5 rank 1 nranks 8192 cudaDev 1 busId 800 commId 0xa - Init START`)
	if p := job.Hosts[2].Processes; p[0].Version.Value.String() != "2.26.2" || p[1].Version.Value.String() != "2.21.5" {
		t.Errorf("oak's processes run %s and %s", p[0].Version.Value, p[1].Version.Value)
	}
}

func ExampleJoin() {
	var summaries []*summary.Summary
	for path, log := range map[string]string{
		"oak.log": "oak:1:2 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/0/GDRDMA",
		"elm.log": "elm:1:2 [0] NCCL INFO Channel 00/0 : 1[0] -> 0[0] [send] via NET/IB/0",
	} {
		folded, err := summary.Summarize(context.Background(), path, strings.NewReader(log))
		if err != nil {
			fmt.Println(err)
			return
		}
		summaries = append(summaries, folded)
	}
	for _, host := range model.Join(summaries, hardware.Hints{}).Hosts {
		fmt.Println(host.Name, "uses GPUDirect RDMA:", host.GDR.Value, "at", host.GDR.Line)
	}
	// Output:
	// elm uses GPUDirect RDMA: false at elm.log:1
	// oak uses GPUDirect RDMA: true at oak.log:1
}
