package scan

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/words"
)

// readRecords describes each record of a text, since a record does not outlive its visit.
func readRecords(t testing.TB, text string, describe func(*Record) string) ([]string, Contents) {
	t.Helper()
	var described []string
	contents, err := Read(t.Context(), "log", strings.NewReader(text), func(r *Record) { described = append(described, describe(r)) })
	if err != nil {
		t.Fatal(err)
	}
	return described, contents
}

func describeHeader(r *Record) string {
	text := fmt.Sprintf("%s:%d:%d[%d] %s", r.Host, r.PID, r.Thread, r.Device, r.Text)
	if r.Warn {
		text += " at " + string(r.Site)
	}
	if r.Cut {
		text += " (cut)"
	}
	return text
}

func describeDetail(r *Record) string {
	switch detail := r.Detail.(type) {
	case nil:
		return "nothing"
	case *Link:
		text := fmt.Sprintf("channel %d %d>%d receive=%t peer=%t bus=%x comm=%x", detail.Channel, detail.From, detail.To, detail.Receive, detail.Peer, detail.Bus, detail.Comm)
		if route := detail.Route; route != nil {
			relay := int32(-1)
			if route.PXN {
				relay = detail.Relay
			}
			text += fmt.Sprintf(" %s %s%s nic=%d relay=%d gdr=%t shared=%t", route.Transport, route.Network, route.Mode, route.Device, relay, route.GDR, route.Shared)
		}
		return text
	case parsed.Setting:
		return fmt.Sprintf("{%s %s}", detail.Name, detail.Value)
	case *Trees:
		return fmt.Sprintf("{%d %v}", detail.Rank, detail.Places)
	case *NetList:
		text := fmt.Sprintf("%s whole=%t oob=%s@%s", detail.Network, detail.Whole, detail.Bootstrap.Name, detail.Bootstrap.Address)
		for _, d := range detail.Devices {
			text += fmt.Sprintf(" %d=%s:%d/%s@%s/%g", d.Index, d.Name, d.Port, d.LinkLayer, d.Address, d.Gbps)
		}
		return text
	}
	return strings.ReplaceAll(fmt.Sprint(reflect.Indirect(reflect.ValueOf(r.Detail))), " :0", "")
}

func TestHeaderIsFoundAnywhere(t *testing.T) {
	const line, want = "oak-3:71:90 [2] NCCL INFO Connected all rings", "oak-3:71:90[2] Connected all rings"
	for _, wrapped := range []string{
		line, " 12: " + line, "[1,3]<stdout>:" + line, "[default0]:" + line, "10.1.2.3: " + line, "> " + line, "`" + line + "`", line + "\r",
		"[pod/train-0/main] 2031-02-03T04:05:06.7Z " + line,
		"\x1b[36m(Worker pid=71, ip=10.1.2.3)\x1b[0m " + line + "\x1b[32m [repeated 6x across cluster]\x1b[0m",
		"[36m(Worker pid=71)[0m" + line + "[0m",
		"\x1b]0;title\a" + strings.Replace(line, "NCCL", "\x1b[01;31m\x1b[KNCCL\x1b[m\x1b[K", 1),
		" 40%|####  | 4/10\r 50%|##### | 5/10\r" + line,
		"\xff\x00\x00" + line,
		strings.Repeat("4/9\r", 2*maxMessagesInLine) + line,
		line + " [32m [repeated 6x across cluster] [0m",
		`{"log":"` + line + `\n","stream":"stdout","time":"2031-02-03T04:05:06Z"}`,
		`{"level":"info","message":"` + line + `","pod":"train-0"}`,
		`   "\u001b[35m` + line + `\u001b[0m\n",`,
		"2031-02-03T04:05:06.7Z stdout F " + line,
		"2031-02-03T04:05:06.7Z stdout P " + line[:33] + "\n2031-02-03T04:05:06.8Z stderr F other\n2031-02-03T04:05:06.9Z stdout F " + line[33:],
		`{"log":"` + line[:20] + `","stream":"stdout"}` + "\n" + `{"log":"` + line[20:] + `\n","stream":"stdout"}`,
	} {
		got, contents := readRecords(t, wrapped+"\n", describeHeader)
		if !slices.Equal(got, []string{want}) || contents.NCCLLines != 1 || contents.UnrecognizedLines != 0 {
			t.Errorf("%q: got %q, %d lines, %d unrecognised", wrapped, got, contents.NCCLLines, contents.UnrecognizedLines)
		}
		checkRecordEvidence(t, wrapped)
	}
}

func TestOddHeaders(t *testing.T) {
	for line, want := range map[string]string{
		"[2031-02-03 04:05:06] oak:1:2 [0] transport/net.cc:31 (connect) NCCL WARN No luck":     "oak:1:2[0] No luck at transport/net.cc:31 (connect)",
		"oak:1:2 [3] int poll(fid_cq*, char[4] ):46 NCCL WARN NET/OFI Failed":                   "oak:1:2[3] NET/OFI Failed at int poll(fid_cq*, char[4] ):46",
		"oak:1:2 [32523] init.cc:9 NCCL WARN Old driver":                                        "oak:1:2[-1] Old driver at init.cc:9",
		"oak:1:2 [0] printTopology:523 NCCL INFO Connected all rings":                           "oak:1:2[0] Connected all rings",
		"[1] NCCL INFO Connected all rings":                                                     ":0:0[1] Connected all rings",
		"NCCL INFO Connected all rings":                                                         ":0:0[-1] Connected all rings",
		"init.cc:9 NCCL WARN No luck":                                                           ":0:0[-1] No luck at init.cc:9",
		"<host-a>:1:2 [0] NCCL INFO Connected all rings":                                        "<host-a>:1:2[0] Connected all rings",
		"oak.example.org:1:2 [0] NCCL INFO Connected all rings":                                 "oak.example.org:1:2[0] Connected all rings",
		"Loading...oak:1:2 [0] NCCL INFO Connected all rings":                                   "oak:1:2[0] Connected all rings",
		"        1024           256     float     sum      -1oak:1:2 [0] NCCL INFO Launch mode": "oak:1:2[0] Launch mode",
		"oak:1:2 [0] NCCL INFO set NCCL INFO to see more":                                       "oak:1:2[0] set NCCL INFO to see more",
	} {
		if got, _ := readRecords(t, line, describeHeader); !slices.Equal(got, []string{want}) {
			t.Errorf("%q:\n got %q\nwant %q", line, got, want)
		}
	}
}

func TestDetails(t *testing.T) {
	for text, want := range map[string]string{
		"Channel 08/0 : 7[7] -> 8[0] [send] via NET/IB/3(11)/GDRDMA/Shared":               "channel 8 7>8 receive=false peer=false bus=7 comm=0 NET IB nic=3 relay=11 gdr=true shared=true",
		"Channel 09/1 : 7[a01d0] -> 8[101c0] [receive] via NET/AWS Libfabric/1":           "channel 9 7>8 receive=true peer=true bus=101c0 comm=0 NET AWS Libfabric nic=1 relay=-1 gdr=false shared=false",
		"Channel 00/0 : 1[1] -> 0[0] [receive] via NET/IB/0/GDRDMA(PCI)/flush=None":       "channel 0 1>0 receive=true peer=false bus=0 comm=0 NET IB nic=0 relay=-1 gdr=true shared=false",
		"Channel 127/0 : 2[65000] -> 3[15000] via P2P/direct pointer comm 0x99 nRanks 08": "channel 127 2>3 receive=false peer=false bus=65000 comm=99 P2P direct pointer nic=-1 relay=-1 gdr=false shared=false",
		"Channel 01 : 0[1000] -> 2[3000] via P2P/indirect/1[2000]":                        "channel 1 0>2 receive=false peer=false bus=1000 comm=0 P2P indirect nic=-1 relay=-1 gdr=false shared=false",
		"Channel 00 : 0[1000] -&gt; 1[2000] via direct shared memory":                     "channel 0 0>1 receive=false peer=false bus=1000 comm=0 SHM direct/direct nic=-1 relay=-1 gdr=false shared=false",
		"Ring 01 : 63 -> 0 [receive] via NET/Socket/0   <-- why?":                         "channel 1 63>0 receive=true peer=false bus=0 comm=0 NET Socket nic=0 relay=-1 gdr=false shared=false",
		"CollNet 02/0 : 7 [receive] via COLLNET/SHARP/0/GDRDMA":                           "channel 2 -1>7 receive=true peer=false bus=0 comm=0 COLLNET SHARP nic=0 relay=-1 gdr=true shared=false",
		"Channel 08/0 : 7[7] -> 8[0] [send] via NET/IB/3(7)/GDRDMA":                       "channel 8 7>8 receive=false peer=false bus=7 comm=0 NET IB nic=3 relay=-1 gdr=true shared=false",
		"Channel 08/0 : 7[7] -> 8[0] [send] via NET/IB/3(1":                               "nothing",
		"Channel 08/0 : 7[7] -> 8[0] [send] via NET/IB/3(PXN)/GDRDMA":                     "nothing",
		"Ring 03 : 7 -> 0 -> 1":                                                        "channel 3 0>1 receive=false peer=false bus=0 comm=0",
		"Channel 00/0 : 7[7] -> 8[0] [send] via NET/IB/3/GDR":                          "nothing",
		"Channel 00/0 : 7[7] -> 8[0] [send] via NET/IB/3Epoch 2":                       "nothing",
		"Channel 00/0 : 7[7] -> 8[0] [send] via NET/IB/3     1024    256   float":      "nothing",
		"Channel 01/04 :    0   3   1   2":                                             "{1 [0 3 1 2]}",
		"Trees [0] 1/9/-1->0->-1 [1] -1/-1/-1->0->3 [2] 1/-":                           "{0 [{0 -1 [1 9 -1]} {1 3 [-1 -1 -1]}]}",
		"Trees [0] 5/-1/-1->4->3|3->4->5/-1/-1":                                        "{4 [{0 3 [5 -1 -1]}]}",
		"Trees [0] 3->4->5/-1/-1":                                                      "{4 [{0 3 [5 -1 -1]}]}",
		"24 coll channels, 16 nvls channels, 32 p2p channels, 8 p2p channels per peer": "{24 -1 16 32 8}",
		"comm:0x35, nRanks:2, nNodes:2, coll channels:8 collnet channels:4, nvls channels:0, p2p channels:8, p2p channels per peer:2": "{8 4 0 8 2}",
		"[Rank 1] ncclCommInitRank comm 0x10 rank 1 nranks 2 cudaDev 3 nvmlDev 5 busId 100 commId 0xff - Init START":                  "{1 false 16 255 1 2 0 3 256 0 0 0}",
		"ncclCommSplit comm 0x20 rank 0 nranks 2 cudaDev 0 nvmlDev 0 busId 100 parent 0x10 splitCount 2 color 7 key 0- Init START":    "{1 false 32 0 0 2 0 0 256 16 2 7}",
		"comm 0x10 rank 9 nRanks 16 nNodes 2 localRanks 8 localRank 1 MNNVL 0":                                                        "{0 false 16 0 9 16 2 -1 0 0 0 0}",
		"comm 0x10 rank 9 nranks 16 cudaDev 1 busId 100 - Abort COMPLETE":                                                             "{4 true 16 0 9 16 0 1 256 0 0 0}",
		"AllGather: opCount 1f sendbuff 0x1 recvbuff (nil) count 256 datatype 9 op 0 root 0 comm 0x10 [nranks=8] stream 0x3":          "{{AllGather 31 256 9 0} all_gather 4096 16 8}",
		"1024 Bytes -> Algo 5 proto 1 time 25.5":                                                                                      "{{ 1024 NVLSTree LL128 25.5 0 1} false}",
		"AllGather: 16 Bytes -> Algo PAT proto SIMPLE channel{Lo..Hi}={2..5}":                                                         "{{all_gather 16 PAT Simple 0 4 1} true}",
		"NCCL_IB_TIMEOUT set by environment to 22.":                                                                                   "{NCCL_IB_TIMEOUT 22}",
		"NCCL_TOPO_FILE set by environment to ../a b.":                                                                                "{NCCL_TOPO_FILE ../a b.}",
		"NCCL_IB_HCA set to ^=mlx5_2,mlx5_7":                                                                                          "{NCCL_IB_HCA ^=mlx5_2,mlx5_7}",
		"NCCL version 2.25.1+cuda12.8":                                                                                                "{2.25.1 cuda12.8 false}",
		"RCCL version : 2.27.7-HEAD:1a2b3c":                                                                                           "{2.27.7  true}",
		"cudaDriverVersion 12040":                                                                                                     "12040",
		"Using network AWS Libfabric":                                                                                                 "AWS Libfabric",
		"Bootstrap: Using ib0:fe80::1%ib0<0>":                                                                                         " whole=false oob=ib0@fe80::1%ib0",
		"NET/Socket : Using [0]eth0:1:10.0.0.1<0> [1]br-1:172.18.0.1<0>":                                                              "Socket whole=true oob=@ 0=eth0:1:0/Socket@10.0.0.1/0 1=br-1:0/Socket@172.18.0.1/0",
		"NET/IB : Using [0]mlx5_0:1/IB/SHARP [1]={[1] a:1/RoCE, [2] b:1/RoCE} [RO]; OOB e:1.2.3.4<0>":                                 "IB whole=true oob=e@1.2.3.4 0=mlx5_0:1/IB@/0 1=a+b:1/RoCE@/0",
		"NET/IB : Made virtual device [2] name=a+b speed=200000 ndevs=2":                                                              "IB whole=false oob=@ 2=a+b:0/@/200",
		"              + PCI[24.0] - GPU/0-84000 (3)":                                                                                 "{false false 14 {0 PCI 24 GPU 540672 3}}",
		"Pattern 4, crossNic 1, nChannels 8, bw 20.000000/12.500000, type XGMI/PXN, sameChannels 0":                                   "{-1 4 1 0 8 20 12.5 NVL PXN []}",
		" 3 : NET/0-a GPU/10 GPU/11 NET/0-1":                                                                                          "{3 [10 11] false 10 1}",
		"  Algorithm   |   Tree    |   NVLSTree  |":                                                                                   "{[Tree NVLSTree] []}",
	} {
		got, _ := readRecords(t, "oak:1:2 [0] NCCL INFO "+text, describeDetail)
		if !slices.Equal(got, []string{want}) {
			t.Errorf("%q:\n got %q\nwant %q", text, got, want)
		}
	}
}

func TestSplicedLineIsSplitAndItsCutPartDistrusted(t *testing.T) {
	const line = "oak:1:2 [0] NCCL INFO Channel 00/0 : 0[0] -> 8[0] [send] via NET/IB/0/oak:3:4 [1] NCCL INFO Using network IB"
	got, contents := readRecords(t, line, describeDetail)
	if !slices.Equal(got, []string{"nothing", "IB"}) || contents.NCCLLines != 1 || contents.TornLines != 1 {
		t.Errorf("got %q from %d lines, %d torn", got, contents.NCCLLines, contents.TornLines)
	}
}

func TestCatalogueIsNoCatchAll(t *testing.T) {
	for text, want := range map[string]Class{
		"NET/IB : No device found.":                               Remark,
		"NET/gIB : No device found.":                              Remark,
		"TUNER/Plugin: Could not find: libnccl-tuner.so":          Remark,
		"NET/FasTrak 2031-02-03T04:05:06Z: Using interface eth0":  Remark,
		"Launch mode Parallel":                                    Remark,
		"Call to connect returned Connection refused, retrying":   Remark,
		"Setting affinity for GPU 3 to ff":                        Remark,
		"transport/p2p.cc:12 Cuda Alloc Size 64 pointer 0x7f00":   Chatter,
		"group.cc:63 -> 2 [Async thread]":                         Trace,
		"NET/IB : The kettle has boiled":                          Unknown,
		"NET/OFI The kettle has boiled":                           Unknown,
		"NET/FasTrak 2031-02-03T04:05:06Z: The kettle has boiled": Unknown,
		"Channel crossing delayed":                                Unknown,
		"kettle: boiled":                                          Unknown,
		"12 kettles":                                              Unknown,
		"":                                                        Unknown,
	} {
		if got := readRare([]byte(text)).class; got != want {
			t.Errorf("%q is of class %d, want %d", text, got, want)
		}
	}
}

func TestNumbersPastALimitAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"comm 0x1 rank 0 nranks 2000000000 cudaDev 0 busId 100 - Init COMPLETE": "line 2: 2000000000 is past the limit of 1048576 ranks",
		"Channel 00/0 : 0[0] -> 99999999999[1] via P2P/IPC":                     "line 2: 99999999999 is past the limit of 1048576 ranks",
		"Trees [0] 1/-1/-1->0->-1 [300] 1/-1/-1->0->-1":                         "line 2: channel 300 is past the limit of 256 channels",
		"Channel 256/0 : 0[0] -> 1[1] via P2P/IPC":                              "line 2: channel 256 is past the limit of 256 channels",
	} {
		_, err := Read(t.Context(), "log", strings.NewReader("\noak:1:2 [0] NCCL INFO "+text), func(*Record) {})
		if err == nil || err.Error() != want {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestLinesAreNumberedAcrossBlocksAndOverlongLines(t *testing.T) {
	const line = "oak:1:2 [0] NCCL INFO Connected all rings\n"
	filler := strings.Repeat("loss 0.25\n", blockBytes/4)
	text := line + filler + strings.Repeat("x", MaxLineBytes+1) + "\n" + line + strings.Repeat("y", MaxLineBytes-len(line)) + " " + line + strings.Repeat("z", 2*MaxLineBytes)
	got, contents := readRecords(t, text, func(r *Record) string { return fmt.Sprint(r.Number) })
	want := []string{"1", fmt.Sprint(blockBytes/4 + 3), fmt.Sprint(blockBytes/4 + 4)}
	if !slices.Equal(got, want) || contents.OverlongLines != 2 {
		t.Errorf("got lines %v and %d overlong, want %v and 2", got, contents.OverlongLines, want)
	}
}

func TestReadStopsOnErrorAndOnCancel(t *testing.T) {
	text := strings.Repeat("oak:1:2 [0] NCCL INFO Connected all rings\n", blockBytes)
	broken := io.MultiReader(strings.NewReader(text), iotest.ErrReader(io.ErrUnexpectedEOF))
	if _, err := Read(t.Context(), "log", broken, func(*Record) {}); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a broken reader gave %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	visits := 0
	if _, err := Read(ctx, "log", strings.NewReader(text), func(*Record) { visits++; cancel() }); !errors.Is(err, context.Canceled) || visits > blockBytes/10 {
		t.Errorf("cancelling gave %v after %d records", err, visits)
	}
}

func TestFrequentLinesAllocateNothing(t *testing.T) {
	text := []byte(strings.Repeat(`oak:1:2 [0] NCCL INFO Channel 08/0 : 7[7] -> 8[0] [send] via NET/IB/3/GDRDMA
0: oak:1:2 [0] NCCL INFO AllReduce: opCount 1f sendbuff 0x1 recvbuff 0x2 count 256 datatype 7 op 0 root 0 comm 0x10 [nranks=8] stream 0x3
oak:1:2 [0] NCCL INFO AllReduce: 16 Bytes -> Algo RING proto LL channel{Lo..Hi}={0..0}
oak:1:2 [0] NCCL INFO Trees [0] 1/9/-1->0->-1 [1] -1/-1/-1->0->3
oak:1:2 [0] NCCL INFO transport/p2p.cc:248 Cuda Alloc Size 6291456 pointer 0x755805000000 flags 3
step 12 loss 0.25
`, 100))
	b, known := &block{data: text}, new(memory)
	if allocations := testing.AllocsPerRun(10, func() {
		b.records = b.records[:0]
		b.messages.reset()
		b.scan(known)
	}); allocations > 0 {
		t.Errorf("scanning 600 lines allocates %v times", allocations)
	}
}

// checkRecordEvidence holds every record's evidence against the input.
func checkRecordEvidence(t *testing.T, text string) {
	t.Helper()
	lines := strings.Split(string(words.StripEscapes([]byte(text))), "\n")
	// A refusal is a right answer too.
	_, _ = Read(t.Context(), "log", strings.NewReader(text), func(r *Record) {
		line := r.Line("log")
		if !strings.Contains(lines[line.Number-1], line.Text) || words.Printable(line.Text+r.Message()) != line.Text+r.Message() {
			t.Errorf("evidence %q for line %d of %q", line.Text, line.Number, text)
		}
	})
}

func FuzzRead(f *testing.F) {
	for _, message := range []string{
		"Channel 08/0 : 7[7] -> 8[0] [send] via NET/IB/3(11)/GDRDMA/Shared comm 0x1 nRanks 16",
		"Trees [0] 5/-1/-1->4->3|3->4->5/-1/-1 [1] 3->4->5/-1/-1",
		"NET/IB : Using [0]mlx5_0:1/IB [1]={[1] a:1/RoCE, [2] b:1/RoCE} [RO]; OOB e:1.2.3.4<0>",
		"ncclCommSplit comm 0x20 rank 0 nranks 2 cudaDev 0 busId 100 parent 0x10 splitCount 2 color 7 key 0- Init START",
		"AllGather: opCount 1f sendbuff 0x1 recvbuff (nil) count 256 datatype 9 op 0 root 0 comm 0x10 [nranks=8] stream 0x3",
		"  + PCI[24.0] - GPU/0-84000 (3)", " 3 : NET/0-a GPU/10 NET/0-1", "  Reduce |  1.0/ 2.0 |  1.0/ 2.0 |  1.0/ 2.0 |",
		"Pattern 4, crossNic 1, nChannels 8, bw 20.0/12.5, type NVL/PXN, sameChannels 0",
		"Chanoak:3:4 [1] init.cc:9 NCCL WARN Cuda failure 2 oak:3:4 NCCL CALL ncclGroupEnd()",
	} {
		line := "oak:1:2 [0] NCCL INFO " + message
		f.Add("      8     2  float   sum    -1" + line + "\r\nNCCL version 2.8.4+cuda11.1")
		f.Add(`{"log":"\u001b[0m` + line[:30] + `","stream":"stdout"}` + "\n" + `{"log":"` + line[30:] + `\n"}`)
		f.Add("2031-02-03T04:05:06Z stdout P \x1b[1m" + line + "\n2031-02-03T04:05:06Z stdout F [repeated 2x]")
	}
	f.Fuzz(checkRecordEvidence)
}

func ExampleRead() {
	log := "3: oak:71:90 [2] NCCL INFO Channel 00/0 : 2[2] -> 10[2] [send] via NET/IB/1/GDRDMA\n"
	contents, err := Read(context.Background(), "job.log", strings.NewReader(log), func(r *Record) {
		if link, ok := r.Detail.(*Link); ok {
			fmt.Printf("%s sends from rank %d to %d, GPUDirect %t\n", r.Host, link.From, link.To, link.Route.GDR)
		}
	})
	fmt.Println(contents.NCCLLines, err)
	// Output:
	// oak sends from rank 2 to 10, GPUDirect true
	// 1 <nil>
}

func TestNumberBeforeReadsWhatStrconvReads(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20000 {
		text := make([]byte, random.IntN(14))
		for i := range text {
			const alphabet = "01234567890123456789012345678901234567890123456789/: [\x00\xb9\xff"
			text[i] = alphabet[random.IntN(len(alphabet))]
		}
		digits := text[max(len(bytes.TrimRight(text, "0123456789")), len(text)-9):]
		want, _ := strconv.Atoi(string(digits))
		if n, start := numberBefore(text, len(text)); int(n) != want || start != len(text)-len(digits) {
			t.Fatalf("%q: got %d from byte %d", text, n, start)
		}
	}
}

func TestAfterHexEndsWhereHexDoes(t *testing.T) {
	const address = "0x7f000fb0a9f0 count"
	for at := range len(address) {
		for c := range 256 {
			text := []byte(address)
			text[at] = byte(c)
			if _, want := (place{text: text}).hex(); (place{text: text}).afterHex().at != want.at {
				t.Fatalf("%q: hex ends at %d, and afterHex does not", text, want.at)
			}
		}
	}
}
