package redact

import (
	"flag"
	"net/netip"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// redacted makes both passes over some lines.
func redacted(r *Redactor, lines ...string) []string {
	for _, line := range lines {
		r.Line(line)
	}
	r.NextPass()
	done := make([]string, len(lines))
	for i, line := range lines {
		done[i] = r.Line(line)
	}
	return done
}

func TestLines(t *testing.T) {
	for _, c := range [][2]string{
		{"kite17:1:2 [0] NCCL INFO peer kite18<41>", "host01:1:2 [0] NCCL INFO peer host03<41>"},
		{"sum  -1kite17:1:2 [0] NCCL INFO busIosprey:3:4 [1] NCCL INFO", "sum  -1host01:1:2 [0] NCCL INFO busIhost02:3:4 [1] NCCL INFO"},
		{"opCount 3osprosprey:3:4 [1] NCCL INFO", "opCount 3host02:3:4 [1] NCCL INFO"},
		{"to KITE17, and kite17.lab.acme.org:22", "to host01, and host01.domain1.example:22"},
		{"srun -w kite[17-20] --account=orchard", "srun -w hostlist1 --account=name1"},
		{"mpirun -H wren:8,lark:8 -x API_KEY=s3cret -x NCCL_IB_HCA=mlx5", "mpirun -H host03:8,host04:8 -x API_KEY=name1 -x NCCL_IB_HCA=mlx5"},
		{"  host      : plover", "  host      : host03"},
		{"rhea@gate:~/orchard$ ./build/all_reduce_perf -b 8 -e 128M", "user1@host03:~/name1$ ./build/all_reduce_perf -b 8 -e 128M"},
		{"/home/rhea/orchard/src/transport/nvls.cc:12 NCCL WARN", "/home/user1/name1/src/transport/nvls.cc:12 NCCL WARN"},
		{"NCCL INFO NCCL_DEBUG_FILE set by environment to orchard/%h", "NCCL INFO NCCL_DEBUG_FILE set by environment to name1/%h"},
		{`"env":["SLURM_JOB_NAME=big orchard","NCCL_ALGO=Ring"]`, `"env":["OTHER=","NCCL_ALGO=Ring"]`},
		{"[0]eth0:10.9.8.7<0> [1]eth1:10.9.6.7<0>", "[0]eth0:254.1.1.1<0> [1]eth1:254.1.2.1<0>"},
		{"[0]ib0:fe80::a:b:c:d%ib0<0> 169.254.7.7", "[0]ib0:fe80::1%ib0<0> 169.254.1.1"},
		{"localGid ::ffff:10.9.8.7 0000:0000:0000:0000:0000:ffff:0a09:0807", "localGid ::ffff:254.1.1.1 0000:0000:0000:0000:0000:ffff:fe01:0101"},
		{"remoteGids2620:0:7::5", "remoteGids2001:db8:1:1::1"},
		{"GID 3 (0/708090AFFFF0000) 10.9.8.7", "GID 3 (0/10101FEFFFF0000) 254.1.1.1"},
		{"link/ether 0c:42:a1:00:11:22", "link/ether 02:00:00:00:00:01"},
		{`<net guid="0xc42a10300112233"/> Node GUID: 0x0c42a10300112233`, `<net guid="0x2000000000000001"/> Node GUID: 0x2000000000000001`},
		{"node_guid: 0c42:a103:0011:2233", "node_guid: 0200:0000:0000:0001"},
		{"NET/0 (3322110003a1420c/1/25.000000)", "NET/0 (2000000000000001/1/25.000000)"},
		{"(UUID: GPU-8a7b6c5d-1111-2222-3333-444455556666)", "(UUID: GPU-00000000-0000-0000-0000-000000000001)"},
	} {
		if got := redacted(New([]string{"osprey", "kite17"}, false), c[0])[0]; got != c[1] {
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
		"NCCL INFO Loaded /opt/amazon/ofi-nccl/lib/libnccl-net.so.1.2.3.4 for send/recv at 25 GB/s",
		"NCCL version 2.18.5.1+cuda12.4, driver version 1.2.3.4",
		"12:30:45 0000:3b:00.0 c10d::ProcessGroupNCCL torch.distributed.DistBackendError",
		`<pci busid="0000:07:00.0" link_speed="16.0 GT/s PCIe"></pci>`,
		"see https://pytorch.org/docs/stable/elastic/errors.html on localhost",
	} {
		if got := redacted(New([]string{"kite17", "localhost"}, false), line)[0]; got != line {
			t.Errorf("%s\nbecame\n%s", line, got)
		}
	}
}

func TestANameFromALaterLineIsReplacedEarlier(t *testing.T) {
	got := redacted(New([]string{"kite17"}, false), "started by rhea", "te17:5:6 [0] NCCL INFO", "/home/rhea/a.log", "kite17:5:6 [0] NCCL INFO")
	if got[0] != "started by user1" || got[1] != "host01:5:6 [0] NCCL INFO" {
		t.Errorf("got %q", got)
	}
}

func TestWordLikeHostsAreReplacedOnlyAsHosts(t *testing.T) {
	r := New([]string{"a", "rank"}, false)
	got := strings.Join(redacted(r, "rank:1:2 [0] NCCL INFO rank 3 is a peer", "a: # Rank 0 Pid 7 on a device 0"), "\n")
	if want := "host02:1:2 [0] NCCL INFO rank 3 is a peer\nhost01: # Rank 0 Pid 7 on host01 device 0"; got != want || len(r.Ordinary()) != 2 {
		t.Errorf("got %q, with the ordinary names %q", got, r.Ordinary())
	}
}

func TestFileNames(t *testing.T) {
	r := New([]string{"kite17"}, false)
	if got := r.FileName("orchard/10.1.2.3/kite17.4242_alltoall.log"); got != "name1/254.1.1.1/host01.4242_alltoall.log" {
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
		r, all := New(nil, false), rapid.SliceOfN(address.Filter(func(a netip.Addr) bool { return !a.IsUnspecified() }), 2, 12).Draw(t, "addresses")
		for _, a := range all {
			for _, b := range all {
				x, y := netip.MustParseAddr(r.Line(a.String())), netip.MustParseAddr(r.Line(b.String()))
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
	if err := New([]string{`=cmd,"x"`, "kite17"}, false).WriteKey(&key); err != nil {
		t.Fatal(err)
	}
	if want := "kind,stand-in,original\nhost,host01,\"'=cmd,\"\"x\"\"\"\nhost,host02,kite17\n"; key.String() != want {
		t.Errorf("got %q", key.String())
	}
}
