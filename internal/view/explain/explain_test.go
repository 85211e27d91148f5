package explain

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/internal/view/text"
)

// explained returns the output with its white space evened out, so that wrapping does not matter.
func explained(t *testing.T, topic string) (string, error) {
	t.Helper()
	var out strings.Builder
	err := Topic(t.Context(), text.NewPrinter(&out), topic)
	if strings.ContainsRune(out.String(), '\x1b') {
		t.Errorf("%q: an escape character reaches the terminal", topic)
	}
	return strings.Join(strings.Fields(out.String()), " "), err
}

func TestEveryNameLeadsToItsOwnEntry(t *testing.T) {
	for _, name := range Names() {
		if out, err := explained(t, name); err != nil || !strings.HasPrefix(out, name+" ") {
			t.Errorf("%s: %v, %.60q", name, err, out)
		}
	}
}

func TestTopics(t *testing.T) {
	const header = "elm3:411:460 [5] "
	for topic, wants := range map[string][]string{
		"Peer_Died":              {"peer-died (error)", "Not this"},
		"export NCCL_ALGO=Ring":  {"NCCL_ALGO (debugging switch)"},
		"ib_gid_index":           {"NCCL_IB_GID_INDEX", "roce-gid"},
		"gpudirect rdma":         {"GDRDMA"},
		"unhandled system error": {"ncclSystemError"},
		"3: " + header + "NCCL INFO Channel 08/1 : 5[5] -> 21[5] [send] via NET/IB/2(6)/GDRDMA/Shared": {
			"elm3 the host", "411:460", "Channel 08", "sends and receives", "5 -> 21", "NVLink to rank 6", "accesses GPU memory directly", "come from a pool",
		},
		"Channel 00 : 3[b1000] -> 4[7000] [receive] via NET/Socket/0":                                                                             {"the receiver printed this", "TCP", "no GDRDMA"},
		header + "NCCL INFO comm 0xab rank 5 nranks 16 cudaDev 5 nvmlDev 5 busId 1b000 commId 0xcd - Init START":                                  {"0000:1b:00.0", "nranks 16", "commId 0xcd"},
		header + "NCCL INFO AllReduce: opCount 1f sendbuff 0x1 recvbuff 0x1 count 262144 datatype 9 op 0 root 0 comm 0xab [nranks=16] stream 0x2": {"hexadecimal: 31", "bfloat16", "512 KiB"},
		header + "NCCL INFO Trees [0] 6/13/-1->5->-1":                                                                                             {"it is the root, with 6 and 13 below it"},
		header + "NCCL INFO Channel 01/04 :    0   3   2   1":                                                                                     {"0 3 2 1"},
		header + "NCCL INFO NET/IB : Using [0]mlx5_2:1/RoCE [RO]; OOB ens5:10.7.0.3<0>":                                                           {"[0]mlx5_2 RDMA over Ethernet", "start-up only"},
		header + "NCCL INFO cudaDriverVersion 12080":                                                                                              {"CUDA 12.8"},
		header + "NCCL INFO NCCL_CROSS_NIC set by environment to 0.":                                                                              {"site setting"},
		header + "NCCL INFO 8 coll channels, 0 nvls channels, 16 p2p channels, 2 p2p channels per peer":                                           {"8 coll", "16 p2p"},
		header + "NCCL INFO transport/net.cc:99 -> 6":                                                                                             {"never the cause", "ncclRemoteError"},
		header + "NCCL INFO NET/Plugin: Could not find: libnccl-net.so":                                                                           {"harmless"},
		header + "acme.c:7 NCCL WARN the flux \x1b]0;title\x07is low":                                                                             {"not one that ncclscope knows", "acme.c:7"},
		"AllReduce: 4194304 Bytes -> Algo TREE proto LL128 channel{Lo..Hi}={0..7}":                                                                {"4 MiB", "binary trees", "8 channels"},
		"Pattern 4, crossNic 0, nChannels 4, bw 24.000000/24.000000, type NVL/PXB, sameChannels 1":                                                {"a ring", "96.0 GB/s"},
		"NET/IB : Got completion from peer 10.7.0.4<5000> with error 4, opcode 0, len 0, vendor err 81":                                           {"local protection error", "ib-protection-error"},
		"failed (exitcode: -9) local_rank: 0 (pid: 411) of binary: python":                                                                        {"SIGKILL"},
		"[rank2]:[E ProcessGroupNCCL.cpp:563] [Rank 2] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=77, OpType=BROADCAST, NumelIn=9, NumelOut=9, Timeout(ms)=600000)": {"77 the operation's number", "rarely the culprit"},
		"  1073741824  268435456  float  sum  -1  21475  50.00  87.50  0  21475  50.00  87.50  0":                                                                                      {"1 GiB", "700 Gb/s"},
	} {
		out, err := explained(t, topic)
		for _, want := range wants {
			if err != nil || !strings.Contains(out, want) {
				t.Errorf("%q: want %q, got %v, %s", topic, want, err, out)
			}
		}
	}
}

func TestUnknownTopics(t *testing.T) {
	for topic, want := range map[string][]string{
		"stragler":             {"straggler"},
		"NCCL_SOCKET_IFNAM=a":  {"NCCL_SOCKET_IFNAME"},
		"bsubw":                {"busbw"},
		"too-small":            {"shm-too-small"},
		"good morning to you":  nil,
		"the disk has failed?": nil,
		"":                     nil,
	} {
		out, err := explained(t, topic)
		if unknown := (*UnknownError)(nil); !errors.As(err, &unknown) || !slices.Equal(unknown.Nearest, want) || out != "" {
			t.Errorf("%q: want the suggestions %v, got %v, %q", topic, want, err, out)
		}
	}
}
