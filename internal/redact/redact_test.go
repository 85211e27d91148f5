package redact

import (
	"flag"
	"net/netip"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/ncclscope/ncclscope/internal/model"
	"github.com/ncclscope/ncclscope/internal/parsed"
	"github.com/ncclscope/ncclscope/internal/scan"
)

// knowing returns a Redactor for a job with these hosts, each of which has the processes 1 and 3.
func knowing(hosts ...string) *Redactor {
	job := &model.Job{}
	for _, name := range hosts {
		job.Hosts = append(job.Hosts, &model.Host{Name: name, Processes: []*model.Process{{PID: 1}, {PID: 3}}})
	}
	return New(job)
}

// redacted returns what a bundle holds of a text.
func redacted(t *testing.T, r *Redactor, text string) string {
	var pieces []string
	if _, err := scan.Understood(t.Context(), "log", strings.NewReader(text), func(p *scan.Piece) { pieces = append(pieces, r.Piece(p)) }); err != nil {
		t.Fatal(err)
	}
	return strings.Join(pieces, "\n")
}

func TestLinesAreWrittenAgain(t *testing.T) {
	for _, c := range [][2]string{
		{"kite17:1:2 [0] NCCL INFO peer kite18<41> or master<42>", "host01:1:2 [0] NCCL INFO peer host03<41> or host04<42>"},
		{"loss 2.5 at dawnosprey:3:4 [1] NCCL INFO Connected all rings", "host02:3:4 [1] NCCL INFO Connected all rings"},
		{"[pod/orchard-0/main] osprey:1:2 [0] NCCL INFO Connected all rings", "[pod/name1-0/main] host02:1:2 [0] NCCL INFO Connected all rings"},
		{"osprey:1:2 [0] /home/data/orchard/src/transport/nvls.cc:12 NCCL WARN x", "host02:1:2 [0] /home/name1/name2/src/transport/nvls.cc:12 NCCL WARN x"},
		{"(venv) rhea@gate:~/orchard$ KEY=s3 mpirun -H wren:8 -x NCCL_IB_HCA=mlx5 ./all_reduce_perf -b 8 --pass it", "$ mpirun NCCL_IB_HCA=mlx5 all_reduce_perf -b 8"},
		{"rhea@gate:~/orchard$ ulimit -l\n64", "user@name1$ ulimit -l\n64"},
		{"[rank3]: acme.PatientError: Ann Lee, born 1970, has no file", "[rank3]: name1.PatientError: message1"},
		{"Ann Lee sees Bob Roe RuntimeError: CUDA error: invalid device ordinal", "… CUDA error: invalid device ordinal"},
		{"Jan  1 10:00:00 plover7 kernel: NVRM: Xid (PCI:0000:18:00): 79, pid=41, name=orchard", "Jan  1 10:00:00 name1 kernel: NVRM: Xid (PCI:0000:18:00): 79, pid=41, name=name2"},
		{"srun: error: kite17.lab.acme.org: task 3: Killed", "srun: error: host01.domain1.example: task 3: Killed"},
		{`  File "/home/data/gather.py", line 7, in gather_metrics`, `  File "/home/name1/name2.py", line 7, in name3`},
		{`  File "data/main.py", line 7, in <module>`, `  File "name1/name2.py", line 7, in <module>`},
		{`  File "/opt/torch/distributed/utils.py", line 7, in barrier`, `  File "/opt/torch/distributed/utils.py", line 7, in barrier`},
		{"the loss is 2.5", ""},
	} {
		if got := redacted(t, knowing("osprey", "kite17"), c[0]); got != c[1] {
			t.Errorf("%s\n got %s\nwant %s", c[0], got, c[1])
		}
	}
}

func TestWordsGetStandInsOfTheirKind(t *testing.T) {
	for _, c := range [][2]string{
		{"to gpu-12, node07, cluster.local and 山田", "to name1-12, name2, name3 and name4"},
		{"[0]eth0:10.9.8.7<0> [1]eth1:10.9.6.7<0>", "[0]eth0:254.1.1.1<0> [1]eth1:254.1.2.1<0>"},
		{"[0]ib0:fe80::a:b:c:d%ib0<0> 169.254.7.7", "[0]ib0:fe80::1%ib0<0> 169.254.1.1"},
		{"localGid ::ffff:10.9.8.7 0000:0000:0000:0000:0000:ffff:0a09:0807", "localGid ::ffff:254.1.1.1 0000:0000:0000:0000:0000:ffff:fe01:0101"},
		{"remoteGids2620:0:7::5", "remoteGids2001:db8:1:1::1"},
		{"GID 3 (0/708090AFFFF0000) 10.9.8.7", "GID 3 (0/10101FEFFFF0000) 254.1.1.1"},
		{"link 0c:42:a1:00:11:22", "link 02:00:00:00:00:01"},
		{`<net guid="0xc42a10300112233"/> Node GUID: 0x0c42a10300112233`, `<net guid="0x2000000000000001"/> Node GUID: 0x2000000000000001`},
		{"node_guid: 0c42:a103:0011:2233", "node_guid: 0200:0000:0000:0001"},
		{"NET/0 (3322110003a1420c/1/25.000000)", "NET/0 (2000000000000001/1/25.000000)"},
		{"(UUID: GPU-8a7b6c5d-1111-2222-3333-444455556666)", "(UUID: GPU-00000000-0000-0000-0000-000000000001)"},
		{"key 0f8a9c2b7d4e6f1a3b5c", "key 2000000000000001"},
	} {
		if got := knowing().Text(c[0]); got != c[1] {
			t.Errorf("%s\n got %s\nwant %s", c[0], got, c[1])
		}
	}
}

func TestWhatRulesReadStays(t *testing.T) {
	for _, line := range []string{
		"NCCL INFO Using [0]lo:127.0.0.1<0> [1]docker0:172.17.0.1<0> [2]virbr0:192.168.122.1<0> [3]br-0123456789ab:172.18.0.1<0> 0.0.0.0",
		"NCCL INFO Channel 00/0 : 0[7000] -> 8[7000] [send] via NET/IB/0(1)/GDRDMA/Shared",
		"NCCL INFO comm 0x55682123e080 rank 0 busId 1b000 commId 0x31afdd706f9d45da - Init COMPLETE",
		"NCCL WARN failed to extend /dev/shm/nccl-Ab3xyz to 9 bytes; /dev/nvidia-caps-imex-channels",
		"NCCL INFO Loaded /opt/amazon/ofi-nccl/lib/libnccl-net.so.1 for send/recv at 25 GB/s",
		"NCCL version 2.18.5.1+cuda12.4, driver version 1.2.3.4",
		"12:30:45 0000:3b:00.0 c10d::ProcessGroupNCCL torch.distributed.DistBackendError",
		`<pci busid="0000:07:00.0" link_speed="16.0 GT/s PCIe"></pci>`,
		"see https://pytorch.org/docs/stable/elastic/errors.html on localhost",
	} {
		if got := knowing("kite17", "localhost").Text(line); got != line {
			t.Errorf("%s\nbecame\n%s", line, got)
		}
	}
}

func TestWordLikeHostsAreReplacedOnlyAsHosts(t *testing.T) {
	r := knowing("a", "rank")
	got := redacted(t, r, "rank:1:2 [0] NCCL INFO rank 3 is a peer") + "\n" + r.Text("# Rank 0 Pid 7 on a device 0")
	if want := "host02:1:2 [0] NCCL INFO rank 3 is a peer\n# Rank 0 Pid 7 on host01 device 0"; got != want || len(r.Ordinary()) != 2 {
		t.Errorf("got %q, with the ordinary names %q", got, r.Ordinary())
	}
}

func TestUsersCodeIsReplacedInRecords(t *testing.T) {
	records := struct {
		Site   parsed.Frame
		Raised parsed.Traceback
	}{parsed.Frame{Function: "gather_metrics", File: "main.py"}, parsed.Traceback{Function: "gather_metrics", File: "main.py"}}
	knowing().Records(&records)
	if want, got := "name1 (name2.py:0)", records.Site.String(); got != want || records.Raised.Frame() != want {
		t.Errorf("got %+v", records)
	}
}

func TestFileNames(t *testing.T) {
	if got := knowing("kite17").FileName("orchard7/10.1.2.3/kite17.4242_alltoall.log"); got != "name1-7/254.1.1.1/host01.4242_alltoall.log" {
		t.Errorf("got %q", got)
	}
}

func TestSubnetsStayEqualOrUnequal(t *testing.T) {
	if err := flag.Set("rapid.seed", "7"); err != nil {
		t.Fatal(err)
	}
	octet := rapid.SampledFrom([]byte{0, 1, 2, 10, 200})
	address := rapid.Custom(func(t *rapid.T) netip.Addr {
		return netip.AddrFrom4([4]byte(rapid.SliceOfN(octet, 4, 4).Draw(t, "octets")))
	})
	rapid.Check(t, func(t *rapid.T) {
		r, all := knowing(), rapid.SliceOfN(address.Filter(func(a netip.Addr) bool { return !a.IsUnspecified() }), 2, 12).Draw(t, "addresses")
		for _, a := range all {
			for _, b := range all {
				x, y := netip.MustParseAddr(r.Text(a.String())), netip.MustParseAddr(r.Text(b.String()))
				for _, bits := range []int{8, 16, 24, 32} {
					if x == a || netip.PrefixFrom(a, bits).Contains(b) != netip.PrefixFrom(x, bits).Contains(y) {
						t.Fatalf("%v and %v became %v and %v", a, b, x, y)
					}
				}
			}
		}
	})
}

func TestKeyHoldsNoFormula(t *testing.T) {
	var key strings.Builder
	if err := knowing(`=cmd,"x"`, "kite17").WriteKey(&key); err != nil {
		t.Fatal(err)
	}
	if want := "kind,stand-in,original\nhost,host01,\"'=cmd,\"\"x\"\"\"\nhost,host02,kite17\n"; key.String() != want {
		t.Errorf("got %q", key.String())
	}
}
